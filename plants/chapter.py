"""The two plants of Principe, Euliano and Lefebvre, Neural and Adaptive Systems, chapter XI."""

from typing import Any

import nncontrol as nc
from plants.plant import Plant

SOURCE = "Principe, Euliano and Lefebvre, Neural and Adaptive Systems, chapter XI"


def known_filter() -> Any:
    """H(z), the known part of `feedback_system`."""
    import control

    return control.tf([-1.12, 0.33], [1, -0.8, 0.15], 1)


def feedback_system() -> Plant:
    """y = g(u + H[y]), with g(v) = v / (1 + 4 v^2): Narendra's third configuration."""
    g = nc.Static(lambda v: v / (1 + 4 * v**2))
    return Plant(nc.configuration3(g, known_filter()), SOURCE, "none", 1, (-2, 2), (1, 10))


def second_order() -> Plant:
    """y(k+1) = y(k) y(k-1) (y(k) + offset) / (1 + y(k)^2 + y(k-1)^2) + gain u(k).

    Without input it rests at 0 or at 2, with an unstable equilibrium between them.
    """

    def update(x: Any, u: Any, p: Any) -> list[Any]:
        now, before = x
        return [now * before * (now + p.offset) / (1 + now**2 + before**2) + p.gain * u[0], now]

    parameters = {"offset": 2.5, "gain": 1.0}
    diagram = nc.Discrete(
        update, lambda x, u: x[0], states=2, parameters=parameters, dt=1, name="second order"
    )
    return Plant(diagram, SOURCE, "none", 1, (-2, 2), (1, 5), (-1, 2.5))

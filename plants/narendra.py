"""The examples of Narendra and Parthasarathy (1990), and the plant of Narendra and Li (1996).

The equations follow public secondary accounts of the papers. Signals have no units.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

import nncontrol as nc
from plants.chapter import second_order
from plants.plant import Plant

SOURCE = "Narendra and Parthasarathy, IEEE Transactions on Neural Networks 1 (1990), example "


def _difference(
    law: Callable[[Any, Any, Any], Any], output_lags: int, **parameters: float
) -> nc.Diagram:
    """y(k+1) = law(y, u, p), where y[i] is y(k-i), u[0] is u(k) and u[1] is u(k-1)."""

    def update(x: Any, u: Any, p: Any) -> list[Any]:
        y = x[:output_lags]
        return [law(y, [u[0], x[-1]], p), *y[:-1], u[0]]

    return nc.Discrete(
        update, lambda x, u: x[0], states=output_lags + 1, parameters=parameters, dt=1
    )


def _sines(u: Any) -> Any:
    return 0.6 * np.sin(np.pi * u) + 0.3 * np.sin(3 * np.pi * u) + 0.1 * np.sin(5 * np.pi * u)


def _cubic(u: Any) -> Any:
    return u**3 + 0.3 * u**2 - 0.4 * u


def _third_order(y: Any, u: Any, p: Any) -> Any:
    return (y[0] * y[1] * y[2] * u[1] * (y[2] - 1) + u[0]) / (1 + y[1] ** 2 + y[2] ** 2)


def _with_zero(y: Any, u: Any, p: Any) -> Any:
    return p.a * y[0] * y[1] / (1 + y @ y) + u[0] + p.zero * u[1]


def _coupled(y: Any, u: Any, p: Any) -> Any:
    return p.a * np.array([y[0], y[0] * y[1]]) / (1 + y[1] ** 2) + u


def _cubed(y: Any, u: Any, p: Any) -> Any:
    return p.a * y[0] / (1 + y[0] ** 2) + u[0] ** 3


_EXAMPLES: dict[str, tuple[Callable[[], nc.Diagram], float]] = {
    "1a": (lambda: _difference(lambda y, u, p: 0.3 * y[0] + 0.6 * y[1] + _sines(u[0]), 2), 1),
    "1b": (lambda: _difference(lambda y, u, p: 0.3 * y[0] + 0.6 * y[1] + _cubic(u[0]), 2), 1),
    "2": (lambda: second_order().diagram, 2),
    "3": (lambda: _difference(_cubed, 1, a=1), 2),
    "4": (lambda: _difference(_third_order, 3), 1),
    "5": (lambda: nc.Discrete(_coupled, states=2, inputs=2, parameters={"a": 1}, dt=1), 1),
    "6": (
        lambda: _difference(lambda y, u, p: 0.8 * y[0] + (u[0] - 0.8) * u[0] * (u[0] + 0.5), 1),
        1,
    ),
    "8": (lambda: _difference(_with_zero, 3, a=5, zero=0.8), 2),
    "9": (lambda: _difference(_with_zero, 3, a=5, zero=1.1), 2),
}
# Control examples that reuse a plant, and the set points that each control example can hold.
_SAME_PLANT = {"7": "2", "10": "5", "11": "3"}
_SET_POINTS = {"7": (-1, 2.5), "8": (-1, 3), "9": (-1, 3), "10": (-0.7, 0.7), "11": (-3, 3)}
# L of ym(k+1) = L (ym(k), ym(k-1), ...) + r(k), and the channels of r at the angles 2 pi k.
_REFERENCES: dict[int, tuple[list[list[float]], Callable[[Any], list[Any]]]] = {
    7: ([[0.6, 0.2]], lambda a: [np.sin(a / 25)]),
    8: ([[0.32, 0.64, -0.5]], lambda a: [np.sin(a / 25)]),
    9: ([[0.32, 0.64, -0.5]], lambda a: [np.sin(a / 25)]),
    10: ([[0.6, 0.2], [0.1, -0.8]], lambda a: [np.sin(a / 25), np.cos(a / 25)]),
    11: ([[0.6]], lambda a: [np.sin(a / 25) + np.sin(a / 10)]),
}


def narendra(example: int | str) -> Plant:
    """Identification examples "1a", "1b" and 2 to 6, and control examples 7 to 11.

    Example 9 is not minimum phase, 5 and 10 have two inputs and outputs, and in 3 and 11 the
    input acts through its cube, so its gain vanishes at zero.
    """
    key = str(example)
    if (equations := _SAME_PLANT.get(key, key)) not in _EXAMPLES:
        raise ValueError(
            f"there is no example {example!r}; choose from {[*_EXAMPLES, *_SAME_PLANT]}"
        )
    build, reach = _EXAMPLES[equations]
    plant = Plant(build().named(f"example {key}"), SOURCE + key, "none", 1, (-reach, reach), (1, 1))
    return replace(plant, hold=(1, 5), set_points=_SET_POINTS[key]) if key in _SET_POINTS else plant


def narendra_reference(example: int, samples: int) -> tuple[nc.Diagram, np.ndarray]:
    """The reference model of control example 7 to 11, and its input r as (channels, samples)."""
    if example not in _REFERENCES:
        raise ValueError(f"there is no control example {example!r}; choose from {[*_REFERENCES]}")
    matrix, signal = np.array(_REFERENCES[example][0]), _REFERENCES[example][1]
    m, n = matrix.shape
    model = nc.Discrete(
        lambda x, r: np.concatenate([matrix @ x + r, x[:-m]]),
        lambda x, r: x[:m],
        states=n,
        inputs=m,
        dt=1,
        name="reference model",
    )
    return model, np.array(signal(2 * np.pi * np.arange(samples)))


def narendra_li() -> Plant:
    """Two states, neither of them measured, with a nonlinear input, dynamics and output."""

    def update(x: Any, u: Any) -> list[Any]:
        a, b = x
        drive = u[0] ** 3 / (1 + u[0] ** 2 + 0.5 * np.cos(a + b))
        return [(a / (1 + a**2) + 1) * np.sin(b), b * np.cos(b) + a * np.exp(-(x @ x) / 8) + drive]

    def output(x: Any, u: Any) -> Any:
        return np.sum(x / (1 + 0.5 * np.sin(x[::-1])))

    diagram = nc.Discrete(update, output, states=2, dt=1, name="Narendra-Li")
    return Plant(diagram, "Narendra and Li (1996)", "none", 1, (-2.5, 2.5), (1, 1))

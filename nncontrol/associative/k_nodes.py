"""The one form of all of Freeman's K sets: second-order nodes and a signed matrix. Time is in seconds.

(x'' + (a + b) x' + a b x) / (a b) = W Q(x) + input
"""

from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np

from nncontrol.arrays import Array, generator, positive
from nncontrol.diagrams.diagram import Diagram
from nncontrol.diagrams.parameters import Parameter

RATES, PLATEAU, STEP = (220.0, 720.0), 5.0, 0.25e-3
FORMS = ("rk4", "filter", "continuous")


def pulse_density(x: Any) -> Any:
    """Freeman's Q. Its slope peaks above rest, which is why an input can set a set oscillating."""
    return np.maximum(PLATEAU * (1 - np.exp((1 - np.exp(np.minimum(x, 30))) / PLATEAU)), -1)


class Links:
    """W as a sum of named gains, each times its own pattern of connections."""

    def __init__(self, nodes: int) -> None:
        self.nodes = nodes
        self.gains: dict[str, float] = {}
        self.connections: dict[str, Array] = {}

    def add(self, name: str, gain: float, targets: Any, sources: Any, pattern: Any = None) -> None:
        """One to one or, with `pattern`, from every source to every target."""
        self.gains[name] = gain
        matrix = self.connections.setdefault(name, np.zeros((self.nodes, self.nodes)))
        places = (targets, sources) if np.ndim(pattern) < 2 else np.ix_(targets, sources)
        matrix[places] += 1 if pattern is None else pattern

    def inhibit(self, name: str, gain: float, targets: Any, sources: Any) -> None:
        self.add(name, gain, targets, sources, -1)


class KSet(Diagram):
    """The state is x and then its rate of change, and the gains are the parameters.

    Args:
        fed: The input matrix, of (nodes, inputs).
        shown: The nodes that are outputs.
        delays: The rates (a, b) of the nodes that are dispersive delays. Their outputs skip Q.
        form: "rk4" on the whole coupled system, "continuous", or "filter": each node's
            impulse-invariant filter, whose delay of one step makes it oscillate a little sooner.
        dt: The step.
    """

    def __init__(
        self,
        name: str,
        links: Links,
        fed: Array,
        shown: Sequence[int] | np.ndarray,
        delays: Mapping[int, tuple[float, float]] = {},
        *,
        form: str = "rk4",
        dt: float = STEP,
    ) -> None:
        if form not in FORMS:
            raise ValueError(f"form must be 'rk4', 'filter' or 'continuous', not {form!r}")
        if positive(dt, "dt") > 1e-3:
            raise ValueError(
                f"a step of {dt:g} s is too long for a node's rate of 720/s; keep dt within 0.001"
            )
        self.connections, self.step_size, self.form = links.connections, dt, form
        n = links.nodes
        a, b = np.transpose([delays.get(node, RATES) for node in range(n)])
        linear, slow, fast = np.isin(range(n), list(delays)), np.exp(-a * dt), np.exp(-b * dt)
        filter_gain = dt * a * b * (slow - fast) / (b - a)

        def equations(state: Any, u: Any, p: Any) -> tuple[Any, Any]:
            x, other = np.split(state, 2)
            drive = (
                _matrix(n, links.connections, p) @ np.where(linear, x, pulse_density(x)) + fed @ u
            )
            if form == "filter":
                following = (slow + fast) * x - slow * fast * other + filter_gain * drive
                return np.concatenate([following, x]), x[shown]
            return np.concatenate([other, a * b * (drive - x) - (a + b) * other]), x[shown]

        gains = {key: Parameter(gain, lower=0) for key, gain in links.gains.items()}
        inputs, period = fed.shape[1], dt if form == "filter" else 0
        super().__init__(name, equations, inputs=inputs, states=2 * n, parameters=gains, dt=period)
        if form == "rk4":
            vars(self).update(vars(self.discretize(dt, 1)))

    @property
    def nodes(self) -> int:
        return self.nstates // 2

    def matrix(self) -> Array:
        """W, at the present gains."""
        return _matrix(self.nodes, self.connections, self.weights)

    def stirred(self, seed: int = 0, size: float = 0.1) -> Self:
        """The same set, starting from random x with no speed."""
        x = size * generator(seed).normal(size=self.nodes)
        return self.with_initial_state(np.append(x, x * (self.form == "filter")))


def _matrix(nodes: int, connections: Mapping[str, Array], gains: Mapping[str, Any]) -> Any:
    terms = (gains[name] * pattern for name, pattern in connections.items())
    return sum(terms, np.zeros((nodes, nodes)))

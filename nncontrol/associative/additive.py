"""Networks of graded units: Grossberg's additive model, and two of its relatives with an energy."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from nncontrol.analysis.long_run import advanced
from nncontrol.arrays import Array, count, finite, positive, vector
from nncontrol.associative.patterns import quadratic_energy, square
from nncontrol.diagrams.diagram import Diagram
from nncontrol.diagrams.parameters import Parameter
from nncontrol.diagrams.simulation import DivergenceError
from nncontrol.diagrams.user_functions import traced_call


def _connections(weights: ArrayLike, bias: ArrayLike) -> tuple[int, dict[str, Parameter]]:
    matrix = square(weights)
    return len(matrix), {"W": Parameter(matrix), "b": Parameter(vector(bias, len(matrix), "bias"))}


class Additive(Diagram):
    """dy/dt = -decay y + f(W y + b) + I, with an input I for each unit.

    Args:
        activation_form: Use du/dt = -decay u + W f(u) + b + I instead.
        step: Take Euler steps of this length. Without it the diagram is continuous.
    """

    def __init__(
        self,
        weights: ArrayLike,
        bias: ArrayLike = 0.0,
        *,
        decay: float = 1.0,
        function: Callable[[Any], Any] = np.tanh,
        activation_form: bool = False,
        step: float | None = None,
    ) -> None:
        n, parameters = _connections(weights, bias)
        if step is not None and positive(step, "step") * decay >= 2:
            raise ValueError(
                f"a step of {step:g} is too long for a decay of {decay:g}; keep it below {2 / decay:g}"
            )

        def equations(x: Any, u: Any, p: Any) -> tuple[Any, Any]:
            squash = partial(traced_call, function)
            drive = p.W @ squash(x) + p.b if activation_form else squash(p.W @ x + p.b)
            rate = u - p.decay * x + drive
            return rate if step is None else x + step * rate, x

        parameters["decay"] = Parameter(decay, lower=0)
        super().__init__(
            "additive model", equations, inputs=n, states=n, parameters=parameters, dt=step or 0
        )


class ContinuousHopfield(Diagram):
    """time_constant du/dt = -u + W v + b. The state is u, and the output v = tanh(gain u)."""

    def __init__(
        self,
        weights: ArrayLike,
        bias: ArrayLike = 0.0,
        *,
        gain: float = 2.0,
        time_constant: float = 1.0,
    ) -> None:
        n, parameters = _connections(weights, bias)
        for name, value in (("gain", gain), ("time_constant", time_constant)):
            parameters[name] = Parameter(positive(value, name), trainable=False)

        def rate(x: Any, u: Any, p: Any) -> tuple[Any, Any]:
            v = np.tanh(p.gain * x)
            return (p.W @ v + p.b - x) / p.time_constant, v

        super().__init__(
            "continuous Hopfield", rate, inputs=0, states=n, parameters=parameters, dt=0
        )

    def energy(self, states: ArrayLike) -> Array:
        """Of states u along the last axis. It never rises along a run."""
        u, gain = finite(states, "states"), self.weights["gain"]
        v = np.tanh(gain * u)
        # The integral of the inverse of tanh, from u, since arctanh(v) overflows at saturation.
        stored = u * v - (np.logaddexp(gain * u, -gain * u) - np.log(2)) / gain
        return quadratic_energy(self.weights["W"], self.weights["b"], v) + stored.sum(axis=-1)


class BrainStateInABox(Diagram):
    """x(k+1) = clip(x + rate W x, -1, 1) (Anderson et al.): projected descent on -x'Wx / 2."""

    def __init__(self, weights: ArrayLike, rate: float = 0.5) -> None:
        matrix = square(weights)
        lowest = np.linalg.eigvalsh((matrix + matrix.T) / 2)[0]
        if positive(rate, "rate") * lowest <= -2:
            raise ValueError(
                f"a rate of {rate:g} is too long a step, and lets the energy rise; "
                f"keep it below {-2 / lowest:.3g}"
            )

        def step(x: Any, u: Any, p: Any) -> tuple[Any, Any]:
            return np.clip(x + rate * (p.W @ x), -1, 1), x

        super().__init__(
            "brain state in a box", step, inputs=0, states=len(matrix), parameters={"W": matrix}
        )

    def energy(self, states: ArrayLike) -> Array:
        return quadratic_energy(self.weights["W"], 0, states)

    def settle(self, starts: ArrayLike, most_steps: int = 1000) -> tuple[Array, np.ndarray]:
        """Where states along the last axis come to rest, and whether that is a corner."""
        x = finite(starts, "starts")
        if x.shape[-1:] != (self.nstates,):
            raise ValueError(
                f"starts has shape {x.shape}; its last axis must have {self.nstates} units"
            )
        before = advanced(
            self, x.reshape(-1, self.nstates), np.empty(0), count(most_steps, "most_steps")
        )
        rows = advanced(self, before, np.empty(0), 1)
        if abs(rows - before).max() > 1e-6:
            raise DivergenceError(
                f"a state is still moving after {most_steps} steps; allow more, or use symmetric weights"
            )
        ends = rows.reshape(x.shape)
        return ends, (abs(ends) == 1).all(axis=-1)

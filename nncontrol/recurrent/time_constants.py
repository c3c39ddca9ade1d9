"""A continuous-time network whose units learn their time constants (Draye et al.)."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from nncontrol.arrays import count, generator, positive, vector
from nncontrol.blocks.initial_weights import Seed, check_weights, random_weights
from nncontrol.diagrams.diagram import Diagram
from nncontrol.diagrams.parameters import Parameter, Port
from nncontrol.recurrent.network import Network, read_out


class TimeConstantNet(Network):
    """T dx/dt = -x + tanh(W x) + A u + b, followed by a linear read-out unless `outputs` is None.

    Args:
        time_constants: Where T starts. A gradient finds a long memory only if some of the signal
            survives at the start, so begin near the time scale of the task.
        shortest: Training keeps T at or above this. Give it the step of the integration, which
            keeps even Euler's method bounded. By default, the smallest at the start.
        adaptive: Whether T learns. It does so as its logarithm, `log_T`.
    """

    def __init__(
        self,
        inputs: int,
        outputs: int | None,
        units: int = 10,
        *,
        time_constants: ArrayLike = 1.0,
        shortest: float | None = None,
        adaptive: bool = True,
        seed: Seed = 0,
    ) -> None:
        check_weights(count(units, "units") * (count(inputs, "inputs", 0) + units))
        random, start = generator(seed), vector(time_constants, units, "time_constants")
        floor = start.min() if shortest is None else shortest
        floor = positive(floor, "the shortest time constant")
        if start.min() < floor:
            raise ValueError(
                f"time_constants must be at least shortest, {floor:g}, not {start.min():g}"
            )
        parameters = {
            "W": random_weights(random, (units, units), units),
            "A": random_weights(random, (units, inputs), inputs, port=Port("b", inputs)),
            "b": random_weights(random, (units,), units),
            "log_T": Parameter(np.log(start), np.log(floor), trainable=adaptive, scale=1),
        }

        def rate(x: Any, u: Any, p: Any) -> tuple[Any, Any]:
            return (np.tanh(p.W @ x) + p.A @ u + p.b - x) * np.exp(-p.log_T), x

        core = Diagram("units", rate, inputs=inputs, states=units, parameters=parameters, dt=0)
        super().__init__("time-constant net", read_out(core, outputs, random))

    @property
    def time_constants(self) -> np.ndarray:
        return np.exp(next(value for name, value in self.weights.items() if name.endswith("log_T")))

"""Networks in which any unit may feed any other."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from nncontrol.arrays import check_size, count, generator
from nncontrol.blocks.initial_weights import Seed, random_weights
from nncontrol.diagrams.diagram import Diagram
from nncontrol.diagrams.parameters import Port
from nncontrol.recurrent.network import Network, read_out

MOST_ORDERED_UNITS = 200


class FullyRecurrent(Network):
    """x(k) = tanh(W x + A u(k) + b), followed by a linear read-out unless `outputs` is None.

    Args:
        ordered: Whether each unit sees the present values of the units before it. Otherwise all
            see the last sample's.
        mask: Which entries of W exist. The others stay zero.
    """

    def __init__(
        self,
        inputs: int,
        outputs: int | None,
        units: int = 10,
        *,
        ordered: bool = False,
        mask: ArrayLike = True,
        seed: Seed = 0,
    ) -> None:
        random, fan_in = generator(seed), count(inputs, "inputs", 0) + count(units, "units")
        if ordered:
            check_size(units, "ordered units", MOST_ORDERED_UNITS, "use ordered=False")
        parameters = {
            "W": random_weights(random, (units, units), fan_in, mask=mask),
            "A": random_weights(random, (units, inputs), fan_in, port=Port("b", inputs)),
            "b": random_weights(random, (units,), fan_in),
        }

        def step(x: Any, u: Any, p: Any) -> tuple[Any, Any]:
            drive = p.A @ u + p.b
            if not ordered:
                return (np.tanh(p.W @ x + drive),) * 2
            for i in range(units):
                x = np.hstack([x[:i], np.tanh(p.W[i] @ x + drive[i]), x[i + 1 :]])
            return x, x

        core = Diagram("units", step, inputs=inputs, states=units, parameters=parameters)
        super().__init__("fully recurrent", read_out(core, outputs, random))

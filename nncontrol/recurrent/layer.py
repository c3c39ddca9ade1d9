"""One layer of tanh units, for networks that need to reach their hidden signals."""

from typing import Any

import numpy as np

from nncontrol.arrays import count, generator, positive
from nncontrol.blocks.initial_weights import Seed, random_weights
from nncontrol.diagrams.diagram import Diagram
from nncontrol.diagrams.parameters import Port


class Layer(Diagram):
    """y = tanh(slope (W u + b)). The first `outside` inputs come from outside the network."""

    def __init__(
        self, inputs: int, units: int, slope: float = 1.0, seed: Seed = 0, outside: int = 0
    ) -> None:
        random, steepness = generator(seed), positive(slope, "slope")
        shape = count(units, "the number of units"), inputs

        def step(x: Any, u: Any, p: Any) -> tuple[Any, Any]:
            return x, np.tanh(steepness * (p.W @ u + p.b))

        port = Port("b", outside) if outside else None
        parameters = {
            "W": random_weights(random, shape, inputs, port=port),
            "b": random_weights(random, (units,), inputs),
        }
        super().__init__("hidden", step, inputs=inputs, parameters=parameters)

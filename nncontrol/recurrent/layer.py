"""One layer of tanh units, for networks that need to reach their hidden signals."""

from typing import Any

import numpy as np

from nncontrol.arrays import count, generator, positive
from nncontrol.blocks.initial_weights import Seed, random_weights
from nncontrol.diagrams.diagram import Diagram


class Layer(Diagram):
    """y = tanh(slope (W u + b))."""

    def __init__(
        self, inputs: int, units: int, slope: float = 1.0, seed: Seed = 0, name: str = "hidden"
    ) -> None:
        random, steepness = generator(seed), positive(slope, "slope")
        shapes = {"W": (count(units, "the number of units"), inputs), "b": (units,)}

        def step(x: Any, u: Any, p: Any) -> tuple[Any, Any]:
            return x, np.tanh(steepness * (p.W @ u + p.b))

        parameters = {key: random_weights(random, shape, inputs) for key, shape in shapes.items()}
        super().__init__(name, step, inputs=inputs, parameters=parameters)

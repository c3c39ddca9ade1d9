"""Gains and saturation."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from nncontrol.arrays import finite, numbers
from nncontrol.diagrams.diagram import Diagram
from nncontrol.diagrams.parameters import Parameter


class Gain(Diagram):
    """y = K u, for a number, one number for each channel, or a matrix."""

    def __init__(self, gain: ArrayLike, *, trainable: bool = False, name: str = "gain") -> None:
        k = finite(gain, "gain")
        if k.ndim > 2:
            raise ValueError(f"a gain is a number, a vector or a matrix, not of shape {k.shape}")

        def step(x: Any, u: Any, p: Any) -> tuple[Any, Any]:
            return x, p.K @ u if k.ndim == 2 else p.K * u

        parameters = {"K": Parameter(k, trainable=trainable)}
        super().__init__(name, step, inputs=np.atleast_1d(k).shape[-1], parameters=parameters)


class Saturation(Diagram):
    """y = clip(u, lower, upper), with as many channels as there are limits."""

    def __init__(self, lower: ArrayLike = -1, upper: ArrayLike = 1, *, name: str = "saturation"):
        low, high = np.broadcast_arrays(numbers(lower, "lower"), numbers(upper, "upper"))
        if not (low < high).all():
            raise ValueError(f"the lower limit {low} must be below the upper limit {high}")
        super().__init__(name, lambda x, u, p: (x, np.clip(u, low, high)), inputs=low.size)

"""Where a network's weights start, and how many it may have."""

import math

import numpy as np
from numpy.typing import ArrayLike

from nncontrol.arrays import check_size, finite
from nncontrol.diagrams.parameters import Parameter, Port

Seed = int | np.random.Generator
MOST_WEIGHTS = 10_000_000


def check_weights(number: int) -> None:
    check_size(number, "weights", MOST_WEIGHTS, "use fewer units or inputs")


def random_weights(
    random: np.random.Generator,
    shape: tuple[int, ...],
    fan_in: int,
    gain: float = 1,
    mask: ArrayLike = True,
    port: Port | None = None,
) -> Parameter:
    """Weights uniform within gain / sqrt(fan_in). Those outside the mask are zero, and stay so."""
    check_weights(math.prod(map(int, shape)))
    kept = finite(mask, "a mask") != 0
    if kept.ndim and kept.shape != shape:
        raise ValueError(f"a mask has shape {kept.shape} but its weights have {shape}")
    values = gain * random.uniform(-1, 1, shape) / np.sqrt(max(fan_in, 1))
    return Parameter(
        np.where(kept, values, 0), trainable=kept, scale=1, decay=1, drawn=True, port=port
    )

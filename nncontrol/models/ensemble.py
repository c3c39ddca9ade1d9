"""The trimmed mean of several fits."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from nncontrol.arrays import Array

# More fits than this add nothing to the mean, so the rest are spent on trimming it.
MOST_COUNTED = 10


def _trimmed(members: int) -> int:
    """How many to leave out at each extreme."""
    return 0 if members < 4 else max(1, (members - MOST_COUNTED + 1) // 2)


def trimmed_mean(outputs: Sequence[Any]) -> Any:
    """The mean of those in the middle, so that no few members can run away with it."""
    inner = list(outputs)
    for _ in range(_trimmed(len(outputs))):
        low, high = np.minimum(*inner[:2]), np.maximum(*inner[:2])
        rest, inner = inner[2:], []
        for y in rest:
            inner.append(np.clip(y, low, high))
            low, high = np.minimum(low, y), np.maximum(high, y)
    return sum(inner) / len(inner)


def trimmed_spread(outputs: Sequence[Array]) -> Array:
    """The standard deviation of the same."""
    left_out = _trimmed(len(outputs))
    return np.sort(outputs, axis=0)[left_out : len(outputs) - left_out].std(axis=0)

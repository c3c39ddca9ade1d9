"""The means and spreads of signals, without their missing and diverged samples."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from nncontrol.arrays import Array
from nncontrol.diagrams.simulation import DIVERGED

# A spread below this share of the mean is the rounding of a constant.
ROUNDING = 1e-12


class Moments(NamedTuple):
    """Of each column of some rows. The `spread` of one that never varies is its size, or else 1."""

    mean: Array
    spread: Array
    varies: np.ndarray

    @classmethod
    def of(cls, rows: Array) -> Moments:
        seen = np.abs(rows) < DIVERGED
        count = np.maximum(seen.sum(axis=0), 1)
        mean = np.where(seen, rows, 0).sum(axis=0) / count
        spread = np.sqrt((np.where(seen, rows - mean, 0) ** 2).sum(axis=0) / count)
        varies = spread > ROUNDING * abs(mean)
        return cls(mean, np.where(varies, spread, abs(mean) + (mean == 0)), varies)

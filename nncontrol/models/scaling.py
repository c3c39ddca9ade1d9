"""The change of units between the user's signals and a model's own."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from nncontrol.arrays import Array


class Scaling(NamedTuple):
    """inner = (outer - centre) / spread, for each channel."""

    centre: Array
    spread: Array

    @classmethod
    def of(cls, rows: Array) -> Scaling:
        return cls(
            np.nanmean(rows, axis=0), np.where(is_constant(rows), 1, np.nanstd(rows, axis=0))
        )

    @classmethod
    def none(cls, channels: int) -> Scaling:
        return cls(np.zeros(channels), np.ones(channels))

    def inward(self, outer: Any) -> Any:
        return (outer - self.centre) / self.spread

    def outward(self, inner: Any) -> Any:
        return inner * self.spread + self.centre


def is_constant(rows: Array) -> np.ndarray:
    """Which channels vary by no more than rounding."""
    return np.nanstd(rows, axis=0) <= 1e-12 * np.abs(np.nanmean(rows, axis=0))

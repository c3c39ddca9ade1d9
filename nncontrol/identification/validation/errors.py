"""Errors with gaps in them, and the measurements that there are."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from nncontrol.arrays import Array, Indices

# With fewer measurements, a correlation has to pass 0.6 to be told from chance.
FEWEST_MEASUREMENTS = 20
# A regression takes no more rows than this, spread over the records.
MOST_ROWS = 20_000
# How often a test may find fault with a right model, and the normal quantile of that.
SIGNIFICANCE, QUANTILE = 0.01, 2.576


def errors_of(run: Array, measured: Array) -> Array:
    """NaN where a measurement is missing, and infinite where the run is not a number."""
    return np.where(np.isnan(run), np.inf, run) - measured


def rms(errors: Array) -> Array:
    """Along the first axis, without the missing ones."""
    with np.errstate(all="ignore"):
        return np.sqrt(np.nansum(errors**2, axis=0) / (errors == errors).sum(axis=0))


class Measurements(NamedTuple):
    """Where one output was measured.

    Attributes:
        rows: The row of each measurement.
        starts: The first row of its record.
        earlier: How many measurements come before it in that record.
    """

    rows: Indices
    starts: Indices
    earlier: Indices

    @classmethod
    def of(cls, signal: Array, spans: Indices) -> Measurements:
        rows = np.flatnonzero(~np.isnan(signal))
        starts = spans[np.searchsorted(spans[:, 1], rows, "right"), 0]
        return cls(rows, starts, np.arange(len(rows)) - np.searchsorted(rows, starts))

    @property
    def spacing(self) -> int:
        """The usual number of samples from one to the next."""
        gaps = np.diff(self.rows)[self.earlier[1:] > 0]
        return int(np.median(gaps)) if len(gaps) else 1

    def histories(self, most: int) -> Indices:
        """For a regression, the numbers of measurements (first column) and of up to `most` before
        each in its record. It costs the longest record no more than a tenth of its own."""
        order = min(most, (self.earlier.max() + 1) // 10)
        usable = np.flatnonzero(self.earlier >= order)
        return usable[:: 1 + len(usable) // MOST_ROWS, None] - np.arange(order + 1)

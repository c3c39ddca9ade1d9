"""Where a signal jumps, and where it freezes."""

from __future__ import annotations

from functools import cached_property

import numpy as np

from nncontrol.arrays import Array, Indices
from nncontrol.records.stretches import around, holds, spacing

# "Far beyond" is by this factor. Ten median changes are 6.7 standard deviations of Gaussian ones.
FAR = 10
# The same 6.7 standard deviations, in widths of the central 80% of Gaussian values. This is the
# lower limit for a signal that crosses its range in a few samples.
FAR_IN_WIDTHS = 2.6
# A jump by less than this share of that width spoils no fit. It is the limit for noise-free data.
NEGLIGIBLE = 0.05
# The readings on each side that say what is usual at a place: enough for a steady median.
NEIGHBOURS = 20
# Noise of two quantisation steps gives this many equal samples about once in a million.
FROZEN_SAMPLES = 10


class Readings:
    """The successive different values of a signal, without its gaps.

    A value that repeats is one reading, from sample `starts[i]` to before `stops[i]`, measured
    `counts[i]` times. So an error code is one reading however long it lasts, and the rests of a
    quantised or held signal do not make its usual change zero. Change i leads to reading i + 1.
    """

    def __init__(self, signal: Array) -> None:
        seen = np.flatnonzero(np.isfinite(signal))
        first, after = holds(signal[seen]).T if len(seen) else (seen, seen)
        self.values, self.counts = signal[seen[first]], after - first
        self.starts, self.stops = seen[first], seen[after - 1] + 1
        self.changes = np.diff(self.values)
        self.spacing = spacing(signal)

    def __len__(self) -> int:
        return len(self.values)

    @cached_property
    def usual_change(self) -> float:
        return float(np.median(np.abs(self.changes)))

    @cached_property
    def limits(self) -> Array:
        """For each change, the size beyond which it is a jump, in the whole record and nearby."""
        sizes = np.abs(self.changes)
        if not len(sizes):
            return sizes
        overall = max(_limit(sizes, self.values), NEGLIGIBLE * central_width(self.values))
        limits, large = np.full(len(sizes), overall), np.flatnonzero(sizes > overall)
        nearby = _limit(around(sizes, large, NEIGHBOURS), around(self.values, large, NEIGHBOURS))
        limits[large] = np.maximum(overall, nearby)
        # Across a gap the signal wanders as a random walk does.
        elapsed = (self.starts[1:] - self.stops[:-1] + 1) / self.spacing
        return limits * np.sqrt(np.maximum(elapsed, 1))

    @cached_property
    def jumps(self) -> Array:
        """Which changes are far beyond the usual."""
        return np.abs(self.changes) > self.limits

    @cached_property
    def tails(self) -> Array:
        """Which changes carry on the one before them, at less than twice its size."""
        before, sizes = np.append(0, self.changes[:-1]), np.abs(self.changes)
        return np.sign(self.changes) * before > sizes / 2

    @cached_property
    def inside(self) -> Array:
        """Which readings are at neither end of the range, where a sensor may saturate."""
        return (self.values > self.values.min()) & (self.values < self.values.max())

    def frozen(self) -> Array:
        """Which readings within the range stand still although the signal around them is noisy."""
        found = np.zeros(len(self), bool)
        if len(self) <= 2 * NEIGHBOURS or self.counts.max() < FROZEN_SAMPLES:
            return found
        long = np.flatnonzero((self.counts >= FROZEN_SAMPLES) & self.inside)
        changes = around(self.changes, long, NEIGHBOURS)
        # The third differences of white noise have a median size of three standard deviations,
        # and change sign three times in four. Those of a smooth response seldom do.
        third = np.diff(changes, 2)
        size, step = np.median(np.abs(changes), axis=1), resolution(self.values)
        is_resolved = (size > 1.5 * step) & (np.median(np.abs(third), axis=1) > 3 * step)
        is_rough = (np.diff(np.sign(third)) != 0).mean(axis=1) > 0.5
        # Noise leaves no other rests, which a held or sticking signal has.
        is_alone = (around(self.counts, long, NEIGHBOURS) >= FROZEN_SAMPLES).sum(axis=1) == 1
        # A noise-free response comes to rest from one side, by changes that dwindle.
        last = self.changes[np.maximum(long[:, None] - [3, 2, 1], 0)]
        settled = np.ptp(np.sign(last), axis=1) == 0
        settled &= FAR * np.abs(last[:, -1]) < size
        found[long] = is_resolved & is_rough & is_alone & ~settled
        return found

    def samples(self, chosen: Array, length: int) -> Array:
        """A mask of the samples that the chosen readings cover."""
        edges = np.zeros(length + 1, np.int64)
        edges[self.starts[chosen]] += 1
        edges[self.stops[chosen]] -= 1
        return np.cumsum(edges[:-1]) > 0


def moves(signal: Array) -> Indices:
    """The samples at which an input steps or, if it never does, makes its larger changes."""
    sizes = np.abs(np.diff(signal, prepend=signal[0]))
    median, upper_quartile = np.quantile(sizes, [0.5, 0.75])
    steps = sizes > FAR * median
    return np.flatnonzero(steps if steps.any() else sizes >= upper_quartile if median else steps)


def resolution(values: Array) -> float:
    """The least difference between values, which is the step of a quantised signal."""
    return float(np.diff(np.unique(values)).min())


def central_width(values: Array) -> Array:
    """The range of the central 80% of each row, which a few glitches do not widen."""
    low, high = np.quantile(values, [0.1, 0.9], axis=-1)
    return high - low


def _limit(sizes: Array, values: Array) -> Array:
    return np.minimum(FAR * np.median(sizes, axis=-1), FAR_IN_WIDTHS * central_width(values))

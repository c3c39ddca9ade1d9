"""The records as the search uses them: delayed, cut into stretches, and split into folds."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from nncontrol.arrays import Array, Indices
from nncontrol.diagrams.batch import Batch
from nncontrol.models.dead_time import delayed

# Each fit sees three quarters of the record, and each fold lies in both halves of it.
FOLDS, BLOCKS_PER_FOLD = 4, 2
# The fewest and the most rows that are never held out, since they fix a span's initial state.
LEADING_ROWS = (10, 100)
# Levels of an input differ by this share of its range, which the noise on a measured one does not.
# One that is held for less than the second share of the time does not count.
APART, RARE = 0.14, 0.01


class Timing(NamedTuple):
    """For each input, the samples to its first effect, and how many of them a delay line holds."""

    delays: Indices
    lags: Indices


def joined(pieces: Iterable[tuple[Array, Array]], dt: float) -> Batch:
    us, ys = zip(*pieces, strict=True)
    stops = np.cumsum([0, *map(len, us)])
    return Batch(np.vstack(us), np.vstack(ys), np.column_stack([stops[:-1], stops[1:]]), dt)


def longest(batch: Batch) -> int:
    return int(np.diff(batch.spans).max())


def shifted(batch: Batch, lags: Indices, skip: int | None = None) -> Batch:
    """The records with delayed inputs, from the first sample at which all of those are known."""
    skip = int(lags.max(initial=0)) if skip is None else skip
    pieces = [(delayed(u, lags)[skip:], y[skip:]) for u, y in batch.records() if len(u) > skip + 1]
    if not pieces:
        raise ValueError(f"a delay of {skip + 1} samples is longer than the records")
    return joined(pieces, batch.dt)


def from_rest(batch: Batch, lags: Indices, samples: int) -> Batch:
    """The records with delayed inputs, each after this many unmeasured samples at its first input."""
    before = [(samples, 0), (0, 0)]
    pieces = (
        (np.pad(delayed(u, lags), before, "edge"), np.pad(y, before, constant_values=np.nan))
        for u, y in batch.records()
    )
    return joined(pieces, batch.dt)


def cut(batch: Batch, length: int) -> Batch:
    """The same rows, in spans of about this length that each get an initial state of their own."""
    edges = [
        np.linspace(a, b, max(1, round((b - a) / length)) + 1).astype(np.int64)
        for a, b in batch.spans
    ]
    return batch._replace(spans=np.vstack([np.column_stack([e[:-1], e[1:]]) for e in edges]))


def excerpt(batch: Batch, samples: int) -> Batch:
    """Stretches from all over the records, of about this many samples together."""
    if batch.samples <= 1.25 * samples:
        return batch
    spans = cut(batch, samples // 3).spans
    wanted = max(1, round(len(spans) * samples / batch.samples))
    chosen = spans[np.linspace(0, len(spans) - 1, wanted).round().astype(int)]
    return joined(((batch.u[a:b], batch.y[a:b]) for a, b in chosen), batch.dt)


def averaged(batch: Batch, factor: int) -> Batch:
    """The mean of each `factor` rows, which leaves gains, lags and dead times as they are."""

    def means(rows: Array) -> Array:
        blocks = rows[: len(rows) // factor * factor].reshape(-1, factor, rows.shape[1])
        return np.nansum(blocks, axis=1) / np.isfinite(blocks).sum(axis=1)

    pieces = ((means(u), means(y)) for u, y in batch.records() if len(u) >= 2 * factor)
    return joined(pieces, batch.dt * factor)


def levels_of(u: Array, span: float | None = None) -> int:
    """How many clearly different values one input takes, beside its range or `span`."""
    values = np.quantile(u, np.linspace(RARE, 1 - RARE, round(1 / RARE)), method="nearest")
    apart, last, count = APART * (np.ptp(values) if span is None else span), values[0], 1
    for value in values:
        last, count = (value, count + 1) if value - last > apart else (last, count)
    return count


def held_out_length(batch: Batch) -> int:
    return max(batch.samples // (FOLDS * BLOCKS_PER_FOLD), 1)


def folds_of(batch: Batch) -> Indices:
    """The fold in which each row is held out, or -1 for the rows that fix a span's initial state.

    A held-out block is a gap in the outputs, which the free run has to bridge unaided.
    """
    block = held_out_length(batch)
    folds = np.arange(len(batch.y)) // block % FOLDS
    for start, stop in batch.spans:
        folds[start : start + min((stop - start) // 4, np.clip(block // 2, *LEADING_ROWS))] = -1
    return folds

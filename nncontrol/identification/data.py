"""The records as the search uses them: shifted, cut into stretches, and split into folds."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from nncontrol.arrays import Array, Indices
from nncontrol.diagrams.batch import Batch

FOLDS = 4
BLOCKS_PER_FOLD = 2


def joined(pieces: Iterable[tuple[Array, Array]], dt: float) -> Batch:
    us, ys = zip(*pieces, strict=True)
    stops = np.cumsum([0, *map(len, us)])
    return Batch(np.vstack(us), np.vstack(ys), np.column_stack([stops[:-1], stops[1:]]), dt)


def lags_of(delays: Sequence[int] | Indices) -> Indices:
    """How long each input waits in a delay line. The state equation adds the last sample."""
    return np.maximum(np.array(delays, np.int64) - 1, 0)


class Timing(NamedTuple):
    """For each input, the samples to its first effect, and how many of them a delay line holds."""

    delays: Indices
    lags: Indices


def delayed(u: Array, lags: Indices) -> Array:
    """Rows of inputs, each channel late by its lag. Before the record they are as at its start."""
    return u[np.maximum(np.arange(len(u))[:, None] - lags, 0), np.arange(len(lags))]


def shifted(batch: Batch, lags: Indices, skip: int | None = None) -> Batch:
    """The records with delayed inputs, from the first sample at which all of those are known."""
    skip = int(lags.max(initial=0)) if skip is None else skip
    pieces = [(delayed(u, lags)[skip:], y[skip:]) for u, y in batch.records() if len(u) > skip + 1]
    if not pieces:
        raise ValueError(f"a delay of {skip + 1} samples is longer than the records")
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


def held_out_length(batch: Batch) -> int:
    return max(batch.samples // (FOLDS * BLOCKS_PER_FOLD), 1)


def folds_of(batch: Batch) -> Indices:
    """The fold in which each row is held out, or -1 for the rows that fix a span's initial state.

    A held-out block is a gap in the outputs, which the free run has to bridge unaided.
    """
    block = held_out_length(batch)
    folds = np.arange(len(batch.y)) // block % FOLDS
    for start, stop in batch.spans:
        folds[start : start + min((stop - start) // 4, max(block // 2, 10), 100)] = -1
    return folds

"""Stretches of consecutive samples, as rows of [start, stop), and the gaps in a signal."""

import numpy as np

from nncontrol.arrays import Array, Indices


def stretches(mask: Array) -> Indices:
    """Where `mask` is true."""
    return np.flatnonzero(np.diff(mask, prepend=False, append=False)).reshape(-1, 2)


def holds(rows: Array) -> Indices:
    """Where a signal, or every column of several, keeps exactly one value."""
    changed = (rows[1:] != rows[:-1]).any(axis=tuple(range(1, rows.ndim)))
    edges = np.concatenate([[0], np.flatnonzero(changed) + 1, [len(rows)]])
    return np.column_stack([edges[:-1], edges[1:]])


def around(values: Array, centres: Indices, reach: int) -> Array:
    """For each centre, a row of the values within `reach` of it, moved inward at the ends."""
    width = min(2 * reach + 1, len(values))
    return values[np.clip(centres - reach, 0, len(values) - width)[:, None] + np.arange(width)]


def spacing(signal: Array) -> int:
    """The usual number of samples from one measurement to the next."""
    steps = np.diff(np.flatnonzero(np.isfinite(signal)))
    return int(np.median(steps)) if len(steps) else len(signal)


def bridged(signal: Array) -> Array:
    """A signal with straight lines across its gaps, or zeros if it was never measured."""
    seen = np.flatnonzero(np.isfinite(signal))
    if not len(seen):
        return np.zeros(len(signal))
    return np.interp(np.arange(len(signal)), seen, signal[seen])

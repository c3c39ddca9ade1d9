"""The stretches of a record in which the plant, or its logger, was not running."""

from collections.abc import Iterator

import numpy as np

from nncontrol.arrays import Array
from nncontrol.records.jumps import FAR, FROZEN_SAMPLES, Readings, moves
from nncontrol.records.stretches import bridged, holds, stretches

Stretch = tuple[int, int]
# A channel reads zero within this share of its larger values, which leaves room for noise.
ZERO = 0.05
# The inputs and outputs may stop this many samples apart.
SKEW = 2
# An output's change is not the plant's doing at this many times its median answer to a move.
# The largest of random steps is 3.4 times their median.
BEYOND_THE_PLANT = 4
# Fewer samples beside a shutdown say nothing of the dynamics, and go with it.
FEWEST_RUNNING = 10


def running(u: Array, y: Array) -> Array:
    """A mask of the rows of inputs `u` and outputs `y` that belong to no shutdown."""
    mask = np.ones(len(u), bool)
    u = u[:, np.ptp(u, axis=0) > 0]
    y = y[:, np.fmax.reduce(y, axis=0) > np.fmin.reduce(y, axis=0)]
    if not u.size or not y.size:
        return mask
    lines = np.column_stack([bridged(output) for output in y.T])
    found = [*_all_zero(u, lines), *_all_frozen(u, y, lines)]
    for signal in u.T:
        found += _switched_off(signal, y)
    for start, stop in found:
        mask[max(start, 0) : stop] = False
    for start, stop in stretches(mask) if found else ():
        mask[start:stop] = stop - start >= FEWEST_RUNNING
    # A plant that never ran was not shut down.
    return mask if mask.any() else ~mask


def _reads_zero(rows: Array) -> Array:
    """Where a signal, or every column of several, is zero but for noise."""
    sizes = np.abs(rows).reshape(len(rows), -1)
    return np.asarray((sizes <= ZERO * np.quantile(sizes, 0.95, axis=0)).all(axis=1))


def _switched_off(signal: Array, y: Array) -> Iterator[Stretch]:
    """An input falls to zero, far below its working range, and an output leaves its own.

    Zero is a level of the test if the record starts there, if the input only switches between
    zero and a constant, or if the other levels are as far apart.
    """
    off = _reads_zero(signal)
    if off[0] or not off.any():
        return
    level = np.abs(signal)
    if abs(signal[off].mean()) > signal[off].std() + ZERO / FAR * level[~off].mean():
        return
    # The ramps down and up belong to the shutdown.
    slopes = np.sign(np.diff(level))
    for start, stop in holds(slopes):
        if slopes[start] and off[start if slopes[start] > 0 else stop]:
            off[start + 1 : stop] = True
    working = np.sort(signal[~off])
    lowest = np.abs(working).min()
    if lowest <= max(np.ptp(working) / 2, 1.5 * np.diff(working).max(initial=0)):
        return
    # Noise alone spans some seven median changes.
    least_move = min(FAR * np.median(np.abs(np.diff(signal[~off], prepend=signal[0]))), lowest / 5)
    # Noise can hide the last of a ramp, so a tenth of each stretch beside one is not counted.
    middles = (
        signal[start + (stop - start) // 10 * (start > 0) : stop - (stop - start) // 10]
        for start, stop in stretches(~off)
    )
    if all(np.ptp(middle) <= least_move for middle in middles):
        return
    ranges = [_central_range(output[~off]) for output in y.T]
    for start, stop in stretches(off):
        ends = (_central_range(output[(start + stop) // 2 : stop]) for output in y.T)
        pairs = zip(ends, ranges, strict=True)
        if any(not (low <= end.mean() <= high) for end, (low, high) in pairs):
            yield start, stop


def _central_range(values: Array) -> Array:
    seen = values[np.isfinite(values)]
    return np.quantile(seen, [0.1, 0.9]) if len(seen) else np.full(2, np.nan)


def _all_zero(u: Array, y: Array) -> list[Stretch]:
    """The inputs and outputs fall to zero together, faster than the plant can."""
    off = _reads_zero(u)
    if off.all() or not off.any():
        return []
    # The outputs' level is a median, since an error code would make all else look like zero.
    idle, zero = stretches(off), (np.abs(y) <= ZERO * np.median(np.abs(y[~off]), axis=0)).all(1)
    breaks = _breaks(u, y)
    found = []
    for start, stop in idle[idle[:, 0] > 0]:
        inner = slice(start + min(SKEW, (stop - start) // 2), stop)
        # Signals that merely pass through zero neither stay there nor meet it exactly.
        stays = stop - start >= FROZEN_SAMPLES or not (u[inner].any() or y[inner].any())
        if stays and zero[inner].all():
            first = max(start - SKEW, 0)
            falls = first + np.flatnonzero(breaks[first : start + SKEW + 1])
            if not len(falls):
                # The plant gets there by itself, so zero is one of its states of rest.
                return []
            found.append((min(start, falls[0]), stop + zero[stop : stop + SKEW].sum()))
    return found


def _all_frozen(u: Array, y: Array, lines: Array) -> Iterator[Stretch]:
    """The outputs stand still while the inputs do, and the inputs were frozen and not just held."""
    held = holds(u)
    lengths = held[:, 1] - held[:, 0]
    # A test of a few steps has no usual time between them.
    if len(held) < FAR or lengths.max() < FROZEN_SAMPLES:
        return
    # An input may be held in some parts of the record and move at every sample in others.
    rests = lengths[lengths > 1]
    usual = np.quantile(rests, 0.9) if len(rests) >= FAR else 1
    is_long = lengths > max(2 * usual, FROZEN_SAMPLES)
    readings = [Readings(output) for output in y.T]
    frozen = np.any([each.samples(each.frozen(), len(y)) for each in readings], axis=0)
    for start, stop in stretches(frozen):
        hold = np.searchsorted(held[:, 0], start + SKEW, "right") - 1
        resumes = held[hold, 1] - stop
        together = (resumes == 0 and stop - start > usual) or (resumes >= -SKEW and is_long[hold])
        if together and not np.ptp(lines[start + SKEW : stop - SKEW], axis=0).any():
            yield start, stop
    if not is_long.any():
        return
    # With noise on it, a frozen output shows by the jump with which it catches up.
    breaks = _breaks(u, lines)
    for start, stop in held[is_long]:
        if stop < len(y) and breaks[stop]:
            backward = lines[start:stop][::-1]
            noise = np.median(np.abs(np.diff(backward, axis=0)), axis=0)
            spread = np.maximum.accumulate(backward) - np.minimum.accumulate(backward)
            if 2 * (still := (spread <= FAR * noise).all(axis=1).sum()) > stop - start:
                yield stop - still, stop


def _breaks(u: Array, y: Array) -> Array:
    """The samples at which an output jumps by far more than the inputs' moves make it."""
    count = max(len(moves(signal)) for signal in u.T)
    # If each move is answered by a change, at whatever lag, the median answer has this rank by
    # size. The first two may be the ends of a shutdown.
    rank = max(count // 2 + 1, min(count, 3))
    found = np.zeros(len(y), bool)
    for output in y.T:
        readings = Readings(output)
        sizes = np.abs(readings.changes)
        answer = np.sort(sizes)[-min(rank, len(sizes))]
        found[readings.starts[1:][readings.jumps & (sizes > BEYOND_THE_PLANT * answer)]] = True
    return found

"""The values of an output that are no measurements: spikes, error codes and frozen readings.

A glitch replaces the signal and leaves the plant alone. So it begins and ends with jumps that the
inputs do not explain, and the signal then carries on. A load, which is real, moves the signal and
leaves it alive: it goes on answering the input, with its noise.
"""

from collections.abc import Iterator

import numpy as np

from nncontrol.arrays import Array
from nncontrol.identification.input_effects import explained
from nncontrol.records.jumps import FAR, FROZEN_SAMPLES, NEIGHBOURS, Readings
from nncontrol.records.stretches import around

# A spike has at most this many different values. A longer excursion may well be a load.
SPIKE_READINGS = 5
# One glitch can hide another, so the search is repeated without it: twice for each kind.
PASSES = 8


def glitches(y: Array, u: Array) -> Array:
    """A mask of the glitches in one output `y`, given the rows of inputs `u`."""
    kept = y.copy()
    for _ in range(PASSES):
        readings = Readings(kept)
        bad = next((found for found in _kinds(readings, u) if found.any()), None)
        if bad is None:
            break
        kept[readings.samples(bad, len(y))] = np.nan
    return np.isnan(kept) & ~np.isnan(y)


def _kinds(readings: Readings, u: Array) -> Iterator[Array]:
    """The bad readings of each kind. The surest come first, since their jumps mislead the others."""
    if len(readings) > 2:
        unexplained = readings.jumps & ~explained(readings, u)
        # A plant's response dies away, where a glitch ends at once.
        tails = unexplained & readings.tails
        abrupt = unexplained & ~tails & ~np.append(tails[1:], False)
        yield _off_scale(readings, unexplained, abrupt)
        yield _spikes(readings, unexplained & ~tails, abrupt)
        yield _stuck(readings, abrupt, u)
    yield readings.frozen()


def _spikes(readings: Readings, unexplained: Array, abrupt: Array) -> Array:
    """A few readings between two jumps, or a jump and an end, far off their neighbours."""
    edges = np.concatenate([[0], np.flatnonzero(readings.jumps) + 1, [len(readings)]])
    enters, leaves = np.pad(unexplained, 1), np.pad(abrupt, 1)
    heights = np.zeros(len(readings))
    # The shortest come first, so that good readings between two spikes are not taken with them.
    for apart in range(1, SPIKE_READINGS + 1):
        starts, stops = edges[:-apart], edges[apart:]
        suspect = (stops - starts <= SPIKE_READINGS) & (enters[starts] | leaves[stops])
        for start, stop in zip(starts[suspect], stops[suspect], strict=True):
            if not heights[max(start - 1, 0) : stop + 1].any():
                heights[start:stop] = _height(readings, start, stop, enters[start])
    found = heights > 0
    others, changes = readings.values[~found], readings.changes[~(found[1:] | found[:-1])]
    if not len(changes):
        return found
    # A signal that is calm in places may still be capable of such an excursion.
    outside = (readings.values < others.min()) | (readings.values > others.max())
    is_high = heights > 2 * np.quantile(np.abs(changes), 0.99)
    return found & (outside | (is_high & (readings.counts <= SPIKE_READINGS)))


def _height(readings: Readings, start: int, stop: int, is_unexplained: bool) -> float:
    """How far these readings stand off the ones beside them, or 0 if they are no spike."""
    values, inner = readings.values, readings.values[start:stop]
    if len(values) <= 2 * len(inner):
        return 0
    sides = values[[side for side in (start - 1, stop) if 0 <= side < len(values)]]
    # Of good readings between two glitches, it is the neighbours that are off.
    centre = np.median(values[max(start - NEIGHBOURS, 0) : stop + NEIGHBOURS])
    if np.abs(inner - centre).min() <= np.abs(sides - centre).min():
        return 0
    limit = readings.limits[max(start - 1, 0) : stop].min()
    height, shift = np.abs(inner[:, None] - sides).min(), np.ptp(sides)
    resumes = shift <= limit or (is_unexplained and height > FAR * shift)
    return height if height > limit and resumes else 0


def _off_scale(readings: Readings, unexplained: Array, abrupt: Array) -> Array:
    """The lesser part of the readings, if they are idle outside the others' range, or far outside."""
    values, ordered = readings.values, np.sort(readings.values)
    # The readings part at the gap that is widest beside the range of the greater part.
    gaps, most_below = np.diff(ordered), 2 * np.arange(1, len(values)) > len(values)
    widths = np.where(most_below, ordered[:-1] - ordered[0], ordered[-1] - ordered[1:])
    cut = (gaps / np.where(widths > 0, widths, np.inf)).argmax()
    gap, width, apart = gaps[cut], widths[cut], (values > ordered[cut]) == most_below[cut]
    if gap <= width / 2 or not width:
        return np.zeros(len(values), bool)
    own_changes = np.abs(np.diff(values[apart]))
    noise = min(readings.usual_change, np.median(own_changes) if len(own_changes) else 0)
    is_off = gap > FAR * min(np.ptp(values[apart]), width)
    # Two levels with nothing but noise on each are a switch, and neither is the faulty one.
    others_move = width > 2 * FAR * noise
    # A few readings may be the peak of a response, unless they come and go abruptly.
    crosses = apart[1:] != apart[:-1]
    crossings = (unexplained if apart.sum() > SPIKE_READINGS else abrupt)[crosses]
    if len(crossings) <= 2 and min(gap, np.ptp(values[apart])) > FAR * width:
        # A stretch of garbage changes so wildly that its own ends do not count as jumps.
        crossings |= ~readings.jumps[crosses]
    return apart & (is_off and others_move and crossings.mean() >= 0.5)


def _stuck(readings: Readings, abrupt: Array, u: Array) -> Array:
    """Readings that last longer than their neighbours, and begin or end with a jump."""
    entered, left = np.append(False, abrupt), np.append(abrupt, False)
    which = np.flatnonzero((entered | left) & (readings.counts > 1))
    lasting = readings.counts[which] / np.median(around(readings.counts, which, NEIGHBOURS), axis=1)
    jumped_in, jumped_out = np.append(True, readings.jumps), np.append(readings.jumps, True)
    is_code = (entered & left) | (jumped_in & jumped_out & ~readings.inside)
    # With one jump only, it may be a true rest before a load, the end of the sensor's scale, or
    # a dead zone, to which the output returns.
    moved = np.cumsum(np.diff(u, axis=0, prepend=u[:1]).any(axis=1))
    ignores_input = moved[readings.stops[which] - 1] > moved[readings.starts[which]]
    rests, times = np.unique(readings.values[readings.counts >= FROZEN_SAMPLES], return_counts=True)
    is_new = np.isin(readings.values[which], rests[times == 1])
    is_frozen = (lasting >= FAR) & ignores_input & readings.inside[which] & is_new
    found = np.zeros(len(readings), bool)
    found[which] = is_frozen | (is_code[which] & (lasting > 2))
    return found

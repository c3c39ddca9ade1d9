"""Angles and encoder counts that were logged modulo a period."""

import numpy as np

from nncontrol.arrays import Array
from nncontrol.records.jumps import Readings, resolution
from nncontrol.records.stretches import around, spacing

# Degrees and radians, and the counters of 8 to 32 bits.
TURNS = (360.0, 2 * np.pi)
COUNTERS = tuple(2.0**bits for bits in range(8, 33))
# The share of readings, and of wraps, that has to fit. The others may be glitches.
MOST = 0.9
# Noise that was added after the wrapping may reach beyond the period, by this share of it.
MARGIN = 0.01
# With fewer different values it is a switch, such as a duty cycle of 0 or 255.
FEWEST_LEVELS = 10
# The changes on each side that say how the signal was moving.
REACH = 4


def unwrapped(signal: Array, period: float) -> Array:
    """The signal plus the whole periods that make it continuous. It keeps its first value.

    Across a gap it is taken to keep the speed that it has on both sides.
    """
    seen = np.flatnonzero(np.isfinite(signal))
    changes, elapsed = np.diff(signal[seen]), np.diff(seen)
    gaps, expected = np.flatnonzero(elapsed > spacing(signal)), np.zeros(len(changes))
    if len(gaps):
        speeds = around(_shortest(changes, period) / elapsed, gaps, REACH)
        # The least of them, and none if they disagree, lest noise be extrapolated into turns.
        low, high = np.quantile(speeds, [0.25, 0.75], axis=1)
        expected[gaps] = np.clip(0, low, high) * elapsed[gaps]
    result = signal.copy()
    result[seen[1:]] -= period * np.cumsum(np.round((changes - expected) / period))
    return result


def period_of(signal: Array) -> float | None:
    """The usual period, if any, modulo which the signal was evidently logged."""
    readings = Readings(signal)
    largest = np.abs(readings.changes).max(initial=0)
    is_count = (readings.values % 1 == 0).all()
    periods = (period for period in TURNS + COUNTERS * bool(is_count) if period < 2 * largest)
    return next((period for period in periods if wraps(readings.values, period)), None)


def on_scale(values: Array, period: float) -> Array:
    """Which values lie from 0 to the period or, if more do that, within half a period of 0."""
    reach = (0.5 + MARGIN) * period
    return max((np.abs(values - centre) <= reach for centre in (period / 2, 0)), key=np.sum)


def wraps(values: Array, period: float) -> bool:
    """Whether successive values leave one end of the scale and carry on alike from the other."""
    fits = on_scale(values, period)
    if fits.mean() < MOST:
        return False
    changes = np.diff(values[fits])
    crossings = np.flatnonzero(np.abs(changes) > period / 2)
    if not len(crossings) or len(np.unique(values)) < FEWEST_LEVELS:
        return False
    shortest = _shortest(changes, period)
    nearby = around(shortest, crossings, REACH)
    deviations = np.abs(nearby - np.median(nearby, axis=1, keepdims=True))
    own = np.abs(shortest[crossings] - np.median(nearby, axis=1))
    # A step by nearly a period stands out from the changes around it, and a wrap does not.
    others = np.sort(deviations, axis=1)[:, -2]
    blends = own <= 3 * np.maximum(others, max(resolution(values), np.median(np.abs(shortest)) / 3))
    # Values drawn at random blend in too, but make changes of any size.
    is_smooth = others < period / 8
    return bool((blends & is_smooth).mean() >= MOST)


def _shortest(changes: Array, period: float) -> Array:
    return changes - period * np.round(changes / period)

"""Whether times are even, their sample time, and resampling those that are not."""

import numpy as np

from nncontrol.arrays import Array, Indices, check_size
from nncontrol.records.excitation import MOST_SAMPLES
from nncontrol.records.time_units import HOUR

# A stamp may be off its place by this share of the interval.
JITTER = 0.1


def usual_step(times: Array) -> float:
    """The mean of the steps that are near the median, so that neither holes nor rounding count."""
    steps = np.diff(times)
    usual = np.sort(steps)[(len(steps) - 1) // 2]
    near = steps[np.abs(steps - usual) <= np.abs(usual) / 2]
    return float(near.mean()) if len(near) else np.nan


def uneven_steps(times: Array) -> Array:
    """True for each step that differs from the median by more than two stamps' jitter."""
    steps = np.diff(times)
    usual = np.median(steps)
    return np.abs(steps - usual) > 2 * JITTER * usual * (1 + 1e-6)


def check_rising(times: Array, name: str, rows: Indices) -> None:
    if (steps := np.diff(times)).max() < 0:
        raise ValueError(f"{name} goes backward throughout; sort the rows with the oldest first")
    if steps.min() <= 0:
        bad = int(np.argmax(steps <= 0))
        raise ValueError(
            f"{name} {'repeats' if steps[bad] == 0 else 'goes backward'} in row {rows[bad + 1]}; remove "
            "or reorder rows or, if the stamps are too coarse, give dt= in place of time="
            + _summer_time(steps, bad)
        )


def _summer_time(steps: Array, bad: int) -> str:
    if not np.isclose(abs(steps[bad] - np.median(steps)), HOUR, rtol=1e-3):
        return ""
    return ". If the clocks changed for summer time there, export the stamps in UTC"


def interval(times: Array, name: str, rows: Indices) -> float:
    """The sample time, as the shortest number that fits the stamps as well as their rounding allows."""
    steps, k = np.diff(times), np.arange(len(times))
    usual, mean = float(np.median(steps)), (times[-1] - times[0]) / k[-1]
    off_grid = np.abs(times - times[0] - mean * k)
    uneven = uneven_steps(times)
    if uneven.any() or off_grid.max() > max(1, 0.005 * len(times)) * mean:
        bad = int(np.argmax(uneven if uneven.any() else np.abs(steps - usual)))
        kind = "has a hole" if steps[bad] > 1.5 * usual else "is uneven"
        raise ValueError(
            f"{name} {kind} at row {rows[bad + 1]}: the step there is {steps[bad]:g} where {usual:g} "
            "is usual; pass resample=True, or split the record there" + _summer_time(steps, bad)
        )
    doubt = 2 * np.ptp(steps) / k[-1] + 1e-12 * mean
    roundings = (float(f"{mean:.{digits}e}") for digits in range(17))
    return next(dt for dt in roundings if abs(dt - mean) <= doubt)


def resampled(times: Array, u: Array, y: Array, dt: float) -> tuple[Array, Array]:
    """On an even grid: inputs are held, and outputs interpolated, or missing across a hole."""
    samples = int((times[-1] - times[0]) / dt + 1e-6) + 1
    check_size(samples, "samples", min(100 * len(times), MOST_SAMPLES), "resample to a longer dt=")
    grid, usual = times[0] + dt * np.arange(samples), np.median(np.diff(times))
    before = times.searchsorted(grid + JITTER * min(dt, usual)) - 1
    gaps, since = np.append(np.diff(times), 0)[before], grid - times[before]
    in_hole = (gaps > 2.5 * usual) & (since > JITTER * usual)
    values = np.reshape([np.interp(grid, times, channel) for channel in y], (len(y), samples))
    return u[:, before], np.where(in_hole, np.nan, values)

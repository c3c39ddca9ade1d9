"""Time stamps as seconds, and whether they are even."""

import re
import warnings
from datetime import date, time, timedelta
from typing import Any

import numpy as np

from nncontrol.arrays import Array, Indices, check_size
from nncontrol.records.cells import as_numbers
from nncontrol.records.excitation import MOST_SAMPLES

DAY = 86_400
# A stamp may be off its place by this share of the interval.
JITTER = 0.1
_CLOCK = re.compile(r"(\d+):(\d\d)(?::(\d\d))?([.,]\d+)? ?([AP]M)?\s*", re.I)
_DATE = re.compile(r".*(\d[-/.]\d+[-/.]\d|\d:\d|[A-Za-z]{3}[ -]\d).*")


def seconds(cells: Array, name: str, rows: Indices, decimal: str) -> Array:
    """From numbers, clock times (which roll over at midnight), or dates with times."""
    first = cells[0]
    if isinstance(first, timedelta | np.timedelta64):
        return np.array(cells, "timedelta64[ns]") / np.timedelta64(1, "s")
    if isinstance(first, time) or _CLOCK.fullmatch(str(first)):
        numbered = zip(rows, cells, strict=True)
        values = np.fromiter((_clock_time(str(cell), name, row) for row, cell in numbered), float)
        return values + DAY * np.cumsum(np.diff(values, prepend=values[0]) < -DAY / 2)
    if isinstance(first, date | np.datetime64) or _DATE.fullmatch(str(first)):
        return _dated(cells, name, rows)
    return as_numbers(cells, name, rows, decimal)


def _clock_time(text: str, name: str, row: int) -> float:
    if (parts := _CLOCK.fullmatch(text)) is None:
        raise ValueError(
            f"{name} is {text[:40]!r} in row {row}, not a time of day; correct that cell"
        )
    hours, minutes, whole, fraction, half = parts.groups("")
    if fraction and not whole:
        # Spreadsheets show short times as minutes:seconds.tenths.
        hours, minutes, whole = "0", hours, minutes
    hour = int(hours) % 12 + 12 * (half.upper() == "PM") if half else int(hours)
    return (
        3600 * hour + 60 * int(minutes) + int(whole or 0) + float("0" + fraction.replace(",", "."))
    )


def _dated(cells: Array, name: str, rows: Indices) -> Array:
    """Of the readings with the day or the month first, the one that gives an even axis."""
    import pandas as pd

    texts = pd.Series(cells)
    if texts.dtype.kind == "M":
        readings = [_elapsed(texts)]
    else:
        texts = texts.fillna("").astype(str).str.strip()
        if texts.str.contains(",", regex=False).any():
            texts = texts.str.replace(r"(:\d\d),(\d)", r"\1.\2", regex=True)
        orders = [False] if re.match(r"\d{4}", texts.iloc[0]) else [False, True]
        readings = [_reading(texts, day_first) for day_first in orders]
    readings.sort(key=_faults)
    if (
        len(readings) == 2
        and _faults(readings[1]) == 0
        and not np.allclose(readings[0], readings[1])
    ):
        raise ValueError(
            f"{name} reads evenly with the day or the month first; write it as YYYY-MM-DD"
        )
    if np.isnan(readings[0]).any():
        bad = int(np.isnan(readings[0]).argmax())
        raise ValueError(
            f"{name} is {str(texts.iloc[bad])[:40]!r} in row {rows[bad]}, not a date; correct that cell"
        )
    return readings[0]


def _reading(texts: Any, day_first: bool) -> Array:
    import pandas as pd

    options = {"dayfirst": day_first, "utc": True, "errors": "coerce"}
    form = "ISO8601" if re.match(r"\d{4}-", texts.iloc[0]) else None
    with warnings.catch_warnings(action="ignore"):
        stamps = pd.to_datetime(texts, format=form, **options)
        if 0 < (unread := stamps.isna()).mean() < 0.01:
            # Spreadsheets leave the time out at midnight, and the fraction at whole seconds.
            stamps = stamps.fillna(pd.to_datetime(texts[unread], format="mixed", **options))
    return _elapsed(stamps)


def _elapsed(stamps: Any) -> Array:
    return (stamps - stamps.iloc[0]).dt.total_seconds().to_numpy(float)


def _faults(times: Array) -> int:
    steps = np.diff(np.nan_to_num(times))
    usual = np.median(steps)
    return int(np.sum(abs(steps - usual) > JITTER * usual) + np.isnan(times).sum())


def check_rising(times: Array, name: str, rows: Indices) -> None:
    if not np.isfinite(times).all():
        bad = int(np.isfinite(times).argmin())
        raise ValueError(f"{name} is missing in row {rows[bad]}; fill it in")
    if (steps := np.diff(times)).min() <= 0:
        bad = int(np.argmax(steps <= 0))
        raise ValueError(
            f"{name} {'repeats' if steps[bad] == 0 else 'goes backward'} in row {rows[bad + 1]}; remove "
            "or reorder rows or, if the stamps are too coarse, give dt= in place of time="
        )


def interval(times: Array, name: str, rows: Indices) -> float:
    """The sample time, as the shortest number that fits the stamps as well as their rounding allows."""
    steps, k = np.diff(times), np.arange(len(times))
    usual, mean = float(np.median(steps)), (times[-1] - times[0]) / k[-1]
    off_grid = np.abs(times - times[0] - mean * k)
    uneven = np.abs(steps - usual) > 2 * JITTER * usual * (1 + 1e-6)
    if uneven.any() or off_grid.max() > max(1, 0.005 * len(times)) * mean:
        bad = int(np.argmax(uneven if uneven.any() else np.abs(steps - usual)))
        kind = "has a hole" if steps[bad] > 1.5 * usual else "is uneven"
        raise ValueError(
            f"{name} {kind} at row {rows[bad + 1]}: the step there is {steps[bad]:g} where {usual:g} "
            "is usual; pass resample=True, or split the record there"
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

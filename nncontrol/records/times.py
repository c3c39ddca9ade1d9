"""A column of times as seconds. What can be read in two ways is settled by dt=, or else asked."""

import re

import numpy as np

from nncontrol.arrays import Array
from nncontrol.records import stamps
from nncontrol.records.bare_numbers import epoch_unit, implied_unit
from nncontrol.records.cells import Kind, kind_of, text_of
from nncontrol.records.channels import PERIOD_TOLERANCE
from nncontrol.records.clock import uneven_steps, usual_step
from nncontrol.records.signals import complete_values
from nncontrol.records.table import Column, Table, matches
from nncontrol.records.time_units import (
    HOUR,
    UNITS,
    clock_unit,
    is_count,
    stated_unit,
    units_in_preamble,
)

_OR_DT = "or give dt= in seconds in place of time="
_COMPACT_DATE = re.compile(r"(19|20)\d\d[01]\d[0-3]\d[0-2]\d[0-5]\d([0-5]\d)?")


def seconds(
    column: Column, table: Table, decimal: str, unit: float | None, dt: float | None
) -> Array:
    """`unit` and `dt` are the column's unit and its step in seconds, if the caller gave them."""
    if column.cells.dtype.kind in "mM":
        return _checked(stamps.elapsed(column.cells), column, table)
    if any(kind_of(cell) is Kind.STAMP for cell in column.cells[[0, 1]]):
        return _from_text(column, table, unit, dt)
    return _from_numbers(column, table, decimal, unit, dt)


def stated_interval(table: Table) -> float | None:
    """The sample time that an oscilloscope writes into its header, in place of times."""
    headings = (" ".join([column.name, *column.units]) for column in table.columns)
    form = r"(?:increment|tinc)\W+?(\d*\.?\d+(?:e[-+]?\d+)?) ?s?"
    found = next(filter(None, (re.fullmatch(form, text, re.I) for text in headings)), None)
    return float(found[1]) if found else None


def _from_numbers(
    column: Column, table: Table, decimal: str, unit: float | None, dt: float | None
) -> Array:
    values = complete_values(column, table.rows, decimal)
    # Nanoseconds since 1970 have more digits than a float.
    exact = column.cells.astype(np.int64) if column.cells.dtype.kind in "iu" else values
    offsets = (exact - exact[0]).astype(float)
    stated, label = stated_unit(column.name, column.units)
    if not (stated or label or epoch_unit(values[0])):
        stated, label = stated_unit("", units_in_preamble(table.preamble))
    if unit := unit or stated:
        return offsets * unit
    if _COMPACT_DATE.fullmatch(f"{values[0]:.0f}"):
        texts = np.array([f"{x:.0f}"[:8] + " " + f"{x:.0f}"[8:] for x in values], object)
        return _from_text(column._replace(cells=texts), table, None, dt)
    if is_count(label) and (interval := stated_interval(table)):
        return offsets * interval
    if unit := epoch_unit(values[0]):
        return offsets * unit
    unit, doubt = implied_unit(values, column.name)
    if label:
        unit, doubt = None, f"is in {label!r}, which does not say how many seconds that is"
    if dt and (step := usual_step(offsets)) > 0:
        fitting = (x for x in UNITS if np.isclose(step * x, dt, PERIOD_TOLERANCE, 0))
        unit = next(fitting, unit or dt / step)
    if unit is None:
        raise ValueError(f"{column.name} {doubt}; give time_unit=, such as 'ms', {_OR_DT}")
    return offsets * unit


def _from_text(column: Column, table: Table, unit: float | None, dt: float | None) -> Array:
    texts = stamps.normalised(list(map(text_of, column.cells)))
    if is_dated := stamps.is_dated(texts):
        readings = stamps.dates(texts)
    else:
        labels = (column.name, *column.units)
        beside_dates = any(matches(x, [c.name for c in table.columns]) for x in ("date", "datum"))
        unit = unit or clock_unit(labels) or HOUR * beside_dates
        readings = stamps.durations(texts, unit)
    # The right reading takes in every stamp, rises, agrees with dt= and is even, in that order.
    scores = [_faults(times, dt) for times in readings]
    best = [times for times, score in zip(readings, scores, strict=True) if score == min(scores)]
    times = _checked(min(best, key=lambda times: times[-1] - times[0]), column, table)
    _, falls, _, is_uneven = min(scores)
    # Of uneven dates, the wrong reading is the one with a month between two days.
    if (
        falls
        or (is_dated and is_uneven)
        or all(np.allclose(x - x[0], times - times[0]) for x in best)
    ):
        return times
    if is_dated:
        raise ValueError(
            f"{column.name} reads evenly with the day or the month first; write it as YYYY-MM-DD, "
            + _OR_DT
        )
    raise ValueError(
        f"{column.name} is {texts[1]!r} in row {table.rows[1]}, which may be hours:minutes or "
        f"minutes:seconds; give time_unit='h' or 'min' for its first field, {_OR_DT}"
    )


def _faults(times: Array, dt: float | None) -> tuple[int, int, bool, bool]:
    if unread := int(np.isnan(times).sum()):
        return unread, 0, True, True
    disagrees = dt is not None and not np.isclose(usual_step(times), dt, PERIOD_TOLERANCE, 0)
    return 0, int(np.sum(np.diff(times) <= 0)), disagrees, bool(uneven_steps(times).any())


def _checked(times: Array, column: Column, table: Table) -> Array:
    if (unread := np.isnan(times)).any():
        cell, row = column.cells[unread.argmax()], table.rows[unread.argmax()]
        if text_of(cell) in ("", "NaT"):
            raise ValueError(f"{column.name} is missing in row {row}; fill it in")
        raise ValueError(
            f"{column.name} is {text_of(cell)[:40]!r} in row {row}, not a date or a time; write it "
            f"as YYYY-MM-DD hh:mm:ss, {_OR_DT}"
        )
    return times

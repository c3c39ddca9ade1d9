"""Records from files and DataFrames."""

import math
import os
import warnings
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from nncontrol.arrays import check_kind, positive
from nncontrol.records import clock
from nncontrol.records.cells import decimal_mark
from nncontrol.records.channels import PERIOD_TOLERANCE
from nncontrol.records.formats import file_table, frame_table
from nncontrol.records.record import Record
from nncontrol.records.signals import complete_values, output_values
from nncontrol.records.table import Column, Key, Table, Wanted
from nncontrol.records.time_units import seconds_in
from nncontrol.records.times import seconds, stated_interval

Selection = Key | Sequence[Key] | Mapping[str, Key] | None


def read(
    source: Any,
    inputs: Selection = None,
    outputs: Selection = None,
    *,
    time: Key | None = None,
    dt: float | None = None,
    time_unit: str | float | None = None,
    resample: bool = False,
    decimal: str | None = None,
    sheet: str | None = None,
) -> Record:
    """Read delimited text, an Excel workbook, a MAT file, a NumPy file or a DataFrame.

    A warning tells of each thing that is left out, such as a footer or text among the outputs.

    Args:
        source: A path or a DataFrame.
        inputs: Columns by name, in any letter case, or by position from 0. A dictionary such as
            {"pump": "uVal"} reads them under other names.
        outputs: The same. A cell that is empty or holds text is a missing measurement.
        time: The column of numbers, clock times or dates. It gives the sample time in seconds.
        dt: The sample time, if there is no such column. Beside `time` it is in seconds, and is
            checked against the column, or resampled to.
        time_unit: The unit of that column, such as "ms" or a number of seconds, if the file
            leaves it in doubt or has it wrong.
        resample: Put uneven samples on an even grid. Outputs within a hole are left missing.
        decimal: "." or ",", for a file whose numbers leave that in doubt.
        sheet: The workbook's sheet, if several have these columns.
    """
    if time is None and (resample or time_unit is not None):
        raise ValueError("resample=True and time_unit= need the column of times; give it as time=")
    if decimal not in (None, ".", ","):
        raise ValueError(f"decimal must be '.' or ',', not {decimal!r}")
    dt, unit = None if dt is None else positive(dt, "dt"), _unit(time_unit)
    time = None if time is None else _key(time)
    sides = _selected(inputs), _selected(outputs), _selected(time)
    wanted = Wanted(*([key for _, key in side] for side in sides))
    if not (wanted.inputs or wanted.outputs):
        raise ValueError("name the columns to read, as in inputs=['pump'], outputs=['level']")

    table = _table(source, wanted, sheet, decimal)
    columns = _columns(table, wanted.keys)
    rows, notes = table.rows, list(table.omissions)
    decimal = decimal or table.decimal or decimal_mark(list(columns.values()), rows)
    samples = len(columns[wanted.keys[0]].cells)
    u, y = (np.empty((len(side), samples)) for side in (wanted.inputs, wanted.outputs))
    for channel, key in enumerate(wanted.inputs):
        u[channel] = complete_values(columns[key], rows, decimal)
    for channel, key in enumerate(wanted.outputs):
        y[channel], note = output_values(columns[key], rows, decimal)
        notes += note

    if time is not None:
        column = columns[time]
        times = seconds(column, table, decimal, unit, None if resample else dt)
        clock.check_rising(times, column.name, rows)
        if resample:
            dt = dt or float(f"{np.median(np.diff(times)):.6g}")
            u, y = clock.resampled(times, u, y, dt)
        else:
            dt = _agreed(clock.interval(times, column.name, rows), dt, column.name)
    if (dt := dt or stated_interval(table)) is None:
        raise ValueError("give the column of times as time=, or else the sample time as dt=")
    for text in notes:
        warnings.warn(text, stacklevel=2)
    return Record(u, y, dt, inputs=_labels(sides[0]), outputs=_labels(sides[1]))


def _unit(time_unit: str | float | None) -> float | None:
    if not isinstance(time_unit, str):
        return None if time_unit is None else positive(time_unit, "time_unit")
    if (unit := seconds_in(time_unit)) is None:
        raise ValueError(
            f"time_unit must be ns, us, ms, s, min, h, d or a number of seconds, not {time_unit!r}"
        )
    return unit


def _selected(selection: Selection) -> list[tuple[str, Key]]:
    """Each channel's name, which is empty for a bare position, and its column."""
    if isinstance(selection, Mapping):
        return [(name, _key(key)) for name, key in selection.items()]
    if selection is None:
        return []
    is_several = isinstance(selection, Iterable) and not isinstance(selection, str)
    keys = map(_key, selection if is_several else [selection])  # type: ignore[arg-type]
    return [(key if isinstance(key, str) else "", key) for key in keys]


def _key(key: Any) -> Key:
    check_kind(key, str | int | np.integer, "a column", "a name, or a position from 0")
    return key if isinstance(key, str) else int(key)


def _labels(side: list[tuple[str, Key]]) -> list[str] | int:
    names = [name for name, _ in side]
    return names if all(names) else len(names)


def _table(source: Any, wanted: Wanted, sheet: str | None, decimal: str | None) -> Table:
    if hasattr(source, "columns"):
        return frame_table(source, wanted)
    if not isinstance(source, str | os.PathLike):
        raise TypeError(
            f"read takes a path or a DataFrame, not {type(source).__name__}; see nc.Record"
        )
    return file_table(Path(source), wanted, sheet, decimal)


def _columns(table: Table, keys: list[Key]) -> dict[Key, Column]:
    """Each with a name for messages, and all of one length."""
    columns = {key: table.column(key) for key in keys}
    lengths = {key: len(column.cells) for key, column in columns.items()}
    if not 2 <= min(lengths.values()) == max(lengths.values()):
        raise ValueError(f"the columns need the same number of rows, and at least two: {lengths}")
    return {key: x._replace(name=x.name or f"column {key}") for key, x in columns.items()}


def _agreed(found: float, given: float | None, name: str) -> float:
    if given and not math.isclose(found, given, rel_tol=PERIOD_TOLERANCE):
        raise ValueError(
            f"{name} has sample time {found:g} s but dt= has {given:g}; give only one of time= "
            "and dt=, or pass resample=True"
        )
    return found

"""Records from files and DataFrames."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from nncontrol.arrays import Array, positive
from nncontrol.records import clock
from nncontrol.records.cells import as_numbers, decimal_mark
from nncontrol.records.channels import check_periods
from nncontrol.records.formats import file_columns, frame_columns
from nncontrol.records.record import Record
from nncontrol.records.sheet import Column, Columns, matches

Selection = Column | Sequence[Column] | Mapping[str, Column] | None


def read(
    source: Any,
    inputs: Selection = None,
    outputs: Selection = None,
    *,
    time: Column | None = None,
    dt: float | None = None,
    resample: bool = False,
    decimal: str | None = None,
    sheet: str | None = None,
) -> Record:
    """Read delimited text, an Excel workbook, a MAT file, a NumPy file or a DataFrame.

    Args:
        source: A path or a DataFrame.
        inputs: Columns by name, in any letter case, or by position from 0. A dictionary such as
            {"pump": "uVal"} reads them under other names.
        outputs: The same. An empty cell is a missing measurement.
        time: The column of seconds, clock times or dates.
        dt: The sample time, if there is no such column, or the one to resample to.
        resample: Put uneven samples on an even grid. Outputs within a hole are left missing.
        decimal: "." or ",", for a file whose numbers leave that in doubt.
        sheet: The workbook's sheet, if several have these columns.
    """
    if time is None and (dt is None or resample):
        raise ValueError("give the column of times as time=, or else the sample time as dt=")
    if decimal not in (None, ".", ","):
        raise ValueError(f"decimal must be '.' or ',', not {decimal!r}")
    sides = _selected(inputs), _selected(outputs)
    wanted = [column for side in (*sides, _selected(time)) for _, column in side]
    if not (channels := len(wanted) - (time is not None)):
        raise ValueError("name the columns to read, as in inputs=['pump'], outputs=['level']")
    table, names = _columns(source, wanted, sheet, decimal), list(map(str, wanted))
    cells = [table.cells[_place(column, table)] for column in wanted]
    if len({len(column) for column in cells}) > 1 or len(cells[0]) < 2:
        lengths = {name: len(column) for name, column in zip(names, cells, strict=True)}
        raise ValueError(f"the columns need the same number of rows, and at least two: {lengths}")
    rows, decimal = table.rows, decimal or table.decimal or decimal_mark(cells, names, table.rows)
    values = np.array([as_numbers(cells[i], names[i], rows, decimal) for i in range(channels)])
    u, y = np.split(values, [len(sides[0])])
    _check_gaps(u, y, names, rows)
    if time is not None:
        times = clock.seconds(cells[-1], names[-1], rows, decimal)
        clock.check_rising(times, names[-1], rows)
        if resample:
            dt = positive(dt or float(f"{np.median(np.diff(times)):.6g}"), "dt")
            u, y = clock.resampled(times, u, y, dt)
        else:
            stated, dt = dt, clock.interval(times, names[-1], rows)
            check_periods(dt, stated, (f"the column {time}", "dt="))
    return Record(u, y, positive(dt, "dt"), inputs=_labels(sides[0]), outputs=_labels(sides[1]))


def _selected(selection: Selection) -> list[tuple[str, Column]]:
    """Each channel's name, which is empty for a bare position, and its column."""
    if isinstance(selection, Mapping):
        return list(selection.items())
    if selection is None:
        return []
    columns = [selection] if isinstance(selection, str | int) else selection
    return [(column if isinstance(column, str) else "", column) for column in columns]


def _labels(side: list[tuple[str, Column]]) -> list[str] | int:
    names = [name for name, _ in side]
    return names if all(names) else len(names)


def _columns(source: Any, wanted: list[Column], sheet: str | None, decimal: str | None) -> Columns:
    if hasattr(source, "columns"):
        return frame_columns(source)
    if not isinstance(source, str | os.PathLike):
        raise TypeError(
            f"read takes a path or a DataFrame, not {type(source).__name__}; see nc.Record"
        )
    return file_columns(Path(source), wanted, sheet, decimal)


def _check_gaps(u: Array, y: Array, names: list[str], rows: Array) -> None:
    """Only an output may be missing, and nothing may be infinite."""
    if (bad := np.vstack([~np.isfinite(u), np.isinf(y)])).any():
        row, channel = np.argwhere(bad.T)[0]
        fault = "missing" if channel < len(u) and np.isnan(u[channel, row]) else "infinite"
        raise ValueError(f"{names[channel]} is {fault} in row {rows[row]}; fill in a number there")


def _place(column: Column, table: Columns) -> int:
    if not isinstance(column, str):
        if not 0 <= column < len(table.cells):
            raise ValueError(
                f"there is no column {column}; they run from 0 to {len(table.cells) - 1}"
            )
        return column
    if len(found := matches(column, table.names)) > 1:
        raise ValueError(
            f"the columns {found} are all named {column!r}; give one's position instead"
        )
    if not found:
        offer = "the file has no header, so give positions from 0"
        if titles := [name for name in table.names if name]:
            offer = f"the columns are {titles}"
        raise ValueError(f"there is no column {column!r}; {offer}")
    return found[0]

"""Each kind of file as named columns."""

import zipfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from nncontrol.records.sheet import (
    HEAD_ROWS,
    Column,
    Columns,
    Row,
    columns_of,
    find_header,
    layout_of,
)
from nncontrol.records.text import text_columns

LARGEST_FILE = 1 << 30
_ZIP, _MAT, _NPY = b"PK\x03\x04", b"MATLAB", b"\x93NUMPY"


def file_columns(
    path: Path, wanted: Sequence[Column], sheet: str | None, decimal: str | None
) -> Columns:
    """The kind of file is told by its first bytes."""
    if path.stat().st_size > LARGEST_FILE:
        raise ValueError(
            f"{path} is larger than {LARGEST_FILE:,} bytes; export fewer rows or columns"
        )
    with path.open("rb") as file:
        magic = file.read(16)
    if magic.startswith(b"\xd0\xcf\x11\xe0"):
        raise ValueError("this is an old .xls workbook; save it as .xlsx or CSV")
    if magic.startswith(b"MATLAB 7.3"):
        raise ValueError("this MAT file is of version 7.3; save it in MATLAB with save(..., '-v7')")
    if not magic.startswith((_ZIP, _MAT, _NPY)):
        return text_columns(path, wanted, decimal)
    try:
        with path.open("rb") as file:
            loaded = _binary(file, magic, sheet)
    except Exception as error:
        # Each library has its own errors for a damaged file, and NumPy's advises unpickling it.
        cause = "it holds Python objects" if "pickle" in str(error) else error
        raise ValueError(
            f"the file is damaged or not plain data ({cause}); export it again"
        ) from None
    return (
        _from_arrays(loaded, wanted)
        if isinstance(loaded, Mapping)
        else _from_sheets(loaded, wanted)
    )


def frame_columns(frame: Any) -> Columns:
    """A named index counts as one more column."""
    series = [frame.iloc[:, i] for i in range(frame.shape[1])]
    if frame.index.name is not None and frame.index.name not in frame.columns:
        series.append(frame.index)
    names, cells = [str(x.name) for x in series], [x.to_numpy() for x in series]
    return Columns(names, cells, np.arange(len(frame)))


def _binary(file: Any, magic: bytes, sheet: str | None) -> Mapping[str, Any] | list[list[Row]]:
    """Named arrays, or the rows of each sheet."""
    if magic.startswith(_MAT):
        from scipy.io import loadmat

        variables = loadmat(file, simplify_cells=True)
        return {name: value for name, value in variables.items() if not name.startswith("__")}
    if magic.startswith(_NPY):
        array = np.load(file)
        return {name: array[name] for name in array.dtype.names or ()} or {"": array}
    members = zipfile.ZipFile(file).infolist()
    if sum(member.file_size for member in members) > 2 * LARGEST_FILE:
        raise ValueError(f"it unpacks to more than {2 * LARGEST_FILE:,} bytes")
    file.seek(0)
    if all(member.filename.endswith(".npy") for member in members):
        return dict(np.load(file))
    from openpyxl import load_workbook

    book = load_workbook(file, read_only=True, data_only=True)
    return [_rows(page) for page in (book.worksheets if sheet is None else [book[sheet]])]


def _rows(page: Any) -> list[Row]:
    # The size that a sheet states can be far too small, or a million rows of 16,384 cells.
    page.reset_dimensions()
    return [[x.strip() or None if isinstance(x, str) else x for x in row] for row in page.values]


def _from_sheets(sheets: list[list[Row]], wanted: Sequence[Column]) -> Columns:
    import pandas as pd

    names = sum(isinstance(column, str) for column in wanted)
    found = [find_header(rows, wanted)[1] for rows in sheets]
    if names and found.count(names) > 1:
        raise ValueError("several sheets have these columns; choose one with sheet=")
    rows = sheets[int(np.argmax(found))]
    layout = layout_of(rows[:HEAD_ROWS], wanted)
    width = len(layout.names)
    body = (
        () if row and str(row[0]).startswith("# ") else row[:width] for row in rows[layout.start :]
    )
    return columns_of(pd.DataFrame(body, dtype=object).reindex(columns=range(width)), layout)


def _from_arrays(arrays: Mapping[str, Any], wanted: Sequence[Column]) -> Columns:
    """Vectors by name, a matrix's columns as name[i], and a struct's fields as name.field."""
    columns: dict[str, Any] = {}
    for name, value in arrays.items():
        if isinstance(value, Mapping):
            inner = _from_arrays(value, ())
            columns.update(zip([f"{name}.{x}" for x in inner.names], inner.cells, strict=True))
        elif (array := np.squeeze(value)).ndim == 1:
            columns[name] = array
        elif array.ndim == 2:
            channels = array.T if len(array) >= array.shape[1] else array
            columns |= {f"{name}[{i}]": channel for i, channel in enumerate(channels)}
        elif array.ndim > 2 and (name in wanted or len(arrays) == 1):
            raise ValueError(
                f"the array has shape {array.shape}; slice it, and use nc.Record(u, y, dt)"
            )
    longest = max(map(len, columns.values()), default=0)
    return Columns(list(columns), list(columns.values()), np.arange(1, longest + 1))

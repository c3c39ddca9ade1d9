"""Each kind of file as named columns."""

import csv
import io
import re
import zipfile
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from nncontrol.records.sheet import SEARCHED_ROWS, Columns, columns_of, find_header, is_data

# Commas and spaces come last, because they also occur inside fields.
SEPARATORS = "\t;|, "
LARGEST_FILE = 1 << 30
_DATE_AND_TIME = re.compile(r'(?<![\d"])(\d{1,4}[-./]\d\d?[-./]\d{1,4}) (\d\d?:[\d:.,]+)')


def columns_in(data: bytes, wanted: Sequence[str], sheet: str | None) -> Columns:
    """The kind of file is told by its first bytes."""
    if data.startswith(b"\xd0\xcf\x11\xe0"):
        raise ValueError("this is an old .xls workbook; save it as .xlsx or CSV")
    if not data.startswith((b"PK\x03\x04", b"MATLAB", b"\x93NUMPY")):
        return _text(data, wanted)
    if data.startswith(b"MATLAB 7.3"):
        raise ValueError("this MAT file is of version 7.3; save it in MATLAB with save(..., '-v7')")
    try:
        loaded = _binary(data, sheet)
    except Exception as error:
        # Each library has its own errors for a damaged file, and NumPy's advises unpickling it.
        cause = "it holds Python objects" if "pickle" in str(error) else error
        raise ValueError(
            f"the file is damaged or not plain data ({cause}); export it again"
        ) from None
    if isinstance(loaded, Mapping):
        return from_arrays(loaded, wanted)
    found = [find_header(rows, wanted)[1] for rows in loaded]
    if wanted and found.count(len(wanted)) > 1:
        raise ValueError("several sheets have these columns; choose one with sheet=")
    return columns_of(loaded[int(np.argmax(found))], wanted)


def _binary(data: bytes, sheet: str | None) -> Mapping[str, Any] | list[list[Any]]:
    """Named arrays, or the rows of each sheet."""
    file = io.BytesIO(data)
    if data.startswith(b"MATLAB"):
        from scipy.io import loadmat

        return {
            k: v for k, v in loadmat(file, simplify_cells=True).items() if not k.startswith("__")
        }
    if data.startswith(b"\x93NUMPY"):
        array = np.load(file)
        return (
            {name: array[name] for name in array.dtype.names} if array.dtype.names else {"": array}
        )
    members = zipfile.ZipFile(file).infolist()
    if sum(member.file_size for member in members) > 2 * LARGEST_FILE:
        raise ValueError(f"it unpacks to more than {2 * LARGEST_FILE:,} bytes")
    if all(member.filename.endswith(".npy") for member in members):
        return dict(np.load(io.BytesIO(data)))
    from openpyxl import load_workbook

    book = load_workbook(file, read_only=True, data_only=True)
    pages = book.worksheets if sheet is None else [book[sheet]]
    return [
        [[x.strip() if isinstance(x, str) else x for x in row] for row in page.values]
        for page in pages
    ]


def from_arrays(arrays: Mapping[str, Any], wanted: Sequence[str]) -> Columns:
    """Vectors by name, a matrix's columns as name[i], and a struct's fields as name.field."""
    columns: dict[str, Any] = {}
    for name, value in arrays.items():
        if isinstance(value, Mapping):
            inner = from_arrays(value, ())
            columns |= {
                f"{name}.{field}": cells
                for field, cells in zip(inner.names, inner.cells, strict=True)
            }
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
    return Columns(list(columns), list(columns.values()), range(1, longest + 1))


def _text(data: bytes, wanted: Sequence[str]) -> Columns:
    """The separator is the one that sets the wanted names apart or, without names, the numbers."""
    from charset_normalizer import from_bytes

    decoded = from_bytes(data, cp_isolation=["utf_8", "utf_16", "cp1252"]).best()
    if decoded is None:
        raise ValueError("the file is not text in UTF-8, UTF-16 or Windows-1252; save it as CSV")
    lines = re.split(r"\r\n?|\n", str(decoded).rstrip("\x1a"))

    def merit(separator: str) -> tuple[int, bool]:
        rows = _split(lines[:SEARCHED_ROWS], separator)
        tabular = sum(sum(map(bool, row)) > 1 and is_data(row) for row in rows[-20:])
        header, found = find_header(rows, wanted)
        # Under a lone name, a comma is a decimal mark.
        return found, 2 * tabular > sum(map(any, rows[-20:])) and (
            not found or len(rows[header]) > 1
        )

    separator = max(SEPARATORS, key=merit)
    return columns_of(_split(lines, separator), wanted)


def _split(lines: list[str], separator: str) -> list[list[str]]:
    if separator == " ":
        lines = [
            _DATE_AND_TIME.sub(r'"\1 \2"', line.replace("\t", " ")).strip().lstrip("#% ")
            for line in lines
        ]
    try:
        return [
            list(map(str.strip, row))
            for row in csv.reader(lines, delimiter=separator, skipinitialspace=True)
        ]
    except csv.Error as error:
        raise ValueError(f"the file is not a table ({error}); check it for a stray quote") from None

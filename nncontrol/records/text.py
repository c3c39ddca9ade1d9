"""Delimited text. Its first rows show the layout, and pandas then reads the table."""

import codecs
import csv
import io
import re
import warnings
from collections.abc import Sequence
from itertools import islice
from pathlib import Path
from typing import Any

from nncontrol.records.cells import proven_mark
from nncontrol.records.sheet import (
    HEAD_ROWS,
    SEARCHED_ROWS,
    Column,
    Columns,
    Layout,
    columns_of,
    find_header,
    is_data,
    layout_of,
    matches,
)

# Commas and spaces come last, because they also occur inside fields.
SEPARATORS = "\t;|, "
# This many fields beyond the table's width are read, to see that they are empty.
SPARE_FIELDS = 2
_DATE_AND_TIME = r'(?<![\d"])(\d{1,4}[-./]\d\d?[-./]\d{1,4})[ \t](\d\d?:[\d:.,]+)'
_COMMENT_OR_SPACE = re.compile(rb"\n(?: *# .*|[ \t]+$)", re.MULTILINE)
_QUOTED = r'"\1 \2"'


def text_columns(path: Path, wanted: Sequence[Column], decimal: str | None) -> Columns:
    text = _as_utf8(path.read_bytes()).rstrip(b"\x1a").replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    lines = list(islice(io.BytesIO(text), HEAD_ROWS))
    head = [line.decode().removesuffix("\n") for line in lines]
    separator = max(SEPARATORS, key=lambda mark: _merit(head[:SEARCHED_ROWS], mark, wanted))
    rows, first_lines = _split(head, separator)
    layout = layout_of(rows, wanted)

    # Under a line of full width, pandas fills out short rows.
    fields = len(layout.names) + SPARE_FIELDS
    ruler = separator.join(map(str, range(fields))).encode() + b"\n"
    text = ruler + memoryview(text)[sum(map(len, lines[: first_lines[layout.start]])) :]
    text = _COMMENT_OR_SPACE.sub(b"\n", text)
    # pandas would end a cell at a zero byte, and take what came before for the number.
    text = text.replace(b"\0", "\N{REPLACEMENT CHARACTER}".encode())
    if separator == " " and re.search(_DATE_AND_TIME, "\n".join(head)):
        text = re.sub(_DATE_AND_TIME.encode(), _QUOTED.encode(), text)

    has_commas = b'"' in text if separator == "," else b"," in text
    decimal = decimal or (proven_mark(_wanted_cells(rows, layout, wanted)) if has_commas else ".")
    body = _parsed(text, separator, fields, decimal)
    if layout.by_name and (long := body.iloc[:, len(layout.header) :].notna().any(axis=1)).any():
        raise ValueError(
            f"row {layout.start + long.argmax() + 1} has more fields than the header; if commas are "
            "both its separator and its decimal mark, save the file with semicolons"
        )
    return columns_of(body, layout)._replace(decimal=decimal)


def _as_utf8(data: bytes) -> bytes:
    from charset_normalizer import from_bytes

    decoded = from_bytes(data, cp_isolation=["utf_8", "utf_16", "cp1252"]).best()
    if decoded is None:
        raise ValueError("the file is not text in UTF-8, UTF-16 or Windows-1252; save it as CSV")
    return (
        data.removeprefix(codecs.BOM_UTF8) if decoded.encoding == "utf_8" else str(decoded).encode()
    )


def _merit(lines: list[str], separator: str, wanted: Sequence[Column]) -> tuple[int, bool]:
    """The best separator sets the wanted names apart or, without names, the numbers."""
    rows = _split(lines, separator)[0]
    header, found = find_header(rows, wanted)
    tabular = sum(sum(map(bool, row)) > 1 and is_data(row) for row in rows[-20:])
    mostly_tabular = 2 * tabular > sum(map(any, rows[-20:]))
    # Under a lone name, a comma is a decimal mark.
    return found, mostly_tabular and (not found or len(rows[header]) > 1)


def _split(lines: list[str], separator: str) -> tuple[list[list[str]], list[int]]:
    """The rows, and the line on which each starts: a quoted cell may run over several."""
    if separator == " ":
        spaced = (re.sub(_DATE_AND_TIME, _QUOTED, line).replace("\t", " ") for line in lines)
        lines = [line.strip().lstrip("#% ") for line in spaced]
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    rows, first_lines = [], [0]
    try:
        for row in reader:
            rows.append([cell.strip() for cell in row])
            first_lines.append(reader.line_num)
    except csv.Error as error:
        raise _no_table(error) from None
    return rows, first_lines


def _wanted_cells(rows: list[list[str]], layout: Layout, wanted: Sequence[Column]) -> list[str]:
    places = {i for x in wanted for i in (matches(x, layout.names) if isinstance(x, str) else [x])}
    return [cell for row in rows[layout.start :] for i, cell in enumerate(row) if i in places]


def _parsed(text: bytes, separator: str, fields: int, decimal: str | None) -> Any:
    """A DataFrame with a row for every row of the text. Without a known mark its cells stay text."""
    import pandas as pd

    try:
        with warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning):
            return pd.read_csv(
                io.BytesIO(text),
                sep=r"\s+" if separator == " " else separator,
                usecols=range(fields),
                index_col=False,
                skipinitialspace=True,
                skip_blank_lines=False,
                keep_default_na=False,
                na_values=[""],
                decimal=decimal or ".",
                dtype=None if decimal else object,
            )
    except pd.errors.ParserError as error:
        raise _no_table(error) from None


def _no_table(error: Exception) -> ValueError:
    return ValueError(f"the file is not a table ({error}); check it for a stray quote")

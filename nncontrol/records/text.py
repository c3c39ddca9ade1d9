"""Delimited text. Its first rows show the layout, and pandas then reads the table."""

import io
import re
import warnings
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from nncontrol.records.cells import VALUES, Kind, decimal_mark, kind_of, proven_mark
from nncontrol.records.dialects import QUOTED, STAMP, Dialect, dialect_of, no_table
from nncontrol.records.last_line import is_cut_off
from nncontrol.records.layout import COMMENT, HEAD_ROWS, Layout, Row, layout_of, table_of
from nncontrol.records.remarks import without_remarks
from nncontrol.records.table import Table, Wanted, places

# This many fields beyond the table's width are read, to see that they are empty.
SPARE_FIELDS = 2
# The last line is compared with this many before it.
TAIL_LINES = 200
_COMMENT_OR_SPACE = re.compile(rf"\n[ \t]*(?:{COMMENT}.*|(?<=[ \t])$)".encode(), re.MULTILINE)
# What the Arduino's serial monitor puts between its own time stamp and the line that it received.
_ARROW = re.compile(rb"^(\d\d:\d\d:\d\d\.\d+) -> ", re.MULTILINE)


def text_table(path: Path, wanted: Wanted, decimal: str | None) -> Table:
    text = _lines_of(path)
    dialect = dialect_of(_head(text), wanted.names)
    if _ARROW.search(b"".join(islice(io.BytesIO(text), 2))):
        dialect = dialect_of(_head(_ARROW.sub(b"", text)), wanted.names)
        text = _ARROW.sub(rb"\1" + dialect.separator.encode(), text)
    head = _head(text)
    rows, first_lines = dialect.split(head)
    layout = layout_of(rows, wanted)
    read, samples = places(wanted.keys, layout.names), rows[layout.start :]

    text = text[sum(len(line.encode()) + 1 for line in head[: first_lines[layout.start]]) :]
    text = _COMMENT_OR_SPACE.sub(b"\n", text)
    text, omissions = _without_cut_line(text, dialect, layout, read)
    has_commas = b'"' in text if dialect.separator == "," else b"," in text
    cells = (row[place] for row in samples[:-1] for place in read if place < len(row))
    decimal = decimal or (proven_mark(cells) if has_commas else ".")
    body = _parsed(text, dialect, layout.width + SPARE_FIELDS, decimal)
    table = without_remarks(table_of(body, layout), wanted)
    _check_alignment(table, layout, dialect, samples)
    table = table._replace(columns=table.columns[: layout.width])
    if decimal is None:
        elsewhere = proven_mark(cell for row in samples for cell in row)
        decimal = decimal_mark([table.columns[i] for i in read], table.rows, elsewhere)
    return table._replace(decimal=decimal).noting(*omissions)


def _lines_of(path: Path) -> bytes:
    """The text in UTF-8, with plain line ends."""
    from bs4 import UnicodeDammit

    encodings = ["utf-8", "windows-1252"]
    text = UnicodeDammit(path.read_bytes(), user_encodings=encodings).unicode_markup or ""
    # A file may be padded with zeros, or end in DOS's end-of-file mark.
    data = text.rstrip("\0\x1a").encode()
    if b"\r" in data:
        data = data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    # pandas would end a cell at a zero byte, and take what came before for the number.
    return data.replace(b"\0", "\N{REPLACEMENT CHARACTER}".encode())


def _head(text: bytes) -> list[str]:
    return [line.decode().removesuffix("\n") for line in islice(io.BytesIO(text), HEAD_ROWS)]


def _without_cut_line(
    text: bytes, dialect: Dialect, layout: Layout, read: list[int]
) -> tuple[bytes, list[str]]:
    start = end = len(text) - text.endswith(b"\n")
    for _ in range(TAIL_LINES):
        start = text.rfind(b"\n", 0, max(start, 0))
    lines = text[start + 1 : end].decode().split("\n")
    # Tabs at the ends of lines say nothing, because editors strip them from the last.
    trimmed = [line.rstrip() for line in lines[:-1]] + lines[-1:]
    *before, last = (dialect.split([line])[0][0] for line in trimmed)
    key = min(layout.shape)
    before = [row for row in before if len(row) > key and kind_of(row[key]) in VALUES]
    if len(last) > key and kind_of(last[key]) is Kind.TEXT:
        return text, []
    ended = text.endswith((b"\n", b'"'))
    has_open_quote = lines[-1].count('"') % 2 and not sum(x.count('"') for x in lines[:-1]) % 2
    if not (has_open_quote or is_cut_off(last, before, read, ended)):
        return text, []
    note = f"the last line ({lines[-1][-40:]!r}) is cut off, and is left out"
    return text[: text.rfind(b"\n", 0, end) + 1], [note]


def _parsed(text: bytes, dialect: Dialect, fields: int, decimal: str | None) -> Any:
    """A DataFrame with a row for every row of the text. Without a known mark its cells stay text."""
    import pandas as pd

    if dialect.joins_stamps:
        text = re.sub(STAMP.encode(), QUOTED.encode(), text)
    # Under a line of full width, pandas fills out short rows.
    ruler = dialect.separator.join(map(str, range(fields))).encode() + b"\n"
    try:
        with warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning):
            return pd.read_csv(
                io.BytesIO(ruler + text),
                sep=r"\s+" if dialect.separator == " " else dialect.separator,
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
        raise no_table(error) from None


def _check_alignment(table: Table, layout: Layout, dialect: Dialect, samples: list[Row]) -> None:
    """Refuse rows whose cells may not be in the columns that they belong to."""
    import pandas as pd

    lengths = sorted(len(row) for row in samples if any(row))
    usual = lengths[len(lengths) // 2]
    width = len(layout.header) if layout.is_named else max(usual, len(layout.header))
    for column in table.columns[width:]:
        for place in np.flatnonzero(pd.notna(column.cells)):
            if layout.is_named or kind_of(column.cells[place]) is Kind.NUMBER:
                raise ValueError(
                    f"row {table.rows[place]} has more fields than the "
                    f"{'header' if layout.is_named else 'others'}; correct it or, if a cell holds "
                    "the separator, as in a decimal comma, save the file with semicolons"
                )
    if dialect.separator != " ":
        return
    cure = "so spaces cannot tell the columns apart; separate them with tabs or commas"
    if layout.is_named and len(layout.header) != usual:
        raise ValueError(
            f"the header has {len(layout.header)} words over {usual} columns, {cure}, "
            "or give positions from 0"
        )
    if (short := pd.isna(table.columns[usual - 1].cells)).any():
        raise ValueError(f"row {table.rows[short.argmax()]} lacks a field, {cure}")

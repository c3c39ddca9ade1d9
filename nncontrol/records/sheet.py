"""A grid of cells, from text or a workbook: where its header and its data are."""

import re
from collections.abc import Sequence
from datetime import date, time
from typing import Any, NamedTuple

import numpy as np

from nncontrol.arrays import Array, Indices

Row = Sequence[Any]
Column = str | int
# The header and the first sample have to be among this many rows.
SEARCHED_ROWS = 300
HEAD_ROWS = 2 * SEARCHED_ROWS
_VALUE = re.compile(
    r"[-+\N{MINUS SIGN}]?[.,]?\d[\d.,:/'eETZ+\- \N{NO-BREAK SPACE}]*([AP]M|%)?|nan|-?inf", re.I
)


class Layout(NamedTuple):
    """The header's own cells, a name for every column, and the row of the first sample."""

    header: Row
    names: list[str]
    start: int
    by_name: bool


class Columns(NamedTuple):
    """Named columns of cells, the file's own number for each row, and the decimal mark if known."""

    names: list[str]
    cells: list[Array]
    rows: Indices
    decimal: str | None = None


def folded(name: Any) -> str:
    return " ".join(str(name).lstrip("#%\ufeff ").casefold().split())


def matches(name: str, titles: Sequence[str]) -> list[int]:
    """The columns that a name means: exactly, or else whatever the case, or else without a unit."""
    plain = [folded(title) for title in titles]
    bare = [re.sub(r"\s*[(\[].*[)\]]$", "", title) for title in plain]
    for wanted, offered in ((name, titles), (folded(name), plain), (folded(name), bare)):
        if found := [index for index, title in enumerate(offered) if title == wanted]:
            return found
    return []


def is_blank(cell: Any) -> bool:
    return cell is None or cell == ""


def is_data(row: Row) -> bool:
    """Whether at least half of the row's cells are numbers or times."""
    kinds = [
        isinstance(x, int | float | date | time) or bool(_VALUE.fullmatch(str(x)))
        for x in row
        if not is_blank(x)
    ]
    return 0 < len(kinds) <= 2 * sum(kinds)


def find_header(rows: Sequence[Row], wanted: Sequence[Column]) -> tuple[int, int]:
    """The last of the rows that hold the most wanted names, and how many it holds."""
    names = [column for column in wanted if isinstance(column, str)]
    keys, counts = [folded(name) for name in names], []
    for row in rows[:SEARCHED_ROWS]:
        # Most rows hold only numbers, and a search of their text is quicker than matching.
        titles = list(map(str, row))
        text = " ".join(map(folded, titles))
        likely = (name for name, key in zip(names, keys, strict=True) if key in text)
        counts.append(sum(bool(matches(name, titles)) for name in likely))
    most = max(counts, default=0)
    first = counts.index(most) if most else 0
    while most and first + 1 < len(counts) and counts[first + 1] == most:
        first += 1
    return first, most


def layout_of(rows: Sequence[Row], wanted: Sequence[Column]) -> Layout:
    """From the first rows. Titles above the header and units below it are passed over."""
    place, found = find_header(rows, wanted)
    below = range(place + 1 if found else 0, min(len(rows), SEARCHED_ROWS + 1))
    last_samples = [rows[i] for i in below[-3:] if is_data(rows[i])]
    usual = max((sum(not is_blank(x) for x in row) for row in last_samples), default=0)
    # Without a header to go by, a preamble's "Interval, 2.0" is told from the data by its word.
    starts = (i for i in below if is_data(rows[i]) and (found or _is_numeric(rows[i], usual)))
    if (start := next(starts, None)) is None:
        raise ValueError(
            f"there is no row of numbers in the first {SEARCHED_ROWS}; export the table alone"
        )
    wide_enough = (row for row in reversed(rows[:start]) if len(row) >= usual)
    header = rows[place] if found else next(wide_enough, ())
    names = ["" if is_blank(x) else str(x).lstrip("#%").strip() for x in header]
    width = max(map(len, rows[start:]))
    return Layout(header, names + [""] * (width - len(names)), start, bool(found))


def _is_numeric(row: Row, usual: int) -> bool:
    return sum(is_data([cell]) for cell in row) >= max(usual - 1, (usual + 2) // 2)


def columns_of(body: Any, layout: Layout) -> Columns:
    """From a DataFrame of the rows from the first sample on, less empty ones and repeats of the header."""
    cells = [body.iloc[:, i].to_numpy() for i in range(len(layout.names))]
    kept = body.notna().any(axis=1).to_numpy()
    titles = {i: title for i, title in enumerate(layout.header) if not is_blank(title)}
    if titles and all(cells[i].dtype == object for i in titles):
        repeats = np.flatnonzero(kept)
        for i, title in titles.items():
            repeats = repeats[[str(cell).strip() == title for cell in cells[i][repeats]]]
        kept = kept & ~np.isin(np.arange(len(kept)), repeats)
    if not kept.all():
        cells = [column[kept] for column in cells]
    return Columns(layout.names, cells, np.flatnonzero(kept) + layout.start + 1)

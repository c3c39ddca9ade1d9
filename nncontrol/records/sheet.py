"""A grid of cells, from text or a workbook: where its header and its data are."""

import re
from collections.abc import Sequence
from datetime import date, time
from typing import Any, NamedTuple

Row = Sequence[Any]
# The header and the first sample have to be among this many rows.
SEARCHED_ROWS = 300
_VALUE = re.compile(
    r"[-+\N{MINUS SIGN}]?[.,]?\d[\d.,:/'eETZ+\- \N{NO-BREAK SPACE}]*([AP]M|%)?|nan|-?inf", re.I
)


class Columns(NamedTuple):
    """Named columns of cells, and the file's own number for each of their rows."""

    names: list[str]
    cells: list[Sequence[Any]]
    rows: Sequence[int]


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


def find_header(rows: Sequence[Row], wanted: Sequence[str]) -> tuple[int, int]:
    """The last of the rows that hold the most wanted names, and how many it holds."""
    counts = [
        sum(bool(matches(name, list(map(str, row)))) for name in wanted)
        for row in rows[:SEARCHED_ROWS]
    ]
    most = max(counts, default=0)
    first = counts.index(most) if most else 0
    while most and first + 1 < len(counts) and counts[first + 1] == most:
        first += 1
    return first, most


def columns_of(rows: Sequence[Row], wanted: Sequence[str]) -> Columns:
    """The table below the header. Titles above it, units below it and empty rows are left out."""
    header, found = find_header(rows, wanted)
    below = range(header + 1 if found else 0, min(len(rows), SEARCHED_ROWS + 1))
    usual = max(
        (sum(not is_blank(x) for x in rows[i]) for i in below[-3:] if is_data(rows[i])), default=0
    )
    # Without a header to go by, a preamble's "Interval, 2.0" is told from the data by its word.
    starts = (i for i in below if is_data(rows[i]) and (found or _is_numeric(rows[i], usual)))
    if (start := next(starts, None)) is None:
        raise ValueError(
            f"there is no row of numbers in the first {SEARCHED_ROWS}; export the table alone"
        )
    if not found:
        header = next((i for i in reversed(range(start)) if len(rows[i]) >= usual), -1)
    numbers = [
        i
        for i in range(start, len(rows))
        if _is_filled(rows[i]) and (header < 0 or rows[i] != rows[header])
    ]
    names = (
        ["" if is_blank(x) else str(x).lstrip("#%").strip() for x in rows[header]]
        if header >= 0
        else []
    )
    width = max(len(names), *(len(rows[i]) for i in numbers[:SEARCHED_ROWS]))
    if found and (
        long := next((i for i in numbers if not all(map(is_blank, rows[i][len(names) :]))), None)
    ):
        raise ValueError(
            f"row {long + 1} has more fields than the header; if commas are both its separator and "
            "its decimal mark, save the file with semicolons"
        )
    body = [row if len(row := rows[i]) == width else [*row, *[""] * width][:width] for i in numbers]
    return Columns(
        [*names, *[""] * width][:width], list(zip(*body, strict=True)), [i + 1 for i in numbers]
    )


def _is_numeric(row: Row, usual: int) -> bool:
    return sum(is_data([cell]) for cell in row) >= max(usual - 1, (usual + 2) // 2)


def _is_filled(row: Row) -> bool:
    return (
        bool(row)
        and (not is_blank(row[0]) or not all(map(is_blank, row)))
        and not str(row[0]).startswith("# ")
    )

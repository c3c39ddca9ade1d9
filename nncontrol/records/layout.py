"""A grid of cells, from text or a workbook: where its header and its first sample are."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import islice, takewhile
from typing import Any, NamedTuple

import numpy as np

from nncontrol.records.cells import VALUES, Kind, kind_of
from nncontrol.records.table import Column, Table, Wanted, folded, matches, places
from nncontrol.records.time_units import mentions_unit, seconds_in

Row = Sequence[str]
"""Cells as stripped text. A comment keeps its mark at the start of its first cell."""
# The header and the first sample have to be among this many rows.
SEARCHED_ROWS = 300
HEAD_ROWS = 2 * SEARCHED_ROWS
# What a sample looks like is taken from this many rows, so that a footer is outvoted.
VOTING_ROWS = 40
# How a comment starts. A spreadsheet's errors, such as #N/A, #VALUE! and ####, are cells.
COMMENT = r"(?:%|//|#(?!N/[AD]\b|NV\b|[^\sa-z,;]+[!?]|(?:#{3,}|[A-Z]+)[,;\t]))"


class Layout(NamedTuple):
    header: Row
    """Empty if there is none."""
    is_named: bool
    """Whether the header is certain, because it holds the wanted names."""
    unit_rows: list[Row]
    preamble: str
    start: int
    """The row of the first sample, from 0."""
    shape: dict[int, Kind]
    """The columns in which a usual sample has values, and their kinds."""
    width: int
    omissions: tuple[str, ...]

    @property
    def names(self) -> list[str]:
        names = [title.lstrip("#%/").strip() or title for title in self.header]
        return names + [""] * (self.width - len(names))


def is_comment(row: Row) -> bool:
    return bool(row and re.match(COMMENT, " ".join(row)))


def usual_shape(rows: Sequence[Row]) -> dict[int, Kind]:
    """Where the last rows mostly have their values. A row has as many votes as it has values."""
    shapes = (
        tuple((i, kind) for i, kind in enumerate(map(kind_of, row)) if kind in VALUES)
        for row in reversed(rows)
        if not is_comment(row)
    )
    counts = Counter(islice(filter(None, shapes), VOTING_ROWS))
    return dict(max(counts, key=lambda shape: counts[shape] * len(shape), default=()))


def header_rows(rows: Sequence[Row], names: Sequence[str]) -> tuple[list[int], int]:
    """The rows that hold the most of these names, and how many that is."""
    keys, counts = [folded(name) for name in names], []
    for row in rows[:SEARCHED_ROWS]:
        # Most rows hold only numbers, and a search of their text is quicker than matching.
        text = folded(" ".join(row))
        likely = (name for name, key in zip(names, keys, strict=True) if key in text)
        counts.append(sum(bool(matches(name, row)) for name in likely))
    most = max(counts, default=0)
    return [place for place, count in enumerate(counts) if count == most > 0], most


def layout_of(rows: Sequence[Row], wanted: Wanted) -> Layout:
    """From the first rows. The header is the row that holds the wanted names, or else the words."""
    named = header_rows(rows, wanted.names)[0]
    first = named[0] + 1 if named else 0
    shape = usual_shape(rows[first:])
    # How the first value may be missing from a sample: more freely where a header ends the preamble.
    key, signals = min(shape, default=0), wanted.inputs + wanted.outputs
    gaps = [Kind.BLANK, Kind.GAP] if named or key in signals else []
    gaps += [Kind.TEXT] if named and key in places(signals, rows[named[0]]) else []
    starts = (
        place
        for place in range(first, min(len(rows), SEARCHED_ROWS + 1))
        if shape and _is_sample(rows[place], shape, gaps)
        if named or len(rows[place]) > max(shape)
    )
    if (start := next(starts, None)) is None:
        raise ValueError(
            f"there is no row of numbers in the first {SEARCHED_ROWS}; export the table alone, "
            "with nothing but a number in each cell"
        )
    place = max(i for i in named if i < start) if named else _first_heading(rows[:start], shape)
    header = rows[place] if place < start else ()
    remarks = [i for i in range(place + 1, start) if _is_remark(rows[i], shape)]
    between = (rows[i] for i in range(place + 1, start) if i not in remarks)
    unit_rows = [x if len(x) > max(shape) else _lone_unit(x, header) for x in between]
    # Above the names, only an unmistakable unit counts.
    unit_rows += [[cell * _is_unit(cell) for cell in row] for row in rows[:place][-1:]]
    width = max(len(header), *map(len, rows[start:]))
    preamble = "\n".join(map(" ".join, rows[:start]))
    layout = Layout(header, bool(named), unit_rows, preamble, start, shape, width, ())
    read = places(wanted.keys, layout.names)
    omissions = [
        f"row {i + 1} ({' '.join(rows[i])[:40]!r}) is not a whole sample, and is left out"
        for i in range(place + 1 if header else 0, start)
        if i in remarks or _may_be_data(rows[i], read, bool(header))
    ]
    return layout._replace(omissions=tuple(omissions))


def _is_sample(row: Row, shape: dict[int, Kind], gaps: list[Kind]) -> bool:
    """The first value decides: where a sample has its time, a unit or a setting has a word."""
    if is_comment(row):
        return False
    kinds = [kind_of(row[i]) if i < len(row) else Kind.BLANK for i in shape]
    if kinds[0] in gaps:
        is_rule = not "".join(row).strip("-")
        is_all_gaps = set(kinds) == {Kind.GAP} and not is_rule
        return is_all_gaps or any(kind is shape[i] for i, kind in zip(shape, kinds, strict=True))
    filled = sum(kind is not Kind.BLANK for kind in kinds)
    return kinds[0] in (Kind.NUMBER, shape[min(shape)]) and 2 * filled >= len(kinds)


def _first_heading(rows: Sequence[Row], shape: dict[int, Kind]) -> int:
    """The first of the full rows of words that stand together above the samples, if there are any."""

    def is_full(place: int) -> bool:
        return len(rows[place]) > max(shape) and 2 * sum(map(bool, rows[place])) > len(shape)

    def is_heading(place: int) -> bool:
        kinds = [kind_of(rows[place][i]) for i in shape if i < len(rows[place])]
        return is_full(place) and Kind.NUMBER not in kinds

    if (last := next(filter(is_full, reversed(range(len(rows)))), None)) is None:
        return len(rows)
    headings = takewhile(lambda i: is_heading(i) and not is_comment(rows[i]), range(last, -1, -1))
    return min(headings, default=last)


def _is_unit(cell: str) -> bool:
    return seconds_in(cell.strip("#%()[] ")) is not None


def _is_remark(row: Row, shape: dict[int, Kind]) -> bool:
    """Whether a full row under the header is a sample with a word in it, or a logger's message.

    A row of units has no number but 1 over the values, and one word alone in it names a unit.
    """
    if len(row) <= max(shape) or is_comment(row):
        return False
    words = [row[i] for i in shape if kind_of(row[i]) not in (Kind.BLANK, Kind.NUMBER)]
    numbers = {row[i] for i in shape if kind_of(row[i]) is Kind.NUMBER}
    if len(words) != 1 or words[0] != row[min(shape)] or len(shape) == 1:
        return False
    return bool(numbers - {"1"}) or not mentions_unit(words[0])


def _lone_unit(row: Row, header: Row) -> Row:
    """A row of units that stops short may be out of line. Its one unit of time is the time's."""
    units = [cell for cell in row if _is_unit(cell)]
    return units * len(header) if len(units) == 1 and Kind.NUMBER not in map(kind_of, row) else []


def _may_be_data(row: Row, read: list[int], under_header: bool) -> bool:
    if is_comment(row) or any(map(_is_unit, row[:1])):
        return False
    if under_header:
        return any(kind_of(row[i]) is Kind.NUMBER for i in read if i < len(row))
    return any(row) and all(kind_of(cell) is Kind.NUMBER for cell in row if cell)


def table_of(body: Any, layout: Layout) -> Table:
    """From a DataFrame of the rows from the first sample on, less empty ones and repeated headers."""
    names = layout.names + [""] * (body.shape[1] - layout.width)
    columns = [
        Column(
            name,
            body.iloc[:, i].to_numpy(),
            tuple(row[i] for row in layout.unit_rows if i < len(row) and row[i]),
        )
        for i, name in enumerate(names)
    ]
    kept = body.notna().any(axis=1).to_numpy(copy=True)
    for heading in (layout.header, *layout.unit_rows):
        titles = [(columns[i].cells, heading[i]) for i in layout.shape if i < len(heading)]
        titles = [(cells, title) for cells, title in titles if title]
        if titles and all(cells.dtype == object for cells, _ in titles):
            repeats = np.flatnonzero(kept)
            for cells, title in titles:
                repeats = repeats[[str(cell).strip() == title for cell in cells[repeats]]]
            kept[repeats] = False
    rows = np.arange(len(kept)) + layout.start + 1
    return Table(columns, rows, layout.preamble, omissions=layout.omissions).keeping(kept)

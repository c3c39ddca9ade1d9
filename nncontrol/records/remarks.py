"""Rows that are not samples: a footer, a subtotal, or a logger's message between the samples.

They show best in a clock: the column of times or, if none is asked for, a first column that rises.
"""

import re
from collections import Counter
from collections.abc import Iterable
from typing import Any

import numpy as np

from nncontrol.arrays import Array
from nncontrol.records.cells import VALUES, VOTING_CELLS, Kind, kind_of, text_of
from nncontrol.records.table import Table, Wanted, places

# More rows than this, without a label of their own, are samples and not a footer.
UNLABELLED_ROWS = 8
# After a break, a clock goes on if it is less than this many steps further.
LONGEST_PAUSE = 3
_STATISTIC = re.compile(
    r"\W*(grand |sub)?(total|sum|summe|somme|suma|gesamt|average|avg|mean|median|mittelwert|moyenne|"
    r"promedio|media|min|minimum|max|maximum|std|stdev|count|statistic|summary)s?\b\D*",
    re.I,
)


def without_remarks(table: Table, wanted: Wanted) -> Table:
    if not any(_usual_kind(column.cells) in VALUES for column in table.columns):
        return table
    rows = _Rows(table, wanted)
    kept = np.arange(len(table.rows)) < (end := rows.footer_start())
    for row in rows.with_words(end):
        if rows.is_statistic(row) or rows.is_message(row):
            kept[row] = False
        elif rows.is_clock and not rows.is_read:
            raise ValueError(
                f"{_shown(table, row)} is not a sample; remove it, or split the file there"
            )
    notes = []
    if (count := np.count_nonzero(~kept)) == 1:
        notes.append(f"{_shown(table, kept.argmin())} is not a sample, and is left out")
    elif count:
        first = _shown(table, kept.argmin())
        notes.append(f"{count} rows are not samples and are left out, from {first}")
    if not (rows.is_clock or wanted.inputs) and len(breaks := rows.after_empty_rows(end)):
        notes.append(
            f"row {table.rows[breaks[0]] - 1} is empty and is left out, like any others; "
            "write NaN for a missing measurement"
        )
    return table.keeping(kept).noting(*notes)


class _Rows:
    """A table's rows, judged by their cells in the key column: the time, or the first values."""

    def __init__(self, table: Table, wanted: Wanted) -> None:
        names = [column.name for column in table.columns]
        self.columns, self.numbers = [column.cells for column in table.columns], table.rows
        kinds = list(map(_usual_kind, self.columns))
        self.valued = [place for place, kind in enumerate(kinds) if kind in VALUES]
        timed = [place for place in places(wanted.time, names) if place in self.valued]
        self.read, self.inputs = places(wanted.keys, names), places(wanted.inputs, names)
        key = (timed or self.valued)[0]
        self.cells, self.kind = self.columns[key], kinds[key]
        self.is_read, self.is_output = key in self.read, key in places(wanted.outputs, names)
        self.is_clock = bool(timed) or (not self.is_read and _advances(self.cells, self.kind))

    def footer_start(self) -> int:
        end = len(self.cells)
        while end > 1 and self._is_footer(end - 1):
            end -= 1
        last = range(max(end - UNLABELLED_ROWS, end // 2 + 1), end)
        return next(filter(self._opens_footer, last), end)

    def with_words(self, end: int) -> list[int]:
        if self.cells.dtype != object:
            return []
        # Few cells start otherwise than a number does, and only they are worth a closer look.
        cells = enumerate(self.cells[:end])
        rows = [i for i, x in cells if isinstance(x, str) and x[:1] not in "0123456789"]
        return [row for row in rows if kind_of(self.cells[row]) is Kind.TEXT]

    def after_empty_rows(self, end: int) -> Array:
        """The rows that follow an empty one, unless most do."""
        rows = np.flatnonzero(np.diff(self.numbers[:end]) > 1) + 1
        return rows if 2 * len(rows) < end else rows[:0]

    def is_statistic(self, row: int) -> bool:
        """Outside a clock the label has to be the only one, or it may be a mode like MAX."""
        unread = [cells for place, cells in enumerate(self.columns) if place not in self.read]
        return any(
            (cells is self.cells and self.is_clock) or _is_unique(cells, row)
            for cells in [self.cells, *unread]
            if _STATISTIC.fullmatch(text_of(cells[row]))
        )

    def is_message(self, row: int) -> bool:
        """A word that does not fill its row. In an output it may also be the sensor's status."""
        needed = self.inputs if self.is_output else self.valued
        return self._is_word(row) and self._filled(row, needed) < len(needed)

    def _is_word(self, row: int) -> bool:
        return kind_of(self.cells[row]) not in (Kind.BLANK, Kind.GAP, self.kind)

    def _filled(self, row: int, columns: list[int]) -> int:
        return sum(kind_of(self.columns[place][row]) is not Kind.BLANK for place in columns)

    def _is_footer(self, row: int) -> bool:
        if self.is_statistic(row) or self.is_message(row):
            return True
        if self.is_clock and kind_of(self.cells[row]) is Kind.BLANK:
            return row >= len(self.cells) - UNLABELLED_ROWS or not self._filled(row, self.read)
        is_label = self._is_word(row) and not self.is_output
        return is_label and (self.is_clock or _is_unique(self.cells, row))

    def _opens_footer(self, row: int) -> bool:
        """A heading such as "Averages", or a break after which an unread clock does not go on."""
        if self.is_statistic(row):
            return not any(kind_of(self.columns[i][row]) is Kind.NUMBER for i in self.valued)
        if self.is_read or not self.is_clock or row < 2:
            return False
        if not (self._is_word(row) or self.numbers[row] > self.numbers[row - 1] + 1):
            return False
        if self.kind is Kind.STAMP:
            return Kind.STAMP not in map(kind_of, self.cells[row:])
        first, last, *after = _floats(self.cells[row - 2 :])
        return not any(0 < time - last < LONGEST_PAUSE * (last - first) for time in after)


def _voters(cells: Array) -> Array:
    # A short table may be half footer, so the first half votes.
    half = cells[: len(cells) // 2 + 1]
    return half[:: max(1, len(half) // VOTING_CELLS)]


def _usual_kind(cells: Array) -> Kind:
    kinds = Counter(map(kind_of, _voters(cells)))
    return max(kinds, key=kinds.__getitem__, default=Kind.BLANK)


def _advances(cells: Array, kind: Kind) -> bool:
    voters = [cell for cell in _voters(cells) if kind_of(cell) is kind]
    if kind is Kind.STAMP:
        return len(set(voters)) == len(voters)
    return bool((np.diff(_floats(voters)) > 0).all())


def _floats(cells: Iterable[Any]) -> Array:
    import pandas as pd

    return pd.to_numeric([text_of(cell).replace(",", ".") for cell in cells], errors="coerce")


def _is_unique(cells: Array, row: int) -> bool:
    near = cells[max(row - VOTING_CELLS, 0) : row + VOTING_CELLS]
    return list(map(text_of, near)).count(text_of(cells[row])) == 1


def _shown(table: Table, row: int | np.intp) -> str:
    text = " ".join(filter(None, (text_of(column.cells[row]) for column in table.columns)))
    return f"row {table.rows[row]} ({text[:40]!r})"

"""How the lines of a text file divide into cells."""

import csv
import re
from collections.abc import Sequence
from typing import NamedTuple

from nncontrol.records.layout import SEARCHED_ROWS, VOTING_ROWS, Row, header_rows, usual_shape

# A date, its time and what follows that, which spaces would otherwise divide.
STAMP = (
    r'(?<![\w":./-])((?:\d{1,4}[-./]\w{1,3}[-./]\d{1,4}[ \t]+)?\d\d?:\d[\d:.,]*'
    r"(?: [AP]M\b)?(?: (?:UTC|GMT|[A-Z]{1,3}[SDE]T)\b)?)(?!\S)"
)
# A name with a unit in brackets after it.
_NAME_AND_UNIT = r'(?<!\S)([#%]*[^\s"(\[#%][^\s"]* [(\[][^"()\[\]]*[)\]])'
QUOTED = r'"\1"'


class Dialect(NamedTuple):
    separator: str
    """A space stands for any run of spaces and tabs."""
    joins_stamps: bool = False

    def split(self, lines: Sequence[str]) -> tuple[list[Row], list[int]]:
        """The rows, and the line on which each starts: a quoted cell may run over several."""
        if self.separator == " ":
            lines = list(map(self._spaced, lines))
        reader = csv.reader(lines, delimiter=self.separator, skipinitialspace=True)
        rows: list[Row] = []
        first_lines = [0]
        try:
            for row in reader:
                rows.append([cell.strip() for cell in row])
                first_lines.append(reader.line_num)
        except csv.Error as error:
            raise no_table(error) from None
        return rows, first_lines

    def _spaced(self, line: str) -> str:
        line = re.sub(STAMP, QUOTED, line) if self.joins_stamps else line
        # A comment's mark is no column of its own.
        line = re.sub(r"^(#+|%+|//)\s+", r"\1", line.strip())
        return re.sub(_NAME_AND_UNIT, QUOTED, line.replace("\t", " "))


def dialect_of(lines: Sequence[str], names: Sequence[str]) -> Dialect:
    """The one that sets the wanted names apart or, without names, the numbers."""
    lines = lines[:SEARCHED_ROWS]
    # Commas and spaces come last, because they also occur inside cells.
    dialects = [Dialect(mark) for mark in "\t;|,"]
    if any(":" in line and re.search(STAMP, line) for line in lines):
        dialects.append(Dialect(" ", joins_stamps=True))
    dialects.append(Dialect(" "))
    return max(dialects, key=lambda dialect: _merit(dialect, lines, names))


def _merit(dialect: Dialect, lines: Sequence[str], names: Sequence[str]) -> tuple[int, bool, bool]:
    rows = dialect.split(lines)[0]
    headers, found = header_rows(rows, names)
    shape = usual_shape(rows)
    last = [row for row in rows if any(row)][-VOTING_ROWS:]
    widths = sorted(sum(map(bool, row)) for row in last) or [0]
    usual = widths[len(widths) // 2]
    # Under a lone name, a comma is a decimal mark.
    is_table = bool(shape) and usual > 1 and (not found or len(rows[headers[0]]) > 1)
    is_aligned = dialect.separator != " " or not found or usual in (len(rows[i]) for i in headers)
    return found, is_table, is_aligned


def no_table(error: Exception) -> ValueError:
    return ValueError(f"the file is not a table ({error}); check it for a stray quote")

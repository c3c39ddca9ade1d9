"""What every source is turned into: columns of cells, which are then chosen by name or position."""

import re
from collections.abc import Sequence
from typing import NamedTuple
from unicodedata import normalize

from nncontrol.arrays import Array, Indices
from nncontrol.records.time_units import without_unit

Key = str | int


class Wanted(NamedTuple):
    """The columns that the caller asks for."""

    inputs: list[Key]
    outputs: list[Key]
    time: list[Key]  # One or none.

    @property
    def keys(self) -> list[Key]:
        return self.inputs + self.outputs + self.time

    @property
    def names(self) -> list[str]:
        return [key for key in self.keys if isinstance(key, str)]


class Column(NamedTuple):
    name: str
    cells: Array
    units: tuple[str, ...] = ()
    """Its cells in the other rows of the header, where a unit may be."""
    aliases: tuple[str, ...] = ()


class Table(NamedTuple):
    columns: list[Column]
    rows: Indices
    """The file's own number for each row."""
    preamble: str = ""
    """Whatever else the file says, such as the lines above the header."""
    decimal: str | None = None
    omissions: tuple[str, ...] = ()
    """What was left out, in words for the user."""

    def column(self, key: Key) -> Column:
        if not isinstance(key, str):
            if not 0 <= key < len(self.columns):
                raise ValueError(
                    f"there is no column {key}; they run from 0 to {len(self.columns) - 1}"
                )
            return self.columns[key]
        names = [column.name for column in self.columns]
        found = matches(key, names) or [
            place for place, column in enumerate(self.columns) if matches(key, column.aliases)
        ]
        if len(found) > 1:
            raise ValueError(
                f"the columns {found} are all named {key!r}; give one's position instead"
            )
        if not found:
            offer = "the file has no header, so give positions from 0"
            if titles := [name for name in names if name]:
                offer = f"the columns are {titles}"
            raise ValueError(f"there is no column {key!r}; {offer}")
        return self.columns[found[0]]

    def keeping(self, kept: Array) -> "Table":
        """The rows where `kept` is true."""
        if kept.all():
            return self
        columns = [column._replace(cells=column.cells[kept]) for column in self.columns]
        return self._replace(columns=columns, rows=self.rows[kept])

    def noting(self, *omissions: str) -> "Table":
        return self._replace(omissions=self.omissions + omissions)


def folded(name: str) -> str:
    return " ".join(normalize("NFKC", name).lstrip("#%/\ufeff ").casefold().split())


def matches(name: str, titles: Sequence[str]) -> list[int]:
    """The titles that a name means: exactly, or else whatever the case, or else without a unit."""
    key, plain = folded(name), [folded(title) for title in titles]
    bare = (re.sub(r"[ _]*([(\[].*[)\]]|\{[^{]*\}|<[^<]*>)$", "", title) for title in plain)
    for wanted, offered in (
        (name, titles),
        (key, plain),
        (key, bare),
        (key, map(without_unit, plain)),
    ):
        if found := [place for place, title in enumerate(offered) if title == wanted]:
            return found
    return []


def places(keys: Sequence[Key], titles: Sequence[str]) -> list[int]:
    """The positions that these names and positions mean, of those that exist."""
    found = (matches(key, titles) if isinstance(key, str) else [key] for key in keys)
    return [place for some in found for place in some if 0 <= place < len(titles)]

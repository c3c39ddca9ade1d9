"""Cells: what kind each is, and their numbers, whichever decimal mark they were written with."""

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from enum import Enum, auto
from itertools import islice
from statistics import mode
from typing import Any

import numpy as np

from nncontrol.arrays import Array, Indices
from nncontrol.records.table import Column

# What is usual in a column is taken from about this many cells.
VOTING_CELLS = 25
# Two-state signals, as controllers and the spreadsheets of several languages spell them.
_STATE_PAIRS = (
    "on/off true/false yes/no high/low open/closed running/stopped active/inactive ein/aus "
    "wahr/falsch vrai/faux verdadero/falso vero/falso verdadeiro/falso waar/onwaar"
)
_STATES = {
    word: value
    for pair in _STATE_PAIRS.split()
    for word, value in zip(pair.split("/"), (1.0, 0.0), strict=True)
}
# A typeset minus, the marks that group thousands, and the wide digits of East Asian keyboards.
_NOISE = {0x2212: "-"} | dict.fromkeys([0x27, 0x2019, 0xA0, 0x2009, 0x202F], "")
_NOISE |= {code: chr(code - 0xFEE0) for code in range(0xFF0B, 0xFF1A)}
_DIGITS = r"(?:[-+] *)?[.,]?\d(?:[\d., ]*[\d.,])?(?:[eE][-+]?\d+)?"
_NUMBER = re.compile(rf"{_DIGITS}|[-+]?(?:nan|inf|infinity)", re.I)
_QUANTITY = re.compile(rf"({_DIGITS})\s*((?:[%°]|[^\W\d_])[\w%°/]*)")
_GROUPED = {mark: re.compile(rf"[-+]?[1-9]\d{{0,2}}(\{mark}\d{{3}})+") for mark in ".,"}
_FRACTIONAL = re.compile(r"[-+]?\d*([.,])\d+([eE][-+]?\d+)?")
_DOTTED_DATE = re.compile(r"\. ?\d\d?\.")
_STAMP = re.compile(
    r"[-+]?\d|[A-Z_]+#\d|PT?\d|((mon|tue|wed|thu|fri|sat|sun)[a-z]*[, ]+\d?\d? ?)?"
    r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*[-./ ]+\d",
    re.I,
)
_GAP = re.compile(
    r"-+|\?+|(-?1\.)?#.*|<?n/?a>?|nat|none|null|bad\b.*|no data|error|.*(time ?out|fail|fault)",
    re.I,
)


class Kind(Enum):
    BLANK = auto()
    GAP = auto()  # A usual way to say that there is no value.
    NUMBER = auto()  # Or a state, such as ON.
    STAMP = auto()  # A date, a time or a duration, or anything else that starts with a digit.
    TEXT = auto()


VALUES = (Kind.NUMBER, Kind.STAMP)


def text_of(cell: Any) -> str:
    """Empty for None and NaN, which is how the parsers give an empty cell."""
    return "" if cell is None or (isinstance(cell, float) and cell != cell) else str(cell).strip()


def kind_of(cell: Any) -> Kind:
    if not (text := text_of(cell).translate(_NOISE)):
        return Kind.BLANK
    if (_NUMBER.fullmatch(text) and not _DOTTED_DATE.search(text)) or text.casefold() in _STATES:
        return Kind.NUMBER
    if _GAP.fullmatch(text):
        return Kind.GAP
    return Kind.STAMP if _STAMP.match(text) else Kind.TEXT


def proven_mark(cells: Iterable[str]) -> str | None:
    """The decimal mark, if these numbers show one that cannot be grouping thousands, and no other."""
    numbers = filter(None, map(_FRACTIONAL.fullmatch, cells))
    marks = {number[1] for number in numbers if not _GROUPED[number[1]].fullmatch(number[0])}
    return marks.pop() if len(marks) == 1 else None


def decimal_mark(columns: Sequence[Column], rows: Indices, elsewhere: str | None = None) -> str:
    """The mark that these columns' own cells prove. In 1,234 alone it could also group thousands.

    `elsewhere` is the mark that the file's other columns prove.
    """
    first: dict[str, str] = {}
    for column in columns:
        cells = column.cells if column.cells.dtype.kind in "OU" else ()
        for row, cell in zip(rows, cells, strict=False):
            if not isinstance(cell, str) or ":" in cell:
                continue
            if "," not in cell and ("." not in cell or ("." in first and elsewhere != ",")):
                continue
            if kind_of(text := _split_unit(cell)[0]) is not Kind.NUMBER:
                continue
            mark = max(".,", key=text.rfind)
            if not _GROUPED[mark].fullmatch(text):
                if "," in text:
                    return mark
                elsewhere = "."
            first.setdefault(mark, f"{column.name} is {str(cell)!r} in row {row}")
    if first.keys() == {","} and elsewhere == ",":
        return ","
    if first.keys() == {","} or ("." in first and elsewhere == ","):
        raise ValueError(
            f"{next(iter(first.values()))}, where the mark may or may not be decimal; "
            "give decimal=',' or '.'"
        )
    return "."


def as_numbers(column: Column, rows: Indices, decimal: str) -> tuple[Array, Indices]:
    """The values, which are NaN where there is no number, and the places that hold text instead."""
    cells = column.cells
    if cells.dtype.kind in "cmMV":
        what = "is complex" if cells.dtype.kind == "c" else "holds times or records, not numbers"
        raise ValueError(f"{column.name} {what}; give real signals")
    if decimal == "." or cells.dtype.kind not in "OUS":
        with suppress(TypeError, ValueError):
            return np.asarray(cells, dtype=float), np.empty(0, np.int64)
    values, words = np.full(len(cells), np.nan), {}
    for place, cell in enumerate(_without_shared_unit(column, rows)):
        if isinstance(cell, float | int | np.number | np.bool_):
            values[place] = cell
        elif text := text_of(cell).translate(_NOISE):
            if not _NUMBER.fullmatch(text):
                words[place] = text.casefold()
            elif (number := _number(text, decimal)) is not None:
                values[place] = number
            else:
                raise ValueError(
                    f"{column.name} is {text[:40]!r} in row {rows[place]}, not a number with "
                    f"{decimal!r} as its decimal mark; correct that cell, or give decimal="
                )
    # Among analogue readings, OFF or HIGH is the sensor's status and not its value.
    if np.isin(values[~np.isnan(values)], (0, 1)).all():
        for place in [place for place, word in words.items() if word in _STATES]:
            values[place] = _STATES[words.pop(place)]
    return values, np.fromiter(words, np.int64)


def _number(text: str, decimal: str) -> float | None:
    whole, _, fraction = re.sub(r"(?<=^[-+]) +", "", text).partition(decimal)
    other = "." if decimal == "," else ","
    if _GROUPED[other].fullmatch(grouped := whole.replace(" ", other)):
        whole = grouped.replace(other, "")
    if other not in whole:
        with suppress(ValueError):
            return float(f"{whole}.{fraction}" if fraction else whole)
    return None


def _split_unit(cell: Any) -> tuple[str, str]:
    text = text_of(cell).translate(_NOISE)
    quantity = None if _NUMBER.fullmatch(text) else _QUANTITY.fullmatch(text)
    return (quantity[1], quantity[2]) if quantity else (text, "")


def _without_shared_unit(column: Column, rows: Indices) -> Sequence[Any] | Array:
    """21.5 °C as 21.5, in a column whose numbers mostly have a unit, if they all have the same."""
    cells = column.cells.astype(str) if column.cells.dtype.kind == "S" else column.cells
    first = islice((cell for cell in cells if kind_of(cell) in VALUES), VOTING_CELLS)
    if not (shared := mode([_split_unit(cell)[1] for cell in first] or [""])):
        return cells
    parts = [_split_unit(cell) for cell in cells]
    for row, cell, (text, unit) in zip(rows, cells, parts, strict=False):
        if unit != shared and re.fullmatch(_DIGITS, text):
            raise ValueError(
                f"{column.name} is {text_of(cell)!r} in row {row}, but starts in "
                f"{shared!r}; write the whole column in one unit"
            )
    return [text for text, _ in parts]

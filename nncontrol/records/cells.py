"""Cells as numbers, whichever decimal mark they were written with."""

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from nncontrol.arrays import Array, Indices

MISSING = {"", "none", "na", "n/a", "#n/a", "<na>", "null", "-", "--", "---", "?", "nat"}
_GROUPED = {mark: re.compile(rf"[-+]?[1-9]\d{{0,2}}(\{mark}\d{{3}})+") for mark in ".,"}
_FRACTIONAL = re.compile(r"[-+]?\d*([.,])\d+([eE][-+]?\d+)?")
_NOISE = str.maketrans(
    {"\N{MINUS SIGN}": "-", "\N{NO-BREAK SPACE}": "", "\N{NARROW NO-BREAK SPACE}": "", "'": ""}
)


def proven_mark(cells: Iterable[str]) -> str | None:
    """The decimal mark, if these numbers show one that cannot be grouping thousands, and no other."""
    numbers = filter(None, map(_FRACTIONAL.fullmatch, cells))
    marks = {number[1] for number in numbers if not _GROUPED[number[1]].fullmatch(number[0])}
    return marks.pop() if len(marks) == 1 else None


def decimal_mark(columns: Sequence[Array], names: Sequence[str], rows: Indices) -> str:
    """The mark that these columns' own cells prove. In 1,234 alone it could also group thousands."""
    doubtful, has_points = None, False
    for name, cells in zip(names, columns, strict=True):
        for index, cell in enumerate(cells if cells.dtype.kind in "OU" else ()):
            if not isinstance(cell, str) or ":" in cell:
                continue
            if "," not in cell:
                has_points = has_points or bool(_FRACTIONAL.fullmatch(cell.strip()))
            elif "." in cell:
                return max(".,", key=cell.rfind)
            elif not _GROUPED[","].fullmatch(cell.strip()):
                return ","
            else:
                doubtful = doubtful or f"{name} is {str(cell)!r} in row {rows[index]}"
    if doubtful and not has_points:
        raise ValueError(
            f"{doubtful}, where the comma may or may not be decimal; give decimal=',' or '.'"
        )
    return "."


def as_numbers(cells: Array, name: str, rows: Indices, decimal: str) -> Array:
    """NaN where a cell is empty or says that it is missing."""
    if np.iscomplexobj(cells):
        raise ValueError(f"{name} is complex; give real signals")
    if decimal == "." or cells.dtype.kind not in "OU":
        with suppress(TypeError, ValueError):
            return np.asarray(cells, dtype=float)
    numbered = zip(rows, cells, strict=False)
    return np.fromiter((_number(cell, name, row, decimal) for row, cell in numbered), float)


def _number(cell: Any, name: str, row: int, decimal: str) -> float:
    if isinstance(cell, (float, int, np.number)):
        return float(cell)
    text = str(cell).strip().translate(_NOISE)
    if text.casefold() in MISSING:
        return np.nan
    whole, _, fraction = text.partition(decimal)
    other = "." if decimal == "," else ","
    if _GROUPED[other].fullmatch(grouped := whole.replace(" ", other)):
        whole = grouped.replace(other, "")
    if other not in whole:
        with suppress(ValueError):
            return float(f"{whole}.{fraction}" if fraction else whole)
    raise ValueError(
        f"{name} is {str(cell)[:40]!r} in row {row}, not a number; correct or empty that cell"
    )

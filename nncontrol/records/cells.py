"""Cells as numbers, whichever decimal mark they were written with."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from nncontrol.arrays import Array

MISSING = {"", "none", "na", "n/a", "#n/a", "<na>", "null", "-", "--", "---", "?", "nat"}
_GROUPED = {mark: re.compile(rf"[-+]?[1-9]\d{{0,2}}(\{mark}\d{{3}})+") for mark in ".,"}
_NOISE = str.maketrans(
    {"\N{MINUS SIGN}": "-", "\N{NO-BREAK SPACE}": "", "\N{NARROW NO-BREAK SPACE}": "", "'": ""}
)


def decimal_mark(
    columns: Sequence[Sequence[Any]], names: Sequence[str], rows: Sequence[int]
) -> str:
    """The mark that these columns' own cells prove. In 1,234 alone it could also group thousands."""
    doubtful = None
    for name, cells in zip(names, columns, strict=True):
        for row, cell in zip(rows, cells, strict=False):
            if isinstance(cell, str) and "," in cell and ":" not in cell:
                if "." in cell:
                    return max(".,", key=cell.rfind)
                if not _GROUPED[","].fullmatch(cell):
                    return ","
                doubtful = doubtful or f"{name} is {cell!r} in row {row}"
    if doubtful and not any(
        isinstance(x, str) and re.fullmatch(r"[-+]?\d*\.\d+", x) for c in columns for x in c
    ):
        raise ValueError(
            f"{doubtful}, where the comma may or may not be decimal; give decimal=',' or '.'"
        )
    return "."


def as_numbers(cells: Sequence[Any], name: str, rows: Sequence[int], decimal: str) -> Array:
    """NaN where a cell is empty or says that it is missing."""
    if np.iscomplexobj(cells[:1]):
        raise ValueError(f"{name} is complex; give real signals")
    if decimal == "." or not isinstance(cells[0], str):
        try:
            return np.array(cells, dtype=float)
        except (TypeError, ValueError):
            pass
    return np.array(
        [_number(cell, name, row, decimal) for row, cell in zip(rows, cells, strict=False)]
    )


def _number(cell: Any, name: str, row: int, decimal: str) -> float:
    if isinstance(cell, int | float | np.number):
        return float(cell)
    text = str(cell).translate(_NOISE)
    if text.casefold() in MISSING:
        return np.nan
    whole, _, fraction = text.partition(decimal)
    other = "." if decimal == "," else ","
    if _GROUPED[other].fullmatch(grouped := whole.replace(" ", other)):
        whole = grouped.replace(other, "")
    try:
        if other in whole:
            raise ValueError
        return float(f"{whole}.{fraction}" if fraction else whole)
    except ValueError:
        raise ValueError(
            f"{name} is {str(cell)[:40]!r} in row {row}, not a number; correct or empty that cell"
        ) from None

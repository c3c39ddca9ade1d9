"""Columns as inputs and outputs. Only an output may be missing, and nothing may be infinite."""

from collections import Counter

import numpy as np

from nncontrol.arrays import Array, Indices
from nncontrol.records.cells import Kind, as_numbers, kind_of, text_of
from nncontrol.records.table import Column

# How many of the different texts in a column a message shows.
SHOWN_TEXTS = 3


def complete_values(column: Column, rows: Indices, decimal: str) -> Array:
    """A number for every row, as an input and the time need."""
    values, texts = as_numbers(column, rows, decimal)
    if (missing := np.isnan(values)).any():
        place = missing.argmax()
        cell = text_of(column.cells[place])[:40]
        fault = f"{cell!r} in row {rows[place]}, not a number"
        if place not in texts:
            fault = f"missing in row {rows[place]}"
        raise ValueError(f"{column.name} is {fault}; fill in a number there")
    _check_finite(values, column, rows)
    return values


def output_values(column: Column, rows: Indices, decimal: str) -> tuple[Array, list[str]]:
    """The measurements, and a note for the user if some are missing because they were text."""
    values, texts = as_numbers(column, rows, decimal)
    _check_finite(values, column, rows)
    if np.isnan(values).all() or _is_one_word(column, values):
        found = f"only text, such as {_shown(column.cells)}"
        if all(kind_of(cell) is Kind.BLANK for cell in column.cells):
            found = "nothing"
        raise ValueError(f"{column.name} holds {found}; choose a column with measurements in it")
    if not len(texts):
        return values, []
    return values, [
        f"{column.name} has text in place of {len(texts)} of its {len(values)} values, first in "
        f"row {rows[texts[0]]} ({_shown(column.cells[texts])}); they count as missing"
    ]


def _is_one_word(column: Column, values: Array) -> bool:
    """A sensor that says OPEN or OFF throughout has measured nothing."""
    first = column.cells[np.isnan(values).argmin()]
    return isinstance(first, str) and first.isalpha() and np.nanmin(values) == np.nanmax(values)


def _shown(cells: Array) -> str:
    counts = Counter(filter(None, map(text_of, cells)))
    return ", ".join(repr(text[:40]) for text, _ in counts.most_common(SHOWN_TEXTS))


def _check_finite(values: Array, column: Column, rows: Indices) -> None:
    if (infinite := np.isinf(values)).any():
        raise ValueError(
            f"{column.name} is infinite in row {rows[infinite.argmax()]}; fill in a number there"
        )

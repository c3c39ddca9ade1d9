"""Excel workbooks."""

from collections.abc import Sequence
from typing import Any, BinaryIO

from nncontrol.records.cells import text_of
from nncontrol.records.layout import HEAD_ROWS, header_rows, is_comment, layout_of, table_of
from nncontrol.records.remarks import without_remarks
from nncontrol.records.table import Table, Wanted

Sheet = list[Sequence[Any]]


def load_sheets(file: BinaryIO, only: str | None) -> dict[str, Sheet]:
    """The rows of each sheet. If only one is wanted, the others are given as empty."""
    from openpyxl import load_workbook

    pages = load_workbook(file, read_only=True, data_only=True).worksheets
    return {page.title: _rows(page) if only in (None, page.title) else [] for page in pages}


def _rows(page: Any) -> Sheet:
    # The size that a sheet states can be far too small, or a million rows of 16,384 cells.
    page.reset_dimensions()
    return [[x.strip() or None if isinstance(x, str) else x for x in row] for row in page.values]


def workbook_table(sheets: dict[str, Sheet], wanted: Wanted, sheet: str | None) -> Table:
    import pandas as pd

    if sheet is not None and sheet not in sheets:
        raise ValueError(f"there is no sheet {sheet!r}; the sheets are {list(sheets)}")
    heads = {
        title: [list(map(text_of, row)) for row in rows[:HEAD_ROWS]]
        for title, rows in sheets.items()
        if rows
    }
    if not heads:
        raise ValueError("the workbook has no cells to read; export it again")
    found = {title: header_rows(head, wanted.names)[1] for title, head in heads.items()}
    if len(full := [title for title in found if found[title] == len(wanted.names) > 0]) > 1:
        raise ValueError(f"several sheets have these columns; choose one of {full} with sheet=")
    title = max(found, key=found.__getitem__)
    layout = layout_of(heads[title], wanted)
    body = (
        () if row and isinstance(row[0], str) and is_comment(row[:1]) else row[: layout.width]
        for row in sheets[title][layout.start :]
    )
    frame = pd.DataFrame(body, dtype=object).reindex(columns=range(layout.width))
    return without_remarks(table_of(frame, layout), wanted)

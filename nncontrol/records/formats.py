"""Each kind of source as a table."""

import re
import warnings
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from nncontrol.records.remarks import without_remarks
from nncontrol.records.table import Column, Table, Wanted
from nncontrol.records.text import text_table
from nncontrol.records.variables import variables_table
from nncontrol.records.workbooks import load_sheets, workbook_table

LARGEST_FILE = 1 << 30
_ZIP, _NPY = b"PK\x03\x04", b"\x93NUMPY"
# Version 4 has no signature. It starts with a small integer, in either byte order.
_MAT = re.compile(
    rb"MATLAB \d\.\d MAT-file|[\0-\x34]\0\0\0.{8}[\0\1]\0\0\0|\0\0[\3\4].{9}\0\0\0", re.S
)
_UNREAD = {
    b"\xd0\xcf\x11\xe0": "this is an old .xls workbook; save it as .xlsx or CSV",
    b"MATLAB 7.3": "this MAT file is of version 7.3; save it in MATLAB with save(..., '-v7')",
    b"# Created by Octave": "this is Octave's own format; save it with save('-v7', ...)",
    b"\x89HDF": "this is an HDF5 file; load its arrays, and use nc.Record(u, y, dt)",
    b"PAR1": "this is a Parquet file; give read the DataFrame from pandas.read_parquet",
    b"TDSm": "this is a TDMS file; export it as CSV or .xlsx",
    b"\x1f\x8b": "the file is compressed; unpack it first",
    rb"\0?(?:[\t-~]\0){8}": "this is UTF-16 without a byte-order mark; save it as UTF-8",
}


def file_table(path: Path, wanted: Wanted, sheet: str | None, decimal: str | None) -> Table:
    """The kind of file is told by its first bytes."""
    if path.stat().st_size > LARGEST_FILE:
        raise ValueError(
            f"{path} is larger than {LARGEST_FILE:,} bytes; export fewer rows or columns"
        )
    with path.open("rb") as file:
        magic = file.read(32)
    if not magic:
        raise ValueError(f"{path} is empty, so there is no row of numbers; export it again")
    for signature, message in _UNREAD.items():
        if re.match(signature, magic):
            raise ValueError(message)
    if not (magic.startswith((_ZIP, _NPY)) or _MAT.match(magic)):
        return text_table(path, wanted, decimal)
    with path.open("rb") as file, _naming_damage():
        variables = _variables(file, magic)
        sheets = load_sheets(file, sheet) if variables is None else {}
    if variables is None:
        return workbook_table(sheets, wanted, sheet)
    return variables_table(variables, wanted)


def frame_table(frame: Any, wanted: Wanted) -> Table:
    """The index counts as one more column, unless it is only the rows' numbers."""
    import pandas as pd

    series = [frame.iloc[:, i] for i in range(frame.shape[1])]
    if frame.index.name is not None or not pd.api.types.is_integer_dtype(frame.index):
        name = "index" if frame.index.name is None else frame.index.name
        series += [frame.index.to_series(name=name)] * (name not in frame.columns)
    columns = []
    for values in series:
        # The levels of a header of several rows are the name and its unit.
        name, *units = map(str, values.name if isinstance(values.name, tuple) else [values.name])
        if isinstance(values.dtype, pd.DatetimeTZDtype):
            values = values.dt.tz_convert(None)
        columns.append(Column(name, values.to_numpy(), tuple(units), (str(values.name),)))
    return without_remarks(Table(columns, np.arange(len(frame))), wanted)


@contextmanager
def _naming_damage() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        # Each library has its own errors for a damaged file, and NumPy's advises unpickling it.
        cause = "it holds Python objects" if "pickle" in str(error) else error
        raise ValueError(
            f"the file is damaged or not plain data ({cause}); export it again"
        ) from None


def _variables(file: BinaryIO, magic: bytes) -> Mapping[str, Any] | None:
    """Those of a MAT or NumPy file. A workbook gives None."""
    if magic.startswith(_NPY):
        return {"": np.load(file)}
    if not magic.startswith(_ZIP):
        from scipy.io import loadmat

        # SciPy calls every object "None", and then warns that the name repeats.
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Duplicate variable name")
            variables = loadmat(file, simplify_cells=True)
        return {name: value for name, value in variables.items() if not name.startswith("__")}
    members = zipfile.ZipFile(file).infolist()
    if sum(member.file_size for member in members) > 2 * LARGEST_FILE:
        raise ValueError(f"it unpacks to more than {2 * LARGEST_FILE:,} bytes")
    file.seek(0)
    if all(member.filename.endswith(".npy") for member in members):
        return dict(np.load(file))
    if not any(member.filename.startswith("xl/") for member in members):
        raise ValueError("it is an archive, but neither .xlsx nor .npz")
    return None

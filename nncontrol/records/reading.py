"""Records from files."""

from collections.abc import Mapping, Sequence
from os import PathLike

import numpy as np

from nncontrol.records.record import Record

Columns = Sequence[str] | Mapping[str, str]


def read(
    path: str | PathLike[str],
    inputs: Columns,
    outputs: Columns,
    *,
    time: str | None = None,
    dt: float | None = None,
) -> Record:
    """Read the named columns of a CSV file. `{"pump": "uVal"}` reads a column under another name."""
    import pandas as pd

    if (time is None) == (dt is None):
        raise ValueError("give either the time column, as time=, or the sample time, as dt=")
    with open(path, "rb") as file:
        table = pd.read_csv(file, index_col=False)
    sides = [
        dict(x) if isinstance(x, Mapping) else {name: name for name in x} for x in (inputs, outputs)
    ]
    for column in [*sides[0].values(), *sides[1].values(), *filter(None, [time])]:
        if column not in table:
            raise ValueError(f"there is no column {column!r}; there are {list(table)}")
    if dt is None:
        steps = np.diff(table[time])
        if np.ptp(steps) > 0.2 * (dt := float(steps.mean())):
            raise ValueError(f"the times in {time!r} are not evenly spaced; resample the record")
    u, y = (table[list(side.values())].to_numpy().T for side in sides)
    return Record(u, y, dt, inputs=list(sides[0]), outputs=list(sides[1]))

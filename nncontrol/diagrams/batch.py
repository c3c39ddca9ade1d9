"""Records as compiled loops read them: matched to a diagram's channels and laid end to end."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from nncontrol.arrays import Array, Indices
from nncontrol.diagrams.diagram import Diagram
from nncontrol.records.channels import check_periods, match
from nncontrol.records.record import Record, Records, listed


class Batch(NamedTuple):
    """Rows of inputs and of measured outputs, and the rows [start, stop) of each record."""

    u: Array
    y: Array
    spans: Indices
    dt: float

    @classmethod
    def of(cls, diagram: Diagram, records: Records, needs_outputs: bool = True) -> Batch:
        members = listed(records)
        dt = members[0].dt
        check_periods(diagram.dt, dt, (repr(diagram.name), "the record"))
        us, ys = [], []
        layout, ready = None, False
        for record in members:
            # Most lists hold records of one layout, which is then checked once.
            if layout != (
                layout := (record.inputs, record.outputs, len(record.u), len(record.y), record.dt)
            ):
                check_periods(dt, record.dt, ("the first record", "a later one"))
                inputs, outputs = _columns(diagram, record, needs_outputs)
                ready = (inputs, outputs) == (
                    list(range(len(record.u))),
                    list(range(len(record.y))),
                )
            us.append(record.u.T if ready else record.u[inputs].T)
            ys.append(record.y.T if ready else record.y[outputs].T)
        stops = np.cumsum([0, *map(len, us)])
        u, y = (
            np.ascontiguousarray(rows[0]) if len(rows) == 1 else np.concatenate(rows)
            for rows in (us, ys)
        )
        return cls(u, y, np.array([stops[:-1], stops[1:]]).T, dt)

    def record(self, index: int) -> tuple[Array, Array]:
        start, stop = self.spans[index]
        return self.u[start:stop], self.y[start:stop]

    @property
    def samples(self) -> int:
        return int((self.spans[:, 1] - self.spans[:, 0]).sum())


def _columns(diagram: Diagram, record: Record, needs_outputs: bool) -> tuple[list[int], list[int]]:
    inputs = match(diagram.inputs, diagram.ninputs, record.inputs, len(record.u), "inputs")
    if not needs_outputs:
        return inputs, []
    if not len(record.y):
        raise ValueError("this needs measured outputs, but the record has y=None")
    return inputs, match(
        diagram.outputs, diagram.noutputs, record.outputs, len(record.y), "outputs"
    )

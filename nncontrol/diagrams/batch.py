"""Records as compiled loops read them: matched to a diagram's channels and laid end to end."""

from __future__ import annotations

from itertools import accumulate, groupby
from operator import attrgetter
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
        # Most lists hold records of one layout, which is then matched once.
        for _, run in groupby(members, attrgetter("layout")):
            alike = list(run)
            check_periods(dt, alike[0].dt, ("the first record", "a later one"))
            inputs, outputs = _columns(diagram, alike[0], needs_outputs)
            us.append(_picked(_joined([record.u for record in alike]), inputs))
            ys.append(_picked(_joined([record.y for record in alike]), outputs))
        stops = list(accumulate([record.u.shape[1] for record in members], initial=0))
        u, y = (np.ascontiguousarray(_joined(parts).T) for parts in (us, ys))
        return cls(u, y, np.array([stops[:-1], stops[1:]]).T, dt)

    def record(self, index: int) -> tuple[Array, Array]:
        start, stop = self.spans[index]
        return self.u[start:stop], self.y[start:stop]

    def records(self) -> list[tuple[Array, Array]]:
        return [self.record(index) for index in range(len(self.spans))]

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


def _joined(signals: list[Array]) -> Array:
    return signals[0] if len(signals) == 1 else np.concatenate(signals, axis=1)


def _picked(signals: Array, channels: list[int]) -> Array:
    return signals if channels == list(range(len(signals))) else signals[channels]

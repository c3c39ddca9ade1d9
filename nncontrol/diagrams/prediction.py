"""Running a diagram on a record: freely after a warm-up, or some steps ahead of its measurements."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from nncontrol.arrays import Array, check_kind, count
from nncontrol.diagrams.batch import Batch
from nncontrol.diagrams.diagram import Diagram
from nncontrol.diagrams.forcing import forcing_inputs, teacher_forced
from nncontrol.diagrams.learning_history import LearningRun
from nncontrol.diagrams.sampling import sampled_for
from nncontrol.diagrams.simulation import DivergenceError, Trajectory, check_bounded, free_run
from nncontrol.diagrams.systems import Block, as_diagram
from nncontrol.records.record import Record

if TYPE_CHECKING:
    from nncontrol.diagrams.response import Response

# Rows of predictions that are held at one time.
BLOCK = 1_000_000


def check_one(record: Record) -> None:
    check_kind(record, Record, "record", "one Record, as from nc.Record(u, dt=...)")


def _prepared(
    diagram: Diagram, record: Record, x0: ArrayLike | None, needs_outputs: bool
) -> tuple[Diagram, Batch, Array | None]:
    check_one(record)
    batch = Batch.of(diagram, record, needs_outputs)
    start = None if x0 is None else diagram.state_from(x0)
    return sampled_for(diagram, batch, start), batch, start


def run_after_warmup(
    diagram: Diagram, u: Array, y: Array, warmup: int, x0: Array | None = None
) -> Trajectory:
    """A discrete diagram's run, in which the first `warmup` outputs correct its state."""
    if warmup == 0:
        return free_run(diagram, u, diagram.x0 if x0 is None else x0, with_states=True)
    head = diagram.filtered(u[:warmup], y[:warmup], x0)
    if warmup == len(u):
        return head
    tail = free_run(diagram, u[warmup:], head.final, with_states=True)
    return Trajectory(np.vstack([head.y, tail.y]), np.vstack([head.x, tail.x]), tail.final)


def simulate(diagram: Diagram, record: Record, warmup: int, x0: ArrayLike | None) -> Response:
    from nncontrol.diagrams.response import Response

    discrete, batch, start = _prepared(diagram, record, x0, count(warmup, "warmup", 0) > 0)
    if warmup > len(record):
        raise ValueError(f"warmup is {warmup} but the record has {len(record)} samples; shorten it")
    if not warmup and (discrete.learns or any(part.learns for part in discrete.wiring.parts)):
        return _learning(discrete, record, batch.u, discrete.state_from(start))
    run = run_after_warmup(discrete, batch.u, batch.y, warmup, start)
    check_bounded(diagram.name, run.y)
    return Response(diagram, record, batch.u, run.y, run.x, warmup)


def _learning(diagram: Diagram, record: Record, u: Array, x0: Array) -> Response:
    from nncontrol.diagrams.response import LearningResponse

    run = LearningRun(diagram, u, x0, record.dt)
    if found := run.divergence():
        sample, name = found
        before = None
        if sample:
            kept = LearningRun(diagram, u[:sample], x0, record.dt)
            before = LearningResponse(diagram, record[:sample], kept)
        raise DivergenceError(
            f"the run of {diagram.name!r} diverged: the learner {name!r} blows up by sample "
            f"{sample}; take smaller steps, train an identifier first, or bound the weights",
            sample,
            before,
        )
    check_bounded(diagram.name, run.y)
    return LearningResponse(diagram, record, run)


def series_parallel(diagram: Block, record: Record) -> Response:
    """Run with the record's measured outputs fed back in place of the diagram's own."""
    from nncontrol.diagrams.response import Response

    diagram = as_diagram(diagram)
    check_one(record)
    batch = Batch.of(diagram, record)
    forced = batch._replace(u=forcing_inputs(batch.u, batch.y, 1))
    run = free_run(
        sampled_for(teacher_forced(diagram), forced), forced.u, diagram.x0, with_states=True
    )
    check_bounded(diagram.name, run.y)
    return Response(diagram, record, batch.u, run.y, run.x, 0)


def estimate_state(diagram: Diagram, record: Record, x0: ArrayLike | None) -> Array:
    discrete, batch, start = _prepared(diagram, record, x0, True)
    run = discrete.filtered(batch.u, batch.y, start)
    check_bounded(diagram.name, run.y)
    return run.final[0]


def look_ahead(diagram: Diagram, u: Array, known: Trajectory, steps: int, stride: int = 1) -> Array:
    """Predictions 1 to `steps` samples ahead, of shape (origins, steps, outputs).

    Origin i has measured the samples before i * stride.
    """
    origins = np.arange(0, len(u) - steps + 1, stride)
    run = free_run(diagram, u, known.x[origins], np.stack([origins, origins + steps], axis=1))
    return run.y.reshape(len(origins), steps, -1)


def predictions(diagram: Diagram, u: Array, known: Trajectory, steps: int) -> Array:
    """Each output, as predicted from the state that was known `steps` samples before it."""
    # The first outputs have no measurement that far before them.
    rows = [free_run(diagram, u[:steps], known.x[0]).y[:-1]]
    block = max(1, BLOCK // steps)
    for start in range(0, len(u) - steps + 1, block):
        later = known._replace(x=known.x[start:])
        ahead = look_ahead(diagram, u[start : start + block + steps - 1], later, steps)
        rows.append(ahead[:, -1].copy())
    return np.vstack(rows)


def predict(diagram: Diagram, record: Record, steps: int) -> Response:
    from nncontrol.diagrams.response import Response

    discrete, batch, _ = _prepared(diagram, record, None, True)
    if count(steps, "steps") > len(record):
        raise ValueError(f"steps is {steps} but the record has {len(record)} samples")
    known = discrete.filtered(batch.u, batch.y, predicting=True)
    y = predictions(discrete, batch.u, known, steps)
    check_bounded(diagram.name, y)
    return Response(diagram, record, batch.u, y, known.x, steps)

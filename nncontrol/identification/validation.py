"""How well a model does on records that it has not seen."""

from __future__ import annotations

import numpy as np

from nncontrol.arrays import Array, count, positive
from nncontrol.diagrams.batch import Batch
from nncontrol.diagrams.diagram import Diagram
from nncontrol.diagrams.prediction import look_ahead, predictions, run_after_warmup
from nncontrol.diagrams.sampling import sampled_for
from nncontrol.diagrams.simulation import Trajectory
from nncontrol.diagrams.systems import Block, as_diagram
from nncontrol.identification.report import Residuals, Validation, errors_of, rms
from nncontrol.models.model import Model
from nncontrol.models.run_band import half_width
from nncontrol.records.channels import labels
from nncontrol.records.record import Records, listed

HORIZON = 20
MOST_ORIGINS = 2000
# A run has diverged when it is this many times the measured range away.
FAR = 1e3


def validate(
    model: Block, record: Records, *, warmup: int | None = None, level: float = 0.95
) -> Validation:
    """Score a model's free run, its predictions and its residuals. Print or plot the result.

    The model of an unstable plant has no free run to speak of, so its predictions are scored.

    Args:
        record: One record or a list, best ones that the model was not fitted to.
        warmup: The samples at the start of each record that set the state and are not scored. By
            default 50, or a fifth of the shortest record.
        level: The share of the measurements that the uncertainty band should hold.
    """
    diagram, first = as_diagram(model), listed(record)[0]
    batch = Batch.of(diagram, record)
    shortest = int(np.diff(batch.spans).min())
    warmup = min(50, shortest // 5) if warmup is None else count(warmup, "warmup", 0)
    if shortest < 2:
        raise ValueError("a record of one sample cannot be scored; give a longer one")
    if warmup >= shortest:
        raise ValueError(f"warmup is {warmup} but a record has only {shortest} samples; shorten it")
    if positive(level, "level") >= 1:
        raise ValueError(f"level must be between 0 and 1, not {level}")
    diagram = sampled_for(diagram, batch)
    known = diagram if isinstance(diagram, Model) else None
    scored = np.concatenate([np.arange(len(y)) >= warmup for _, y in batch.records()])
    measured = np.where(scored[:, None], batch.y, np.nan)
    if np.isnan(measured).all(axis=0).any():
        raise ValueError("an output has no measurements after the warm-up, so it cannot be scored")

    horizon = known.domain.horizon if known else None
    horizon = horizon and min(horizon, shortest)

    with np.errstate(all="ignore"):
        runs = _scored_runs(diagram, batch, warmup, horizon)
        simulated = np.vstack([run.y for run in runs])
        tracked = [diagram.filtered(u, y, predicting=True) for u, y in batch.records()]
        one_step = np.vstack([run.y for run in tracked])
        ahead, repeated = _errors_ahead(diagram, batch, tracked, warmup)
        baseline = width = None
        if known and known.baseline:
            linear = _scored_runs(known.baseline, batch, warmup, horizon)
            baseline = np.vstack([run.y for run in linear])
        if known and not horizon:
            width = np.vstack([half_width(known, *rows, warmup, level) for rows in batch.records()])
        return Validation(
            names=labels(diagram.outputs or first.outputs, diagram.noutputs, "y"),
            batch=batch,
            warmup=warmup,
            measured=measured,
            simulated=simulated,
            baseline=baseline,
            diverged_at=_divergence(simulated, batch.y),
            horizon=horizon,
            step_errors=ahead,
            repeat_errors=repeated,
            residuals=Residuals.of(-errors_of(one_step, measured), batch.u),
            level=level,
            half_width=width,
            seen=bool(known and known.domain.has_seen(batch.u, batch.y)),
            outside=_outside(known, batch.u, simulated) if known else {},
        )


def _scored_runs(
    diagram: Diagram, batch: Batch, warmup: int, horizon: int | None
) -> list[Trajectory]:
    """Each record's free run or, with a horizon, its predictions that many samples ahead."""

    def predicted(u: Array, y: Array, steps: int) -> Trajectory:
        tracked = diagram.filtered(u, y, predicting=True)
        return tracked._replace(y=predictions(diagram, u, tracked, steps))

    return [
        predicted(u, y, horizon) if horizon else run_after_warmup(diagram, u, y, warmup)
        for u, y in batch.records()
    ]


def _divergence(simulated: Array, measured: Array) -> int | None:
    """The sample at which a run that ends up far away last left the measured range."""
    low, high = np.nanmin(measured, axis=0), np.nanmax(measured, axis=0)
    size = np.where(high > low, high - low, np.maximum(abs(high), 1))
    distance = np.nan_to_num(np.abs(simulated - (low + high) / 2) / size, nan=np.inf).max(axis=1)
    if distance.max() < FAR:
        return None
    near = np.flatnonzero(distance[: np.argmax(distance >= FAR)] < 1)
    return int(near[-1] + 1) if len(near) else 0


def _errors_ahead(
    diagram: Diagram, batch: Batch, tracked: list[Trajectory], warmup: int
) -> tuple[Array, Array]:
    """RMS errors 1 to HORIZON steps ahead: of the model, and of repeating the last measurement."""
    first = max(warmup, 1)
    steps = max(1, min(HORIZON, (int(np.diff(batch.spans).min()) - first) // 2))
    stride, ahead, repeated = 1 + batch.samples // MOST_ORIGINS, [], []
    for (u, y), run in zip(batch.records(), tracked, strict=True):
        predicted = look_ahead(diagram, u[first:], run._replace(x=run.x[first:]), steps, stride)
        origins = first + stride * np.arange(len(predicted))
        truth = y[origins[:, None] + np.arange(steps)]
        ahead.append(errors_of(predicted, truth))
        repeated.append(y[origins - 1, None] - truth)
    return rms(np.concatenate(ahead)), rms(np.concatenate(repeated))


def _outside(model: Model, u: Array, y: Array) -> dict[str, np.ndarray]:
    """For each channel that leaves the training range, the samples at which it is outside."""
    names, beyond = model.input_labels + model.output_labels, model.domain.outside(u, y)
    return {name: flags for name, flags in zip(names, beyond.T, strict=True) if flags.any()}

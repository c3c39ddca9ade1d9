"""The runs and predictions on which a model is scored."""

from __future__ import annotations

import numpy as np

from nncontrol.arrays import Array, Indices, count, positive
from nncontrol.diagrams.batch import Batch
from nncontrol.diagrams.diagram import Diagram
from nncontrol.diagrams.prediction import look_ahead, predictions, run_after_warmup
from nncontrol.diagrams.sampling import sampled_for
from nncontrol.diagrams.simulation import Trajectory
from nncontrol.diagrams.systems import Block, as_diagram
from nncontrol.diagrams.wiring import feedthrough
from nncontrol.identification.cleaning import cleaned
from nncontrol.identification.data import joined
from nncontrol.identification.validation.errors import Measurements, errors_of, rms
from nncontrol.identification.validation.gain_test import wrong_gains
from nncontrol.identification.validation.report import Validation
from nncontrol.identification.validation.residual_tests import Residuals
from nncontrol.identification.validation.turns import on_training_turn
from nncontrol.models import arma
from nncontrol.models.model import Model
from nncontrol.models.run_band import half_width
from nncontrol.records.channels import Names, labels
from nncontrol.records.record import Records, listed

HORIZON = 20
MOST_ORIGINS = 2000
# A run has diverged when it is this many times the measured range away.
FAR = 1e3


def validate(
    model: Block, record: Records, *, warmup: int | None = None, level: float = 0.95
) -> Validation:
    """Score a model's free run, its predictions and its residuals. Print or plot the result.

    The model of an unstable plant has no free run to speak of, so its predictions are scored. For
    a model from `identify` the records are cleaned as they are there, and `.notes` says how.

    Args:
        record: One record or a list, best ones that the model was not fitted to.
        warmup: The samples at the start of each record that set the state and are not scored. By
            default 50, or a fifth of the shortest record.
        level: The share of the measurements that the uncertainty band should hold.
    """
    diagram, first = as_diagram(model), listed(record)[0]
    logged = Batch.of(diagram, record)
    shortest = int(np.diff(logged.spans).min())
    if shortest < 2:
        raise ValueError("a record of one sample cannot be scored; give a longer one")
    if warmup is not None and (warmup := count(warmup, "warmup", 0)) >= shortest:
        raise ValueError(f"warmup is {warmup} but a record has only {shortest} samples; shorten it")
    if positive(level, "level") >= 1:
        raise ValueError(f"level must be between 0 and 1, not {level}")
    diagram = sampled_for(diagram, logged)
    known = diagram if isinstance(diagram, Model) else None
    names = labels(diagram.outputs or first.outputs, diagram.noutputs, "y")
    inputs = labels(diagram.inputs or first.inputs, diagram.ninputs, "u")
    batch, cleaning, seen = logged, list[str](), False
    if known:
        batch, cleaning, seen = _as_in_training(known, logged, inputs, names, warmup or 1)
        shortest = int(np.diff(batch.spans).min())
    warmup = min(50, shortest // 5) if warmup is None else warmup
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
        diverged_at, drifts = _divergence(simulated, batch.y), _drifts(diagram)
        runs_freely = diverged_at is None and not horizon
        wrong = wrong_gains(diagram, batch, warmup, inputs, names, drifts) if runs_freely else []
        return Validation(
            names=names,
            inputs=inputs,
            batch=batch,
            warmup=warmup,
            measured=measured,
            simulated=simulated,
            baseline=baseline,
            diverged_at=diverged_at,
            horizon=horizon,
            step_errors=ahead,
            repeat_errors=repeated,
            residuals=Residuals.of(-errors_of(one_step, measured), batch, *_timing(diagram)),
            level=level,
            half_width=width,
            seen=seen,
            outside=_outside(known, batch.u, simulated) if known else {},
            wrong_gains=wrong,
            drifts=drifts,
            cleaning=cleaning,
        )


def _as_in_training(
    model: Model, logged: Batch, inputs: Names, outputs: Names, unscored: int
) -> tuple[Batch, list[str], bool]:
    """The cleaned records, the notes on that, and whether the model was fitted to them."""
    clean, notes = cleaned(logged, inputs, outputs)
    stretches = [(u, y) for u, y in clean.records() if len(u) > unscored]
    if not stretches:
        raise ValueError(
            "between its shutdowns the plant never runs for longer than the warm-up; shorten "
            "that, or give another record"
        )
    if len(stretches) < len(clean.spans):
        notes.append("stretches that are no longer than the warm-up were left out")
    batch, moves = on_training_turn(model, joined(stretches, clean.dt), logged)
    return batch, notes + moves, any(model.domain.has_seen(x.u, x.y) for x in (clean, batch))


def _timing(diagram: Diagram) -> tuple[Indices, int]:
    """The samples after which each input acts, and those for which it does, or 0 if not known."""
    if isinstance(diagram, Model):
        return diagram.delays, diagram.settling // 2
    return np.where(feedthrough(diagram.structure.graph).any(axis=0), 0, 1), 0


def _drifts(diagram: Diagram) -> np.ndarray:
    """Where the free run was fitted, the disturbance model holds its misfit too."""
    if isinstance(diagram, Model) and diagram.disturbance and diagram.criterion == "prediction":
        return np.array([arma.drifts(ratios) for ratios in diagram.disturbance.ratios])
    return np.zeros(diagram.noutputs, bool)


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
    """RMS errors 1 to HORIZON steps ahead: of the model, and of repeating the last measurement.

    Between lab values nothing is learnt, so such an output is scored one measurement ahead only.
    """
    first = max(warmup, 1)
    steps = max(1, min(HORIZON, (int(np.diff(batch.spans).min()) - first) // 2))
    stride, ahead, repeated = 1 + batch.samples // MOST_ORIGINS, [], []
    for (u, y), run in zip(batch.records(), tracked, strict=True):
        predicted = look_ahead(diagram, u[first:], run._replace(x=run.x[first:]), steps, stride)
        origins = first + stride * np.arange(len(predicted))
        last = y[origins - 1, None]
        # Both are scored on the same pairs of measurements.
        truth = np.where(np.isnan(last), np.nan, y[origins[:, None] + np.arange(steps)])
        ahead.append(errors_of(predicted, truth))
        repeated.append(last - truth)
    errors = rms(np.concatenate(ahead)), rms(np.concatenate(repeated))
    one_step = np.vstack([run.y for run in tracked])
    for output, y in enumerate(batch.y.T):
        if (where := Measurements.of(y, batch.spans)).spacing > 1:
            scored = np.flatnonzero((where.earlier > 0) & (where.rows - where.starts >= warmup))
            rows, before = where.rows[scored], where.rows[scored - 1]
            for table, guess in zip(errors, (one_step[rows, output], y[before]), strict=True):
                table[:, output] = np.nan
                table[0, output] = rms(errors_of(guess, y[rows]))
    return errors


def _outside(model: Model, u: Array, y: Array) -> dict[str, np.ndarray]:
    """For each channel that leaves the training range, the samples at which it is outside."""
    names, beyond = model.input_labels + model.output_labels, model.domain.outside(u, y)
    return {name: flags for name, flags in zip(names, beyond.T, strict=True) if flags.any()}

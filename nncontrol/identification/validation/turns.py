"""Angles, numbered as in the training record. Unwrapping alone leaves the whole turns open."""

import numpy as np

from nncontrol.arrays import Array
from nncontrol.diagrams.batch import Batch
from nncontrol.diagrams.simulation import free_run
from nncontrol.models.model import Model
from nncontrol.records.angles import period_of

DEGREES = 360.0


def on_training_turn(model: Model, batch: Batch, logged: Batch) -> tuple[Batch, list[str]]:
    """The cleaned `batch` with its angles moved by whole periods, and notes that say so.

    An input goes to the middle of its training range, and an output to the model's run.
    """
    u, y, notes = batch.u.copy(), batch.y.copy(), []
    for signals, raw, names, ranges in (
        (u, logged.u, model.input_labels, model.domain.inputs),
        (y, logged.y, model.output_labels, model.domain.outputs),
    ):
        for column, (name, (low, high)) in enumerate(zip(names, ranges.T, strict=True)):
            wraps = filter(None, (period_of(raw[a:b, column]) for a, b in logged.spans))
            period = next(wraps, None)
            for start, stop in batch.spans:
                angle = signals[start:stop, column]
                if np.isnan(angle).all() or not (period or _is_a_turn_off(angle, low, high)):
                    continue
                expected, turn = (low + high) / 2, period or DEGREES
                if signals is y and period:
                    run = free_run(model, u[start:stop], model.x0).y[:, column]
                    expected = np.nan_to_num(run, nan=expected).clip(low, high)
                if shift := turn * np.round(np.nanmedian(expected - angle) / turn):
                    angle += shift
                    notes.append(f"{name} was moved by {shift:+.6g}, to the training record's turn")
    return batch._replace(u=u, y=y), list(dict.fromkeys(notes))


def _is_a_turn_off(angle: Array, low: float, high: float) -> bool:
    """For a signal that does not wrap: whether the training range lies across the end of a scale of
    degrees, and holds it only after a turn. In radians, too many other signals would look so."""
    least, most, margin = np.nanmin(angle), np.nanmax(angle), (high - low) / 4
    crosses = low // (DEGREES / 2) < high // (DEGREES / 2)
    fits = (low - margin <= least + x and most + x <= high + margin for x in (-DEGREES, DEGREES))
    return bool(crosses and (most < low or least > high) and any(fits))

"""Whether a network comes to rest where the plant does."""

from typing import NamedTuple

import numpy as np

from nncontrol.arrays import Array
from nncontrol.diagrams.batch import Batch
from nncontrol.diagrams.simulation import free_run
from nncontrol.identification.residuals import mean_squares, white_noise
from nncontrol.identification.trial import Trial

# A model may rest this many of its RMS errors from the plant, or this share of the output's spread.
ERRORS, SHARE = 4, 0.2
# An output has stopped if it moves by no more than its noise and this share of its spread.
STILL = 0.02
# The rests that are checked, and for how many times the plant's settling time.
MOST_RESTS, HELD = 8, 3
# An input has been constant for long enough after this part of that time.
WAITED = 4


class Rest(NamedTuple):
    """The last row of a stretch at rest, and the mean outputs there if they are known."""

    row: int
    y: Array | None


def _rests_of(batch: Batch, settling: int) -> list[Rest]:
    """Where the inputs have been constant for as long as the plant takes to settle, and the outputs
    have stopped too."""
    found, still = [], np.hypot(white_noise(batch.y), STILL * np.nanstd(batch.y, axis=0))
    for start, stop in batch.spans:
        moves = np.flatnonzero(np.diff(batch.u[start:stop], axis=0).any(axis=1))
        ends = start + np.append(moves + 1, stop - start)
        for first, end in zip([start, *ends], ends, strict=False):
            tail = batch.y[max(first, end - settling // 2) : end]
            is_seen = (np.isfinite(tail).sum(axis=0) > 1).all()
            if end - first >= settling and is_seen and (np.nanstd(tail, axis=0) < still).all():
                found.append(Rest(end - 1, np.nanmean(tail, axis=0)))
    return found[:: 1 + len(found) // MOST_RESTS]


def resting(trials: list[Trial], settling: int) -> list[Trial]:
    """Those that stay at each rest of the record when its input is held on and on. Of those, the
    ones that settle under other logged inputs too, unless none does: a plant may oscillate."""
    batch = trials[0].batch
    rests = _rests_of(batch, settling // WAITED)
    others = [Rest(row, None) for row in np.linspace(0, batch.samples - 1, MOST_RESTS).astype(int)]
    kept = [trial for trial in trials if _stays(trial, rests, settling)]
    return [trial for trial in kept if _stays(trial, others, settling)] or kept


def _stays(trial: Trial, rests: list[Rest], settling: int) -> bool:
    x, errors = trial.states_along(), (trial.y - trial.batch.y) / trial.spread
    allowed = trial.spread * np.maximum(ERRORS * np.sqrt(mean_squares(errors)), SHARE)
    for row, y in rests:
        run = free_run(trial.diagram, np.tile(trial.batch.u[row], (HELD * settling, 1)), x[row]).y
        late = run[-settling:]
        is_there = y is None or (np.abs(late - y) <= allowed).all()
        if not (is_there and (np.ptp(late, axis=0) <= allowed / ERRORS).all()):
            return False
    return True

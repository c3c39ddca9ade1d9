"""The first look at the records: how they were taken, and their process models."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from nncontrol.arrays import Array, Indices
from nncontrol.diagrams.batch import Batch
from nncontrol.identification.data import averaged, excerpt, longest
from nncontrol.identification.feedback import inputs_under_feedback, is_law_alone
from nncontrol.identification.process.fit import ProcessFit, has_many_pairs
from nncontrol.identification.process.forms import Forms
from nncontrol.identification.residuals import NEGLIGIBLE, mean_squares, score, white_noise
from nncontrol.identification.screening import filled
from nncontrol.identification.workers import Workers

# Models are compared on an excerpt of this many samples, and delays on one of this many.
SEARCHED_SAMPLES, SURVEYED_SAMPLES = 15_000, 4_000
# Averaging samples has to keep this share of the outputs' variance, and leave each record this many.
KEPT, FEWEST_SAMPLES = 0.99, 100
# A record that is oversampled this many times gets an excerpt that is half as many times longer.
HEAVILY = 8
# A record is rich if an input crosses its range this often: then a held-out block has its like
# elsewhere, and drift averages out. A step crosses it once, and a doublet twice. A test of half a
# dozen steps stays below the second figure.
RICH, VERY_RICH = 3, 4.5
# An output lags behind, and has only to go up, down and up again.
RICH_OUTPUT = 2.5
# A signal is averaged over this many parts of the record first, so that its noise does not count.
PARTS = 200
# A disturbance of less than this share of an output's spread leaves the criteria little to differ on.
SLIGHT = 0.03


@dataclass(frozen=True)
class Survey:
    """Each finding is worked out when it is first asked for.

    Attributes:
        batch: The standardised records.
        zero: Where the user's inputs are zero.
        forms: What the process models may be.
        delays: Those that the user gave, if any. The same goes for the `criterion`.
    """

    batch: Batch
    zero: Array
    forms: Forms
    delays: Indices | None
    criterion: str | None
    workers: Workers

    @property
    def has_inputs(self) -> bool:
        return self.batch.u.size > 0

    @cached_property
    def crossings(self) -> float:
        """How often the liveliest input crosses its range."""
        return _crossings(self.batch.u) if self.has_inputs else np.inf

    @cached_property
    def is_rich(self) -> bool:
        """Inputs that move much faster than the plant do not make it so."""
        return self.crossings > RICH and (
            not self.has_inputs or _crossings(filled(self.batch.y)) > RICH_OUTPUT
        )

    @cached_property
    def oversampling(self) -> int:
        """How many samples of a long record can be averaged without losing its outputs' movement."""
        batch = self.batch
        if batch.samples < SEARCHED_SAMPLES:
            return 1
        factor = min(batch.samples // SURVEYED_SAMPLES, longest(batch) // FEWEST_SAMPLES)
        movement = np.nanvar(batch.y, axis=0) - white_noise(batch.y) ** 2
        while factor > 1 and (np.nanvar(averaged(batch, factor).y, axis=0) < KEPT * movement).any():
            factor //= 2
        return max(factor, 1)

    @cached_property
    def searched(self) -> Batch:
        """The rows on which all models are compared."""
        return self._excerpt(self.batch, HEAVILY // 2 if self.oversampling >= HEAVILY else 1)

    def _excerpt(self, batch: Batch, times: int = 1) -> Batch:
        """It could miss the only steps of a record that is not rich."""
        return excerpt(batch, times * SEARCHED_SAMPLES) if self.is_rich else batch

    @cached_property
    def _coarse(self) -> ProcessFit:
        """On averaged samples where that saves time. A given delay needs the record's own."""
        batch = self.searched
        if self.oversampling > 1 and self.delays is None:
            batch = self._excerpt(averaged(self.batch, self.oversampling))
        if self.is_rich and has_many_pairs(batch):
            batch = excerpt(batch, SURVEYED_SAMPLES)
        return ProcessFit.search(batch, self.zero, self.forms, self.delays, self.workers)

    @cached_property
    def process(self) -> ProcessFit:
        """By prediction error."""
        return self._coarse.on(self.searched, self.delays)

    def whole_process(self) -> ProcessFit:
        """On all the records. In open loop both criteria compete, unless one is asked for or
        the channels are too many to search twice."""
        fit = self._coarse
        if self.criterion == "simulation":
            fit = fit.on_free_run()
        elif not (self.criterion or self.feedback or has_many_pairs(fit.batch)) and _has_slow_error(
            fit
        ):
            free = fit.on_free_run()
            fit = min(fit, free, free.on_prediction(), key=lambda rival: rival.bic_in_open_loop)
        is_done = fit is self._coarse and self.searched is self.batch
        return self.process if is_done else fit.on(self.batch, self.delays)

    @cached_property
    def feedback(self) -> list[int]:
        """The inputs that react to the outputs."""
        return inputs_under_feedback(self.process.diagnostics) if self.has_inputs else []

    @property
    def is_unexcited(self) -> bool:
        """Whether the only input is a controller's answer to the disturbances, and nothing else."""
        return (
            bool(self.feedback)
            and self.batch.u.shape[1] == 1
            and is_law_alone(self.process.diagnostics)
        )

    @property
    def is_exact(self) -> bool:
        """Whether the process models leave nothing to explain."""
        return self.has_inputs and score(self.process.errors) < NEGLIGIBLE

    @property
    def suits_free_run(self) -> bool:
        """Where a model cannot be exact, the free-run error puts its accuracy where the signal is.
        But feedback biases it, and so does drift unless the record is rich."""
        if self.criterion:
            return self.criterion == "simulation"
        return self.is_rich and not self.feedback

    @property
    def may_hide_nonlinearity(self) -> bool:
        """A slow one passes for drift in the test for it, and a curve may only stand in for it.
        On very rich records, either is worth a search."""
        is_white = not any(fit.ratios[0].size for fit in self.process.outputs)
        is_plain = self.is_exact or (is_white and self.process.is_linear)
        return self.crossings > VERY_RICH and not (self.feedback or is_plain)


def _crossings(signals: Array) -> float:
    parts = np.array_split(signals, min(PARTS, len(signals)))
    means = np.array([part.mean(axis=0) for part in parts])
    travel = np.abs(np.diff(means, axis=0)).sum(axis=0)
    return float((travel / (np.ptp(means, axis=0) + NEGLIGIBLE)).max())


def _has_slow_error(fit: ProcessFit) -> bool:
    coloured = [output.ratios[0].size > 0 for output in fit.outputs]
    slow = mean_squares(fit.errors) - white_noise(fit.errors) ** 2
    return bool((coloured & (slow > SLIGHT**2)).any())

"""The result of validation: its figures, and what they mean."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import compress
from typing import Any

import numpy as np

from nncontrol import pages
from nncontrol.arrays import Array
from nncontrol.diagrams.batch import Batch
from nncontrol.identification.validation.errors import Measurements, errors_of, rms
from nncontrol.identification.validation.gain_test import WrongGain
from nncontrol.identification.validation.plots import draw
from nncontrol.identification.validation.residual_tests import Residuals
from nncontrol.records.channels import Names

# A band that misses this many times as often as it should is not to be trusted.
MISSES = 2


@dataclass(frozen=True, repr=False)
class Validation:
    """Scores have one value for each output, in its own units. Signals have a row for each sample.

    Attributes:
        measured: The outputs that are scored: NaN in each warm-up.
        simulated: The run that is scored: the free run, or the predictions if there is a `horizon`.
        baseline: The same run of the linear model, if the model is not that itself.
        diverged_at: Where the run began to blow up, if it did. Its scores are then infinite.
        horizon: For an unstable plant, how many samples ahead the scored predictions are.
        step_errors: Row k holds the RMS errors of predictions k + 1 samples ahead. An output
            that is measured only now and then has row 0 alone: one measurement ahead.
        repeat_errors: The same for repeating the last measurement.
        half_width: Of the uncertainty band around the free run.
        outside: For each channel that leaves the training range, the samples where it does.
        seen: Whether the model was fitted to some of these very samples.
        wrong_gains: The pairs whose gain or sign the record contradicts.
        drifts: For each output, whether the model allows for a disturbance that drifts.
        cleaning: What was left out of the records, split or unwrapped.
    """

    names: Names
    inputs: Names
    batch: Batch
    warmup: int
    measured: Array
    simulated: Array
    baseline: Array | None
    diverged_at: int | None
    horizon: int | None
    step_errors: Array
    repeat_errors: Array
    residuals: Residuals
    level: float
    half_width: Array | None
    outside: dict[str, np.ndarray]
    seen: bool
    wrong_gains: list[WrongGain]
    drifts: np.ndarray
    cleaning: list[str]

    @property
    def unstable(self) -> bool:
        return self.horizon is not None

    @property
    def run_name(self) -> str:
        return f"{self.horizon}-step prediction" if self.unstable else "free run"

    @property
    def spacings(self) -> list[int]:
        """For each output, the usual number of samples from one measurement to the next."""
        return [Measurements.of(y, self.batch.spans).spacing for y in self.batch.y.T]

    @property
    def _constant(self) -> np.ndarray:
        return np.nanmax(self.measured, axis=0) == np.nanmin(self.measured, axis=0)

    def _rmse(self, run: Array, rows: slice = slice(None)) -> Array:
        return rms(errors_of(run[rows], self.measured[rows]))

    @property
    def rmse(self) -> Array:
        """The RMS error of `simulated`."""
        return self._rmse(self.simulated) + (0 if self.diverged_at is None else np.inf)

    @property
    def fit(self) -> Array:
        """100 (1 - RMS error / standard deviation): 100 is perfect, and 0 no better than the mean.
        It is NaN for an output that never moves."""
        spread = np.where(self._constant, np.nan, np.nanstd(self.measured, axis=0))
        with np.errstate(all="ignore"):
            return 100 * (1 - self.rmse / spread)

    @property
    def baseline_rmse(self) -> Array | None:
        return None if self.baseline is None else self._rmse(self.baseline)

    @property
    def rmse_by_record(self) -> Array:
        return np.array([self._rmse(self.simulated, slice(*span)) for span in self.batch.spans])

    @property
    def coverage(self) -> Array | None:
        """The share of these measurements that the band holds."""
        if self.half_width is None:
            return None
        inside = np.abs(self.simulated - self.measured) <= self.half_width
        return inside.sum(axis=0) / np.isfinite(self.measured).sum(axis=0)

    @property
    def _band_fails(self) -> np.ndarray:
        if self.coverage is None or self.diverged_at is not None:
            return np.zeros(len(self.names), bool)
        return 1 - self.coverage > MISSES * (1 - self.level)

    @property
    def _drift_explains(self) -> np.ndarray:
        """For each output, whether it drifts here, and nothing else speaks against its free run."""
        if self.coverage is None or self.diverged_at is not None:
            return np.zeros(len(self.names), bool)
        is_wrong = np.isin(self.names, [wrong.output for wrong in self.wrong_gains])
        # Drift shows if a prediction from the last measurement removes most of the error variance.
        shows = self.step_errors[0] ** 2 < self.rmse**2 / 2
        return (
            self.drifts & shows & self.residuals.unrelated_to_inputs & ~self._band_fails & ~is_wrong
        )

    @property
    def warnings(self) -> list[str]:
        """What speaks against the model, or against these figures."""
        return [*self._of_the_model(), *self._of_the_record()]

    def _of_the_model(self) -> Iterator[str]:
        for output, name, factor in self.wrong_gains:
            yield (
                f"the response from {name} to {output} has the wrong {'sign' if factor < 0 else 'gain'}: "
                f"in this record it is about {factor:.2g} times the model's"
            )
        if self.diverged_at is not None:
            yield f"the {self.run_name} diverged, beginning at sample {self.diverged_at}"
        else:
            for name in compress(self.names, (self.fit <= 0) & ~self._drift_explains):
                yield f"the {self.run_name} of {name} is no better than its mean"
        if self.coverage is not None:
            for name, share in compress(
                zip(self.names, self.coverage, strict=True), self._band_fails
            ):
                yield (
                    f"the {self.level:.0%} band holds only {share:.0%} of {name}, so it cannot be "
                    "trusted here: the plant or its disturbances differ from the training record's"
                )

    def _of_the_record(self) -> Iterator[str]:
        if self.seen:
            yield "the model was fitted to this record, which flatters it; use a fresh one"
        if self.unstable:
            yield (
                "the plant is unstable, so a free run is meaningless; the fit is that of "
                f"predictions {self.horizon} samples ahead"
            )
        for name in compress(self.names, self._constant):
            yield f"{name} never moves after the warm-up, so it has no fit; excite it"
        for name in compress(self.names, ~self.residuals.tested):
            yield f"{name} has too few measurements to test its residuals or its gain; log for longer"
        for name, flags in self.outside.items():
            yield (
                f"extrapolation: {name} is outside the training range in {flags.mean():.1%} of "
                f"the samples, first at sample {flags.argmax()}"
            )

    @property
    def notes(self) -> list[str]:
        """What was done to the records, and how to read the figures."""
        found = list(self.cleaning)
        if drifting := ", ".join(compress(self.names, self._drift_explains)):
            found.append(
                f"a disturbance makes {drifting} drift, which a free run cannot foresee; a low fit "
                "with a band that holds is no fault of the model"
            )
        for name, spacing in zip(self.names, self.spacings, strict=True):
            if spacing > 1:
                found.append(
                    f"{name} is measured about every {spacing} samples, so its one step is from "
                    "one measurement to the next"
                )
        return found

    def _rows(self) -> Iterator[list[Any]]:
        yield ["", *self.names]
        if self.diverged_at is None:
            yield [f"{self.run_name if self.unstable else 'free-run'} RMS error", *self.rmse]
            yield ["  fit, %", *self.fit]
            if self.baseline_rmse is not None:
                yield ["  linear model's error", *self.baseline_rmse]
            if len(self.batch.spans) > 1:
                yield from ([f"  record {i}", *x] for i, x in enumerate(self.rmse_by_record, 1))
            if self.coverage is not None:
                yield [f"  within the {self.level:.0%} band", *(f"{x:.0%}" for x in self.coverage)]
        for k in dict.fromkeys([len(self.step_errors), 1]):
            if not np.isnan(self.step_errors[k - 1]).all():
                yield [f"{'one' if k == 1 else k}-step prediction error", *self.step_errors[k - 1]]
                yield ["  repeating the last sample", *self.repeat_errors[k - 1]]
        tests = [("residuals white", self.residuals.white)]
        tests += [("  unrelated to the inputs", self.residuals.unrelated_to_inputs)] * bool(
            self.inputs
        )
        for name, passed in tests:
            yield [
                name,
                *np.where(self.residuals.tested, np.where(passed, "yes", "no"), "untested"),
            ]

    def pieces(self) -> list[pages.Piece]:
        """For a page or a notebook: the warnings, the figures and the plot."""
        return [
            *self._warned(),
            self._head(),
            *self._figures(),
            pages.Plot(self.plot, self._head()),
        ]

    def _head(self) -> str:
        return f"Validation on {self.batch.samples:,} samples, after a warm-up of {self.warmup}"

    def _warned(self) -> list[pages.Piece]:
        return [pages.Notice(f"  Warning: {x}") for x in self.warnings]

    def _figures(self) -> list[pages.Piece]:
        rows = [["-" if x != x else x for x in row] for row in self._rows()]
        return [pages.Table(rows), *(f"  Note: {x}" for x in self.notes)]

    def __repr__(self) -> str:
        return pages.as_text([self._head(), *self._warned(), *self._figures()])

    def _repr_html_(self) -> str:
        return pages.as_html(self.pieces())

    def plot(self) -> Any:
        """Draw each output's run, its errors by horizon and its residuals. Returns the figure."""
        return draw(self)

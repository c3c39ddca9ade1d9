"""The result of validation: its figures, its text and its plots."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import compress
from typing import Any, NamedTuple

import numpy as np

from nncontrol import display
from nncontrol.arrays import Array
from nncontrol.diagrams.batch import Batch
from nncontrol.records.channels import Names

LAGS = 25
# A band that misses this many times as often as it should is not to be trusted.
MISSES = 2


def errors_of(run: Array, measured: Array) -> Array:
    """NaN where a measurement is missing, and infinite where the run is not a number."""
    return np.where(np.isnan(run), np.inf, run) - measured


def rms(errors: Array) -> Array:
    """Along the first axis, without the missing ones."""
    with np.errstate(all="ignore"):
        return np.sqrt(np.nansum(errors**2, axis=0) / (errors == errors).sum(axis=0))


class Residuals(NamedTuple):
    """Correlations of the one-step errors at lags from 0, and the bound on those of white noise.

    Attributes:
        own: (lags, outputs), with their own past.
        with_inputs: (lags, outputs, inputs), with past inputs.
        bound: 99% of white noise's correlations are smaller than this.
    """

    own: Array
    with_inputs: Array
    bound: float

    @classmethod
    def of(cls, errors: Array, u: Array) -> Residuals:
        def standardised(rows: Array) -> Array:
            mean = np.nansum(rows, axis=0) / (rows == rows).sum(axis=0)
            centred = np.nan_to_num(rows - mean)
            return centred / (np.linalg.norm(centred, axis=0) + 1e-300)

        e, v, n = standardised(errors), standardised(u), len(u)
        lags = range(min(LAGS, n // 2) + 1)
        own = np.array([(e[lag:] * e[: n - lag]).sum(axis=0) for lag in lags])
        with_inputs = np.array([e[lag:].T @ v[: n - lag] for lag in lags])
        # Errors that are not numbers have no correlation, which must not pass for none found.
        unknown = np.isinf(errors).any(axis=0)
        own[:, unknown] = with_inputs[:, unknown] = np.nan
        return cls(own, with_inputs, 2.58 / np.sqrt((errors == errors).sum(axis=0).min()))

    @property
    def white(self) -> np.ndarray:
        """For each output, whether at most a tenth of the lags exceed the bound."""
        return self._share_beyond(self.own[1:]) <= 0.1

    @property
    def unrelated_to_inputs(self) -> np.ndarray:
        return self._share_beyond(self.with_inputs).max(axis=1, initial=0) <= 0.2

    def _share_beyond(self, correlations: Array) -> Array:
        return (~(np.abs(correlations) <= self.bound)).mean(axis=0)


@dataclass(frozen=True, repr=False)
class Validation:
    """Scores have one value for each output, in its own units. Signals have a row for each sample.

    Attributes:
        measured: The outputs that are scored: NaN in each warm-up.
        simulated: The run that is scored: the free run, or the predictions if there is a `horizon`.
        baseline: The same run of the linear model, if the model is not that itself.
        diverged_at: Where the run began to blow up, if it did. Its scores are then infinite.
        horizon: For an unstable plant, how many samples ahead the scored predictions are.
        step_errors: Row k holds the RMS errors of predictions k + 1 samples ahead.
        repeat_errors: The same for repeating the last measurement.
        half_width: Of the uncertainty band around the free run.
        outside: For each channel that leaves the training range, the samples where it does.
        seen: Whether the model was fitted to some of these very samples.
    """

    names: Names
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

    @property
    def unstable(self) -> bool:
        return self.horizon is not None

    @property
    def _run_name(self) -> str:
        return f"{self.horizon}-step prediction" if self.unstable else "free run"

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

    def __repr__(self) -> str:
        steps, rows = len(self.step_errors), list[Any]([["", *self.names]])
        if self.diverged_at is None:
            kind = self._run_name if self.unstable else "free-run"
            rows += [[f"{kind} RMS error", *self.rmse], ["  fit, %", *self.fit]]
            if self.baseline_rmse is not None:
                rows.append(["  linear model's error", *self.baseline_rmse])
            if len(self.batch.spans) > 1:
                rows += [[f"  record {i}", *row] for i, row in enumerate(self.rmse_by_record)]
            if self.coverage is not None:
                rows.append(
                    [f"  within the {self.level:.0%} band", *(f"{x:.0%}" for x in self.coverage)]
                )
        for k in dict.fromkeys([steps, 1]):
            rows.append(
                [f"{'one' if k == 1 else k}-step prediction error", *self.step_errors[k - 1]]
            )
            rows.append(["  repeating the last sample", *self.repeat_errors[k - 1]])
        rows.append(["residuals white", *np.where(self.residuals.white, "yes", "no")])
        rows.append(
            [
                "  unrelated to the inputs",
                *np.where(self.residuals.unrelated_to_inputs, "yes", "no"),
            ]
        )
        head = f"Validation on {self.batch.samples:,} samples, after a warm-up of {self.warmup}"
        return "\n".join(
            [head, *(f"  Warning: {x}" for x in self.warnings), display.table(rows, "  ")]
        )

    @property
    def warnings(self) -> list[str]:
        found = []
        if self.seen:
            found.append("the model was fitted to this record, which flatters it; use a fresh one")
        if self.coverage is not None and self.diverged_at is None:
            for name, share in zip(self.names, self.coverage, strict=True):
                if 1 - share > MISSES * (1 - self.level):
                    found.append(
                        f"the {self.level:.0%} band holds only {share:.0%} of {name}, so it cannot be "
                        "trusted here: the plant or its disturbances differ from the training record's"
                    )
        if self.unstable:
            found.append(
                "the plant is unstable, so a free run is meaningless; the fit is that of "
                f"predictions {self.horizon} samples ahead"
            )
        if self.diverged_at is not None:
            found.append(f"the {self._run_name} diverged, beginning at sample {self.diverged_at}")
        for name in compress(self.names, self._constant):
            found.append(f"{name} never moves after the warm-up, so it has no fit; excite it")
        for name, flags in self.outside.items():
            found.append(
                f"extrapolation: {name} is outside the training range in {flags.mean():.1%} of "
                f"the samples, first at sample {flags.argmax()}"
            )
        return found

    def plot(self) -> Any:
        """Draw each output's run, its errors by horizon and its residuals. Returns the figure."""
        figure, axes = display.figure(2 * len(self.names), 3, sharex=False)
        for output, row in enumerate(axes.reshape(-1, 6)):
            for covered in row[1:3]:
                covered.remove()
            row[0].set_subplotspec(row[0].get_gridspec()[2 * output, :])
            self._plot_run(row[0], output)
            self._plot_residuals(row[3:], output)
        return figure

    def _plot_run(self, axes: Any, output: int) -> None:
        time, y = self.batch.dt * np.arange(self.batch.samples), self.batch.y[:, output]
        run = np.clip(self.simulated[:, output], -1e30, 1e30)
        axes.plot(time, y, color="0.6", label="measured")
        if self.baseline is not None:
            axes.plot(
                time,
                self.baseline[:, output].clip(-1e30, 1e30),
                "C1",
                linewidth=0.7,
                label="linear",
            )
        axes.plot(time, run, "C0", linewidth=1, label=self._run_name)
        if self.half_width is not None:
            width = self.half_width[:, output].clip(0, 1e30)
            axes.fill_between(
                time, run - width, run + width, alpha=0.2, label=f"{self.level:.0%} band"
            )
        if self.outside:
            where, whole = np.any(list(self.outside.values()), axis=0), axes.get_xaxis_transform()
            axes.fill_between(
                time, 0, 0.04, where=where, color="C3", transform=whole, label="outside the data"
            )
        margin = 0.2 * (np.nanmax(y) - np.nanmin(y)) or 1
        axes.set(
            xlabel="time",
            ylabel=self.names[output],
            ylim=(np.nanmin(y) - margin, np.nanmax(y) + margin),
        )
        display.legend(axes)

    def _plot_residuals(self, axes: Any, output: int) -> None:
        steps = 1 + np.arange(len(self.step_errors))
        axes[0].semilogy(steps, self.step_errors[:, output] + 1e-300, label="model")
        axes[0].semilogy(
            steps, self.repeat_errors[:, output] + 1e-300, color="0.6", label="last sample"
        )
        axes[0].set(xlabel="steps ahead", ylabel="RMS error")
        display.legend(axes[0])
        own, with_inputs, bound = self.residuals
        axes[1].plot(range(1, len(own)), own[1:, output], ".-")
        axes[2].plot(with_inputs[:, output], ".-")
        for axis, partner in zip(axes[1:], ("itself", "inputs"), strict=True):
            axis.axhspan(-bound, bound, color="0.9")
            axis.set(xlabel="lag", ylabel=f"residual with {partner}")

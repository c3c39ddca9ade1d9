"""The plots of a validation."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from nncontrol import display
from nncontrol.identification.validation.residual_tests import Correlations

if TYPE_CHECKING:
    from nncontrol.identification.validation.report import Validation

# Matplotlib overflows on a run that has diverged further than this.
LARGEST = 1e30
# A legend of more inputs would be wider than its axes.
NAMED_INPUTS = 3


def draw(report: Validation) -> Any:
    figure, axes = display.figure(2 * len(report.names), 3, sharex=False)
    for output, (run, *covered, ahead, own, with_inputs) in enumerate(axes.reshape(-1, 6)):
        for each in covered:
            each.remove()
        run.set_subplotspec(run.get_gridspec()[2 * output, :])
        _draw_run(run, report, output)
        _draw_errors_ahead(ahead, report, output)
        unit = "samples" if report.spacings[output] == 1 else "measurements"
        own.set(xlabel=f"lag ({unit})", ylabel="residual with itself")
        with_inputs.set(xlabel="lag (samples)", ylabel="residual with inputs")
        if report.residuals.tested[output]:
            _draw_correlations(own, [report.residuals.own[output]], ())
            _draw_correlations(with_inputs, report.residuals.with_inputs[output], report.inputs)
        else:
            for each in (own, with_inputs):
                display.blank(each, "too few measurements")
    return figure


def _draw_run(axes: Any, report: Validation, output: int) -> None:
    batch = report.batch
    time, y = batch.dt * np.arange(batch.samples), batch.y[:, output]
    run = report.simulated[:, output].clip(-LARGEST, LARGEST)
    style = {"color": "0.6"} if report.spacings[output] == 1 else {"color": "0.3", "zorder": 3}
    display.measurements(axes, time, y, label="measured", **style)
    if report.baseline is not None:
        linear = report.baseline[:, output].clip(-LARGEST, LARGEST)
        axes.plot(time, linear, "C1", linewidth=0.7, label="linear")
    axes.plot(time, run, "C0", linewidth=1, label=report.run_name)
    if report.half_width is not None:
        width, label = report.half_width[:, output].clip(0, LARGEST), f"{report.level:.0%} band"
        # The band is that of the scored run. In a warm-up it would be the prior's.
        for start in batch.spans[:, 0]:
            width[start : start + report.warmup] = np.nan
        axes.fill_between(time, run - width, run + width, alpha=0.2, label=label)
    whole = axes.get_xaxis_transform()
    if report.warmup:
        spans = [(start, batch.dt * report.warmup) for start in time[batch.spans[:, 0]]]
        axes.broken_barh(spans, (0, 1), color="0.92", transform=whole, zorder=0, label="warm-up")
    if report.outside:
        where = np.any(list(report.outside.values()), axis=0)
        axes.fill_between(
            time, 0, 0.04, where=where, color="C3", transform=whole, label="outside the data"
        )
    # A run that misses stays in view, as far as that leaves the measurements readable.
    low, high = np.nanmin(y), np.nanmax(y)
    size = high - low or 1
    seen = np.append(run[np.isfinite(run)].clip(low - 2 * size, high + 2 * size), [low, high])
    axes.set(
        xlabel="time" + ", with the records end to end" * (len(batch.spans) > 1),
        ylabel=report.names[output],
        ylim=(seen.min() - 0.15 * size, seen.max() + 0.15 * size),
    )
    display.legend(axes)


def _draw_errors_ahead(axes: Any, report: Validation, output: int) -> None:
    errors = np.array([report.step_errors[:, output], report.repeat_errors[:, output]])
    names, colours = ("model", "last measurement"), ("C0", "0.6")
    axes.set_ylabel("RMS error")
    if not np.isfinite(errors).any():
        display.blank(axes, "too few measurements")
    elif report.spacings[output] > 1:
        axes.bar(names, errors[:, 0].clip(0, LARGEST), 0.5, color=colours)
        axes.set_xlabel("one measurement ahead")
    else:
        for row, name, colour in zip(errors, names, colours, strict=True):
            axes.plot(1 + np.arange(len(row)), row.clip(0, LARGEST), ".-", color=colour, label=name)
        axes.set(xlabel="steps ahead", yscale="log" if (errors > 0).all() else "linear")
        axes.locator_params(axis="x", integer=True)
        display.legend(axes)


def _draw_correlations(axes: Any, curves: Sequence[Correlations], names: Sequence[str]) -> None:
    if not curves:
        display.blank(axes, "no input")
        return
    for index, curve in enumerate(curves):
        axes.fill_between(curve.lags, -curve.bounds, curve.bounds, color="0.9")
        axes.plot(curve.lags, curve.values, ".-", label=names[index] if names else None)
    axes.locator_params(axis="x", integer=True)
    if 1 < len(names) <= NAMED_INPUTS:
        display.legend(axes)

"""A model as pieces of a page or a notebook. What does not apply to it has no pieces."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from nncontrol import display, pages

if TYPE_CHECKING:
    from nncontrol.models.model import Model
    from nncontrol.records.measured_response import MeasuredResponse


def opening(model: Model) -> list[pages.Piece]:
    """The verdict, if it has one, and its line of text."""
    if (verdict := model.verdict) is None:
        return [repr(model)]
    colour = (pages.DOUBTFUL if verdict.doubts else pages.GOOD) if verdict else pages.BAD
    return [pages.Notice(str(verdict), colour), repr(model)]


def summary_table(model: Model) -> list[pages.Piece]:
    if not model.ninputs or model.domain.span:
        return []
    summary, names = model.summary(), ("gain", "time constant", "dead time")
    rows: list[Any] = [["input", "output", *names]]
    for (output, name), figures in summary.iterrows():
        gain, *times = (_within(figures[x], figures[f"{x} ±"]) for x in names)
        rows.append(
            [name, output, gain + " per unit of time" * bool(figures["integrates"]), *times]
        )
    key = (
        "At mid-range, the one lag and dead time that pass through 28% and 63% of the step "
        "response. Any further lags count partly as dead time."
    )
    has_bands = np.isfinite(summary["gain ±"]).any()
    return [pages.Table(rows), key + " Each ± is a 95% band." * bool(has_bands)]


def _within(value: float, half_width: float) -> str:
    if np.isnan(value):
        return "-"
    shown, width = display.with_error(value, half_width)
    return shown + f" ± {width}" * bool(half_width > 0)


def step_plot(model: Model) -> list[pages.Piece]:
    return _plot(model, lambda: model.step_response().plot(), "Step response")


def frequency_plot(model: Model, measured: MeasuredResponse | None) -> list[pages.Piece]:
    return _plot(model, lambda: model.frequency_response().plot(measured), "Frequency response")


def static_plot(model: Model) -> list[pages.Piece]:
    if model.domain.span:
        return []
    return _plot(model, lambda: model.static_curve().plot(), "Static curve")


def _plot(model: Model, draw: Callable[[], Any], what: str) -> list[pages.Piece]:
    labels = model.input_labels, model.output_labels
    return [pages.plot_of_pairs(*labels, draw, what)] if model.ninputs else []

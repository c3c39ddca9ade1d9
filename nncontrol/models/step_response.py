"""A model's response to a step of each input, with its band."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from nncontrol import display, pages
from nncontrol.arrays import Array, count, vector
from nncontrol.diagrams.simulation import free_run
from nncontrol.models.core import Core
from nncontrol.models.operating_points import (
    LONG_RUN,
    in_user_units,
    normal_quantile,
    operating_points,
    operating_state,
)
from nncontrol.models.pair_plots import FEW_SAMPLES, curves_of
from nncontrol.records.channels import Names
from nncontrol.records.excitation import MOST_SAMPLES

if TYPE_CHECKING:
    from nncontrol.models.model import Model

# In scaled units: small enough to be linear, and large enough to leave the response its digits.
SMALL_STEP = 1e-3
# A response has settled when it stays within this share of its largest value.
SETTLED = 0.02
# It is shown for this many times as long, and for no fewer samples than this.
MARGIN, FEWEST_SAMPLES = 1.3, 12


@dataclass(frozen=True, repr=False)
class StepResponse:
    """Per unit of input, for a step at time 0.

    Attributes:
        points: A row of inputs for each operating point.
        across: (points, outputs, inputs, samples). `outputs` is that of the first point.
        half_widths: Of the bands around `across`, and NaN for a model without them.
    """

    time: Array
    points: Array
    across: Array
    half_widths: Array
    level: float
    input_labels: Names
    output_labels: Names

    @property
    def outputs(self) -> Array:
        return self.across[0]

    @property
    def half_width(self) -> Array:
        return self.half_widths[0]

    def _figures(self) -> list[pages.Piece]:
        rows: list[Any] = [["", f"at time {self.time[-1]:.4g}", f"{self.level:.0%} band"]]
        for i, j in np.ndindex(self.outputs.shape[:2]):
            value, width = display.with_error(self.outputs[i, j, -1], self.half_width[i, j, -1])
            name = f"{self.input_labels[j]} to {self.output_labels[i]}"
            rows.append([name, value, "none" if width == "nan" else f"± {width}"])
        head = f"Step response at {display.plural(len(self.points), 'operating point')}"
        return [head + "; at the first:" * (len(self.points) > 1), pages.Table(rows)]

    def __repr__(self) -> str:
        return pages.as_text(self._figures())

    def _repr_html_(self) -> str:
        plot = pages.plot_of_pairs(
            self.input_labels, self.output_labels, self.plot, "Step response"
        )
        return pages.as_html([*self._figures(), plot])

    def plot(self) -> Any:
        """Draw each pair's response at the operating points where it differs. Returns the figure."""
        figure, grid = display.pair_axes(self.input_labels, self.output_labels, sharex=True)
        stairs = len(self.time) <= FEW_SAMPLES
        for i, j in np.ndindex(grid.shape):
            axes, responses, widths = grid[i, j], self.across[:, i, j], self.half_widths[:, i, j]
            grid[i, 0].set_ylabel("per unit step")
            grid[-1, j].set_xlabel("time")
            if not responses.any():
                axes.text(0.5, 0.6, "no effect found", transform=axes.transAxes, ha="center")
            axes.axhline(0, color="0.6", linewidth=0.8)
            for point, *style in curves_of(self, responses, np.abs(responses).max(), widths):
                display.band(
                    axes, self.time, responses[point], widths[point], *style, stairs=stairs
                )
        display.figure_legend(figure)
        return figure


def step_response(
    model: Model, u: ArrayLike | None, size: ArrayLike | None, samples: int | None, level: float
) -> StepResponse:
    points, quantile = operating_points(model, u), normal_quantile(level)
    scaled = model.scalings[0].inward(points)
    shown = samples or max(
        min(settling_samples(model, u), model.domain.samples or LONG_RUN), FEWEST_SAMPLES
    )
    length = count(shown if samples is None else samples, "samples", 2, MOST_SAMPLES)
    sizes = (
        SMALL_STEP
        if size is None
        else vector(size, model.ninputs, "size") / model.scalings[0].spread
    )
    if size is not None and not np.all(size):
        raise ValueError("size must not be zero; leave it out for a small step")
    mean, deviation = model.with_deviation(
        lambda core: np.array([steps(model, core, point, length, sizes) for point in scaled])
    )
    across, widths = (in_user_units(model, x) for x in (mean, quantile * deviation))
    time = model.dt * np.arange(length)
    return StepResponse(
        time, points, across, widths, level, model.input_labels, model.output_labels
    )


def steps(model: Model, core: Core, u: Array, samples: int, sizes: Any = SMALL_STEP) -> Array:
    """(outputs, inputs, samples) in scaled units, as departures from a run without a step."""
    taps, runs, sizes = core.taps, len(u) + 1, sizes * np.ones(len(u))
    stepped = np.arange(runs)[:, None, None] == taps.sources + 1
    late = u[taps.sources] + sizes[taps.sources] * (
        stepped & (np.arange(samples)[:, None] >= taps.lags)
    )
    spans = samples * (np.arange(runs)[:, None] + [0, 1])
    y = free_run(
        core.diagram, late.reshape(runs * samples, -1), operating_state(model, core, u), spans
    ).y
    y = y.reshape(runs, samples, -1).transpose(2, 0, 1)
    return (y[:, 1:] - y[:, :1]) / sizes[:, None]


def whole_response(model: Model) -> int:
    """The samples until every response has settled, or has become a ramp."""
    return (
        int(model.lags.max(initial=0))
        + (model.domain.span or model.settling or LONG_RUN)
        + FEWEST_SAMPLES
    )


def is_ramp(responses: Array) -> np.ndarray:
    """Which of the whole responses, along the last axis, are still moving at their end."""
    late = np.abs(responses[..., -1] - responses[..., -1 - responses.shape[-1] // 10])
    return late > SETTLED * np.abs(responses).max(axis=-1)


def settling_samples(model: Model, u: ArrayLike | None = None) -> int:
    """With a margin. For a ramp, it is three times as long as its slope takes to settle."""
    points = model.scalings[0].inward(operating_points(model, u))
    if horizon := model.domain.horizon:
        return int(model.lags.max()) + max(2 * horizon, FEWEST_SAMPLES)
    whole = np.array([steps(model, model.cores[0], u, whole_response(model)) for u in points])
    ramps = is_ramp(whole)[..., None]
    settling = np.where(ramps, np.diff(whole, prepend=0), whole)
    # Next to an output's strongest input, a weak one has settled sooner than by its own measure.
    strength = np.abs(whole).max(axis=-1, keepdims=True)
    share = strength / (strength.max(axis=2, keepdims=True) + 1e-300)
    distance = np.abs(settling - settling[..., -1:]) * share
    moving = distance > SETTLED * np.abs(settling).max(axis=-1, keepdims=True)
    last = (moving * np.arange(whole.shape[-1]) * np.where(ramps, 3, MARGIN)).max()
    return max(int(last), FEWEST_SAMPLES)

"""Where a model comes to rest, across the range of each input."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from nncontrol import display, pages
from nncontrol.arrays import Array
from nncontrol.diagrams.simulation import free_run
from nncontrol.models.core import Core
from nncontrol.models.operating_points import normal_quantile, operating_points, rest_state
from nncontrol.models.pair_plots import band_label
from nncontrol.models.step_response import is_ramp, steps, whole_response
from nncontrol.records.channels import Names

if TYPE_CHECKING:
    from nncontrol.models.model import Model

LEVELS = 21


@dataclass(frozen=True, repr=False)
class StaticCurve:
    """Each input goes across the record's range, with the others in the middle of theirs.

    Attributes:
        inputs: (inputs, levels).
        outputs: (outputs, inputs, levels) at rest or, for one that `integrates`, its rate of change.
        half_width: Of the band around those.
    """

    inputs: Array
    outputs: Array
    half_width: Array
    integrates: np.ndarray
    level: float
    input_labels: Names
    output_labels: Names

    def _figures(self) -> list[pages.Piece]:
        rows: list[Any] = [["", "lowest input", "middle", "highest"]]
        for i, j in np.ndindex(self.outputs.shape[:2]):
            rows.append(
                [
                    f"{self._name(i)} against {self.input_labels[j]}",
                    *self.outputs[i, j, :: LEVELS // 2],
                ]
            )
        return ["Static curve", pages.Table(rows)]

    def __repr__(self) -> str:
        return pages.as_text(self._figures())

    def _repr_html_(self) -> str:
        plot = pages.plot_of_pairs(self.input_labels, self.output_labels, self.plot, "Static curve")
        return pages.as_html([*self._figures(), plot])

    def _name(self, output: int) -> str:
        return "rate of " * int(self.integrates[output]) + self.output_labels[output]

    def plot(self) -> Any:
        """Draw each output against each input, and return the figure."""
        figure, grid = display.pair_axes(
            self.input_labels, self.output_labels, sharex="col", sharey="row"
        )
        label = band_label("under a constant input", self.level, self.half_width)
        for i, j in np.ndindex(grid.shape):
            display.band(
                grid[i, j], self.inputs[j], self.outputs[i, j], self.half_width[i, j], "C0", label
            )
            grid[i, 0].set_ylabel(self._name(i))
            grid[-1, j].set_xlabel(self.input_labels[j], parse_math=False)
        display.figure_legend(figure)
        return figure


def static_curve(model: Model, level: float) -> StaticCurve:
    (inward, outward), quantile = model.scalings, normal_quantile(level)
    low, high = model.domain.inputs
    middle, inputs = operating_points(model, None)[0], np.linspace(low, high, LEVELS).T
    held = inward.inward(
        np.where(np.eye(len(middle), dtype=bool)[:, None], inputs[..., None], middle)
    )
    whole = steps(model, model.cores[0], inward.inward(middle), whole_response(model))
    integrates = np.array(is_ramp(whole).any(axis=1)) & (model.domain.span is None)

    def at_rest(core: Core, u: Array) -> Array:
        y = free_run(
            core.diagram, np.tile(u[core.taps.sources], (2, 1)), rest_state(model, core, u)
        ).y
        return np.where(
            integrates, (y[1] - y[0]) * outward.spread / model.dt, outward.outward(y[0])
        )

    mean, deviation = model.with_deviation(
        lambda core: np.array([[at_rest(core, u) for u in sweep] for sweep in held]).transpose(
            2, 0, 1
        )
    )
    return StaticCurve(
        inputs,
        mean,
        quantile * deviation,
        integrates,
        level,
        model.input_labels,
        model.output_labels,
    )

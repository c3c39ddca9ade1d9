"""A model's frequency response, with its band."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from nncontrol import display, pages
from nncontrol.analysis.local import local
from nncontrol.arrays import Array, finite
from nncontrol.models.core import Core
from nncontrol.models.operating_points import (
    LONG_RUN,
    in_user_units,
    normal_quantile,
    operating_points,
    operating_state,
)
from nncontrol.models.pair_plots import curves_of
from nncontrol.models.step_response import steps, whole_response
from nncontrol.records.bode import bode_axes
from nncontrol.records.channels import Names
from nncontrol.records.measured_response import MeasuredResponse

if TYPE_CHECKING:
    from nncontrol.models.model import Model

# Enough to draw a resonance with a damping of 0.01 across three decades.
FREQUENCIES = 400
# A dead time takes the phase down without end. The plot shows this much of it, in degrees.
PHASE_RANGE = 560


@dataclass(frozen=True, repr=False)
class FrequencyResponse:
    """At `frequencies`, in cycles per unit of time.

    Attributes:
        points: A row of inputs for each operating point.
        across: (points, outputs, inputs, frequencies), complex. `response` is that of the first point.
        radii: Of the disc around each of those in which the plant's lies at `level`.
        phases: In degrees, continuous from the lowest frequency.
    """

    frequencies: Array
    points: Array
    across: np.ndarray
    radii: Array
    phases: Array
    level: float
    input_labels: Names
    output_labels: Names

    @property
    def response(self) -> np.ndarray:
        return self.across[0]

    @property
    def radius(self) -> Array:
        return self.radii[0]

    def __repr__(self) -> str:
        return (
            f"Frequency response from {', '.join(self.input_labels)} to {', '.join(self.output_labels)}, at "
            f"{display.plural(len(self.frequencies), 'point')} from {self.frequencies.min():.3g} "
            f"to {self.frequencies.max():.3g}"
        )

    def _repr_html_(self) -> str:
        plot = pages.plot_of_pairs(
            self.input_labels, self.output_labels, self.plot, "Frequency response"
        )
        return pages.as_html([repr(self), plot])

    def plot(self, measured: MeasuredResponse | None = None) -> Any:
        """Draw each pair's Bode plot at the operating points where it differs. Returns the figure.

        Args:
            measured: From `record.frequency_response()`. It is drawn as points, over its coherence.
        """
        names = self.input_labels, self.output_labels
        if measured is not None and (measured.inputs, measured.outputs) != names:
            raise ValueError(
                f"the record's channels are {measured.inputs} -> {measured.outputs}, and the "
                f"model's {names[0]} -> {names[1]}; give the record the same, in that order"
            )
        figure, axes = bode_axes(*names, coherence=measured is not None)
        for i, j in np.ndindex(axes.shape[:2]):
            of_gain, of_phase, *below = axes[i, j]
            if has_effect := self.across[:, i, j].any():
                self._draw_pair(of_gain, of_phase, i, j)
            else:
                display.blank(of_gain, "no effect found")
                display.blank(of_phase, "")
            if measured is not None:
                order = np.argsort(self.frequencies)
                near = np.interp(
                    measured.frequencies, self.frequencies[order], self.phases[0, i, j, order]
                )
                if has_effect:
                    measured.draw_points(of_gain, of_phase, i, j, near, color="C3", label="record")
                measured.draw_coherence(below[0], i)
        display.figure_legend(figure)
        return figure

    def _draw_pair(self, of_gain: Any, of_phase: Any, output: int, input: int) -> None:
        values, radii, phases = (
            x[:, output, input] for x in (self.across, self.radii, self.phases)
        )
        gains = np.abs(values)
        with np.errstate(all="ignore"):
            turns = np.degrees(np.where(radii >= gains, np.pi, np.arcsin(radii / gains)))
        for point, colour, label in curves_of(self, gains, gains, radii):
            display.band(of_gain, self.frequencies, gains[point], radii[point], colour, label)
        for point, colour, label in curves_of(self, np.radians(phases), 1, radii):
            display.band(of_phase, self.frequencies, phases[point], turns[point], colour, label)
        of_gain.set_ylim(max(gains.min() / 2, gains.max() * 1e-6), 3 * gains.max())
        of_phase.set_ylim(max(phases.min() - 30, phases.max() - PHASE_RANGE), phases.max() + 30)


def frequency_response(
    model: Model, frequencies: ArrayLike | None, u: ArrayLike | None, level: float
) -> FrequencyResponse:
    points, quantile, nyquist = operating_points(model, u), normal_quantile(level), 0.5 / model.dt
    if frequencies is None:
        frequencies = np.geomspace(
            1 / (model.domain.samples or LONG_RUN) / model.dt, nyquist, FREQUENCIES
        )
    given = np.atleast_1d(finite(frequencies, "frequencies")).ravel()
    if not (given.size and given.min() > 0 and given.max() <= nyquist * (1 + 1e-9)):
        raise ValueError(
            f"frequencies must be above 0 and at most 1/(2 dt) = {nyquist:g}, in cycles per unit of time"
        )
    angles, scaled = 2 * np.pi * model.dt * given, model.scalings[0].inward(points)

    def in_parts(core: Core) -> Array:
        """Complex numbers have no order by which an ensemble could be trimmed."""
        response = np.array([_response(model, core, point, angles) for point in scaled])
        return np.array([response.real, response.imag])

    (real, imaginary), deviations = model.with_deviation(in_parts)
    mean, deviation = real + 1j * imaginary, np.hypot(deviations[0], deviations[1])
    # The dead time turns too fast to be unwrapped, so it is taken out first.
    delay = _dead_times(model)[..., None] * angles
    rest = np.unwrap(np.angle(mean * np.exp(1j * delay)))
    phases = np.degrees(rest - delay - 2 * np.pi * (rest[..., :1] > np.pi / 2))
    across, radii = (in_user_units(model, x) for x in (mean, quantile * deviation))
    return FrequencyResponse(
        given, points, across, radii, phases, level, model.input_labels, model.output_labels
    )


def _response(model: Model, core: Core, u: Array, angles: Array) -> np.ndarray:
    """(outputs, inputs, frequencies) of (C (z I - A)^-1 B + D) z^-lags, at these radians per sample."""
    (sources, lags), z = core.taps, np.exp(1j * angles)[:, None, None]
    at = local(core.diagram, operating_state(model, core, u)[None], u[sources][None])
    by_tap = (at.C @ np.linalg.solve(z * np.eye(at.A.shape[1]) - at.A, at.B) + at.D) * z**-lags
    return (by_tap @ np.eye(len(u))[sources]).transpose(1, 2, 0)


def _dead_times(model: Model) -> Array:
    """(outputs, inputs) of the samples before a step first shows."""
    first = model.scalings[0].inward(operating_points(model, None)[0])
    return (steps(model, model.cores[0], first, whole_response(model)) != 0).argmax(axis=-1)

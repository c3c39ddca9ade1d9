"""The frequency response that a record shows by itself."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from nncontrol import pages
from nncontrol.arrays import Array
from nncontrol.records import spectra
from nncontrol.records.bode import bode_axes
from nncontrol.records.channels import Names

# The customary least coherence of a measurement that can be relied on.
COHERENT = 0.8


@dataclass(frozen=True, eq=False, repr=False)
class MeasuredResponse:
    """The result of `Record.frequency_response`.

    Attributes:
        frequencies: In cycles per unit of time. They are those that the inputs excite.
        response: Complex, (outputs, inputs, frequencies). It is NaN above the Nyquist frequency
            of an output that is measured only now and then.
        coherence: (outputs, frequencies): the share of an output's power that the inputs explain.
    """

    frequencies: Array
    response: Array
    coherence: Array
    inputs: Names
    outputs: Names

    @classmethod
    def of(cls, u: Array, y: Array, dt: float, inputs: Names, outputs: Names) -> MeasuredResponse:
        if not inputs or not outputs:
            raise ValueError("a frequency response needs a record with both inputs and outputs")
        least = spectra.fewest_samples(len(u))
        for name, measured in zip(outputs, np.isfinite(y).sum(axis=1), strict=True):
            if measured < least:
                raise ValueError(f"{name} has {measured} measurements; log at least {least}")
        for name, signal in zip(inputs, u, strict=True):
            if not np.ptp(signal):
                raise ValueError(
                    f"the input {name} is constant, so no response to it shows; leave it out or, "
                    "if the log begins at a step, include some samples from before it"
                )
        frequencies, response, coherence = spectra.estimate(u, y)
        return cls(frequencies / dt, response, coherence, inputs, outputs)

    def __repr__(self) -> str:
        return (
            f"Frequency response {', '.join(self.inputs)} -> {', '.join(self.outputs)} at "
            f"{len(self.frequencies)} frequencies from {self.frequencies[0]:.3g} to "
            f"{self.frequencies[-1]:.3g}; coherence above {COHERENT} at "
            f"{(self.coherence > COHERENT).mean():.0%} of them"
        )

    def _repr_html_(self) -> str:
        plot = pages.plot_of_pairs(self.inputs, self.outputs, self.plot, "Frequency response")
        return pages.as_html([repr(self), plot])

    def plot(self) -> Any:
        """Draw gain, phase and coherence, faint where the coherence is low, and return the figure."""
        figure, axes = bode_axes(self.inputs, self.outputs, coherence=True)
        for row, column in np.ndindex(axes.shape[:2]):
            gain, phase, below = axes[row, column]
            self.draw_points(gain, phase, row, column, color="C0")
            self.draw_coherence(below, row)
        return figure

    def draw_points(
        self,
        gain: Any,
        phase: Any,
        output: int,
        input: int,
        near: Array | None = None,
        **style: Any,
    ) -> None:
        """On a pair's axes. With `near`, each phase is on the turn that is closest to that."""
        response, coherence = self.response[output, input], self.coherence[output]
        degrees = _degrees(response, coherence > COHERENT)
        if near is not None:
            degrees -= 360 * np.round((degrees - near) / 360)
        opacity = np.clip(coherence / COHERENT, 0.3, 1) ** 2
        for axes, values in ((gain, np.abs(response)), (phase, degrees)):
            axes.scatter(self.frequencies, values, s=9, alpha=opacity, **style)

    def draw_coherence(self, axes: Any, output: int) -> None:
        axes.plot(self.frequencies, self.coherence[output], color="0.4", linewidth=1)


def _degrees(response: Array, reliable: Array) -> Array:
    """The phase, unwrapped along the reliable frequencies so that noise adds no turns."""
    phase, places = np.angle(response, deg=True), np.flatnonzero(reliable)
    if not len(places):
        return phase
    # A lag starts below 0, and a negative gain or a double integrator near -180.
    trend = np.unwrap((phase[places] + 225) % 360 - 225, period=360)
    return phase - 360 * np.round((phase - np.interp(np.arange(len(phase)), places, trend)) / 360)

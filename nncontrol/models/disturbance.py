"""What moves the outputs besides the inputs: an ARMA process on each."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from nncontrol.arrays import Array
from nncontrol.diagrams.diagram import Diagram
from nncontrol.diagrams.estimation import StatePrior
from nncontrol.diagrams.parameters import constant
from nncontrol.models.arma import realisation

# The share of an innovation's variance that is put down to the sensor, where the state holds it all.
# Without it the filter's covariance would be singular.
NUGGET = 1e-6


class Disturbance(NamedTuple):
    """v = C(q) / D(q) e on each output, in the units of the model's dynamics.

    Attributes:
        ratios: For each output, the log area ratios of D and C as two rows. White noise has none.
        sizes: The standard deviation of each output's innovation e.
    """

    ratios: tuple[Array, ...]
    sizes: Array

    def matrices(self) -> tuple[Array, Array, StatePrior]:
        """The transition and output matrices, and the noise that drives them. An output with a
        white disturbance has no state."""
        from scipy.linalg import block_diag

        parts, coloured = [], np.array([ratios.size > 0 for ratios in self.ratios])
        for ratios, size, has_state in zip(self.ratios, self.sizes, coloured, strict=True):
            n, (transition, output, covariance) = (
                (ratios.shape[1] + 1) * has_state,
                realisation(ratios),
            )
            driven = np.diag(np.arange(n) == 0)
            parts.append(
                (
                    transition[:n, :n],
                    output[None, :n],
                    size**2 * covariance[:n, :n],
                    size**2 * driven,
                )
            )
        transition, output, covariance, drift = (block_diag(*x) for x in zip(*parts, strict=True))
        noise = self.sizes**2 * np.where(coloured, NUGGET, 1)
        return transition, output, StatePrior(np.zeros((1, len(drift))), covariance, drift, noise)

    def forecast_variances(self, samples: int) -> Array:
        """Of each output's error this many samples after its state was known."""
        found = []
        for transition, output, _ in map(realisation, self.ratios):
            responses = np.eye(len(output))[:, :1]
            while responses.shape[1] < samples:
                responses = np.hstack([responses, transition @ responses])
                transition = transition @ transition
            found.append(np.square(output @ responses[:, :samples]).sum())
        return self.sizes**2 * found

    def block(self) -> Diagram | None:
        """Adds the forecast of v to its input. A warm-up sets its state, which otherwise is zero."""
        transition, output, _ = self.matrices()

        def step(x: Any, u: Any, p: Any) -> tuple[Any, Any]:
            return p.disturbance_transition @ x, u + p.disturbance_output @ x

        if not len(transition):
            return None
        parameters = {"disturbance_transition": transition, "disturbance_output": output}
        return Diagram(
            "disturbance",
            step,
            inputs=len(output),
            states=len(transition),
            parameters={name: constant(value) for name, value in parameters.items()},
        )

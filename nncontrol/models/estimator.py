"""A model's estimator: the extended Kalman filter on its dynamics and its disturbance together."""

from __future__ import annotations

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from nncontrol.arrays import Array
from nncontrol.diagrams.connections import series
from nncontrol.diagrams.diagram import Diagram
from nncontrol.diagrams.estimation import StatePrior
from nncontrol.diagrams.parameters import Weights
from nncontrol.diagrams.simulation import Trajectory, free_run
from nncontrol.engines.engine import Keyed
from nncontrol.models.core import Core
from nncontrol.models.disturbance import Disturbance
from nncontrol.models.parts import filtered_in_parts

# The fewest samples from which a state is estimated, and for which a flat input may mean rest.
SHORTEST_WARMUP = 10


class Estimator(NamedTuple):
    """For rows of scaled signals. Its states are those of the dynamics and then the disturbance's.

    Attributes:
        settling: The samples in which the plant comes to rest, or 0 if it does not.
    """

    disturbance: Disturbance | None
    settling: int

    def run(
        self, core: Core, u: Array, y: Array, x0: Array | None = None, predicting: bool = False
    ) -> tuple[Trajectory, Array]:
        """Each sample as predicted from the measurements before it, and the variance of that."""
        diagram, late = self.augmented(core.diagram), core.taps.read(u)
        # Outputs that follow from inputs before the record would mislead, if there are others.
        skip = int(np.clip(len(u) - SHORTEST_WARMUP, 0, core.taps.lags.max(initial=0)))
        parts = [slice(skip)] * (skip > 0) + [slice(skip, None)]
        runs = [filtered_in_parts(diagram, late[rows], y[rows], x0, predicting) for rows in parts]
        rows: Any = zip(*((run.y, run.x, variance) for run, variance in runs), strict=True)
        predicted, x, variance = map(np.vstack, rows)
        found = [(Trajectory(predicted, x, runs[-1][0].final), variance)]
        if x0 is None and self.settling and (u[: SHORTEST_WARMUP // 2] == u[0]).all():
            found.append(self._from_rest(diagram, late, y, predicting))
        return min(found, key=lambda both: _deviance(y, both[0].y, both[1]))

    def forecast(self, core: Core, u: Array, y: Array, warmup: int) -> Array:
        """The free run after a warm-up."""
        diagram, late = self.augmented(core.diagram), core.taps.read(u)[warmup:]
        x = self.run(core, u[:warmup], y[:warmup])[0].final if warmup else diagram.x0
        return free_run(diagram, late, x).y

    def _from_rest(
        self, diagram: Diagram, late: Array, y: Array, predicting: bool
    ) -> tuple[Trajectory, Array]:
        """As if the first input had been held, unwatched, until the plant settled."""
        before = [(self.settling, 0), (0, 0)]
        u, y = np.pad(late, before, "edge"), np.pad(y, before, constant_values=np.nan)
        run, variance = filtered_in_parts(diagram, u, y, None, predicting)
        rows = slice(self.settling, None)
        return Trajectory(run.y[rows], run.x[rows], run.final), variance[rows]

    def augmented(self, dynamics: Diagram) -> Diagram:
        from scipy.linalg import block_diag

        if self.disturbance is None or dynamics.prior is None:
            return dynamics
        own, (transition, output, added) = dynamics.prior, self.disturbance.matrices()
        prior = StatePrior(
            np.pad(own.starts, [(0, 0), (0, len(transition))]),
            block_diag(own.covariance, added.covariance),
            block_diag(own.drift, added.drift),
            added.noise,
            # Process noise that was tuned to predict does the disturbance model's work.
            own.for_prediction
            and (block_diag(own.for_prediction[0], 0 * added.drift), own.for_prediction[1]),
        )
        if not len(transition):
            return dynamics.replace(prior=prior)
        both = _wired(
            Keyed(
                (dynamics.structure, *(x.size for x in self.disturbance.ratios)),
                (dynamics, self.disturbance),
            )
        )
        values = [*dynamics.weights.values(), transition, output]
        both = both.with_weights(dict(zip(both.weights, values, strict=True)))
        return both.replace(prior=prior, x0=np.pad(dynamics.x0, (0, len(transition))))


@lru_cache(maxsize=64)
def _wired(keyed: Keyed[tuple[Diagram, Disturbance]]) -> Diagram:
    dynamics, disturbance = keyed.value
    return series(unshared(dynamics).replace(dt=None), disturbance.block())


def unshared(block: Diagram) -> Diagram:
    """With parameters of its own, which wiring will not merge with equal ones."""
    entries = (w._replace(parameter=w.parameter.replace()) for w in block.weights.entries())
    return block.replace(weights=Weights(entries))


def _deviance(y: Array, predicted: Array, variance: Array) -> float:
    """-2 log likelihood."""
    with np.errstate(all="ignore"):
        terms = (predicted - y) ** 2 / variance + np.log(variance)
    return float(np.nan_to_num(terms[y == y].sum(), nan=np.inf))

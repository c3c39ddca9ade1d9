"""Tests on a model's innovations: for missing dynamics, and for a nonlinearity.

Each is a score test: it asks whether further regressors explain more than chance would.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from nncontrol.arrays import Array, Indices
from nncontrol.diagrams.batch import Batch
from nncontrol.identification.data import cut, joined, longest
from nncontrol.identification.residuals import MOST_SAMPLES, RESOLUTION
from nncontrol.identification.whitening import Whitener
from nncontrol.models.dead_time import delayed

# How often a test may raise a false alarm, which costs a longer search.
SIGNIFICANCE = 1e-3
# Whole samples of an input that are tried after its dead time, and the ratio of the lags beyond.
LAGS, LAG_RATIO = 12, 3.0
# Random tanh units, as in the test of Lee, White and Granger (1993).
UNITS, BEND = 12, 1.5


class Diagnostics(NamedTuple):
    """A model's innovations, and what they may be tested against.

    Attributes:
        batch: The scaled records, in which the inputs act after `delays` (outputs, inputs).
        simulated: The model's run.
        ratios: The disturbance models by which its `innovations` were whitened.
    """

    batch: Batch
    delays: Indices
    simulated: Array
    innovations: Array
    ratios: Sequence[Array]

    def shortened(self) -> Diagnostics:
        """Of long records, the stretches in which the inputs move most."""
        if self.batch.samples <= MOST_SAMPLES:
            return self
        spans = cut(self.batch, MOST_SAMPLES // 3).spans
        ranked = spans[
            np.argsort([-self.batch.u[a:b].var(axis=0).sum() for a, b in spans], kind="stable")
        ]
        spans = ranked[: max(1, np.searchsorted(np.cumsum(np.diff(ranked)), 1.1 * MOST_SAMPLES))]
        rows = np.concatenate([np.arange(*span) for span in spans])
        batch = joined(self.batch._replace(spans=spans).records(), self.batch.dt)
        return self._replace(
            batch=batch, simulated=self.simulated[rows], innovations=self.innovations[rows]
        )

    def shows_dynamics(self) -> bool:
        """Whether a richer linear model would do better."""
        outputs = range(self.batch.y.shape[1])
        return any(self._explain(i, self._linear_terms(i, True)) for i in outputs)

    def shows_nonlinearity(self) -> bool:
        random = np.random.default_rng(0)
        for output, delays in enumerate(self.delays):
            rates = self.simulated - self.lagged(self.simulated, 1)
            states = np.hstack([self.lagged(self.batch.u, delays), self.simulated, rates])
            # Slow functions of the measured outputs would pass for significant, as in a unit root.
            measured = np.hstack([states, *(self.lagged(self.latest, lag) for lag in (1, 2))])
            units = np.hstack([self._smoothed(_units(states, random)), _units(measured, random)])
            linear = np.hstack(
                [self._linear_terms(output, False), self._smoothed(states), measured]
            )
            if self._explain(output, units, linear):
                return True
        return False

    def lagged(self, signals: Array, lags: Indices | int) -> Array:
        lags = np.broadcast_to(np.maximum(lags, 0), signals.shape[1])
        return np.vstack([delayed(signals[a:b], lags) for a, b in self.batch.spans])

    @property
    def latest(self) -> Array:
        """Each output's last measurement."""
        y = self.batch.y
        rows = np.maximum.accumulate(np.where(y == y, np.arange(len(y))[:, None], 0))
        return np.nan_to_num(np.take_along_axis(y, rows, axis=0))

    def _smoothed(self, signals: Array, ratio: float = LAG_RATIO**2) -> Array:
        """The signals, and the same through lags up to a tenth of the record."""
        times = ratio ** np.arange(0.5, np.log(longest(self.batch) / 10) / np.log(ratio))
        spans = self.batch.spans
        smooth = (np.vstack([_low_passed(signals[a:b], time) for a, b in spans]) for time in times)
        return np.hstack([signals, *smooth])

    def _linear_terms(self, output: int, direct: bool) -> Array:
        u, delays = self.batch.u, self.delays[output]
        # Regressors must be few beside the samples, or the test has no power.
        lags = min(LAGS, self.batch.samples // (20 * max(u.shape[1], 1)))
        near = (self.lagged(u, np.maximum(delays + lag, 1)) for lag in range(-2, lags))
        first = (self.lagged(u, lag) for lag in range(not direct, 2))
        return np.hstack([*first, *near, self._smoothed(self.lagged(u, delays), LAG_RATIO)])

    def _explain(self, output: int, columns: Array, given: Array | None = None) -> bool:
        errors = self.innovations[:, output]
        seen, given = errors == errors, np.ones((len(errors), 1)) if given is None else given
        both = np.hstack([np.ones((len(errors), 1)), given, columns])
        white = Whitener(self.ratios[output])(both, seen, self.batch.spans)[0][seen]
        return f_test(errors[seen], white, 1 + given.shape[1])[1] < SIGNIFICANCE / len(self.ratios)


def _low_passed(signals: Array, time: float) -> Array:
    """Through a lag of this many samples, from rest."""
    from scipy.linalg.lapack import dtbtrs

    pole = np.exp(-1 / time)
    band = np.tile([[1], [-pole]], len(signals))
    if not signals.size:
        return signals
    return dtbtrs(band, (1 - pole) * (signals - signals[0]), uplo="L")[0] + signals[0]


def orthonormal(columns: Array) -> Array:
    """A basis of the columns, without what only rounding sets apart."""
    scaled = columns / (np.linalg.norm(columns, axis=0) + 1e-300)
    values, axes = np.linalg.eigh(scaled.T @ scaled)
    kept = values > 1e-11 * values.max()
    return scaled @ (axes[:, kept] / np.sqrt(values[kept]))


def _units(signals: Array, random: np.random.Generator) -> Array:
    """As in the search, each bends somewhere within the signals' range."""
    standardised = (signals - signals.mean(axis=0)) / (signals.std(axis=0) + 1e-300)
    weights = random.normal(size=(signals.shape[1], UNITS)) / np.sqrt(signals.shape[1])
    return np.tanh(BEND * (standardised @ weights + random.uniform(-1, 1, UNITS)))


def residual(target: Array, columns: Array) -> tuple[Array, int]:
    basis = orthonormal(columns)
    return target - basis @ (basis.T @ target), basis.shape[1]


def f_test(target: Array, columns: Array, given: int) -> tuple[float, float]:
    """The share of the remaining variance that the columns after the first `given` explain, and the
    chance of as much by the F distribution."""
    from scipy.special import fdtrc

    (before, known), (after, rank) = (residual(target, x) for x in (columns[:, :given], columns))
    added, freedom = rank - known, len(target) - rank
    if added < 1 or freedom < 1 or np.abs(before).max() < RESOLUTION:
        return 0.0, 1.0
    share = float(np.clip(1 - (after @ after) / (before @ before), 0, 1 - 1e-15))
    return share, float(fdtrc(added, freedom, share / added / ((1 - share) / freedom)))

"""The covariance of a prediction-error estimate, with the drift that its record cannot rule out.

A fit absorbs part of any slow disturbance, so a short record shows less drift than there is, and
the usual covariance is too small. This one is the mean over disturbance models with more drift,
each weighted by its restricted likelihood (Patterson and Thompson, 1971).
"""

from __future__ import annotations

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from nncontrol.arrays import Array
from nncontrol.identification.prediction_error import Estimate, Likelihood
from nncontrol.models.arma import HIGHEST_ORDER, with_factor

# The frequencies below which further drift may take over: this many, evenly on a logarithmic scale
# from one radian in the record to this many radians in a sample.
CORNERS, HIGHEST_CORNER = 8, 0.3
# Rounding leaves a direction without information about this share of its parameters' own.
ROUNDING = 1e-12
# A model that is this much less likely than the best, in log likelihood, ends the series.
UNLIKELY = 6


class Gaussian(NamedTuple):
    """Laplace's approximation to the posterior of the shared parameters.

    Attributes:
        rows: Their outer products add up to the covariance.
        shift: From the estimate to the mean.
        determined: How many parameters the record determines (MacKay, 1992).
        log_evidence: The log likelihood with the parameters integrated out, up to a constant.
    """

    rows: Array
    shift: Array
    determined: float
    log_evidence: float


def laplace(
    estimate: Estimate[Any],
    inflation: float = 1.0,
    fixed_disturbance: bool = False,
    breadth: float = 1.0,
) -> Gaussian:
    """Of the dynamics' parameters.

    Args:
        inflation: How many times less information the innovations carry, if they are correlated.
        breadth: Each parameter has at least a prior this many times as wide as it is large, so
            that a redundant one has a variance.
    """
    likelihood, count = Likelihood(estimate, fixed_disturbance), estimate.dynamics.shared
    equations, prior = (
        likelihood.normal_equations(likelihood.start),
        likelihood.precision[: likelihood.shared],
    )
    curvature, inverse = equations.reduced(breadth**-2)
    point = likelihood.start
    belief = (
        prior + breadth**-2 / (1 + point[: len(prior)] ** 2) + ROUNDING * np.diag(equations.shared)
    )
    information = (curvature - np.diag(prior)) / inflation / np.sqrt(np.outer(belief, belief))
    values, axes = np.linalg.eigh(information)
    values = np.maximum(values, 0)
    rows = (axes / np.sqrt(1 + values)).T / np.sqrt(belief)
    slopes, by_states = equations.reduced_slopes(inverse)
    step = -(rows @ slopes) @ rows
    gain = (by_states * (inverse @ by_states)).sum() - slopes @ step
    volume = np.log1p(values).sum() + np.log(belief).sum() - np.linalg.slogdet(inverse)[1].sum()
    log_evidence = (gain - volume) / 2 - likelihood.value(point)
    determined = (values / (1 + values)).sum() + len(point) - likelihood.shared
    return Gaussian(rows[:, :count], step[:count], determined, float(log_evidence))


class Posterior(NamedTuple):
    """`rows` are as for `Gaussian`. `estimate` has the disturbance model to expect in new records."""

    rows: Array
    estimate: Estimate[Any]


def posterior(estimate: Estimate[Any]) -> Posterior:
    samples = int(np.diff(estimate.dynamics.spans).max())
    plain = laplace(estimate, fixed_disturbance=True)
    rivals = [(estimate, plain._replace(rows=laplace(estimate).rows))]
    # Drift as a random walk, and as its integral, which a load on a slow plant gives.
    for power in range(1, min(2, HIGHEST_ORDER - min(x.shape[1] for x in estimate.ratios)) + 1):
        for corner in np.geomspace(1 / samples, HIGHEST_CORNER, CORNERS)[1:]:
            rival = replace(
                estimate, ratios=[_drifting(x, power, corner, samples) for x in estimate.ratios]
            )
            if rival.bic == np.inf:
                break
            rivals.append((rival, fit := laplace(rival, fixed_disturbance=True)))
            if fit.log_evidence < max(x.log_evidence for _, x in rivals) - UNLIKELY:
                break
    weights = np.array([fit.log_evidence for _, fit in rivals])
    weights = np.exp(weights - weights.max()) / np.exp(weights - weights.max()).sum()
    rows = [
        np.sqrt(w) * np.vstack([fit.rows, fit.shift - plain.shift])
        for w, (_, fit) in zip(weights, rivals, strict=True)
    ]
    # The rival whose error over a record's length is nearest to the mean of all.
    errors = np.array([rival.disturbance.forecast_variances(samples) for rival, _ in rivals])
    nearest = np.abs(np.log(errors / (weights @ errors))).sum(axis=1).argmin()
    return Posterior(np.asarray(np.linalg.qr(np.vstack(rows), "r")), rivals[nearest][0])


def _drifting(ratios: Array, power: int, corner: float, samples: int) -> Array:
    for _ in range(min(power, HIGHEST_ORDER - ratios.shape[1])):
        ratios = with_factor(ratios, np.exp(-1 / samples), np.exp(-corner))
    return ratios

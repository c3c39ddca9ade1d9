"""What a fit says about its own errors: of its states, and of its parameters."""

from dataclasses import replace

import numpy as np

from nncontrol.arrays import Array
from nncontrol.diagrams.estimation import StatePrior, filtered
from nncontrol.diagrams.prediction import look_ahead
from nncontrol.identification.trial import NEGLIGIBLE, Method, Trial, correlation_time, score

STARTS = 6
TUNING_SAMPLES = 1500
TUNING_HORIZON = 20


def state_prior(trial: Trial) -> StatePrior:
    """Where the states went in training, and the disturbance that best predicts some steps ahead."""
    x, n = trial.states_along(), trial.diagram.nstates
    spread = np.nanstd(trial.batch.y, axis=0)
    noise = np.nanmean((trial.y - trial.batch.y) ** 2, axis=0) + (NEGLIGIBLE * spread) ** 2
    if n == 0:
        return StatePrior(x[:1], np.eye(0), np.eye(0), noise)
    covariance = np.atleast_2d(np.cov(x.T))
    covariance += np.diag(1e-6 * np.diag(covariance) + 1e-30)
    # Typical states from the whole range of the first output, in case the filter needs a near start.
    ranked = np.argsort(trial.y[:, 0])
    starts = x[ranked[np.linspace(0.03 * len(x), 0.97 * len(x), STARTS).astype(int)]]
    start, stop = max(trial.batch.spans, key=np.ptp)
    u, y = (rows[start:stop][:TUNING_SAMPLES] for rows in (trial.batch.u, trial.batch.y))
    horizon, unit = min(TUNING_HORIZON, len(u) // 2), (noise / spread**2).mean() * covariance

    def misfit(prior: StatePrior) -> float:
        with np.errstate(all="ignore"):
            known = filtered(trial.diagram.replace(prior=prior), u, y, x[start])
            ahead = look_ahead(trial.diagram, u, known, horizon)[:, -1]
            return score(np.nan_to_num(ahead, nan=1e30).clip(-1e30, 1e30)[10:] - y[horizon + 9 :])

    priors = [
        StatePrior(starts, covariance, level * unit, noise) for level in (1e-6, 1e-4, 1e-2, 1)
    ]
    return min(priors, key=misfit)


def standard_errors(trial: Trial) -> Array:
    """Of `diagram.parameters`, from the curvature of the fit and the correlation of its errors."""
    objective = replace(trial, fold=None).objective(Method())
    point, problem = objective.start, objective.problem
    curvature, _ = objective.normal_equations(point).reduced(1e-12)
    freedom = max(np.isfinite(trial.batch.y).sum() - len(point), 1)
    variance = 2 * problem.loss_of(trial.y) / freedom * correlation_time(trial.errors)
    values, axes = np.linalg.eigh(curvature)
    # A direction that the data do not see gets a huge error, not none.
    spread = (axes**2 / np.maximum(values, 1e-18 * values.max())).sum(axis=1)
    return np.sqrt(variance * spread) * objective.scale[: objective.shared]

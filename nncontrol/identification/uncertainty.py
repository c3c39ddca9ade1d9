"""What a fit says about its own errors: of its states, and of its parameters."""

from dataclasses import replace

import numpy as np

from nncontrol.arrays import Array
from nncontrol.diagrams.estimation import StatePrior
from nncontrol.diagrams.prediction import look_ahead, run_after_warmup
from nncontrol.identification.residuals import correlation_time
from nncontrol.identification.trial import NEGLIGIBLE, Method, Trial, score

STARTS, RESTARTS = 5, 6
WARMUP, LONGEST_RUN = 20, 3000
TUNING_SAMPLES, TUNING_HORIZON = 1000, 5


def white_noise(errors: Array) -> Array:
    """Its standard deviation. Differences double its variance, and leave little of a smooth error."""
    steps = np.diff(errors, axis=0) ** 2
    return np.sqrt(np.nansum(steps, axis=0) / np.maximum(2 * np.isfinite(steps).sum(axis=0), 1))


def state_prior(trial: Trial) -> tuple[StatePrior, float]:
    """Where the states went in training, with the noise and drift that estimate them best.

    Also returns the score of runs that start anywhere in the records after a short warm-up.
    """
    x, n, batch = trial.states_along(), trial.diagram.nstates, trial.batch
    spread = np.nanstd(batch.y, axis=0)
    total = np.nanmean(trial.errors**2, axis=0) + NEGLIGIBLE**2
    if n == 0:
        return StatePrior(x[:1], np.eye(0), np.eye(0), total * spread**2), score(trial.errors)
    covariance = np.atleast_2d(np.cov(x.T))
    covariance += np.diag(1e-6 * np.diag(covariance) + 1e-30)
    # The mean, and typical states over the first output's range in case a nearer start is needed.
    ranked = np.argsort(trial.y[:, 0])[
        np.linspace(0.03 * len(x), 0.97 * len(x), STARTS).astype(int)
    ]
    starts = np.vstack([x.mean(axis=0), x[ranked]])
    white = white_noise(trial.errors) ** 2 + NEGLIGIBLE**2
    choices = [(total, 1e-6), (total, 1e-3), (white, 1e-6), (white, 1e-3), (white, 1e-1)]
    priors = [
        StatePrior(starts, covariance, drift * total.mean() * covariance, noise * spread**2)
        for noise, drift in choices
    ]
    scores = np.array([_scores(trial, prior) for prior in priors])
    if (total > 2 * white).any():
        # Slow errors are larger on a new record than on this one, so predictions must follow them.
        scores[:3, 1] = np.inf
    starting, predicting = (priors[best] for best in scores.argmin(axis=0))
    prior = starting._replace(for_prediction=(predicting.drift, predicting.noise))
    return prior, float(scores[:, 0].min())


def _scores(trial: Trial, prior: StatePrior) -> tuple[float, float]:
    """Of free runs after a warm-up, and of predictions some steps ahead."""
    diagram, batch = trial.diagram.replace(prior=prior), trial.batch
    longest = batch.spans[np.argsort(-np.diff(batch.spans)[:, 0], kind="stable")[:RESTARTS]]
    restarts = []
    with np.errstate(all="ignore"):
        for index, share in enumerate(np.linspace(0.05, 0.7, RESTARTS)):
            start, stop = longest[index % len(longest)]
            start += int(share * (stop - start) * (len(longest) < RESTARTS))
            u, y = (rows[start:stop][:LONGEST_RUN] for rows in (batch.u, batch.y))
            warmup = min(WARMUP, len(u) // 2)
            restarts.append(
                (run_after_warmup(diagram, u, y, warmup).y.clip(-1e30, 1e30), y, warmup)
            )
        u, y = (rows[slice(*longest[0])][:TUNING_SAMPLES] for rows in (batch.u, batch.y))
        horizon = min(TUNING_HORIZON, len(u) // 3)
        ahead = look_ahead(diagram, u, diagram.filtered(u, y), horizon)[horizon:, -1].clip(
            -1e30, 1e30
        )
    spread = np.nanstd(batch.y, axis=0)
    errors = np.vstack(
        [(np.nan_to_num(run, nan=1e30) - measured)[warmup:] for run, measured, warmup in restarts]
    )
    misses = np.nan_to_num(ahead, nan=1e30) - y[2 * horizon - 1 :]
    return score(errors / spread), score(misses / spread)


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


def with_prior(trial: Trial) -> tuple[Trial, float]:
    """The trial, able to estimate its own state, and its score when it has to."""
    prior, restarted = state_prior(trial)
    return replace(trial, diagram=trial.diagram.replace(prior=prior)), restarted

"""What a fit's estimator knows before any measurement: where its states go, and their process noise."""

from dataclasses import replace

import numpy as np

from nncontrol.arrays import Array
from nncontrol.diagrams.estimation import StatePrior
from nncontrol.diagrams.prediction import look_ahead, run_after_warmup
from nncontrol.diagrams.simulation import DIVERGED
from nncontrol.identification.residuals import NEGLIGIBLE, score, white_noise
from nncontrol.identification.trial import Trial

# Typical states across the first output's range, in case the filter needs a start nearer than the mean.
STARTS = 5
# Process noise is tried on this many runs, each after a warm-up as short as users give, and on
# predictions a few samples ahead. The lengths only bound the work.
RESTARTS, WARMUP, LONGEST_RUN = 6, 20, 3000
TUNING_SAMPLES, TUNING_HORIZON = 1000, 5
# The process noise in a sample, over the states' covariance times the variance of the errors.
SLIGHT, MODERATE, STRONG = 1e-6, 1e-3, 1e-1


def prior_of(x: Array, y: Array, noise: Array) -> StatePrior:
    """From the states and outputs along the record, without process noise."""
    if not x.shape[1]:
        return StatePrior(x[:1], np.eye(0), np.eye(0), noise)
    covariance = np.atleast_2d(np.cov(x.T))
    # States that moved together in this record need not in the next.
    covariance += np.diag(1e-6 * np.diag(covariance) + 1e-30)
    ranked = np.argsort(y[:, 0])[np.linspace(0.03 * len(x), 0.97 * len(x), STARTS).astype(int)]
    return StatePrior(np.vstack([x.mean(axis=0), x[ranked]]), covariance, 0 * covariance, noise)


def with_prior(trial: Trial) -> tuple[Trial, float]:
    """The trial with the process noise that estimates its state best, and its score on runs that
    start anywhere in the records after a short warm-up."""
    errors = (trial.y - trial.batch.y) / trial.spread
    total, white = (
        np.nanmean(errors**2, axis=0) + NEGLIGIBLE**2,
        white_noise(errors) ** 2 + NEGLIGIBLE**2,
    )
    prior, restarted = (
        prior_of(trial.states_along(), trial.y, total * trial.spread**2),
        score(errors),
    )
    if trial.diagram.nstates:
        choices = [
            (total, SLIGHT),
            (total, MODERATE),
            (white, SLIGHT),
            (white, MODERATE),
            (white, STRONG),
        ]
        priors = [
            prior._replace(
                drift=drift * total.mean() * prior.covariance, noise=noise * trial.spread**2
            )
            for noise, drift in choices
        ]
        scores = np.array([_scores(trial, prior) for prior in priors])
        if (total > 2 * white).any():
            # Slow errors are larger on a new record than on this one, so predictions must follow them.
            scores[:3, 1] = np.inf
        starting, predicting = (priors[best] for best in scores.argmin(axis=0))
        prior = starting._replace(for_prediction=(predicting.drift, predicting.noise))
        restarted = float(scores[:, 0].min())
    return replace(trial, diagram=trial.diagram.replace(prior=prior)), restarted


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
                (run_after_warmup(diagram, u, y, warmup).y.clip(-DIVERGED, DIVERGED), y, warmup)
            )
        u, y = (rows[slice(*longest[0])][:TUNING_SAMPLES] for rows in (batch.u, batch.y))
        horizon = min(TUNING_HORIZON, len(u) // 3)
        ahead = look_ahead(diagram, u, diagram.filtered(u, y), horizon)[horizon:, -1].clip(
            -DIVERGED, DIVERGED
        )
    spread = np.nanstd(batch.y, axis=0)
    errors = np.vstack(
        [
            (np.nan_to_num(run, nan=DIVERGED) - measured)[warmup:]
            for run, measured, warmup in restarts
        ]
    )
    misses = np.nan_to_num(ahead, nan=DIVERGED) - y[2 * horizon - 1 :]
    return score(errors / spread), score(misses / spread)

"""The first look at a plant: whether it forgets its past, and how late its inputs act."""

from dataclasses import replace

import numpy as np

from nncontrol.arrays import Indices
from nncontrol.diagrams.batch import Batch
from nncontrol.identification.data import cut, excerpt, lags_of, shifted
from nncontrol.identification.dead_time import estimate_delays
from nncontrol.identification.delay_search import DelaySearch
from nncontrol.identification.linear import (
    METHOD,
    LinearStart,
    Shooting,
    linear_trial,
    search_orders,
    subspaces_of,
)
from nncontrol.identification.state_space import linear_part
from nncontrol.identification.structures.around import around
from nncontrol.identification.workers import Workers

SURVEYED_SAMPLES, LONG_RECORD = 4_000, 10_000
SHORT_SPAN = 40
SPANS_OF_AN_INTEGRATOR = 16


def survey(
    batch: Batch, order: int | None, delays: Indices | None, workers: Workers, budget: float
) -> LinearStart:
    """Find whichever of the order and the delays is not given."""
    guess = estimate_delays(batch) if delays is None else delays
    shooting = _shooting(shifted(batch, lags_of(guess)))
    if delays is None and len(guess):
        part = batch if shooting.integrating else excerpt(batch, SURVEYED_SAMPLES)
        guess = DelaySearch(part, guess, shooting, workers, budget / 2).best()
    start = search_orders(batch, guess, shooting, workers, budget, order)
    if order is not None or shooting.span or batch.samples < LONG_RECORD or start.order > 8:
        return start
    # A long record can show dynamics that are too faint for a linear fit, which a delay was
    # standing in for.
    shorter = guess if delays is not None or guess.max(initial=0) > 6 else np.minimum(guess, 1)
    orders = start.order + 2, start.order + 1 + int((guess - shorter).max(initial=0))
    rivals = [
        search_orders(batch, shorter, shooting, workers, budget / 2, n) for n in sorted({*orders})
    ]
    return _fastest_learner([start, *rivals], workers, budget)


def _fastest_learner(starts: list[LinearStart], workers: Workers, budget: float) -> LinearStart:
    """The first, unless a network does far better on one of the others."""

    def error(start: LinearStart) -> float:
        trial = around(start, start.order, {"state_net": 10}, 0.03).draw(np.random.default_rng(0))
        return trial.improved(
            int(np.clip(budget / 2 / len(starts) / trial.cost, 10, 150)), METHOD
        ).error

    errors = np.array(workers.map(error, starts))
    best = starts[np.argmin(errors * 1.3 ** np.arange(len(starts)))]
    return best if best is starts[0] else replace(best, fits={best.order: best.best})


def _shooting(batch: Batch) -> Shooting:
    subspace, longest = subspaces_of(batch, 2)[0], int(np.diff(batch.spans).max())
    orders = range(1, min(len(subspace.state), 3 * batch.y.shape[1] + 1, 8) + 1)
    models = [subspace.model(order, False) for order in orders]
    stable = [
        linear_trial(model.stabilised(), False, batch).improved(20, METHOD) for model in models[:2]
    ]
    if any(np.log(max(model.radius, 1)) * longest > 5 for model in models):
        spans = cut(batch, SHORT_SPAN).spans[:60]
        short = Batch(batch.u[: spans[-1, 1]], batch.y[: spans[-1, 1]], spans, batch.dt)
        fits = [linear_trial(model, False, short).improved(12, METHOD) for model in models]
        fit = min(fits, key=lambda trial: trial.error * 1.25**trial.diagram.nstates)
        growth = np.log(max(linear_part(fit.diagram).radius, 1))
        # Short runs of a nonlinear or drifting plant can look unstable. A stable model settles it.
        hopeless = min(trial.error for trial in stable) > max(0.15, 4 * fit.error)
        if hopeless and growth * longest > 8 and growth * SHORT_SPAN > 0.15:
            return Shooting(int(np.clip(3 / growth, 12, longest)), unstable=True)
    # One state cannot follow both the plant and a drift, so its pole is the plant's.
    if abs(linear_part(stable[0].diagram).A.item() - 1) * longest < 3 and longest > 200:
        return Shooting(max(100, batch.samples // SPANS_OF_AN_INTEGRATOR))
    return Shooting()

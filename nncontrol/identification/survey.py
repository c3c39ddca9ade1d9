"""The first look at a plant: whether it forgets its past, and how late its inputs act."""

from dataclasses import replace
from functools import partial

import numpy as np

from nncontrol.arrays import Indices
from nncontrol.diagrams.batch import Batch
from nncontrol.identification.data import cut, excerpt, lags_of, shifted
from nncontrol.identification.dead_time import estimate_delays
from nncontrol.identification.linear import (
    METHOD,
    LinearStart,
    Shooting,
    linear_trial,
    search_orders,
    subspaces_of,
)
from nncontrol.identification.residuals import innovation_size
from nncontrol.identification.state_space import linear_part
from nncontrol.identification.structures.around import around
from nncontrol.identification.trial import Trial
from nncontrol.identification.workers import Workers

SURVEYED_SAMPLES, LONG_RECORD = 4_000, 10_000
SHORT_SPAN = 40
UNEXPLAINED = 0.2
SPANS_OF_AN_INTEGRATOR = 16


def survey(
    batch: Batch, order: int | None, delays: Indices | None, workers: Workers, budget: float
) -> LinearStart:
    """Find whichever of the order and the delays is not given."""
    guess = estimate_delays(batch) if delays is None else delays
    shooting = _shooting(shifted(batch, lags_of(guess)))
    if delays is None and len(guess):
        part = batch if shooting.integrating else excerpt(batch, SURVEYED_SAMPLES)
        guess = _refined_delays(part, guess, shooting, workers, budget / 2)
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


def _refined_delays(
    batch: Batch, guess: Indices, shooting: Shooting, workers: Workers, budget: float
) -> Indices:
    """Judge delays by the free-run error of small nonlinear models.

    A regression takes a slow response for a late one, and in a linear model's error a
    nonlinearity drowns the effect of one sample.
    """
    skip, outputs = int(guess.max()) + 2, batch.y.shape[1]

    def charged(trial: Trial, delays: Indices) -> float:
        # Dead time and a direct effect have to earn their place clearly: most plants have neither.
        size = (
            0.02 * trial.diagram.nstates / outputs
            + 0.005 * delays.mean()
            + 0.04 * (delays > 1).mean()
            + 0.15 * (delays == 0).any()
        )
        return float(np.log(trial.error * innovation_size(trial.errors)) / 2 + size)

    def fitted(start: LinearStart, order: int) -> Trial:
        trial = around(start, order, {"state_net": 4, "readout_net": 2}).draw(
            np.random.default_rng(0)
        )
        return trial.improved(int(np.clip(budget / 12 / trial.cost, 6, 25)), METHOD)

    rivals = []
    for delays in np.unique(
        [guess, *([(guess + 1) // 2, np.minimum(guess, 1)] * bool(guess.max() > 3))], axis=0
    ):
        start = search_orders(
            batch,
            delays,
            shooting,
            workers,
            budget / 4,
            highest=min(3 * outputs + 3, 10),
            skip=skip,
        )
        orders = sorted(
            {start.order, *sorted(n for n in start.fits if outputs <= n <= 2 * outputs + 1)[-3:]}
        )
        trials = workers.map(partial(fitted, start), orders)
        rivals += [(charged(trial, delays), delays, trial, start) for trial in trials]
    _, delays, leader, start = min(rivals, key=lambda rival: rival[0])
    iterations = int(np.clip(budget / 12 / leader.cost, 4, 15))

    def moved(leader: Trial, to: Indices) -> Trial:
        diagram = leader.diagram
        if (to == 0).any():
            template = around(
                replace(start, delays=to), diagram.nstates, {"state_net": 4, "readout_net": 2}
            )
            same = {k: v for k, v in diagram.weights.items() if k != "readout_net.W1"}
            widened = np.pad(diagram.weights["readout_net.W1"], [(0, 0), (0, len(to))])
            diagram = template.draw(np.random.default_rng(0)).diagram.with_weights(
                same | {"readout_net.W1": widened}
            )
        data = shooting.cut(shifted(batch, lags_of(to), skip))
        return Trial(diagram, leader.states, data).improved(iterations, METHOD)

    unit, tried = np.eye(len(delays), dtype=np.int64), {tuple(delays)}
    for _ in range(4 + len(delays)):
        moves = [delays + step * row for row in unit for step in (-1, 1)] + [delays - 1, delays + 1]
        # Only all inputs together go from a delay of one sample to a direct effect.
        moves = [
            move for move in moves if (move.min() > 0 or not move.any()) and move.max() <= skip
        ]
        fresh = sorted({tuple(move) for move in moves} - tried)
        tried.update(fresh)
        options = [delays, *map(np.array, fresh)]
        trials = workers.map(partial(moved, leader), options)
        best = int(np.argmin([charged(*pair) for pair in zip(trials, options, strict=True)]))
        delays, leader = options[best], trials[best]
        if best == 0 or not delays.any():
            break
    # While a strong nonlinearity is still unexplained, a faint first effect cannot be seen. More
    # states can make up for a delay that is too short, but nothing for one that is too long.
    if UNEXPLAINED < leader.error < 0.7 * start.best.error:
        return np.maximum(delays - 1, np.minimum(delays, 1))
    return delays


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

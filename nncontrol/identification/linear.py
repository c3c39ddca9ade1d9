"""The linear models that everything else starts from: their delays, order and horizon."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from nncontrol.arrays import Array, Indices
from nncontrol.diagrams.batch import Batch
from nncontrol.identification.data import cut, lags_of, shifted
from nncontrol.identification.dead_time import estimate_delays
from nncontrol.identification.state_space import linear_part, state_space
from nncontrol.identification.subspace import Matrices, Subspace, whitening
from nncontrol.identification.trial import NEGLIGIBLE, Method, Trial, correlation_time
from nncontrol.identification.workers import Workers

ORDERS = (1, 2, 3, 4, 5, 6, 8, 10, 12, 16, 20, 24, 28, 32, 40)
SHORT_SPAN = 40
_METHOD = Method()


@dataclass(frozen=True)
class LinearStart:
    """What the linear search found.

    Attributes:
        fits: The best model of each order that was tried, with white states.
        order: The order that the data support.
        delays: For each input, the samples from a change to its first effect.
        span: For an unstable plant, the longest useful free run.
    """

    fits: dict[int, Trial]
    order: int
    delays: Indices
    span: int | None

    @property
    def best(self) -> Trial:
        return self.fits[self.order]

    def on(self, batch: Batch) -> LinearStart:
        """For structures that need only the records, in their own units."""
        batch = cut(batch, self.span) if self.span else batch
        return replace(
            self, fits={self.order: self.best.on(batch, np.zeros((len(batch.spans), self.order)))}
        )

    @property
    def direct(self) -> bool:
        return bool((self.delays == 0).any())


def search_linear(
    batch: Batch, order: int | None, delays: Indices | None, workers: Workers, budget: float
) -> LinearStart:
    """Find whichever of the order and the delays is not given."""
    guess = estimate_delays(batch) if delays is None else delays
    span = _useful_span(shifted(batch, lags_of(guess)))
    start = _by_order(batch, guess, span, order, workers, budget / 2)
    if delays is None and len(guess):
        # A slow response of high order looks late as well, so the delay has to beat shorter ones.
        for shorter in (np.minimum(guess, 1), (guess + 1) // 2) if guess.max() > 2 else ():
            rival = _by_order(
                batch,
                shorter,
                span,
                order,
                workers,
                budget / 4,
                start.order + 2,
                int(guess.max()) - 1,
            )
            if rival.fits[max(rival.fits)].error < 1.04 * start.best.error:
                start = _by_order(batch, guess := shorter, span, order, workers, budget / 2)
                break
        refined = _refined_delays(batch, start, workers)
        if (refined != guess).any():
            start = _by_order(batch, refined, span, order, workers, budget / 2)
    return start


def evidence(trial: Trial) -> float:
    """The log error with a charge for each parameter, in the manner of BIC. Lower is better."""
    diagram, errors = trial.diagram, trial.errors
    ports = diagram.ninputs + diagram.noutputs
    free = (
        diagram.nstates * (ports + len(trial.states))
        + trial.diagram.weights.parameters["D"].trainable.sum()
    )
    independent = max(np.isfinite(errors).sum() / correlation_time(errors) ** 0.75, 8)
    return float(
        np.log(trial.error)
        + 0.4 * free * np.log(independent) / independent
        + 0.004 * diagram.nstates / diagram.noutputs
    )


def _prepared(batch: Batch, delays: Indices, span: int | None, skip: int | None = None) -> Batch:
    data = shifted(batch, lags_of(delays), skip)
    return cut(data, span) if span else data


def _subspaces(batch: Batch, highest: int) -> list[Subspace]:
    width = batch.u.shape[1] + batch.y.shape[1]
    fewest = -(-highest // batch.y.shape[1]) + 1
    most = min(int(np.diff(batch.spans).max()) // 4, batch.samples // (6 * width), 300 // width)
    return [Subspace(batch, max(fewest, h)) for h in sorted({min(h, most) for h in (6, 16, 48)})]


def _trial(start: Matrices, direct: bool, batch: Batch) -> Trial:
    return Trial(state_space(start, direct), np.zeros((len(batch.spans), len(start.A))), batch)


def _by_order(
    batch: Batch,
    delays: Indices,
    span: int | None,
    fixed: int | None,
    workers: Workers,
    budget: float,
    highest: int = ORDERS[-1],
    skip: int | None = None,
) -> LinearStart:
    data, direct = _prepared(batch, delays, span, skip), bool((delays == 0).any())
    whole = shifted(batch, lags_of(delays))
    subspaces, random = _subspaces(whole, fixed or 1), np.random.default_rng(0)
    fits: dict[int, Trial] = {}

    def starts(order: int) -> Iterator[Matrices]:
        for subspace in subspaces:
            if order <= len(subspace.state):
                model = subspace.model(order, direct)
                yield model if span else model.stabilised()
        if order - 1 in fits:
            yield linear_part(fits[order - 1].diagram).extended(0.9, random)

    orders = (
        [n for n in ORDERS if n < fixed][:3] + [fixed]
        if fixed
        else [n for n in ORDERS if n <= highest]
    )
    for order in orders:
        trials = [_trial(model, direct, data) for model in starts(order)]
        if not trials:
            break
        iterations = int(np.clip(budget / 12 / trials[0].cost, 4, 60))
        trials = workers.improve(trials, max(2, iterations // 6), _METHOD)
        leaders = sorted(trials, key=lambda trial: trial.error)[: 1 + (iterations > 20)]
        fits[order] = whitened(
            min(workers.improve(leaders, iterations, _METHOD), key=lambda t: t.error)
        )
        best = min(fits, key=lambda n: evidence(fits[n]))
        beyond = sum(n > best for n in fits)
        crowded = len(fits[order].diagram.parameters) > data.y.size / 4
        if not fixed and (
            beyond >= 2 + (data.y.shape[1] > 1) or crowded or fits[best].error < 3 * NEGLIGIBLE
        ):
            break
    return LinearStart(fits, fixed or best, delays, span)


def whitened(trial: Trial) -> Trial:
    """The same linear model, with states that are uncorrelated and of unit size on its data."""
    x = np.nan_to_num(trial.states_along()).clip(-1e30, 1e30)
    change, centre = whitening(np.atleast_2d(np.cov(x.T)) + 1e-20, 1e-10), x.mean(axis=0)
    model = linear_part(trial.diagram).transformed(change, centre)
    direct = bool(trial.diagram.weights.parameters["D"].trainable.any())
    diagram = state_space(model, direct, pace=pace_of((x - centre) @ change.T))
    return replace(trial, diagram=diagram, states=(trial.states - centre) @ change.T, settled=False)


def pace_of(x: Array) -> Array:
    """The usual size of each state's change in one step."""
    return np.maximum(np.diff(x, axis=0).std(axis=0), 1e-4)


def _refined_delays(batch: Batch, start: LinearStart, workers: Workers) -> Indices:
    """Move each delay for as long as the free-run error, which is the one that matters, gains."""
    order = min(start.order, 4 * batch.y.shape[1], 8)
    order = max(n for n in start.fits if n <= order)
    model, skip = linear_part(start.fits[order].diagram), int(start.delays.max()) + 3
    iterations = int(np.clip(0.2 / start.fits[order].cost, 3, 15))

    def judge(delays: Indices) -> float:
        trial = _trial(model, bool((delays == 0).any()), _prepared(batch, delays, start.span, skip))
        # A direct effect has to earn its place clearly, since most plants have none.
        return (
            evidence(trial.improved(iterations, _METHOD))
            + 0.03 * (delays == 0).any()
            + 0.01 * np.maximum(delays, 1).mean()
        )

    delays, best = start.delays, judge(start.delays)
    unit = np.eye(len(delays), dtype=np.int64)
    for _ in range(3 + len(delays)):
        moves = [delays + step * row for row in unit for step in (-1, 1)]
        moves += [delays - 1, np.minimum(delays, 1)] * bool(delays.max() > 1)
        options = np.unique(
            [move for move in moves if 0 <= move.min() <= move.max() <= skip], axis=0
        )
        scores = workers.map(judge, list(options))
        if min(scores) > best - 0.002:
            break
        delays, best = options[np.argmin(scores)], min(scores)
    return np.minimum(delays, 0) if delays.max() <= 1 and delays.min() == 0 else delays


def _useful_span(batch: Batch) -> int | None:
    """How far a free run means anything, if short runs show the plant to be unstable."""
    subspace, longest = _subspaces(batch, 2)[0], int(np.diff(batch.spans).max())
    orders = range(1, min(len(subspace.state), 4 * batch.y.shape[1], 8) + 1)
    models = [subspace.model(order, False) for order in orders]
    if not any(np.log(max(model.radius, 1)) * longest > 5 for model in models):
        return None
    short = cut(batch, SHORT_SPAN)
    spans = short.spans[:60]
    short = Batch(short.u[: spans[-1, 1]], short.y[: spans[-1, 1]], spans, batch.dt)
    fit = min((_trial(model, False, short).improved(12, _METHOD) for model in models), key=evidence)
    growth = np.log(max(linear_part(fit.diagram).radius, 1))
    if growth * longest < 8:
        return None
    # Short runs of a nonlinear or drifting plant can look unstable. A stable model settles it.
    stable = min(
        _trial(model.stabilised(), False, batch).improved(25, _METHOD).error for model in models[:4]
    )
    span = int(np.clip(3 / growth, 12, longest))
    return span if stable > max(0.15, 4 * fit.error) and growth * SHORT_SPAN > 0.15 else None

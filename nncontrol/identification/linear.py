"""The linear models that everything else starts from, and their order."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from nncontrol.arrays import Indices
from nncontrol.diagrams.batch import Batch
from nncontrol.identification.data import cut, lags_of, shifted
from nncontrol.identification.residuals import correlation_time, innovation_size
from nncontrol.identification.state_space import has_direct_term, linear_part, state_space
from nncontrol.identification.subspace import Matrices, Subspace, whitening
from nncontrol.identification.trial import NEGLIGIBLE, Method, Trial
from nncontrol.identification.workers import Workers

ORDERS = (1, 2, 3, 4, 5, 6, 8, 10, 12, 16, 20, 24, 28, 32, 40)
METHOD = Method()


@dataclass(frozen=True)
class LinearStart:
    """What the linear search found.

    Attributes:
        fits: The best model of each order that was tried, with white states.
        order: The order that the data support.
        delays: For each input, the samples from a change to its first effect.
        shooting: Whether the records were cut into short spans, and why.
    """

    fits: dict[int, Trial]
    order: int
    delays: Indices
    shooting: Shooting

    @property
    def best(self) -> Trial:
        return self.fits[self.order]

    @property
    def direct(self) -> bool:
        return bool((self.delays == 0).any())

    def on(self, batch: Batch) -> LinearStart:
        """For structures that need only the records."""
        batch = self.shooting.cut(batch) if self.shooting.unstable else batch
        return replace(
            self, fits={self.order: self.best.on(batch, np.zeros((len(batch.spans), self.order)))}
        )


@dataclass(frozen=True)
class Shooting:
    """A plant that does not forget is fitted in spans of this length, each with its own start."""

    span: int | None = None
    unstable: bool = False

    @property
    def integrating(self) -> bool:
        return self.span is not None and not self.unstable

    def cut(self, batch: Batch) -> Batch:
        return cut(batch, self.span) if self.span else batch


def subspaces_of(batch: Batch, highest: int) -> list[Subspace]:
    """For a short, a medium and a long horizon, as far as the records allow."""
    width = batch.u.shape[1] + batch.y.shape[1]
    fewest = -(-highest // batch.y.shape[1]) + 1
    most = min(int(np.diff(batch.spans).max()) // 4, batch.samples // (6 * width), 300 // width)
    return [Subspace(batch, max(fewest, h)) for h in sorted({min(h, most) for h in (6, 16, 48)})]


def linear_trial(start: Matrices, direct: bool, batch: Batch) -> Trial:
    return Trial(state_space(start, direct), np.zeros((len(batch.spans), len(start.A))), batch)


def search_orders(
    batch: Batch,
    delays: Indices,
    shooting: Shooting,
    workers: Workers,
    budget: float,
    fixed: int | None = None,
    highest: int = ORDERS[-1],
    skip: int | None = None,
) -> LinearStart:
    """Fit rising orders, each from several subspace estimates, until more stop paying."""
    whole = shifted(batch, lags_of(delays), skip)
    data, direct = shooting.cut(whole), bool((delays == 0).any())
    subspaces, random = subspaces_of(whole, fixed or 1), np.random.default_rng(0)
    fits: dict[int, Trial] = {}

    def starts(order: int) -> Iterator[Matrices]:
        for subspace in subspaces:
            if order <= len(subspace.state):
                model = subspace.model(order, direct)
                yield model if shooting.unstable else model.stabilised()
        if order - 1 in fits:
            yield linear_part(fits[order - 1].diagram).extended(0.9, random)

    def improved(trials: list[Trial], iterations: int) -> list[Trial]:
        trials = workers.improve(trials, iterations, METHOD)
        return sorted(
            trials if shooting.unstable else map(kept_stable, trials), key=lambda t: t.error
        )

    best = 1
    orders = [*range(1, min(fixed, 4)), fixed] if fixed else [n for n in ORDERS if n <= highest]
    for order in orders:
        if not (trials := [linear_trial(model, direct, data) for model in starts(order)]):
            break
        iterations = int(np.clip(budget / 8 / trials[0].cost, 6, 50))
        leaders = improved(trials, max(2, iterations // 8))[: 1 + (iterations > 20)]
        fits[order] = whitened(improved(leaders, iterations)[0])
        best = order if is_better(fits[order], fits[best]) else best
        exhausted = sum(n > best for n in fits) >= 2 + (data.y.shape[1] > 1)
        crowded = len(fits[order].diagram.parameters) > data.y.size / 4
        if not fixed and (exhausted or crowded or fits[best].error < 3 * NEGLIGIBLE):
            break
    return LinearStart(fits, fixed or best, delays, shooting)


def is_better(larger: Trial, smaller: Trial) -> bool:
    """Whether more states pay for themselves, as BIC counts, in two errors at once.

    The free-run error alone rewards a slow mode that only traces the record's drift. Such a mode
    is far slower than the others, and does nothing for the part of the error that its own past
    cannot predict. It has to gain much more.
    """
    diagram, samples = larger.diagram, np.isfinite(larger.batch.y).sum()
    states = diagram.nstates - smaller.diagram.nstates
    added = states * (diagram.ninputs + diagram.noutputs + len(larger.states))

    def charge(independent: float) -> float:
        return 0.5 * added * np.log(independent) / independent

    free_run = (
        charge(max(samples / correlation_time(larger.errors) ** 0.5, 8))
        + 0.005 * states / diagram.noutputs
    )
    gains = [
        np.log(size(smaller) / size(larger))
        for size in (lambda t: t.error, lambda t: innovation_size(t.errors))
    ]
    slowest = [
        -1 / np.log(np.clip(linear_part(t.diagram).radius, 1e-9, 1 - 1e-9))
        for t in (smaller, larger)
    ]
    suspect = slowest[1] > max(3 * slowest[0], np.diff(larger.batch.spans).max() / 10)
    return bool(gains[0] > free_run + (0 if gains[1] > charge(samples) and not suspect else 0.5))


def kept_stable(trial: Trial) -> Trial:
    """A fit whose poles have crept out of the unit circle, with them reflected and held inside."""
    model = linear_part(trial.diagram)
    if model.radius < 1:
        return trial
    diagram = state_space(model.stabilised(), has_direct_term(trial.diagram))
    refit = Trial(diagram.frozen("K"), trial.states, trial.batch).improved(5, METHOD)
    return replace(refit, diagram=diagram.with_weights(refit.diagram.weights))


def whitened(trial: Trial) -> Trial:
    """The same linear model, with states that are uncorrelated and of unit size on its data."""
    x = np.nan_to_num(trial.states_along()).clip(-1e30, 1e30)
    change, centre = whitening(np.atleast_2d(np.cov(x.T)) + 1e-20, 1e-10), x.mean(axis=0)
    model = linear_part(trial.diagram).transformed(change, centre)
    moves = np.delete(np.diff(x @ change.T, axis=0), trial.batch.spans[:-1, 1] - 1, axis=0)
    diagram = state_space(
        model, has_direct_term(trial.diagram), pace=np.maximum(moves.std(axis=0), 1e-5)
    )
    return replace(trial, diagram=diagram, states=(trial.states - centre) @ change.T, settled=False)

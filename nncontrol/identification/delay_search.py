"""Delays judged by the free-run error of small nonlinear models.

A regression takes a slow response for a late one, and in a linear model's error a nonlinearity
drowns the effect of one sample.
"""

from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from nncontrol.arrays import Indices
from nncontrol.diagrams.batch import Batch
from nncontrol.identification.data import lags_of, shifted
from nncontrol.identification.linear import METHOD, LinearStart, Shooting, search_orders
from nncontrol.identification.residuals import innovation_size
from nncontrol.identification.structures.around import around
from nncontrol.identification.trial import Trial
from nncontrol.identification.workers import Workers

UNEXPLAINED = 0.2


class _Rival(NamedTuple):
    delays: Indices
    trial: Trial
    start: LinearStart

    @property
    def charge(self) -> float:
        """Dead time and a direct effect have to earn their place clearly: most plants have neither."""
        delays, trial = self.delays, self.trial
        of_states = 0.02 * trial.diagram.nstates / trial.diagram.noutputs
        of_delays = 0.005 * delays.mean() + 0.04 * (delays > 1).mean() + 0.15 * (delays == 0).any()
        return float(
            np.log(trial.error * innovation_size(trial.errors)) / 2 + of_states + of_delays
        )


@dataclass(frozen=True)
class DelaySearch:
    batch: Batch
    guess: Indices
    shooting: Shooting
    workers: Workers
    budget: float

    @property
    def longest(self) -> int:
        """All rivals skip this many samples, so that they are scored on the same ones."""
        return int(self.guess.max()) + 2

    def best(self) -> Indices:
        leader = min(self._first_rivals(), key=lambda rival: rival.charge)
        iterations = int(np.clip(self.budget / 12 / leader.trial.cost, 4, 15))
        tried = {tuple(leader.delays)}
        for _ in range(4 + len(self.guess)):
            fresh = sorted(self._neighbours(leader.delays) - tried)
            tried.update(fresh)
            options = [leader.delays, *map(np.array, fresh)]
            move = partial(_moved, self.batch, self.longest, leader, iterations)
            rivals = self.workers.map(move, options)
            leader = min(rivals, key=lambda rival: rival.charge)
            if leader is rivals[0] or not leader.delays.any():
                break
        # While a strong nonlinearity is still unexplained, a faint first effect cannot be seen. More
        # states can make up for a delay that is too short, but nothing for one that is too long.
        if UNEXPLAINED < leader.trial.error < 0.7 * leader.start.best.error:
            return np.maximum(leader.delays - 1, np.minimum(leader.delays, 1))
        return leader.delays

    def _first_rivals(self) -> list[_Rival]:
        """A few orders at the guess and, if that is long, at half of it and at none."""
        guess, outputs, rivals = self.guess, self.batch.y.shape[1], []
        shorter = [(guess + 1) // 2, np.minimum(guess, 1)] if guess.max() > 3 else []
        sizes = {"highest": min(3 * outputs + 3, 10), "skip": self.longest}
        for delays in np.unique([guess, *shorter], axis=0):
            start = search_orders(
                self.batch, delays, self.shooting, self.workers, self.budget / 4, **sizes
            )
            likely = sorted(n for n in start.fits if outputs <= n <= 2 * outputs + 1)[-3:]
            fit = partial(_fitted, start, self.budget / 12)
            rivals += self.workers.map(fit, sorted({start.order, *likely}))
        return rivals

    def _neighbours(self, delays: Indices) -> set[tuple[int, ...]]:
        """Only all inputs together go from a delay of one sample to a direct effect."""
        steps = np.vstack([np.eye(len(delays), dtype=np.int64), np.ones_like(delays)])
        moves = np.vstack([delays - steps, delays + steps])
        return {tuple(x) for x in moves if (x.min() > 0 or not x.any()) and x.max() <= self.longest}


def _small_model(start: LinearStart, order: int) -> Trial:
    return around(start, order, {"state_net": 4, "readout_net": 2}).draw(np.random.default_rng(0))


def _fitted(start: LinearStart, budget: float, order: int) -> _Rival:
    trial = _small_model(start, order)
    return _Rival(
        start.delays, trial.improved(int(np.clip(budget / trial.cost, 6, 25)), METHOD), start
    )


def _moved(batch: Batch, skip: int, rival: _Rival, iterations: int, delays: Indices) -> _Rival:
    """The same model, trained further with other delays."""
    diagram, start = rival.trial.diagram, rival.start
    if (delays == 0).any():
        weights = dict(diagram.weights)
        weights["readout_net.W1"] = np.pad(weights["readout_net.W1"], [(0, 0), (0, len(delays))])
        direct = _small_model(replace(start, delays=delays), diagram.nstates)
        diagram = direct.diagram.with_weights(weights)
    data = start.shooting.cut(shifted(batch, lags_of(delays), skip))
    return _Rival(
        delays, Trial(diagram, rival.trial.states, data).improved(iterations, METHOD), start
    )

"""The delays of a state-space model, by BIC."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from nncontrol.arrays import Indices
from nncontrol.identification.linear import LinearStart, OrderSearch
from nncontrol.identification.prediction_error import EVIDENCE
from nncontrol.identification.state_space import with_direct_term
from nncontrol.identification.trial import Method, Trial
from nncontrol.models.dead_time import lags_of

# How far beyond its first guess a delay may go. All rivals leave out the samples that this needs.
REACH = 3
# Rivals for the delay get at most this order, and this many iterations.
HIGHEST_ORDER, MOST_ITERATIONS = 10, 15
# A small network that errs by more than this share of the spread has much left to explain, and one
# that errs by less than this share of the linear model's error shows that to be a nonlinearity.
UNEXPLAINED, NONLINEAR = 0.2, 0.7
Enlarger = Callable[[LinearStart], list[Trial]]


class Leader(NamedTuple):
    """The best delays so far, a fit with them, and the linear models behind that."""

    delays: Indices
    trial: Trial
    start: LinearStart


def guess_or_none(search: OrderSearch, guess: Indices, enlarged: Enlarger | None = None) -> Leader:
    """A process model that does not suit the plant can have any dead time, so none is tried too."""
    rivals, shorter = list[Leader](), [np.minimum(guess, 1)] * bool(guess.max() > 2)
    for delays in [guess, *shorter]:
        start = search.run(delays, int(delays.max()) + REACH, _highest(search))
        trials = enlarged(start) if enlarged else [start.best]
        iterations = int(np.clip(search.budget / 3 / trials[-1].cost, 6, 2 * MOST_ITERATIONS))
        rivals += [
            Leader(delays, t, start) for t in search.workers.improve(trials, iterations, Method())
        ]
    return min(rivals, key=lambda rival: _score(rival.delays, rival.trial))


def _highest(search: OrderSearch) -> int:
    return min(3 * search.batch.y.shape[1] + 3, HIGHEST_ORDER)


def search_delays(
    search: OrderSearch, guess: Indices, direct: bool, enlarged: Enlarger | None = None
) -> Indices:
    """From the better of the guess and no dead time, a sample at a time while BIC falls.

    Args:
        direct: Whether a delay of 0 is allowed.
        enlarged: Gives small networks around the linear models, by which delays are then judged.
            In a linear model's error, a nonlinearity drowns the effect of one sample.
    """
    first, leader, start = guess_or_none(search, guess, enlarged)
    delays, skip = first, int(first.max()) + REACH
    iterations = int(np.clip(search.budget / 6 / leader.cost, 4, MOST_ITERATIONS))
    tried = {tuple(delays)}
    while delays.any() and (fresh := sorted(_neighbours(delays, skip, direct) - tried)):
        tried.update(fresh)
        options = [delays, *map(np.array, fresh)]
        trials = search.workers.map(partial(_moved, search, skip, leader, iterations), options)
        # The leader is trained as much as its rivals, or they would win by that alone.
        if not (best := int(np.argmin([*map(_score, options, trials)]))):
            break
        delays, leader = options[best], trials[best]
    # Where the order is too low, a longer delay only stands in for the states that are missing.
    if start.order >= _highest(search) - 1:
        delays = np.minimum(delays, first)
    # While a strong nonlinearity is still unexplained, a faint first effect cannot be seen. More
    # states can make up for a delay that is too short, but nothing for one that is too long.
    if enlarged and UNEXPLAINED < leader.error < NONLINEAR * start.best.error:
        return np.maximum(delays - 1, np.minimum(delays, 1))
    return delays


def _score(delays: Indices, trial: Trial) -> float:
    """BIC, with a prior for short delays: in a tie, a state can stand in for a sample of delay."""
    return trial.bic + EVIDENCE * np.abs(delays - 1).sum() / trial.estimate.measured.sum()


def _neighbours(delays: Indices, most: int, direct: bool) -> set[tuple[int, ...]]:
    """Only all inputs together go to a direct effect, from any short delay."""
    steps = np.vstack([np.eye(len(delays), dtype=np.int64), np.ones_like(delays)])
    moves = np.vstack([delays - steps, delays + steps, delays * (delays.max() > REACH)])
    return {
        tuple(x) for x in moves if (x.min() > 0 or (direct and not x.any())) and x.max() <= most
    }


def _moved(search: OrderSearch, skip: int, trial: Trial, iterations: int, delays: Indices) -> Trial:
    """The same model, trained further with other delays."""
    diagram = trial.diagram if delays.all() else with_direct_term(trial.diagram)
    batch = search.criterion.rows(search.batch, lags_of(delays), skip)
    return replace(trial, diagram=diagram, batch=batch, settled=False).improved(iterations)

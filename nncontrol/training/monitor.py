"""The one training loop: it runs an optimizer, keeps the best point and decides when to stop."""

from collections.abc import Callable
from dataclasses import dataclass, field
from time import perf_counter

import numpy as np

from nncontrol.arrays import Array
from nncontrol.diagrams import simulation
from nncontrol.training.objective import Objective
from nncontrol.training.optimizers.optimizer import DIVERGED, Optimizer

COMPLETE, INTERRUPTED = "ran all iterations", "interrupted"


class _Stop(Exception):
    pass


@dataclass
class History:
    """The loss, the validation score and the clock after each iteration, and the best and last points."""

    best: Array
    last: Array
    best_iteration: int = 0
    best_score: float = np.inf
    losses: list[float] = field(default_factory=list)
    scores: list[float] = field(default_factory=list)
    seconds: list[float] = field(default_factory=list)
    status: str = ""

    @property
    def diverged(self) -> bool:
        overflowed = bool(self.losses) and not self.losses[-1] < simulation.DIVERGED**2
        return overflowed or self.status.startswith(DIVERGED)


def optimize(
    objective: Objective,
    optimizer: Optimizer,
    iterations: int,
    score: Callable[[Array, float], float] = lambda point, loss: loss,
    patience: float = np.inf,
    watch: Callable[[Array, History], bool | None] = lambda point, history: None,
) -> History:
    """Minimise, keeping the point of lowest `score`.

    It stops after `patience` iterations without a lower score, when `watch` returns True, or at
    Ctrl-C.
    """
    history, began = History(objective.start, objective.start), perf_counter()

    def report(point: Array, loss: float) -> None:
        iteration, scored = len(history.losses), score(point, loss)
        if scored < history.best_score:
            history.best, history.best_iteration, history.best_score = point, iteration, scored
        history.last = point
        history.losses.append(loss)
        history.scores.append(scored)
        history.seconds.append(perf_counter() - began)
        if iteration and watch(point, history):
            raise _Stop("stopped by the callback")
        if iteration - history.best_iteration >= patience:
            raise _Stop("the validation loss stopped falling")

    try:
        with np.errstate(all="ignore"):
            report(objective.start, objective.value(objective.start))
            history.status = optimizer.minimize(objective, iterations, report) or COMPLETE
    except _Stop as reason:
        history.status = str(reason)
    except KeyboardInterrupt:
        history.status = INTERRUPTED
    if history.diverged and history.status == COMPLETE:
        history.status = f"{DIVERGED} with the last weights; take smaller steps"
    return history

"""Training at every sample: a `Learner` is run over the records."""

from abc import abstractmethod
from functools import partial
from typing import Any

import numpy as np

from nncontrol.arrays import Array, Indices
from nncontrol.diagrams.diagram import Diagram
from nncontrol.diagrams.simulation import advanced
from nncontrol.engines.forward import ForwardEngine
from nncontrol.training.learner import learner_of
from nncontrol.training.learning import Evidence, Learning, Space
from nncontrol.training.objective import Objective
from nncontrol.training.optimizers.optimizer import DIVERGED, Optimizer, Report

# With more to remember, an update takes so long that calling it from Python costs nothing extra.
LARGEST_MEMORY = 100_000


class OnlineOptimizer(Optimizer):
    """Updates the weights at every sample, in `train` and in a `Learner` alike.

    A subclass defines `update`, and `initial` if it remembers anything.
    """

    needs_jacobians = True
    # How many records give a sample to each update.
    streams = 1
    # What to do if it diverges.
    cure = "take smaller steps"

    @property
    def online(self) -> bool:
        return True

    def first_point(self, space: Space) -> Array:
        return space.start

    def initial(self, space: Space) -> list[Array]:
        """What it remembers between samples, at the start."""
        return []

    @abstractmethod
    def update(self, memory: list[Any], now: Evidence, space: Space) -> tuple[Any, list[Any]]:
        """What to add to the point, and the new memory. It is written in NumPy calls, and compiled."""

    def rates(self, objective: Objective, iteration: int, iterations: int) -> Array:
        """The factor on the step at each sample of one pass."""
        return np.ones(objective.problem.batch.samples)

    def minimize(self, objective: Objective, iterations: int, report: Report) -> str:
        learning = _learning(self, objective, iterations)
        memory, problem = learning.initial(), objective.problem
        is_small = self.streams == 1 and sum(part.size for part in memory) <= LARGEST_MEMORY
        if is_small and isinstance(problem.engine, ForwardEngine):
            learner = learner_of(problem.diagram, problem.engine, learning, objective.coordinates)
            one_pass = partial(_compiled_pass, *learner)
        else:
            one_pass = partial(self.swept_pass, learning)
        for iteration in range(iterations):
            rates = self.rates(objective, iteration, iterations)
            objective.online_losses.clear()
            memory = one_pass(objective, memory, rates)
            if not np.isfinite(memory[0]).all():
                return f"{DIVERGED}; {self.cure}"
            report(memory[0], objective.value(memory[0]))
        return ""

    def swept_pass(
        self, learning: Learning, objective: Objective, memory: list[Array], rates: Array
    ) -> list[Array]:
        """The same pass from Python, for an engine that keeps a tape or for several streams."""
        for sweeps, rate in zip(objective.streams(memory[0], self.streams), rates, strict=False):
            target = np.vstack([sweep.target[sweep.position] for sweep in sweeps])
            stored = objective.stored(memory[0])
            y, rows = zip(*(sweep.jacobian(stored, 1) for sweep in sweeps), strict=True)
            scaled = objective.coordinates.by_point(np.hstack(rows)[0, :, : len(memory[0])])
            last = not sweeps[0].remaining
            objective.meet(np.vstack(y), target)
            memory = learning.step(memory, np.vstack(y), scaled, target, rate, last)
            if not np.isfinite(memory[0]).all():
                break
        return memory


def _learning(optimizer: OnlineOptimizer, objective: Objective, passes: int) -> Learning:
    problem, bounds = objective.problem, (objective.lower, objective.upper)
    samples, weights = problem.batch.samples, problem.diagram.weights
    prior, noise = objective.prior.or_none() if objective.noise else None, objective.noise
    space = Space(objective.start, *bounds, objective.decay, samples, weights, prior, noise, passes)
    return Learning(optimizer, space, problem.cost)


def _compiled_pass(
    learner: Diagram, order: Indices, objective: Objective, memory: list[Array], rates: Array
) -> list[Array]:
    """Each record starts the diagram and its sensitivities afresh, and the memory goes on."""
    batch, x = objective.problem.batch, learner.x0.copy()
    last = np.isin(np.arange(batch.samples), batch.spans[:, 1] - 1)
    emphasis = np.broadcast_to(objective.problem.cost.weights, batch.y.shape)
    signals = np.column_stack([batch.u, batch.y, rates, last, emphasis])
    flat = np.concatenate([part.ravel() for part in memory])
    for span, x0 in zip(batch.spans, objective.problem.states, strict=True):
        x[: len(x0)], x[-len(flat) :] = x0, flat[order]
        final, y = advanced(learner, signals, x, span, batch.y.shape[1])
        flat[order] = final[-len(flat) :]
        objective.meet(y, batch.y[slice(*span)])
    parts = np.split(flat, np.cumsum([part.size for part in memory])[:-1])
    return [new.reshape(old.shape) for new, old in zip(parts, memory, strict=True)]

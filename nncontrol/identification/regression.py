"""Any diagram as the dynamics of a prediction-error fit, differentiated by its engine."""

from __future__ import annotations

import copy
from collections.abc import Iterator

import numpy as np

from nncontrol.arrays import Array
from nncontrol.identification.prediction_error import Regression
from nncontrol.training.coordinates import Coordinates
from nncontrol.training.objective import Objective


class DiagramRegression(Regression):
    """It has the objective's coordinates, bounds, weight decay and priors."""

    counted = 0

    def __init__(self, objective: Objective) -> None:
        self.objective, self.spans, self.shared = (
            objective,
            objective.problem.batch.spans,
            objective.shared,
        )
        self.start, self.lower, self.upper = objective.start, objective.lower, objective.upper

    def at(self, point: Array) -> DiagramRegression:
        moved = copy.copy(self)
        moved.start = point
        return moved

    def prior(self) -> tuple[Array, Array]:
        mean, precision = self.objective.prior
        total = precision + self.objective.decay
        return mean * precision / np.where(total > 0, total, 1), total

    def errors(self, point: Array) -> Array:
        problem = self.objective.at(point)
        y = problem.outputs()
        return np.where(np.isfinite(y), y, np.inf) - problem.batch.y

    def jacobians(self, point: Array, span: int) -> Iterator[Array]:
        problem, split = self.objective.at(point), self.shared
        signals, x0 = problem.batch.record(span), problem.states[span]
        sweep = problem.engine.sweep(problem.diagram, *signals, x0, problem.cost)
        coordinates = Coordinates._make(x[:split] for x in self.objective.coordinates)
        for _, _, jacobian in problem.jacobians(sweep):
            jacobian[..., :split] = coordinates.by_point(jacobian[..., :split])
            yield jacobian if self.objective.fit_states else jacobian[..., :split]

"""Where the model rests, as a piecewise linear function of its outputs that a controller can carry."""

from typing import Any

import numpy as np

from nncontrol.controllers.task import ControlProblem


class RestMap:
    def __init__(self, task: ControlProblem) -> None:
        self.task, y = task, np.array([point.y for point in task.points])
        pieces = max(2, len(y) // task.outputs**2 - 2)
        knots = np.linspace(y.min(axis=0), y.max(axis=0), pieces)
        knots[[0, -1]] += 0.2 * np.ptp(y, axis=0) * [[-1], [1]]
        features = np.array([_features(row, knots) for row in y])
        wanted = np.array([np.append(point.x, point.u[task.manipulated]) for point in task.points])
        ridge = 1e-5 * np.eye(features.shape[1])
        fit = np.linalg.solve(features.T @ features + ridge, features.T @ wanted)
        self.parameters = {"rest_fit": fit, "knots": knots}

    def __call__(self, y: Any, p: Any) -> list[Any]:
        """The state, and the manipulated input that balances it."""
        return np.split(_features(y, p.knots) @ p.rest_fit, [self.task.core.nstates])


def _features(y: Any, knots: Any) -> Any:
    return np.append(1, np.clip(y, knots[:-1], knots[1:]) - knots[:-1])

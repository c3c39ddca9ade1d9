"""Extended Kalman training: the weights are the state of a filter."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from nncontrol.arrays import Array, Indices, count, positive
from nncontrol.diagrams.parameters import Weights
from nncontrol.kalman import kalman_update
from nncontrol.training.objective import Objective
from nncontrol.training.optimizers.optimizer import Optimizer, Report


@dataclass(frozen=True)
class ExtendedKalman(Optimizer):
    """Updates the weights at every sample, and often needs only a few passes over the records.

    On a model that is linear in its weights it is recursive least squares.

    Args:
        covariance: The initial variance of each weight, in units of its scale.
        noise: The variance of the output error.
        drift: The variance added to each weight at every update.
        forgetting: Old samples fade by this factor at every update.
        decoupled: Keep correlations only among the weights of one unit, which is far cheaper on
            a large network (Puskorius and Feldkamp).
        streams: Take one sample from each of this many records into one update (Feldkamp and
            Puskorius), so that the latest record does not overwrite the others.
    """

    covariance: float = 1.0
    noise: float = 1.0
    drift: float = 0.0
    forgetting: float = 1.0
    decoupled: bool = False
    streams: int = 1
    needs_jacobians = True

    def __post_init__(self) -> None:
        positive(self.covariance, "covariance")
        positive(self.noise, "noise")
        count(self.streams, "streams")
        if not (0 < self.forgetting <= 1 and self.drift >= 0):
            raise ValueError("forgetting must be above 0 and at most 1, and drift not negative")

    @property
    def online(self) -> bool:
        return True

    def update(self, covariance: Any, rows: Any, error: Any) -> tuple[Any, Any]:
        """The change of the weights, and their new covariance. It runs on arrays and on symbols."""
        change, covariance, _ = kalman_update(covariance / self.forgetting, rows, self.noise, error)
        return change, covariance + self.drift * np.eye(
            covariance.shape[-1]
        ) if self.drift else covariance

    def minimize(self, objective: Objective, iterations: int, report: Report) -> str:
        problem, point = objective.problem, objective.start
        if self.streams > len(problem.states):
            raise ValueError(
                f"{self.streams} streams need as many records, but there are {len(problem.states)}; "
                "cut the record into stretches, as in [record[:500], record[500:]]"
            )
        groups = _units(problem.diagram.weights) if self.decoupled else np.arange(len(point))[None]
        used = groups >= 0
        # Weight decay is a prior belief that the weights are zero.
        precision = 1 / self.covariance + objective.decay / self.noise
        point = point / (self.covariance * precision)
        covariance = np.eye(groups.shape[1]) / precision[groups][:, None]
        loss, emphasis = problem.cost
        for _ in range(iterations):
            for sweeps in objective.streams(point, self.streams):
                target = np.vstack([sweep.target[sweep.position] for sweep in sweeps])
                stored = objective.stored(point)
                y, rows = map(
                    np.concatenate,
                    zip(*(sweep.jacobian(stored, 1) for sweep in sweeps), strict=True),
                )
                error, firmness = loss.linearised(y, target, emphasis)
                if not np.isfinite(error.sum() + rows.sum()):
                    return "the run diverged; lower the covariance"
                root = np.sqrt(firmness)
                rows = (rows[..., : len(point)] * root[..., None]).reshape(
                    error.size, -1
                ) * objective.scale
                grouped: Array = (rows[:, groups] * used).swapaxes(0, 1)
                change, covariance = self.update(covariance, grouped, (error * root).ravel())
                point = point.copy()
                point[groups[used]] += change[used]
                point = np.clip(point, objective.lower, objective.upper)
            report(point, objective.value(point))
        return ""


def _units(weights: Weights) -> Indices:
    """A row of parameter positions for each unit, padded with -1.

    A unit is one row of a matrix, together with its element of a vector that follows it.
    """
    units: dict[tuple[str, int], list[int]] = {}
    position, layer, height = 0, "", 0
    for name, parameter in weights.parameters.items():
        shape = parameter.value.shape
        if shape != (height,):
            layer, height = name, shape[0] if len(shape) == 2 else 0
        for index in np.argwhere(parameter.trainable):
            units.setdefault((layer, index[0] if height else 0), []).append(position)
            position += 1
    widest = max(map(len, units.values()))
    return np.array([unit + [-1] * (widest - len(unit)) for unit in units.values()])

"""Extended Kalman training: the weights are the state of a filter."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from nncontrol.arrays import Array, Indices, check_size, count, positive
from nncontrol.diagrams.parameters import Weights
from nncontrol.engines.losses import mean_errors
from nncontrol.kalman import kalman_update
from nncontrol.training.objective import Objective
from nncontrol.training.online import Learn, can_compile, compiled_pass
from nncontrol.training.optimizers.optimizer import DIVERGED, Optimizer, Report

MOST_COVARIANCES = 25_000_000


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
        if self.drift:
            covariance = covariance + self.drift * np.eye(covariance.shape[-1])
        return change, covariance

    def minimize(self, objective: Objective, iterations: int, report: Report) -> str:
        problem, point = objective.problem, objective.start
        if self.streams > len(problem.states):
            raise ValueError(
                f"{self.streams} streams need as many records, but there are {len(problem.states)}; "
                "cut the record into stretches, as in [record[:500], record[500:]]"
            )
        groups = _units(problem.diagram.weights) if self.decoupled else np.arange(len(point))[None]
        cure = "use decoupled=True, or nc.Adam(window=1)"
        check_size(groups.size * groups.shape[1], "covariances", MOST_COVARIANCES, cure)
        # Weight decay is a prior belief that the weights are zero.
        precision = 1 / self.covariance + objective.decay / self.noise
        covariance = np.eye(groups.shape[1]) / precision[groups][:, None]
        memory = [point / (self.covariance * precision), covariance]
        learn = self._learner(objective, groups)
        for _ in range(iterations):
            usual = mean_errors(objective.at(memory[0]).outputs(), problem.batch.y)
            if self.streams == 1 and can_compile(objective, memory):
                cues = np.broadcast_to(usual, problem.batch.y.shape)
                memory = compiled_pass(objective, learn, memory, cues)
            else:
                memory = self._pass(objective, learn, memory, usual)
            if not np.isfinite(memory[0]).all():
                return f"{DIVERGED}; lower the covariance"
            report(memory[0], objective.value(memory[0]))
        return ""

    def _learner(self, objective: Objective, groups: Indices) -> Learn:
        (loss, emphasis), used = objective.problem.cost, groups >= 0
        places = np.flatnonzero(used)[np.argsort(groups[used])]

        def learn(memory: Any, y: Any, rows: Any, target: Any, usual: Any) -> list[Any]:
            point, covariance = memory
            error, firmness = loss.linearised(y, target, emphasis, usual)
            root = np.sqrt(firmness).ravel()
            grouped = np.swapaxes((rows * root[:, None])[:, groups] * used, 0, 1)
            change, covariance = self.update(covariance, grouped, error.ravel() * root)
            moved = point + change.ravel()[places]
            return [np.clip(moved, objective.lower, objective.upper), covariance]

        return learn

    def _pass(
        self, objective: Objective, learn: Learn, memory: list[Array], usual: Array
    ) -> list[Array]:
        for sweeps in objective.streams(memory[0], self.streams):
            target = np.vstack([sweep.target[sweep.position] for sweep in sweeps])
            stored = objective.stored(memory[0])
            y, rows = zip(*(sweep.jacobian(stored, 1) for sweep in sweeps), strict=True)
            scaled = objective.coordinates.by_point(np.hstack(rows)[0, :, : len(memory[0])])
            memory = learn(memory, np.vstack(y), scaled, target, usual)
            if not np.isfinite(memory[0]).all():
                break
        return memory


def _units(weights: Weights) -> Indices:
    """A row of parameter positions for each unit, padded with -1.

    A unit is one row of a matrix, together with its element of a vector that follows it, unless
    only one of the two is a network's.
    """
    units: dict[tuple[str, int], list[int]] = {}
    position, layer, height = 0, "", -1
    for name, parameter in weights.parameters.items():
        shape = parameter.value.shape
        if shape != (height,) or bool(parameter.decay) != bool(weights.parameters[layer].decay):
            layer, height = name, shape[0] if len(shape) == 2 else -1
        for index in np.argwhere(parameter.trainable):
            units.setdefault((layer, index[0] if height > 0 else 0), []).append(position)
            position += 1
    widest = max(map(len, units.values()))
    return np.array([unit + [-1] * (widest - len(unit)) for unit in units.values()])

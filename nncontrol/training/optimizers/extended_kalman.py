"""Extended Kalman training: the weights are the state of a filter."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from nncontrol.arrays import Array, Indices, check_size, count, positive
from nncontrol.kalman import kalman_update, rank_one_updates
from nncontrol.training.learning import Evidence, Space
from nncontrol.training.objective import Objective
from nncontrol.training.online import OnlineOptimizer
from nncontrol.training.optimizers.optimizer import Report

MOST_COVARIANCES = 25_000_000


@dataclass(frozen=True)
class ExtendedKalman(OnlineOptimizer):
    """Updates the weights at every sample, and often needs only a few passes over the records.

    On a model that is linear in its weights it is recursive least squares.

    Args:
        covariance: The initial variance of each weight, in units of its scale. A `Parameter` with
            a prior starts from that prior's mean and variance instead.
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
    cure = "lower the covariance"

    def __post_init__(self) -> None:
        positive(self.covariance, "covariance")
        positive(self.noise, "noise")
        count(self.streams, "streams")
        if not (0 < self.forgetting <= 1 and self.drift >= 0):
            raise ValueError("forgetting must be above 0 and at most 1, and drift not negative")

    def _groups(self, space: Space) -> Indices:
        return space.units if self.decoupled else np.arange(len(space.start))[None]

    def _belief(self, space: Space) -> tuple[Array, Array]:
        """The first mean and precision. Weight decay is a belief that the weights are zero."""
        mean, precision = space.start, np.full(len(space.start), 1 / self.covariance)
        if prior := space.prior:
            # The filter counts each sample once in every pass, and as if it had the filter's noise.
            factor = space.passes * (space.noise or self.noise) / self.noise
            mean = np.where(prior.precision > 0, prior.mean, mean)
            precision = np.where(prior.precision > 0, factor * prior.precision, precision)
        total = precision + space.decay / self.noise
        return mean * (precision / total), total

    def first_point(self, space: Space) -> Array:
        return np.clip(self._belief(space)[0], space.lower, space.upper)

    def initial(self, space: Space) -> list[Array]:
        groups, cure = self._groups(space), "use decoupled=True, or nc.Adam(window=1)"
        check_size(groups.size * groups.shape[1], "covariances", MOST_COVARIANCES, cure)
        return [np.eye(groups.shape[1]) / self._belief(space)[1][groups][:, None]]

    def update(self, memory: list[Any], now: Evidence, space: Space) -> tuple[Any, list[Any]]:
        used = (groups := self._groups(space)) >= 0
        rows = np.swapaxes(now.rows[:, groups] * used, 0, 1)
        faded = memory[0] / self.forgetting
        update = kalman_update if isinstance(faded, np.ndarray) else rank_one_updates
        change, covariance, *_ = update(faded, rows, self.noise, now.error)
        if self.drift:
            covariance = covariance + self.drift * np.eye(covariance.shape[-1])
        return change.ravel()[np.flatnonzero(used)[np.argsort(groups[used])]], [covariance]

    def minimize(self, objective: Objective, iterations: int, report: Report) -> str:
        if self.streams > (records := len(objective.problem.states)):
            raise ValueError(
                f"{self.streams} streams need as many records, but there are {records}; "
                "cut the record into stretches, as in [record[:500], record[500:]]"
            )
        return super().minimize(objective, iterations, report)

"""What is minimised. Losses are written in NumPy calls, so they run on arrays and compile."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from nncontrol.arrays import Array, positive


class Loss:
    """The squared error, e^2 / 2, and the base of other losses.

    A subclass defines `value` in NumPy calls, and its derivatives follow from that.
    """

    def value(self, y: Any, target: Any) -> Any:
        """The loss on each output at one sample."""
        return 0.5 * (y - target) ** 2

    def firmness(self, y: Any, target: Any) -> Any:
        """A built-in loss's slope over its error, which second-order optimizers take as its curvature."""
        return 1.0

    def total(self, y: Any, target: Any, weights: Any) -> Any:
        """The weighted loss of each output, and zero where its target is missing."""
        return np.where(target == target, weights * self.value(y, target), 0)

    def linearised(self, y: Any, target: Any, weights: Any, usual: Any = None) -> tuple[Any, Any]:
        """The error and the weight of a squared loss with the same slope, both zero where the target
        is missing. `usual` is each output's usual size of error, by default that of these rows."""
        seen = target == target
        return np.where(seen, y - target, 0), np.where(seen, weights * self.firmness(y, target), 0)

    def slope(self, y: Any, target: Any, weights: Any) -> Any:
        return np.where(target == target, weights * self.firmness(y, target) * (y - target), 0)


@dataclass(frozen=True)
class Huber(Loss):
    """Squared for errors within `threshold` and linear beyond, so that outliers count for little."""

    threshold: float = 1.0

    def __post_init__(self) -> None:
        positive(self.threshold, "threshold")

    def value(self, y: Any, target: Any) -> Any:
        size = abs(y - target)
        inner = np.minimum(size, self.threshold)
        return inner * (size - 0.5 * inner)

    def firmness(self, y: Any, target: Any) -> Any:
        return self.threshold / np.maximum(abs(y - target), self.threshold)


@dataclass(frozen=True)
class CrossEntropy(Loss):
    """For outputs that are probabilities (a logistic output layer), with targets from 0 to 1."""

    def value(self, y: Any, target: Any) -> Any:
        y = _probability(y)
        return -(target * np.log(y) + (1 - target) * np.log(1 - y))

    def firmness(self, y: Any, target: Any) -> Any:
        y = _probability(y)
        return 1 / (y * (1 - y))


def _probability(y: Any) -> Any:
    return np.clip(y, 1e-15, 1 - 1e-15)


def mean_errors(y: Array, target: Array) -> Array:
    """Each output's mean absolute error over the rows in which it is measured."""
    return np.nansum(abs(y - target), axis=0) / np.maximum((target == target).sum(axis=0), 1)


LOSSES = {"squared": Loss(), "huber": Huber(), "cross_entropy": CrossEntropy()}


class Cost(NamedTuple):
    """A loss, and the weight of each output in it."""

    loss: Loss
    weights: Array

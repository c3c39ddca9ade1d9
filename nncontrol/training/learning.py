"""One step of online learning: from a sample's outputs and their Jacobian to new weights."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Protocol, runtime_checkable

import numpy as np

from nncontrol.arrays import Array, Indices
from nncontrol.diagrams.parameters import Weights
from nncontrol.engines.losses import Cost
from nncontrol.graph.symbols import Symbol, elementwise
from nncontrol.training.priors import Prior

# The usual size of an error, which a loss with a kink needs, is a mean over this many samples.
ERRORS_COUNTED = 100


@dataclass(frozen=True)
class Space:
    """Where an online optimizer works. A point is the trainable weights, each in its own scale.

    Attributes:
        start: The first point.
        lower: Its bounds.
        upper: Likewise.
        decay: The loss on `samples` samples includes decay * point^2 / 2.
        weights: The diagram's, which tell their shapes.
        prior: That of the parameters, if any has one.
        noise: The loss on `samples` samples includes this times -log prior. It is None in a run
            without an end, where the optimizer has to judge the noise.
        passes: How many times each sample comes.
    """

    start: Array
    lower: Array
    upper: Array
    decay: Array
    samples: int
    weights: Weights
    prior: Prior | None = None
    noise: float | None = None
    passes: int = 1

    @cached_property
    def is_bounded(self) -> bool:
        return bool(np.isfinite([self.lower, self.upper]).any())

    @cached_property
    def units(self) -> Indices:
        """A row of parameter positions for each unit, padded with -1.

        A unit is one row of a matrix, together with its element of a vector that follows it, unless
        only one of the two is a network's.
        """
        weights = self.weights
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


class Evidence(NamedTuple):
    """What one sample tells an online optimizer, in arrays or in symbols.

    Attributes:
        point: Where it is now.
        slopes: The gradient of the sample's loss, which is `error @ rows`.
        rows: d output / d point, each weighted by the root of the loss's curvature.
        error: Each output less its target, weighted likewise. It is 0 if the target is missing.
        last: Whether a record ends here.
    """

    point: Any
    slopes: Any
    rows: Any
    error: Any
    last: Any


@runtime_checkable
class Rule(Protocol):
    """What a learner needs of an optimizer: see `OnlineOptimizer`."""

    def first_point(self, space: Space) -> Array: ...

    def initial(self, space: Space) -> list[Array]: ...

    def update(self, memory: list[Any], now: Evidence, space: Space) -> tuple[Any, list[Any]]: ...


class Learning(NamedTuple):
    """An optimizer at work on a loss. Its memory is the point, the usual size of each error, and
    then the optimizer's own. The point keeps its bounds, and stays `within` a distance of its start."""

    rule: Rule
    space: Space
    cost: Cost
    within: float = np.inf

    def initial(self) -> list[Array]:
        own = [np.asarray(part, float) for part in self.rule.initial(self.space)]
        return [self.rule.first_point(self.space), np.zeros(len(self.cost.weights)), *own]

    def step(
        self, memory: list[Any], y: Any, rows: Any, target: Any, rate: Any = 1, last: Any = 0
    ) -> list[Any]:
        """The next memory. `y` and `target` may have a row for each of several records."""
        (point, usual, *_), (loss, emphasis) = memory, self.cost
        size = np.where(target == target, abs(y - target), usual).reshape(-1, len(usual)).mean(0)
        usual = np.where(usual > 0, usual + (size - usual) / ERRORS_COUNTED, size)
        error, curvature = loss.linearised(y, target, emphasis, usual)
        root, slopes = np.sqrt(curvature).ravel(), loss.slope(y, target, emphasis).ravel() @ rows
        now = Evidence(point, slopes, rows * root[:, None], error.ravel() * root, last)
        return self.moved([point, usual, *memory[2:]], now, rate)

    def moved(self, memory: list[Any], now: Evidence, rate: Any) -> list[Any]:
        """`rate` multiplies the optimizer's step, and at 0 the sample is passed over."""
        change, own = self.rule.update(memory[2:], now, self.space)
        point = now.point + rate * change
        if self.within < np.inf:
            away = point - self.space.start
            point = self.space.start + away / np.maximum(np.sqrt(away @ away) / self.within, 1)
        if self.space.is_bounded:
            point = np.clip(point, self.space.lower, self.space.upper)
        return either(rate != 0, [point, memory[1], *own], memory)


def either(test: Any, chosen: list[Any], otherwise: list[Any]) -> list[Any]:
    """One of two lists of arrays, by a test that may be a signal."""
    if isinstance(test, Symbol):
        return [elementwise("select", test, *pair) for pair in zip(chosen, otherwise, strict=True)]
    return chosen if test else otherwise

"""What an optimizer can ask of any gradient method."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Hashable
from dataclasses import dataclass, field
from functools import lru_cache
from typing import ClassVar, Generic, NamedTuple, TypeVar

import numpy as np

from nncontrol.arrays import Array
from nncontrol.diagrams.batch import Batch
from nncontrol.diagrams.diagram import Diagram
from nncontrol.diagrams.sampling import sampled_for
from nncontrol.diagrams.simulation import free_run
from nncontrol.diagrams.structure import Structure
from nncontrol.engines.losses import Cost
from nncontrol.graph.dependence import dependence, reached_by

T = TypeVar("T")


class Gradient(NamedTuple):
    """A loss, and its derivatives by the trainable weights and by each record's initial state."""

    loss: float
    weights: Array
    states: Array


class Sweep(ABC):
    """One pass through one record. Each call takes the next `count` samples.

    `weights` is a diagram's `weights.stored`. It may change between calls, which is what
    training sample by sample does.
    """

    def __init__(self, structure: Structure, u: Array, target: Array, x0: Array, cost: Cost):
        self.structure, self.u, self.target, self.x, self.cost = structure, u, target, x0, cost
        self.position = 0

    @property
    def remaining(self) -> int:
        return len(self.u) - self.position

    def advance(self, count: int) -> tuple[int, int]:
        start, self.position = self.position, min(self.position + count, len(self.u))
        return start, self.position

    @abstractmethod
    def gradient(self, weights: Array, count: int) -> Gradient:
        """The loss on these samples, and its gradient."""

    @abstractmethod
    def jacobian(self, weights: Array, count: int) -> tuple[Array, Array]:
        """The outputs, and their derivatives: (samples, outputs, trainable weights + states)."""


class Engine(ABC):
    """A way of differentiating a run."""

    exact: ClassVar[bool] = True
    # Whether Jacobians cost about as much as a gradient for each output.
    suits_jacobians: ClassVar[bool] = True

    @abstractmethod
    def sweep(self, diagram: Diagram, u: Array, target: Array, x0: Array, cost: Cost) -> Sweep: ...

    def prepared(self, diagram: Diagram, batch: Batch) -> Diagram:
        """The discrete diagram that this engine works on."""
        return sampled_for(diagram, batch)

    def outputs(self, diagram: Diagram, batch: Batch, states: Array) -> Array:
        """The outputs whose errors this engine differentiates, span after span."""
        return free_run(diagram, batch.u, states, batch.spans).y

    def gradient(self, diagram: Diagram, batch: Batch, states: Array, cost: Cost) -> Gradient:
        """The loss over whole records, each from its row of `states`, and its gradient."""
        parts = []
        for index, x0 in enumerate(states):
            sweep = self.sweep(diagram, *batch.record(index), x0, cost)
            parts.append(sweep.gradient(diagram.weights.stored, sweep.remaining))
        return combined(parts)

    def stored(self, diagram: Diagram, samples: int, cost: Cost) -> float:
        """How many numbers the method has to keep for a record this long, besides the state and the
        gradient. Buffers that only save time do not count. NaN if it is not known."""
        return np.nan

    def __str__(self) -> str:
        return type(self).__name__

    def reach(self) -> int | None:
        """Through how many steps of the state a gradient passes, if not through all."""
        return None

    def starved(self, diagram: Diagram) -> list[str]:
        """The parameters that affect the output, and that this engine gives no gradient."""
        if (steps := self.reach()) is None:
            return []
        names = list(diagram.weights)
        # A frozen block's zeros, such as those of a pure delay, close paths too.
        frozen = np.delete(diagram.weights.stored, diagram.weights.free).tobytes()
        key = Keyed((diagram.structure, frozen), diagram)
        return [names[index] for index in _out_of_reach(key, steps)]


def combined(parts: list[Gradient]) -> Gradient:
    losses, weights, states = zip(*parts, strict=True)
    return Gradient(sum(losses), np.sum(weights, axis=0), np.vstack(states))


@dataclass(frozen=True)
class Keyed(Generic[T]):
    """A cached function's argument, of which the cache sees only the key."""

    key: Hashable
    value: T = field(compare=False)


@lru_cache(maxsize=32)
def _out_of_reach(keyed: Keyed[Diagram], steps: int) -> list[int]:
    structure = keyed.value.structure
    step = structure.step(keyed.value.weights.values())
    transition = dependence(step.following, step.x)
    into_state = reached_by(step.following, step.trained)
    reached = near = reached_by(step.y, step.trained).any(axis=0)
    visible = dependence(step.y, step.x).any(axis=0)
    for delays in range(1, step.x.size + 1):
        reached = reached | visible @ into_state
        near = reached if delays <= steps else near
        visible = visible | visible @ transition
    return [structure.trained[index] for index in np.flatnonzero(reached & ~near)]

"""A diagram, its records, a loss and an engine, checked and ready to be differentiated."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterator
from typing import NamedTuple, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from nncontrol.arrays import Array, check_kind, vector
from nncontrol.diagrams.batch import Batch
from nncontrol.diagrams.diagram import Diagram
from nncontrol.diagrams.simulation import check_bounded
from nncontrol.diagrams.systems import Block, as_diagram
from nncontrol.engines.engine import Engine, Gradient, Sweep, combined
from nncontrol.engines.losses import Cost, CrossEntropy, Loss
from nncontrol.engines.traced_losses import differentiable
from nncontrol.records.record import Records
from nncontrol.training.parallel import in_threads

T = TypeVar("T")
# Records are shared out in groups that depend on the work alone, so that sums, and their
# rounding, are the same on any number of cores.
WORK_PER_GROUP = 10_000_000
MOST_GROUPS = 16
NUMBERS_PER_JACOBIAN = 200_000


class Problem(NamedTuple):
    """`diagram` is in discrete time, and `states` has a row for each record to start from."""

    diagram: Diagram
    batch: Batch
    states: Array
    engine: Engine
    cost: Cost

    @classmethod
    def of(
        cls,
        block: Block,
        records: Records,
        engine: Engine,
        loss: str | Loss = "squared",
        output_weights: ArrayLike = 1.0,
    ) -> Problem:
        diagram = as_diagram(block)
        return cls.on(diagram, Batch.of(diagram, records), engine, loss, output_weights)

    @classmethod
    def on(
        cls,
        diagram: Diagram,
        batch: Batch,
        engine: Engine,
        loss: str | Loss = "squared",
        output_weights: ArrayLike = 1.0,
    ) -> Problem:
        check_kind(engine, Engine, "engine", "one such as nc.BPTT() or nc.RTRL()")
        loss = differentiable(loss, diagram.noutputs)
        if isinstance(loss, CrossEntropy) and (np.abs(batch.y - 0.5) > 0.5).any():
            raise ValueError(
                "cross-entropy needs targets from 0 to 1; rescale the record's outputs"
            )
        weights = vector(output_weights, diagram.noutputs, "output_weights")
        if weights.min() < 0:
            raise ValueError(f"output_weights must not be negative, but they are {weights}")
        diagram = engine.prepared(diagram, batch)
        if starved := engine.starved(diagram):
            warnings.warn(
                f"{engine} gives no gradient to {', '.join(starved)}, which reach the output only "
                "through more delays than it follows; use BPTT, RTRL or a greater depth",
                stacklevel=4,
            )
        return cls(
            diagram,
            batch,
            diagram.x0[None].repeat(len(batch.spans), 0),
            engine,
            Cost(loss, weights),
        )

    def map(self, function: Callable[[Problem], T], weight: int = 1) -> list[T]:
        """Apply a function, which costs `weight` simulations, to groups of the records."""
        records = len(self.states)
        if records == 1:
            return [function(self)]
        work = weight * self.batch.samples * (self.diagram.weights.stored.size + 100)
        groups = min(records, MOST_GROUPS, work // WORK_PER_GROUP)
        if groups < 2:
            return [function(self)]
        parts = [
            self._replace(
                batch=self.batch._replace(spans=self.batch.spans[own]), states=self.states[own]
            )
            for own in np.array_split(np.arange(records), groups)
        ]
        return in_threads(function, parts)

    def outputs(self) -> Array:
        parts = self.map(lambda part: part.engine.outputs(part.diagram, part.batch, part.states))
        return parts[0] if len(parts) == 1 else np.vstack(parts)

    def loss_of(self, y: Array, target: Array | None = None) -> float:
        """The loss of these outputs, or infinity if the run diverged."""
        with np.errstate(all="ignore"):
            total = self.cost.loss.total(
                y, self.batch.y if target is None else target, self.cost.weights
            ).sum()
        return float(total) if np.isfinite(total) else np.inf

    def gradient(self) -> Gradient:
        parts = self.map(
            lambda part: part.engine.gradient(part.diagram, part.batch, part.states, part.cost), 2
        )
        return parts[0] if len(parts) == 1 else combined(parts)

    def sweeps(self) -> Iterator[Sweep]:
        for index, x0 in enumerate(self.states):
            yield self.engine.sweep(self.diagram, *self.batch.record(index), x0, self.cost)

    def jacobians(self, sweep: Sweep) -> Iterator[tuple[Array, Array, Array]]:
        """Targets, outputs and Jacobians along a sweep, in pieces that stay in the cache."""
        row = self.diagram.noutputs * (len(self.diagram.weights.free) + self.diagram.nstates)
        # Whole blocks, so that a truncated engine's windows do not depend on the size of a piece.
        block = min(getattr(sweep, "stride", 1), 256)
        count = -(-max(64, NUMBERS_PER_JACOBIAN // max(row, 1)) // block) * block
        while sweep.remaining:
            target = sweep.target[sweep.position : sweep.position + count]
            yield target, *sweep.jacobian(self.diagram.weights.stored, count)

    def check_bounded(self) -> None:
        """Raise at the first sample at which a record's run diverges."""
        y = self.outputs()
        for index, (start, stop) in enumerate(self.batch.spans):
            which = f" on record {index}" * (len(self.states) > 1)
            check_bounded(self.diagram.name + which, y[start:stop])

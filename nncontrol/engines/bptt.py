"""Backpropagation through time (Werbos)."""

from dataclasses import dataclass

import numpy as np

from nncontrol.arrays import Array, positive
from nncontrol.diagrams.batch import Batch
from nncontrol.diagrams.diagram import Diagram
from nncontrol.engines.abreast import abreast
from nncontrol.engines.engine import Engine, Gradient, Sweep, combined
from nncontrol.engines.losses import Cost
from nncontrol.engines.tape import TapeLoops, tape_loops
from nncontrol.engines.truncated import WindowSweep

# Each row of a Jacobian, and each online update, takes its own pass back to the first sample.
LONGEST_SWEEP = 5_000


@dataclass(frozen=True)
class BPTT(Engine):
    """Records the run, then plays it backward through the dual. The cheapest exact gradient.

    A run whose tape would not fit in `megabytes` is cut at checkpoints and each stretch is
    recorded again when its turn comes, for the price of one more forward run. For Jacobians or
    online training prefer `RTRL`, `DynamicBackprop` or `TruncatedBPTT`.
    """

    megabytes: float = 16.0
    suits_jacobians = False

    def __post_init__(self) -> None:
        positive(self.megabytes, "megabytes")

    def gradient(self, diagram: Diagram, batch: Batch, states: Array, cost: Cost) -> Gradient:
        return abreast(self._gradient, diagram, batch, states, cost)

    def _gradient(self, diagram: Diagram, batch: Batch, states: Array, cost: Cost) -> Gradient:
        loops = tape_loops(diagram.structure, cost.loss, False)
        room = self._room(loops)
        if batch.samples <= room:
            return _there_and_back(loops, diagram, batch, states, 0, cost)
        if len(states) == 1:
            return _checkpointed(loops, diagram, batch, states, cost, room)
        halves = slice(len(states) // 2), slice(len(states) // 2, None)
        parts = ((batch._replace(spans=batch.spans[half]), states[half]) for half in halves)
        return combined([self._gradient(diagram, *part, cost) for part in parts])

    def _room(self, loops: TapeLoops) -> int:
        """The samples that fit on the tape."""
        return max(1, int(self.megabytes * 1e6 / 8 / max(loops.width, 1)))

    def stored(self, diagram: Diagram, samples: int, cost: Cost) -> float:
        loops = tape_loops(diagram.structure, cost.loss, False)
        room = self._room(loops)
        return min(samples, room) * loops.width + (samples - 1) // room * diagram.nstates

    def sweep(self, diagram: Diagram, u: Array, target: Array, x0: Array, cost: Cost) -> Sweep:
        if len(u) > LONGEST_SWEEP:
            raise ValueError(
                "for Jacobians and online updates BPTT goes back to the start from every sample, "
                f"which is too slow on {len(u):,} samples (the limit is {LONGEST_SWEEP:,}); use "
                "RTRL, DynamicBackprop or TruncatedBPTT, or train in batch with LBFGS or Adam"
            )
        return WindowSweep(len(u), len(u), diagram.structure, u, target, x0, cost)


def _there_and_back(
    loops: TapeLoops,
    diagram: Diagram,
    batch: Batch,
    states: Array,
    costate: Array | int,
    cost: Cost,
) -> Gradient:
    fixed = {"weights": diagram.weights.stored, "emphasis": cost.weights}
    there = loops.forward(batch.spans, u=batch.u, target=batch.y, x=states, **fixed)
    # The records of a batch follow one another, and so do their tapes.
    back = loops.backward(
        batch.spans - batch.spans[0, 0], tape=there["tape"], costate=costate, **fixed
    )
    return Gradient(
        there["loss"].sum(), back["by_weights"][0, diagram.structure.picks], back["costate"]
    )


def _checkpointed(
    loops: TapeLoops, diagram: Diagram, batch: Batch, x0: Array, cost: Cost, room: int
) -> Gradient:
    first, last = batch.spans[0]
    stretches = [np.array([[start, min(start + room, last)]]) for start in range(first, last, room)]
    given = {
        "weights": diagram.weights.stored,
        "emphasis": cost.weights,
        "u": batch.u,
        "target": batch.y,
    }
    checkpoints = [x0]
    for span in stretches[:-1]:
        checkpoints.append(loops.forward(span, x=checkpoints[-1], **given)["x"])
    total = Gradient(0.0, np.zeros(len(diagram.structure.picks)), np.zeros_like(x0))
    for span, x in zip(reversed(stretches), reversed(checkpoints), strict=True):
        part = _there_and_back(loops, diagram, batch._replace(spans=span), x, total.states, cost)
        total = Gradient(total.loss + part.loss, total.weights + part.weights, part.states)
    return total

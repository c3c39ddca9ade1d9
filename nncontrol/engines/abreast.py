"""Running several records of one length abreast.

One record's steps wait on each other, which leaves most of the processor idle. Interleaving a few
records fills it, and each weight that is loaded then serves them all.
"""

from collections.abc import Callable

import numpy as np

from nncontrol.arrays import Array
from nncontrol.backends.native.loop import compiled
from nncontrol.diagrams.batch import Batch
from nncontrol.diagrams.diagram import Diagram
from nncontrol.diagrams.structure import Structure
from nncontrol.diagrams.wiring import Wiring
from nncontrol.engines.engine import Gradient, combined
from nncontrol.engines.losses import Cost
from nncontrol.graph.graph import Graph
from nncontrol.graph.stacking import stacked
from nncontrol.graph.symbols import symbol

LANES = 4
Differentiate = Callable[[Diagram, Batch, Array, Cost], Gradient]


def abreast(
    gradient: Differentiate, diagram: Diagram, batch: Batch, states: Array, cost: Cost
) -> Gradient:
    """`gradient` on the batch, with records taken `LANES` at a time if they are equally long."""
    groups = len(states) // LANES
    first, length = batch.spans[0, 0], batch.spans[0, 1] - batch.spans[0, 0]
    if groups < 2 or (batch.spans[:, 1] - batch.spans[:, 0] != length).any():
        return gradient(diagram, batch, states, cost)
    used = groups * LANES

    def interleaved(rows: Array) -> Array:
        own = rows[first : first + used * length].reshape(groups, LANES, length, rows.shape[1])
        return own.swapaxes(1, 2).reshape(groups * length, LANES * rows.shape[1])

    wide = gradient(
        diagram.replace(structure=_widened(diagram.structure)),
        Batch(interleaved(batch.u), interleaved(batch.y), batch.spans[:groups] - first, batch.dt),
        states[:used].reshape(groups, LANES * diagram.nstates),
        Cost(cost.loss, np.concatenate([cost.weights] * LANES)),
    )
    wide = wide._replace(states=wide.states.reshape(used, diagram.nstates))
    if used == len(states):
        return wide
    return combined(
        [wide, gradient(diagram, batch._replace(spans=batch.spans[used:]), states[used:], cost)]
    )


@compiled
def _widened(structure: Structure) -> Structure:
    x, u, *weights = structure.graph.symbols()
    wide = [symbol(LANES * signal.size) for signal in (x, u)]
    stacks = {one: many.reshape(LANES, one.size) for one, many in zip((x, u), wide, strict=True)}
    results = [rows.ravel() for rows in stacked(structure.graph(x, u, *weights), stacks)]
    return Structure(
        Wiring.of_block("abreast", Graph.of([*wide, *weights], results)), structure.masks
    )

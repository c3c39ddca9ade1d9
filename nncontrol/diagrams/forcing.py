"""Teacher forcing: feeding a diagram measured outputs in place of its own."""

from functools import cache
from typing import Any

import numpy as np

from nncontrol.arrays import Array
from nncontrol.diagrams.diagram import Diagram
from nncontrol.diagrams.wiring import Part, Wiring


def teacher_forced(diagram: Diagram) -> Diagram:
    """The same diagram with the inputs that `forcing_inputs` makes.

    Blocks that read an output get share * measured + (1 - share) * output instead.
    """
    wiring, m = diagram.wiring, diagram.noutputs
    if not any(set(part.sources) & set(wiring.outputs) for part in wiring.parts):
        raise ValueError(
            f"teacher forcing needs outputs that are wired back into blocks, and {diagram.name!r} "
            "has none; build it with nc.feedback or nc.connect"
        )
    ninputs = wiring.ninputs + 2 * m
    blended = ninputs + len(wiring.drivers)

    def moved(wire: int) -> int:
        return wire if wire < wiring.ninputs else wire + 2 * m

    def source(wire: int) -> int:
        return blended + wiring.outputs.index(wire) if wire in wiring.outputs else moved(wire)

    outputs = tuple(map(moved, wiring.outputs))
    parts = [part._replace(sources=tuple(map(source, part.sources))) for part in wiring.parts]
    parts.append(
        Part("teacher", _blend(m).structure.graph, (), (*outputs, *range(wiring.ninputs, ninputs)))
    )
    forced = Wiring(ninputs, tuple(parts), outputs)
    return Diagram.from_wiring(
        diagram.name,
        forced,
        diagram.weights,
        diagram.dt,
        diagram.x0,
        free_states=diagram.free_states,
    ).replace(clocks=diagram.clocks)


def forcing_inputs(u: Array, y: Array, share: float) -> Array:
    """Rows of inputs, measured outputs and their shares. A missing output has no share."""
    return np.hstack([u, np.nan_to_num(y), share * np.isfinite(y)])


@cache
def _blend(width: int) -> Diagram:
    def step(x: Any, u: Any, p: Any) -> tuple[Any, Any]:
        own, measured, share = u.reshape(3, width)
        return x, share * measured + (1 - share) * own

    return Diagram("teacher", step, inputs=3 * width)

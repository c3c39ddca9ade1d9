"""Dynamic backpropagation (Narendra and Parthasarathy)."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from nncontrol.diagrams.structure import Step, Structure
from nncontrol.diagrams.wiring import Part, Wire, Wiring, bundle
from nncontrol.engines.forward import ForwardEngine, Recursion
from nncontrol.graph.dual import jacobians
from nncontrol.graph.symbols import Symbol, substitute, symbol, zeros


@dataclass(frozen=True)
class DynamicBackprop(ForwardEngine):
    """Sends sensitivities along the diagram's own wires, through each block's own Jacobians.

    A network emits N_v s + N_w, and a dynamic block filters s through a linearised copy of itself.
    The diagram's state matrix is never formed, a delay line only shifts, and no wire carries
    columns for weights that cannot reach it. It gives RTRL's numbers, and is the faster of the two
    when networks meet at narrow wires or delay lines are long.
    """

    def recursion(self, structure: Structure, step: Step) -> Recursion:
        wiring, total = structure.wiring, Recursion([], [], [], [])
        arguments, _ = wiring.evaluate(step.x, step.u, step.weights)
        blocks = [_linearised(*pair, step) for pair in zip(wiring.parts, arguments, strict=True)]
        for index in [*structure.trained, None]:
            _follow(
                wiring, blocks, index, (step.x if index is None else step.stored[index]).size, total
            )
        return total


class _Slopes(NamedTuple):
    """The Jacobians of a block's next state, or of its output."""

    by_state: Symbol
    by_input: Symbol
    by_weight: dict[int, Symbol]

    def apply(self, state: Symbol, inputs: Sequence[Wire], weight: int | None) -> Symbol:
        """An input without a wire has no sensitivity, and is left out of the product."""
        direct = 0 if weight is None else self.by_weight.get(weight, 0)
        live = [index for index, wire in enumerate(inputs) if wire]
        rows = bundle([inputs[index] for index in live], state.shape[1])
        return _times(self.by_state, state) + _times(self.by_input[:, live], rows) + direct


def _linearised(part: Part, arguments: list[Symbol], step: Step) -> list[_Slopes]:
    # Differentiating by fresh symbols keeps out the paths that run through other blocks.
    x, u = (symbol(argument.size) for argument in arguments[:2])
    at = {x: arguments[0], u: arguments[1]}
    own = [step.stored[index] for index in part.weights]
    slopes = [
        substitute(jacobians(result, [x, u, *own]), at)
        for result in part.graph(x, u, *arguments[2:])
    ]
    return [_Slopes(a, b, dict(zip(part.weights, rest, strict=True))) for a, b, *rest in slopes]


def _follow(
    wiring: Wiring,
    blocks: Sequence[list[_Slopes]],
    weight: int | None,
    columns: int,
    total: Recursion,
) -> None:
    """Add to `total` the sensitivities by one weight or, for None, by the initial state."""
    sizes = [states.stop - states.start for states in wiring.states]
    sources = [
        weight in part.weights or (weight is None and n > 0)
        for part, n in zip(wiring.parts, sizes, strict=True)
    ]
    reached = _reached(wiring, {index for index, source in enumerate(sources) if source})
    states = [(symbol if index in reached else zeros)(n, columns) for index, n in enumerate(sizes)]
    wires: dict[int, Wire] = {}

    def respond(index: int, slopes: _Slopes) -> Symbol:
        inputs = [wires.get(wire) for wire in wiring.parts[index].sources]
        return slopes.apply(states[index], inputs, weight)

    for index, ready in wiring.schedule:
        if index in reached:
            outputs = respond(index, blocks[index][1])
            wires.update({wire: (outputs, wiring.drivers[wire][1]) for wire in ready})
    for index in sorted(reached):
        total.memory.append(states[index])
        total.initial.append(
            np.eye(sizes[index], columns, wiring.states[index].start) * (weight is None)
        )
        total.following.append(respond(index, blocks[index][0]))
    total.outputs.append(bundle([wires.get(wire) for wire in wiring.outputs], columns))


def _reached(wiring: Wiring, parts: set[int]) -> set[int]:
    """These parts, and all that lie downstream of them."""
    while True:
        driven = {wire for index in parts for wire in wiring.wires[index]}
        readers = {i for i, part in enumerate(wiring.parts) if driven.intersection(part.sources)}
        if readers <= parts:
            return parts
        parts = parts | readers


def _times(matrix: Symbol, rows: Symbol) -> Any:
    """matrix @ rows, which for a delay line's matrix of ones and zeros only picks rows."""
    picking = matrix.op == "constant" and np.isin(matrix.data, (0, 1)).all()
    if picking and (matrix.data.sum(axis=1) <= 1).all():
        picks = [(rows, int(row.argmax())) if row.any() else None for row in matrix.data]
        return bundle(picks, rows.shape[1])
    return matrix @ rows

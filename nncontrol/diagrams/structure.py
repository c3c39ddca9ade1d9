"""All that compiled code depends on: a diagram without its numbers."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from nncontrol.arrays import Array, Indices
from nncontrol.diagrams.parameters import is_stored_transposed, storage_places
from nncontrol.diagrams.wiring import Wiring
from nncontrol.graph.symbols import Symbol, concatenate, symbol


class Step(NamedTuple):
    """One step of a diagram, on symbols.

    `stored` lie side by side in `diagram.weights.stored`, and `weights` are the same in the shapes
    that the equations use. `trained` are the stored ones that hold a trainable number.
    """

    x: Symbol
    u: Symbol
    stored: list[Symbol]
    weights: list[Symbol]
    trained: list[Symbol]
    following: Symbol
    y: Symbol


class Structure:
    """The key under which machine code is kept, and the source of the symbols that it is built on."""

    def __init__(self, wiring: Wiring, masks: Sequence[np.ndarray]) -> None:
        """`masks` say which elements of each weight are trained."""
        self.wiring, self.graph, self.masks = wiring, wiring.graph, masks
        self.trained = [index for index, mask in enumerate(masks) if mask.any()]
        self._free = [storage_places(masks[i].shape)[masks[i]] for i in self.trained]
        starts = np.cumsum([0] + [masks[i].size for i in self.trained])
        # Picks `diagram.parameters` out of the trained weights, laid side by side.
        self.picks: Indices = np.concatenate(
            [np.empty(0, np.int64), *map(np.add, starts, self._free)]
        )
        self._key = repr((*wiring.links, [m.tobytes() for m in masks]))

    def stored_symbols(self) -> tuple[list[Symbol], list[Symbol]]:
        """New symbols for the weights as stored, and the same as the equations see them."""
        shapes = self.graph.input_shapes[2:]
        flipped = [is_stored_transposed(shape) for shape in shapes]
        stored = [
            symbol(*(s[::-1] if flip else s)) for s, flip in zip(shapes, flipped, strict=True)
        ]
        return stored, [w.T if flip else w for w, flip in zip(stored, flipped, strict=True)]

    def step(self, values: Iterable[Array] | None = None) -> Step:
        """Given the weights' `values`, the frozen ones are constants, so that their zeros close paths."""
        x, u = (symbol(*shape) for shape in self.graph.input_shapes[:2])
        stored, weights = self.stored_symbols()
        trained = [stored[index] for index in self.trained]
        known = zip(weights, self.masks, weights if values is None else values, strict=True)
        used = (w if mask.any() else value for w, mask, value in known)
        return Step(x, u, stored, weights, trained, *self.graph(x, u, *used))

    def in_parameter_order(self, blocks: Sequence[Symbol]) -> Symbol:
        """Join one block of columns for each trained weight, and a last one for the state."""
        picked = [block[:, free] for block, free in zip(blocks[:-1], self._free, strict=True)]
        return concatenate([*picked, blocks[-1]], axis=1)

    def __hash__(self) -> int:
        return hash(self._key)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Structure) and self._key == other._key

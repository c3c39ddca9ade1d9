"""A controller's state, as one vector and by name."""

import math
from itertools import accumulate
from typing import Any, NamedTuple

from nncontrol.controllers.law import Memory
from nncontrol.graph.symbols import concatenate, lift


class Layout(NamedTuple):
    """Where each named part of a controller's state is."""

    shapes: dict[str, tuple[int, ...]]

    @property
    def size(self) -> int:
        return sum(map(math.prod, self.shapes.values()))

    @property
    def places(self) -> dict[str, slice]:
        ends = list(accumulate(map(math.prod, self.shapes.values()), initial=0))
        return dict(zip(self.shapes, map(slice, ends, ends[1:]), strict=False))

    def unpack(self, state: Any) -> Memory:
        return {
            name: state[place].reshape(self.shapes[name]) for name, place in self.places.items()
        }

    def pack(self, memory: Memory) -> Any:
        return concatenate(lift(memory[name]).ravel() for name in self.shapes)

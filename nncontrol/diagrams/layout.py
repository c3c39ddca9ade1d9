"""Named arrays, side by side in one vector: a block's state, or its inputs."""

import math
from collections.abc import Mapping
from itertools import accumulate
from typing import Any, NamedTuple

from nncontrol.arrays import check_kind, count
from nncontrol.graph.symbols import concatenate, lift, zeros

Shapes = Mapping[str, int | tuple[int, ...]]


class Layout(NamedTuple):
    """Where each named part of a vector is."""

    shapes: dict[str, tuple[int, ...]]

    @classmethod
    def of(cls, shapes: Shapes, what: str) -> "Layout":
        """From shapes by name, in which n stands for (n,)."""
        check_kind(shapes, Mapping, what, "a dictionary of sizes or shapes by name")
        listed = {key: s if isinstance(s, tuple | list) else (s,) for key, s in shapes.items()}
        return cls(
            {key: tuple(count(n, f"{what}[{key!r}]", 0) for n in s) for key, s in listed.items()}
        )

    @property
    def sizes(self) -> dict[str, int]:
        return {name: math.prod(shape) for name, shape in self.shapes.items()}

    @property
    def size(self) -> int:
        return sum(self.sizes.values())

    @property
    def places(self) -> dict[str, slice]:
        ends = list(accumulate(self.sizes.values(), initial=0))
        return dict(zip(self.shapes, map(slice, ends, ends[1:]), strict=False))

    def unpack(self, vector: Any) -> dict[str, Any]:
        return {
            name: vector[place].reshape(self.shapes[name]) for name, place in self.places.items()
        }

    def pack(self, parts: Mapping[str, Any]) -> Any:
        return concatenate([zeros(0), *(lift(parts[name]).ravel() for name in self.shapes)])

"""A computation as plain data: it pickles, hashes, and can be replayed on new symbols."""

from __future__ import annotations

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from nncontrol.arrays import check_size
from nncontrol.graph.symbols import Shape, Symbol, TraceError, lift, ordered, rebuild, symbol

MOST_NODES = 200_000


class Node(NamedTuple):
    """One primitive. Its operands are the places of earlier nodes in the graph."""

    op: str
    operands: tuple[int, ...]
    shape: Shape
    data: Any


@dataclass(frozen=True, eq=False)
class Graph:
    """A function of arrays. Its inputs are its first nodes."""

    nodes: tuple[Node, ...]
    outputs: tuple[int, ...]

    @classmethod
    def of(cls, inputs: Sequence[Symbol], outputs: Sequence[Symbol]) -> Graph:
        """Record how `outputs` follow from `inputs`."""
        place = {x: index for index, x in enumerate(inputs)}
        for x in ordered(outputs):
            if x.op == "input" and x not in place:
                raise TraceError(
                    "an equation uses a signal left over from an earlier call; "
                    "keep memory in the block's state, not in a variable outside the function"
                )
            place.setdefault(x, len(place))
        cure = "write loops over elements as array operations"
        check_size(len(place), "operations in one step", MOST_NODES, cure)
        nodes = (Node(x.op, tuple(place[o] for o in x.operands), x.shape, x.data) for x in place)
        return cls(tuple(nodes), tuple(place[x] for x in outputs))

    @cached_property
    def input_shapes(self) -> list[Shape]:
        return [node.shape for node in self.nodes if node.op == "input"]

    @cached_property
    def output_shapes(self) -> list[Shape]:
        return [self.nodes[index].shape for index in self.outputs]

    def symbols(self) -> list[Symbol]:
        """A new symbol for each input."""
        return [symbol(*shape) for shape in self.input_shapes]

    def check_shapes(self, shapes: list[Shape]) -> None:
        if shapes != self.input_shapes:
            raise ValueError(f"the graph takes shapes {self.input_shapes}, not {shapes}")

    def __call__(self, *arguments: Any) -> list[Symbol]:
        values = [lift(argument) for argument in arguments]
        self.check_shapes([value.shape for value in values])
        for node in self.nodes[len(values) :]:
            values.append(rebuild(node.op, [values[i] for i in node.operands], node.data))
        return [values[index] for index in self.outputs]

    @cached_property
    def digest(self) -> bytes:
        digest = hashlib.blake2b(repr(self.outputs).encode())
        for *header, data in self.nodes:
            digest.update(repr(header).encode())
            digest.update(data.tobytes() if isinstance(data, np.ndarray) else repr(data).encode())
        return digest.digest()

    def __hash__(self) -> int:
        return hash(self.digest)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Graph) and self.digest == other.digest

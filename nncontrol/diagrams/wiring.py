"""Which block feeds which, and the order in which their outputs can be computed."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import accumulate, groupby, pairwise
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from nncontrol.diagrams.levels import OUTSIDE, End, Level, Member
from nncontrol.graph.dependence import Mask, dependence
from nncontrol.graph.graph import Graph
from nncontrol.graph.symbols import Symbol, concatenate, symbol, zeros
from nncontrol.records.channels import Names

if TYPE_CHECKING:
    from nncontrol.diagrams.diagram import Diagram

Wire = tuple[Symbol, int] | None
"""One row of a symbol, or nothing."""


class Part(NamedTuple):
    """One block: its graph, the diagram's weights that it uses, and the wire at each input.

    Its name is its path through the subsystems. The other fields are the block's own attributes.
    """

    name: str
    graph: Graph
    weights: tuple[int, ...]
    sources: tuple[int, ...]
    inputs: Names = ()
    outputs: Names = ()
    inner: Diagram | None = None
    learns: bool = False


@dataclass(frozen=True)
class Wiring:
    """Wires carry one number. The diagram's inputs come first, then each part's outputs.

    The engines see these flat parts. `level` groups them into subsystems, for people.
    """

    ninputs: int
    parts: tuple[Part, ...]
    outputs: tuple[int, ...]
    level: Level | None = None

    @classmethod
    def of_block(cls, name: str, graph: Graph, weights: Iterable[int] | None = None) -> Wiring:
        _, (inputs,), *shapes = graph.input_shapes
        used = tuple(range(len(shapes)) if weights is None else weights)
        part = Part(name, graph, used, tuple(range(inputs)))
        return cls(inputs, (part,), tuple(range(inputs, inputs + graph.output_shapes[1][0])))

    @classmethod
    def of_level(cls, level: Level, parts: Sequence[Part]) -> Wiring:
        """The parts, with the names and the wires that the level gives them."""
        flat = level.flat()
        starts = list(accumulate((len(m.signals) for m in flat.members), initial=level.ninputs))

        def wires(ends: Sequence[End]) -> tuple[int, ...]:
            return tuple(channel if i == OUTSIDE else starts[i] + channel for i, channel in ends)

        placed = (
            part._replace(name=member.name, sources=wires(member.sources))
            for part, member in zip(parts, flat.members, strict=True)
        )
        return cls(level.ninputs, tuple(placed), wires(flat.results), level)

    @property
    def is_block(self) -> bool:
        """Whether it is one block that was never wired."""
        return self.level is None and len(self.parts) == 1

    def flat_level(self) -> Level:
        """One level that holds all the parts."""

        def ends(wires: Sequence[int]) -> tuple[End, ...]:
            return tuple(self.drivers.get(wire, (OUTSIDE, wire)) for wire in wires)

        members = (
            Member(part.name, ends(part.sources), part.outputs or ("",) * len(wires))
            for part, wires in zip(self.parts, self.wires, strict=True)
        )
        return Level(self.ninputs, tuple(members), ends(self.outputs))

    @property
    def links(self) -> tuple[Any, ...]:
        """All that decides what it computes, and no name."""
        parts = [(part.graph.digest, part.weights, part.sources) for part in self.parts]
        return self.ninputs, parts, self.outputs

    @cached_property
    def wires(self) -> list[range]:
        """The wires that each part drives."""
        sizes = (part.graph.output_shapes[1][0] for part in self.parts)
        return [range(*ends) for ends in pairwise(accumulate(sizes, initial=self.ninputs))]

    @cached_property
    def states(self) -> list[slice]:
        """Each part's share of the diagram's state."""
        sizes = (part.graph.input_shapes[0][0] for part in self.parts)
        return [slice(*ends) for ends in pairwise(accumulate(sizes, initial=0))]

    @cached_property
    def drivers(self) -> dict[int, tuple[int, int]]:
        """The part and the output that drive each wire, the diagram's inputs aside."""
        return {w: (part, w - wires.start) for part, wires in enumerate(self.wires) for w in wires}

    @property
    def owners(self) -> dict[int, str]:
        """The part that each weight is named after: the first that uses it."""
        return {index: part.name for part in reversed(self.parts) for index in part.weights}

    def label(self, wire: int) -> str:
        index, port = self.drivers[wire]
        part = self.parts[index]
        if part.outputs:
            return f"{part.name}.{part.outputs[port]}"
        return part.name + f"[{port}]" * (len(self.wires[index]) > 1)

    def needs(self, wire: int) -> list[int]:
        """The wires whose present values this one depends on."""
        index, port = self.drivers[wire]
        part = self.parts[index]
        return [part.sources[i] for i in np.flatnonzero(feedthrough(part.graph)[port])]

    @cached_property
    def schedule(self) -> list[tuple[int, list[int]]]:
        """Parts with some of their outputs, in an order in which those can be computed."""
        known, schedule = set(range(self.ninputs)), list[tuple[int, list[int]]]()
        waiting = {wire: self.needs(wire) for wire in self.drivers}
        while waiting:
            ready: dict[int, list[int]] = {}
            for wire, needed in waiting.items():
                if known.issuperset(needed):
                    ready.setdefault(self.drivers[wire][0], []).append(wire)
                    known.add(wire)
            if not ready:
                raise ValueError(self._describe_loop(waiting))
            schedule += ready.items()
            waiting = {wire: needed for wire, needed in waiting.items() if wire not in known}
        return schedule

    def _describe_loop(self, waiting: dict[int, list[int]]) -> str:
        path = [next(iter(waiting))]
        while path[-1] not in path[:-1]:
            path.append(next(wire for wire in waiting[path[-1]] if wire in waiting))
        loop = [self.label(wire) for wire in reversed(path[path.index(path[-1]) :])]
        links = "".join(f"\n  {source} -> {target}" for source, target in pairwise(loop))
        return f"this loop has no delay:{links}\nput a Delay in it, or make a block strictly proper"

    def evaluate(
        self, x: Symbol, u: Symbol, weights: Sequence[Symbol]
    ) -> tuple[list[list[Symbol]], Symbol]:
        """The arguments of each part's graph, and the diagram's output."""
        values: dict[int, Wire] = {wire: (u, wire) for wire in range(self.ninputs)}

        def arguments(index: int) -> list[Symbol]:
            # An input that is not known yet does not matter to the outputs that are asked for.
            part = self.parts[index]
            inputs = bundle([values.get(wire) for wire in part.sources])
            return [x[self.states[index]], inputs, *(weights[i] for i in part.weights)]

        for index, wires in self.schedule:
            _, y = self.parts[index].graph(*arguments(index))
            values.update({wire: (y, self.drivers[wire][1]) for wire in wires})
        y = bundle([values[wire] for wire in self.outputs])
        return [arguments(index) for index in range(len(self.parts))], y

    @cached_property
    def graph(self) -> Graph:
        """The whole diagram as one step."""
        name, first, *_ = self.parts[0]
        if len(self.parts) == 1 and self.links == Wiring.of_block(name, first).links:
            return first
        shapes = {
            index: shape
            for part in self.parts
            for index, shape in zip(part.weights, part.graph.input_shapes[2:], strict=True)
        }
        x, u = symbol(self.states[-1].stop), symbol(self.ninputs)
        weights = [symbol(*shapes[index]) for index in range(len(shapes))]
        arguments, y = self.evaluate(x, u, weights)
        following = (
            part.graph(*given)[0] for part, given in zip(self.parts, arguments, strict=True)
        )
        return Graph.of([x, u, *weights], [concatenate(following), y])


def bundle(wires: Sequence[Wire], *row_shape: int) -> Symbol:
    """Stack wires, with zeros for the absent ones. Neighbours from one symbol stay together."""
    pieces = [zeros(0, *row_shape)]
    for _, run in groupby(wires, key=lambda wire: wire and id(wire[0])):
        members = list(run)
        if (first := members[0]) is None:
            pieces.append(zeros(len(members), *row_shape))
        else:
            pieces.append(first[0][[wire[1] for wire in members if wire]])
    return concatenate(pieces)


@lru_cache(maxsize=256)
def feedthrough(graph: Graph) -> Mask:
    """Which outputs (rows) depend on which inputs (columns) within one sample."""
    arguments = graph.symbols()
    return dependence(graph(*arguments)[1], arguments[1])

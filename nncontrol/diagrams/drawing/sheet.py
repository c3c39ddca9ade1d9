"""One placement of the blocks on a lattice: their sizes, their pins, and the routed wires."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from nncontrol.arrays import Array
from nncontrol.diagrams.drawing.picture import (
    Picture,
)
from nncontrol.diagrams.drawing.placement import Cell, Cells
from nncontrol.diagrams.drawing.routing import ACROSS, BEND, UPRIGHT, Lattice, Pin, Request
from nncontrol.diagrams.drawing.scene import Net, Reader, Scene
from nncontrol.diagrams.levels import OUTSIDE

# Costs, in steps: a pin for each step from the middle of its side, and an input that enters from
# above or below.
OFF_CENTRE, SIDEWAYS = 1.2, BEND
# Tracks that no wire takes are removed, so a step across one counts for this little.
SPARE = 0.25
# Above the main row a wire counts for this share more, so that feedback returns underneath.
OVERHEAD = 0.3
# The length of wire at a terminal.
LEAD = 1.5


class Shape(NamedTuple):
    """How many steps a block reaches from its centre, and the clear space that it keeps.

    Its edges are half a step further out. `inside` is centred on it.
    """

    half: int
    up: int
    down: int
    before: int
    after: int
    beside: int
    inside: Picture | None


class Sheet:
    """One placement on a roomy lattice, with its wires routed."""

    def __init__(self, scene: Scene, shapes: list[Shape], cells: Cells) -> None:
        self.scene, self.shapes, self.cells = scene, shapes, cells
        reaches = np.array([_reach(*pair) for pair in zip(shapes, cells, strict=True)])
        gap = 2 + min(len(scene.nets), 2 * math.isqrt(len(scene.nets)) + 2)
        (xs, across), (ys, upright) = (
            _lines([cell[axis] for cell in cells], reaches[:, axis], gap) for axis in (0, 1)
        )
        self.centres = np.transpose([xs, ys])
        self.taken = np.zeros((len(across), len(upright)), bool)
        for (x, y), ((left, right), (down, up)) in zip(self.centres, reaches, strict=True):
            self.taken[x - left : x + right + 1, y - down : y + up + 1] = True
        blocked = np.array([self.taken, self.taken])
        blocked[UPRIGHT, [0, -1]] = True
        self.main = ys[[cell.row for cell in cells].index(0)]
        overhead = 1 + OVERHEAD * (np.arange(len(upright)) > self.main + 1)
        lengths = np.array(np.broadcast_arrays(np.outer(across, overhead), upright))
        # Short nets go first, since they have the fewest good paths.
        self.nets = sorted(scene.nets, key=self._length)
        requests = [
            Request(self._source_pins(net), [self._reader_pins(r) for r in net.readers])
            for net in self.nets
        ]
        self.routes, self.cost = Lattice(blocked, lengths).routed(requests)

    def _length(self, net: Net) -> float:
        start = self.cells[net.source] if net.source != OUTSIDE else Cell(-1, 0)
        ends = [self.cells[r.node] for r in net.readers if r.node != OUTSIDE]
        lengths = (
            abs(end.column - start.column - start.heading) + abs(end.row) + abs(start.row)
            for end in ends
        )
        return max(lengths, default=abs(start.row))

    def _edge_pins(self, x: int, tip: float, channels: tuple[int, ...]) -> list[Pin]:
        """The first input and the first output keep to the main row if they can."""
        pull, rows = SPARE * (0 in channels), range(self.taken.shape[1])
        return [Pin((ACROSS, x, y), (tip, 0), pull * abs(y - self.main)) for y in rows]

    def inner_end(self, index: int, side: int, channels: tuple[int, ...]) -> Array | None:
        """Where a wire that runs on through a block's frame meets the one inside."""
        if not (self.scene.nodes[index].through and (inside := self.shapes[index].inside)):
            return None
        return (inside.outputs if side > 0 else inside.inputs).get(channels)

    def _side_pins(self, index: int, side: int, channels: tuple[int, ...]) -> list[Pin]:
        """At a block's output side (1) or its input side (-1)."""
        node, shape, (x, y) = self.scene.nodes[index], self.shapes[index], self.centres[index]
        way = side * self.cells[index].heading
        out = shape.half + (shape.after if side > 0 else shape.before) + 1
        edge = 0 if node.kind == "sum" else shape.half + 0.5
        offsets: range | list[int] = range(-shape.down, shape.up + 1)
        if (at := self.inner_end(index, side, channels)) is not None:
            edge, offsets = abs(at[0]), [round(at[1])]
        return [
            Pin((ACROSS, x + way * out, y + i), (way * (edge - out), 0), OFF_CENTRE * abs(i))
            for i in offsets
        ]

    def _source_pins(self, net: Net) -> list[Pin]:
        if net.source == OUTSIDE:
            return self._edge_pins(0, -LEAD, net.channels)
        return self._side_pins(net.source, 1, net.channels)

    def _reader_pins(self, reader: Reader) -> list[Pin]:
        if reader.node == OUTSIDE:
            return self._edge_pins(len(self.taken) - 1, LEAD, reader.channels)
        node, shape = self.scene.nodes[reader.node], self.shapes[reader.node]
        pins, is_sum = self._side_pins(reader.node, -1, reader.channels), node.kind == "sum"
        runs_on = self.inner_end(reader.node, -1, reader.channels) is not None
        if runs_on or (reader.label and not is_sum):
            return pins
        (x, y), half = self.centres[reader.node], max(shape.half - 1, 0)
        for way, reach in (1, shape.up), (-1, shape.down):
            out, tip = reach + shape.beside + 1, shape.beside + (1 if is_sum else 0.5)
            pins += [
                Pin(
                    (UPRIGHT, x + i, y + way * out),
                    (0, -way * tip),
                    SIDEWAYS * (not is_sum) + OFF_CENTRE * abs(i),
                )
                for i in range(-half, half + 1)
                # A learner's arrow takes the upper right and the lower left.
                if not (node.learns and i * way > 0)
            ]
        return pins


def _reach(shape: Shape, cell: Cell) -> list[list[int]]:
    """Of a block with its clear space: left and right, and down and up."""
    ends = [shape.half + shape.before, shape.half + shape.after][:: cell.heading]
    return [ends, [shape.down + shape.beside, shape.up + shape.beside]]


def _lines(places: list[float], reaches: np.ndarray, gap: int) -> tuple[list[int], Array]:
    """Along one axis, each block's centre, and the length of each step."""
    centres, steps = {}, [SPARE] * gap
    for place in sorted(set(places)):
        before, after = reaches[np.equal(places, place)].max(axis=0)
        centres[place] = len(steps) + before
        steps += [1.0] * (before + 1 + after) + [SPARE] * gap
    return [centres[place] for place in places], np.array(steps)

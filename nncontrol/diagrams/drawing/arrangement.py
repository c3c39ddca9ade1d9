"""From a scene to a picture: blocks are sized and placed, wires routed, and spare room removed."""

from __future__ import annotations

import math
from functools import cache

from nncontrol.diagrams.drawing.marking import Marking, Measure, room
from nncontrol.diagrams.drawing.picture import (
    Picture,
)
from nncontrol.diagrams.drawing.placement import Placement
from nncontrol.diagrams.drawing.scene import Scene
from nncontrol.diagrams.drawing.sheet import Shape, Sheet

# The placements that the search starts from. Routing one takes as long as its wires squared, so
# there are fewer once that product passes the effort.
MOST_PLACEMENTS, EFFORT = 12, 8000
# A column's usual width in steps, which is the unit of the placement's costs.
COLUMN = 10.0


def arranged(scene: Scene, measure: Measure, framed: bool = False) -> Picture:
    """In a frame that the wires run through, the terminals have no labels."""
    placement = Placement(scene)
    wires = sum(len(net.readers) for net in scene.nets)
    tries = max(1, min(MOST_PLACEMENTS, EFFORT // (wires + 1) ** 2))
    shapes = [_shape(scene, index, measure) for index in range(len(scene.nodes))]
    sheets = {cells: Sheet(scene, shapes, cells) for cells in placement.candidates(tries)}

    def cost(sheet: Sheet) -> float:
        return sheet.cost + COLUMN * placement.convention(sheet.cells)

    # The estimate is blind to crossings, so the search goes on by the cost of routed wires.
    neighbours = cache(placement.neighbours)
    for _ in range(2 * tries - 2):
        nearby = neighbours(min(sheets.values(), key=cost).cells)
        if cells := next((cells for cells in nearby if cells not in sheets), None):
            sheets[cells] = Sheet(scene, shapes, cells)
    return Marking(min(sheets.values(), key=cost), measure, framed).picture()


def _shape(scene: Scene, index: int, measure: Measure) -> Shape:
    node, given = scene.nodes[index], [net for net in scene.nets if net.source == index]
    taken = [reader for net in scene.nets for reader in net.readers if reader.node == index]
    after = max([1, *(math.ceil(room(net, measure) + 0.2) for net in given)])
    if node.kind == "sum":
        return Shape(0, 0, 0, 1, after, 1, None)
    before = max([1, *(math.ceil(measure(r.label, "signal") + 0.5) for r in taken)])
    half = max(2, math.ceil(measure(node.name, "block") / 2 + 0.2))
    up = down = max(1, max(len(taken), len(given)) // 2)
    if not node.inside:
        return Shape(half, up, down, before, after, 1 + node.learns, None)
    inside = arranged(node.inside, measure, node.through)
    (left, bottom), (right, top) = inside.corners
    half = max(half, math.ceil((right - left) / 2 + 0.3))
    # The frame's top line of room is for its name.
    up, down = max(up, math.ceil(top + 1.1)), max(down, math.ceil(0.2 - bottom))
    return Shape(half, up, down, before, after, 1, inside.moved([-(left + right) / 2, 0]))

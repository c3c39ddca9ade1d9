"""From a routed sheet to the marks of a picture: boxes, wires and labels."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from itertools import pairwise

import numpy as np
from numpy.typing import ArrayLike

from nncontrol.arrays import Array
from nncontrol.diagrams.drawing.picture import (
    SUM_RADIUS,
    Box,
    Diagonal,
    Label,
    Mark,
    Picture,
    Slash,
    Stroke,
)
from nncontrol.diagrams.drawing.routing import Pin, Route
from nncontrol.diagrams.drawing.scene import Net, Node, Reader
from nncontrol.diagrams.drawing.sheet import LEAD, Sheet
from nncontrol.diagrams.levels import OUTSIDE

Measure = Callable[[str, str], float]
"""The width of a text in a role."""
Point = tuple[int, int]

# The height of a line of text, and the room for a vector's slash.
LINE, SLASH = 0.8, 0.9
# How far a learner's arrow stands out above and below its block.
OVERHANG = 1.5


def _caption(net: Net) -> str:
    """A signal is named at its source, unless it runs straight to a terminal that names it."""
    at_terminal = any(
        r.node == OUTSIDE and r.label == net.name and (len(net.readers) == 1 or 0 in r.channels)
        for r in net.readers
    )
    return "" if at_terminal or net.source == OUTSIDE else net.name


def room(net: Net, measure: Measure) -> float:
    """The length of wire that its caption and its width take."""
    width = len(net.channels)
    return measure(_caption(net), "signal") + (width > 1) * (SLASH + measure(str(width), "note"))


class Marking:
    """The marks of a routed sheet, without the rows and columns that hold nothing."""

    def __init__(self, sheet: Sheet, measure: Measure, framed: bool) -> None:
        self.sheet, self.measure, self.framed = sheet, measure, framed
        kept = [np.asarray(sheet.taken.any(axis=axis)) for axis in (1, 0)]
        for route in sheet.routes:
            for layer, x, y in route.sites:
                kept[1 - layer][(x, y)[1 - layer]] = True
            for pin in [route.source, *route.readers.values()]:
                kept[0][pin.site[1]] = kept[1][pin.site[2]] = True
        self.maps = [np.cumsum(lines, dtype=float) for lines in kept]
        self.maps[1] -= self.maps[1][sheet.main]

    def _at(self, point: ArrayLike) -> Array:
        x, y = np.asarray(point)
        return np.array([self.maps[0][x], self.maps[1][y]])

    def _tip(self, pin: Pin) -> Array:
        return self._at(pin.site[1:]) + pin.tip

    def _label(self, text: str, role: str, at: ArrayLike, way: float = 0) -> Iterator[Label]:
        """Centred on a point, or running from it to the right (1) or the left (-1)."""
        half = np.array([self.measure(text, role), LINE]) / 2
        if text:
            yield Label(np.add(at, [way * half[0], 0]) + np.array([-half, half]), text, role)

    def picture(self) -> Picture:
        picture = Picture([], {}, {})
        for index, node in enumerate(self.sheet.scene.nodes):
            picture.marks.extend(self._block(index, node))
        for net, route in zip(self.sheet.nets, self.sheet.routes, strict=True):
            tips = {i: self._tip(pin) for i, pin in route.readers.items()}
            start = self._tip(route.source)
            if net.source == OUTSIDE:
                start[0] -= max(room(net, self.measure) + 0.5 - LEAD, 0)
                picture.inputs[net.channels] = start
            for i, reader in enumerate(net.readers):
                picture.marks.extend(self._reader_labels(reader, route.readers[i]))
                if reader.node == OUTSIDE:
                    picture.outputs[reader.channels] = tips[i]
            picture.marks.extend(self._strokes(net, route, start))
            picture.marks.extend(self._source_labels(net, route.source, start))
        return picture

    def _block(self, index: int, node: Node) -> Iterator[Mark]:
        shape, centre = self.sheet.shapes[index], self._at(self.sheet.centres[index])
        margin = SUM_RADIUS if node.kind == "sum" else 0.5
        low, high = np.array([[shape.half, shape.down], [shape.half, shape.up]]) + margin
        yield Box(centre + np.array([-low, high]), node)
        if node.learns:
            rise = shape.up + 0.5 + OVERHANG
            reach = np.array([min(rise, shape.half + 0.5), rise])
            yield Diagonal(centre + np.array([-reach, reach]))
        if shape.inside:
            yield from shape.inside.moved(centre, self.sheet.cells[index].heading).marks
            yield from self._label(node.name, "block", np.add(centre, [0, shape.up - 0.2]))
        elif node.kind != "sum":
            yield from self._label(node.name, "block", centre)

    def _kind(self, index: int, side: int, channels: tuple[int, ...]) -> str:
        if index == OUTSIDE:
            return "frame" if self.framed else "terminal"
        if self.sheet.inner_end(index, side, channels) is not None:
            return "frame"
        return "sum" if self.sheet.scene.nodes[index].kind == "sum" else "block"

    def _strokes(self, net: Net, route: Route, start: Array) -> Iterator[Stroke]:
        """The tree, cut at its branch points."""
        onward: dict[Point, list[Point | int]] = {}
        for branch, index in zip(route.branches, route.readers, strict=True):
            points = list(dict.fromkeys(site[1:] for site in branch))
            for point, following in pairwise([*points, index]):
                onward.setdefault(point, []).append(following)  # type: ignore[arg-type]
        waiting: list[tuple[Array, Point | int, str]] = [
            (start, route.source.site[1:], self._kind(net.source, 1, net.channels))
        ]
        while waiting:
            first, here, kind = waiting.pop()
            path, width = [first], len(net.channels)
            while not isinstance(here, int) and len(onward[here]) == 1:
                path.append(self._at(here))
                (here,) = onward[here]
            if isinstance(here, int):
                reader = net.readers[here]
                last, end = (
                    self._tip(route.readers[here]),
                    self._kind(reader.node, -1, reader.channels),
                )
                width = len(reader.channels) if kind == "branch" else width
            else:
                last, end = self._at(here), "branch"
                waiting += [(last, following, end) for following in onward[here]]
            yield Stroke(
                _corners(np.array([*path, last])), (kind, end), min(width, len(net.channels)) > 1
            )

    def _source_labels(self, net: Net, pin: Pin, start: Array) -> Iterator[Mark]:
        way = -np.sign(pin.tip[0])
        if net.source != OUTSIDE:
            edge = max(self.sheet.shapes[net.source].half + 0.5, SUM_RADIUS)
            x = self._at(self.sheet.centres[net.source])[0] + way * (edge + 0.4)
        elif self.framed:
            return
        else:
            yield from self._label(net.name, "signal", start - [0.3, 0], -1)
            x = start[0] + 0.5
        above = start[1] + 0.55
        yield from self._label(_caption(net), "signal", [x, above], way)
        if (width := len(net.channels)) > 1:
            x += way * (self.measure(_caption(net), "signal") + SLASH / 2)
            yield Slash(np.array([[x, start[1]]]))
            yield from self._label(str(width), "note", [x + way * SLASH / 3, above], way)

    def _reader_labels(self, reader: Reader, pin: Pin) -> Iterator[Label]:
        tip, inward = self._tip(pin), np.sign(pin.tip)
        kind = self._kind(reader.node, -1, reader.channels)
        if kind == "terminal":
            yield from self._label(reader.label, "signal", np.add(tip, [0.3, 0]), 1)
        elif kind == "sum":
            aside = [-inward[1], abs(inward[0])]
            yield from self._label(
                reader.label, "signal", tip - 1.3 * inward + 0.6 * np.array(aside)
            )
        elif reader.node != OUTSIDE:
            yield from self._label(
                reader.label, "signal", tip - 0.6 * inward + [0, 0.5], -inward[0]
            )


def _corners(path: Array) -> Array:
    """A path's ends and bends."""
    path = path[np.append(True, np.diff(path, axis=0).any(axis=1))]
    headings = np.sign(np.diff(path, axis=0))
    return path[[True, *np.diff(headings, axis=0).any(axis=1), True]]

"""The marks that make a drawing, in steps of the lattice that the wires run on."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from nncontrol.arrays import Array
from nncontrol.diagrams.drawing.scene import Node

SUM_RADIUS = 0.8


class Box(NamedTuple):
    """A block, by two opposite corners."""

    points: Array
    node: Node


class Stroke(NamedTuple):
    """A wire from one meeting to the next.

    Attributes:
        ends: What it starts and stops at: a "block", the centre of a "sum", a "branch" point, a
            "terminal", or a "frame" that it runs on through.
    """

    points: Array
    ends: tuple[str, str]
    is_vector: bool


class Label(NamedTuple):
    """Text, by two opposite corners. `role` is "block", "signal" or "note"."""

    points: Array
    text: str
    role: str


class Slash(NamedTuple):
    """The point at which a vector wire is marked."""

    points: Array


class Diagonal(NamedTuple):
    """The arrow through a block that learns, from its tail to its head."""

    points: Array


Mark = Box | Diagonal | Stroke | Label | Slash


class Picture(NamedTuple):
    """The main row is at y = 0. `inputs` and `outputs` hold each terminal's place, by its channels."""

    marks: list[Mark]
    inputs: dict[tuple[int, ...], Array]
    outputs: dict[tuple[int, ...], Array]

    @property
    def corners(self) -> tuple[Array, Array]:
        points = np.vstack([mark.points for mark in self.marks])
        return points.min(axis=0), points.max(axis=0)

    def moved(self, by: ArrayLike, heading: int = 1) -> Picture:
        """Mirrored if the heading is -1, but for the learners' arrows, and then shifted."""

        def move(points: Array) -> Array:
            return np.add(points * [heading, 1], by)

        sides = self.inputs, self.outputs
        inputs, outputs = ({key: move(at) for key, at in side.items()} for side in sides)

        def moved(mark: Mark) -> Mark:
            points = move(mark.points)
            if isinstance(mark, Diagonal):
                points[:, 0].sort()
            return mark._replace(points=points)

        return Picture(list(map(moved, self.marks)), inputs, outputs)

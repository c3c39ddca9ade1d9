"""The row, the column and the direction of each block.

The shortest path from the first input to the first output makes the main row. What depends on the
inputs alone, as a reference model does, goes above it, and what reads its signals goes below.
Simulated annealing settles the rest, on an estimate of the wires' lengths and bends.
"""

import math
import random
from collections.abc import Iterator
from heapq import heappop, heappush
from itertools import pairwise
from typing import NamedTuple

from nncontrol.diagrams.drawing.scene import Scene
from nncontrol.diagrams.levels import OUTSIDE

# Costs, in widths of a column: a row's height, a bend, a block that faces left, and one on the
# wrong side of the main row.
ROW, BEND, REVERSED, WRONG_SIDE = 0.6, 0.4, 0.6, 3.0
# A block's first input is its chief one, so a link to it counts for less in the main path.
FIRST_INPUT = 0.3
# Each run of annealing tries so many moves for each block that is free, and starts so hot.
RUNS, MOVES, MOST_MOVES, HEAT = 8, 200, 1500, 1.0


class Cell(NamedTuple):
    """Rows count upward from the main one. `heading` is 1 for left to right, or -1."""

    column: float
    row: int
    heading: int = 1


Cells = tuple[Cell, ...]


class Placement:
    def __init__(self, scene: Scene) -> None:
        self.size = len(scene.nodes)
        self.nets = [(net.source, [reader.node for reader in net.readers]) for net in scene.nets]
        # The blocks that each one feeds, with the length of that link on the way to the output.
        self.feeds: dict[int, dict[int, float]] = {node: {} for node in range(OUTSIDE, self.size)}
        for net in scene.nets:
            for node, channels, _ in (reader for reader in net.readers if reader.node != OUTSIDE):
                links = self.feeds[net.source]
                links[node] = min(links.get(node, 1), FIRST_INPUT if 0 in channels else 1)
        self.main = self._main_path(scene)
        downstream = set(self._reached(self.main))
        ahead = [node for node in range(self.size) if node not in downstream]
        above = set(self._reached(ahead[:1])) - downstream
        # Others of their kind, and what joins them to the loop, may go on either side.
        free = {*ahead, *(reader for node in above for reader in self.feeds[node])}
        self.sides = {
            node: 1 if node in above else 0 if node in free else -1
            for node in range(self.size)
            if node not in self.main
        }
        self.moves = min(MOVES * len(self.sides), MOST_MOVES)

    def _reached(self, starts: list[int]) -> dict[int, int]:
        """The nearest first, each node with the one that it was reached from."""
        parents, queue = dict[int, int](), sorted((0.0, node, OUTSIDE) for node in starts)
        while queue:
            distance, node, parent = heappop(queue)
            if node not in parents:
                parents[node] = parent
                for reader, length in self.feeds[node].items():
                    heappush(queue, (distance + length, reader, node))
        return parents

    def _main_path(self, scene: Scene) -> list[int]:
        shown = [(r.channels, n.source) for n in scene.nets for r in n.readers if r.node == OUTSIDE]
        last = next((source for _, source in sorted(shown) if source != OUTSIDE), self.size - 1)
        entries = [set(readers) for source, readers in self.nets if source == OUTSIDE]
        # A way in through the loop goes before a feedforward path, however short.
        nodes = list(self._reached([last])), range(self.size)
        starts = ([x for x in allowed if x in readers] for readers in entries for allowed in nodes)
        searches = map(self._reached, starts)
        parents = next((found for found in searches if last in found), {last: OUTSIDE})
        path = [last]
        while parents[path[0]] != OUTSIDE:
            path.insert(0, parents[path[0]])
        return path

    def _first_guess(self) -> Cells:
        cells = {node: Cell(column, 0) for column, node in enumerate(self.main)}
        parents = self._reached([*self.main, *self.feeds[OUTSIDE]])
        for node in [*parents, *range(self.size)]:
            if node not in cells:
                parent = cells.get(parents.get(node, OUTSIDE), Cell(-1, 0))
                side = row = self.sides[node] or -1
                while any(cell[:2] == (parent.column + 1, row) for cell in cells.values()):
                    row += side
                cells[node] = Cell(parent.column + 1, row)
        return _packed([cells[node] for node in range(self.size)])

    def convention(self, cells: Cells) -> float:
        """The cost of departing from how the textbooks draw a loop."""
        aside = ((cells[node].row, side) for node, side in self.sides.items())
        wrong = sum(row == 0 or row * side < 0 for row, side in aside)
        return WRONG_SIDE * wrong + REVERSED * sum(cell.heading < 0 for cell in cells)

    def estimate(self, cells: Cells) -> float:
        total, right = self.convention(cells), max(cell.column for cell in cells) + 1
        rows: dict[int, list[float]] = {}
        for cell in cells:
            rows.setdefault(cell.row, []).append(cell.column)
        for source, readers in self.nets:
            ends = [cells[node] for node in readers if node != OUTSIDE]
            start = cells[source] if source != OUTSIDE else Cell(-1, ends[0].row if ends else 0)
            ends += [Cell(right, start.row)] * (OUTSIDE in readers)
            xs = [start.column + start.heading / 2, *(e.column - e.heading / 2 for e in ends)]
            ys = [start.row, *(end.row for end in ends)]
            total += max(xs) - min(xs) + ROW * (max(ys) - min(ys))
            total += BEND * sum(_bends(start, end, rows.get(start.row, [])) for end in ends)
        return total + ROW * len(rows)

    def candidates(self, most: int) -> list[Cells]:
        """The best of each run, and then the next best of any."""
        start, chance = self._first_guess(), random.Random(0)
        found, winners = {start: self.estimate(start)}, []
        for _ in range(RUNS):
            winners.append(min(self._annealed(start, chance, found), key=found.__getitem__))
        return list(dict.fromkeys([*winners, *sorted(found, key=found.__getitem__)]))[:most]

    def neighbours(self, cells: Cells) -> list[Cells]:
        """Placements one move away, those of the lowest estimate first."""
        chance = random.Random(0)
        tried = dict.fromkeys(self._moved(cells, chance) for _ in range(self.moves))
        return sorted(filter(None, tried), key=self.estimate)

    def _annealed(
        self, cells: Cells, chance: random.Random, found: dict[Cells, float]
    ) -> Iterator[Cells]:
        yield cells
        for move in range(self.moves):
            if tried := self._moved(cells, chance):
                if tried not in found:
                    found[tried] = self.estimate(tried)
                rise, heat = found[tried] - found[cells], HEAT * (1 - move / self.moves)
                if rise < 0 or chance.random() < math.exp(-rise / heat):
                    yield (cells := tried)

    def _moved(self, cells: Cells, chance: random.Random) -> Cells | None:
        """One block put next to another, in a column of its own if need be, or swapped with it."""
        node, near = chance.randrange(self.size), chance.choice(cells)
        column = near.column + chance.choice([-1, -0.5, 0, 0, 0.5, 1])
        new = Cell(column, near.row + chance.choice([-1, 0, 1]), chance.choice([1, 1, -1]))
        new = Cell(column, 0) if node in self.main else new
        changed = [cells[node] if cell[:2] == new[:2] else cell for cell in cells]
        changed[node] = new
        main = [changed[index] for index in self.main]
        in_order = all(a.column < b.column for a, b in pairwise(main))
        return _packed(changed) if in_order and all(cell[1:] == (0, 1) for cell in main) else None


def _bends(start: Cell, end: Cell, columns: list[float]) -> int:
    """Of a wire between two blocks. `columns` are those of the blocks in the row of the first."""
    ahead = start.heading * (end.column - start.column) > 0
    if start.row != end.row:
        return 2 if ahead or start.heading != end.heading else 4
    low, high = sorted([start.column, end.column])
    clear = not any(low < column < high for column in columns)
    return 0 if ahead and clear and start.heading == end.heading else 4


def _packed(cells: list[Cell]) -> Cells:
    """Without empty rows or columns."""
    columns, rows = (sorted({cell[axis] for cell in cells}) for axis in (0, 1))
    return tuple(Cell(columns.index(x), rows.index(y) - rows.index(0), way) for x, y, way in cells)

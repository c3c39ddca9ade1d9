"""Writes LLVM instructions that move vectors between registers and memory, and loops of them."""

from __future__ import annotations

import struct
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import numpy as np

from nncontrol.arrays import Array, Indices
from nncontrol.graph.symbols import Shape

CACHE_LINE = 8
# LLVM takes time in proportion to the square of the instructions in a block.
LONGEST_BLOCK = 1500


def _lanes_for(width: int) -> int:
    """The next power of two. LLVM takes other sizes too, but its x86 back end works on shuffles
    before it has widened them, and there a type such as <6 x double> can end the process."""
    return 1 << (width - 1).bit_length()


def _pieces(width: int) -> list[slice]:
    """Whole registers that cover `width` elements and no more, as 7 = 4 + 2 + 1."""
    sizes = [1 << bit for bit in reversed(range(width.bit_length())) if width >> bit & 1]
    return [slice(*ends) for ends in pairwise(accumulate(sizes, initial=0))]


def _in_place(picks: Sequence[int | None]) -> list[int | None]:
    """Where the picked values are after a shuffle."""
    return [None if pick is None else lane for lane, pick in enumerate(picks)]


class Vector(NamedTuple):
    """One register, or a literal, whose first `width` lanes hold values."""

    name: str
    width: int

    @property
    def lanes(self) -> int:
        return _lanes_for(self.width)

    @property
    def type(self) -> str:
        return f"<{self.lanes} x double>"

    def __str__(self) -> str:
        return f"{self.type} {self.name}"


class View(NamedTuple):
    """Where an array's elements are: offsets from `pointer` or, without one, register lanes."""

    pointer: str | None
    index: Indices  # type: ignore[assignment]

    def at(self, *key: Any) -> View:
        return View(self.pointer, self.index[key])

    def reshape(self, shape: Shape | int) -> View:
        return View(self.pointer, self.index.reshape(shape))

    def transposed(self) -> View:
        return View(self.pointer, self.index.swapaxes(-1, -2))

    def stride(self, axis: int) -> int | None:
        """The distance between neighbours along an axis, if it is always the same."""
        if self.index.shape[axis] == 1:
            return 0
        steps = np.diff(self.index, axis=axis)
        return int(steps.flat[0]) if (steps == steps.flat[0]).all() else None

    def is_regular(self) -> bool:
        """Whether loops can walk it."""
        axes = range(self.index.ndim)
        return self.pointer is not None and all(self.stride(axis) is not None for axis in axes)


def in_memory(pointer: str, shape: Shape, start: int = 0) -> View:
    return View(pointer, start + np.arange(np.prod(shape, dtype=int)).reshape(shape))


def in_registers(shape: Shape) -> View:
    """A view whose lanes are filled in as its elements are put."""
    return View(None, np.empty(shape, np.int64))


def literal(values: list[float]) -> Vector:
    if not any(struct.pack(f"{len(values)}d", *values)):
        return Vector("zeroinitializer", len(values))
    padded = [*values, *values[-1:] * (_lanes_for(len(values)) - len(values))]
    digits = (struct.pack(">d", value).hex() for value in padded)
    return Vector("<" + ", ".join(f"double 0x{d}" for d in digits) + ">", len(values))


class Builder:
    """The body of one function. Every loop runs at least once, so earlier values stay usable."""

    def __init__(self, width: int, unrolled: bool = False) -> None:
        """If `unrolled`, every array counts as small, so the step has no loops of its own."""
        self.width, self.unrolled = width, unrolled
        self.lines: list[str] = ["entry:", "%never = icmp eq ptr %scratch, null"]
        self.globals: dict[str, None] = {}
        self.scratch_size = 0
        self._block, self._block_start = "entry", 0
        self._lanes: list[tuple[Vector, int] | float] = []
        self._gathered: dict[tuple[int, ...], Vector] = {}
        self._names = 0

    def name(self) -> str:
        self._names += 1
        return f"v{self._names}"

    def emit(self, instruction: str) -> str:
        if len(self.lines) > self._block_start + LONGEST_BLOCK:
            # LLVM would join the two blocks again, were it not for a way out that is never taken.
            self.lines.append(f"br i1 %never, label %exit, label %{(after := self.name())}")
            self.label(after)
        result = "%" + self.name()
        self.lines.append(f"{result} = {instruction}")
        return result

    def arithmetic(self, instruction: str, a: Vector, b: Vector) -> Vector:
        return Vector(self.emit(f"{instruction} contract {a}, {b.name}"), a.width)

    def intrinsic(self, name: str, a: Vector) -> Vector:
        function = f"{a.type} @llvm.{name}.v{a.lanes}f64"
        self.globals[f"declare {function}({a.type})"] = None
        return Vector(self.emit(f"call {function}({a})"), a.width)

    def shuffle(self, a: Vector, b: str, lanes: Sequence[int | None]) -> Vector:
        """`lanes` count through those of `a` and then of `b`, of the same type. None is any value."""
        size = _lanes_for(len(lanes))
        if size == a.lanes and all(lane in (i, None) for i, lane in enumerate(lanes)):
            return Vector(a.name, len(lanes))
        picks = [*lanes, *[None] * (size - len(lanes))]
        mask = ", ".join("i32 poison" if pick is None else f"i32 {pick}" for pick in picks)
        text = f"shufflevector {a}, {a.type} {b}, <{size} x i32> <{mask}>"
        shuffled = Vector(self.emit(text), len(lanes))
        # LLVM's x86 back end merges chains of shuffles, and rare chains fail its assertions, which
        # ends the process. The fence costs no instruction and ends the chain. A widening needs
        # none: it has one source, and merges into a load or into the next shuffle.
        return shuffled if size > a.lanes else self.intrinsic("arithmetic.fence", shuffled)

    def offset(self, pointer: str | None, distance: int | str) -> str:
        if pointer is not None and distance == 0:
            return pointer
        return self.emit(f"getelementptr inbounds double, ptr {pointer}, i64 {distance}")

    def scratch(self, shape: Shape) -> View:
        """Fresh working memory that starts on a cache line."""
        view = in_memory("%scratch", shape, self.scratch_size)
        self.scratch_size += -(-view.index.size // CACHE_LINE) * CACHE_LINE
        return view

    def table(self, values: Array | Indices) -> str:
        """The address of a constant array."""
        name, data = "@" + self.name(), "\\" + values.tobytes().hex("\\")
        self.globals[f'{name} = private constant [{values.nbytes} x i8] c"{data}", align 64'] = None
        return name

    def literals(self, values: Array) -> View:
        self._lanes += values.ravel().tolist()
        return View(None, len(self._lanes) - values.size + in_memory("", values.shape).index)

    def lanes(self, vector: Vector) -> Indices:
        self._lanes += [(vector, lane) for lane in range(vector.width)]
        return np.arange(len(self._lanes) - vector.width, len(self._lanes))

    def get(self, view: View) -> Vector:
        """The elements of a short, one-dimensional view, in one register."""
        index = tuple(view.index.tolist())
        if view.pointer is None:
            if index not in self._gathered:
                self._gathered[index] = self._gather([self._lanes[i] for i in index])
            return self._gathered[index]
        first, width = index[0], len(index)
        if index != tuple(range(first, first + width)):
            loaded = {i: self.get(in_memory(view.pointer, (1,), i)) for i in set(index)}
            return self._gather([(loaded[i], 0) for i in index])
        if width != _lanes_for(width):
            parts = [self.get(view.at(piece)) for piece in _pieces(width)]
            return self._gather([(part, lane) for part in parts for lane in range(part.width)])
        address = self.offset(view.pointer, first)
        return Vector(self.emit(f"load <{width} x double>, ptr {address}, align 8"), width)

    def _gather(self, lanes: Sequence[tuple[Vector, int] | float]) -> Vector:
        """One shuffle joins each source to those before it."""
        parts: list[tuple[Vector, list[int | None]]] = []
        if any(isinstance(lane, float) for lane in lanes):
            numbers = literal([lane if isinstance(lane, float) else 0.0 for lane in lanes])
            parts.append((numbers, list(range(len(lanes)))))
        for source in dict.fromkeys(lane[0] for lane in lanes if isinstance(lane, tuple)):
            picks = [x[1] if isinstance(x, tuple) and x[0] == source else None for x in lanes]
            if source.lanes != _lanes_for(len(lanes)):
                source, picks = self.shuffle(source, "poison", picks), _in_place(picks)
            parts.append((source, picks))
        result, held = parts[0]
        for source, picks in parts[1:]:
            both = [i if j is None else result.lanes + j for i, j in zip(held, picks, strict=True)]
            result, held = self.shuffle(result, source.name, both), _in_place(both)
        return self.shuffle(result, "poison", held)

    def put(self, view: View, vector: Vector, add: bool = False) -> None:
        """Write, or add, a register to a one-dimensional view of adjacent elements."""
        if add:
            vector = self.arithmetic("fadd", self.get(view), vector)
        if view.pointer is None:
            view.index[:] = self.lanes(vector)
            return
        lanes = range(vector.width)
        pieces = _pieces(vector.width) if view.stride(0) == 1 else [slice(i, i + 1) for i in lanes]
        for piece in pieces:
            part = vector if len(pieces) == 1 else self.shuffle(vector, "poison", lanes[piece])
            address = self.offset(view.pointer, int(view.index[piece.start]))
            self.lines.append(f"store {part}, ptr {address}, align 8")

    def label(self, name: str) -> None:
        self.lines.append(f"{name}:")
        self._block, self._block_start = name, len(self.lines)

    @contextmanager
    def repeat(self, times: int | str, carried: list[Any] | None = None) -> Iterator[str]:
        """A loop that yields its counter.

        `carried` holds vectors and pointers. Inside the loop it holds their current values, and
        what it holds at the end of the body goes to the next pass.
        """
        values = [] if carried is None else carried
        before, head, counter = self._block, self.name(), "%" + self.name()
        first = list(values)
        names = ["%" + self.name() for _ in values]
        values[:] = [
            Vector(name, x.width) if isinstance(x, Vector) else name
            for name, x in zip(names, first, strict=True)
        ]
        self.lines.append(f"br label %{head}")
        self.label(head)
        top = len(self.lines)
        yield counter
        following = self.emit(f"add nuw nsw i64 {counter}, 1")
        done, after = self.emit(f"icmp eq i64 {following}, {times}"), self.name()
        merges = [(counter, "i64", "0", following)] + [
            (name, a.type, a.name, b.name) if isinstance(a, Vector) else (name, "ptr", a, b)
            for name, a, b in zip(names, first, values, strict=True)
        ]
        self.lines[top:top] = [
            f"{name} = phi {kind} [{a}, %{before}], [{b}, %{self._block}]"
            for name, kind, a, b in merges
        ]
        self.lines.append(f"br i1 {done}, label %{after}, label %{head}")
        self.label(after)

    @contextmanager
    def when(self, holds: str) -> Iterator[None]:
        """Code that may be skipped, and so may leave its results in memory only."""
        body, after = self.name(), self.name()
        self.lines.append(f"br i1 {holds}, label %{body}, label %{after}")
        self.label(body)
        gathered = dict(self._gathered)
        yield
        self._gathered = gathered
        self.lines.append(f"br label %{after}")
        self.label(after)

    def tiles(
        self,
        size: int,
        *walked: tuple[View, int],
        unroll: bool,
        carried: list[Any] | None = None,
    ) -> Iterator[list[View]]:
        """Cut views into pieces of `size` along an axis of each, in a loop unless `unroll`."""

        def piece(start: int) -> list[View]:
            part = slice(start, start + size)
            return [view.at(*[slice(None)] * axis, part) for view, axis in walked]

        extent = walked[0][0].index.shape[walked[0][1]]
        looped = 0 if unroll or extent < 2 * size else extent // size
        if looped:
            with self.repeat(looped, carried) as counter:
                moved = []
                for (view, axis), first in zip(walked, piece(0), strict=True):
                    step = size * (view.stride(axis) or 0)
                    distance = self.emit(f"mul nsw i64 {counter}, {step}")
                    moved.append(View(self.offset(view.pointer, distance), first.index))
                yield moved
        for start in range(looped * size, extent, size):
            yield piece(start)

    def chunks(self, views: Sequence[View], unroll: bool) -> Iterator[list[View]]:
        """Walk views of one shape together, a register's worth at a time."""
        shape = tuple(n for n in views[0].index.shape if n > 1) or (1,)
        flat = [view.reshape(-1) for view in views]
        if shape[-1] < 3 if unroll else all(view.is_regular() for view in flat):
            yield from self._rows(flat, unroll)
        else:
            yield from self._rows([view.reshape(shape) for view in views], unroll)

    def _rows(self, views: Sequence[View], unroll: bool) -> Iterator[list[View]]:
        if views[0].index.ndim > 1:
            for rows in self.tiles(1, *((view, 0) for view in views), unroll=unroll):
                yield from self._rows([row.at(0) for row in rows], unroll)
            return
        for pair in self.tiles(2 * self.width, *((view, 0) for view in views), unroll=unroll):
            yield from self.tiles(self.width, *((view, 0) for view in pair), unroll=True)

    def copy(self, source: View, target: View, add: bool = False) -> None:
        small = source.index.size <= 8 * self.width
        unroll = small or source.pointer is None or target.pointer is None
        if unroll or source.is_regular():
            for taken, placed in self.chunks([source, target], unroll):
                self.put(placed, self.get(taken), add)
        elif target.reshape(-1).stride(0) != 1:
            self.copy(self.regular(source), target, add)
        else:
            self._copy_by_table(source, target, add)

    def clear(self, target: View) -> None:
        for (piece,) in self.chunks([target.reshape(-1)], unroll=False):
            self.put(piece, literal([0.0] * len(piece.index)))

    def _copy_by_table(self, source: View, target: View, add: bool) -> None:
        """Copy the longest runs of adjacent elements that tile the source, looking each one up."""
        flat = source.index.ravel()
        breaks = np.flatnonzero(np.diff(flat) != 1) + 1
        run = int(np.gcd.reduce(np.append(breaks, flat.size)))
        starts = self.table(flat[::run].copy())
        with self.repeat(flat.size // run) as counter:
            start = self.emit(f"load i64, ptr {self.offset(starts, counter)}")
            place = self.offset(target.pointer, self.emit(f"mul nsw i64 {counter}, {run}"))
            self.copy(
                in_memory(self.offset(source.pointer, start), (run,)),
                in_memory(place, (run,), int(target.index.flat[0])),
                add,
            )

    def packed(self, view: View) -> View:
        """A copy in memory, row by row."""
        copy = self.scratch(view.index.shape)
        self.copy(view, copy)
        return copy

    def regular(self, view: View) -> View:
        """The same elements where loops can walk them, without repeating what is broadcast."""
        if view.is_regular():
            return view
        axes = range(view.index.ndim)
        once = view.at(*(slice(1 if view.stride(axis) == 0 else None) for axis in axes), ...)
        copy = self.packed(once)
        return View(copy.pointer, np.broadcast_to(copy.index, view.index.shape))

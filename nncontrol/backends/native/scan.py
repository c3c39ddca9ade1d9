"""The LLVM function that repeats one step over spans of samples."""

from collections.abc import Container, Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

from nncontrol.backends.native import products
from nncontrol.backends.native.builder import Builder, View, in_memory, in_registers
from nncontrol.backends.native.evaluation import Evaluator
from nncontrol.backends.native.sums import Sum
from nncontrol.graph.symbols import Symbol, downstream, ordered

Groups = Mapping[str, Sequence[Symbol]]


def size_of(group: Sequence[Symbol]) -> int:
    return sum(x.size for x in group)


def _flat(groups: Groups) -> list[Symbol]:
    return [x for group in groups.values() for x in group if x.size]


@dataclass(frozen=True)
class Scan:
    """What a loop takes and gives. Each name is one array, with its symbols side by side."""

    backward: bool
    fixed: Groups
    read: Groups
    carried: Groups
    following: Groups
    written: Groups
    summed: Groups
    _: KW_ONLY
    optional: Container[str] = ()
    unrolled: bool = False

    @property
    def arguments(self) -> list[str]:
        return [*self.fixed, *self.read, *self.carried, *self.written, *self.summed]

    @property
    def results(self) -> list[Symbol]:
        return [*_flat(self.following), *_flat(self.written), *_flat(self.summed)]


class ScanWriter:
    """Writes `run(runs, spans, apart, scratch, *arrays)`. No span may be empty."""

    def __init__(self, scan: Scan, width: int) -> None:
        self.scan = scan
        self.code = code = Builder(width, scan.unrolled)
        self.values = Evaluator(code)
        self._hoist()
        cursors = [f"%arg.{name}" for name in scan.written]
        with code.repeat("%runs", cursors) as run:
            self._run(run, cursors)

    def text(self) -> str:
        arrays = "".join(f", ptr noalias %arg.{name}" for name in self.scan.arguments)
        header = (
            f"define void @run(i64 %runs, ptr %spans, i64 %apart, ptr noalias %scratch{arrays})"
        )
        attributes = f'nounwind "min-legal-vector-width"="{64 * self.code.width}"'
        if self.scan.unrolled:
            # Most of its arrays live on the stack, which LLVM aligns only if it has a frame pointer.
            attributes += ' "frame-pointer"="all"'
        return "\n".join(
            [
                *self.code.globals,
                header,
                attributes + " {",
                *self.code.lines,
                "br label %exit",
                "exit: ret void }",
            ]
        )

    def _places(self, groups: Groups, row: int | str) -> Iterator[tuple[Symbol, View]]:
        """Where each symbol is in a row of its array."""
        for name, group in groups.items():
            start = self.code.emit(f"mul nsw i64 {row}, {size_of(group)}")
            yield from _side_by_side(group, self.code.offset(f"%arg.{name}", start))

    def _hoist(self) -> None:
        """Compute, once, whatever depends on the fixed arrays alone."""
        scan, values = self.scan, self.values
        values.views.update(self._places(scan.fixed, 0))
        order = ordered(scan.results)
        varying = downstream([*_flat(scan.read), *_flat(scan.carried)], order)
        needed = [x for y in order if y in varying for x in y.operands if x not in varying]
        needed = [x for x in needed if x.op != "constant"]
        values.prepare(needed)
        for x in needed:
            values.view(x)
        for x in order:
            if x in varying and x.op == "matmul" and x.operands[1] not in varying:
                self._pack(*x.operands)

    def _pack(self, rows: Symbol, matrix: Symbol) -> None:
        """Give a large fixed matrix an aligned copy, in the order that makes its product fastest."""
        code, (_, inner, columns) = self.code, matrix.shape
        if products.is_small(rows.shape, columns, code):
            return
        view = self.values.view(matrix)
        by_dots = view.stride(1) == 1 and columns < min(inner, 4 * code.width)
        self.values.views[matrix] = (
            code.packed(view.transposed()).transposed() if by_dots else code.packed(view)
        )

    def _run(self, run: str, cursors: list[str]) -> None:
        scan, code, values = self.scan, self.code, self.values
        span = code.offset("%spans", code.emit(f"shl i64 {run}, 1"))
        start, stop = (code.emit(f"load i64, ptr {code.offset(span, end)}") for end in (0, 1))
        homes = dict(self._places(scan.carried, run))
        following = _flat(scan.following)
        states = [_State(values, x, home) for x, home in homes.items()]
        sums = [Sum(values, x) for x in _flat(scan.summed)]

        carried = [*cursors, *(part for state in states for part in state.parts)]
        steps = code.emit(f"sub i64 {stop}, {start}")
        with code.repeat(steps, carried) as step:
            if scan.backward:
                row = code.emit(f"sub i64 {code.emit(f'sub i64 {stop}, 1')}, {step}")
            else:
                row = code.emit(f"add i64 {start}, {step}")
            values.views.update(self._places(scan.read, row))
            parts = iter(carried[len(cursors) :])
            for state in states:
                state.enter([next(parts) for _ in state.parts])
            starts = dict(zip(scan.written, carried, strict=False))
            # Optional results come first, so that they keep no value alive through the step.
            for name in filter(scan.optional.__contains__, scan.written):
                self._write_if_given(name, starts[name])
            always = {name: x for name, x in scan.written.items() if name not in scan.optional}
            values.prepare([*following, *_flat(always), *(x for s in sums for x in s.needs)])
            for state, value in zip(states, following, strict=True):
                state.advance(value)
            for index, (name, group) in enumerate(scan.written.items()):
                for x, place in _side_by_side(always.get(name, ()), starts[name]):
                    values.write(x, place)
                cursors[index] = code.offset(starts[name], size_of(group))
            for running in sums:
                running.add(step, steps)
            carried[:] = [*cursors, *(part for state in states for part in state.parts)]

        for state, home in zip(states, homes.values(), strict=True):
            code.copy(state.view(), home)
        places = self._places(scan.summed, code.emit(f"mul i64 {run}, %apart"))
        for running, (_, place) in zip(sums, places, strict=True):
            code.copy(running.total, place, add=True)

    def _write_if_given(self, name: str, pointer: str) -> None:
        """What this computes may be skipped, so the code after it has to forget it."""
        values, group = self.values, self.scan.written[name]
        views = dict(values.views)
        with self.code.when(self.code.emit(f"icmp ne ptr %arg.{name}, null")):
            values.prepare([x for x in group if x.size])
            for x, place in _side_by_side(group, pointer):
                values.write(x, place)
        values.views = views


def _side_by_side(group: Sequence[Symbol], pointer: str) -> Iterator[tuple[Symbol, View]]:
    start = 0
    for x in group:
        if x.size:
            yield x, in_memory(pointer, x.shape, start)
        start += x.size


class _State:
    """A carried symbol: in registers if it is small, else in two buffers that change places."""

    def __init__(self, values: Evaluator, x: Symbol, home: View) -> None:
        self.values, self.code, self.x = values, values.code, x
        self.small = values.is_small(x)
        self.parts: list[Any]
        if self.small:
            self._load(home)
        else:
            buffers = self.code.packed(home), self.code.scratch(x.shape)
            self.parts = [self.code.offset(b.pointer, int(b.index.flat[0])) for b in buffers]

    def _load(self, view: View) -> None:
        self.parts = [self.code.get(piece) for (piece,) in self.code.chunks([view], unroll=True)]

    def view(self) -> View:
        if not self.small:
            return in_memory(self.parts[0], self.x.shape)
        view = in_registers(self.x.shape)
        for (piece,), part in zip(self.code.chunks([view], unroll=True), self.parts, strict=True):
            self.code.put(piece, part)
        return view

    def enter(self, parts: list[Any]) -> None:
        self.parts = parts
        self.values.views[self.x] = self.view()

    def advance(self, value: Symbol) -> None:
        if self.small:
            self._load(self.values.view(value))
        else:
            self.parts.reverse()
            self.values.write(value, self.view())

"""A compiled loop over samples: the one way in which this package runs a graph."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from ctypes import addressof, c_char
from dataclasses import replace
from functools import lru_cache, partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from nncontrol.arrays import Array, Indices, check_size
from nncontrol.backends.native.builder import CACHE_LINE
from nncontrol.backends.native.jit import MachineCode, vector_width
from nncontrol.backends.native.scan import Groups, Scan, ScanWriter, size_of
from nncontrol.graph.pieces import pieces
from nncontrol.graph.symbols import Symbol, concatenate, ordered, substitute, symbol

Group = Symbol | Sequence[Symbol]
# Python sees Ctrl-C only between native calls, so none does more arithmetic than this.
LONGEST_CALL = 200_000_000
LARGEST_RESULT = 300_000_000
# In operations on whole registers. Written out in full, a longer step takes too long to compile.
LONGEST_UNROLLED = 12_000

compiled = lru_cache(maxsize=128)
"""Decorates a function that builds loops, so that equal structures share their machine code."""


class Loop:
    """One step, repeated over spans of samples. Each name stands for one array.

    Args:
        fixed: Inputs that every step sees unchanged.
        read: Inputs with a row for each sample.
        carried: Pairs of an input and its value at the next step, with a row for each span.
        written: Results with a row for each step, in the order in which the steps are taken.
        summed: Results that are added up over the steps.
        optional: Like `written`, but only in a call that has the name set to True. The machine code
            is the same either way, and so are all the other results, to the last bit.
        backward: Whether to walk each span from its end.
        in_pieces: Whether to carry apart the pieces that each next value is joined from. That keeps
            a state of many small arrays in registers.
        unroll: Whether to write a short step without loops, which takes longer to compile.
    """

    def __init__(
        self,
        *,
        fixed: Mapping[str, Group] = {},
        read: Mapping[str, Group] = {},
        carried: Mapping[str, tuple[Group, Group]] = {},
        written: Mapping[str, Group] = {},
        summed: Mapping[str, Group] = {},
        optional: Mapping[str, Group] = {},
        backward: bool = False,
        in_pieces: bool = False,
        unroll: bool = False,
    ) -> None:
        now, following = ({name: pair[side] for name, pair in carried.items()} for side in (0, 1))
        kinds = fixed, read, now, following, {**written, **optional}, summed
        groups = [_listed(kind) for kind in kinds]
        for name in carried:
            shapes = [[x.shape for x in groups[side][name]] for side in (2, 3)]
            assert shapes[0] == shapes[1], f"{name} changes shape between steps: {shapes}"
        if in_pieces:
            groups[2:] = _in_pieces(*groups[2:])
        self.backward, self._optional = backward, set(optional)
        scan = Scan(backward, *groups, optional=self._optional)
        self._fixed, self._read, self._carried, _, self._written, self._summed = (
            {name: size_of(group) for name, group in kind.items()} for kind in groups
        )
        order = ordered(scan.results)
        self.operations = 1 + sum(map(_operations, order))
        is_short = self.operations <= LONGEST_UNROLLED * vector_width()
        if unroll and is_short and not any(map(_multiplies_matrices, order)):
            scan = replace(scan, unrolled=True)
        writer = ScanWriter(scan, vector_width())
        self._scratch_size = writer.code.scratch_size + CACHE_LINE
        self._code = MachineCode(writer.text(), 4 + len(scan.arguments))

    def __call__(self, spans: ArrayLike, apart: bool = False, /, **given: Any) -> dict[str, Array]:
        """Run over rows [start, stop) of each span, and return all that is carried, written or summed.

        Sums have one row, or one for each span if `apart`. An array given under the name of a
        written result is filled in place.
        """
        table = np.array(spans, np.int64, order="C").reshape(-1, 2)
        steps, reach = _extent(table)
        arrays = self._arrays(len(table), steps, reach, apart, given)
        if steps * self.operations <= LONGEST_CALL:
            self._bind(table, apart, arrays)()
        else:
            for piece, views in self._pieces(table, apart, arrays):
                self._bind(piece, apart, views)()
        return arrays

    def stepper(self, **given: Any) -> tuple[Callable[[], None], dict[str, Array]]:
        """A call that takes one step at the least cost, and the arrays that it works in."""
        arrays = self._arrays(1, 1, 1, False, given)
        return self._bind(np.array([[0, 1]]), False, arrays), arrays

    def _arrays(
        self, runs: int, steps: int, reach: int, apart: bool, given: dict[str, Any]
    ) -> dict[str, Array]:
        # Every size is checked here, because machine code checks nothing.
        arrays: dict[str, Array] = {}
        for name, size in self._fixed.items():
            arrays[name] = np.ascontiguousarray(given[name], float).reshape(size)
        for name, size in self._read.items():
            arrays[name] = rows = np.ascontiguousarray(given[name], float)
            if rows.size != len(rows) * size or len(rows) < reach:
                raise ValueError(f"{name} has shape {rows.shape}, not {reach} rows of {size}")
        for name, size in self._carried.items():
            arrays[name] = np.empty((runs, size))
            arrays[name][:] = given[name]
        for name, size in self._written.items():
            if name in self._optional and not given.pop(name, False):
                size = 0
            check_size(
                steps * size, "numbers in one result", LARGEST_RESULT, "use a shorter record"
            )
            place = given[name] if name in given else np.empty(steps * size)
            arrays[name] = np.frombuffer(place, float, steps * size).reshape(steps, size)
        for name, size in self._summed.items():
            arrays[name] = np.zeros((runs if apart else 1, size))
        return arrays

    def _bind(self, table: Indices, apart: bool, arrays: dict[str, Array]) -> Callable[[], None]:
        scratch = np.empty(self._scratch_size)
        aligned = _address(scratch) + -_address(scratch) % (8 * CACHE_LINE)
        addresses = map(_address, arrays.values())
        call = partial(self._code.run, len(table), _address(table), int(apart), aligned, *addresses)
        call.keeps_alive = (self._code, scratch, table, list(arrays.values()))  # type: ignore[attr-defined]
        return call

    def _pieces(
        self, table: Indices, apart: bool, arrays: dict[str, Array]
    ) -> Iterator[tuple[Indices, dict[str, Array]]]:
        """The work in short calls: several whole spans, or a stretch of a long one."""
        length, run = max(1, LONGEST_CALL // self.operations), 0
        done = np.cumsum(np.append(0, table[:, 1] - table[:, 0]))
        own_row = [*self._carried, *(self._summed if apart else ())]

        def views(run: int, steps: int) -> dict[str, Array]:
            rows = dict.fromkeys(own_row, run) | dict.fromkeys(self._written, steps)
            return arrays | {name: arrays[name][row:] for name, row in rows.items()}

        while run < len(table):
            if (end := int(done.searchsorted(done[run] + length, "right")) - 1) > run:
                yield table[run:end], views(run, done[run])
                run = end
                continue
            (first, last), steps = table[run], done[run]
            for start in range(first, last, length)[:: -1 if self.backward else 1]:
                stop = min(start + length, last)
                yield np.array([[start, stop]]), views(run, steps)
                steps += stop - start
            run += 1


def _listed(groups: Mapping[str, Group]) -> Groups:
    return {name: [x] if isinstance(x, Symbol) else list(x) for name, x in groups.items()}


def _in_pieces(now: Groups, following: Groups, *results: Groups) -> list[Groups]:
    """The same loop, with a carried symbol for each piece of a next value."""
    carried: dict[str, list[Symbol]] = {name: [] for name in now}
    changes = {}
    for name in now:
        for x, value in zip(now[name], following[name], strict=True):
            carried[name] += (own := [symbol(*piece.shape) for piece in pieces(value)])
            changes[x] = concatenate(piece.ravel() for piece in own).reshape(x.shape)
    cut = [
        {name: [piece for x in group for piece in pieces(x)] for name, group in following.items()},
        *results,
    ]
    return [carried, *({k: substitute(x, changes) for k, x in kind.items()} for kind in cut)]


def _operations(x: Symbol) -> int:
    if x.op in ("input", "constant", "take"):
        return 0
    return x.size * (x.operands[0].shape[2] if x.op == "matmul" else 4)


def _multiplies_matrices(x: Symbol) -> bool:
    """Such a product is faster in tiles, whose running sums stay in registers."""
    return x.op == "matmul" and min(*x.operands[0].shape[1:], x.shape[2]) > 1


def _extent(table: Indices) -> tuple[int, int]:
    """The number of steps in all spans, and the number of rows that they need."""
    if len(table) == 1:
        first, reach = table[0].tolist()
        steps = shortest = reach - first
    else:
        lengths = table[:, 1] - table[:, 0]
        first, reach, steps, shortest = table.min(), table.max(), lengths.sum(), lengths.min()
    if first < 0 or shortest < 1:
        raise ValueError("every span needs at least one sample")
    return int(steps), int(reach)


def _address(array: np.ndarray) -> int:
    """Null for an empty array, which is how machine code knows to skip an optional result."""
    if not array.size:
        return 0
    # The first way is several times quicker, which shows on short records.
    if array.flags.writeable:
        return addressof(c_char.from_buffer(array.data))
    return array.ctypes.data

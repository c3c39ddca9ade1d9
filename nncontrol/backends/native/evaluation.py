"""Decides where each symbol's value lives, and emits the code that puts it there.

Small arrays stay in registers and large ones in memory. A `take` is a new view of the same
elements. A symbol with one reader is computed when that reader asks, straight into its place.
"""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from nncontrol.backends.native import products
from nncontrol.backends.native.arithmetic import apply
from nncontrol.backends.native.builder import Builder, Vector, View, in_memory, in_registers
from nncontrol.graph.operations import OPERATIONS
from nncontrol.graph.symbols import Symbol, is_constant, is_reshape, ordered, split

REGISTERS_PER_ARRAY = 8
# Bounds the recursion through symbols that wait for their reader.
LONGEST_WAIT = 24


class Evaluator:
    def __init__(self, code: Builder) -> None:
        self.code = code
        self.views: dict[Symbol, View] = {}

    def is_small(self, x: Symbol) -> bool:
        return self.code.unrolled or x.size <= REGISTERS_PER_ARRAY * self.code.width

    def prepare(self, outputs: Sequence[Symbol]) -> None:
        """Compute what `outputs` need more than once."""
        order = [x for x in ordered(outputs, stop=self.views) if x not in self.views]
        readers = Counter([*outputs, *(operand for x in order for operand in x.operands)])
        waited: dict[Symbol, int] = {}
        for x in order:
            wait = 1 + max((waited.get(operand, 0) for operand in x.operands), default=0)
            if readers[x] > 1 or wait > LONGEST_WAIT:
                self.view(x)
            else:
                waited[x] = wait

    def view(self, x: Symbol) -> View:
        if x not in self.views:
            self.views[x] = self._compute(x)
        return self.views[x]

    def _compute(self, x: Symbol) -> View:
        code = self.code
        if x.op == "constant":
            if self.is_small(x):
                return code.literals(x.data)
            if is_constant(x, x.data.flat[0]):
                return View(code.table(x.data.flat[:1]), np.zeros(x.shape, np.int64))
            return in_memory(code.table(x.data), x.shape)
        if x.op == "take":
            source = self.view(x.operands[0])
            return View(source.pointer, np.asarray(source.index.ravel()[x.data]))
        if x.op == "concatenate" and self.is_small(x):
            return View(None, np.concatenate([self._lanes(p) for p in x.operands], x.data))
        unrolled = x.op != "matmul" or products.is_small(x.operands[0].shape, x.shape[2], code)
        target = in_registers(x.shape) if unrolled and self.is_small(x) else code.scratch(x.shape)
        self.write(x, target)
        return target

    def _lanes(self, x: Symbol) -> np.ndarray:
        view = self.view(x)
        if view.pointer is None:
            return view.index
        loaded = in_registers(x.shape)
        self.code.copy(view, loaded)
        return loaded.index

    def write(self, x: Symbol, target: View, add: bool = False) -> None:
        """Put the value of `x` in `target`, or add it to what is there."""
        if x.size == 0 or (add and is_constant(x, 0)):
            return
        waiting = x not in self.views
        piecewise = waiting and (add or not self.is_small(x))
        if waiting and x.op == "matmul":
            a, b = map(self.view, x.operands)
            products.multiply(self.code, a, b, target, add)
        elif waiting and is_reshape(x) and target.reshape(x.operands[0].shape).is_regular():
            self.write(x.operands[0], target.reshape(x.operands[0].shape), add)
        elif piecewise and x.op == "concatenate":
            for part, index in zip(x.operands, split(x, target.index), strict=True):
                self.write(part, View(target.pointer, index), add)
        elif piecewise and x.op == "add" and any(map(self._writes_in_place, x.operands)):
            first, second = sorted(x.operands, key=self._writes_in_place, reverse=True)
            self.write(first, target, add)
            self.write(second, target, add=True)
        elif waiting and x.op in OPERATIONS:
            self._write_elementwise(x, target, add)
        else:
            self.code.copy(self.view(x), target, add)

    def _writes_in_place(self, x: Symbol) -> bool:
        return x not in self.views and (x.op in ("matmul", "concatenate", "add") or is_reshape(x))

    def _write_elementwise(self, x: Symbol, target: View, add: bool) -> None:
        """One pass computes `x` together with the element-by-element work that only it needs."""
        fused, leaves = [x], list[Symbol]()
        for member in fused:
            for operand in member.operands:
                joins = operand not in self.views and operand.op in OPERATIONS
                (fused if joins else leaves).append(operand)
        leaves = list(dict.fromkeys(leaves))
        unroll = self.is_small(x)
        views = [self.view(leaf) for leaf in leaves]
        if not unroll:
            views = [self.code.regular(view) for view in views]
        for place, *pieces in self.code.chunks([target, *views], unroll):
            values: dict[Symbol, Vector] = dict(
                zip(leaves, map(self.code.get, pieces), strict=True)
            )
            for member in reversed(fused):
                values[member] = apply(
                    self.code, member.op, *map(values.__getitem__, member.operands)
                )
            self.code.put(place, values[x], add)

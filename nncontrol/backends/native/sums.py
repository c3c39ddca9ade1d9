"""Results that are added up over the steps of a loop."""

from collections.abc import Iterator

from nncontrol.backends.native import products
from nncontrol.backends.native.builder import View
from nncontrol.backends.native.evaluation import Evaluator
from nncontrol.graph.symbols import Symbol, is_reshape

# An outer product loads and stores its whole sum for one multiplication each. So the factors of
# this many steps wait, and then join the sum as one matrix product.
WAITING_STEPS = 32
SMALLEST_DEFERRED = 128


class Sum:
    """The running total of one symbol. It starts at zero where it is made."""

    def __init__(self, values: Evaluator, x: Symbol) -> None:
        self.values, self.code = values, values.code
        self.total = self._zeroed(x.shape)
        terms = list(_terms(x))
        self.at_once = [term for term in terms if not _is_large_outer_product(term)]
        self.deferred = [
            (term, [self._zeroed((1, WAITING_STEPS, factor.size)) for factor in term.operands])
            for term in filter(_is_large_outer_product, terms)
        ]
        if not self.deferred:
            self.at_once = [x]

    def _zeroed(self, shape: tuple[int, ...]) -> View:
        self.code.clear(place := self.code.scratch(shape))
        return place

    @property
    def needs(self) -> list[Symbol]:
        """What each step has to compute."""
        return [*self.at_once, *(factor for term, _ in self.deferred for factor in term.operands)]

    def add(self, step: str, steps: str) -> None:
        """Add the value at one step, counted from 0, out of `steps`."""
        code = self.code
        for term in self.at_once:
            self.values.write(term, self.total.reshape(term.shape), add=True)
        if not self.deferred:
            return
        slot = code.emit(f"urem i64 {step}, {WAITING_STEPS}")
        for term, waiting in self.deferred:
            for factor, rows in zip(term.operands, waiting, strict=True):
                row = code.offset(rows.pointer, code.emit(f"mul i64 {slot}, {factor.size}"))
                self.values.write(factor, View(row, rows.index[0, 0].reshape(factor.shape)))
        full = code.emit(f"icmp eq i64 {slot}, {WAITING_STEPS - 1}")
        ending = code.emit(f"icmp eq i64 {code.emit(f'add i64 {step}, 1')}, {steps}")
        with code.when(code.emit(f"or i1 {full}, {ending}")):
            for term, (left, right) in self.deferred:
                total = self.total.reshape(term.shape)
                products.multiply(code, left.transposed(), right, total, add=True)
                code.clear(left)


def _terms(x: Symbol) -> Iterator[Symbol]:
    pending = [x]
    while pending:
        term = pending.pop()
        if term.op == "add" or is_reshape(term):
            pending += term.operands
        else:
            yield term


def _is_large_outer_product(x: Symbol) -> bool:
    is_outer = x.op == "matmul" and x.operands[0].shape[::2] == (1, 1)
    return is_outer and x.size >= SMALLEST_DEFERRED and min(x.shape[1:]) > 2

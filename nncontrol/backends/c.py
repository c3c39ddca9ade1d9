"""A graph as the body of a C99 function: plain loops over one working array, with libm alone."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from nncontrol.arrays import Indices
from nncontrol.graph.operations import OPERATIONS
from nncontrol.graph.symbols import Symbol, ordered, split

_OPERATORS = {
    "add": "{} + {}",
    "subtract": "{} - {}",
    "multiply": "{} * {}",
    "divide": "{} / {}",
    "negative": "-{}",
    "less": "({} < {})",
    "less_equal": "({} <= {})",
    "equal": "({} == {})",
    "select": "({} != 0) ? {} : {}",
    "surrogate": "{}",
}


class _Place(NamedTuple):
    array: str
    positions: Indices


class CBody:
    """Statements that compute `outputs` from `inputs`, both given by the names of C arrays.

    Attributes:
        tables: The constant arrays that the statements read.
        work: The length of the array `work`, whose stretches are used again once they are free.
        operations: Arithmetic operations in one call, libm's aside.
        calls: Calls of libm.
    """

    def __init__(self, inputs: dict[str, Symbol], outputs: dict[str, Symbol], single: bool) -> None:
        self.single, self.real = single, "float" if single else "double"
        self.statements: list[str] = []
        self.work = self.operations = self.calls = 0
        self._tables: dict[str, str] = {}
        self._places = {x: _Place(name, x.positions) for name, x in inputs.items()}
        order = ordered(outputs.values())
        last_read = {_stored(operand): x for x in order if x.op != "take" for operand in x.operands}
        last_read |= {_stored(x): x for x in outputs.values()}
        kept, live = {_stored(x) for x in outputs.values()}, dict[Symbol, range]()
        for x in order:
            if x.op == "take":
                source = self._places[x.operands[0]]
                self._places[x] = _Place(source.array, np.asarray(source.positions.ravel()[x.data]))
            elif x.op == "constant":
                self._places[x] = _Place("", x.positions)
            elif x.op != "input":
                live[x] = stretch = _first_fit(x.size, list(live.values()))
                self.work = max(self.work, stretch.stop)
                self._places[x] = _Place("work", stretch.start + x.positions)
                self._compute(x)
                for done in {_stored(operand) for operand in x.operands} - kept:
                    if last_read[done] is x:
                        live.pop(done, None)
        for name, x in outputs.items():
            if x.size:
                self._assign(_Place(name, x.positions), "{}", [x])

    @property
    def tables(self) -> list[str]:
        return [definition.replace("@", name) for definition, name in self._tables.items()]

    def number(self, value: float) -> str:
        with np.errstate(over="ignore"):
            rounded = np.float32(value) if self.single else np.float64(value)
        if np.isfinite(rounded):
            return str(rounded) + "f" * self.single
        return "NAN" if np.isnan(rounded) else "INFINITY" if rounded > 0 else "-INFINITY"

    def _table(self, kind: str, items: Sequence[str]) -> str:
        rows = ",\n    ".join(", ".join(items[i : i + 8]) for i in range(0, len(items), 8))
        definition = f"static const {kind} @[{len(items)}] = {{\n    {rows}\n}};"
        return self._tables.setdefault(definition, f"table{len(self._tables)}")

    def _element(self, place: _Place, counters: str) -> str:
        """The C for an element, where `counters` names the loop over each axis."""
        positions = place.positions
        first, grid = int(positions.flat[0]), np.indices(positions.shape)
        strides = [
            int(np.take(positions, min(1, n - 1), axis).flat[0]) - first
            for axis, n in enumerate(positions.shape)
        ]
        if np.array_equal(
            positions, first + sum(s * g for s, g in zip(strides, grid, strict=True))
        ):
            terms = [
                c if s == 1 else f"{s}*{c}" for s, c in zip(strides, counters, strict=False) if s
            ]
            return f"{place.array}[{' + '.join([*terms, str(first)] if first or not terms else terms)}]"
        kind = "unsigned short" if positions.max() < 1 << 16 else "long"
        table = self._table(kind, [str(i) for i in positions.ravel()])
        lookup = _Place(table, np.arange(positions.size).reshape(positions.shape))
        return f"{place.array}[{self._element(lookup, counters)}]"

    def _read(self, x: Symbol, counters: str) -> str:
        if x.op != "constant":
            return self._element(self._places[x], counters)
        if len(items := [self.number(value) for value in x.data.ravel()]) == items.count(items[0]):
            return f"({items[0]})" if items[0].startswith("-") else items[0]
        return self._element(_Place(self._table(self.real, items), x.positions), counters)

    def _loops(self, shape: tuple[int, ...], counters: str) -> str:
        return "".join(
            f"for (int {c} = 0; {c} < {n}; {c}++) "
            for c, n in zip(counters, shape, strict=False)
            if n > 1
        )

    def _assign(self, target: _Place, form: str, operands: Sequence[Symbol]) -> None:
        value = form.format(*(self._read(x, "ijklmn") for x in operands))
        self.statements.append(
            self._loops(target.positions.shape, "ijklmn")
            + f"{self._element(target, 'ijklmn')} = {value};"
        )

    def _compute(self, x: Symbol) -> None:
        target = self._places[x]
        if x.op == "concatenate":
            for part, positions in zip(x.operands, split(x, target.positions), strict=True):
                self._assign(_Place("work", positions), "{}", [part])
        elif x.op == "matmul":
            a, b = x.operands
            self.operations += 2 * x.size * a.shape[2]
            self.statements.append(
                f"{self._loops(x.shape, 'ijk')}{{ {self.real} sum = 0; {self._loops(a.shape[2:], 'l')}"
                f"sum += {self._read(a, 'ijl')} * {self._read(b, 'ilk')}; "
                f"{self._element(target, 'ijk')} = sum; }}"
            )
        elif OPERATIONS[x.op].in_libm:
            self.calls += x.size
            self._assign(
                target,
                f"{x.op}{'f' * self.single}({', '.join(['{}'] * len(x.operands))})",
                x.operands,
            )
        elif x.op == "equal" and x.operands[0] is x.operands[1]:
            self._assign(target, "!isnan({})", x.operands[:1])
        else:
            self.operations += x.size
            self._assign(target, _OPERATORS[x.op], x.operands[: _OPERATORS[x.op].count("{}")])


def _stored(x: Symbol) -> Symbol:
    return x.operands[0] if x.op == "take" else x


def _first_fit(size: int, taken: list[range]) -> range:
    start = 0
    for stretch in sorted(taken, key=lambda stretch: stretch.start):
        if stretch.start - start >= size:
            break
        start = stretch.stop
    return range(start, start + size)

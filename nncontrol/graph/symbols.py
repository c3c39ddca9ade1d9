"""Symbols, and the primitives that make one from others.

A symbol stands for an array of float64 and answers NumPy's calls. There are six kinds: an input,
a constant, `take` (any slice, transposition or broadcast), `concatenate`, `matmul`, and the
element-by-element operations. Equal expressions are one object, so nothing is computed twice.
"""

from __future__ import annotations

import math
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any, NoReturn

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from nncontrol.arrays import Indices, check_size, locked
from nncontrol.graph.operations import OPERATIONS

Shape = tuple[int, ...]
LARGEST_ARRAY = 30_000_000
AS_INDEX = "a signal is used as an index, a mask or a size; use np.where or np.interp"
NUMPY_CALLS: dict[Callable[..., Any], Callable[..., Any]] = {}
_known: weakref.WeakValueDictionary[tuple[Any, ...], Symbol] = weakref.WeakValueDictionary()


class TraceError(TypeError):
    """An equation does something with a signal that cannot be compiled."""


class Traced(NDArrayOperatorsMixin):
    """An array whose values are known only when the compiled code runs."""

    shape: Shape

    def read(self) -> Symbol:
        """Its present value."""
        raise NotImplementedError

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("a single number has no length")
        return self.shape[0]

    def __iter__(self) -> Iterator[Any]:
        return (self[row] for row in range(len(self)))  # type: ignore[index]

    def __bool__(self) -> NoReturn:
        raise TraceError(
            "`if`, `and`, `or`, `min` or `max` is applied to a signal; "
            "use np.where, np.minimum, np.maximum or np.clip, and join a list for them by np.stack"
        )

    def __float__(self) -> NoReturn:
        raise TraceError(
            "a signal is turned into a plain number, by `math`, by float() or by storing it in "
            "np.zeros(...); use NumPy's functions (np.sin), and return a list or fill "
            "np.zeros_like(x, shape=...)"
        )

    __int__ = __float__

    def __index__(self) -> NoReturn:
        raise TraceError(AS_INDEX)


class Symbol(Traced):
    """One value in a graph. It never changes, and its truth values are the numbers 0 and 1."""

    __hash__ = object.__hash__
    # Where an input's values lie, for trying equations out.
    centre: Any = 0
    spread: Any = 1

    def __init__(self, op: str, operands: tuple[Symbol, ...], shape: Shape, data: Any = None):
        self.op, self.operands, self.shape, self.data = op, operands, shape, data
        self.size = _checked_size(shape)
        self.ndim = len(shape)

    def read(self) -> Symbol:
        return self

    @property
    def positions(self) -> Indices:
        """The flat position of each element, in this symbol's shape."""
        return np.arange(self.size).reshape(self.shape)

    @property
    def T(self) -> Symbol:
        return take(self, self.positions.T)

    def reshape(self, *shape: Any) -> Symbol:
        return take(self, self.positions.reshape(*shape))

    def ravel(self) -> Symbol:
        return self.reshape(self.size)

    flatten = ravel

    def copy(self) -> Any:
        """An array of this symbol's elements, which can be assigned to."""
        elements = np.empty(self.size, dtype=object)
        for position in range(self.size):
            elements[position] = take(self, np.array(position))
        return elements.reshape(self.shape)

    def __getitem__(self, key: Any) -> Symbol:
        if isinstance(key, Traced):
            raise TraceError(AS_INDEX)
        return take(self, np.asarray(self.positions[key]))

    def __setitem__(self, key: Any, value: Any) -> NoReturn:
        raise TraceError("a signal is changed in place; assign into its .copy()")

    def __array_ufunc__(self, ufunc: Any, method: Any, *operands: Any, **options: Any) -> Any:
        # `x += 1` arrives with out=x. Symbols never change, so the name is rebound instead.
        options.pop("out", None)
        return numpy_call(ufunc, method)(*map(lift, operands), **options)

    def __array_function__(self, function: Any, types: Any, args: Any, options: Any) -> Any:
        return numpy_call(function)(*args, **options)

    def __getattr__(self, name: str) -> Any:
        # Gives x.sum() and x.clip(...), and the x.tanh() that NumPy calls on arrays of symbols.
        function = vars(np).get(name)
        if not callable(function) or function not in NUMPY_CALLS:
            raise AttributeError(f"a signal has no attribute {name!r}")
        return partial(function, self)

    def __repr__(self) -> str:
        return f"<{self.op} {self.shape}>"


def numpy_call(function: Any, method: str = "__call__") -> Callable[..., Any]:
    """What computes one of NumPy's functions on symbols."""
    if method != "__call__":
        raise TraceError(
            f"np.{function.__name__}.{method} cannot be compiled; "
            "use np.sum, np.max, np.cumsum, np.outer or a loop"
        )
    if function not in NUMPY_CALLS:
        raise TraceError(f"{function.__name__} cannot be compiled; write it in simpler calls")
    return NUMPY_CALLS[function]


def _checked_size(shape: Shape) -> int:
    cure = "use a smaller diagram, or an engine that needs less (BPTT)"
    check_size(size := math.prod(shape), "numbers at every step", LARGEST_ARRAY, cure)
    return size


def _make(op: str, operands: Sequence[Symbol], shape: Shape, data: Any = None) -> Symbol:
    detail = data.tobytes() if isinstance(data, np.ndarray) else data
    key = (op, tuple(map(id, operands)), shape, detail)
    if (found := _known.get(key)) is None:
        found = _known[key] = Symbol(op, tuple(operands), shape, data)
    return found


def symbol(*shape: int) -> Symbol:
    """A new input."""
    return Symbol("input", (), shape)


def constant(value: Any) -> Symbol:
    array = locked(np.array(value, dtype=float, order="C"))
    return _make("constant", (), array.shape, array)


def zeros(*shape: int) -> Symbol:
    _checked_size(shape)
    return constant(np.zeros(shape))


def lift(value: Any) -> Symbol:
    """A symbol from a symbol, a number, or nested lists and arrays of either."""
    if isinstance(value, Traced):
        return value.read()
    if isinstance(value, np.ndarray) and value.dtype == object:
        return lift(value.tolist())
    if isinstance(value, list | tuple) and not all(isinstance(x, float) for x in value):
        rows = [lift(row) for row in value]
        if len({row.shape for row in rows}) > 1:
            rows = [row.reshape(()) if row.size == 1 else row for row in rows]
        return concatenate([row[None] for row in rows])
    if np.asarray(value).dtype.kind not in "biuf":
        raise TraceError(f"expected real numbers or signals, not {value!r}")
    return constant(value)


def is_constant(x: Symbol, value: float) -> bool:
    return x.op == "constant" and bool((x.data == value).all())


def is_reshape(x: Symbol) -> bool:
    return x.op == "take" and np.array_equal(x.data.ravel(), x.operands[0].positions.ravel())


def take(x: Symbol, positions: Indices) -> Symbol:
    """The elements of `x` at these flat positions, in their shape."""
    if positions.size == 0:
        return zeros(*positions.shape)
    if x.op == "constant":
        return constant(x.data.ravel()[positions])
    if x.op == "take":
        return take(x.operands[0], np.asarray(x.data.ravel()[positions]))
    if positions.shape == x.shape and np.array_equal(positions, x.positions):
        return x
    if x.op == "concatenate":
        for part, held in zip(x.operands, split(x, x.positions), strict=True):
            held = held.ravel()
            within = np.minimum(held.searchsorted(positions), held.size - 1)
            if np.array_equal(held[within], positions):
                return take(part, np.asarray(within))
    return _make("take", (x,), positions.shape, locked(np.array(positions, np.int64, order="C")))


def broadcast(x: Symbol, shape: Shape) -> Symbol:
    if x.shape == shape:
        return x
    _checked_size(shape)
    return take(x, np.broadcast_to(x.positions, shape))


def concatenate(parts: Iterable[Any], axis: int = 0) -> Symbol:
    symbols = [lift(part) for part in parts]
    shape = np.concatenate([np.empty(part.shape, bool) for part in symbols], axis).shape
    symbols = [part for part in symbols if part.size]
    if not symbols:
        return zeros(*shape)
    if len(symbols) == 1:
        return symbols[0]
    if all(part.op == "constant" for part in symbols):
        return constant(np.concatenate([part.data for part in symbols], axis))
    return _make("concatenate", symbols, shape, axis % len(shape))


def split(joined: Symbol, array: Indices) -> list[Indices]:
    """Cut an array shaped like the concatenation `joined` where its parts meet."""
    ends = np.cumsum([part.shape[joined.data] for part in joined.operands])
    return np.split(array, ends[:-1], joined.data)


_ZERO = zeros(1)


class Pool:
    """Numbers the elements of several symbols, so that NumPy can move them about as integers.

    An element's number is its symbol's place in the pool times LARGEST_ARRAY, plus its position.
    The number 0 stands for the value zero.
    """

    def __init__(self) -> None:
        self._symbols = [_ZERO]

    def add(self, value: Any) -> Indices:
        """The numbers of a new member's elements, in its shape."""
        self._symbols.append(x := lift(value))
        return np.asarray(x.positions + (len(self._symbols) - 1) * LARGEST_ARRAY)

    def gather(self, numbers: Indices) -> Symbol:
        """The elements that have these numbers, in their shape."""
        owners, positions = np.divmod(np.asarray(numbers).ravel(), LARGEST_ARRAY)
        if owners.size and (owners == owners[0]).all():
            return take(self._symbols[owners[0]], positions.reshape(numbers.shape))
        _, firsts = np.unique(owners, return_index=True)
        parts, places, used = [zeros(0)], np.empty_like(owners), 0
        for owner in owners[np.sort(firsts)]:
            wanted, order = np.unique(positions[owners == owner], return_inverse=True)
            parts.append(take(self._symbols[owner], wanted))
            places[owners == owner], used = used + order, used + len(wanted)
        return take(concatenate(parts), places.reshape(numbers.shape))


def elementwise(op: str, *values: Any) -> Symbol:
    operands = [lift(value) for value in values]
    shape = np.broadcast_shapes(*(x.shape for x in operands))
    operands = [broadcast(x, shape) for x in operands]
    if 0 in shape:
        return zeros(*shape)
    if all(x.op == "constant" for x in operands):
        with np.errstate(all="ignore"):
            return constant(OPERATIONS[op].evaluate(*(x.data for x in operands)))
    simpler = _simplified(op, operands)
    return _make(op, operands, shape) if simpler is None else simpler


def _simplified(op: str, operands: list[Symbol]) -> Symbol | None:
    a, b = operands[0], operands[-1]
    if op in ("add", "multiply"):
        for one, other in ((a, b), (b, a)):
            if is_constant(one, 0):
                return other if op == "add" else one
            if op == "multiply" and is_constant(one, 1):
                return other
    if (op == "subtract" and is_constant(b, 0)) or (op == "divide" and is_constant(b, 1)):
        return a
    if op == "select":
        if is_constant(a, 1) or operands[1] is b:
            return operands[1]
        if is_constant(a, 0):
            return b
    return None


def product(a: Symbol, b: Symbol) -> Symbol:
    """The primitive behind `@`: (stack, rows, inner) times (stack, inner, columns)."""
    (stack, rows, inner), columns = a.shape, b.shape[-1]
    if b.shape != (stack, inner, columns):
        raise ValueError(f"cannot multiply matrices of shapes {a.shape[1:]} and {b.shape[1:]}")
    if 0 in (a.size, b.size) or is_constant(a, 0) or is_constant(b, 0):
        return zeros(stack, rows, columns)
    if a.op == b.op == "constant":
        return constant(a.data @ b.data)
    for one, other in ((a, b), (b, a)):
        square = one.op == "constant" and one.shape[1] == one.shape[2]
        if square and (one.data == np.eye(inner)).all():
            return other
    return _make("matmul", (a, b), (stack, rows, columns))


def rebuild(op: str, operands: Sequence[Symbol], data: Any) -> Symbol:
    """Apply the primitive named `op` to new operands."""
    match op:
        case "constant":
            return constant(data)
        case "take":
            return take(operands[0], data)
        case "concatenate":
            return concatenate(operands, data)
        case "matmul":
            return product(*operands)
    return elementwise(op, *operands)


def ordered(outputs: Iterable[Symbol], stop: Iterable[Symbol] = ()) -> list[Symbol]:
    """Everything that `outputs` rest on, operands first, looking no further back than `stop`."""
    leaves = set(stop)
    order: dict[Symbol, None] = {}
    stack = [(x, False) for x in reversed(list(outputs))]
    while stack:
        x, ready = stack.pop()
        if ready or x in leaves:
            order[x] = None
        elif x not in order:
            stack.append((x, True))
            stack.extend((operand, False) for operand in reversed(x.operands))
    return list(order)


def downstream(sources: Iterable[Symbol], order: Iterable[Symbol]) -> set[Symbol]:
    """`sources`, and whatever in `order` depends on one of them."""
    reached = set(sources)
    for x in order:
        if not reached.isdisjoint(x.operands):
            reached.add(x)
    return reached


def substitute(outputs: Sequence[Symbol], changes: dict[Symbol, Symbol]) -> list[Symbol]:
    """`outputs` with some of the symbols that they rest on replaced."""
    new = dict(changes)
    for x in ordered(outputs, stop=changes):
        if x not in new and any(operand in new for operand in x.operands):
            new[x] = rebuild(x.op, [new.get(operand, operand) for operand in x.operands], x.data)
    return [new.get(x, x) for x in outputs]

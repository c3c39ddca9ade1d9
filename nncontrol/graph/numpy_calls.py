"""NumPy's functions on symbols, each written in the graph's primitives."""

import math
import operator
from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import numpy as np

from nncontrol.graph.operations import OPERATIONS
from nncontrol.graph.symbols import (
    NUMPY_CALLS,
    Symbol,
    TraceError,
    broadcast,
    concatenate,
    elementwise,
    lift,
    product,
    take,
    zeros,
)

select = partial(elementwise, "select")


def matmul(left: Any, right: Any) -> Symbol:
    a, b = lift(left), lift(right)
    if 0 in (a.ndim, b.ndim) or a.shape[-1] != b.shape[max(-2, -b.ndim)]:
        raise ValueError(f"cannot multiply arrays of shapes {a.shape} and {b.shape}")
    if a.ndim == 2 and b.ndim == 1:
        # Signals travel as rows, so that a stack of them is one matrix product.
        return matmul(b, a.T)
    if b.ndim <= 2:
        rows = a.reshape(1, math.prod(a.shape[:-1]), a.shape[-1])
        matrix = b.reshape(1, len(b), math.prod(b.shape[1:]))
        return product(rows, matrix).reshape(a.shape[:-1] + b.shape[1:])
    if a.ndim == 1:
        return matmul(a[None], b)[..., 0, :]
    stack = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    a, b = (
        broadcast(x, stack + x.shape[-2:]).reshape(math.prod(stack), *x.shape[-2:]) for x in (a, b)
    )
    return product(a, b).reshape(*stack, a.shape[1], b.shape[2])


def _maximum(left: Any, right: Any, sign: int = 1) -> Symbol:
    a, b = lift(left), lift(right)
    if a.op == "constant":
        a, b = b, a
    # NaN on either side comes through, as in NumPy.
    return select(b != b, b, select(a < b if sign > 0 else b < a, b, a))


_minimum = partial(_maximum, sign=-1)


def _clip(x: Any, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None) -> Any:
    low, high = min if a_min is None else a_min, max if a_max is None else a_max
    x = x if low is None else _maximum(x, low)
    return x if high is None else _minimum(x, high)


def _power(base: Any, power: Any) -> Symbol:
    x, exponent = lift(base), lift(power)
    if exponent.op == "constant" and exponent.ndim == 0:
        value = float(exponent.data)
        if value == 0.5:
            return elementwise("sqrt", x)
        if value.is_integer() and abs(value) <= 16:
            whole = reduce(operator.mul, [x] * abs(int(value)), lift(np.ones(x.shape)))
            return whole if value >= 0 else 1 / whole
    return elementwise("pow", x, exponent)


def _reduction(of_last_axis: Callable[[Symbol], Any]) -> Callable[..., Any]:
    def reduced(x: Symbol, axis: int | None = None, keepdims: Any = False) -> Any:
        along: Any = x.ravel() if axis is None else take(x, np.moveaxis(x.positions, axis, -1))
        return of_last_axis(along).reshape(np.shape(x.positions.sum(axis, keepdims=keepdims)))

    return reduced


def _fold(combine: Callable[..., Any]) -> Callable[..., Any]:
    return _reduction(lambda x: reduce(combine, (x[..., i] for i in range(x.shape[-1]))))


_sum = _reduction(lambda x: x @ np.ones(x.shape[-1]))


def _rearranged(function: Callable[..., Any]) -> Callable[..., Symbol]:
    """A function that only moves elements about: NumPy moves their positions."""
    return lambda x, *args, **options: take(x, function(x.positions, *args, **options))


def _joined(at_least: Callable[..., Any], axis: Callable[[int], int]) -> Callable[..., Symbol]:
    def join(parts: Any) -> Symbol:
        shaped = [take(x, at_least(x.positions)) for x in map(lift, parts)]
        return concatenate(shaped, axis(shaped[0].ndim))

    return join


def _diag(x: Symbol) -> Any:
    return take(x, np.diag(x.positions)) if x.ndim == 2 else np.eye(x.size) * x


def _interp(x: Any, xp: Any, fp: Any) -> Any:
    knots, values = lift(xp), lift(fp)
    slopes = (values[1:] - values[:-1]) / (knots[1:] - knots[:-1])
    at = lift(x)[..., None]
    travelled = select(at < knots[1:], _maximum(at, knots[:-1]), knots[1:]) - knots[:-1]
    return values[0] + select(at != at, at, travelled) @ slopes


def _solve(matrix: Any, right: Any) -> Symbol:
    """Gauss-Jordan elimination with partial pivoting, unrolled."""
    a, b = lift(matrix), lift(right)
    size = len(a)
    rows = list(concatenate([a, b.reshape(size, -1)], axis=1))
    for i in range(size):
        for j in range(i + 1, size):
            swap = abs(rows[i][0]) < abs(rows[j][0])
            rows[i], rows[j] = select(swap, rows[j], rows[i]), select(swap, rows[i], rows[j])
        pivot = rows[i][1:] / rows[i][0]
        rows = [pivot if j == i else row[1:] - row[0] * pivot for j, row in enumerate(rows)]
    return lift(rows).reshape(b.shape)


def _norm(x: Symbol, ord: int | None = None, axis: int | None = None) -> Any:
    if ord not in (None, 2) or (ord == 2 and x.ndim > 1 and axis is None):
        raise TraceError("only the Euclidean norm can be compiled; write the sum out")
    return np.sqrt(_sum(x * x, axis))


def _round(x: Any) -> Any:
    nearest = np.floor(x + 0.5)
    return select((nearest - x == 0.5) * (nearest % 2), nearest - 1, nearest)


def _assignable(fill: float) -> Callable[..., Any]:
    return lambda x, dtype=None: (zeros(*x.shape) + fill).copy()


def _truth(x: Any) -> Any:
    return lift(x) != 0


_CALLS: dict[Any, Callable[..., Any]] = {
    **{entry.evaluate: partial(elementwise, op) for op, entry in OPERATIONS.items()},
    np.power: _power,
    np.float_power: _power,
    np.absolute: partial(elementwise, "fabs"),
    np.positive: lift,
    np.square: lambda x: x * x,
    np.reciprocal: lambda x: 1 / x,
    np.cbrt: lambda x: np.sign(x) * abs(x) ** (1 / 3),
    np.hypot: lambda a, b: np.sqrt(lift(a) ** 2 + lift(b) ** 2),
    np.exp2: lambda x: np.exp(x * math.log(2)),
    np.log2: lambda x: np.log(x) / math.log(2),
    np.log10: lambda x: np.log(x) / math.log(10),
    np.logaddexp: lambda a, b: _maximum(a, b) + np.log1p(np.exp(-abs(lift(a) - b))),
    np.arctanh: lambda x: (np.log1p(x) - np.log1p(-x)) / 2,
    np.arcsinh: lambda x: select(x < 0, -1, 1) * np.log(_maximum(x, -x) + np.sqrt(x * x + 1)),
    np.deg2rad: lambda x: x * (math.pi / 180),
    np.radians: lambda x: x * (math.pi / 180),
    np.rad2deg: lambda x: x * (180 / math.pi),
    np.degrees: lambda x: x * (180 / math.pi),
    np.sign: lambda x: select(x != x, x, (x > 0) - (x < 0)),
    np.heaviside: lambda x, at_zero: select(lift(x) == 0, at_zero, lift(x) > 0),
    np.ceil: lambda x: -np.floor(-x),
    np.round: _round,
    np.rint: _round,
    np.floor_divide: lambda a, b: np.floor(lift(a) / b),
    np.remainder: lambda a, b: a - b * np.floor(lift(a) / b),
    np.greater: lambda a, b: elementwise("less", b, a),
    np.greater_equal: lambda a, b: elementwise("less_equal", b, a),
    np.not_equal: lambda a, b: 1 - elementwise("equal", a, b),
    np.isnan: lambda x: x != x,
    np.isfinite: lambda x: abs(x) < np.inf,
    np.logical_and: lambda a, b: _truth(a) * _truth(b),
    np.bitwise_and: lambda a, b: _truth(a) * _truth(b),
    np.logical_or: lambda a, b: select(a, 1, _truth(b)),
    np.bitwise_or: lambda a, b: select(a, 1, _truth(b)),
    np.logical_not: lambda x: x == 0,
    np.invert: lambda x: x == 0,
    np.maximum: _maximum,
    np.minimum: _minimum,
    np.fmax: lambda a, b: select(np.isnan(a) | (lift(a) < b), b, a),
    np.fmin: lambda a, b: select(np.isnan(a) | (lift(b) < a), b, a),
    np.clip: _clip,
    np.interp: _interp,
    np.polyval: lambda p, x: reduce(lambda total, c: total * x + c, lift(p), lift(0)),
    np.matmul: matmul,
    np.dot: lambda a, b: matmul(a, b) if lift(a).ndim and lift(b).ndim else lift(a) * b,
    np.outer: lambda a, b: matmul(lift(a).reshape(-1, 1), lift(b).reshape(1, -1)),
    np.linalg.solve: _solve,
    np.linalg.inv: lambda a: _solve(a, np.eye(len(a))),
    np.linalg.norm: _norm,
    np.sum: _sum,
    np.mean: _reduction(lambda x: x @ np.full(x.shape[-1], 1 / x.shape[-1])),
    np.prod: _fold(np.multiply),
    np.max: _fold(_maximum),
    np.min: _fold(_minimum),
    np.any: lambda x, axis=None: _sum(_truth(x), axis) > 0,
    np.all: lambda x, axis=None: _sum(x == 0, axis) == 0,
    np.cumsum: lambda x: np.tri(x.size) @ x.ravel(),
    np.diff: lambda x: x[..., 1:] - x[..., :-1],
    np.diag: _diag,
    np.trace: lambda x: _sum(_diag(x)),
    np.concatenate: concatenate,
    np.append: lambda a, b: concatenate([lift(a).ravel(), lift(b).ravel()]),
    np.stack: lambda parts, axis=0: concatenate(
        [np.expand_dims(lift(x), axis) for x in parts], axis
    ),
    np.hstack: _joined(np.atleast_1d, lambda ndim: min(ndim - 1, 1)),
    np.vstack: _joined(np.atleast_2d, lambda ndim: 0),
    np.split: lambda x, *args, **options: [
        take(x, part) for part in np.split(x.positions, *args, **options)
    ],
    np.zeros_like: _assignable(0),
    np.empty_like: _assignable(0),
    np.ones_like: _assignable(1),
    np.copy: Symbol.copy,
    np.shape: lambda x: x.shape,
    np.size: lambda x: x.size,
    np.ndim: lambda x: x.ndim,
}
_MOVES: list[Any] = [
    *(np.reshape, np.ravel, np.squeeze, np.expand_dims, np.atleast_1d, np.atleast_2d),
    *(
        np.transpose,
        np.swapaxes,
        np.moveaxis,
        np.roll,
        np.flip,
        np.tile,
        np.repeat,
        np.broadcast_to,
    ),
]
NUMPY_CALLS.update(_CALLS | {function: _rearranged(function) for function in _MOVES})

"""Products of vectors and matrices, and linear equations."""

import math
from collections.abc import Callable
from functools import cache, reduce
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from nncontrol.graph.numpy_calls.elements import select
from nncontrol.graph.symbols import Symbol, broadcast, concatenate, lift, product, zeros

# Expansion by minors takes n 2^n products, and elimination about n^3 with its pivoting.
LARGEST_EXPANSION = 4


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


def _tensordot(a: Any, b: Any, axes: Any = 2) -> Symbol:
    a, b = lift(a), lift(b)
    pair = axes if np.iterable(axes) else (range(-axes, 0), range(axes))
    ours, theirs = (normalize_axis_tuple(at, x.ndim) for at, x in zip(pair, (a, b), strict=True))
    summed = len(ours)
    a, b = np.moveaxis(a, ours, range(-summed, 0)), np.moveaxis(b, theirs, range(summed))
    rows, columns, inner = a.shape[: a.ndim - summed], b.shape[summed:], math.prod(b.shape[:summed])
    flat = matmul(a.reshape(math.prod(rows), inner), b.reshape(inner, math.prod(columns)))
    return flat.reshape(rows + columns)


def _dot(a: Any, b: Any) -> Symbol:
    a, b = lift(a), lift(b)
    if 0 in (a.ndim, b.ndim):
        return a * b
    return matmul(a, b) if b.ndim <= 2 else _tensordot(a, b, (-1, -2))


def _inner(a: Any, b: Any) -> Symbol:
    return _tensordot(a, b, (-1, -1)) if np.ndim(a) and np.ndim(b) else lift(a) * b


def _kron(a: Any, b: Any) -> Symbol:
    a, b = lift(a), lift(b)
    ones = [np.ones(x.shape, int) for x in (a, b)]
    return a.ravel()[np.kron(a.positions, ones[1])] * b.ravel()[np.kron(ones[0], b.positions)]


def _cross(
    a: Any, b: Any, axisa: int = -1, axisb: int = -1, axisc: int = -1, axis: int | None = None
) -> Any:
    axisa, axisb, axisc = (axisa, axisb, axisc) if axis is None else (axis,) * 3
    a, b = lift(a), lift(b)
    a, b = np.moveaxis(a, axisa, -1), np.moveaxis(b, axisb, -1)
    if a.shape[-1] == b.shape[-1] == 2:
        return a[..., 0] * b[..., 1] - a[..., 1] * b[..., 0]
    a, b = (concatenate([x, zeros(*x.shape[:-1], 3 - x.shape[-1])], -1) for x in (a, b))
    after, before = [1, 2, 0], [2, 0, 1]
    return np.moveaxis(a[..., after] * b[..., before] - a[..., before] * b[..., after], -1, axisc)


def _over_stacks(function: Callable[..., Any], *matrices: Symbol) -> Symbol:
    """A function of matrices, applied along any leading axes."""
    stack = np.broadcast_shapes(*(x.shape[:-2] for x in matrices))
    spread = [broadcast(x, stack + x.shape[-2:]) for x in matrices]
    results = lift([function(*(x[index] for x in spread)) for index in np.ndindex(stack)])
    return results.reshape(stack + results.shape[1:])


def _pivot(rows: list[Symbol], i: int) -> list[Any]:
    """Bring the largest first element from row i on to row i, and say which swaps were made."""
    swaps = []
    for j in range(i + 1, len(rows)):
        swaps.append(swap := abs(rows[i][0]) < abs(rows[j][0]))
        rows[i], rows[j] = select(swap, rows[j], rows[i]), select(swap, rows[i], rows[j])
    return swaps


def _eliminate(a: Symbol, b: Symbol) -> Symbol:
    """Gauss-Jordan elimination with partial pivoting, unrolled."""
    rows = list(concatenate([a, b], axis=1))
    for i in range(len(rows)):
        _pivot(rows, i)
        pivot = rows[i][1:] / rows[i][0]
        rows = [pivot if j == i else row[1:] - row[0] * pivot for j, row in enumerate(rows)]
    return lift(rows).reshape(b.shape)


def _solve(a: Any, b: Any) -> Symbol:
    a, b = lift(a), lift(b)
    if b.ndim == 1:
        return _solve(a, b[:, None])[..., 0]
    return _over_stacks(_eliminate, a, b)


def _determinant(a: Symbol) -> Any:
    @cache
    def minor(columns: tuple[int, ...]) -> Any:
        """Of the last rows. It has no division, and so has its slopes at a singular matrix too."""
        terms = (
            (-1) ** i * a[-len(columns), column] * minor(columns[:i] + columns[i + 1 :])
            for i, column in enumerate(columns)
        )
        return sum(terms) if columns else 1

    if len(a) <= LARGEST_EXPANSION:
        return minor(tuple(range(len(a))))
    rows = list(a)
    sign = math.prod(select(swap, -1, 1) for swap in _pivot(rows, 0))
    corner, below = rows[0][0], lift(rows[1:])
    multiples = below[:, :1] / select(corner == 0, 1, corner)
    return sign * corner * _determinant(below[:, 1:] - multiples * rows[0][1:])


def _matrix_power(a: Any, n: int) -> Any:
    factors = [np.linalg.inv(a) if n < 0 else a] * abs(n)
    return reduce(matmul, factors) if n else broadcast(lift(np.eye(a.shape[-1])), a.shape)


def _trace(a: Any, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Any:
    return np.sum(np.diagonal(a, offset, axis1, axis2), axis=-1)


CALLS: dict[Any, Callable[..., Any]] = {
    np.matmul: matmul,
    np.dot: _dot,
    np.vdot: lambda a, b: matmul(lift(a).ravel(), lift(b).ravel()),
    np.inner: _inner,
    np.outer: lambda a, b: matmul(lift(a).reshape(-1, 1), lift(b).reshape(1, -1)),
    np.tensordot: _tensordot,
    np.kron: _kron,
    np.cross: _cross,
    np.trace: _trace,
    np.linalg.solve: _solve,
    np.linalg.inv: lambda a: _solve(a, np.eye(a.shape[-1])),
    np.linalg.det: lambda a: _over_stacks(_determinant, a),
    np.linalg.matrix_power: _matrix_power,
}

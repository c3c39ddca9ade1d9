"""Functions that combine the elements along axes."""

import math
from collections.abc import Callable
from functools import partial, reduce
from itertools import accumulate
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from nncontrol.graph.numpy_calls.elements import maximum, minimum, select, truth
from nncontrol.graph.symbols import TraceError, broadcast, concatenate, lift, take

Combine = Callable[[Any, Any], Any]


def _reduce(
    combine: Combine,
    neutral: float,
    a: Any,
    axis: Any = None,
    *,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
) -> Any:
    x = select(where, a, neutral)
    axes = normalize_axis_tuple(range(x.ndim) if axis is None or not x.ndim else axis, x.ndim)
    kept = [i for i in range(x.ndim) if i not in axes]
    shape, length = tuple(x.shape[i] for i in kept), math.prod(x.shape[i] for i in axes)
    rows = take(x, x.positions.transpose(*kept, *axes).reshape(*shape, length))
    if combine is np.add:
        result = rows @ np.ones(length)
    elif length:
        result = reduce(combine, (rows[..., i] for i in range(length)))
    else:
        result = broadcast(lift(neutral), shape)
    result = result if initial is None else combine(result, initial)
    return np.expand_dims(result, axes) if keepdims else result


_sum, _product = partial(_reduce, np.add, 0), partial(_reduce, np.multiply, 1)
_max, _min = partial(_reduce, maximum, -np.inf), partial(_reduce, minimum, np.inf)


def _count(a: Any, axis: Any, keepdims: bool, where: Any) -> Any:
    return _sum(np.ones(np.shape(a)), axis, keepdims=keepdims, where=where)


def _mean(a: Any, axis: Any = None, *, keepdims: bool = False, where: Any = True) -> Any:
    # Dividing last keeps the mean of equal whole numbers exact.
    return _sum(a, axis, keepdims=keepdims, where=where) / _count(a, axis, keepdims, where)


def _variance(
    a: Any, axis: Any = None, *, ddof: float = 0, keepdims: bool = False, where: Any = True
) -> Any:
    squares = (a - _mean(a, axis, keepdims=True, where=where)) ** 2
    freedom = maximum(_count(a, axis, keepdims, where) - ddof, 0)
    return _sum(squares, axis, keepdims=keepdims, where=where) / freedom


def _deviation(
    a: Any, axis: Any = None, *, ddof: float = 0, keepdims: bool = False, where: Any = True
) -> Any:
    return np.sqrt(_variance(a, axis, ddof=ddof, keepdims=keepdims, where=where))


def _any(a: Any, axis: Any = None, *, keepdims: bool = False, where: Any = True) -> Any:
    return _sum(truth(a), axis, keepdims=keepdims, where=where) > 0


def _all(a: Any, axis: Any = None, *, keepdims: bool = False, where: Any = True) -> Any:
    return _sum(a == 0, axis, keepdims=keepdims, where=where) == 0


def _range(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    return _max(a, axis, keepdims=keepdims) - _min(a, axis, keepdims=keepdims)


def _norm(x: Any, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Any:
    axes = normalize_axis_tuple(range(x.ndim) if axis is None else axis, x.ndim)
    extremes = {np.inf: _max, -np.inf: _min}
    if ord in (None, "fro", "f") or (ord == 2 and len(axes) == 1):
        return np.sqrt(_sum(x * x, axes, keepdims=keepdims))
    if len(axes) == 1:
        if ord in extremes:
            return extremes[ord](abs(x), axes, keepdims=keepdims)
        total = _sum(abs(x) ** ord if ord else x != 0, axes, keepdims=keepdims)
        return total ** (1 / ord) if ord else total
    if ord not in (1, -1, *extremes):
        raise TraceError(
            "a matrix's singular values cannot be compiled; use ord='fro', 1 or np.inf"
        )
    sums = _sum(abs(x), axes[ord in extremes], keepdims=True)
    return extremes[ord * np.inf](sums, axes, keepdims=keepdims)


def _running(combine: Combine, a: Any, axis: Any = None) -> Any:
    """One term at a time, so that a later NaN stays out of the earlier results."""
    x, axis = (a.ravel(), 0) if axis is None else (np.atleast_1d(a), axis)
    terms = (np.take(x, [i], axis) for i in range(x.shape[axis]))
    return concatenate(accumulate(terms, combine), axis) if x.size else x


def _diff(a: Any, n: int = 1, axis: int = -1, prepend: Any = None, append: Any = None) -> Any:
    a = lift(a)
    edge = tuple(1 if i == axis % a.ndim else size for i, size in enumerate(a.shape))
    parts = [lift(part) for part in (prepend, a, append) if part is not None] if n else [a]
    x = concatenate((part if part.ndim else broadcast(part, edge) for part in parts), axis)
    before = (slice(None),) * (axis % a.ndim)
    for _ in range(n):
        x = x[*before, 1:] - x[*before, :-1]
    return x


# Their results are 0 or 1.
TESTS: dict[Any, Callable[..., Any]] = {np.any: _any, np.all: _all}
CALLS: dict[Any, Callable[..., Any]] = {
    **TESTS,
    **dict.fromkeys((np.max, np.amax), _max),
    **dict.fromkeys((np.min, np.amin), _min),
    np.sum: _sum,
    np.prod: _product,
    np.mean: _mean,
    np.var: _variance,
    np.std: _deviation,
    np.ptp: _range,
    np.count_nonzero: lambda a, axis=None, keepdims=False: _sum(a != 0, axis, keepdims=keepdims),
    np.linalg.norm: _norm,
    np.cumsum: partial(_running, np.add),
    np.cumprod: partial(_running, np.multiply),
    np.diff: _diff,
}

"""Functions that only move elements about, and those that make arrays."""

from collections.abc import Callable
from typing import Any

import numpy as np

from nncontrol.graph.symbols import Pool, Symbol, concatenate, lift, take, zeros

# Each takes one array. NumPy moves the positions of its elements.
MOVES: list[Any] = [
    *(np.reshape, np.ravel, np.squeeze, np.expand_dims, np.broadcast_to, np.real),
    *(np.transpose, np.swapaxes, np.moveaxis, np.diagonal, np.take, np.delete),
    *(np.roll, np.flip, np.flipud, np.fliplr, np.tile, np.repeat),
    *(np.split, np.array_split, np.hsplit, np.vsplit),
]
# Each takes any number of arrays, and moves each by itself.
WIDENINGS: list[Any] = [np.atleast_1d, np.atleast_2d]
# Each moves one array's elements, and fills the other places with zeros.
PADDINGS: list[Any] = [np.diag, np.tril, np.triu]
# Their first argument is a list of arrays, and not one array.
TAKE_SEQUENCES = {
    np.concatenate,
    np.stack,
    np.hstack,
    np.vstack,
    np.column_stack,
    np.block,
    np.select,
}


def _moved(function: Callable[..., Any]) -> Callable[..., Any]:
    def move(x: Symbol, /, *args: Any, **options: Any) -> Any:
        moved = function(x.positions, *args, **options)
        return [take(x, part) for part in moved] if isinstance(moved, list) else take(x, moved)

    return move


def _widened(function: Callable[..., Any]) -> Callable[..., Any]:
    def widen(*arrays: Any) -> Any:
        wide = tuple(take(x, function(x.positions)) for x in map(lift, arrays))
        return wide if len(wide) > 1 else wide[0]

    return widen


def _padded(function: Callable[..., Any]) -> Callable[..., Symbol]:
    def pad(x: Symbol, /, k: int = 0) -> Symbol:
        pool = Pool()
        return pool.gather(function(pool.add(x), k))

    return pad


def _block(arrays: Any) -> Symbol:
    pool = Pool()

    def numbered(part: Any) -> Any:
        return [numbered(item) for item in part] if isinstance(part, list) else pool.add(part)

    return pool.gather(np.block(numbered(arrays)))


def _insert(arr: Any, obj: Any, values: Any, axis: int | None = None) -> Symbol:
    pool = Pool()
    return pool.gather(np.insert(pool.add(arr), obj, pool.add(values), axis))


def _concatenate(arrays: Any, axis: int | None = 0) -> Symbol:
    if axis is None:
        return concatenate(lift(x).ravel() for x in arrays)
    return concatenate(arrays, axis)


def _stack(arrays: Any, axis: int = 0) -> Symbol:
    return concatenate(
        (take(x, np.expand_dims(x.positions, axis)) for x in map(lift, arrays)), axis
    )


def _hstack(tup: Any) -> Symbol:
    parts = [np.atleast_1d(lift(x)) for x in tup]
    return concatenate(parts, min(parts[0].ndim - 1, 1))


def _column_stack(tup: Any) -> Symbol:
    return concatenate((x.reshape(-1, 1) if x.ndim < 2 else x for x in map(lift, tup)), 1)


def _assignable(fill: float) -> Callable[..., Any]:
    return lambda a: (zeros(*a.shape) + fill).copy()


# Their results do not depend on any value.
QUESTIONS: dict[Any, Callable[..., Any]] = {
    np.shape: lambda a: a.shape,
    np.ndim: lambda a: a.ndim,
    np.size: lambda a, *axis, **named: np.size(a.positions, *axis, **named),
}
CALLS: dict[Any, Callable[..., Any]] = {
    **{function: _moved(function) for function in MOVES},
    **{function: _widened(function) for function in WIDENINGS},
    **{function: _padded(function) for function in PADDINGS},
    **QUESTIONS,
    np.zeros_like: _assignable(0),
    np.ones_like: _assignable(1),
    np.copy: Symbol.copy,
    np.concatenate: _concatenate,
    np.append: lambda arr, values, axis=None: _concatenate([arr, values], axis),
    np.stack: _stack,
    np.hstack: _hstack,
    np.vstack: lambda tup: concatenate(np.atleast_2d(lift(x)) for x in tup),
    np.column_stack: _column_stack,
    np.block: _block,
    np.insert: _insert,
}

"""The dual of a graph: every arrow reversed, and every operation replaced by its slopes.

Adjoints carry a leading axis of seeds. One seed gives a gradient, and an identity matrix of seeds
gives a whole Jacobian, so each primitive needs a single rule.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from nncontrol.arrays import Indices
from nncontrol.graph.operations import OPERATIONS
from nncontrol.graph.symbols import (
    Symbol,
    concatenate,
    downstream,
    is_constant,
    lift,
    ordered,
    split,
    substitute,
    symbol,
    zeros,
)


def dual(outputs: Sequence[Symbol], seeds: Sequence[Any], inputs: Sequence[Symbol]) -> list[Symbol]:
    """The adjoint of each input, when `seeds` are the adjoints of `outputs`."""
    stacked = _pull_back(outputs, [lift(seed)[None] for seed in seeds], inputs)
    return [adjoint[0] for adjoint in stacked]


def pushed_forward(output: Symbol, source: Symbol, tangent: Symbol) -> Symbol:
    """(d output / d source) @ tangent, as the dual of the dual, without forming the Jacobian."""
    costate = symbol(*output.shape)
    # Unguarded, so that it is linear in the costate, which then drops out.
    (pulled,) = _pull_back([output], [costate[None]], [source], guard=False)
    return substitute(dual([pulled[0]], [tangent], [costate]), {costate: zeros(*output.shape)})[0]


def jacobians(output: Symbol, inputs: Sequence[Symbol]) -> list[Symbol]:
    """d output / d input for each input, as a matrix of (output.size, input.size)."""
    seeds = lift(np.eye(output.size).reshape(output.size, *output.shape))
    stacked = _pull_back([output], [seeds], inputs)
    return [rows.reshape(output.size, x.size) for rows, x in zip(stacked, inputs, strict=True)]


def linearised(function: Callable[[Symbol], Symbol], at: Any) -> tuple[Any, Any]:
    """A function's value and its Jacobian at a point that is itself computed."""
    point = symbol(lift(at).size)
    value = function(point)
    value, slopes = substitute([value, *jacobians(value, [point])], {point: lift(at)})
    return value, slopes


def _pull_back(
    outputs: Sequence[Symbol], seeds: Sequence[Symbol], inputs: Sequence[Symbol], guard: bool = True
) -> list[Symbol]:
    # A slice of a slice refers to the original, so paths through a computed symbol can be lost.
    assert all(x.op == "input" for x in inputs), "use linearised() at a computed point"
    order = ordered(outputs)
    active = downstream(inputs, order)
    risky = downstream(
        (x for x in order if x.op in OPERATIONS and OPERATIONS[x.op].singular), order
    )
    adjoints: dict[Symbol, Symbol] = {}

    def receive(x: Symbol, share: Symbol) -> None:
        adjoints[x] = adjoints[x] + share if x in adjoints else share

    for output, seed in zip(outputs, seeds, strict=True):
        receive(output, seed)
    for x in reversed(order):
        if x in adjoints and x in active and x.operands and not is_constant(adjoints[x], 0):
            for operand, share in _shares(x, adjoints[x], active, guard and x in risky):
                receive(operand, share)
    return [adjoints.get(x, zeros(len(seeds[0]), *x.shape)) for x in inputs]


def _shares(
    x: Symbol, adjoint: Symbol, active: set[Symbol], risky: bool
) -> Iterator[tuple[Symbol, Any]]:
    """What each active operand of `x` receives of its adjoint."""
    rows = adjoint.reshape(len(adjoint), x.size)
    if x.op == "take":
        (source,) = x.operands
        yield source, _scatter(rows, x.data.ravel(), source.size).reshape(len(rows), *source.shape)
    elif x.op == "concatenate":
        for part, positions in zip(x.operands, split(x, x.positions), strict=True):
            if part in active:
                yield part, rows[:, positions]
    elif x.op == "matmul":
        yield from _product_shares(x, adjoint, active)
    elif x.op == "select":
        test, chosen, otherwise = x.operands
        yield chosen, np.where(test, adjoint, 0)
        yield otherwise, np.where(test, 0, adjoint)
    else:
        slopes = map(lift, OPERATIONS[x.op].slopes(x, *x.operands))
        for operand, slope in zip(x.operands, slopes, strict=True):
            if operand in active:
                share = adjoint * slope
                # A branch that np.where leaves out may hold NaN, and zero times NaN is NaN.
                guarded = risky and slope.op != "constant"
                yield operand, np.where(adjoint == 0, 0, share) if guarded else share


def _product_shares(x: Symbol, adjoint: Any, active: set[Symbol]) -> Iterator[tuple[Symbol, Any]]:
    seeds = len(adjoint)
    a, b = x.operands
    left, right = (a[0], b[0]) if len(x) == 1 else (a, b)
    adjoint = adjoint[:, 0] if len(x) == 1 else adjoint
    if a in active:
        yield a, (adjoint @ _transposed(right)).reshape(seeds, *a.shape)
    if b in active and _is_transposition(b):
        # Formed in the stored matrix's own order, which saves transposing it at every step.
        (stored,) = b.operands
        yield stored, (_transposed(adjoint) @ left).reshape(seeds, *stored.shape)
    elif b in active:
        yield b, (_transposed(left) @ adjoint).reshape(seeds, *b.shape)


def _transposed(x: Any) -> Any:
    return np.swapaxes(x, -1, -2)


def _is_transposition(x: Symbol) -> bool:
    return x.op == "take" and np.array_equal(
        _transposed(x.data).ravel(), x.operands[0].positions.ravel()
    )


def _scatter(rows: Symbol, positions: Indices, size: int) -> Symbol:
    """Rows of `size` zeros, to which column i of `rows` is added at `positions[i]`."""
    seeds, width = rows.shape
    first = int(positions[0])
    if np.array_equal(positions, np.arange(first, first + width)):
        return concatenate([zeros(seeds, first), rows, zeros(seeds, size - first - width)], axis=1)
    # Column `width` is a zero, which pads the places that receive fewer terms than others.
    order = np.argsort(positions, kind="stable")
    rank = np.arange(width) - positions[order].searchsorted(positions[order])
    terms = np.full((size, rank.max() + 1), width)
    terms[positions[order], rank] = order
    gathered = concatenate([rows, zeros(seeds, 1)], axis=1)[:, terms]
    return gathered[..., 0] if terms.shape[1] == 1 else gathered.sum(axis=-1)

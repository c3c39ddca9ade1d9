"""A graph as a CasADi function, for optimisers and as an independent check."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from nncontrol.graph.graph import Graph, Node
from nncontrol.graph.operations import OPERATIONS

# The primitives whose slopes depend on their operands.
_CURVED = {"multiply", "matmul"} | {op for op, x in OPERATIONS.items() if x.in_libm and not x.jumps}


def casadi_function(graph: Graph, name: str = "graph") -> Any:
    """The graph on column vectors, each holding an array's elements row by row."""
    import casadi

    values: list[Any] = []
    guarded = _may_leak_nan(graph)
    for index, node in enumerate(graph.nodes):
        if node.op == "input":
            values.append(casadi.SX.sym(f"input{index}", int(np.prod(node.shape))))
        else:
            shapes = [graph.nodes[i].shape for i in node.operands]
            values.append(_apply(node, [values[i] for i in node.operands], shapes))
        if index in guarded:
            values[-1] = _flat_unless_finite(values[-1])
    inputs = values[: len(graph.input_shapes)]
    return casadi.Function(name, inputs, [casadi.densify(values[i]) for i in graph.outputs])


def _may_leak_nan(graph: Graph) -> set[int]:
    """The nodes, in a branch of a select, whose slopes can be NaN where that branch is left out.

    CasADi keeps those out only along a single path, and not once two adjoints have been added.
    """
    risky, branches, nonlinear = set[int](), set[int](), set[int]()
    for index, node in enumerate(graph.nodes):
        varying = [graph.nodes[i].op != "constant" for i in node.operands]
        is_scaling = node.op in ("multiply", "divide", "matmul") and not varying[1]
        is_scaling |= node.op in ("multiply", "matmul") and not varying[0]
        operation = OPERATIONS.get(node.op)
        is_singular = operation is not None and operation.singular and not is_scaling
        if is_singular or not risky.isdisjoint(node.operands):
            risky.add(index)
        if is_singular or (node.op in _CURVED and not is_scaling):
            nonlinear.add(index)
    for index, node in reversed(list(enumerate(graph.nodes))):
        if node.op == "select":
            branches.update(node.operands[1:])
        elif index in branches:
            branches.update(node.operands)
    return risky & nonlinear & branches


def _is_finite(x: Any) -> Any:
    import casadi

    return casadi.fabs(x) < np.inf


def _flat_unless_finite(y: Any) -> Any:
    """Where `y` is infinite or NaN it is its own floor, which has no slope."""
    import casadi

    return casadi.if_else(_is_finite(y), y, casadi.floor(y))


def _root(y: Any) -> Any:
    """A root's slope at zero is zero, as in the dual."""
    import casadi

    return casadi.if_else(casadi.eq(y, 0), 0, y)


def _power(base: Any, exponent: Any) -> Any:
    import casadi

    y = casadi.power(base, exponent)
    if exponent.is_constant() and not (casadi.DM(exponent).full() % 1).any():
        return y
    at_zero = casadi.floor(y) + casadi.eq(exponent, 1) * base
    return casadi.if_else(casadi.eq(base, 0), at_zero, y)


def _cube_root(x: Any) -> Any:
    """One step of Newton's method makes the roots of cubes exact."""
    import casadi

    y = casadi.sign(x) * casadi.power(casadi.fabs(x), 1 / 3)
    is_plain = casadi.logic_and(casadi.ne(x, 0), _is_finite(x))
    return casadi.if_else(is_plain, y - (y - x / y / y) / 3, casadi.floor(x))


def _logarithm(base: float, x: Any) -> Any:
    """n + log(x / base^n), for the nearest whole n, is exact at the powers of the base."""
    import casadi

    most = math.floor(math.log(np.finfo(float).max, base) - 1)
    n = casadi.fmin(casadi.fmax(casadi.floor(casadi.log(x) / math.log(base) + 0.5), -most), most)
    return n + casadi.log(x / casadi.power(base, n)) / math.log(base)


def _nearest_even(x: Any) -> Any:
    import casadi

    low = casadi.floor(x)
    is_odd = casadi.ne(casadi.fmod(low, 2), 0)
    return low + casadi.logic_or(x > low + 0.5, casadi.logic_and(x - low == 0.5, is_odd))


def _unless_nan(compare: Any, a: Any, b: Any) -> Any:
    """CasADi takes x == x, x <= x and 0 <= x^2 for true, which they are not for NaN."""
    import casadi

    triples = zip(*map(casadi.vertsplit, (compare(a, b), a, b)), strict=True)
    return casadi.vertcat(
        *((x <= np.inf) * (y <= np.inf) if holds.is_one() else holds for holds, x, y in triples)
    )


def _surrogate(value: Any, stand_in: Any) -> Any:
    import casadi

    def frozen(x: Any) -> Any:
        # Times 2^900, every number from 1e-255 up is whole. The floor of that has no slope.
        scale = casadi.if_else(casadi.fabs(x) < 2.0**53, 2.0**900, 1)
        return casadi.floor(x * scale) / scale

    return frozen(value) + casadi.if_else(_is_finite(stand_in), stand_in - frozen(stand_in), 0)


def _apply(node: Node, operands: Sequence[Any], shapes: Sequence[tuple[int, ...]]) -> Any:
    import casadi

    if node.op == "constant":
        return casadi.SX(casadi.DM(node.data.reshape(-1, 1)))
    if node.op == "take":
        return operands[0][node.data.ravel().tolist(), 0]
    if node.op == "concatenate":
        starts = np.cumsum([0] + [x.numel() for x in operands])
        parts = [
            start + np.arange(np.prod(s)).reshape(s)
            for start, s in zip(starts, shapes, strict=False)
        ]
        return casadi.vertcat(*operands)[np.concatenate(parts, node.data).ravel().tolist(), 0]
    if node.op == "matmul":
        # CasADi fills columns first, so each reshaped operand is its own transpose.
        (_, rows, inner), columns = shapes[0], shapes[1][2]
        lefts = casadi.horzsplit(casadi.reshape(operands[0], inner, -1), rows)
        rights = casadi.horzsplit(casadi.reshape(operands[1], columns, -1), inner)
        return casadi.vertcat(*(casadi.vec(b @ a) for a, b in zip(lefts, rights, strict=True)))
    operators: dict[str, Any] = {
        "add": casadi.plus,
        "subtract": casadi.minus,
        "multiply": casadi.times,
        "divide": casadi.rdivide,
        "negative": lambda x: -x,
        "less": casadi.lt,
        "less_equal": partial(_unless_nan, casadi.le),
        "equal": partial(_unless_nan, casadi.eq),
        "select": casadi.if_else,
        "surrogate": _surrogate,
        "sqrt": lambda x: _root(casadi.sqrt(x)),
        "hypot": lambda a, b: _root(casadi.hypot(a, b)),
        "cbrt": _cube_root,
        "pow": _power,
        "log2": partial(_logarithm, 2),
        "log10": partial(_logarithm, 10),
        "rint": _nearest_even,
        # CasADi's own has the wrong slope where a is negative.
        "copysign": lambda a, b: casadi.fabs(a) * casadi.copysign(1, b),
    }
    return (operators.get(node.op) or getattr(casadi, node.op))(*operands)

"""A graph as a CasADi function, for optimisers and as an independent check."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from nncontrol.graph.graph import Graph, Node
from nncontrol.graph.operations import OPERATIONS


def casadi_function(graph: Graph, name: str = "graph") -> Any:
    """The graph on column vectors, each holding an array's elements row by row."""
    import casadi

    values: list[Any] = []
    for index, node in enumerate(graph.nodes):
        if node.op == "input":
            values.append(casadi.SX.sym(f"input{index}", int(np.prod(node.shape))))
        else:
            shapes = [graph.nodes[i].shape for i in node.operands]
            values.append(_apply(node, [values[i] for i in node.operands], shapes))
    inputs = values[: len(graph.input_shapes)]
    return casadi.Function(name, inputs, [casadi.densify(values[i]) for i in graph.outputs])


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
    if OPERATIONS[node.op].in_libm:
        return getattr(casadi, "power" if node.op == "pow" else node.op)(*operands)
    operators: dict[str, Any] = {
        "add": casadi.plus,
        "subtract": casadi.minus,
        "multiply": casadi.times,
        "divide": casadi.rdivide,
        "negative": lambda x: -x,
        "less": casadi.lt,
        "less_equal": casadi.le,
        "equal": casadi.eq,
        "select": casadi.if_else,
        "surrogate": lambda value, _: value,
    }
    return operators[node.op](*operands)

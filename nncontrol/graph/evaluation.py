"""A graph's value at one point, computed by NumPy with nothing compiled."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from nncontrol.arrays import Array
from nncontrol.graph.graph import Graph, Node
from nncontrol.graph.operations import OPERATIONS

# A few hundred units in the last place: more than any one operation loses, in any order of sums.
ROUNDING = 1e-13
# Whole numbers below this are flags and counts, whose arithmetic is exact.
LARGEST_COUNT = 2**31


def evaluate(
    graph: Graph, arguments: Sequence[Any], rounding: np.random.Generator | None = None
) -> list[Array]:
    """The graph's outputs, each a new array.

    With `rounding`, the operands of all arithmetic get small random errors. The scatter of a result
    then shows how far rounding alone can move it, through cancellation or across a jump.
    """
    values = [np.asarray(argument, float) for argument in arguments]
    graph.check_shapes([value.shape for value in values])
    with np.errstate(all="ignore"):
        for node in graph.nodes[len(values) :]:
            operands = [values[i] for i in node.operands]
            if rounding and _rounds(node.op):
                operands = [_disturbed(value, rounding) for value in operands]
            values.append(np.asarray(_apply(node, operands), float))
    return [values[i].copy() for i in graph.outputs]


def _apply(node: Node, operands: list[Array]) -> Any:
    match node.op:
        case "constant":
            return node.data
        case "take":
            return operands[0].ravel()[node.data]
        case "concatenate":
            return np.concatenate(operands, node.data)
        case "matmul":
            return np.matmul(*operands)
    return OPERATIONS[node.op].evaluate(*operands)


def _rounds(op: str) -> bool:
    return op == "matmul" or (op in OPERATIONS and not OPERATIONS[op].jumps)


def _disturbed(value: Array, random: np.random.Generator) -> Array:
    exact = (value == np.rint(value)) & (abs(value) < LARGEST_COUNT)
    return np.where(exact, value, value * (1 + ROUNDING * random.standard_normal(value.shape)))

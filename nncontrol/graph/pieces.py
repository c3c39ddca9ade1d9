"""Working on the pieces of a long vector, each in its own shape, without ever joining them."""

from collections.abc import Container

import numpy as np

from nncontrol.arrays import Indices
from nncontrol.graph.operations import OPERATIONS
from nncontrol.graph.symbols import Symbol, elementwise, is_reshape, product, take

# Bounds the recursion. Whatever lies further back is computed whole.
DEEPEST = 100


def pieces(x: Symbol) -> list[Symbol]:
    """What lies end to end in `x`, each piece in the shape that it was computed in."""
    if is_reshape(x):
        return pieces(x.operands[0])
    if x.op == "concatenate" and x.ndim == 1:
        return [piece for part in x.operands for piece in pieces(part)]
    return [x]


def computed_alone(x: Symbol, positions: Indices, whole: Container[Symbol]) -> Symbol:
    """`take(x, positions)`, from those elements of its operands that it needs.

    The symbols in `whole` are needed in full anyway, so no part of them is computed again.
    """
    known: dict[tuple[object, ...], Symbol] = {}

    def part(x: Symbol, positions: Indices, depth: int) -> Symbol:
        if (key := (x, positions.shape, positions.tobytes())) not in known:
            known[key] = pushed(take(x, positions), depth + 1)
        return known[key]

    def pushed(taken: Symbol, depth: int) -> Symbol:
        if taken.op != "take" or depth > DEEPEST:
            return taken
        (x,), positions = taken.operands, taken.data
        if x in whole or np.unique(positions).size == x.size:
            return taken
        if x.op in OPERATIONS:
            return elementwise(x.op, *(part(operand, positions, depth) for operand in x.operands))
        if x.op == "matmul" and x.shape[:2] == (1, 1):
            row, matrix = x.operands
            columns = part(matrix, matrix.positions[..., positions.ravel()], depth)
            return product(row, columns).reshape(positions.shape)
        return taken

    return part(x, positions, 0)

"""Which elements of an input can affect which elements of a result."""

from collections.abc import Sequence
from functools import reduce

import numpy as np
from numpy.typing import NDArray

from nncontrol.graph.symbols import Symbol, downstream, ordered

Mask = NDArray[np.bool_]


def dependence(output: Symbol, source: Symbol) -> Mask:
    """A matrix of (output.size, source.size): true where a path leads from source to output."""
    return _spread(output, {source: np.eye(source.size, dtype=bool)}, source.size)


def reached_by(output: Symbol, sources: Sequence[Symbol]) -> Mask:
    """A matrix of (output.size, len(sources)): true where any element of that source has a path."""
    flags = np.eye(len(sources), dtype=bool)
    marks = {x: np.tile(flag, (x.size, 1)) for x, flag in zip(sources, flags, strict=True)}
    return _spread(output, marks, len(sources))


def _links(left: Mask, right: Mask) -> Mask:
    """The boolean matrix product, which NumPy is slow at unless it goes through floats."""
    return left.astype(np.float32) @ right.astype(np.float32) > 0


def _spread(output: Symbol, marks: dict[Symbol, Mask], width: int) -> Mask:
    def marks_of(x: Symbol) -> Mask:
        unmarked = np.broadcast_to(False, (x.size, width))
        return marks.get(x, unmarked).reshape(*x.shape, width)

    def can_be_nonzero(x: Symbol) -> Mask:
        return x.data != 0 if x.op == "constant" else np.ones(x.shape, bool)

    order = ordered([output], stop=marks)
    for x in filter((downstream(marks, order) - set(marks)).__contains__, order):
        operands = [marks_of(operand) for operand in x.operands]
        if x.op == "take":
            marks[x] = operands[0].reshape(x.operands[0].size, width)[x.data]
        elif x.op == "concatenate":
            marks[x] = np.concatenate(operands, x.data)
        elif x.op == "matmul":
            a, b = x.operands
            marks[x] = np.zeros((*x.shape, width), bool)
            if a in marks:
                marks[x] |= _links(can_be_nonzero(b).swapaxes(1, 2)[:, None], operands[0])
            if b in marks:
                rows = _links(can_be_nonzero(a), operands[1].reshape(*b.shape[:2], -1))
                marks[x] |= rows.reshape(marks[x].shape)
        else:
            marks[x] = reduce(np.logical_or, operands)
    return marks_of(output).reshape(output.size, width)

"""Which elements of an input can affect which elements of a result."""

from collections.abc import Sequence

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


def _spread(output: Symbol, marks: dict[Symbol, Mask], width: int) -> Mask:
    def marks_of(x: Symbol) -> Mask:
        return marks.get(x, np.zeros((x.size, width), bool)).reshape(*x.shape, width)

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
            a, b = map(can_be_nonzero, x.operands)
            from_left = np.einsum("smkw,skn->smnw", operands[0], b)
            marks[x] = from_left | np.einsum("smk,sknw->smnw", a, operands[1])
        else:
            marks[x] = np.logical_or.reduce(operands)
    return marks_of(output).reshape(output.size, width)

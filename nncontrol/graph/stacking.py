"""One graph applied to a stack of inputs at once."""

from collections.abc import Sequence

from nncontrol.graph.symbols import Symbol, broadcast, concatenate, downstream, elementwise, ordered


def stacked(outputs: Sequence[Symbol], stacks: dict[Symbol, Symbol]) -> list[Symbol]:
    """`outputs` with a new first axis, along which the symbols in `stacks` take each of its rows."""
    new, depth = dict(stacks), len(next(iter(stacks.values())))

    def stack_of(x: Symbol) -> Symbol:
        return new[x] if x in new else broadcast(x, (depth, *x.shape))

    order = ordered(outputs, stop=stacks)
    for x in filter((downstream(stacks, order) - set(stacks)).__contains__, order):
        if x.op == "take":
            new[x] = new[x.operands[0]].reshape(depth, -1)[:, x.data]
        elif x.op == "concatenate":
            new[x] = concatenate(map(stack_of, x.operands), x.data + 1)
        elif x.op == "matmul":
            a, b = x.operands
            # With the same matrix for every row, the stack becomes one taller product.
            shared = b not in new and len(b) == 1
            new[x] = stack_of(a) @ (b[0] if shared else stack_of(b))
        else:
            new[x] = elementwise(x.op, *map(stack_of, x.operands))
    return [stack_of(x) for x in outputs]

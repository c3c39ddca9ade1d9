"""Turns a block's equations, a plain function of NumPy calls, into a graph."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from nncontrol.graph.graph import Graph
from nncontrol.graph.symbols import Shape, TraceError, lift, symbol

Equations = Callable[[Any, Any, Any], tuple[Any, Any]]


class Values(dict[str, Any]):
    """Parameters as equations see them: p["mass"], or p.mass."""

    def __missing__(self, name: str) -> Any:
        raise ValueError(f"the equations use a parameter {name!r}, but there are only {list(self)}")

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return self[name]


def trace(
    name: str, step: Equations, states: int, inputs: int, shapes: Mapping[str, Shape]
) -> Graph:
    """The graph of `step(x, u, p) -> (next x, y)`, with inputs x, u and each parameter."""
    x, u = symbol(states), symbol(inputs)
    weights = {key: symbol(*shape) for key, shape in shapes.items()}
    try:
        following, y = (lift(result).ravel() for result in step(x, u, Values(weights)))
        graph = Graph.of([x, u, *weights.values()], [following, y])
    except (TypeError, ValueError, IndexError, AttributeError) as error:
        cause = error.__cause__ if isinstance(error.__cause__, TraceError) else error
        if "only integers, slices" in str(error):
            cause = TraceError("a signal is used as an index; use np.where or np.interp")
        sizes = "" if isinstance(cause, TraceError) else f" ({states} states, {inputs} inputs)"
        raise TraceError(f"the equations of {name!r}{sizes} cannot be compiled: {cause}") from error
    if following.size != states:
        raise ValueError(f"{name!r} has {states} states but its update gives {following.size}")
    if any(node.op == "constant" and np.isnan(node.data).any() for node in graph.nodes):
        raise ValueError(f"the equations of {name!r} hold a NaN; check their constants")
    return graph

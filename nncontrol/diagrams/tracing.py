"""Turns a block's equations, a plain function of NumPy calls, into a graph."""

import re
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from nncontrol.arrays import Array, vector
from nncontrol.diagrams.user_functions import traced_results
from nncontrol.graph.graph import Graph
from nncontrol.graph.symbols import AS_INDEX, TraceError, symbol

StepFunction = Callable[[Any, Any, Any], tuple[Any, Any]]
JOIN_BY_STACK = (
    "an array of signals reaches a function that takes plain numbers only; keep to the calls that "
    "trace, and in a method write np.stack([a, b]) for np.array([a, b]), row by row for a matrix"
)


class Values(dict[str, Any]):
    """Parameters as equations see them: p["mass"], or p.mass."""

    def __missing__(self, name: str) -> Any:
        raise ValueError(f"the equations use a parameter {name!r}, but there are only {list(self)}")

    def __getattribute__(self, name: str) -> Any:
        # A parameter may bear the name of a dictionary's method, such as `values`.
        return self[name] if name in self else super().__getattribute__(name)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return self[name]


def trace(
    name: str,
    step: StepFunction,
    states: int,
    inputs: int,
    x0: ArrayLike,
    values: Mapping[str, Array],
) -> Graph:
    """The graph of `step(x, u, p) -> (next x, y)`, with inputs x, u and each parameter."""
    x, u = symbol(states), symbol(inputs)
    x.centre = vector(x0, states, "x0")
    weights = {key: symbol(*value.shape) for key, value in values.items()}
    for key, value in values.items():
        # A parameter is tried at its value, unless that is a zero, which would hide its terms.
        weights[key].centre, weights[key].spread = value, value == 0
    try:
        following, y = (part.ravel() for part in traced_results(step, (x, u, Values(weights))))
        graph = Graph.of([x, u, *weights.values()], [following, y])
    except (TypeError, ValueError, IndexError, AttributeError) as error:
        cause = _explained(error)
        sizes = "" if isinstance(cause, TraceError) else f" ({states} states, {inputs} inputs)"
        raise TraceError(f"the equations of {name!r}{sizes} cannot be compiled: {cause}") from error
    if following.size != states:
        raise ValueError(f"{name!r} has {states} states but its update gives {following.size}")
    if any(node.op == "constant" and np.isnan(node.data).any() for node in graph.nodes):
        raise TraceError(f"the equations of {name!r} hold a NaN; check their constants")
    return graph


def _explained(error: Exception) -> BaseException:
    """NumPy's own complaints about signals, as what to do about them."""
    if isinstance(error.__cause__, TraceError):
        return error.__cause__
    if re.search("only integers, slices|arrays used as indices", str(error)):
        return TraceError(AS_INDEX)
    if re.search(
        r"dtype\('O'\)|[Oo]bject arrays|no callable|not supported for the input", str(error)
    ):
        return error if isinstance(error, TraceError) else TraceError(f"{JOIN_BY_STACK} ({error})")
    return error

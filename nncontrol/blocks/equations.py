"""The user's own equations, as plain functions of NumPy calls.

Signals arrive as 1-D arrays, and a result may be an array or a list. A function that takes one
more argument gets the parameters in it, as `p.mass` or `p["mass"]`. A parameter that is itself a
static block, such as an MLP, arrives as a function: `p.friction(x[1])`.
"""

import inspect
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from nncontrol.arrays import check_kind, check_size, count
from nncontrol.blocks.delays import MOST_STATES
from nncontrol.diagrams.diagram import Diagram
from nncontrol.diagrams.parameters import Parameter
from nncontrol.diagrams.tracing import Values
from nncontrol.diagrams.user_functions import traced_call
from nncontrol.graph.signals import like_arguments
from nncontrol.graph.symbols import concatenate, lift
from nncontrol.records.channels import Channels

Function = Callable[..., Any]
Parameters = Mapping[str, Parameter | Diagram | ArrayLike]


def parameters_of(block: Diagram, prefix: str) -> dict[str, Parameter]:
    """A block's parameters at their present values, to be listed among another's."""
    return {prefix + name: p.at(value) for name, p, value in block.weights.entries()}


def run_inside(block: Diagram, prefix: str, p: Mapping[str, Any], x: Any, u: Any) -> list[Any]:
    """One step of a block whose parameters are listed in `p` under `prefix`."""
    return block.step(x, u, {name: p[f"{prefix}{name}"] for name in block.weights})


class Discrete(Diagram):
    """x(k+1) = update(x, u, p) and y(k) = output(x, u, p). Without `output`, y is the state.

    Args:
        states: Their number.
        inputs: Their number or names.
        outputs: Their names.
        parameters: By name: numbers and arrays (trainable), `Parameter`s, or static blocks.
        dt: The sample time, or None to take the record's.
        x0: The initial state.
    """

    def __init__(
        self,
        update: Function,
        output: Function | None = None,
        *,
        states: int,
        inputs: Channels = 1,
        outputs: Channels | None = None,
        parameters: Parameters = {},
        dt: float | None = None,
        x0: ArrayLike = 0.0,
        name: str = "equations",
    ) -> None:
        check_kind(parameters, Mapping, "parameters", "a dictionary by name")
        blocks = {key: value for key, value in parameters.items() if isinstance(value, Diagram)}
        flat: dict[str, Any] = {}
        for key, value in parameters.items():
            if key in blocks and blocks[key].nstates:
                raise ValueError(
                    f"the block {key!r} has states; wire it in with nc.connect instead"
                )
            flat |= parameters_of(blocks[key], f"{key}.") if key in blocks else {key: value}

        def step(x: Any, u: Any, p: Any) -> tuple[Any, Any]:
            calls = {key: partial(_call, block, key, p) for key, block in blocks.items()}
            given = Values(p | calls)
            return _apply(update, (x, u), given), _apply(output, (x, u), given) if output else x

        check_size(count(states, "states", 0), "states", MOST_STATES, "use fewer")
        options: dict[str, Any] = {"inputs": inputs, "outputs": outputs, "dt": dt, "x0": x0}
        super().__init__(name, step, states=states, parameters=flat, **options)


class Continuous(Discrete):
    """dx/dt = rate(x, u, p) and y = output(x, u, p). The other arguments are those of `Discrete`."""

    def __init__(self, rate: Function, output: Function | None = None, **options: Any) -> None:
        super().__init__(rate, output, dt=0, **options)


class Static(Discrete):
    """y = function(u, p). The other arguments are those of `Discrete`."""

    def __init__(self, function: Function, inputs: Channels = 1, **options: Any) -> None:
        def output(x: Any, u: Any, p: Any) -> Any:
            return _apply(function, (u,), p)

        options.setdefault("name", "static")
        super().__init__(lambda x, u: x, output, states=0, inputs=inputs, **options)


def _apply(function: Function, signals: tuple[Any, ...], p: Any) -> Any:
    if isinstance(function, np.ufunc):
        return traced_call(function, *signals)
    listed = inspect.signature(function).parameters.values()
    required = [x for x in listed if x.default is x.empty and x.kind <= x.POSITIONAL_OR_KEYWORD]
    return traced_call(function, *signals, *[p] * (len(required) > len(signals)))


def _call(block: Diagram, key: str, p: Any, *signals: Any) -> Any:
    u = like_arguments(concatenate(lift(signal).ravel() for signal in signals), signals)
    if u.size != block.ninputs:
        raise ValueError(f"{key!r} takes {block.ninputs} inputs but is given {u.size}")
    y = run_inside(block, f"{key}.", p, block.x0, u)[1]
    return y[0] if y.size == 1 else y

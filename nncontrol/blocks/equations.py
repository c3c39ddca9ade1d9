"""The user's own equations, as plain functions of NumPy calls.

Signals arrive as 1-D arrays, and a result may be an array or a list. A function that takes one
more argument gets the parameters in it, as `p.mass` or `p["mass"]`. A parameter that is itself a
static block, such as an MLP, arrives as a function: `p.friction(x[1])`.
"""

import inspect
import math
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from nncontrol.arrays import Array, check_kind, check_size, count, finite, vector
from nncontrol.blocks.delays import MOST_STATES
from nncontrol.diagrams.diagram import Diagram
from nncontrol.diagrams.layout import Layout, Shapes
from nncontrol.diagrams.parameters import Parameter
from nncontrol.diagrams.tracing import Values
from nncontrol.diagrams.user_functions import traced_call, traced_results
from nncontrol.graph.signals import like_arguments
from nncontrol.graph.symbols import concatenate, lift
from nncontrol.records.channels import Channels, Names, named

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
        flat, with_calls = _flattened(parameters)

        def step(x: Any, u: Any, p: Any) -> tuple[Any, Any]:
            given = with_calls(p)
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


class Equations(Diagram):
    """A block with named vector ports and named states.

    `step(x, u, p)` reads them as `x.P` and `u.y`, each in its shape. It returns two dictionaries by
    name: the next states (their rates of change if `dt` is 0), and the output ports.

    Args:
        inputs: The size or shape of each input port. A port y of size 2 has the channels y[0] and
            y[1], and one of size 0 has none.
        states: The size or shape of each part of the state.
        parameters: As for `Discrete`.
        dt: The sample time, 0 for continuous time, or None to take the partner's.
        x0: The initial value of those parts of the state that do not start at zero.

    Attributes:
        layout: `layout.places["P"]` is the slice of the state vector that holds P, and
            `layout.unpack(state)` gives all the parts by name.
    """

    whole_ports = True

    def __init__(
        self,
        name: str,
        step: Function,
        *,
        inputs: Shapes = {},
        states: Shapes = {},
        parameters: Parameters = {},
        dt: float | None = None,
        x0: Mapping[str, ArrayLike] | None = None,
    ) -> None:
        self.layout = layout = Layout.of(states, "states")
        check_size(layout.size, "states", MOST_STATES, "use fewer")
        taken, given = Layout.of(inputs, "inputs"), dict[str, int]()
        flat, with_calls = _flattened(parameters)

        def joined(result: Any) -> list[Any]:
            following, outputs = _checked(result, layout)
            found = Layout({port: lift(value).shape for port, value in outputs.items()})
            given.update(found.sizes)
            return [layout.pack(following), found.pack(outputs)]

        def on_vectors(x: Any, u: Any, p: Any) -> Any:
            signals = _States(layout.unpack(x)), _Inputs(taken.unpack(u))
            return traced_results(step, (*signals, with_calls(p)), joined)

        options: dict[str, Any] = {"parameters": flat, "dt": dt, "x0": _start(x0, layout)}
        super().__init__(name, on_vectors, inputs=taken.sizes, states=layout.size, **options)
        self.outputs = named(given, "outputs")[1]
        self.empty_ports = _empty(taken.sizes), _empty(given)


class _States(Values):
    def __missing__(self, name: str) -> Any:
        raise ValueError(f"they use a state {name!r}, but there are only {list(self)}")


class _Inputs(Values):
    def __missing__(self, name: str) -> Any:
        raise ValueError(f"they use an input {name!r}, but there are only {list(self)}")


def _empty(sizes: Mapping[str, int]) -> Names:
    return tuple(port for port, size in sizes.items() if not size)


def _checked(result: Any, layout: Layout) -> tuple[Mapping[str, Any], Mapping[str, Any]]:
    if not (
        isinstance(result, tuple | list) and [isinstance(x, Mapping) for x in result] == [1, 1]
    ):
        raise ValueError("they must return two dictionaries: the next states, and the outputs")
    following, outputs = result
    if set(following) != set(layout.shapes):
        raise ValueError(f"they update {list(following)}, but the states are {list(layout.shapes)}")
    for key, shape in layout.shapes.items():
        found = lift(following[key]).shape
        # A vector may fill a matrix, but a matrix of another shape is a mistake.
        if math.prod(found) != math.prod(shape) or (len(found) == len(shape) and found != shape):
            raise ValueError(f"the state {key!r} has shape {shape} but its update has {found}")
    return following, outputs


def _start(x0: Mapping[str, ArrayLike] | None, layout: Layout) -> Array:
    start, given = np.zeros(layout.size), {} if x0 is None else x0
    check_kind(given, Mapping, "x0", "a dictionary by name")
    for key, value in given.items():
        if key not in layout.shapes:
            raise ValueError(f"x0 names {key!r}, but the states are {list(layout.shapes)}")
        what = f"x0[{key!r}]"
        values = finite(value, what)
        start[layout.places[key]] = vector(
            values.ravel() if values.ndim else values, layout.sizes[key], what
        )
    return start


def _flattened(parameters: Parameters) -> tuple[dict[str, Any], Callable[[Any], Values]]:
    """Those of static blocks among the rest, and what gives equations such blocks as functions."""
    check_kind(parameters, Mapping, "parameters", "a dictionary by name")
    blocks = {key: value for key, value in parameters.items() if isinstance(value, Diagram)}
    flat: dict[str, Any] = {}
    for key, value in parameters.items():
        if key in blocks and blocks[key].nstates:
            raise ValueError(f"the block {key!r} has states; wire it in with nc.connect instead")
        flat |= parameters_of(blocks[key], f"{key}.") if key in blocks else {key: value}

    def with_calls(p: Any) -> Values:
        return Values(p | {key: partial(_call, block, key, p) for key, block in blocks.items()})

    return flat, with_calls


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

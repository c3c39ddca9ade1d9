"""Finds the random generators that a function can draw from.

A rare event, such as `rng.random() < 0.01`, gives the same result in nearly every call, so only the
generator's state shows that there was a draw.
"""

import pickle
import random
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from types import BuiltinMethodType, CodeType, FunctionType, MethodType
from typing import Any

import numpy as np

_GENERATORS = (np.random.Generator, np.random.RandomState, random.Random)


def generator_states(function: Any, arguments: Any) -> list[bytes]:
    """Of those that the function or a helper in its module names, or that it is given."""
    module = getattr(getattr(function, "func", function), "__module__", None)
    given = [x for argument in arguments if type(argument) is dict for x in argument.values()]
    waiting, seen, states = [function, *given], dict[int, Any](), []
    while waiting:
        if id(value := waiting.pop()) not in seen:
            seen[id(value)] = value
            if type(value) in _GENERATORS:
                states.append(pickle.dumps(value))
            else:
                waiting += _reached(value, module)
    return states


def _reached(value: Any, module: str | None) -> Iterator[Any]:
    if value is random or value is np.random:
        # Their functions are methods of one hidden generator.
        yield value.shuffle
    elif isinstance(value, MethodType | BuiltinMethodType):
        yield from (value.__self__, getattr(value, "__func__", None))
    elif isinstance(value, partial):
        yield from (value.func, *value.args, *value.keywords.values())
    elif isinstance(value, FunctionType) and value.__module__ == module:
        names = list(_names(value.__code__))
        yield from (value.__globals__.get(name) for name in names)
        yield from value.__defaults__ or ()
        yield np.random if "random" in names else None
        for cell in value.__closure__ or ():
            with suppress(ValueError):  # The cell is empty.
                yield cell.cell_contents
    elif type(value).__module__ == module:
        yield from getattr(value, "__dict__", {}).values()


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _names(inner)

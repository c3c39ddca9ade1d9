"""The arguments of a NumPy call: the signals nested in them, and their names."""

import inspect
from collections.abc import Iterator
from functools import cache
from typing import Any

import numpy as np

from nncontrol.graph.symbols import Traced, lift


def leaves(value: Any) -> Iterator[Any]:
    """What nested lists, tuples and arrays of objects hold."""
    if isinstance(value, np.ndarray) and value.dtype == object:
        yield from leaves(value.tolist())
    elif isinstance(value, list | tuple):
        for item in value:
            yield from leaves(item)
    else:
        yield value


def holds_signal(value: Any) -> bool:
    return any(isinstance(leaf, Traced) for leaf in leaves(value))


def with_symbols(value: Any) -> Any:
    """The same argument, with a symbol for each signal."""
    if isinstance(value, list | tuple) and holds_signal(value):
        return (list if isinstance(value, list) else tuple)(map(with_symbols, value))
    return lift(value) if holds_signal(value) else value


@cache
def signature_of(function: Any) -> inspect.Signature | None:
    try:
        return inspect.signature(function)
    except ValueError:
        return None


def by_keyword(function: Any, args: Any, options: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
    """The arguments, with the first by position and those from `dtype` or `out` on by name."""
    if isinstance(function, np.ufunc) or not (signature := signature_of(function)):
        return args, options
    names = list(signature.parameters)
    if not args:
        args = (options.pop(names[0]),)
    cut = min((names.index(name) for name in ("dtype", "out") if name in names), default=len(args))
    return args[:cut], dict(zip(names[cut:], args[cut:], strict=False)) | options

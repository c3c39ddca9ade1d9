"""Shows up equations that write a signal to a plain array, which cannot hold one, and read it later."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import numpy as np

from nncontrol.arrays import Array

_spoilt: ContextVar[list[tuple[Array, Array]]] = ContextVar("spoilt")


def spoil(target: Array) -> None:
    """Within `spoiling_arrays`, give it NaN or the opposite truth values."""
    if (spoilt := _spoilt.get(None)) is None:
        return
    # Inverting twice would bring the old values back.
    if target.dtype == float or not any(np.shares_memory(target, array) for array, _ in spoilt):
        spoilt.append((target, target.copy()))
        target[...] = np.nan if target.dtype == float else ~target


@contextmanager
def spoiling_arrays(spoilt: list[tuple[Array, Array]]) -> Iterator[None]:
    """Give other values to each plain array that a signal is written to, and list it with its own.

    Whatever reads such an array by another name then gets other results than it otherwise does.
    """
    token = _spoilt.set(spoilt)
    try:
        yield
    finally:
        _spoilt.reset(token)

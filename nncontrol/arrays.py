"""Array types, and the checks that every entry point makes on numbers from a caller."""

import operator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

Array = NDArray[Any]
"""Of float64. NumPy's own types lose track of that in arithmetic."""
Indices = NDArray[np.int64]


def numbers(value: ArrayLike, what: str) -> Array:
    """A float64 copy of `value`."""
    try:
        if np.iscomplexobj(value):
            raise TypeError("it is complex")
        return np.array(value, dtype=float)
    except (TypeError, ValueError) as error:
        raise TypeError(f"{what} must be real numbers in a regular array: {error}") from None


def finite(value: ArrayLike, what: str) -> Array:
    """A float64 copy of `value`, which holds neither NaN nor infinity."""
    array = numbers(value, what)
    if not np.isfinite(array).all():
        raise ValueError(f"{what} holds NaN or infinity; give finite numbers")
    return array


def vector(value: ArrayLike, size: int, what: str) -> Array:
    """`size` finite numbers, from as many or from one scalar."""
    array = finite(value, what)
    if array.ndim and array.size != size:
        raise ValueError(f"{what} has {array.size} values but {size} are needed")
    return array.ravel() if array.ndim else np.full(size, array)


def count(value: Any, what: str, least: int = 1, most: float = np.inf) -> int:
    """`value` as a whole number from `least` to `most`."""
    try:
        whole = operator.index(value)
    except TypeError:
        raise TypeError(f"{what} must be a whole number, not {value!r}") from None
    if whole < least:
        raise ValueError(f"{what} must be at least {least}, not {whole}")
    if whole > most:
        raise ValueError(f"{what} is {whole:,}, and the limit is {most:,}; ask for fewer")
    return whole


def generator(seed: Any) -> np.random.Generator:
    """NumPy's random generator for a caller's seed."""
    try:
        return np.random.default_rng(seed)
    except (TypeError, ValueError):
        raise ValueError(f"seed must be a whole number, at least 0, not {seed!r}") from None


def positive(value: Any, what: str) -> float:
    """`value` as a finite number above zero."""
    number = numbers(value, what)
    if number.size != 1 or not 0 < number.item() < np.inf:
        raise ValueError(f"{what} must be one positive number, not {value!r}")
    return number.item()


def locked(array: NDArray[Any]) -> NDArray[Any]:
    """The same array, made read-only."""
    array.setflags(write=False)
    return array


def limit_pair(limits: Any, size: int, what: str) -> tuple[Array, Array]:
    """Lower and upper limits for `size` channels, from two scalars or arrays. They may be infinite."""
    try:
        low, high = (np.array(np.broadcast_to(numbers(end, what), size)) for end in limits)
    except (TypeError, ValueError):
        raise ValueError(
            f"{what} must be (lower, upper), each 1 or {size} numbers, not {limits!r}"
        ) from None
    if not (low < high).all():
        raise ValueError(
            f"{what} must be (lower, upper) with lower below upper, not {limits!r}"
            + "; give all the lower limits first, and then all the upper ones" * (size > 1)
        )
    # A list of tuples is how SciPy takes a pair for each channel.
    could_be_pairs = size == 2 and low[0] < low[1] and high[0] < high[1]
    if could_be_pairs and isinstance(limits, list) and isinstance(limits[0], tuple):
        raise ValueError(
            f"{what} {limits!r} can be read two ways; give (lower, upper) as "
            f"({[*limits[0]]}, {[*limits[1]]}) or, if those are pairs, as "
            f"{tuple(np.array([low, high]).T.tolist())}"
        )
    return low, high


def check_size(size: float, what: str, limit: int, cure: str) -> None:
    """Refuse a request that is too large, before any memory is taken for it."""
    if size > limit:
        raise ValueError(f"this asks for {size:,.0f} {what}, and the limit is {limit:,}; {cure}")

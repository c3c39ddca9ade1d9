"""Array types, and the checks that every entry point makes on what a caller gives."""

import operator
import reprlib
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

Array = NDArray[Any]
"""Of float64. NumPy's own types lose track of that in arithmetic."""
Indices = NDArray[np.int64]


def described(value: Any) -> str:
    """A few words for an argument that is of the wrong kind."""
    if isinstance(value, type):
        return f"the class {value.__name__} itself, without its parentheses"
    is_plain = value is None or isinstance(value, str | int | float | tuple | list | dict)
    return reprlib.repr(value) if is_plain else f"an object of type {type(value).__name__}"


def check_kind(value: Any, kind: Any, what: str, example: str) -> None:
    """Refuse a `value` that is no instance of `kind`, with an `example` of what is."""
    if isinstance(value, type) or not isinstance(value, kind):
        raise TypeError(f"{what} must be {example}, not {described(value)}")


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
    given = numbers(value, what)
    if given.size != 1 or not 0 < given.item() < np.inf:
        raise ValueError(f"{what} must be one positive number, not {value!r}")
    return given.item()


def number(value: Any, what: str, least: float = -np.inf, most: float = np.inf) -> float:
    """`value` as one finite number from `least` to `most`."""
    given = numbers(value, what)
    if given.size != 1 or not (np.isfinite(given) & (least <= given) & (given <= most)):
        bounds = f" from {least:g}" * (least > -np.inf) + f" to {most:g}" * (most < np.inf)
        raise ValueError(f"{what} must be one finite number{bounds}, not {value!r}")
    return given.item()


def interval(value: Any, what: str) -> tuple[float, float]:
    """`value` as two finite numbers, the lower first."""
    ends = finite(value, what).ravel()
    if ends.size != 2 or not ends[0] < ends[1]:
        raise ValueError(f"{what} must be (lowest, highest), not {value!r}")
    return ends[0].item(), ends[1].item()


def locked(array: NDArray[Any]) -> NDArray[Any]:
    """The same array, made read-only."""
    array.setflags(write=False)
    return array


def limit_pair(limits: Any, size: int, what: str) -> tuple[Array, Array]:
    """Lower and upper limits for `size` channels, from two scalars or arrays. They may be infinite."""
    try:
        low, high = (np.array(np.broadcast_to(numbers(end, what), size)) for end in limits)
    except (
        TypeError,
        ValueError,
        OSError,
    ):  # Iterating over a python-control system is an OSError.
        raise ValueError(
            f"{what} must be (lower, upper), each 1 or {size} numbers, not {described(limits)}"
        ) from None
    if np.isnan([low, high]).any():
        raise ValueError(f"{what} hold None or NaN; for no limit, give -np.inf or np.inf")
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

"""Signals: symbols as a user's equations see them, with NumPy's types, views and assignment.

NumPy itself settles all but the values. Each call is first made on plain arrays of the same shapes
and types, which gives NumPy's errors, and the shape, type and layout of the result. A signal holds
its elements' numbers in a real array, so whatever is a view in NumPy is a view here.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any, NoReturn

import numpy as np

from nncontrol.graph.arguments import by_keyword, holds_signal, leaves, signature_of, with_symbols
from nncontrol.graph.evaluation import evaluate
from nncontrol.graph.graph import Graph
from nncontrol.graph.numpy_calls import elements, reductions, shapes
from nncontrol.graph.spoiling import spoil
from nncontrol.graph.symbols import (
    AS_INDEX,
    NUMPY_CALLS,
    Pool,
    Symbol,
    Traced,
    TraceError,
    broadcast,
    lift,
    numpy_call,
)

# The types whose arithmetic float64 reproduces.
TYPES = (np.float64, np.bool_, np.int64, np.int32)
# What each function that makes an array fills it with.
FILLINGS: dict[Any, Callable[..., Any]] = {
    **dict.fromkeys((np.array, np.asarray, np.asanyarray, np.copy), lambda a, *_, **__: a),
    **dict.fromkeys((np.zeros_like, np.empty_like), lambda *_, **__: 0),
    np.ones_like: lambda *_, **__: 1,
    np.full_like: lambda a, fill_value, *_, **__: fill_value,
    np.full: lambda shape, fill_value, *_, **__: fill_value,
}
QUESTIONS = {*shapes.QUESTIONS, np.isscalar}
TRACED_CALLS = {*FILLINGS, *QUESTIONS, *NUMPY_CALLS}
_MOVES = {*shapes.MOVES, *shapes.WIDENINGS, *shapes.PADDINGS}
_GIVE_ZERO_OR_ONE = {*elements.TESTS, *reductions.TESTS, np.where}
_BITWISE = (np.bitwise_and, np.bitwise_or, np.bitwise_xor, np.invert)
_DIVISIONS = (np.floor_divide, np.remainder, np.fmod, np.divmod, np.reciprocal)
# Any values will do for the plain arrays, as long as they make no singular matrix.
_arbitrary = np.random.default_rng(0)


class Signal(Traced):
    """An array of a user's equations."""

    def __init__(self, pool: Pool, numbers: Any, dtype: np.dtype[Any]) -> None:
        vars(self).update(_pool=pool, _numbers=numbers, dtype=dtype)
        vars(self).update(shape=numbers.shape, size=numbers.size, ndim=numbers.ndim)

    def __setattr__(self, name: str, value: Any) -> None:
        if name not in ("T", "real"):
            raise TraceError(
                f"a signal's {name} is set; use .reshape(...), .astype(...) or [...] ="
            )
        getattr(self, name)[...] = value

    def read(self) -> Symbol:
        return self._pool.gather(self._numbers)

    def moved(self, numbers: Any) -> Any:
        """The signal, or the list of them, that holds these of its elements."""
        if isinstance(numbers, list):
            return [self.moved(part) for part in numbers]
        return _kind_of(numbers)(self._pool, numbers, self.dtype)

    def example(self) -> Any:
        """A plain array of the same shape, type and layout."""
        array = np.empty_like(self._numbers, self.dtype)
        array[...] = 1 + _arbitrary.random(self.shape)
        return array

    def __getitem__(self, key: Any) -> Any:
        if holds_signal(key):
            raise TraceError(AS_INDEX)
        return self.moved(self._numbers[key])

    def __setitem__(self, key: Any, value: Any) -> None:
        new = _cast(value, self.dtype)
        if (
            isinstance(key, Signal)
            and key.dtype == bool
            and key.shape == self.shape
            and not new.ndim
        ):
            key, new = ..., elements.select(key, new, self)
        elif holds_signal(key):
            raise TraceError(AS_INDEX)
        self._numbers[key] = self._pool.add(new.reshape(()) if new.size == 1 else new)

    def __array_ufunc__(self, ufunc: Any, method: Any, *operands: Any, **options: Any) -> Any:
        numpy_call(ufunc, method)
        return apply(ufunc, *operands, **options)

    def __array_function__(self, function: Any, types: Any, args: Any, options: Any) -> Any:
        return apply(function, *args, **options)

    def __getattr__(self, name: str) -> Any:
        # NumPy calls x.tanh() on each element of an array of objects.
        function: Any = vars(np).get(name)
        is_method = hasattr(np.ndarray, name) or isinstance(function, np.ufunc)
        if not (is_method and callable(function) and function in TRACED_CALLS):
            raise AttributeError(f"a signal has no attribute {name!r}")
        return partial(function, self)

    T = property(np.transpose)
    real = property(np.real)
    mT = property(lambda self: np.swapaxes(self, -1, -2))

    def reshape(self, *shape: Any, **options: Any) -> Any:
        return self.moved(self._numbers.reshape(*shape, **options))

    def transpose(self, *axes: Any) -> Any:
        return self.moved(self._numbers.transpose(*axes))

    def clip(self, min: Any = None, max: Any = None, out: Any = None) -> Any:
        return apply(np.clip, self, min, max, out)

    def flatten(self, order: Any = "C") -> Any:
        return self.moved(self._numbers.flatten(order))

    def copy(self, order: Any = "C") -> Any:
        return self.moved(self._numbers.copy(order))

    def __copy__(self) -> Any:
        return self.copy("K")

    def __deepcopy__(self, memo: Any) -> Any:
        return self.copy("K")

    def astype(self, dtype: Any, *, copy: bool = True) -> Any:
        converted = apply(np.array, self, dtype, copy=copy or None)
        return converted[()] if isinstance(self, Scalar) else converted

    def fill(self, value: Any) -> None:
        self[...] = value

    def item(self, *index: Any) -> Any:
        """Python's True + True is 2, so a truth value becomes a whole number."""
        element = self.moved(np.int64(self._numbers.item(*index)))
        return element.astype(int) if self.dtype == bool else element

    def tolist(self) -> Any:
        return [row.tolist() for row in self] if self.ndim else self.item()

    def __repr__(self) -> str:
        return f"<signal of shape {self.shape}>"


class Scalar(Signal):
    """One element, as x[0] is. Like NumPy's, it never changes: `a += 1` rebinds the name."""

    # Whether NumPy has put it in an array of objects, which has no type of its own.
    is_boxed = False

    def example(self) -> Any:
        return super().example()[()]

    def __len__(self) -> NoReturn:
        # np.array asks this of each item.
        vars(self)["is_boxed"] = True
        raise TypeError("a single number has no length")

    def __round__(self, decimals: int | None = None) -> Any:
        return np.rint(self).astype(int) if decimals is None else np.round(self, decimals)

    def _rebind(self, other: Any) -> Any:
        return NotImplemented

    __iadd__ = __isub__ = __imul__ = __itruediv__ = __ifloordiv__ = __imod__ = __ipow__ = _rebind
    __iand__ = __ior__ = __ixor__ = _rebind


def _kind_of(array: Any) -> type[Signal]:
    return Signal if isinstance(array, np.ndarray) else Scalar


def signal(value: Symbol, like: Any = None) -> Signal:
    """A new signal with the shape, type and layout of a plain array, by default of float64."""
    like = np.empty(value.shape)[()] if like is None else like
    dtype = np.asarray(like).dtype
    if dtype not in TYPES:
        raise TraceError(
            f"NumPy would compute this in {dtype}, and signals are float64; "
            "convert the operands by .astype(float)"
        )
    pool, numbers = Pool(), np.empty_like(like, np.int64)
    numbers[...] = pool.add(broadcast(value, numbers.shape))
    return _kind_of(like)(pool, numbers if isinstance(like, np.ndarray) else numbers[()], dtype)


def like_arguments(value: Symbol, arguments: Any) -> Any:
    """`value` as a signal, a symbol or a plain array: the kind that it was computed from."""
    if any(isinstance(leaf, Signal) for leaf in leaves(arguments)):
        return signal(value)
    return value if holds_signal(arguments) else value.data.copy()


def replay(graph: Graph, *arguments: Any) -> list[Any]:
    """A graph's outputs, of the same kind as its arguments."""
    if not holds_signal(arguments):
        return evaluate(graph, [lift(argument).data for argument in arguments])
    return [like_arguments(value, arguments) for value in graph(*arguments)]


def _example(value: Any) -> Any:
    if isinstance(value, Traced):
        return (value if isinstance(value, Signal) else signal(value.read())).example()
    if isinstance(value, list | tuple):
        return (list if isinstance(value, list) else tuple)(map(_example, value))
    if isinstance(value, np.ndarray) and type(value) not in (np.ndarray, np.memmap):
        raise TraceError(
            f"a signal meets a {type(value).__name__}, which has rules of its own; "
            "convert it by np.asarray(...), and write @ for a product of matrices"
        )
    is_boxes = isinstance(value, np.ndarray) and value.dtype == object
    return np.array(_example(value.tolist())) if is_boxes else value


def _cast(value: Any, dtype: np.dtype[Any]) -> Any:
    x = lift(value)
    if dtype.kind == "f" or np.can_cast(np.asarray(_example(value)).dtype, dtype):
        return x
    return x != 0 if dtype.kind == "b" else np.trunc(x)


def apply(function: Any, /, *args: Any, **options: Any) -> Any:
    """One of NumPy's functions, with signals anywhere among its arguments."""
    if function in QUESTIONS:
        return _rehearse(function, args, options)
    if function in FILLINGS:
        return _filled(function, args, options)
    numpy_call(function)
    args, options = by_keyword(function, args, options)
    targets = options.pop("out", None)
    mask = options.pop("where", True) if isinstance(function, np.ufunc) else True
    if targets is None and mask is not True:
        raise TraceError(f"np.{function.__name__}(where=...) leaves elements unset; use np.where")
    result = _computed(function, args, dict(options))
    if targets is None:
        return result
    _rehearse(function, args, options | {"out": _scratch(targets)})
    if isinstance(result, tuple):
        return tuple(map(_stored, result, targets, [mask] * len(result)))
    return _stored(result, targets[0] if isinstance(targets, tuple) else targets, mask)


def _rehearse(function: Any, args: Any, options: dict[str, Any]) -> Any:
    """The same call on plain arrays."""
    plain, named = _example(args), {key: _example(value) for key, value in options.items()}
    try:
        with np.errstate(all="ignore"):
            return function(*plain, **named)
    except TypeError as error:
        if not isinstance(function, np.ufunc):
            raise
        raise TraceError(
            f"NumPy refuses np.{function.__name__} for these types; make a number of a truth value "
            f"by .astype(float), and a truth value of a number by != 0 ({error})"
        ) from None


def _scratch(targets: Any) -> Any:
    if isinstance(targets, tuple):
        return tuple(map(_scratch, targets))
    return targets if targets is None else _example(targets).copy()


def _filled(function: Any, args: Any, options: dict[str, Any]) -> Any:
    made = _rehearse(function, args, options)
    if made.dtype == object:
        made = made.astype(float)
    filling = FILLINGS[function](*args, **options)
    may_share = function in (np.asarray, np.asanyarray) or not options.get("copy", True)
    if may_share and type(filling) is Signal and made.dtype == filling.dtype:
        return filling.reshape(made.shape)
    return signal(_cast(filling, made.dtype), made)


def _computed(function: Any, args: Any, options: dict[str, Any]) -> Any:
    name = f"np.{function.__name__}"
    if function in _MOVES:
        if function in shapes.WIDENINGS and len(args) > 1:
            return tuple(_computed(function, [x], options) for x in args)
        if holds_signal([args[1:], *options.values()]):
            raise TraceError(AS_INDEX)
        x = args[0] if isinstance(args[0], Signal) else apply(np.array, args[0])
        return x.moved(function(x._numbers, *args[1:], **options))
    if function is np.add and all(getattr(x, "is_boxed", False) and x.dtype == bool for x in args):
        raise TraceError("truth values in np.array([...]) are added; join them by np.stack([...])")
    like = _rehearse(function, args, options)
    if (dtype := options.pop("dtype", None)) is not None and np.dtype(dtype) != float:
        natural = np.asarray(_rehearse(function, args, options)).dtype
        if not np.can_cast(natural, dtype):
            raise TraceError(f"{name} cannot be compiled with this dtype; convert by .astype(...)")
    # These choose the layout and the errors, which NumPy has seen to.
    options = {key: x for key, x in options.items() if key not in ("order", "subok", "casting")}
    entry, values = NUMPY_CALLS[function], list(with_symbols(args))
    if isinstance(function, np.ufunc):
        values = [lift(value) for value in values]
    elif function not in shapes.TAKE_SEQUENCES:
        values[0] = lift(values[0])
    if (options or not isinstance(function, np.ufunc)) and (signature := signature_of(entry)):
        try:
            signature.bind(*values, **options)
        except TypeError as error:
            raise TraceError(f"{name} cannot be compiled with these arguments: {error}") from None
    result = entry(*values, **{key: with_symbols(value) for key, value in options.items()})
    if isinstance(like, tuple):
        return tuple(_typed(function, x, form) for x, form in zip(result, like, strict=True))
    return _typed(function, result, like)


def _typed(function: Any, result: Any, like: Any) -> Signal:
    """A result that was computed on numbers, as NumPy computes it in the type of `like`."""
    value, kind = lift(result), np.asarray(like).dtype.kind
    if kind == "b" and function not in _GIVE_ZERO_OR_ONE:
        value = elements.truth(value)
    elif kind == "i" and function in _BITWISE:
        raise TraceError("& | ^ or ~ is applied to whole numbers; make truth values by != 0")
    elif kind == "i" and function in _DIVISIONS:
        value = elements.select(np.isfinite(value), np.trunc(value), 0)
    return signal(value.reshape(np.shape(like)), like)


def _stored(result: Signal, target: Any, mask: Any) -> Any:
    """Write a result where `out=` or an operator such as `+=` says, and return what holds it."""
    if target is None:
        return result
    like = _example(target)
    if not np.can_cast(result.dtype, like.dtype):
        raise TraceError(
            f"{result.dtype} is stored in an array of {like.dtype}; make that of float"
        )
    new = signal(elements.select(mask, result, target), like)
    if isinstance(target, Signal):
        target[...] = new
    elif isinstance(target, np.ndarray) and target.dtype == object:
        for index in np.ndindex(target.shape):
            target[index] = new[index]
    else:
        # A plain array cannot hold signals, so `a += x` only rebinds the name.
        if isinstance(target, np.ndarray):
            spoil(target)
        return new
    return target

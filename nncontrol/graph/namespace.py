"""Lets a function give NumPy lists of signals, as in np.array([[a, b], [c, d]]) or np.max([a, b]).

NumPy hands a call over only when a signal is itself an argument. Of a list it makes an array of
objects, on which np.linalg.solve or np.maximum fails. So a function is traced as a copy of itself
in which the name `np` stands for a NumPy that looks into lists, as it does in the helpers that the
copy calls by name. Neither NumPy nor the user's module is changed.
"""

import dis
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from types import CellType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from nncontrol.graph.arguments import holds_signal
from nncontrol.graph.signals import TRACED_CALLS, apply

_NUMPY_TYPES = {type(function) for function in TRACED_CALLS}


def is_ours(function: Any) -> bool:
    """Whether it is this package's own, which is written for symbols and checked by its tests."""
    if isinstance(function, partial):
        return is_ours(function.func)
    return (getattr(function, "__module__", None) or "").partition(".")[0] == "nncontrol"


def aware_of_signals(function: Callable[..., Any]) -> Callable[..., Any]:
    """The copy of a function, a method, a partial function or an object with `__call__`."""
    is_object = isinstance(type(function).__call__, FunctionType)
    return _stand_in(function.__call__ if is_object else function, {})  # type: ignore[operator]


def _stand_in(value: Any, copies: dict[FunctionType, FunctionType]) -> Any:
    """The stand-in for a function or for NumPy. Anything else stands for itself."""
    if value is np or value is np.linalg:
        return _Module(value)
    if _is_traced_call(value):
        return _Call(value)
    if isinstance(value, MethodType):
        return MethodType(_stand_in(value.__func__, copies), value.__self__)
    if type(value) is partial:
        return partial(_stand_in(value.func, copies), *value.args, **value.keywords)
    if isinstance(value, FunctionType) and not (is_ours(value) or _assigns_globals(value.__code__)):
        return copies.get(value) or _copy(value, copies)
    return value


def _is_traced_call(value: Any) -> bool:
    # The type comes first, since an arbitrary value may not hash.
    return type(value) in _NUMPY_TYPES and value in TRACED_CALLS


class _Module:
    def __init__(self, module: ModuleType) -> None:
        self._module = module

    def __getattr__(self, name: str) -> Any:
        value = getattr(self._module, name)
        return _stand_in(value, {}) if value is np.linalg or _is_traced_call(value) else value


class _Call:
    def __init__(self, function: Any) -> None:
        self.__wrapped__ = function

    def __call__(self, *args: Any, **options: Any) -> Any:
        function = self.__wrapped__
        if isinstance(function, np.ufunc):
            # NumPy hands the call over, and tells operands from `out`, once it sees a signal.
            args = (*map(_joined, args[: function.nin]), *args[function.nin :])
        elif holds_signal([args, *options.values()]):
            return apply(function, *args, **options)
        return function(*args, **options)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.__wrapped__, name)

    def __eq__(self, other: object) -> bool:
        return self.__wrapped__ == getattr(other, "__wrapped__", other)

    def __hash__(self) -> int:
        return hash(self.__wrapped__)


def _joined(operand: Any) -> Any:
    is_nested = isinstance(operand, list | tuple | np.ndarray) and holds_signal(operand)
    return apply(np.array, operand) if is_nested else operand


class _Globals(dict[str, Any]):
    """A module's names as they are at each look-up, with stand-ins."""

    def __init__(self, names: dict[str, Any], copies: dict[FunctionType, FunctionType]) -> None:
        # `eval` and `import` read the dictionary itself, without asking __getitem__.
        super().__init__(names)
        self._names, self._copies = names, copies

    def __getitem__(self, name: str) -> Any:
        return _stand_in(self._names[name], self._copies)


def _assigns_globals(code: CodeType) -> bool:
    """Such a function stays as it is, since a copy would write to names of its own."""
    inner = (x for x in code.co_consts if isinstance(x, CodeType))
    return dis.opmap["STORE_GLOBAL"] in code.co_code[::2] or any(map(_assigns_globals, inner))


def _copy(function: FunctionType, copies: dict[FunctionType, FunctionType]) -> FunctionType:
    # Cells of data stay shared, so that `nonlocal` works as it does in the original.
    originals, changed = function.__closure__ or (), {}
    for cell in originals:
        with suppress(ValueError):  # The cell is empty.
            if isinstance(cell.cell_contents, (FunctionType, ModuleType, *_NUMPY_TYPES)):
                changed[id(cell)] = CellType()
    cells = tuple(changed.get(id(cell), cell) for cell in originals)
    names = _Globals(function.__globals__, copies)
    copy = FunctionType(function.__code__, names, function.__name__, function.__defaults__, cells)
    copy.__kwdefaults__, copy.__dict__ = function.__kwdefaults__, function.__dict__
    copies[function] = copy
    for cell in originals:
        if id(cell) in changed:
            changed[id(cell)].cell_contents = _stand_in(cell.cell_contents, copies)
    return copy

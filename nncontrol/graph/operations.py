"""The element-by-element primitives: what each computes, and its slopes."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np


class Operation(NamedTuple):
    """`slopes(result, *operands)` gives one partial derivative for each operand.

    A singular operation can turn finite operands into NaN or infinity. One that is `in_libm`
    bears the name of the C function that computes it. One that `jumps` is not linear even where its
    slopes are constant.
    """

    arity: int
    evaluate: Callable[..., Any]
    slopes: Callable[..., tuple[Any, ...]]
    singular: bool = False
    in_libm: bool = False
    jumps: bool = False


def _libm(
    evaluate: np.ufunc, slopes: Callable[..., Any], singular: bool = True, jumps: bool = False
) -> Operation:
    return Operation(evaluate.nin, evaluate, slopes, singular, in_libm=True, jumps=jumps)


def _power_slopes(y: Any, base: Any, exponent: Any) -> tuple[Any, Any]:
    vertical = (base == 0) * (exponent < 1)
    return (
        np.where(vertical, 0.0, exponent * base ** (exponent - 1)),
        np.where(base == 0, 0.0, y * np.log(base)),
    )


OPERATIONS: dict[str, Operation] = {
    "add": Operation(2, np.add, lambda y, a, b: (1, 1)),
    "subtract": Operation(2, np.subtract, lambda y, a, b: (1, -1)),
    "multiply": Operation(2, np.multiply, lambda y, a, b: (b, a)),
    "divide": Operation(2, np.divide, lambda y, a, b: (1 / b, -y / b), singular=True),
    "negative": Operation(1, np.negative, lambda y, a: (-1,)),
    "less": Operation(2, np.less, lambda y, a, b: (0, 0), jumps=True),
    "less_equal": Operation(2, np.less_equal, lambda y, a, b: (0, 0), jumps=True),
    "equal": Operation(2, np.equal, lambda y, a, b: (0, 0), jumps=True),
    "select": Operation(3, np.where, lambda y, test, a, b: (0, test != 0, test == 0), jumps=True),
    # The value of `a` with the derivatives of `b`: a plant, differentiated through its identifier.
    "surrogate": Operation(2, lambda a, b: a, lambda y, a, b: (0, 1), jumps=True),
    "fabs": _libm(np.fabs, lambda y, a: (np.sign(a),), singular=False),
    "floor": _libm(np.floor, lambda y, a: (0,), singular=False, jumps=True),
    "rint": _libm(np.rint, lambda y, a: (0,), singular=False, jumps=True),
    "fmod": _libm(np.fmod, lambda y, a, b: (1, np.rint((y - a) / b)), jumps=True),
    "copysign": _libm(
        np.copysign, lambda y, a, b: (np.sign(a) * np.sign(y), 0), singular=False, jumps=True
    ),
    # A root's slope at zero is taken as zero, so that an empty tank has a gradient.
    "sqrt": _libm(np.sqrt, lambda y, a: (np.where(a == 0, 0.0, 0.5 / y),)),
    "cbrt": _libm(np.cbrt, lambda y, a: (np.where(a == 0, 0.0, 1 / (3 * y * y)),)),
    "hypot": _libm(np.hypot, lambda y, *sides: tuple(np.where(y == 0, 0.0, x / y) for x in sides)),
    "pow": _libm(np.power, _power_slopes),
    "exp": _libm(np.exp, lambda y, a: (y,)),
    "expm1": _libm(np.expm1, lambda y, a: (y + 1,)),
    "log": _libm(np.log, lambda y, a: (1 / a,)),
    "log1p": _libm(np.log1p, lambda y, a: (1 / (1 + a),)),
    "log2": _libm(np.log2, lambda y, a: (1 / math.log(2) / a,)),
    "log10": _libm(np.log10, lambda y, a: (1 / math.log(10) / a,)),
    "tanh": _libm(np.tanh, lambda y, a: (1 - y * y,), singular=False),
    "sinh": _libm(np.sinh, lambda y, a: (np.cosh(a),)),
    "cosh": _libm(np.cosh, lambda y, a: (np.sinh(a),)),
    "asinh": _libm(np.arcsinh, lambda y, a: (1 / np.hypot(a, 1),), singular=False),
    "acosh": _libm(np.arccosh, lambda y, a: (1 / np.sinh(y),)),
    "atanh": _libm(np.arctanh, lambda y, a: (1 / ((1 - a) * (1 + a)),)),
    "sin": _libm(np.sin, lambda y, a: (np.cos(a),), singular=False),
    "cos": _libm(np.cos, lambda y, a: (-np.sin(a),), singular=False),
    "tan": _libm(np.tan, lambda y, a: (1 + y * y,)),
    "asin": _libm(np.arcsin, lambda y, a: (1 / np.sqrt(1 - a * a),)),
    "acos": _libm(np.arccos, lambda y, a: (-1 / np.sqrt(1 - a * a),)),
    "atan": _libm(np.arctan, lambda y, a: (1 / (1 + a * a),), singular=False),
    "atan2": _libm(np.arctan2, lambda y, a, b: (b / (a * a + b * b), -a / (a * a + b * b))),
}

"""Functions that work element by element. A ufunc's operands arrive as symbols."""

import math
import operator
from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import numpy as np

from nncontrol.graph.operations import OPERATIONS
from nncontrol.graph.symbols import Symbol, TraceError, elementwise, lift

select = partial(elementwise, "select")
# Whole powers up to this one are multiplied out, which is quicker than a call of pow.
LONGEST_PRODUCT = 16
LARGEST_FLOAT = np.finfo(float).max


def maximum(left: Any, right: Any, sign: int = 1) -> Symbol:
    a, b = lift(left), lift(right)
    if a.op == "constant":
        a, b = b, a
    # NaN on either side comes through, as in NumPy.
    return select(b != b, b, select(a < b if sign > 0 else b < a, b, a))


minimum = partial(maximum, sign=-1)


def truth(x: Any) -> Any:
    return lift(x) != 0


def _where(condition: Any, *branches: Any) -> Symbol:
    if len(branches) != 2:
        raise TraceError("np.where(test) has no fixed size; use np.where(test, a, b)")
    return select(condition, *branches)


def _first_that_holds(condlist: Any, choicelist: Any, default: Any = 0) -> Any:
    for test, choice in reversed(list(zip(condlist, choicelist, strict=True))):
        default = select(test, choice, default)
    return default


def _clip(a: Any, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None) -> Any:
    low, high = min if a_min is None else a_min, max if a_max is None else a_max
    a = a if low is None else maximum(a, low)
    return a if high is None else minimum(a, high)


def _power(x: Symbol, exponent: Symbol) -> Symbol:
    if exponent.op == "constant" and exponent.ndim == 0:
        value = float(exponent.data)
        if value == 0.5:
            return elementwise("sqrt", x)
        if value.is_integer() and abs(value) <= LONGEST_PRODUCT:
            whole = reduce(operator.mul, [x] * abs(int(value)), lift(np.ones(x.shape)))
            return whole if value >= 0 else 1 / whole
    return elementwise("pow", x, exponent)


def _log_of_sum(a: Any, b: Any, base: float = math.e) -> Any:
    """log(base^a + base^b). One test picks both the larger and the smaller, so a tie is smooth."""
    if b.op == "constant":
        a, b = b, a
    high, low, unit = select(a < b, b, a), select(a < b, a, b), math.log(base)
    total = high + np.log1p(np.exp((low - high) * unit)) / unit
    return select(np.isinf(a) * (a == b), a, total)


def _remainder(a: Any, b: Any) -> Any:
    """fmod is exact, and has the dividend's sign. The remainder has the divisor's."""
    sign = np.copysign(1, b)
    rest = np.fmod(sign * a, b)
    return sign * (rest + select(rest < 0, abs(b), 0))


def _floor_divide(a: Any, b: Any) -> Any:
    """The whole number q for which a = q b + a % b, which floor(a / b) misses by rounding."""
    rest = np.fmod(a, b)
    nearly = (a - rest) / b - (np.copysign(1, b) * rest < 0)
    whole = np.floor(nearly) + (nearly - np.floor(nearly) > 0.5)
    return select(b == 0, a / b, select(whole == 0, np.copysign(0, a / b), whole))


def _round(a: Any, decimals: int = 0) -> Any:
    power = 10.0 ** abs(operator.index(decimals))
    return np.rint(a * power) / power if decimals >= 0 else np.rint(a / power) * power


def _truncate(x: Any) -> Any:
    return np.copysign(np.floor(abs(x)), x)


def _sinc(x: Any) -> Any:
    return select(x == 0, 1, np.sin(math.pi * x) / (math.pi * x))


def _nan_to_num(x: Any, *, nan: Any = 0.0, posinf: Any = None, neginf: Any = None) -> Any:
    high = LARGEST_FLOAT if posinf is None else posinf
    low = -LARGEST_FLOAT if neginf is None else neginf
    return select(x != x, nan, select(x == np.inf, high, select(x == -np.inf, low, x)))


def _isclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: bool = False) -> Any:
    a, b = lift(a), lift(b)
    near = (abs(a - b) <= atol + rtol * abs(b)) & np.isfinite(b)
    return near | (a == b) | np.isnan(a) * np.isnan(b) * equal_nan


def _interp(
    x: Any, xp: Any, fp: Any, left: Any = None, right: Any = None, period: Any = None
) -> Any:
    """Each point takes the line of its own interval alone, so a repeated knot is a jump."""
    at, knots, values = (lift(v) for v in (x, xp, fp))
    if period is not None:
        if knots.op != "constant" or lift(period).op != "constant":
            raise TraceError("with a period, np.interp needs fixed knots; wrap x by % instead")
        at, wrapped = at % abs(period), knots.data % abs(period)
        order = np.argsort(wrapped)[np.arange(-1, knots.size + 1) % knots.size]
        turns = np.r_[-1, np.zeros(knots.size), 1]
        knots, values, left, right = lift(wrapped[order] + turns * abs(period)), values[order], 0, 0
    if any(v.op == "constant" and not np.isfinite(v.data).all() for v in (knots, values)):
        raise TraceError("np.interp is given infinity or NaN in its table; give finite numbers")
    widths = knots[1:] - knots[:-1]
    if widths.op == "constant" and (widths.data < 0).any():
        raise TraceError("the knots of np.interp must not decrease; sort the table by xp")
    slopes = (values[1:] - values[:-1]) / select(widths == 0, 1, widths)
    column = at[..., None]
    line = slopes * (column - knots[:-1]) + values[:-1]
    inner = np.sum(select(column < knots[:-1], 0, select(knots[1:] <= column, 0, line)), axis=-1)
    inner = select(knots[-1] <= at, values[-1], inner)
    inner = inner if right is None else select(knots[-1] < at, right, inner)
    # Knots that are out of order at run time give NaN, where NumPy's value means nothing.
    disorder = np.sqrt(-np.sum(widths < 0))
    return select(at < knots[0], values[0] if left is None else left, inner) + disorder


# Their results are 0 or 1.
TESTS: dict[Any, Callable[..., Any]] = {
    **{OPERATIONS[op].evaluate: partial(elementwise, op) for op in ("less", "less_equal", "equal")},
    np.greater: lambda a, b: b < a,
    np.greater_equal: lambda a, b: b <= a,
    np.not_equal: lambda a, b: 1 - (a == b),
    np.isnan: lambda x: x != x,
    np.isinf: lambda x: abs(x) == np.inf,
    np.isfinite: lambda x: abs(x) < np.inf,
    np.signbit: lambda x: np.copysign(1, x) < 0,
    np.isclose: _isclose,
    **dict.fromkeys((np.logical_and, np.bitwise_and), lambda a, b: truth(a) * truth(b)),
    **dict.fromkeys((np.logical_or, np.bitwise_or), lambda a, b: select(a, 1, truth(b))),
    **dict.fromkeys((np.logical_xor, np.bitwise_xor), lambda a, b: (a == 0) != (b == 0)),
    **dict.fromkeys((np.logical_not, np.invert), lambda x: x == 0),
}
CALLS: dict[Any, Callable[..., Any]] = {
    **{
        entry.evaluate: partial(elementwise, op)
        for op, entry in OPERATIONS.items()
        if isinstance(entry.evaluate, np.ufunc)
    },
    **TESTS,
    **dict.fromkeys((np.power, np.float_power), _power),
    **dict.fromkeys((np.positive, np.conjugate), lift),
    **dict.fromkeys((np.deg2rad, np.radians), lambda x: x * (math.pi / 180)),
    **dict.fromkeys((np.rad2deg, np.degrees), lambda x: x * (180 / math.pi)),
    **dict.fromkeys((np.round, np.around), _round),
    **dict.fromkeys((np.trunc, np.fix), _truncate),
    np.absolute: np.fabs,
    np.square: lambda x: x * x,
    np.reciprocal: lambda x: 1 / x,
    np.exp2: lambda x: 2**x,
    np.logaddexp: _log_of_sum,
    np.logaddexp2: partial(_log_of_sum, base=2),
    np.sinc: _sinc,
    np.sign: lambda x: select(x != x, x, (x > 0) - (x < 0)),
    np.heaviside: lambda x, at_zero: select(x == 0, at_zero, select(x != x, x, x > 0)),
    np.ceil: lambda x: -np.floor(-x),
    np.remainder: _remainder,
    np.floor_divide: _floor_divide,
    np.divmod: lambda a, b: (a // b, a % b),
    np.maximum: maximum,
    np.minimum: minimum,
    np.fmax: lambda a, b: select(np.isnan(a) | (a < b), b, a),
    np.fmin: lambda a, b: select(np.isnan(a) | (b < a), b, a),
    np.where: _where,
    np.select: _first_that_holds,
    np.clip: _clip,
    np.nan_to_num: _nan_to_num,
    np.interp: _interp,
    np.polyval: lambda p, x: reduce(lambda total, c: total * lift(x) + c, lift(p), lift(0)),
}

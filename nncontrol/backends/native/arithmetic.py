"""The element-by-element primitives on one register."""

import math

from nncontrol.backends.native.builder import Builder, Vector, View, in_registers, literal

_INSTRUCTIONS = {"add": "fadd", "subtract": "fsub", "multiply": "fmul", "divide": "fdiv"}
_COMPARISONS = {"less": "olt", "less_equal": "ole", "equal": "oeq"}
_INTRINSICS = ("fabs", "floor", "sqrt")


def apply(code: Builder, op: str, *operands: Vector) -> Vector:
    a, b = operands[0], operands[-1]
    if op == "add" and "zeroinitializer" in (a.name, b.name):
        return a if b.name == "zeroinitializer" else b
    if op in _INSTRUCTIONS:
        return code.arithmetic(_INSTRUCTIONS[op], a, b)
    if op in _COMPARISONS:
        return _choose(code, _COMPARISONS[op], a, b, _filled(1, a), _filled(0, a))
    if op in _INTRINSICS:
        return code.intrinsic(op, a)
    match op:
        case "negative":
            return Vector(code.emit(f"fneg {a}"), a.width)
        case "select":
            return _choose(code, "une", a, _filled(0, a), *operands[1:])
        case "surrogate":
            return a
        case "tanh":
            return _tanh(code, a)
    return _call_libm(code, op, operands)


def _filled(value: float, like: Vector) -> Vector:
    return literal([float(value)] * like.width)


def _choose(code: Builder, test: str, a: Vector, b: Vector, yes: Vector, no: Vector) -> Vector:
    holds = code.emit(f"fcmp {test} {a}, {b.name}")
    return Vector(code.emit(f"select <{a.lanes} x i1> {holds}, {yes}, {no}"), a.width)


def _call_libm(code: Builder, function: str, operands: tuple[Vector, ...]) -> Vector:
    kinds = ", ".join(["double"] * len(operands))
    code.globals[f"declare double @{function}({kinds}) nounwind memory(none)"] = None
    result = in_registers((operands[0].width,))
    for lane in range(operands[0].width):
        arguments = ["double " + code.emit(f"extractelement {x}, i32 {lane}") for x in operands]
        value = code.emit(f"call double @{function}({', '.join(arguments)})")
        boxed = Vector(code.emit(f"bitcast double {value} to <1 x double>"), 1)
        code.put(View(None, result.index[lane : lane + 1]), boxed)
    return code.get(result)


def _tanh(code: Builder, x: Vector) -> Vector:
    """tanh to a few ulp, with one division and a short chain of dependent instructions.

    With x = n ln(2)/2 + r, the Padé approximant tanh(r) = odd/even and s = 2^n, the addition
    theorem gives tanh(x) = ((s - 1) even + (s + 1) odd) / ((s + 1) even + (s - 1) odd).
    """

    def combine(instruction: str, *terms: Vector | float) -> Vector:
        a, b = (term if isinstance(term, Vector) else _filled(term, x) for term in terms)
        return code.arithmetic(instruction, a, b)

    def fused(a: Vector, b: Vector | float, c: Vector | float) -> Vector:
        return combine("fadd", combine("fmul", a, b), c)

    # tanh rounds to one long before 40. NaN fails both tests and comes through.
    high, low = _filled(40, x), _filled(-40, x)
    x = _choose(code, "olt", high, x, high, x)
    x = _choose(code, "ogt", low, x, low, x)
    # Adding this rounds to a whole n, and leaves the exponent field of 2^n in the lowest bits.
    rounder = 1.5 * 2**52 + 1023
    rounded = fused(x, 2 / math.log(2), rounder)
    r = fused(combine("fsub", rounded, rounder), -math.log(2) / 2, x)
    integers = f"<{x.lanes} x i64>"
    bits = code.emit(f"bitcast {rounded} to {integers}")
    exponent = code.emit(f"shl {integers} {bits}, <{', '.join(['i64 52'] * x.lanes)}>")
    s = Vector(code.emit(f"bitcast {integers} {exponent} to {x.type}"), x.width)
    r2 = combine("fmul", r, r)
    r4 = combine("fmul", r2, r2)
    even = fused(fused(r2, 1 / 10395, 2 / 99), r4, fused(r2, 5 / 11, 1))
    odd = fused(fused(r2, 1 / 495, 4 / 33), combine("fmul", r2, r), r)
    below, above = combine("fsub", s, 1), combine("fadd", s, 1)
    numerator = fused(above, odd, combine("fmul", below, even))
    return combine("fdiv", numerator, fused(below, odd, combine("fmul", above, even)))

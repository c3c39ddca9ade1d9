"""Every traced call against NumPy, in machine code, in C and in CasADi."""

import ctypes
import re
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import casadi
import numpy as np
import numpy_cases
import pytest
from firmware import compile_c
from hypothesis import example, given, settings
from hypothesis import strategies as st
from numpy_cases import CLOSE, EXACT, ORDINARY, function_of
from oracles import central_differences

import nncontrol as nc
from nncontrol.backends.c import CBody
from nncontrol.backends.casadi import casadi_function
from nncontrol.backends.native.loop import Loop
from nncontrol.diagrams.user_functions import traced_call
from nncontrol.graph.dual import dual, jacobians
from nncontrol.graph.evaluation import evaluate
from nncontrol.graph.graph import Graph
from nncontrol.graph.signals import TRACED_CALLS
from nncontrol.graph.symbols import concatenate, symbol

X = symbol(9)
SPECIAL = [0.0, -0.0, np.inf, -np.inf, np.nan, 1e308, -1e308, 1e-300, 5e-324, 1e160, -1e-170]
TIES = [0.5, -0.5, 1.5, 2.5, 0.25, 0.35, 0.49999999999999994, 2.0**52 + 1, 2.0**51 + 0.5, 15.0]
MULTIPLES = [0.1, -0.1, 0.3, 1.0, -1.0, 2.0, -3.0, 6.0, 8.0, 27.0, 1000.0, 1e-3]
HARD = [*SPECIAL, *TIES, *MULTIPLES]


def nine(numbers):
    return st.lists(numbers, min_size=9, max_size=9).map(np.array)


any_numbers = nine(st.sampled_from(HARD) | st.floats() | st.floats(-4, 4))
ordinary_numbers = nine(st.integers(-8, 8).map(lambda n: n / 2) | st.floats(-4, 4, width=32))
# Each hard value meets each other as an element of a and of b.
PAIRS = np.array(np.meshgrid(HARD, HARD)).reshape(2, -1, 3)
ALL_PAIRS = np.hstack([*PAIRS, PAIRS[0, ::-1]])


def in_machine_code(y):
    loop = Loop(read={"x": X}, written={"y": y})
    return lambda x: loop([0, 1], x=x[None])["y"][0]


def in_c(y):
    body = CBody({"x": X}, {"y": y}, single=False)
    head = f"void run(const double *x, double *y) {{ double work[{body.work}];"
    with TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        source, library = Path(folder, "run.c"), Path(folder, "run.so")
        source.write_text(
            "\n".join(["#include <math.h>", *body.tables, head, *body.statements, "}"])
        )
        compile_c(source, "-O0", "-shared", "-fPIC", "-o", library)
        run = ctypes.CDLL(str(library)).run

    def call(x):
        run(np.ascontiguousarray(x).ctypes, (result := np.empty(y.size)).ctypes)
        return result

    return call


def in_casadi(y):
    function = casadi_function(Graph.of([X], [y]))
    return lambda x: function(x).full().ravel()


class Batch:
    """Many cases as one graph."""

    def __init__(self, cases):
        self.cases, self.functions = cases, [function_of(case) for case in cases]
        self.results = [traced_call(function, X) for function in self.functions]
        self.y = concatenate(result.ravel() for result in self.results)
        self.owners = np.repeat(cases, [result.size for result in self.results])
        self.backends = {make.__name__: make(self.y) for make in (in_machine_code, in_c, in_casadi)}

    def numpy(self, x):
        with np.errstate(all="ignore"):
            results = [np.array(function(x.copy()), float) for function in self.functions]
        assert [result.shape for result in results] == [result.shape for result in self.results]
        return np.concatenate(results, axis=None)

    def agree(self, got, expected, what, **tolerance):
        wrong = np.flatnonzero(~np.isclose(got, expected, equal_nan=True, **tolerance))
        assert not wrong.size, (what, {str(self.owners[i]): (got[i], expected[i]) for i in wrong})

    def check(self, x, **tolerance):
        expected = self.numpy(x)
        for name, run in self.backends.items():
            self.agree(run(x), expected, (name, x), **tolerance)


@cache
def batch(kind):
    return Batch({"exact": EXACT, "close": CLOSE, "ordinary": ORDINARY}[kind])


TOLERANCES = {"exact": {"rtol": 0, "atol": 0}, "close": {"rtol": 1e-13, "atol": 1e-307}}


def test_every_traced_call_has_a_case():
    text = " ".join(EXACT + CLOSE + ORDINARY) + Path(numpy_cases.__file__).read_text("utf-8")
    called = {eval(name, {"np": np}) for name in re.findall(r"(np\.[\w.]+)\(", text)}
    assert [call.__name__ for call in TRACED_CALLS - called] == []


@pytest.mark.parametrize("kind", TOLERANCES)
@given(x=any_numbers)
def test_any_numbers_give_numpys_value(kind, x):
    batch(kind).check(x, **TOLERANCES[kind])


@pytest.mark.parametrize("kind", TOLERANCES)
def test_every_pair_of_hard_numbers_gives_numpys_value(kind):
    for x in ALL_PAIRS:
        batch(kind).check(x, **TOLERANCES[kind])


@given(x=ordinary_numbers)
@example(x=np.zeros(9))
def test_sums_and_products_give_numpys_value(x):
    batch("ordinary").check(x, rtol=1e-11, atol=1e-11)


def test_rounding_and_remainders_keep_the_sign_of_zero():
    names = ["ceil", "floor", "trunc", "rint", "round", "negative", "sign", "sqrt", "cbrt"]
    cases = [f"np.{name}(a)" for name in names] + ["a % b", "a // b", "np.fmod(a, b)", "a * b"]
    signs = Batch(cases)
    for x in ALL_PAIRS:
        expected = signs.numpy(x)
        for name in ("in_machine_code", "in_c"):
            got = np.signbit(signs.backends[name](x))
            signs.agree(got * (expected == 0), np.signbit(expected) * (expected == 0), (name, x))


def test_logarithms_and_roots_of_powers_are_whole():
    whole = Batch(
        ["np.floor(np.log10(a))", "np.ceil(np.log2(b))", "np.cbrt(c) == np.rint(np.cbrt(c))"]
    )
    for n in range(-21, 22, 3):
        x = np.concatenate([10.0 ** (n + np.arange(3)), 2.0 ** (n + np.arange(3)), [8, -64, 1000]])
        whole.check(x, rtol=0, atol=0)
    assert evaluate(Graph.of([X], [np.mean(np.tile(X, 11)[:49])]), [np.ones(9)]) == [1]


class Slopes:
    """Our Jacobian of many cases, and CasADi's, which differentiates by its own rules."""

    def __init__(self, cases):
        self.results = [traced_call(function_of(case), X).ravel() for case in cases]
        self.cases = np.repeat(cases, [result.size for result in self.results])
        y = concatenate(self.results)
        self.values = Graph.of([X], [y])
        self.ours = Graph.of([X], [concatenate(jacobians(part, [X])[0] for part in self.results)])
        x = casadi.SX.sym("x", 9)
        y = casadi_function(self.values)(x)
        backward = casadi.vertcat(*(casadi.gradient(row, x).T for row in casadi.vertsplit(y)))
        self.casadi = casadi.Function("slopes", [x], [casadi.jtimes(y, x, np.eye(9)), backward])

    def agree(self, got, expected, where, **tolerance):
        wrong = (where & ~np.isclose(got, expected, **tolerance)).any(axis=1)
        assert not wrong.any(), set(self.cases[wrong].tolist())


@cache
def all_slopes():
    return Slopes(EXACT + CLOSE + ORDINARY)


@settings(max_examples=8)
@given(seed=st.integers(0, 10**6))
def test_slopes_match_finite_differences(seed):
    slopes, x = all_slopes(), np.random.default_rng(seed).uniform(-2, 2, 9)

    def differences(step):
        with np.errstate(all="ignore"):
            return central_differences(lambda at: evaluate(slopes.values, [at])[0], x, step).T

    # Near a jump or a pole, two lengths of step disagree, and neither is the slope.
    fine, coarse = differences(1e-6), differences(2e-6)
    smooth = np.isfinite(fine) & np.isclose(fine, coarse, rtol=1e-6, atol=1e-7)
    smooth &= abs(evaluate(slopes.values, [x])[0][:, None]) < 1e3
    assert smooth.mean() > 0.9
    slopes.agree(evaluate(slopes.ours, [x])[0], fine, smooth, rtol=1e-5, atol=1e-5)


@given(x=nine(st.integers(-4, 4).map(lambda n: n / 2)))
@example(x=np.zeros(9))
@example(x=np.random.default_rng(0).normal(size=9))
def test_casadi_has_our_slopes_at_kinks_and_ties_too(x):
    slopes = all_slopes()
    (ours,), (values,) = evaluate(slopes.ours, [x]), evaluate(slopes.values, [x])
    defined = (np.isfinite(ours).all(axis=1) & np.isfinite(values))[:, None]
    for theirs in slopes.casadi(x):
        slopes.agree(theirs.full(), ours, defined, rtol=1e-9, atol=1e-9)


def shared_root(v):
    root = np.sqrt(v)
    return np.where(v > 0, root * v, v) + np.where(v > 1, root**3 + np.log(v), v)


@pytest.mark.parametrize(
    ("function", "at", "slope"),
    [
        (lambda v: np.logaddexp(0, v), 0, 0.5),
        (lambda v: np.logaddexp(v, 2 * v), 0, 1.5),
        (lambda v: np.logaddexp2(v, 3), 3, 0.5),
        (np.arcsinh, 0, 1),
        (np.sinc, 0, 0),
        (lambda v: np.sin(v % (2 * np.pi)), 0, 1),
        (lambda v: np.sin(v % -(2 * np.pi)), 0, 1),
        (lambda v: v * abs(v), 0, 0),
        (lambda v: np.hypot(v, 0) ** 2, 0, 0),
        (lambda v: np.linalg.norm([v, v]) ** 2, 0, 0),
        (lambda v: abs(v) ** 1.5, 0, 0),
        (lambda v: v ** (1 + v * v), 0, 1),
        (lambda v: np.linalg.det([[v, 1], [0, 3]]), 0, 3),
        (lambda v: np.prod([v, 2, 3]), 0, 6),
        (lambda v: np.interp(v, [-1, 0, 1], [-2, 0, 2]), 0, 2),
        (lambda v: np.interp(v, [-1, 0, 0, 1], [0, 1, 2, 5]), 0.5, 3),
        (lambda v: np.sqrt(np.maximum(v, 0)), -1, 0),
        (lambda v: np.sqrt(np.maximum(v, 0)), 0, 0),
        (lambda v: np.maximum(v, 0) ** 0.3, 0, 0),
        (np.cbrt, 0, 0),
        (shared_root, -1, 2),
    ],
)
def test_slopes_where_a_formula_has_a_kink(function, at, slope):
    v, x = symbol(), casadi.MX.sym("x")
    y = traced_call(function, v)
    assert evaluate(Graph.of([v], dual([y], [1], [v])), [at]) == pytest.approx([slope])
    curvature, gradient = casadi.hessian(casadi_function(Graph.of([v], [y]))(x), x)
    theirs = np.ravel(casadi.Function("slopes", [x], [gradient, curvature])(at))
    assert theirs[0] == pytest.approx(slope) and np.isfinite(theirs[1])


def test_opti_fills_a_tank_that_starts_empty():
    tank = nc.Discrete(lambda x, u: x + u - 0.5 * np.sqrt(np.maximum(x, 0)), states=1)
    step, opti = nc.to_casadi(tank), casadi.Opti()
    levels, inflows = opti.variable(6), opti.variable(5)
    opti.subject_to(levels[0] == 0)
    opti.subject_to(levels[1:] == step(levels[:-1].T, inflows.T)[0].T)
    opti.minimize(casadi.sumsqr(levels[1:] - 4))
    opti.solver("ipopt", {"print_time": False}, {"print_level": 0, "sb": "yes"})
    np.testing.assert_allclose(opti.solve().value(inflows), [4, 1, 1, 1, 1], atol=1e-6)


def test_casadi_gives_a_surrogate_the_plants_value_and_the_identifiers_slope():
    function = nc.to_casadi(nc.Surrogate(nc.Static(np.sin), nc.Static(lambda u: 3 * u**2)))
    u = casadi.SX.sym("u")
    y = function([], u)[1]
    both = casadi.Function("both", [u], [y, casadi.gradient(y, u)])
    assert np.ravel(both(0.7)) == pytest.approx([np.sin(0.7), 4.2], rel=1e-15)

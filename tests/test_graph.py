import math
import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from oracles import central_differences

import nncontrol as nc
from nncontrol.backends.native import loop
from nncontrol.backends.native.jit import MachineCode
from nncontrol.graph.dual import jacobians
from nncontrol.graph.graph import Graph
from nncontrol.graph.symbols import lift, symbol

MATRIX = np.array([[2.0, 1, 0], [0.5, -3, 1], [4, 0, 1]])


def assigned(x):
    y = np.zeros_like(x)
    y[0], y[2] = x[1] * x[2], 1 - x[0]
    y += x
    return y


EXPRESSIONS = [
    lambda x: np.sin(x) * np.cos(x[::-1]) + np.tan(x / 3) - np.arctan(x) + np.arctan2(x, x[0] + 3),
    lambda x: np.exp(x) + np.expm1(x) + np.log(3 + x) + np.log1p(x**2) + np.log10(4 + x),
    lambda x: np.sinh(x) + np.cosh(x) + np.arcsinh(x) + np.arctanh(x / 3) + np.arcsin(x / 3),
    lambda x: np.sqrt(abs(x)) + abs(x) ** 1.5 + x**-2 + 2**x + np.cbrt(x) + np.hypot(x, 2),
    lambda x: np.clip(x, -0.5, 0.8) + np.maximum(0, x) + np.minimum(x, x[1]) + np.sign(x),
    lambda x: np.where((x > 0) & ~(x > 1), x, -x) + np.heaviside(x, 0.5) + np.floor(x) + x % 0.7,
    lambda x: np.round(3 * x) + np.ceil(x) + np.logaddexp(x, 1) + np.fmax(x, 0.1),
    lambda x: np.interp(x, [-1, 0, 2], [3, 1, 5]) + np.polyval([1, -2, 3], x),
    lambda x: np.linalg.solve(MATRIX + np.diag(x), x) + np.linalg.norm(x) + np.outer(x, x).sum(0),
    lambda x: np.array([x[0] * x[1], 2.0, np.tanh(x[2])]) @ MATRIX + np.dot(MATRIX, x),
    lambda x: np.hstack([x.max(), x.min(), x.prod(), x.mean(), np.cumsum(x), np.diff(x)]),
    lambda x: np.vstack([x, np.roll(x, 1)]).T @ np.stack([x[:2], np.flip(x)[:2]], axis=1),
    lambda x: np.tanh(np.array([x[0], x[1]])),
    assigned,
]


def run(inputs, outputs, *values):
    written = {f"out{i}": x for i, x in enumerate(outputs)}
    given = np.concatenate([np.ravel(value) for value in values])[None]
    results = loop.Loop(read={"given": inputs}, written=written)([0, 1], given=given)
    return [results[name].reshape(x.shape) for name, x in written.items()]


@pytest.mark.parametrize("function", EXPRESSIONS)
def test_numpy_calls_match_numpy_and_finite_differences(function):
    x, point = symbol(3), np.array([0.3, -1.2, 1.7])
    y = lift(function(x))
    value, slopes = run([x], [y, *jacobians(y, [x])], point)
    np.testing.assert_allclose(value, function(point), rtol=1e-13)
    numerical = central_differences(lambda at: np.ravel(function(at)), point).T
    np.testing.assert_allclose(slopes, numerical, rtol=1e-6, atol=1e-7)


@given(st.tuples(*[st.sampled_from([1, 2, 3, 5, 8, 13, 37, 70])] * 3), st.booleans(), st.booleans())
def test_products_of_any_shape_and_order(sizes, flip_a, flip_b):
    rows, inner, columns = sizes
    shapes = (rows, inner)[:: 1 - 2 * flip_a], (inner, columns)[:: 1 - 2 * flip_b]

    def product(a, b):
        return np.tanh((a.T if flip_a else a) @ (b.T if flip_b else b) / inner).T

    symbols = [symbol(*shape) for shape in shapes]
    values = [np.random.default_rng(i).normal(size=shape) for i, shape in enumerate(shapes)]
    np.testing.assert_allclose(
        run(symbols, [product(*symbols)], *values)[0], product(*values), atol=1e-14
    )


def test_tanh_is_accurate_to_a_few_ulp():
    sizes = np.concatenate([np.geomspace(1e-300, 1e300, 20_000), np.linspace(0, 25, 200_000)])
    x = np.concatenate([sizes, -sizes])
    exact = np.tanh(x.astype(np.longdouble))
    assert (abs(nc.Static(np.tanh)(x) - exact) <= 5 * np.spacing(abs(exact).astype(float))).all()
    v = symbol(3)
    np.testing.assert_array_equal(
        run([v], [np.tanh(v)], [np.inf, -np.inf, np.nan])[0], [1, -1, np.nan]
    )


def test_the_branch_not_taken_leaks_no_nan():
    block = nc.Static(
        lambda u, p: np.where(u > 0, p.k * np.sqrt(p.k * u), 0), parameters={"k": 4.0}
    )
    assert nc.gradient(block, nc.Record([-1, 0, 1], [0, 0, 0])) == (32, [24])


def test_nan_is_not_hidden_by_a_limit():
    with pytest.raises(nc.DivergenceError, match="not a number at sample 1"):
        nc.Static(lambda u: np.maximum(0, np.log(u))).simulate(nc.Record([1, -1]))


@pytest.mark.parametrize(
    ("function", "cure"),
    [
        (lambda u: math.sin(u[0]), "np.sin"),
        (lambda u: u if u[0] > 0 else -u, "np.where"),
        (lambda u: max(u[0], 0), "np.maximum"),
        (lambda u: np.zeros(1).__setitem__(0, u[0]), "return a list"),
        (lambda u: np.fft.fft(u), "fft cannot be compiled"),
        (lambda u: u + np.random.default_rng().normal(), "make noise an input"),
        (lambda u: u[3], "1 inputs"),
        (lambda u: None, "expected real numbers"),
    ],
)
def test_what_cannot_be_traced_is_refused_with_the_cure(function, cure):
    with pytest.raises(TypeError, match=cure):
        nc.Static(function)


def test_graphs_are_plain_data():
    def graph(slope):
        x = symbol(2)
        return Graph.of([x], [np.tanh(slope * x)])

    assert pickle.loads(pickle.dumps(graph(2))) == graph(2) != graph(3)
    assert len({graph(2), graph(2), graph(3)}) == 2


def test_new_values_and_repeated_structures_compile_nothing():
    import control as ct

    def loop_with(seed, pole):
        return nc.feedback(nc.MLP(1, 1, [7], seed=seed), ct.tf(1, [1, pole], 1))

    record = nc.Record(np.ones(5), np.zeros(5))
    first = nc.gradient(loop_with(0, 0.5), record)[0]
    before = MachineCode.compiled
    other = loop_with(1, 0.3)
    assert nc.gradient(other.with_parameters(2 * other.parameters), record)[0] != first
    assert MachineCode.compiled == before


def test_long_calls_are_cut_into_pieces_without_changing_the_result(monkeypatch):
    from random_diagrams import random_case

    diagram, record = random_case(3, samples=50)
    whole = nc.gradient(diagram, [record, record[:20]])[1]
    monkeypatch.setattr(loop, "LONGEST_CALL", 20_000)
    np.testing.assert_allclose(
        nc.gradient(diagram, [record, record[:20]])[1], whole, rtol=1e-11, atol=1e-13
    )

"""A block has its function's value or is refused, and no correct function is refused."""

import functools
import itertools
import random
import warnings

import control as ct
import numpy as np
import pytest

import nncontrol as nc
from nncontrol.graph import symbols

A = np.array([[0.5, 0.2], [-0.1, 0.8]])
POINTS = np.array([[0.3, -1.2, 0.0, 250.0], [1.7, 0.4, -2.0, 301.0]])
calls = 0


def assert_has_its_value(function):
    expected = np.column_stack([np.ravel(function(u.copy())) for u in POINTS.T])
    np.testing.assert_allclose(nc.Static(function, 2)(POINTS), expected, rtol=1e-12)


def inertia(q):
    return np.array([[3 + 2 * np.cos(q), 1 + np.cos(q)], [1 + np.cos(q), 1]])


def accelerations(q, load=1.0):
    return np.linalg.solve(inertia(q[1]), np.array([np.sin(q[0]), load]))


def damped(u):
    def damp(force, speed):
        force -= 2 * speed

    u *= 3
    damp(u[:1], u[1])
    return u


class Arm:
    def inertia(self, q):
        return inertia(q)

    def rate(self, q):
        return np.linalg.inv(self.inertia(q[1])) @ q

    def by_np_array(self, q):
        return np.linalg.solve(np.array([[2, q[0]], [0, 1]]), np.array([q[1], 1]))

    def by_np_stack(self, q):
        return np.linalg.solve(np.stack([np.stack([2, q[0]]), [0, 1]]), np.stack([q[1], 1]))

    def alarms(self, q):
        return np.array([q[0] > 200, q[1] > 300]).sum()

    def __call__(self, q):
        return np.linalg.solve(np.array([[2, q[0]], [0, 1]]), np.array([q[1], 1]))


def with_its_own_imports():
    import numpy
    from numpy import array
    from numpy.linalg import det

    def halved(v, times):
        return halved(v / 2, times - 1) if times else v

    return lambda u: halved(det(array([[u[0], 1], [2, u[1]]])), 3) + numpy.max([u[0], 1])


@pytest.mark.parametrize(
    "function",
    [
        accelerations,
        functools.partial(accelerations, load=2.0),
        lambda u: accelerations(u) + 1,
        damped,
        Arm(),
        Arm().rate,
        Arm().by_np_array,
        lambda u: Arm().by_np_stack(u),
        with_its_own_imports(),
        lambda u: eval("np.sin(A @ u)"),
        lambda u: {np.tanh: 2}[np.tanh] * u,
    ],
)
def test_equations_as_people_write_them(function):
    assert_has_its_value(function)


def test_each_function_gets_its_own_copy_of_the_state():
    def update(x, u):
        x += u
        return x

    np.testing.assert_array_equal(nc.Discrete(update, states=1)([1, 2, 3]), [0, 1, 3])


def test_a_diagrams_own_step_follows_numpy_too():
    def step(x, u, p):
        return x, [*damped(u), (u[0] > 0) + (u[1] > 0)]

    expected = np.transpose([step([], u.copy(), {})[1] for u in POINTS.T])
    np.testing.assert_allclose(nc.Diagram("own", step, inputs=2)(POINTS), expected)


def test_an_nlsys_follows_numpy_too():
    def output(t, x, u, params):
        return [*accelerations(damped(u), params["load"]), (u[0] > 0) + (u[1] > 0)]

    system = ct.nlsys(None, output, inputs=2, outputs=3, params={"load": 2.0})
    expected = np.transpose([system.output(0, [], u.copy()) for u in POINTS.T])
    np.testing.assert_allclose(nc.as_diagram(system)(POINTS), expected)


def into_a_plain_array(u):
    def add_drag(force):
        # It acts far from any point at which the block is compared with its function.
        force -= np.where(u > 1e6, u, 0)

    add_drag(force := np.array([0, -9.81]))
    return force


def into_plain_flags(u):
    def watch(alarms):
        alarms |= u > 1e6

    watch(alarms := np.zeros(2, bool))
    watch(alarms)
    return alarms


@pytest.mark.parametrize(
    ("function", "cure"),
    [
        (into_a_plain_array, r"np.zeros_like\(x\)"),
        (into_plain_flags, "plain array"),
        (lambda u: np.asmatrix(A) * u, "np.asarray"),
        (lambda u: u + np.ma.array([1, 2], mask=[0, 1]), "np.asarray"),
        (lambda u: np.sqrt(u, where=u > 0), "np.where"),
        (lambda u: (u > 0) - (u < 0), r"astype\(float\)"),
        (lambda u: -(u > 0), r"astype\(float\)"),
        (lambda u: u & (u > 0), "!= 0"),
        (lambda u: ~(1 * (u > 0)), "!= 0"),
        (lambda u: np.exp(u > 0), "float16"),
        (lambda u: u.astype(np.float32), "float32"),
        (lambda u: np.sum(u, dtype=int), "astype"),
        (lambda u: np.nan_to_num(u, copy=False), "these arguments"),
        (lambda u: np.linalg.norm(np.outer(u, u), 2), "fro"),
        (lambda u: np.interp(u, [1, 0], [0, 1]), "sort the table"),
        (lambda u: np.interp(u, [0, np.inf], [0, 1]), "finite"),
        (lambda u: np.interp(0, u, u, period=1), "fixed knots"),
        (lambda u: np.where(u > 0, u, np.nan), "hold a NaN"),
        (lambda u: u[u > 0], "np.where"),
        (lambda u: A[(u > 0).sum()], "np.where"),
        (lambda u: np.roll(u, (u > 0).sum()), "np.where"),
        (lambda u: np.where(u > 0), "np.where"),
        (lambda u: np.add.reduce(u), "np.sum"),
        (lambda u: setattr(u, "shape", (2, 1)), "reshape"),
        (lambda u: np.linalg.eigvals(inertia(u[0])), "eigvals cannot be compiled"),
        (lambda u: Arm().by_np_array(u), "np.stack"),
        (lambda u: Arm().alarms(u), "np.stack"),
    ],
)
@pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")
def test_what_would_differ_from_numpy_is_refused_with_the_cure(function, cure):
    with pytest.raises(nc.TraceError, match=cure):
        nc.Static(function, 2)


def by_type(u):
    return np.abs(u) if isinstance(u, np.ndarray) else u


class ByType(nc.Loss):
    def value(self, y, target):
        return by_type(y - target)


class Subclass(nc.Diagram):
    def __init__(self):
        super().__init__("subclass", self.equations, inputs=1)

    def equations(self, x, u, p):
        return x, by_type(u)


@pytest.mark.parametrize(
    "build",
    [
        lambda: nc.Static(by_type),
        lambda: nc.Static(lambda u: 1e-30 * by_type(u)),
        lambda: nc.Static(lambda u, p: u + p.k * by_type(u), parameters={"k": 0}),
        lambda: nc.Static(lambda u, p: p.net(by_type(u)), parameters={"net": nc.MLP(1, 1, [2])}),
        lambda: nc.Static(lambda u: nc.Gain(2).step([], by_type(u))[1]),
        lambda: nc.Static(lambda u: np.append(u, [1] * isinstance(u, np.ndarray))),
        lambda: nc.Discrete(lambda x, u: x, lambda x, u: by_type(x), states=1),
        lambda: nc.Continuous(lambda x, u: np.sqrt(x - 900) * by_type(u), states=1, x0=1000),
        lambda: nc.Additive(A, function=by_type),
        lambda: nc.as_diagram(ct.nlsys(lambda t, x, u, p: by_type(u), states=1, inputs=1)),
        lambda: nc.gradient(nc.MLP(1, 1, [2]), nc.Record([1, 2], [0, 1]), loss=ByType()),
        Subclass,
    ],
)
def test_a_trace_that_differs_from_a_plain_call_is_refused(build):
    with pytest.raises(nc.TraceError, match="on plain arrays"):
        build()


def test_the_check_catches_a_wrong_rule_in_the_table(monkeypatch):
    monkeypatch.setitem(symbols.NUMPY_CALLS, np.square, lambda x: x * x * (1 + 1e-7))
    with pytest.raises(nc.TraceError, match="on plain arrays"):
        nc.Static(lambda u: np.square(u))


def test_memory_is_refused_wherever_it_is_kept():
    shared, count = np.zeros(1), itertools.count()

    def in_a_global(u):
        global calls
        calls += 1
        return u * calls

    def in_an_array(u):
        total = shared
        total += u
        return total

    for function in (in_a_global, in_an_array, lambda u: u * (next(count) < 3)):
        with pytest.raises(nc.TraceError, match=r"memory|plain array"):
            nc.Static(function)
    assert calls > 0 and shared == 0


GENERATOR = np.random.default_rng(0)


def is_lost():
    return GENERATOR.random() < 1e-9


class Link:
    def __init__(self):
        self.source = random.Random(0)

    def update(self, t, x, u, params):
        return u * (self.source.random() > 1e-9)


@pytest.mark.parametrize(
    "update",
    [
        lambda t, x, u, p: u + p["noise"] * GENERATOR.normal(),
        lambda t, x, u, p: u + np.random.randn(),
        lambda t, x, u, p: x if is_lost() else u,
        lambda t, x, u, p: x if np.random.rand() < 1e-9 else u,
        lambda t, x, u, p: x if random.random() < 1e-9 else u,
        lambda t, x, u, p: x if p["source"].random() < 1e-9 else u,
        Link().update,
    ],
)
def test_a_random_draw_is_refused_however_rarely_it_shows(update):
    params = {"noise": 0.1, "source": np.random.RandomState(0)}
    with pytest.raises(nc.TraceError, match="make noise an input"):
        nc.as_diagram(ct.nlsys(update, states=1, inputs=1, dt=1, params=params))


def test_constants_may_come_from_a_generator_that_is_seeded_on_each_call():
    assert_has_its_value(lambda u: np.random.default_rng(1).normal(size=(2, 2)) @ u)


def chaotic(u):
    for _ in range(80):
        u = 3.9 * np.mean(np.sin(u) ** 2 * np.cos(u) ** 2) * np.array([3, 5])
    return u


def only_on_signals(u):
    if isinstance(u, np.ndarray):
        raise RuntimeError
    return u


def noisy_about_its_domain(u):
    with np.errstate(all="warn"):
        return np.log(u) / (u - u)


@pytest.mark.parametrize(
    "function",
    [
        lambda u: np.sqrt(-1 - u * u) + np.arcsin(u) + np.exp(u**5),
        lambda u: np.floor(np.sum(np.tile(u, 9) / np.sum(np.tile(u, 9)))),
        lambda u: np.sign(np.linalg.det(np.outer(u, u[::-1]))),
        lambda u: np.sum(np.tile([1e15, 1, -1e15], 7) * u[0]),
        lambda u: np.linalg.det(np.outer(u, u)),
        lambda u: np.linalg.solve(np.outer(u, u), u),
        lambda u: np.linalg.inv([[u[0], 1], [u[0], 1]]),
        lambda u: np.linalg.inv(1 / (np.arange(9) + np.arange(9)[:, None] + u[0] ** 2)),
        lambda u: np.interp(0.3, [u[0], 0, u[1], 1, 2], [1, 5, 2, 4, 3]),
        lambda u: np.sin(1e14 * u**7),
        lambda u: 0 * np.log(u),
        lambda u: [u[0], u[:1]],
        lambda u: 1,
        lambda u: [],
        chaotic,
        only_on_signals,
        noisy_about_its_domain,
    ],
)
def test_a_correct_function_is_never_refused_and_building_it_leaves_no_mark(function):
    before = np.random.get_state()[1].tolist(), random.getstate(), np.geterr(), A.tolist()
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        nc.Static(function, 2)
    assert not caught
    assert before == (np.random.get_state()[1].tolist(), random.getstate(), np.geterr(), A.tolist())


def test_blocks_inside_equations_give_arrays_like_any_other():
    net, lag = nc.MLP(2, 2, [3], seed=1), nc.Discrete(lambda x, u: A @ x + u, states=2)

    def equations(u, p):
        force = p.net(u[0], u[1])
        force[0] = 0
        following, _ = lag.step(force, u[:1])
        following *= 2
        total = np.ones(2)
        total -= following
        return total

    force = net(POINTS) * [[0], [1]]
    block = nc.Static(equations, 2, parameters={"net": net})
    np.testing.assert_allclose(block(POINTS), 1 - 2 * (A @ force + POINTS[0]))


def test_knots_that_are_out_of_order_at_run_time_give_nan():
    block = nc.Static(lambda u: np.interp(0.5, [0, u[0]], [0, 1]))
    assert block(2.0) == 0.25
    with pytest.raises(nc.DivergenceError, match="not a number"):
        block.simulate(nc.Record([2, -1]))


def test_too_many_inputs_are_refused_before_any_point_is_drawn():
    with pytest.raises(ValueError, match="the limit is"):
        nc.Static(lambda u: u, 10**12)


def test_a_sawtooth_is_not_sampled_as_if_it_were_linear():
    block = nc.Continuous(lambda x, u: -np.fmod(x, 1), states=1, x0=1.5)
    y = block.discretize(1.0, substeps=20)([0, 0])
    assert y[1] == pytest.approx(1 + 0.5 / np.e)


def test_remainders_and_roots_survive_a_file(tmp_path):
    block = nc.Static(lambda u: np.hypot(u % 0.1, np.round(u, 1)) + np.arcsinh(np.cbrt(u)))
    nc.save(block, tmp_path / "block.nnc")
    np.testing.assert_array_equal(nc.load(tmp_path / "block.nnc")(POINTS[0]), block(POINTS[0]))

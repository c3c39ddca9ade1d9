"""python-control's systems mean here what they mean there, whatever its global settings are."""

import math
import warnings
from contextlib import contextmanager

import control as ct
import numpy as np
import pytest
from experiments import DT, controller, model, plant, record
from hypothesis import given
from hypothesis import strategies as st
from scipy.signal import lfilter

import nncontrol as nc
import plants

TIME = DT * np.arange(40)
U = np.cos(3 * TIME)
R = np.repeat([0.0, 1.0], 20)


def nlsys(update, output=None, **options):
    return ct.nlsys(update, output, **{"states": 1, "inputs": 1, "outputs": 1, "dt": DT} | options)


def static(output, dt):
    return ct.nlsys(None, output, inputs=1, outputs=1, dt=dt)


def oracle(system, u=U, x0=0):
    exact = {"rtol": 1e-10, "atol": 1e-12}
    return ct.input_output_response(system, TIME, u, x0, solve_ivp_kwargs=exact).y


def ours(system, u=U, **options):
    return nc.as_diagram(system).simulate(nc.Record(u, dt=DT), **options).y


def varying(dt):
    return nlsys(
        lambda t, x, u, p: (0.8 if dt else -2) * x + 0.3 * u + 0.1 * np.sin(2 * t),
        lambda t, x, u, p: x + 0.2 * (t >= 1),
        dt=dt,
    )


@pytest.mark.parametrize("dt", [DT, True, 0, None])
def test_a_system_that_reads_the_time(dt, tmp_path):
    # A constant input is the same held as interpolated.
    system, u = varying(dt), U if dt else np.ones(40)
    expected, diagram = oracle(system, u, 0.7), nc.as_diagram(system)
    nc.save(diagram, tmp_path / "saved.nnc")
    for block in (diagram, nc.load(tmp_path / "saved.nnc"), nc.series(1, system).frozen()):
        for x0 in (0.7, [0.7]):
            np.testing.assert_allclose(ours(block, u, x0=x0), expected, atol=1e-5)
    np.testing.assert_allclose(oracle(nc.to_control(diagram), u, [0.7, 0]), expected, atol=1e-6)


@pytest.mark.parametrize("dt", [DT, True, 0, None])
def test_a_function_of_time_without_states(dt):
    system = static(lambda t, x, u, p: t * u + (t >= 1), dt)
    np.testing.assert_allclose(ours(system), oracle(system))
    lag = ct.ss(0.5, 1, 1, 0, DT)
    np.testing.assert_allclose(ours(nc.series(lag, system)), oracle(system, oracle(lag)))


@pytest.mark.parametrize("dt", [0, None])
def test_a_function_of_time_feeds_a_continuous_block(dt):
    ramp = nc.series(static(lambda t, x, u, p: t * u, dt), ct.ss(0, 1, 1, 0, 0))
    np.testing.assert_allclose(ours(ramp, np.ones(40))[0], TIME**2 / 2, atol=1e-12)


@pytest.mark.parametrize("dt", [DT, True, 0])
def test_each_record_starts_the_clock_and_no_estimator_moves_it(dt):
    system, u = varying(dt), np.ones(40)
    data = nc.Record(u, oracle(system, u, 2), DT)
    noisy = nc.Record(u, data.y + 0.05 * np.random.default_rng(0).normal(size=40), DT)
    diagram = nc.as_diagram(system)
    assert diagram.estimate_state(noisy)[-1] == pytest.approx(40 if dt else 40 * DT, abs=1e-12)
    assert nc.validate(system, [data, data[:30]], warmup=8).fit > 99
    scaled = nc.series(diagram.with_initial_state(2), nc.Gain(1, trainable=True))
    assert nc.gradient(scaled, [data, data[:30]])[0] < 1e-8


def test_identify_refuses_equations_whose_time_it_would_lose():
    with pytest.raises(ValueError, match="must not read t"):
        nc.identify(record(), nc.configuration1(nc.MLP(1, 1), varying(DT)))


def test_an_interconnection_runs_in_a_loop_and_says_how_to_become_a_diagram():
    joined = ct.series(static(lambda t, x, u, p: np.tanh(u), DT), varying(DT))
    run = nc.closed_loop(joined, controller(), R)
    np.testing.assert_allclose(run.y, oracle(joined, run.u))
    with pytest.raises(nc.TraceError, match=r"nc\.connect"):
        nc.as_diagram(joined)


@pytest.mark.parametrize("dt", [DT, True, 0, None])
def test_the_time_in_a_closed_loop(dt):
    system = varying(dt)
    # Storing the time in an array of numbers stops the tracing, so these are plain calls.
    called = nlsys(lambda t, x, u, p: system.updfcn(float(t), x, u, p), system.outfcn, dt=dt)
    runs = [
        nc.closed_loop(p, controller(), R, x0=0.5) for p in (called, system, nc.as_diagram(system))
    ]
    for run in runs[1:]:
        np.testing.assert_allclose(run.y, runs[0].y, atol=1e-5)
    if dt:
        np.testing.assert_allclose(runs[0].y, oracle(system, runs[0].u, 0.5))


@pytest.mark.parametrize("dt", [DT, 0])
@pytest.mark.parametrize("point", [{"x": [1.0], "u": 0.5}, {"u": 0.5}, {"y": 1}])
def test_linearising_leaves_the_clock_out(dt, point):
    found, expected = nc.linearize(varying(dt), **point), varying(dt).linearize([1.0], [0.5])
    for name in "ABCD":
        np.testing.assert_allclose(getattr(found, name), getattr(expected, name), atol=1e-6)


@pytest.mark.parametrize(
    ("value", "effect"),
    [
        (np.inf, lambda v, u: np.clip(u, -v, v)),
        (np.inf, lambda v, u: u + u / v),
        (np.nan, lambda v, u: u if math.isnan(v) else v * u),
        (3, lambda v, u: sum(u / v for _ in range(v))),
        (np.float32(1.5), lambda v, u: v * u),
        (np.array([0.5, 0.25]), lambda v, u: v.sum() * u),
        ([0.5, np.inf], lambda v, u: np.minimum(u, v[1]) * v[0]),
        (0.2, lambda v, u: math.exp(v) * u if v > 0 else u),
        ("tanh", lambda v, u: getattr(np, v)(u)),
        (np.tanh, lambda v, u: v(u)),
        (None, lambda v, u: u if v is None else v),
        ({"gain": 2}, lambda v, u: v["gain"] * u),
    ],
)
def test_parameters_of_any_kind(value, effect):
    system = nlsys(
        lambda t, x, u, p: p["a"] * x + 0.3 * effect(p["v"], u),
        params={"a": 0.8, "v": value, 1: 2.0},
    )
    np.testing.assert_allclose(ours(system), oracle(system), atol=1e-12)
    run = nc.closed_loop(system, controller(), R)
    np.testing.assert_allclose(run.y, oracle(system, run.u), atol=1e-12)


@pytest.mark.parametrize(
    ("before", "after"), [(1, 0.5), (np.inf, 0.5), (np.array([[1.0, 2.0]]), np.array([[0.5, 0.4]]))]
)
def test_a_scenario_varies_parameters_of_any_kind(before, after):
    def system(value):
        def update(t, x, u, p):
            return 0.8 * x + 0.3 * np.minimum(u, np.asarray(p["top"]).flat[-1])

        return nlsys(update, params={"top": value})

    scenario = nc.Scenario(parameters={"top": np.ravel(after)})
    run = nc.closed_loop(system(before), controller(), R, scenario=scenario)
    np.testing.assert_allclose(run.y, oracle(system(after), run.u), atol=1e-12)


def test_a_system_may_leave_its_sizes_unsaid():
    system = ct.nlsys(
        lambda t, x, u, p: [0.8 * x[0] + 0.3 * u[0], x[0]], lambda t, x, u, p: x[:1], dt=DT
    )
    run = nc.closed_loop(system, controller(), R, x0=[0.5, 0])
    np.testing.assert_allclose(run.y, oracle(system, run.u, [0.5, 0]))


COEFFICIENTS = st.lists(st.integers(-9, 9).map(lambda x: x / 10), max_size=3)


@given(COEFFICIENTS, COEFFICIENTS, st.sampled_from([1, 1e-20]))
def test_a_transfer_function_is_its_difference_equation(zeros, poles, gain):
    numerator, denominator = gain * np.array([1, *zeros[: len(poles)]]), [2, *poles]
    expected = lfilter(np.pad(numerator, (len(denominator) - len(numerator), 0)), denominator, U)
    found = ours(ct.tf(numerator, denominator, DT))[0]
    np.testing.assert_allclose(found, expected, atol=1e-12 * gain)


def test_an_improper_transfer_function_is_refused():
    with pytest.raises(ValueError, match="more zeros than poles"):
        nc.as_diagram(ct.tf([1, 1], [1], 0))


@contextmanager
def settings(changes):
    try:
        if isinstance(changes, str):
            with warnings.catch_warnings(action="ignore"):
                ct.use_legacy_defaults(changes)
        else:
            ct.config.defaults.update(changes)
        yield
    finally:
        ct.reset_defaults()


def results():
    lag, dead = ct.tf(2, [1, 2], 0), ct.tf([0.3, 0], [1, -0.8, 0, 0], DT)
    both = ct.tf([[[1], [0]], [[2], [1, 0]]], [[[1, -0.5], [1]], [[1], [1, 0.2]]], DT)
    unseen = nc.Discrete(lambda x, u: [0.5 * x[0] + u[0], x[0]], lambda x, u: x[0], states=2)
    runs = [
        model().simulate(record(50), 10),
        nc.as_diagram(lag).simulate(record(50)),
        nc.as_diagram(both).simulate(nc.Record([U, R], dt=DT)),
        *(nc.closed_loop(p, controller(), R) for p in (plant(), lag, dead, varying(0))),
    ]
    systems = [
        *(nc.linearize(block, u=0.5) for block in (plant(), lag, unseen, 2)),
        *(nc.to_control(block) for block in (plant(), lag, unseen, 2, controller())),
        plants.tanks().reference_model,
    ]
    for run in runs[0], runs[-1]:
        run.plot()
    return [
        *(
            [run.outputs.tolist(), run.inputs.tolist(), run.states.tolist(), repr(run)]
            for run in runs
        ),
        *([system.dt, system.nstates, system.output_labels] for system in systems),
        [system.A.tolist() for system in systems[:4]],
        list(nc.series(lag.copy(), lag.copy()).weights),
        plants.feedback_system().experiment(50).y.tolist(),
    ]


@pytest.mark.parametrize(
    "changes",
    [
        {"control.default_dt": 1, "control.squeeze_frequency_response": False},
        {"control.default_dt": True, "control.squeeze_time_response": False},
        "0.8.4",
    ],
)
def test_global_settings_change_nothing(changes):
    expected = results()
    with settings(changes):
        assert results() == expected

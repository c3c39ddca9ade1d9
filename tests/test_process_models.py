"""Step tests and their relatives, against plants that SciPy simulates."""

from pathlib import Path

import control as ct
import numpy as np
import pytest
from field_plants import coloured, response, step_test
from hypothesis import given, settings
from hypothesis import strategies as st

import nncontrol as nc
from nncontrol.diagrams.batch import Batch
from nncontrol.identification.process.diagram import process_core
from nncontrol.identification.process.pairs import Pair
from nncontrol.identification.process.regression import ProcessRegression

HEATERS = Path(__file__).parents[2] / "shared/data/tclab_mimo_a/data.txt"


def values(result):
    return {name: value for name, (value, _) in result.estimates.items()}


@pytest.mark.parametrize("seed", range(2))
def test_one_step_with_a_dead_time_of_hundreds_of_samples(seed):
    result = nc.identify(step_test(seed, 0.02, 1800, 50, gain=-2.8, lags=[230, 70], dead_time=300))
    expected = {"gain": -2.8, "lag1": 230, "lag2": 70, "dead_time": 300}
    assert values(result) == pytest.approx(expected, rel=0.005)
    assert str(result.verdict) == "Fit for control."
    assert result.feedback == result.drifting == []


@pytest.mark.parametrize(
    ("plant", "expected"),
    [
        ({"gain": 2, "lags": [3], "dead_time": 4.25}, {"lag1": 3, "dead_time": 4.25}),
        (
            {"gain": 0.01, "lags": [20], "dead_time": 10, "integrator": True},
            {"lag1": 20, "dead_time": 10},
        ),
        (
            {"gain": 1, "lags": [60, 25], "zero": -30},
            {"lag1": 60, "lag2": 25, "zero": -30, "dead_time": 0},
        ),
    ],
    ids=["fractional", "integrating", "inverse"],
)
def test_the_form_is_found(plant, expected):
    found = values(nc.identify(step_test(0, **plant)))
    assert found == pytest.approx(
        expected | {"gain": plant["gain"]}, rel=0.02, abs=1e-3 * (plant["gain"] < 1) or 0.3
    )


def test_standard_errors_are_honest_and_in_the_records_units():
    scores = []
    for seed in range(12):
        test = step_test(seed, 0.5, 300, gain=2, lags=[40, 12], dead_time=10.5)
        result = nc.identify(nc.Record(test.u, test.y, dt=0.5), nc.ProcessModel(lags=2))
        truth = {"gain": 2, "lag1": 20, "lag2": 6, "dead_time": 5.25}
        scores.append([(result.estimates[x][0] - truth[x]) / result.estimates[x][1] for x in truth])
    sizes = np.sqrt(np.mean(np.square(scores), axis=0))
    assert (sizes > 0.3).all()
    assert (sizes < 1.6).all()


@pytest.mark.parametrize("seed", range(3))
def test_a_whole_dead_time_in_a_state_space_model(seed):
    u = nc.random_steps(800, (0, 100), seed=seed)
    y = response(u, -0.8, [20], 3) + np.random.default_rng(seed).normal(0, 0.1, 800)
    model = nc.identify(nc.Record(u, y), nc.LinearStateSpace(1)).model
    assert model.delays == [4]
    assert model.summary()["time constant"].item() == pytest.approx(20, rel=0.005)


def test_heavy_oversampling():
    u = 10.0 * (np.arange(40_000) >= 2000)
    y = response(u, 2, [5000], 1500, fine=1) + np.random.default_rng(0).normal(0, 0.2, len(u))
    expected = {"gain": 2, "lag1": 50, "dead_time": 15}
    assert values(nc.identify(nc.Record(u, y, 0.01))) == pytest.approx(expected, rel=0.01)


@pytest.mark.parametrize("seed", range(2))
def test_a_lab_value_every_thirtieth_sample(seed):
    u = nc.random_steps(3000, (0, 100), hold=(50, 200), seed=seed)
    y = response(u, 0.8, [60], 10) + np.random.default_rng(seed).normal(0, 0.5, 3000)
    found = values(nc.identify(nc.Record(u, np.where(np.arange(3000) % 30, np.nan, y))))
    assert found == pytest.approx({"gain": 0.8, "lag1": 60, "dead_time": 10}, rel=0.15)


@pytest.mark.parametrize("seed", range(2))
def test_a_high_pass_plant(seed):
    def logged(seed):
        u = nc.random_steps(1000, (0, 100), seed=seed)
        return nc.Record(u, ct.forced_response(ct.tf([0.004, -0.004], [1, -0.2], 1), U=u).y)

    assert nc.validate(nc.identify(logged(seed)).model, logged(9)).fit > 99


def test_each_pair_has_its_own_dead_time_and_the_model_can_be_controlled(tmp_path):
    pairs = [[(12.8, 16.7, 1), (-18.9, 21, 3)], [(6.6, 10.9, 27), (-19.4, 14.4, 3.5)]]

    def logged(seed, noise):
        u = np.array([nc.random_steps(900, hold=(20, 90), seed=2 * seed + i) for i in range(2)])
        y = [
            sum(response(x, k, [t], d) for x, (k, t, d) in zip(u, row, strict=True))
            for row in pairs
        ]
        y = y + np.random.default_rng(seed).normal(0, noise, (2, 900))
        return nc.Record(u, y, inputs=["reflux", "steam"], outputs=["top", "bottom"])

    result = nc.identify(logged(0, 0.1))
    table = result.model.summary()[["gain", "time constant", "dead time"]]
    np.testing.assert_allclose(table, np.reshape(pairs, (4, 3)), rtol=0.02, atol=0.15)
    assert result.estimates["dead_time[bottom, reflux]"][0] == pytest.approx(27, abs=0.2)
    assert result.delay == [2, 4]
    nc.save(result.model, tmp_path / "column.nnc")
    model = nc.load(tmp_path / "column.nnc")
    assert (nc.validate(model, logged(1, 0), warmup=60).fit > 99).all()
    np.testing.assert_array_equal(
        model.step_response().half_width, result.model.step_response().half_width
    )
    assert model.verdict == result.verdict
    controller = nc.design_controller(model, ct.tf(1, [15, 1]))
    run = nc.closed_loop(model, controller, np.outer([2, -1], np.ones(400)))
    np.testing.assert_allclose(run.y[:, -1], [2, -1], atol=0.05)


@pytest.mark.parametrize("seed", range(2))
def test_many_inputs_of_which_some_do_nothing(seed):
    random, gains = np.random.default_rng(seed), [2, 0, -1, 0, 0.5]
    u = np.array([nc.random_steps(1200, hold=(20, 90), seed=9 * seed + i) for i in range(5)])
    y = sum(
        response(x, k, [10 + 5 * i], 7 * i)
        for i, (x, k) in enumerate(zip(u, gains, strict=True))
        if k
    )
    result = nc.identify(nc.Record(u, y + random.normal(0, 0.05, 1200)), nc.ProcessModel())
    np.testing.assert_allclose(result.model.summary()["gain"], gains, atol=0.03)
    assert result.verdict
    assert "no effect of u[1]" in str(result.verdict)


def test_a_valve_curve_from_a_staircase():
    u = np.repeat([20.0, 35, 50, 65, 80], 80)
    y = response(np.exp(u / 40) - np.exp(0.5), 10, [12], 3) + np.random.default_rng(0).normal(
        0, 0.1, 400
    )
    model = nc.identify(nc.Record(u, y)).model
    curve = model.static_curve()
    np.testing.assert_allclose(
        curve.outputs[0, 0], 10 * (np.exp(curve.inputs[0] / 40) - np.exp(0.5)), atol=0.3
    )
    step = model.step_response()
    np.testing.assert_allclose(
        step.across[:, 0, 0, -1], np.exp(step.points[:, 0] / 40) / 4, rtol=0.06
    )
    assert len(model.baseline.step_response().points) == 1


@pytest.mark.parametrize("seed", range(3))
def test_drift_is_noticed_and_does_not_bias_the_gain(seed):
    random, u = np.random.default_rng(seed), np.tile(np.repeat([0.0, 5], 150), 3)
    y = response(u, 1, [15], 5) + coloured(random, 900, 0.999, 0.08) + random.normal(0, 0.05, 900)
    result = nc.identify(nc.Record(u, y), nc.ProcessModel())
    assert result.drifting == ["y"]
    assert result.estimates["gain"][0] == pytest.approx(1, rel=0.1)


@pytest.mark.parametrize("seed", range(3))
def test_a_step_that_was_cut_short_is_said_to_be(seed):
    result = nc.identify(step_test(seed, 0.3, 120, gain=1, lags=[200], dead_time=5))
    assert "hold it until the plant settles" in str(result.verdict)


@pytest.mark.parametrize("seed", range(3))
def test_noise_alone_is_not_fit_for_control(seed):
    assert not nc.identify(step_test(seed, 1, gain=1e-3, lags=[30])).verdict


def test_inputs_that_move_together_are_not_told_apart():
    test = step_test(0, gain=2, lags=[30])
    with pytest.warns(UserWarning, match="dependent"):
        result = nc.identify(nc.Record([test.u[0], 3 * test.u[0]], test.y))
    assert not result.verdict
    assert "by itself" in str(result.verdict)


@pytest.mark.skipif(not HEATERS.exists(), reason="needs the measured record")
def test_ten_minutes_of_two_real_heaters_give_a_small_model_that_comes_to_rest():
    columns = np.loadtxt(HEATERS, delimiter=",", skiprows=1).T
    model = nc.identify(nc.Record(columns[1:3], columns[3:], 3)).model
    assert len(model.parameters) < 40
    off = model.simulate(nc.Record(np.zeros((2, 3000)), dt=3)).y
    np.testing.assert_allclose(off[:, -1], columns[3:, 0], atol=3)
    assert (
        np.ptp(model.simulate(nc.Record(np.full((2, 3000), 50), dt=3)).y[:, -500:], axis=1).max()
        < 0.01
    )


def test_a_model_is_fitted_again_to_a_plant_that_has_changed():
    old = nc.identify(step_test(0, gain=2, lags=[40], dead_time=10)).model
    result = nc.identify(step_test(1, gain=1.4, lags=[55], dead_time=10), old)
    found = result.model.summary().iloc[0]
    assert [found["gain"], found["time constant"]] == pytest.approx([1.4, 55], rel=0.01)
    assert not result.notes
    assert "afresh" in nc.identify(step_test(1, gain=2, lags=[40], dead_time=30), old).notes[0]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: nc.ProcessModel(lags=4), "lags"),
        (lambda: nc.ProcessModel(lags=1, underdamped=True), "too few lags"),
        (lambda: nc.ProcessModel(zero=3), "True, False or None"),
        (
            lambda: nc.identify(nc.Record(None, np.sin(np.arange(99))), nc.ProcessModel()),
            "needs an input",
        ),
        (
            lambda: nc.identify(step_test(0, gain=1, lags=[9]), nc.ProcessModel(), delay=0),
            "direct effect",
        ),
        (lambda: nc.identify(step_test(0, gain=1, lags=[9]), criterion="pem"), "'prediction'"),
    ],
)
def test_mistakes_are_named(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()


@st.composite
def regressions(draw):
    times = st.floats(0.5, 20)
    pair = Pair(
        0,
        draw(st.floats(0.5, 2)),
        draw(st.integers(0, 5)) + draw(st.sampled_from([0.25, 0.5, 0.75])),
        tuple(draw(st.lists(times, min_size=1, max_size=3))),
        zero=draw(st.none() | st.floats(-5, 5).filter(lambda x: abs(x) > 0.1)),
        integrator=draw(st.booleans()),
    )
    u = np.append(np.zeros(5), nc.random_steps(75, hold=(1, 9), seed=draw(st.integers(0, 9))))
    batch = Batch(u[:, None], np.zeros((80, 1)), np.array([[0, 80]]), 1.0)
    return ProcessRegression(batch, np.array([[0.0], [40]]), (pair,))


@settings(max_examples=25)
@given(regressions())
def test_a_pair_is_sampled_exactly_in_the_fit_and_in_the_model(fit):
    (pair,), u = fit.pairs, fit.batch.u
    truth = response(u[:, 0], pair.gain, pair.lags, pair.dead_time, pair.zero or 0, pair.integrator)
    diagram, taps, *_ = process_core([fit])
    np.testing.assert_allclose(fit.run(0), truth, atol=1e-8)
    np.testing.assert_allclose(diagram(taps.read(u)[:, 0]), truth, atol=1e-8)


@settings(max_examples=25)
@given(regressions(), st.booleans())
def test_the_jacobian_matches_difference_quotients(fit, at_rest):
    fit = fit.with_pairs(fit.pairs, at_rest)
    point = fit.start + 0.1 * (np.arange(len(fit.start)) >= fit.shared)
    steps = 1e-6 * np.eye(len(point))
    quotients = np.hstack([(fit.errors(point + h) - fit.errors(point - h)) / 2e-6 for h in steps])
    (jacobian,) = fit.jacobians(point, 0)
    np.testing.assert_allclose(jacobian[:, 0], quotients, atol=1e-4 * np.abs(quotients).max())


STEP = {"samples": 300, "size": 10, "gain": 2.5, "lags": [40, 5], "dead_time": 12}


@pytest.mark.parametrize(("seed", "size", "at"), [(0, 2, 120), (1, 6, 160), (2, -6, 220)])
def test_a_load_that_jumps_is_not_taken_for_the_response(seed, size, at):
    test = step_test(seed, 0.1, **STEP)
    result = nc.identify(nc.Record(test.u, test.y + size * (np.arange(300) >= at)))
    assert result.estimates["gain"][0] == pytest.approx(2.5, rel=0.03)
    assert f"at t = {at}," in result.notes[0]


@pytest.mark.parametrize("seed", range(3))
def test_a_pure_dead_time_is_a_response_and_fit_for_control(seed):
    result = nc.identify(step_test(seed, 0.1, 200, gain=2, lags=[0.01], dead_time=20))
    assert result.estimates["gain"][0] == pytest.approx(2, rel=0.01)
    assert result.verdict


@pytest.mark.parametrize("top", [65, 72])
def test_a_sensor_that_sticks_at_the_end_of_its_scale_is_named(top):
    test = step_test(0, 0.1, **STEP)
    verdict = nc.identify(
        nc.Record(test.u, np.minimum(test.y, top)), nc.ProcessModel(lags=1)
    ).verdict
    assert not verdict
    assert "end of its sensor's scale" in str(verdict)


@pytest.mark.parametrize("seed", range(3))
def test_noise_on_a_measured_input_is_not_a_range_of_levels(seed):
    test, random = step_test(seed, 0.1, **STEP), np.random.default_rng(9 + seed)
    result = nc.identify(nc.Record(test.u + random.normal(0, 0.1, 300), test.y))
    assert str(result.verdict) == "Fit for control."
    assert result.model.baseline is None
    assert result.estimates["gain"][0] == pytest.approx(2.5, rel=0.03)


@pytest.mark.parametrize("seed", range(2))
def test_a_reading_that_is_held_adds_no_dead_time(seed):
    u = nc.random_steps(1000, hold=(20, 90), seed=seed)
    y = response(u, 2, [25], 6) + np.random.default_rng(seed).normal(0, 0.02, 1000)
    result = nc.identify(nc.Record(u, np.repeat(y[::10], 10)))
    assert values(result) == pytest.approx({"gain": 2, "lag1": 25, "dead_time": 6}, rel=0.1)
    assert "every 10 samples" in result.notes[0]


@pytest.mark.parametrize(("seed", "rate"), [(0, 0.02), (1, 0.02), (2, -0.015)])
def test_a_steady_drift_is_not_taken_for_a_slow_tail(seed, rate):
    test = step_test(seed, 0.2, **STEP)
    result = nc.identify(nc.Record(test.u, test.y + rate * np.arange(300)))
    assert result.estimates["gain"][0] == pytest.approx(2.5, rel=0.05)
    assert result.drifting == ["y"]
    assert result.verdict.doubts


def test_a_gap_in_a_response_is_not_a_load():
    test = step_test(0, 0.05, **STEP)
    gap = (np.arange(300) > 70) & (np.arange(300) < 95)
    result = nc.identify(nc.Record(test.u, np.where(gap, np.nan, test.y)))
    assert result.estimates["gain"][0] == pytest.approx(2.5, rel=0.01)
    assert not result.notes

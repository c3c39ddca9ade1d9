"""Any diagram as a controller, against python-control and loops written by hand."""

import ctypes
import pickle
from functools import cache

import control as ct
import numpy as np
import pytest
from experiments import model as identified
from firmware import controller_step, passes_self_test
from hypothesis import given, settings
from hypothesis import strategies as st

import nncontrol as nc

PLANT, WANTED = ct.tf(0.2, [1, -0.8], 0.5), ct.tf(0.3, [1, -0.7], 0.5)
PI = ct.tf([1.0, -0.8], [1, -1], 0.5)
TWO = ct.ss([[0.9, 0], [0.1, 0.8]], [[0.1, 0.02], [0, 0.2]], np.eye(2), 0, 0.5)
STEPS = np.repeat([1.0, -0.5, 0.7], 40)
BLIND = nc.Status.BAD_MEASUREMENT | nc.Status.FALLEN_BACK


def linear_run(loop, r):
    return ct.forced_response(loop, 0.5 * np.arange(np.shape(r)[-1]), r, squeeze=False).outputs


def by_hand(controller, samples, r=1.0, reading=lambda k, y: y):
    """Rows of the plant's output, its input and the status."""
    y, rows = 0.0, []
    for k in range(samples):
        (u,) = controller.step(r, reading(k, y))
        rows.append((y, u, controller.status))
        y = 0.8 * y + 0.2 * u
    return np.transpose(rows)


@cache
def guarded():
    options = {"sensor_range": (-3, 3), "safe_input": 0.25, "rate_limits": 0.5}
    return nc.as_controller(PI, (-2, 2), **options)


def learning(rate="adapting"):
    """u = w r, in which w learns until y follows r."""
    gain = nc.Static(
        lambda r, p: p.w * r, "r", outputs="u", parameters={"w": nc.Parameter(0.2, scale=1)}
    )
    seen = nc.Static(lambda v: [v[0] - v[1]], ["y", "r"], outputs="miss")
    wanted = nc.Sum(["u", "-miss"], "wanted")
    learner = nc.Learner(gain, nc.RTRL(), nc.GradientDescent(0.05), target="wanted", rate=rate)
    inputs = ["r", "y", *[rate] * bool(rate)]
    return nc.connect([learner, seen, wanted], inputs=inputs, outputs=["u", "learner_weights"])


@pytest.mark.parametrize("model", [None, PLANT])
@pytest.mark.parametrize(
    "diagram",
    [
        PI,
        ct.ss(PI, inputs="e", outputs="valve"),
        ct.ss(1, [[1, -1]], 0.2, [[1, -1]], 0.5),
        ct.ss(1, [[-1, 1]], 0.2, [[-1, 1]], 0.5, inputs=["y", "r"]),
        ct.tf([1, 0.4], [1, 0]),
    ],
    ids=["error", "named error", "r and y", "y and r", "continuous"],
)
def test_within_its_limits_a_linear_controller_is_python_controls(diagram, model):
    run = nc.closed_loop(PLANT, nc.as_controller(diagram, (-4, 4), model=model, dt=0.5), STEPS)
    np.testing.assert_allclose(run.y, linear_run(ct.feedback(PI * PLANT), STEPS), atol=1e-9)
    np.testing.assert_allclose(run.target[0], STEPS, atol=1e-9)
    # The error is 0.8^k of the step, which is within 5% from k = 14.
    assert run.settling_time == 0.5 * 14


def test_a_reference_model_gives_ym_and_scores_the_run():
    follower = nc.as_diagram(ct.ss(1, [[1, -1]], 0.2, [[1, -1]], 0.5, inputs=["ym", "y"]))
    run = nc.closed_loop(PLANT, nc.as_controller(follower, (-4, 4), reference_model=WANTED), STEPS)
    np.testing.assert_allclose(run.target, linear_run(WANTED, STEPS), atol=1e-9)
    expected = linear_run(WANTED * ct.feedback(PI * PLANT), STEPS)
    np.testing.assert_allclose(run.y, expected, atol=1e-9)


@pytest.mark.parametrize("model", [None, TWO])
def test_several_loops(model):
    law = ct.ss(np.eye(2), np.eye(2), [[0.2, -0.02], [0, 0.2]], np.eye(2), 0.5)
    r = np.array([STEPS, 0.5 * STEPS[::-1]])
    run = nc.closed_loop(TWO, nc.as_controller(law, (-5, 5), model=model), r)
    np.testing.assert_allclose(run.y, linear_run(ct.feedback(TWO * law, np.eye(2)), r), atol=1e-9)


@pytest.mark.parametrize("by_name", [True, False])
def test_a_measured_disturbance_is_fed_forward(by_name):
    names = {"inputs": ["draught", "valve"]} if by_name else {}
    plant = ct.ss(0.8, [[0.1, 0.2]], 1, 0, 0.5, outputs="level", **names)
    inputs = ["level", "level_ref", "measured"]
    law = nc.Static(lambda v: 2 * v[1] - v[0] - v[2] / 2, inputs, outputs="valve")
    controller = nc.as_controller(law, (-9, 9), manipulated=None if by_name else [1])
    runs = [
        nc.closed_loop(plant, controller, STEPS, scenario=nc.Scenario(measured=draught))
        for draught in (0.0, np.sin)
    ]
    np.testing.assert_allclose(runs[1].y, runs[0].y, atol=1e-12)
    assert runs[0].y[0, -1] == pytest.approx(0.7) and runs[0].t[1] == 0.5


def test_with_a_model_its_names_serve_and_margins_are_found():
    plant = ct.ss(PLANT, inputs="pump", outputs="level")
    law = ct.ss(1, [[-1, 1]], 0.2, [[-1, 1]], 0.5, inputs=["level", "level_ref"], outputs="pump")
    found = nc.margins(nc.as_controller(law, (-4, 4), model=plant)).iloc[0]
    expected = ct.stability_margins(PI * PLANT, method="frd")[1]
    assert found["phase margin"] == pytest.approx(expected, rel=0.01)
    with pytest.raises(ValueError, match=r"no model.*model="):
        nc.margins(guarded())


@pytest.mark.parametrize("scenario_limits", [False, True])
@pytest.mark.parametrize(
    "law",
    [PI, ct.tf([0.3, 1.2, 0.4], [0.4, 1, 0]), ct.tf(0.1, [1, -1], 0.5)],
    ids=["PI", "PID", "I"],
)
def test_an_integrator_does_not_wind_up(law, scenario_limits):
    limits = [(-1, 1), (-50, 50)]
    scenario = nc.Scenario(limits=limits[not scenario_limits])
    r, left = np.repeat([2, 0.5], 100), []
    for anti_windup in (True, False):
        made = nc.as_controller(law, limits[scenario_limits], dt=0.5, anti_windup=anti_windup)
        left.append(abs(nc.closed_loop(PLANT, made, r, scenario=scenario).y[0, 150] - 0.5))
        assert ("can wind up" in repr(made)) != anti_windup
    assert left[0] < 0.01 and left[1] > 0.49


def test_back_calculation_tracks_in_the_integral_time():
    controller, x = nc.as_controller(PI, (-1, 1)), 0.0
    for e in np.random.default_rng(0).normal(0.3, 1, 100):
        u = np.clip(x + e, -1, 1)
        assert controller.step(e, 0) == pytest.approx(u)
        x += 0.2 * e + 0.2 * (u - x - e)


def test_applied_is_the_limited_input_or_the_one_given():
    controller = nc.as_controller(nc.Sum(["applied", "e"], "u"), (0, 3), rate_limits=1.5)
    assert [controller.step(2, 0)[0] for _ in range(3)] == [1.5, 3, 3]
    assert nc.Status.SATURATED in controller.status
    assert controller.step(0, 0.5) == 2.5 and controller.step(0, 0.5, applied=1) == 0.5


@pytest.mark.parametrize("model", [None, PLANT])
def test_it_starts_without_a_bump(model):
    weighted = ct.ss([[1, 0], [0, 0.5]], [[1, -1], [0, 1]], [[0.2, 0.3]], [[0.5, -1.6]], 0.5)
    for law in (PI, weighted):
        controller = nc.as_controller(law, (-4, 4), model=model)
        assert controller.step(1, 1, applied=1.3) == pytest.approx(1.3)
        controller.reset(u=-2, y=-1.5)
        assert [controller.step(-1.5, y)[0] for y in (np.nan, -1.5, -1.5)] == pytest.approx(
            [-2] * 3
        )
    cubic = nc.Discrete(lambda x, e: x + e**3, states=1, inputs="e")
    controller = nc.as_controller(cubic, (-4, 4), model=model, at_rest=lambda rest, p: rest.u)
    controller.reset(u=-2, y=-1.5)
    assert controller.step(-1.5, -1.5) == pytest.approx(-2)


@pytest.mark.parametrize("fault", [np.nan, 3.5, np.inf, "stuck"])
@pytest.mark.parametrize("safe_input", [0.25, None])
def test_a_dead_sensor_opens_the_loop_until_it_is_back(fault, safe_input):
    controller = nc.as_controller(PI, (-2, 2), sensor_range=(-3, 3), safe_input=safe_input)
    for seed in range(3):
        noise = 0.01 * np.random.default_rng(seed).normal(size=300)

        def reading(k, y, noise=noise):
            return y + noise[k] if not 100 <= k < 200 else 0.96 if fault == "stuck" else fault

        controller.reset()
        y, u, status = by_hand(controller, 300, reading=reading)
        assert np.ptp(u[101:110]) == 0 and not status[20:100].any()
        assert (status[113:200] == BLIND).all() and not status[210:].any()
        np.testing.assert_allclose(u[113:200], safe_input or 1, atol=0.02)
        assert y[200:].max() < 1.1 and y[-1] == pytest.approx(1, abs=0.03)


def test_with_a_model_the_other_loop_goes_on_without_a_dead_sensor():
    law = ct.ss(np.eye(2), np.eye(2), 0.2 * np.eye(2), np.eye(2), 0.5)
    controller, x = nc.as_controller(law, (-5, 5), model=TWO, safe_input=0.1), np.zeros(2)
    for k in range(500):
        u = controller.step([1, 1 - (k > 200)], [np.nan if 100 < k <= 300 else x[0], x[1]])
        x = TWO.A @ x + TWO.B @ u
        if k == 300:
            assert u[0] == 0.1 and x[1] == pytest.approx(0, abs=1e-3)
    assert x == pytest.approx([1, 0], abs=1e-3)


def test_a_sensor_that_dies_in_a_step_does_not_leave_full_power_on():
    controller = nc.as_controller(5 * PI, (0, 2))
    for k in range(90):
        u = controller.step(
            0.5 if k < 60 else 1.9, 0.5 if k < 62 else np.nan, 0.5 if k < 61 else None
        )
        assert k != 62 or u == 2
    assert u == pytest.approx(0.5)


def test_a_wild_sample_is_left_out_and_a_quiet_sensor_is_believed():
    controller = nc.as_controller(PI, (-2, 2), sensor_rate=0.5)
    _, u, status = by_hand(controller, 400, reading=lambda k, y: 40 if k == 100 else y)
    assert np.flatnonzero(status).tolist() == [100] and np.ptp(u[90:]) < 1e-6
    assert not by_hand(guarded().copy(), 400)[2, 5:].any()


@settings(max_examples=30, deadline=None, derandomize=True)
@given(st.lists(st.tuples(*[st.floats() | st.floats(-3, 3)] * 3), max_size=30))
def test_the_input_is_finite_and_within_its_limits_whatever_comes_in(rows):
    for controller, last in ((guarded().copy(), 0.25), (fragile().copy(), None)):
        for r, y, applied in rows:
            (u,) = controller.step(r, y, None if last is not None else applied)
            assert -2 <= u <= 2 and (last is None or abs(u - last) <= 0.5 + 1e-12)
            last = last if last is None else u


@cache
def fragile():
    law = nc.Discrete(lambda x, v: 1e4 * x + np.log(v[0]) / v[1], states=1, inputs=["e", "applied"])
    return nc.as_controller(law, (-2, 2))


@pytest.mark.parametrize("model", [None, PLANT])
def test_learners_adapt_pause_and_reset(model):
    controller = nc.as_controller(learning(), (-4, 4), model=model)
    run = nc.closed_loop(PLANT, controller, np.ones(400))
    assert run.adaptation["learner_weights"][[0, -1]] == pytest.approx([0.2, 1], abs=1e-3)
    by_hand(controller, 50)
    controller.reset()
    controller.adapting = False
    assert nc.closed_loop(PLANT, controller, np.ones(400)).y[0, -1] == pytest.approx(0.2)
    with pytest.raises(ValueError, match="could not be paused; give each Learner rate='adapting'"):
        nc.as_controller(learning(None), (-4, 4), model=model)
    with pytest.raises(ValueError, match="port `adapting`"):
        guarded().copy().adapting = True


@pytest.mark.parametrize("options", [{}, {"model": PLANT}, {"reference_model": WANTED}])
def test_it_is_saved_pickled_studied_and_converted(options, tmp_path):
    controller = nc.as_controller(learning(), (-4, 4), sensor_range=(-5, 5), dt=0.5, **options)
    by_hand(controller, 20)
    nc.save(controller, tmp_path / "own.nnc")
    twins = nc.load(tmp_path / "own.nnc"), pickle.loads(pickle.dumps(controller))
    assert not nc.study(PLANT, twins, STEPS, progress=False).runs.failure.any()
    system = nc.to_control(controller)
    assert system.output(0, np.zeros(system.nstates), [1, 0.3]) == controller.copy().step(1, 0.3)
    for twin in twins:
        assert repr(twin) == repr(controller)
        np.testing.assert_array_equal(by_hand(twin, 30), by_hand(controller.copy(), 30))
        twin.reset(u=1, y=1)


@pytest.mark.parametrize("precision", ["double", "single"])
def test_c_passes_its_self_test(precision, tmp_path):
    feedforward = nc.MLP(5, 2, 3).named(inputs={"e": 2, "measured": 3})
    for controller in (
        guarded(),
        nc.as_controller(feedforward, (-np.inf, np.inf), sensor_range=(300, np.inf)),
        nc.as_controller(learning(), model=identified()),
    ):
        assert passes_self_test(nc.export_c(controller, tmp_path, precision=precision))


def test_c_is_paused_and_guarded_as_python_is(tmp_path):
    controller = nc.as_controller(learning(), (-4, 4), safe_input=0.1)
    nc.export_c(controller, tmp_path)
    controller_step(tmp_path)
    library, state = ctypes.CDLL(str(tmp_path / "controller.so")), np.zeros(1000).ctypes
    library.controller_init(state)
    for k in range(90):
        controller.adapting = not 20 <= k < 40
        library.controller_set_adapting(state, controller.adapting)
        r, y, u = np.ones(1), np.array([np.nan if 50 <= k < 70 else 0.01 * k]), np.zeros(1)
        status = library.controller_step(state, r.ctypes, y.ctypes, None, None, u.ctypes)
        assert u == pytest.approx(controller.step(r, y)) and status == controller.status


def static(inputs, outputs=None):
    width = 1 if outputs is None else len(outputs)
    return nc.Static(lambda v: v[0] * np.ones(width), inputs, outputs=outputs, name="law")


@pytest.mark.parametrize(
    ("law", "options", "message"),
    [
        (static(["r", "level"]), {}, r"reads 'level'.*renamed\(level='y'\)"),
        (static(["e", "u"]), {}, r"renamed\(u='applied'\)"),
        (static(["r"]), {}, "reads neither y nor e"),
        (static(3), {}, "3 inputs without names"),
        (static(["r", "y[0]", "y[1]"]), {}, r"reads 'r', but r has \['r\[0\]', 'r\[1\]'\]"),
        (static(["e", "measured"]), {"model": PLANT}, "all inputs are manipulated"),
        (static(["e[0]"]), {"model": TWO}, "1 outputs for the 2 manipulated"),
        (static(["r", "y"]), {"model": ct.ss(PLANT, outputs="r")}, "also a signal of the plant"),
        (static(2, ["a", "c"]), {"model": ct.ss(TWO, inputs=["a", "b"])}, r"but not \['b'\]"),
        (static(1), {"manipulated": [1]}, "manipulated is"),
        (ct.tf(1, [1, 0]), {}, "continuous; give.*dt="),
        (PI, {"dt": 2}, "dt= has sample time 2 but 'linear' has 0.5"),
        (PI, {"limits": None}, "give limits="),
        (PI, {"safe_input": 5}, "outside the limits"),
        (PI, {"sensor_rate": -1}, "sensor_rate must be"),
        (PI, {"model": PLANT, "timeout": 5}, "follow from the model"),
        (PI, {"at_rest": 0}, "a function of"),
        (np.tanh, {}, "not a block"),
    ],
)
def test_wrong_wiring_is_named(law, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        nc.as_controller(law, **{"limits": (-1, 1)} | options)


def test_a_run_names_what_is_missing():
    with pytest.raises(ValueError, match="no sample time; give dt="):
        nc.closed_loop(ct.tf(1, [1, 1]), nc.as_controller(2.0, (-1, 1)), STEPS)
    with pytest.raises(TypeError, match="as_controller"):
        nc.closed_loop(PLANT, PI, STEPS)

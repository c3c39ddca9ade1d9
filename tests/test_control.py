from functools import cache

import control as ct
import numpy as np
import pytest
from experiments import DT, TARGET, controller, logged, model, plant, quick, record, steps
from hypothesis import given
from hypothesis import strategies as st

import nncontrol as nc
from nncontrol import Status

LEVELS = np.repeat([0, 1, -1, 0.5, -0.8, 1, 0, -1], 40)
WEAR = nc.Scenario(noise=0.005, gain=nc.Jump(1, 0.6, 0.3))
NONMINIMUM = {
    -0.95: ct.tf([0.0205, 0.0195], [1, -1.6, 0.64], DT),
    1.6: ct.tf([-0.1, 0.16], [1, -1.5, 0.56], DT),
}


class Rig:
    """The shared plant in plain Python, which keeps its state between runs."""

    def __init__(self):
        self.y = 0.0

    def run(self, control, references, reading=None, stuck=None):
        rows = []
        for r in references:
            u = control.step(r, self.y if reading is None else reading(self.y), applied=stuck)
            assert np.isfinite(u).all()
            rows.append((self.y, u[0]))
            self.y = 0.8 * self.y + 0.4 * np.tanh(u[0] if stuck is None else stuck)
        return np.array(rows).T


@cache
def linear_model(zero):
    return quick(logged(NONMINIMUM[zero], steps(), noise=0), nc.LinearStateSpace(2))


@pytest.mark.parametrize(
    ("design", "worst"),
    [
        (nc.Adaptive(), 0.02),
        (nc.Predictive(horizon=8), 0.02),
        (nc.InternalModel(), 0.03),
        (nc.NarmaL2(), 0.04),
        (nc.PID(), 0.05),
        (nc.NeuralIndirect(), 0.04),
        (nc.NeuralIndirect(nc.TruncatedBPTT(2, 1), nc.ExtendedKalman(1e-3)), 0.04),
    ],
    ids=lambda x: type(x).__name__,
)
def test_every_design_tracks_and_leaves_no_offset(design, worst):
    made = nc.design_controller(model(), TARGET, (-2, 2), design=design)
    run = nc.closed_loop(
        plant(), made, LEVELS, scenario=nc.Scenario(noise=0.01, load=nc.Jump(0, 0.1))
    )
    np.testing.assert_allclose(run.target, ct.forced_response(TARGET, U=LEVELS).y, atol=0.01)
    assert run.tracking_error < worst
    made.reset()
    worn = nc.closed_loop(plant(0.32, 0.2), made, np.full(200, 1.0))
    assert abs(worn.outputs[0, -50:].mean() - 1) < 0.01


def test_adaptation_learns_the_gain_and_pays():
    made = controller()
    adapted = nc.closed_loop(plant(), made, 0.7 * LEVELS, scenario=WEAR)
    made.adapting = False
    paused = nc.closed_loop(plant(), made, 0.7 * LEVELS, scenario=WEAR)
    assert adapted.adaptation["gain"][-1] == pytest.approx(0.6, abs=0.1)
    assert (paused.adaptation["gain"] == 1).all()
    assert adapted.tracking_error < 0.8 * paused.tracking_error
    assert (Status(int(adapted.status[-1])), Status(int(paused.status[-1]))) == (
        Status.ADAPTING,
        Status.PAUSED,
    )


def test_saturation_winds_nothing_up():
    settling = []
    for saturated in (20, 300):
        made, rig = controller((-1, 1)), Rig()
        assert rig.run(made, [3] * saturated)[1].max() == 1
        assert Status.SATURATED in made.status
        y, u = rig.run(made, [0.5] * 80)
        assert u[:8].min() < 1
        settling.append(np.flatnonzero(abs(y - 0.5) > 0.02)[-1])
    assert settling[1] <= settling[0] + 10 < 50


@given(st.lists(st.tuples(st.floats(), st.floats(), st.none() | st.floats()), max_size=30))
def test_whatever_comes_in_the_input_is_finite_and_within_limits(signals):
    made = controller()
    assert all(-2 <= made.step(*now).item() <= 2 for now in signals)
    assert Rig().run(made, [1] * 200)[0, -1] == pytest.approx(1, abs=0.02)


def test_rate_limits():
    made = nc.design_controller(model(), TARGET, (-2, 2), rate_limits=(-0.1, 0.05))
    run = nc.closed_loop(plant(), made, np.repeat([0, 1, -1], 100))
    moves = np.diff(run.inputs)
    assert (moves.min(), moves.max()) == pytest.approx((-0.1, 0.05))
    assert run.outputs[0, -1] == pytest.approx(-1, abs=0.01)


@pytest.mark.parametrize("zero", NONMINIMUM)
def test_zeros_that_cannot_be_cancelled(zero):
    made = nc.design_controller(linear_model(zero), TARGET, (-10, 10))
    run = nc.closed_loop(NONMINIMUM[zero], made, np.ones(200))
    assert abs(run.outputs[0, 100:] - 1).max() < 0.02
    assert abs(np.diff(run.inputs[0, 100:])).max() < 0.01
    assert ("inverse response" in repr(made)) == (zero > 1)
    for design in (nc.NarmaL2(), nc.InternalModel()):
        with pytest.raises(ValueError, match=f"zero at {zero}"):
            nc.design_controller(linear_model(zero), TARGET, design=design)


def test_a_gain_that_passes_through_zero():
    bilinear = nc.Discrete(lambda x, u: 0.6 * x + 0.4 * (1 - x) * u, states=1, dt=DT)
    made = nc.design_controller(bilinear, TARGET, (0, 3))
    Rig().run(made, [0.5] * 5, reading=lambda y: 0.5)
    answers = [made.copy().step(0.5, 1 + nudge).item() for nudge in (0, 1e-9, -1e-9)]
    assert np.ptp(answers) < 0.01
    assert 0 <= answers[0] <= 3


@pytest.mark.parametrize("fault", [np.nan, np.inf, 1e30, 500, "frozen", "stuck"])
def test_it_flags_a_fault_and_recovers(fault):
    made, rig, random = controller(), Rig(), np.random.default_rng(0)

    def noisy(y):
        return y + 0.005 * random.normal()

    def error():
        return np.std(
            rig.run(made, LEVELS, noisy)[0] - ct.forced_response(TARGET, U=LEVELS + 1).y[0]
        )

    rig.run(made, LEVELS, noisy)
    before, last = error(), rig.y
    if fault == "stuck":
        rig.run(made, LEVELS[:200], noisy, stuck=0.3)
    else:
        y, _ = rig.run(made, LEVELS[:200], lambda y: last if fault == "frozen" else fault)
        assert Status.BAD_MEASUREMENT in made.status
        # A number that may be true gets one push, and the loop then rests where it was.
        assert abs(y[25 if fault == 500 else 0 :]).max() < 1.1
    assert rig.run(made, [-1] * 50, noisy)[0, -1] == pytest.approx(-1, abs=0.02)
    assert error() < 1.3 * before


@pytest.mark.parametrize("noise", [0, 0.01])
def test_a_long_rest_teaches_it_nothing(noise):
    scenario = nc.Scenario(noise=noise)
    fresh, rested = (
        nc.closed_loop(plant(), controller(), np.repeat([0, 1], [n, 60]), scenario=scenario)
        for n in (60, 500_000)
    )
    assert np.ptp(rested.adaptation["gain"][:500_000]) == 0
    assert rested.outputs[0, -60:].max() < fresh.outputs[0, -60:].max() + 0.05


def test_reset_forgets_everything_and_integers_are_numbers():
    made = controller()
    first = [made.step(1.0, y) for y in (0.0, 1.0, 1.0)]
    made.adapting = False
    made.reset()
    np.testing.assert_array_equal([made.step(1, y) for y in (0, 1, np.uint8(1))], first)


@pytest.mark.parametrize("given", [{"u": 0.3, "y": 1.1}, {"u": 0.3}, {"y": 1.1}])
def test_a_start_without_a_bump(given):
    made, u = controller(), given.get("u", np.arctanh(0.55))
    made.reset(**given)
    y = given.get("y", 2 * np.tanh(u))
    assert [made.step(y, y).item() for _ in range(5)] == pytest.approx(
        [u] * 5, abs=1e-6 if len(given) == 2 else 0.02
    )


def test_it_works_in_the_users_units():
    one = record()
    found = quick(nc.Record(50 + 20 * one.u, 2e5 + 3e3 * one.y, DT))
    rig = nc.series(
        nc.Static(lambda u: (u - 50) / 20), plant(0.32, 0.2), nc.Static(lambda y: 2e5 + 3e3 * y)
    )
    run = nc.closed_loop(rig, nc.design_controller(found, ct.tf(3, [1, 3])), np.full(150, 2.03e5))
    assert run.outputs[0, -1] == pytest.approx(2.03e5, abs=3)


def test_dead_time():
    late = nc.series(nc.Delay(11), plant())
    made = nc.design_controller(quick(logged(late, steps()), delay=12), TARGET)
    run = nc.closed_loop(late, made, np.repeat([0, 1, -1], 80))
    assert "dead time of 12 samples" in repr(made)
    assert abs(run.outputs - run.target).reshape(3, 80)[:, 25:].max() < 0.05


@pytest.mark.parametrize(
    "system",
    [ct.tf(0.1, [1, -1.05], DT), ct.tf(1, [1, 0.05, 1]), ct.tf(1, [1, 1, 0])],
    ids=["unstable", "ringing", "integrating"],
)
def test_hard_linear_plants_given_by_their_equations(system):
    made = nc.design_controller(system, ct.tf([0.01, 0], [1, -1.8, 0.81], DT), (-5, 5))
    run = nc.closed_loop(
        system,
        made,
        np.repeat([0, 1, -0.5], 150),
        scenario=nc.Scenario(gain=0.8, load=nc.Jump(0, 0.2)),
    )
    np.testing.assert_allclose(run.outputs[0, [149, 299, 449]], [0, 1, -0.5], atol=0.01)


def test_a_measured_disturbance_is_fed_forward():
    system = nc.Discrete(
        lambda x, u: 0.8 * x + 0.4 * np.tanh(u[1]) + 0.1 * u[0],
        states=1,
        inputs=["draught", "heater"],
    )
    found = quick(
        logged(system, [steps(seed=1), steps()], inputs=system.inputs), nc.NeuralStateSpace(1, 6)
    )
    made = nc.design_controller(found, TARGET, manipulated=["heater"])
    run = nc.closed_loop(
        system, made, np.zeros(200), scenario=nc.Scenario(measured=nc.Jump(0, 1.5))
    )
    assert abs(run.outputs[0, 50:]).max() < 0.02
    with pytest.raises(ValueError, match="draught"):
        made.step(0, 0)


@pytest.mark.parametrize("inputs", [1, 2, 3])
def test_coupled_plants_of_any_shape(inputs):
    system = ct.ss(
        [[0.8, 0.1], [0, 0.7]],
        np.array([[0.2, 0.3, 0.1], [0.3, -0.2, 0]])[:, :inputs],
        np.eye(2),
        0,
        DT,
    )
    wanted = np.reshape(system.dcgain(), (2, -1)) @ [0.5, -0.3, 0.2][:inputs]
    run = nc.closed_loop(
        system, nc.design_controller(system, TARGET, (-2, 2)), np.outer(wanted, np.ones(100))
    )
    np.testing.assert_allclose(run.outputs[:, -1], wanted, atol=1e-3)


def test_predictive_control_keeps_output_limits_and_survives_a_failed_solve():
    limited = nc.design_controller(
        model(), TARGET, design=nc.Predictive(8, output_limits=(-np.inf, 0.8))
    )
    assert nc.closed_loop(plant(), limited, np.ones(60)).outputs.max() == pytest.approx(
        0.8, abs=0.01
    )
    failing = nc.design_controller(model(), TARGET, design=nc.Predictive(8, most_iterations=1))
    run = nc.closed_loop(plant(), failing, np.ones(60))
    assert (run.status & Status.FALLEN_BACK).all()
    assert run.outputs[0, -1] == pytest.approx(1, abs=0.01)


def test_engines_compared_on_training_a_controller():
    loop, task = nc.controller_problem(model(), TARGET)
    table = nc.compare(
        loop, task, [nc.RTRL(), nc.TruncatedBPTT(2, 1)], iterations=20, seeds=1
    ).table
    assert table["gradient error"].iloc[0] < 1e-12 < 0.1 < table["gradient error"].iloc[1]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"limits": (1, -1)}, "lower below upper"),
        ({"limits": (10, 20)}, "lie outside"),
        ({"rate_limits": (0.1, 0.2)}, "down negative"),
        ({"reference_model": ct.tf(0.3, [1, -0.7], 0.05)}, r"0\.05 but the model has 0\.1"),
        ({"reference_model": ct.tf(1, [1, -1.1], DT)}, "make it stable"),
        ({"manipulated": ["pump"]}, "one or more of the model's inputs"),
        ({"design": nc.NeuralIndirect(nc.StaticBackprop())}, "no gradient"),
    ],
)
def test_impossible_designs_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        nc.design_controller(model(), **{"reference_model": TARGET} | options)


@pytest.mark.parametrize("structure", ["black box", "grey box"])
def test_a_model_keeps_its_delay_whatever_its_units(structure):
    late = nc.series(nc.Delay(5), plant())
    one = logged(late, steps())
    spread = one.y.std()
    exact = nc.Record(one.u, one.y / spread, DT)
    rig = nc.series(late, nc.Gain(1 / spread))
    found = quick(exact, *[nc.GreyBox(plant(), None)] * (structure == "grey box"), delay=6)
    if found.standardised:
        inputs, outputs = found.scalings
        found = found.replace(scalings=(inputs, outputs._replace(spread=np.ones(1))))
    run = nc.closed_loop(
        rig, made := nc.design_controller(found, TARGET), np.repeat([0, 1, -1], 60)
    )
    assert "dead time of 6 samples" in repr(made)
    assert abs(run.outputs - run.target).reshape(3, 60)[:, 25:].max() < 0.05


@pytest.mark.parametrize("design", [nc.InternalModel(), nc.NarmaL2()], ids=repr)
def test_a_dead_time_within_known_equations_cannot_be_inverted(design):
    with pytest.raises(ValueError, match="hold a dead time"):
        nc.design_controller(ct.tf(0.2, [1, -0.9, 0, 0], DT), TARGET, (-2, 2), design=design)

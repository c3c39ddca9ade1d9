"""The indirect scheme against a hand-written loop, and what it needs each of its networks for."""

from functools import cache

import control as ct
import numpy as np
import pytest
from firmware import passes_self_test
from oracles import sine

import nncontrol as nc
import plants

PLANT = plants.second_order().diagram
KALMAN, ONE_STEP = nc.ExtendedKalman(0.1, drift=1e-4), nc.TruncatedBPTT(2, 1)


def law(hidden=10, seed=0):
    net = nc.MLP({"r": 1, "Y": 2}, "v", hidden, output_gain=0.1, seed=seed)
    taps = nc.TapLine(2).named(inputs="y", outputs="Y")
    return nc.connect([taps, net], inputs=["r", "y"], outputs="v")


def model(hidden=10, seed=0):
    return nc.NARX(2, 1, hidden).build(seed=seed)


def loop(*arguments, plant=PLANT, **options):
    return nc.indirect_loop(plant, nc.indirect_controller(*arguments, **options))


def rms(errors):
    return np.sqrt(np.mean(errors**2))


def network(w, v):
    """The output of a 3-4-1 network, and its derivatives by the weights and the inputs."""
    w1, b1, w2 = w[:12].reshape(4, 3), w[12:16], w[16:20]
    hidden = np.tanh(w1 @ v + b1)
    delta = w2 * (1 - hidden**2)
    return w2 @ hidden + w[20], np.r_[np.outer(delta, v).ravel(), delta, hidden, 1], delta @ w1


def by_hand(r, c, w, one_step, limit):
    """Each sample's y, u, both errors and both weights. It updates first, and then computes u."""
    y = y1 = ym = excess = 0
    (prediction, row, _), sy, sy1, tracked, su, rows = network(w, np.zeros(3)), *[0 * c] * 4, []
    for now in r:
        before = [y - ym, prediction - y, *c, *w]
        w = w - 0.1 * (prediction - y) * row
        c = c - 0.02 * ((y - ym) * tracked + 3 * excess * su)
        sy, sy1 = sy * (not one_step), sy1 * (not one_step)
        command, su, by_v = network(c, [now, y, y1])
        su, u = su + by_v[1] * sy + by_v[2] * sy1, np.clip(command, -limit, limit)
        excess = command - u
        rows.append([y, u, *before])
        prediction, row, by_v = network(w, [y, y1, u])
        tracked, sy, sy1 = by_v @ [sy, sy1, su], by_v @ [sy, sy1, su * (excess == 0)], sy
        y, y1, ym = y * y1 * (y + 2.5) / (1 + y**2 + y1**2) + u, y, now
    return np.transpose(rows), c, w


@pytest.mark.parametrize(
    ("engine", "limit"),
    [(nc.DynamicBackprop(), np.inf), (nc.RTRL(), 0.05), (ONE_STEP, np.inf)],
    ids=str,
)
def test_it_is_the_scheme_written_by_hand(engine, limit):
    r, descent = sine(25, 120), nc.GradientDescent(0.02)
    options = {"limits": (-limit, limit), "excess_weight": 3} if limit < np.inf else {}
    options |= {"engine": engine, "identifier_optimizer": nc.GradientDescent(0.1)}
    run = loop(law(4), model(4), nc.Delay(), descent, **options).simulate(nc.Record(r))
    controller, identifier = run.learning["controller"], run.learning["identifier"]
    found = [run.y[::2], controller.errors[:1], identifier.errors]
    rows, c, w = by_hand(r, law(4).parameters, model(4).parameters, engine is ONE_STEP, limit)
    found = np.vstack([*found, controller.weights, identifier.weights])
    np.testing.assert_allclose(found, rows, atol=1e-10)
    np.testing.assert_allclose(controller.model.blocks["law"].parameters, c, atol=1e-10)
    np.testing.assert_allclose(identifier.model.parameters, w, atol=1e-10)
    assert (abs(rows[1]).max() == limit) == (limit < np.inf)


class Still(nc.OnlineOptimizer):
    def update(self, memory, now, space):
        return 0 * now.point, memory


@pytest.mark.parametrize("seed", range(3))
def test_it_needs_both_networks_to_learn(seed):
    """The model is of a plant whose actuator was wired the other way round."""
    u = np.random.default_rng(seed).uniform(-2, 2, 500)
    wrong = nc.train(model(seed=seed), nc.Record(-u, PLANT(u)), teacher_forcing=1, iterations=15)

    def error(for_law, for_model):
        options = {"identifier_optimizer": for_model, "engine": ONE_STEP, "limits": (-3, 3)}
        made = loop(law(seed=seed), wrong.model, nc.Delay(), for_law, **options)
        return rms(made.simulate(nc.Record(sine(25, 6000))).learning["controller"].errors[0, -500:])

    assert error(KALMAN, KALMAN) < 0.03
    assert min(error(KALMAN, Still()), error(Still(), KALMAN)) > 0.5


@cache
def linear_law():
    return nc.MLP(["r", "y"], 1, [], output_gain=0.1)


def lag(delay=1):
    return nc.series(nc.Delay(delay - 1), nc.Discrete(lambda x, u: 0.5 * x + 2 * u, states=1))


def test_with_a_delay_it_finds_the_predicting_law():
    """y(k+2) = 0.25 y(k) + u(k-1) + 2 u(k), so y(k+2) = r(k) takes u = (r - 0.25 y - u(k-1)) / 2."""
    net = nc.MLP(["r", "y", "last"], "v", [], output_gain=0.1)
    blocks = [nc.Delay().named(inputs="u", outputs="last"), net]
    parts = (
        nc.connect(blocks, inputs=["r", "y", "u"], outputs="v"),
        nc.NARX(1, 1, []).build(first=2),
    )
    r = nc.Record(np.random.default_rng(0).normal(size=3000))
    optimizer = nc.ExtendedKalman(1, drift=1e-4)
    run = loop(*parts, nc.Delay(2), optimizer, plant=lag(2), engine=nc.TruncatedBPTT(3, 1))
    learnt = run.simulate(r).learning
    assert learnt["identifier"].model.parameters == pytest.approx([0.5, 2, 0], abs=1e-4)
    assert learnt["controller"].model.parameters == pytest.approx([0.5, -1 / 8, -0.5, 0], abs=1e-4)
    with pytest.raises(ValueError, match="deeper TruncatedBPTT"):
        loop(*parts, nc.Delay(2), optimizer, plant=lag(2), engine=ONE_STEP, move_weight=1)


def test_a_penalty_on_the_input_gives_the_best_compromise():
    """At rest y = 4 u, and (y - 1)^2 + 4 u^2 is least at u = 0.2. The model is known."""
    made = loop(
        linear_law(), lag(), nc.Delay(), nc.GradientDescent(0.005), plant=lag(), input_weight=4
    )
    run = made.simulate(nc.Record(np.ones(500)))
    assert list(run.learning) == ["controller"]
    assert run.y[:, -1] == pytest.approx([0.8, 1, 0.2])


def test_a_law_beyond_its_limits_learns_and_does_not_wind_up():
    start = linear_law().with_parameters([-1, 0, -1])
    made = loop(start, lag(), nc.Delay(), nc.GradientDescent(5e-4), plant=lag(), limits=(0, 1))
    run = made.simulate(nc.Record(np.repeat([2, 5, 2], [2000, 5000, 2000])))
    assert run.y[0, [1999, 6999, -1]] == pytest.approx([2, 4, 2], abs=1e-3)
    weights = run.learning["controller"].weights
    assert weights[:, 6999] == pytest.approx(weights[:, 4000])


def test_the_controller_runs_without_the_plant_and_can_be_paused():
    controller = nc.indirect_controller(law(4), model(4), nc.Delay(), nc.Adam(), rate="adapting")
    assert (controller.inputs, controller.outputs) == (("r", "y", "adapting"), ("u",))
    closed = nc.indirect_loop(PLANT, controller)
    assert list(closed.blocks) == ["reference model", "controller", "identifier", "plant"]
    r, adapting = sine(25, 60), np.arange(60) < 30
    run = closed.simulate(nc.Record([r, adapting]))
    np.testing.assert_allclose(controller([r, run.y[0], adapting])[0], run.y[2], atol=1e-12)
    for history in run.learning.values():
        assert np.ptp(history.weights[:, 30:], axis=1).max() == 0 < np.ptp(history.weights[-1])


def test_as_a_controller_it_gives_the_same_run():
    options = {"limits": (-2, 2), "rate": "adapting"}
    diagram, r = (
        nc.indirect_controller(law(4), model(4), nc.Delay(), KALMAN, **options),
        sine(25, 60),
    )
    wired = nc.indirect_loop(PLANT, diagram)([r, 1 + 0 * r])[0]
    run = nc.closed_loop(PLANT, nc.as_controller(diagram, (-2, 2)), r)
    np.testing.assert_allclose(run.outputs[0], wired, atol=1e-9)


STEPS, WANTED = np.repeat(np.tile([2.0, -1, 1, -2, 0.5], 6), 40), ct.tf(0.4, [1, -0.6], 1)


@cache
def linear_scheme(**options):
    parts = linear_law(), nc.NARX(1, 1, []).build().with_parameters([0.3, 1.5, 0]), WANTED
    return nc.indirect_controller(*parts, nc.ExtendedKalman(1, drift=1e-4), **options)


@cache
def wrapped():
    return nc.as_controller(linear_scheme(), (-3, 3), rate_limits=0.1)


@pytest.mark.parametrize("dropped", [0, 0.1])
@pytest.mark.parametrize("seed", range(3))
def test_rate_limits_and_lost_samples_do_not_spoil_what_it_learns(dropped, seed):
    """u = 0.2 r + 0.05 y matches the reference model, and small steps show that it was found."""
    r, scenario = np.append(STEPS, np.repeat([0.5, 0.7], 40)), nc.Scenario(dropped=dropped)
    run = nc.closed_loop(lag(), wrapped().copy(), r, scenario=scenario, seed=seed)
    assert abs(np.diff(run.u)).max() == pytest.approx(0.1)
    # The reference model waits for the first reading, which may be lost.
    ym = ct.forced_response(WANTED, U=r).outputs
    np.testing.assert_allclose(run.target[0, 80:], ym[80:], atol=1e-9)
    controller, y, rows = wrapped().copy(), 0.0, []
    lost = np.random.default_rng(seed).random(len(r)) < dropped * (np.arange(len(r)) < len(STEPS))
    for now, is_lost in zip(r, lost, strict=True):
        (u,) = controller.step(now, np.nan if is_lost else y)
        rows.append(u - 0.2 * now - 0.05 * y)
        y = 0.5 * y + 2 * u
    assert abs(np.array(rows[-60:])).max() < 2e-3


def test_pausing_leaves_the_law_as_it_was():
    controller = wrapped().copy()
    controller.adapting = False
    for y in np.random.default_rng(0).normal(0, 0.1, 30):
        expected = linear_law()([0.1, y])
        assert controller.step(0.1, y, applied=expected) == pytest.approx(expected)


def test_a_law_that_reads_u_gets_the_applied_input():
    blocks = [nc.Delay().named(inputs="u", outputs="last"), nc.MLP(["y", "last"], "v", [])]
    own = nc.connect(blocks, inputs=["y", "u"], outputs="v").with_parameters([2, 0.5, 0])
    scheme = nc.indirect_controller(own, lag(), nc.Delay(), nc.Adam(), supervised=True)
    u = scheme([[0, 0, 0], [1, 2, 3], [0, 4, -8], [1, 1, 1], [0, 0, 0]])
    assert u[0] == pytest.approx([2, 6, 2])


def test_a_saved_scheme_must_be_supervised_to_be_wrapped(tmp_path):
    nc.save(linear_scheme(rate="adapting"), tmp_path / "plain.nnc")
    with pytest.raises(ValueError, match="supervised=True"):
        nc.as_controller(nc.load(tmp_path / "plain.nnc"), (-3, 3))
    nc.save(wrapped(), tmp_path / "wrapped.nnc")
    assert nc.load(tmp_path / "wrapped.nnc").step(1, 0) == wrapped().copy().step(1, 0)


def test_a_whole_loop_and_an_unbuilt_model_are_named():
    with pytest.raises(ValueError, match="not a whole loop"):
        nc.as_controller(nc.indirect_loop(lag(), linear_scheme()), (-3, 3))
    with pytest.raises(TypeError, match=r"NARX that is not built; give its \.build\(\)"):
        nc.indirect_controller(linear_law(), nc.NARX(1, 1, 4), WANTED, KALMAN)


def test_the_loop_saves_nests_and_exports(tmp_path):
    made, record = loop(law(4), model(4), nc.Delay(), KALMAN), nc.Record(sine(25, 50))
    nc.save(nc.series(1, made.named("rig")), tmp_path / "loop.nnc")
    run, loaded = made.simulate(record), nc.load(tmp_path / "loop.nnc").simulate(record)
    assert list(loaded.learning) == ["rig.controller", "rig.identifier"]
    for name, history in run.learning.items():
        again = loaded.learning[f"rig.{name}"]
        np.testing.assert_allclose(again.errors, history.errors, atol=1e-12)
        np.testing.assert_allclose(again.weights, history.weights, atol=1e-12)
        np.testing.assert_allclose(again.model.parameters, history.model.parameters, atol=1e-12)
    assert passes_self_test(nc.export_c(made, tmp_path))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"law": nc.MLP(2, 1)}, "input ports must be among"),
        ({"law": nc.MLP(["r", "y"], 2)}, "the law gives 2"),
        ({"model": nc.MLP(1, 1)}, "at least one sample of delay"),
        ({"engine": nc.StaticBackprop()}, "no gradient"),
        ({"move_weight": -1}, "must not be negative"),
        ({"reference_model": ct.tf(0.2, [1, -1.05], 1)}, "pole of size 1.05"),
        ({"supervised": True}, "is for nc.as_controller"),
        ({"limits": (1, 0)}, "lower below upper"),
        ({"plant": plants.narendra(10).diagram}, "2 inputs and 2 outputs"),
    ],
)
def test_what_does_not_fit_is_refused(changes, message):
    given = {
        "law": law(4),
        "model": model(4),
        "reference_model": nc.Delay(),
        "optimizer": nc.Adam(),
    }
    with pytest.raises(ValueError, match=message):
        loop(**given | changes)

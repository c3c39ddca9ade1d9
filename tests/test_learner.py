"""The `Learner` block against hand-written loops."""

import weakref

import numpy as np
import pytest
from firmware import passes_self_test
from hypothesis import given, settings
from hypothesis import strategies as st
from oracles import central_differences, sine
from random_diagrams import random_case

import nncontrol as nc
from nncontrol.backends.native.jit import MachineCode

RANDOM = np.random.default_rng(0)
U, NOISE = RANDOM.normal(size=(3, 200)), 0.1 * RANDOM.normal(size=200)
D = [1, -2, 0.5] @ U + NOISE


def combiner(**options):
    weights = nc.Parameter(np.zeros(3), **options)
    return nc.Static(lambda u, p: p.w @ u, 3, parameters={"w": weights})


def by_port(block, inputs):
    y = block(inputs)
    return {port: y[places] for port, places in block.output_ports.items()}


def test_it_is_the_lms_rule():
    run = by_port(nc.Learner(combiner(), nc.StaticBackprop(), nc.GradientDescent(0.05)), [*U, D])
    w = np.zeros(3)
    for k, (u, d) in enumerate(zip(U.T, D, strict=True)):
        assert run["learner_weights"][:, k] == pytest.approx(w)
        assert run["learner_error"][0, k] == pytest.approx(w @ u - d)
        w = w - 0.05 * (w @ u - d) * u


def test_with_the_kalman_optimizer_it_is_least_squares():
    learner = nc.Learner(combiner(), nc.RTRL(), nc.ExtendedKalman(100, 0.5))
    seen = U[:, :-1]
    expected = np.linalg.solve(np.eye(3) / 100 + seen @ seen.T / 0.5, seen @ D[:-1] / 0.5)
    assert by_port(learner, [*U, D])["learner_weights"][:, -1] == pytest.approx(expected)


class NormalisedLMS(nc.OnlineOptimizer):
    def update(self, memory, now, space):
        return -0.5 * now.slopes / (1e-6 + np.sum(now.rows**2)), memory


@pytest.mark.parametrize("engine", [nc.RTRL(), nc.TruncatedBPTT(1)], ids=str)
def test_a_users_optimizer_serves_a_learner_and_train(engine):
    w = np.zeros(3)
    for u, d in zip(U.T, D, strict=True):
        last, w = w, w - 0.5 * (w @ u - d) * u / (1e-6 + u @ u)
    learner = nc.Learner(combiner(), engine, NormalisedLMS())
    assert by_port(learner, [*U, D])["learner_weights"][:, -1] == pytest.approx(last)
    fit = nc.train(combiner(), nc.Record(U, D), engine, NormalisedLMS(), iterations=1)
    assert fit.model.parameters == pytest.approx(w)


def test_rate_and_bounds():
    def weights(rate=1.0, inner=None, **options):
        learner = nc.Learner(inner or combiner(), nc.RTRL(), nc.Adam(0.1), rate="rate", **options)
        return by_port(learner, [*U, D, rate + 0 * D])["learner_weights"]

    paused = weights(1.0 * (np.arange(200) >= 100))
    assert not paused[:, :101].any()
    # Adam's first step is its rate, so its averages have not moved meanwhile.
    assert abs(paused[:, 101]) == pytest.approx(0.1)
    assert np.linalg.norm(weights(within=1.5), axis=0).max() == pytest.approx(1.5)
    assert weights(inner=combiner(lower=-1))[1].min() == -1
    assert weights(inner=combiner(trainable=[1, 0, 1]))[:, -1] == pytest.approx([1, 0.5], abs=0.5)


def law(y, y1):
    return y * y1 * (y + 2.5) / (1 + y**2 + y1**2)


def test_the_plant_takes_its_derivatives_from_an_identifier():
    """With the true equation as the identifier, tiny steps add up to the loop's exact gradient."""
    past = nc.TapLine(2, first=1).named(inputs="y", outputs=["y1", "y2"])
    late = nc.Delay().named(inputs="u", outputs="u1")
    step = nc.Static(lambda v, p: p.a * law(v[0], v[1]) + v[2], 3, parameters={"a": 1.0})
    step = step.named(inputs=["y1", "y2", "u1"], outputs="next")
    model = nc.connect([past, late, step], inputs=["y", "u"], outputs="next")
    net = nc.MLP(2, 1, [3], output_gain=0.1).named(inputs=["r", "y"], outputs="u")
    true_loop = nc.connect([net, model.frozen().renamed(next="y")], inputs="r", outputs="y")
    r = 0.3 * sine(25, 50)

    def cost(theta):
        return 0.5 * np.sum((true_loop.with_parameters(theta)(r) - r)[:-1] ** 2)

    for engine in (nc.RTRL(), nc.DynamicBackprop(), nc.TruncatedBPTT(50, 1)):
        copy = nc.weights_as_input(model.with_parameters([9]), "identifier_weights")
        plant = nc.StraightThrough().named(inputs=["measured", "next"], outputs="y")
        ports = ["r", "measured", "identifier_weights"]
        inner = nc.connect([net, copy, plant], inputs=ports, outputs=["y", "u"])
        blocks = [
            nc.Learner(inner, engine, nc.GradientDescent(1e-9), target={"y": "r"}, name="control"),
            nc.Learner(
                model.renamed(y="measured"),
                nc.StaticBackprop(),
                nc.GradientDescent(),
                target="measured",
                name="identifier",
            ),
            model.frozen().renamed(y="measured", next="measured"),
        ]
        run = by_port(nc.connect(blocks, inputs="r", outputs="control_weights"), r[None])
        summed = (net.parameters - run["control_weights"][:, -1]) / 1e-9
        assert summed == pytest.approx(
            central_differences(cost, net.parameters), rel=1e-4, abs=1e-5
        )


def test_a_stop_gradient_passes_values_and_no_slopes():
    gains = nc.Gain(2, trainable=True), nc.Gain(3, trainable=True)
    chain = nc.series(gains[0], nc.StopGradient(), gains[1])
    loss, slopes = nc.gradient(chain, nc.Record([1.0], [0.0]))
    assert (loss, *slopes) == (18, 0, 12)


def test_it_saves_and_exports_like_any_block(tmp_path):
    learner = nc.Learner(nc.Elman(3, 1, 2), nc.RTRL(), nc.Adam(window=3), within=2)
    nc.save(learner, tmp_path / "learner.nnc")
    np.testing.assert_array_equal(nc.load(tmp_path / "learner.nnc")([*U, D]), learner([*U, D]))
    assert passes_self_test(nc.export_c(learner, tmp_path))


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        ((combiner(), nc.BPTT(), nc.Adam()), {}, "cannot run online"),
        ((combiner(), nc.RTRL(), nc.LBFGS()), {}, "optimizer must be"),
        ((combiner().frozen(), nc.RTRL(), nc.Adam()), {}, "no trainable"),
        ((combiner(), nc.RTRL(), nc.Adam()), {"target": {"z": "d"}}, "output ports are"),
    ],
)
def test_what_cannot_learn_is_refused(arguments, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        nc.Learner(*arguments, **options)


@pytest.mark.parametrize(
    "optimizer",
    [
        nc.Adam(0.01, "constant", clip=0.5, window=1),
        nc.GradientDescent(0.02, window=3, momentum=0.5),
        nc.ExtendedKalman(forgetting=0.99, drift=1e-3),
        nc.ExtendedKalman(decoupled=True),
    ],
    ids=lambda optimizer: type(optimizer).__name__,
)
def test_the_compiled_pass_is_the_one_in_numpy(optimizer):
    """With tall, wide and masked matrices, which the compiled state keeps in orders of its own."""
    mask = np.arange(15).reshape(5, 3) % 4 > 0
    net, record = (
        nc.MLP(3, 2, [5, 9], masks={"W1": mask}),
        nc.Record(U[:, :60], [D[:60], NOISE[:60]]),
    )
    compiled, swept = (
        nc.train(net, record, engine, optimizer, iterations=2).model.parameters
        for engine in (nc.RTRL(), nc.TruncatedBPTT(1))
    )
    np.testing.assert_allclose(compiled, swept, atol=1e-9)


def test_the_covariance_stays_symmetric_under_forgetting():
    optimizer = nc.ExtendedKalman(forgetting=0.9)
    learner = nc.Learner(nc.MLP(4, 3, []), nc.StaticBackprop(), optimizer)
    run = learner.simulate(nc.Record(np.random.default_rng(1).normal(size=(7, 2000))))
    covariance = run.x[-(15**2) :, -1].reshape(15, 15)
    np.testing.assert_array_equal(covariance, covariance.T)
    assert np.linalg.eigvalsh(covariance).min() > 0


@pytest.mark.parametrize("hidden", [3, 3000], ids=["unrolled", "in loops"])
def test_a_run_records_errors_weights_and_states(hidden):
    net = nc.MLP(3, 1, hidden)
    learner = nc.Learner(net, nc.StaticBackprop(), nc.GradientDescent(0.1 / hidden), name="net")
    run, longer = (learner.simulate(nc.Record([*U, D])[:n]) for n in (20, 21))
    history = run.learning["net"]
    np.testing.assert_array_equal(history.errors, run.y[:1] - D[:20])
    np.testing.assert_array_equal(history.weights, run.y[2:])
    np.testing.assert_array_equal(history.model.parameters, longer.y[2:, -1])
    np.testing.assert_array_equal(run.states[:, 0], learner.x0)
    rest = learner.simulate(nc.Record([*U, D])[10:20], x0=run.states[:, 10])
    np.testing.assert_array_equal(rest.y, run.y[:, 10:])


def test_a_run_shows_its_learning():
    learner = nc.Learner(combiner(), nc.RTRL(), nc.GradientDescent(0.1))
    run = learner.simulate(nc.Record([*U, D], dt=2))
    errors, weights = run.learning.plot().axes
    np.testing.assert_allclose(errors.lines[0].get_ydata(), abs(run.y[1]))
    np.testing.assert_array_equal(weights.lines[2].get_data(), [run.t, run.y[4]])
    assert f"{np.sqrt(np.mean(run.y[1, -20:] ** 2)):.3g}" in repr(run.learning)
    with pytest.raises(AttributeError, match="holds a Learner"):
        combiner().simulate(nc.Record(U)).learning.plot()


def test_divergence_is_an_error_even_if_no_output_shows_it():
    learner = nc.Learner(combiner(), nc.RTRL(), nc.GradientDescent(5), name="lms")
    blocks = [learner, nc.Gain(1).named(inputs="target", outputs="shown")]
    diagram = nc.connect(blocks, inputs=learner.inputs, outputs="shown")
    with pytest.raises(nc.DivergenceError, match="the learner 'lms' blows up") as caught:
        diagram.simulate(nc.Record([*U, D]))
    errors = caught.value.run.learning["lms"].errors
    assert errors.shape == (1, caught.value.sample)
    assert 1e25 < abs(errors).max() < 1e30


def test_online_training_in_other_units_compiles_nothing():
    def compiled(size):
        record = nc.Record(size * (U + 1), size * (D - 2))
        nc.train(nc.MLP(3, 1, 4), record, nc.RTRL(), nc.Adam(window=1), iterations=1)
        return MachineCode.compiled

    assert compiled(100) == compiled(700)


@settings(max_examples=8)
@given(st.integers(0, 10**6))
def test_on_random_diagrams_tiny_steps_add_up_to_the_gradient(seed):
    diagram, record = random_case(seed, widest=6, samples=8, large=seed % 2)
    engine = [nc.RTRL(), nc.DynamicBackprop(), nc.TruncatedBPTT(8, 1)][seed % 3]
    learner = nc.Learner(diagram, engine, nc.GradientDescent(1e-7))
    signals = np.vstack([record.u, np.nan_to_num(record.y)])
    run = learner.simulate(nc.Record(signals, inputs=len(signals)))
    np.testing.assert_allclose(run.y, learner(signals), atol=1e-12)
    step = (diagram.parameters - run.learning["learner"].model.parameters) / 1e-7
    slopes = nc.gradient(diagram, record.with_signals(record.u, np.nan_to_num(record.y)))[1]
    expected = slopes * diagram.weights.scale**2
    np.testing.assert_allclose(step, expected, atol=1e-3 * abs(expected).max() + 1e-7)


def test_a_run_frees_its_histories_at_once():
    run = nc.Learner(combiner(), nc.RTRL(), nc.Adam()).simulate(nc.Record([*U, D]))
    weights = weakref.ref(run.learning["learner"].weights)
    assert weights() is not None
    del run
    assert weights() is None


def test_with_its_state_corrected_it_is_least_squares_through_a_lag():
    """The output is linear in w, so the corrected state is the one that w would always have given."""
    lag = nc.Discrete(lambda x, u: 0.95 * x + u, states=1)
    chain, filtered = nc.series(combiner(), lag), np.vstack([lag(u) for u in U])
    d = [1, -2, 0.5] @ filtered + NOISE
    seen = filtered[:, :-1]
    expected = np.linalg.solve(np.eye(3) / 100 + seen @ seen.T, seen @ d[:-1])
    for correct in (True, False):
        learner = nc.Learner(chain, nc.RTRL(), nc.ExtendedKalman(100, 1), correct_state=correct)
        last = by_port(learner, [*U, d])["learner_weights"][:, -1]
        assert (last == pytest.approx(expected)) == correct
    with pytest.raises(ValueError, match="use RTRL"):
        nc.Learner(chain, nc.DynamicBackprop(), nc.Adam(), correct_state=True)

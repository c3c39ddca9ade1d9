import pickle

import control as ct
import numpy as np
import pytest
from oracles import KNOWN, numerical_gradient, relative, sine
from scipy.integrate import solve_ivp

import nncontrol as nc

INPUT = np.random.default_rng(0).normal(size=(2, 40))


def test_mlp_parameters_are_in_the_documented_order():
    net = nc.MLP(2, 1, hidden=[3]).with_parameters(theta := np.linspace(-1, 1, 13))
    hidden = np.tanh(theta[:6].reshape(3, 2) @ INPUT + theta[6:9, None])
    np.testing.assert_allclose(net(INPUT)[0], theta[9:12] @ hidden + theta[12])


@pytest.mark.parametrize(
    ("name", "function"),
    [
        ("logistic", lambda v: 1 / (1 + np.exp(-v))),
        ("relu", lambda v: v * (v > 0)),
        ("linear", lambda v: v),
    ],
)
def test_activations(name, function):
    net = nc.MLP(1, 1, [1], activation=name).with_parameters([1, 0, 1, 0])
    np.testing.assert_allclose(net(INPUT[0]), function(INPUT[0]))


def test_masked_weights_stay_zero_and_frozen_blocks_pass_gradients():
    masked = nc.MLP(2, 2, [], masks={"W1": np.eye(2)})
    diagram = nc.series(masked, nc.MLP(2, 1, [3]).frozen())
    record = nc.Record(INPUT, INPUT[0])
    assert len(diagram.parameters) == 4
    assert relative(nc.gradient(diagram, record)[1], numerical_gradient(diagram, record)) < 1e-7
    assert nc.train(diagram, record, iterations=3).model.weights["mlp.W1"][0, 1] == 0


def test_a_net_used_twice_shares_its_weights_and_an_equal_net_does_not():
    net = nc.MLP(1, 1, [3])
    twice, record = nc.series(net, nc.Delay(), net), nc.Record(*INPUT)
    assert len(twice.parameters) == 10
    assert len(nc.series(net, nc.MLP(1, 1, [3])).parameters) == 20
    assert len(nc.series(net, net.with_parameters(1 + net.parameters)).parameters) == 20
    assert relative(nc.gradient(twice, record)[1], numerical_gradient(twice, record)) < 1e-7


@pytest.mark.parametrize("wiring", ["series", "parallel", "feedback"])
def test_wiring_matches_python_control(wiring):
    random = np.random.default_rng(1)
    a, b = (ct.ss(*0.3 * random.normal(size=(3, 2, 2)), d * np.eye(2), 0.5) for d in (0, 1))
    run = getattr(nc, wiring)(a, b).simulate(nc.Record(INPUT, dt=0.5))
    assert isinstance(run, ct.TimeResponseData)
    assert run.to_pandas().shape == (40, 9)
    np.testing.assert_allclose(
        run.outputs, ct.forced_response(getattr(ct, wiring)(a, b), U=INPUT).y, atol=1e-12
    )


def test_a_transfer_matrix_is_realised_entry_by_entry():
    system = ct.tf([[[1], [2, 1]], [[0], [3]]], [[[1, -0.5], [1, 0.2]], [[1], [1, 0.1, 0.3]]], 1)
    expected = [
        sum(ct.forced_response(system[i, j], U=INPUT[j]).y[0] for j in (0, 1)) for i in (0, 1)
    ]
    np.testing.assert_allclose(nc.as_diagram(system)(INPUT), expected, atol=1e-12)


def test_wiring_by_name_equals_feedback():
    net, known = nc.MLP(1, 1), ct.tf(KNOWN, inputs="y", outputs="w")
    blocks = [net.named(inputs="v", outputs="y"), known, nc.Sum(["u", "-w"], "v")]
    wired = nc.connect(blocks, inputs="u", outputs="y")
    np.testing.assert_array_equal(wired(INPUT[0]), nc.feedback(net, KNOWN)(INPUT[0]))
    assert "sum     u, w   v" in repr(wired)


def test_a_cycle_of_blocks_is_no_algebraic_loop_if_its_ports_do_not_connect():
    crossed = nc.Static(lambda u: [2 * u[0], u[1] + 1], ["u", "back"], outputs=["out", "y"])
    wired = nc.connect(
        [crossed, nc.Gain(3).named(inputs="out", outputs="back")], inputs="u", outputs="y"
    )
    np.testing.assert_array_equal(wired([1, 2]), [7, 13])


def test_taps_delays_and_saturation():
    np.testing.assert_array_equal(nc.TapLine(2, first=1)([1, 2, 3]), [[0, 1, 2], [0, 0, 1]])
    np.testing.assert_array_equal(
        nc.series(nc.Delay(2), nc.Saturation(0, 1.5))([1, 2, 3, 4]), [0, 0, 1, 1.5]
    )


def test_a_stiff_linear_block_is_sampled_exactly():
    system, net = ct.tf(1e5, [1, 1e5 + 1, 1e5]), nc.MLP(1, 1)
    run = nc.series(net, system).simulate(nc.Record(INPUT[0], dt=0.3))
    np.testing.assert_allclose(
        run.y, ct.forced_response(ct.ss(system).sample(0.3), U=net(INPUT[0])).y, atol=1e-9
    )


def test_a_continuous_loop_is_integrated_as_a_whole():
    loop = nc.feedback(nc.series(nc.Static(lambda e: 5 * np.tanh(e)), ct.tf(1, [1, 1, 0])))
    x, expected = np.zeros(2), []
    for u in INPUT[0]:
        expected.append(x[0])
        rate = lambda t, x, u=u: [x[1], 5 * np.tanh(u - x[0]) - x[1]]  # noqa: E731
        x = solve_ivp(rate, (0, 0.5), x, rtol=1e-11, atol=1e-12).y[:, -1]
    np.testing.assert_allclose(loop.simulate(nc.Record(INPUT[0], dt=0.5)).y[0], expected, atol=2e-5)


def test_a_nonlinear_system_that_reads_the_clock():
    system = ct.nlsys(
        lambda t, x, u, p: p["a"] * x + t * u, states=1, inputs=1, dt=0.5, params={"a": 0.5}
    )
    expected = ct.input_output_response(system, 0.5 * np.arange(40), INPUT[0]).y
    np.testing.assert_allclose(
        nc.as_diagram(system).simulate(nc.Record(INPUT[0], dt=0.5)).y, expected
    )


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (
            lambda: nc.series(nc.MLP(1, 2, name="a"), nc.MLP(3, 1, name="b")),
            "'a' has 2 outputs.*'b'.*3 inputs",
        ),
        (
            lambda: nc.feedback(nc.MLP(1, 1), 2),
            "no delay:\n  mlp -> gain\n  gain -> sum\n  sum -> mlp",
        ),
        (lambda: nc.series(KNOWN, ct.tf(1, [1, 0], 0.1)), "sample time 1 but .* 0.1"),
        (lambda: nc.series(KNOWN, ct.tf(1, [1, 1])), "is continuous .* is discrete"),
        (
            lambda: nc.series(KNOWN).simulate(nc.Record([1, 2], dt=2)),
            "sample time 1 but the record has 2",
        ),
        (lambda: nc.series(np.tanh), "wrap a function"),
        (lambda: nc.MLP(1, 1).with_parameters([1, 2]), "2 values but 31"),
        (lambda: nc.MLP(2, 1).simulate(nc.Record([1, 2])), "1 inputs but the diagram has 2"),
        (lambda: nc.MLP(1, 1, [0]), "at least 1"),
        (lambda: nc.Parameter(2, 0, 1), "outside its bounds"),
        (lambda: nc.Discrete(lambda x, u: [1, 2], states=3), "3 states but its update gives 2"),
        (lambda: nc.Static(lambda u, p: p.k * u), "parameter 'k'"),
        (lambda: nc.connect([nc.Sum(["u", "v"], "y")], inputs="u", outputs="y"), r"needs \['v'\]"),
    ],
)
def test_mistakes_are_named(build, message):
    with pytest.raises((ValueError, TypeError), match=message):
        build()


def test_divergence_names_its_sample():
    unstable = nc.series(nc.Gain(1, trainable=True), ct.tf(1, [1, -10], 1))
    record = nc.Record(np.ones(400), np.ones(400))
    for call in (
        unstable.simulate,
        lambda r: nc.gradient(unstable, r),
        lambda r: nc.train(unstable, r),
    ):
        with pytest.raises(nc.DivergenceError, match="at sample 31"):
            call(record)


def test_a_warm_up_finds_the_state_of_any_diagram():
    plant = nc.Discrete(lambda x, u: [x[1], 0.9 * np.sin(x[0]) + u[0]], lambda x, u: x[0], states=2)
    u = sine(17, 80)
    y = plant.simulate(nc.Record(u), x0=[1, -0.7]).y
    np.testing.assert_allclose(
        plant.simulate(nc.Record(u, y), warmup=15).y[:, 15:], y[:, 15:], atol=1e-4
    )
    np.testing.assert_allclose(
        plant.predict(nc.Record(u, y), steps=3).y[:, 15:], y[:, 15:], atol=1e-3
    )


def test_diagrams_keep_none_of_the_callers_arrays_and_pickle():
    theta, u = np.ones(4), np.ones(5)
    net, record = nc.MLP(1, 1, [1]).with_parameters(theta), nc.Record(u)
    theta[:] = u[:] = net.parameters[:] = 0
    np.testing.assert_allclose(pickle.loads(pickle.dumps(net)).simulate(record).y, 1 + np.tanh(2))

import tracemalloc

import control as ct
import joblib
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from oracles import (
    EXACT_ENGINES,
    KNOWN,
    casadi_run,
    central_differences,
    numerical_gradient,
    relative,
    sine,
)
from random_diagrams import check_against_casadi, random_case

import nncontrol as nc

pytestmark = pytest.mark.filterwarnings("ignore:.* gives no gradient")
N = nc.MLP(1, 1, [2]).with_parameters([0.8, -0.5, 0.1, 0.2, 0.6, -0.4, 0.05])
M = nc.MLP(1, 1, [2]).with_parameters([0.7, 0.3, -0.2, 0.1, 0.5, 0.9, -0.1])
RECORD = nc.Record(2 * sine(50, 50), 0.25 * sine(25, 50))
# Loss, norm of the gradient, its first element, and the relative error of static backpropagation.
FIXTURES = [
    (nc.configuration1(N, KNOWN), 55.7538779109, 164.9820624521, 37.1873130333, 1),
    (nc.configuration2(N, KNOWN, M), 14.3017635341, 57.1252691903, 6.4785434325, 0.472),
    (nc.configuration3(N, KNOWN), 4.2038353868, 5.2611322744, 2.2561871906, 1.152),
    (nc.configuration4(N, KNOWN, M), 1.5777874973, 3.0110266601, 0.5434399857, 1.238),
]


@settings(max_examples=10)
@given(st.integers(0, 10**6))
def test_random_diagrams_match_casadi(seed):
    check_against_casadi(seed)


@settings(max_examples=100)
@given(st.integers(0, 10**6))
def test_small_random_diagrams_match_casadi(seed):
    check_against_casadi(seed, large=False)


@pytest.mark.parametrize("samples", [1, 31, 32, 33, 100])
def test_large_weights_are_summed_whole_at_any_length(samples):
    net = nc.Elman(1, 1, 16)
    record = nc.Record(*np.random.default_rng(0).normal(size=(2, samples)))
    assert relative(nc.gradient(net, record)[1], casadi_run(net, record)[2]) < 1e-12


@pytest.mark.parametrize(("diagram", "loss", "norm", "first", "static_error"), FIXTURES)
def test_the_four_configurations(diagram, loss, norm, first, static_error):
    exact = nc.gradient(diagram, RECORD)[1]
    for engine in [*EXACT_ENGINES, nc.TruncatedBPTT(50, 7)]:
        value, slopes = nc.gradient(diagram, RECORD, engine)
        np.testing.assert_allclose(
            [value, np.linalg.norm(slopes), slopes[0]], [loss, norm, first], rtol=1e-9
        )
        assert relative(slopes, exact) < 1e-12
    static = nc.gradient(diagram, RECORD, nc.StaticBackprop())[1]
    assert relative(static, exact) == pytest.approx(static_error, abs=1e-3)


@pytest.mark.parametrize(
    ("engine", "expected"),
    [
        *((engine, (10.15625, 9.828125)) for engine in [*EXACT_ENGINES, nc.TruncatedBPTT(4, 3)]),
        (nc.StaticBackprop(), (7.40625, 6.125)),
        (nc.TruncatedBPTT(1, 1), (7.40625, 6.125)),
        (nc.TruncatedBPTT(2, 1), (9.6875, 8.6875)),
        (nc.TruncatedBPTT(2, 2), (8.8125, 7.8125)),
        (nc.TruncatedBPTT(3, 2), (10.15625, 9.15625)),
    ],
)
def test_a_first_order_recursion_by_hand(engine, expected):
    def following(x, u, p):
        return p.a * x + p.b

    diagram = nc.Discrete(following, following, states=1, inputs=0, parameters={"a": 0.5, "b": 1})
    record = nc.Record(None, np.zeros(4))
    loss, slopes = nc.gradient(diagram, record, engine)
    assert (loss, *slopes) == (4.9140625, *expected)
    assert tuple([1, 1.5, 1.75, 1.875] @ nc.jacobian(diagram, record, engine)[0]) == expected


def test_fixed_point_learning():
    parameters = {"W": [[0.2, -0.5], [0.4, 0.3]], "b": nc.Parameter([0.5, -0.3], trainable=False)}
    net = nc.Discrete(
        lambda x, u, p: np.tanh(p.W @ x + p.b),
        lambda x, u: x[1],
        states=2,
        inputs=0,
        parameters=parameters,
    )
    record, expected = (
        nc.Record(None, [0.5]),
        [-0.1227051651, 0.0202764514, -0.4018825847, 0.0664092067],
    )
    np.testing.assert_allclose(nc.gradient(net, record, nc.FixedPoint())[1], expected, atol=1e-9)
    rows = nc.jacobian(net, record, nc.FixedPoint())
    np.testing.assert_allclose((-0.0960388641 - 0.5) * rows[0, 0], expected, atol=1e-9)
    with pytest.raises(nc.DivergenceError, match="did not come to rest"):
        nc.gradient(net.with_parameters([0, -3, 3, 0]), record, nc.FixedPoint())


@pytest.mark.parametrize("engine", EXACT_ENGINES, ids=str)
def test_jacobians_and_gradients_by_the_initial_state_too(engine):
    diagram, record = random_case(5, widest=4)
    diagram = diagram.with_initial_state(diagram.x0, trainable=True)
    numerical = central_differences(
        lambda at: diagram.with_parameters(at).simulate(record).y, diagram.parameters
    )
    assert relative(nc.jacobian(diagram, record, engine), np.moveaxis(numerical, 0, -1)) < 1e-7
    assert (
        relative(nc.gradient(diagram, record, engine)[1], numerical_gradient(diagram, record))
        < 1e-7
    )


@pytest.mark.parametrize("engine", [*EXACT_ENGINES, nc.TruncatedBPTT(3, 2)], ids=str)
@pytest.mark.parametrize("lengths", [[5, 30, 12], [8] * 11])
def test_several_records_add_up(engine, lengths):
    diagram, record = random_case(2, samples=60)
    records = [record[i : i + length] for i, length in enumerate(lengths)]
    expected = sum(nc.gradient(diagram, one, engine)[1] for one in records)
    assert relative(nc.gradient(diagram, records, engine)[1], expected) < 1e-12


def test_the_number_of_cores_does_not_change_a_bit():
    random = np.random.default_rng(0)
    records = [nc.Record(*random.normal(size=(2, 20_000 + i))) for i in range(9)]
    results = []
    for cores in (1, 3):
        with joblib.parallel_config(n_jobs=cores):
            results.append(nc.gradient(FIXTURES[3][0], records)[1])
    np.testing.assert_array_equal(*results)


@pytest.mark.parametrize("loss", [nc.Huber(0.1), "cross_entropy"])
def test_other_losses_and_output_weights(loss):
    net = nc.feedback(nc.MLP(2, 2, [3], output_activation="logistic"), nc.Delay(1, 2))
    record = nc.Record(*np.random.default_rng(0).random((2, 2, 20)))
    y, d = net.simulate(record).y, record.y
    size = abs(y - d)
    each = (
        -d * np.log(y) - (1 - d) * np.log(1 - y)
        if loss == "cross_entropy"
        else np.where(size < 0.1, size**2 / 2, 0.1 * size - 0.005)
    )

    def value(theta, engine=EXACT_ENGINES[0]):
        return nc.gradient(
            net.with_parameters(theta), record, engine, loss=loss, output_weights=[1, 3]
        )

    assert value(net.parameters)[0] == pytest.approx(each.sum(axis=1) @ [1, 3])
    for engine in EXACT_ENGINES:
        assert (
            relative(
                value(net.parameters, engine)[1],
                central_differences(lambda at: value(at)[0], net.parameters),
            )
            < 1e-7
        )


def test_checkpoints_give_the_same_gradient_in_little_memory():
    diagram = nc.configuration3(nc.MLP(1, 1, [32]), KNOWN)
    record = nc.Record(*np.random.default_rng(0).normal(size=(2, 500_000)))
    expected = nc.gradient(diagram, record, nc.RTRL())[1]
    nc.gradient(diagram, record[:10])
    tracemalloc.start()
    slopes = nc.gradient(diagram, record, nc.BPTT(megabytes=2))[1]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert relative(slopes, expected) < 1e-11
    assert peak < 5e6


def test_an_engine_says_which_weights_it_cannot_reach():
    diagram = nc.configuration2(N, ct.tf(1, [1, 0, 0], 1), M)
    for engine in (nc.StaticBackprop(), nc.TruncatedBPTT(2, 1)):
        with pytest.warns(
            UserWarning, match="no gradient to net.W1, net.b1, net.W2, net.b2, which"
        ):
            assert not nc.gradient(diagram, RECORD, engine)[1][:7].any()
    assert nc.TruncatedBPTT(3, 1).starved(diagram) == []


def test_a_plant_takes_its_derivatives_from_its_identifier():
    plant = nc.Surrogate(nc.Static(lambda u: u**2), nc.Gain(10))
    assert nc.gradient(nc.series(nc.Gain(3, trainable=True), plant), nc.Record([1], [0])) == (
        40.5,
        [90],
    )

import numpy as np
import pytest
from experiments import fit, record
from firmware import passes_self_test
from hypothesis import given
from hypothesis import strategies as st
from oracles import EXACT_ENGINES, numerical_gradient, relative
from scipy.signal import lfilter

import nncontrol as nc
import plants

IMPULSE = np.eye(1, 2000)[0]
NOISE = nc.Record(*np.random.default_rng(0).normal(size=(2, 2, 25)))
MEMORIES = [nc.TapLine(3), nc.Context(), nc.Gamma(2), nc.Laguerre(3), nc.GammaII(2)]
NETWORKS = [
    nc.Jordan(2, 2, 3, mu=0.5),
    nc.Elman(2, 2, 3, mu=0.5, slope=0.8),
    *(nc.TLFN(2, 2, memory, 3, hidden_memory=memory) for memory in MEMORIES),
    nc.FullyRecurrent(2, 2, 3, mask=np.tri(3)),
    nc.FullyRecurrent(2, 2, 3, ordered=True),
    nc.GRU(2, 2, 3),
    nc.LSTM(2, 2, 3),
    nc.TimeConstantNet(2, 2, 3, time_constants=2, shortest=1).discretize(1, 1, "euler"),
]


@pytest.mark.parametrize("mu", [0.1, 0.5, 1, 1.5])
def test_memories_are_their_transfer_functions(mu):
    a, n, u = 1 - mu, np.arange(2000), NOISE.u[0]
    stages = {
        nc.Gamma: [([0, mu], [1, -a])] * 4,
        nc.Laguerre: [([0, np.sqrt(1 - a * a)], [1, -a])] + [([-a, 1], [1, -a])] * 3,
        nc.GammaII: [([0, mu, -mu * a], [1, -2 * a, a * a + 0.25 * mu * mu])] * 4,
    }
    for kind, filters in stages.items():
        taps = [u]
        for stage in filters:
            taps.append(lfilter(*stage, taps[-1]))
        np.testing.assert_allclose(kind(4, mu)(u), taps, rtol=1e-9, atol=1e-9)
    for memory in (nc.Gamma(4, mu), nc.GammaII(4, mu)):
        last = memory(IMPULSE)[-1]
        assert (memory.depth, memory.resolution) == pytest.approx(
            (n @ last / last.sum(), 4 * last.sum() / (n @ last)), rel=1e-6
        )
    responses = nc.Laguerre(4, mu)(IMPULSE)[1:]
    np.testing.assert_allclose(responses @ responses.T, np.eye(4), atol=1e-9)
    np.testing.assert_allclose(nc.Context(mu)(IMPULSE), mu * a**n, atol=1e-12)
    taps = nc.Gamma(5, mu)(u)
    slopes = nc.jacobian(nc.Gamma(4, mu), nc.Record(u, taps[:5]))[..., 0]
    np.testing.assert_allclose(
        slopes, np.arange(5)[:, None] / mu * (taps[:5] - taps[1:]), rtol=1e-9, atol=1e-9
    )


@given(st.floats(0.01, 2.5), st.floats(0, 5))
def test_a_gamma_ii_memory_is_stable_wherever_training_can_take_it(mu, nu):
    if mu * (1 + nu) >= 2:
        with pytest.raises(ValueError, match="stable"):
            nc.GammaII(2, mu, nu)
    else:
        memory = nc.GammaII(2, mu, nu)
        assert abs(memory.with_parameters(memory.weights.upper).pole) < 1


@pytest.mark.parametrize("net", NETWORKS, ids=lambda net: net.name)
def test_every_network_differentiates_saves_and_exports(net, tmp_path):
    gradients = [nc.gradient(net, NOISE, engine)[1] for engine in EXACT_ENGINES]
    assert relative(gradients[0], numerical_gradient(net, NOISE)) < 1e-6
    assert max(relative(other, gradients[0]) for other in gradients) < 1e-10
    nc.save(net, tmp_path / "net.nnc")
    np.testing.assert_array_equal(nc.load(tmp_path / "net.nnc")(NOISE.u), net(NOISE.u))
    assert passes_self_test(nc.export_c(net, tmp_path))


def test_reductions():
    u = NOISE.u
    ordered = nc.FullyRecurrent(2, None, 2, ordered=True, mask=np.tri(2, k=-1))
    w, drive = ordered.weights["W"], ordered.weights["A"] @ u + ordered.weights["b"][:, None]
    np.testing.assert_allclose(
        ordered(u)[1], np.tanh(drive[1] + w[1, 0] * np.tanh(drive[0])), atol=1e-12
    )
    elman, mlp = nc.Elman(2, 1, 3), nc.MLP(2, 1, 3)
    same = {
        "hidden.W": np.pad(mlp.weights["W1"], [(0, 0), (0, 3)]),
        "hidden.b": mlp.weights["b1"],
        "readout.W1": mlp.weights["W2"],
    }
    np.testing.assert_allclose(elman.with_weights(same)(u), mlp(u), atol=1e-12)
    focused, distributed = (
        nc.TLFN(2, 1, nc.Gamma(2), hidden_memory=memory) for memory in (None, nc.Gamma(0))
    )
    np.testing.assert_allclose(focused(u), distributed(u), atol=1e-12)


def test_gated_cells_follow_their_equations():
    def sigmoid(v):
        return 1 / (1 + np.exp(-v))

    gru, lstm, h, g, c = (
        nc.GRU(2, None, 3),
        nc.LSTM(2, None, 3),
        np.zeros(3),
        np.zeros(3),
        np.zeros(3),
    )
    for u in NOISE.u.T:
        p = gru.weights
        (a, b, d), (e, f, i) = np.split(p["A"] @ u + p["b"], 3), np.split(p["W"] @ h + p["c"], 3)
        h = (1 - sigmoid(b + f)) * np.tanh(d + sigmoid(a + e) * i) + sigmoid(b + f) * h
        a, b, d, e = np.split(lstm.weights["A"] @ u + lstm.weights["W"] @ g + lstm.weights["b"], 4)
        c = sigmoid(b) * c + sigmoid(a) * np.tanh(d)
        g = sigmoid(e) * np.tanh(c)
    np.testing.assert_allclose([gru(NOISE.u)[:, -1], lstm(NOISE.u)[:, -1]], [h, g], atol=1e-12)


@pytest.mark.parametrize(
    "net",
    [
        nc.Elman(1, 1, 4),
        nc.GRU(1, 1, 3),
        nc.TLFN(1, 1, nc.Gamma(2), 3, hidden_memory=nc.Context()),
        nc.TimeConstantNet(1, 1, 3, time_constants=0.2, shortest=0.05),
    ],
    ids=lambda net: net.name,
)
def test_a_network_is_a_structure_for_identify(net):
    assert fit(nc.identify(record(), net, effort=0.2).model, record(seed=1)) > 90


def test_the_continuous_adjoint():
    net, gaps = nc.TimeConstantNet(1, 1, 3, time_constants=[1, 2, 3]), []
    for h in (0.1, 0.05):
        t = np.arange(0, 5, h)
        data = nc.Record(np.sin(t), np.cos(t), h)
        adjoint = nc.gradient(net, data, nc.ContinuousAdjoint(1))[1]
        assert relative(adjoint, numerical_gradient(net.discretize(h, 2), data)) < 1e-6
        gaps.append(relative(nc.gradient(net.discretize(h, 1, "euler"), data)[1], adjoint))
    assert gaps[0] / gaps[1] == pytest.approx(2, abs=0.1)
    trained = nc.train(net, data, nc.ContinuousAdjoint(1), iterations=50)
    assert trained.loss < 0.01 * trained.losses[0]
    with pytest.raises(ValueError, match="needs a continuous diagram"):
        nc.gradient(nc.GRU(1, 1), data, nc.ContinuousAdjoint())


def test_mackey_glass():
    assert plants.mackey_glass(18, discard=0)[17] == pytest.approx(1.32705421468, abs=1e-9)
    series = plants.mackey_glass(2000)
    assert (series.mean(), series.std()) == pytest.approx((0.93, 0.226), abs=0.01)


def test_equilibria_exponents_and_basins():
    found = nc.equilibria(plant := plants.second_order().diagram, box=(-1, 3))
    np.testing.assert_allclose(found.y[:, 0], [0, 0.5, 2], atol=1e-9)
    assert found.stable.tolist() == [True, False, True]
    assert abs(found.eigenvalues[1]).max() == pytest.approx(4 / 3)
    regions = nc.basins(plant, np.outer([-0.2, 0.45, 0.55, 1, 3], [1, 1]), 200)
    assert regions.labels.tolist() == [0, 0, 1, 1, 1]
    logistic_map = nc.Discrete(lambda x, u: 4 * x * (1 - x), states=1, x0=0.3)
    chaos = nc.lyapunov(logistic_map, 20_000)
    assert chaos.exponents == pytest.approx(np.log(2), abs=1e-3)
    assert nc.basins(nc.Discrete(lambda x, u: -x, states=1), [[1]], 100).labels == [-1]
    for result in (found, regions, chaos):
        assert result.plot().axes[0].has_data()
        assert repr(result)


def test_saturation_and_the_fading_of_gradients():
    pegged = nc.unit_saturation(
        nc.Static(lambda u: np.tanh(u * [1, 0.1])), nc.Record([0, 1, 2, 30])
    )
    assert pegged.units.tolist() == [0.5, 0.25]
    decay = nc.gradient_decay(
        nc.Discrete(lambda x, u: 0.5 * x + u, states=1), nc.Record(np.ones(50)), 20
    )
    np.testing.assert_allclose(decay.sizes, 0.5 ** np.arange(20))
    assert "in 7 samples" in repr(decay)
    assert pegged.plot().axes[0].has_data()
    assert decay.plot().axes[0].has_data()

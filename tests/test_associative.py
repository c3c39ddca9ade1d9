from itertools import combinations, product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.integrate import quad
from scipy.optimize import brentq

import nncontrol as nc
import plants
from nncontrol.associative.k_nodes import pulse_density

CORNERS = np.array(list(product([-1.0, 1.0], repeat=8)))
PATTERNS = np.array(
    [np.isin(range(20), on) for on in ([0, 4, 8, 13, 17], [2, 3, 7, 11, 18], [1, 6, 12, 15, 19])]
)


def symmetric(seed, n=8):
    values = np.random.default_rng(seed).normal(size=(n + 1, n))
    return np.triu(values[:n], 1) + np.triu(values[:n], 1).T, values[n]


def run(net, samples, x0, dt=None, u=0.0):
    inputs = (
        np.broadcast_to(np.reshape(u, (-1, 1)), (net.ninputs, samples)) if net.ninputs else None
    )
    return net.simulate(nc.Record(inputs, np.zeros(samples), dt or net.dt or 1), x0=x0)


@given(st.integers(0, 1000))
def test_relaxation_from_every_corner(seed):
    w, b = symmetric(seed)
    net = nc.Hopfield(w, b)
    result = net.recall(CORNERS, seed=seed)
    assert set(result.status) == {"fixed"}
    assert (result.state * (result.state @ w + b) > 0).all()
    assert np.diff(result.energies).max() < 1e-12
    np.testing.assert_allclose(
        result.energies[:, [0, -1]].T, [net.energy(CORNERS), net.energy(result.state)]
    )
    together = net.recall(CORNERS, synchronous=True)
    once = np.sign(together.state @ w + b)
    np.testing.assert_array_equal(np.sign(once @ w + b), together.state)
    np.testing.assert_array_equal(
        together.status, np.where((once == together.state).all(axis=1), "fixed", "cycle")
    )


@pytest.mark.parametrize("largest", [3, 30_000, 10**9])
@pytest.mark.parametrize("quantum", [1, 0.1, None])
def test_recall_is_the_plain_loop_whatever_the_weights(largest, quantum):
    random = np.random.default_rng(0)
    w = random.integers(-largest, largest + 1, (8, 8)) * (quantum or random.random((8, 8)))
    w, b = w + w.T, random.integers(-2, 3, 8) * (quantum or 1)
    w[0, 1] = w[1, 0] = quantum or 1
    np.fill_diagonal(w, abs(w.diagonal()))
    net, y = nc.Hopfield(w, b), CORNERS.copy()
    for i in [*range(8)] * 50:
        y[y[:, i] * (y @ w[i] + b[i]) < -1e-9 * (abs(w[i]).sum() + abs(b[i])), i] *= -1
    result = net.recall(CORNERS)
    np.testing.assert_array_equal(result.state, y)
    np.testing.assert_allclose(result.energies[:, -1], net.energy(y))


def test_recall_follows_new_weights():
    net = nc.Hopfield(np.zeros((2, 2)), 1)
    assert net.recall([1, -1]).state.tolist() == [1, 1]
    assert net.with_weights({"b": -1}).recall([1, -1]).state.tolist() == [-1, -1]


def test_cycles_limits_and_ties():
    assert nc.Hopfield([[0, -1], [-1, 0]]).recall([1, 1], synchronous=True).status == "cycle"
    chase = nc.Hopfield([[0, 1], [-1, 0]]).recall([1, 1])
    assert (chase.status, chase.energies) == ("limit", None)
    tied = nc.Hopfield([[0, 0.1, 0.2, -0.3], *[[0] * 4] * 3])
    assert all(tied.recall([-1, 1, 1, 1], synchronous=mode).sweeps == 0 for mode in (False, True))


def test_results_keep_the_patterns_shape_and_values_and_say_what_they_are():
    pictures = plants.glyphs() > 0
    net, cue = nc.store(pictures), 1.0 * pictures[5]
    cue[3:5, :3] = np.nan
    result = net.recall(cue)
    np.testing.assert_array_equal(result.state, pictures[5])
    assert "stored state (nearest pattern 5)" in repr(result)
    assert net.recall(~pictures[2]).kind == "reversed"
    random = np.random.default_rng(0).choice([-1, 1], (3, 500))
    mixture = nc.store(random, "outer_product").recall(np.sign(random.sum(axis=0)))
    assert (mixture.kind, mixture.sweeps) == ("spurious", 0)
    np.testing.assert_allclose(mixture.overlaps, 0.5, atol=0.12)


def test_storkeys_rule_by_explicit_loops():
    patterns, w = CORNERS[[3, 77, 200]], np.zeros((8, 8))
    for x in patterns:
        h = np.array(
            [
                [sum(w[i, k] * x[k] for k in range(8) if k not in (i, j)) for j in range(8)]
                for i in range(8)
            ]
        )
        w = w + [
            [(i != j) * (x[i] * x[j] - x[i] * h[j, i] - h[i, j] * x[j]) / 8 for j in range(8)]
            for i in range(8)
        ]
    np.testing.assert_allclose(nc.store(patterns, "storkey").weights["W"], w, atol=1e-14)


def test_capacity():
    found = nc.capacity(100, [10, 20, 30, 50], trials=30)
    # Overloaded, Storkey's rule recalls under a tenth of its oldest patterns and half of its newest.
    recalled = [[0.94, 0.26, 0.01, 0], [1, 0.99, 0.89, 0.23], [1, 1, 1, 0.55]]
    stable = [[0.97, 0.44, 0.06, 0], [1, 1, 0.99, 0.61], [1, 1, 1, 1]]
    np.testing.assert_allclose(
        [list(found.recalled.values()), list(found.stable.values())], [recalled, stable], atol=0.08
    )
    overlaps = []
    for load in (100, 200):
        patterns = np.random.default_rng(0).choice([-1, 1], (load, 1000))
        overlaps.append(
            np.diag(nc.store(patterns, "outer_product").recall(patterns).overlaps).mean()
        )
    assert overlaps[1] < 0.5 < 0.99 < overlaps[0]


@given(st.integers(0, 1000))
def test_restarts_find_the_minimum_that_enumeration_does(seed):
    q, c = np.split(np.random.default_rng(seed).normal(size=(9, 8)), [8])
    x = np.where(CORNERS > 0, 3, 1)
    best = np.sum(x * (x @ q / 2 + c), axis=1).min()
    assert nc.minimize_quadratic(q, c, values=(1, 3), restarts=500).cost == pytest.approx(best)


def test_the_continuous_network():
    net = nc.ContinuousHopfield(*symmetric(0, 10))
    assert np.diff(net.energy(run(net, 2000, 0.1, 0.1).x.T)).max() < 1e-10
    integral = quad(lambda v: np.arctanh(v) / 2, 0, 0.9)[0]
    assert nc.ContinuousHopfield([[0]]).energy([np.arctanh(0.9) / 2]) == pytest.approx(integral)
    np.testing.assert_allclose(
        run(nc.ContinuousHopfield(np.full((4, 4), 0.25)), 400, 0.1, 0.1).y[:, -1],
        0.957504,
        atol=1e-6,
    )


def test_the_box_descends():
    w = symmetric(1)[0]
    box = nc.BrainStateInABox(w, 1.9 / -np.linalg.eigvalsh(w)[0])
    assert np.diff(box.energy(run(box, 100, 0.01 * np.arange(8)).y.T)).max() < 1e-12
    assert not box.settle(np.zeros(8))[1]


def test_the_additive_models_reductions():
    (w, b), x0 = symmetric(2), CORNERS[77]
    for additive, other in [
        (nc.Additive(w, b, function=np.sign, step=1), nc.Hopfield(w, b)),
        (
            nc.Additive(np.eye(8) + 0.1 * w, function=lambda v: np.clip(v, -1, 1), step=1),
            nc.BrainStateInABox(w, 0.1),
        ),
    ]:
        np.testing.assert_allclose(run(additive, 20, x0).y, run(other, 20, x0).y, atol=1e-12)
    linear = nc.Additive(0.1 * w, decay=0.4, function=lambda v: v, step=1)
    np.testing.assert_allclose(
        run(linear, 9, x0).y[:, 5],
        np.linalg.matrix_power(0.6 * np.eye(8) + 0.1 * w, 5) @ x0,
        atol=1e-12,
    )
    chain = nc.Additive(0.3 * np.eye(3, k=-1), decay=0.3, function=lambda v: v, step=1)
    np.testing.assert_allclose(chain(np.outer([0.3, 0, 0], b)), nc.Gamma(3, 0.3)(b)[1:], atol=1e-12)
    mlp, layers = nc.MLP(2, 1, 3, output_activation="tanh"), np.zeros((6, 6))
    layers[2:5, :2], layers[5:, 2:5] = mlp.weights["W1"], mlp.weights["W2"]
    unrolled = nc.Additive(layers, np.r_[0, 0, mlp.weights["b1"], 0], step=1)
    assert run(unrolled, 9, 0, u=np.r_[b[:2], 0, 0, 0, 0]).y[5, 3] == pytest.approx(
        mlp(b[:2])[0], abs=1e-12
    )
    outputs = run(nc.Additive(w, b).discretize(0.05), 50, x0, u=b[::-1]).y
    activations = run(
        nc.Additive(w, b, activation_form=True).discretize(0.05), 50, w @ x0 + b, u=w @ b[::-1]
    ).y
    np.testing.assert_allclose(activations, w @ outputs + b[:, None], atol=1e-9)


def test_k0_and_ki():
    np.testing.assert_allclose(
        pulse_density(np.array([0, 1, -1, -3, 1e3])), [0, 1.454137, -0.673817, -1, 5], atol=1e-6
    )
    t = 0.25e-3 * np.arange(200)
    np.testing.assert_allclose(
        nc.K0()(np.ones(200)),
        1 - (720 * np.exp(-220 * t) - 220 * np.exp(-720 * t)) / 500,
        atol=2e-6,
    )
    impulse = 220 * 720 * (np.exp(-220 * t) - np.exp(-720 * t)) / 500
    np.testing.assert_allclose(nc.K0(form="filter")(t == 0) / 0.25e-3, impulse, atol=1e-9)
    for weight, start, end in [
        (0.9, (0.1, 0), (0, 0)),
        (0.9, (3, 3), (4.5, 4.5)),
        (-1.2, (0.1, 0), (1.15297, -2.11065)),
    ]:
        np.testing.assert_allclose(
            run(nc.KI(weight), 8000, [*start, 0, 0]).y[:, -1], end, atol=1e-4
        )


@pytest.mark.parametrize(
    ("form", "dt", "expected"),
    [
        ("rk4", 25e-5, 5.578),
        ("rk4", 1e-3, 5.580),
        ("filter", 1e-3, 5.212),
        ("filter", 25e-5, 5.553),
    ],
)
def test_the_hopf_point(form, dt, expected):
    def growth(gain):
        return abs(nc.linearize(nc.KII(1, gain, form=form, dt=dt), x=0, u=0).poles()).max() - 1

    assert brentq(growth, 4, 7, xtol=1e-5) == pytest.approx(expected, abs=1e-3)


def test_an_input_sets_kii_oscillating():
    swings = [np.ptp(run(nc.KII(), 60_000, 0, u=u).y[0, -400:]) for u in (0.13, 0.16, 1, 5, 5.5)]
    assert [swing > 0.01 for swing in swings] == [False, True, True, True, False]
    assert swings[2] == pytest.approx(2.762, rel=0.01)


def test_the_kii_network_completes_patterns():
    net = nc.KIINetwork(20, PATTERNS)
    assert net.growth_at_rest == pytest.approx(-14.23, rel=0.02)
    for pattern in PATTERNS:
        for cued in combinations(np.flatnonzero(pattern), 3):
            np.testing.assert_array_equal(net.recall(np.isin(range(20), cued)), pattern)
    assert net.amplitudes(np.arange(20) < 3).max() < 0.01
    assert (
        nc.KIINetwork(20, PATTERNS, high=0.1).amplitudes(np.isin(range(20), [0, 4, 8])).max() < 0.01
    )


def test_kiii_needs_its_delays_to_be_chaotic():
    cut = nc.KIII(dt=5e-4).with_weights({f"delay{i}": 0 for i in range(1, 5)})
    assert nc.lyapunov(cut, 20, discard=2, number=1).exponents < 1


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: nc.store([[1, 0, -1]]), "two values"),
        (lambda: nc.store(plants.glyphs()).recall(np.ones(63)), r"give \(8, 8\)"),
        (lambda: nc.store([1, -1]).recall([1, 0.3]), "threshold it"),
        (lambda: nc.Hopfield([[0, 1], [2, 0]]).energy([1, 1]), "only symmetric"),
        (lambda: nc.BrainStateInABox(-np.eye(2), 3), "too long a step"),
        (lambda: nc.Additive(np.eye(2), step=2.5), "too long"),
        (lambda: nc.KII(dt=0.005), "too long"),
        (lambda: nc.KIINetwork(20, PATTERNS, high=15), "oscillates without a cue"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(ValueError, match=message):
        call()

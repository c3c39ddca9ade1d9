"""Records taken under feedback, and the likelihood that makes them usable."""

import control as ct
import numpy as np
import pytest
from field_plants import (
    coloured,
    heat_exchanger,
    historian,
    looped,
    pi,
    response,
    sampled,
    two_masses,
)
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import linalg, signal

import nncontrol as nc
from nncontrol.identification.whitening import innovations
from nncontrol.models.arma import polynomial, ratios_of


@settings(max_examples=30)
@given(st.integers(1, 4), st.integers(0, 99), st.sampled_from([0, 0.3, 0.9]))
def test_the_likelihood_is_that_of_the_dense_covariance_whatever_is_missing(order, seed, missing):
    random = np.random.default_rng(seed)
    ratios, errors = random.uniform(-0.8, 0.8, (2, order)), random.normal(size=60)
    errors[1:][random.random(59) < missing] = np.nan
    impulse = signal.lfilter(polynomial(ratios[1]), polynomial(ratios[0]), np.eye(1, 20_000)[0])
    covariance = linalg.toeplitz([impulse[k:] @ impulse[: len(impulse) - k] for k in range(60)])
    seen = np.isfinite(errors)
    covariance, known = covariance[np.ix_(seen, seen)], errors[seen]
    expected = (
        known @ np.linalg.solve(covariance, known) * np.linalg.det(covariance) ** (1 / len(known))
    )
    assert np.square(innovations(errors, ratios, np.array([[0, 60]]))).sum() == pytest.approx(
        expected, rel=1e-6
    )


@given(st.lists(st.floats(-2, 2), min_size=1, max_size=4))
def test_any_log_area_ratios_give_a_stable_polynomial_and_come_back(ratios):
    coefficients = polynomial(np.array(ratios))[: len(ratios) + 1]
    assert np.abs(np.roots(coefficients)).max(initial=0) < 1
    np.testing.assert_allclose(ratios_of(coefficients), ratios, atol=1e-6)


def proportional(seed):
    random, set_point = np.random.default_rng(seed), nc.random_steps(4000, (-0.6, 0.6), seed=seed)
    outside = coloured(random, 4000, 0.95, 0.1)
    return nc.Record(*looped(([0, 0.2], [1, -0.8]), lambda k, y: 2 * (set_point[k] - y), outside))


def gain_of(model):
    return model.summary()["gain"].iloc[0]


@pytest.mark.parametrize("seed", range(3))
def test_feedback_is_noticed_and_does_not_bias_the_gain(seed):
    result = nc.identify(proportional(seed))
    assert result.feedback == ["u"]
    assert "under feedback" in repr(result)
    assert gain_of(result.model) == pytest.approx(1, abs=0.15)


def test_the_free_run_error_is_biased_there_and_says_so():
    result = nc.identify(proportional(0), nc.ProcessModel(lags=1), criterion="simulation")
    assert abs(gain_of(result.model) - 1) > 0.4
    assert not result.verdict


@pytest.mark.parametrize(
    "structure",
    [
        nc.LinearStateSpace(1),
        nc.Hammerstein(1, 2),
        nc.Discrete(lambda x, u, p: p.a * x + p.b * u, states=1, parameters={"a": 0.5, "b": 0.5}),
    ],
    ids=["linear", "neural", "grey"],
)
def test_every_kind_of_structure_is_unbiased_under_feedback(structure):
    model = nc.identify(proportional(1), structure, effort=0.1).model
    assert model.criterion == "prediction"
    assert gain_of(model) == pytest.approx(1, abs=0.15)


@pytest.mark.parametrize("seed", range(2))
def test_a_historians_log_gives_a_better_loop_than_the_one_that_ran(seed):
    result = nc.identify(historian(seed))
    assert result.feedback == ["steam"]
    assert gain_of(result.model) == pytest.approx(0.8, rel=0.4)
    assert result.verdict.doubts
    controller = nc.design_controller(
        result.model, ct.tf(1, [150, 1]), (20, 80), manipulated=["steam"]
    )
    controller.reset(u=50, y=80)
    random, set_point = np.random.default_rng(9), np.repeat([0, 3, -2, 1.0], 500)
    outside, drift = coloured(random, 2000, 0.8, 0.04), coloured(random, 2000, 0.998, 0.19)

    def ours(k, y):
        return controller.step(80 + set_point[k], 80 + y, measured=[30])[0] - 50

    errors = [
        looped(heat_exchanger(), law, outside, drift)[1] - set_point
        for law in (ours, pi(1.5, 60, set_point))
    ]
    assert np.std(errors[0]) < np.std(errors[1])


@pytest.mark.parametrize("seed", range(3))
def test_a_loop_that_was_never_excited_is_not_fitted_backward_in_silence(seed):
    random = np.random.default_rng(seed)
    outside, load = coloured(random, 2000, 0.5, 0.05), coloured(random, 2000, 0.99, 0.1)
    result = nc.identify(
        nc.Record(*looped(sampled([1], [20, 1]), pi(2, 20, np.zeros(2000)), outside, load))
    )
    assert result.feedback == ["u"]
    assert not result.verdict
    assert "set-point steps" in str(result.verdict)


@pytest.mark.parametrize("seed", range(2))
def test_an_on_off_thermostat_is_feedback(seed):
    random, state = np.random.default_rng(seed), [0.0]

    def relay(k, y):
        state[0] = state[0] if abs(y - 5) < 0.5 else 10.0 * (y < 5)
        return state[0]

    b, a = sampled([1], [40, 1])
    outside, load = random.normal(0, 0.02, 2000), coloured(random, 2000, 0.99, 0.2)
    result = nc.identify(nc.Record(*looped((np.pad(b, (3, 0)), a), relay, outside, load)))
    assert gain_of(result.model) == pytest.approx(1, abs=0.25)
    assert result.feedback == ["u"]


@pytest.mark.parametrize(
    "make",
    [nc.prbs, nc.random_steps, lambda n, seed: nc.multisine(n, band=(0.001, 0.1), seed=seed)],
)
@pytest.mark.parametrize("seed", range(2))
def test_a_planned_input_is_not_taken_for_feedback(make, seed):
    random, u = np.random.default_rng(seed), make(800, seed=seed)
    y = response(np.tanh(2 * u), 1, [8], 2) + coloured(random, 800, 0.95, 0.01)
    assert not nc.identify(nc.Record(u, y), nc.ProcessModel(lags=1)).feedback


@pytest.mark.parametrize("seed", range(2))
def test_a_pendulum_is_found_to_be_unstable(seed):
    random, set_point = (
        np.random.default_rng(seed),
        nc.random_steps(2000, (-0.1, 0.1), hold=(50, 200), seed=seed),
    )
    last = [0.0]

    def law(k, y):
        rate, last[0] = 50 * (y - last[0]), y
        return 25 * (set_point[k] - y) - 6 * rate

    u, y = looped(
        sampled([1], [1, 0, -9], 0.02),
        law,
        random.normal(0, 0.001, 2000),
        coloured(random, 2000, 0.9, 0.01),
    )
    result = nc.identify(nc.Record(u, y, 0.02), effort=0.3)
    assert "unstable" in repr(result)
    found = result.model.frequency_response([0.3, 1]).response[0, 0]
    np.testing.assert_allclose(
        found,
        ct.tf(1, [1, 0, -9]).sample(0.02)(np.exp(0.04j * np.pi * np.array([0.3, 1]))),
        rtol=0.1,
    )


@pytest.mark.parametrize("encoder", [1, 2])
def test_a_resonance_that_carries_little_of_the_variance(encoder):
    logged = two_masses(0)
    model = nc.identify(nc.Record(logged[0], logged[encoder], 1e-3), effort=0.1).model
    found = model.frequency_response(np.arange(28, 45, 0.25))
    assert found.frequencies[np.abs(found.response[0, 0]).argmax()] == pytest.approx(35, abs=0.75)

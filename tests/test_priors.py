"""Priors on parameters give the posterior mean of a linear-Gaussian problem."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import nncontrol as nc

MEAN, DEVIATION, SIGMA = np.array([2.0, -1.0, 0.0]), np.array([0.05, 0.1, np.inf]), 0.5


def regression(mean=MEAN, deviation=DEVIATION):
    weights = nc.Parameter([1.0, 0.0, 0.5], scale=[0.8, 1, 1.5], prior=(mean, deviation))
    return nc.Static(lambda u, p: p.w @ u, inputs=3, parameters={"w": weights})


def measured(seed, samples=60, unit=1.0):
    random = np.random.default_rng(seed)
    u = random.normal(size=(3, samples))
    return nc.Record(unit * u, unit * ([2.3, -1.4, 0.7] @ u + SIGMA * random.normal(size=samples)))


def posterior(record, noise=None, mean=MEAN, deviation=DEVIATION):
    u, y = record.u, record.y[0]
    noise = noise or np.linalg.lstsq(u.T, y)[1].item() / (len(y) - 3)
    precision = u @ u.T / noise + np.diag(deviation**-2)
    found = np.linalg.solve(precision, u @ y / noise + mean / deviation**2)
    return found, np.sqrt(np.diag(np.linalg.inv(precision)))


@pytest.mark.parametrize(
    ("engine", "optimizer", "iterations", "tolerance"),
    [
        (None, nc.LevenbergMarquardt(), 50, 1e-6),
        (None, nc.LBFGS(), 50, 1e-6),
        (None, nc.Adam(0.05), 400, 1e-4),
        (None, nc.GradientDescent(0.1), 800, 1e-4),
        (None, nc.GradientDescent(0.03, "linear", window=1), 200, 5e-3),
        (nc.BPTT(), nc.GradientDescent(0.2, "linear", window=20), 200, 5e-3),
        (None, nc.ExtendedKalman(1e6), 1, 1e-5),
        (None, nc.ExtendedKalman(1e6, noise=0.01), 7, 1e-5),
    ],
    ids=str,
)
@pytest.mark.parametrize(("seed", "unit"), [(0, 1.0), (1, 1e3)])
def test_train_finds_the_posterior_mean(engine, optimizer, iterations, tolerance, seed, unit):
    record = measured(seed, unit=unit)
    fit = nc.train(regression(), record, engine, optimizer, iterations=iterations)
    np.testing.assert_allclose(fit.model.parameters, posterior(record)[0], atol=tolerance)
    assert abs(fit.model.parameters - np.linalg.lstsq(record.u.T, record.y[0])[0])[0] > 0.05


@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.floats(-5, 5), st.floats(1e-3, 10), st.floats(1e-2, 10), st.integers(3, 9))
def test_a_given_noise_serves_any_number_of_samples(mean, deviation, noise, samples):
    prior, record = (np.full(3, mean), np.full(3, deviation)), measured(samples, samples, 30)
    fit = nc.train(regression(*prior), record, noise=noise)
    np.testing.assert_allclose(fit.model.parameters, posterior(record, noise, *prior)[0], atol=1e-4)


def test_priors_settle_what_a_record_without_noise_leaves_open():
    parameters = {"a": nc.Parameter(0.0, prior=(1, 1)), "b": nc.Parameter(0.0, prior=(1, 2))}
    both = nc.Static(lambda u, p: (p.a + p.b) * u, parameters=parameters)
    u = np.sin(np.arange(50))
    found = nc.train(both, nc.Record(u, 7 * u)).model.parameters
    np.testing.assert_allclose(found, [2, 5], atol=1e-3)


def last_weights(optimizer, record, deviation=DEVIATION):
    learner = nc.Learner(regression(MEAN, deviation), nc.RTRL(), optimizer)
    return learner(np.vstack([record.u, record.y])[:, [*range(len(record)), 0]])[-3:, -1]


def test_a_kalman_learner_starts_from_the_prior():
    found = last_weights(nc.ExtendedKalman(1e7, SIGMA**2), measured(0))
    np.testing.assert_allclose(found, posterior(measured(0), SIGMA**2)[0], atol=1e-5)


@pytest.mark.parametrize("optimizer", [nc.GradientDescent(0.02), nc.Adam(0.04)], ids=str)
def test_a_descending_learner_follows_the_posterior_mean(optimizer):
    records = [measured(seed, 400) for seed in range(20)]
    narrow = np.array([0.02, 0.1, np.inf])
    miss, without = (
        np.mean(
            [
                last_weights(optimizer, x, own) - posterior(x, None, MEAN, narrow)[0]
                for x in records
            ],
            0,
        )
        for own in (narrow, np.inf)
    )
    # A constant rate keeps the weights moving, which the learner takes for more noise.
    assert (abs(miss[:2]) < abs(without[:2]) / 3).all()


@pytest.mark.parametrize("seed", [0, 1])
def test_identify_weighs_the_prior_of_a_grey_box(seed):
    record = measured(seed, 200)
    result = nc.identify(record, nc.GreyBox(regression(), None), progress=False)
    values, errors = np.array(list(result.estimates.values())).T
    mean, deviation = posterior(record)
    assert (abs(values - mean) < 0.7 * deviation).all()
    np.testing.assert_allclose(errors, deviation, rtol=0.3)


def test_a_prior_is_saved_and_goes_with_its_elements(tmp_path):
    nc.save(regression(), tmp_path / "model.json")
    np.testing.assert_array_equal(nc.load(tmp_path / "model.json").weights.prior, [MEAN, DEVIATION])
    means = np.arange(6.0).reshape(3, 2)
    tall = nc.Parameter(means, trainable=means != 2, prior=(means, 1))
    block = nc.Static(lambda u, p: p.a * p.w @ u, inputs=2, parameters={"a": 1.0, "w": tall})
    assert block.weights.prior[0].tolist() == [0, 0, 1, 3, 4, 5]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: nc.Parameter(1, prior=0.1), "a pair"),
        (lambda: nc.Parameter(1, prior=(1, 0)), "trainable=False"),
        (lambda: nc.Parameter(1, prior=(np.nan, 1)), "the prior's mean"),
        (lambda: nc.Parameter(1, prior=([1, 2], 1)), "has shape"),
        (lambda: nc.train(regression(), measured(0, 3)), "give its variance as noise="),
    ],
)
def test_mistakes(call, message):
    with pytest.raises(ValueError, match=message):
        call()

"""What a user calls a parameter changes nothing."""

from functools import cache

import numpy as np
import pytest

import nncontrol as nc


@cache
def noisy_lag():
    u = nc.random_steps(300, (-1, 1), hold=(2, 10))
    y = nc.Discrete(lambda x, u: 0.8 * x + 0.5 * u, states=1)(u)
    return nc.Record(u, y + np.random.default_rng(0).normal(size=300))


def lag(gain, pole="pole", **others):
    guesses = {gain: 0.05, pole: nc.Parameter(0.5, 0, 1), **others}
    return nc.Discrete(lambda x, u, p: p[pole] * x + p[gain] * u, states=1, parameters=guesses)


@cache
def fitted(name):
    return nc.identify(noisy_lag(), nc.GreyBox(lag(name), None), effort=0.1)


@pytest.mark.parametrize("name", ["magnet", "net.flow", "a,b", "correction_net.k", "input_spread"])
def test_a_physical_parameter_is_estimated_alike_under_any_name(name):
    plain, named = fitted("gain"), fitted(name)
    assert named.estimates[name] == plain.estimates["gain"]
    assert abs(named.estimates[name][0] - 0.5) < 3 * named.estimates[name][1] < 0.3
    assert named.notes == plain.notes
    np.testing.assert_array_equal(named.model(np.ones(9)), plain.model(np.ones(9)))
    assert not named.model.standardised
    assert named.model.baseline.standardised


def test_the_names_of_a_black_box_do_not_make_an_integrator():
    diagram = lag("A0", "pace", K=nc.Parameter(1, trainable=False))
    assert nc.identify(noisy_lag(), diagram, effort=0.1).model.domain.drift_span is None


def test_a_physical_matrix_is_estimated_and_a_network_is_not():
    matrix = np.array([[0.7, 0.2], [-0.3, 0.5]])
    u = np.random.default_rng(0).normal(size=(2, 200))
    y = nc.Discrete(lambda x, u: matrix @ x + u, states=2, inputs=2)(u)
    box = nc.Discrete(
        lambda x, u, p: p.W @ x + u + 1e-6 * p.friction(x[0]),
        states=2,
        inputs=2,
        parameters={"W": 0.5 * np.eye(2), "friction": nc.MLP(1, 1, 1)},
    )
    estimates = nc.identify(nc.Record(u, y), box, effort=0.1).estimates
    assert list(estimates) == ["W[0, 0]", "W[0, 1]", "W[1, 0]", "W[1, 1]"]
    np.testing.assert_allclose([x for x, _ in estimates.values()], matrix.ravel(), atol=1e-4)


def test_a_network_stays_one_however_it_is_wired():
    net = nc.MLP(1, 1, 2, name="valve")
    inside = nc.Static(lambda u, p: p.k * p.f(u), parameters={"k": 2.0, "f": net.frozen("W1")})
    decay = nc.series(inside, nc.Gain(1, trainable=True, name="net")).weights.decay
    assert decay.tolist() == [0, *[1] * 5, 0]
    with pytest.raises(ValueError, match="decay must be zero or positive"):
        nc.Parameter(1, decay=-1)


@pytest.mark.parametrize("name", ["values", "items", "keys", "get", "copy"])
def test_a_parameter_may_bear_the_name_of_a_dictionarys_method(name, tmp_path):
    def update(x, u, p):
        return 0.8 * x + getattr(p, name) * p.net(u)

    parameters = {name: 0.05, "net": nc.Gain(2)}
    start, u = nc.Discrete(update, states=1, parameters=parameters), noisy_lag().u
    record = nc.Record(u, nc.Discrete(lambda x, u: 0.8 * x + 0.5 * u, states=1)(u))
    nc.save(nc.train(start, record).model, tmp_path / "model.nnc")
    assert nc.load(tmp_path / "model.nnc").weights[name] == pytest.approx(0.25)

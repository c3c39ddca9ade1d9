"""A user's own loss or engine, as a plain class."""

import control as ct
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from oracles import EXACT_ENGINES, relative

import nncontrol as nc

NORMAL = nc.Record(np.ones(4000), np.random.default_rng(0).normal(size=4000))


class Quantile(nc.Loss):
    def __init__(self, level):
        self.level = level

    def value(self, y, target):
        return np.maximum(self.level * (target - y), (self.level - 1) * (target - y))


class Cauchy(nc.Huber):
    def value(self, y, target):
        return np.log1p(((y - target) / self.threshold) ** 2)


class Poisson(nc.Loss):
    """y is the logarithm of the rate, so the loss is neither least at the target nor positive."""

    def value(self, y, target):
        return np.exp(y) - target * y


@pytest.mark.parametrize(
    "optimizer",
    [None, nc.LBFGS(), nc.Adam(0.05), nc.Adam(window=10), nc.ExtendedKalman()],
    ids=lambda x: type(x).__name__,
)
def test_every_optimizer_finds_a_quantile_and_a_rate(optimizer):
    start, iterations = nc.Gain(0, trainable=True), 20 if optimizer and optimizer.online else 200

    def trained(record, loss):
        return nc.train(start, record, None, optimizer, loss=loss, iterations=iterations).model(1)

    for level in (0.9, 0.3):
        assert trained(NORMAL, Quantile(level)) == pytest.approx(
            np.quantile(NORMAL.y, level), abs=0.02
        )
    counts = np.random.default_rng(0).poisson(3, 4000)
    rate = np.exp(trained(nc.Record(NORMAL.u, counts), Poisson()))
    assert rate == pytest.approx(counts.mean(), rel=0.02)


@pytest.mark.parametrize("seed", range(3))
def test_a_network_learns_a_quantile_that_varies(seed):
    random = np.random.default_rng(seed)
    u, v = random.uniform(-1, 1, 3000), np.linspace(-0.9, 0.9, 20)
    record = nc.Record(u, np.sin(2 * u) + (0.3 + 0.2 * u) * random.normal(size=3000))
    net = nc.train(nc.MLP(1, 1, 3, seed=seed), record, loss=Quantile(0.9)).model
    assert np.mean(record.y[0] < net(u)) == pytest.approx(0.9, abs=0.01)
    assert np.std(net(v) - np.sin(2 * v) - 1.2816 * (0.3 + 0.2 * v)) < 0.05


def differences(diagram, records, loss, weights, run):
    def total(theta):
        model = diagram.with_parameters(theta)
        return sum(np.nansum(weights * loss.value(run(model, r).T, r.y.T)) for r in records)

    steps = 1e-6 * np.eye(len(theta := diagram.parameters))
    return total(theta), np.array([total(theta + h) - total(theta - h) for h in steps]) / 2e-6


@pytest.mark.parametrize("engine", [*EXACT_ENGINES, nc.TruncatedBPTT(12, 3)], ids=str)
@settings(max_examples=3)
@given(seed=st.integers(0, 100))
def test_the_gradient_is_that_of_the_value(engine, seed):
    signals = np.random.default_rng(seed).normal(size=(9, 2, 2, 8))
    signals[0, 1, 0, 3] = np.nan
    records, net = [nc.Record(*pair) for pair in signals], nc.Jordan(2, 2, 1, mu=0.5, seed=seed)
    for loss in (Quantile(np.array([0.2, 0.9])), Cauchy(0.5)):
        value, slopes = nc.gradient(net, records, engine, loss=loss, output_weights=[1, 3])
        expected = differences(net, records, loss, [1, 3], lambda model, r: model(r.u))
        assert value == pytest.approx(expected[0])
        assert relative(slopes, expected[1]) < 1e-6


@pytest.mark.parametrize(
    "engine", [nc.StaticBackprop(), nc.FixedPoint(), nc.ContinuousAdjoint()], ids=str
)
def test_the_special_engines_take_it_too(engine):
    diagram, record = nc.Gain(0.3, trainable=True), nc.Record(*NORMAL.y.reshape(2, -1)[:, :20])
    if isinstance(engine, nc.ContinuousAdjoint):
        diagram = nc.series(diagram, ct.tf(1, [3, 1]))
    _, expected = differences(diagram, [record], Cauchy(), 1, lambda model, r: model.simulate(r).y)
    assert relative(nc.gradient(diagram, record, engine, loss=Cauchy())[1], expected) < 1e-5


def test_a_changed_attribute_is_obeyed():
    class Scaled(nc.RTRL):
        def __init__(self, factor):
            self.factors = [factor]

        def recursion(self, structure, step):
            full = super().recursion(structure, step)
            return full._replace(outputs=[self.factors[0] * rows for rows in full.outputs])

    gain, record = nc.Gain(0, trainable=True), nc.Record([1.0], [1.0])
    loss, engine = Quantile(0.5), Scaled(1)
    for loss.level, engine.factors[0] in ((0.9, 1), (0.2, 1), (0.2, 3)):
        step = loss.level * engine.factors[0]
        assert nc.gradient(gain, record, engine, loss=loss)[1] == pytest.approx(-step)
        online = nc.GradientDescent(1, window=1)
        fit = nc.train(gain, record, engine, online, loss=loss, iterations=1)
        assert fit.model.parameters == pytest.approx(step)


@pytest.mark.parametrize(
    ("value", "message"),
    [
        (lambda self, y, target: np.sum(y - target), "without a sum"),
        (lambda self, y, target: y if y > target else target, "loss Mine cannot be compiled"),
    ],
)
def test_a_loss_that_cannot_work_is_refused(value, message):
    with pytest.raises((TypeError, ValueError), match=message):
        nc.gradient(nc.MLP(1, 1), NORMAL, loss=type("Mine", (nc.Loss,), {"value": value})())

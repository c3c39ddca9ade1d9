"""Training in engineering units. The oracle is the same training on standardised data."""

from functools import cache

import control as ct
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from oracles import relative

import nncontrol as nc
import plants

# The mean and the spread of the input, and of the output.
UNITS = {
    "kelvin": (350, 3, 300, 2),
    "pascals": (0.5, 0.1, 1e5, 3e3),
    "metres": (0, 1e-3, 2e-5, 1e-6),
    "volts": (2, 0.5, 3, 0.5),
    "faint": (0, 0.15, 0, 0.3),
}
KELVIN, PLAIN = UNITS["kelvin"], (0, 1, 0, 1)
OPTIMIZERS = {
    nc.LevenbergMarquardt(): 15,
    nc.LBFGS(): 20,
    nc.Adam(0.02): 60,
    nc.GradientDescent(0.03): 60,
    nc.Adam(window=5): 2,
    nc.ExtendedKalman(noise=0.1): 2,
}
U = nc.random_steps(300, (-1.7, 1.7), hold=(1, 8))
in_every_unit = pytest.mark.parametrize("units", UNITS.values(), ids=UNITS)


@cache
def experiment():
    record = plants.narendra("2").experiment(300, noise=0.05)
    return [(x - x.mean()) / x.std() for x in (record.u, record.y)]


def measured(units):
    u, y = experiment()
    return nc.Record(units[0] + units[1] * u, units[2] + units[3] * y)


def errors(model, record, run=lambda model, record: model.simulate(record)):
    return np.sqrt(np.mean((run(model, record).y - record.y) ** 2, axis=1)) / record.y.std(axis=1)


def bend(v):
    return v / np.sqrt(1 + v**2)


@in_every_unit
@pytest.mark.parametrize("number", [1, 2, 3, 4])
def test_the_narx_recipe(number, units):
    def recipe(record, seed):
        untrained = nc.NARX(2, 1, 4, model=number).build(seed=seed)
        one_step = nc.train(untrained, record, teacher_forcing=1, iterations=20).model
        refined = nc.train(one_step, record, iterations=20).model
        return errors(one_step, record, nc.series_parallel), errors(refined, record)

    found, wanted = (
        np.median([recipe(measured(x), seed) for seed in range(3)], axis=0) for x in (units, PLAIN)
    )
    assert (found < 1.1 * wanted).all()


@in_every_unit
@pytest.mark.parametrize("optimizer", OPTIMIZERS, ids=lambda x: type(x).__name__)
def test_every_optimizer_takes_the_same_path_with_outputs_of_any_size(optimizer, units):
    u = np.random.default_rng(0).normal(size=(2, 100))
    y = np.array([np.sin(u[0]), np.tanh(u[0] * u[1])])
    u, y = ((x - x.mean(axis=1)[:, None]) / x.std(axis=1)[:, None] for x in (u, y))
    sizes, options = np.array([[1], [1e-5]]), {"iterations": OPTIMIZERS[optimizer]}
    record = nc.Record(sizes * (units[0] + units[1] * u), sizes * (units[2] + units[3] * y))
    plain, fit = (
        nc.train(nc.MLP(2, 2, 4), data, None, optimizer, weight_decay=0.1, **options)
        for data in (nc.Record(u, y), record)
    )
    found = (fit.model(record.u) / sizes - units[2]) / units[3]
    np.testing.assert_allclose(found, plain.model(u), atol=1e-5)
    np.testing.assert_allclose(fit.losses, units[3] ** 2 * plain.losses, rtol=1e-5)


NETWORKS = {
    **{kind.__name__: kind(1, 1, 2) for kind in (nc.Elman, nc.Jordan, nc.GRU, nc.FullyRecurrent)},
    "time constants": nc.TimeConstantNet(1, 1, 2, time_constants=2).discretize(1, 1, "euler"),
    "Laguerre": nc.TLFN(1, 1, nc.Laguerre(2), 3),
    "by hand": nc.series(nc.TapLine(3), nc.MLP(3, 1, 3, activation="relu")),
}


@pytest.mark.parametrize("net", NETWORKS.values(), ids=NETWORKS)
def test_networks_with_memory(net):
    def error(units):
        record = measured(units)
        return errors(nc.train(net, record, None, nc.Adam(0.02)).model, record)

    assert error((1e4, 1, 1e5, 3e3)) < 1.05 * error(PLAIN)


@in_every_unit
@pytest.mark.parametrize("number", [1, 2, 3, 4])
def test_the_four_configurations(number, units):
    a, b, c, e = units
    gain, level = {1: (7 * e, c / e / 3.5), 2: (e, 0), 3: (b / e, c), 4: (1, c)}[number]
    known = nc.as_diagram(ct.ss(0.5, 0.25 * gain, 1, 0, 1)).with_initial_state(gain * level / 2)
    first, *second = {
        1: [lambda u: level + 0.5 * bend((u - a) / b)],
        2: [lambda u: 2 * bend((u - a) / b), lambda v: c + 2 * e * bend(v / e)],
        3: [lambda v: c + e * bend((v - a - gain * c / 2) / b)],
        4: [lambda u: 2 * e * bend((u - a) / b), lambda v: c + e * bend((v - c / 2) / e)],
    }[number]
    wired = getattr(nc, f"configuration{number}")
    record = nc.Record(
        a + b * U, wired(nc.Static(first), known, *map(nc.Static, second))(a + b * U)
    )
    nets = ([nc.MLP(1, 1, 4, seed=seed + i) for i in (0, 9)] for seed in range(5))
    starts = (wired(one, known, *[other] * len(second)) for one, other in nets)
    models = [nc.train(start, record, iterations=40).model for start in starts]
    # Two networks may start with signs from which they do not recover, in any units.
    assert (min if second else max)(errors(model, record) for model in models) < 0.003
    np.testing.assert_array_equal(models[0].blocks["known"](U), known(U))
    if number == 1:
        assert abs(models[0].blocks["net"](a + b * U) - first(a + b * U)).max() < 0.01


def test_a_network_inside_equations_leaves_the_physics_alone():
    def spring(friction, **parameters):
        def update(x, u, p):
            return [x[0] + 0.3 * x[1], x[1] + 0.3 * (1e-6 * u[0] - p.k * x[0] - friction(x[1], p))]

        return nc.Discrete(update, lambda x, u: x[0], states=2, parameters=parameters)

    record = nc.Record(U, spring(lambda v, p: 0.7 * v + 1e-6 * np.tanh(1e6 * v), k=1.0)(U))
    start = spring(lambda v, p: 0.7 * v + p.f(v), k=nc.Parameter(1.3, 0, 2), f=nc.MLP(1, 1, 3))
    fit = nc.train(start, record, iterations=40)
    assert fit.model.weights["k"] == pytest.approx(1, abs=1e-3)
    assert fit.model.blocks["equations"].weights.keys() == start.weights.keys()
    assert unmoved(start, record).weights["k"] == 1.3


@in_every_unit
def test_a_network_that_is_used_twice_in_a_difference(units):
    a, b, _, e = units
    u = a + b * np.array([U, np.roll(U, 100)])
    record = nc.Record(u, e * np.subtract(*bend((u - a) / b)))
    start = nc.Static(lambda u, p: p.f(u[0]) - p.f(u[1]), 2, parameters={"f": nc.MLP(1, 1, 4)})
    assert errors(unmoved(start, record), record) < 10
    assert errors(nc.train(start, record, iterations=40).model, record) < 0.01


def test_a_network_that_is_written_out_and_saturates_is_reported(recwarn):
    def by_hand(u, p):
        return p.V @ np.tanh(p.W * u + p.b) + p.c

    weights = {"W": [1.0, -0.5], "b": [0.1, 0.3], "V": [0.5, 0.2], "c": 0.0}
    record = nc.Record(300 + 10 * U, 1e5 + 2e3 * bend(U))
    cured = nc.Static(lambda u, p: p.net(u), parameters={"net": nc.MLP(1, 1, 2)})
    assert errors(nc.train(cured, record).model, record) < 0.01
    assert not recwarn
    with pytest.warns(UserWarning, match="no better than its mean.*nc.MLP"):
        nc.train(nc.Static(by_hand, parameters=weights), record)


def test_rare_pulses_from_zero_to_one_are_taken_as_they_are():
    net, pulses = nc.Elman(1, 1, 2), 1.0 * (np.arange(300) % 50 == 0)
    kept = unmoved(net, nc.Record(pulses, np.roll(pulses, 1)))
    np.testing.assert_array_equal(kept.parameters, net.parameters)


def unmoved(diagram, record, **options):
    idle = nc.GradientDescent(1e-300)
    return nc.train(diagram, record, None, idle, iterations=1, **options).model


def test_weights_and_starts_that_were_set_are_kept():
    record, narx = measured(KELVIN), nc.NARX(2, 1, 3).build()
    for start, options in (
        (narx.with_weights({"f_net.b2": 300}), {}),
        (nc.train(narx, measured(PLAIN), iterations=2).model.blocks["f_net"], {}),
        (narx, {"standardise": False}),
    ):
        data = nc.Record(record.u.repeat(start.ninputs, 0), record.y)
        kept = unmoved(start, data, **options)
        np.testing.assert_allclose(kept.parameters, start.parameters, rtol=1e-12, atol=1e-12)
        assert not kept.x0.any()
    first = record.y[0, 0]
    assert unmoved(narx, record).x0 == pytest.approx([first, first, 350], abs=0.1)
    assert not unmoved(narx, nc.Record(1e3 * U, 1e3 * nc.Delay()(abs(U)))).x0.any()
    assert not unmoved(narx.with_initial_state(0), record).x0.any()
    frozen = unmoved(narx.frozen("W1", "b1"), record)
    np.testing.assert_array_equal(frozen.weights["f_net.W1"], narx.weights["f_net.W1"])
    np.testing.assert_array_equal(unmoved(narx, measured(PLAIN)).parameters, narx.parameters)


def test_training_goes_on_where_it_was_after_saving(tmp_path):
    def again(model):
        nc.save(model, tmp_path / "model.nnc")
        return nc.load(tmp_path / "model.nnc")

    def trained(model, iterations, units=UNITS["pascals"]):
        data, descent = measured(units), nc.GradientDescent(0.02)
        return nc.train(model, data, None, descent, iterations=iterations, weight_decay=0.5)

    narx = nc.NARX(2, 1, 3, model=1).build()
    whole, first = trained(narx, 20), trained(again(narx), 10)
    np.testing.assert_allclose(trained(again(first.model), 10).losses, whole.losses[10:], rtol=1e-9)
    quiet = trained(first.model, 10, (0.5, 1e-4, 1e5, 3))
    assert (np.diff(quiet.losses) < 0).all()


def test_the_losses_are_in_the_records_units():
    record, told = measured(UNITS["pascals"]), []
    both = nc.Record(record.u, [record.y[0], 1e-9 * record.u[0] ** 2])
    for data, weights in ((record, None), (both, None), (both, [2, 0])):
        options = {"validation": data[:99], "output_weights": weights, "callback": told.append}
        fit = nc.train(nc.MLP(1, len(data.y), 2), data, iterations=5, **options)
        expected = weights or data.y.var(axis=1)[0] / data.y.var(axis=1)
        np.testing.assert_allclose(fit.output_weights, expected)
        for part, loss in ((data, fit.loss), (data[:99], fit.validation_losses.min())):
            assert nc.gradient(fit.model, part, output_weights=expected)[0] == pytest.approx(loss)
        assert told[-1].loss == fit.losses[-1]


@pytest.mark.parametrize("optimizer", [nc.LevenbergMarquardt(), nc.LBFGS(), nc.Adam(0.05)])
@pytest.mark.parametrize("size", [1e-6, 1e5])
def test_physical_parameters_and_initial_states(size, optimizer):
    def lag(pole):
        return nc.Discrete(lambda x, u, p: p.a * x + size * u, states=1, parameters={"a": pole})

    record = nc.Record(U[:60], lag(0.8).with_initial_state(3 * size)(U[:60]))
    fit = nc.train(lag(0.5), record, None, optimizer, fit_initial_states=True, iterations=400)
    found = [*fit.model.parameters, fit.initial_states.item() / size]
    np.testing.assert_allclose(found, [0.8, 3], atol=1e-3)


@in_every_unit
def test_other_losses(units):
    class Quantile(nc.Loss):
        def value(self, y, target):
            return np.maximum(0.9 * (target - y), 0.1 * (y - target))

    a, b, c, e = units
    v, noise = np.random.default_rng(0).normal(size=(2, 1000))
    line, u = nc.MLP(1, 1, []), a + b * v
    for optimizer in (None, nc.GradientDescent(0.1)):
        y = c + e * (v + noise)
        upper = nc.train(line, nc.Record(u, y), None, optimizer, loss=Quantile()).model
        assert np.mean(y < upper(u)) == pytest.approx(0.9, abs=0.01)
    spoilt = nc.Record(u, c + e * (v + 30 * (v > 2.5)))
    robust, plain = (nc.train(line, spoilt, loss=x).model(a + b) for x in ("huber", "squared"))
    assert abs(robust - c - e) < 0.2 * abs(plain - c - e)
    net, labels = nc.MLP(1, 1, 3, output_activation="logistic"), abs(v) > 1
    fit = nc.train(net, nc.Record(u, 1.0 * labels), loss="cross_entropy", iterations=40)
    assert np.mean((fit.model(u) > 0.5) == labels) > 0.99


@settings(max_examples=10)
@given(st.integers(0, 1000), st.integers(-8, 8), st.integers(0, 6))
def test_a_linear_layer_is_least_squares_with_gaps_masks_and_constants(seed, size, offset):
    random = np.random.default_rng(seed)
    v = random.normal(size=(3, 50)) * [[1], [1], [0]]
    y = [1, -2, 0] @ v + 0.1 * random.normal(size=50)
    rows = np.vstack([v[0], np.ones(50)]).T
    expected = rows @ np.linalg.lstsq(rows[5:], y[5:])[0]
    y[:5] = np.nan
    record = nc.Record((v + 10.0**offset) * 10.0**-size, (y + 10.0**offset) * 10.0**size)
    layer = nc.MLP(3, 1, [], masks={"W1": [[1, 0, 1]]}, seed=seed)
    model = nc.train(layer, [record[:20], record[20:]]).model
    np.testing.assert_allclose(model(record.u)[0] / 10.0**size - 10.0**offset, expected, atol=1e-4)


def test_the_compiled_pass_matches_updates_made_one_by_one(monkeypatch):
    def losses():
        net, record = nc.NARX(2, 1, 2, model=2).build(), measured(KELVIN)[:40]
        optimizers = nc.ExtendedKalman(decoupled=True), nc.Adam(window=3)
        return np.array([nc.train(net, record, None, x, iterations=2).losses for x in optimizers])

    compiled = losses()
    monkeypatch.setattr("nncontrol.training.online.LARGEST_MEMORY", 0)
    assert relative(compiled, losses()) < 1e-8


def test_compare():
    net, engines = nc.GRU(1, 1, 2), [nc.RTRL(), nc.TruncatedBPTT(2, 1)]
    plain, found = (
        nc.compare(net, x, engines, iterations=30, seeds=2, validation=x[:50]).table
        for x in map(measured, (PLAIN, UNITS["pascals"]))
    )
    for column, unit in (("trained loss", 9e6), ("held-out loss", 9e6), ("gradient error", 1)):
        np.testing.assert_allclose(found[column] / unit, plain[column], rtol=1e-4, atol=1e-10)

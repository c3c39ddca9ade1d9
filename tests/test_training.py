import _thread
import threading

import control as ct
import numpy as np
import pytest
from oracles import EXACT_ENGINES, KNOWN, relative, sine

import nncontrol as nc

pytestmark = pytest.mark.filterwarnings("ignore:.* gives no gradient")
LAG = ct.tf(0.4, [1, -0.6], 1)
ENGINES = [*EXACT_ENGINES, nc.TruncatedBPTT(16, 4), nc.StaticBackprop()]
OPTIMIZERS = {
    nc.LevenbergMarquardt(): 40,
    nc.LBFGS(): 300,
    nc.Adam(0.05): 1500,
    nc.GradientDescent(0.2, momentum=0.9): 2000,
    nc.ExtendedKalman(noise=1e-2, drift=1e-3): 12,
}


def unit(weights):
    """One tanh unit, whose weights the data determine."""
    return nc.Static(
        lambda v, p: p.height * np.tanh(p.slope * v),
        parameters={"height": weights[0], "slope": weights[1]},
    )


def configuration(number, first, second):
    # The second net's slope could trade against the first one's height.
    nets = [unit(first), LAG, unit(second).frozen("slope")][: 3 - number % 2]
    return getattr(nc, f"configuration{number}")(*nets)


@pytest.mark.parametrize("number", [1, 2, 3, 4])
@pytest.mark.parametrize("optimizer", OPTIMIZERS, ids=lambda x: type(x).__name__)
@pytest.mark.parametrize("engine", ENGINES, ids=str)
def test_every_engine_optimizer_and_configuration(engine, optimizer, number):
    truth, start = (
        configuration(number, (1.2, 0.7), (0.9, 0.8)),
        configuration(number, (1, 1), (1, 0.8)),
    )
    u = nc.random_steps(150, (-3, 3), hold=(1, 6))
    record = nc.Record(u, truth(u))

    def trained():
        return nc.train(start, record, engine, optimizer, iterations=OPTIMIZERS[optimizer]).model

    if isinstance(optimizer, nc.LBFGS) and not engine.exact:
        with pytest.raises(ValueError, match="needs the loss's own gradient"):
            trained()
    elif isinstance(engine, nc.StaticBackprop) and number != 3:
        # The first net reaches the output through the delay alone, except in configuration 4.
        assert (trained().parameters[:2] == 1).all() == (number < 3)
    else:
        np.testing.assert_allclose(trained().parameters, truth.parameters, atol=0.02)


@pytest.mark.parametrize(("forgetting", "streams"), [(1, 1), (0.98, 1), (1, 4)])
def test_kalman_training_is_recursive_least_squares(forgetting, streams):
    phi, d = np.split(np.random.default_rng(0).normal(size=(7, 200)), [6])
    model = nc.MLP(6, 1, [], bias=False, output_gain=0)
    records = [nc.Record(phi, d)[i : i + 200 // streams] for i in range(0, 200, 200 // streams)]
    kalman = nc.ExtendedKalman(covariance=100, noise=0.5, forgetting=forgetting, streams=streams)
    found = []
    nc.train(
        model, records, optimizer=kalman, iterations=1, callback=lambda now: found.append(now.model)
    )
    faded = phi * forgetting ** np.arange(199, -1, -1) / 0.5
    expected = np.linalg.solve(forgetting**200 * np.eye(6) / 100 + faded @ phi.T, faded @ d[0])
    assert relative(found[0].parameters, expected) < 1e-9


def test_decoupled_equals_global_when_each_unit_has_its_own_output():
    record = nc.Record(*np.random.default_rng(0).normal(size=(2, 3, 60)))
    fits = [
        nc.train(nc.MLP(3, 3, []), record, optimizer=nc.ExtendedKalman(decoupled=d), iterations=1)
        for d in (False, True)
    ]
    assert relative(*(fit.model.parameters for fit in fits)) < 1e-12
    hidden = [
        nc.train(nc.MLP(3, 3, [2]), record, optimizer=nc.ExtendedKalman(decoupled=d), iterations=1)
        for d in (False, True)
    ]
    assert relative(*(fit.model.parameters for fit in hidden)) > 1e-3


@pytest.mark.parametrize("rate", [1e-4, 1e-5])
def test_online_gradients_differ_from_frozen_ones_in_proportion_to_the_rate(rate):
    net = nc.MLP(1, 1, [2]).with_parameters([0.8, -0.5, 0.1, 0.2, 0.6, -0.4, 0.05])
    loop, record = nc.configuration3(net, KNOWN), nc.Record(2 * sine(50, 50), 0.25 * sine(25, 50))
    online = nc.GradientDescent(rate, window=1)
    fit = nc.train(loop, record, nc.RTRL(), online, iterations=1, standardise=False)
    summed = (loop.parameters - fit.model.parameters) / rate
    assert relative(summed, nc.gradient(loop, record)[1]) == pytest.approx(3.6 * rate, rel=0.03)


def test_series_parallel_is_biased_by_noise_and_parallel_is_not():
    u, noise = np.random.default_rng(0).normal(size=(2, 100_000))
    record = nc.Record(u, nc.as_diagram(ct.tf(1, [1, -0.8], 1))(u) + noise)
    model = nc.NARX(1, 1, hidden=[], model=4).build().with_parameters([0.1, 0.1, 0])
    forced = nc.train(model, record, nc.StaticBackprop(), teacher_forcing=1).model
    assert forced.parameters[0] == pytest.approx(0.588, abs=0.01)
    assert nc.train(model, record).model.parameters[0] == pytest.approx(0.8, abs=0.01)
    a, b, c = forced.parameters
    np.testing.assert_allclose(
        nc.series_parallel(forced, record).y[0, 1:],
        a * record.y[0, :-1] + b * u[:-1] + c,
        atol=1e-12,
    )


def test_a_schedule_of_teacher_forcing_ends_at_the_parallel_model():
    u, noise = np.random.default_rng(0).normal(size=(2, 5000))
    record = nc.Record(u, nc.as_diagram(ct.tf(1, [1, -0.8], 1))(u) + noise)
    model = nc.NARX(1, 1, hidden=[]).build()
    fit = nc.train(
        model,
        record,
        optimizer=nc.Adam(0.03),
        iterations=400,
        teacher_forcing=lambda done: max(0, 1 - 2 * done),
    )
    assert fit.model.parameters[0] == pytest.approx(0.8, abs=0.02)


@pytest.mark.parametrize("optimizer", OPTIMIZERS, ids=lambda x: type(x).__name__)
def test_bounds_and_weight_decay(optimizer):
    u, iterations = np.array([sine(7, 70), sine(5, 70)]), OPTIMIZERS[optimizer]
    record = nc.Record(u, [2, 2] @ u)
    if optimizer.online:
        # With drift the filter would follow the error that the bound leaves.
        optimizer = nc.ExtendedKalman(noise=1e-3)
    bounded = nc.Static(
        lambda u, p: p.k @ u, 2, parameters={"k": nc.Parameter([1, 1], 0, [1.5, 5])}
    )
    np.testing.assert_allclose(
        nc.train(bounded, record, None, optimizer, iterations=iterations).model.parameters,
        [1.5, 2],
        atol=0.02,
    )
    if not optimizer.online:
        free = nc.MLP(2, 1, [], bias=False)
        decayed = nc.train(
            free, record, None, optimizer, iterations=iterations, weight_decay=35
        ).model
        np.testing.assert_allclose(decayed.parameters, [1, 1], atol=1e-3)


def test_clipping_bounds_the_step():
    model, record = nc.Gain(1, trainable=True), nc.Record([100.0], [0.0])
    fit = nc.train(model, record, optimizer=nc.GradientDescent(0.1, clip=2), iterations=1)
    assert fit.model.parameters == pytest.approx([0.8])


def test_huber_loss_shrugs_off_outliers():
    u = sine(9, 100)
    record = nc.Record(u, 2 * u + 50 * (np.arange(100) == 2))
    slopes = [
        nc.train(nc.Gain(1, trainable=True), record, loss=loss).model.parameters[0]
        for loss in ("squared", nc.Huber(0.01))
    ]
    assert slopes[0] > 2.9
    assert slopes[1] == pytest.approx(2, abs=1e-3)


@pytest.mark.parametrize("optimizer", [nc.LevenbergMarquardt(), nc.LBFGS()])
def test_each_record_gets_its_own_initial_state(optimizer):
    def plant(pole):
        return nc.Discrete(lambda x, u, p: p.pole * x + u, states=1, parameters={"pole": pole})

    inputs = nc.Record(sine(8, 30))
    records = [nc.Record(inputs.u, plant(0.9).simulate(inputs, x0=x0).y) for x0 in (3, -2)]
    fit = nc.train(plant(0.5), records, optimizer=optimizer, fit_initial_states=True)
    np.testing.assert_allclose(
        [*fit.model.parameters, *fit.initial_states[:, 0]], [0.9, 3, -2], atol=1e-6
    )
    shared = nc.train(
        plant(0.5).with_initial_state(0, trainable=True), records[0], optimizer=optimizer
    )
    np.testing.assert_allclose(shared.model.parameters, [0.9, 3], atol=1e-6)


def test_early_stopping_returns_the_best_model_on_the_validation_record():
    random = np.random.default_rng(0)
    train, held_out = (
        nc.Record(u, np.sin(u) + 0.3 * random.normal(size=30)) for u in random.normal(size=(2, 30))
    )
    fit = nc.train(nc.MLP(1, 1, [20]), train, validation=held_out, patience=10)
    assert fit.iterations == fit.validation_losses.argmin() + 10
    assert nc.gradient(fit.model, held_out)[0] == pytest.approx(fit.validation_losses.min())
    assert "validation loss stopped" in repr(fit)
    assert len(fit.plot().axes[0].lines) == 2


def test_ctrl_c_keeps_the_best_model_so_far():
    record = nc.Record(*np.random.default_rng(0).normal(size=(2, 1000)))

    def interrupt_soon(now):
        if now.iteration == 3:
            threading.Timer(0.01, _thread.interrupt_main).start()

    fit = nc.train(
        nc.MLP(1, 1), record, optimizer=nc.Adam(), iterations=10**9, callback=interrupt_soon
    )
    assert fit.status == "interrupted"
    assert nc.gradient(fit.model, record)[0] == pytest.approx(fit.losses.min(), rel=1e-3)


def stepping_gain():
    u = np.random.default_rng(0).normal(size=900)
    return nc.Gain(1, trainable=True), nc.Record(u, np.where(np.arange(900) < 600, 1, 2) * u)


@pytest.mark.parametrize("passes", [1, 3])
@pytest.mark.parametrize("engine", [nc.RTRL(), nc.TruncatedBPTT(2)], ids=str)
@pytest.mark.parametrize(
    "optimizer",
    [
        nc.GradientDescent(0.05, window=1),
        nc.Adam(0.05, "constant", window=2),
        nc.ExtendedKalman(forgetting=0.95),
    ],
    ids=lambda x: type(x).__name__,
)
def test_online_training_returns_the_last_weights(optimizer, engine, passes):
    gain, record = stepping_gain()
    fit = nc.train(gain, record, engine, optimizer, iterations=passes)
    assert fit.model.parameters == pytest.approx([2], abs=0.01)
    assert fit.loss == pytest.approx(nc.gradient(fit.model, record)[0])
    assert fit.loss > fit.losses[0]


def test_online_training_that_is_validated_interrupted_or_diverges():
    gain, record = stepping_gain()

    def trained(rate=0.05, **options):
        return nc.train(gain, record, None, nc.GradientDescent(rate, window=1), **options)

    def interrupt(now):
        raise KeyboardInterrupt

    assert trained(validation=record[:600], iterations=2).model.parameters == [1]
    assert trained(callback=interrupt).model.parameters == pytest.approx([2], abs=0.01)
    for rate, passes in ((5, 1), (5, 20), (1000, 1)):
        fit = trained(rate, iterations=passes)
        assert "diverged" in fit.status
        assert (fit.model.parameters, fit.loss) == ([1], fit.losses[0])


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"engine": nc.BPTT(), "optimizer": nc.LevenbergMarquardt()}, "too slow on 6,000 samples"),
        ({"optimizer": nc.ExtendedKalman(streams=2)}, "2 streams need as many records"),
        ({"optimizer": nc.ExtendedKalman(), "fit_initial_states": True}, "updates online"),
        ({"teacher_forcing": lambda done: 1 - done}, "compares losses"),
        ({"loss": "cross_entropy"}, "targets from 0 to 1"),
        ({"engine": nc.BPTT}, r"such as nc.BPTT\(\)"),
        ({"weight_decay": {"nte": 1}}, "nte"),
    ],
)
def test_what_cannot_work_is_refused_with_the_reason(options, reason):
    record = nc.Record(sine(9, 6000), sine(7, 6000))
    with pytest.raises((ValueError, TypeError), match=reason):
        nc.train(nc.configuration3(nc.MLP(1, 1), LAG), record, **options)


def test_compare():
    u = nc.random_steps(300, hold=4)
    record = nc.Record(u, configuration(2, (1.2, 0.7), (0.9, 0.8))(u))
    result = nc.compare(configuration(2, (1, 1), (1, 0.8)), record, iterations=100, seeds=2)
    errors = result.to_pandas()["gradient error"]
    assert (
        errors["DynamicBackprop"]
        < 1e-12
        < errors["TruncatedBPTT(20, 10)"]
        < errors["StaticBackprop"]
    )
    assert result.table["weights missed"].tolist() == [0, 0, 0, 0, 0, 2]
    assert result.truncation["gradient error"].loc[:32].is_monotonic_decreasing
    assert len(result.plot().axes[4].lines) == 6


@pytest.mark.parametrize(
    "optimizer",
    [nc.ExtendedKalman(decoupled=True), nc.Adam(window=1), nc.GradientDescent(window=7, clip=1)],
    ids=lambda x: type(x).__name__,
)
def test_the_compiled_pass_matches_updates_made_one_by_one(optimizer, monkeypatch):
    signals = np.random.default_rng(0).normal(size=(4, 2, 30))
    signals[1, 0, 5] = np.nan
    records = [nc.Record(*signals[:2]), nc.Record(*signals[2:, :, :19])]
    net = nc.Elman(2, 2, 3).frozen("readout")

    def trained():
        return nc.train(net, records, optimizer=optimizer, iterations=2, weight_decay=0.1).losses

    compiled = trained()
    monkeypatch.setattr("nncontrol.training.online.LARGEST_MEMORY", 0)
    np.testing.assert_allclose(compiled, trained(), rtol=1e-10)
    assert compiled[-1] < compiled[0]

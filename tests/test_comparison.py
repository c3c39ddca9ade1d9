"""The figures of `compare` are those of the trained weights and of the method itself."""

import control as ct
import joblib
import numpy as np
import pytest
from oracles import relative

import nncontrol as nc

U = nc.random_steps(300, hold=(2, 20))


def lag(pole):
    parameters = {"pole": nc.Parameter(pole, 0, 0.99, scale=1), "gain": 0.5}
    return nc.Discrete(lambda x, u, p: p.pole * x + p.gain * u, states=1, parameters=parameters)


RECORD = nc.Record(U, lag(0.9).with_weights({"gain": 0.2})(U))


def last_model(start, record, engine, optimizer, iterations, **options):
    told = []
    nc.train(
        start, record, engine, optimizer, iterations=iterations, callback=told.append, **options
    )
    return told[-1].model


@pytest.mark.parametrize("validation", [None, RECORD[:70]])
def test_the_losses_are_those_of_the_last_weights(validation):
    jumpy, engine = nc.Adam(0.3, "constant"), nc.BPTT()
    options = {"iterations": 12, "seeds": 1, "validation": validation}
    result = nc.compare(lag(0.1), RECORD, [engine], jumpy, **options)
    seen = RECORD[:240] if validation is None else RECORD
    model, row = last_model(lag(0.1), seen, engine, jumpy, 12), result.table.loc["BPTT"]
    assert row["trained loss"] == pytest.approx(nc.gradient(model, seen)[0])
    assert row["trained loss"] > 1.1 * result.fits["BPTT"][0].losses.min()
    squares = (model(U) - RECORD.y[0]) ** 2 / 2
    held = squares[240:] if validation is None else squares[:70]
    assert row["held-out loss"] == pytest.approx(held.sum())


def test_the_gradient_error_grows_with_the_memory_that_is_learnt():
    engine, adam = nc.TruncatedBPTT(4, 1), nc.Adam(0.02)
    result = nc.compare(lag(0.05), RECORD, [engine], adam, seeds=1, validation=RECORD)
    errors = result.errors[str(engine)]
    for iteration, model in (
        (0, lag(0.05)),
        (200, last_model(lag(0.05), RECORD, engine, adam, 200)),
    ):
        scaled = (nc.gradient(model, RECORD, x)[1] * [1, 0.5] for x in (engine, nc.BPTT()))
        assert errors[iteration] == pytest.approx(relative(*scaled))
    assert errors[0] < 1e-3 < 0.1 < result.table["gradient error"].item()
    assert result.truncation["gradient error"][4] > 0.1


def test_only_the_full_tape_grows_with_the_record():
    loop = nc.configuration3(nc.MLP(1, 1, 4), ct.tf(0.4, [1, -0.6], 1))
    short, long = (
        nc.compare(loop, RECORD[:n], iterations=1, seeds=1).table["memory, kB"] for n in (100, 300)
    )
    assert 2.8 < long["BPTT"] / short["BPTT"] < 3
    assert long.drop("BPTT").equals(short.drop("BPTT"))
    # One state, and its derivatives by 13 weights and by its start. Then the state and the gradient.
    assert long["RTRL"] == pytest.approx(8e-3 * (14 + 1 + 13))
    assert long["TruncatedBPTT(2, 1)"] < long["TruncatedBPTT(20, 10)"] < long["BPTT"] / 5


def test_divergence_twins_and_too_few_samples_to_hold_out():
    gain, record = nc.Gain(0.1, trainable=True), nc.Record([1, 2, 3], [2, 4, 6.0])
    engines = [nc.BPTT(1), nc.BPTT(2)]
    wild = nc.compare(gain, record, engines, nc.GradientDescent(1e6), seeds=1)
    assert wild.table["trained loss"].to_dict() == {"BPTT 1": np.inf, "BPTT 2": np.inf}
    assert len(wild.plot().axes) == 6
    assert nc.compare(gain, record, engines, seeds=1).table["held-out loss"].isna().all()


def narx(seed):
    return nc.NARX(1, 1, 2).build(seed=seed)


def test_factors_are_crossed_and_each_run_is_that_of_train():
    engines, optimizers = (
        [nc.RTRL(), nc.StaticBackprop()],
        [nc.Adam(0.1), nc.Adam(0.01), nc.LBFGS()],
    )
    seen, held = RECORD[:200], RECORD[:90]
    scores = {"first weight": lambda model: model.parameters[0]}
    options = {"iterations": 8, "teacher_forcing": [0, 1], "validation": held, "score": scores}
    result = nc.compare(narx, seen, engines, optimizers, seeds=3, **options)
    assert len(result.runs) == 10 * 3
    assert "StaticBackprop, LBFGS, free run is left out: L-BFGS" in repr(result)
    name = "StaticBackprop, Adam(rate=0.1), forcing 1"
    runs = result.runs.query("method == @name")
    for seed, run in runs.set_index("seed").iterrows():
        fit = nc.train(narx(seed), seen, engines[1], optimizers[0], iterations=8, teacher_forcing=1)
        np.testing.assert_allclose(result.curves["training loss"][name, seed], fit.losses)
        model = last_model(narx(seed), seen, engines[1], optimizers[0], 8, teacher_forcing=1)
        assert run["first weight"] == pytest.approx(model.parameters[0])
        for column, record in (("trained loss", seen), ("held-out loss", held)):
            assert run[column] == pytest.approx(((model(record.u) - record.y) ** 2).sum() / 2)
    ordered = sorted(runs["held-out loss"])
    assert result.spread.loc[name, "held-out loss"].tolist() == ordered
    assert result.table.loc[name, "held-out loss"] == ordered[1]
    # Forcing cuts the only path through a delay.
    errors = result.table["gradient error"]
    assert errors[name] < 1e-12 < 0.01 < errors[name.replace("forcing 1", "free run")]


@pytest.mark.parametrize("engine", [nc.RTRL(), nc.TruncatedBPTT(2, 1)], ids=str)
def test_the_online_loss_is_that_of_each_sample_before_it_is_learnt(engine):
    u, y = np.random.default_rng(0).normal(size=(2, 80))
    optimizers = {"LMS": nc.GradientDescent(0.1), "RLS": nc.ExtendedKalman(2.0)}
    records = [nc.Record(u[:50], y[:50]), nc.Record(u[50:], y[50:])]
    options = {"online": True, "seeds": 1, "validation": records[0]}
    result = nc.compare(nc.Gain(1.0, trainable=True), records, [engine], optimizers, **options)
    for name in optimizers:
        w, p, losses = 1.0, 2.0, []
        for x, target in zip(u, y, strict=True):
            losses.append((w * x - target) ** 2 / 2)
            p = p / (1 + p * x * x) if name == "RLS" else 0.1
            w -= p * x * (w * x - target)
        row = result.table.loc[name]
        assert row["online loss"] == pytest.approx(sum(losses))
        assert row["held-out loss"] == pytest.approx(((w * u - y)[:50] ** 2).sum() / 2)
        curve = result.curves["loss per sample"][name, 0]
        np.testing.assert_allclose(curve, np.reshape(losses, (40, 2)).mean(axis=1))


def test_runs_are_alike_on_any_number_of_cores():
    tables = []
    for cores in (1, 2):
        with joblib.parallel_config(n_jobs=cores):
            runs = nc.compare(narx, RECORD, [nc.RTRL()], iterations=5).runs
        tables.append(runs.drop(columns=["seconds", "ns per sample"]))
    assert tables[0].equals(tables[1])


def test_a_plot_has_each_seed_as_a_point_and_bands_between_quartiles():
    result = nc.compare(narx, RECORD, [nc.RTRL()], iterations=5, seeds=5)
    points, curves = result.plot("training loss", "held-out loss").axes
    assert (points.get_xlabel(), curves.get_ylabel()) == ("held-out loss", "training loss")
    np.testing.assert_array_equal(points.lines[0].get_xdata(), result.runs["held-out loss"])
    ordered = np.sort([fit.losses for fit in result.fits["RTRL"]], axis=0)
    np.testing.assert_array_equal(curves.lines[0].get_ydata(), ordered[2])
    assert set(curves.collections[0].get_paths()[0].vertices[:, 1]) == {*ordered[1], *ordered[3]}
    with pytest.raises(ValueError, match="no panel 'loss'; choose from"):
        result.plot("loss")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"optimizer": []}, "optimizer is empty"),
        ({"optimizer": ["Adam"]}, "each optimizer must be"),
        ({"optimizer": nc.LBFGS(), "online": True}, "LBFGS cannot run online"),
        ({"engines": [nc.BPTT(), nc.StaticBackprop()], "optimizer": nc.LBFGS()}, "L-BFGS searches"),
        ({"teacher_forcing": [0, 2]}, "teacher_forcing"),
        ({"teacher_forcing": [0, 1]}, "wired back"),
        ({"score": 3}, "score must be"),
    ],
)
def test_mistakes(options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        nc.compare(lag(0.5), RECORD, **{"engines": [nc.RTRL()], "iterations": 2} | options)

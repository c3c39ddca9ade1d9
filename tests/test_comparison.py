"""The figures of `compare` are those of the trained weights and of the method itself."""

import control as ct
import numpy as np
import pytest
from oracles import relative

import nncontrol as nc

U = nc.random_steps(300, hold=(2, 20))


def lag(pole):
    parameters = {"pole": nc.Parameter(pole, 0, 0.99, scale=1), "gain": 0.5}
    return nc.Discrete(lambda x, u, p: p.pole * x + p.gain * u, states=1, parameters=parameters)


RECORD = nc.Record(U, lag(0.9).with_weights({"gain": 0.2})(U))


def last_model(start, record, engine, optimizer, iterations):
    told = []
    nc.train(start, record, engine, optimizer, iterations=iterations, callback=told.append)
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

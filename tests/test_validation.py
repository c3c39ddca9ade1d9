"""A model passes only on a score: that of its free run or, if its plant is unstable, its predictions."""

from functools import cache

import numpy as np
import pytest
from experiments import DT, model, plant, record, steps

import nncontrol as nc
from nncontrol.cli.main import main


def in_closed_loop(seed, pole=1.05, gain=0.1):
    r, noise = steps(seed=seed), 0.01 * np.random.default_rng(seed).normal(size=1000)
    x, u, y = 0, [], []
    for k in range(1000):
        y.append(x + noise[k])
        u.append(3 * (r[k] - y[-1]))
        x = pole * x + gain * u[-1]
    return nc.Record(u, y, DT)


@cache
def unstable():
    return nc.identify(in_closed_loop(0), nc.LinearStateSpace(1), effort=0.2).model


def noise(seed):
    return nc.Record(*np.random.default_rng(seed).normal(size=(2, 500)), DT)


@pytest.mark.parametrize("seed", [1, 2, 3])
def test_an_unstable_plant_is_scored_on_its_predictions(seed):
    fresh = in_closed_loop(seed)
    report = nc.validate(unstable(), fresh)
    assert 1.05**report.horizon == pytest.approx(2, rel=0.2)
    errors = (unstable().predict(fresh, report.horizon).y - fresh.y)[0, 50:]
    assert report.rmse == pytest.approx(np.sqrt(np.mean(errors**2)))
    assert report.fit > 95
    assert nc.validate(unstable(), noise(seed)).fit < 0
    assert nc.validate(unstable(), in_closed_loop(seed, gain=0.13)).fit < 70


@pytest.mark.parametrize(
    ("found", "data", "least", "code"),
    [
        (unstable, in_closed_loop(1), "95", 0),
        (unstable, noise(1), "95", 1),
        (lambda: nc.Gain(0), nc.Record(steps(), np.zeros(1000), DT), "-1e9", 1),
        (lambda: nc.Static(lambda u: np.log(u - 9)), noise(1), "-1e9", 1),
        (plant, nc.Record(steps(), np.append(np.ones(20), np.full(980, np.nan)), DT), "0", 2),
    ],
    ids=["good", "noise", "constant", "diverged", "missing"],
)
def test_the_command_passes_nothing_unscored(found, data, least, code, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    nc.save(found(), "model.nnc")
    np.savez("log.npz", u=data.u[0], y=data.y[0])
    command = f"validate model.nnc log.npz --inputs u --outputs y --dt {DT} --min-fit={least}"
    assert main(command.split()) == code


def test_a_constant_output_has_no_fit_even_if_its_spread_rounds_above_zero():
    report = nc.validate(nc.Gain(1), nc.Record(*np.full((2, 333), 0.1)))
    assert np.isnan(report.fit)
    assert "never moves" in report.warnings[0]


def test_predictions_that_are_not_numbers_count_as_wrong():
    u = steps()
    report = nc.validate(nc.Static(np.sqrt), nc.Record(u, np.sqrt(abs(u))))
    assert np.isinf(report.step_errors).all()
    assert not report.residuals.white
    assert not report.residuals.unrelated_to_inputs


def test_a_record_of_a_few_samples():
    with pytest.raises(ValueError, match="one sample cannot be scored"):
        nc.validate(model(), [record(), record()[:1]])
    for samples in range(2, 7):
        for found in (model(), unstable()):
            report = nc.validate(found, record()[:samples])
            assert np.isfinite(report.fit)
            assert "fit, %" in repr(report)

"""Validation on lab values, several records, closed loops, drift, glitches and angles."""

from functools import cache

import control as ct
import numpy as np
import pytest
from experiments import lagged
from hypothesis import given
from hypothesis import strategies as st
from scipy.signal import lfilter

import nncontrol as nc
from nncontrol.cli.main import main
from nncontrol.diagrams.batch import Batch
from nncontrol.identification.validation.residual_tests import Residuals


def white(seed, samples):
    return np.random.default_rng(seed).normal(size=samples)


def rig(seed, gain=0.8, noise=0.02, samples=600, lag=10, hold=30):
    u = nc.random_steps(samples, (-2, 2), hold=hold, seed=seed)
    return nc.Record(u, lagged(u, lag, 3, gain) + noise * white(seed, samples))


def lab(seed, gain=0.8, jitter=0):
    full = rig(seed, gain, samples=3000, lag=60, hold=150)
    rows = np.arange(10, 2990, 30) + np.random.default_rng(seed).integers(0, jitter + 1, 100)
    return nc.Record(full.u, np.where(np.isin(np.arange(3000), rows), full.y, np.nan))


def loop(seed, gain=1.0, samples=2000):
    """0.2 gain / (z - 0.8) under u = 2 (r - y), with a drift on its output."""
    r = nc.random_steps(samples, (-0.6, 0.6), hold=20, seed=seed)
    drift, x, rows = lfilter([0.1], [1, -0.95], white(seed, samples)), 0.0, []
    for wanted, v in zip(r, drift, strict=True):
        rows.append((u := 2 * (wanted - x - v), x + v))
        x = 0.8 * x + 0.2 * gain * u
    return nc.Record(*np.transpose(rows))


def fitted(record):
    return nc.identify(record, nc.ProcessModel(lags=1), effort=0.1).model


@cache
def model_of(experiment):
    return fitted(experiment(0))


def says(remarks, text):
    return any(text in remark for remark in remarks)


def exit_code(model, record, folder, *options):
    nc.save(model, folder / "model.nnc")
    np.savez(folder / "log.npz", u=record.u[0], y=record.y[0])
    files = [str(folder / name) for name in ("model.nnc", "log.npz")]
    page = ["-o", str(folder / "page.html"), "--force"]
    return main(["validate", *files, "--inputs", "u", "--outputs", "y", *page, *options])


@pytest.mark.parametrize("jitter", [0, 9])
def test_lab_values_pass_a_right_model(jitter):
    reports = [nc.validate(model_of(lab), lab(seed, jitter=jitter)) for seed in range(1, 11)]
    assert not any(report.wrong_gains for report in reports)
    assert sum(report.residuals.white[0] for report in reports) >= 9
    assert sum(report.residuals.unrelated_to_inputs[0] for report in reports) >= 8


@pytest.mark.parametrize("jitter", [0, 9])
@pytest.mark.parametrize("factor", [-1, -0.27, 0.6, 1.5])
def test_lab_values_fail_a_wrong_gain(factor, jitter):
    for seed in (1, 2, 3):
        report = nc.validate(model_of(lab), lab(seed, 0.8 * factor, jitter))
        assert report.wrong_gains[0].factor == pytest.approx(factor, abs=0.05)
        assert ("wrong sign" if factor < 0 else "wrong gain") in report.warnings[0]
        assert not report.residuals.white
        assert not report.residuals.unrelated_to_inputs


def test_the_command_fails_a_wrong_gain_whatever_its_fit(tmp_path):
    assert nc.validate(model_of(lab), lab(1, 1.2)).fit > 50
    assert exit_code(model_of(lab), lab(1), tmp_path) == 0
    assert exit_code(model_of(lab), lab(1, 1.2), tmp_path, "--min-fit", "-inf") == 1
    page = (tmp_path / "page.html").read_text("utf-8")
    assert page.index("wrong gain") < page.index("<table")


def test_lab_values_are_points_and_are_predicted_one_measurement_ahead():
    record = lab(1)
    report, values = nc.validate(model_of(lab), record), record.y[np.isfinite(record.y)]
    assert report.repeat_errors[0] == pytest.approx(np.sqrt(np.mean(np.diff(values[1:]) ** 2)))
    assert report.step_errors[0] == pytest.approx(0.02, rel=0.3)
    assert np.isnan(report.step_errors[1:]).all()
    assert "nan" not in repr(report)
    assert "20-step" not in repr(report)
    assert report.plot().axes[0].lines[0].get_markevery().sum() == 100


def test_a_few_lab_values_are_said_to_be_too_few():
    report = nc.validate(model_of(lab), lab(1)[:400])
    assert not (report.residuals.tested or report.residuals.white)
    assert "untested" in repr(report)
    assert says(report.warnings, "too few measurements")


def test_a_wrong_gain_shows_in_a_step_within_the_warm_up():
    u = 1.5 * (np.arange(150) >= 12)
    for gain, expected in ((0.8, []), (1.6, [2])):
        step = nc.Record(u, lagged(u, 10, 3, gain) + 0.02 * white(1, 150))
        factors = [wrong.factor for wrong in nc.validate(model_of(rig), step).wrong_gains]
        assert factors == pytest.approx(expected, abs=0.1)


def test_the_pair_with_the_wrong_sign_is_named():
    u = np.array([rig(seed).u[0] for seed in (1, 2)])
    y = np.array([[1, -0.5], [0.5, 1]]) @ lagged(u) + 0.02 * white(0, u.shape)
    pole = np.exp(-0.1)
    model = ct.ss(pole * np.eye(2), (1 - pole) * np.eye(2), [[1, 0.5], [0.5, 1]], 0, 1)
    record = nc.Record(u, y, inputs=["a", "b"], outputs=["c", "d"])
    assert nc.validate(model, record).wrong_gains == [("c", "b", pytest.approx(-1, abs=0.05))]


@given(st.lists(st.integers(15, 60), min_size=1, max_size=4), st.integers(0, 99))
def test_correlations_are_over_the_pairs_within_each_record(lengths, seed):
    random, stops = np.random.default_rng(seed), np.cumsum(lengths)
    u, e = random.normal(size=(2, stops[-1], 1))
    e[random.random(len(e)) < 0.3] = np.nan
    spans = np.column_stack([stops - lengths, stops])
    found = Residuals.of(e, Batch(u, e, spans, 1.0), np.array([1]), 0)
    e, u = ((x[:, 0] - np.nanmean(x)) / np.nanstd(x) for x in (e, u))
    kept = [e[a:b][np.isfinite(e[a:b])] for a, b in spans]
    for lag, value, pairs in zip(*found.own[0], strict=True):
        products = [x[k] * x[k - lag] for x in kept for k in range(lag, len(x))]
        assert (value, pairs) == pytest.approx((np.mean(products), len(products)))
    for lag, value, pairs in zip(*found.with_inputs[0][0], strict=True):
        products = np.array([e[k] * u[k - lag] for a, b in spans for k in range(a + lag, b)])
        assert (value, pairs) == pytest.approx((np.nanmean(products), np.isfinite(products).sum()))


def test_white_errors_seldom_fail_and_a_long_dead_time_is_reached():
    passed, spans, delay = [], np.array([[0, 1500]]), np.array([300])
    for seed in range(100):
        u, e = white(seed, (2, 1500, 1))
        found = Residuals.of(e, Batch(u, e, spans, 1.0), delay, 0)
        passed.append([found.white[0], found.unrelated_to_inputs[0]])
    assert (np.sum(passed, axis=0) >= 96).all()
    e = e + 0.3 * np.roll(u, 300)
    assert not Residuals.of(e, Batch(u, e, spans, 1.0), delay, 0).unrelated_to_inputs


def test_lag_zero_is_tested_only_for_a_direct_effect():
    u = white(1, 500)
    report = nc.validate(nc.Gain(1), nc.Record(u, 1.1 * u + 0.1 * white(2, 500)))
    assert not report.residuals.unrelated_to_inputs
    assert nc.validate(model_of(loop), loop(1)).residuals.with_inputs[0][0].lags.min() == 1


def test_feedback_and_drift_are_no_fault_of_a_right_model():
    reports = [nc.validate(model_of(loop), loop(seed)) for seed in range(1, 9)]
    assert all(report.fit < 30 and not report.wrong_gains for report in reports)
    assert sum(report.residuals.unrelated_to_inputs[0] for report in reports) >= 6
    assert sum("cannot foresee" in repr(report) for report in reports) >= 6
    assert "drift" not in repr(nc.validate(model_of(rig), rig(1)))


@pytest.mark.parametrize("gain", [-0.3, 0.4, 2])
def test_drift_does_not_excuse_a_wrong_gain_under_feedback(gain):
    for seed in (1, 2, 3):
        report = nc.validate(model_of(loop), loop(seed, gain))
        assert report.wrong_gains[0].factor == pytest.approx(gain, abs=0.25)
        assert not report.residuals.unrelated_to_inputs
        assert "no fault" not in repr(report)


@pytest.mark.parametrize("experiment", [rig, lab, loop])
def test_the_training_record_and_its_slices_are_recognised(experiment):
    model, record = model_of(experiment), experiment(0)
    fifth = len(record) // 5
    slices = [record[start : start + fifth] for start in range(0, 5 * fifth, fifth)]
    for seen in (record, [experiment(1), record], *slices):
        assert says(nc.validate(model, seen).warnings, "fitted to this record")
    assert not nc.validate(model, experiment(1)).seen


def test_a_band_that_holds_too_little_is_not_to_be_trusted():
    for seed in (1, 2, 3):
        assert not says(nc.validate(model_of(rig), rig(seed)).warnings, "band")
        assert says(nc.validate(model_of(rig), rig(seed, noise=0.04)).warnings, "cannot be trusted")


def test_glitches_and_shutdowns_are_left_out_for_an_identified_model_only():
    clean = rig(1)
    y = clean.y.copy()
    y[0, 200:203] = -127
    report = nc.validate(model_of(rig), nc.Record(clean.u, y))
    assert report.rmse == pytest.approx(0.02, rel=0.15)
    assert says(report.notes, "3 outlying measurements")
    plain = nc.validate(ct.tf(0.08, [1, -0.9], 1), nc.Record(clean.u, y))
    assert plain.rmse > 5
    assert not plain.notes

    model = fitted(nc.Record(rig(0).u + 50, rig(0).y + 70))
    running = np.abs(np.arange(600) - 300) > 50
    stopped = nc.Record((clean.u + 50) * running, (clean.y + 70) * running)
    report = nc.validate(model, stopped)
    assert report.rmse_by_record == pytest.approx(0.02, rel=0.25)
    assert len(report.rmse_by_record) == 2
    assert "shut down" in repr(report)
    with pytest.raises(ValueError, match="between its shutdowns"):
        nc.validate(model, stopped, warmup=400)


@pytest.mark.parametrize("period", [360, 2 * np.pi])
def test_an_angle_is_brought_to_the_turn_of_the_training_record(period):
    def heading(seed, first, scale=1.0, offset=0.0):
        u = offset + scale * np.append(np.full(60, first), rig(seed).u)
        angle = 12 * (first * scale + offset + lagged(u - u[0])) + 0.1 * white(seed, len(u))
        return nc.Record(u, angle % 360 * period / 360)

    model = fitted(training := heading(0, -1))
    records = [heading(1, 1), heading(2, -1), [heading(3, 1), heading(4, -1)]]
    records += [heading(5, 1, 0.3, 1)] * (period == 360)
    for record in records:
        assert nc.validate(model, record).rmse < 0.15 * period / 360
    assert says(nc.validate(model, records[0]).notes, f"moved by +{period:.6g}")
    for start in range(100, 400, 50):
        assert nc.validate(model, training[start:]).seen


def test_an_offset_is_not_taken_for_a_turn():
    model = fitted(nc.Record(rig(0).u, rig(0).y + 2 * np.pi))
    assert nc.validate(model, rig(1)).fit < 0

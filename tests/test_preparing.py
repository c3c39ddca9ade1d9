"""The methods that prepare a record, and its plots."""

import control as ct
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import least_squares
from scipy.signal import detrend, lfilter

import nncontrol as nc

K = np.arange(1000)


def named(u, y, dt=0.1):
    return nc.Record(u, y, dt, inputs=["valve"], outputs=["level"])


def first_order(u, gain, lag, dead_time, dt):
    """gain e^(-dead_time s) / (lag s + 1) behind a zero-order hold, from rest."""
    whole, part = divmod(dead_time / dt, 1)
    pole, late = np.exp(-dt / lag), np.exp(-(1 - part) * dt / lag)
    return gain * lfilter([*np.zeros(int(whole) + 1), 1 - late, late - pole], [1, -pole], u)


@pytest.mark.parametrize("factor", [2, 5, 10])
@pytest.mark.parametrize("seed", range(3))
def test_decimation_keeps_gain_lag_and_dead_time(factor, seed):
    u = nc.random_steps(5000, hold=(20, 200), seed=seed) * (np.arange(5000) > 100)
    short = named(u + 50, 300 + first_order(u, -2.8, 80, 33, 1), 1).decimate(factor)
    fit = least_squares(
        lambda p: 300 + first_order(short.u[0] - 50, *p, short.dt) - short.y[0], [-2, 60, 25]
    )
    np.testing.assert_allclose(fit.x, [-2.8, 80, 33], rtol=0.01)
    assert (short.dt, len(short), short.layout[:2]) == (
        factor,
        5000 / factor,
        (("valve",), ("level",)),
    )


@given(st.integers(1, 30), st.integers(31, 400), st.floats(-1e9, 1e9))
def test_decimation_leaves_a_ramp_on_any_offset_straight(factor, samples, offset):
    ramp = offset + 0.5 * np.arange(samples)
    short = nc.Record([ramp, np.full(samples, offset)], ramp).decimate(factor)
    np.testing.assert_allclose(short.y[0], ramp[::factor], rtol=0, atol=1e-5)
    np.testing.assert_allclose(short.u[0], ramp[::factor] + (factor - 1) / 4, rtol=0, atol=1e-5)
    assert (short.u[1] == offset).all()


def test_decimation_stops_what_would_alias():
    slow, hum = np.sin(K / 50), np.cos(2 * np.pi * 0.19 * K)
    short = nc.Record(None, 1e5 + slow + hum).decimate(5)
    errors = np.abs(short.y[0] - 1e5 - slow[::5])
    assert errors[5:-5].max() < 0.01
    assert errors.max() < 0.4


def test_gaps_and_lab_values_survive_decimation():
    y = 20 + np.sin(K / 80)
    gapped = np.where((K % 7 == 3) | ((K >= 400) & (K < 500)), np.nan, y)
    short = nc.Record(K, [gapped, np.where(K % 30 == 7, y, np.nan), K * np.nan]).decimate(10)
    assert np.flatnonzero(np.isnan(short.y[0])).tolist() == list(range(41, 50))
    assert np.nanmax(np.abs(short.y[0] - y[::10])) < 0.01
    np.testing.assert_array_equal(short.y[1, 1::3], y[7:990:30])
    assert np.isfinite(short.y[1]).sum() == 34
    assert np.isnan(short.y[2]).all()


def test_detrending():
    u, y = np.random.default_rng(0).normal(size=(2, 1000)) + 0.01 * K + 1e4
    record = named(u, y)
    np.testing.assert_allclose(record.detrend().y[0], detrend(y), atol=1e-9)
    np.testing.assert_allclose(record.detrend(0).u[0], u - u.mean(), atol=1e-9)
    curved = named(u, np.where(K % 3, np.nan, 5 + K**2)).detrend(2, "level")
    np.testing.assert_array_equal(curved.u, record.u)
    np.testing.assert_allclose(curved.y[0], np.where(K % 3, np.nan, 0), atol=1e-6)


def test_selecting_by_time():
    record = named(K, K)
    assert record.between(0.3, 0.7).y[0].tolist() == [3, 4, 5, 6]
    assert record.between(stop=0.25).y[0].tolist() == [0, 1, 2]
    assert record.between(99.8, 1e300).y[0].tolist() == [998, 999]
    assert record.between(-5).layout == record.layout


@given(st.lists(st.booleans(), min_size=1).filter(any))
def test_selecting_by_mask_gives_the_longest_stretches(flags):
    samples = np.arange(len(flags))
    parts = [part.y[0] for part in named(samples, samples).select(flags)]
    np.testing.assert_array_equal(np.concatenate(parts), samples[flags])
    assert all((np.diff(part) == 1).all() for part in parts)
    assert len(parts) == len("".join(" x"[flag] for flag in flags).split())


def test_short_stretches_can_be_left_out():
    parts = named(K, K).select((K < 3) | (K > 900), shortest=4)
    assert list(map(len, parts)) == [99]


def test_unwrapping_leaves_other_channels_alone():
    angle, power = 500 * np.sin(K / 60) + 20, 1000.0 * (K % 100 < 50)
    u, y = [angle % 360, power / 4], [np.where(K % 9 == 5, np.nan, angle % 360), power]
    record = nc.Record(u, y, outputs=["heading", "power"])
    straight = record.unwrap()
    np.testing.assert_allclose(straight.u, [angle, power / 4], atol=1e-9)
    np.testing.assert_allclose(straight.y, [np.where(K % 9 == 5, np.nan, angle), power], atol=1e-9)
    np.testing.assert_array_equal(record.unwrap(channels="heading").u, record.u)
    radians = np.radians(angle)
    wrapped = nc.Record(None, np.angle(np.exp(1j * radians)))
    np.testing.assert_allclose(wrapped.unwrap(2 * np.pi).y[0], radians)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda r: r.decimate(0), "factor must be at least 1"),
        (lambda r: r.decimate(2.5), "factor must be a whole number"),
        (lambda r: r.decimate(1000), "there are 1000 samples"),
        (lambda r: r.detrend("linear"), "degree must be a whole number"),
        (
            lambda r: r.detrend(channels="flow"),
            r"no channel 'flow'; choose from \['valve', 'level'\]",
        ),
        (lambda r: r.between(200, 300), "time runs from 0 to 99.9"),
        (lambda r: r.between(5, 2), "no sample lies from 5 to before 2"),
        (lambda r: r.between(np.nan), "start must be one finite number"),
        (lambda r: r.select(K), "True or False for each sample"),
        (lambda r: r.select(K[1:] > 0), "each of 1000 samples"),
        (lambda r: r.select(K < 0), "not true at any sample"),
        (lambda r: r.unwrap(0), "period must be one positive number"),
        (lambda r: r.unwrap(), "no channel looks like an angle modulo 360"),
        (lambda r: r[:20].frequency_response(), "level has 20 measurements"),
        (lambda r: named(0 * K, K).frequency_response(), "samples from before it"),
        (lambda r: nc.Record(None, K).frequency_response(), "both inputs and outputs"),
    ],
)
def test_mistakes_are_named(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call(named(K, K))


def test_lab_values_are_drawn_as_points():
    record = named(np.sin(K / 50), np.where((K % 30 == 0) | (K > 900), K, np.nan))
    for figure in (record.plot(), nc.Gain(1).simulate(record).plot()):
        measured = figure.axes[0].lines[0]
        assert measured.get_marker() == "o"
        assert np.flatnonzero(measured.get_markevery()).tolist() == list(range(0, 900, 30))
    assert record.plot().axes[1].lines[0].get_marker() == "None"


s, DT = ct.tf("s"), 0.5
LAG, RESONANCE = 2 / (5 * s + 1), 0.2 / (s**2 + 0.03 * s + 0.2)
SLOW, TANK = -2.8 / ((115 * s + 1) * (35 * s + 1)), 0.05 / (s * (3 * s + 1))
STEP = 20.0 * (np.arange(1800) >= 50)


def output(plant, u, delay=0):
    sampled = ct.c2d(plant, DT)
    late = np.append(np.zeros(delay), u)[: len(u)]
    return lfilter([0, *sampled.num[0][0]], sampled.den[0][0], late)


def errors(measured, plant, delay=0, pair=(0, 0)):
    """Relative to python-control's response, where the coherence is high."""
    omega = 2 * np.pi * measured.frequencies
    true = ct.c2d(plant, DT)(z := np.exp(1j * omega * DT)) * z**-delay
    return np.abs(measured.response[pair] / true - 1)[measured.coherence[pair[0]] > 0.95]


def noisy(y, seed, size=0.02):
    return 300 + y + np.random.default_rng(seed).normal(0, size, np.shape(y))


@pytest.mark.parametrize(
    ("plant", "delay", "signal", "least"),
    [
        (LAG, 0, lambda seed: np.random.default_rng(seed + 9).normal(size=4000), 80),
        (RESONANCE, 0, lambda seed: nc.random_steps(4000, seed=seed), 60),
        (LAG, 100, lambda seed: nc.prbs(8000, hold=3, seed=seed), 60),
        (
            RESONANCE,
            3,
            lambda seed: np.tile(nc.multisine(500, band=(0.004, 0.1), seed=seed), 8),
            30,
        ),
        (LAG, 0, lambda seed: nc.prbs(127, seed=seed)[np.arange(2000) % 127], 30),
        (SLOW, 300, lambda seed: STEP, 20),
        (TANK, 10, lambda seed: STEP, 40),
    ],
    ids=["noise", "steps", "dead time", "multisine", "periodic PRBS", "step test", "integrator"],
)
def test_the_frequency_response_is_the_plants(plant, delay, signal, least):
    for seed in range(3):
        u = signal(seed)
        measured = named(50 + u, noisy(output(plant, u, delay), seed), DT).frequency_response()
        found = errors(measured, plant, delay)
        assert len(found) >= least, seed
        assert np.median(found) < 0.05, seed
        assert found.max() < 0.2, seed


def test_correlated_inputs_are_told_apart():
    for seed in range(3):
        first = nc.random_steps(6000, seed=seed)
        second = 0.7 * first + 0.5 * nc.random_steps(6000, seed=seed + 9)
        y = [output(LAG, first) + output(RESONANCE, second, 20), np.zeros(6000)]
        measured = nc.Record(
            [first, 1e6 * second], noisy(np.array(y), seed), DT
        ).frequency_response()
        assert measured.response.shape == (2, 2, len(measured.frequencies))
        assert np.median(errors(measured, LAG)) < 0.05
        assert np.median(errors(measured, RESONANCE / 1e6, 20, (0, 1))) < 0.05
        assert measured.coherence[1].max() < 0.8


def test_the_coherence_is_the_share_that_the_input_explains():
    u, noise = np.random.default_rng(0).normal(size=(2, 20_000))
    measured = nc.Record(u, u + noise / 2).frequency_response()
    assert measured.coherence[0, -40:].mean() == pytest.approx(0.8, abs=0.02)


def test_the_frequency_response_bears_gaps_and_lab_values():
    plant, k = 1 / (25 * s + 1), np.arange(12_000)
    for seed in range(3):
        u = nc.random_steps(12_000, hold=(30, 200), seed=seed)
        y = noisy(output(plant, u), seed)
        lost = (np.random.default_rng(seed).random(12_000) < 0.2) | ((k > 3000) & (k < 4500))
        record = nc.Record(u, np.where([lost, k % 30 > 0], np.nan, y), DT)
        measured = record.frequency_response()
        for row in (0, 1):
            assert len(found := errors(measured, plant, pair=(row, 0))) > 30
            assert np.median(found) < 0.04
        assert (np.isnan(measured.response[1, 0]) == (measured.frequencies > 1 / 30)).all()
    assert len(measured.plot().axes) == 6


def test_the_bode_plot_fades_where_the_coherence_is_low():
    measured = named(STEP, noisy(output(SLOW, STEP, 300), 0), DT).frequency_response()
    assert repr(measured).startswith("Frequency response valve -> level at ")
    gain, phase, _ = measured.plot().axes
    opacity, coherence = gain.collections[0].get_alpha(), measured.coherence[0]
    assert opacity[coherence > 0.8].min() == 1
    assert opacity[coherence < 0.3].max() < 0.2
    degrees = phase.collections[0].get_offsets()[:8, 1]
    assert (np.diff(degrees) < 0).all()

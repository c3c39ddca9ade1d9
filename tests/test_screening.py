"""What the screening leaves out, and above all what it keeps. No model is fitted here."""

import subprocess
import sys
import warnings

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.signal import lfilter

import nncontrol as nc
from nncontrol.diagrams.batch import Batch
from nncontrol.identification.cleaning import cleaned
from nncontrol.identification.screening import Prepared

SEEDS = range(4)
N = 1200
K = np.arange(N)


def noise(size, seed):
    return np.random.default_rng(seed + 1000).normal(0, size, N)


def late(u, delay):
    return u[np.maximum(K - delay, 0)]


def lag(u, pole, delay=1):
    return u[0] + lfilter([1 - pole], [1, -pole], late(u, delay) - u[0])


def steps(seed, limits=(0, 100), hold=(10, 60)):
    return nc.random_steps(N, limits, hold=hold, seed=seed)


def step(at=50, low=30.0, high=70.0):
    return np.where(at <= K, high, low)


def pulses(seed, width=2, count=40):
    random, u = np.random.default_rng(seed), np.zeros(N)
    for start in random.choice(np.arange(20, N - 320, 20), count, replace=False):
        u[start + random.integers(8) :][:width] = random.uniform(0.5, 1.5)
    return u


def rounded(y, quantum):
    return quantum * np.round(y / quantum)


def loop(seed, law, glitch=None):
    """A lag under feedback. The controller sees the glitch, if there is one."""
    u, y, x, total = np.zeros(N), noise(0.02, seed), 0.0, 0.0
    for k in K:
        y[k] = -127 if glitch and k in glitch else y[k] + x
        error = 2 * (k // 300 % 2) - y[k]
        total += np.clip(error, -3, 3)
        u[k] = law(error, total)
        x = 0.9 * x + 0.1 * u[max(k - 2, 0)]
    return u, y


def pi(error, total):
    return np.clip(1.5 * error + 0.1 * total, -20, 20)


def screened(u, y, dt=1.0):
    u, y = np.atleast_2d(u).T.astype(float), np.atleast_2d(y).T.astype(float)
    names = [tuple(f"{side}{i}" for i in range(x.shape[1])) for side, x in (("u", u), ("y", y))]
    return cleaned(Batch(u, y, np.array([[0, len(y)]]), dt), *names)


def through(u, plant, size, seed):
    return u, plant(u) + noise(size, seed)


def high_pass(u, delay=0):
    return lfilter([0.004, -0.004], [1, -0.2], late(u, delay) - u[0])


def sticking(u):
    speed, positions = 0.0, [0.0]
    for force in u[1:]:
        free = 0.9 * speed + 0.1 * force
        speed = np.sign(free) * max(abs(free) - 0.04, 0)
        positions.append(positions[-1] + speed)
    return np.array(positions)


def doublet(width):
    return 50 + 10.0 * between(100, 100 + width) - 10 * between(100 + width, 100 + 2 * width)


def between(start, stop):
    return (start <= K) & (stop > K)


def white(seed):
    return np.random.default_rng(seed).normal(size=N)


TRUE = {
    "pulses": lambda s: through(pulses(s), lambda u: lag(u, 0.1), 0.01, s),
    "one-sample pulses, late": lambda s: through(pulses(s, 1), lambda u: late(u, 300), 0.01, s),
    "pulses near the noise": lambda s: through(pulses(s, 1), lambda u: lag(u, 0.2), 0.08, s),
    "pulses, cubed": lambda s: through(pulses(s), lambda u: late(u, 7) ** 3, 0.01, s),
    "pulses, noise-free": lambda s: through(pulses(s), lambda u: lag(u, 0.3), 0, s),
    "pulses, measured": lambda s: (
        pulses(s) + noise(0.005, s + 9),
        lag(pulses(s), 0.1, 0) + noise(0.01, s),
    ),
    "pulses on drift": lambda s: through(
        pulses(s), lambda u: u + np.cumsum(white(s)) / 50, 0.01, s
    ),
    "pulses of two inputs": lambda s: (
        [pulses(s), pulses(s + 9)],
        late(pulses(s), 3) - late(pulses(s + 9), 90) + noise(0.01, s),
    ),
    "one pulse": lambda s: through(pulses(s, 3, 1), lambda u: late(u, 40), 0.01, s),
    "rectified": lambda s: through(steps(s, (-1, 1), (1, 12)), lambda u: abs(late(u, 2)), 0.005, s),
    "heavy tails": lambda s: through(white(s), lambda u: late(u, 1) ** 3, 0.01, s),
    "high pass": lambda s: through(steps(s), high_pass, 0, s),
    "high pass, noisy": lambda s: through(steps(s), lambda u: high_pass(u, 30), 0.005, s),
    "high pass, one step": lambda s: through(step(), high_pass, 0.002 * s, s),
    "high pass, one late step": lambda s: through(
        step(), lambda u: high_pass(u, 99), 0.0005 * s, s
    ),
    "one step": lambda s: through(step(), lambda u: lag(u, 0.05 * s, 100 * s), 0.1, s),
    "one step, noise-free": lambda s: through(step(), lambda u: lag(u, 0.03 * s, 200), 0, s),
    "one step, drifting": lambda s: through(
        step(), lambda u: late(u, 60) + np.cumsum(white(s)) / 9, 0.05, s
    ),
    "one step, quantised": lambda s: (step(), rounded(late(step(), 80) + noise(0.2, s), 1)),
    "doublet": lambda s: through(doublet(1 + 3 * s), lambda u: lag(u, 0.05, 20), 0.05, s),
    "doublet, noise-free": lambda s: through(doublet(2 + 50 * s), lambda u: lag(u, 0.5, 20), 0, s),
    "static, noise-free": lambda s: through(steps(s), lambda u: 2 * late(u, 3), 0, s),
    "long rests, noise-free": lambda s: through(
        steps(s, hold=(5, 300)), lambda u: lag(u, 0.3), 0, s
    ),
    "quantised": lambda s: (u := steps(s, hold=(20, 300)), rounded(lag(u, 0.9) + noise(0.1, s), 1)),
    "quantised, fast": lambda s: (u := steps(s, hold=(2, 200)), rounded(lag(u, 0.4), 0.1)),
    "busy, then at rest": lambda s: (
        u := np.where(K < 600, steps(s, hold=(1, 3)), 50),
        rounded(lag(u, 0.5), 0.1),
    ),
    "held lab values": lambda s: (u := steps(s), (lag(u, 0.95) + noise(0.3, s))[K // 30 * 30]),
    "sparse lab values": lambda s: (
        u := steps(s),
        np.where(K % 30, np.nan, lag(u, 0.9) + noise(0.3, s)),
    ),
    "gaps": lambda s: (
        u := steps(s),
        np.where(K % 100 < 40 + K % 3, lag(u, 0.95) + noise(0.1, s), np.nan),
    ),
    "end of scale": lambda s: (u := steps(s), np.clip(lag(u, 0.9) + noise(0.2, s), 25, 70)),
    "end of scale, fast": lambda s: (u := steps(s), np.minimum(lag(u, 0.1) + noise(0.2, s), 70)),
    "dead zone": lambda s: through(
        steps(s, (-1, 1)), lambda u: (v := lag(u, 0.8)) - np.clip(v, -0.3, 0.3), 0, s
    ),
    "stiction": lambda s: through(steps(s, (-1, 1)), sticking, 0, s),
    "load step": lambda s: through(steps(s), lambda u: lag(u, 0.9) + 80 * s * (K > 900), 0.2, s),
    "load pulse": lambda s: through(
        steps(s), lambda u: lag(u, 0.9) + 60 * s * between(500, 600), 0.2, s
    ),
    "load in a step test": lambda s: through(
        step(), lambda u: lag(u, 0.98) + 5 * s * between(700, 750), 0.1, s
    ),
    "load on a quantised rest": lambda s: (
        step(),
        rounded(lag(step(), 0.9) - 15 * (700 + s < K), 0.5),
    ),
    "relay test": lambda s: loop(s, lambda error, total: 5 * np.sign(error)),
    "feedback": lambda s: loop(s, pi),
    "switching output": lambda s: through(np.sin(K / 40), lambda u: 1.0 * (u > 0.5), 0.003 * s, s),
    "heater on and off": lambda s: through(
        50.0 * (s % 2 == K // 200 % 2), lambda u: 20 + lag(u, 0.95), 0.1, s
    ),
    "heater, measured": lambda s: (
        lag(u := 50.0 * (K // 200 % 2 == 0), 0.7) + noise(0.2, s + 9),
        20 + lag(u, 0.95) + noise(0.1, s),
    ),
    "on and off, static": lambda s: through(
        nc.prbs(N, (0, 255), hold=30, seed=s), lambda u: u / 3, 0.1, s
    ),
    "from zero": lambda s: through(
        steps(s, (40, 60)) * (K > 99), lambda u: 20 + lag(u, 0.95), 0.1, s
    ),
    "three levels": lambda s: through(
        np.repeat([50.0, 100, 0, 50], N // 4), lambda u: lag(u, 0.3 * s), 0.1, s
    ),
    "steps across 360": lambda s: through(steps(s, (0, 360)), lambda u: lag(u, 0.1), 0, s),
    "steps of nearly a turn": lambda s: through(
        nc.prbs(N, (-3, 3), hold=20, seed=s), lambda u: u, 0.02, s
    ),
    "random bytes": lambda s: through(
        np.random.default_rng(s).integers(0, 256, N) * 1.0, lambda u: lag(u, 0.5), 0, s
    ),
    "time series": lambda s: (np.empty((0, N)), lag(white(s), 0.3 * s)),
}


@pytest.mark.parametrize("case", TRUE)
def test_true_samples_are_kept(case):
    for seed in SEEDS:
        u, y = TRUE[case](seed)
        batch, notes = screened(u, y)
        assert notes == [], seed
        np.testing.assert_array_equal(batch.y[:, 0], y)


ROOMS = {
    "slow": lambda s: through(steps(s), lambda u: 15 + 0.1 * lag(u, 0.95), 0.05, s),
    "fast": lambda s: through(steps(s, hold=(3, 20)), lambda u: 15 + 0.1 * lag(u, 0.2, 9), 0.05, s),
    "rough": lambda s: through(white(s), lambda u: 20 + 2 * lag(u, 0.4), 0.05, s),
    "one step": lambda s: through(step(), lambda u: 15 + 0.1 * lag(u, 0.99, 200), 0.02, s),
    "two steps": lambda s: through(doublet(400), lambda u: 15 + 0.1 * lag(u, 0.98, 20), 0.02, s),
    "noise-free": lambda s: through(steps(s), lambda u: 15 + 0.1 * lag(u, 0.9), 0, s),
    "quantised": lambda s: (
        u := steps(s),
        rounded(15 + 0.1 * lag(u, 0.95) + noise(0.02, s), 0.0625),
    ),
    "feedback": lambda s: ((run := loop(s, pi))[0], 20 + run[1]),
}


def left_out(u, y):
    batch, _ = screened(u, y)
    return np.isnan(batch.y[:, 0])


@pytest.mark.parametrize("room", ROOMS)
@pytest.mark.parametrize("code", [-127, 0, 9999])
def test_an_error_code_is_left_out_however_long_it_lasts(room, code):
    places = [(0, 2), (0, 30), (150, 151), (500, 503), (500, 550), (N - 1, N), (N - 200, N)]
    for seed in SEEDS:
        u, y = ROOMS[room](seed)
        for bad in [*(between(*place) for place in places), (K % 97 < 3) & (K > 60)]:
            found = left_out(u, np.where(bad, code, y))
            assert (found == bad).all(), (seed, np.flatnonzero(bad)[[0, -1]], found.sum())


@pytest.mark.parametrize("room", ROOMS)
def test_spikes_of_all_sizes_and_a_noisy_open_circuit_are_left_out(room):
    for seed in SEEDS:
        u, y = ROOMS[room](seed)
        spikes = np.zeros(N)
        spikes[[100, 450, 451, 700, 703, 900]] = [30, -25, 1e4, 40, 40, -1e30]
        assert (left_out(u, y + spikes) == (spikes != 0)).all(), seed
        bad = between(600, 680) | between(1000, 1040)
        assert (left_out(u, np.where(bad, noise(0.05, seed + 5), y)) == bad).all(), seed


@pytest.mark.parametrize("room", ["slow", "fast", "rough", "one step", "feedback"])
@pytest.mark.parametrize("stop", [390, N])
def test_a_frozen_reading_is_left_out(room, stop):
    for seed in SEEDS:
        u, y = ROOMS[room](seed)
        # At the end of its range, a reading that stays for good may be a saturated one.
        start = next(k for k in range(340, N) if stop < N or y[:k].min() < y[k] < y[:k].max())
        y[start:stop] = y[start]
        assert (left_out(u, y) == between(start, stop)).all(), seed


def test_an_error_code_within_the_range_is_left_out():
    for seed in SEEDS:
        u, y = through(steps(seed, (-1, 1)), lambda u: lag(u, 0.9), 0.01, seed)
        start = 100 + np.abs(y[100:1000]).argmax()
        for length in (3, 50):
            bad = between(start, start + length)
            assert (left_out(u, np.where(bad, 0, y)) == bad).all(), seed


def test_garbage_and_a_code_at_the_moment_of_the_step_are_left_out():
    for seed in SEEDS:
        u, y = ROOMS["one step"](seed)
        garbage = np.random.default_rng(seed).uniform(1e3, 1e4, N)
        for bad, values in ((between(50, 53), -127), (between(400, 420 + 30 * seed), garbage)):
            assert (left_out(u, np.where(bad, values, y)) == bad).all(), seed


def test_an_error_code_among_lab_values_is_left_out():
    for seed in SEEDS:
        u, y = ROOMS["slow"](seed)
        y = np.where(K % 20, np.nan, np.where(K == 600, -127, y))
        assert (left_out(u, y) == (np.isnan(y) | (K == 600))).all(), seed


def test_nothing_is_left_out_of_the_public_records(data):
    tanks = np.genfromtxt(data / "cascaded_tanks/dataBenchmark.csv", delimiter=",")[1:].T
    steam = np.loadtxt(data / "daisy_steam_generator/steamgen.dat").T
    heaters = np.loadtxt(data / "tclab_mimo_a/data.txt", delimiter=",", skiprows=1).T
    assert (tanks[2] == 10).sum() == 47
    for u, y in (
        tanks[[0, 2]],
        tanks[[1, 3]],
        (steam[1:5], steam[5:]),
        (heaters[1:3], heaters[3:]),
    ):
        assert screened(u, y)[1] == []


def test_a_glitch_that_the_controller_answers_is_left_out():
    for seed in SEEDS:
        assert (left_out(*loop(seed, pi, range(500, 503))) == between(500, 503)).all(), seed


def test_a_glitch_among_true_pulses_is_left_out_alone():
    for seed in SEEDS:
        u, y = TRUE["pulses"](seed)
        assert (left_out(u, np.where(between(500, 503), -127, y)) == between(500, 503)).all()


OFF = between(500, 700)


def shut_down(kind, seed, limits=(40, 60)):
    u = steps(seed, limits)
    y = 20 + 0.8 * lag(u, 0.9) + noise(0.1, seed)
    if kind == "cooling":
        u = u * ~OFF
        return u, 20 + 0.8 * lag(u, 0.9) - 15 * lag(1.0 * OFF, 0.97) + noise(0.1, seed)
    if kind == "frozen":
        return np.where(OFF, u[500], u), np.where(OFF, y[500], y)
    if kind == "frozen with noise":
        y = y + (y[500] + 30 - y[700]) * (K >= 700)
        return np.where(OFF, u[500], u), np.where(OFF, y[500] + noise(0.1, seed), y)
    size = 0.1 * (kind == "zero with noise")
    return np.where(OFF, noise(size, seed + 1), u), np.where(OFF, noise(size, seed + 2), y)


@pytest.mark.parametrize(
    ("kind", "limits"),
    [("cooling", (40, 60)), ("cooling", (990, 1010))]
    + [
        (kind, limits)
        for kind in ("zero", "zero with noise", "frozen", "frozen with noise")
        for limits in ((40, 60), (10, 90))
    ],
)
def test_a_shutdown_splits_the_record(kind, limits):
    for seed in SEEDS:
        u, y = shut_down(kind, seed, limits)
        batch, notes = screened(u, y, dt=2.0)
        before, after = nc.Record(u, y).split_at_shutdowns()
        # Noise hides the moment at which a signal at rest froze.
        assert (440 if kind == "frozen with noise" else 495) <= len(before) <= 500, seed
        assert 495 <= len(after) <= 500, seed
        np.testing.assert_array_equal(after.y[0], y[-len(after) :])
        np.testing.assert_array_equal(batch.y[:, 0], np.append(before.y, after.y))
        assert batch.spans.tolist() == [[0, len(before)], [len(before), len(before) + len(after)]]
        assert len(notes) == 1
        assert f"shut down from t = {2 * len(before)} to {2 * (N - len(after) - 1)};" in notes[0]


def test_a_shutdown_splits_a_step_test():
    u, y = ROOMS["one step"](0)
    assert list(map(len, nc.Record(u * ~OFF, y * ~OFF).split_at_shutdowns())) == [500, 500]


def test_rows_of_zeros_and_a_second_shutdown_split_the_record_too():
    u, y = through(steps(0, (40, 60)), lambda u: 20 + lag(u, 0.9), 0.1, 0)
    on = ~(between(200, 203) | OFF | between(1100, N))
    parts = nc.Record([u * on, np.full(N, 7.0)], [y * on, -y * on]).split_at_shutdowns()
    np.testing.assert_allclose(list(map(len, parts)), [200, 297, 400], atol=1)
    assert all(part.y.all() for part in parts)


@pytest.mark.parametrize(
    ("period", "low"),
    [(360, 0), (360, -180), (2 * np.pi, 0), (2 * np.pi, -np.pi), (4096, 0), (65536, -32768)],
)
@pytest.mark.parametrize("motion", ["turning", "spinning", "hovering"])
def test_an_angle_is_unwrapped(period, low, motion):
    for seed in SEEDS:
        u = steps(seed, (-1, 1))
        turns = {
            "turning": np.cumsum(lag(u + 0.3, 0.8)) / 80,
            "spinning": np.cumsum(0.25 + 0.1 * lag(u, 0.9)),
            "hovering": 0.03 * lag(u, 0.9),
        }[motion]
        angle = low + period * (turns + noise(5e-4, seed))
        angle = angle.round() if period > 360 else angle
        logged = (angle - low) % period + low
        batch, notes = screened([u, logged], logged)
        assert [note.split()[0] for note in notes] == ["u1", "y0"], seed
        for found in (batch.y[:, 0], batch.u[:, 1]):
            np.testing.assert_allclose(found, angle - angle[0] + logged[0], atol=1e-6)


def test_an_angle_is_unwrapped_across_a_gap_and_an_error_code():
    u = steps(0, (-1, 1))
    angle = np.cumsum(20 + lag(u, 0.9))
    logged = np.where(between(300, 330), np.nan, np.where(between(800, 803), 9999, angle % 360))
    batch, notes = screened(u, logged)
    expected = np.where(between(300, 330) | between(800, 803), np.nan, angle)
    np.testing.assert_allclose(batch.y[:, 0], expected)
    assert notes[1] == "y0 was logged modulo 360, and was unwrapped"


def prepared(records):
    return Prepared.of(records, nc.Gain(1))


def test_records_about_one_heading_agree_on_it():
    u = np.sin(K / 30)
    found = prepared(
        [nc.Record(sign * u + white(0) / 99, (sign * (10 * u + 1)) % 360) for sign in (1, -1)]
    )
    assert np.abs(found.raw.y).max() < 11.1


def test_the_notes_give_the_time_in_each_record():
    u, y = ROOMS["slow"](0)
    records = [nc.Record(u, y, 0.5), nc.Record(u, np.where(between(500, 503), -127, y), 0.5)]
    (note,) = prepared(records).notes
    assert note.startswith("3 outlying measurements were left out: ")
    assert note.endswith(" from t = 250 to 251 of record 2")


@given(st.sampled_from(list(ROOMS)), st.integers(-9, 9), st.floats(-1e3, 1e3), st.booleans())
def test_units_do_not_change_what_is_a_glitch(room, exponent, offset, flipped):
    u, y = ROOMS[room](0)
    y = (np.where(between(500, 503), -127, y) + offset) * (-1) ** flipped * 10.0**exponent
    assert (left_out(u / 10.0**exponent, y) == between(500, 503)).all()


@given(
    st.lists(st.tuples(*[st.sampled_from([0, 1, 2, 50, 359, np.nan])] * 2), min_size=1, max_size=60)
)
def test_any_short_record_is_screened_without_a_warning(rows):
    u, y = np.transpose(rows)
    with warnings.catch_warnings(action="error"):
        batch, _ = screened(np.nan_to_num(u), y)
    assert len(batch.u) == len(batch.y) == batch.samples


@pytest.mark.parametrize("at", [1, 3, 10, 50, N - 5])
def test_a_step_is_rich_enough(at):
    with warnings.catch_warnings(action="error"):
        assert prepared(nc.Record(step(at), lag(step(at), 0.9) + noise(0.1, 0))).notes == []


def test_a_log_that_begins_at_the_step_is_told_the_cure():
    with pytest.raises(ValueError, match="include some samples from before it"):
        prepared(nc.Record(step()[50:], lag(step(), 0.9)[50:]))


def test_the_screening_imports_no_slow_library():
    script = (
        "import sys, numpy as np, nncontrol as nc\n"
        "from nncontrol.identification.screening import Prepared\n"
        "u = nc.random_steps(500); y = u + np.random.default_rng(0).normal(0, 0.01, 500)\n"
        "y[99] = 50; assert Prepared.of(nc.Record(u, y), nc.Gain(1)).notes\n"
        "assert 'scipy.signal' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], check=True)

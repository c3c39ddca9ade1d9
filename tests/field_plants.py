"""Records as engineers bring them, simulated by SciPy alone."""

import numpy as np
from scipy import signal

import nncontrol as nc


def sampled(numerator, denominator, dt=1.0):
    (b,), a, _ = signal.cont2discrete((numerator, denominator), dt)
    return b, a


def response(u, gain, lags=(), dead_time=0.0, zero=0.0, integrator=False, fine=4):
    """From rest at u = 0, on a finer grid so that the dead time need not be whole."""
    denominator = np.append(np.poly(-1 / np.array(lags, float)) * np.prod(lags), [0] * integrator)
    numerator = [gain * zero, gain][not zero :]
    held = np.pad(np.repeat(u, fine), (round(fine * dead_time), 0))[: fine * len(u)]
    system = signal.cont2discrete(signal.tf2ss(numerator, denominator), 1 / fine)
    return signal.dlsim(system, held)[1][::fine, 0]


def coloured(random, samples, pole, size):
    """AR(1), driven by white noise of this size."""
    return signal.lfilter([size], [1, -pole], random.normal(size=samples))


def step_test(seed, noise=0.02, samples=600, at=30, size=20, **plant):
    u = size * (np.arange(samples) >= at)
    y = response(u, **plant) + noise * np.random.default_rng(seed).normal(size=samples)
    return nc.Record(u + 40, y + 50)


def looped(plant, law, outside, load=0.0):
    """u and y of `plant`, a pair (b, a), under u(k) = law(k, y(k)) with disturbances at both ends."""
    (b, a), load = plant, load * np.ones(len(outside))
    order = max(len(a), len(b))
    b, a, state = np.pad(b, (0, order - len(b))), np.pad(a, (0, order - len(a))), np.zeros(order)
    rows = []
    for k, added in enumerate(outside):
        u = law(k, y := state[0] + added)
        rows.append((u, y))
        state = np.append(b[1:] * (u + load[k]) - a[1:] * state[0] + state[1:], 0)
    return np.transpose(rows)


def pi(gain, integral_samples, set_point):
    total = 0.0

    def law(k, y):
        nonlocal total
        total += (set_point[k] - y) / integral_samples
        return gain * (set_point[k] - y + total)

    return law


def heat_exchanger():
    b, a = sampled([0.8], np.convolve([300, 1], [60, 1]), 5)
    return np.pad(b, (12, 0)), a


def historian(seed, moves=(0, 2.5, 0, -2)):
    """Steam under a PI controller, a measured feed, an unmeasured drift and a filtered sensor."""
    random, samples, pole = np.random.default_rng(seed), 4000, np.exp(-5 / 2500)
    feed = np.append(0, random.uniform(-4, 4, samples))[np.cumsum(random.random(samples) < 1 / 300)]
    outside = coloured(random, samples, 0.8, 0.04) + response(feed, -0.5, [30], 4)
    drift = coloured(random, samples, pole, 3 * np.sqrt(1 - pole**2))
    law = pi(1.5, 60, np.repeat(moves, samples // len(moves)))
    u, y = looped(heat_exchanger(), law, outside, drift)
    return nc.Record([u + 50, feed + 30], y + 80, 5, inputs=["steam", "feed"], outputs=["T"])


def two_masses(seed, samples=3000, friction=0.0):
    """A servo with a resonance at 35 Hz under a cascade, with 16-bit encoders on motor and load."""
    inertia, rate, quantum = 0.005, 2 * np.pi * 35, 2 * np.pi / 2**16
    time, dither = np.arange(samples) / 1000, nc.prbs(samples, (-0.4, 0.4), hold=5, seed=seed)
    (angles, speeds), last, rows = np.zeros((2, 2)), 0.0, []
    for wanted, extra in zip(np.sin(np.pi * time) + 0.4 * np.sin(8 * time), dither, strict=True):
        read = quantum * np.round(angles / quantum)
        torque = np.clip(0.6 * (15 * (wanted - read[0]) - 1000 * (read[0] - last)) + extra, -2, 2)
        rows.append((torque, *read))
        last = read[0]
        for _ in range(10):
            twist = (rate**2 * np.diff(angles) + 0.06 * rate * np.diff(speeds))[0] / 2
            drive = (torque - friction * np.tanh(100 * speeds[0]) - 0.001 * speeds[0]) / inertia
            speeds = speeds + 1e-4 * np.array([drive + twist, -twist])
            angles = angles + 1e-4 * speeds
    return np.transpose(rows)

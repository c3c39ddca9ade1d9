"""Tasks for networks with memory."""

import numpy as np

import nncontrol as nc
from nncontrol.arrays import generator

MOST_SAMPLES = 1_000_000


def _check_length(samples: int) -> None:
    if samples > MOST_SAMPLES:
        raise ValueError(
            f"this asks for {samples:,} samples, and the limit is {MOST_SAMPLES:,}; use fewer"
        )


def levels(samples: int = 3000, seed: int = 0) -> nc.Record:
    """The value k/10 lasts k samples, and then k is drawn anew. The task is to predict the next.

    Both signals are 5 (value - 0.5), so squared errors are 25 times those in the value's units.
    """
    _check_length(samples)
    random, k, values = generator(seed), 5, list[float]()
    while len(values) <= samples:
        k = (k - 1 + int(random.integers(1, 9))) % 9 + 1
        values += [5 * (k / 10 - 0.5)] * k
    return nc.Record(values[:samples], values[1 : samples + 1])


def two_sines(samples: int = 3000, seed: int = 0) -> nc.Record:
    """A sine whose period switches between 10 and 20 samples. The task is to say which: +1 or -1."""
    _check_length(samples)
    lengths = generator(seed).integers(40, 81, samples // 40 + 1)
    fast = np.repeat(np.arange(len(lengths)) % 2 == 0, lengths)[:samples]
    return nc.Record(np.sin(np.cumsum(2 * np.pi / np.where(fast, 10, 20))), np.where(fast, 1, -1))


def bus_route(seed: int = 0) -> nc.Record:
    """Twenty stops, ten of them asked for by a bell 1 to 10 samples before. The task is to halt."""
    random, signals = generator(seed), np.zeros((3, 500))
    stops = np.cumsum(random.integers(20, 26, 20)) - 1
    asked = random.permutation(stops)[:10]
    signals[0, stops] = signals[1, asked - np.arange(1, 11)] = signals[2, asked] = 1
    return nc.Record(signals[:2], signals[2], inputs=["stop", "bell"], outputs=["halt"])


def mackey_glass(samples: int, discard: int = 1000) -> np.ndarray:
    """dx/dt = -0.1 x + 0.2 x(t-17) / (1 + x(t-17)^10) from x = 0.8, at whole times from `discard`.

    It is integrated by RK4 in steps of 0.05, with the delayed midpoint from a cubic Hermite spline.
    """
    _check_length(samples + discard)
    h, delay = 0.05, 340
    x, slopes = [0.8], list[float]()

    def rate(now: float, late: float) -> float:
        return -0.1 * now + 0.2 * late / (1 + late**10)

    for k in range(20 * (discard + samples - 1)):
        start = middle = end = 0.8
        if (i := k - delay) >= 0:
            start, end = x[i], x[i + 1]
            middle = (start + end) / 2 + h * (slopes[i] - slopes[i + 1]) / 8
        slopes.append(k1 := rate(x[k], start))
        k2 = rate(x[k] + h / 2 * k1, middle)
        k3 = rate(x[k] + h / 2 * k2, middle)
        x.append(x[k] + h / 6 * (k1 + 2 * (k2 + k3) + rate(x[k] + h * k3, end)))
    return np.array(x[20 * discard :: 20])

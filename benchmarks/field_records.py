"""Seeded records of the kinds that engineers bring, each with the plant that made it.

A plant is a static curve at its input, lags, perhaps a zero, a resonance or an integrator, and a
fractional dead time. It is simulated here by SciPy, on a grid four times as fine as the record's.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import signal

import nncontrol as nc

FINE = 4
KINDS = ("step", "steps", "historian", "dithered loop")


@dataclass(frozen=True)
class Process:
    """Times are in samples, and the dead time is a whole number of fine steps."""

    gain: float
    numerator: np.ndarray
    denominator: np.ndarray
    dead_time: float
    lag: float
    bend: float = 0.0

    @property
    def integrates(self) -> bool:
        return self.denominator[-1] == 0

    @property
    def response_time(self) -> float:
        return self.lag + self.dead_time

    def curve(self, u):
        """An equal-percentage valve, or its mirror image, with a slope of 1 at zero."""
        return np.expm1(self.bend * u) / self.bend if self.bend else u

    def _fine(self):
        system = signal.tf2ss(self.gain * self.numerator, self.denominator)
        return signal.cont2discrete(system, 1 / FINE)[:3]

    def stepper(self) -> Callable[[float], float]:
        """A function that holds its input for a sample, and returns the output after that."""
        a, b, c = self._fine()
        x, line = np.zeros(len(a)), [0.0] * round(FINE * self.dead_time)
        whole = np.linalg.matrix_power(a, FINE)
        driven = np.hstack([np.linalg.matrix_power(a, i) @ b for i in reversed(range(FINE))])

        def step(u: float) -> float:
            nonlocal x
            line.extend([u] * FINE)
            x = whole @ x + driven @ line[:FINE]
            del line[:FINE]
            return c[0] @ x

        return step

    def linear_response(self, u: np.ndarray) -> np.ndarray:
        step = self.stepper()
        return np.array([0.0, *map(step, u[:-1])])

    def pi(self, slowness: float = 1.0) -> tuple[float, float]:
        """Skogestad's gain and integral time, with half of the lags counted as dead time."""
        delay = self.dead_time + 1 + self.lag / (1 if self.integrates else 3)
        time = (1 + slowness) * delay
        if self.integrates:
            return 1 / (self.gain * time), 4 * time
        return 0.6 * self.lag / (self.gain * time), min(0.6 * self.lag, 4 * time)


class Field(NamedTuple):
    """`fresh` is another record of the same experiment in open loop, for checking bands.

    `second` is the path from a measured disturbance, and `pi` the controller during the log.
    The plant's signals are departures from the input's `level` and the `output_level`.
    """

    kind: str
    record: nc.Record
    fresh: nc.Record
    plant: Process
    second: Process | None
    pi: tuple[float, float] | None
    disturbance: Callable[[int], np.ndarray]
    noise: Callable[[int], np.ndarray]
    description: str
    level: float
    output_level: float
    setpoint: np.ndarray | None


def process(random: np.random.Generator, lag: float, may_integrate: bool = True) -> Process:
    forms = ["one lag", "two lags", "many lags", "inverse", "resonant", "integrating"]
    shares = np.array([0.25, 0.33, 0.12, 0.08, 0.1, 0.12 * may_integrate])
    form = random.choice(forms, p=shares / shares.sum())
    parts = {"one lag": [1.0], "integrating": [1.0], "many lags": random.uniform(0.3, 1, 4)}
    lags = np.array(parts.get(form, [1, random.uniform(0.1, 0.9)]))
    lags = lags * lag / lags.sum()
    numerator, denominator = np.ones(1), np.poly(-1 / lags) * lags.prod()
    if form == "inverse":
        numerator = np.array([-random.uniform(0.15, 0.5) * lag, 1])
    if form == "resonant":
        denominator = np.array([lag**2 / 4, random.uniform(0.3, 0.8) * lag, 1])
    gain = random.choice([-1, 1]) * np.exp(random.uniform(-1.5, 1.5))
    dead_time = lag * random.choice([0, 0.1, 0.3, 1, 2], p=[0.2, 0.3, 0.3, 0.15, 0.05])
    dead_time = round(FINE * dead_time * random.uniform(0.6, 1.4)) / FINE
    if form == "integrating":
        gain, denominator = gain / (3 * lag + dead_time), np.append(denominator, 0)
    return Process(gain, numerator, denominator, dead_time, lag)


def field(seed: int) -> Field:
    random, kind = np.random.default_rng(seed), KINDS[seed % len(KINDS)]
    closed = kind in ("historian", "dithered loop")
    plant = process(random, np.exp(random.uniform(np.log(5), np.log(60 if closed else 400))))
    size, time = random.uniform(3, 15), plant.response_time
    if kind != "step" and not plant.integrates and random.random() < 0.3:
        plant = Process(**vars(plant) | {"bend": random.uniform(-0.6, 0.6) / size})
    swing = size * abs(plant.gain) * (2 * time if plant.integrates else 1)
    white, colour = (
        swing * np.exp(random.uniform(np.log(0.002), np.log(0.06))),
        random.choice([0, 0.8]),
    )
    drifting = closed or random.random() < 0.35
    drift = (
        drifting
        * size
        * np.exp(random.uniform(np.log(0.05), np.log(0.5)))
        * (1 if closed else 0.15)
    )
    drift *= 0.3 if plant.integrates else 1
    drift_lag = time * random.uniform(2, 10)

    def noise(samples: int) -> np.ndarray:
        return white * _coloured(random, samples, colour)

    def disturbance(samples: int) -> np.ndarray:
        """At the plant's input, with a start at rest."""
        load = drift * _coloured(random, samples, np.exp(-1 / drift_lag))
        return load - load[0] * np.exp(-np.arange(samples) / drift_lag)

    second = (
        process(random, plant.lag * random.uniform(0.4, 1.5), False)
        if kind == "historian" and not plant.integrates and random.random() < 0.5
        else None
    )
    pi = plant.pi(random.uniform(1, 4)) if closed else None
    quantum = 2 * white * (random.random() < 0.3)
    gaps, levels = random.random() < 0.3, random.uniform(20, 80, 3)
    dt = random.choice([0.1, 1, 5, 30])

    def logged(
        plan: np.ndarray, controller: tuple[float, float] | None, dither: float = 0
    ) -> nc.Record:
        samples = len(plan)
        feed = second and _levels(random, samples, 4 * time) * 0.5 * swing / abs(second.gain)
        outside = noise(samples) + (second.linear_response(feed) if second else 0)
        extra = dither * np.sign(_levels(random, samples, time / 2))
        u, y = _loop(plant, controller, plan, disturbance(samples), outside, extra, quantum)
        if gaps:
            y[random.random(samples) < 0.02] = np.nan
            y[(start := random.integers(samples // 2, samples)) : start + samples // 30] = np.nan
        inputs = [u + levels[0], *([feed + levels[1]] if second else [])]
        return nc.Record(inputs, y + levels[2], dt)

    def open_loop_plan() -> np.ndarray:
        if kind == "step":
            before = max(10, round(time * random.uniform(0.1, 1)))
            return np.repeat(
                [0, size], [before, round(plant.dead_time + plant.lag * random.uniform(4, 8)) + 30]
            )
        holds = (time * random.uniform(1.5, 4, random.integers(4, 8))).astype(int) + 5
        return np.repeat(np.append(0, size * random.uniform(-1, 1, len(holds) - 1)), holds)

    if closed:
        samples = int(np.clip(time * random.uniform(40, 90), 1000, 8000))
        moves = random.integers(3, 9) if kind == "historian" else 1
        sizes = random.choice([-1, 1], moves) * random.uniform(0.4, 1, moves) * 0.6 * swing
        edges = np.sort(random.uniform(0.05, 0.9, moves)) * samples
        plan = np.append(0, sizes)[edges.searchsorted(np.arange(samples))]
        record = logged(plan, pi, 0.4 * size * (kind == "dithered loop"))
    else:
        plan, record = None, logged(open_loop_plan(), None)
    low, high = record.u[0].min() - levels[0], record.u[0].max() - levels[0]
    fresh = logged(np.clip(open_loop_plan(), low, high), None)
    facts = {
        "curved": plant.bend,
        "drift": drift,
        "quantised": quantum,
        "gaps": gaps,
        "feed": second,
    }
    description = ", ".join(
        [f"order {len(plant.denominator) - 1}", *["integrating"] * bool(plant.integrates)]
        + [name for name, value in facts.items() if value]
    )
    return Field(
        kind,
        record,
        fresh,
        plant,
        second,
        pi,
        disturbance,
        noise,
        description,
        levels[0],
        levels[2],
        plan,
    )


def _coloured(random: np.random.Generator, samples: int, pole: float) -> np.ndarray:
    white = random.normal(size=samples + 1)
    return signal.lfilter([np.sqrt(1 - pole**2)], [1, -pole], white[1:], zi=pole * white[:1])[0]


def _levels(random: np.random.Generator, samples: int, hold: float) -> np.ndarray:
    """From zero, jumps to levels within -1 and 1 after holds of about this length."""
    jumps = np.cumsum(random.random(samples) < 1 / max(hold, 2))
    return np.append(0, random.uniform(-1, 1, samples))[jumps]


def _loop(plant, pi, plan, load, outside, dither, quantum) -> tuple[np.ndarray, np.ndarray]:
    """`plan` is the input or, under a PI controller, the set point."""
    step, output, integral, rows = plant.stepper(), 0.0, 0.0, []
    for k, wanted in enumerate(plan):
        y = output + outside[k]
        y = quantum * round(y / quantum) if quantum else y
        u = wanted
        if pi:
            integral += (wanted - y) / pi[1]
            u = pi[0] * (wanted - y + integral) + dither[k]
        rows.append((u, y))
        output = step(plant.curve(u) + load[k])
    return tuple(np.transpose(rows))

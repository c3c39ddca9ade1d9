"""Made-up experiments with known truth: short and long, noisy, drifting, barely or very nonlinear.

The defaults of `identify` are developed on these, so that no measured test record steers them.
Test outputs are noise-free after the warm-up.
"""

from collections.abc import Callable
from dataclasses import replace

import control as ct
import numpy as np
from records import Case
from scipy.signal import lfilter

import nncontrol as nc
import plants


def case(plant: plants.Plant, samples: int, noise: float, colour: float = 0, seed: int = 0) -> Case:
    random = np.random.default_rng(seed)

    def noisy(record: nc.Record, until: int) -> nc.Record:
        white = random.normal(size=(len(record.y), len(record) + 500))
        coloured = lfilter([np.sqrt(1 - colour**2)], [1, -colour], white)[:, 500:]
        added = (coloured + 0.2 * white[:, :-500] * (colour > 0)) * (np.arange(len(record)) < until)
        return record.with_signals(
            record.u, record.y + noise * record.y.std(1, keepdims=True) * added
        )

    train = noisy(plant.experiment(samples, seed=seed), samples)
    return Case(train, [[noisy(plant.experiment(2200, seed=seed + 100)[200:], 30)]], 30, None)


def made_up(*blocks: object, hold: tuple[int, int] = (2, 15)) -> plants.Plant:
    return plants.Plant(nc.series(*blocks), "made up", "none", 1, (-2, 2), hold)


def lag(*poles: complex, zero: float = 0) -> ct.TransferFunction:
    denominator = np.poly(poles).real
    return ct.tf(
        np.array([1, -zero]) * denominator.sum() / (1 - zero),
        [*denominator, 0][: max(3, len(poles) + 1)],
        1,
    )


def friction() -> nc.Diagram:
    def update(x, u):
        return [0.97 * x[0] + 0.1 * u[0] - 0.06 * np.tanh(8 * x[0]), 0.7 * x[1] + 0.3 * x[0]]

    return nc.Discrete(update, lambda x, u: x[1], states=2)


def exchanger() -> nc.Diagram:
    def update(x, u):
        flow = 0.15 + 0.05 * u[0]
        return [x[0] + flow * (u[1] - x[0]), x[1] + 0.08 * (x[0] - x[1]) - 0.3 * flow * (x[1] + 2)]

    return nc.Discrete(update, lambda x, u: x[1], states=2, inputs=2)


def hysteresis() -> nc.Diagram:
    """A mass on a Bouc-Wen spring."""

    def rate(x, u):
        position, speed, force = x
        yielding = speed - 0.8 * abs(speed) * force + 0.3 * speed * abs(force)
        return [speed, 1.5 * u[0] - 0.1 * speed - 0.5 * position - force, yielding]

    return nc.Continuous(rate, lambda x, u: x[0], states=3).discretize(0.4).replace(dt=1.0)


def overflowing() -> nc.Diagram:
    def update(x, u):
        upper, lower = np.sqrt(np.maximum(x, 1e-3))
        flows = np.stack([0.3 + 0.13 * (u[0] - upper), 0.11 * (upper - lower)])
        return np.minimum(x + flows, [9, 8])

    return nc.Discrete(update, lambda x, u: x[1], states=2, x0=5)


def surge_tank() -> nc.Diagram:
    def update(x, u):
        return [0.8 * x[0] + 0.2 * np.sinh(u[0]), x[1] + 0.02 * x[0]]

    return nc.Discrete(update, lambda x, u: x[1], states=2)


def titration() -> nc.Diagram:
    return nc.series(lag(0.9), nc.Static(lambda x: np.arcsinh(12 * (x - 0.3))), lag(0.5))


def pendulum() -> nc.Diagram:
    def rate(x, u):
        return [x[1], 0.3 * u[0] - np.sin(x[0]) - 0.25 * x[1]]

    return nc.Continuous(rate, lambda x, u: x[0], states=2).discretize(0.05).replace(dt=1.0)


def servo(samples: int, seed: int, kicks: float) -> nc.Record:
    """A slide with dry friction, logged fast under position control, with kicks added to its force."""
    random = np.random.default_rng(seed)
    speeds = np.resize(np.repeat([0.3, 0, 0.6, 0, 1, 0], [350, 70] * 3), samples)
    path = np.cumsum(
        lfilter([0.02], [1, -0.98], speeds * np.sign(np.sin(np.arange(samples) / 400)))
    )
    push = kicks * nc.random_steps(samples, hold=(100, 400), seed=seed + 1)
    position, speed, rows = 0.0, 0.0, []
    for goal, kick, noise in zip(path, push, 0.003 * random.normal(size=samples), strict=True):
        force = 0.3 * (goal - position - noise) - 4 * speed + kick
        rows.append((force, position + noise))
        friction = 0.4 * speed + 0.25 * np.tanh(80 * speed) + 0.03
        position, speed = position + speed, speed + 0.01 * (force - friction)
    return nc.Record(*np.transpose(rows))


RINGING = 0.9 * np.exp(0.5j), 0.9 * np.exp(-0.5j)
SQUASH, DEAD_ZONE = nc.Static(np.tanh), nc.Static(lambda u: u - np.clip(u, -0.5, 0.5))
CASES: dict[str, Callable[[], Case]] = {
    "linear, short": lambda: case(made_up(lag(0.8, *RINGING, zero=0.5)), 250, 0.15),
    "nearly linear, drifting": lambda: case(
        made_up(nc.Static(lambda u: u + 0.06 * u**2), nc.Delay(3), lag(0.85, 0.6)), 900, 0.15, 0.97
    ),
    "dead zone and dead time": lambda: case(
        made_up(DEAD_ZONE, nc.Delay(7), lag(0.9, 0.7)), 1200, 0.05
    ),
    "saturating sensor": lambda: case(made_up(lag(*RINGING), SQUASH), 600, 0.05),
    "sandwich": lambda: case(made_up(lag(*RINGING), SQUASH, lag(0.7, 0.5, zero=1.5)), 3000, 0.02),
    "friction": lambda: case(made_up(friction(), hold=(5, 40)), 2000, 0.05, 0.8),
    "exchanger": lambda: case(made_up(exchanger(), hold=(5, 40)), 1500, 0.05),
    "tanks, short": lambda: case(plants.tanks(), 700, 0.03, 0.9),
    "spring": lambda: case(plants.spring(), 1500, 0.03),
    "levitation": lambda: case(plants.levitation(), 4000, 0.01),
    "reactor": lambda: case(replace(plants.reactor(), excitation=None), 4000, 0.02),
    "two heaters": lambda: case(plants.two_heaters(), 2000, 0.03),
    "bistable": lambda: case(plants.narendra(7), 2000, 0.02),
    "coupled": lambda: case(plants.narendra(10), 2000, 0.02),
    "Narendra-Li": lambda: case(plants.narendra_li(), 3000, 0.05),
    "hysteresis": lambda: case(made_up(hysteresis(), hold=(1, 8)), 4000, 0.01),
    "overflowing tanks": lambda: case(made_up(overflowing(), hold=(10, 60)), 1000, 0.02),
    "rectified drive": lambda: case(
        made_up(lag(0.85, *RINGING), nc.Static(lambda v: abs(v + 0.4))), 500, 0.03
    ),
    "titration": lambda: case(made_up(titration(), hold=(5, 40)), 1500, 0.02),
    "pendulum, oversampled": lambda: case(made_up(pendulum(), hold=(20, 150)), 6000, 0.02),
    "servo": lambda: Case(servo(15_000, 0, 0), [[servo(15_000, 5, 3)]], 30, None),
    "surge tank": lambda: case(made_up(surge_tank(), hold=(5, 40)), 1500, 0.01),
    "arm, noisy": lambda: case(replace(plants.robot_arm(), limits=(-8, 8)), 800, 0.2),
}

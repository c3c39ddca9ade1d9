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
    "arm, noisy": lambda: case(replace(plants.robot_arm(), limits=(-8, 8)), 800, 0.2),
}

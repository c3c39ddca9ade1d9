"""What happens to a plant, its actuator and its sensor during a run."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from nncontrol.arrays import Array, check_kind, count, finite, generator, limit_pair, number, vector


@dataclass(frozen=True)
class Jump:
    """`before` until the share `at` of the run has passed, and then `after`."""

    before: ArrayLike
    after: ArrayLike
    at: float = 0.5

    def __post_init__(self) -> None:
        number(self.at, "at, a share of the run,", 0, 1)

    def progress(self, samples: int) -> Array:
        return 1.0 * (np.arange(samples) >= self.at * samples)

    def __call__(self, time: Array) -> Array:
        before, after = (
            finite(end, "a change").reshape(-1, 1) for end in (self.before, self.after)
        )
        share = self.progress(len(time))
        return (1 - share) * before + share * after


@dataclass(frozen=True)
class Drift(Jump):
    """From `before` to `after` in a straight line, from the share `at` of the run to its end."""

    at: float = 0.0

    def progress(self, samples: int) -> Array:
        return np.interp(np.linspace(0, 1, samples), [self.at, 1], [0, 1])


Signal = ArrayLike | Callable[[Array], ArrayLike]


@dataclass(frozen=True)
class Scenario:
    """The plant receives gain * u + load, and the controller its output + output_load + noise.

    A signal is a number, one for each channel, an array of (channels, samples), a function of the
    array of times, a `Jump` or a `Drift`.

    Args:
        noise: The standard deviation of the sensor's white noise.
        load: A signal added to the plant's input.
        output_load: A signal added to its output.
        gain: A signal that multiplies the actuator's effect.
        dead_time: Extra samples between the actuator and the plant.
        limits: The actuator's real range. The controller is told what was applied.
        quantisation: The sensor's resolution.
        dropped: The chance that a sample is lost, and read as NaN.
        parameters: Signals for the plant's parameters, by name.
        measured: The signal of the plant's inputs that the controller does not manipulate.
    """

    noise: ArrayLike = 0.0
    load: Signal = 0.0
    output_load: Signal = 0.0
    gain: Signal = 1.0
    dead_time: int = 0
    limits: tuple[ArrayLike, ArrayLike] = (-np.inf, np.inf)
    quantisation: ArrayLike = 0.0
    dropped: float = 0.0
    parameters: Mapping[str, Signal] = field(default_factory=dict)
    measured: Signal | None = None

    def __post_init__(self) -> None:
        count(self.dead_time, "dead_time", 0, most=100_000)
        sizes = np.append(finite(self.noise, "noise"), finite(self.quantisation, "quantisation"))
        check_kind(self.parameters, Mapping, "parameters", "a dictionary of signals by name")
        if not 0 <= number(self.dropped, "dropped") < 1 or (sizes < 0).any():
            raise ValueError(
                "dropped must be from 0 to below 1, and noise and quantisation not negative"
            )

    def drawn(
        self, time: Array, moves: int, outputs: int, others: int, seed: int
    ) -> tuple[Hardware, Upsets]:
        """The scenario as numbers, for a loop with this many channels of each kind."""
        if others and self.measured is None:
            raise ValueError(
                "the controller has measured disturbances; give Scenario(measured=...)"
            )
        random, shape = generator(seed), (len(time), outputs)
        noise = vector(self.noise, outputs, "noise") * random.normal(size=shape)
        noise[random.random(shape) < self.dropped] = np.nan
        return Hardware(
            *limit_pair(self.limits, moves, "the scenario's limits"),
            vector(self.quantisation, outputs, "quantisation"),
        ), Upsets(
            noise,
            rows_of(self.output_load, time, outputs, "output_load"),
            rows_of(self.gain, time, moves, "gain"),
            rows_of(self.load, time, moves, "load"),
            rows_of(0.0 if self.measured is None else self.measured, time, others, "measured"),
        )


def check_scenario(scenario: Any) -> None:
    check_kind(scenario, Scenario, "a scenario", "one such as nc.Scenario(noise=0.1)")


class Upsets(NamedTuple):
    """A scenario's signals: rows of them, one row, or the symbols for one row."""

    noise: Any
    output_load: Any
    gain: Any
    load: Any
    measured: Any


class Hardware(NamedTuple):
    """The sensor and the actuator. Its methods run on arrays and on symbols."""

    lowest: Any
    highest: Any
    resolution: Any

    def sense(self, y: Any, now: Upsets) -> Any:
        reading, coarse = y + now.noise, self.resolution > 0
        step = np.where(coarse, self.resolution, 1)
        return np.where(coarse, step * np.floor(reading / step + 0.5), reading)

    def actuate(self, u: Any, line: Any, now: Upsets) -> tuple[Any, Any, Any]:
        """What is applied, what the plant gets, and the new line of inputs on their way to it."""
        applied = np.clip(u, self.lowest, self.highest)
        taps = np.concatenate([applied, line])
        return applied, now.gain * taps[len(line) :] + now.load, taps[: len(line)]


def rows_of(signal: Signal, time: Array, channels: int, what: str) -> Array:
    check_kind(signal, object, what, "a signal such as 0.5 or nc.Jump(0, 1)")
    try:
        given = signal(time) if callable(signal) else signal
    except (TypeError, ValueError) as error:
        error.add_note(f"{what} is called once, on the array of all times; use np.where and np.sin")
        raise
    values = finite(given, what)
    if values.ndim == 1 and len(values) == channels != len(time):
        values = values[:, None]
    try:
        return np.ascontiguousarray(np.broadcast_to(values, (channels, len(time))).T)
    except ValueError:
        raise ValueError(
            f"{what} has shape {values.shape}, not ({channels}, {len(time)})"
        ) from None

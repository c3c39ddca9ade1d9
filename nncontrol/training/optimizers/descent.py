"""Optimizers that follow the gradient: in batch, or every few samples."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from nncontrol.arrays import Array, count, positive
from nncontrol.training.objective import Objective
from nncontrol.training.online import can_compile, compiled_pass
from nncontrol.training.optimizers.optimizer import DIVERGED, Optimizer, Report

TOO_FAST = f"{DIVERGED}; lower the rate or set clip"
SCHEDULES: dict[str, Callable[[Any], Any]] = {
    "constant": lambda done: 1.0,
    "linear": lambda done: 1 - done,
    "cosine": lambda done: 0.5 + 0.5 * np.cos(np.pi * done),
}


@dataclass(frozen=True)
class Descent(Optimizer):
    """Steps against the gradient of the mean loss per sample.

    Args:
        rate: The step size.
        schedule: How the rate falls to zero over the training: "constant", "linear" or "cosine".
        clip: The largest norm of the gradient.
        window: Update after this many samples, so that an iteration is one pass over the records.
            Without it, update once for all the records.
    """

    rate: float = 0.01
    schedule: str = "cosine"
    clip: float | None = None
    window: int | None = None

    def __post_init__(self) -> None:
        positive(self.rate, "rate")
        positive(1 if self.clip is None else self.clip, "clip")
        count(1 if self.window is None else self.window, "window")
        if self.schedule not in SCHEDULES:
            raise ValueError(
                f"there is no schedule {self.schedule!r}; choose from {list(SCHEDULES)}"
            )

    @property
    def online(self) -> bool:
        return self.window is not None

    @abstractmethod
    def initial(self, size: int) -> list[Array]:
        """What it remembers between steps, at the start."""

    @abstractmethod
    def direction(self, slopes: Any, memory: list[Any]) -> tuple[Any, list[Any]]:
        """What to subtract at a rate of one, and the new memory."""

    def update(self, slopes: Any, memory: list[Any]) -> tuple[Any, list[Any]]:
        """The step at the full rate, and the new memory. It runs on arrays and on symbols."""
        if self.clip is not None:
            slopes = slopes * (self.clip / np.maximum(np.sqrt(slopes @ slopes), self.clip))
        direction, memory = self.direction(slopes, memory)
        return -self.rate * direction, memory

    def minimize(self, objective: Objective, iterations: int, report: Report) -> str:
        memory = [objective.start, *self.initial(len(objective.start))]
        samples = objective.problem.batch.samples
        for iteration in range(iterations):
            if self.window is None:
                loss, slopes = objective.gradient(memory[0])
                if not np.isfinite(loss):
                    return TOO_FAST
                # The gradient comes with the last iteration's loss, which spares a run.
                if iteration:
                    report(memory[0], loss)
                pace = SCHEDULES[self.schedule](iteration / iterations)
                memory = self._stepped(objective, memory, slopes / samples, pace)
            else:
                memory = self._pass(objective, memory, self._cues(objective, iteration, iterations))
            if not np.isfinite(memory[0]).all():
                return TOO_FAST
            if self.online or iteration == iterations - 1:
                report(memory[0], objective.value(memory[0]))
        return ""

    def _stepped(self, objective: Objective, memory: Any, slopes: Any, pace: Any) -> list[Any]:
        """The point, and after it what `direction` remembers, one step on."""
        step, remembered = self.update(slopes, memory[1:])
        return [np.clip(memory[0] + pace * step, objective.lower, objective.upper), *remembered]

    def _cues(self, objective: Objective, iteration: int, iterations: int) -> Array:
        """At the last sample of each window, its length and the share of the rate that it gets."""
        batch = objective.problem.batch
        starts = np.concatenate([np.arange(a, b, self.window) for a, b in batch.spans])
        stops, cues = np.append(starts[1:], batch.samples), np.zeros((batch.samples, 2))
        cues[stops - 1, 0] = stops - starts
        cues[stops - 1, 1] = SCHEDULES[self.schedule]((iteration + starts / len(cues)) / iterations)
        return cues

    def _pass(self, objective: Objective, memory: list[Array], cues: Array) -> list[Array]:
        (loss, emphasis), decay = objective.problem.cost, objective.decay / len(cues)

        def after_window(memory: Any, summed: Any, cue: Any) -> list[Any]:
            slopes = summed / np.maximum(cue[0], 1) + decay * memory[0]
            return self._stepped(objective, memory, slopes, cue[1])

        def learn(memory: Any, y: Any, rows: Any, target: Any, cue: Any) -> list[Any]:
            waiting = [*memory[:-1], memory[-1] + loss.slope(y, target, emphasis) @ rows]
            done = [*after_window(memory[:-1], waiting[-1], cue), 0]
            return [np.where(cue[0], *pair) for pair in zip(done, waiting, strict=True)]

        if can_compile(objective, memory):
            return compiled_pass(objective, learn, [*memory, 0 * memory[0]], cues)[:-1]
        windows = cues[cues[:, 0] > 0]
        for (sweep,), cue in zip(objective.streams(memory[0], 1), windows, strict=True):
            summed = sweep.gradient(objective.stored(memory[0]), int(cue[0])).weights
            memory = after_window(memory, objective.coordinates.by_point(summed), cue)
        return memory


@dataclass(frozen=True)
class GradientDescent(Descent):
    """Gradient descent with `momentum`, at a constant rate unless told otherwise. See `Descent`."""

    schedule: str = "constant"
    momentum: float = 0.0

    def __post_init__(self) -> None:
        super().__post_init__()
        _check_decay_rates(self.momentum, (), "momentum must be one number")

    def initial(self, size: int) -> list[Array]:
        return [np.zeros(size)]

    def direction(self, slopes: Any, memory: list[Any]) -> tuple[Any, list[Any]]:
        velocity = self.momentum * memory[0] + slopes
        return velocity, [velocity]


@dataclass(frozen=True)
class Adam(Descent):
    """Adam (Kingma and Ba): each parameter moves by about `rate` times its scale. See `Descent`."""

    betas: tuple[float, float] = (0.9, 0.999)

    def __post_init__(self) -> None:
        super().__post_init__()
        _check_decay_rates(self.betas, (2,), "betas must be two numbers")

    def initial(self, size: int) -> list[Array]:
        return [np.zeros(size), np.zeros(size), np.ones(2)]

    def direction(self, slopes: Any, memory: list[Any]) -> tuple[Any, list[Any]]:
        first, second = self.betas
        mean = first * memory[0] + (1 - first) * slopes
        square = second * memory[1] + (1 - second) * slopes * slopes
        faded = memory[2] * np.array(self.betas)
        direction = mean / (1 - faded[0]) / (np.sqrt(square / (1 - faded[1])) + 1e-8)
        return direction, [mean, square, faded]


def _check_decay_rates(given: Any, shape: tuple[int, ...], rule: str) -> None:
    """A running average of gradients forgets only at a rate below one."""
    rates = np.asarray(given)
    if (
        rates.shape != shape
        or rates.dtype.kind not in "iuf"
        or not np.all((rates >= 0) & (rates < 1))
    ):
        raise ValueError(f"{rule}, at least 0 and below 1, not {given!r}")

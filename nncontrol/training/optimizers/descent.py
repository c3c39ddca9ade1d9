"""Optimizers that follow the gradient: in batch, or every few samples."""

from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from nncontrol.arrays import Array, count, positive
from nncontrol.training.objective import Objective
from nncontrol.training.optimizers.optimizer import Optimizer, Report

SCHEDULES = {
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
        point, memory = objective.start, self.initial(len(objective.start))
        total, seen = objective.problem.batch.samples, 0

        def gradients() -> Iterator[tuple[float, Array, int]]:
            if self.window is None:
                yield *objective.gradient(point), total
                return
            for (sweep,) in objective.streams(point, 1):
                samples = min(self.window, sweep.remaining)
                loss, slopes, _ = sweep.gradient(objective.stored(point), samples)
                yield (
                    loss,
                    slopes * objective.scale + objective.decay * point * (samples / total),
                    samples,
                )

        for _ in range(iterations):
            before, summed = point, 0.0
            for loss, slopes, samples in gradients():
                if not np.isfinite(loss + slopes @ slopes):
                    return "the run diverged; lower the rate or set clip"
                step, memory = self.update(slopes / samples, memory)
                pace = SCHEDULES[self.schedule](seen / (iterations * total))
                point = np.minimum(
                    np.maximum(point + pace * step, objective.lower), objective.upper
                )
                summed, seen = summed + loss, seen + samples
            # A batch gradient comes with the loss of the point before the step, at no cost.
            if self.online or seen == iterations * total:
                report(point, objective.value(point))
            else:
                report(before, summed)
        return ""


@dataclass(frozen=True)
class GradientDescent(Descent):
    """Gradient descent with `momentum`, at a constant rate unless told otherwise. See `Descent`."""

    schedule: str = "constant"
    momentum: float = 0.0

    def initial(self, size: int) -> list[Array]:
        return [np.zeros(size)]

    def direction(self, slopes: Any, memory: list[Any]) -> tuple[Any, list[Any]]:
        velocity = self.momentum * memory[0] + slopes
        return velocity, [velocity]


@dataclass(frozen=True)
class Adam(Descent):
    """Adam (Kingma and Ba): each parameter moves by about `rate` times its scale. See `Descent`."""

    betas: tuple[float, float] = (0.9, 0.999)

    def initial(self, size: int) -> list[Array]:
        return [np.zeros(size), np.zeros(size), np.ones(2)]

    def direction(self, slopes: Any, memory: list[Any]) -> tuple[Any, list[Any]]:
        first, second = self.betas
        mean = first * memory[0] + (1 - first) * slopes
        square = second * memory[1] + (1 - second) * slopes * slopes
        faded = memory[2] * np.array(self.betas)
        return mean / (1 - faded[0]) / (np.sqrt(square / (1 - faded[1])) + 1e-8), [
            mean,
            square,
            faded,
        ]

"""Optimizers that follow the gradient: in batch, or every few samples."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from nncontrol.arrays import Array, count, positive
from nncontrol.training.learning import ERRORS_COUNTED, Evidence, Learning, Space, either
from nncontrol.training.objective import Objective
from nncontrol.training.online import OnlineOptimizer
from nncontrol.training.optimizers.optimizer import DIVERGED, Report

SCHEDULES: dict[str, Callable[[Any], Any]] = {
    "constant": lambda done: 1.0,
    "linear": lambda done: 1 - done,
    "cosine": lambda done: 0.5 + 0.5 * np.cos(np.pi * done),
}


@dataclass(frozen=True)
class Descent(OnlineOptimizer):
    """Steps against the gradient of the mean loss per sample.

    Args:
        rate: The step size.
        schedule: How the rate falls to zero over the training: "constant", "linear" or "cosine".
        clip: The largest norm of the gradient.
        window: Update after this many samples, so that an iteration is one pass over the records.
            Without it, update once for all the records or, in a `Learner`, at every sample.
    """

    rate: float = 0.01
    schedule: str = "cosine"
    clip: float | None = None
    window: int | None = None
    needs_jacobians = False
    cure = "lower the rate or set clip"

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
    def averages(self, size: int) -> list[Array]:
        """What `direction` remembers, at the start."""

    @abstractmethod
    def direction(self, slopes: Any, memory: list[Any]) -> tuple[Any, list[Any]]:
        """What to subtract at a rate of one, and the new memory."""

    def _step(self, slopes: Any, memory: list[Any]) -> tuple[Any, list[Any]]:
        if self.clip is not None:
            slopes = slopes * (self.clip / np.maximum(np.sqrt(slopes @ slopes), self.clip))
        direction, memory = self.direction(slopes, memory)
        return -self.rate * direction, memory

    @property
    def _waits(self) -> bool:
        return self.window not in (None, 1)

    def initial(self, space: Space) -> list[Array]:
        """In a window of several samples, it first remembers their summed gradient and their number.
        With a prior and no given noise, it ends with the number of samples and their noise."""
        window = [0 * space.start, np.zeros(())] * self._waits
        tally = [np.zeros(()), np.zeros(())] * (space.prior is not None and space.noise is None)
        return window + self.averages(len(space.start)) + tally

    def update(self, memory: list[Any], now: Evidence, space: Space) -> tuple[Any, list[Any]]:
        """Each of n samples bears 1 / n of a prior. In a run without an end, n is the number so far."""
        slopes, tally = now.slopes + space.decay / space.samples * now.point, []
        if prior := space.prior:
            if space.noise is None:
                memory, tally = memory[:-2], _tallied(memory[-2], memory[-1], now.error)
            samples, noise = tally or (space.samples, space.noise)
            pull = noise * prior.precision / np.maximum(samples, 1)
            # The step is implicit in the prior, so that a narrow one cannot make it unstable.
            slopes = (slopes + pull * (now.point - prior.mean)) / (1 + self.rate * pull)
        step, memory = self._windowed(slopes, memory, now.last)
        return step, [*memory, *tally]

    def _windowed(self, slopes: Any, memory: list[Any], last: Any) -> tuple[Any, list[Any]]:
        if not self._waits:
            return self._step(slopes, memory)
        summed, samples = memory[0] + slopes, memory[1] + 1
        step, averages = self._step(summed / samples, memory[2:])
        done, waiting = (
            [step, 0 * summed, 0 * samples, *averages],
            [0, summed, samples, *memory[2:]],
        )
        is_due = (samples >= self.window) | (last != 0)
        step, *memory = either(is_due, done, waiting)
        return step, memory

    def rates(self, objective: Objective, iteration: int, iterations: int) -> Array:
        """Each window has the rate of its first sample."""
        batch = objective.problem.batch
        starts = np.concatenate([np.arange(a, b, self.window) for a, b in batch.spans])
        paces = SCHEDULES[self.schedule]((iteration + starts / batch.samples) / iterations)
        return np.repeat(paces * np.ones(len(starts)), np.diff(starts, append=batch.samples))

    def swept_pass(
        self, learning: Learning, objective: Objective, memory: list[Array], rates: Array
    ) -> list[Array]:
        """A window's gradient comes from one call, which spares the Jacobians."""
        done = 0
        for (sweep,) in objective.streams(memory[0], 1):
            samples = min(self.window or 1, sweep.remaining)
            loss, summed, _ = sweep.gradient(objective.stored(memory[0]), samples)
            objective.online_losses.append(np.full(samples, loss / samples))
            now = Evidence(
                memory[0], objective.coordinates.by_point(summed) / samples, None, None, 1
            )
            memory, done = learning.moved(memory, now, rates[done]), done + samples
        return memory

    def minimize(self, objective: Objective, iterations: int, report: Report) -> str:
        if self.online:
            return super().minimize(objective, iterations, report)
        point, memory = objective.start, self.averages(len(objective.start))
        for iteration in range(iterations):
            loss, slopes = objective.gradient(point)
            # The gradient comes with the last iteration's loss, which spares a run.
            if iteration and np.isfinite(loss):
                report(point, loss)
            step, memory = self._step(slopes / objective.problem.batch.samples, memory)
            pace = SCHEDULES[self.schedule](iteration / iterations)
            point = np.clip(point + pace * step, objective.lower, objective.upper)
            if not np.isfinite(loss + point.sum()):
                return f"{DIVERGED}; {self.cure}"
        report(point, objective.value(point))
        return ""


@dataclass(frozen=True)
class GradientDescent(Descent):
    """Gradient descent with `momentum`, at a constant rate unless told otherwise. See `Descent`."""

    schedule: str = "constant"
    momentum: float = 0.0

    def __post_init__(self) -> None:
        super().__post_init__()
        _check_decay_rates(self.momentum, (), "momentum must be one number")

    def averages(self, size: int) -> list[Array]:
        return [np.zeros(size)] if self.momentum else []

    def direction(self, slopes: Any, memory: list[Any]) -> tuple[Any, list[Any]]:
        if not self.momentum:
            return slopes, []
        velocity = self.momentum * memory[0] + slopes
        return velocity, [velocity]


@dataclass(frozen=True)
class Adam(Descent):
    """Adam (Kingma and Ba): each parameter moves by about `rate` times its scale. See `Descent`."""

    betas: tuple[float, float] = (0.9, 0.999)

    def __post_init__(self) -> None:
        super().__post_init__()
        _check_decay_rates(self.betas, (2,), "betas must be two numbers")

    def averages(self, size: int) -> list[Array]:
        return [np.zeros(size), np.zeros(size), np.ones(2)]

    def direction(self, slopes: Any, memory: list[Any]) -> tuple[Any, list[Any]]:
        first, second = self.betas
        mean = first * memory[0] + (1 - first) * slopes
        square = second * memory[1] + (1 - second) * slopes * slopes
        faded = memory[2] * np.array(self.betas)
        direction = mean / (1 - faded[0]) / (np.sqrt(square / (1 - faded[1])) + 1e-8)
        return direction, [mean, square, faded]


def _tallied(samples: Any, noise: Any, error: Any) -> list[Any]:
    """The number of samples that had a target, and the mean square of their latest errors."""
    seen = np.sum(np.where(error != 0, 1.0, 0.0))
    counts, square = np.minimum(seen, 1), error @ error / np.maximum(seen, 1)
    samples = samples + counts
    return [samples, noise + counts * (square - noise) / np.clip(samples, 1, ERRORS_COUNTED)]


def _check_decay_rates(given: Any, shape: tuple[int, ...], rule: str) -> None:
    """A running average of gradients forgets only at a rate below one."""
    rates = np.asarray(given)
    if (
        rates.shape != shape
        or rates.dtype.kind not in "iuf"
        or not np.all((rates >= 0) & (rates < 1))
    ):
        raise ValueError(f"{rule}, at least 0 and below 1, not {given!r}")

"""The delay lines in front of a model's dynamics."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from nncontrol.arrays import Array, Indices
from nncontrol.diagrams.diagram import Diagram


def lags_of(delays: Sequence[int] | Indices) -> Indices:
    """How long each input waits in a delay line. The state equation adds the last sample."""
    return np.maximum(np.array(delays, np.int64) - 1, 0)


def delayed(u: Array, lags: Indices) -> Array:
    """Rows of inputs, each channel late by its lag. Before the record they are as at its start."""
    return u[np.maximum(np.arange(len(u))[:, None] - lags, 0), np.arange(len(lags))]


def delay_line(line: Any, u: Any, lags: Indices) -> tuple[Any, Any]:
    """Push each input into its own stretch of the line. Returns the new line and the late inputs."""
    stretches = np.split(line, np.cumsum(lags))[:-1]
    taps = [np.concatenate([u[i : i + 1], stretch]) for i, stretch in enumerate(stretches)]
    kept, late = [line[:0], *(tap[:-1] for tap in taps)], [u[:0], *(tap[-1:] for tap in taps)]
    return np.concatenate(kept), np.concatenate(late)


class Taps(NamedTuple):
    """What the dynamics read: tap i is the input `sources[i]`, late by `lags[i]` samples.

    Most models have one tap for each input. A process model has one for each pair of channels.
    """

    sources: Indices
    lags: Indices

    @classmethod
    def of(cls, lags: Indices) -> Taps:
        return cls(np.arange(len(lags)), lags)

    def are_inputs(self, inputs: int) -> bool:
        return np.array_equal(self.sources, np.arange(inputs))

    def read(self, u: Array) -> Array:
        return delayed(u[:, self.sources], self.lags)

    def lines(self, u: Array) -> Array:
        """The state of the delay lines before each row of `u`, and after the last."""
        ages = np.concatenate([np.empty(0, int), *(np.arange(1, lag + 1) for lag in self.lags)])
        rows = np.maximum(np.arange(len(u) + 1)[:, None] - ages, 0)
        return u[rows, np.repeat(self.sources, self.lags)]

    def block(self, held: Array) -> Diagram:
        """It starts as if the inputs had been `held`."""

        def step(x: Any, u: Any, p: Any) -> tuple[Any, Any]:
            return delay_line(x, u[self.sources], self.lags)

        x0 = np.repeat(held[self.sources], self.lags)
        return Diagram("dead time", step, inputs=len(held), states=len(x0), x0=x0)

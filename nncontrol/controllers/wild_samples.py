"""Doubts a sample that jumps further than its signal can move, until the next ones confirm it."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

# In standard deviations of a signal. Beyond this it is an overflow code, whose square would
# overflow a law's arithmetic. As a count of samples it stands for ever.
LARGEST = 1e9
CONFIRMATIONS = 2
# Noise stays within this many times its mean move, or its standard deviation.
NOISE_PEAK = 6.0
# The mean move is over this many of the latest changes.
MOVES_COUNTED = 10


class Believed(NamedTuple):
    """What is remembered of each signal.

    Attributes:
        reading: The last one believed.
        change: Its last change.
        previous: The last valid one, believed or not.
        jitter: The mean move of those, which shows the noise and the speed that there really are.
        missed: For how many samples none has been believed. `LARGEST` before the first.
    """

    reading: Any
    change: Any
    previous: Any
    jitter: Any
    missed: Any

    @classmethod
    def at(cls, values: Any, known: Any) -> Believed:
        return cls(values, 0 * values, values, 0 * values, np.where(known, 0, LARGEST))

    @property
    def unheard(self) -> Any:
        return self.missed >= LARGEST

    @property
    def abrupt(self) -> Any:
        """Whether the last change was beyond the noise's peak before it. It is in `jitter` by now."""
        share = 1 / MOVES_COUNTED
        return abs(self.change) * (1 - share + NOISE_PEAK * share) > NOISE_PEAK * self.jitter

    def gate(self, from_rest: Any) -> Any:
        """How far the signal can move in the next sample."""
        return from_rest + NOISE_PEAK * self.jitter

    def updated(self, value: Any, valid: Any, from_rest: Any) -> Believed:
        gate = self.gate(from_rest)
        move = np.where(valid & ~self.unheard, abs(value - self.previous), 0)
        possible = self.unheard | (abs(value - self.reading) <= gate * (1 + self.missed))
        confirmed = (self.missed >= CONFIRMATIONS) & (move <= gate)
        believed = valid & (possible | confirmed)
        moved = believed & ~self.unheard & (value != self.reading)
        jitter = self.jitter + (np.minimum(move, gate) - self.jitter) / MOVES_COUNTED
        return Believed(
            np.where(believed, value, self.reading),
            np.where(moved, value - self.reading, self.change),
            np.where(valid, value, self.previous),
            np.where(move > 0, jitter, self.jitter),
            np.where(believed, 0, self.missed + 1),
        )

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
# A plant that sets off from rest makes steps of 1, 3, 5: none is more than this times the last.
ACCELERATING = 3.0


class Believed(NamedTuple):
    """What is remembered of each signal.

    Attributes:
        reading: The last one believed.
        change: Its last change.
        abrupt: Whether that was far beyond both the one before it and the noise.
        previous: The last valid one, believed or not.
        jitter: The mean move of those, which shows the noise and the speed that there really are.
        missed: For how many samples none has been believed. `LARGEST` before the first.
    """

    reading: Any
    change: Any
    abrupt: Any
    previous: Any
    jitter: Any
    missed: Any

    @classmethod
    def at(cls, values: Any, known: Any) -> Believed:
        return cls(values, 0 * values, 0 * values, values, 0 * values, np.where(known, 0, LARGEST))

    @property
    def unheard(self) -> Any:
        return self.missed >= LARGEST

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
        change = value - self.reading
        usual = np.maximum(NOISE_PEAK * self.jitter, ACCELERATING * np.sign(change) * self.change)
        jitter = self.jitter + (np.minimum(move, gate) - self.jitter) / MOVES_COUNTED
        return Believed(
            np.where(believed, value, self.reading),
            np.where(moved, change, self.change),
            np.where(moved, abs(change) > usual, self.abrupt != 0),
            np.where(valid, value, self.previous),
            np.where(move > 0, jitter, self.jitter),
            np.where(believed, 0, self.missed + 1),
        )

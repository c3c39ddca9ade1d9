"""The transfer function from one input to one output, and its exact sampled form."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from nncontrol.arrays import Array

MOST_LAGS = 3
# In samples. A shorter lag has died away to e^-20 by the next sample.
SHORTEST_LAG = 0.05
# Below this, a resonance rings on through any record. Above 1 it is two real lags.
DAMPINGS = (0.002, 20.0)


@dataclass(frozen=True)
class Pair:
    """gain (1 + zero s) e^(-dead_time s) / ((1 + T1 s) (1 + T2 s) ...), with times in samples.

    Attributes:
        lags: The time constants T1, T2, ...
        damping: If not None, the first lag is 1 + 2 damping T1 s + (T1 s)^2.
        integrator: Whether there is a further factor 1 / s.
        curve: The input first passes through u + curve @ `curve_terms(u)`.
    """

    input: int
    gain: float
    dead_time: float
    lags: tuple[float, ...]
    damping: float | None = None
    zero: float | None = None
    integrator: bool = False
    curve: tuple[float, ...] = ()

    @property
    def order(self) -> int:
        return len(self.lags) + (self.damping is not None)

    @property
    def response_time(self) -> float:
        """The sum of the lags, and no less than a sample."""
        return max(sum(self.lags), 1.0)

    @property
    def shape(self) -> Array:
        """The numbers on which the response depends nonlinearly."""
        optional = (x for x in (self.damping, self.zero) if x is not None)
        return np.array([self.dead_time, *self.lags, *optional])

    @property
    def values(self) -> Array:
        return np.concatenate([[self.gain], self.shape, self.curve])

    def with_values(self, values: Array) -> Pair:
        given = iter(values.tolist())
        return replace(
            self,
            gain=next(given),
            dead_time=next(given),
            lags=tuple(next(given) for _ in self.lags),
            damping=None if self.damping is None else next(given),
            zero=None if self.zero is None else next(given),
            curve=tuple(given),
        )

    def stretched(self, factor: float) -> Pair:
        """In samples that are `factor` times shorter."""
        return replace(
            self,
            gain=self.gain / (factor if self.integrator else 1),
            dead_time=factor * self.dead_time,
            lags=tuple(factor * lag for lag in self.lags),
            zero=self.zero and factor * self.zero,
        )

    def sampled(self, shapes: Array, whole: int) -> Array:
        """[[A, B], [C, D]] at unit gain for each row of `shapes`, under a held input that is
        `whole` samples late. The rest of the dead time is exact (Astrom and Wittenmark, 2.3).

        The first state is the previous input. For an integrator, the output is its change over
        the coming sample.
        """
        from scipy.linalg import expm

        n, rates = self.order, self._rates(shapes)
        fraction = (shapes[:, 0] - whole)[:, None, None]
        early, late = expm(np.array([rates * fraction, rates * (1 - fraction)]))
        # The old input acts early in the sample, and the new one late.
        carried = late[:, :-1, :-1] @ early[:, :-1]
        moved = np.concatenate([carried[..., -1:], carried[..., :n], late[:, :-1, -1:]], axis=2)
        system = np.zeros((len(shapes), n + 2, n + 2))
        system[:, 0, -1], system[:, 1:] = 1, moved
        if not self.integrator:
            system[:, -1] = 0
            system[:, -1, 0], system[:, -1, 1:-1] = rates[:, n, -1], rates[:, n, :n]
        return system

    def _rates(self, shapes: Array) -> Array:
        """The continuous system on the lags' states, the output's integral, and the input."""
        n, columns = self.order, iter(shapes.T[1:])
        rates, lags = np.zeros((len(shapes), n + 2, n + 2)), [next(columns) for _ in self.lags]
        source, state = n + 1, 0
        if self.damping is not None:
            speed, damping = 1 / lags.pop(0), next(columns)
            rates[:, 1, 0], rates[:, 0, source], rates[:, 0, 1] = speed, speed, -speed
            rates[:, 0, 0], source, state = -2 * damping * speed, 1, 2
        for lag in lags:
            rates[:, state, source], rates[:, state, state] = 1 / lag, -1 / lag
            source, state = state, state + 1
        if self.zero is not None:
            rates[:, n] = next(columns)[:, None] * rates[:, source]
        rates[:, n, source] += 1
        return rates


def curve_terms(u: Any, low: Any, high: Any, terms: int) -> list[Any]:
    """Legendre's polynomials from the second on, across the range of the record, and their
    tangents beyond it."""
    v = (2 * u - low - high) / (high - low)
    inside = np.clip(v, -1, 1)
    values = [1.0, inside]
    for n in range(1, terms + 1):
        values.append(((2 * n + 1) * inside * values[n] - n * values[n - 1]) / (n + 1))
    return [
        values[n] + n * (n + 1) / 2 * inside ** (n - 1) * (v - inside) for n in range(2, terms + 2)
    ]

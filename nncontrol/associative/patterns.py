"""Two-valued patterns of any shape, and the rows of +1 and -1 that networks work on."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from nncontrol.arrays import Array, check_size, finite, numbers

MOST_UNITS = 5000
MOST_BITS = 50_000_000


def check_patterns(number: int, units: int) -> None:
    check_size(units, "units", MOST_UNITS, "use smaller patterns, or a network for each part")
    check_size(number * units, "bits in all patterns", MOST_BITS, "use fewer patterns")


class Code(NamedTuple):
    """The shape of one pattern, and the two values that stand for -1 and +1."""

    shape: tuple[int, ...]
    off: float = -1.0
    on: float = 1.0

    @classmethod
    def of(cls, patterns: ArrayLike) -> tuple[Code, Array]:
        """The code of patterns along the first axis, or of one flat pattern, and their rows."""
        stack = np.atleast_2d(finite(patterns, "patterns"))
        check_patterns(len(stack), math.prod(stack.shape[1:]))
        values = np.unique(stack)
        if len(values) == 1 and abs(values[0]) == 1:
            values = np.array([-1.0, 1.0])
        if len(values) != 2:
            raise ValueError(
                f"patterns must have two values, not {values[:5].tolist()}; threshold them first"
            )
        code = cls(stack.shape[1:], *values.tolist())
        return code, code.rows(stack)[0].astype(float)

    @classmethod
    def of_any(cls, patterns: ArrayLike | None, default: Code) -> tuple[Code, Array]:
        """As `of`, or without patterns the default code and no rows."""
        return (default, np.empty((0, *default.shape))) if patterns is None else cls.of(patterns)

    def rows(self, cues: ArrayLike) -> tuple[Array, bool]:
        """With 0 for unknown bits (NaN, or halfway between the values), and whether it was one cue."""
        given = numbers(cues, "the cue")
        if self.shape not in (given.shape, given.shape[1:]) or not given.size:
            raise ValueError(
                f"the cue has shape {given.shape}; give {self.shape}, or a stack of those"
            )
        on, off = given == self.on, given == self.off
        if not (on | off | (given == (self.on + self.off) / 2) | np.isnan(given)).all():
            raise ValueError(
                f"a cue holds {self.off:g}, {self.on:g}, and NaN for unknown bits; threshold it first"
            )
        signs = np.subtract(on, off, dtype=np.int8)
        return signs.reshape(-1, math.prod(self.shape)), given.shape == self.shape

    def patterns(self, rows: Array) -> Array:
        values = np.array([self.off, self.on])[(rows > 0).view(np.uint8)]
        return values.reshape(len(rows), *self.shape)


def square(weights: ArrayLike, what: str = "weights") -> Array:
    if isinstance(weights, np.ndarray) and weights.ndim == 2:
        check_patterns(0, len(weights))
    matrix = finite(weights, what)
    if matrix.ndim != 2 or not 0 < len(matrix) == matrix.shape[1]:
        raise ValueError(f"{what} must be a square matrix, not of shape {matrix.shape}")
    return matrix


def is_symmetric(matrix: Array) -> bool:
    return bool(abs(matrix - matrix.T).max() <= 1e-10 * abs(matrix).max())


def quadratic_energy(weights: Array, bias: Array | float, states: ArrayLike) -> Array:
    """-y'Wy / 2 - b'y, for each state along the last axis."""
    if not is_symmetric(weights):
        raise ValueError("only symmetric weights have an energy; use (W + W.T) / 2")
    if (y := finite(states, "states")).shape[-1:] != (len(weights),):
        raise ValueError(
            f"states has shape {y.shape}; its last axis must have {len(weights)} units"
        )
    return -np.sum(y * (0.5 * y @ weights + bias), axis=-1)

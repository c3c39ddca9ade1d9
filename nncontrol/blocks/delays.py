"""Delays and tap lines."""

from typing import Any

import numpy as np

from nncontrol.arrays import check_size, count
from nncontrol.diagrams.diagram import Diagram

MOST_STATES = 1_000_000


def check_states(number: int) -> None:
    check_size(number, "states", MOST_STATES, "sample less often, or use nc.Gamma with a small mu")


def shift(line: Any, u: Any) -> tuple[Any, Any]:
    """Push `u` into a delay line. Returns the new line, and the taps u(k), u(k-1), and so on."""
    taps = np.concatenate([u, line])
    return taps[: len(line)], taps


class TapLine(Diagram):
    """The outputs u(k - first), ..., u(k - first - taps + 1), each `width` channels wide."""

    def __init__(self, taps: int, width: int = 1, *, first: int = 0, name: str = "taps") -> None:
        order = count(taps, "taps") + count(first, "first", 0) - 1
        check_states(max(order, 1) * count(width, "width"))

        def step(x: Any, u: Any, p: Any) -> tuple[Any, Any]:
            following, line = shift(x, u)
            return following, line[first * width :]

        super().__init__(name, step, inputs=width, states=order * width)
        self.memories = np.ones(self.nstates, bool)

    def for_width(self, width: int) -> "TapLine":
        taps = self.noutputs // self.ninputs
        return TapLine(taps, width, first=self.depth - taps + 1)

    @property
    def depth(self) -> int:
        """The last tap's delay. The resolution is one tap for each sample."""
        return self.nstates // self.ninputs

    order = depth
    resolution = 1


class Delay(TapLine):
    """y(k) = u(k - samples)."""

    def __init__(self, samples: int = 1, width: int = 1, *, name: str = "delay") -> None:
        super().__init__(1, width, first=count(samples, "samples", 0), name=name)

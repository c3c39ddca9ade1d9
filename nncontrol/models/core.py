"""One fit of a plant's dynamics, and the plants near it that the record cannot tell from it."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from nncontrol.arrays import Array
from nncontrol.diagrams.diagram import Diagram
from nncontrol.models.dead_time import Taps
from nncontrol.models.ensemble import trimmed_mean, trimmed_spread

# The share of a standard deviation by which parameters are moved in the delta method. A whole one
# would take a network far from where its linearised likelihood holds.
STEP = 1e-3


class Core(NamedTuple):
    """Dynamics behind their dead time, on scaled signals.

    Attributes:
        deviations: Rows whose outer products add up to the covariance of `diagram.parameters`.
        origin: For a perturbed one, the diagram that it came from.
    """

    diagram: Diagram
    taps: Taps
    deviations: Array | None = None
    origin: Diagram | None = None

    def perturbed(self) -> Iterator[Core]:
        for row in () if self.deviations is None else self.deviations:
            moved = self.diagram.with_parameters(self.diagram.parameters + STEP * row)
            yield Core(moved, self.taps, origin=self.diagram)


def mean_and_deviation(
    quantity: Callable[[Core], Array], members: Sequence[Core], alternatives: Sequence[Core]
) -> tuple[Array, Array]:
    """A quantity's value for the model, and its standard deviation, which is NaN if unknown.

    The variance is that among the members, plus the largest of the alternatives' mean squared
    errors: the squared distance from the model, and the variance by the delta method.
    """
    values = [quantity(member) for member in members]
    mean, squares = trimmed_mean(values), []
    for core in alternatives:
        own = quantity(core)
        moves = (np.abs(quantity(near) - own) ** 2 for near in core.perturbed())
        squares.append(np.abs(own - mean) ** 2 + sum(moves) / STEP**2)
    if not squares and len(values) == 1:
        return mean, np.full(mean.shape, np.nan)
    return mean, np.sqrt(trimmed_spread(values) ** 2 + np.max(squares or 0, axis=0))

"""The Gaussian priors on a diagram's parameters, in an optimizer's coordinates."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from nncontrol.arrays import Array
from nncontrol.diagrams.parameters import Weights
from nncontrol.training.coordinates import Coordinates


class Prior(NamedTuple):
    """-log p(point) = sum(precision * (point - mean)^2) / 2. The precision is 0 where there is none."""

    mean: Array
    precision: Array

    def or_none(self) -> Prior | None:
        return self if self.precision.any() else None

    @classmethod
    def of(cls, weights: Weights, coordinates: Coordinates) -> Prior:
        """In these coordinates, which may go on past the weights."""
        scale = coordinates.scale
        mean, precision = np.zeros((2, len(scale)))
        own, (means, deviations) = slice(len(weights.free)), weights.prior
        mean[own], precision[own] = means, deviations**-2
        return cls((mean - coordinates.origin) / scale, precision * scale**2)

"""The coordinates in which optimizers move a diagram's weights."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from nncontrol.arrays import Indices
from nncontrol.diagrams.diagram import Diagram
from nncontrol.training.ports import offset_biases, port_layers


class Coordinates(NamedTuple):
    """An affine map from a point to values. For most it is value = scale * point.

    In a standardised layer the point holds the weights w', b' of the same layer on standardised
    signals: w = scale * w' and b = scale * b' + origin - sum(centre * w).

    Its methods run on arrays and on symbols.

    Attributes:
        scale: Of each value.
        origin: For a bias, the mean of the output that it adds to.
        centre: For a weight, the mean of the input that it multiplies.
        bias: For a weight, the position of the bias that cancels that mean.
    """

    scale: Any
    origin: Any
    centre: Any
    bias: Indices

    @classmethod
    def of(cls, diagram: Diagram, state_scales: Any = ()) -> Coordinates:
        """Of the trainable weights, and then of states with these scales."""
        weights = diagram.weights
        scale = np.append(weights.scale, state_scales)
        origin, centre, bias = np.zeros(len(scale)), np.zeros(len(scale)), np.arange(len(scale))
        if all(p.centre is None for p in weights.parameters.values()):
            return cls(scale, origin, centre, bias)
        owners, layers = np.array(weights.owners()), port_layers(weights)
        for name, cancelling in offset_biases(diagram, layers).items():
            matrix, own, biases = weights.parameters[name], owners == name, owners == cancelling
            if matrix.centre is not None:
                centre[: len(own)][own] = matrix.centre[matrix.trainable]
                bias[: len(own)][own] = np.flatnonzero(biases)[np.nonzero(matrix.trainable)[0]]
            if (mean := weights.parameters[cancelling].centre) is not None:
                origin[: len(own)][biases] = mean
        return cls(scale, origin, centre, bias)

    @property
    def couples(self) -> bool:
        return bool((self.bias != np.arange(len(self.bias))).any())

    def values(self, point: Any) -> Any:
        plain = point * self.scale
        return plain + self.origin - self._shifts(plain) if self.couples else plain + self.origin

    def point(self, values: Any) -> Any:
        return (values - self.origin + self._shifts(values)) / self.scale

    def by_point(self, slopes: Any) -> Any:
        """Derivatives by the point, from those by the values along the last axis."""
        if self.couples:
            slopes = slopes - slopes[..., self.bias] * self.centre
        return slopes * self.scale

    def _shifts(self, values: Any) -> Any:
        """For each bias, sum(centre * w) over its weights."""
        if isinstance(values, np.ndarray):
            return np.bincount(self.bias, self.centre * values, len(values))
        # Symbols cannot scatter, so each bias gathers its terms.
        terms, sums = self.centre * values, [np.zeros(1)]
        biases = np.unique(self.bias[self.bias != np.arange(len(self.bias))])
        sums += [terms[self.bias == bias].sum()[None] for bias in biases]
        places = np.zeros(len(values), np.int64)
        places[biases] = 1 + np.arange(len(biases))
        return np.concatenate(sums)[places]

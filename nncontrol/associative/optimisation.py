"""Minimising a quadratic cost over bits by letting a Hopfield network relax."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from nncontrol.arrays import Array, check_size, count, generator, vector
from nncontrol.associative.hopfield import Hopfield
from nncontrol.associative.patterns import MOST_BITS, square


class Minimum(NamedTuple):
    """The best of the local minima found, which need not be the optimum, and every restart's cost."""

    x: Array
    cost: float
    costs: Array

    def __repr__(self) -> str:
        reached = np.isclose(self.costs, self.cost).sum()
        return f"Best cost found: {self.cost:g}, from {reached} of {len(self.costs)} starts, at {self.x}"


def minimize_quadratic(
    quadratic: ArrayLike,
    linear: ArrayLike = 0.0,
    *,
    values: tuple[float, float] = (-1, 1),
    restarts: int = 100,
    seed: int = 0,
) -> Minimum:
    """Look for a low x'Qx / 2 + c'x, where each element of x is one of two `values`."""
    q = square(quadratic, "quadratic")
    q, c, (low, high) = (q + q.T) / 2, vector(linear, len(q), "linear"), vector(values, 2, "values")
    middle, half = (low + high) / 2, (high - low) / 2
    # With x = middle + half * y, the diagonal adds only a constant.
    net = Hopfield(half**2 * (np.diag(np.diag(q)) - q), -half * (middle * q.sum(axis=1) + c))
    bits = count(restarts, "restarts") * len(q)
    check_size(bits, "bits in all starts", MOST_BITS, "use fewer restarts, with several seeds")
    starts = generator(seed).choice([-1, 1], (restarts, len(q)))
    x = np.where(net.recall(starts, seed=seed, most_sweeps=10_000).state > 0, high, low)
    costs = np.sum(x * (x @ q / 2 + c), axis=1)
    return Minimum(x[costs.argmin()], float(costs.min()), costs)

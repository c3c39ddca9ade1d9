"""The quadratic model behind Levenberg-Marquardt and standard errors."""

from typing import NamedTuple

import numpy as np

from nncontrol.arrays import Array


class NormalEquations(NamedTuple):
    """The gradient, and the Gauss-Newton curvature in blocks.

    No record's initial state affects another record, so each can be eliminated by itself, and
    the work grows only in proportion to the number of records.

    Attributes:
        slopes: The gradient.
        shared: The curvature among the parameters.
        coupling: (records, states, parameters), between initial states and parameters.
        own: (records, states, states), within each initial state.
    """

    slopes: Array
    shared: Array
    coupling: Array
    own: Array

    def reduced(self, damping: float) -> tuple[Array, Array]:
        """The parameters' curvature with the states eliminated, and the states' inverse curvature."""
        inverse = np.linalg.inv(self.own + damping * np.eye(self.own.shape[1]))
        rows = self.own.shape[0] * self.own.shape[1], len(self.shared)
        eliminated = self.coupling.reshape(rows).T @ (inverse @ self.coupling).reshape(rows)
        return self.shared - eliminated, inverse

    def reduced_slopes(self, inverse: Array) -> tuple[Array, Array]:
        """The same for the gradient, and the states' own as columns."""
        split = len(self.shared)
        by_states = self.slopes[split:].reshape(*self.own.shape[:2], 1)
        through_states = (self.coupling * (inverse @ by_states)).sum(axis=(0, 1))
        return self.slopes[:split] - through_states, by_states

    def step(self, damping: float, held: np.ndarray) -> Array:
        """The damped Gauss-Newton step in which the parameters that are `held` do not move."""
        # LAPACK's own Cholesky solver, because on small problems SciPy's checks take longer than it.
        from scipy.linalg.lapack import dposv

        split, free = len(self.shared), ~held[: len(self.shared)]
        curvature, inverse = self.reduced(damping)
        curvature.flat[:: split + 1] += damping
        slopes, by_states = self.reduced_slopes(inverse)
        step = np.zeros(split)
        if free.any():
            moving = curvature if free.all() else curvature[np.ix_(free, free)]
            _, step[free], failed = dposv(moving.T, -slopes[free], lower=True, overwrite_a=True)
            if failed:
                raise np.linalg.LinAlgError("the damped curvature is not positive definite")
        return np.append(step, -inverse @ (by_states + (self.coupling @ step)[..., None]))

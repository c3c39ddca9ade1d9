"""Training as an optimizer sees it: a function of one vector, with bounds and derivatives."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from nncontrol.arrays import Array
from nncontrol.diagrams.simulation import DivergenceError
from nncontrol.engines.engine import Sweep
from nncontrol.training.coordinates import Coordinates
from nncontrol.training.normal_equations import NormalEquations
from nncontrol.training.priors import Prior
from nncontrol.training.problem import Problem


class Objective:
    """The loss plus weight decay and priors, as a function of a point:

        loss + sum(decay * point^2) / 2 + noise * sum(((value - mean) / deviation)^2) / 2

    `noise` is the variance of an error whose weight in the loss is 1. The minimum is then the
    maximum a posteriori estimate.

    A point is the diagram's parameters and then, with `fit_states`, the initial state of each
    record, all in `coordinates`.
    """

    def __init__(
        self,
        problem: Problem,
        decay: ArrayLike = 0.0,
        fit_states: bool = False,
        state_scales: ArrayLike = 1.0,
        noise: float = 0.0,
    ) -> None:
        self.problem, self.fit_states = problem, fit_states
        diagram = problem.diagram
        weights = diagram.weights
        self.weight_count, self.shared = len(weights.free), len(diagram.parameters)
        values = np.append(diagram.parameters, problem.states if fit_states else [])

        def padded(of_weights: ArrayLike, of_states: float) -> Array:
            full = np.full(len(values), of_states)
            full[: self.weight_count] = of_weights
            return full

        self._state_scales = np.broadcast_to(state_scales, diagram.nstates)
        own = np.tile(self._state_scales, len(problem.states) * fit_states)
        self.coordinates = Coordinates.of(
            diagram, np.append(self._state_scales[diagram.free_states], own)
        )
        self.scale = self.coordinates.scale
        self._bounds = padded(weights.lower, -np.inf), padded(weights.upper, np.inf)
        self.lower, self.upper = (bound / self.scale for bound in self._bounds)
        self.decay = padded(decay, 0.0)
        self.prior, self.noise = Prior.of(weights, self.coordinates), noise
        self._pull = noise * self.prior.precision
        self.start = np.clip(self.coordinates.point(values), self.lower, self.upper)
        _, origin, centre, bias = (field[: self.weight_count] for field in self.coordinates)
        self._centring = Coordinates(1.0, origin, centre, bias) if centre.any() else None
        # An online optimizer leaves here the losses that it meets in a pass.
        self.online_losses: list[Array] = []
        self._latest: tuple[Array, Problem] | None = None

    def at(self, point: Array) -> Problem:
        # A point that is accepted is asked for again at once.
        if self._latest is None or not np.array_equal(self._latest[0], point):
            self._latest = point.copy(), self._problem_at(point)
        return self._latest[1]

    def _problem_at(self, point: Array) -> Problem:
        values = np.clip(self.coordinates.values(point), *self._bounds)
        diagram = self.problem.diagram.with_parameters(values[: self.shared])
        states = self.problem.states
        if self.fit_states:
            states = values[self.shared :].reshape(states.shape)
        elif diagram.free_states.any():
            states = np.broadcast_to(diagram.x0, states.shape)
        return self.problem._replace(diagram=diagram, states=states)

    def change(self, problem: Problem) -> None:
        """Go on with other data."""
        self.problem, self._latest = problem, None

    def meet(self, y: Array, target: Array) -> None:
        """Note the losses of outputs that an online optimizer has yet to learn from."""
        loss, weights = self.problem.cost
        self.online_losses.append(loss.total(y, target, weights).sum(axis=1))

    def penalty(self, point: Array) -> float:
        return 0.5 * float(self.decay @ point**2 + self._pull @ (point - self.prior.mean) ** 2)

    def _penalty_slopes(self, point: Array) -> Array:
        return self.decay * point + self._pull * (point - self.prior.mean)

    def value(self, point: Array) -> float:
        """Infinite where the run diverges."""
        if not np.isfinite(point).all():
            return np.inf
        try:
            return self.problem.loss_of(self.at(point).outputs()) + self.penalty(point)
        except DivergenceError:
            return np.inf

    def gradient(self, point: Array) -> tuple[float, Array]:
        try:
            loss, by_weights, by_states = self.at(point).gradient()
        except DivergenceError:
            return np.inf, np.zeros_like(point)
        shared = by_states.sum(axis=0)[self.problem.diagram.free_states]
        slopes = np.concatenate([by_weights, shared, by_states.ravel() if self.fit_states else []])
        if not np.isfinite(loss + slopes.sum()):
            return np.inf, np.zeros_like(point)
        return loss + self.penalty(point), self.coordinates.by_point(slopes) + self._penalty_slopes(
            point
        )

    def normal_equations(self, point: Array) -> NormalEquations:
        """The Gauss-Newton model at a point, summed piece by piece without keeping the Jacobian."""
        problem = self.at(point)
        split, n = self.weight_count, problem.diagram.nstates
        groups = problem.map(partial(_products, centring=self._centring), weight=20)
        by_weights, slopes = (sum(group[i] for group in groups) for i in (0, 1))
        rows, state_slopes = (np.concatenate([group[i] for group in groups]) for i in (2, 3))
        coupling, own = rows[:, :, :split], rows[:, :, split:]
        if (free := problem.diagram.free_states).any():
            across = coupling.sum(axis=0)[free]
            by_weights = np.block(
                [[by_weights, across.T], [across, own.sum(axis=0)[free][:, free]]]
            )
            slopes = np.append(slopes, state_slopes.sum(axis=0)[free])
        if not self.fit_states:
            coupling, own, state_slopes = np.empty((0, n, self.shared)), own[:0], state_slopes[:0]
        scale = self.scale[: self.shared]
        of_penalty = np.diag((self.decay + self._pull)[: self.shared])
        curvature = by_weights * scale * scale[:, None] + of_penalty
        slopes = np.append(slopes, state_slopes) * self.scale + self._penalty_slopes(point)
        of_states = self._state_scales[:, None]
        return NormalEquations(
            slopes, curvature, of_states * coupling * scale, of_states * own * of_states.T
        )

    def streams(self, point: Array, together: int) -> Iterator[Sequence[Sweep]]:
        """For online training: again and again, the sweeps to take the next samples from."""
        waiting, running = self.at(point).sweeps(), list[Sweep]()
        while True:
            running = [sweep for sweep in running if sweep.remaining]
            running += [
                sweep for _, sweep in zip(range(together - len(running)), waiting, strict=False)
            ]
            if not running:
                return
            yield running

    def stored(self, point: Array) -> Array:
        """The weights at a point, as sweeps take them."""
        weights = self.problem.diagram.weights
        stored = weights.stored.copy()
        stored[weights.free] = self.coordinates.values(point)
        return stored


def _products(problem: Problem, centring: Coordinates | None) -> tuple[Array, Array, Array, Array]:
    """J'J and J'e by the weights, and for each record their rows by its initial state.

    J is centred before it is squared, since a large mean would leave no digits in the square.
    """
    split, (records, n) = len(problem.diagram.weights.free), problem.states.shape
    total, slopes = np.zeros((split, split)), np.zeros(split)
    rows, state_slopes = np.zeros((records, n, split + n)), np.zeros((records, n))
    loss, emphasis = problem.cost
    with np.errstate(all="ignore"):
        for index, sweep in enumerate(problem.sweeps()):
            for target, y, jacobian in problem.jacobians(sweep):
                error, firmness = (x.ravel() for x in loss.linearised(y, target, emphasis))
                jacobian = jacobian.reshape(len(error), split + n)
                if centring:
                    jacobian[:, :split] = centring.by_point(jacobian[:, :split])
                if not (firmness == 1).all():
                    jacobian *= np.sqrt(firmness)[:, None]
                square, slope = jacobian.T @ jacobian, (error * np.sqrt(firmness)) @ jacobian
                total += square[:split, :split]
                rows[index] += square[split:]
                slopes += slope[:split]
                state_slopes[index] += slope[split:]
    return total, slopes, rows, state_slopes

"""The prediction-error method, and the information criterion that compares all its fits.

    y = dynamics(u) + C(q) / D(q) e

The dynamics and the disturbance model are fitted together, by maximum likelihood. Unlike the
free-run error, that is unbiased under feedback and gives drift no weight (Ljung, System
Identification, chapters 7 and 13). With a white disturbance it is the free-run error.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Any, Generic, Self, TypeVar

import numpy as np

from nncontrol.arrays import Array, Indices
from nncontrol.identification.residuals import MOST_SAMPLES, RESOLUTION
from nncontrol.identification.whitening import Whitener, innovations
from nncontrol.models.arma import HIGHEST_ORDER, LARGEST_RATIO, WHITE, with_factor
from nncontrol.models.disturbance import Disturbance
from nncontrol.training.monitor import INTERRUPTED, History, optimize
from nncontrol.training.normal_equations import NormalEquations
from nncontrol.training.optimizers.levenberg_marquardt import LevenbergMarquardt

# Of the difference quotients by a disturbance model's parameters, which are of unit size.
STEP = 1e-4
# A fit ends when two iterations gain less log likelihood than this. A parameter that is one
# standard error off costs 0.5.
SETTLED = 0.1
# A lower BIC is evidence from the first figure on, and rules a rival out from the second (Kass and
# Raftery, 1995).
EVIDENCE, STRONG_EVIDENCE = 2.0, 10.0
# The iterations for each start of a disturbance model, and for the better one.
FIRST_LOOK, ITERATIONS = 3, 15
# The pole and the zero that a disturbance model may gain: drift below three frequencies or at all
# of them, and three kinds of coloured noise.
FACTORS = (
    (0.999, 0.995),
    (0.999, 0.98),
    (0.995, 0.9),
    (0.995, 0.0),
    (0.97, 0.94),
    (0.9, 0.8),
    (0.5, 0.3),
)


class Regression(ABC):
    """A model's errors on a record, as a function of a point.

    A point holds `shared` parameters and then the initial state of each span. `counted` is the
    number of them that the information criterion charges for.
    """

    start: Array
    lower: Array
    upper: Array
    shared: int
    spans: Indices
    counted: float

    @abstractmethod
    def errors(self, point: Array) -> Array:
        """(samples, outputs) of the model minus the measurement: NaN only where that is missing."""

    @abstractmethod
    def jacobians(self, point: Array, span: int) -> Iterator[Array]:
        """Pieces of (samples, outputs, shared parameters and then this span's initial state)."""

    @abstractmethod
    def at(self, point: Array) -> Self:
        """The same regression, starting from this point."""

    def prior(self) -> tuple[Array, Array]:
        """The mean and the precision of each element of a point."""
        return np.zeros(len(self.start)), np.zeros(len(self.start))


class Given(Regression):
    """Errors that no parameter changes, for fitting a disturbance model alone."""

    start = lower = upper = np.empty(0)
    shared = 0

    def __init__(self, errors: Array, spans: Indices, counted: float = 0) -> None:
        self._errors, self.spans, self.counted = errors, spans, counted

    def errors(self, point: Array) -> Array:
        return self._errors

    def jacobians(self, point: Array, span: int) -> Iterator[Array]:
        yield np.empty((np.ptp(self.spans[span]), self._errors.shape[1], 0))

    def at(self, point: Array) -> Self:
        return self


R = TypeVar("R", bound=Regression)


@dataclass(frozen=True)
class Estimate(Generic[R]):
    """Dynamics, and for each output the log area ratios of its disturbance model."""

    dynamics: R
    ratios: Sequence[Array]
    iterations: int = 0
    # How many samples of its innovations are worth an independent one.
    correlation_time: float = 1.0

    @cached_property
    def errors(self) -> Array:
        with np.errstate(all="ignore"):
            return self.dynamics.errors(self.dynamics.start)

    @cached_property
    def innovations(self) -> Array:
        """NaN where a measurement is missing."""
        with np.errstate(all="ignore"):
            white = _innovations(self.errors, self.ratios, self.dynamics.spans)
        return np.where(np.isnan(self.errors), np.nan, white)

    @cached_property
    def measured(self) -> Array:
        return (self.errors == self.errors).sum(axis=0)

    @cached_property
    def variances(self) -> Array:
        return _variances(np.where(np.isnan(self.errors), 0, self.innovations), self.measured)

    @property
    def disturbance(self) -> Disturbance:
        columns = zip(self.errors.T, self.ratios, strict=True)
        white = [Whitener(x)(e[:, None], e == e, self.dynamics.spans)[0] for e, x in columns]
        return Disturbance(tuple(self.ratios), np.sqrt(_variances(np.hstack(white), self.measured)))

    @cached_property
    def bic(self) -> float:
        return self.bic_with(self.dynamics.counted + sum(ratios.size for ratios in self.ratios))

    def bic_with(self, parameters: float) -> float:
        """Schwarz's criterion, sum(N log variance) + parameters log N. The lowest wins."""
        samples = self.measured / self.correlation_time
        value = samples @ np.log(self.variances) + parameters * np.log(self.measured.mean())
        return float(np.nan_to_num(value, nan=np.inf, posinf=np.inf))

    def improved(self, iterations: int, fixed_disturbance: bool = False) -> Estimate[R]:
        likelihood = Likelihood(self, fixed_disturbance)
        if not len(likelihood.start) or self.bic == np.inf:
            return self
        # The coordinates are of unit size, so that almost no damping is needed at first.
        optimizer: Any = LevenbergMarquardt(damping=1e-7, tolerance=0)
        history = optimize(likelihood, optimizer, iterations, watch=_has_settled)  # type: ignore[arg-type]
        if history.status == INTERRUPTED:
            raise KeyboardInterrupt
        point, ratios = likelihood.split(history.best)
        return replace(
            self,
            dynamics=self.dynamics.at(point),
            ratios=ratios,
            iterations=len(history.losses) - 1,
        )

    def with_richer_disturbance(self, output: int) -> list[Estimate[R]]:
        """The two likeliest starts with one more pole and zero on this output."""
        if (own := self.ratios[output]).shape[1] == HIGHEST_ORDER:
            return []
        errors, spans = self.errors[:, output], self.dynamics.spans
        starts = [with_factor(own, *factor) for factor in FACTORS]
        starts.sort(key=lambda ratios: np.square(innovations(errors, ratios, spans)).sum())
        before, after = self.ratios[:output], self.ratios[output + 1 :]
        return [replace(self, ratios=[*before, ratios, *after]) for ratios in starts[:2]]


def with_disturbance(dynamics: R) -> Estimate[R]:
    """The dynamics as they are, with the disturbance model of lowest BIC on each output."""
    with np.errstate(all="ignore"):
        errors, found = dynamics.errors(dynamics.start), []
        # A handful of parameters needs no more samples than these.
        first = int(np.isfinite(errors).all(axis=1).argmax())
        spans = np.minimum(dynamics.spans, first + MOST_SAMPLES)
        spans = spans[spans[:, 0] < spans[:, 1]]
        errors = errors[: spans[-1, 1]]
        for column in errors.T:
            fits = [Estimate(Given(column[:, None], spans), [WHITE])]
            # An order that gains nothing ends the search.
            while min(fits, key=lambda fit: fit.bic) is fits[-1] and (
                starts := fits[-1].with_richer_disturbance(0)
            ):
                leader = min((x.improved(FIRST_LOOK) for x in starts), key=lambda x: x.bic)
                fits.append(leader.improved(ITERATIONS))
            found.append(min(fits, key=lambda fit: fit.bic).ratios[0])
    return Estimate(dynamics, found)


class Likelihood:
    """The negative log posterior as Levenberg-Marquardt sees it. Each output's variance is that of
    its innovations, which leaves sum(N/2 log variance) and the prior.

    A point holds the dynamics' shared parameters, the disturbance models, and the initial states.
    """

    def __init__(self, estimate: Estimate[Any], fixed_disturbance: bool = False) -> None:
        self.fixed = estimate.ratios if fixed_disturbance else None
        free = [WHITE if fixed_disturbance else x for x in estimate.ratios]
        self.dynamics = dynamics = estimate.dynamics
        self.seen, self.measured = estimate.errors == estimate.errors, estimate.measured
        ends = list(accumulate((x.size for x in free), initial=dynamics.shared))
        self.places, self.shared = [slice(*pair) for pair in pairwise(ends)], ends[-1]
        ratios = np.concatenate([x.ravel() for x in free])

        def joined(of_dynamics: Array, of_ratios: Any) -> Array:
            return np.insert(of_dynamics, dynamics.shared, of_ratios * np.ones(len(ratios)))

        self.start = joined(dynamics.start, ratios)
        self.lower = joined(dynamics.lower, -LARGEST_RATIO)
        self.upper = joined(dynamics.upper, LARGEST_RATIO)
        self.mean, self.precision = (joined(part, 0) for part in dynamics.prior())
        self._latest = self.start, estimate.errors, np.nan_to_num(estimate.innovations)

    def split(self, point: Array) -> tuple[Array, Sequence[Array]]:
        own = np.append(point[: self.dynamics.shared], point[self.shared :])
        return own, self.fixed or [point[place].reshape(2, -1) for place in self.places]

    def _run(self, point: Array) -> tuple[Array, Array]:
        # A point that is accepted is asked for again at once.
        if not np.array_equal(point, self._latest[0]):
            own, ratios = self.split(point)
            errors = self.dynamics.errors(own)
            self._latest = point, errors, _innovations(errors, ratios, self.dynamics.spans)
        return self._latest[1:]

    def value(self, point: Array) -> float:
        if not np.isfinite(point).all():
            return np.inf
        misfit = self.measured @ np.log(_variances(self._run(point)[1], self.measured))
        total = (misfit + self.precision @ (point - self.mean) ** 2) / 2
        return float(total) if np.isfinite(total) else np.inf

    def regressors(self, point: Array) -> Iterator[tuple[int, int, Array]]:
        """Pieces of the innovations' Jacobian by the shared parameters and a span's state, with
        the innovations as a last column, all over their standard deviation. Each comes with its
        span and its output."""
        (own, ratios), (errors, white) = self.split(point), self._run(point)
        spans, first = self.dynamics.spans, self.dynamics.shared
        sizes = np.sqrt(_variances(white, self.measured))
        by_ratios = [
            _by_ratios(errors[:, i], ratios[i], spans, white[:, i], not self.fixed)
            for i in range(len(ratios))
        ]
        for span, (start, _) in enumerate(spans):
            filters = list(map(Whitener, ratios))
            for piece in self.dynamics.jacobians(own, span):
                rows = slice(start, start := start + len(piece))
                for i, (whitener, (slopes, scale)) in enumerate(
                    zip(filters, by_ratios, strict=True)
                ):
                    whitened = whitener(piece[:, i], self.seen[rows, i])[0] * scale
                    columns = np.zeros((len(piece), piece.shape[2] - first + self.shared + 1))
                    columns[:, :first], columns[:, self.shared : -1] = np.hsplit(whitened, [first])
                    columns[:, self.places[i]], columns[:, -1] = slopes[rows], white[rows, i]
                    yield span, i, columns / sizes[i]

    def normal_equations(self, point: Array) -> NormalEquations:
        split, spans = self.shared, len(self.dynamics.spans)
        states = (len(point) - split) // spans
        total, rows = (
            np.zeros((split, split + states + 1)),
            np.zeros((spans, states, split + states + 1)),
        )
        for span, _, columns in self.regressors(point):
            square = columns.T @ columns
            total += square[:split]
            rows[span] += square[split:-1]
        slopes = np.append(total[:, -1], rows[..., -1]) + self.precision * (point - self.mean)
        curvature = total[:, :split] + np.diag(self.precision[:split])
        return NormalEquations(slopes, curvature, rows[..., :split], rows[..., split:-1])


def _innovations(errors: Array, ratios: Sequence[Array], spans: Indices) -> Array:
    columns = zip(errors.T, ratios, strict=True)
    return np.column_stack([innovations(column, own, spans) for column, own in columns])


def _variances(white: Array, measured: Array) -> Array:
    return np.square(white).sum(axis=0) / np.maximum(measured, 1) + RESOLUTION**2


def _by_ratios(
    errors: Array, ratios: Array, spans: Indices, white: Array, free: bool
) -> tuple[Array, float]:
    """The innovations' derivatives by a disturbance model, and their scale (see `innovations`)."""
    steps = STEP * np.eye(ratios.size).reshape(ratios.size, *ratios.shape)[: ratios.size * free]
    moved = np.reshape([innovations(errors, ratios + x, spans) for x in steps], (-1, len(white)))
    seen = errors == errors
    variances = Whitener(ratios)(errors[:, None], seen, spans)[1]
    return (moved - white).T / STEP, np.exp(np.log(variances).sum() / (2 * max(seen.sum(), 1)))


def _has_settled(point: Array, history: History) -> bool:
    losses = history.losses
    return len(losses) > 2 and losses[-3] - losses[-1] < SETTLED

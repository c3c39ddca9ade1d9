"""The linear state-space models that networks start from, and their order."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from nncontrol.arrays import Array, Indices
from nncontrol.diagrams.batch import Batch
from nncontrol.identification.criterion import Criterion
from nncontrol.identification.data import longest
from nncontrol.identification.residuals import correlation_time
from nncontrol.identification.state_space import has_direct_term, linear_part, state_space
from nncontrol.identification.subspace import Matrices, Subspace, whitening
from nncontrol.identification.trial import ITERATIONS_PER_STAGE, Method, Trial
from nncontrol.identification.workers import Workers
from nncontrol.models.dead_time import lags_of

ORDERS = (1, 2, 3, 4, 5, 6, 8, 10, 12, 16, 20, 24, 28, 32, 40)
# In BIC for each measurement: innovations that are a fifth larger.
FAR_HIGHER = 0.4
# A mode rings if its damping is below this, and it has more than so many periods in the record.
LIGHT_DAMPING, PERIODS = 0.2, 10
# The budget is meant for this many orders, each with iterations in this range.
ORDERS_IN_BUDGET, ITERATIONS = 8, (6, 50)
# The search ends after so many orders in vain, or with fewer measurements for each parameter.
PATIENCE, SAMPLES_PER_PARAMETER = 2, 4
# Whatever the budget, it reaches a rigid body for each output, and one resonance.
STATES_PER_OUTPUT = 2
# A state that is added to a model starts as a lag of about ten samples.
ADDED_POLE = 0.9
# Of the subspace estimates: short, medium and long, since no one suits every time scale.
HORIZONS = (6, 16, 48)
# The regressors of one subspace estimate, and the fewest samples for each of them.
MOST_REGRESSORS, SAMPLES_PER_REGRESSOR = 300, 6
# A mode that grows e^this times over the record is unstable. A slower one is an integrator that
# friction or drift has nudged, and is held inside the circle.
GROWTH = 12


@dataclass(frozen=True)
class LinearStart:
    """What the linear search found.

    Attributes:
        fits: The best model of each order that was tried, with white states.
        order: The order that the data support.
        delays: For each input, the samples from a change to its first effect.
    """

    fits: dict[int, Trial]
    order: int
    delays: Indices
    criterion: Criterion

    @property
    def best(self) -> Trial:
        return self.fits[self.order]

    @property
    def direct(self) -> bool:
        return bool((self.delays == 0).any())

    @property
    def is_unstable(self) -> bool:
        return is_unstable(self.best)

    def needs_resonance(self, states: int) -> bool:
        """Whether the best model rings, and none of so few states predicts nearly as well."""
        poles = np.log(np.linalg.eigvals(linear_part(self.best.diagram).A).astype(complex))
        rings = (np.abs(poles.real) < LIGHT_DAMPING * np.abs(poles)) & (
            poles.imag * longest(self.best.batch) > 2 * np.pi * PERIODS
        )
        lowest = min(trial.bic for order, trial in self.fits.items() if order <= states)
        return bool(rings.any() and lowest > self.best.bic + FAR_HIGHER)

    def judged(self, trial: Trial) -> Trial:
        """Another structure's trial under the same criterion."""
        trial = replace(trial, rests=self.best.rests)
        if self.is_unstable:
            return trial.observing()
        return trial.predicting() if self.criterion.predicts else trial

    def on(self, batch: Batch) -> LinearStart:
        """For structures that need only the records."""
        best = self.best.on(batch, np.zeros((len(batch.spans), self.order)))
        return replace(self, fits={self.order: best})


def is_unstable(trial: Trial) -> bool:
    return bool(np.log(max(linear_part(trial.diagram).radius, 1)) * longest(trial.batch) > GROWTH)


def subspaces_of(batch: Batch, highest: int, feedback: bool = False) -> list[Subspace]:
    width = batch.u.shape[1] + batch.y.shape[1]
    fewest = -(-highest // batch.y.shape[1]) + 1
    most = min(
        longest(batch) // 4,
        batch.samples // (SAMPLES_PER_REGRESSOR * width),
        MOST_REGRESSORS // width,
    )
    horizons = sorted({max(fewest, min(h, most)) for h in HORIZONS})
    return [Subspace(batch, horizon, feedback) for horizon in horizons]


def linear_trial(start: Matrices, direct: bool, batch: Batch, rests: bool = False) -> Trial:
    states = np.zeros((len(batch.spans), len(start.A)))
    return Trial(state_space(start, direct), states, batch, rests=rests)


@dataclass(frozen=True)
class OrderSearch:
    """Fits rising orders, each from several starts, until more states stop lowering BIC.

    Attributes:
        budget: In the seconds that `Trial.cost` counts.
        states: The order, if it is given.
        known: Models of the same plant, as further starts.
        ratios: The disturbance models that a prediction-error fit starts from.
        fading: Whether to pass over a model that remembers its initial state.
    """

    batch: Batch
    criterion: Criterion
    workers: Workers
    budget: float
    states: int | None = None
    known: tuple[Matrices, ...] = ()
    ratios: tuple[Array, ...] = ()
    fading: bool = False

    def run(
        self, delays: Indices, skip: int | None = None, highest: int = ORDERS[-1]
    ) -> LinearStart:
        criterion, fixed, direct = self.criterion, self.states, bool((delays == 0).any())
        data, outputs = criterion.rows(self.batch, lags_of(delays), skip), self.batch.y.shape[1]
        whole = Criterion().rows(self.batch, lags_of(delays), skip)
        subspaces = subspaces_of(whole, fixed or 1, criterion.predicts)
        # The lowest orders lead up to a given one, each as a start for the next.
        orders = [*range(1, min(fixed, 4)), fixed] if fixed else [n for n in ORDERS if n <= highest]
        fits, best, spent = dict[int, Trial](), 1, 0.0
        for order in orders:
            starts = self._starts(order, direct, subspaces, fits)
            if not (
                trials := [trial for start in starts for trial in self._trials(start, direct, data)]
            ):
                break
            iterations = int(np.clip(self.budget / ORDERS_IN_BUDGET / trials[0].cost, *ITERATIONS))
            fits[order] = self._best_of(trials, iterations)
            best = order if order > best and self._is_better(fits[order], fits[best]) else best
            spent += criterion.predicts * iterations * len(trials) * trials[0].cost / 2
            is_spent = spent > self.budget and order >= STATES_PER_OUTPUT * (outputs + 1)
            is_past = sum(n > best for n in fits) >= PATIENCE + (outputs > 1)
            is_crowded = (
                SAMPLES_PER_PARAMETER * len(fits[order].diagram.parameters)
                > np.isfinite(data.y).sum()
            )
            if not fixed and (is_spent or is_past or is_crowded or fits[best].is_exact):
                break
        return LinearStart(fits, fixed or best, delays, criterion)

    def _starts(
        self, order: int, direct: bool, subspaces: list[Subspace], fits: dict[int, Trial]
    ) -> list[Matrices]:
        starts = [each.model(order, direct) for each in subspaces if order <= len(each.state)]
        starts += [model for model in self.known if len(model.A) == order]
        if order - 1 in fits:
            lower = linear_part(fits[order - 1].diagram)
            starts.append(lower.extended(ADDED_POLE, np.random.default_rng(order)))
        return starts

    def _is_better(self, larger: Trial, smaller: Trial) -> bool:
        """By BIC. A fit to the free run may also show it there, on as many samples as are independent."""
        if self.criterion.predicts:
            return larger.bic < smaller.bic
        if larger.error > smaller.error or (self.fading and larger.remembers):
            return False
        time = correlation_time(larger.errors)
        return larger.bic < smaller.bic or larger.free_run_bic(time) < smaller.free_run_bic(time)

    def _trials(self, start: Matrices, direct: bool, data: Batch) -> Iterator[Trial]:
        stable = linear_trial(start.stabilised(), direct, data, bool(self.criterion.rest))
        if not self.criterion.predicts:
            yield stable
            return
        yield stable.predicting(self.ratios or None)
        if self.criterion.feedback or not data.u.size:
            yield linear_trial(start, direct, data).observing()

    def _best_of(self, trials: list[Trial], iterations: int) -> Trial:
        """All get a few iterations. The best one or two, or the best of each form, get the rest."""
        leaders = self._improved(trials, max(2, iterations // ORDERS_IN_BUDGET))
        if not self.criterion.predicts:
            leaders = leaders[: 1 + (iterations > ITERATIONS_PER_STAGE)]
            return whitened(self._improved(leaders, iterations)[0])
        leaders = list({trial.observes: trial for trial in reversed(leaders)}.values())
        leaders = [min(t, t.predicting(), key=lambda x: x.estimate.bic) for t in leaders]
        return whitened(min(self._improved(leaders, iterations), key=lambda trial: trial.bic))

    def _improved(self, trials: list[Trial], iterations: int) -> list[Trial]:
        trials = self.workers.improve(trials, iterations, Method())
        return sorted(map(kept_stable, trials), key=lambda trial: trial.error)


def kept_stable(trial: Trial) -> Trial:
    """A fit whose poles have crept out of the unit circle, with them reflected and held inside.

    Only an observer can follow a plant that is really unstable.
    """
    model = linear_part(trial.diagram)
    if model.radius < 1 or (trial.observes and is_unstable(trial)):
        return trial
    diagram = state_space(model.stabilised(), has_direct_term(trial.diagram))
    refit = replace(trial, diagram=diagram.frozen("K"), settled=False).improved(5)
    return replace(refit, diagram=diagram.with_weights(refit.diagram.weights))


def whitened(trial: Trial) -> Trial:
    """The same linear model, with states that are uncorrelated and of unit size on its data."""
    x = np.nan_to_num(trial.states_along()).clip(-1e30, 1e30)
    change, centre = whitening(np.atleast_2d(np.cov(x.T)) + 1e-20, 1e-10), x.mean(axis=0)
    model = linear_part(trial.diagram).transformed(change, centre)
    moves = np.delete(np.diff(x @ change.T, axis=0), trial.batch.spans[:-1, 1] - 1, axis=0)
    pace = np.maximum(moves.std(axis=0), 1e-5)
    diagram, predictor = (
        state_space(model, has_direct_term(trial.diagram), pace=pace),
        trial.predictor,
    )
    if predictor and predictor.gain is not None:
        predictor = predictor._replace(gain=change @ predictor.gain)
    states = (trial.states - centre) @ change.T
    return replace(trial, diagram=diagram, states=states, predictor=predictor, settled=False)

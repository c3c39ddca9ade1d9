"""One diagram being fitted, to its free-run or its prediction error, with some outputs held out."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from nncontrol.arrays import Array
from nncontrol.diagrams.batch import Batch
from nncontrol.diagrams.diagram import Diagram
from nncontrol.diagrams.simulation import DIVERGED, free_run
from nncontrol.engines.engine import Engine
from nncontrol.engines.rtrl import RTRL
from nncontrol.identification.data import folds_of
from nncontrol.identification.observer import kalman_gains, observer
from nncontrol.identification.posterior import Posterior, laplace, posterior
from nncontrol.identification.prediction_error import Estimate, with_disturbance
from nncontrol.identification.regression import DiagramRegression
from nncontrol.identification.residuals import NEGLIGIBLE, correlation_time, mean_squares, score
from nncontrol.models.arma import WHITE
from nncontrol.training.monitor import INTERRUPTED, optimize
from nncontrol.training.objective import Objective
from nncontrol.training.optimizers.levenberg_marquardt import LevenbergMarquardt
from nncontrol.training.optimizers.optimizer import Optimizer
from nncontrol.training.problem import Problem

# The weight decay is set anew after a stage of this many iterations, or a sixth of all.
ITERATIONS_PER_STAGE, MOST_STAGES = 20, 6
# Training ends after this many stages in a row that gain less than this share of the error, or
# after one that ends early and changes it by less than the third figure.
IDLE_STAGES, PROGRESS, CONVERGED = 3, 0.005, 0.02
# The most that weight decay may cost at first, as a share of the loss. Any stronger, and a network
# that is still silent is driven to zero before it can learn.
FIRST_DECAY = 0.01
# Runs from the states this far along the record should end within this share of the error of the
# run from its own start, after the first quarter.
OTHER_STARTS, FORGOTTEN = (0.3, 0.6), 0.3


class Method(NamedTuple):
    """How trials are fitted. Prediction errors always go by Levenberg-Marquardt."""

    engine: Engine = RTRL()
    optimizer: Optimizer = LevenbergMarquardt(damping=1e-3, tolerance=2e-4)


DEFAULT = Method()


class Predictor(NamedTuple):
    """What turns a trial's dynamics into a one-step predictor.

    Attributes:
        ratios: Each output's disturbance model.
        gain: The observer's, if there is one.
    """

    ratios: tuple[Array, ...]
    gain: Array | None = None


@dataclass(frozen=True)
class Trial:
    """A diagram, the initial state of each span of its batch, and how well they do.

    Attributes:
        fold: Which outputs are held out, if any.
        decay: The prior precision of a network's weights. It multiplies each `Parameter.decay`.
        predictor: If there is one, the criterion is the prediction error.
        rests: Whether the batch begins with time to come to rest, so that `states` are not fitted.
        settled: Whether more iterations have stopped helping.
    """

    diagram: Diagram
    states: Array
    batch: Batch
    fold: int | None = None
    decay: float = 1.0
    predictor: Predictor | None = None
    rests: bool = False
    trained: bool = False
    settled: bool = False

    @property
    def observes(self) -> bool:
        return self.predictor is not None and self.predictor.gain is not None

    @cached_property
    def _running(self) -> tuple[Diagram, Batch]:
        """The diagram and its inputs, with any observer."""
        if self.predictor is None or self.predictor.gain is None:
            return self.diagram, self.batch
        both = self.batch._replace(u=np.hstack([self.batch.u, self.batch.y]))
        return observer(self.diagram, self.predictor.gain), both

    @cached_property
    def y(self) -> Array:
        """The free run, or the observer's, on every row."""
        diagram, batch = self._running
        y = free_run(diagram, batch.u, self.states, batch.spans).y
        return np.clip(np.nan_to_num(y, nan=DIVERGED), -DIVERGED, DIVERGED)

    def states_along(self) -> Array:
        diagram, batch = self._running
        return free_run(diagram, batch.u, self.states, batch.spans, True).x

    @property
    def held_out(self) -> np.ndarray:
        return folds_of(self.batch) == self.fold

    @cached_property
    def spread(self) -> Array:
        return np.nanstd(self.batch.y, axis=0).clip(1e-300)

    @cached_property
    def errors(self) -> Array:
        """The criterion's errors, relative to each output's spread."""
        if self.predictor is None:
            return (self.y - self.batch.y) / self.spread
        errors = np.nan_to_num(self.estimate.innovations, nan=DIVERGED).clip(-DIVERGED, DIVERGED)
        return np.where(np.isnan(self.batch.y), np.nan, errors) / self.spread

    @property
    def error(self) -> float:
        """The score on the held-out outputs, or on all without a fold."""
        return score(self.errors if self.fold is None else self.errors[self.held_out])

    @property
    def is_exact(self) -> bool:
        return not self.observes and self.run_error < NEGLIGIBLE

    @property
    def run_error(self) -> float:
        """The score of `y`, whatever the criterion."""
        return score((self.y - self.batch.y) / self.spread)

    @cached_property
    def estimate(self) -> Estimate[DiagramRegression]:
        """On all the outputs. A free-run fit gets the disturbance model that suits its errors."""
        regression = self._regression(Method())
        return (
            Estimate(regression, self.predictor.ratios)
            if self.predictor
            else with_disturbance(regression)
        )

    @cached_property
    def _determined(self) -> float:
        """The parameters that the record determines, the delays among them."""
        if self.estimate.bic == np.inf or not self.error < 1 / NEGLIGIBLE:
            return np.inf
        try:
            return laplace(self.estimate).determined + self.diagram.ninputs
        except np.linalg.LinAlgError:
            return np.inf

    @property
    def bic(self) -> float:
        """For each measurement, so that fits on slightly different rows can be compared."""
        return self.estimate.bic_with(self._determined) / float(self.estimate.measured.sum())

    def free_run_bic(self, correlation_time: float) -> float:
        """Without the initial states, each of which bears on few of the samples."""
        white = Estimate(
            self.estimate.dynamics, [WHITE] * self.diagram.noutputs, 0, correlation_time
        )
        return white.bic_with(self._determined - self.states.size * (not self.rests))

    def deviations(self, breadth: float | None = None) -> Array:
        """Rows whose outer products add up to the covariance of `diagram.parameters`. A `breadth`
        widens the prior that `laplace` gives them."""
        regression = self._regression(Method())
        if self.predictor and breadth is None:
            rows = self.posterior.rows
        else:
            ratios = (
                self.posterior.estimate.ratios
                if self.predictor
                else [WHITE] * self.diagram.noutputs
            )
            estimate = Estimate(regression, ratios)
            rows = laplace(estimate, correlation_time(self.errors), True, breadth or 1).rows
        count = len(self.diagram.parameters)
        return rows[:, :count] * regression.objective.scale[:count]

    @cached_property
    def posterior(self) -> Posterior:
        return posterior(self.estimate)

    @property
    def cost(self) -> float:
        """About how many seconds of one core an iteration takes. It is counted, never timed, so
        that results do not depend on the machine's load. The terms are J'J, the sensitivities'
        recursion, writing J, the calls and the solve, and their factors were fitted to timings."""
        n, m, spans = self.diagram.nstates, self.diagram.noutputs, len(self.states)
        p = len(self.diagram.parameters) + n
        per_sample = 3e-11 * m * p * p + 1.2e-10 * n * n * p + 6e-10 * (n + 3 * m) * p + 1e-7
        seconds = 8e-4 + 2e-4 * spans + self.batch.samples * per_sample + 3e-11 * p**3
        return seconds + (
            self.batch.samples * m * (4e-7 + 8e-9 * p) + 1e-3 if self.predictor else 0
        )

    @property
    def remembers(self) -> bool:
        """Whether, late in its runs, it still matters what state they began in."""
        x, spans = self.states_along(), self.batch.spans
        late = np.concatenate([np.arange(b - a) > (b - a) / 4 for a, b in spans])
        others = (
            replace(self, states=x[(spans @ [1 - share, share]).astype(int)])
            for share in OTHER_STARTS
        )
        return any(
            score((other.errors - self.errors)[late]) > FORGOTTEN * score(self.errors)
            for other in others
        )

    def on(self, batch: Batch, states: Array) -> Trial:
        return replace(self, batch=batch, states=states, settled=False)

    def observing(self) -> Trial:
        """Under the prediction error in innovations form, with the best of some Kalman gains."""
        white = (WHITE,) * self.diagram.noutputs
        gains = kalman_gains(self.diagram, self.states.mean(axis=0), self.batch.u.mean(axis=0))
        rivals = (replace(self, predictor=Predictor(white, gain), settled=False) for gain in gains)
        return min(rivals, key=lambda trial: score(trial.errors), default=self.predicting(white))

    def predicting(self, ratios: Sequence[Array] | None = None) -> Trial:
        """Under the prediction error, by default with the disturbance model that suits it as it is."""
        if ratios is None:
            ratios = with_disturbance(self._regression(Method())).ratios
        gain = self.predictor.gain if self.predictor else None
        return replace(self, predictor=Predictor(tuple(ratios), gain), settled=False)

    def _problem(self, method: Method, hidden: ArrayLike, weights: Array | float = 1.0) -> Problem:
        diagram, batch = self._running
        batch = batch._replace(y=np.where(np.reshape(hidden, (-1, 1)), np.nan, batch.y))
        return Problem.on(diagram, batch, method.engine, output_weights=weights)._replace(
            states=self.states
        )

    def _regression(self, method: Method, hidden: ArrayLike = False) -> DiagramRegression:
        problem = self._problem(method if method.engine.suits_jacobians else Method(), hidden)
        decay = self.decay * problem.diagram.weights.decay
        return DiagramRegression(Objective(problem, decay, not self.rests))

    def _objective(self, method: Method) -> Objective:
        """Maximum a posteriori on the free-run error, with the noise taken from the present errors.

        So the weight decay is strong while the fit is poor or the noise large, and fades as the
        errors do. Errors that are correlated in time carry less evidence, and count as larger.
        """
        errors = np.where(self.held_out[:, None], np.nan, self.errors)
        variances = mean_squares(errors) + NEGLIGIBLE**2
        # Between equal weights and maximum likelihood: the slope of the sum of the RMS errors.
        emphasis = np.sqrt(variances.mean() / variances)
        noise = (emphasis * variances).mean() * correlation_time(errors * np.sqrt(emphasis))
        if not self.trained:
            noise = min(noise, FIRST_DECAY * np.isfinite(errors).sum() * variances.mean())
        problem = self._problem(method, self.held_out, emphasis / self.spread**2)
        decay = self.decay * noise * self.diagram.weights.decay
        return Objective(problem, decay, not (method.optimizer.online or self.rests), noise=noise)

    def _stage(self, iterations: int, method: Method) -> tuple[Trial, int]:
        """The trial after at most so many iterations, and how many there were."""
        if self.predictor is None:
            objective = self._objective(method)
            history = optimize(objective, method.optimizer, iterations)
            if history.status == INTERRUPTED:
                raise KeyboardInterrupt
            found, predictor, taken = objective.at(history.best), None, len(history.losses) - 1
            diagram = found.diagram
        else:
            start = Estimate(self._regression(method, self.held_out), self.predictor.ratios)
            fit = start.improved(iterations)
            found, taken = fit.dynamics.objective.at(fit.dynamics.start), fit.iterations
            own, gain = np.split(found.diagram.parameters, [len(self.diagram.parameters)])
            diagram, before = self.diagram.with_parameters(own), self.predictor.gain
            predictor = Predictor(
                tuple(fit.ratios), None if before is None else gain.reshape(before.shape)
            )
        changes = {"diagram": diagram, "states": np.array(found.states), "predictor": predictor}
        return replace(self, trained=True, **changes), taken  # type: ignore[arg-type]

    def improved(self, iterations: int, method: Method = DEFAULT) -> Trial:
        """The best trial after stages of training."""
        best, latest, idle = self, self, 0
        while iterations > 0 and not best.settled:
            stage = min(iterations, max(ITERATIONS_PER_STAGE, iterations // MOST_STAGES))
            before, (latest, taken) = latest, latest._stage(stage, method)
            iterations -= max(taken, ITERATIONS_PER_STAGE // 4)
            idle = 0 if latest.error < (1 - PROGRESS) * best.error else idle + 1
            best = latest if latest.error < best.error or best is self else best
            converged = taken < stage and abs(latest.error / before.error - 1) < CONVERGED
            if converged or idle == IDLE_STAGES or best.is_exact:
                return replace(best, settled=True)
        return best

"""One diagram being fitted to the free-run error, with some of the outputs held out."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from nncontrol.arrays import Array
from nncontrol.diagrams.batch import Batch
from nncontrol.diagrams.diagram import Diagram
from nncontrol.diagrams.simulation import free_run
from nncontrol.engines.engine import Engine
from nncontrol.engines.rtrl import RTRL
from nncontrol.identification.data import folds_of
from nncontrol.identification.residuals import correlation_time
from nncontrol.training.monitor import INTERRUPTED, optimize
from nncontrol.training.objective import Objective
from nncontrol.training.optimizers.levenberg_marquardt import LevenbergMarquardt
from nncontrol.training.optimizers.optimizer import Optimizer
from nncontrol.training.problem import Problem

# Errors are relative to each output's spread. Below this, more accuracy is not worth any time.
NEGLIGIBLE = 1e-5
ITERATIONS_PER_STAGE = 20
FIRST_DECAY = 0.01


class Method(NamedTuple):
    """How trials are fitted."""

    engine: Engine = RTRL()
    optimizer: Optimizer = LevenbergMarquardt(damping=1e-3, tolerance=2e-4)


@dataclass(frozen=True)
class Trial:
    """A diagram, the initial state of each span of its batch, and how well they do.

    Attributes:
        fold: Which outputs are held out, if any.
        stiffness: The prior precision of a network's weights. It multiplies each `Parameter.decay`.
        y: The free run, on every row.
        settled: Whether more iterations have stopped helping.
    """

    diagram: Diagram
    states: Array
    batch: Batch
    fold: int | None = None
    stiffness: float = 1.0
    trained: bool = False
    settled: bool = False
    y: Array = field(init=False)

    def __post_init__(self) -> None:
        with np.errstate(all="ignore"):
            run = free_run(self.diagram, self.batch.u, self.states, self.batch.spans)
        object.__setattr__(self, "y", np.clip(np.nan_to_num(run.y, nan=1e30), -1e30, 1e30))

    @property
    def held_out(self) -> np.ndarray:
        return folds_of(self.batch) == self.fold

    @property
    def errors(self) -> Array:
        """Each output's error, relative to its spread."""
        return (self.y - self.batch.y) / np.nanstd(self.batch.y, axis=0).clip(1e-300)

    @property
    def error(self) -> float:
        """The score on the held-out outputs, or on all without a fold."""
        return score(self.errors if self.fold is None else self.errors[self.held_out])

    @property
    def cost(self) -> float:
        """About how many seconds of one core an iteration takes. It is counted, never timed, so
        that results do not depend on the machine's load."""
        n, m, spans = self.diagram.nstates, self.diagram.noutputs, len(self.states)
        p = len(self.diagram.parameters) + n
        per_sample = 3e-11 * m * p * p + 1.2e-10 * n * n * p + 6e-10 * (n + 3 * m) * p + 1e-7
        return 8e-4 + 2e-4 * spans + self.batch.samples * per_sample + 3e-11 * p**3

    @property
    def remembers(self) -> bool:
        """Whether, late in its runs, it still matters what state they began in."""
        x, spans = self.states_along(), self.batch.spans
        late = np.concatenate([np.arange(b - a) > (b - a) / 4 for a, b in spans])
        others = (
            replace(self, states=x[(spans @ [1 - share, share]).astype(int)])
            for share in (0.3, 0.6)
        )
        return any(
            score((other.errors - self.errors)[late]) > 0.3 * score(self.errors) for other in others
        )

    def states_along(self) -> Array:
        return free_run(self.diagram, self.batch.u, self.states, self.batch.spans, True).x

    def on(self, batch: Batch, states: Array) -> Trial:
        return replace(self, batch=batch, states=states, settled=False)

    def objective(self, method: Method) -> Objective:
        """Maximum a posteriori, with the noise taken from the present errors.

        So the weight decay is strong while the fit is poor or the noise large, and fades as the
        errors do. Errors that are correlated in time carry less evidence, and count as larger.
        """
        errors = np.where(self.held_out[:, None], np.nan, self.errors)
        variances = _mean_squares(errors) + NEGLIGIBLE**2
        # Between equal weights and maximum likelihood: the slope of the sum of the RMS errors.
        emphasis = np.sqrt(variances.mean() / variances)
        noise = (emphasis * variances).mean() * correlation_time(errors * np.sqrt(emphasis))
        if not self.trained:
            # Any stronger, and a network that is still silent is driven to zero before it can learn.
            noise = min(noise, FIRST_DECAY * np.isfinite(errors).sum() * variances.mean())
        batch = self.batch._replace(y=np.where(np.isnan(errors), np.nan, self.batch.y))
        weights = emphasis / np.nanvar(self.batch.y, axis=0).clip(1e-300)
        problem = Problem.on(self.diagram, batch, method.engine, output_weights=weights)
        decay = self.stiffness * noise * self.diagram.weights.decay
        problem = problem._replace(states=self.states)
        return Objective(problem, decay, not method.optimizer.online, noise=noise)

    def improved(self, iterations: int, method: Method) -> Trial:
        """The best trial after stages of training, between which the weight decay is set anew."""
        best, latest, idle = self, self, 0
        while iterations > 0 and not best.settled:
            stage = min(iterations, max(ITERATIONS_PER_STAGE, iterations // 6))
            objective = latest.objective(method)
            history = optimize(objective, method.optimizer, stage)
            if history.status == INTERRUPTED:
                raise KeyboardInterrupt
            found = objective.at(history.best)
            before, latest = (
                latest,
                replace(latest, diagram=found.diagram, states=np.array(found.states), trained=True),
            )
            iterations -= max(len(history.losses) - 1, 5)
            idle = 0 if latest.error < 0.995 * best.error else idle + 1
            best = latest if latest.error < best.error or best is self else best
            converged = len(history.losses) <= stage and abs(latest.error / before.error - 1) < 0.02
            if converged or idle == 3 or best.error < 2 * NEGLIGIBLE:
                return replace(best, settled=True)
        return best


def score(errors: Array) -> float:
    """The mean over the outputs of the RMS error."""
    return float(np.sqrt(_mean_squares(errors) + NEGLIGIBLE**2).mean())


def _mean_squares(errors: Array) -> Array:
    return np.nansum(errors**2, axis=0) / np.maximum(np.isfinite(errors).sum(axis=0), 1)

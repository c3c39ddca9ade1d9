"""What `compare` measures of one engine."""

from __future__ import annotations

from dataclasses import dataclass
from time import perf_counter
from typing import NamedTuple

import numpy as np

from nncontrol.arrays import Array
from nncontrol.diagrams.batch import Batch
from nncontrol.diagrams.diagram import Diagram
from nncontrol.diagrams.simulation import DivergenceError
from nncontrol.engines.bptt import BPTT
from nncontrol.engines.engine import Engine
from nncontrol.records.record import Record, Records
from nncontrol.training.derivatives import gradient
from nncontrol.training.fit import Fit
from nncontrol.training.monitor import INTERRUPTED
from nncontrol.training.objective import Objective
from nncontrol.training.optimizers.optimizer import DIVERGED, Optimizer
from nncontrol.training.problem import Problem
from nncontrol.training.standardising import Criterion, standardised
from nncontrol.training.train import Progress, train

# The share of the measured samples that is held out, unless records are given for that.
HELD_OUT = 0.2
# Seeds after the first start this far from the diagram's parameters, in their scales.
SCATTER = 0.1
# The gradient error is measured at the start and about this many times along the training.
CHECKS = 10
# An exact gradient that has fallen to this share of the first has lost half its digits to rounding.
VANISHED = 1e-8
# A gradient is timed until there are this many timings, or they add up to this many seconds.
MOST_TIMINGS, TIMING_SECONDS = 30, 0.05


class Run(NamedTuple):
    """One training. `models` are some along it by iteration, and the losses are those of the last."""

    fit: Fit
    models: dict[int, Diagram]
    loss: float
    held_out_loss: float


@dataclass(frozen=True)
class Bench:
    """A standardised diagram, the data that it is trained and judged on, and each output's weight."""

    diagram: Diagram
    batch: Batch
    held_out: Batch
    weights: Array

    @classmethod
    def of(cls, diagram: Diagram, records: Records, validation: Records | None) -> Bench:
        batch = Batch.of(diagram, records)
        batch, held = (
            _split(batch) if validation is None else (batch, Batch.of(diagram, validation))
        )
        diagram = standardised(diagram, batch, "squared")
        _, weights, unit = Criterion.of(diagram.output_spreads, batch, "squared", None)
        bench = cls(diagram, batch, held, unit * weights)
        # This names the cause, if there is no gradient to compare with.
        gradient(diagram, bench.records)
        return bench

    @property
    def records(self) -> list[Record]:
        batch = self.batch
        sizes = {"inputs": batch.u.shape[1], "outputs": batch.y.shape[1]}
        return [Record(u.T, y.T, dt=batch.dt, **sizes) for u, y in batch.records()]

    def _objective(self, diagram: Diagram, engine: Engine, batch: Batch | None = None) -> Objective:
        return Objective(Problem.on(diagram, batch or self.batch, engine, "squared", self.weights))

    def start(self, seed: int) -> Diagram:
        if not seed:
            return self.diagram
        objective = self._objective(self.diagram, BPTT())
        point, weights = objective.start.copy(), objective.weight_count
        point[:weights] += SCATTER * np.random.default_rng(seed).normal(size=weights)
        return self.diagram.with_parameters(objective.at(point).diagram.parameters)

    def trained(
        self, start: Diagram, engine: Engine, optimizer: Optimizer, iterations: int
    ) -> Run | None:
        """None if the start itself diverges. A training that does has infinite losses."""
        models, every, records = {0: start}, 1, self.records

        def keep(now: Progress) -> None:
            # The training may end at any iteration, so those kept thin out as it goes on.
            nonlocal every
            if (previous := now.iteration - 1) % every:
                del models[previous]
            models[now.iteration] = now.model
            if len(models) > 1.5 * CHECKS:
                every *= 2
                for iteration in [k for k in models if k % every and k != now.iteration]:
                    del models[iteration]

        try:
            # The first call compiles, and the second is timed.
            train(start, records, engine, optimizer, iterations=1, progress=False)
            fit = train(
                start,
                records,
                engine,
                optimizer,
                iterations=iterations,
                callback=keep,
                progress=False,
            )
        except DivergenceError:
            return None
        if fit.status == INTERRUPTED:
            raise KeyboardInterrupt
        if fit.status.startswith(DIVERGED):
            return Run(fit, models, np.inf, np.inf)
        if np.isnan(self.held_out.y).all():
            return Run(fit, models, fit.losses[-1], np.nan)
        judge = self._objective(models[max(models)], engine, self.held_out)
        return Run(fit, models, fit.losses[-1], judge.value(judge.start))

    def errors(self, engine: Engine, models: dict[int, Diagram]) -> dict[int, float]:
        """The relative error of the gradient at each model, in the optimizer's coordinates."""
        exact, own = (self._objective(self.diagram, one) for one in (BPTT(), engine))
        errors, first = {}, 0.0
        for iteration, model in models.items():
            point = exact.coordinates.point(model.parameters)
            with np.errstate(all="ignore"):
                truth, found = exact.gradient(point)[1], own.gradient(point)[1]
                size = float(np.linalg.norm(truth))
                if size > VANISHED * (first := first or size):
                    errors[iteration] = float(np.linalg.norm(found - truth)) / size
        return errors

    def cost(self, engine: Engine) -> dict[str, float]:
        """The best of a few timings of a gradient, and the memory that it needs."""
        problem, times = self._objective(self.diagram, engine).problem, list[float]()
        while len(times) < 2 or (len(times) < MOST_TIMINGS and sum(times[1:]) < TIMING_SECONDS):
            began = perf_counter()
            problem.gradient()
            times.append(perf_counter() - began)
        diagram, longest = problem.diagram, int(np.diff(self.batch.spans).max())
        numbers = engine.stored(diagram, longest, problem.cost)
        numbers += diagram.nstates + len(diagram.parameters)
        return {
            "ns per sample": 1e9 * min(times) / self.batch.samples,
            "memory, kB": numbers * np.dtype(float).itemsize / 1000,
        }


def _split(batch: Batch) -> tuple[Batch, Batch]:
    """The batch up to its held-out samples, and the whole of it with those outputs alone.

    A record that is cut in two is run from its start, so that the state at the cut is the model's own.
    """
    measured = np.flatnonzero(np.isfinite(batch.y).any(axis=1))
    held = int(HELD_OUT * len(measured))
    cut = measured[-held - 1] + 1 if held else batch.samples
    begun = np.minimum(batch.spans[batch.spans[:, 0] < cut], cut)
    hidden = np.where(np.arange(batch.samples)[:, None] < cut, np.nan, batch.y)
    return Batch(batch.u[:cut], batch.y[:cut], begun, batch.dt), batch._replace(y=hidden)

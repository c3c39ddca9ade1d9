"""What `compare` measures of one method."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache, partial
from time import perf_counter, thread_time
from typing import Any, NamedTuple

import numpy as np

from nncontrol.arrays import Array
from nncontrol.diagrams.batch import Batch
from nncontrol.diagrams.diagram import Diagram
from nncontrol.diagrams.forcing import forcing_inputs, teacher_forced
from nncontrol.diagrams.simulation import DivergenceError
from nncontrol.engines.bptt import BPTT
from nncontrol.engines.engine import Engine
from nncontrol.engines.fixed_point import FixedPoint
from nncontrol.records.record import Record, Records
from nncontrol.training.derivatives import gradient
from nncontrol.training.fit import Fit
from nncontrol.training.methods import Forcing, Method
from nncontrol.training.monitor import INTERRUPTED
from nncontrol.training.objective import Objective
from nncontrol.training.optimizers.optimizer import DIVERGED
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
    """One training, with some models along it and their gradient errors, by iteration.

    The losses are those of the last model, and the seconds are of the CPU.
    """

    fit: Fit
    models: dict[int, Diagram]
    errors: dict[int, float]
    seconds: float
    loss: float = np.inf
    held_out_loss: float = np.inf

    @property
    def model(self) -> Diagram:
        return self.models[max(self.models)]

    @property
    def diverged(self) -> bool:
        return self.fit.status.startswith(DIVERGED)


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

    def _objective(
        self, diagram: Diagram, engine: Engine, share: float = 0, batch: Batch | None = None
    ) -> Objective:
        """`share` is that of teacher forcing."""
        batch = batch or self.batch
        if share:
            forced = batch._replace(u=forcing_inputs(batch.u, batch.y, share))
            diagram, batch = teacher_forced(diagram), forced
        return Objective(Problem.on(diagram, batch, engine, "squared", self.weights))

    def start(self, seed: int) -> Diagram:
        if not seed:
            return self.diagram
        objective = self._objective(self.diagram, BPTT())
        point, weights = objective.start.copy(), objective.weight_count
        point[:weights] += SCATTER * np.random.default_rng(seed).normal(size=weights)
        return self.diagram.with_parameters(objective.at(point).diagram.parameters)

    def trained(self, start: Diagram, method: Method, iterations: int) -> Run | None:
        """None if the start itself diverges. A training that does has infinite losses."""
        from joblib import parallel_config

        models, every, (engine, optimizer, forcing, *_) = {0: start}, 1, method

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

        options: dict[str, Any] = {"teacher_forcing": forcing or None, "progress": False}
        training = partial(train, start, self.records, engine, optimizer, **options)
        try:
            # The first call compiles. The second is timed, so it has to stay on this thread.
            with parallel_config(n_jobs=1):
                training(iterations=1)
                began = thread_time()
                fit = training(iterations=iterations, callback=keep)
                seconds = thread_time() - began
        except DivergenceError:
            return None
        if fit.status == INTERRUPTED:
            raise KeyboardInterrupt
        run = Run(fit, models, self.errors(engine, models, forcing, iterations), seconds)
        if run.diverged:
            return run
        loss, held = (self._loss(run.model, engine, x) for x in (self.batch, self.held_out))
        return run._replace(loss=loss, held_out_loss=held)

    def _loss(self, model: Diagram, engine: Engine, batch: Batch) -> float:
        if np.isnan(batch.y).all():
            return np.nan
        judge = self._objective(model, engine, batch=batch)
        return judge.value(judge.start)

    def errors(
        self,
        engine: Engine,
        models: dict[int, Diagram],
        forcing: Forcing = None,
        iterations: int = 1,
    ) -> dict[int, float]:
        """The relative error of the gradient at each model, in the optimizer's coordinates."""
        # BPTT does not differentiate the error at rest, so it is no measure of that gradient.
        if isinstance(engine, FixedPoint):
            return {}

        @cache
        def objectives(share: float) -> list[Objective]:
            return [self._objective(self.diagram, one, share) for one in (BPTT(), engine)]

        errors, first = {}, 0.0
        for iteration, model in models.items():
            exact, own = objectives(_share(forcing, iteration / iterations))
            point = exact.coordinates.point(model.parameters)
            with np.errstate(all="ignore"):
                truth, found = exact.gradient(point)[1], own.gradient(point)[1]
                size = float(np.linalg.norm(truth))
                if size > VANISHED * (first := first or size):
                    errors[iteration] = float(np.linalg.norm(found - truth)) / size
        return errors

    def missed(self, method: Method) -> int:
        """How many weights get no gradient, though they affect the output."""
        owners = self.diagram.weights.owners()
        return sum(map(owners.count, method.engine.starved(self.diagram)))

    def cost(self, engine: Engine, forcing: Forcing = None) -> dict[str, float]:
        """The best of a few timings of a gradient, and the memory that it needs."""
        problem = self._objective(self.diagram, engine, _share(forcing, 0)).problem
        times = list[float]()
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


def _share(forcing: Forcing, done: float) -> float:
    return forcing(done) if callable(forcing) else forcing or 0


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

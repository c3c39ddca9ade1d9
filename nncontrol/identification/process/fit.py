"""The process models of all the outputs together."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from nncontrol.arrays import Array, Indices
from nncontrol.diagrams.batch import Batch
from nncontrol.identification.data import levels_of, longest
from nncontrol.identification.diagnostics import Diagnostics
from nncontrol.identification.posterior import Posterior, laplace, posterior
from nncontrol.identification.prediction_error import (
    FACTORS,
    STRONG_EVIDENCE,
    Estimate,
    with_disturbance,
)
from nncontrol.identification.process.diagram import process_core
from nncontrol.identification.process.forms import Forms, larger
from nncontrol.identification.process.regression import ProcessRegression
from nncontrol.identification.process.search import (
    FINISHED,
    Fitted,
    ProcessSearch,
    holding,
    with_linear_parameters,
    with_pairs,
)
from nncontrol.identification.residuals import correlation_time, mean_squares
from nncontrol.identification.workers import Workers
from nncontrol.models.arma import WHITE, drifts, with_factor
from nncontrol.models.core import Core
from nncontrol.models.disturbance import Disturbance
from nncontrol.models.scaling import is_constant

# The longest dead time, as a share of the record: the rest has to show the response.
LONGEST_DEAD_TIME = 0.7
# A dead time is made whole samples if it is within this many standard errors of them.
ROUNDED_WITHIN = 2.5
# A joint search costs the square of the inputs for each output. It is made for up to this many on
# one output, or as much work on several.
FITTED_TOGETHER = 3
# The weight of the prior on the disturbances' size, as a number of independent samples of them.
PRIOR_SAMPLES = 12


@dataclass(frozen=True)
class ProcessFit:
    batch: Batch
    outputs: list[Fitted]
    searches: list[ProcessSearch]
    predicts: bool = True

    @classmethod
    def search(
        cls, batch: Batch, zero: Array, forms: Forms, delays: Indices | None, workers: Workers
    ) -> ProcessFit:
        """`zero` is where the user's inputs are zero: a test often begins by switching them on."""
        low, high = batch.u.min(axis=0), batch.u.max(axis=0)
        off = np.where(np.abs(np.clip(zero, low, high) - zero) < (high - low) / 2, zero, batch.u[0])
        may_be_off = len(batch.spans) == 1 and not np.allclose(off, batch.u[0])
        inputs = _moving(batch)
        bounds, backfits = _bounds(batch, delays), has_many_pairs(batch)
        own = (batch._replace(y=y[:, None]) for y in batch.y.T)
        searches = [
            ProcessSearch(one, bounds, inputs, forms, off if may_be_off else None, backfits)
            for one in own
        ]
        return cls(batch, workers.map(ProcessSearch.best, searches), searches)

    def on(self, batch: Batch, delays: Indices | None) -> ProcessFit:
        """The same forms, fitted to other rows of the records or to a shorter sample time."""
        if batch is self.batch:
            return self
        factor, bounds, searches, fits = self.batch.dt / batch.dt, _bounds(batch, delays), [], []
        for search, fit, y in zip(self.searches, self.outputs, batch.y.T, strict=True):
            own, one = fit.dynamics, batch._replace(y=y[:, None])
            at_rest = own.states is None and len(batch.spans) == len(own.spans)
            pairs = [pair.stretched(factor) for pair in own.pairs]
            moved = ProcessRegression(one, bounds, before=own.before, trend=own.trend).with_pairs(
                pairs, at_rest
            )
            start = with_linear_parameters(Estimate(moved, [WHITE]))
            start = with_disturbance(start.dynamics) if self.predicts else start
            searches.append(replace(search, batch=one, dead_times=bounds))
            fits.append(start.improved(FINISHED))
        return ProcessFit(batch, fits, searches, self.predicts)

    @cached_property
    def bic(self) -> float:
        """For each measurement."""
        return sum(x.bic for x in self.outputs) / sum(x.measured.sum() for x in self.outputs)

    @property
    def parameters(self) -> int:
        return sum(len(fit.dynamics.start) for fit in self.outputs)

    @property
    def starts_at_rest(self) -> bool:
        return all(fit.dynamics.states is fit.dynamics.before is None for fit in self.outputs)

    @property
    def label(self) -> str:
        return "process model" + ", curved" * (not self.is_linear)

    @property
    def integrates(self) -> bool:
        return any(fit.dynamics.integrates for fit in self.outputs)

    @property
    def drifts(self) -> list[bool]:
        return [fit.dynamics.trend or drifts(fit.ratios[0]) for fit in self.outputs]

    @property
    def disturbance(self) -> Disturbance:
        """As it is to be expected in new records."""
        fits = (own.estimate for own in self.posteriors)
        found = (
            with_disturbance(x.dynamics.without_trend()) if x.dynamics.trend else x for x in fits
        )
        ratios, sizes = zip(*(fit.disturbance for fit in found), strict=True)
        return Disturbance(sum(ratios, ()), np.concatenate(sizes))

    def without_curves(self) -> ProcessFit:
        fits = (
            with_pairs(x, [replace(p, curve=()) for p in x.dynamics.pairs]) for x in self.outputs
        )
        return replace(self, outputs=[fit.improved(FINISHED) for fit in fits])

    @property
    def slowest(self) -> float:
        """The longest response time in samples, which without an input is not known."""
        return max(
            (p.response_time for fit in self.outputs for p in fit.dynamics.pairs), default=np.inf
        )

    @property
    def first_inputs(self) -> Array:
        """Those before the record."""
        befores = (fit.dynamics.before for fit in self.outputs)
        return next((x for x in befores if x is not None), self.batch.u[0])

    @property
    def is_linear(self) -> bool:
        return not any(pair.curve for fit in self.outputs for pair in fit.dynamics.pairs)

    @property
    def errors(self) -> Array:
        """Of the free run, which leaves any trend to the disturbance."""
        runs = (fit.dynamics.without_trend() for fit in self.outputs)
        return np.hstack([run.errors(run.start) for run in runs])

    @cached_property
    def rounded(self) -> ProcessFit:
        return replace(self, outputs=list(map(_with_whole_dead_times, self.outputs)))

    @property
    def pair_delays(self) -> Array:
        """(outputs, inputs) of the samples to the first effect, or infinity for none."""
        delays = np.full((len(self.outputs), self.batch.u.shape[1]), np.inf)
        for output, fit in enumerate(self.outputs):
            for pair in fit.dynamics.pairs:
                delays[output, pair.input] = int(pair.dead_time) + 1
        return delays

    @property
    def delays(self) -> Indices:
        return np.nan_to_num(self.pair_delays.min(axis=0), posinf=1).astype(np.int64)

    @property
    def diagnostics(self) -> Diagnostics:
        delays = np.where(np.isinf(self.pair_delays), self.delays, self.pair_delays).astype(
            np.int64
        )
        simulated = np.hstack([fit.dynamics.outputs() for fit in self.outputs])
        innovations = np.hstack([fit.innovations for fit in self.outputs])
        ratios = [fit.ratios[0] for fit in self.outputs]
        return Diagnostics(self.batch, delays, simulated, innovations, ratios).shortened()

    def on_free_run(self) -> ProcessFit:
        """Searched afresh too, since the prediction error may have passed over a slow effect."""
        searches, fits = [replace(search, predicts=False) for search in self.searches], []
        for search, fit in zip(searches, self.outputs, strict=True):
            kept = search.stepwise(
                Estimate(fit.dynamics.without_trend(), [WHITE]).improved(FINISHED)
            )
            fresh = replace(search, batch=fit.dynamics.batch).best()
            fits.append(
                min(
                    kept,
                    replace(fresh, correlation_time=kept.correlation_time),
                    key=lambda x: x.bic,
                )
            )
        return replace(self, outputs=fits, searches=searches, predicts=False)

    def on_prediction(self) -> ProcessFit:
        """The same forms, by prediction error."""
        fits = [with_disturbance(fit.dynamics).improved(FINISHED) for fit in self.outputs]
        return replace(
            self,
            outputs=fits,
            searches=[replace(x, predicts=True) for x in self.searches],
            predicts=True,
        )

    @property
    def bic_in_open_loop(self) -> float:
        """With a prior that small disturbances are likelier than large ones. Without it, a slight
        error in the model's form lets a drift as large as the response itself explain the record."""
        fits = (
            self.outputs if self.predicts else [with_disturbance(x.dynamics) for x in self.outputs]
        )
        sizes = mean_squares(np.hstack([fit.errors for fit in fits]))
        return sum(fit.bic for fit in fits) + PRIOR_SAMPLES * np.log(sizes).sum()

    def alternatives(self) -> list[Core]:
        """Itself, and the models next to it that show what the choice of form has hidden."""
        cores = [fit.core(uncertain=True) for fit in (self, self.larger())]
        simpler = list(map(ProcessSearch.simpler, self.searches, self.outputs))
        if self.predicts and any(a is not b for a, b in zip(simpler, self.outputs, strict=True)):
            cores.append(replace(self, outputs=simpler).core(uncertain=True))
        walks = list(map(_with_random_walk, self.outputs)) if self.predicts else self.outputs
        if any(a is not b for a, b in zip(walks, self.outputs, strict=True)):
            cores.append(replace(self, outputs=walks).core(uncertain=True))
        return cores

    def larger(self) -> ProcessFit:
        return replace(self, outputs=list(map(partial(_larger, _moving(self.batch)), self.outputs)))

    @cached_property
    def posteriors(self) -> list[Posterior]:
        if self.predicts:
            return list(map(posterior, self.outputs))
        return [
            Posterior(
                laplace(fit, correlation_time(fit.errors)).rows, with_disturbance(fit.dynamics)
            )
            for fit in self.outputs
        ]

    def deviations(self) -> list[Array]:
        return [own.rows for own in self.posteriors]

    def core(self, uncertain: bool = False) -> Core:
        return process_core(
            [x.dynamics for x in self.outputs], self.deviations() if uncertain else None
        )


def has_many_pairs(batch: Batch) -> bool:
    inputs, outputs = batch.u.shape[1], batch.y.shape[1]
    return inputs > 1 and inputs**2 * outputs > FITTED_TOGETHER**2


def _bounds(batch: Batch, delays: Indices | None) -> Array:
    """Of the dead times. A given delay d leaves one free from d - 1 to just under d."""
    if delays is None:
        return np.outer([0, LONGEST_DEAD_TIME * longest(batch)], np.ones(batch.u.shape[1]))
    return np.maximum(delays - 1, 0) + np.array([[0], [1 - 1e-6]])


def _moving(batch: Batch) -> list[int]:
    return np.flatnonzero(~is_constant(batch.u)).tolist()


def _with_whole_dead_times(fit: Fitted) -> Fitted:
    dynamics, bounds = fit.dynamics, fit.dynamics.dead_times.copy()
    errors = np.linalg.norm(laplace(fit).rows, axis=0) * dynamics.scale[: dynamics.shared]
    pairs = list(dynamics.pairs)
    for index, (pair, place) in enumerate(zip(pairs, dynamics.places, strict=True)):
        whole = min(round(pair.dead_time), int(bounds[1, pair.input]))
        if abs(pair.dead_time - whole) <= ROUNDED_WITHIN * errors[place][1]:
            bounds[:, pair.input], pairs[index] = whole, replace(pair, dead_time=float(whole))
    held = replace(dynamics, pairs=tuple(pairs), dead_times=bounds)
    return Estimate(held, fit.ratios).improved(FINISHED)


def _with_random_walk(fit: Fitted) -> Fitted:
    """One stretch of a random walk can pass for a trend or a slow wave, which would leave the gain
    certain. So the walk stands beside those, unless it is ruled out twice over."""
    if not fit.dynamics.trend and fit.ratios[0].shape[1] < 2:
        return fit
    start = Estimate(fit.dynamics.without_trend(), [with_factor(WHITE, *FACTORS[2])])
    walk = with_linear_parameters(start).improved(FINISHED)
    return walk if walk.bic < fit.bic + 2 * STRONG_EVIDENCE else fit


def _larger(inputs: list[int], fit: Fitted) -> Fitted:
    """An input that was left out comes back in the shape of another, for which it may stand in."""
    levels = list(map(levels_of, fit.dynamics.batch.u.T))
    pairs = [larger(pair, levels[pair.input]) for pair in fit.dynamics.pairs]
    absent = sorted(set(inputs) - {pair.input for pair in pairs})
    like = max(fit.dynamics.pairs, key=lambda pair: abs(pair.gain), default=None)
    added = [replace(like, input=i, gain=0.0, curve=()) for i in absent if like]
    grown = with_pairs(fit, pairs + added)
    return holding(grown, range(len(pairs), len(pairs) + len(added))).improved(FINISHED)

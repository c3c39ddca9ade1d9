"""Finds one output's process model by stepwise selection: change its form while that lowers BIC."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import product

import numpy as np

from nncontrol.arrays import Array
from nncontrol.diagrams.batch import Batch
from nncontrol.identification.data import levels_of
from nncontrol.identification.prediction_error import (
    EVIDENCE,
    STRONG_EVIDENCE,
    Estimate,
    with_disturbance,
)
from nncontrol.identification.process.forms import Forms
from nncontrol.identification.process.pairs import Pair
from nncontrol.identification.process.regression import ProcessRegression
from nncontrol.identification.process.scan import lag_grid, scan
from nncontrol.identification.residuals import correlation_time
from nncontrol.models.arma import WHITE

Fitted = Estimate[ProcessRegression]
# Iterations for a first look at a rival, and for the best of them.
TRIED, FINISHED = 6, 30
# The starts that are tried from a scan, and the rounds of changes, which seldom go past half of these.
STARTS, MOST_ROUNDS = 3, 8
# Backfitting is for many channels, and stops after this many rounds.
BACKFITTING_ROUNDS = 2
# The other shapes may make up for a pair whose loss costs less BIC than this.
PRUNED_WITHIN = 100
# However smooth the errors of a free run are, a fit can tell this many of them apart.
FEWEST_INDEPENDENT = 12


@dataclass(frozen=True)
class ProcessSearch:
    """For the one output of `batch`.

    Attributes:
        dead_times: The least and the most for each input, as two rows.
        inputs: Those that may act on it.
        off: The inputs under which the plant may have rested until the first sample.
        backfits: Whether each pair is searched alone, on what the others leave of the output. Then
            the work grows only in proportion to their number.
        predicts: Whether the criterion is the prediction error, or else the free run's.
    """

    batch: Batch
    dead_times: Array
    inputs: list[int]
    forms: Forms
    off: Array | None
    backfits: bool
    predicts: bool = True

    def best(self) -> Fitted:
        empty = ProcessRegression(self.batch, self.dead_times)
        befores = [None] if self.off is None or self.backfits else [None, self.off]
        # While an input is still missing, an exotic form would stand in for it, and stay.
        plain = replace(self, forms=self.forms.plainest() if len(self.inputs) > 1 else self.forms)
        starts = [
            plain._with_all_inputs(Estimate(replace(empty, before=x), [WHITE])) for x in befores
        ]
        if self.predicts and not self.backfits:
            starts.append(plain._with_all_inputs(Estimate(replace(empty, trend=True), [WHITE])))
        if self.predicts:
            # Whatever the inputs have yet to explain passes for drift, which can hide a slow
            # response. A white disturbance does not, but under feedback it is biased.
            starts.append(self._with_all_inputs(with_disturbance(empty)))
            starts += [with_disturbance(fit.dynamics).improved(TRIED) for fit in starts]
        return self._without_unknown_start(self.stepwise(_lowest(starts).improved(FINISHED)))

    def stepwise(self, best: Fitted) -> Fitted:
        for _ in range(BACKFITTING_ROUNDS if self.backfits else MOST_ROUNDS):
            if not self.predicts:
                most = max(best.measured[0] / FEWEST_INDEPENDENT, 1)
                best = replace(best, correlation_time=min(correlation_time(best.errors), most))
            before = best
            best = _better(best, map(_tried, self._other_disturbances(best)))
            for input in self.inputs:
                own = self._part(best, input)
                better = _better(own, map(_tried, self._other_pairs(own, input)))
                best = best if better is own else self._joined(best, better, input)
            if best is before:
                break
            best = self._pruned(best) if self.backfits else best
        return best

    def _pruned(self, fit: Fitted) -> Fitted:
        """Without the pairs that only made up for another's error, once all are fitted together."""
        fit = fit.improved(TRIED)
        for pair in fit.dynamics.pairs if self.forms.may_omit else ():
            rival = with_linear_parameters(_with_pair(fit, pair.input))
            if rival.dynamics.pairs and rival.bic < fit.bic + PRUNED_WITHIN:
                fit = _lowest([fit, rival.improved(TRIED)])
        return fit

    def simpler(self, fit: Fitted) -> Fitted:
        """Of the fits with no more parameters that BIC does not rule out, the one that differs most."""
        rivals = [fit]
        for own in () if self.backfits else fit.dynamics.pairs:
            forms = (x for x in self.forms.neighbours(own, 0) if len(x.values) <= len(own.values))
            tried = (_tried(_with_pair(fit, own.input, form)) for form in forms)
            rivals += [rival for rival in tried if rival.bic < fit.bic + STRONG_EVIDENCE]
        return max(rivals, key=lambda rival: np.nanstd(rival.errors - fit.errors))

    def _with_all_inputs(self, fit: Fitted) -> Fitted:
        """All but the last come twice, since they first stood in for those after them."""
        for input in self.inputs + self.inputs[:-1] * (not self.backfits):
            found = _lowest(map(_tried, self._scanned(self._part(fit, input), input)))
            fit = self._joined(fit, found, input)
        fit = fit.improved(TRIED)
        return _lowest([fit, *map(_tried, self._other_starts(fit))])

    def _part(self, fit: Fitted, input: int) -> Fitted:
        """In backfitting, this input's pair alone, on what all else leaves of the output."""
        if not self.backfits:
            return fit
        own = fit.dynamics
        pairs = tuple(pair for pair in own.pairs if pair.input == input)
        alone = ProcessRegression(own.batch, self.dead_times, pairs, before=own.before)
        left = own.batch._replace(y=alone.outputs() - fit.errors)
        return replace(fit, dynamics=replace(alone, batch=left))

    def _joined(self, fit: Fitted, part: Fitted, input: int) -> Fitted:
        if not self.backfits:
            return part
        joined = _with_pair(replace(fit, ratios=part.ratios), input, *part.dynamics.pairs)
        return with_linear_parameters(joined)

    def _scanned(self, fit: Fitted, input: int) -> list[Fitted]:
        """With this input's pair found afresh: the best few starts that differ."""
        forms, kept = self.forms.starts(lag_grid(fit.dynamics.longest)), list[Pair]()
        for pair in scan(_with_pair(fit, input), input, forms):
            kept += [pair] * (len(kept) < STARTS and not any(_is_near(pair, x) for x in kept))
        return [_with_pair(fit, input, pair) for pair in kept]

    def _other_pairs(self, fit: Fitted, input: int) -> Iterator[Fitted]:
        own = next((pair for pair in fit.dynamics.pairs if pair.input == input), None)
        for start in self._scanned(fit, input):
            if not (own and _is_near(start.dynamics.pairs[-1], own)):
                yield start
        if own:
            levels = levels_of(self.batch.u[:, input])
            yield from (_with_pair(fit, input, pair) for pair in self.forms.neighbours(own, levels))
            if self.forms.may_omit and (self.backfits or len(fit.dynamics.pairs) > 1):
                yield _with_pair(fit, input)

    def _other_starts(self, fit: Fitted) -> list[Fitted]:
        """At rest under the first inputs or with the inputs off, or from any state."""
        own, kinds = fit.dynamics, [(None, True), (None, False), (self.off, True)]
        return [
            replace(fit, dynamics=replace(own, before=before).with_pairs(own.pairs, at_rest))
            for before, at_rest in kinds[: 2 + (self.off is not None)]
            if before is not own.before or at_rest != (own.states is None)
        ]

    def _other_disturbances(self, fit: Fitted) -> list[Fitted]:
        if not self.predicts:
            return self._other_starts(fit)
        richer = fit.with_richer_disturbance(0)
        other = replace(
            fit, dynamics=replace(fit.dynamics, trend=not fit.dynamics.trend, slope=0.0)
        )
        return [*self._other_starts(fit), other, *richer, with_disturbance(fit.dynamics)]

    def _without_unknown_start(self, fit: Fitted) -> Fitted:
        """The first outputs follow from inputs before the record. If the inputs move often, no one
        level can stand for those, and the outputs are left out."""
        dynamics, y = fit.dynamics, self.batch.y.copy()
        for (start, stop), pair in product(dynamics.spans, dynamics.pairs):
            rows = slice(start, min(start + int(pair.dead_time) + 1, (start + stop) // 2))
            u = self.batch.u[:, pair.input]
            if dynamics.states is not None and levels_of(u[rows], np.ptp(u)) > 2:
                y[rows] = np.nan
        if np.array_equal(y, self.batch.y, equal_nan=True):
            return fit
        masked = replace(fit, dynamics=replace(dynamics, batch=self.batch._replace(y=y))).improved(
            FINISHED
        )
        return masked if self.backfits else self.stepwise(masked)


def with_pairs(fit: Fitted, pairs: list[Pair]) -> Fitted:
    return replace(fit, dynamics=fit.dynamics.with_pairs(pairs))


def holding(fit: Fitted, pairs: Iterable[int]) -> Fitted:
    return replace(fit, dynamics=replace(fit.dynamics, held=frozenset(pairs)))


def with_linear_parameters(fit: Fitted) -> Fitted:
    """With the best gains, offsets and initial states. While those are far off, a step in the
    shapes would be wild. A gain multiplies its states, so that takes a second iteration."""
    return holding(
        holding(fit, range(len(fit.dynamics.pairs))).improved(2, fixed_disturbance=True), ()
    )


def _with_pair(fit: Fitted, input: int, *pair: Pair) -> Fitted:
    """In place of this input's, or with none."""
    return with_pairs(fit, [*(x for x in fit.dynamics.pairs if x.input != input), *pair])


def _is_near(a: Pair, b: Pair) -> bool:
    """Whether both are likely to end in one minimum."""
    is_alike = a.gain * b.gain > 0 and (a.integrator, not a.zero) == (b.integrator, not b.zero)
    return is_alike and abs(a.dead_time - b.dead_time) < min(a.response_time, b.response_time) / 2


def _tried(start: Fitted) -> Fitted:
    return with_linear_parameters(start).improved(TRIED)


def _lowest(fits: Iterable[Fitted]) -> Fitted:
    return min(fits, key=lambda fit: fit.bic)


def _better(fit: Fitted, rivals: Iterable[Fitted]) -> Fitted:
    """The best rival, if it wins once it is finished."""
    rival = _lowest(list(rivals) or [fit])
    if rival is fit:
        return fit
    rival = rival.improved(FINISHED)
    return rival if rival.bic < fit.bic - EVIDENCE else fit

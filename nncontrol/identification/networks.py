"""The search among a structure's candidates: networks, or the user's own diagram."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from nncontrol.arrays import Array
from nncontrol.identification.assembly import Assembler
from nncontrol.identification.data import Timing
from nncontrol.identification.finishing import Found
from nncontrol.identification.linear import LinearStart
from nncontrol.identification.residuals import score
from nncontrol.identification.rest import resting
from nncontrol.identification.result import Attempt
from nncontrol.identification.screening import Prepared
from nncontrol.identification.search import Entry, Search, mean_errors
from nncontrol.identification.selection import fits_of, is_clearly_better, members_of
from nncontrol.identification.state_prior import with_prior
from nncontrol.identification.structures.structure import ModelStructure
from nncontrol.identification.survey import Survey
from nncontrol.identification.trial import ITERATIONS_PER_STAGE, Method, Trial
from nncontrol.models.dead_time import Taps, lags_of

# Shares of the budget for comparing the candidates and for training the winners on all the data:
# when they were compared on whole records, and when on an excerpt.
COMPARING, FINISHING = (0.9, 0.4), (0.1, 0.8)
# The linear model's share of the first, for its own held-out errors.
BASELINE = 0.03
# The most candidates whose fits are averaged, and the most that are restarts to make up that number.
MOST_AVERAGED, MOST_RESTARTS = 4, 2
# A free run that errs this many times as much as the linear model's is no longer a matter of drift.
SPOILT = 1.5
RESTLESS = "the best fit does not come to rest where the plant does"


@dataclass(frozen=True)
class NetworkSearch:
    """The candidates begin as the linear models of `start`.

    Attributes:
        linear: The finished one of those, which is the answer if the structure holds it and no
            candidate does clearly better.
    """

    data: Prepared
    family: ModelStructure
    survey: Survey
    start: LinearStart
    timing: Timing
    linear: Found

    @property
    def _is_long(self) -> bool:
        return self.survey.searched is not self.survey.batch

    @property
    def _averages(self) -> bool:
        """Runs that drift apart have no useful mean, and one fit of a long record is good enough."""
        is_lone = self._is_long or self.start.criterion.span or self.start.is_unstable
        return self.family.averages and not is_lone

    def run(self, search: Search) -> Found:
        family, start, budget, notes = self.family, self.start, search.budget, []
        if family.holds_linear and start.best.is_exact:
            return self.linear
        fading = not (start.criterion.predicts or start.best.remembers)
        search = replace(search, budget=COMPARING[self._is_long] * budget, fading=fading, log={})
        candidates = family.candidates(self._start_for_family())
        entries = search.enter(candidates)
        baseline = self._baseline(search, entries[0])
        try:
            search.halve(entries, family)
            if self._averages and (missing := MOST_AVERAGED - len(search.best_few(MOST_AVERAGED))):
                search.restart(candidates, min(missing, MOST_RESTARTS))
        except KeyboardInterrupt:
            if not search.log:
                raise
            notes.append("the search was interrupted, and this is its best model so far")
            budget = 0
        chosen = search.best_few(MOST_AVERAGED if self._averages else 1)
        errors, members = mean_errors(chosen), list[Trial]()
        if self._is_promising(errors, baseline, search.rank(chosen[0]) / chosen[0].error):
            members = self._finished(chosen, search, FINISHING[self._is_long] * budget)
        kept = self._resting(members) if members else []
        faults = (RESTLESS,) * bool(members and not kept)
        linear = self.linear.tried[0]._replace(error=baseline.error)
        tried = [_attempt(entry, any(entry is x for x in chosen)) for entry in search.log.values()]
        if kept or (members and not family.holds_linear):
            found = self._assembled(kept or members, errors, tried)
            return found._replace(faults=faults).beside([linear], *notes)
        notes += faults or ["no network did clearly better than the linear model"]
        return self.linear._replace(tried=[linear]).beside(tried, *notes)

    def _start_for_family(self) -> LinearStart:
        """A diagram of the user's has its own delays, and a grey box its own units."""
        family, start, lags = self.family, self.start, self.timing.lags
        if family.black_box and np.array_equal(lags, lags_of(start.delays)):
            return start
        return start.on(
            start.criterion.whole(self.survey.searched if family.black_box else self.data.raw, lags)
        )

    def _baseline(self, search: Search, like: Entry) -> Entry:
        """The linear model, on the same folds."""
        folds = [replace(self.start.best, fold=trial.fold) for trial in like.trials]
        apart = replace(search, method=Method(), log={})
        return apart.advance([Entry("linear", folds)], BASELINE, ITERATIONS_PER_STAGE)[0]

    def _is_promising(self, errors: Array, baseline: Entry, handicap: float) -> bool:
        """Prediction errors differ too little to tell by, and wait for BIC. An integrator's are
        those of short spans, and a process model's of the whole record."""
        family, criterion = self.family, self.start.criterion
        if criterion.predicts or not family.holds_linear:
            return True
        has_rival = family.holds_process and not criterion.span
        beats_process = not has_rival or score(errors) < score(self.survey.process.errors)
        return beats_process and is_clearly_better(errors, baseline.errors, handicap)

    def _finished(self, chosen: list[Entry], search: Search, budget: float) -> list[Trial]:
        """The chosen fits, trained on all the data, unless a simple model is as good."""
        family, start, linear = self.family, self.start, self.linear.fit
        assert isinstance(linear, Trial)
        trials = fits_of(chosen)[: None if self._averages else 1]
        batch = (
            start.criterion.whole(self.data.scaled, self.timing.lags)
            if family.black_box
            else trials[0].batch
        )
        by_free_run = family.holds_linear and not start.criterion.predicts
        to_beat = with_prior(linear)[1] if by_free_run else np.inf
        members = members_of(
            search.finish(trials, batch, budget), mean_errors(chosen), to_beat, search.fading
        )
        if not (members and family.holds_linear and start.criterion.predicts):
            return members
        # One-step errors say little of the long run, which the networks must not spoil.
        if not self.survey.process.integrates and members[0].run_error > SPOILT * linear.run_error:
            return []
        process = self.survey.process.bic if family.holds_process else np.inf
        return members if members[0].bic < min(linear.bic, process) else []

    def _resting(self, members: list[Trial]) -> list[Trial]:
        start, settling = self.start, self.linear.model.settling
        if start.is_unstable or start.criterion.span or self.survey.process.integrates:
            return members
        return resting(members, settling)

    def _assembled(self, members: list[Trial], errors: Array, tried: list[Attempt]) -> Found:
        criterion, (delays, lags), assembler = (
            self.start.criterion,
            self.timing,
            Assembler(self.data),
        )
        assembler = assembler if self.family.black_box else assembler.unscaled()
        model = assembler.of_trials(
            members, Taps.of(lags), delays, criterion, None if criterion.predicts else errors
        )
        return Found(model.replace(baseline=self.linear.model), members[0], assembler, tried)


def _attempt(entry: Entry, chosen: bool) -> Attempt:
    return Attempt(entry.label, len(entry.trials[0].diagram.parameters), entry.error, chosen)

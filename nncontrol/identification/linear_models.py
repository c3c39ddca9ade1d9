"""The linear state-space models of the records under each criterion, and what they show."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from nncontrol.arrays import Indices
from nncontrol.identification.criterion import Criterion
from nncontrol.identification.data import excerpt, longest
from nncontrol.identification.delays import REACH, guess_or_none, search_delays
from nncontrol.identification.diagnostics import Diagnostics
from nncontrol.identification.linear import LinearStart, OrderSearch, linear_trial, subspaces_of
from nncontrol.identification.prediction_error import STRONG_EVIDENCE
from nncontrol.identification.state_space import linear_part
from nncontrol.identification.structures.around import around
from nncontrol.identification.survey import SURVEYED_SAMPLES, Survey
from nncontrol.identification.trial import ITERATIONS_PER_STAGE, Trial
from nncontrol.models.dead_time import lags_of

# A first-order model whose time constant is above this share of the record counts as an integrator.
# Friction makes one look faster, so the second share will do if the process model integrates.
INTEGRATING = (1 / 3, 1 / 10)
# An integrator's free run is fitted in this many spans of at least this many samples.
SPANS, SHORTEST_SPAN = 16, 100
# In response times: e^-8 of a transient is left.
SETTLING = 8
# The share of the outputs' spread that a linear free run may miss in a quiet record. Logs in which
# the loop mostly fights disturbances are far above it.
QUIET = 0.3
# On an unstable plant, a stable model's free run errs by more than this many one-step errors.
HOPELESS = 6
# The share of the budget for the search of delays.
FOR_DELAYS = 0.25


@dataclass(frozen=True)
class LinearModels:
    """Each is searched for when it is first asked for.

    Attributes:
        states: The order, if the user gave it.
        budget: For each search, in the seconds that `Trial.cost` counts.
    """

    survey: Survey
    states: int | None
    budget: float

    @cached_property
    def are_needed(self) -> bool:
        """Whether the process models may miss some of the dynamics. Under feedback the plant may be
        unstable, which no test on a stable model would show."""
        survey = self.survey
        if survey.is_exact:
            return False
        return (
            not survey.has_inputs
            or bool(survey.feedback)
            or survey.process.diagnostics.shows_dynamics()
        )

    @cached_property
    def beat_process(self) -> bool:
        """A process model is the easier to read, so it takes strong evidence."""
        if not (self.survey.has_inputs and self.are_needed):
            return self.are_needed
        margin = STRONG_EVIDENCE / np.isfinite(self.survey.searched.y).sum()
        return bool(self.predicting.best.bic < self.survey.process.bic - margin)

    @cached_property
    def leave_nonlinearity(self) -> bool:
        """Whether one shows in the innovations of the better of these and the process models."""
        if not self.beat_process:
            return self._process_leaves_nonlinearity
        best = self.predicting.best
        delays, estimate = (
            np.ones((best.diagram.noutputs, best.diagram.ninputs), np.int64),
            best.estimate,
        )
        diagnostics = Diagnostics(best.batch, delays, best.y, estimate.innovations, estimate.ratios)
        return not best.is_exact and diagnostics.shortened().shows_nonlinearity()

    @cached_property
    def _process_leaves_nonlinearity(self) -> bool:
        return not self.survey.is_exact and self.survey.process.diagnostics.shows_nonlinearity()

    @property
    def is_quiet(self) -> bool:
        """Whether the inputs explain so much of the outputs that feedback may have little to bias."""
        return (
            not self.survey.criterion
            and self.survey.is_rich
            and self.free_running.best.error < QUIET
        )

    @property
    def disagree(self) -> bool:
        """Whether the best predictor is unstable, though a stable model runs freely nearly as well."""
        if not (self.survey.feedback and self.predicting.is_unstable and self.is_quiet):
            return False
        return self.free_running.best.error < HOPELESS * self.predicting.best.error

    @cached_property
    def predicting(self) -> LinearStart:
        """By prediction error."""
        survey = self.survey
        delays = survey.process.rounded.delays if survey.delays is None else survey.delays
        if self._lacks_delays and self.are_needed:
            search = self._for_delays(self._search, delays)
            if not self._networks_judge_delays:
                delays = search_delays(search, delays, not survey.feedback)
            elif delays.max() > REACH:
                delays = guess_or_none(search, delays).delays
        # If networks are to come, these serve only as their starts and as a check on them.
        share = FOR_DELAYS if self._networks_judge_delays else 1
        return replace(self._search, budget=share * self.budget).run(delays)

    @cached_property
    def free_running(self) -> LinearStart:
        """By free-run error."""
        return self._free_run_search.run(self._delays)

    def for_networks(self) -> LinearStart:
        """The same, with the delays that suit small networks around them."""
        if not self._networks_judge_delays:
            return self.free_running
        search, direct = self._free_run_search, not self.survey.feedback
        return search.run(
            search_delays(
                self._for_delays(search, self._delays), self._delays, direct, _with_networks
            )
        )

    @property
    def _lacks_delays(self) -> bool:
        return self.survey.delays is None and self.survey.has_inputs

    @property
    def _networks_judge_delays(self) -> bool:
        return (
            self._lacks_delays and self.survey.suits_free_run and self._process_leaves_nonlinearity
        )

    @property
    def _delays(self) -> Indices:
        if self.survey.delays is not None:
            return self.survey.delays
        return self.predicting.delays if self.are_needed else self.survey.process.rounded.delays

    @cached_property
    def _search(self) -> OrderSearch:
        """A free initial state could explain much of a poor record, so that starts at rest if it can."""
        survey, process = self.survey, self.survey.process
        rests = process.starts_at_rest and not (survey.is_rich or process.integrates)
        rest = int(min(SETTLING * process.slowest, 2 * longest(survey.batch))) * rests
        criterion, ratios = (
            Criterion(True, bool(survey.feedback), rest),
            tuple(x.ratios[0] for x in process.outputs),
        )
        return OrderSearch(
            survey.searched, criterion, survey.workers, self.budget, self.states, ratios=ratios
        )

    @cached_property
    def _free_run_search(self) -> OrderSearch:
        """If the plant settles early in the record, a model that does not is replaying its drift."""
        process, known = (
            self.survey.process,
            self.predicting.fits.values() if self.are_needed else (),
        )
        return replace(
            self._search,
            criterion=self._search.criterion._replace(predicts=False, span=self._span()),
            known=tuple(linear_part(trial.diagram) for trial in known),
            fading=not process.integrates
            and SETTLING * process.slowest < longest(self.survey.searched),
        )

    def _for_delays(self, search: OrderSearch, guess: Indices) -> OrderSearch:
        """On an excerpt, unless that would lose the steps of a poor record, or be half dead time."""
        batch = excerpt(search.batch, SURVEYED_SAMPLES)
        if search.criterion.span or not self.survey.is_rich or 2 * guess.max() > longest(batch):
            batch = search.batch
        return replace(search, batch=batch, budget=FOR_DELAYS * search.budget, states=None)

    def _span(self) -> int | None:
        """For an integrator, as a first-order model shows: one state cannot follow a drift as well."""
        process = self.survey.process
        batch = Criterion().rows(self.survey.searched, lags_of(self._delays))
        start = subspaces_of(batch, 2)[0].model(1, False).stabilised()
        pole = linear_part(
            linear_trial(start, False, batch).improved(ITERATIONS_PER_STAGE).diagram
        ).A.item()
        is_slow = abs(pole - 1) * INTEGRATING[process.integrates] * longest(batch) < 1
        return (
            max(SHORTEST_SPAN, batch.samples // SPANS)
            if is_slow and longest(batch) > 2 * SHORTEST_SPAN
            else None
        )


def _with_networks(start: LinearStart) -> list[Trial]:
    """Small ones, around the best order and the few that are likely for this many outputs."""
    outputs, sizes = start.best.diagram.noutputs, {"state_net": 4, "readout_net": 2}
    likely = sorted(n for n in start.fits if outputs <= n <= 2 * outputs + 1)[-3:]
    return [
        around(start, n, sizes).draw(np.random.default_rng(0))
        for n in sorted({start.order, *likely})
    ]

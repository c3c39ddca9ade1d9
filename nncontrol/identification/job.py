"""Which models are fitted, and by which criterion: simple ones first, and networks where the records
ask for more."""

from __future__ import annotations

from dataclasses import dataclass

from nncontrol.arrays import Indices
from nncontrol.identification.finishing import (
    Found,
    finished_linear,
    finished_process,
    process_attempt,
)
from nncontrol.identification.linear import LinearStart
from nncontrol.identification.linear_models import LinearModels
from nncontrol.identification.networks import NetworkSearch
from nncontrol.identification.screening import Prepared
from nncontrol.identification.search import Search
from nncontrol.identification.structures.structure import ModelStructure
from nncontrol.identification.survey import Survey
from nncontrol.identification.verdict import PRECISE


@dataclass(frozen=True)
class Job:
    data: Prepared
    family: ModelStructure
    survey: Survey
    linear: LinearModels
    search: Search
    given_delays: Indices | None

    def run(self) -> Found:
        family, survey, linear = self.family, self.survey, self.linear
        if family.is_process_model:
            return finished_process(self.data, survey)
        if not family.holds_process:
            return self._from_candidates()
        if not (
            survey.is_rich
            and (survey.may_hide_nonlinearity or linear.leave_nonlinearity or linear.disagree)
        ):
            return self._simple()
        found = self._from_candidates()
        if found.model.baseline is None and not linear.disagree:
            found = self._simple(found).beside(found.tried, *found.notes)
        return found.beside([process_attempt(survey.process, survey)] * survey.has_inputs)

    def _simple(self, finished: Found | None = None) -> Found:
        """The process models or the state-space model. One that is `finished` need not be again."""
        survey, linear = self.survey, self.linear
        if not linear.beat_process:
            return finished_process(self.data, survey)
        is_inexact = survey.criterion or linear.leave_nonlinearity
        predicts = not (survey.suits_free_run and is_inexact) or linear.predicting.is_unstable
        if finished is None or (finished.model.criterion == "prediction") != predicts:
            finished = self._finished(linear.predicting if predicts else linear.free_running)
        return finished._replace(notes=()).beside(
            [process_attempt(survey.process, survey)] * survey.has_inputs
        )

    def _from_candidates(self) -> Found:
        """By the free-run error where that may be sound, and by the prediction error if it was not."""
        family, survey, linear = self.family, self.survey, self.linear
        is_settled = survey.suits_free_run or linear.disagree
        # The inverse of a controller is linear, so it can pass for quiet. A network has to beat it.
        if is_settled or ((family.holds_linear or not family.black_box) and linear.is_quiet):
            found = self._searched(
                linear.for_networks() if family.black_box else linear.free_running
            )
            if self._is_sound(found) if found.model.baseline else is_settled:
                return found
        return self._searched(linear.predicting)

    def _is_sound(self, found: Found) -> bool:
        """Feedback cannot bias a fit that leaves next to no error. And the free run is blind to a
        resonance that carries little of the variance, which a controller would then excite."""
        family, survey, linear = self.family, self.survey, self.linear
        if survey.criterion or linear.disagree:
            return True
        error = min(attempt.error for attempt in found.tried if attempt.chosen)
        states = max(member.nstates for member in found.model.members)
        has_choice = family.holds_linear and family.states is None and linear.are_needed
        lacks_states = has_choice and linear.predicting.needs_resonance(states)
        return not lacks_states and (not survey.feedback or error < PRECISE)

    def _finished(self, start: LinearStart) -> Found:
        return finished_linear(self.data, self.survey, start, self.search)

    def _searched(self, start: LinearStart) -> Found:
        given = self.given_delays
        timing = self.family.timing(start.delays if given is None else given, given is not None)
        networks = NetworkSearch(
            self.data, self.family, self.survey, start, timing, self._finished(start)
        )
        return networks.run(self.search)

"""From a search's winner to a model: fitted to all the records, and assembled."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from nncontrol.identification.assembly import Assembler
from nncontrol.identification.linear import LinearStart, is_unstable, kept_stable
from nncontrol.identification.process.fit import ProcessFit
from nncontrol.identification.residuals import score
from nncontrol.identification.result import Attempt
from nncontrol.identification.screening import Prepared
from nncontrol.identification.search import Search
from nncontrol.identification.state_prior import with_prior
from nncontrol.identification.structures.around import around
from nncontrol.identification.survey import Survey
from nncontrol.identification.trial import Method, Trial
from nncontrol.models.core import Core
from nncontrol.models.dead_time import Taps, lags_of
from nncontrol.models.model import Model

# The share of the budget for fitting a linear model to all the records.
LINEAR = 0.1


class Found(NamedTuple):
    """A model, the fit behind it, and the candidates that it was chosen among. Any `faults` make
    it unfit for control."""

    model: Model
    fit: ProcessFit | Trial
    assembler: Assembler
    tried: list[Attempt]
    notes: tuple[str, ...] = ()
    faults: tuple[str, ...] = ()

    def beside(self, others: Sequence[Attempt], *notes: str) -> Found:
        """With more candidates that lost."""
        known = {attempt.label for attempt in self.tried}
        lost = [other._replace(chosen=False) for other in others if other.label not in known]
        return self._replace(tried=self.tried + lost, notes=self.notes + notes)


def process_attempt(fit: ProcessFit, survey: Survey) -> Attempt:
    return Attempt(fit.label, fit.parameters, score(fit.errors), True, survey.process.bic)


def finished_process(data: Prepared, survey: Survey) -> Found:
    fit, assembler = survey.whole_process(), Assembler(data)
    model = assembler.of_process(fit)
    if not fit.is_linear:
        model = model.replace(baseline=assembler.of_process(fit.without_curves()))
    return Found(model, fit, assembler, [process_attempt(fit, survey)])


def finished_linear(data: Prepared, survey: Survey, start: LinearStart, search: Search) -> Found:
    taps, assembler = Taps.of(lags_of(start.delays)), Assembler(data)
    whole = start.criterion.whole(data.scaled, taps.lags)
    ((trial, _),) = replace(search, method=Method()).finish(
        [start.best], whole, LINEAR * search.budget
    )
    if (held := kept_stable(trial)) is not trial:
        trial = with_prior(held)[0]
    model = assembler.of_trials(
        [trial], taps, start.delays, start.criterion, rivals=_rivals(survey, start, taps)
    )
    label, size = around(start, start.order, {}).label, len(trial.diagram.parameters)
    return Found(model, trial, assembler, [Attempt(label, size, trial.error, True, start.best.bic)])


def _rivals(survey: Survey, start: LinearStart, taps: Taps) -> list[Core]:
    """What the choice of this order has hidden shows in a better model, or else in the next order."""
    if survey.has_inputs and survey.process.bic < start.best.bic:
        return [survey.process.core(uncertain=True)]
    larger = [start.fits[n] for n in sorted(start.fits) if n > start.order][:1]
    alike = (t for t in larger if t.bic < float("inf") and is_unstable(t) == start.is_unstable)
    return [Core(trial.diagram, taps, trial.deviations()) for trial in alike]

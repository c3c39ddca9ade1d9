"""From records to a model, with no tuning."""

from dataclasses import replace
from time import perf_counter

import numpy as np
from numpy.typing import ArrayLike

from nncontrol import display
from nncontrol.arrays import Array, Indices, generator, positive, vector
from nncontrol.diagrams.batch import Batch
from nncontrol.diagrams.diagram import Diagram
from nncontrol.engines.engine import Engine
from nncontrol.identification.assembly import Assembler
from nncontrol.identification.data import Timing, excerpt, lags_of, shifted
from nncontrol.identification.linear import kept_stable
from nncontrol.identification.model import Model
from nncontrol.identification.result import Attempt, Identification
from nncontrol.identification.screening import Prepared
from nncontrol.identification.search import Entry, Search, mean_errors
from nncontrol.identification.selection import fits_of, is_clearly_better, members_of
from nncontrol.identification.structures.around import around
from nncontrol.identification.structures.given import as_structure
from nncontrol.identification.structures.structure import ModelStructure
from nncontrol.identification.survey import survey
from nncontrol.identification.trial import Method, Trial
from nncontrol.identification.uncertainty import with_prior
from nncontrol.identification.workers import Workers
from nncontrol.records.record import Records, listed
from nncontrol.training.optimizers.optimizer import Optimizer
from nncontrol.training.threads import single_threaded_algebra
from nncontrol.training.train import paired

# Candidates are compared on an excerpt of this many samples, and the winner is trained on all.
SEARCHED_SAMPLES = 15_000


def identify(
    record: Records,
    structure: ModelStructure | Diagram | None = None,
    *,
    delay: ArrayLike | None = None,
    effort: float = 1.0,
    engine: Engine | None = None,
    optimizer: Optimizer | None = None,
    seed: int = 0,
    progress: bool = True,
) -> Identification:
    """Fit a model to the free-run error. The result's `.model` is the model.

    The delay, order, size and regularisation come from cross-validation on these records alone.
    The answer is the linear model unless a network does clearly better, and the mean of a few
    fits where that is better than any one.

    Args:
        record: One record, or a list of separate experiments.
        structure: Fixes what it names: `NeuralStateSpace(states=4)`, `GreyBox(...)`, a diagram.
        delay: For each input, the samples from a change to its first effect: d in
            y(k) = f(u(k - d)), so 0 is a direct effect.
        effort: Scales the work. At 1 it takes seconds on a few thousand samples, and at most
            about five minutes on two cores.
        engine: The gradient method for the candidates. By default RTRL.
        optimizer: Their optimizer. By default Levenberg-Marquardt.
        seed: Fixes the starting weights, and so the result.
        progress: Whether to show progress on a terminal.
    """
    began, records, family = perf_counter(), listed(record), as_structure(structure)
    data = Prepared.of(records, family.ports(records[0]))
    method = Method() if engine is optimizer is None else Method(*paired(engine, optimizer, 0))
    budget = positive(effort, "effort") * _budget(data.scaled, family)
    delays = None if delay is None else _checked(delay, data.ports.ninputs)
    random = generator(seed)
    with (
        display.progress_bar(None, "identifying (fits)", progress) as bar,
        single_threaded_algebra(),
    ):
        job = _Job(data, family, delays, Search(Workers(bar), method, random, budget))
        job.compete()
        model, diagram, typical = job.finish()
    estimates, doubts = family.estimates(typical)
    notes, seconds = job.notes + doubts, perf_counter() - began
    return Identification(model, diagram, job.attempts(), estimates, notes, seconds, records[0])


class _Job:
    """The stages of `identify`, and their shares of its budget."""

    def __init__(
        self, data: Prepared, family: ModelStructure, delays: Indices | None, search: Search
    ) -> None:
        self.data, self.family, self.budget = data, family, search.budget
        self.notes = list(data.notes)
        self.searched = excerpt(data.scaled, SEARCHED_SAMPLES)
        self.is_long = self.searched is not data.scaled
        given = None if delays is None else family.timing(delays, True)
        fixed = family.delays(data.ports.ninputs) if delays is None else delays
        self.start = survey(self.searched, family.states, fixed, search.workers, 0.2 * self.budget)
        self.timing = given or family.timing(self.start.delays, False)
        share, fading = 0.4 if self.is_long else 0.9, not self.start.best.remembers
        self.search = replace(search, budget=share * self.budget, fading=fading)
        self.linear_search = replace(self.search, method=Method(), log={})

    def compete(self) -> None:
        start, family, search = self.start, self.family, self.search
        lags, rows = self.timing.lags, self.searched if family.black_box else self.data.raw
        fits_start = family.black_box and np.array_equal(lags, lags_of(start.delays))
        entries = search.enter(
            family.candidates(start if fits_start else start.on(shifted(rows, lags)))
        )
        folds = [replace(start.best, fold=trial.fold) for trial in entries[0].trials]
        linear = Entry(around(start, start.order, {}).label, folds)
        (self.baseline,) = self.linear_search.advance([linear], 0.03, 20)
        try:
            search.tournament(entries, family)
        except KeyboardInterrupt:
            if not search.log:
                raise
            self.notes.append("the search was interrupted, and this is its best model so far")
            self.budget = 0
        self.averages = family.averages and not self.is_long and not start.shooting.span
        self.chosen = search.committee(4 if self.averages else 1)

    def finish(self) -> tuple[Model, Diagram, Trial]:
        """The model, and its most typical member as a diagram in the user's units and as a trial."""
        start, timing = self.start, Timing(self.start.delays, lags_of(self.start.delays))
        assembler, whole = Assembler(self.data, start, timing), self._whole(timing.lags)
        if start.shooting.unstable:
            self.notes.append(
                f"the plant is unstable, so runs of {start.shooting.span} samples were fitted"
            )
        ((linear, to_beat),) = self.linear_search.finish([start.best], whole, 0.1 * self.budget)
        if not start.shooting.unstable and (held := kept_stable(linear)) is not linear:
            linear, to_beat = with_prior(held)
        model = assembler.model([linear], self.baseline.errors)
        if members := self._networks(to_beat):
            assembler = replace(assembler, timing=self.timing)
            assembler = assembler if self.family.black_box else assembler.unscaled()
            model = assembler.model(members, mean_errors(self.chosen), model)
        else:
            members, self.chosen = [linear], [self.baseline]
            self.notes.append("no network did clearly better than the linear model")
        return model, assembler.in_record_units(members[0].diagram), members[0]

    def _whole(self, lags: Indices) -> Batch:
        whole, shooting = shifted(self.data.scaled, lags), self.start.shooting
        return shooting.cut(whole) if shooting.unstable else whole

    def _networks(self, linear_score: float) -> list[Trial]:
        """The chosen fits, trained on all the data, unless the linear model is the answer."""
        family, search, errors = self.family, self.search, mean_errors(self.chosen)
        handicap = search.rank(self.chosen[0]) / self.chosen[0].error
        if family.holds_linear and not is_clearly_better(errors, self.baseline.errors, handicap):
            return []
        trials = fits_of(self.chosen)[: None if self.averages else 1]
        batch = self._whole(self.timing.lags) if family.black_box else trials[0].batch
        finished = search.finish(trials, batch, (0.8 if self.is_long else 0.1) * self.budget)
        to_beat = linear_score if family.holds_linear else np.inf
        return members_of(finished, errors, to_beat, search.fading)

    def attempts(self) -> list[Attempt]:
        entries = {self.baseline.label: self.baseline} | self.search.log
        chosen = {entry.label for entry in self.chosen}
        return [
            Attempt(e.label, len(e.trials[0].diagram.parameters), e.error, e.label in chosen)
            for e in sorted(entries.values(), key=lambda entry: entry.error)
        ]


def _budget(data: Batch, family: ModelStructure) -> float:
    """Seconds of one core, as `Trial.cost` counts them."""
    return float(np.clip(data.y.size * (5e-4 if family.is_sized else 5e-3), 14, 420))


def _checked(delay: ArrayLike, inputs: int) -> Indices:
    if not inputs:
        raise ValueError("delay is given, but the record has no input; leave it out")
    delays: Array = vector(delay, inputs, "delay")
    if (delays < 0).any() or (delays % 1).any():
        raise ValueError(f"delay must be whole numbers of samples, from 0, not {delays}")
    return delays.astype(np.int64)

"""From records to a model, with no tuning."""

from collections.abc import Sequence
from dataclasses import replace
from time import perf_counter

import numpy as np
from numpy.typing import ArrayLike

from nncontrol import display
from nncontrol.arrays import Array, Indices, count, positive, vector
from nncontrol.diagrams.batch import Batch
from nncontrol.diagrams.diagram import Diagram
from nncontrol.engines.engine import Engine
from nncontrol.identification.assembly import Assembler
from nncontrol.identification.data import excerpt, lags_of, shifted
from nncontrol.identification.linear import LinearStart, kept_stable
from nncontrol.identification.model import consensus
from nncontrol.identification.result import Attempt, Identification
from nncontrol.identification.scaling import Scaling
from nncontrol.identification.screening import check_information, spikes
from nncontrol.identification.search import MOST_MEMBERS, Entry, Search
from nncontrol.identification.structures.automatic import Automatic
from nncontrol.identification.structures.given import as_structure
from nncontrol.identification.structures.state_space import around
from nncontrol.identification.structures.structure import ModelStructure
from nncontrol.identification.survey import survey
from nncontrol.identification.trial import Method, Trial, score
from nncontrol.identification.uncertainty import with_prior
from nncontrol.identification.workers import Workers
from nncontrol.records.record import Records, listed
from nncontrol.training.optimizers.optimizer import Optimizer
from nncontrol.training.threads import single_threaded_algebra
from nncontrol.training.train import paired

# Candidates are compared on an excerpt of this many samples, and the winner is trained on all.
SEARCHED_SAMPLES = 15_000
# A network has to beat the linear model's held-out error by this factor.
MARGIN = 0.97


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
    first = records[0]
    raw = Batch.of(family.ports(first), records)
    names = family.ports(first).input_labels, family.ports(first).output_labels
    check_information(raw, *names)
    outliers = spikes(raw)
    raw = raw._replace(y=np.where(outliers, np.nan, raw.y))
    scalings = Scaling.of(raw.u), Scaling.of(raw.y)
    data = raw._replace(u=scalings[0].inward(raw.u), y=scalings[1].inward(raw.y))
    method = Method() if engine is optimizer is None else Method(*paired(engine, optimizer, 0))
    budget = positive(effort, "effort") * _budget(data)
    delays = family.delays(data.u.shape[1]) if delay is None else _checked(delay, data.u.shape[1])

    notes = [f"{outliers.sum()} outlying measurements were left out"] * bool(outliers.any())
    with (
        display.progress_bar(None, "identifying (fits)", progress) as bar,
        single_threaded_algebra(),
    ):
        workers, random = Workers(bar), np.random.default_rng(count(seed, "seed", 0))
        searched = excerpt(data, SEARCHED_SAMPLES)
        start = survey(searched, family.states, delays, workers, 0.2 * budget)
        long, automatic = searched is not data, isinstance(family, Automatic)
        search = Search(
            workers,
            method,
            random,
            (0.4 if long else 0.9) * budget,
            fading=not start.best.remembers,
        )
        entries = search.enter(family.candidates(start if family.black_box else start.on(raw)))
        plain = replace(search, method=Method(), log={})
        baseline = _baseline(start, len(entries[0].trials), plain)
        try:
            search.tournament(entries, family)
        except KeyboardInterrupt:
            if not search.log:
                raise
            notes.append("the search was interrupted, and this is its best model so far")
            budget = 0
        chosen = search.committee(4 if automatic and not long else 1)

        whole = shifted(data, lags_of(start.delays))
        if start.shooting.unstable:
            whole = start.shooting.cut(whole)
            notes.append(
                f"the plant is unstable, so runs of {start.shooting.span} samples were fitted"
            )
        assembler = Assembler(raw, family.ports(first), start, scalings)
        ((linear, linear_score),) = plain.finish([start.best], whole, 0.1 * budget)
        if not start.shooting.unstable and (held := kept_stable(linear)) is not linear:
            linear, linear_score = with_prior(held)
        model, members = assembler.model([linear], baseline.errors), [linear]
        errors, finished = _mean_errors(chosen), []
        if not family.holds_linear or _clearly_better(
            errors, baseline.errors, search.rank(chosen[0]) / chosen[0].error
        ):
            trials = _members(chosen, automatic and not long and not start.shooting.span)
            finished = search.finish(
                trials,
                whole if family.black_box else trials[0].batch,
                (0.8 if long else 0.1) * budget,
            )
            # A fit can be good from its own initial state and yet fragile from an estimated one.
            fair = 1.5 * max(score(errors), min(restarted for _, restarted in finished))
            limit = min(fair, linear_score if family.holds_linear else np.inf)
            finished = [pair for pair in finished if pair[1] <= limit]
        if finished:
            assembler = assembler if family.black_box else assembler.unscaled()
            members = [trial for trial, _ in finished]
            members = [t for t in members if not (search.fading and t.remembers)] or members
            agreed = consensus([t.y for t in members])
            members.sort(key=lambda t: score(t.y - agreed))
            model = assembler.model(members, errors, model)
        else:
            chosen = [baseline]
            notes.append("no network did clearly better than the linear model")
    tried = [
        Attempt(
            e.label,
            len(e.trials[0].diagram.parameters),
            e.error,
            any(e.label == c.label for c in chosen),
        )
        for e in sorted(
            ({baseline.label: baseline} | search.log).values(), key=lambda entry: entry.error
        )
    ]
    diagram, estimates = assembler.in_record_units(members[0].diagram), family.estimates(members[0])
    return Identification(model, diagram, tried, estimates, notes, perf_counter() - began, first)


def _budget(data: Batch) -> float:
    """Seconds of one core, as `Trial.cost` counts them."""
    return float(np.clip(data.y.size * 5e-3, 14, 420))


def _checked(delay: ArrayLike, inputs: int) -> Indices:
    delays: Array = vector(delay, inputs, "delay")
    if (delays < 0).any() or (delays % 1).any():
        raise ValueError(f"delay must be whole numbers of samples, from 0, not {delays}")
    return delays.astype(np.int64)


def _baseline(start: LinearStart, folds: int, search: Search) -> Entry:
    trials = [replace(start.best, fold=fold) for fold in range(folds)]
    return search.advance([Entry(around(start, start.order, {}).label, trials)], 0.03, 20)[0]


def _clearly_better(errors: Array, linear: Array, handicap: float) -> bool:
    """Whether the held-out gain is larger than its scatter from one stretch to the next."""
    held = np.isfinite(errors).any(axis=1)
    parts = zip(np.array_split(errors[held], 8), np.array_split(linear[held], 8), strict=True)
    gains = np.log([score(theirs) / score(ours) for ours, theirs in parts])
    ratio = handicap * score(errors) / score(linear)
    return bool(ratio < 0.7 or (ratio < MARGIN and gains.mean() > 1.5 * gains.std() / np.sqrt(7)))


def _mean_errors(entries: Sequence[Entry]) -> Array:
    return np.mean([entry.errors for entry in entries], axis=0)


def _members(entries: Sequence[Entry], several: bool) -> list[Trial]:
    """The fits of the chosen entries, the best entry's first, without those that went astray."""
    each = [
        sorted(e.trials, key=lambda t: score(t.errors))[: MOST_MEMBERS // len(entries)]
        for e in entries
    ]
    trials = [trial for ranked in each for trial in ranked]
    return (
        [t for t in trials if score(t.errors) <= 1.5 * entries[0].error or t is trials[0]]
        if several
        else trials[:1]
    )

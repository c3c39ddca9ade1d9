"""Successive halving among candidates, judged by cross-validation.

Weight decay leaves a network no count of parameters that BIC could rank like ones by, and the same
folds that rank the fits make them differ enough to be worth averaging.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial

import numpy as np

from nncontrol.arrays import Array
from nncontrol.diagrams.batch import Batch
from nncontrol.diagrams.diagram import Diagram
from nncontrol.identification.data import FOLDS
from nncontrol.identification.residuals import score, white_noise
from nncontrol.identification.state_prior import with_prior
from nncontrol.identification.structures.structure import Candidate, Growth, ModelStructure
from nncontrol.identification.trial import PROGRESS, Method, Trial
from nncontrol.identification.workers import Workers
from nncontrol.training.optimizers.levenberg_marquardt import LevenbergMarquardt

# Each round's share of the budget, the share of its entrants that go on, and its most iterations.
ROUNDS = ((0.35, 0.5, 25), (0.3, 0.5, 80), (0.15, 1.0, 200))
# Fits take about this share of the iterations that they may, and never get fewer than so many.
TAKEN, FEWEST_ITERATIONS = 0.6, 3
# So many candidates enter whatever they cost, since one or two leave nothing to compare.
FEWEST_ENTRANTS = 3
# The leader may grow this often. Each try gets this share of the budget and these iterations, and
# is not made if that would leave it fewer than the last figure.
MOST_GROWTHS, FOR_GROWTH, GROWTH_ITERATIONS, WORTH_GROWING = 4, 0.15, 150, 8
# Growth goes on while the held-out error falls to this share. A state can trace drift, so it has to
# reach the second share, and to lower BIC as well.
MORE_UNITS, MORE_STATES = 0.9, 0.8
# If the linear model forgets its start, one that does not has to be this many times as good.
HANDICAP = 2
# A candidate joins the ensemble if its error is within this factor of the best one's, and if the
# mean's error beyond the noise stays within the second.
NEAR, SPOILING = 1.5, 1.2
# On more samples than this, a plateau is worth sitting out, for at most so many iterations.
LONG_RECORD, MOST_ITERATIONS = 10_000, 1_000
# The samples from which a span's initial state is first guessed.
GUESSED_FROM = 200


@dataclass(frozen=True)
class Entry:
    """A candidate, fitted once for each fold."""

    label: str
    trials: list[Trial]

    @property
    def errors(self) -> Array:
        """Each row's error under the fit that did not see it, and NaN where there is none."""
        errors = np.full(self.trials[0].y.shape, np.nan)
        for trial in self.trials:
            errors[trial.held_out] = trial.errors[trial.held_out]
        return errors

    @cached_property
    def error(self) -> float:
        return score(self.errors)

    @cached_property
    def remembers(self) -> bool:
        return sum(trial.remembers for trial in self.trials) > len(self.trials) / 2


def mean_errors(entries: Sequence[Entry]) -> Array:
    return np.mean([entry.errors for entry in entries], axis=0)


@dataclass
class Search:
    """`budget` is in the seconds that `Trial.cost` counts. `log` keeps every entry's last state."""

    workers: Workers
    method: Method
    random: np.random.Generator
    budget: float
    log: dict[str, Entry] = field(default_factory=dict)
    fading: bool = False

    def rank(self, entry: Entry) -> float:
        """A spare state can run as a clock and replay the record's drift, even across the gaps."""
        return entry.error * (HANDICAP if self.fading and entry.remembers else 1)

    def enter(self, candidates: list[Candidate]) -> list[Entry]:
        """As many candidates and folds as the first round can give a fair trial."""
        share, _, iterations = ROUNDS[0]
        affordable, spent = share * self.budget / (TAKEN * iterations), 0.0
        drawn, entrants = list[tuple[Candidate, Trial]](), list[tuple[Candidate, Trial]]()
        for candidate in candidates:
            if (
                len(entrants) >= FEWEST_ENTRANTS
                and spent + min(t.cost for _, t in drawn) / 2 > affordable
            ):
                break
            drawn.append((candidate, trial := candidate.draw(self.random)))
            if spent + trial.cost <= affordable or (
                len(entrants) < FEWEST_ENTRANTS and trial.cost < affordable
            ):
                entrants.append((candidate, trial))
                spent += trial.cost
        entrants = entrants or [min(drawn, key=lambda pair: pair[1].cost)]
        folds = range(int(np.clip(affordable / (spent or affordable), 1, FOLDS)))
        return [
            Entry(
                label, [replace(draw(self.random) if fold else first, fold=fold) for fold in folds]
            )
            for (label, draw), first in entrants
        ]

    def advance(self, entries: list[Entry], share: float, most: int) -> list[Entry]:
        """Train the entries further, and rank them."""
        trials = [trial for entry in entries for trial in entry.trials]
        cost = sum(trial.cost for trial in trials if not trial.settled)
        iterations = int(np.clip(share * self.budget / max(cost, 1e-9), FEWEST_ITERATIONS, most))
        better = iter(self.workers.improve(trials, iterations, self.method))
        entries = [Entry(entry.label, [next(better) for _ in entry.trials]) for entry in entries]
        self.log.update({entry.label: entry for entry in entries})
        return sorted(entries, key=self.rank)

    def halve(self, entries: list[Entry], structure: ModelStructure) -> None:
        for share, kept, most in ROUNDS:
            entries = self.advance(entries, share, most)
            entries = entries[: max(2, round(kept * len(entries)))]
        leader = entries[0]
        for _ in range(MOST_GROWTHS):
            if (
                WORTH_GROWING * sum(trial.cost for trial in leader.trials)
                > FOR_GROWTH * self.budget
            ):
                break
            larger = [self._grown(leader, growth) for growth in structure.growths()]
            best = min(filter(None, larger), key=self.rank, default=leader)
            if self.rank(best) > MORE_UNITS * self.rank(leader):
                break
            leader = best

    def _grown(self, entry: Entry, growth: Growth) -> Entry | None:
        trials = [grown for trial in entry.trials if (grown := growth(trial, self.random))]
        if not trials:
            return None
        (larger,) = self.advance(
            [Entry(f"{entry.label}, {growth.__name__}", trials)], FOR_GROWTH, GROWTH_ITERATIONS
        )
        if trials[0].diagram.nstates == entry.trials[0].diagram.nstates:
            return larger
        if larger.error < MORE_STATES * entry.error and larger.trials[0].bic < entry.trials[0].bic:
            return larger
        del self.log[larger.label]
        return None

    def restart(self, candidates: list[Candidate], times: int) -> None:
        """Train the best candidate again from other weights. Such fits err in other places, which
        makes their mean better than that of a fit and its own enlargement."""
        draws = dict(candidates)
        best = min((entry for entry in self.log.values() if entry.label in draws), key=self.rank)
        entries = [
            Entry(
                f"{best.label}, start {2 + i}",
                [replace(draws[best.label](self.random), fold=t.fold) for t in best.trials],
            )
            for i in range(times)
        ]
        self.advance(entries, FOR_GROWTH * times, GROWTH_ITERATIONS)

    def best_few(self, most: int) -> list[Entry]:
        """The best entry, joined by the next best unless they clearly spoil the mean of their runs.

        On a short record the ranking is partly luck, and the mean is safer than the winner.
        """
        best, *others = sorted(self.log.values(), key=self.rank)
        # No model explains the white noise, so only the rest of the error is allowed to grow.
        noise = min(white_noise(best.errors).mean(), (1 - PROGRESS) * best.error)
        allowed = np.hypot(noise, SPOILING * np.sqrt(best.error**2 - noise**2))
        chosen = [best]
        for other in others:
            is_near = len(chosen) < most and self.rank(other) < NEAR * self.rank(best)
            if is_near and score(mean_errors([*chosen, other])) < allowed:
                chosen.append(other)
        return chosen

    def finish(self, trials: list[Trial], batch: Batch, budget: float) -> list[tuple[Trial, float]]:
        """Train on all of the outputs, the held-out ones and any that the search left aside.

        Returns each trial with its score on runs that start from an estimated state.
        """
        trials = [replace(trial, fold=None, settled=False) for trial in trials]
        method = self.method
        if not np.array_equal(batch.spans, trials[0].batch.spans):
            trials = self.workers.map(partial(_moved, batch=batch), trials)
        if method == Method() and batch.samples > LONG_RECORD:
            method = Method(optimizer=LevenbergMarquardt(damping=1e-6, tolerance=1e-6))
        iterations = int(
            np.clip(
                budget / sum(trial.cost for trial in trials), FEWEST_ITERATIONS, MOST_ITERATIONS
            )
        )
        return self.workers.map(with_prior, self.workers.improve(trials, iterations, method))


def _moved(trial: Trial, batch: Batch) -> Trial:
    """The trial on other spans, with their initial states estimated."""
    return trial.on(batch, initial_states(with_prior(trial)[0].diagram, batch))


def initial_states(diagram: Diagram, batch: Batch) -> Array:
    runs = (diagram.filtered(u[:GUESSED_FROM], y[:GUESSED_FROM]) for u, y in batch.records())
    return np.array([run.x[0] for run in runs])

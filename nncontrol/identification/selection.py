"""From the search's ranking to the fits that make up the model."""

from collections.abc import Sequence

import numpy as np

from nncontrol.arrays import Array
from nncontrol.diagrams.simulation import DIVERGED, free_run
from nncontrol.identification.residuals import score
from nncontrol.identification.search import Entry
from nncontrol.identification.trial import Trial
from nncontrol.models.ensemble import trimmed_mean

# A network has to beat the linear model's held-out error by this factor, and beyond doubt by that.
MARGIN, CERTAIN = 0.97, 0.7
# Between those, the gain on this many stretches must be this many standard errors: one-sided, at 10%.
STRETCHES, STANDARD_ERRORS = 8, 1.5
# A fit is left out of the mean if it errs this many times as much as the best after a warm-up.
FRAGILE = 1.5
# How many times faster than the record's the input is on which fits are compared.
FASTER = 4


def is_clearly_better(errors: Array, linear: Array, handicap: float) -> bool:
    """Whether the held-out gain is larger than its scatter from one stretch to the next."""
    held = np.isfinite(errors).any(axis=1)
    ours, theirs = (np.array_split(rows[held], STRETCHES) for rows in (errors, linear))
    gains = np.log([score(b) / score(a) for a, b in zip(ours, theirs, strict=True)])
    is_steady = gains.mean() > STANDARD_ERRORS * gains.std() / np.sqrt(STRETCHES - 1)
    ratio = handicap * score(errors) / score(linear)
    return bool(ratio < CERTAIN or (ratio < MARGIN and is_steady))


def fits_of(entries: Sequence[Entry]) -> list[Trial]:
    """Entry by entry, the best first."""
    return [t for entry in entries for t in sorted(entry.trials, key=lambda t: score(t.errors))]


def members_of(
    finished: Sequence[tuple[Trial, float]], errors: Array, to_beat: float, fading: bool
) -> list[Trial]:
    """The fits worth averaging, the most typical first.

    A fit can be good from its own initial state and yet fragile from an estimated one, so each
    comes with its score from there.
    """
    fair = FRAGILE * max(score(errors), min(restarted for _, restarted in finished))
    members = [trial for trial, restarted in finished if restarted <= min(fair, to_beat)]
    members = [t for t in members if not (fading and t.remembers)] or members
    return _most_typical_first(members) if len(members) > 1 else members


def _most_typical_first(members: list[Trial]) -> list[Trial]:
    """All agree on the record. A controller takes the first one off it, so they are compared there:
    on the record's input played backward, and played fast."""
    u = members[0].batch.u
    probe = np.vstack([u[::-1], u[::FASTER]])
    runs = [
        np.nan_to_num(free_run(t.diagram, probe, t.states[0]).y).clip(-DIVERGED, DIVERGED)
        for t in members
    ]
    misses = (np.array(runs) - trimmed_mean(runs)).std(axis=1).mean(axis=1)
    return [members[index] for index in np.argsort(misses, kind="stable")]

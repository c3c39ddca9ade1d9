"""Whether an input reacts to the outputs, as under a controller or an operator."""

from typing import NamedTuple

import numpy as np

from nncontrol.arrays import Array
from nncontrol.identification.diagnostics import (
    SIGNIFICANCE,
    Diagnostics,
    f_test,
    orthonormal,
    residual,
)
from nncontrol.identification.residuals import NEGLIGIBLE, RESOLUTION

# The lags of an input's own autoregression, and of the innovations that may drive it.
OWN_LAGS, DRIVING_LAGS = 20, 4
# The share of an input's surprises that the outputs must explain. Open loops reach a few percent,
# through a direct effect or because the outputs measure a noisy input a second time.
LEAST_FEEDBACK = 0.08
# A PID law has to leave less than this share of what an input's own past leaves of its variance.
LAW = 0.25
# Least trimmed squares has all but converged after this many steps.
TRIMMINGS = 6
# Beyond this many times its median, an input's change is a set-point step or a test signal.
SET_POINT_CHANGE = 7
# An input that moves less often than this was stepped by hand, and shows too little to test.
FEWEST_MOVES = 12
# The samples for each lag of an autoregression.
SAMPLES_PER_LAG = 30
# Set-point steps and test signals that make less than this share of an input's surprises do not count.
LEAST_EXCITATION = 0.02
# Over the output's spread: the scatter of a relay's switching level, and a disturbance that is large
# enough to have been cancelled in part.
SAME_LEVEL, CANCELLING = 0.2, 0.5


class _Regressors(NamedTuple):
    """For the rows of one input that have a past.

    Attributes:
        past: The inputs' own past.
        law: What a PID controller with feedforward reads.
        surprises: The outputs' innovations, from the present back.
    """

    now: Array
    changes: Array
    past: Array
    law: Array
    surprises: list[Array]

    @classmethod
    def of(cls, tested: Diagnostics, index: int) -> "_Regressors":
        u, lagged, errors = tested.batch.u, tested.lagged, np.nan_to_num(tested.innovations)
        lags, signal = np.clip(len(u) // SAMPLES_PER_LAG, 2, OWN_LAGS), u[:, [index]]
        usable = np.concatenate([np.arange(b - a) >= lags for a, b in tested.batch.spans])
        recent = np.hstack([np.ones_like(signal), lagged(u, 1), lagged(u, 2)])
        last, chance = lagged(signal, 1), _hazard(signal[:, 0])[:, None]
        older = (lagged(signal, lag) for lag in range(3, lags + 1))
        return cls(
            signal[usable, 0],
            np.abs(signal - last)[usable, 0],
            np.hstack([recent, *older, chance, chance * last])[usable],
            np.hstack([recent, *(lagged(tested.latest, lag) for lag in range(3))])[usable],
            [lagged(errors, lag)[usable] for lag in range(DRIVING_LAGS + 1)],
        )


def inputs_under_feedback(tested: Diagnostics) -> list[int]:
    inputs = range(tested.batch.u.shape[1])
    return [i for i in inputs if _reacts(_Regressors.of(tested, i)) or _is_relay(tested, i)]


def _is_relay(tested: Diagnostics, index: int) -> bool:
    """An on-off controller switches at the same output each time, and so does a planned input on
    a plant that settles between switches. But only a controller makes the inputs' effect cancel
    the disturbance, which is then as large as the output."""
    u, y = tested.batch.u[:, index], tested.latest
    rises = np.flatnonzero(np.diff(u) > 0) + 1
    if not FEWEST_MOVES <= len(rises) < len(u) / 4:
        return False
    scatter = np.median(np.abs(np.diff(y[rises], axis=0)), axis=0)
    cancels = (tested.simulated - y).std(axis=0) > CANCELLING * y.std(axis=0)
    return bool((cancels & (scatter < SAME_LEVEL * y.std(axis=0))).any())


def is_law_alone(tested: Diagnostics) -> bool:
    """Whether a PID law accounts for every move of the first input."""
    now, _, past, law, _ = _Regressors.of(tested, 0)
    by_law, by_past = (residual(now, x)[0] for x in (law, past))
    # A set-point step is a spike in what the law leaves, however large the noise that it explains.
    usual = np.median(np.abs(by_law)) + NEGLIGIBLE * by_past.std()
    has_steps = np.abs(by_law).max() > 2 * SET_POINT_CHANGE * usual
    return bool(by_law.var() < LEAST_EXCITATION * by_past.var() and not has_steps)


def _reacts(regressors: _Regressors) -> bool:
    """Whether the input's surprises, given the inputs' past, follow the outputs' (Granger, 1969)."""
    now, changes, past, law, surprises = regressors
    if len(now) < 2 * past.shape[1] or np.count_nonzero(changes) < FEWEST_MOVES:
        return False
    # A loop leaves its input moving and foreseeable. Any other input that goes with the present
    # output has a direct effect on it.
    moves = np.median(changes) > 0
    may_be_instant = moves and f_test(now, past, 1)[1] < SIGNIFICANCE
    # A poor model hides the outputs' surprises, but a PID law shows without any model.
    if may_be_instant and _trimmed_squares(now, law) < LAW * _trimmed_squares(now, past):
        return True
    calm = changes <= (SET_POINT_CHANGE * np.median(changes) if moves else np.inf)
    both = np.hstack([past, *surprises[not may_be_instant :]])
    share, probability = f_test(now[calm], both[calm], past.shape[1])
    # A false alarm here changes the criterion, so it has to be far rarer.
    return share > LEAST_FEEDBACK and probability < SIGNIFICANCE**2


def _hazard(signal: Array) -> Array:
    """At each sample, how often the signal moves after resting for as long as it then has. A poor
    model's errors know that too, and would pass for feedback."""
    moves, rows = np.diff(signal, prepend=signal[0]) != 0, np.arange(len(signal))
    ages = rows - np.append(0, np.maximum.accumulate(moves * rows)[:-1])
    return (np.bincount(ages, moves) / np.maximum(np.bincount(ages), 1))[ages]


def _trimmed_squares(target: Array, columns: Array) -> float:
    """Least squares on the better half of the rows (Rousseeuw and Van Driessen, 2006)."""
    basis, kept = orthonormal(columns), np.ones(len(target), bool)
    for _ in range(TRIMMINGS):
        squares = (target - basis @ np.linalg.lstsq(basis[kept], target[kept])[0]) ** 2
        kept = squares <= np.median(squares)
    return float(squares[kept].mean() + RESOLUTION**2)

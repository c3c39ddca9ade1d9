"""Whether an input reacts to the outputs, as under a controller or an operator."""

import numpy as np

from nncontrol.arrays import Array
from nncontrol.identification.diagnostics import SIGNIFICANCE, Diagnostics, f_test, orthonormal
from nncontrol.identification.residuals import RESOLUTION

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


def inputs_under_feedback(tested: Diagnostics) -> list[int]:
    return [index for index in range(tested.batch.u.shape[1]) if _reacts(tested, index)]


def _reacts(tested: Diagnostics, index: int) -> bool:
    """Whether the input's surprises, given the inputs' past, follow the outputs' (Granger, 1969)."""
    u, spans, lagged = tested.batch.u, tested.batch.spans, tested.lagged
    lags, signal = np.clip(len(u) // SAMPLES_PER_LAG, 2, OWN_LAGS), u[:, [index]]
    usable = np.concatenate([np.arange(b - a) >= lags for a, b in spans])

    def columns(*parts: Array) -> Array:
        return np.hstack(parts)[usable]

    recent = np.hstack([np.ones_like(signal), lagged(u, 1), lagged(u, 2)])
    last, chance = lagged(signal, 1), _hazard(signal[:, 0])[:, None]
    past = columns(
        recent, *(lagged(signal, lag) for lag in range(3, lags + 1)), chance, chance * last
    )
    now, changes = signal[usable, 0], np.abs(signal - last)[usable, 0]
    if len(now) < 2 * past.shape[1] or np.count_nonzero(changes) < FEWEST_MOVES:
        return False
    # A loop leaves its input moving and foreseeable. Any other input that goes with the present
    # output has a direct effect on it.
    moves = np.median(changes) > 0
    may_be_instant = moves and f_test(now, past, 1)[1] < SIGNIFICANCE
    if may_be_instant:
        # A poor model hides the outputs' surprises, but a PID law shows without any model.
        law = columns(recent, *(lagged(tested.latest, lag) for lag in range(3)))
        if _trimmed_squares(now, law) < LAW * _trimmed_squares(now, past):
            return True
    errors = np.nan_to_num(tested.innovations)
    driving = columns(*(lagged(errors, lag) for lag in range(not may_be_instant, DRIVING_LAGS + 1)))
    calm = changes <= (SET_POINT_CHANGE * np.median(changes) if moves else np.inf)
    share, probability = f_test(now[calm], np.hstack([past, driving])[calm], past.shape[1])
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

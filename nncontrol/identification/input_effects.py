"""Which jumps of an output are the plant's answer to its inputs.

No model is fitted. An input explains the jumps that follow its moves, at one dead time, more often
than chance would have it. That holds for nonlinear plants too, and no error code can bias it.
"""

import numpy as np

from nncontrol.arrays import Array
from nncontrol.records.jumps import FAR, Readings, central_width, moves

# How often chance may pass for an effect without delay. A lag of d samples is d + 1 times as hard
# to believe, since that many were tried before it.
SIGNIFICANCE = 0.02
# A response that is still jumping after this many samples is too smooth to be taken for a glitch.
RESPONSE_SAMPLES = 5
# By this factor a nonlinear plant's gain may exceed its median.
GAIN_SPREAD = 4


def explained(readings: Readings, u: Array) -> Array:
    """Which of the changes between `readings` are jumps that the rows of inputs `u` can cause."""
    jumps = np.flatnonzero(readings.jumps)
    times, sizes = readings.starts[jumps + 1], np.abs(readings.changes[jumps])
    reach, found = np.zeros(len(jumps)), np.zeros(len(readings.changes), bool)
    for signal in u.T if len(jumps) else ():
        moved = moves(signal)
        if not len(moved):
            continue
        steps = np.abs(np.diff(signal, prepend=signal[0]))
        lags = _lags(moved, times, len(signal), int(_is_feedback(signal, readings)))
        # A single step that has a lasting effect does not account for a spike as well.
        lasts = abs(readings.values[-1] - readings.values[0]) > FAR * readings.usual_change
        for lag in () if len(moved) == 1 and lasts else lags:
            causes = np.where(times >= lag, steps[times - lag], 0)
            follows = np.isin(times - lag, moved)
            gain = np.quantile(sizes[follows] / causes[follows], 0.5, method="lower")
            reach += GAIN_SPREAD * gain * causes
        is_one_step = moved[-1] - moved[0] < RESPONSE_SAMPLES
        if is_one_step and len(later := jumps[times >= moved[0]]):
            found[later[0]] |= _starts_the_response(readings, later[0])
    found[jumps] |= sizes <= reach
    return found


def _lags(moved: Array, jumped: Array, samples: int, least: int) -> Array:
    """The lag at which jumps most surely follow moves, and those beside it that are sure too.

    If c of n moves are followed by a jump, and a share p of all samples jump, the chance of that
    is at most exp(-n KL(c / n, p)), by Chernoff's bound.
    """
    marks = np.zeros((2, 2 * samples))
    marks[0, moved] = marks[1, jumped] = 1
    cause, effect = np.fft.rfft(marks)
    coincidences = np.fft.irfft(cause.conj() * effect)[:samples].round()
    lags = least + np.flatnonzero(coincidences[least:] > 0)
    hits, trials = coincidences[lags], np.searchsorted(moved, samples - lags)
    misses, chance = trials - hits, len(jumped) / samples
    evidence = hits * np.log(hits / trials / chance)
    evidence += misses * np.log(np.maximum(misses, 1) / trials / (1 - chance))
    evidence -= np.log((lags + 1) / SIGNIFICANCE)
    sure = (hits > chance * trials) & (evidence > 0)
    if not sure.any():
        return lags[sure]
    best = lags[sure][evidence[sure].argmax()]
    return lags[sure & (np.abs(lags - best) <= RESPONSE_SAMPLES)]


def _is_feedback(signal: Array, readings: Readings) -> bool:
    """Whether the input steps with the output's noise, as a controller's does with a glitch too."""
    steps = np.diff(signal)
    if np.abs(steps).max() <= FAR * np.median(np.abs(steps)):
        return False
    agreement = np.sign(steps[readings.starts[1:] - 1] * readings.changes)[~readings.jumps]
    return bool(abs(agreement.sum()) > 0.5 * len(agreement))


def _starts_the_response(readings: Readings, jump: int) -> bool:
    """One step cannot confirm a dead time, but the output has not answered before that is over."""
    before, after = np.ptp(readings.values[: jump + 1]), central_width(readings.values[jump + 1 :])
    return bool(before <= max(FAR * readings.usual_change, GAIN_SPREAD * after))

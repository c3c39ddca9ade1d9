"""Keeping every n-th sample, behind an anti-aliasing filter."""

import numpy as np

from nncontrol.arrays import Array
from nncontrol.records.stretches import bridged, spacing

# The filter is a sinc in a Hamming window. It reaches this many new samples to each side, which
# is short enough for a step test's lead-in, and stops what would fold into its pass band by 50 dB.
REACH = 5
# Its cut-off as a share of the new Nyquist frequency, the customary one.
CUTOFF = 0.8


def decimated_input(signal: Array, factor: int) -> Array:
    """The filtered input at the middle of each new interval.

    An input is held until the next sample. Taken at the start of the longer interval, it would
    act (factor - 1) / 2 old samples late, and the dead time would come out that much too short.
    """
    return _filtered(signal, factor, (factor - 1) / 2)


def decimated_output(signal: Array, factor: int) -> Array:
    """The filtered output at each new sample, or NaN where none of the nearest was measured."""
    seen, samples = np.flatnonzero(np.isfinite(signal)), -(-len(signal) // factor)
    nearest = np.minimum((seen + factor // 2) // factor, samples - 1)
    counts = np.bincount(nearest, minlength=samples)
    if spacing(signal) >= factor:
        # Lab values are already as sparse as the new samples, and there is nothing to filter.
        values = np.bincount(nearest, signal[seen], samples) / np.maximum(counts, 1)
    else:
        values = _filtered(bridged(signal), factor, 0)
    return np.where(counts > 0, values, np.nan)


def _filtered(signal: Array, factor: int, ahead: float) -> Array:
    from scipy.signal import firwin, upfirdn

    # An even number of taps centres the filter between two samples.
    taps = firwin(2 * REACH * factor + 1 + int(2 * ahead) % 2, CUTOFF / factor)
    margin = (REACH + 1) * factor
    # Without its offset a constant stays exactly constant.
    centred = signal - signal[0]
    before, after = (_continued(x, 2 * factor, margin) for x in (centred, centred[::-1]))
    padded = np.concatenate([before[::-1], centred, after])[factor + int(ahead) :]
    # The first whole window ends at tap number len(taps) - 1, which has to fall on a new sample.
    lead = -(len(taps) - 1) % factor
    first = (len(taps) - 1 + lead) // factor
    values = upfirdn(taps, np.pad(padded, (lead, 0)), down=factor)
    return signal[0] + values[first : first - (-len(signal) // factor)]


def _continued(signal: Array, fitted: int, samples: int) -> Array:
    """The signal backward from its start: its mirror image, tilted so that the slope carries on."""
    head, back = signal[:fitted], np.arange(1, samples + 1)
    slope = np.polynomial.polynomial.polyfit(np.arange(len(head)), head, 1)[1]
    residual = signal[: samples + 1] - slope * np.arange(min(len(signal), samples + 1))
    return np.pad(residual, (0, samples), "reflect")[back] - slope * back

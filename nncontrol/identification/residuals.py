"""The size of a sequence of errors, and how much information it holds."""

import numpy as np

from nncontrol.arrays import Array

# Errors are relative to each output's spread. Below this, a better free run is not worth any time.
NEGLIGIBLE = 2e-5
# A smaller innovation is rounding: no sensor has as many true digits.
RESOLUTION = 1e-8
# Enough to estimate the errors' correlation from, at lags up to an eighth of them.
MOST_SAMPLES = 20_000


def mean_squares(errors: Array) -> Array:
    """Of each output, without the missing ones."""
    count = np.maximum(np.isfinite(errors).sum(axis=0), 1)
    return np.nansum(errors**2, axis=0) / count + RESOLUTION**2


def score(errors: Array) -> float:
    """The mean over the outputs of the RMS error."""
    return float(np.sqrt(mean_squares(errors)).mean())


def white_noise(errors: Array) -> Array:
    """Its standard deviation. Differences double its variance, and leave little of a smooth error."""
    steps = (np.diff(column[column == column]) for column in errors.T)
    return np.sqrt([np.square(x).sum() / max(2 * len(x), 1) for x in steps])


def _autocovariance(errors: Array) -> Array:
    from scipy.fft import irfft, next_fast_len, rfft

    known = np.nan_to_num(errors[:MOST_SAMPLES])
    length = next_fast_len(2 * len(known))
    return irfft(np.abs(rfft(known, length, axis=0)) ** 2, length, axis=0)[
        : len(known) // 8 + 2
    ] / len(known)


def correlation_time(errors: Array) -> float:
    """How many samples of these errors are worth one independent sample."""
    covariance = _autocovariance(errors).sum(axis=1)
    positive = covariance[: np.argmax(np.append(covariance, 0) <= 0)]
    return float(max(1, 2 * positive.sum() / covariance[0] - 1)) if len(positive) else 1.0

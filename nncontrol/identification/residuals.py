"""How much information a sequence of errors holds."""

import numpy as np

from nncontrol.arrays import Array

LAGS = 12


def _autocovariance(errors: Array) -> Array:
    from scipy.fft import irfft, next_fast_len, rfft

    known = np.nan_to_num(errors[:20_000])
    length = next_fast_len(2 * len(known))
    return irfft(np.abs(rfft(known, length, axis=0)) ** 2, length, axis=0)[
        : len(known) // 8 + 2
    ] / len(known)


def correlation_time(errors: Array) -> float:
    """How many samples of these errors are worth one independent sample."""
    covariance = _autocovariance(errors).sum(axis=1)
    positive = covariance[: np.argmax(np.append(covariance, 0) <= 0)]
    return float(max(1, 2 * positive.sum() / covariance[0] - 1)) if len(positive) else 1.0


def innovation_size(errors: Array) -> float:
    """The size of what an autoregression on the errors' own past leaves: a geometric mean over outputs."""
    from scipy.linalg import solve_toeplitz

    variances = []
    for c in _autocovariance(errors)[: LAGS + 1].T:
        c[0] = c[0] * (1 + 1e-9) + 1e-24
        variances.append(max(c[0] - c[1:] @ solve_toeplitz(c[:-1], c[1:]), 1e-24))
    return float(np.exp(np.log(variances).mean() / 2))

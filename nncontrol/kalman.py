"""The Kalman update, written once for training, state estimation and adaptation.

It is made of NumPy calls, so it runs on arrays and compiles on symbols.
"""

from typing import Any

import numpy as np


def kalman_update(
    covariance: Any, sensitivity: Any, noise: Any, error: Any
) -> tuple[Any, Any, Any]:
    """Correct an estimate whose prediction is off by `error` (predicted minus measured).

    Args:
        covariance: P, of shape (n, n), or (groups, n, n) for groups that are kept uncorrelated.
        sensitivity: H = d prediction / d estimate, of shape (m, n) or (groups, m, n).
        noise: The variance of each of the m measurements.
        error: The m prediction errors, or rows of them for estimates that share P.

    Returns:
        What to add to the estimate, its new covariance, and the covariance of the error.
    """
    spread = sensitivity @ covariance
    explained = spread @ _transposed(sensitivity)
    if covariance.ndim == 3:
        explained = explained.sum(axis=0)
    innovation = explained + np.eye(len(explained)) * noise
    gain = np.linalg.inv(innovation) @ spread
    covariance = covariance - _transposed(spread) @ gain
    return -(error @ gain), symmetric(covariance), innovation


def rank_one_updates(covariance: Any, sensitivity: Any, noise: Any, error: Any) -> tuple[Any, Any]:
    """The first two results of `kalman_update`, for groups whose covariances are exactly symmetric.

    Each measurement in turn is made independent of those before it (an LDL' factorisation), and
    takes s s' / d from the covariance. That keeps it symmetric with no transposition, which in
    compiled code costs several times as much as all the rest.
    """
    spread = sensitivity @ covariance
    innovation = (spread @ _transposed(sensitivity)).sum(axis=0) + np.eye(len(error)) * noise
    change = 0
    for i in range(len(error)):
        s, precision = spread[:, i], 1 / innovation[i, i]
        covariance = covariance - s[:, :, None] * s[:, None, :] * precision
        change = change - s * (error[i] * precision)
        shared = innovation[:, i] * precision
        spread, error = spread - shared[:, None] * s[:, None], error - shared * error[i]
        innovation = innovation - shared[:, None] * innovation[i]
    return change, covariance


def symmetric(matrix: Any) -> Any:
    return (matrix + _transposed(matrix)) * 0.5


def _transposed(matrix: Any) -> Any:
    return np.swapaxes(matrix, -1, -2)

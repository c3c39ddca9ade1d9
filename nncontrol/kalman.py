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
        error: The m prediction errors.

    Returns:
        What to add to the estimate, its new covariance, and the covariance of the error.
    """
    spread = sensitivity @ covariance
    explained = spread @ _transposed(sensitivity)
    if covariance.ndim == 3:
        explained = explained.sum(axis=0)
    innovation = explained + np.eye(len(error)) * noise
    gain = np.linalg.inv(innovation) @ spread
    covariance = covariance - _transposed(spread) @ gain
    return -(error @ gain), symmetric(covariance), innovation


def symmetric(matrix: Any) -> Any:
    return (matrix + _transposed(matrix)) * 0.5


def _transposed(matrix: Any) -> Any:
    return np.swapaxes(matrix, -1, -2)

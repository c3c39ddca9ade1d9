"""The ARMA process v = C(q) / D(q) e that models the disturbance on one output.

    w(k) = -d1 w(k-1) - ... - dn w(k-n) + e(k)
    v(k) = w(k) + c1 w(k-1) + ... + cn w(k-n)

D and C are given by their log area ratios, the artanh of their reflection coefficients (Monahan,
1984). Any such numbers make both stable, and they resolve the poles near 1 that drift needs.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from nncontrol.arrays import Array

# Enough for a drifting load, two lags of the plant that it passes through, and a filtered sensor.
HIGHEST_ORDER = 4
# Two poles of 0.9999 and 0.999. No record tells slower ones from 1.
LARGEST_RATIO = 9.0
# A start that is this uncertain, relative to e, is as good as unknown, and leaves a filter its digits.
DIFFUSE = 1e8
# A sensor's filter leaves no such correlation after so many samples.
DRIFT_LAG, DRIFT_CORRELATION = 20, 0.2
WHITE = np.zeros((2, 0))


class Realisation(NamedTuple):
    """s(k+1) = transition s + [e, 0, ...] and v = output s, for s = w(k), ..., w(k-4).

    `covariance` is that of s in the long run, for e of unit variance.
    """

    transition: Array
    output: Array
    covariance: Array


def polynomial(ratios: Array) -> Array:
    """1, d1, ..., d4 by the Levinson recursion. The orders above that of `ratios` are zero."""
    coefficients = [1.0]
    for reflection in np.tanh(ratios).tolist():
        padded = [*coefficients, 0.0]
        coefficients = [a - reflection * b for a, b in zip(padded, padded[::-1], strict=True)]
    return np.array(coefficients + [0.0] * (HIGHEST_ORDER - len(ratios)))


def ratios_of(coefficients: Array) -> Array:
    """The inverse of `polynomial`, for a stable one of any order."""
    reflections, largest = [], np.tanh(LARGEST_RATIO)
    while len(coefficients) > 1:
        reflections.append(k := np.clip(-coefficients[-1], -largest, largest))
        coefficients = (coefficients + k * coefficients[::-1])[:-1] / (1 - k * k)
    return np.arctanh(reflections[::-1])


def realisation(ratios: Array) -> Realisation:
    """`ratios` has a row for D and one for C."""
    size = HIGHEST_ORDER + 1
    # Each sample, less its prediction from the newer ones, is independent of those.
    predictors, variances = np.zeros((size, size)), np.ones(size)
    for lag in range(size):
        predictors[lag, : lag + 1] = polynomial(ratios[0, :lag])[lag::-1]
        variances[lag] = np.minimum(np.prod(np.cosh(ratios[0, lag:])) ** 2, DIFFUSE)
    transition, factor = np.eye(size, k=-1), np.linalg.inv(predictors)
    transition[0, :-1] = -predictors[-1, -2::-1]
    return Realisation(transition, polynomial(ratios[1]), factor * variances @ factor.T)


def with_factor(ratios: Array, pole: float, zero: float) -> Array:
    """The process times (q - zero) / (q - pole)."""
    order = ratios.shape[1]
    return np.array(
        [
            ratios_of(np.convolve(polynomial(row)[: order + 1], [1, -root]))
            for row, root in zip(ratios, (pole, zero), strict=True)
        ]
    )


def drifts(ratios: Array) -> bool:
    """Whether the process is still much the same many samples later."""
    transition, output, covariance = realisation(ratios)
    later = np.linalg.matrix_power(transition, DRIFT_LAG) @ covariance
    return bool(output @ later @ output > DRIFT_CORRELATION * output @ covariance @ output)

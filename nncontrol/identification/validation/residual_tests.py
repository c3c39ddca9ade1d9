"""Whether one-step errors are white, and whether past inputs explain them (Ljung, 1999, 16.6).

Only pairs that were measured within one record count.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from nncontrol.arrays import Array, Indices
from nncontrol.diagrams.batch import Batch
from nncontrol.identification.diagnostics import f_test
from nncontrol.identification.residuals import RESOLUTION
from nncontrol.identification.validation.errors import (
    FEWEST_MEASUREMENTS,
    QUANTILE,
    SIGNIFICANCE,
    Measurements,
)

LAGS = 25
# A lag within the dead time shows little but a wrong dead time, so a few will do there.
EARLY_LAGS = 5
# The errors' own past, which keeps coloured noise from passing for an effect of the inputs.
OWN_LAGS = 10
# Beside fewer measurements for each lag than this, a test has little power.
PER_LAG = 5


class Correlations(NamedTuple):
    """At each lag at which there are `pairs`."""

    lags: Indices
    values: Array
    pairs: Indices

    @classmethod
    def of(cls, lags: Indices, products: Sequence[Array]) -> Correlations:
        pairs = np.array([len(x) for x in products], int)
        sums, exist = np.array([x.sum() for x in products]), pairs > 0
        return cls(lags[exist], sums[exist] / pairs[exist], pairs[exist])

    @property
    def bounds(self) -> Array:
        """99% of white noise's correlations are smaller than these."""
        return QUANTILE / np.sqrt(self.pairs)


class Residuals(NamedTuple):
    """The tests of each output's one-step errors. One that is not `tested` passes neither.

    Attributes:
        own: Their correlations with their own past, at lags that count measurements.
        with_inputs: Those with each input, at lags that count samples.
        tested: Whether there are enough measurements.
        white: By the test of Box and Pierce on `own`.
        unrelated_to_inputs: By an F test of the inputs' lags, beside the errors' own past.
    """

    own: Sequence[Correlations]
    with_inputs: Sequence[Sequence[Correlations]]
    tested: np.ndarray
    white: np.ndarray
    unrelated_to_inputs: np.ndarray

    @classmethod
    def of(cls, errors: Array, batch: Batch, delays: Indices, settling: int) -> Residuals:
        """For a model whose inputs act after `delays`, and for about `settling` samples."""
        spreads, longest = np.nanstd(batch.y, axis=0), int(np.diff(batch.spans).max())
        u, found = _standardised(batch.u), []
        for column in (errors / np.where(spreads > 0, spreads, 1)).T:
            measured = Measurements.of(column, batch.spans)
            reach = min(max(LAGS, settling, 2 * measured.spacing), longest // 4 + 1)
            lags = [_input_lags(delay, reach) for delay in delays]
            found.append(_tested(column[measured.rows], measured, u, lags))
        own, with_inputs, *flags = zip(*found, strict=True)
        return cls(own, with_inputs, *map(np.array, flags))


def _input_lags(delay: int, reach: int) -> Indices:
    """Closest where the response begins. Under feedback an error moves the input of its own sample
    and later ones, so lag 0 is tested only for a direct effect."""
    early = np.geomspace(1, delay, EARLY_LAGS) if delay else np.empty(0)
    late = delay - 1 + np.geomspace(1, reach, LAGS)
    return np.unique(np.round(np.append(early, late)).astype(np.int64))


def _standardised(rows: Array) -> Array:
    spread = rows.std(axis=0)
    return (rows - rows.mean(axis=0)) / np.where(spread > 0, spread, np.inf)


def _tested(
    errors: Array, measured: Measurements, u: Array, input_lags: list[Indices]
) -> tuple[Correlations, list[Correlations], bool, bool, bool]:
    from scipy.special import chdtrc

    # What is left of an exact model's errors is rounding, which is seldom white.
    e = _standardised(errors) * (not errors.std() < RESOLUTION)
    rows, starts, earlier = measured
    lags = 1 + np.arange(min(LAGS, len(e) // PER_LAG))
    own = Correlations.of(lags, [(e[lag:] * e[:-lag])[earlier[lag:] >= lag] for lag in lags])
    with_inputs = [
        Correlations.of(
            lags, [(e * signal[np.maximum(rows - lag, 0)])[rows - lag >= starts] for lag in lags]
        )
        for signal, lags in zip(u.T, input_lags, strict=True)
    ]
    tested = len(e) >= FEWEST_MEASUREMENTS and len(own.lags) > 0
    # Errors that are not numbers have no correlation, which must not pass for none found.
    if not (tested and np.isfinite(errors.std())):
        return own, with_inputs, tested, False, False
    white = chdtrc(len(own.lags), own.pairs @ own.values**2) > SIGNIFICANCE
    return own, with_inputs, tested, white, _is_unrelated(e, measured, u, input_lags)


def _is_unrelated(e: Array, measured: Measurements, u: Array, input_lags: list[Indices]) -> bool:
    histories = measured.histories(OWN_LAGS)
    rows, starts = measured.rows[histories[:, :1]], measured.starts[histories[:, :1]]
    columns = [np.ones(rows.shape), e[histories[:, 1:]]]
    for signal, lags in zip(u.T, input_lags, strict=True):
        most = max(1, len(rows) // (PER_LAG * len(input_lags)))
        groups = np.array_split(lags, min(most, len(lags)))
        # Before its record, an input is taken to have been at its first value.
        columns += [signal[np.maximum(rows - x, starts)].mean(1, keepdims=True) for x in groups]
    return f_test(e[histories[:, 0]], np.hstack(columns), histories.shape[1])[1] > SIGNIFICANCE

"""Whether a record contradicts the size or the sign of a model's response to an input.

With r_j the part of the free run that input j causes, the run's error is fitted as

    y - run = sum_j (factor_j - 1) r_j + v,    A(q) v = white noise

by the iteration of Cochrane and Orcutt (1949). The model of v keeps drift and feedback from
passing for a wrong gain.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from nncontrol.arrays import Array, Indices
from nncontrol.diagrams.batch import Batch
from nncontrol.diagrams.diagram import Diagram
from nncontrol.diagrams.prediction import run_after_warmup
from nncontrol.diagrams.simulation import free_run
from nncontrol.identification.validation.errors import FEWEST_MEASUREMENTS, QUANTILE, Measurements
from nncontrol.records.channels import Names

# An autoregression of this order comes close to drift under white noise.
ORDER = 20
# The factors have settled to well within their errors after these.
ITERATIONS = 8
# The share of an output's movement that a wrong gain must account for. For one input that is a
# factor below 0.8 or above 1.25, twice what identification aims for.
TOLERATED = 0.2


class WrongGain(NamedTuple):
    """The record's response is `factor` times the model's."""

    output: str
    input: str
    factor: float


def wrong_gains(
    diagram: Diagram, batch: Batch, warmup: int, inputs: Names, outputs: Names, drifts: np.ndarray
) -> list[WrongGain]:
    """`drifts` says for each output whether the model allows for drift."""
    if not inputs:
        return []
    parts = zip(*(_runs(diagram, u, y, warmup) for u, y in batch.records()), strict=True)
    measured, run, responses = map(np.concatenate, parts)
    return [
        WrongGain(name, inputs[j], factor)
        for i, name in enumerate(outputs)
        for j, factor in _wrong_factors(
            measured[:, i], run[:, i], responses[:, i], batch.spans, drifts[i]
        )
    ]


def _runs(diagram: Diagram, u: Array, y: Array, warmup: int) -> tuple[Array, Array, Array]:
    """One record's measurements after the warm-up, its free run, and the (samples, outputs, inputs)
    that each input adds to that by leaving the value that it had before."""
    moves = 1 + np.flatnonzero(np.diff(u, axis=0).any(axis=1))
    # A warm-up that held the only step would put the response down to the state.
    if len(moves) and moves[-1] < warmup:
        warmup = moves[0]
    run, responses = run_after_warmup(diagram, u, y, warmup), np.zeros((*y.shape, u.shape[1]))
    for j, before in enumerate(u[max(warmup - 1, 0)]):
        held = np.where(np.arange(u.shape[1]) == j, before, u[warmup:])
        responses[warmup:, :, j] = run.y[warmup:] - free_run(diagram, held, run.x[warmup]).y
    return np.where(np.arange(len(y))[:, None] < warmup, np.nan, y), run.y, responses


def _wrong_factors(
    measured: Array, run: Array, responses: Array, spans: Indices, drifts: bool
) -> Iterator[tuple[int, float]]:
    """For one output, each input at fault and its factor."""
    where = Measurements.of(measured, spans)
    y, run, responses = (x[where.rows] for x in (measured, run, responses))
    columns = np.column_stack([responses - responses.mean(axis=0), np.ones(len(y))])
    histories, errors = where.histories(ORDER), y - run
    enough = max(FEWEST_MEASUREMENTS, 2 * (columns.shape[1] + histories.shape[1]))
    if len(histories) < enough or not np.isfinite(errors.std() + columns.std()):
        return
    size, plain = max(y.std(), run.std()), np.linalg.lstsq(columns, errors)[0]
    # A misfit at high frequencies misleads the whitened fit, so the plain one has to agree. Where
    # drift misleads that instead, the error has to be large at least.
    evident = errors.std() if drifts else np.abs(plain[:-1]) * responses.std(axis=0)
    if np.any(suspect := evident > TOLERATED * size):
        # The iteration has local minima: it begins at the model's gains, and at the plain fit's.
        starts = np.append(np.zeros(responses.shape[1]), errors.mean()), plain
        fits = (_whitened_fit(errors, columns, histories, start) for start in starts)
        _, excess, deviations = min(fits, key=lambda fit: fit[0])
        least = (np.abs(excess) - QUANTILE * deviations)[:-1] * responses.std(axis=0)
        for j in np.flatnonzero(suspect & (least > TOLERATED * size)):
            yield int(j), float(1 + excess[j])


def _whitened_fit(
    errors: Array, columns: Array, histories: Indices, found: Array
) -> tuple[float, Array, Array]:
    """From the coefficients `found`: the size of the noise, better ones and their standard errors."""
    for _ in range(ITERATIONS):
        v = (errors - columns @ found)[histories]
        polynomial = np.append(1, -np.linalg.lstsq(v[:, 1:], v[:, 0])[0])
        white = np.column_stack([x[histories] @ polynomial for x in columns.T])
        inverse, target = np.linalg.pinv(white), errors[histories] @ polynomial
        found = inverse @ target
    freedom = len(target) - len(found) - len(polynomial) + 1
    noise = np.linalg.norm(target - white @ found) / np.sqrt(freedom)
    return noise, found, noise * np.linalg.norm(inverse, axis=1)

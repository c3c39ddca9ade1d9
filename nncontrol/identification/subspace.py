"""Linear state-space models of every order at once, by canonical variate analysis (Larimore)."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from nncontrol.arrays import Array
from nncontrol.diagrams.batch import Batch
from nncontrol.identification.screening import filled


class Matrices(NamedTuple):
    """x(k+1) = A x + B u + a, and y = C x + D u + c."""

    A: Array
    B: Array
    C: Array
    D: Array
    a: Array
    c: Array

    @property
    def radius(self) -> float:
        return float(np.abs(np.linalg.eigvals(self.A)).max())

    def stabilised(self) -> Matrices:
        """With any pole outside the unit circle reflected to the inside."""
        if self.radius < 1:
            return self
        poles, modes = np.linalg.eig(self.A)
        poles = np.where(abs(poles) >= 1, 0.9999 * poles / np.maximum(abs(poles), 1) ** 2, poles)
        return self._replace(A=(modes * poles @ np.linalg.pinv(modes)).real)

    def transformed(self, change: Array, centre: Array) -> Matrices:
        """The same system in the state z = change @ (x - centre)."""
        A, B, C, D, a, c = self
        back = np.linalg.inv(change)
        return Matrices(
            change @ A @ back,
            change @ B,
            C @ back,
            D,
            change @ (a + A @ centre - centre),
            c + C @ centre,
        )

    def extended(self, pole: float, random: np.random.Generator) -> Matrices:
        """With one more state, which the input drives and the output does not see yet."""
        A, B, C, D, a, c = self
        drive = np.sqrt(1 - pole**2) * random.normal(size=(1, B.shape[1]))
        grown = np.pad(A, (0, 1))
        grown[-1, -1] = pole
        return Matrices(
            grown, np.vstack([B, drive]), np.pad(C, [(0, 0), (0, 1)]), D, np.append(a, 0), c
        )


class Subspace:
    """The state is the part of `horizon` past samples that best foretells as many future outputs."""

    def __init__(self, batch: Batch, horizon: int, feedback: bool = False) -> None:
        """Under `feedback` the future inputs hold the noise, so their effect is taken out by a
        long ARX model and not by projection (Jansson's SSARX)."""
        inputs, outputs = batch.u.shape[1], batch.y.shape[1]
        width, gram, rows = inputs + outputs, 0.0, 0
        for u, y in batch.records():
            if len(u) > 2 * horizon:
                windows = sliding_window_view(np.hstack([u, filled(y)]), 2 * horizon, axis=0)
                stacked = np.column_stack(
                    [windows.swapaxes(1, 2).reshape(len(windows), -1), np.ones(len(windows))]
                )
                gram, rows = gram + stacked.T @ stacked, rows + len(stacked)
        size = 2 * horizon * width + 1
        self.products = gram / max(rows, 1) + 1e-12 * np.eye(size)
        pick = np.eye(size)
        samples, self.one = pick[:-1].reshape(2 * horizon, width, size), pick[-1:]
        self.past, self.later = (samples[k : k + horizon].reshape(-1, size) for k in (0, 1))
        self.u, self.y = samples[horizon, :inputs], samples[horizon, inputs:]
        known = np.vstack([samples[horizon:, :inputs].reshape(-1, size), self.one])
        future = samples[horizon:, inputs:].reshape(-1, size)
        if feedback:
            arx, known = self._regress(self.y, np.vstack([self.past, self.one]))[:, :-1], self.one
            effects = (
                arx[:, (horizon - i) * width :] @ samples[horizon : horizon + i].reshape(-1, size)
                for i in range(horizon)
            )
            future = future - np.vstack(list(effects))
        past, future = (x - self._regress(x, known) @ known for x in (self.past, future))
        white_past, white_future = (
            whitening(x @ self.products @ x.T, 1e-11) for x in (past, future)
        )
        correlation = white_future @ future @ self.products @ past.T @ white_past.T
        self.state = np.linalg.svd(correlation, full_matrices=False)[2] @ white_past

    def _regress(self, targets: Array, regressors: Array) -> Array:
        weighted = regressors @ self.products
        return np.linalg.lstsq(weighted @ regressors.T, weighted @ targets.T, rcond=1e-14)[0].T

    def model(self, order: int, direct: bool) -> Matrices:
        state = self.state[:order]
        state = whitening(state @ self.past @ self.products @ self.past.T @ state.T, 1e-14) @ state
        x = state @ self.past
        step = self._regress(state @ self.later, np.vstack([x, self.u, self.one]))
        read = self._regress(self.y, np.vstack([x, self.u * direct, self.one]))
        (A, B, a), (C, D, c) = (np.split(rows, [order, -1], axis=1) for rows in (step, read))
        return Matrices(A, B, C, D, a[:, 0], c[:, 0])


def whitening(covariance: Array, floor: float) -> Array:
    """The symmetric matrix that makes this covariance the identity, its smallest variances floored."""
    variances, axes = np.linalg.eigh(covariance)
    return axes / np.sqrt(np.maximum(variances, floor * variances.max() + 1e-300)) @ axes.T

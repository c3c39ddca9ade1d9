"""A first estimate of each input's delay, from linear regressions."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from nncontrol.arrays import Array, Indices
from nncontrol.diagrams.batch import Batch
from nncontrol.identification.screening import filled

LONGEST_DELAY = 150
OUTPUT_LAGS, INPUT_LAGS = 8, 10


def estimate_delays(batch: Batch) -> Indices:
    """For each input, the first lag that an ARX model cannot do without."""
    inputs, outputs = batch.u.shape[1], batch.y.shape[1]
    longest_record = int(np.diff(batch.spans).max())
    longest = min(LONGEST_DELAY, longest_record // 8, 1500 // max(inputs, 1))
    few = max(1, min(INPUT_LAGS, batch.samples // (15 * (inputs + outputs)), longest_record // 8))
    depth, past = longest + few, min(OUTPUT_LAGS, few)
    gram, rows = np.zeros(()), 0
    for u, y in batch.records():
        if len(u) > depth:
            u_lags, y_lags = (
                sliding_window_view(x, depth + 1, axis=0)[..., ::-1] for x in (u, filled(y))
            )
            flat = [x.reshape(len(x), -1) for x in (u_lags, y_lags[..., : past + 1])]
            regressors = np.hstack([*flat, np.ones((len(u_lags), 1))])
            gram, rows = gram + regressors.T @ regressors, rows + len(regressors)
    products: Array = gram + 1e-10 * rows * np.eye(len(gram))
    present = inputs * (depth + 1) + (past + 1) * np.arange(outputs)
    history = np.setdiff1d(np.arange(inputs * (depth + 1), len(products)), present)

    def misfit(windows: list[range]) -> float:
        """The log of the residual variance, summed over outputs, with these lags of each input."""
        used = np.array(
            [*history, *(i * (depth + 1) + k for i, lags in enumerate(windows) for k in lags)]
        )
        cross = products[np.ix_(used, present)]
        explained = (cross * np.linalg.solve(products[np.ix_(used, used)], cross)).sum(axis=0)
        return float(np.log(np.maximum(products[present, present] - explained, 1e-9 * rows)).sum())

    windows = [range(1, 1 + few)] * inputs
    chance = outputs * np.log(rows) / rows
    for i in [*range(inputs)] * min(inputs, 2):

        def with_lags(start: int, stop: int, i: int = i) -> float:
            return misfit([*windows[:i], range(start, stop), *windows[i + 1 :]])

        scan = [with_lags(start, start + few) for start in range(1, longest + 1)] or [0.0]
        stop, gain = int(np.argmin(scan)) + 1 + few, with_lags(0, 0) - min(scan)
        if gain < (few + 2) * chance:
            windows[i] = range(1, 1 + few)
            continue
        whole = with_lags(1, stop)
        # Lags may go while they explain no more than chance, or a sliver of what the input does.
        needed = (
            start
            for start in range(1, stop)
            if with_lags(start + 1, stop) - whole
            > chance + 2 * outputs * start / rows + 0.01 * gain
        )
        first = next(needed, 1)
        windows[i] = range(first, first + few)
    return np.array([window.start for window in windows], np.int64)

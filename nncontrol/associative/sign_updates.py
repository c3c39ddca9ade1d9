"""Asynchronous sign updates, the one dynamics here that is not a step map. Importing this imports Numba."""

from typing import Any

import numpy as np
from numba import njit

from nncontrol.arrays import Array


def _sweep(
    couplings: Any, order: Array, states: Array, sums: Array, energies: Array, moving: Array
) -> None:
    """Update each unit once in the rows that are still `moving`, and keep the last four current."""
    columns, _, quantum, bias, ties, _ = couplings
    for row in np.flatnonzero(moving):
        state, total = states[row], sums[row]
        moving[row] = False
        # Unsigned, because Numba checks a signed index for wrapping round.
        for i in order.astype(np.uint64):
            agreement = state[i] * (quantum * total[i] + bias[i])
            if agreement < -ties[i]:
                state[i], moving[row] = -state[i], True
                energies[row] += 2 * (agreement - quantum * columns[i, i])
                change, column = 2 * state[i], columns[i]
                for j in range(len(total)):
                    total[j] += change * column[j]


try:
    sweep = njit(cache=True, nogil=True)(_sweep)
except RuntimeError:  # No folder for the cache can be written.
    sweep = njit(nogil=True)(_sweep)

"""Asynchronous sign updates, the one dynamics here that is not a step map. Importing this imports Numba."""

import numpy as np
from numba import njit

from nncontrol.arrays import Array


def _sweep(
    states: Array, fields: Array, columns: Array, ties: Array, order: Array, flipped: Array
) -> None:
    """Update each unit once in the rows that are still `flipped`, and keep their fields current."""
    for row in np.flatnonzero(flipped):
        state, field = states[row], fields[row]
        flipped[row] = False
        for i in order:
            if state[i] * field[i] < -ties[i]:
                state[i], flipped[row] = -state[i], True
                change, column = 2 * state[i], columns[i]
                for j in range(len(field)):
                    field[j] += change * column[j]


try:
    sweep = njit(cache=True, nogil=True)(_sweep)
except RuntimeError:  # No folder for the cache can be written.
    sweep = njit(nogil=True)(_sweep)

"""Sign updates on a stack of states, until each comes to rest, cycles or runs out of sweeps."""

from typing import Any, NamedTuple, Self

import numpy as np

from nncontrol.arrays import Array, generator
from nncontrol.associative.patterns import is_symmetric

# Weights such as k / N leave rounding noise where the exact field is zero.
TIE = 1e-9
# Single precision holds every whole number up to this.
LARGEST_EXACT = 2**24


def ties(weights: Any, bias: Any) -> Any:
    """The largest field that counts as zero, for each unit."""
    return TIE * (abs(weights).sum(axis=1) + abs(bias))


class Couplings(NamedTuple):
    """W = quantum * columns', in the forms that updates read. A field is quantum * sum + bias.

    `columns` is of whole numbers where it can be, and `dense` is the same in floating point.
    """

    columns: Array
    dense: Array
    quantum: float
    bias: Array
    ties: Array
    symmetric: bool

    @classmethod
    def of(cls, weights: Array, bias: Array) -> Self:
        columns, quantum = _in_quanta(np.ascontiguousarray(weights.T))
        dense = columns if columns.dtype == float else columns.astype(np.float32)
        return cls(columns, dense, quantum, bias, ties(weights, bias), is_symmetric(weights))

    def sums(self, states: Array) -> Array:
        return (states.astype(self.dense.dtype) @ self.dense).astype(self.columns.dtype, copy=False)

    def fields(self, sums: Array) -> Array:
        return self.quantum * sums + self.bias

    def unstable(self, states: Array, sums: Array) -> Array:
        return states * self.fields(sums) < -self.ties

    def energies(self, states: Array, sums: Array) -> Array:
        quadratic = self.quantum * np.einsum("ij,ij->i", states, sums, dtype=float)
        return -0.5 * quadratic - np.einsum("ij,j->i", states, self.bias)


def _in_quanta(columns: Array) -> tuple[Array, float]:
    """Hebbian weights are small multiples of one number, which sum exactly and far faster as
    short integers. Any others stay as they are."""
    sizes = abs(columns)
    quantum, reach = float(sizes.min(where=sizes > 0, initial=np.inf)), sizes.sum(axis=0).max()
    if reach / LARGEST_EXACT < quantum < np.inf:
        multiples = np.rint(columns / quantum)
        if np.allclose(multiples * quantum, columns, rtol=1e-15, atol=0):
            short = reach / quantum < np.iinfo(np.int16).max
            return multiples.astype(np.int16 if short else np.int32), quantum
    return columns, 1.0


class Relaxation(NamedTuple):
    """Each has a row for each start."""

    states: Array
    status: Array
    sweeps: Array
    energies: Array


def relax(
    couplings: Couplings, starts: Array, synchronous: bool, seed: int | None, most_sweeps: int
) -> Relaxation:
    """From rows of +1 and -1, in which a 0 first takes the sign of its field."""
    from nncontrol.associative.sign_updates import sweep

    y, (rows, n), random = starts.copy(), starts.shape, generator(seed)
    if not starts.all():
        guesses = np.where(couplings.fields(couplings.sums(y)) < -couplings.ties, -1, 1)
        y[starts == 0] = guesses[starts == 0]
    sums, earlier = couplings.sums(y), y
    moving, cycling, sweeps = np.ones(rows, bool), np.zeros(rows, bool), np.zeros(rows, int)
    energies = [couplings.energies(y, sums)]
    for _ in range(most_sweeps):
        if synchronous:
            new = np.where(couplings.unstable(y, sums), -y, y)
            moving &= (new != y).any(axis=1)
            cycling |= moving & (new == earlier).all(axis=1)
            moving &= ~cycling
            earlier, y = y, np.where(moving[:, None], new, y)
            sums = couplings.sums(y)
            energy = couplings.energies(y, sums)
        else:
            order = np.arange(n) if seed is None else random.permutation(n)
            energy = energies[-1].copy()
            sweep(couplings, order, y, sums, energy, moving)
        if not moving.any():
            break
        sweeps += moving
        energies.append(energy)
    else:
        moving &= couplings.unstable(y, sums).any(axis=1)
    status = np.select([cycling, moving], ["cycle", "limit"], "fixed")
    return Relaxation(y, status, sweeps, np.transpose(energies))

"""The discrete Hopfield network."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from nncontrol.arrays import Array, count, vector
from nncontrol.associative.patterns import Code, is_symmetric, quadratic_energy, square
from nncontrol.associative.recall import Recall
from nncontrol.diagrams.diagram import Diagram
from nncontrol.diagrams.parameters import constant
from nncontrol.diagrams.simulation import free_run

# Weights such as k / N leave rounding noise where the exact field is zero.
TIE = 1e-9


def _ties(weights: Any, bias: Any) -> Any:
    return TIE * (abs(weights).sum(axis=1) + abs(bias))


class Hopfield(Diagram):
    """Units of +1 and -1 take the sign of their field W y + b, and keep their state at a tie.

    As a diagram it updates them all at once. `nc.store` makes one from patterns.

    Args:
        patterns: The patterns that it is meant to hold, against which results are labelled. Cues
            then have their shape and values.
    """

    def __init__(
        self, weights: ArrayLike, bias: ArrayLike = 0.0, patterns: ArrayLike | None = None
    ) -> None:
        matrix = square(weights)
        n = len(matrix)
        self.stored: Array
        self.code, self.stored = (
            (Code((n,)), np.empty((0, n))) if patterns is None else Code.of(patterns)
        )
        if self.stored.shape[1] != n:
            raise ValueError(
                f"the patterns have {self.stored.shape[1]} bits but the weights {n} units"
            )

        def step(x: Any, u: Any, p: Any) -> tuple[Any, Any]:
            field = p.W @ x + p.b
            return np.where(abs(field) <= _ties(p.W, p.b), x, np.sign(field)), x

        parameters = {"W": constant(matrix), "b": constant(vector(bias, n, "bias"))}
        super().__init__("Hopfield", step, inputs=0, states=n, parameters=parameters)

    def energy(self, states: ArrayLike) -> Array:
        """-y'Wy / 2 - b'y of one state or a stack, given as cues are."""
        rows, single = self.code.rows(states)
        return quadratic_energy(self.weights["W"], self.weights["b"], rows[0] if single else rows)

    def recall(
        self,
        cue: ArrayLike,
        *,
        synchronous: bool = False,
        seed: int | None = None,
        most_sweeps: int = 100,
    ) -> Recall:
        """Relax from one cue or a stack. Unknown bits, given as NaN, first take their field's sign.

        Args:
            synchronous: Update all units at once, which can end in a cycle of two states.
            seed: Update in a random order at each sweep, and not in the order of the units.
        """
        (y, single), w, b = self.code.rows(cue), self.weights["W"], self.weights["b"]
        if not y.all():
            y = np.where(y == 0, np.where(y @ w.T + b < -_ties(w, b), -1, 1), y)
        status, sweeps, energies = self._relax(
            y, w, b, synchronous, seed, count(most_sweeps, "most_sweeps")
        )
        overlaps = y @ self.stored.T / y.shape[1]
        padded = np.column_stack([overlaps, np.full(len(y), 1e-300)])
        # Of a pattern and its stored reverse, the pattern itself counts.
        nearest = np.argmax(
            abs(padded) * (1 + 1e-9 * np.sign(padded))
            + (np.arange(padded.shape[1]) < len(self.stored)),
            axis=1,
        )
        match = padded[np.arange(len(y)), nearest]
        kind = np.select([match == 1, match == -1], ["stored", "reversed"], "spurious")
        fields = [
            self.code.patterns(y),
            status,
            kind,
            nearest - (not len(self.stored)),
            overlaps,
            sweeps,
        ]
        traces = None if not is_symmetric(w) else energies[0] if single else energies
        return Recall(np.array(cue, float), *(x[0] if single else x for x in fields), traces)  # type: ignore[call-arg,misc]

    def _relax(
        self, y: Array, w: Array, b: Array, synchronous: bool, seed: int | None, most: int
    ) -> tuple[Array, Array, Array]:
        """Moves `y` in place. Returns each row's status, its number of sweeps and its energies."""
        from nncontrol.associative.sign_updates import sweep

        random, (rows, n) = np.random.default_rng(seed), y.shape
        fields, ties, columns = y @ w.T + b, _ties(w, b), np.ascontiguousarray(w.T)
        moving, cycling, sweeps = np.ones(rows, bool), np.zeros(rows, bool), np.zeros(rows, int)
        energies, earlier = [-0.5 * (np.einsum("ij,ij->i", y, fields) + y @ b)], y.copy()
        for turn in range(most + 1):
            if turn == most:
                moving &= (y * fields < -ties).any(axis=1)
                break
            if synchronous:
                new = free_run(self, np.empty((1, 0)), y, np.tile([0, 1], (rows, 1))).final
                moving &= (new != y).any(axis=1)
                cycling |= moving & (new == earlier).all(axis=1)
                moving, earlier = moving & ~cycling, y.copy()
                y[moving] = new[moving]
                fields = y @ w.T + b
            else:
                sweep(
                    y,
                    fields,
                    columns,
                    ties,
                    np.arange(n) if seed is None else random.permutation(n),
                    moving,
                )
            if not moving.any():
                break
            sweeps += moving
            energies.append(-0.5 * (np.einsum("ij,ij->i", y, fields) + y @ b))
        return (
            np.select([cycling, moving], ["cycle", "limit"], "fixed"),
            sweeps,
            np.transpose(energies),
        )

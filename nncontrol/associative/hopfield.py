"""The discrete Hopfield network."""

from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from nncontrol.arrays import Array, count, vector
from nncontrol.associative.patterns import Code, quadratic_energy, square
from nncontrol.associative.recall import Recall
from nncontrol.associative.relaxation import Couplings, relax, ties
from nncontrol.diagrams.diagram import Diagram
from nncontrol.diagrams.parameters import constant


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
        self.code, self.stored = Code.of_any(patterns, Code((n,)))
        if self.stored.shape[1] != n:
            raise ValueError(
                f"the patterns have {self.stored.shape[1]} bits but the weights {n} units"
            )

        def step(x: Any, u: Any, p: Any) -> tuple[Any, Any]:
            field = p.W @ x + p.b
            return np.where(abs(field) <= ties(p.W, p.b), x, np.sign(field)), x

        parameters = {"W": constant(matrix), "b": constant(vector(bias, n, "bias"))}
        super().__init__("Hopfield", step, inputs=0, states=n, parameters=parameters)

    @cached_property
    def _couplings(self) -> Couplings:
        return Couplings.of(self.weights["W"], self.weights["b"])

    def replace(self, **changes: Any) -> Self:
        changed = super().replace(**changes)
        vars(changed).pop("_couplings", None)
        return changed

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
        starts, single = self.code.rows(cue)
        ends = relax(self._couplings, starts, synchronous, seed, count(most_sweeps, "most_sweeps"))
        # Sums of signs are exact in single precision.
        matches = ends.states.astype(np.float32) @ self.stored.T.astype(np.float32)
        overlaps = matches.astype(float) / self.nstates
        nearest, kind = _nearest(overlaps)
        row = 0 if single else slice(None)
        return Recall(
            cue=np.array(cue, float),
            state=self.code.patterns(ends.states)[row],
            status=ends.status[row],
            kind=kind[row],
            nearest=nearest[row],
            overlaps=overlaps[row],
            sweeps=ends.sweeps[row],
            energies=ends.energies[row] if self._couplings.symmetric else None,
        )


def _nearest(overlaps: Array) -> tuple[Array, Array]:
    """For each row, the pattern that it overlaps most, and the kind of state that makes it."""
    if not overlaps.size:
        return np.full(len(overlaps), -1), np.full(len(overlaps), "spurious")
    # Of a pattern and its stored reverse, the pattern itself counts.
    nearest = np.argmax(abs(overlaps) + 1e-9 * overlaps, axis=1)
    match = overlaps[np.arange(len(overlaps)), nearest]
    return nearest, np.select([match == 1, match == -1], ["stored", "reversed"], "spurious")

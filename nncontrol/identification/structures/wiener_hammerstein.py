"""A static network between two linear systems."""

from dataclasses import dataclass
from functools import partial
from itertools import combinations
from typing import Any

import numpy as np

from nncontrol.arrays import Array
from nncontrol.blocks.equations import Discrete
from nncontrol.diagrams.connections import series
from nncontrol.diagrams.simulation import free_run
from nncontrol.identification.linear import LinearStart
from nncontrol.identification.state_space import linear_part, state_space
from nncontrol.identification.structures.structure import (
    WEAK,
    Candidate,
    Hidden,
    ModelStructure,
    silent_net,
)
from nncontrol.identification.subspace import Matrices, whitening
from nncontrol.identification.trial import Trial

# More ways to split the poles and zeros would leave each too little of the budget.
MOST_SPLITS = 24


@dataclass(frozen=True)
class WienerHammerstein(ModelStructure):
    """Linear dynamics, a static network, and linear dynamics again, for one input and one output.

    The search tries ways of sharing the linear model's poles and zeros between the two sides.
    `states` is the order of both together.
    """

    states: int | None = None
    hidden: Hidden = 6

    def candidates(self, start: LinearStart) -> list[Candidate]:
        from scipy.signal import ss2tf

        if (start.best.diagram.ninputs, start.best.diagram.noutputs) != (1, 1):
            raise ValueError("WienerHammerstein has one input and one output; use NeuralStateSpace")
        linear = start.fits[max(start.order, min(2, max(start.fits)))]
        numerator, denominator = ss2tf(*linear_part(linear.diagram)[:4])
        numerator = np.trim_zeros(
            numerator[0] * (abs(numerator[0]) > 1e-12 * abs(numerator).max()), "f"
        )
        zeros, poles = np.roots(numerator), np.roots(denominator)
        splits = [
            ((front_zeros, front_poles), (back_zeros, back_poles))
            for front_poles, back_poles in _partitions(poles)
            for front_zeros, back_zeros in _partitions(zeros)
            if len(front_zeros) <= len(front_poles) > 0 and len(back_zeros) <= len(back_poles) > 0
        ]
        if not splits:
            raise ValueError("the poles cannot be split in two; give more states, or use Wiener")
        splits.sort(key=lambda split: len(split[0][0]))
        return [
            Candidate(
                f"split {i}: {len(s[0][1])} poles and {len(s[0][0])} zeros in front",
                partial(self._draw, start, linear, s, numerator[0]),
            )
            for i, s in enumerate(splits[:MOST_SPLITS])
        ]

    def _draw(
        self,
        start: LinearStart,
        linear: Trial,
        split: Any,
        gain: float,
        random: np.random.Generator,
    ) -> Trial:
        front, inner = _stage(split[0], None, linear.batch.u)
        back, _ = _stage(split[1], gain / front[1], inner)
        net = silent_net(1, 1, self.hidden, random)
        bend = Discrete(
            lambda x, u: x, lambda x, u, p: u + p.net(u), states=0, parameters={"net": net}
        )
        diagram = series(front[0].named("front"), bend.named("bend"), back[0].named("back"))
        states = np.zeros((len(linear.states), diagram.nstates))
        return start.judged(Trial(diagram, states, linear.batch, decay=WEAK))


def _partitions(roots: Array) -> list[tuple[list[complex], list[complex]]]:
    """Every way of dividing roots in two that keeps conjugates together."""
    groups = [[r, r.conjugate()] if r.imag else [r] for r in roots if r.imag >= 0][:8]
    chosen = (c for size in range(len(groups) + 1) for c in combinations(groups, size))
    fronts = [[root for group in choice for root in group] for choice in chosen]
    return [(front, [root for root in roots if root not in front]) for front in fronts]


def _stage(roots: Any, gain: float | None, u: Array) -> tuple[tuple[Any, float], Array]:
    """A linear stage with white states, its gain, and its output. No gain means a unit output."""
    from scipy.signal import zpk2ss

    zeros, poles = roots
    A, B, C, D = zpk2ss(zeros, poles, 1.0)
    model, direct = Matrices(A, B, C, D, np.zeros(len(A)), np.zeros(1)), len(zeros) == len(poles)
    run = free_run(state_space(model, direct), u, np.zeros(len(A)), with_states=True)
    gain = float(1 / run.y.std()) if gain is None else gain
    change = whitening(np.atleast_2d(np.cov(run.x.T)), 1e-12)
    model = model._replace(C=gain * C, D=gain * D).transformed(change, np.zeros(len(A)))
    return (state_space(model, direct), gain), gain * run.y

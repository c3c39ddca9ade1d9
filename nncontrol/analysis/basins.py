"""Which attractor each initial state leads to."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from nncontrol import display
from nncontrol.analysis.equilibria import distinct
from nncontrol.analysis.long_run import stepped
from nncontrol.arrays import Array, finite, positive
from nncontrol.backends.native.loop import Loop, compiled
from nncontrol.diagrams.structure import Structure
from nncontrol.diagrams.systems import Block


class Basins(NamedTuple):
    """`labels` gives each start's row of `attractors`, or -1 if it did not come to rest."""

    starts: Array
    labels: np.ndarray
    attractors: Array

    @property
    def sizes(self) -> list[int]:
        return np.bincount(self.labels[self.labels >= 0]).tolist()

    def __repr__(self) -> str:
        rows = (
            [size, "rest at", *x[:8].round(6)]
            for size, x in zip(self.sizes, self.attractors, strict=True)
        )
        head = f"Of {len(self.starts):,} starts, {np.sum(self.labels < 0):,} did not come to rest"
        return f"{head}\n{display.table(rows, '  ')}"

    def plot(self, axes: Any = None) -> Any:
        """Draw the starts over the first two states, coloured by attractor, and return the figure."""
        axes = axes or display.figure(figsize=(5, 5))[1][0]
        starts, attractors = (
            np.pad(x, [(0, 0), (0, 1)])[:, :2].T for x in (self.starts, self.attractors)
        )
        axes.scatter(
            *starts,
            c=[f"C{i % 10}" if i >= 0 else "0.8" for i in self.labels],
            s=14,
            marker="s",
            alpha=0.5,
        )
        axes.scatter(
            *attractors, c=[f"C{i % 10}" for i in range(len(self.attractors))], s=90, edgecolors="k"
        )
        axes.set(xlabel="x[0]", ylabel="x[1]")
        return axes.figure


@compiled
def _loop(structure: Structure) -> Loop:
    step = structure.step()
    return Loop(
        fixed={"weights": step.stored, "u": step.u}, carried={"x": (step.x, step.following)}
    )


def basins(
    block: Block,
    starts: ArrayLike,
    duration: float,
    *,
    u: ArrayLike = 0.0,
    dt: float | None = None,
    tolerance: float = 1e-3,
) -> Basins:
    """Run from each row of `starts` for `duration`, and group the states that have come to rest.

    `dt` is the step for a continuous diagram.
    """
    diagram, held, step = stepped(block, u, dt)
    rows = finite(starts, "starts")
    if rows.ndim != 2 or rows.shape[1] != diagram.nstates:
        raise ValueError(
            f"starts has shape {rows.shape}; give a row of {diagram.nstates} states for each"
        )

    def after(x: Array, steps: float) -> Array:
        spans = np.tile([0, max(1, round(steps))], (len(x), 1))
        return _loop(diagram.structure)(spans, weights=diagram.weights.stored, u=held, x=x)["x"]

    steps = positive(duration, "duration") / step
    end = after(earlier := after(rows, 0.9 * steps), 0.1 * steps)
    with np.errstate(all="ignore"):
        # One step tells a short cycle from rest, and many tell a slow creep from it.
        resting = (np.maximum(abs(end - earlier), abs(after(end, 1) - end)) < tolerance).all(axis=1)
    firsts, groups = distinct(end[resting], 10 * tolerance)
    attractors, labels = end[resting][firsts], np.full(len(rows), -1)
    order = np.lexsort(attractors.round(3).T[::-1])
    labels[resting] = np.argsort(order)[groups]
    return Basins(rows, labels, attractors[order])

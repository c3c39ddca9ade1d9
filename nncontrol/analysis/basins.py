"""Which attractor each initial state leads to."""

from collections.abc import Sized
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from nncontrol import display
from nncontrol.analysis.equilibria import distinct
from nncontrol.analysis.long_run import advanced, check_steps, stepped
from nncontrol.arrays import Array, check_size, finite, positive
from nncontrol.diagrams.systems import Block

MOST_STARTS = 5_000_000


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
        from matplotlib.colors import to_rgba_array

        axes = axes or display.figure(figsize=(5, 5))[1][0]
        # A single state is drawn along a line.
        starts, ends = (
            np.pad(x, [(0, 0), (0, 1)])[:, :2].T for x in (self.starts, self.attractors)
        )
        palette = to_rgba_array([f"C{i}" for i in range(10)] + ["0.6"])
        colours = palette[np.where(self.labels < 0, -1, self.labels % 10)]
        # Pale but opaque, so that neighbours may overlap and a grid fills its plane.
        size = np.clip(60_000 / len(self.starts), 1, 60)
        axes.scatter(*starts, c=0.5 + 0.5 * colours, s=size, marker="s", linewidths=0)
        axes.scatter(*ends, c=palette[np.arange(ends.shape[1]) % 10], s=90, edgecolors="k")
        axes.set(xlabel="x[0]", ylabel="x[1]")
        return axes.figure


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
    if isinstance(starts, Sized):
        check_size(len(starts), "starts", MOST_STARTS, "use a coarser grid, or a slice of it")
    rows = finite(starts, "starts")
    if rows.ndim != 2 or rows.shape[1] != diagram.nstates:
        raise ValueError(
            f"starts has shape {rows.shape}; give a row of {diagram.nstates} states for each"
        )
    steps, tolerance = positive(duration, "duration") / step, positive(tolerance, "tolerance")
    check_steps(len(rows) * steps)
    earlier = advanced(diagram, rows, held, max(1, round(0.9 * steps)))
    end = advanced(diagram, earlier, held, max(1, round(0.1 * steps)))
    with np.errstate(all="ignore"):
        # One step tells a short cycle from rest, and many tell a slow creep from it.
        movement = np.maximum(abs(end - earlier), abs(advanced(diagram, end, held, 1) - end))
    resting = (movement < tolerance).all(axis=1)
    firsts, groups = distinct(end[resting], 10 * tolerance)
    attractors, labels = end[resting][firsts], np.full(len(rows), -1)
    order = np.lexsort(attractors.round(3).T[::-1])
    labels[resting] = np.argsort(order)[groups]
    return Basins(rows, labels, attractors[order])

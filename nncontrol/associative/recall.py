"""The result of a recall."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from nncontrol import display
from nncontrol.arrays import Array


@dataclass(frozen=True, repr=False)
class Recall:
    """For a stack of cues, every field has one more axis in front.

    Attributes:
        state: Where it ended, in the patterns' own shape and values.
        status: "fixed", "cycle", or "limit" if it ran out of sweeps.
        kind: "stored", "reversed" or "spurious".
        nearest: The stored pattern that it overlaps most, either way round, or -1 without any.
        overlaps: With each stored pattern, from -1 to 1.
        sweeps: How many changed anything.
        energies: At the start and after each sweep, or None for asymmetric weights.
    """

    cue: Array
    state: Array
    status: Any
    kind: Any
    nearest: Any
    overlaps: Array
    sweeps: Any
    energies: Array | None

    def __repr__(self) -> str:
        if np.ndim(self.status) == 0:
            which = f" (nearest pattern {self.nearest})" * bool(self.nearest >= 0)
            sweeps = display.plural(int(self.sweeps), "sweep")
            return f"Recall: {self.status} after {sweeps}, on a {self.kind} state{which}"
        names, counts = np.unique(np.append(self.status, self.kind), return_counts=True)
        tally = ", ".join(f"{n:,} {name}" for name, n in zip(names, counts, strict=True))
        return f"Recall of {len(self.status):,} cues: {tally}"

    def plot(self) -> Any:
        """Draw the first few cues, their results and their energies, and return the figure."""
        shown = np.newaxis if np.ndim(self.status) == 0 else slice(4)
        cues, states = self.cue[shown], self.state[shown]
        low, high = states.min(), states.max()
        figure, axes = display.figure(len(cues), 3, figsize=(7.5, 0.5 + 1.8 * len(cues)))
        for index, (before, after, trace) in enumerate(axes.reshape(-1, 3)):
            for axis, picture in ((before, cues[index]), (after, states[index])):
                rows = picture.reshape(len(picture) if picture.ndim > 1 else 1, -1)
                unknown_as_grey = np.nan_to_num(rows, nan=(low + high) / 2)
                axis.imshow(unknown_as_grey, cmap="gray_r", vmin=low, vmax=high)
                axis.set(xticks=[], yticks=[])
            if self.energies is not None:
                trace.plot(self.energies[shown][index], "o-")
                trace.locator_params(axis="x", integer=True)
        for axis, title in zip(axes, ("cue", "recalled", "energy by sweep"), strict=False):
            axis.set_title(title)
        return figure

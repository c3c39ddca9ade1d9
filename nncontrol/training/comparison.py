"""The result of comparing methods over several seeds."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from nncontrol import display
from nncontrol.arrays import Array
from nncontrol.training import comparison_plot
from nncontrol.training.fit import Fit

# A running error is a mean over each of this many windows, enough to show how fast it falls.
WINDOWS = 40


@dataclass(frozen=True, repr=False)
class Comparison:
    """The result of `compare` or `compare_loops`.

    A method is an engine, an optimizer and a teacher forcing. Its name holds those that vary.

    Attributes:
        runs: A DataFrame with a row for each method and seed. Scores are infinite if it diverged.
        scores: The columns of `runs` by which a run is judged.
        curves: By quantity, a DataFrame of it along the runs, with a column for each (method, seed).
        truncation: A DataFrame of the error and the cost of BPTT(depth, 1) at each depth, along
            the training from the first start that ended lowest. None for loops.
        fits: Each method's trainings, one for each seed that could start.
    """

    title: str
    runs: Any
    scores: tuple[str, ...]
    curves: dict[str, Any]
    truncation: Any = None
    fits: dict[str, list[Fit]] = field(default_factory=dict)
    notes: Sequence[str] = ()

    @property
    def table(self) -> Any:
        """A DataFrame with a row for each method: medians over the seeds, and how many diverged."""
        methods = self.runs.drop(columns="seed").groupby("method", sort=False)
        table = methods.median(numeric_only=True).assign(diverged=methods["diverged"].sum())
        return table.rename_axis(None)

    @property
    def spread(self) -> Any:
        """A DataFrame of each score's quartiles over the seeds, for each method."""
        import pandas as pd

        by_seed = self.runs.pivot(index="method", columns="seed").loc[self.table.index]
        quartiles = {x: comparison_plot.quartiles(by_seed[x].astype(float)) for x in self.scores}
        return pd.concat(quartiles, axis=1)

    @property
    def errors(self) -> Any:
        """A DataFrame of each method's gradient error by iteration, from the first start."""
        if "gradient error" not in self.curves:
            raise AttributeError("loops have no gradient error; see .curves['running error']")
        first = self.curves["gradient error"].xs(0, axis=1, level="seed")
        return first.dropna(how="all").rename_axis(columns=None)

    def to_pandas(self) -> Any:
        return self.table

    def __repr__(self) -> str:
        table, seeds = self.table, self.runs["seed"].nunique()
        if seeds > 1:
            spread = self.spread
            for score in self.scores:
                cell = "{1:.3g} [{0:.3g}, {2:.3g}]".format
                table[score] = [cell(*row) for row in spread[score].to_numpy()]
        over = f"medians [quartiles] of {seeds} seeds" if seeds > 1 else display.plural(1, "seed")
        shown = table.to_string(float_format="{:.3g}".format)
        return "\n".join([f"{self.title}: {over}", shown, *(f"Note: {x}" for x in self.notes)])

    def plot(self, *panels: str) -> Any:
        """Draw each seed as a point, and curves as medians between quartiles. Returns the figure.

        Args:
            panels: Any of the numeric columns of `runs`, the `curves`, and "truncation". By default
                the scores, the costs and all curves.
        """
        return comparison_plot.drawn(self, panels)


def running_mean(values: Array) -> Any:
    """A Series of the means over windows, by the sample at each one's middle."""
    import pandas as pd

    windows = np.array_split(np.arange(len(values)), min(WINDOWS, len(values)))
    return pd.Series({window.mean(): values[window].mean() for window in windows}, dtype=float)


def curve_frame(curves: dict[tuple[str, int], Any], along: str) -> Any:
    """Series side by side, from a dictionary by method and seed."""
    import pandas as pd

    frame = pd.concat(curves, axis=1, names=["method", "seed"], sort=True)
    return frame.astype(float).rename_axis(along)

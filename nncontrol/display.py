"""What every result needs to show itself: aligned tables, stacked axes and progress bars."""

from collections.abc import Iterable, Sequence
from itertools import product
from typing import Any

import numpy as np

from nncontrol.arrays import Array


def table(rows: Iterable[Sequence[Any]], indent: str = "") -> str:
    cells = [[f"{x:.4g}" if isinstance(x, float) else str(x) for x in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    lines = ("  ".join(map(str.ljust, row, widths)) for row in cells)
    return "\n".join(indent + line.rstrip() for line in lines)


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}" + "s" * (count != 1)


def figure(rows: int = 1, columns: int = 1, height: float = 2.2, **options: Any) -> tuple[Any, Any]:
    """A figure and its axes in a flat array. A single column shares its time axis."""
    import matplotlib.pyplot as plt

    size = (max(8.5, 3.8 * columns), 0.8 + height * rows)
    options = {"sharex": columns == 1, "figsize": size, "layout": "constrained", **options}
    drawn, axes = plt.subplots(rows, columns, squeeze=False, **options)
    for each in axes.flat:
        each.grid(alpha=0.25)
        # Channel names are the user's text: a dollar sign in one must not start a formula.
        each.yaxis.label.set_parse_math(False)
    return drawn, axes.ravel()


def measurements(axes: Any, time: Array, values: Array, **style: Any) -> Any:
    """Draw a measured signal as a line, and as points where a value has no neighbour to join."""
    seen = np.pad(np.isfinite(values), 1)
    alone = seen[1:-1] & ~seen[:-2] & ~seen[2:]
    points = {"marker": "o", "markersize": 3.5, "markevery": alone} if alone.any() else {}
    return axes.plot(time, values, **points | style)[0]


def legend(axes: Any) -> None:
    """A legend in one row above the axes, where it hides no data."""
    place: dict[str, Any] = {"loc": "lower right", "bbox_to_anchor": (1, 1), "borderaxespad": 0}
    for text in axes.legend(ncols=6, frameon=False, **place).get_texts():
        text.set_parse_math(False)


def figure_legend(drawn: Any, axes: Any) -> None:
    """The legend of one axes, above them all."""
    place: dict[str, Any] = {"loc": "outside upper right", "ncols": 3, "frameon": False}
    for text in drawn.legend(*axes.get_legend_handles_labels(), **place).get_texts():
        text.set_parse_math(False)


def pair_axes(inputs: Sequence[str], outputs: Sequence[str], **options: Any) -> tuple[Any, Any]:
    """A figure with a row of axes for each output and a column for each input."""
    drawn, axes = figure(len(outputs), len(inputs), 2.6, **options)
    for each, (output, name) in zip(axes, product(outputs, inputs), strict=True):
        each.set_title(f"{name} to {output}", fontsize="medium", parse_math=False)
    return drawn, axes.reshape(len(outputs), len(inputs))


def band(axes: Any, x: Any, y: Any, half_width: Any, colour: str, label: str | None = None) -> None:
    axes.plot(x, y, colour, linewidth=1.3, label=label)
    axes.fill_between(x, y - half_width, y + half_width, color=colour, alpha=0.2, linewidth=0)


def progress_bar(total: int | None, label: str, shown: bool = True) -> Any:
    """A bar that appears on a terminal, once the work has taken a second."""
    from tqdm.auto import tqdm

    return tqdm(total=total, desc=label, delay=1, leave=False, disable=None if shown else True)

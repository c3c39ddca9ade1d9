"""What every result needs to show itself: aligned tables, stacked axes and progress bars."""

from collections.abc import Iterable, Sequence
from itertools import product
from typing import Any

import numpy as np

from nncontrol.arrays import Array


def cell(value: Any) -> str:
    return f"{value:.4g}" if isinstance(value, float) else str(value)


def with_error(value: float, error: float) -> tuple[str, str]:
    """The error to two digits, and the value to the same place, but to no more than six digits."""
    if not (np.isfinite([value, error]).all() and error > 0):
        return cell(float(value)), f"{error:.2g}"
    size, doubt = (int(f"{x:.1e}".partition("e")[2]) for x in (value or error, error))
    return _rounded(value, min(1 - doubt, 5 - size)), _rounded(error, 1 - doubt)


def _rounded(value: float, decimals: int) -> str:
    """With its trailing zeros, unless it is so large or small that it needs an exponent."""
    value = round(float(value), decimals) + 0.0
    return f"{value:.{max(decimals, 0)}f}" if -5 <= decimals <= 7 else f"{value:g}"


def table(rows: Iterable[Sequence[Any]], indent: str = "") -> str:
    cells = [list(map(cell, row)) for row in rows]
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


def blank(axes: Any, reason: str) -> None:
    """Say why there is nothing to draw."""
    axes.text(0.5, 0.5, reason, transform=axes.transAxes, ha="center", va="center", color="0.4")
    axes.grid(False)
    axes.tick_params(which="both", left=False, labelleft=False)


def legend(axes: Any) -> None:
    """A legend in one row above the axes, where it hides no data."""
    place: dict[str, Any] = {"loc": "lower right", "bbox_to_anchor": (1, 1), "borderaxespad": 0}
    for text in axes.legend(ncols=6, frameon=False, **place).get_texts():
        text.set_parse_math(False)


def figure_legend(drawn: Any) -> None:
    """One legend for all the axes, above them."""
    handles = {x.get_label(): x for axes in drawn.axes for x in axes.get_legend_handles_labels()[0]}
    place: dict[str, Any] = {"loc": "outside upper right", "frameon": False}
    columns = 3 if len(handles) < 4 else 2
    for text in drawn.legend(handles.values(), handles, ncols=columns, **place).get_texts():
        text.set_parse_math(False)


def pair_axes(inputs: Sequence[str], outputs: Sequence[str], **options: Any) -> tuple[Any, Any]:
    """A figure with a row of axes for each output and a column for each input."""
    drawn, axes = figure(len(outputs), len(inputs), 2.6, **options)
    for each, (output, name) in zip(axes, product(outputs, inputs), strict=True):
        each.set_title(f"{name} to {output}", fontsize="medium", parse_math=False)
    return drawn, axes.reshape(len(outputs), len(inputs))


def band(
    axes: Any,
    x: Any,
    y: Any,
    half_width: Any,
    colour: str,
    label: str | None = None,
    *,
    stairs: bool = False,
) -> None:
    """With `stairs`, each value is a point and is held until the next."""
    style = {"drawstyle": "steps-post", "marker": "o", "markersize": 3.5} if stairs else {}
    axes.plot(x, y, color=colour, linewidth=1.3, label=label, **style)
    shade = {"color": colour, "alpha": 0.2, "linewidth": 0, "step": "post" if stairs else None}
    axes.fill_between(x, y - half_width, y + half_width, **shade)


def progress_bar(total: int | None, label: str, shown: bool = True) -> Any:
    """A bar that appears on a terminal, once the work has taken a second."""
    from tqdm.auto import tqdm

    return tqdm(total=total, desc=label, delay=1, leave=False, disable=None if shown else True)

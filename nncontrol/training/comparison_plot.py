"""The figures of a comparison."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import chain, cycle
from typing import Any

import numpy as np

from nncontrol import display

# Okabe and Ito's palette, which the colour-blind can tell apart, without its faint yellow.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
# Methods that agree draw the same curve, so each after the first has dashes that let the others show.
DASHES = ((0, (5, 3)), (0, (1, 1.5)), (0, (6, 2, 1, 2)), (0, (3, 5)), (0, (8, 2, 1, 2, 1, 2)))
COSTS = ("ns per sample", "memory, kB")
# An error of zero is drawn at the size of rounding, since the axes are logarithmic.
ROUNDING = 1e-16
# Points are drawn on a logarithmic axis if they span more than this factor.
DECADE = 10
# Curves are shown up to this many times their start.
HEADROOM = 100
# In inches: a panel's width, a method's row, a character of its name, and a row of the legend.
WIDTH, ROW, CHARACTER, LEGEND_ROW = 3.4, 0.26, 0.08, 0.25


def quartiles(by_seed: Any) -> Any:
    """Of each row. They are rounded outward to a run, so a diverged one spoils no arithmetic."""
    import pandas as pd

    lower, upper = (
        by_seed.quantile(share, axis=1, interpolation=side)
        for share, side in ((0.25, "lower"), (0.75, "higher"))
    )
    columns = {"lower quartile": lower, "median": by_seed.median(axis=1), "upper quartile": upper}
    return pd.DataFrame(columns)


def drawn(result: Any, panels: Sequence[str]) -> Any:
    from matplotlib.lines import Line2D

    methods, runs = list(result.table.index), result.runs
    lines = ["truncation"] * (result.truncation is not None) + list(result.curves)
    known = list(dict.fromkeys([*result.table, *lines]))
    if unknown := [name for name in panels if name not in known]:
        raise ValueError(f"there is no panel {unknown[0]!r}; choose from {known}")
    # A single pass has a gradient error at its two ends alone.
    usual = [x for x in lines if x != "gradient error" or len(result.curves[x]) > 2]
    panels = panels or [*result.scores, *(x for x in COSTS if x in runs), *usual]
    # Panels of points come first, so that those in a row share the names at its left.
    panels = sorted(panels, key=lambda name: name in lines)
    columns = 2 if len(panels) == 4 else min(len(panels), 3)
    rows, has_points = -(-len(panels) // columns), panels[0] not in lines
    label = CHARACTER * max(map(len, methods))
    width = WIDTH * columns + label * has_points + 0.6
    abreast = max(1, int(width // (label + 0.9)))
    legend_rows = -(-len(methods) // abreast) * any(name in result.curves for name in panels)
    height = rows * max(2.7, 0.7 + ROW * len(methods) * has_points) + LEGEND_ROW * legend_rows
    figure, axes = display.figure(rows, columns, figsize=(width, height), sharex=False)
    styles: dict[str, Any] = {
        method: {"color": colour, "linestyle": dashes}
        for method, colour, dashes in zip(
            methods, cycle(COLOURS), chain("-", cycle(DASHES)), strict=False
        )
    }
    for index, (name, axis) in enumerate(zip(panels, axes, strict=False)):
        if name == "truncation":
            errors = result.truncation["gradient error"].clip(lower=ROUNDING)
            axis.loglog(errors, "o-", color="0.3", markersize=4)
            axis.set(xlabel="truncation depth", ylabel="gradient error")
            axis.set_xticks(errors.index, map(str, errors.index))
            axis.set_xticks([], minor=True)
        elif name in lines:
            _bands(axis, result.curves[name], name, styles)
        else:
            _points(axis, runs, name, styles)
            axis.tick_params(labelleft=index % columns == 0)
    for axis in axes[len(panels) :]:
        axis.remove()
    if legend_rows:
        handles = [Line2D([], [], label=method, **style) for method, style in styles.items()]
        ncols = -(-len(methods) // legend_rows)
        legend = figure.legend(
            handles=handles, loc="outside lower center", ncols=ncols, frameon=False, handlelength=3
        )
        for text in legend.get_texts():
            text.set_parse_math(False)
    return figure


def _points(axis: Any, runs: Any, column: str, styles: dict[str, Any]) -> None:
    """A point for each seed, a bar at the median, and at the right a cross for each that diverged."""
    from matplotlib.ticker import LogLocator

    for row, (method, style) in enumerate(styles.items()):
        own = runs.loc[runs["method"] == method, column].astype(float)
        own = own[:1] if column in COSTS else own
        heights = row + np.linspace(-0.3, 0.3, len(own) + 2)[1:-1]
        axis.plot(own, heights, "o", color=style["color"], markersize=4, alpha=0.8)
        axis.plot([own.median()] * (len(own) > 1), [row] * (len(own) > 1), "k|", markersize=13)
        lost = heights[own == np.inf]
        edge = {"transform": axis.get_yaxis_transform(), "clip_on": False, "in_layout": False}
        axis.plot(np.ones(len(lost)), lost, "x", color=style["color"], **edge)
    values = runs[column].astype(float)
    finite = values[np.isfinite(values)]
    if 0 < DECADE * finite.min() < finite.max():
        axis.set_xscale("log")
        if finite.max() < DECADE**2 * finite.min():
            axis.xaxis.set_major_locator(LogLocator(subs=(1, 3)))
            axis.xaxis.set_major_formatter("{x:g}")
        axis.xaxis.set_minor_formatter("")
    else:
        axis.locator_params(axis="x", nbins=4)
        if column in COSTS:
            axis.set_xlim(0, 1.1 * finite.max() if finite.any() else 1)
    axis.set_yticks(range(len(styles)), list(styles), parse_math=False)
    axis.set_xlabel(column + " (x: diverged)" * bool((values == np.inf).any()), parse_math=False)
    axis.set_ylim(len(styles) - 0.5, -0.5)


def _bands(axis: Any, curves: Any, name: str, styles: dict[str, Any]) -> None:
    if name == "gradient error":
        curves = curves.clip(lower=ROUNDING)
    # A run that diverges leaves through the top, and does not flatten the others.
    top = HEADROOM * max(curves.bfill().head(1).where(np.isfinite).max(axis=None), ROUNDING)
    top = np.inf if np.isnan(top) else max(top, HEADROOM * (name == "gradient error"))
    curves = curves.clip(upper=DECADE * top)
    for method, style in styles.items():
        own = curves[method].dropna(how="all").interpolate("index", limit_area="inside")
        if len(own):
            low, median, high = quartiles(own).to_numpy().T
            axis.plot(own.index, median, linewidth=1.4, **style)
            axis.fill_between(own.index, low, high, color=style["color"], alpha=0.15, linewidth=0)
    if (np.isfinite(curves) & (curves > 0)).any(axis=None):
        axis.set_yscale("log", nonpositive="mask")
        axis.set_ylim(top=min(axis.get_ylim()[1], top))
    axis.set(xlabel=curves.index.name, ylabel=name)
    axis.locator_params(axis="x", nbins=5, integer=True)

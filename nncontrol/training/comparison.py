"""Gradient methods side by side on one problem."""

from __future__ import annotations

import tracemalloc
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from time import perf_counter
from typing import Any

import numpy as np

from nncontrol import display
from nncontrol.arrays import count
from nncontrol.diagrams.diagram import Diagram
from nncontrol.diagrams.simulation import DivergenceError
from nncontrol.diagrams.systems import Block, as_diagram
from nncontrol.engines.bptt import BPTT
from nncontrol.engines.dynamic import DynamicBackprop
from nncontrol.engines.engine import Engine
from nncontrol.engines.rtrl import RTRL
from nncontrol.engines.static import StaticBackprop
from nncontrol.engines.truncated import TruncatedBPTT
from nncontrol.records.record import Records, listed
from nncontrol.training.derivatives import gradient
from nncontrol.training.fit import Fit
from nncontrol.training.optimizers.descent import Adam
from nncontrol.training.optimizers.lbfgs import LBFGS
from nncontrol.training.optimizers.optimizer import Optimizer
from nncontrol.training.train import paired, train

ENGINES = (
    BPTT(),
    RTRL(),
    DynamicBackprop(),
    TruncatedBPTT(20),
    TruncatedBPTT(2, 1),
    StaticBackprop(),
)
DEPTHS = (1, 2, 4, 8, 16, 32, 64, 128)
# Seeds after the first start this far from the diagram's parameters, in their scales.
SCATTER = 0.1
ROUNDING = 1e-16


@dataclass(frozen=True, repr=False)
class Comparison:
    """The result of `compare`.

    Attributes:
        table: A DataFrame with a row for each engine. Errors and losses are medians over the seeds.
        truncation: A DataFrame of the error and the time of BPTT(depth, 1) at each depth.
        fits: Each engine's training runs, one for each seed that did not diverge.
    """

    table: Any
    truncation: Any
    fits: dict[str, list[Fit]]
    optimizer: Optimizer

    def to_pandas(self) -> Any:
        return self.table.copy()

    def __repr__(self) -> str:
        shown = self.table.to_string(float_format="{:.3g}".format)
        head = f"Gradients against the exact one, and training by {type(self.optimizer).__name__}"
        fits = [fit for fits in self.fits.values() for fit in fits]
        unfinished = any(fit.loss < 0.9 * fit.losses[fit.iterations // 2] for fit in fits)
        note = (
            "Note: the losses were still falling; for the best fit, use more iterations or nc.train"
        )
        return "\n".join([head, shown, *[note] * unfinished])

    def plot(self) -> Any:
        """Draw errors, costs, the effect of truncation and the learning curves. Returns the figure."""
        figure, axes = display.figure(2, 3, height=3.2)
        colours = [f"C{i}" for i in range(len(self.table))]
        for axis, column in zip(
            axes, ("gradient error", "ns per sample", "memory, kB"), strict=False
        ):
            axis.barh(self.table.index, self.table[column], color=colours, log=axis is axes[0])
            axis.set(xlabel=column, ylim=(len(colours) - 0.5, -0.5))
            axis.tick_params(labelleft=axis is axes[0])
        axes[0].set_xlim(ROUNDING / 10, 2 * max(self.table["gradient error"].max(), 1))
        axes[3].loglog(self.truncation["gradient error"].clip(lower=ROUNDING), "o-", color="0.3")
        axes[3].set(xlabel="truncation depth", ylabel="gradient error")
        for colour, (name, fits) in zip(colours, self.fits.items(), strict=True):
            for fit in fits[:1]:
                axes[4].semilogy(fit.losses, color=colour, linewidth=1, label=name)
                axes[5].loglog(fit.seconds[1:], fit.losses[1:], color=colour, linewidth=1)
        axes[4].set(xlabel="iteration", ylabel="loss, from the first start")
        axes[5].set(xlabel="seconds", ylabel="loss")
        if axes[4].lines:
            axes[4].legend(fontsize="small")
        return figure


def compare(
    diagram: Block,
    record: Records,
    engines: Sequence[Engine] | None = None,
    optimizer: Optimizer | None = None,
    *,
    iterations: int = 200,
    seeds: int = 3,
    progress: bool = True,
) -> Comparison:
    """Measure each engine's gradient error, time and memory, and train the diagram with it.

    The error is relative to BPTT's gradient. Times are of whole calls, after compilation. To
    compare engines on training a controller, pass `*nc.controller_problem(...)`.

    Args:
        engines: By default, the exact ones and those approximate ones that suit the optimizer.
        optimizer: The one optimizer that all engines drive. By default Adam, which suits them all.
        seeds: The number of starts: the diagram's own parameters, and others scattered around them.
    """
    import pandas as pd

    model, optimizer = as_diagram(diagram), optimizer or Adam(0.02)
    if engines is None:
        engines = [e for e in ENGINES if e.reach() is None or not isinstance(optimizer, LBFGS)]
    for engine in engines:
        paired(engine, optimizer, 0)
    starts = [_scattered(model, seed) for seed in range(count(seeds, "seeds", most=1000))]
    exact = [gradient(start, record)[1] for start in starts]
    samples = sum(map(len, listed(record)))

    def measured(engine: Engine) -> dict[str, float]:
        found = (gradient(start, record, engine)[1] for start in starts)
        errors = [
            np.linalg.norm(g - e) / (np.linalg.norm(e) or 1)
            for g, e in zip(found, exact, strict=True)
        ]
        seconds, memory = _cost(lambda: gradient(model, record, engine))
        return {
            "gradient error": float(np.median(errors)),
            "ns per sample": 1e9 * seconds / samples,
            "memory, kB": memory / 1e3,
        }

    rows, fits = {}, {}
    with (
        warnings.catch_warnings(),
        display.progress_bar(len(engines), "comparing", progress) as bar,
    ):
        # The table says which weights get no gradient.
        warnings.filterwarnings("ignore", ".* gives no gradient to")
        for engine in engines:
            name = str(engine)
            rows[name] = measured(engine)
            fits[name] = [
                fit
                for start in starts
                if (fit := _trained(start, record, engine, optimizer, iterations))
            ]
            rows[name]["trained loss"] = np.median([fit.loss for fit in fits[name]] or np.nan)
            rows[name]["seconds"] = np.median([fit.seconds[-1] for fit in fits[name]] or np.nan)
            rows[name]["weights missed"] = sum(
                map(model.weights.owners().count, engine.starved(model))
            )
            bar.update()
        truncation = {
            depth: measured(TruncatedBPTT(depth, 1)) for depth in DEPTHS if depth < 2 * samples
        }
    tables = (pd.DataFrame.from_dict(table, orient="index") for table in (rows, truncation))
    return Comparison(next(tables), next(tables).rename_axis("depth"), fits, optimizer)


def _scattered(diagram: Diagram, seed: int) -> Diagram:
    weights, theta = diagram.weights, diagram.parameters
    noise = (
        SCATTER
        * (seed > 0)
        * weights.scale
        * np.random.default_rng(seed).normal(size=len(weights.free))
    )
    theta[: len(noise)] = np.clip(theta[: len(noise)] + noise, weights.lower, weights.upper)
    return diagram.with_parameters(theta)


def _trained(
    start: Diagram, record: Records, engine: Engine, optimizer: Optimizer, iterations: int
) -> Fit | None:
    try:
        train(start, record, engine, optimizer, iterations=1, progress=False)
        return train(start, record, engine, optimizer, iterations=iterations, progress=False)
    except DivergenceError:
        return None


def _cost(call: Callable[[], object]) -> tuple[float, int]:
    """The best of a few timings, and the peak of the memory allocated."""
    times: list[float] = []
    while len(times) < 2 or (len(times) < 30 and sum(times) < 0.05):
        began = perf_counter()
        call()
        times.append(perf_counter() - began)
    was_tracing = tracemalloc.is_tracing()
    tracemalloc.start()
    tracemalloc.reset_peak()
    before = tracemalloc.get_traced_memory()[0]
    call()
    peak = tracemalloc.get_traced_memory()[1] - before
    if not was_tracing:
        tracemalloc.stop()
    return min(times), peak

"""Gradient methods side by side on one problem."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from nncontrol import display
from nncontrol.arrays import check_kind, count
from nncontrol.diagrams.systems import Block, as_diagram
from nncontrol.engines.bptt import BPTT
from nncontrol.engines.dynamic import DynamicBackprop
from nncontrol.engines.engine import Engine
from nncontrol.engines.rtrl import RTRL
from nncontrol.engines.static import StaticBackprop
from nncontrol.engines.truncated import TruncatedBPTT
from nncontrol.records.record import Records
from nncontrol.training.bench import Bench, Run
from nncontrol.training.fit import Fit
from nncontrol.training.optimizers.descent import Adam
from nncontrol.training.optimizers.lbfgs import LBFGS
from nncontrol.training.optimizers.optimizer import Optimizer
from nncontrol.training.train import paired

ENGINES = (
    BPTT(),
    RTRL(),
    DynamicBackprop(),
    TruncatedBPTT(20),
    TruncatedBPTT(2, 1),
    StaticBackprop(),
)
DEPTHS = (1, 2, 4, 8, 16, 32, 64, 128)
# An error of zero is drawn at the size of rounding, since the axes are logarithmic.
ROUNDING = 1e-16
# A training whose second half still cut the loss to this share has not converged.
STILL_FALLING = 0.9


@dataclass(frozen=True, repr=False)
class Comparison:
    """The result of `compare`.

    Attributes:
        table: A DataFrame with a row for each engine. Errors and losses are medians over the seeds.
        errors: A DataFrame of each engine's gradient error by iteration, from the first start.
        truncation: A DataFrame of the error and the cost of BPTT(depth, 1) at each depth, along
            the training from the first start that ended lowest.
        fits: Each engine's training runs, one for each seed that could start.
    """

    table: Any
    errors: Any
    truncation: Any
    fits: dict[str, list[Fit]]
    optimizer: Optimizer

    def to_pandas(self) -> Any:
        return self.table.copy()

    def __repr__(self) -> str:
        shown = self.table.to_string(float_format="{:.3g}".format)
        head = f"Gradients against the exact one, and training by {type(self.optimizer).__name__}"
        fits = [fit for fits in self.fits.values() for fit in fits]
        unfinished = any(
            fit.losses[-1] < STILL_FALLING * fit.losses[fit.iterations // 2] for fit in fits
        )
        note = (
            "Note: the losses were still falling; for the best fit, use more iterations or nc.train"
        )
        return "\n".join([head, shown, *[note] * unfinished])

    def plot(self) -> Any:
        """Draw errors, costs, the effect of truncation and the learning curves. Returns the figure."""
        figure, axes = display.figure(2, 3, height=3.2)
        colours = [f"C{i}" for i in range(len(self.table))]
        for axis, column in zip(
            axes, ("held-out loss", "ns per sample", "memory, kB"), strict=False
        ):
            lengths = self.table[column].where(np.isfinite)
            axis.barh(self.table.index, lengths, color=colours, log=axis is axes[2])
            axis.set(xlabel=column, ylim=(len(colours) - 0.5, -0.5))
            axis.tick_params(labelleft=axis is axes[0])
        axes[3].loglog(self.truncation["gradient error"].clip(lower=ROUNDING), "o-", color="0.3")
        axes[3].set(xlabel="truncation depth", ylabel="gradient error")
        for colour, (name, fits) in zip(colours, self.fits.items(), strict=True):
            for fit in fits[:1]:
                axes[4].semilogy(fit.losses, color=colour, linewidth=1, label=name)
                errors = self.errors[name].dropna().clip(lower=ROUNDING)
                axes[5].semilogy(errors, ".-", color=colour, linewidth=1)
        axes[4].set(xlabel="iteration", ylabel="loss, from the first start")
        axes[5].set(xlabel="iteration", ylabel="gradient error")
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
    validation: Records | None = None,
    progress: bool = True,
) -> Comparison:
    """Measure each engine's gradient error, time and memory, and train the diagram with it.

    The error is relative to BPTT's gradient, and a mean along the engine's own training. Both losses
    are those of the last weights. Times are after compilation, and the memory is what the method has
    to keep. To compare engines on training a controller, pass `*nc.controller_problem(...)`.

    Args:
        engines: By default, the exact ones and those approximate ones that suit the optimizer.
        optimizer: The one optimizer that all engines drive. By default Adam, which suits them all.
        seeds: The number of starts: the diagram's own parameters, and others scattered around them.
        validation: The records for the held-out loss. Without them, the last fifth of the measured
            samples is kept out of the training for it.
    """
    import pandas as pd

    model, optimizer = as_diagram(diagram), optimizer or Adam(0.02)
    if engines is None:
        engines = [e for e in ENGINES if e.reach() is None or not isinstance(optimizer, LBFGS)]
    check_kind(engines, Collection, "engines", "a list such as [nc.BPTT(), nc.RTRL()]")
    if not (engines := list(engines)):
        raise ValueError("engines is empty; name at least one, or leave it out for the usual ones")
    for engine in engines:
        check_kind(engine, Engine, "each engine", "one such as nc.BPTT()")
        paired(engine, optimizer, 0)
    bench = Bench.of(model, record, validation)
    starts = [bench.start(seed) for seed in range(count(seeds, "seeds", most=1000))]
    rows, runs, errors = {}, dict[str, list[Run]](), {}
    with (
        warnings.catch_warnings(),
        display.progress_bar(len(engines), "comparing", progress) as bar,
    ):
        # The table says which weights get no gradient.
        warnings.filterwarnings("ignore", ".* gives no gradient to")
        for name, engine in zip(_names(engines), engines, strict=True):
            tried = (bench.trained(start, engine, optimizer, iterations) for start in starts)
            runs[name] = [run for run in tried if run]
            along = [pd.Series(bench.errors(engine, run.models), dtype=float) for run in runs[name]]
            errors[name] = along[0] if along else pd.Series(dtype=float)
            rows[name] = {
                "gradient error": _median(along, pd.Series.mean),
                **bench.cost(engine),
                "trained loss": _median(runs[name], lambda run: run.loss),
                "held-out loss": _median(runs[name], lambda run: run.held_out_loss),
                "seconds": _median(runs[name], lambda run: run.fit.seconds[-1]),
                "weights missed": sum(map(model.weights.owners().count, engine.starved(model))),
            }
            bar.update()
        best = min((own[0] for own in runs.values() if own), key=lambda run: run.loss, default=None)
        path, truncation = best.models if best else {0: starts[0]}, {}
        for engine in (TruncatedBPTT(d, 1) for d in DEPTHS if d < 2 * bench.batch.samples):
            error = pd.Series(bench.errors(engine, path), dtype=float).mean()
            truncation[engine.depth] = {"gradient error": error, **bench.cost(engine)}
    return Comparison(
        pd.DataFrame.from_dict(rows, orient="index"),
        pd.DataFrame(errors).rename_axis("iteration"),
        pd.DataFrame.from_dict(truncation, orient="index").rename_axis("depth"),
        {name: [run.fit for run in own] for name, own in runs.items()},
        optimizer,
    )


def _names(engines: Sequence[Engine]) -> list[str]:
    """Engines that print alike are numbered."""
    names = list(map(str, engines))
    return [
        x if names.count(x) == 1 else f"{x} {names[: i + 1].count(x)}" for i, x in enumerate(names)
    ]


def _median(items: Sequence[Any], figure: Callable[[Any], float]) -> float:
    return float(np.median([figure(item) for item in items] or np.nan))

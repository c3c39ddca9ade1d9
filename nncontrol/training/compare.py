"""Gradient methods side by side on one problem."""

from __future__ import annotations

import inspect
import warnings
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from itertools import product
from typing import Any

import numpy as np

from nncontrol import display
from nncontrol.arrays import check_kind, count
from nncontrol.diagrams.diagram import Diagram
from nncontrol.diagrams.simulation import DivergenceError
from nncontrol.diagrams.systems import Block, as_diagram
from nncontrol.engines.bptt import BPTT
from nncontrol.engines.dynamic import DynamicBackprop
from nncontrol.engines.rtrl import RTRL
from nncontrol.engines.static import StaticBackprop
from nncontrol.engines.truncated import TruncatedBPTT
from nncontrol.records.record import Records
from nncontrol.training.bench import Bench, Run
from nncontrol.training.comparison import Comparison, curve_frame, running_mean
from nncontrol.training.methods import (
    FACTORS,
    MOST_SEEDS,
    ONLINE_ENGINES,
    Engines,
    Forcings,
    Method,
    Optimizers,
    crossed,
    workable,
)
from nncontrol.training.optimizers.descent import Adam, Descent
from nncontrol.training.parallel import in_workers
from nncontrol.training.train import check_options, paired

ENGINES = (
    BPTT(),
    RTRL(),
    DynamicBackprop(),
    TruncatedBPTT(20),
    TruncatedBPTT(2, 1),
    StaticBackprop(),
)
DEPTHS = (1, 2, 4, 8, 16, 32, 64, 128)
# A training whose second half still cut the loss to this share has not converged.
STILL_FALLING = 0.9

Score = Callable[[Diagram], float]


def compare(
    diagram: Block | Callable[[int], Block],
    record: Records,
    engines: Engines | None = None,
    optimizer: Optimizers | None = None,
    *,
    iterations: int = 200,
    seeds: int = 3,
    validation: Records | None = None,
    teacher_forcing: Forcings = None,
    online: bool = False,
    score: Score | Mapping[str, Score] | None = None,
    progress: bool = True,
) -> Comparison:
    """Train the diagram by each engine, with each optimizer and teacher forcing, from each seed.

    The gradient error is relative to BPTT's gradient, and a mean along the run's own training. The
    trained and held-out losses are those of a free run with the last weights. Times are after
    compilation, and the memory is what the method has to keep. Runs share the cores, as
    `joblib.parallel_config` says. A dictionary in place of a list gives its items names.

    Args:
        diagram: A diagram, or a function that draws one from a seed. To compare the training of
            a controller, pass `*nc.controller_problem(...)`.
        engines: By default, the exact ones and those approximate ones that suit the optimizer.
        optimizer: One or a list. By default Adam, which suits all engines.
        seeds: The number of starts. For a diagram they are its own parameters, and others scattered
            around them.
        validation: The records for the held-out loss. Without them, the last fifth of the measured
            samples is kept out of the training for it.
        teacher_forcing: A share or a schedule as for `train`, or a list of them such as [0, 1].
        online: Make one pass in place of `iterations`, and update at every sample unless the
            optimizer has a `window`. The "online loss" sums each sample's before it is learnt.
        score: A function from a trained diagram to a number, such as its error on the true plant.
            It counts as infinite if it raises `DivergenceError`.
    """
    import pandas as pd

    starts = _starts(diagram, record, validation, count(seeds, "seeds", most=MOST_SEEDS))
    first, iterations = starts[0][0], 1 if online else count(iterations, "iterations")
    methods, notes = _methods(first.diagram, engines, optimizer, teacher_forcing, online)
    scores = dict(score) if isinstance(score, Mapping) else {"score": score} if score else {}
    for function in scores.values():
        check_kind(function, Callable, "score", "a function of the trained diagram")
    cases = list(product(methods, range(seeds)))
    jobs = [(*starts[seed], method, iterations) for method, seed in cases]
    rows, runs = [], dict[tuple[str, int], Run | None]()
    with warnings.catch_warnings(), display.progress_bar(len(jobs), "comparing", progress) as bar:
        # The table says which weights get no gradient.
        warnings.filterwarnings("ignore", ".* gives no gradient to")
        for (method, seed), run in zip(cases, in_workers(_trained, jobs), strict=True):
            runs[method.name, seed] = run
            bar.update()
        # Timings wait until the cores are free, and the user's scores need not be thread-safe.
        costs = {method.name: first.cost(method.engine, method.forcing) for method in methods}
        for method, seed in cases:
            rows.append(_row(method, seed, runs[method.name, seed], costs, scores, online))
            rows[-1]["weights missed"] = first.missed(method)
        truncation = _truncation(first, methods, runs)
    fits = {x.name: [r.fit for s in range(seeds) if (r := runs[x.name, s])] for x in methods}
    if not online and any(
        run.fit.losses[-1] < STILL_FALLING * run.fit.losses[run.fit.iterations // 2]
        for run in runs.values()
        if run and not run.diverged
    ):
        notes.append("the losses were still falling; for the best fit, use more iterations")
    names = ", ".join(dict.fromkeys(method.levels[1] for method in methods))
    return Comparison(
        f"{'Online training' if online else 'Training'} by {names}",
        pd.DataFrame(rows),
        (*["online loss"] * bool(online), "held-out loss", *scores),
        _curves(runs, online, iterations),
        truncation,
        fits,
        notes,
    )


def _starts(
    diagram: Any, record: Records, validation: Records | None, seeds: int
) -> list[tuple[Bench, Diagram]]:
    # Diagrams and python-control's systems can be called too.
    if inspect.isroutine(diagram) or isinstance(diagram, partial):
        benches = [Bench.of(as_diagram(diagram(seed)), record, validation) for seed in range(seeds)]
        return [(bench, bench.diagram) for bench in benches]
    bench = Bench.of(as_diagram(diagram), record, validation)
    return [(bench, bench.start(seed)) for seed in range(seeds)]


def _methods(
    model: Diagram,
    engines: Engines | None,
    optimizers: Optimizers | None,
    forcings: Forcings,
    online: bool,
) -> tuple[list[Method], list[str]]:
    def check(method: Method) -> None:
        paired(method.engine, method.optimizer, 0)
        check_options(model, method.optimizer, False, callable(method.forcing))
        if online and not method.optimizer.online:
            raise ValueError(
                f"{method.levels[1]} cannot run online; use GradientDescent, Adam or ExtendedKalman"
            )

    usual = (ONLINE_ENGINES, Adam(schedule="constant")) if online else (ENGINES, Adam(0.02))
    methods = crossed(
        usual[0] if engines is None else engines,
        usual[1] if optimizers is None else optimizers,
        forcings,
    )
    for index, method in enumerate(methods):
        if online and isinstance(method.optimizer, Descent) and not method.optimizer.online:
            methods[index] = method._replace(optimizer=replace(method.optimizer, window=1))
    return workable(methods, check, FACTORS[engines is None :])


def _trained(job: tuple[Bench, Diagram, Method, int]) -> Run | None:
    return Bench.trained(*job)


def _row(
    method: Method,
    seed: int,
    run: Run | None,
    costs: dict[str, dict[str, float]],
    scores: dict[str, Score],
    online: bool,
) -> dict[str, Any]:
    """A start that diverges by itself is no fault of the method, so it has NaN for results."""
    row = method.row(seed) | {"gradient error": np.nan, **costs[method.name]}
    measured = [*["online loss"] * bool(online), "trained loss", "held-out loss", *scores]
    row |= dict.fromkeys(measured, np.inf if run else np.nan)
    if run is None:
        return row | {"seconds": np.nan, "diverged": False, "status": "the start diverges"}
    row["gradient error"] = np.mean([*run.errors.values()] or np.nan)
    if not run.diverged:
        row |= {"trained loss": run.loss, "held-out loss": run.held_out_loss}
        row |= {name: _scored(function, run.model) for name, function in scores.items()}
        if online:
            row["online loss"] = run.fit.online_losses.sum()
    return row | {"seconds": run.seconds, "diverged": run.diverged, "status": run.fit.status}


def _scored(score: Score, model: Diagram) -> float:
    try:
        return float(np.asarray(score(model)).item())
    except DivergenceError:
        return np.inf


def _curves(
    runs: dict[tuple[str, int], Run | None], online: bool, iterations: int
) -> dict[str, Any]:
    import pandas as pd

    def frame(curve: Callable[[Run], Any], along: str = "iteration") -> Any:
        series = {
            key: pd.Series(curve(run) if run else [], dtype=float) for key, run in runs.items()
        }
        return curve_frame(series, along)

    errors = {"gradient error": frame(lambda run: run.errors)}
    if online:
        losses = frame(lambda run: running_mean(run.fit.online_losses), "sample")
        return {"loss per sample": losses, **errors}
    # A training that has ended stays where it ended.
    losses = frame(lambda run: np.append(run.fit.losses, [np.inf] * run.diverged)).ffill()
    return {"training loss": losses.loc[:iterations], **errors}


def _truncation(
    bench: Bench, methods: list[Method], runs: dict[tuple[str, int], Run | None]
) -> Any:
    import pandas as pd

    firsts = [run for method in methods if (run := runs[method.name, 0])]
    path = min(firsts, key=lambda run: run.loss).models if firsts else {0: bench.diagram}
    rows = {}
    for engine in (TruncatedBPTT(d, 1) for d in DEPTHS if d < 2 * bench.batch.samples):
        error = np.mean([*bench.errors(engine, path).values()] or np.nan)
        rows[engine.depth] = {"gradient error": error, **bench.cost(engine)}
    return pd.DataFrame.from_dict(rows, orient="index").rename_axis("depth")

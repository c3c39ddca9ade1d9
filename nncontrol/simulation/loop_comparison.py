"""Adaptive loops side by side on one plant."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from nncontrol import display
from nncontrol.arrays import Array, check_kind, count, finite
from nncontrol.diagrams.diagram import Diagram
from nncontrol.diagrams.simulation import DivergenceError
from nncontrol.engines.engine import Engine
from nncontrol.records.record import Record
from nncontrol.simulation.closed_loop import RUNAWAY, as_plant, closed_loop
from nncontrol.simulation.regulator import Regulator
from nncontrol.simulation.scenario import Scenario
from nncontrol.simulation.study import own_copy
from nncontrol.training.comparison import Comparison, curve_frame, running_mean
from nncontrol.training.indirect import indirect_loop
from nncontrol.training.methods import MOST_SEEDS, Engines, Method, Optimizers, crossed
from nncontrol.training.parallel import in_workers

SCORES = ("tracking error", "final error", "effort")
# The final error is that over this last share of the run.
FINAL = 0.2


def compare_loops(
    build: Callable[[Engine, Any, int], Regulator | Diagram],
    reference: ArrayLike,
    engines: Engines,
    optimizer: Optimizers,
    *,
    plant: Any = None,
    scenario: Scenario | None = None,
    seeds: int = 3,
    progress: bool = True,
) -> Comparison:
    """Run an adaptive loop on the plant with each engine and optimizer, from each seed.

    The "tracking error" is the RMS of y - ym over the whole run, and the "final error" that over its
    last fifth. The "effort" is the mean size of u(k) - u(k-1). Each is taken over all channels.
    Runs share the cores, as `joblib.parallel_config` says.

    Args:
        build: A function of (engine, optimizer, seed). It returns a controller for `closed_loop`,
            an `indirect_controller`, or a whole loop: a diagram from r to the ports y, ym and u.
        reference: r, of shape (outputs, samples). For a diagram, any further inputs follow it.
        engines: A list, or a dictionary by name.
        optimizer: One, a list, or a dictionary by name.
        plant: The true plant, unless `build` returns a whole loop.
        scenario: As for `closed_loop`, with its noise drawn from the seed.
    """
    import pandas as pd

    if isinstance(build, Regulator | Diagram):
        raise TypeError(
            "build is a finished controller, whose engine and optimizer are fixed; give a function "
            "of (engine, optimizer, seed) that makes one, or compare finished ones with nc.study"
        )
    check_kind(build, Callable, "build", "a function of (engine, optimizer, seed)")
    methods = crossed(engines, optimizer)
    cases = list(product(methods, range(count(seeds, "seeds", most=MOST_SEEDS))))
    plant = None if plant is None else as_plant(plant)
    job = partial(_measured, build, finite(reference, "reference"), plant, scenario)
    rows, curves = [], {}
    with display.progress_bar(len(cases), "comparing", progress) as bar:
        for (method, seed), (row, curve) in zip(cases, in_workers(job, cases), strict=True):
            rows.append(method.row(seed) | row)
            curves[method.name, seed] = curve
            bar.update()
    running = {"running error": curve_frame(curves, "sample")}
    return Comparison("Closed loops on the plant", pd.DataFrame(rows), SCORES, running)


def _measured(
    build: Callable[..., Any],
    reference: Array,
    plant: Any,
    scenario: Scenario | None,
    case: tuple[Method, int],
) -> tuple[dict[str, Any], Any]:
    method, seed = case
    try:
        with np.errstate(all="ignore"):
            built = build(method.engine, method.optimizer, seed)
            y, target, u = _signals(built, reference, plant, scenario, seed)
        if not (abs(y) < RUNAWAY * max(abs(target).max(), abs(y[:, 0]).max(), 1)).all():
            raise DivergenceError("the plant's output ran away")
    except DivergenceError as error:
        lost = running_mean(np.full(max(reference.shape), np.inf))
        return dict.fromkeys(SCORES, np.inf) | {"diverged": True, "status": str(error)}, lost
    squares = ((y - target) ** 2).mean(axis=0)
    final = squares[int((1 - FINAL) * len(squares)) :]
    scores = np.sqrt(squares.mean()), np.sqrt(final.mean()), abs(np.diff(u)).mean()
    row = dict(zip(SCORES, scores, strict=True)) | {"diverged": False, "status": "ran to the end"}
    return row, np.sqrt(running_mean(squares))


def _signals(
    built: Any, reference: Array, plant: Any, scenario: Scenario | None, seed: int
) -> tuple[Array, ...]:
    """y, ym and u of one run."""
    if isinstance(built, Regulator):
        if plant is None:
            raise ValueError("build returns a controller, so give the plant= that it is to run on")
        response = closed_loop(own_copy(plant), built, reference, scenario=scenario, seed=seed)
        return response.y, response.target, response.u
    check_kind(built, Diagram, "what build returns", "a controller or a diagram")
    if scenario is not None:
        raise ValueError(
            "a scenario needs a Controller; wire a diagram's noise and loads as inputs"
        )
    loop = built if plant is None else indirect_loop(plant, built)
    if not {"y", "ym", "u"} <= set(ports := loop.output_ports):
        raise ValueError(
            f"a whole loop has the output ports y, ym and u, but {loop.name!r} has {list(ports)}; "
            "for a controller, give the plant="
        )
    outputs = loop.simulate(Record(reference, dt=loop.dt or 1)).y
    return tuple(outputs[list(ports[name])] for name in ("y", "ym", "u"))

"""Many closed-loop runs at once."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import partial
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from nncontrol import display
from nncontrol.arrays import check_size, count, finite
from nncontrol.diagrams.diagram import Diagram
from nncontrol.simulation.closed_loop import as_plant, closed_loop
from nncontrol.simulation.regulator import Regulator, check_controller
from nncontrol.simulation.scenario import Jump, Scenario, check_scenario
from nncontrol.training.parallel import in_workers

MOST_RUNS = 1_000_000
MEASURES = ("tracking_error", "overshoot", "settling_time", "effort")
FACTORS = ["controller", "plant", "scenario"]


@dataclass(frozen=True, repr=False)
class Study:
    """`runs` is a DataFrame with a row for each run. Each measure is that of the run's worst
    channel, and a run that failed has NaN measures and the reason under "failure"."""

    runs: Any

    def summary(self) -> Any:
        """Medians over the seeds, the worst tracking error, and the number of failures."""
        groups = self.runs.groupby(FACTORS, sort=False)
        medians = groups[list(MEASURES)].median()
        return medians.assign(
            worst_error=groups["tracking_error"].max(), failures=groups["failure"].count()
        )

    def __repr__(self) -> str:
        shown = self.summary().to_string(float_format="{:.4g}".format)
        reasons = (f"  Failure: {reason}" for reason in self.runs.failure.dropna().unique()[:3])
        return "\n".join(
            [f"Study of {display.plural(len(self.runs), 'run')}, as medians", shown, *reasons]
        )

    def plot(self) -> Any:
        """Draw the spread of the tracking error and of the effort, and return the figure."""
        groups = list(self.runs.groupby(FACTORS, sort=False))
        varying = [self.runs[factor].nunique() > 1 or factor == "controller" for factor in FACTORS]
        names = [
            ", ".join(np.array(key, str)[varying])
            + f" ({runs.failure.count()} failed)" * bool(runs.failure.count())
            for key, runs in groups
        ]
        figure, axes = display.figure(1, 2, height=0.8 + 0.35 * len(groups), sharey=True)
        colours = {name: f"C{i}" for i, name in enumerate(self.runs.controller.unique())}
        for axis, measure in zip(axes, ("tracking_error", "effort"), strict=True):
            for row, (key, runs) in enumerate(groups):
                spread = np.linspace(-0.2, 0.2, len(runs)) * (len(runs) > 1)
                axis.plot(runs[measure], row + spread, ".", color=colours[key[0]], alpha=0.6)
                axis.plot([runs[measure].dropna().median()] * 2, [row - 0.35, row + 0.35], "k")
            axis.set(
                xlabel=measure.replace("_", " "), xlim=(0, None), ylim=(len(groups) - 0.5, -0.5)
            )
        axes[0].set_yticks(range(len(groups)), names, parse_math=False)
        return figure


def study(
    plants: Any,
    controllers: Any,
    reference: ArrayLike,
    *,
    scenarios: Any = None,
    seeds: int | Iterable[int] = 1,
    x0: ArrayLike | None = None,
    progress: bool = True,
) -> Study:
    """Run `closed_loop` for every plant, controller, scenario and seed.

    Each of the first three is one thing, a list, or a dictionary that names them. A scenario may
    also be a function from a NumPy generator to a `Scenario`, for random plants. The runs go
    through joblib, on threads unless `joblib.parallel_config` names another backend, such as
    "dask". The results are the same on any.
    """
    import pandas as pd

    drawn = (
        [count(seed, "seed", 0) for seed in seeds]
        if isinstance(seeds, Iterable)
        else range(count(seeds, "seeds"))
    )
    tried = _named(controllers, "controllers")
    for controller in tried.values():
        check_controller(controller)
    upsets = _named({"nominal": Scenario()} if scenarios is None else scenarios, "scenarios")
    for scenario in upsets.values():
        if isinstance(scenario, type | Jump) or not callable(scenario):
            check_scenario(scenario)
    systems = {name: as_plant(plant) for name, plant in _named(plants, "plants").items()}
    factors: list[Any] = [tried.items(), systems.items(), upsets.items(), drawn]
    count(len(drawn), "the number of seeds")
    check_size(math.prod(map(len, factors)), "runs", MOST_RUNS, "use fewer seeds")
    cases: list[Any] = list(product(*factors))
    run = partial(_run, reference=finite(reference, "reference"), x0=x0)
    jobs = [(c, p, s, seed) for (_, c), (_, p), (_, s), seed in cases]
    rows = []
    with display.progress_bar(len(cases), "study", progress) as bar:
        for (*named, seed), measures in zip(cases, in_workers(run, jobs), strict=True):
            rows.append(
                {f: name for f, (name, _) in zip(FACTORS, named, strict=True)}
                | {"seed": seed}
                | measures
            )
            bar.update()
    return Study(pd.DataFrame(rows, columns=[*FACTORS, "seed", *MEASURES, "failure"]))


def _named(group: Any, what: str) -> dict[Any, Any]:
    if isinstance(group, Mapping | list | tuple) and not group:
        raise ValueError(f"{what} is empty; give at least one")
    if isinstance(group, Mapping):
        return dict(group)
    return dict(enumerate(group if isinstance(group, list | tuple) else [group]))


def own_copy(plant: Any) -> Any:
    """Each run gets its own copy of a plant that may have a state of its own."""
    import cloudpickle

    return plant if isinstance(plant, Diagram) else cloudpickle.loads(cloudpickle.dumps(plant))


def _run(job: tuple[Regulator, Any, Any, int], reference: ArrayLike, x0: Any) -> dict[str, Any]:
    controller, plant, scenario, seed = job
    try:
        own = own_copy(plant)
        scenario = scenario(np.random.default_rng([seed, 1])) if callable(scenario) else scenario
        run = closed_loop(own, controller, reference, x0=x0, scenario=scenario, seed=seed)
        return {measure: float(np.fmax.reduce(getattr(run, measure))) for measure in MEASURES}
    except Exception as error:
        return {"failure": f"{type(error).__name__}: {error}"}

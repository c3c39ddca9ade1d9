"""A plant whose equations are known, dressed as an identified model so that it can be controlled."""

from typing import Any

import numpy as np

from nncontrol.analysis.local import local
from nncontrol.arrays import Array
from nncontrol.blocks.equations import parameters_of, run_inside
from nncontrol.diagrams.batch import Batch
from nncontrol.diagrams.diagram import Diagram
from nncontrol.diagrams.estimation import StatePrior
from nncontrol.diagrams.sampling import sampled_for
from nncontrol.diagrams.simulation import Trajectory, free_run
from nncontrol.identification.model import Experience, Model
from nncontrol.identification.scaling import Scaling
from nncontrol.records.excitation import random_steps

SAMPLES = 4000
# The sensor noise that is assumed, as a share of each output's spread.
NOISE = 0.002


def with_ranges(model: Diagram, dt: float, low: Array, high: Array) -> Model:
    """The ranges of its states and outputs are those that random steps between the limits reach.

    A model that was identified without scaling, a grey box, is stepped across its own record's.
    """
    known = model.experience if isinstance(model, Model) else None
    plant = model.members[0] if isinstance(model, Model) else model
    if known:
        low, high = known.inputs
    if not np.isfinite([low, high]).all():
        raise ValueError("a plant given by its equations needs finite limits, to set its ranges")
    core, u, run, length = _explored(plant, dt, low, high)
    inward, outward = Scaling.of(u), Scaling.of(run.y)

    def step(x: Any, v: Any, p: Any) -> tuple[Any, Any]:
        following, output = run_inside(core, "", p, x, inward.outward(v))
        return following, outward.inward(output)

    covariance = np.diag(Scaling.of(run.x).spread ** 2)
    prior = StatePrior(
        run.x[:: SAMPLES // 8], covariance, 1e-8 * covariance, np.full(core.noutputs, NOISE**2)
    )
    member = Diagram(
        "known",
        step,
        inputs=core.ninputs,
        states=core.nstates,
        parameters=parameters_of(core, ""),
        x0=core.x0,
    )
    experience = known or Experience(
        np.array([low, high]),
        np.array([run.y.min(axis=0), run.y.max(axis=0)]),
        np.zeros((101, core.noutputs)),
        NOISE * outward.spread,
        None if length == SAMPLES else length,
    )
    names = model.inputs, model.outputs
    return Model(
        [member.replace(prior=prior)],
        (inward, outward),
        np.ones(core.ninputs, np.int64),
        dt,
        names,
        experience,
    )


def _explored(
    plant: Diagram, dt: float, low: Array, high: Array
) -> tuple[Diagram, Array, Trajectory, int]:
    """The sampled plant, random steps, its runs on them, and the length of one run.

    An unstable or integrating plant is seen in many short runs.
    """
    for length in (SAMPLES, 200, 40, 10):
        hold = (1, max(2, length // 25))
        steps = [
            random_steps(SAMPLES, (a, b), hold=hold, seed=i) if a < b else np.full(SAMPLES, a)
            for i, (a, b) in enumerate(zip(low, high, strict=True))
        ]
        u, starts = np.column_stack(steps), np.arange(0, SAMPLES, length)
        batch = Batch(u, u[:, :0], np.column_stack([starts, starts + length]), dt)
        with np.errstate(all="ignore"):
            core = sampled_for(plant, batch)
            run = free_run(core, u, core.x0, batch.spans, with_states=True)
            y = run.y.reshape(len(starts), length, -1)
            slowest = np.abs(np.linalg.eigvals(local(core, core.x0[None], u[:1]).A)).max(initial=0)
            forgets = length < SAMPLES or abs(slowest - 1) > 1 / SAMPLES
            if forgets and np.abs(y).max() < 1e12 and y.std() < 20 * y[:, : length // 4].std():
                return core, u, run, length
    raise ValueError(f"{plant.name!r} diverges within ten samples; shorten its sample time")

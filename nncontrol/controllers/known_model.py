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
from nncontrol.models.domain import Domain
from nncontrol.models.model import Model
from nncontrol.models.scaling import Scaling
from nncontrol.records.excitation import random_steps

# The rows of the made-up experiment, the longest steps that fit in a run, and the least number of
# the plant's time constants that one long run takes.
ROWS, STEPS_PER_RUN, TIME_CONSTANTS = 4000, 25, 60
# In samples. A pole that is slower counts as an integrator.
SLOWEST = 200_000
# The rows of a short run, tried in turn until one stays bounded. The first is stretched to the
# reference model's settling time, but no further than a rehearsal holds a set point.
SHORT_RUNS, LONGEST_STRETCH = (200, 40, 10), 7
# The sensor noise that is assumed, as a share of each output's spread.
NOISE = 0.002


def with_ranges(model: Diagram, dt: float, low: Array, high: Array, settling: int) -> Model:
    """Its states and outputs are scaled by what random steps between the limits make of them.

    `settling` is the reference model's, in samples.
    A model that was identified without scaling, a grey box, is stepped across its own record's.
    """
    known = model.domain if isinstance(model, Model) else None
    plant = model.members[0] if isinstance(model, Model) else model
    if known:
        low, high = known.inputs
    if not np.isfinite([low, high]).all():
        raise ValueError("a plant given by its equations needs finite limits, to set its ranges")
    core, u, run, length = _explored(plant, dt, low, high, settling)
    inward, outward = Scaling.of(u), Scaling.of(run.y)

    def step(x: Any, v: Any, p: Any) -> tuple[Any, Any]:
        following, output = run_inside(core, "", p, x, inward.outward(v))
        return following, outward.inward(output)

    covariance = np.diag(Scaling.of(run.x).spread ** 2)
    prior = StatePrior(
        run.x[:: ROWS // 8], covariance, 1e-8 * covariance, np.full(core.noutputs, NOISE**2)
    )
    member = Diagram(
        "known",
        step,
        inputs=core.ninputs,
        states=core.nstates,
        parameters=parameters_of(core, ""),
        x0=core.x0,
    )
    domain = known or Domain(
        np.array([low, high]),
        np.array([run.y.min(axis=0), run.y.max(axis=0)]),
        np.zeros((101, core.noutputs)),
        NOISE * outward.spread,
        length,
    )
    names = model.inputs, model.outputs
    return Model(
        [member.replace(prior=prior)],
        (inward, outward),
        model.delays if isinstance(model, Model) else np.ones(core.ninputs, np.int64),
        dt,
        names,
        domain,
        taps=model.taps if isinstance(model, Model) else None,
    ).replace(verdict=model.verdict if isinstance(model, Model) else None)


def _explored(
    plant: Diagram, dt: float, low: Array, high: Array, settling: int
) -> tuple[Diagram, Array, Trajectory, int | None]:
    """The sampled plant, rows of random steps and of its runs on them, and the length of one run.

    A plant that settles is seen in one run, on its own time scale. One that does not is seen in
    many short ones, on the time scale of the reference model.
    """
    for rows in (ROWS, *SHORT_RUNS):
        hold = (1, max(2, rows // STEPS_PER_RUN))
        steps = [
            random_steps(ROWS, (a, b), hold=hold, seed=i) if a < b else np.full(ROWS, a)
            for i, (a, b) in enumerate(zip(low, high, strict=True))
        ]
        u, starts = np.column_stack(steps), np.arange(0, ROWS, rows)
        with np.errstate(all="ignore"):
            core = sampled_for(plant, Batch(u, u[:, :0], np.add.outer(starts, [0, rows]), dt))
            poles = np.linalg.eigvals(local(core, core.x0[None], u[:1]).A)
            time_constant = 1 / abs(1 - np.abs(poles).max(initial=0))
            if rows == ROWS and not time_constant < SLOWEST:
                continue
            stretches = {
                ROWS: TIME_CONSTANTS * time_constant / ROWS,
                SHORT_RUNS[0]: min(settling / rows, LONGEST_STRETCH),
            }
            stride = max(1, round(stretches.get(rows, 1)))
            run = _runs(core, u.reshape(len(starts), rows, -1), stride)
            y = run.y.reshape(len(starts), rows, -1)
            if np.abs(y).max() < 1e12 and y.std() <= 20 * y[:, : rows // 4].std():
                return core, u, run, None if rows == ROWS else rows * stride
    raise ValueError(f"{plant.name!r} diverges within ten samples; shorten its sample time")


def _runs(core: Diagram, u: Array, stride: int) -> Trajectory:
    """From the initial state, for each run of `u`, with each row held for `stride` samples."""
    pieces = []
    for rows in u:
        x = core.x0
        # In pieces, so that memory does not grow with the stride.
        for piece in np.array_split(rows, min(stride, len(rows))):
            run = free_run(core, np.repeat(piece, stride, axis=0), x, with_states=True)
            pieces.append((run.y[::stride].copy(), run.x[::stride].copy(), x := run.final))
    return Trajectory(*map(np.vstack, zip(*pieces, strict=True)))

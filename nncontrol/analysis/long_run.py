"""What the analyses of a diagram's long run share."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from nncontrol.arrays import Array, check_size, count, positive, vector
from nncontrol.backends.native.loop import Loop, compiled
from nncontrol.diagrams.diagram import Diagram
from nncontrol.diagrams.structure import Structure
from nncontrol.diagrams.systems import Block, as_diagram
from nncontrol.records.channels import check_periods

MOST_STEPS = 10_000_000_000


def stepped(block: Block, u: ArrayLike, dt: float | None) -> tuple[Diagram, Array, float]:
    """The diagram in discrete time, by one step of RK4 if need be, its constant input and its step."""
    diagram = as_diagram(block)
    count(diagram.nstates, "the number of states")
    if diagram.is_continuous:
        diagram = diagram.discretize(positive(dt, "dt, the step for a continuous diagram,"), 1)
    elif dt is not None:
        check_periods(diagram.dt, positive(dt, "dt"), (repr(diagram.name), "the call"))
    return diagram, vector(u, diagram.ninputs, "u"), diagram.dt or 1.0


def check_steps(steps: float) -> None:
    check_size(steps, "steps", MOST_STEPS, "use a shorter duration, a longer dt or fewer starts")


@compiled
def _loop(structure: Structure) -> Loop:
    step = structure.step()
    fixed: dict[str, Any] = {"weights": step.stored, "u": step.u}
    return Loop(fixed=fixed, carried={"x": (step.x, step.following)})


def advanced(diagram: Diagram, starts: Array, u: Array, steps: int) -> Array:
    """Where each row of `starts` is after these steps under a constant input."""
    check_steps(len(starts) * steps)
    spans = np.tile([0, steps], (len(starts), 1))
    return _loop(diagram.structure)(spans, weights=diagram.weights.stored, u=u, x=starts)["x"]

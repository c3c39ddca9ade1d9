"""The free run of a discrete diagram."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from nncontrol.arrays import Array
from nncontrol.backends.native.loop import Loop, compiled
from nncontrol.diagrams.diagram import Diagram
from nncontrol.diagrams.structure import Structure

# Beyond any quantity in SI units, and early enough that squares do not overflow.
DIVERGED = 1e30


class DivergenceError(ValueError):
    """A run blew up. `sample` says where, and `run` holds what came before, if it is kept."""

    def __init__(self, message: str, sample: int = 0, run: Any = None) -> None:
        super().__init__(message)
        self.sample, self.run = sample, run


class Trajectory(NamedTuple):
    """Outputs and states with a row for each sample, and the state after each span."""

    y: Array
    x: Array
    final: Array


@compiled
def simulator(structure: Structure, with_states: bool) -> Loop:
    step = structure.step()
    return Loop(
        fixed={"weights": step.stored},
        read={"u": step.u},
        carried={"final": (step.x, step.following)},
        written={"y": step.y, "x": [step.x] * with_states},
    )


def free_run(
    diagram: Diagram, u: Array, x0: Array, spans: ArrayLike | None = None, with_states: bool = False
) -> Trajectory:
    """Simulate each span of the rows of `u` from its row of `x0`. Nothing is checked for NaN."""
    spans = [0, len(u)] if spans is None else spans
    run = simulator(diagram.structure, with_states)(
        spans, weights=diagram.weights.stored, u=u, final=x0
    )
    return Trajectory(run["y"], run["x"], run["final"])


@compiled
def _advancer(structure: Structure, outputs: int) -> Loop:
    step = structure.step()
    return Loop(
        fixed={"weights": step.stored},
        read={"u": step.u},
        carried={"x": (step.x, step.following)},
        written={"y": step.y[:outputs]},
        in_pieces=True,
    )


def advanced(
    diagram: Diagram, u: Array, x0: Array, span: ArrayLike, outputs: int
) -> tuple[Array, Array]:
    """The state after one span of the rows of `u`, and as many outputs as are worth keeping."""
    run = _advancer(diagram.structure, outputs)(span, weights=diagram.weights.stored, u=u, x=x0)
    return run["x"][0], run["y"]


def check_bounded(name: str, y: Array, limit: ArrayLike = DIVERGED) -> None:
    """Raise if any row of `y` is NaN or beyond the limit."""
    if not (within := np.abs(y) < limit).all():
        sample = int(np.argmin(within.all(axis=1)))
        what = (
            "is not a number"
            if np.isnan(y[sample]).any()
            else f"reaches {abs(y[sample]).max():.3g}"
        )
        raise DivergenceError(
            f"the run of {name!r} diverged: its output {what} at sample {sample}; "
            "check its stability, its initial state and the range of its input",
            sample,
        )

"""A diagram's values and slopes at given states and inputs."""

from typing import NamedTuple

from nncontrol.arrays import Array
from nncontrol.backends.native.loop import Loop, compiled
from nncontrol.diagrams.diagram import Diagram
from nncontrol.diagrams.structure import Structure
from nncontrol.graph.dual import jacobians


class Local(NamedTuple):
    """The next state (or its rate), the output and the four Jacobians, each with a row per point."""

    following: Array
    y: Array
    A: Array
    B: Array
    C: Array
    D: Array


@compiled
def _loop(structure: Structure) -> Loop:
    step = structure.step()
    slopes = [*jacobians(step.following, [step.x, step.u]), *jacobians(step.y, [step.x, step.u])]
    results = dict(zip(Local._fields, [step.following, step.y, *slopes], strict=True))
    return Loop(fixed={"weights": step.stored}, read={"x": step.x, "u": step.u}, written=results)


def local(diagram: Diagram, x: Array, u: Array) -> Local:
    """At each row of `x` and `u`."""
    n, inputs, m = diagram.nstates, diagram.ninputs, diagram.noutputs
    run = _loop(diagram.structure)([0, len(x)], weights=diagram.weights.stored, x=x, u=u)
    shapes = [(n,), (m,), (n, n), (n, inputs), (m, n), (m, inputs)]
    fields = zip(Local._fields, shapes, strict=True)
    return Local(*(run[name].reshape(len(x), *shape) for name, shape in fields))

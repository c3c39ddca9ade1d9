"""What the analyses of a diagram's long run share."""

from numpy.typing import ArrayLike

from nncontrol.arrays import Array, count, positive, vector
from nncontrol.diagrams.diagram import Diagram
from nncontrol.diagrams.systems import Block, as_diagram


def stepped(block: Block, u: ArrayLike, dt: float | None) -> tuple[Diagram, Array, float]:
    """The diagram in discrete time, by one step of RK4 if need be, its constant input and its step."""
    diagram = as_diagram(block)
    count(diagram.nstates, "the number of states")
    if diagram.is_continuous:
        diagram = diagram.discretize(positive(dt, "dt, the step for a continuous diagram,"), 1)
    return diagram, vector(u, diagram.ninputs, "u"), diagram.dt or 1.0

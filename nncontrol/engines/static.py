"""Static backpropagation."""

from dataclasses import dataclass

from nncontrol.diagrams.structure import Step, Structure
from nncontrol.engines.forward import ForwardEngine, Recursion
from nncontrol.graph.dual import jacobians
from nncontrol.graph.symbols import zeros


@dataclass(frozen=True)
class StaticBackprop(ForwardEngine):
    """Keeps dy/dw = D, and drops every path through a delay.

    The cheapest engine. It is exact when no trained weight reaches the output through a state, as
    with input tap lines and series-parallel models. Otherwise its gradient can point anywhere.
    """

    exact = False

    def recursion(self, structure: Structure, step: Step) -> Recursion:
        return Recursion(
            [], [], [], [*jacobians(step.y, step.trained), zeros(step.y.size, step.x.size)]
        )

    def reach(self) -> int:
        return 0

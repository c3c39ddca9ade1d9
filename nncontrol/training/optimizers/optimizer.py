"""What `train` asks of an optimizer."""

from abc import ABC, abstractmethod
from collections.abc import Callable

from nncontrol.arrays import Array
from nncontrol.training.objective import Objective

# How the reason for ending begins, when the weights have run away.
DIVERGED = "the run diverged"

Report = Callable[[Array, float], None]
"""Takes the point and the loss after an iteration. It raises when training should stop."""


class Optimizer(ABC):
    # Whether it works on the outputs' Jacobians, not on the gradient alone.
    needs_jacobians = False
    # Whether it compares values of the loss, which must then stay the same function.
    searches = False

    @property
    def online(self) -> bool:
        """Whether it updates the weights within a record."""
        return False

    @abstractmethod
    def minimize(self, objective: Objective, iterations: int, report: Report) -> str:
        """Report each iteration, and say why it ended if that was before the last."""

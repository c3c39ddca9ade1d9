"""What `design_controller` asks of a design."""

from abc import ABC, abstractmethod

import numpy as np

from nncontrol.controllers.controller import Controller
from nncontrol.controllers.task import Task


class Design(ABC):
    """A kind of controller, with its options."""

    @abstractmethod
    def build(self, task: Task) -> Controller: ...


def require_stable_inverse(task: Task, design: str) -> None:
    """Refuse a plant that a law which inverts the model would make ring or run away."""
    if task.moves != task.outputs:
        raise ValueError(
            f"{design} needs as many manipulated inputs as outputs; use the default design"
        )
    reach = np.abs(task.step_response(task.core.nstates + 1)).max(axis=(0, 3))
    if (reach[0] < 1e-9 * reach.max(axis=0)).any():
        raise ValueError(
            f"{design} inverts the model, whose equations hold a dead time; use the default design, "
            "or a model from nc.identify, which keeps its dead time apart"
        )
    if abs(zero := task.worst_zero) > 0.9:
        shown = f"{zero.real:.3g}" if abs(zero.imag) < 1e-9 else f"{zero:.3g}"
        raise ValueError(
            f"{design} inverts the model, whose zero at {shown} would make the input ring or run "
            "away; use the default design or nc.Predictive()"
        )

"""What `design_controller` asks of a design."""

import numpy as np

from nncontrol.arrays import check_kind
from nncontrol.controllers.controller import Controller
from nncontrol.controllers.law import ControlLaw
from nncontrol.controllers.supervisor import Supervisor
from nncontrol.controllers.task import ControlProblem
from nncontrol.controllers.tuning import Rehearsals


class Design:
    """A kind of controller, with its options. Subclass it and write `law`."""

    @property
    def name(self) -> str:
        """What its controllers are called."""
        return type(self).__name__

    def law(self, problem: ControlProblem, /) -> ControlLaw:
        """The control law for this problem, in its scaled units."""
        raise TypeError(f"the design {self.name} has no law; subclass nc.Design and write law()")

    def build(self, task: ControlProblem) -> Controller:
        """The law among the limits and the reading checks, with its `tuned` weights tuned."""
        law = self.law(task)
        check_kind(law, ControlLaw, f"the result of {self.name}.law", "an nc.ControlLaw(diagram)")
        controller = Supervisor(task, law).controller(self.name)
        if law.tuned:
            _check_tuned(law)
            controller.diagram = Rehearsals(task).tuned(controller.diagram, law.tuned)
        return controller


def _check_tuned(law: ControlLaw) -> None:
    """The search is over logarithms."""
    weights = law.diagram.weights
    for name, (low, high) in law.tuned.items():
        if name not in list(weights):
            raise ValueError(f"tuned names {name!r}, but the law's weights are {list(weights)}")
        if weights[name].ndim or not 0 < low <= weights[name].item() <= high:
            raise ValueError(
                f"a tuned weight is one number within positive bounds, but {name} is "
                f"{weights[name].tolist()} with the bounds {(low, high)}"
            )


def require_stable_inverse(task: ControlProblem, design: str) -> None:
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

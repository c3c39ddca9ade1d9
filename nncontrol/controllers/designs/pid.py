"""PID control with anti-windup: the baseline."""

from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np

from nncontrol.controllers.controller import Controller
from nncontrol.controllers.designs.design import Design
from nncontrol.controllers.law import Decision, Law, Memory, Now, Rest
from nncontrol.controllers.supervisor import Supervisor
from nncontrol.controllers.task import ControlProblem
from nncontrol.controllers.tuning import Rehearsals

BOUNDS = {
    "loop_gain": (1e-3, 1e4),
    "integral": (1e-5, 1e3),
    "derivative": (1e-3, 1e3),
    "smoothing": (0.02, 1.0),
    "anticipation": (1e-3, 1.0),
}


@dataclass(frozen=True)
class PID(Design):
    """One PID law for all outputs behind a static decoupler, tuned on perturbed copies of the model.

    It acts on the distance from the reference model. It is in velocity form, so it cannot wind
    up, and its derivative is filtered.
    """

    def build(self, task: ControlProblem) -> Controller:
        controller = Supervisor(task, _PIDLaw(task).block()).controller("PID")
        diagram, rehearsals = controller.diagram, Rehearsals(task)
        # The decoupler inverts the step response: early for an unstable plant, and late enough to be
        # past an inverse response. Which suits is found by trying.
        responses = np.median(task.step_response(2 * task.settling + 10), axis=0)
        decouplers = [np.linalg.pinv(responses[k], 1e-3) for k in (0, len(responses) // 4, -1)]
        names = "decoupler", "loop_gain", "integral", "derivative"
        grid = product(decouplers, (0.1, 0.5, 2, 10), (0.01, 0.1, 1), (0.1, 3))
        starts = (diagram.with_weights(dict(zip(names, values, strict=True))) for values in grid)
        controller.diagram = rehearsals.tuned(min(starts, key=rehearsals.cost), BOUNDS)
        return controller


class _PIDLaw(Law):
    def __init__(self, task: ControlProblem) -> None:
        super().__init__(task)
        self.parameters = dict.fromkeys(BOUNDS, 0.3) | {
            "decoupler": np.zeros((task.moves, task.outputs))
        }

    def at_rest(self, rest: Rest, p: Any) -> Memory:
        return {"error": 0 * rest.y, "slope": 0 * rest.y}

    def decide(self, memory: Memory, now: Now, p: Any) -> Decision:
        error = np.where(
            now.seen, now.target + p.anticipation * (now.goal - now.target) - now.y, memory["error"]
        )
        change = error - memory["error"]
        slope = memory["slope"] + p.smoothing * (change - memory["slope"])
        push = change + p.integral * now.seen * error + p.derivative * (slope - memory["slope"])
        return Decision(
            now.u + p.loop_gain * (p.decoupler @ push), {"error": error, "slope": slope}
        )

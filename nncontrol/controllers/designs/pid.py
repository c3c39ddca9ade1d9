"""PID control with anti-windup: the baseline."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from nncontrol.controllers.controller import Controller
from nncontrol.controllers.designs.design import Design
from nncontrol.controllers.law import Decision, Law, Memory, Now, Rest
from nncontrol.controllers.shell import Shell
from nncontrol.controllers.task import Task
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

    def build(self, task: Task) -> Controller:
        shell, rehearsals = Shell(_PIDLaw(task)), Rehearsals(task)
        diagram = shell.diagram("PID")
        grid = [(gain, integral) for gain in (0.1, 0.5, 2, 10) for integral in (0.01, 0.1, 1)]
        starts = (
            diagram.with_weights({"loop_gain": gain, "integral": integral, "derivative": lead})
            for gain, integral in grid
            for lead in (0.1, 3)
        )
        tuned = rehearsals.tuned(min(starts, key=rehearsals.cost), BOUNDS)
        return Controller(tuned, shell.layout, task, False, [])


class _PIDLaw(Law):
    def __init__(self, task: Task) -> None:
        super().__init__(task)
        # Late enough to be past an inverse response, and for an unstable plant early enough.
        samples = 10 if task.model.experience.span else 2 * task.reference.settling + 10
        response = np.median(task.step_response(samples)[:, -1], axis=0)
        self.parameters = dict.fromkeys(BOUNDS, 0.3) | {"decoupler": np.linalg.pinv(response, 1e-3)}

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

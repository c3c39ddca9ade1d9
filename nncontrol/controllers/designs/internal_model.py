"""Internal model control (Hunt and Sbarbaro)."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from nncontrol.controllers.designs.adaptive import Ahead
from nncontrol.controllers.designs.design import Design, require_stable_inverse
from nncontrol.controllers.identifier import TUNING, Belief, Identifier
from nncontrol.controllers.law import ControlLaw, Decision, Law, Memory, Now, Rest
from nncontrol.controllers.task import ControlProblem
from nncontrol.graph.dual import linearised
from nncontrol.models.dead_time import delay_line

NEWTON_STEPS, LONGEST_STEP = 4, 0.7


@dataclass(frozen=True)
class InternalModel(Design):
    """Runs the model beside the plant, and inverts it for the target less the filtered mismatch.

    The inverse is found by Newton's method on the model, so it leaves no offset. The filter is
    tuned on perturbed copies of the model. The plant and its inverse must both be stable.
    """

    name = "internal model"

    def law(self, task: ControlProblem) -> ControlLaw:
        require_stable_inverse(task, "internal model control")
        if (radius := np.abs(task.poles).max(initial=0)) >= 1:
            raise ValueError(
                f"internal model control needs a stable plant, but the model has a pole of size "
                f"{radius:.3g} within its range; use the default design"
            )
        return _InternalModelLaw(task).block()._replace(tuned={"bandwidth": (1e-3, 1)})


class _InternalModelLaw(Law):
    def __init__(self, task: ControlProblem) -> None:
        super().__init__(task)
        self.model = Identifier(task)
        floor = 0.03 * np.median(np.abs(task.step_response(1)).max(axis=(1, 2, 3)))
        self.parameters = self.model.parameters | TUNING | {"bandwidth": 0.2, "floor": floor}

    def at_rest(self, rest: Rest, p: Any) -> Memory:
        start = self.model.at_rest(rest, p)
        x, load, mismatch, *_ = self.model.belief(start["estimate"], 0)
        return {"x": x, "load": load, "mismatch": mismatch, "line": start["line"]}

    def decide(self, memory: Memory, now: Now, p: Any) -> Decision:
        task, model = self.task, self.model
        line, late = delay_line(memory["line"], task.merged(now.u, memory["measured"]), task.lags)
        belief = Belief(memory["x"], memory["load"], 0, np.zeros(model.weight_count), 0)
        x = model.advance(belief, belief.x, late, p)
        surprise = now.y - model.output(belief, x, late, p) - memory["mismatch"]
        mismatch = memory["mismatch"] + p.bandwidth * now.seen * surprise
        ahead = Ahead(model, belief._replace(x=x, bias=mismatch), line, now, p)
        wanted, u = now.goal + task.reference.C @ task.transient_ahead(now.transient), now.u
        for _ in range(NEWTON_STEPS):
            y, slopes = linearised(lambda v: ahead.step(ahead.state, v)[1], u)
            # The floor keeps the step finite where the input's effect vanishes.
            curvature = slopes.T @ slopes + p.floor**2 * np.eye(task.moves)
            step = np.linalg.solve(curvature, (wanted - y) @ slopes)
            u = np.clip(u + np.clip(step, -LONGEST_STEP, LONGEST_STEP), now.lowest, now.highest)
        return Decision(u, {"x": x, "load": memory["load"], "mismatch": mismatch, "line": line})

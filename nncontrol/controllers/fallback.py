"""The input of a loop that has no reading to go by."""

from typing import Any

import numpy as np

from nncontrol.controllers.law import Memory, Rest
from nncontrol.controllers.readings import Verdict
from nncontrol.controllers.task import ControlProblem

# An output within this share of its span, noise aside, is at its set point.
SETTLED = 0.05
# A mean over this share of the settling time is smooth, and as recent as the loop's own memory.
AVERAGED = 0.25


class Fallback:
    """The user's safe input, or else the last healthy one: the input that held the set point.

    The very last input would not do, since in the middle of a step it may be full power. So the
    memory has, in scaled units:
        offset: The mean by which each input exceeded the model's steady one, while its output was
            at the set point and it was not at a limit.
        healthy_input: The steady input for the set point, plus that, at the last live reading.
    """

    def __init__(self, task: ControlProblem) -> None:
        self.task, self.moved = task, task.scaling(task.manipulated)
        self.band = SETTLED * np.ptp(task.output_range, axis=0) + 3 * task.noise
        self.rate = 1 / (1 + AVERAGED * task.settling)

    def at_rest(self, rest: Rest) -> Memory:
        offset = np.where(self.task.is_at_limit(rest.u), 0, rest.u - rest.balance)
        return {"offset": offset, "healthy_input": rest.u}

    def updated(self, memory: Memory, verdict: Verdict, u: Any, goal: Any, steady: Any) -> Memory:
        """`u` is the last input, and `steady` the one that holds the model at `goal`."""
        loops = self.task.loops
        settled = verdict.informative & (abs(goal - verdict.reading) < self.band)
        rate = np.where(settled[loops] & ~self.task.is_at_limit(u), self.rate, 0)
        offset = memory["offset"] + rate * (u - steady - memory["offset"])
        healthy = np.where(verdict.live[loops], steady + offset, memory["healthy_input"])
        return {"offset": offset, "healthy_input": healthy}

    def input(self, memory: Memory, verdict: Verdict, steady: Any, applied: Any, known: Any) -> Any:
        """In the user's units, as `applied` is. That is kept, if `known`, until there is a reading."""
        first = np.where(known, applied, _or(self.task.first_input, self.moved.outward(steady)))
        last = self.moved.outward(memory["healthy_input"])
        return _or(self.task.safe_input, np.where(verdict.unheard[self.task.loops], first, last))


def _or(given: Any, otherwise: Any) -> Any:
    return np.where(np.isnan(given), otherwise, np.nan_to_num(given))

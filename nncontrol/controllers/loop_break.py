"""Notices an output that does not answer an input at its limit, and rests that input."""

from typing import Any

import numpy as np

from nncontrol.controllers.law import Memory, Now
from nncontrol.controllers.sensors import Screened
from nncontrol.controllers.task import Task

# An input that moves by this share of its range has to show in the output.
STRAIN = 0.2
# An output that was this share of its range ahead of its own recent mean cannot have come to rest.
TREND = 0.05
# The pause before the loop is tried again grows by this factor each time.
BACKING_OFF = 4


class LoopBreak:
    """Knows from the model how soon each output has to answer. It cannot know why one does not:
    an end stop or a drive that is switched off looks the same, and so it keeps trying."""

    def __init__(self, task: Task) -> None:
        self.size, room = np.ptp(task.output_range, axis=0), np.ptp(task.usable_range, axis=0)
        typical, outputs = np.median(task.step_responses, axis=0), np.arange(task.outputs)
        reach = np.abs(typical) @ room
        self.delay = (reach >= np.minimum(0.4 * self.size, 0.8 * reach.max(axis=0))).argmax(axis=0)
        # Where most rest points lie on a flat stretch, no effect is expected.
        self.effect = typical[self.delay, outputs] / (reach[self.delay, outputs, None] + 1e-300)
        self.patience = 2 * self.delay + task.lags.max() + 10
        limits = task.scaling(task.manipulated).inward(np.array(task.limits))
        self.ends = np.clip(task.usable_range + 2 * room * [[-1], [1]], *limits)

    def at_rest(self, u: Any, y: Any) -> Memory:
        """The drive and the trend stay as they were at each output's last new reading."""
        counts = dict.fromkeys(("trend", "unanswered", "pause"), 0 * y)
        return {"drive": self.effect @ u, "recent": y} | counts

    def stuck(self, memory: Memory) -> Any:
        return memory["unanswered"] > self.patience

    def updated(self, memory: Memory, screened: Screened, now: Now, balance: Any) -> Memory:
        """`balance` is the input that holds the model at the goal."""
        fresh, step = screened.fresh, screened.memory["jitter"]
        at_limit = (now.u <= self.ends[0] + 1e-6) | (now.u >= self.ends[1] - 1e-6)
        drive = self.effect @ now.u
        strained = abs(self.effect @ (at_limit * (now.u - balance))) > STRAIN / 2
        pushed = abs(drive - memory["drive"]) > STRAIN
        halted = abs(memory["trend"]) > np.maximum(TREND * self.size, 3 * step)
        should_move = (pushed | halted) & (abs(now.goal - now.y) > step)
        stuck = self.stuck(memory)
        counts = stuck | strained & (should_move | ~screened.seen)

        pause = np.maximum(memory["pause"], BACKING_OFF * self.patience)
        paused_enough = memory["unanswered"] > self.patience + pause
        new_goal = (now.goal != memory["goal"]) & (memory["unanswered"] > 2 * self.patience)
        pause = np.where(paused_enough, BACKING_OFF * pause, memory["pause"])
        return {
            "drive": np.where(fresh, drive, memory["drive"]),
            "trend": np.where(fresh, now.y - memory["recent"], memory["trend"]),
            "recent": memory["recent"] + (now.y - memory["recent"]) / (self.delay + 1),
            "unanswered": np.where(
                fresh | paused_enough | new_goal, 0, memory["unanswered"] + counts
            ),
            "pause": np.where(fresh, 0, pause),
        }

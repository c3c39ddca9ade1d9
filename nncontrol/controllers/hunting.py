"""Notices a loop that oscillates by itself, because the plant is not the model, and calms it."""

from typing import Any

import numpy as np

from nncontrol.controllers.law import Memory, Now
from nncontrol.controllers.task import ControlProblem

# The loop hunts when an input turns this often in a row, each time by this share of its range.
TURNS, SWING = 5, 0.06
# Each time the calm grows by this factor, up to the limit.
GROWTH, CALMEST = 3.0, 729.0
# While the loop is sluggish it fades, by a factor of e over this share of the longest swing. If it
# faded with time alone, the oscillation would come back.
FADING = 0.25


class Hunting:
    """Its "calm" multiplies the caution of the law and of the identifier."""

    def __init__(self, task: ControlProblem) -> None:
        self.usable_range = task.usable_range
        self.rates = task.rates / task.scaling(task.manipulated).spread
        self.swing = SWING * np.ptp(task.usable_range, axis=0)
        # Slower swings are taken for the answer to a load that comes and goes.
        self.longest = 2 * task.settling + 3 * task.dead_time + 20

    def at_rest(self, u: Any) -> Memory:
        counts = dict.fromkeys(("turns", "since_turn", "surprised"), 0 * u)
        return {"calm": 1.0, "last": u, "extreme": u, "heading": 0 * u + 1} | counts

    def updated(self, memory: Memory, now: Now, surprised: Any, p: Any) -> Memory:
        """Only turns count that no set point asked for, and between which the model was `surprised`."""
        onward = memory["heading"] * (now.u - memory["extreme"])
        # Large errors under a quiet input come from outside, and call for more action, not less.
        sluggish = surprised & ~now.stirred & np.all(memory["since_turn"] > self.longest / 4)
        turned, surprised = onward < -self.swing, memory["surprised"] | surprised
        # An actuator that works in stages swings by itself.
        staged = abs(now.slip) > self.swing / 2
        excused = now.stirred | staged | (memory["since_turn"] > self.longest)
        turns = np.where(excused, 0, memory["turns"] + (turned & surprised))
        # An oscillation of the loop's own grows until it meets a limit, unlike one forced by a load.
        (low, high), slack = self.usable_range, 1e-6
        ramping = now.u - memory["last"]
        ramping = (ramping <= self.rates[0] + slack) | (ramping >= self.rates[1] - slack)
        limited = (now.u <= low + slack) | (now.u >= high - slack) | ramping
        hunts = np.any((turns >= TURNS) & limited)
        calm = np.maximum(memory["calm"] / (1 + sluggish / (FADING * self.longest)), 1)
        return {
            "calm": np.where(hunts, np.minimum(GROWTH * calm, p.calmest), calm),
            "last": now.u,
            "extreme": np.where(turned | (onward > 0), now.u, memory["extreme"]),
            "heading": np.where(turned, -memory["heading"], memory["heading"]),
            "turns": np.where(hunts, TURNS // 2, turns),
            "since_turn": np.where(turned, 0, memory["since_turn"] + 1),
            "surprised": surprised & ~turned,
        }

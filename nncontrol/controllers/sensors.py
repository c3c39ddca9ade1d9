"""Which readings can be believed."""

from typing import Any, NamedTuple

import numpy as np

from nncontrol.arrays import Array
from nncontrol.controllers.law import Memory
from nncontrol.controllers.task import Task

# Distances are in ranges of the training data. A reading is well inside, usual, credible and
# possible within these of the range's middle.
INNER, USUAL, CREDIBLE, FARTHEST = 0.4, 0.75, 1.5, 10.0
# The bounds on the gate, the largest jump that is believed at once. Each refusal widens it.
GATES, WIDENING = (0.3, 2.0), 0.02
# A move this small is the end of a settling, and not a sensor's noise or resolution.
LEAST_JITTER = 1e-4


def is_near(signal: Any, span: Array, ranges: float = FARTHEST) -> Any:
    return abs(signal - span.mean(axis=0)) <= ranges * np.maximum(np.ptp(span, axis=0), 1)


class Screened(NamedTuple):
    """Which readings are good and which of those new, whether one is so far from the last that the
    past is void, and the new memory, whose "good" is the last good reading of each output."""

    seen: Any
    fresh: Any
    leapt: Any
    memory: Memory


class Sensors:
    """Knows from the model how fast each output can move."""

    def __init__(self, task: Task) -> None:
        self.span, self.size = task.output_range, np.ptp(task.output_range, axis=0)
        self.zero = task.model.scalings[1].inward(0.0)
        responses, room = task.step_responses, np.ptp(task.usable_range, axis=0)
        bends = np.abs(np.diff(responses, 2, axis=1, prepend=0 * responses[:, :2])).sum(axis=1)
        fastest = (bends @ room).max(axis=0) / 2
        self.gate = np.clip(1.5 * fastest + 10 * task.noise, *np.outer(GATES, self.size))

    def at_rest(self, y: Any) -> Memory:
        counts = dict.fromkeys(("refused", "repeats", "liveliness", "jitter"), 0 * y)
        return {"good": y, "raw": y + 3 * FARTHEST * self.size} | counts

    def screened(self, memory: Memory, y: Any, stuck: Any) -> Screened:
        """A reading is bad if it is absurd, has jumped and is not confirmed, or has frozen."""
        usual, credible, possible = (is_near(y, self.span, x) for x in (USUAL, CREDIBLE, FARTHEST))
        move, change = abs(y - memory["good"]), abs(y - memory["raw"])
        first = ~is_near(memory["raw"], self.span)
        repeated, jumped = change == 0, (move >= self.gate) & ~first
        confirmed = usual & (change < self.gate)
        within_gate = move < self.gate + WIDENING * self.size * memory["refused"]

        # A dead sensor gives 0 or an error code over and over, but a coarse one repeats itself too.
        noisy = (memory["liveliness"] > 0.97) & (memory["jitter"] > LEAST_JITTER)
        dead = jumped & (noisy | ~credible | (abs(y - self.zero) < 1e-6))
        # So does a noisy one at the end of its scale, and the loop must go on pulling it back.
        pegged = ~is_near(y, self.span, INNER) & (abs(y - memory["goal"]) > 0.05 * self.size)
        frozen = repeated & (dead | stuck | noisy & ~pegged & (memory["repeats"] > 0))
        seen = possible & (first | within_gate | confirmed) & ~frozen

        # The record of the sensor's habits is brought up to date only when it changes.
        fresh = seen & (first | (move > 0))
        liveliness = np.where(memory["repeats"] == 0, 0.9 * memory["liveliness"] + 0.1, 0)
        jitter = 0.7 * memory["jitter"] + 0.3 * np.where(first, 0, move)
        remembered = {
            "good": np.where(seen, y, memory["good"]),
            "raw": np.where(possible, y, memory["raw"]),
            "refused": np.where(seen, 0, memory["refused"] + 1),
            "repeats": np.where(possible & ~repeated, 0, memory["repeats"] + repeated),
            "liveliness": np.where(fresh, liveliness, memory["liveliness"]),
            "jitter": np.where(fresh, jitter, memory["jitter"]),
        }
        return Screened(seen, fresh, np.any(seen & jumped & (move > self.size)), remembered)

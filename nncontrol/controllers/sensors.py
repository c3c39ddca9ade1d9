"""Which readings can be believed, and whether a sensor has stopped answering the input."""

from typing import Any, NamedTuple

import numpy as np

from nncontrol.arrays import Array
from nncontrol.controllers.law import Memory
from nncontrol.controllers.task import Task

# Distances are in ranges of the training data. A reading is usual, and possible, within these of
# the range's middle.
USUAL, FARTHEST = 0.75, 10.0
# The bounds on the gate, the largest jump that is believed at once. Each refusal widens it.
GATES, WIDENING = (0.3, 2.0), 0.02
# A move this small is the end of a settling, and not a sensor's noise or resolution.
LEAST_JITTER = 1e-4
# How far from its balance an input has to be, as a share of its range, for the output to have to move.
STRAIN = 0.3


def is_near(signal: Any, span: Array, ranges: float = FARTHEST) -> Any:
    return abs(signal - span.mean(axis=0)) <= ranges * np.maximum(np.ptp(span, axis=0), 1)


class Screened(NamedTuple):
    """Which readings are good, whether one is so far from the last that the past is void, and
    the new memory, whose "good" is the last good reading of each output."""

    seen: Any
    leapt: Any
    memory: Memory


class Sensors:
    """Knows from the model how fast each output can move, and how soon it has to."""

    def __init__(self, task: Task) -> None:
        self.task, self.size = task, np.ptp(task.output_range, axis=0)
        responses, room = task.step_response(1000), np.ptp(task.usable_range, axis=0)
        bends = np.abs(np.diff(responses, 2, axis=1, prepend=0 * responses[:, :2])).sum(axis=1)
        fastest = (bends @ room).max(axis=0) / 2
        self.gate = np.clip(1.5 * fastest + 10 * task.noise, *np.outer(GATES, self.size))

        typical = np.median(responses, axis=0)
        reach = np.abs(typical) @ room
        answered = (reach >= np.minimum(0.4 * self.size, 0.8 * reach.max(axis=0))).argmax(axis=0)
        outputs = np.arange(task.outputs)
        self.effect = typical[answered, outputs] / reach[answered, outputs, None]
        self.patience = 2 * answered + task.lags.max() + 10

    def at_rest(self, y: Any) -> Memory:
        counts = dict.fromkeys(("refused", "repeats", "liveliness", "unanswered"), 0 * y)
        return {"good": y, "raw": y + 3 * FARTHEST * self.size, "jitter": 0 * y + 1} | counts

    def screened(self, memory: Memory, y: Any) -> Screened:
        """A reading is bad if it is absurd, has jumped and is not confirmed, or has frozen."""
        possible, usual = (is_near(y, self.task.output_range, far) for far in (FARTHEST, USUAL))
        move, change = abs(y - memory["good"]), abs(y - memory["raw"])
        repeated, jumped = change == 0, move >= self.gate
        confirmed = usual & (change < self.gate)
        within_gate = move < self.gate + WIDENING * self.size * memory["refused"]

        # A dead sensor gives one value, such as 0, over and over. So may a coarse or a perfect one.
        noisy = (memory["liveliness"] > 0.97) & (memory["jitter"] > LEAST_JITTER)
        suspect = noisy & (jumped | (memory["repeats"] > 0)) | jumped & ~usual
        frozen = repeated & (suspect | (memory["unanswered"] > self.patience))
        seen = possible & (within_gate | confirmed) & ~frozen

        # The record of the sensor's habits is brought up to date only when it changes.
        fresh = seen & ~repeated
        liveliness = np.where(memory["repeats"] == 0, 0.9 * memory["liveliness"] + 0.1, 0)
        jitter = 0.7 * memory["jitter"] + 0.3 * move
        return Screened(
            seen,
            np.any(seen & jumped & (move > self.size)),
            {
                "good": np.where(seen, y, memory["good"]),
                "raw": np.where(possible, y, memory["raw"]),
                "refused": np.where(seen, 0, memory["refused"] + 1),
                "repeats": np.where(possible & ~repeated, 0, memory["repeats"] + repeated),
                "liveliness": np.where(fresh, liveliness, memory["liveliness"]),
                "jitter": np.where(fresh & (move > 0), jitter, memory["jitter"]),
                "unanswered": np.where(fresh, 0, memory["unanswered"]),
            },
        )

    def watched(self, screened: Screened, u: Any, balances: Any) -> tuple[Any, Memory]:
        """Whether the loop is broken, and the new memory.

        `balances` are the inputs that would hold the model at the readings and at the goal. The
        loop is broken when an output has long given no new reading, while the input was far from
        the first and either at a limit or, without a good reading, far from the second too.
        """
        memory, (low, high) = screened.memory, self.task.usable_range
        at_limit = np.any((u <= low + 1e-6) | (u >= high - 1e-6))
        should_move, astray = (
            abs(self.effect @ (np.clip(u, low, high) - b)) > STRAIN for b in balances
        )
        moving = memory["jitter"] > LEAST_JITTER
        strained = should_move & np.where(screened.seen, at_limit & moving, at_limit | astray)
        unanswered = memory["unanswered"] + strained
        return np.any(unanswered > self.patience), memory | {"unanswered": unanswered}

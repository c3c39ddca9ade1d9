"""Which measurements can be believed."""

from typing import Any

import numpy as np

from nncontrol.controllers.law import Memory

# In ranges of the training data: how far from its middle a reading can be, and how far it can jump.
FARTHEST, LONGEST_JUMP = 10.0, 1.0
# A jump that persists is real. Each refused sample widens the gate by this many ranges.
WIDENING = 0.02
REPEATS = 2


def at_rest(y: Any) -> Memory:
    return {"good": y, "refused": 0 * y, "repeats": 0 * y, "liveliness": 0 * y, "jitter": 0 * y}


def screened(memory: Memory, y: Any, span: Any) -> tuple[Any, Memory]:
    """Which readings are good, and the new memory, whose "good" is the last good one of each.

    A reading is bad if it is not a number, lies absurdly far off, or has frozen: it repeats
    exactly, from a sensor that until then had changed at every sample.
    """
    low, high = span
    move = abs(y - memory["good"])
    gate = (high - low) * (LONGEST_JUMP + WIDENING * memory["refused"])
    plausible = (abs(y - (low + high) / 2) < FARTHEST * (high - low)) & (move < gate)
    repeats = np.where(move == 0, memory["repeats"] + 1, np.where(plausible, 0, memory["repeats"]))
    frozen = (repeats >= REPEATS) & (memory["liveliness"] > 0.97) & (memory["jitter"] > 1e-4)
    # The record of the sensor's habits is brought up to date only when it changes.
    changed = plausible & (move > 0)
    steady = memory["repeats"] == 0
    return plausible & ~frozen, {
        "good": np.where(plausible, y, memory["good"]),
        "refused": np.where(plausible, 0, memory["refused"] + 1),
        "repeats": repeats,
        "liveliness": np.where(
            changed, np.where(steady, 0.9 * memory["liveliness"] + 0.1, 0), memory["liveliness"]
        ),
        "jitter": np.where(changed, 0.7 * memory["jitter"] + 0.3 * move, memory["jitter"]),
    }

"""The reading checks that need no model: the first three rules of readings.py, and a timeout.

Nothing says which input belongs to which sensor, so one dead sensor opens all the loops.
"""

from typing import Any

import numpy as np

from nncontrol.blocks.equations import Equations
from nncontrol.controllers.fallback import SETTLED
from nncontrol.controllers.law import Memory, Rest
from nncontrol.controllers.reading_checks import FARTHEST
from nncontrol.controllers.readings import END_OF_SCALE, is_noisy, noise_habits
from nncontrol.controllers.specification import Unmodelled
from nncontrol.controllers.wild_samples import CONFIRMATIONS, LARGEST, Believed

# Differences below this share of a sensor's range are rounding, not noise.
ROUNDING = 1e-6


class ModelFreeChecks:
    """Beside what `Believed` holds, and the noise of each sensor, the memory has:

    unanswered: For how many samples a noisy sensor has stood still in mid-range.
    lowest, highest: The extremes of each output and its goal, which show the span in use.
    healthy_input: The mean input while all outputs were at their set points, within the limits.
    blind: Whether a sensor was dead at the last sample.
    """

    def __init__(self, task: Unmodelled) -> None:
        self.task, self.moved, self.sensed = task, task.scaling(task.manipulated), task.scalings[1]
        scale = self.sensed.inward(np.array(task.sensor_range))
        low, high = np.where(np.isfinite(scale).all(axis=0), scale, 0)
        self.mid_range = low + END_OF_SCALE * (high - low), high - END_OF_SCALE * (high - low)

    def block(self, inputs: dict[str, Any], learning: bool) -> Equations:
        task, m = self.task, self.task.outputs
        nothing = np.zeros(m + len(task.measured))
        x0: dict[str, Any] = Believed.at(nothing, nothing)._asdict()
        x0 |= dict.fromkeys(("learning", "stepped", "informed", "start_given", "blind"), 0.0)
        x0 |= dict.fromkeys(("unanswered", "turning"), np.zeros(m))
        x0 |= dict.fromkeys(("resolution", "lowest"), np.full(m, LARGEST))
        x0 |= {"highest": np.full(m, -LARGEST), "learning": float(learning)}
        x0["start"], x0["healthy_input"] = task.start(None, None)
        states = {name: np.shape(value) for name, value in x0.items()}
        return Equations("reading checks", self._step, inputs=inputs, states=states, x0=x0)

    def _step(self, state: Any, given: Any, p: Any) -> tuple[Memory, Memory]:
        task, m = self.task, self.task.outputs
        start_u, start_y = np.split(state.start, [task.moves])
        first = np.where(start_u < LARGEST, self.moved.outward(start_u), task.first_input)
        commanded = np.where(state.stepped, given.commanded, first)
        told = self._is_possible(given.applied)
        last = np.where(told, given.applied, commanded)
        u = self.moved.inward(last)

        believed, own = self._checked(state, given)
        y, measured = np.split(believed.reading, [m])
        missed = np.maximum(believed.missed[:m], own["unanswered"])
        heard = ~np.any(believed.unheard)
        blind = np.any(missed > task.timeout) | ~heard
        complete = np.all(believed.missed == 0) & np.all(missed <= CONFIRMATIONS) & given.r_valid
        live = np.all(missed == 0) & heard
        healthy = np.where(state.informed, state.healthy_input, u)
        own |= self._healthy(state | {"healthy_input": healthy}, y, given.goal, last, live)

        resting = np.where(heard, self.moved.outward(healthy), last)
        first_y = np.where(~state.informed & (start_y < LARGEST), start_y, y)
        known = np.all(told | (start_u < LARGEST)) | state.stepped
        rest = Rest(np.zeros(0), u, u, first_y, measured, known)
        own |= believed._asdict() | {
            "stepped": 1,
            "start_given": 0,
            "informed": heard,
            "blind": blind,
        }
        return state | own, {
            "reading": np.where(blind, given.ym, y),
            "seen": (missed == 0) | blind,
            "last_u": u,
            "slip": (last - commanded) / self.moved.spread,
            "disturbance": measured,
            "learning": state.learning * (complete & live),
            "restart": state.blind | ~state.informed,
            "operating_point": Rest.layout(task).pack(rest._asdict()),
            "starting": ~state.informed,
            "first_y": first_y,
            "held": last,
            "ramped": np.ones(task.moves),
            "imposed": np.where(np.isnan(task.safe_input), resting, task.first_input),
            "is_imposed": blind * np.ones(task.moves),
            "complete": complete,
        }

    def _is_possible(self, applied: Any) -> Any:
        low, high = self.task.limits
        reach = FARTHEST * (high - low)
        is_near = (low - reach <= applied) & (applied <= high + reach)
        return is_near & (abs(self.moved.inward(applied)) < LARGEST)

    def _checked(self, state: Any, given: Any) -> tuple[Believed, Memory]:
        task, m, (low, high) = self.task, self.task.outputs, self.task.sensor_range
        y = self.sensed.inward(np.where((low <= given.y) & (given.y <= high), given.y, np.inf))
        values = np.concatenate([y, given.measured])
        gates = np.append(
            task.sensor_rate / self.sensed.spread, np.full(len(task.measured), np.inf)
        )
        # The output that `reset` was given counts as a reading.
        start = np.append(state.start[task.moves :], np.full(len(task.measured), LARGEST))
        is_given, fresh = state.start_given & (start < LARGEST), Believed.at(start, 1)._asdict()
        before = Believed._make(np.where(is_given, x, state[name]) for name, x in fresh.items())
        after = before.updated(values, abs(values) < LARGEST, gates)
        last, now = (Believed._make(field[:m] for field in each) for each in (before, after))
        moved = (now.missed == 0) & (last.unheard | (now.reading != last.reading))
        # Without a stated range, a reading that stops may be at the end of its scale.
        within = (self.mid_range[0] < now.reading) & (now.reading < self.mid_range[1])
        noisy = is_noisy(state, now) & within
        unanswered = np.where(noisy & ~moved, state.unanswered + 1, 0)
        habits = noise_habits(state, last, now, moved, noisy, ROUNDING)
        return after, habits | {"unanswered": unanswered}

    def _healthy(self, memory: Memory, y: Any, goal: Any, last: Any, live: Any) -> Memory:
        """The very last input would not do, since in the middle of a step it may be full power."""
        task, (low, high) = self.task, self.task.limits
        lowest = np.where(live, np.minimum(memory["lowest"], np.minimum(y, goal)), memory["lowest"])
        highest = np.maximum(memory["highest"], np.maximum(y, goal))
        highest = np.where(live, highest, memory["highest"])
        settled = live & np.all(abs(goal - y) <= SETTLED * (highest - lowest))
        rate = np.where(settled & (low < last) & (last < high), 1 / max(task.timeout, 1), 0)
        mean = memory["healthy_input"] + rate * (self.moved.inward(last) - memory["healthy_input"])
        return {"lowest": lowest, "highest": highest, "healthy_input": mean}

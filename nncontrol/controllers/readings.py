"""The checks on each sensor: which readings are believed, and when a sensor counts as dead.

1. A reading that is NaN, or outside the sensor's range, is missing.
2. One that jumps further than the plant can move is missing until the next two agree with it.
3. Any other is believed, a repeated one too, unless the sensor was noisy and stopped in mid-range.
4. A reading that moved away from the set point step by step, and stopped beyond all earlier ones,
   is at the end of the scale. It says which way to push, for as long as it takes.
5. Otherwise a sensor is dead once it has been missing, or has not answered a push, for the plant's
   response time. It is alive again as soon as its reading moves.
"""

from typing import Any, NamedTuple

import numpy as np

from nncontrol.controllers.law import Memory, Rest
from nncontrol.controllers.task import ControlProblem
from nncontrol.controllers.wild_samples import CONFIRMATIONS, LARGEST, NOISE_PEAK, Believed

# A load may drive the plant this many times as fast as the actuator can.
OUTRUNNING = 3.0
# Shares of an output's span: a move that is never a jump, since a coarse sensor makes such steps,
# and one away from the set point that is more than noise.
COARSEST_STEP, RECEDING = 0.1, 0.03
# A push is this share of the actuator's range: more than friction and backlash usually swallow.
PUSH = 0.2
# White noise turns at two samples in three. A sensor is noisy if it has turned at this share of
# the latest so many, by this many steps of its resolution: a coarse one can dither, and then rest.
NOISY, TURNS_COUNTED, NOISY_STEPS = 0.4, 20, 10
# Differences below this share of the noise are rounding.
ROUNDING = 1e-3
# A scale ends within this share of either end of the sensor's range or, if that is not given, of
# the range that a plant which settles was seen in. In between is mid-range.
END_OF_SCALE, END_OF_RECORD = 0.1, 1 / 3
# The share of a slow sensor's extra time that is kept at each new reading.
GRACE_KEPT = 0.9


class Verdict(NamedTuple):
    """For each output.

    Attributes:
        reading: The last one believed.
        seen: This sample's is believed.
        faulty: It is not, and that is more than a chance repeat.
        live: It is new, and did not jump.
        informative: It is one to learn from.
        unheard: There has been none yet.
        dead: Its loop has to do without it.
        restart: It has died, come back, or jumped by more than the span, so the past is void.
    """

    reading: Any
    seen: Any
    faulty: Any
    live: Any
    informative: Any
    unheard: Any
    dead: Any
    restart: Any


class _Sample(NamedTuple):
    """The outputs at the last sample and at this one, and their goals at both."""

    last: Believed
    now: Believed
    last_goal: Any
    goal: Any
    moved: Any
    jumped: Any


class _End(NamedTuple):
    """Whether a reading is `extreme` and outside mid-range, whether that makes it a `bound`, and
    whether the set point has just `crossed` to the side from which it came."""

    extreme: Any
    bound: Any
    crossed: Any


class Readings:
    """The rules, with their sizes taken from the model. Signals are in scaled units.

    Beside what `Believed` holds, each output's memory has:
        lowest, highest: Its extremes since the last jump.
        receded: How far it has moved away from the set point.
        resolution: Its smallest move.
        turning: The share of the latest samples at which it turned, with no repeat among them.
        holding: The inputs' effect that would hold it still: their own, lagged by the response
            time, less the trend of an integrating output. `held` is that at its last move.
        unanswered: For how many samples it should have moved.
        exhausted: Whether an input has reached its limit in that time.
        tried: The goal of the last push.
        grace: The extra time that a slow sensor has been taking.
    """

    def __init__(self, task: ControlProblem) -> None:
        self.task, dynamics = task, task.dynamics
        self.span, room = np.ptp(task.output_range, axis=0), np.ptp(task.usable_range, axis=0)
        self.gate = np.maximum(
            OUTRUNNING * dynamics.speed + NOISE_PEAK * task.noise, COARSEST_STEP * self.span
        )
        self.reach = (np.abs(dynamics.gain[:, task.manipulated]) * room).max(axis=1)
        self.scale = scale = task.model.scalings[1].inward(np.array(task.sensor_range))
        stated = np.isfinite(scale).all(axis=0)
        low, high = np.where(stated, scale, task.output_range)
        end = np.where(stated, END_OF_SCALE, np.where(dynamics.integrating, 1, END_OF_RECORD))
        self.mid_range = low + end * (high - low), high - end * (high - low)

    def at_rest(self, rest: Rest, u: Any, given: Any) -> Memory:
        """`u` holds the plant still, and `given` says whether `rest.y` counts as a reading."""
        no, values = np.zeros(len(rest.y)), np.concatenate([rest.y, rest.measured])
        holding = self.task.dynamics.gain @ self.task.merged(u, rest.measured)
        return (
            Believed.at(values, np.append(no + given, 0 * rest.measured))._asdict()
            | {"lowest": no + LARGEST, "highest": no - LARGEST, "holding": holding, "held": holding}
            | {"resolution": no + LARGEST, "tried": rest.y}
            | dict.fromkeys(("receded", "turning", "unanswered", "exhausted", "grace"), no)
        )

    def screened(self, y: Any, measured: Any) -> tuple[Any, Any]:
        """Rule 1. The outputs and measured disturbances in scaled units, and which are valid."""
        task, (low, high) = self.task, self.task.sensor_range
        y = task.model.scalings[1].inward(np.where((low <= y) & (y <= high), y, np.inf))
        values = np.concatenate([y, task.scaling(task.measured).inward(measured)])
        return values, abs(values) < LARGEST

    def checked(
        self, memory: Memory, values: Any, valid: Any, u: Any, goal: Any
    ) -> tuple[Verdict, Memory]:
        """Rules 2 to 5, after the input `u`."""
        task, m = self.task, self.task.outputs
        # Nothing is known of how fast a disturbance moves, so it may cross its range at once.
        gates = np.append(self.gate, OUTRUNNING * np.ptp(task.input_range, axis=0)[task.measured])
        before = Believed._make(memory[name] for name in Believed._fields)
        after = before.updated(values, valid, gates)
        last, now = (Believed._make(field[:m] for field in each) for each in (before, after))
        step = abs(now.reading - last.reading)
        moved = (now.missed == 0) & (last.unheard | (step > 0))
        jumped = moved & (last.unheard | (step > last.gate(self.gate)))
        sample = _Sample(last, now, memory["goal"], goal, moved, jumped)

        end, of_end = self._end_of_scale(memory, sample)
        noisy = is_noisy(memory, now) & ~end.extreme
        pushed, at_limit, of_push = self._push(memory, sample, end, u, after.reading[m:])
        patience = task.patience + memory["grace"]
        # A new set point is worth another push if the last stopped short of the limit, or was
        # aimed beyond what may be the end of the scale.
        gave_up = memory["unanswered"] > patience
        is_new = abs(goal - memory["tried"]) > NOISE_PEAK * task.noise
        again = gave_up & ~noisy & (is_new & (memory["exhausted"] == 0) | end.crossed)
        waiting = (noisy | pushed & ~end.bound | gave_up) & ~moved & ~again
        unanswered = np.where(waiting, memory["unanswered"] + 1, 0)
        was_dead = np.maximum(last.missed, memory["unanswered"]) > patience
        dead = np.maximum(now.missed, unanswered) > patience

        seen = (now.missed == 0) & ~dead & ~(noisy & waiting)
        verdict = Verdict(
            reading=now.reading,
            seen=seen,
            faulty=(now.missed > 0) | dead | noisy & (unanswered > CONFIRMATIONS),
            live=moved & (~jumped | last.unheard),
            informative=seen & ~jumped & (moved | ~(end.bound | waiting | now.abrupt)),
            unheard=now.unheard,
            dead=dead,
            restart=(dead != was_dead) | jumped & (step > self.span),
        )
        exhausted = waiting & (at_limit | (memory["exhausted"] != 0))
        remembered = after._asdict() | of_end | of_push | self._habits(memory, sample, noisy)
        remembered |= {"unanswered": unanswered, "exhausted": exhausted}
        return verdict, remembered | {"tried": np.where(gave_up, memory["tried"], goal)}

    def _end_of_scale(self, memory: Memory, sample: _Sample) -> tuple[_End, Memory]:
        """Rule 4."""
        last, now, last_goal, goal, moved, jumped = sample
        y, (low, high) = now.reading, self.mid_range
        lowest = np.where(moved, np.minimum(memory["lowest"], y), memory["lowest"])
        highest = np.where(moved, np.maximum(memory["highest"], y), memory["highest"])
        lowest, highest = np.where(jumped, LARGEST, lowest), np.where(jumped, -LARGEST, highest)
        extreme = np.where(now.change > 0, y >= highest, y <= lowest) & ~((low < y) & (y < high))
        was_beyond, beyond = (extreme & (now.change * (y - x) > 0) for x in (last_goal, goal))
        crossed = beyond & ~was_beyond

        away = (y - last.reading) * np.sign(y - goal)
        receded = np.clip(memory["receded"] + away, 0, abs(y - goal))
        # A filter draws a broken wire's jump out, so what follows counts only once it has turned.
        is_tail = jumped & ~last.unheard | (memory["receded"] < 0) & (away >= 0)
        receded = np.where(is_tail, -1, np.where(jumped, 0, receded))
        # An integrating output that was driven past the end may be any distance beyond it.
        overrun = crossed & (memory["exhausted"] != 0) & self.task.dynamics.integrating
        receded = np.where(overrun, abs(y - goal), receded)
        # The last step does not count, since it may be the failure itself.
        gradual = ~now.abrupt & (receded - abs(now.change) > RECEDING * self.span)
        # A set point next to a stated end leaves no room for steps.
        at_end = np.any(abs(y - self.scale) < self.task.noise, axis=0)
        bound = beyond & (
            gradual | at_end & (receded > 0) & (abs(y - goal) < COARSEST_STEP * self.span)
        )
        remembered = {"lowest": lowest, "highest": highest, "receded": receded}
        return _End(extreme, bound, crossed), remembered

    def _push(
        self, memory: Memory, sample: _Sample, end: _End, u: Any, measured: Any
    ) -> tuple[Any, Any, Memory]:
        """Whether the inputs should have moved the reading, and whether one can push no harder."""
        task, (last, now, _, goal, moved, jumped) = self.task, sample
        effect = task.dynamics.gain @ task.merged(u, measured)
        wanted = (goal - now.reading)[task.loops] * task.dynamics.gain[task.loops, task.manipulated]
        strained = task.is_at_limit(u) & (wanted * (u - task.usable_range.mean(axis=0)) > 0)
        at_limit = 1.0 * (task.loops == np.arange(task.outputs)[:, None]) @ strained > 0
        # At a limit, any push will do that the sensor could resolve. Short of one, an output that
        # may be beyond the scale needs all that the actuator has.
        resolved = np.minimum(NOISE_PEAK * (memory["resolution"] + task.noise), PUSH * self.reach)
        hidden = end.extreme & ~now.abrupt & (now.change * (now.reading - goal) >= 0)
        needed = np.where(at_limit, resolved, np.where(hidden, 1, PUSH) * self.reach)
        pushed = (abs(effect - memory["held"]) > needed) | at_limit & now.abrupt

        trend = np.where(~jumped & task.dynamics.integrating, now.reading - last.reading, 0)
        lag = task.dynamics.samples + task.lags.max()
        holding = memory["holding"] + (effect - memory["holding"]) / lag - trend
        remembered = {"holding": holding, "held": np.where(moved, holding, memory["held"])}
        return pushed & (abs(now.reading - goal) > ROUNDING * task.noise), at_limit, remembered

    def _habits(self, memory: Memory, sample: _Sample, noisy: Any) -> Memory:
        """How fine the sensor is, how noisy, and how slow."""
        task, last, now, moved = self.task, sample.last, sample.now, sample.moved
        gap = np.maximum(last.missed, np.where(moved, memory["unanswered"], 0))
        gap = np.minimum(gap, task.patience + memory["grace"])
        kept = np.where(moved, GRACE_KEPT, 1) * memory["grace"]
        grace = np.maximum(kept, np.where((now.missed == 0) & ~last.unheard, gap, 0))
        habits = noise_habits(memory, last, now, moved, noisy, ROUNDING * task.noise)
        return habits | {"grace": grace}


def is_noisy(memory: Memory, now: Believed) -> Any:
    return (memory["turning"] > NOISY) & (now.jitter > NOISY_STEPS * memory["resolution"])


def noise_habits(
    memory: Memory, last: Believed, now: Believed, moved: Any, noisy: Any, rounding: Any
) -> Memory:
    """The next "resolution" and "turning"."""
    turned = (now.change * last.change < 0) & (abs(now.change) > rounding)
    turning = np.where(memory["unanswered"] == 0, memory["turning"], 0)
    turning = turning + (turned - turning) / TURNS_COUNTED
    unmoved = np.where(noisy | (now.missed > 0), memory["turning"], 0)
    step = np.where(now.change == 0, LARGEST, abs(now.change))
    return {
        "resolution": np.minimum(memory["resolution"], step),
        "turning": np.where(moved, turning, unmoved),
    }

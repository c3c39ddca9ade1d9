"""The checks on each sensor: which readings are believed, and when a sensor counts as dead.

1. A reading that is NaN, or outside the sensor's range, is missing.
2. One that jumps further than the plant can move is missing until the next two agree with it.
3. Any other is believed, a repeated one too, unless the sensor was noisy and stopped in mid-range.
4. A reading that moved away from the set point without a jump, and stopped beyond all earlier ones,
   is at the end of the scale. It says which way to push, for as long as it takes.
5. Otherwise a sensor is dead once it has been missing, or has not answered a push, for the plant's
   response time. It is alive again as soon as its reading moves.
"""

from typing import Any, NamedTuple

import numpy as np

from nncontrol.controllers.law import Rest
from nncontrol.controllers.task import Task

# In standard deviations of a signal. Beyond this it is an overflow code, and its square would
# overflow the law's arithmetic.
LARGEST = 1e9
CONFIRMATIONS = 2
# A load may drive the plant this many times as fast as the actuator can.
OUTRUNNING = 3.0
# A move within this share of the span is never a jump, since a coarse sensor makes such steps.
COARSEST_STEP = 0.1
# Noise stays within this many times its mean move, or its standard deviation.
NOISE_PEAK = 6.0
# The mean move is over this many of the latest changes.
MOVES_COUNTED = 10
# A push is this share of the actuator's range: more than friction and backlash usually swallow.
PUSH = 0.2
# The fewest samples to wait for an answer, since a model may lack a few samples of delay.
SHORTEST_WAIT = 10
# White noise turns at two samples in three. This share of the latest so many makes a sensor noisy.
NOISY, TURNS_COUNTED = 0.5, 20
# Differences below this share of the noise are rounding.
ROUNDING = 1e-3
# The end of a scale is sought in this share at either end of the sensor's range or, if that is not
# given, of the range that a plant which settles was seen in.
END_OF_SCALE, END_OF_RECORD = 0.1, 1 / 3
# The share of a slow sensor's extra time that is kept at each new reading.
GRACE_KEPT = 0.9


class Filtered(NamedTuple):
    """What rules 1 and 2 remember of each output and measured disturbance.

    Attributes:
        reading: The last one believed.
        change: Its last change.
        previous: The last one in range, believed or not.
        jitter: The mean move of those, which shows the noise and the speed that there really are.
        missed: For how many samples none has been believed. `LARGEST` before the first.
    """

    reading: Any
    change: Any
    previous: Any
    jitter: Any
    missed: Any

    def updated(self, value: Any, valid: Any, gate: Any) -> "Filtered":
        """`gate` is how far the signal can move from rest in one sample."""
        gate, first = gate + NOISE_PEAK * self.jitter, self.missed >= LARGEST
        move = np.where(valid & ~first, abs(value - self.previous), 0)
        possible = first | (abs(value - self.reading) <= gate * (1 + self.missed))
        confirmed = (self.missed >= CONFIRMATIONS) & (move <= gate)
        believed = valid & (possible | confirmed)
        moved = believed & ~first & (value != self.reading)
        return Filtered(
            np.where(believed, value, self.reading),
            np.where(moved, value - self.reading, self.change),
            np.where(valid, value, self.previous),
            self.jitter + np.where(move > 0, np.minimum(move, gate) - self.jitter, 0) / MOVES_COUNTED,
            np.where(believed, 0, self.missed + 1),
        )


class Watched(NamedTuple):
    """What rules 3 to 5 remember of each sensor.

    Attributes:
        lowest: The lowest reading since the last jump.
        highest: The highest.
        receded: Whether it came to its reading by steps away from the set point.
        turning: The share of the latest samples at which it turned, without a repeat among them.
        holding: The inputs' effect that would hold the output still: their own, lagged by the
            response time, less the trend of an integrating output.
        held: The same when the reading last moved.
        unanswered: For how many samples it should have moved.
        exhausted: Whether the input has reached its limit in that time.
        grace: The extra time that a slow sensor has been taking.
    """

    lowest: Any
    highest: Any
    receded: Any
    turning: Any
    holding: Any
    held: Any
    unanswered: Any
    exhausted: Any
    grace: Any


class Verdict(NamedTuple):
    """For each output.

    Attributes:
        reading: The last one believed.
        seen: This sample's is believed.
        live: It is new, and did not jump.
        informative: It is one to learn from.
        unheard: There has been none yet.
        dead: Its loop has to do without it.
        restart: It has died, come back, or jumped by more than the span, so the past is void.
    """

    reading: Any
    seen: Any
    live: Any
    informative: Any
    unheard: Any
    dead: Any
    restart: Any


class Readings:
    """The rules, with their sizes taken from the model. Signals are in scaled units."""

    def __init__(self, task: Task) -> None:
        self.task, dynamics = task, task.dynamics
        self.span, room = np.ptp(task.output_range, axis=0), np.ptp(task.usable_range, axis=0)
        self.gate = np.maximum(
            OUTRUNNING * dynamics.speed + NOISE_PEAK * task.noise, COARSEST_STEP * self.span
        )
        self.push = PUSH * (np.abs(dynamics.gain[:, task.manipulated]) * room).max(axis=1)
        self.patience = np.maximum(dynamics.samples, SHORTEST_WAIT) + task.lags.max()
        scale = task.model.scalings[1].inward(np.array(task.sensor_range))
        stated = np.isfinite(scale).all(axis=0)
        low, high = np.where(stated, scale, task.output_range)
        end = np.where(stated, END_OF_SCALE, np.where(dynamics.integrating, 1, END_OF_RECORD))
        self.mid_range = low + end * (high - low), high - end * (high - low)

    def at_rest(self, rest: Rest, u: Any, given: Any) -> tuple[Filtered, Watched]:
        """`u` holds the plant still, and `given` says whether `rest.y` counts as a reading."""
        no, values = np.zeros(len(rest.y)), np.concatenate([rest.y, rest.measured])
        missed = np.append(np.where(given, no, LARGEST), np.full(len(rest.measured), LARGEST))
        holding = self.task.dynamics.gain @ self.task.merged(u, rest.measured)
        return (
            Filtered(values, 0 * values, values, 0 * values, missed),
            Watched(no + LARGEST, no - LARGEST, no, no, holding, holding, no, no, no),
        )

    def screened(self, y: Any, measured: Any) -> tuple[Any, Any]:
        """Rule 1. The readings side by side in scaled units, and which of them are valid."""
        task, (low, high) = self.task, self.task.sensor_range
        y = task.model.scalings[1].inward(np.where((low <= y) & (y <= high), y, np.inf))
        values = np.concatenate([y, task.scaling(task.measured).inward(measured)])
        return values, abs(values) < LARGEST

    def checked(
        self, last: Filtered, was: Watched, values: Any, valid: Any, u: Any, *goals: Any
    ) -> tuple[Verdict, Filtered, Watched]:
        """`u` is the last input, and `goals` are the last sample's and this one's."""
        task, m = self.task, self.task.outputs
        # Nothing is known of how fast a disturbance moves, so it may cross its range at once.
        gates = np.append(self.gate, OUTRUNNING * np.ptp(task.input_range, axis=0)[task.measured])
        now = last.updated(values, valid, gates)
        effect = task.dynamics.gain @ task.merged(u, now.reading[m:])
        at_limit = (task.loops == np.arange(m)[:, None]) * 1.0 @ task.is_at_limit(u) > 0
        outputs = (Filtered._make(field[:m] for field in each) for each in (last, now))
        verdict, watched = self._watched(was, *outputs, effect, at_limit, goals)
        return verdict, now, watched

    def _watched(
        self, was: Watched, last: Filtered, now: Filtered, effect: Any, at_limit: Any, goals: Any
    ) -> tuple[Verdict, Watched]:
        task, y, first, believed = self.task, now.reading, last.missed >= LARGEST, now.missed == 0
        step, error = abs(y - last.reading), abs(y - goals[1])
        moved = believed & (first | (step > 0))
        jumped = moved & (first | (step > self.gate + NOISE_PEAK * last.jitter))
        live = moved & ~jumped

        # Rule 4. A sensor that fails in one step from the set point has not receded from it.
        lowest = np.where(jumped, LARGEST, np.minimum(was.lowest, np.where(live, y, LARGEST)))
        highest = np.where(jumped, -LARGEST, np.maximum(was.highest, np.where(live, y, -LARGEST)))
        extreme = np.where(now.change > 0, y >= highest, y <= lowest)
        at_end = extreme & ~((self.mid_range[0] < y) & (y < self.mid_range[1]))
        was_beyond, beyond = (at_end & (now.change * (y - goal) > 0) for goal in goals)
        receded = np.where(moved, live & beyond & (error > 2 * step), was.receded != 0)
        bound = receded & beyond

        # Rule 5. With the input at its limit, any push will do that the sensor could resolve.
        resolved = np.minimum(NOISE_PEAK * (abs(now.change) + task.noise), self.push)
        pushed = abs(effect - was.held) > np.where(at_limit, resolved, self.push)
        pushed = pushed | at_limit & (abs(now.change) > self.gate)
        noisy, patience = (was.turning > NOISY) & ~at_end, self.patience + was.grace
        due = noisy | pushed & ~bound & (error > ROUNDING * task.noise)
        # A new set point is worth another push if the last stopped short of the limit, or was
        # aimed beyond what may be the end of the scale.
        again = (goals[0] != goals[1]) & ~noisy & ((was.exhausted == 0) | beyond & ~was_beyond)
        waiting = (due | (was.unanswered > patience)) & ~moved & ~again
        unanswered = np.where(waiting, was.unanswered + 1, 0)
        was_dead = np.maximum(last.missed, was.unanswered) > patience
        dead = np.maximum(now.missed, unanswered) > patience

        turned = (now.change * last.change < 0) & (step > ROUNDING * task.noise)
        turning = np.where(was.unanswered == 0, was.turning, 0)
        turning = turning + (np.where(turned, 1, 0) - turning) / TURNS_COUNTED
        trend = np.where(live & task.dynamics.integrating, y - last.reading, 0)
        lag = task.dynamics.samples + task.lags.max()
        holding = was.holding + (effect - was.holding) / lag - trend
        gap = np.maximum(last.missed, np.where(moved, was.unanswered, 0))
        gap = np.where(believed & ~first, np.minimum(gap, patience), 0)
        seen = believed & ~dead & ~(noisy & (unanswered > CONFIRMATIONS))
        return Verdict(
            reading=y,
            seen=seen,
            live=live | moved & first,
            informative=seen & (live | ~bound & ~waiting & (abs(now.change) < self.gate)),
            unheard=now.missed >= LARGEST,
            dead=dead,
            restart=(dead != was_dead) | jumped & (step > self.span),
        ), Watched(
            lowest=lowest,
            highest=highest,
            receded=receded,
            turning=np.where(moved, turning, np.where(noisy | ~believed, was.turning, 0)),
            holding=holding,
            held=np.where(moved, holding, was.held),
            unanswered=unanswered,
            exhausted=waiting & (at_limit | (was.exhausted != 0)),
            grace=np.maximum(np.where(moved, GRACE_KEPT, 1) * was.grace, gap),
        )

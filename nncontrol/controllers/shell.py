"""What every controller has around its law: units, limits, checks of its signals, and a safe start.

The result is one diagram. Its inputs are r, y, applied and measured, and its outputs are u, the
status, the reference model's output, and what the law shows of its adaptation.
"""

from typing import Any

import numpy as np

from nncontrol.controllers.fallback import Fallback
from nncontrol.controllers.law import Decision, Law, Memory, Now, Rest
from nncontrol.controllers.readings import Readings
from nncontrol.controllers.rest_map import RestMap
from nncontrol.controllers.wild_samples import LARGEST
from nncontrol.diagrams.diagram import Diagram
from nncontrol.diagrams.layout import Layout
from nncontrol.diagrams.parameters import constant
from nncontrol.diagrams.tracing import Values
from nncontrol.graph.symbols import lift, symbol
from nncontrol.records.channels import bus
from nncontrol.simulation.status import Status

# In scaled units: the size of a memory that has failed.
BLOWN_UP = 1e15
SMALLEST_STIR = 0.03
# An `applied` input this many of its ranges from their middle is no input that the plant had.
FARTHEST = 10.0


class Shell:
    """Builds the diagram.

    The shell's own memory comes from an operating point until it is `informed`: the one that
    `reset` has put in "start", or else an estimate from the first good reading. The law's does so
    until it is `started`, and again whenever it has failed or a sensor has voided the past.
    """

    def __init__(self, law: Law) -> None:
        self.law, self.task = law, (task := law.task)
        self.readings, self.fallback, self.rest_map = Readings(task), Fallback(task), RestMap(task)
        self.moved, self.sensed = task.scaling(task.manipulated), task.model.scalings[1]
        n, m, nu = task.core.nstates, task.outputs, task.moves
        self.signals = {"r": m, "y": m, "applied": nu, "measured": len(task.measured)}
        values = law.parameters | self.rest_map.parameters
        self.parameters = {name: constant(value) for name, value in values.items()}
        p = Values({name: symbol(*np.shape(value)) for name, value in values.items()})
        rest = Rest(*map(symbol, [n, nu, nu, m, len(task.measured)]))
        memory = self._at_rest(rest, symbol()) | law.at_rest(rest, p)
        # Exported C switches adaptation through the first element.
        switches = dict.fromkeys(("learning", "stepped", "informed", "started", "start_given"), ())
        shapes = {name: lift(value).shape for name, value in memory.items()}
        self.layout = Layout(switches | {"start": (n + 2 * nu + m,)} | shapes)
        self.shown: list[str] = []

    def diagram(self, name: str) -> Diagram:
        task, x0 = self.task, np.zeros(self.layout.size)
        x0[self.layout.places["learning"]] = task.adapt and self.law.adapts
        made = Diagram(
            name,
            self._step,
            inputs=self.signals,
            states=len(x0),
            parameters=self.parameters,
            dt=task.model.dt,
            x0=x0,
        )
        targets = bus("target", task.outputs)
        return made.named(outputs=[*bus("u", task.moves), "status", *targets, *self.shown])

    def _step(self, x: Any, signals: Any, p: Any) -> tuple[Any, Any]:
        task, state, m = self.task, self.layout.unpack(x), self.task.outputs
        r, y, applied, measured = np.split(signals, np.cumsum([*self.signals.values()])[:-1])
        distance = abs(self.moved.inward(applied) - task.usable_range.mean(axis=0))
        told = distance <= FARTHEST * np.ptp(task.usable_range, axis=0)
        applied, is_known = np.where(told, applied, state["command"]), told | state["stepped"]
        values, valid = self.readings.screened(y, measured)
        start = self._start(state, values, valid, applied, is_known, p)
        memory = _unless(state["informed"], state, self._at_rest(start, state["start_given"]))
        informed = state["informed"] | state["start_given"] | np.any(valid[:m])

        last = np.where(told, applied, memory["command"])
        own = self._reference(memory, r, last)
        goal, u = own["goal"], self.moved.inward(last)
        target, steady = goal + task.reference.C @ own["transient"], self._steady(goal, p)
        verdict, checks = self.readings.checked(memory, values, valid, u, goal)
        own |= checks | self.fallback.updated(memory, verdict, u, goal, steady)
        complete = ~np.any(verdict.faulty) & np.all(checks["missed"] == 0) & np.all(own["r"] == r)

        # The law is told that a loop without a sensor is on target, and may not move its input.
        # So it goes on with the other loops.
        y = np.where(verdict.dead, target, verdict.reading)
        restart = verdict.restart & state["informed"]
        is_imposed = (verdict.dead | restart)[task.loops]
        imposed = np.where(
            verdict.dead[task.loops],
            self.fallback.input(own, verdict, steady, applied, is_known),
            self.moved.outward(self._steady(y, p) + own["offset"]),
        )
        rates = (np.where(informed | is_known, rate, rate * np.inf) for rate in task.rates)
        lowest, highest = (np.clip(last + rate, *task.limits) for rate in rates)
        imposed = np.clip(imposed, lowest, highest)
        floor, ceiling = (np.where(is_imposed, imposed, end) for end in (lowest, highest))
        now = Now(
            goal=goal,
            transient=own["transient"],
            target=target,
            y=y,
            seen=verdict.seen | verdict.dead,
            u=u,
            slip=(last - memory["command"]) / self.moved.spread,
            measured=checks["reading"][m:],
            lowest=self.moved.inward(floor),
            highest=self.moved.inward(ceiling),
            stirred=own["stir"] > SMALLEST_STIR,
            learning=state["learning"] * (complete & np.all(verdict.informative)),
        )
        rest = self._law_start(state, start, now, np.where(is_imposed, now.lowest, u), p)
        of_law = _unless(state["started"] & ~np.any(restart), state, self.law.at_rest(rest, p))
        decision = self.law.decide(memory | of_law, now, p)
        command, sound = self._command(decision, u, floor, ceiling)

        flags = {
            Status.ADAPTING: now.learning,
            Status.PAUSED: (1 - now.learning) * self.law.adapts,
            Status.SATURATED: np.any((command == lowest) | (command == highest)),
            Status.OUTSIDE_DATA: self._is_outside(now, command),
            Status.BAD_MEASUREMENT: ~complete,
            Status.FALLEN_BACK: np.any(is_imposed) | ~sound | decision.fallen_back,
        }
        own |= {"measured": now.measured, "command": command, "applied": last}
        own |= {"stepped": 1, "informed": informed, "started": informed & sound, "start_given": 0}
        following = self.layout.pack(state | own | decision.memory)
        return following, self._outputs(command, flags, now, decision)

    def _command(self, decision: Decision, u: Any, floor: Any, ceiling: Any) -> tuple[Any, Any]:
        """The input in the user's units, and whether the law is sound. If not, `u` is held."""
        parts = [decision.u, *decision.memory.values()]
        sound = sum(np.sum(abs(lift(part))) for part in parts) < BLOWN_UP
        wanted, slack = self.moved.outward(np.where(sound, decision.u, u)), 1e-9 * self.moved.spread
        wanted = np.where(wanted > ceiling - slack, ceiling, wanted)
        return np.where(wanted < floor + slack, floor, wanted), sound

    def _at_rest(self, rest: Rest, given: Any) -> Memory:
        reference, healthy = self.task.reference, self.fallback.at_rest(rest)
        checks = self.readings.at_rest(rest, rest.balance + healthy["offset"], given)
        own = {
            "r": np.linalg.inv(reference.gain) @ self.sensed.outward(rest.y),
            "goal": rest.y,
            "transient": np.zeros(len(reference.A)),
            "stir": 0.0,
            "command": self.moved.outward(rest.u),
            "applied": self.moved.outward(rest.u),
            "measured": rest.measured,
        }
        return checks | healthy | own

    def _steady(self, y: Any, p: Any) -> Any:
        """The input that holds the model at `y`."""
        return np.clip(self.rest_map(y, p)[1], *self.task.usable_range)

    def _start(
        self, state: Memory, values: Any, valid: Any, applied: Any, is_known: Any, p: Any
    ) -> Rest:
        task = self.task
        usual = np.hstack([task.output_range, task.input_range[:, task.measured]]).mean(axis=0)
        y, measured = np.split(np.where(valid, values, usual), [task.outputs])
        u = np.where(is_known, self.moved.inward(applied), self._steady(y, p))
        guessed = np.concatenate([*self.rest_map(y, p), u, y])
        start = np.where(state["start_given"], state["start"], guessed)
        ends = np.cumsum([task.core.nstates, task.moves, task.moves])
        return Rest._make([*np.split(start, ends), measured])

    def _law_start(self, state: Memory, start: Rest, now: Now, u: Any, p: Any) -> Rest:
        present = (*self.rest_map(now.y, p), u, now.y, now.measured)
        given = state["start_given"]
        return Rest._make(np.where(given, *pair) for pair in zip(start, present, strict=True))

    def _reference(self, memory: Memory, r: Any, last: Any) -> Memory:
        """The last valid set points, the reference model's goal and transient, and how much the
        set points have moved of late."""
        reference = self.task.reference
        r = np.where(abs(self.sensed.inward(r)) < LARGEST, r, memory["r"])
        goal = self.sensed.inward(reference.gain @ r)
        change = goal - memory["goal"]
        fading = np.exp(-3 / (self.task.settling + self.task.dead_time + 5))
        # An actuator that does not follow teaches nothing about the plant.
        jammed = np.any((last == memory["applied"]) & (last != memory["command"]))
        return {
            "r": r,
            "goal": goal,
            "transient": reference.A @ memory["transient"] - reference.rest @ change,
            "stir": np.where(jammed, 0, fading * memory["stir"] + np.sum(abs(change))),
        }

    def _is_outside(self, now: Now, u: Any) -> Any:
        task = self.task
        if not task.recorded:
            return 0
        signals = np.concatenate([now.y, now.goal, task.merged(self.moved.inward(u), now.measured)])
        span = np.hstack([task.output_range, task.output_range, task.input_range])
        return np.any(abs(signals - span.mean(axis=0)) > 0.55 * np.ptp(span, axis=0) + 1e-9)

    def _outputs(self, u: Any, flags: dict[Status, Any], now: Now, decision: Decision) -> Any:
        shown = {name: lift(value).ravel() for name, value in decision.shown.items()}
        self.shown = [label for name, value in shown.items() for label in bus(name, value.size)]
        status = lift(sum(int(flag) * value for flag, value in flags.items())).ravel()
        return np.concatenate([u, status, self.sensed.outward(now.target), *shown.values()])


def _unless(kept: Any, state: Memory, fresh: Memory) -> Memory:
    return {name: np.where(kept, state[name], value) for name, value in fresh.items()}

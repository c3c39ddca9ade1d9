"""What every controller has around its law: units, limits, checks of its signals, and a safe start.

The result is one diagram. Its inputs are r, y, applied and measured, and its outputs are u, the
status, the reference model's output, and what the law shows of its adaptation.
"""

import math
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np

from nncontrol.controllers.law import Decision, Law, Memory, Now, Rest
from nncontrol.controllers.loop_break import LoopBreak
from nncontrol.controllers.rest_map import RestMap
from nncontrol.controllers.sensors import Sensors, is_near
from nncontrol.diagrams.diagram import Diagram
from nncontrol.diagrams.parameters import constant
from nncontrol.diagrams.tracing import Values
from nncontrol.graph.symbols import concatenate, lift, symbol
from nncontrol.records.channels import bus
from nncontrol.simulation.status import Status

# In scaled units: the bounds on set points, and the size of a memory that has failed.
GOALS, BLOWN_UP = (-100.0, 100.0), 1e15
SMALLEST_STIR = 0.03


class Layout(NamedTuple):
    """Where each named part of a controller's state is."""

    shapes: dict[str, tuple[int, ...]]

    @property
    def places(self) -> dict[str, slice]:
        ends = list(accumulate(map(math.prod, self.shapes.values()), initial=0))
        return dict(zip(self.shapes, map(slice, ends, ends[1:]), strict=False))

    def unpack(self, state: Any) -> Memory:
        return {
            name: state[place].reshape(self.shapes[name]) for name, place in self.places.items()
        }

    def pack(self, memory: Memory) -> Any:
        return concatenate(lift(memory[name]).ravel() for name in self.shapes)


class Shell:
    """Builds the diagram.

    The law takes its memory from an operating point until it is `started`: the one that `reset`
    or a restart has put in "start", or else an estimate from the first good measurement. The
    shell's own memory does so until it is `informed`, and then outlasts restarts.
    """

    def __init__(self, law: Law) -> None:
        self.law, self.task = law, (task := law.task)
        self.sensors, self.loop_break, self.rest_map = Sensors(task), LoopBreak(task), RestMap(task)
        self.moved, self.sensed = task.scaling(task.manipulated), task.model.scalings[1]
        n, m, nu = task.core.nstates, task.outputs, task.moves
        self.signals = {"r": m, "y": m, "applied": nu, "measured": len(task.measured)}
        values = law.parameters | self.rest_map.parameters
        self.parameters = {name: constant(value) for name, value in values.items()}
        p = Values({name: symbol(*np.shape(value)) for name, value in values.items()})
        rest = Rest(*map(symbol, [n, nu, nu, m, len(task.measured)]))
        memory = self._at_rest(rest) | law.at_rest(rest, p)
        # Exported C switches adaptation through the first element.
        switches = dict.fromkeys(("learning", "informed", "started", "start_given"), ())
        shapes = {name: lift(value).shape for name, value in memory.items()}
        self.layout = Layout(switches | {"start": (n + 2 * nu + m,)} | shapes)
        self.shown: list[str] = []

    def diagram(self, name: str) -> Diagram:
        task, x0 = self.task, np.zeros(sum(map(math.prod, self.layout.shapes.values())))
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
        task, state = self.task, self.layout.unpack(x)
        r, y, applied, measured = np.split(signals, np.cumsum([*self.signals.values()])[:-1])
        y, measured = self.sensed.inward(y), task.scaling(task.measured).inward(measured)
        memory = self._recalled(state, self._start(state, y, applied, measured, p), p)
        screened = self.sensors.screened(memory, y, self.loop_break.stuck(memory))
        known = is_near(measured, task.input_range[:, task.measured])
        healthy = np.all(screened.seen) & np.all(known) & np.all(np.isfinite(r))
        informed = state["informed"] | state["start_given"] | np.all(screened.seen)

        told = is_near(self.moved.inward(applied), task.usable_range)
        # Until there is a good reading nothing justifies a move, or any power at all.
        command = np.where(informed, memory["command"], np.clip(0, *task.limits))
        last = np.where(told, applied, command)
        lowest, highest = (np.clip(last + rate, *task.limits) for rate in task.rates)
        goal, transient, stir = self._reference(memory, r, last)
        now = Now(
            goal=goal,
            transient=transient,
            target=goal + task.reference.C @ transient,
            y=screened.memory["good"],
            seen=screened.seen,
            u=self.moved.inward(last),
            slip=(last - command) / self.moved.spread,
            measured=np.where(known, measured, memory["measured"]),
            lowest=self.moved.inward(lowest),
            highest=self.moved.inward(highest),
            stirred=stir > SMALLEST_STIR,
            learning=state["learning"] * healthy,
        )
        decision = self.law.decide(memory, now, p)
        watching = self.loop_break.updated(memory, screened, now, self._balance(goal, p))
        broken = np.any(self.loop_break.stuck(watching))
        wanted, restart, start = self._guarded(decision, now, broken, screened.leapt, p)
        u = np.where(informed, self.moved.outward(wanted), last)
        slack = 1e-9 * self.moved.spread
        u = np.where(u < lowest + slack, lowest, np.where(u > highest - slack, highest, u))

        flags = {
            Status.ADAPTING: now.learning,
            Status.PAUSED: (1 - now.learning) * self.law.adapts,
            Status.SATURATED: np.any((u == lowest) | (u == highest)),
            Status.OUTSIDE_DATA: self._is_outside(now, u),
            Status.BAD_MEASUREMENT: ~healthy,
            Status.FALLEN_BACK: restart | decision.fallen_back,
        }
        own = {"goal": goal, "transient": transient, "stir": stir, "measured": now.measured}
        own |= {"command": u, "applied": last, "informed": informed, "start": start}
        own |= {"started": informed & ~restart, "start_given": informed & restart}
        following = self.layout.pack(state | own | screened.memory | watching | decision.memory)
        return following, self._outputs(u, flags, now, decision)

    def _at_rest(self, rest: Rest) -> Memory:
        watching = self.sensors.at_rest(rest.y) | self.loop_break.at_rest(rest.u, rest.y)
        return watching | {
            "goal": rest.y,
            "transient": np.zeros(len(self.task.reference.A)),
            "stir": 0.0,
            "command": self.moved.outward(rest.u),
            "applied": self.moved.outward(rest.u),
            "measured": rest.measured,
        }

    def _balance(self, y: Any, p: Any) -> Any:
        return np.clip(self.rest_map(y, p)[1], *self.task.usable_range)

    def _start(self, state: Memory, y: Any, applied: Any, measured: Any, p: Any) -> Rest:
        task, applied = self.task, self.moved.inward(applied)
        y = np.where(is_near(y, task.output_range), y, task.output_range.mean(axis=0))
        u = np.where(is_near(applied, task.usable_range), applied, self._balance(y, p))
        guessed = np.concatenate([*self.rest_map(y, p), u, y])
        start = np.where(state["start_given"], state["start"], guessed)
        span = task.input_range[:, task.measured]
        usual = np.where(is_near(measured, span), measured, span.mean(axis=0))
        ends = np.cumsum([task.core.nstates, task.moves, task.moves])
        return Rest._make([*np.split(start, ends), usual])

    def _recalled(self, state: Memory, rest: Rest, p: Any) -> Memory:
        parts = {"informed": self._at_rest(rest), "started": self.law.at_rest(rest, p)}
        return {
            name: np.where(state[switch], state[name], value)
            for switch, fresh in parts.items()
            for name, value in fresh.items()
        }

    def _reference(self, memory: Memory, r: Any, last: Any) -> tuple[Any, Any, Any]:
        """The reference model's goal and transient, and how much the set point has moved of late."""
        reference = self.task.reference
        goal = self.sensed.inward(reference.gain @ np.where(np.isfinite(r), r, 0))
        goal = np.where(np.all(np.isfinite(r)), goal.clip(*GOALS), memory["goal"])
        change = goal - memory["goal"]
        fading = np.exp(-3 / (self.task.settling + self.task.dead_time + 5))
        # An actuator that does not follow teaches nothing about the plant.
        jammed = np.any((last == memory["applied"]) & (last != memory["command"]))
        stir = np.where(jammed, 0, fading * memory["stir"] + np.sum(abs(change)))
        return goal, reference.A @ memory["transient"] - reference.rest @ change, stir

    def _guarded(
        self, decision: Decision, now: Now, broken: Any, leapt: Any, p: Any
    ) -> tuple[Any, Any, Any]:
        """The input, whether the law starts afresh at the next sample, and from where.

        A law that has failed holds the last input. With a broken loop the input is the one that
        holds the model at the goal, and after a leap of the readings the one that holds it there.
        """
        size = sum(np.sum(abs(lift(part))) for part in [decision.u, *decision.memory.values()])
        sound, y = size < BLOWN_UP, np.where(broken, now.goal, now.y)
        u = np.where(broken | leapt, self._balance(y, p), np.where(sound, decision.u, now.u))
        return u, ~sound | broken | leapt, np.concatenate([*self.rest_map(y, p), u, y])

    def _is_outside(self, now: Now, u: Any) -> Any:
        task = self.task
        signals = np.concatenate([now.y, now.goal, task.merged(self.moved.inward(u), now.measured)])
        span = np.hstack([task.output_range, task.output_range, task.input_range])
        return np.any(abs(signals - span.mean(axis=0)) > 0.55 * np.ptp(span, axis=0) + 1e-9)

    def _outputs(self, u: Any, flags: dict[Status, Any], now: Now, decision: Decision) -> Any:
        shown = {name: lift(value).ravel() for name, value in decision.shown.items()}
        self.shown = [label for name, value in shown.items() for label in bus(name, value.size)]
        status = lift(sum(int(flag) * value for flag, value in flags.items())).ravel()
        return np.concatenate([u, status, self.sensed.outward(now.target), *shown.values()])

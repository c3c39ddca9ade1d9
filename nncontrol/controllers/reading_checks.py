"""The block between the sensors and the law: what is believed, and what is done without it."""

from typing import Any

import numpy as np

from nncontrol.blocks.equations import Equations
from nncontrol.controllers.fallback import Fallback
from nncontrol.controllers.law import Memory, Rest
from nncontrol.controllers.readings import Readings
from nncontrol.controllers.rest_map import RestMap
from nncontrol.controllers.task import ControlProblem
from nncontrol.diagrams.parameters import constant
from nncontrol.graph.symbols import lift, symbol

SMALLEST_STIR = 0.03
# An `applied` input this many of its ranges from their middle is no input that the plant had.
FARTHEST = 10.0


class ReadingChecks:
    """Until it is `informed`, its memory comes from an operating point: the one that `reset` has
    put in "start", or else an estimate from the first good reading."""

    def __init__(self, task: ControlProblem) -> None:
        self.task, self.moved = task, task.scaling(task.manipulated)
        self.readings, self.fallback, self.rest_map = Readings(task), Fallback(task), RestMap(task)

    def block(self, inputs: dict[str, Any], learning: bool) -> Equations:
        task, point = self.task, Rest.layout(self.task)
        memory = self._at_rest(Rest(**point.unpack(symbol(point.size))), symbol())
        switches = dict.fromkeys(("learning", "stepped", "informed", "start_given"), ())
        shapes = {name: lift(value).shape for name, value in memory.items()}
        return Equations(
            "reading checks",
            self._step,
            inputs=inputs,
            states=switches | {"start": (task.order + 2 * task.moves + task.outputs,)} | shapes,
            parameters={name: constant(x) for name, x in self.rest_map.parameters.items()},
            x0={"learning": float(learning)},
        )

    def _step(self, state: Any, given: Any, p: Any) -> tuple[Memory, Memory]:
        task, m, goal = self.task, self.task.outputs, given.goal
        distance = abs(self.moved.inward(given.applied) - task.usable_range.mean(axis=0))
        told = distance <= FARTHEST * np.ptp(task.usable_range, axis=0)
        applied, is_known = np.where(told, given.applied, given.commanded), told | state.stepped
        values, valid = self.readings.screened(given.y, given.measured)
        start = self._start(state, values, valid, applied, is_known, p)
        fresh = self._at_rest(start, state.start_given)
        memory = {name: np.where(state.informed, state[name], x) for name, x in fresh.items()}
        informed = state.informed | state.start_given | np.any(valid[:m])

        commanded = np.where(state.informed, given.commanded, self.moved.outward(start.u))
        last = np.where(told, applied, commanded)
        u, steady = self.moved.inward(last), self._steady(goal, p)
        before = memory | {"goal": memory["last_goal"]}
        verdict, checks = self.readings.checked(before, values, valid, u, goal)
        own = checks | self.fallback.updated(memory, verdict, u, goal, steady)
        complete = ~np.any(verdict.faulty) & np.all(checks["missed"] == 0) & given.r_valid

        # The law is told that a loop without a sensor is on target, and may not move its input.
        # So it goes on with the other loops.
        y, measured = np.where(verdict.dead, given.ym, verdict.reading), checks["reading"][m:]
        restart = verdict.restart & state.informed
        is_imposed = (verdict.dead | restart)[task.loops]
        imposed = np.where(
            verdict.dead[task.loops],
            self.fallback.input(own, verdict, steady, applied, is_known),
            self.moved.outward(self._steady(y, p) + own["offset"]),
        )
        resting = np.where(is_imposed, given.lowest, u)
        present = Rest._make([*self.rest_map(y, p), resting, y, measured, np.all(is_known)])
        rest = [np.where(state.start_given, *pair) for pair in zip(start, present, strict=True)]
        stir = self._stir(memory, goal, last, commanded)
        own |= {"last_goal": goal, "stir": stir, "measured": measured, "applied": last}
        own |= {"stepped": 1, "informed": informed, "start_given": 0}
        return state | own, {
            "reading": y,
            "seen": verdict.seen | verdict.dead,
            "last_u": u,
            "slip": (last - commanded) / self.moved.spread,
            "disturbance": measured,
            "last_measured": memory["measured"],
            "stirred": stir > SMALLEST_STIR,
            "learning": state.learning * (complete & np.all(verdict.informative)),
            "restart": np.any(restart) | ~state.informed,
            "operating_point": Rest.layout(task).pack(Rest._make(rest)._asdict()),
            "starting": ~state.informed,
            "first_y": start.y,
            "held": last,
            "ramped": informed | is_known,
            "imposed": imposed,
            "is_imposed": is_imposed,
            "complete": complete,
        }

    def _at_rest(self, rest: Rest, given: Any) -> Memory:
        healthy = self.fallback.at_rest(rest)
        checks = self.readings.at_rest(rest, rest.balance + healthy["offset"], given)
        own = {"last_goal": rest.y, "stir": 0.0, "measured": rest.measured}
        return checks | healthy | own | {"applied": self.moved.outward(rest.u)}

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
        return Rest._make([*np.split(start, ends), measured, 1])

    def _stir(self, memory: Memory, goal: Any, last: Any, commanded: Any) -> Any:
        """How much the set points have moved of late."""
        fading = np.exp(-3 / (self.task.settling + self.task.dead_time + 5))
        # An actuator that does not follow teaches nothing about the plant.
        jammed = np.any((last == memory["applied"]) & (last != commanded))
        moved = np.sum(abs(goal - memory["last_goal"]))
        return np.where(jammed, 0, fading * memory["stir"] + moved)

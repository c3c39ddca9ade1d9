"""What every controller has around its law: units, limits, checks of its signals, and a safe start.

The result is one diagram. Its inputs are r, y, applied and measured, and its outputs are u, the
status, the reference model's output, and what the law shows of its adaptation.
"""

from typing import Any, NamedTuple

import numpy as np

from nncontrol.arrays import Array
from nncontrol.controllers import sensors
from nncontrol.controllers.law import Law, Memory, Now, Rest
from nncontrol.controllers.status import Status
from nncontrol.diagrams.diagram import Diagram
from nncontrol.diagrams.parameters import constant
from nncontrol.diagrams.tracing import Values
from nncontrol.graph.symbols import concatenate, lift, symbol
from nncontrol.records.channels import bus

# In scaled units: set points beyond this are taken as this, and a memory beyond that has failed.
FARTHEST_GOAL, BLOWN_UP = 100.0, 1e15
SMALLEST_STIR = 0.03


class Layout(NamedTuple):
    """Where each named part of a controller's state is."""

    shapes: dict[str, tuple[int, ...]]

    @property
    def places(self) -> dict[str, slice]:
        ends = np.cumsum(
            [0, *(np.prod(shape, dtype=int) for shape in self.shapes.values())]
        ).tolist()
        return dict(zip(self.shapes, map(slice, ends, ends[1:]), strict=False))

    def unpack(self, state: Any) -> Memory:
        return {
            name: state[place].reshape(self.shapes[name]) for name, place in self.places.items()
        }

    def pack(self, memory: Memory) -> Any:
        return concatenate(lift(memory[name]).ravel() for name in self.shapes)


class Shell:
    """Builds the diagram.

    Until it is `started` the controller takes its memory from an operating point: the one that
    `reset` has put in "start", or else an estimate from the first good measurement.
    """

    def __init__(self, law: Law) -> None:
        self.law, self.task = law, law.task
        task, m, nu = self.task, self.task.outputs, self.task.moves
        self.sizes = [m, m, nu, len(task.measured)]
        self.parameters = {
            name: constant(value) for name, value in (law.parameters | self._constants()).items()
        }
        p = Values({name: symbol(*entry.value.shape) for name, entry in self.parameters.items()})
        rest = Rest(*map(symbol, [task.core.nstates, nu, nu, m, len(task.measured)]))
        # Exported C switches adaptation through the first element.
        switches = {
            "learning": (),
            "started": (),
            "start": (task.core.nstates + 2 * nu + m,),
            "start_given": (),
        }
        self.layout = Layout(
            switches | {k: lift(v).shape for k, v in self._at_rest(rest, p).items()}
        )

    def diagram(self, name: str) -> Diagram:
        size, task = (
            sum(np.prod(shape, dtype=int) for shape in self.layout.shapes.values()),
            self.task,
        )
        x0 = np.zeros(size)
        x0[self.layout.places["learning"]] = task.adapt and self.law.adapts
        self.shown: list[str] = []
        made = Diagram(
            name,
            self._step,
            inputs=sum(self.sizes),
            states=int(size),
            parameters=self.parameters,
            dt=task.model.dt,
            x0=x0,
        )
        inputs = dict(zip(("r", "y", "applied", "measured"), self.sizes, strict=True))
        return made.named(
            inputs=inputs,
            outputs=[*bus("u", task.moves), "status", *bus("target", task.outputs), *self.shown],
        )

    def _constants(self) -> dict[str, Array]:
        """Rest points as piecewise linear functions of the outputs, for an undescribed start."""
        points = self.task.points
        y = np.array([point.y for point in points])
        knots = np.linspace(
            y.min(axis=0), y.max(axis=0), max(2, len(points) // y.shape[1] ** 2 - 2)
        )
        reach = 0.2 * np.ptp(y, axis=0)
        knots[0], knots[-1] = knots[0] - reach, knots[-1] + reach
        features = np.array([_features(row, knots) for row in y])
        wanted = np.array([np.append(point.x, point.u[self.task.manipulated]) for point in points])
        ridge = 1e-5 * np.eye(features.shape[1])
        return {
            "rest_fit": np.linalg.solve(features.T @ features + ridge, features.T @ wanted),
            "knots": knots,
        }

    def _at_rest(self, rest: Rest, p: Any) -> Memory:
        own = {
            "goal": rest.y,
            "transient": np.zeros(len(self.task.reference.A)),
            "stir": 0.0,
            "command": self.task.scaling(self.task.manipulated).outward(rest.u),
            "applied": self.task.scaling(self.task.manipulated).outward(rest.u),
            "measured": rest.measured,
        }
        return own | sensors.at_rest(rest.y) | self.law.at_rest(rest, p)

    def _start(self, state: Memory, y: Any, applied: Any, measured: Any, p: Any) -> Rest:
        task, n = self.task, self.task.core.nstates
        y = np.where(_is_near(y, task.output_range), y, task.output_range.mean(axis=0))
        x, balance = np.split(_features(y, p.knots) @ p.rest_fit, [n])
        u = np.where(
            _is_near(applied, task.usable_range), applied, np.clip(balance, *task.usable_range)
        )
        start = np.where(state["start_given"], state["start"], np.concatenate([x, balance, u, y]))
        span = task.input_range[:, task.measured]
        usual = np.where(_is_near(measured, span), measured, span.mean(axis=0))
        return Rest._make([*np.split(start, np.cumsum([n, task.moves, task.moves])), usual])

    def _step(self, x: Any, signals: Any, p: Any) -> tuple[Any, Any]:
        task, state = self.task, self.layout.unpack(x)
        moved, sensed, reference = (
            task.scaling(task.manipulated),
            task.model.scalings[1],
            task.reference,
        )
        r, y, applied, measured = np.split(signals, np.cumsum(self.sizes)[:-1])
        y, measured = sensed.inward(y), task.scaling(task.measured).inward(measured)
        fresh = self._at_rest(self._start(state, y, moved.inward(applied), measured, p), p)
        memory = {
            name: np.where(state["started"], state[name], value) for name, value in fresh.items()
        }

        seen, sensing = sensors.screened(memory, y, task.output_range)
        known = _is_near(measured, task.input_range[:, task.measured])
        goal = np.clip(
            sensed.inward(reference.gain @ np.where(np.isfinite(r), r, 0)),
            -FARTHEST_GOAL,
            FARTHEST_GOAL,
        )
        goal = np.where(np.all(np.isfinite(r)), goal, memory["goal"])
        change = goal - memory["goal"]
        transient = reference.A @ memory["transient"] - reference.rest @ change
        stir = np.exp(-3 / (reference.settling + task.dead_time + 5)) * memory["stir"] + np.sum(
            abs(change)
        )
        last = np.where(
            _is_near(moved.inward(applied), task.usable_range), applied, memory["command"]
        )
        # An actuator that does not follow teaches nothing about the plant.
        stir = np.where(np.any((last == memory["applied"]) & (last != memory["command"])), 0, stir)
        lowest, highest = (np.clip(last + rate, *task.limits) for rate in task.rates)
        healthy = np.all(seen) & np.all(known) & np.all(np.isfinite(r))
        learning = state["learning"] * healthy
        now = Now(
            goal=goal,
            transient=transient,
            target=goal + reference.C @ transient,
            y=sensing["good"],
            seen=seen,
            u=moved.inward(last),
            measured=np.where(known, measured, memory["measured"]),
            lowest=moved.inward(lowest),
            highest=moved.inward(highest),
            stirred=stir > SMALLEST_STIR,
            learning=learning,
        )
        decision = self.law.decide(memory, now, p)

        # A law that has failed holds the last input, and starts afresh at the next sample.
        sound = (
            sum(np.sum(abs(lift(part))) for part in [decision.u, *decision.memory.values()])
            < BLOWN_UP
        )
        # Without a single good reading yet, nothing is known that could justify a move.
        informed = state["started"] | state["start_given"] | np.all(seen)
        wanted = moved.outward(decision.u)
        u, slack = np.where(sound & informed, wanted, last), 1e-9 * moved.spread
        u = np.where(u < lowest + slack, lowest, np.where(u > highest - slack, highest, u))
        flags = {
            Status.ADAPTING: learning,
            Status.PAUSED: (1 - learning) * self.law.adapts,
            Status.SATURATED: np.any((u == lowest) | (u == highest)),
            Status.OUTSIDE_DATA: _is_outside(now.y, task.output_range)
            | _is_outside(task.merged(moved.inward(u), now.measured), task.input_range),
            Status.BAD_MEASUREMENT: ~healthy,
            Status.FALLEN_BACK: ~sound | decision.fallen_back,
        }
        restart = np.concatenate(
            self._start(state | {"start_given": 0}, now.y, moved.inward(u), measured, p)[:4]
        )
        own = {
            "goal": goal,
            "transient": transient,
            "stir": stir,
            "command": u,
            "applied": last,
            "measured": now.measured,
        }
        switches = {"started": sound & informed, "start": restart, "start_given": ~sound}
        self.shown = [
            label for name, value in decision.shown.items() for label in bus(name, lift(value).size)
        ]
        status = sum(int(flag) * value for flag, value in flags.items())
        shown = [u, status, sensed.outward(now.target), *decision.shown.values()]
        return self.layout.pack(state | switches | own | sensing | decision.memory), np.concatenate(
            [lift(x).ravel() for x in shown]
        )


def _features(y: Any, knots: Any) -> Any:
    return np.append(1, np.clip(y, knots[:-1], knots[1:]) - knots[:-1])


def _is_near(signal: Any, span: Array) -> Any:
    return abs(signal - span.mean(axis=0)) <= sensors.FARTHEST * np.maximum(np.ptp(span, axis=0), 1)


def _is_outside(signal: Any, span: Array) -> Any:
    return np.any(abs(signal - span.mean(axis=0)) > 0.55 * np.ptp(span, axis=0) + 1e-9)

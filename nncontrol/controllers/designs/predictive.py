"""Neural predictive control, solved by CasADi at every sample."""

from __future__ import annotations

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import lru_cache
from threading import Lock
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from nncontrol.arrays import Array, count, limit_pair
from nncontrol.backends.casadi import casadi_function
from nncontrol.controllers.controller import Controller
from nncontrol.controllers.designs.adaptive import Adaptive, AdaptiveLaw, Ahead
from nncontrol.controllers.designs.design import Design
from nncontrol.controllers.law import Now
from nncontrol.controllers.supervisor import Supervisor
from nncontrol.controllers.task import ControlProblem
from nncontrol.diagrams.tracing import Values
from nncontrol.graph.graph import Graph
from nncontrol.graph.symbols import symbol
from nncontrol.simulation.status import Status

# The price, in scaled units, of each sample's excursion beyond the output limits.
EXCURSION_COST = 1e3
# Equal plans share a solver, and a solver that two threads use at once crashes the process.
_solving = Lock()


@dataclass(frozen=True)
class Predictive(Design):
    """Plans the inputs over a horizon on the online identifier, within input and output limits.

    It shares the default design's identifier and tuning, and applies that design's input whenever
    the solver fails. A step takes milliseconds, and it cannot be exported to C.

    Args:
        horizon: The samples planned, beyond the dead time. By default, the reference model's
            settling time, from 15 to 60.
        output_limits: The (lowest, highest) outputs, which are exceeded only where they must be.
        most_iterations: The solver's limit in one step.
    """

    horizon: int | None = None
    output_limits: tuple[ArrayLike, ArrayLike] = (-np.inf, np.inf)
    most_iterations: int = 50

    def build(self, task: ControlProblem) -> Controller:
        horizon = (
            int(np.clip(task.settling, 15, 60))
            if self.horizon is None
            else count(self.horizon, "horizon", most=1000)
        )
        limits = np.array(limit_pair(self.output_limits, task.outputs, "output_limits"))
        untuned = Supervisor(task, (law := AdaptiveLaw(task)).block()).controller("predictive")
        controller = PredictiveController(Adaptive().tuned(untuned), untuned.layout, task, True, [])
        controller.planning = Planning(
            *_graphs(law, controller),
            horizon,
            task.model.scalings[1].inward(limits),
            count(self.most_iterations, "most_iterations"),
        )
        return controller


@dataclass(frozen=True)
class Planning:
    """`start` maps the controller's state to where a plan begins, and `step` takes one step of it."""

    start: Graph
    step: Graph
    horizon: int
    output_limits: Array
    most_iterations: int


def _graphs(law: AdaptiveLaw, controller: Controller) -> tuple[Graph, Graph]:
    task, state, last = law.task, symbol(len(controller.state)), symbol(law.task.moves)
    memory, p = controller.layout.unpack(state), Values(controller.diagram.weights)
    now = Now(*[None] * len(Now._fields))._replace(u=last, measured=memory["measured"])
    ahead = Ahead(
        law.identifier,
        law.identifier.belief(memory["estimate"], memory["pivot"]),
        memory["line"],
        now,
        p,
    )
    x, u = symbol(law.order), symbol(task.moves)
    return Graph.of([state, last], [ahead.state]), Graph.of([state, last, x, u], ahead.step(x, u))


@lru_cache(maxsize=8)
def _solver(start: Graph, step: Graph, horizon: int, outputs: int, most_iterations: int) -> Any:
    """Multiple shooting. The variables of each stage are its input, its next state and its excursion."""
    import casadi

    (states,), (moves,), (order,), _ = step.input_shapes
    memory, last, penalty = (
        casadi.SX.sym("memory", states),
        casadi.SX.sym("last", moves),
        casadi.SX.sym("penalty"),
    )
    targets, stages = (
        casadi.SX.sym("targets", outputs, horizon),
        casadi.SX.sym("stages", moves + order + outputs, horizon),
    )
    advance, x, before, cost, constraints = (
        casadi_function(step),
        casadi_function(start)(memory, last),
        last,
        0,
        [],
    )
    for k in range(horizon):
        u, following, excursion = casadi.vertsplit(
            stages[:, k], np.cumsum([0, moves, order, outputs]).tolist()
        )
        predicted, y = advance(memory, last, x, u)
        cost += (
            casadi.sumsqr(y - targets[:, k])
            + penalty * casadi.sumsqr(u - before)
            + EXCURSION_COST * casadi.sum1(excursion)
        )
        constraints += [following - predicted, u - before, y + excursion, y - excursion]
        x, before = following, u
    problem: dict[str, Any] = {
        "x": casadi.vec(stages),
        "p": casadi.vertcat(memory, last, penalty, casadi.vec(targets)),
        "f": cost,
        "g": casadi.vertcat(*constraints),
    }
    quiet: dict[str, Any] = {
        "ipopt.print_level": 0,
        "ipopt.sb": "yes",
        "print_time": False,
        "show_eval_warnings": False,
    }
    return casadi.nlpsol(
        "plan",
        "ipopt",
        problem,
        quiet
        | {
            "ipopt.max_iter": most_iterations,
            "ipopt.tol": 1e-6,
            "ipopt.mu_init": 1e-3,
            "calc_lam_p": False,
        },
    )


class PredictiveController(Controller):
    """Runs the default design's step, and then replaces its input with the plan's first."""

    is_compiled = False
    planning: Planning

    def step(
        self,
        r: ArrayLike,
        y: ArrayLike,
        applied: ArrayLike | None = None,
        measured: ArrayLike | None = None,
    ) -> Array:
        safe, task = super().step(r, y, applied, measured), self.task
        memory, moved = self.layout.unpack(self.state), task.scaling(task.manipulated)
        last = memory["applied"]
        # The plan knows nothing of an input that is imposed for want of a sensor.
        is_blind = Status.BAD_MEASUREMENT | Status.FALLEN_BACK in self.status
        planned = None
        if memory["started"] and not is_blind:
            # Python runs signal handlers in the main thread, where IPOPT would swallow Ctrl-C.
            with ThreadPoolExecutor(1) as other:
                signals = moved.inward(last), moved.inward(safe)
                planned = other.submit(self._plan, memory, *signals).result()
        if planned is not None:
            lowest, highest = (np.clip(last + rate, *task.limits) for rate in task.rates)
            # The solver may overstep a bound by its tolerance.
            u = memory["command"][:] = self._u[:] = np.clip(moved.outward(planned), lowest, highest)
            saturated = (np.minimum(u - lowest, highest - u) < 1e-5 * moved.spread).any()
            self.outputs[task.moves] = (
                self.status & ~Status.SATURATED | Status.SATURATED * saturated
            )
            return u
        self.outputs[task.moves] = self.status | Status.FALLEN_BACK
        return safe

    def _plan(self, memory: dict[str, Array], last: Array, guess: Array) -> Array | None:
        task, plan, reference = self.task, self.planning, self.task.reference
        transient, targets = task.transient_ahead(memory["transient"]), []
        for _ in range(plan.horizon):
            targets.append(memory["goal"] + reference.C @ transient)
            transient = reference.A @ transient
        moved, order, m = task.scaling(task.manipulated), plan.step.input_shapes[2][0], task.outputs
        (low, high), (down, up) = moved.inward(np.array(task.limits)), task.rates / moved.spread
        free, unlimited = np.full(order, np.inf), np.full(m, np.inf)

        def each_stage(*parts: ArrayLike) -> Array:
            return np.tile(np.hstack(parts), plan.horizon)

        resting = np.append(
            memory["estimate"][: task.core.nstates], np.zeros(order - task.core.nstates)
        )
        with _solving:
            solver = _solver(plan.start, plan.step, plan.horizon, m, plan.most_iterations)
            first = solver(
                x0=each_stage(guess, resting, np.zeros(m)),
                p=np.hstack([self.state, last, self.diagram.weights["move_penalty"], *targets]),
                lbx=each_stage(low, -free, np.zeros(m)),
                ubx=each_stage(high, free, unlimited),
                lbg=each_stage(np.zeros(order), down, plan.output_limits[0], -unlimited),
                ubg=each_stage(np.zeros(order), up, unlimited, plan.output_limits[1]),
            )["x"].full()[: task.moves, 0]
            return first if solver.stats()["success"] and np.isfinite(first).all() else None

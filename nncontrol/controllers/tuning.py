"""Offline learning: a law's few free numbers are fitted by running it against perturbed models."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from nncontrol import display
from nncontrol.arrays import Array
from nncontrol.blocks.equations import parameters_of, run_inside
from nncontrol.controllers.task import ControlProblem
from nncontrol.diagrams.diagram import Diagram
from nncontrol.diagrams.parameters import constant
from nncontrol.models.dead_time import delay_line
from nncontrol.models.ensemble import trimmed_mean
from nncontrol.simulation.closed_loop import closed_loop
from nncontrol.simulation.compiled_loop import Setting, Trace, run_compiled
from nncontrol.simulation.scenario import Jump, Scenario
from nncontrol.training.parallel import in_threads

if TYPE_CHECKING:
    from nncontrol.controllers.controller import Controller
    from nncontrol.simulation.loop_response import LoopResponse

# Each rehearsal: the actuator's gain before and after midway, the share of its input that comes a
# sample late, and how far the poles are moved. The first has no noise either.
REHEARSALS = (
    (1, 1, 0, 0),
    (1, 0.7, 0, 0),
    (1, 0.8, 0, 0.3),
    (1, 1.25, 0.1, 0.5),
    (1.2, 0.8, 0, 1),
    (0.85, 1.45, 0.25, 1),
)
SMALL_STEPS = 0.3
# A rehearsal has as many set points as fit in its samples, which bound the time that tuning takes.
SAMPLES, FEWEST_STEPS, MOST_STEPS = 4800, 4, 12
SHORTEST_HOLD, LONGEST_HOLD = 30, 3000
# One percent less error is worth this much more movement of the actuator, in percent.
MOVEMENT_PER_ERROR = 10.0
RESTLESSNESS_COST = 10.0
# The search's steps, as factors, and the least gain for which each is taken. The leap crosses the
# plateau on which a setting does nothing, and has to gain more than a few runs could by chance.
STEPS = (10, 2e-3), (10, 2e-3), (1000, 0.15), (3, 2e-3), (3, 2e-3), (1.7, 2e-3), (1.7, 2e-3)


class Stand:
    """Some of the model's members as a plant in the user's units, with a sluggish actuator and
    movable poles."""

    def __init__(self, task: ControlProblem, chosen: Sequence[int]) -> None:
        self.task, self.chosen = task, chosen
        self.members = members = [task.model.members[i].frozen() for i in chosen]
        (inward, outward), lags = task.model.scalings, task.lags
        ends = np.cumsum([task.moves, lags.sum(), *(member.nstates for member in members)])

        def step(state: Any, u: Any, p: Any) -> tuple[Any, Any]:
            last, line, *states, _ = np.split(state, ends)
            line, late = delay_line(line, inward.inward(u), lags)
            moved = late[task.manipulated]
            felt = task.merged(
                moved + p.lateness * (last - moved) + p.feedback @ states[0], late[task.measured]
            )
            steps = (
                run_inside(m, f"{i}.", p, x, felt)
                for i, (m, x) in enumerate(zip(members, states, strict=True))
            )
            following, outputs = zip(*steps, strict=True)
            return np.concatenate([moved, line, *following]), outward.outward(trimmed_mean(outputs))

        parameters = {
            "lateness": constant(0),
            "feedback": constant(np.zeros((task.moves, members[0].nstates))),
        }
        for i, member in enumerate(members):
            parameters |= parameters_of(member, f"{i}.")
        self.diagram = Diagram(
            "model",
            step,
            inputs=task.model.ninputs,
            states=int(ends[-1]),
            parameters=parameters,
            dt=task.model.dt,
        )

    def at_rest(self, index: int) -> Array:
        point = self.task.points[index]
        u, y = np.tile(point.u, (30, 1)), np.tile(point.y, (30, 1))
        states = [
            member.filtered(u, y).final[0] if i else point.x
            for i, member in zip(self.chosen, self.members, strict=True)
        ]
        return np.concatenate(
            [point.u[self.task.manipulated], np.repeat(point.u, self.task.lags), *states]
        )

    def perturbed(self, lateness: float, shift: float, random: np.random.Generator) -> Diagram:
        first, room = self.members[0], np.ptp(self.task.usable_range, axis=0)
        assert first.prior is not None
        direction = random.normal(size=(len(room), first.nstates)) / np.sqrt(
            first.nstates * np.diag(first.prior.covariance)
        )
        return self.diagram.with_weights(
            {"lateness": lateness, "feedback": 0.03 * shift * room[:, None] * direction}
        )


def hold_time(task: ControlProblem) -> int:
    """For how long a rehearsal holds a set point: until the reference model has settled, and the
    plant has had time to answer."""
    wanted = max(2 * (task.settling + task.dead_time) + 15, task.dynamics.samples.max())
    return int(np.clip(wanted, SHORTEST_HOLD, LONGEST_HOLD))


def _set_points(task: ControlProblem, visited: Any) -> Array:
    """Rows of set points that lead to these rest points in turn."""
    settled = task.model.scalings[1].outward(np.array([task.points[i].y for i in visited]))
    return np.repeat(settled @ np.linalg.inv(task.reference.gain).T, hold_time(task), axis=0)


def usual_measured(task: ControlProblem) -> Array:
    return task.model.domain.inputs.mean(axis=0)[task.measured, None]


def stage(task: ControlProblem, r: Array, scenario: Scenario, held: Array) -> Setting:
    """The setting of a run on the model, with the measured inputs at their usual values."""
    time, sizes = np.arange(len(r), dtype=float), (task.moves, task.outputs, len(task.measured))
    drawn = replace(scenario, measured=usual_measured(task)).drawn(time, *sizes, task.seed)
    return Setting(r, *drawn, 0, np.append(task.manipulated, task.measured), {}, held)


def rehearse(controller: Controller) -> LoopResponse:
    """A run on the whole model, through set points across its range."""
    task, fresh = controller.task, controller.copy()
    fresh.reset()
    stand = Stand(task, range(len(task.model.members)))
    visited = np.random.default_rng(0).permutation(len(task.points))[:6]
    scenario = Scenario(measured=usual_measured(task))
    return closed_loop(
        stand.diagram,
        fresh,
        _set_points(task, visited).T,
        x0=stand.at_rest(visited[0]),
        scenario=scenario,
    )


class Rehearsals:
    """Runs with set-point steps, noise, and an upset midway, on models that are each somewhat wrong."""

    def __init__(self, task: ControlProblem) -> None:
        self.task, self.runs = task, list[tuple[Diagram, Array, Setting]]()
        random, members = np.random.default_rng(task.seed), len(task.model.members)
        # Where the members disagree the data say little, and the loop must not depend on it.
        stands = [
            Stand(task, chosen)
            for chosen in dict.fromkeys([tuple(range(members)), (members // 2,), (0,)])
        ]
        moved, spread = task.scaling(task.manipulated), task.model.scalings[1].spread
        room = np.ptp(task.usable_range, axis=0)
        reach = np.abs(task.step_response(min(task.settling, LONGEST_HOLD) + 1)[:, -1]) @ room
        small = np.clip(
            0.15 * np.median(reach) / np.ptp(task.output_range, axis=0).mean(), 0.01, SMALL_STEPS
        )
        steps = np.clip(SAMPLES // hold_time(task), FEWEST_STEPS, MOST_STEPS)
        for before, after, lateness, shift in REHEARSALS:
            visited = np.resize(random.permutation(len(task.points)), steps)
            r, upset = _set_points(task, visited), float(before != after)
            # Large steps may be all saturation, and tell nothing about small ones.
            r = r[0] + (r - r[0]) * (small if len(self.runs) % 2 else 1)
            pivot = moved.outward(task.usable_range.mean(axis=0))
            load = 0.05 * upset * room * moved.spread * random.choice([-1, 1], task.moves)
            scenario = Scenario(
                noise=task.noise * spread * bool(self.runs),
                gain=Jump(before, after, 0.46),
                load=Jump((1 - before) * pivot, (1 - after) * pivot + load, 0.46),
                output_load=Jump(0, 0.1 * small * shift * spread, 0.8),
            )
            stand = stands[len(self.runs) // 2 % len(stands)]
            plant, setting = (
                stand.perturbed(lateness, shift, random),
                stage(task, r, scenario, pivot),
            )
            self.runs.append((plant, stand.at_rest(visited[0]), setting))

    def run(self, controller: Diagram, index: int) -> tuple[Trace, Array]:
        plant, x0, setting = self.runs[index]
        return run_compiled(plant, x0, controller, controller.x0, setting)

    def errors(self, trace: Trace) -> Array:
        target = trace.shown[:, self.task.moves + 1 :][:, : self.task.outputs]
        errors = (trace.y - target)[hold_time(self.task) :] / self.task.model.scalings[1].spread
        return np.nan_to_num(errors, nan=10).clip(-10, 10)

    def cost(self, controller: Diagram) -> float:
        """The log of the tracking error and, at its lower price, of the movement."""
        errors, moves = [], []
        for index in range(len(self.runs)):
            trace, _ = self.run(controller, index)
            errors.append(np.sqrt(np.mean(self.errors(trace) ** 2)))
            u = trace.shown[:, : self.task.moves] / self.task.scaling(self.task.manipulated).spread
            moves.append(np.abs(np.diff(u, axis=0, prepend=u[:1])))
        # Without noise, an input that is still moving as each step ends is oscillating.
        hold = hold_time(self.task)
        restless = moves[0][np.arange(len(moves[0])) % hold > 0.7 * hold].mean()
        movement = np.mean([move.mean() for move in moves])
        # Between the mean, which one bad run rules, and the geometric mean, which would forgive it.
        error = np.mean(np.sqrt(errors)) ** 2
        return float(
            np.log(error + 1e-4)
            + np.log(movement + 1e-4) / MOVEMENT_PER_ERROR
            + np.log1p(RESTLESSNESS_COST * restless)
        )

    def tuned(self, controller: Diagram, bounds: Mapping[str, tuple[float, float]]) -> Diagram:
        """The best values of the named parameters, by a pattern search over their logarithms.

        Saturation, gates and the guard make the cost too rough for gradients.
        """
        names, known = list(bounds), dict[bytes, float]()

        def with_values(values: Array) -> Diagram:
            return controller.with_weights(dict(zip(names, values, strict=True)))

        def cost(values: Array) -> float:
            # The search often steps back to where it has been.
            if (key := np.float32(values).tobytes()) not in known:
                known[key] = self.cost(with_values(values))
            return known[key]

        best = np.array([controller.weights[name] for name in names])
        low, high = np.transpose(list(bounds.values()))
        moves = [(step**unit, gain) for step, gain in STEPS for unit in np.eye(len(names))]
        with display.progress_bar(len(moves), "tuning") as bar:
            for move, gain in moves:
                for _ in range(4):
                    lowest, rivals = cost(best), np.clip([best * move, best / move], low, high)
                    costs = in_threads(cost, list(rivals))
                    if min(costs) > lowest - gain:
                        break
                    best = rivals[np.argmin(costs)]
                bar.update()
        return with_values(best)

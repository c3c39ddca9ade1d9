"""The default: model-reference indirect adaptive control.

At each sample the identifier is brought up to date and run through the dead time. There it is
linearised, and one step of a Riccati recursion brings the cost-to-go P up to date, for the cost

    sum of |y - reference model|^2 + move_penalty |change of u|^2.

The input is the one within the limits that leaves the least cost after one step of the nonlinear
model. So the gains follow the operating point and all that the identifier learns. The recursion
works on how the state would change if the input were held, which needs no steady-state target and
has no integrator to wind up.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from nncontrol.arrays import positive
from nncontrol.controllers.controller import Controller
from nncontrol.controllers.designs.design import Design
from nncontrol.controllers.hunting import CALMEST
from nncontrol.controllers.identifier import NOISIEST, TUNING, Belief, Identifier
from nncontrol.controllers.law import Decision, Law, Memory, Now, Rest
from nncontrol.controllers.supervisor import Supervisor
from nncontrol.controllers.task import ControlProblem
from nncontrol.controllers.tuning import Rehearsals
from nncontrol.diagrams.diagram import Diagram
from nncontrol.graph.dual import linearised
from nncontrol.graph.stacking import stacked
from nncontrol.graph.symbols import concatenate, lift, symbol
from nncontrol.kalman import kalman_update
from nncontrol.models.dead_time import delay_line

# The input's effect is measured across this distance, so that a flat spot cannot trap the law. In
# a dead zone the distance doubles at each sample, and afterwards it shrinks by this factor.
SECANT, NARROWING = 0.2, 0.9
# An input or an output with less than this share of its usual slope has none.
FLAT = 0.03
STEP_SHARES = np.array([1.0, 0.5, 0.25, 0.1])
BOUNDS = {
    "move_penalty": (1e-5, 1e3),
    "load_drift": (1e-6, 1e4),
    "alarm": (1e-2, 1e3),
    "bias_drift": (1e-5, 1e2),
    "state_drift": (1e-7, 1e3),
}
LEARNING_BOUNDS = {"gain_variance": (1e-4, 0.1), "pole_variance": (1e-6, 0.03)}


@dataclass(frozen=True)
class Adaptive(Design):
    """Model-reference indirect adaptive control, tuned on perturbed copies of the model.

    Args:
        caution: Multiplies the tuned penalty on moves. Above 1 the input is calmer and slower.
    """

    caution: float = 1.0

    def __post_init__(self) -> None:
        positive(self.caution, "caution")

    def build(self, task: ControlProblem) -> Controller:
        controller = Supervisor(task, AdaptiveLaw(task).block()).controller("adaptive")
        controller.diagram = self.tuned(controller)
        return controller

    def tuned(self, controller: Controller) -> Diagram:
        task, diagram, layout = controller.task, controller.diagram, controller.layout
        rehearsals = Rehearsals(task)

        def warmed(diagram: Diagram) -> Diagram:
            cost_to_go = layout.unpack(rehearsals.run(diagram, 0)[1])["cost_to_go"]
            return (
                diagram.with_weights({"first_cost_to_go": cost_to_go})
                if np.isfinite(cost_to_go).all()
                else diagram
            )

        # The same settings serve with and without adaptation, so that switching it off is safe.
        frozen = diagram.x0.copy()
        frozen[layout.places["learning"]] = 0
        tuned = rehearsals.tuned(
            warmed(diagram).with_initial_state(frozen), BOUNDS
        ).with_initial_state(diagram.x0)
        if task.adapt:
            tuned = rehearsals.tuned(tuned, LEARNING_BOUNDS)
        # The guards come last, so that the tuning cannot lean on them. An unstable plant needs its
        # gain, and would be lost by calming.
        guards = {"noisiest": NOISIEST, "calmest": 1 if task.is_unstable else CALMEST}
        penalty = self.caution * tuned.weights["move_penalty"]
        return warmed(tuned.with_weights(guards | {"move_penalty": penalty}))


class Ahead:
    """The identifier from the sample at which the present input first acts.

    Its state is the model's, and the inputs on their way through any longer delays.
    """

    def __init__(self, identifier: Identifier, belief: Belief, line: Any, now: Now, p: Any) -> None:
        task = identifier.task
        self.identifier, self.belief, self.p, self.task = identifier, belief, p, task
        self.lags = task.lags[task.manipulated] - task.dead_time
        starts = (np.cumsum(task.lags) - task.lags)[task.manipulated]
        on_the_way = [
            line[start : start + lag] for start, lag in zip(starts, self.lags, strict=True)
        ]
        x, held = belief.x, task.merged(now.u, now.measured)
        for _ in range(task.dead_time):
            line, late = delay_line(line, held, task.lags)
            x = identifier.advance(belief, x, late, p)
        self.measured = delay_line(line, held, task.lags)[1][task.measured]
        self.state = concatenate([x, *on_the_way])

    def inputs(self, state: Any, u: Any) -> tuple[Any, Any]:
        """The next inputs on their way, and all those that reach the model now."""
        line, late = delay_line(state[len(self.belief.x) :], u, self.lags)
        return line, self.task.merged(late, self.measured)

    def output(self, state: Any, inputs: Any) -> Any:
        return self.identifier.output(self.belief, state[: len(self.belief.x)], inputs, self.p)

    def step(self, state: Any, u: Any) -> tuple[Any, Any]:
        """The next state, and the output that is measured there."""
        line, inputs = self.inputs(state, u)
        x = self.identifier.advance(self.belief, state[: len(self.belief.x)], inputs, self.p)
        return concatenate([x, line]), self.output(x, inputs)


class AdaptiveLaw(Law):
    adapts = True

    def __init__(self, task: ControlProblem) -> None:
        super().__init__(task)
        self.identifier, reference = Identifier(task), task.reference
        self.order = task.core.nstates + int((task.lags[task.manipulated] - task.dead_time).sum())
        miss = np.hstack([np.zeros((task.outputs, self.order)), np.eye(task.outputs), -reference.C])
        self.stage_cost = miss.T @ miss
        response = np.abs(task.step_response(max(2, task.settling // 4))[:, -1]).max(axis=(1, 2))
        guess = float(np.clip(0.3 * np.median(response) ** 2, *BOUNDS["move_penalty"]))
        A, B, C, D = task.slopes[2:]
        self.usual_effect = np.median(np.abs(np.hstack([A @ B, C @ B + D])).sum(axis=1), axis=0)
        self.parameters = (
            self.identifier.parameters
            | TUNING
            | {"move_penalty": guess, "first_cost_to_go": self.stage_cost}
        )

    def at_rest(self, rest: Rest, p: Any) -> Memory:
        own = {"cost_to_go": p.first_cost_to_go, "secant": np.full(self.task.moves, SECANT)}
        return self.identifier.at_rest(rest, p) | own

    def decide(self, memory: Memory, now: Now, p: Any) -> Decision:
        task, cost_to_go = self.task, memory["cost_to_go"]
        belief, remembered, fallen_back = self.identifier.update(memory, now, p)
        ahead = Ahead(self.identifier, belief, remembered["line"], now, p)
        transient, penalty = (
            task.transient_ahead(now.transient),
            p.move_penalty * memory["calm"] ** 2,
        )

        def outcome(u: Any) -> Any:
            """After one step under u: how the state would go on, the error, and the target's state."""
            state, y = ahead.step(ahead.state, u)
            return concatenate([ahead.step(state, u)[0] - state, y - now.goal, transient])

        secant = memory["secant"]
        probes = secant * np.vstack([np.zeros(task.moves), np.eye(task.moves), -np.eye(task.moves)])
        held, raised, lowered = np.split(
            _for_each_row(outcome, now.u + probes), [1, 1 + task.moves]
        )
        effect = (raised - lowered) / (2 * secant[:, None])
        flat = np.sum(abs(effect), axis=1) < FLAT * self.usual_effect
        secant = np.clip(
            secant * np.where(flat, 2, NARROWING),
            SECANT,
            np.ptp(task.usable_range, axis=0) + SECANT,
        )
        # The Riccati recursion is the Kalman filter's, with the input's effect as the measurement.
        _, remaining, curvature = kalman_update(cost_to_go, effect, penalty, np.zeros(task.moves))
        move = _least_in_box(
            curvature, effect @ (cost_to_go @ held[0]), now.lowest - now.u, now.highest - now.u
        )

        moves = np.outer(STEP_SHARES, move)
        outcomes = _for_each_row(outcome, now.u + moves)
        costs = np.sum(outcomes @ cost_to_go * outcomes, axis=1) + penalty * np.sum(
            moves * moves, axis=1
        )
        best, lowest_cost = moves[0], costs[0]
        for shorter, cost in zip(moves[1:], costs[1:], strict=True):
            # The margin keeps rounding from deciding, so that every machine takes the same step.
            better = cost < 0.999 * lowest_cost - 1e-9
            best, lowest_cost = np.where(better, shorter, best), np.where(better, cost, lowest_cost)

        transition = self._transition(ahead, now.u + best, now.goal)
        cost_to_go = self.stage_cost + task.discount * (transition.T @ remaining @ transition)
        return Decision(
            now.u + best,
            remembered | {"cost_to_go": cost_to_go, "secant": secant},
            fallen_back | (memory["calm"] > 2),
            self.identifier.shown(belief),
        )

    def _transition(self, ahead: Ahead, u: Any, goal: Any) -> Any:
        """How an outcome evolves while the input is held."""
        m, order, reference = self.task.outputs, self.order, self.task.reference
        state = ahead.step(ahead.state, u)[0]
        _, slopes = linearised(lambda at: ahead.step(at, u)[0], state)
        y, seen = linearised(lambda at: ahead.output(at, ahead.inputs(state, u)[1]), state)

        # An output that is off its scale has no slope, but the way back is the usual one.
        usual = np.pad(
            np.median(self.task.slopes.C, axis=0), [(0, 0), (0, order - len(ahead.belief.x))]
        )
        spread = np.pad(self.identifier.state_spread, (0, order - len(ahead.belief.x)))
        flat = abs(seen) @ spread < FLAT * abs(usual) @ spread
        inward = (goal - y) * (self.task.output_range.mean(axis=0) - y) > 0
        seen = np.where((flat & inward)[:, None], usual, seen)

        size = order + m + len(reference.A)
        rest = np.zeros((size, size - order))
        rest[order : order + m, :m], rest[order + m :, m:] = np.eye(m), reference.A
        return np.hstack([concatenate([slopes, seen, np.zeros((len(reference.A), order))]), rest])


def _for_each_row(function: Any, rows: Any) -> Any:
    row = symbol(rows.shape[1])
    return stacked([function(row)], {row: lift(rows)})[0]


def _least_in_box(curvature: Any, slope: Any, low: Any, high: Any) -> Any:
    """The d within its bounds that about minimises d' curvature d / 2 + slope' d."""
    d = list(np.clip(-np.linalg.solve(curvature, slope), low, high))
    for i in [*range(len(d))] * (4 if len(d) > 1 else 0):
        d[i] = np.clip(
            d[i] - (curvature[i] @ lift(d) + slope[i]) / curvature[i, i], low[i], high[i]
        )
    return lift(d)

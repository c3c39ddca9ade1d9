"""The neural controller, and the loop round the model in which it learns, offline and online alike.

The loop runs ahead of the plant by the dead time, on the model's input v. A network gives the gains
of a state feedback in velocity form,

    v(k) = v(k-1) - K(state, v, error) d,    d = (the state's change if v is held, error, transient)

so that, whatever its weights, it has integral action. Its loss is |y - ym|^2 + penalty |change of v|^2.
"""

from typing import Any

import numpy as np

from nncontrol.analysis.local import local
from nncontrol.arrays import Array
from nncontrol.blocks.equations import Equations, parameters_of, run_inside
from nncontrol.blocks.mlp import MLP
from nncontrol.blocks.surrogate import StraightThrough
from nncontrol.controllers.law import Memory
from nncontrol.controllers.task import ControlProblem
from nncontrol.diagrams.connections import connect
from nncontrol.diagrams.diagram import Diagram
from nncontrol.diagrams.layout import Layout
from nncontrol.diagrams.parameters import constant
from nncontrol.models.dead_time import delay_line

# The distance from the reference model is about this share of the distance from the set point.
MISS_SHARE = 0.3


class Policy:
    """The loop's blocks. Its `state` is the model's, the inputs on their way through any delays
    longer than the shortest, and the last v.

    Attributes:
        signals: What the loop reads. `estimate` is the state, and `weight` multiplies the errors.
        states: Rows of it at the task's rest points.
        outputs: The same of the output.
    """

    def __init__(self, task: ControlProblem, hidden: int) -> None:
        n, m, nu = task.core.nstates, task.outputs, task.moves
        self.task, self.lags = task, task.lags[task.manipulated] - task.dead_time
        self.order, self.model = n + int(self.lags.sum()), parameters_of(task.core, "model.")
        self.size = self.order + m + len(task.reference.A)
        shapes: dict[str, Any] = {"estimate": self.order + nu, "bias": m, "poles": (nu, n)}
        shapes |= {"disturbance": len(task.measured), "goal": m, "ahead": len(task.reference.A)}
        self.signals = Layout.of(shapes | {"floor": nu, "ceiling": nu, "weight": 1}, "signals")
        x, u, self.outputs = map(np.array, list(zip(*task.points, strict=True))[:3])
        v = u[:, task.manipulated]
        self.states = np.hstack([x, np.repeat(v, self.lags, axis=1), v])
        self.usual = task.input_range.mean(axis=0)[task.measured]
        spread = np.sqrt(np.diag(task.core.prior.covariance)) if task.core.prior else np.ones(n)
        self._centre = np.concatenate([x.mean(axis=0), v.mean(axis=0), np.zeros(2 * m)])
        self._spread = np.concatenate([spread, np.ones(nu + m), np.full(m, MISS_SHARE)])
        self.net = MLP(n + nu + 2 * m, nu * self.size, hidden, output_gain=0.01, seed=task.seed)

    def _step(self, state: Any, v: Any, measured: Any, p: Any) -> tuple[Any, Any]:
        """The model's next state, and the output that is measured there."""
        core = self.task.core
        line, late = delay_line(state[core.nstates : self.order], v, self.lags)
        inputs = self.task.merged(late, measured)
        x = run_inside(core, "model.", p, state[: core.nstates], inputs)[0]
        return np.concatenate([x, line]), run_inside(core, "model.", p, x, inputs)[1]

    def riccati_gains(self, penalty: float) -> Array:
        """The best K at each rest point, for the linearised model without limits."""
        from scipy.linalg import block_diag, solve_discrete_are

        task, n, m, reference = self.task, self.order, self.task.outputs, self.task.reference
        sizes: dict[str, Any] = {"inputs": task.moves, "states": n, "parameters": self.model}
        model = Diagram("model", lambda x, v, p: self._step(x, v, self.usual, p), **sizes)
        miss, cost = (
            np.hstack([np.zeros((m, n)), np.eye(m), -reference.C]),
            penalty * np.eye(task.moves),
        )
        gains = []
        for A, B, C, D in zip(*local(model, *np.split(self.states, [n], 1))[2:], strict=True):
            transition = block_diag(A, np.eye(m), reference.A)
            transition[n : n + m, :n] = C
            effect = np.vstack([B, D, np.zeros((len(reference.A), task.moves))])
            P = solve_discrete_are(np.sqrt(task.discount) * transition, effect, miss.T @ miss, cost)
            gains.append(np.linalg.solve(cost + effect.T @ P @ effect, effect.T @ P))
        return np.array(gains)

    def loop(self, net: Diagram, gains: Array, penalty: float, online: bool) -> Diagram:
        """From `signals` to the weighted `miss` and `move`, and online to `v` too.

        The network changes the median of `gains` in units of their size. Online the state has the
        value of `estimate`, and offline it does so where the further input `start` is 1.
        """
        task, n, reference = self.task, self.order, self.task.reference
        rates = task.rates / task.scaling(task.manipulated).spread

        def features(x: Any, u: Any, p: Any) -> tuple[Memory, Memory]:
            following, y = self._step(u.state, u.state[n:], u.disturbance, p)
            error = y + u.bias - u.goal
            point = [
                u.state[: task.core.nstates],
                u.state[n:],
                error,
                error - reference.C @ u.ahead,
            ]
            return {}, {
                "d": np.concatenate([following - u.state[:n], error, u.ahead]),
                "point": (np.concatenate(point) - self._centre) / self._spread,
            }

        def feedback(x: Any, u: Any, p: Any) -> tuple[Memory, Memory]:
            move = -(p.gain + p.size * u.gains) @ u.d
            # Online the rate limits are in the floor and the ceiling.
            v = np.clip(
                u.state[n:] + (move if online else np.clip(move, *rates)), u.floor, u.ceiling
            )
            return {}, {"v": v, "move": u.weight * p.root_penalty * (v - u.state[n:])}

        def model(x: Any, u: Any, p: Any) -> tuple[Memory, Memory]:
            following, y = self._step(u.state, u.v, u.disturbance, p)
            v = u.v + u.poles @ (following - u.state[:n])[: task.core.nstates]
            miss = u.weight * (y + u.bias - u.goal - reference.C @ u.ahead)
            return {"state": np.concatenate([following, v])}, {"predicted": x.state, "miss": miss}

        def start(x: Any, u: Any, p: Any) -> tuple[Memory, Memory]:
            return {}, {"state": np.where(u.start, u.estimate, u.predicted)}

        size, nu = n + task.moves, task.moves
        shapes = self.signals.shapes | dict.fromkeys(("state", "predicted"), size)
        shapes |= {"v": nu, "d": self.size, "gains": (nu, self.size), "start": 1}  # type: ignore[dict-item]

        def block(name: str, step: Any, reads: str, **options: Any) -> Diagram:
            return Equations(name, step, inputs={x: shapes[x] for x in reads.split()}, **options)

        fixed = {"gain": np.median(gains, axis=0), "size": np.sqrt(np.mean(gains**2, axis=(0, 1)))}
        fixed = {k: constant(v) for k, v in (fixed | {"root_penalty": np.sqrt(penalty)}).items()}
        known = "state disturbance bias goal ahead"
        blocks = [
            StraightThrough(size, name="plant").renamed(
                value="estimate", model="predicted", y="state"
            )
            if online
            else block("start", start, "estimate predicted start"),
            block("features", features, known, parameters=self.model),
            net.named("net", inputs="point", outputs="gains"),
            block("feedback", feedback, "state d gains floor ceiling weight", parameters=fixed),
            block(
                "model",
                model,
                f"{known} v poles weight",
                states={"state": size},
                parameters=self.model,
            ),
        ]
        inputs, outputs = self.signals.sizes | {"start": int(not online)}, ["miss", "move"]
        return connect(blocks, inputs=inputs, outputs=outputs + ["v"] * online, name="control loop")

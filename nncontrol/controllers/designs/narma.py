"""NARMA-L2: feedback linearisation by two networks (Narendra and Mukhopadhyay)."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from nncontrol.blocks.delays import shift
from nncontrol.blocks.equations import Static, parameters_of
from nncontrol.blocks.mlp import MLP
from nncontrol.controllers.designs.design import Design, require_stable_inverse
from nncontrol.controllers.law import ControlLaw, Decision, Law, Memory, Now, Rest
from nncontrol.controllers.task import ControlProblem
from nncontrol.diagrams.diagram import Diagram
from nncontrol.diagrams.simulation import free_run
from nncontrol.records.excitation import random_steps
from nncontrol.records.record import Record
from nncontrol.training.train import train

RUNS, SAMPLES_PER_RUN = 100, 30
# Shares of g's typical size: the least that it is taken to be, and what softens the inverse.
FLOOR = 0.15


@dataclass(frozen=True)
class NarmaL2(Design):
    """Fits y(k + d) = f(z) + g(z) u(k) to runs of the model, and applies u = (target - f) / g.

    z holds the latest outputs and the inputs before u(k). g keeps its usual sign and a least
    size, and a filtered prediction error removes any offset. It is for one input and one output.

    Args:
        hidden: The widths of f and of g.
    """

    hidden: tuple[int, int] = (20, 5)
    name = "NARMA-L2"

    def law(self, task: ControlProblem) -> ControlLaw:
        if (task.model.ninputs, task.outputs) != (1, 1):
            raise ValueError("NARMA-L2 is for one input and one output; use the default design")
        require_stable_inverse(task, "NARMA-L2")
        bounds = {"bandwidth": (1e-2, 1), "closing": (1e-2, 1)}
        return _NarmaLaw(task, self.hidden).block()._replace(tuned=bounds)


class _NarmaLaw(Law):
    def __init__(self, task: ControlProblem, hidden: tuple[int, int]) -> None:
        super().__init__(task)
        self.delay, order = task.dead_time + 1, max(task.core.nstates, 1)
        self.lags = order, order + self.delay - 2
        gain = float(np.median(task.step_response(1)))
        self.nets = _fitted(task, self.lags, self.delay, hidden, gain)
        own = {name: parameter.value for name, parameter in parameters_of(self.nets, "").items()}
        self.parameters = own | {"usual_gain": gain, "bandwidth": 0.2, "closing": 0.5}

    def at_rest(self, rest: Rest, p: Any) -> Memory:
        outputs, inputs = np.repeat(rest.y, self.lags[0]), np.repeat(rest.u, self.lags[1])
        _, (predicted, _) = self.nets.step([], np.concatenate([outputs, inputs, rest.u]), p)
        return {
            "outputs": outputs,
            "inputs": inputs,
            "predictions": predicted * np.ones(self.delay),
            "mismatch": rest.y - predicted,
        }

    def decide(self, memory: Memory, now: Now, p: Any) -> Decision:
        task, due = self.task, memory["predictions"][-1:]
        y = np.where(now.seen, now.y, due + memory["mismatch"])
        mismatch = memory["mismatch"] + p.bandwidth * (y - due - memory["mismatch"])
        outputs, inputs = shift(memory["outputs"], y)[0], shift(memory["inputs"], now.u)[0]
        _, (held, g) = self.nets.step([], np.concatenate([outputs, inputs, now.u]), p)
        floored = p.usual_gain * np.maximum(g / p.usual_gain, FLOOR)
        wanted = now.goal + task.reference.C @ task.transient_ahead(now.transient)
        # With `closing` below one, a distance from the target is closed over several samples.
        wanted = wanted + (1 - p.closing) * (y - now.target) * (self.delay == 1)
        u = np.clip(now.u + (wanted - mismatch - held) / floored, now.lowest, now.highest)
        predictions = shift(memory["predictions"], held + g * (u - now.u))[0]
        return Decision(
            u,
            {
                "outputs": outputs,
                "inputs": inputs,
                "predictions": predictions,
                "mismatch": mismatch,
            },
        )


def _fitted(
    task: ControlProblem, lags: tuple[int, int], delay: int, hidden: tuple[int, int], gain: float
) -> Diagram:
    """A block from (z, u) to (f + g u, g), trained on short runs from the rest points."""
    length, width = SAMPLES_PER_RUN + sum(lags), sum(lags)
    u = random_steps(RUNS * length, tuple(task.usable_range[:, 0]), hold=(1, 6), seed=task.seed)
    starts = np.arange(RUNS) * length
    states = np.array([task.points[run % len(task.points)].x for run in range(RUNS)])
    y = free_run(task.core, u[:, None], states, np.column_stack([starts, starts + length])).y[:, 0]
    # The core has no dead time: y(k) here follows from the inputs given delay - 1 samples earlier.
    k = (starts[:, None] + np.arange(lags[0], length - delay)).ravel()
    k = k[np.abs(y[k + delay] - task.output_range.mean()) < np.ptp(task.output_range)]
    columns = [y[k - i] for i in range(lags[0])] + [
        u[k + delay - 1 - i] for i in (*range(1, lags[1] + 1), 0)
    ]

    def predict(v: Any, p: Any) -> list[Any]:
        g = gain * (1 + p.g(v[:-1]))
        return [p.linear @ v[:-1] + p.f(v[:-1]) + g * v[-1], g]

    f, g = (MLP(width, 1, size, output_gain=0.01, seed=task.seed) for size in hidden)
    nets = Static(predict, width + 1, parameters={"linear": np.zeros(width), "f": f, "g": g})
    record = Record(columns, [y[k + delay], np.full(len(k), np.nan)])
    options: dict[str, Any] = {"iterations": 100, "standardise": False, "progress": False}
    return train(nets, record, weight_decay=1e-4 * gain**2, **options).model

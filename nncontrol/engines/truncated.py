"""Truncated backpropagation through time (Williams and Peng)."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from nncontrol.arrays import Array, Indices, count
from nncontrol.diagrams.diagram import Diagram
from nncontrol.diagrams.structure import Step, Structure
from nncontrol.engines.engine import Engine, Gradient, Sweep
from nncontrol.engines.forward import Recursion
from nncontrol.engines.losses import Cost
from nncontrol.engines.tape import tape_loops
from nncontrol.graph.dual import jacobians
from nncontrol.graph.symbols import concatenate, symbol

SAMPLES_PER_TAPE = 2048


@dataclass(frozen=True)
class TruncatedBPTT(Engine):
    """BPTT(h, h'): every `stride` samples, runs the dual over the latest `depth`.

    Only the newest `stride` errors are injected, so each counts once, and reaches back over
    depth - stride + 1 to depth samples. It costs depth / stride times as much as BPTT, works
    online, and is exact once depth - stride covers the diagram's memory. The default stride is
    half the depth.
    """

    depth: int = 20
    stride: int | None = None
    exact = False

    def __post_init__(self) -> None:
        stride = -(-count(self.depth, "depth") // 2) if self.stride is None else self.stride
        if count(stride, "stride") > self.depth:
            raise ValueError(f"stride is {stride}, which must not exceed the depth, {self.depth}")
        object.__setattr__(self, "stride", stride)

    def sweep(self, diagram: Diagram, u: Array, target: Array, x0: Array, cost: Cost) -> Sweep:
        return WindowSweep(self.depth, self.stride, diagram.structure, u, target, x0, cost)

    def stored(self, diagram: Diagram, samples: int, cost: Cost) -> float:
        return min(self.depth, samples) * tape_loops(diagram.structure, cost.loss, True).width

    def reach(self) -> int:
        return self.depth - 1

    def recursion(self, structure: Structure, step: Step) -> Recursion:
        """BPTT(depth, 1) inside a controller, where there is no tape: sensitivities are kept by age."""
        a, *b = jacobians(step.following, [step.x, *step.trained])
        c, *d = jacobians(step.y, [step.x, *step.trained])
        newest = concatenate(b, axis=1)
        by_age = [symbol(*newest.shape) for _ in range(self.depth - 1)]
        following = [newest, *(a @ s for s in by_age)][: len(by_age)]
        rows = concatenate(d, axis=1) + c @ sum(by_age, 0 * newest)
        blocks: Any = np.split(rows, np.cumsum([w.size for w in step.trained]), axis=1)[:-1]
        return Recursion(by_age, [np.zeros(s.shape) for s in by_age], following, [*blocks, 0 * c])

    def __str__(self) -> str:
        return f"TruncatedBPTT({self.depth}, {self.stride})"


class WindowSweep(Sweep):
    """Keeps the tape of the latest `depth` samples. A call's last block may be a short one."""

    def __init__(self, depth: int, stride: Any, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.depth, self.stride = depth, stride
        self.loops = tape_loops(self.structure, self.cost.loss, True)
        self.tape = np.empty((0, self.loops.width))

    def _record(self, weights: Array, count: int) -> dict[str, Array]:
        self.fixed = {"weights": weights, "emphasis": self.cost.weights}
        span = self.advance(count)
        run = self.loops.forward(span, u=self.u, target=self.target, x=self.x, **self.fixed)
        self.x, self.tape = run["x"], np.concatenate([self.tape[-self.depth :], run["tape"]])
        return run

    def _play(
        self, starts: Indices, stops: Indices, apart: bool, **injected: Any
    ) -> tuple[Array, Array]:
        """Run the dual over windows of samples. Those that begin at sample 0 reach the initial state."""
        spans = np.array([np.maximum(starts, 0), stops]).T - (self.position - len(self.tape))
        run = self.loops.backward(spans, apart, tape=self.tape, costate=0, **injected, **self.fixed)
        by_state = np.where(starts[:, None] <= 0, run["costate"], 0)
        return run["by_weights"][:, self.structure.picks], by_state

    def gradient(self, weights: Array, count: int) -> Gradient:
        end = min(self.position + count, len(self.u))
        loss, by_weights, by_state = (
            0.0,
            np.zeros(len(self.structure.picks)),
            np.zeros((1, self.x.size)),
        )
        while (start := self.position) < end:
            blocks = -(-SAMPLES_PER_TAPE // self.stride)
            loss += self._record(weights, min(blocks * self.stride, end - start))["loss"].sum()
            firsts = np.arange(start, self.position, self.stride)
            stops = np.minimum(firsts + self.stride, self.position)
            played = self._play(
                stops - self.depth, stops, False, fresh=(stops - firsts)[:, None], seed=0
            )
            by_weights += played[0][0]
            by_state += played[1].sum(axis=0)
        return Gradient(loss, by_weights, by_state)

    def jacobian(self, weights: Array, count: int) -> tuple[Array, Array]:
        y = self._record(weights, count)["y"]
        samples, outputs = y.shape
        k = np.arange(self.position - samples, self.position).repeat(outputs)
        block_ends = np.minimum((k // self.stride + 1) * self.stride, self.position)
        seeds = np.tile(np.eye(outputs), (samples, 1))
        rows = np.hstack(self._play(block_ends - self.depth, k + 1, True, fresh=0, seed=seeds))
        return y, rows.reshape(samples, outputs, rows.shape[1])

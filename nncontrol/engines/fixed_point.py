"""Fixed-point learning (Almeida, Pineda)."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from nncontrol.arrays import Array, count, positive
from nncontrol.backends.native.loop import Loop, compiled
from nncontrol.diagrams.batch import Batch
from nncontrol.diagrams.diagram import Diagram
from nncontrol.diagrams.simulation import DivergenceError
from nncontrol.diagrams.structure import Structure
from nncontrol.engines.engine import Engine, Gradient, Sweep
from nncontrol.engines.losses import Cost
from nncontrol.graph.dual import dual
from nncontrol.graph.symbols import symbol

STEPS_BETWEEN_CHECKS = 20


@dataclass(frozen=True)
class FixedPoint(Engine):
    """Holds each sample's input until the state comes to rest, then relaxes the dual there.

    It differentiates the error at rest, not along a run, so every sample is a pattern of its own
    that starts from the initial state. It needs no tape. The rest state must attract: one that is
    still moving by more than `tolerance` after `most_steps` is an error.
    """

    tolerance: float = 1e-12
    most_steps: int = 10_000
    exact = False

    def __post_init__(self) -> None:
        positive(self.tolerance, "tolerance")
        count(self.most_steps, "most_steps")

    def sweep(self, diagram: Diagram, u: Array, target: Array, x0: Array, cost: Cost) -> Sweep:
        return _RestSweep(self, diagram.structure, u, target, x0, cost)

    def stored(self, diagram: Diagram, samples: int, cost: Cost) -> float:
        """The state of the dual."""
        return diagram.nstates

    def outputs(self, diagram: Diagram, batch: Batch, states: Array) -> Array:
        u = batch.u[batch.spans[0, 0] : batch.spans[-1, 1]]
        x = states.repeat(batch.spans[:, 1] - batch.spans[:, 0], axis=0)
        return self.settle(diagram.structure, diagram.weights.stored, u, x)["y"]

    def settle(self, structure: Structure, weights: Array, u: Array, x: Array) -> dict[str, Array]:
        """The state `x` and the output `y` at rest, for each row of `u`."""
        return self.relax(_loops(structure)[0], "x", weights=weights, u=u, x=x, y=0)

    def relax(self, loop: Loop, moving: str, **given: Any) -> dict[str, Array]:
        spans = np.tile([0, STEPS_BETWEEN_CHECKS], (len(given["u"]), 1))
        for _ in range(0, self.most_steps, STEPS_BETWEEN_CHECKS):
            given = loop(spans, **given | {"change": 0})
            limit = self.tolerance * np.maximum(np.abs(given[moving]).max(axis=1, initial=0), 1)
            if (at_rest := np.abs(given["change"]).max(axis=1, initial=0) <= limit).all():
                return given
        raise DivergenceError(
            f"the state did not come to rest within {self.most_steps:,} steps for sample "
            f"{at_rest.argmin()}; fixed-point learning needs an attracting rest state, so start "
            "from smaller weights, or use BPTT",
            int(at_rest.argmin()),
        )


@compiled
def _loops(structure: Structure) -> tuple[Loop, Loop, Loop]:
    """x <- F(x), then lambda <- A' lambda + C' e, then the gradient D' e + B' lambda."""
    step = structure.step()
    costate, change = symbol(step.x.size), symbol(step.x.size)
    error, y = symbol(step.y.size), symbol(step.y.size)
    earlier, *by_weights = dual([step.following, step.y], [costate, error], [step.x, *step.trained])
    fixed = {"weights": step.stored}
    at_rest = {"u": step.u, "x": step.x, "error": error}
    settling = {"x": (step.x, step.following), "change": (change, step.following - step.x)}
    relaxing = {"costate": (costate, earlier), "change": (change, earlier - costate)}
    return (
        Loop(fixed=fixed, carried={"u": (step.u, step.u), "y": (y, step.y), **settling}),
        Loop(fixed=fixed, carried={name: (x, x) for name, x in at_rest.items()} | relaxing),
        Loop(fixed=fixed, read={**at_rest, "costate": costate}, summed={"by_weights": by_weights}),
    )


class _RestSweep(Sweep):
    def __init__(self, engine: FixedPoint, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.engine = engine

    def _settle(self, weights: Array, count: int) -> tuple[dict[str, Array], Array]:
        rows = slice(*self.advance(count))
        return self.engine.settle(self.structure, weights, self.u[rows], self.x), self.target[rows]

    def _pull_back(self, rest: dict[str, Array], error: Array, apart: bool) -> Array:
        _, relaxing, summing = _loops(self.structure)
        relaxed = self.engine.relax(relaxing, "costate", error=error, costate=0, **rest)
        spans = np.arange(len(rest["u"]))[:, None] + [0, 1]
        return summing(spans, apart, **relaxed)["by_weights"][:, self.structure.picks]

    def gradient(self, weights: Array, count: int) -> Gradient:
        rest, target = self._settle(weights, count)
        loss, emphasis = self.cost
        by_weights = self._pull_back(rest, loss.slope(rest["y"], target, emphasis), False)[0]
        return Gradient(
            loss.total(rest["y"], target, emphasis).sum(), by_weights, np.zeros((1, self.x.size))
        )

    def jacobian(self, weights: Array, count: int) -> tuple[Array, Array]:
        rest, target = self._settle(weights, count)
        rows = np.stack(
            [self._pull_back(rest, seed, True) for seed in np.eye(target.shape[1])], axis=1
        )
        return rest["y"], np.pad(rows, [(0, 0), (0, 0), (0, self.x.size)])

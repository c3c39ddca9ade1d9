"""What the engines that carry sensitivities forward in time have in common."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np

from nncontrol.arrays import Array
from nncontrol.backends.native.loop import Loop, compiled
from nncontrol.diagrams.diagram import Diagram
from nncontrol.diagrams.structure import Step, Structure
from nncontrol.engines.engine import Engine, Gradient, Keyed, Sweep
from nncontrol.engines.losses import Cost, Loss
from nncontrol.graph.symbols import Symbol, symbol


class Recursion(NamedTuple):
    """One step of an engine's sensitivities.

    Attributes:
        memory: What it carries from sample to sample.
        initial: The first value of each of those.
        following: Their next values.
        outputs: dy/dw for each trained weight, and then dy/dx(0).
    """

    memory: list[Symbol]
    initial: list[Array]
    following: list[Symbol]
    outputs: list[Symbol]

    @property
    def flat_initial(self) -> Array:
        return np.concatenate([np.empty(0), *(part.ravel() for part in self.initial)])


class ForwardEngine(Engine):
    """An engine that is a recursion: it can run online, and inside a controller."""

    @abstractmethod
    def recursion(self, structure: Structure, step: Step) -> Recursion: ...

    def sweep(self, diagram: Diagram, u: Array, target: Array, x0: Array, cost: Cost) -> Sweep:
        return _ForwardSweep(self, diagram.structure, u, target, x0, cost)

    def stored(self, diagram: Diagram, samples: int, cost: Cost) -> float:
        return _loop(keyed(self), diagram.structure, cost.loss)[1].size


def keyed(engine: Engine) -> Keyed[Any]:
    """The engine as a key to compiled code: its class, and the present value of each attribute."""
    return Keyed((type(engine), _snapshot(vars(engine))), engine)


def _snapshot(value: Any) -> Hashable:
    if isinstance(value, np.ndarray):
        return value.shape, _snapshot(value.ravel().tolist())
    if isinstance(value, list | tuple | dict):
        return tuple(map(_snapshot, value.items() if isinstance(value, dict) else value))
    return value if isinstance(value, Hashable) else repr(value)


@compiled
def _loop(
    engine: Keyed[ForwardEngine], structure: Structure, loss: Loss | None
) -> tuple[Loop, Array]:
    """The recursion as a loop that sums the gradient of `loss` or, without one, writes Jacobians."""
    step = structure.step()
    recursion = engine.value.recursion(structure, step)
    target, emphasis = symbol(step.y.size), symbol(step.y.size)
    results: dict[str, Any]
    if loss is None:
        results = {
            "written": {"y": step.y, "jacobian": structure.in_parameter_order(recursion.outputs)}
        }
    else:
        *weights, state = (
            loss.slope(step.y, target, emphasis) @ rows for rows in recursion.outputs
        )
        results = {
            "summed": {
                "loss": loss.total(step.y, target, emphasis),
                "by_weights": weights,
                "by_state": state,
            }
        }
    loop = Loop(
        fixed={"weights": step.stored, "emphasis": emphasis},
        read={"u": step.u, "target": target},
        carried={"x": (step.x, step.following), "memory": (recursion.memory, recursion.following)},
        **results,
    )
    return loop, recursion.flat_initial


class _ForwardSweep(Sweep):
    def __init__(self, engine: ForwardEngine, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.engine = keyed(engine)
        self.memory: Array | None = None

    def _run(self, loss: Loss | None, weights: Array, count: int) -> dict[str, Array]:
        loop, initial = _loop(self.engine, self.structure, loss)
        run = loop(
            self.advance(count),
            weights=weights,
            emphasis=self.cost.weights,
            u=self.u,
            target=self.target,
            x=self.x,
            memory=initial if self.memory is None else self.memory,
        )
        self.x, self.memory = run["x"], run["memory"]
        return run

    def gradient(self, weights: Array, count: int) -> Gradient:
        run = self._run(self.cost.loss, weights, count)
        return Gradient(
            run["loss"].sum(), run["by_weights"][0, self.structure.picks], run["by_state"]
        )

    def jacobian(self, weights: Array, count: int) -> tuple[Array, Array]:
        run = self._run(None, weights, count)
        columns = len(self.structure.picks) + self.x.size
        return run["y"], run["jacobian"].reshape(*run["y"].shape, columns)

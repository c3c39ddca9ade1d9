"""A running controller."""

from __future__ import annotations

import copy
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from nncontrol.arrays import Array, vector
from nncontrol.backends.native.loop import Loop, compiled
from nncontrol.controllers.layout import Layout
from nncontrol.controllers.task import Task
from nncontrol.diagrams.diagram import Diagram
from nncontrol.diagrams.structure import Structure
from nncontrol.identification.model import Model
from nncontrol.simulation.status import Status


@compiled
def _loop(structure: Structure) -> Loop:
    step = structure.step()
    return Loop(
        fixed={"weights": step.stored},
        read={"signals": step.u},
        carried={"state": (step.x, step.following)},
        written={"outputs": step.y},
    )


class Controller:
    """The one object that holds state. `design_controller` makes it.

    Attributes:
        diagram: All that it computes, adaptation and guard included.
        state: That diagram's present state.
        notes: What stands in the way of the reference model, if anything does.
    """

    is_compiled = True

    def __init__(
        self, diagram: Diagram, layout: Layout, task: Task, adapts: bool, notes: list[str]
    ) -> None:
        self.diagram, self.layout, self.task = diagram, layout, task
        self.adapts, self.notes = adapts, notes
        self.manipulated, self.measured = task.manipulated, task.measured
        self._bind(diagram.x0, np.zeros(diagram.noutputs))

    def _bind(self, state: Array, outputs: Array) -> None:
        given = {
            "weights": self.diagram.weights.stored,
            "signals": np.zeros((1, self.diagram.ninputs)),
        }
        self._advance, arrays = _loop(self.diagram.structure).stepper(state=state, **given)
        self.state, self.outputs = arrays["state"][0], arrays["outputs"][0]
        self.outputs[:] = outputs
        ends = np.cumsum([self.task.outputs, self.task.outputs, self.task.moves])
        self._r, self._y, self._applied, self._measured = np.split(arrays["signals"][0], ends)
        self._u = self.outputs[: self.task.moves]

    @property
    def model(self) -> Model:
        return self.task.model

    def step(
        self,
        r: ArrayLike,
        y: ArrayLike,
        applied: ArrayLike | None = None,
        measured: ArrayLike | None = None,
    ) -> Array:
        """The input u(k) for the set point r(k) and the measurement y(k): finite, and within limits.

        A value that is NaN or absurd is left out and shows in `status`.

        Args:
            applied: The input that really reached the plant at the last sample, if it differed.
            measured: The measured disturbances, if the design has any.
        """
        if (measured is None) == bool(self._measured.size):
            names = [self.model.input_labels[i] for i in self.measured]
            raise ValueError(f"measured= must give the controller's measured disturbances: {names}")
        try:
            self._r[:] = r
            self._applied[:] = np.nan if applied is None else applied
            _fill(self._y, y)
            if measured is not None:
                _fill(self._measured, measured)
        except (TypeError, ValueError):
            raise ValueError(
                f"step takes {len(self._y)} numbers in r and y, {len(self._u)} in applied and "
                f"{len(self._measured)} in measured, not {r!r}, {y!r}, {applied!r} and {measured!r}"
            ) from None
        self._advance()
        return self._u.copy()

    @property
    def status(self) -> Status:
        """What it did at the last step."""
        return Status(int(self.outputs[len(self._u)]))

    @property
    def adapting(self) -> bool:
        """Whether it may learn. Its estimate of the disturbances goes on either way."""
        return bool(self.state[self.layout.places["learning"]].item())

    @adapting.setter
    def adapting(self, wanted: bool) -> None:
        if wanted and not self.adapts:
            raise ValueError(
                f"{self.diagram.name} control has nothing to adapt; use the default design"
            )
        self.state[self.layout.places["learning"]] = bool(wanted)

    def reset(self, u: ArrayLike | None = None, y: ArrayLike | None = None) -> None:
        """Forget all that has happened since the design, and start without a bump.

        Args:
            u: The input that the plant has now.
            y: Its output now. With neither, the first step finds the operating point by itself.
        """
        task, state, outputs = self.task, self.diagram.x0.copy(), np.zeros(len(self.outputs))
        if u is not None or y is not None:
            moved = task.scaling(task.manipulated)
            held = None if u is None else moved.inward(vector(u, task.moves, "u"))
            if y is None:
                point = task.rest_point(np.full(task.outputs, np.nan), held)
                level = point.y
            else:
                point = task.rest_point(
                    level := task.model.scalings[1].inward(vector(y, task.outputs, "y"))
                )
            balance = point.u[task.manipulated]
            held = balance if held is None else held
            state[self.layout.places["start"]] = np.concatenate([point.x, balance, held, level])
            state[self.layout.places["start_given"]] = 1
            outputs[: task.moves] = moved.outward(held)
        self.state[:], self.outputs[:] = state, outputs

    def copy(self) -> Self:
        """An independent controller in the same state."""
        return copy.copy(self)

    def __getstate__(self) -> dict[str, Any]:
        kept = {name: value for name, value in vars(self).items() if not name.startswith("_")}
        return kept | {"state": self.state.copy(), "outputs": self.outputs.copy()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._bind(self.state, self.outputs)

    def __repr__(self) -> str:
        model, (low, high) = self.model, self.task.limits
        moves = (
            f"{model.input_labels[i]} in [{a:g}, {b:g}]"
            for i, a, b in zip(self.manipulated, low, high, strict=True)
        )
        head = f"Controller ({self.diagram.name}): {', '.join(model.output_labels)} by {', '.join(moves)}"
        return "\n".join(
            [f"{head}, dt {model.dt:g}; {self.status}", *(f"  Note: {x}" for x in self.notes)]
        )

    def plot(self) -> Any:
        """Draw it steering its own model through set points across the range. Returns the figure."""
        from nncontrol.controllers.tuning import rehearse

        return rehearse(self).plot()


def _fill(readings: Array, values: Any) -> None:
    """One number may be the set point of every output, but it is not a reading of every sensor."""
    if len(readings) > 1 and np.size(values) != len(readings):
        raise ValueError
    readings[:] = values

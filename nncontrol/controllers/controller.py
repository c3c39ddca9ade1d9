"""A running controller."""

from __future__ import annotations

import copy
from collections.abc import Callable
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from nncontrol.arrays import Array, Indices, vector
from nncontrol.backends.native.loop import Loop, compiled
from nncontrol.controllers.task import Task
from nncontrol.diagrams.diagram import Diagram
from nncontrol.diagrams.layout import Layout
from nncontrol.diagrams.structure import Structure
from nncontrol.identification.model import Model
from nncontrol.simulation.status import Status

SETTABLE = ("adapting", "diagram", "notes", "safeguards", "planning")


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
        safeguards: What it does when a sensor fails, in words.
    """

    diagram: Diagram
    layout: Layout
    task: Task
    adapts: bool
    notes: list[str]
    safeguards: list[str]
    manipulated: Indices
    measured: Indices
    state: Array
    outputs: Array
    _r: Array
    _y: Array
    _applied: Array
    _measured: Array
    _u: Array
    _advance: Callable[[], None]
    is_compiled = True

    def __init__(
        self, diagram: Diagram, layout: Layout, task: Task, adapts: bool, notes: list[str]
    ) -> None:
        parts = {"diagram": diagram, "layout": layout, "task": task, "adapts": adapts}
        channels = {"manipulated": task.manipulated, "measured": task.measured}
        vars(self).update(parts | channels, notes=notes, safeguards=[])
        self._bind(diagram.x0, np.zeros(diagram.noutputs))

    def __setattr__(self, name: str, value: Any) -> None:
        if name not in SETTABLE:
            raise AttributeError(
                f"setting a controller's {name} would change nothing; give its limits and other "
                "options to nc.design_controller. Only `adapting` is switched while it runs."
            )
        super().__setattr__(name, value)
        if name == "diagram":
            self._bind(self.state, self.outputs)

    def _bind(self, state: Array, outputs: Array) -> None:
        given = {
            "weights": self.diagram.weights.stored,
            "signals": np.zeros((1, self.diagram.ninputs)),
        }
        advance, arrays = _loop(self.diagram.structure).stepper(state=state, **given)
        arrays["outputs"][0] = outputs
        ends = np.cumsum([self.task.outputs, self.task.outputs, self.task.moves])
        signals = np.split(arrays["signals"][0], ends)
        vars(self).update(
            zip(("_r", "_y", "_applied", "_measured"), signals, strict=True),
            state=arrays["state"][0],
            outputs=arrays["outputs"][0],
            _advance=advance,
            _u=arrays["outputs"][0, : self.task.moves],
        )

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

        A value that is NaN, out of range or wild is left out, and shows in `status`.

        Args:
            applied: The input that really reached the plant at the last sample, if it differed.
            measured: The measured disturbances, if the design has any.
        """
        if (measured is None) == bool(self._measured.size):
            names = [self.model.input_labels[i] for i in self.measured]
            raise ValueError(f"measured= must give the controller's measured disturbances: {names}")
        try:
            _fill(self._r, r, shared=True)
            self._applied[:] = np.nan
            if applied is not None:
                _fill(self._applied, applied, shared=True)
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
        lines = [*self.safeguards, *(f"Note: {x}" for x in self.notes)]
        return "\n  ".join([f"{head}, dt {model.dt:g}; {self.status}", *lines])

    def plot(self) -> Any:
        """Draw it steering its own model through set points across the range. Returns the figure."""
        from nncontrol.controllers.tuning import rehearse

        return rehearse(self).plot()


def _fill(signal: Array, values: Any, shared: bool = False) -> None:
    """A bare number may be `shared`, as the set point of every output. A list of one is not, and
    no number is the reading of every sensor."""
    if len(signal) > 1 and np.size(values) != len(signal) and (np.ndim(values) or not shared):
        raise ValueError
    signal[:] = values

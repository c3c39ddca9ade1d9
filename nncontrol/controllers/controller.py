"""A running controller."""

from __future__ import annotations

import copy
from collections.abc import Callable
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from nncontrol.arrays import Array, Indices, vector
from nncontrol.backends.native.loop import Loop, compiled
from nncontrol.controllers.specification import Specification
from nncontrol.controllers.task import ControlProblem
from nncontrol.diagrams.diagram import Diagram
from nncontrol.diagrams.layout import Layout
from nncontrol.diagrams.structure import Structure
from nncontrol.models.model import Model
from nncontrol.simulation.regulator import PlantPorts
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
    """The one object that holds state. `design_controller` or `as_controller` makes it.

    Attributes:
        diagram: All that it computes, adaptation and guard included.
        state: That diagram's present state.
        notes: What stands in the way of the reference model, if anything does.
        safeguards: What it does when a sensor fails, in words.
    """

    diagram: Diagram
    layout: Layout
    specification: Specification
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
        self, diagram: Diagram, layout: Layout, task: Specification, adapts: bool, notes: list[str]
    ) -> None:
        parts = {"diagram": diagram, "layout": layout, "specification": task, "adapts": adapts}
        channels = {"manipulated": task.manipulated, "measured": task.measured}
        vars(self).update(parts | channels, notes=notes, safeguards=[])
        self._bind(diagram.x0, np.zeros(diagram.noutputs))

    def __setattr__(self, name: str, value: Any) -> None:
        if name not in SETTABLE:
            raise AttributeError(
                f"setting a controller's {name} would change nothing; give its limits and other "
                "options to nc.design_controller or nc.as_controller. Only `adapting` is switched "
                "while it runs."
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
        task = self.specification
        ends = np.cumsum([task.outputs, task.outputs, task.moves])
        signals = np.split(arrays["signals"][0], ends)
        vars(self).update(
            zip(("_r", "_y", "_applied", "_measured"), signals, strict=True),
            state=arrays["state"][0],
            outputs=arrays["outputs"][0],
            _advance=advance,
            _u=arrays["outputs"][0, : task.moves],
        )

    @property
    def model(self) -> Model | None:
        return self.specification.model if isinstance(self.specification, ControlProblem) else None

    @property
    def task(self) -> ControlProblem:
        """Its control problem, for whatever runs it on its model."""
        if not isinstance(self.specification, ControlProblem):
            raise ValueError(
                f"the controller {self.diagram.name!r} has no model to run on; give model= to "
                "nc.as_controller, or use nc.closed_loop with a plant"
            )
        return self.specification

    @property
    def ports(self) -> PlantPorts:
        return self.specification.ports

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
            names = list(self.specification.input_names(self.measured))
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
                f"{self.diagram.name} control has nothing to adapt; use the default design, "
                "or give your own diagram an input port `adapting`"
            )
        self.state[self.layout.places["learning"]] = bool(wanted)

    def reset(self, u: ArrayLike | None = None, y: ArrayLike | None = None) -> None:
        """Forget all that has happened since the design, and start without a bump.

        Args:
            u: The input that the plant has now.
            y: Its output now. With neither, the first step finds the operating point by itself.
        """
        task, state = self.specification, self.diagram.x0.copy()
        outputs, moved = np.zeros(len(self.outputs)), task.scaling(task.manipulated)
        if u is not None or y is not None:
            state[self.layout.places["start"]], held = task.start(
                None if u is None else moved.inward(vector(u, task.moves, "u")),
                None if y is None else task.scalings[1].inward(vector(y, task.outputs, "y")),
            )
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
        task, ports = self.specification, self.ports
        bounded = zip(task.input_names(self.manipulated), *task.limits, strict=True)
        moves = ", ".join(f"{name} in [{low:g}, {high:g}]" for name, low, high in bounded)
        head = f"Controller ({self.diagram.name}): {', '.join(ports.outputs)} by {moves}"
        timing = f", dt {ports.dt:g}" if ports.dt else ""
        lines = [*self.safeguards, *(f"Note: {x}" for x in self.notes)]
        return "\n  ".join([f"{head}{timing}; {self.status}", *lines])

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

"""What a closed loop needs of a controller."""

from typing import Any, NamedTuple, Protocol, Self, runtime_checkable

from numpy.typing import ArrayLike

from nncontrol.arrays import Array, Indices, check_kind
from nncontrol.diagrams.diagram import Diagram
from nncontrol.records.channels import Names


class PlantPorts(NamedTuple):
    """The plant that a controller is for. Without a `dt`, it takes that of the plant it meets."""

    inputs: Names
    outputs: Names
    dt: float | None


@runtime_checkable
class Regulator(Protocol):
    """`diagram` maps r, y, applied and measured to u, then the status, the reference model's
    output, and whatever else it shows. If `is_compiled`, that is all that `step` does."""

    diagram: Diagram
    state: Array
    outputs: Array
    manipulated: Indices
    measured: Indices
    is_compiled: bool

    @property
    def ports(self) -> PlantPorts: ...

    def copy(self) -> Self: ...

    def step(
        self,
        r: ArrayLike,
        y: ArrayLike,
        applied: ArrayLike | None = None,
        measured: ArrayLike | None = None,
    ) -> Array: ...


def check_controller(controller: Any) -> None:
    wanted = "a controller from nc.design_controller, or from nc.as_controller for a diagram"
    check_kind(controller, Regulator, "the second argument", wanted)

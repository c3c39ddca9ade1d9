"""What a controller is asked to do, whether or not there is a model of its plant."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from nncontrol.arrays import Array, Indices
from nncontrol.controllers.reference import Reference
from nncontrol.controllers.wild_samples import LARGEST
from nncontrol.models.scaling import Scaling
from nncontrol.simulation.regulator import PlantPorts

# The fewest samples to wait for an answer, since a model may lack a few samples of delay.
SHORTEST_WAIT = 10


@dataclass(frozen=True)
class Specification(ABC):
    """`limits`, `rates` and `safe_input` are for the inputs that are `manipulated`. They and the
    outputs' `sensor_range` are in the user's units. `safe_input` is NaN where there is none."""

    reference: Reference
    limits: tuple[Array, Array]
    rates: tuple[Array, Array]
    manipulated: Indices
    sensor_range: tuple[Array, Array]
    safe_input: Array
    adapt: bool

    @property
    @abstractmethod
    def ports(self) -> PlantPorts: ...

    @property
    @abstractmethod
    def scalings(self) -> tuple[Scaling, Scaling]:
        """From the user's units to the law's, of all the inputs and of the outputs."""

    @property
    @abstractmethod
    def order(self) -> int:
        """The number of the model's states."""

    @abstractmethod
    def start(self, u: Array | None, y: Array | None) -> tuple[Array, Array]:
        """What `reset` leaves for the reading checks, and the input held there. All are scaled."""

    @property
    def measured(self) -> Indices:
        return np.setdiff1d(np.arange(len(self.ports.inputs)), self.manipulated)

    @property
    def moves(self) -> int:
        return len(self.manipulated)

    @property
    def outputs(self) -> int:
        return len(self.ports.outputs)

    def scaling(self, inputs: Indices) -> Scaling:
        return Scaling(*(field[inputs] for field in self.scalings[0]))

    def input_names(self, inputs: Indices) -> tuple[str, ...]:
        return tuple(self.ports.inputs[i] for i in inputs)


@dataclass(frozen=True)
class Unmodelled(Specification):
    """In place of a model, it is told for how many samples a sensor may be silent (`timeout`), and
    how far each output can move in one (`sensor_rate`)."""

    plant: PlantPorts
    sensor_rate: Array
    timeout: int

    @property
    def ports(self) -> PlantPorts:
        return self.plant

    @cached_property
    def scalings(self) -> tuple[Scaling, Scaling]:
        spread = np.ones(len(self.plant.inputs))
        spread[self.manipulated] = scaling_of_range(*self.limits).spread
        return Scaling(0 * spread, spread), scaling_of_range(*self.sensor_range)

    @property
    def order(self) -> int:
        return 0

    @property
    def first_input(self) -> Array:
        """Before any other is known: the safe input, or as near to off as the limits allow."""
        return np.where(np.isnan(self.safe_input), np.clip(0, *self.limits), self.safe_input)

    def start(self, u: Array | None, y: Array | None) -> tuple[Array, Array]:
        """`LARGEST` stands for what is not given."""
        sized = (u, self.moves), (y, self.outputs)
        given = [np.full(size, LARGEST) if x is None else x for x, size in sized]
        first = self.scaling(self.manipulated).inward(self.first_input)
        return np.concatenate(given), first if u is None else u


def scaling_of_range(low: Array, high: Array) -> Scaling:
    """By a power of two, which rounds nothing. A range without an end leaves the units alone."""
    width = np.where(np.isfinite(high - low), high - low, 1)
    return Scaling(np.zeros(len(low)), 2 ** np.round(np.log2(width)))

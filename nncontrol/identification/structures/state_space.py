"""Linear, neural and block-oriented state-space structures."""

from dataclasses import dataclass

from nncontrol.identification.linear import LinearStart
from nncontrol.identification.structures.around import around, orders_near
from nncontrol.identification.structures.growth import deepened, widened
from nncontrol.identification.structures.integrating import (
    with_integrators,
)
from nncontrol.identification.structures.structure import (
    STRONG,
    USUAL,
    WEAK,
    Candidate,
    Growth,
    Hidden,
    ModelStructure,
)


@dataclass(frozen=True)
class LinearStateSpace(ModelStructure):
    """x(k+1) = A x + B u and y = C x + D u, with offsets, fitted to the free-run error."""

    states: int | None = None
    continuous: bool = False

    def candidates(self, start: LinearStart) -> list[Candidate]:
        return [around(start, start.order, {}, continuous=self.continuous)]


@dataclass(frozen=True)
class NeuralStateSpace(ModelStructure):
    """A linear state-space model plus networks on its state and input. The most general structure.

    Args:
        states: The order, not counting the delay line for any dead time.
        hidden: The widths of the hidden layers.
        continuous: Whether the equations give dx/dt.
    """

    states: int | None = None
    hidden: Hidden | None = None
    continuous: bool = False

    @property
    def holds_linear(self) -> bool:
        return not self.continuous

    @property
    def is_sized(self) -> bool:
        return None not in (self.states, self.hidden)

    def candidates(self, start: LinearStart) -> list[Candidate]:
        width = 8 if self.hidden is None else self.hidden
        layouts = [{"state_net": width}, {"state_net": width, "readout_net": self.hidden or 4}]
        others = [
            around(start, order, layouts[layout], decay, self.continuous)
            for layout, decay in [
                (0, USUAL),
                (1, STRONG),
                (0, WEAK),
                (1, USUAL),
                (0, STRONG),
                (1, WEAK),
            ]
            for order in orders_near(start, self.states)
        ]
        return (
            others if self.continuous else with_integrators(others, start, self.states, self.hidden)
        )

    def growths(self) -> list[Growth]:
        sizes = {widened: self.hidden, deepened: self.states}
        return [growth for growth, size in sizes.items() if size is None and not self.continuous]


@dataclass(frozen=True)
class Hammerstein(ModelStructure):
    """A static network, then linear dynamics: a nonlinear actuator."""

    states: int | None = None
    hidden: Hidden = 6
    places = ("input_net",)
    holds_linear = True

    def growths(self) -> list[Growth]:
        return [deepened] * (self.states is None)

    def candidates(self, start: LinearStart) -> list[Candidate]:
        layout = dict.fromkeys(self.places, self.hidden)
        return [
            around(start, n, layout, s)
            for s in (USUAL, WEAK)
            for n in orders_near(start, self.states)
        ]


@dataclass(frozen=True)
class Wiener(Hammerstein):
    """Linear dynamics, then a static network: a nonlinear sensor."""

    places = ("output_net",)

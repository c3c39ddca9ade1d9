"""What `identify` asks of a family of models."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from nncontrol.arrays import Indices, count
from nncontrol.blocks.mlp import MLP
from nncontrol.diagrams.diagram import Diagram
from nncontrol.identification.data import Timing
from nncontrol.identification.linear import LinearStart
from nncontrol.identification.process.forms import Forms
from nncontrol.identification.trial import Trial
from nncontrol.models.dead_time import lags_of
from nncontrol.records.record import Record

MOST_STATES = 100
# Standardised signals lie within about this of zero, and so should the bends of a network's units.
BEND = 1.5
# The prior precision of a network's weights: the usual one, and those for sharp and for faint nonlinearities.
USUAL, WEAK, STRONG = 1.0, 0.03, 20.0
Hidden = int | Sequence[int]
Growth = Callable[[Trial, np.random.Generator], Trial | None]
"""Gives the same function with more room to learn, if it can. Its name goes into the label."""


class Candidate(NamedTuple):
    """A kind of model, and a function that draws one to start from."""

    label: str
    draw: Callable[[np.random.Generator], Trial]


class ModelStructure(ABC):
    """A family of models. Whatever it leaves as None, `identify` finds from the data."""

    # The order of the linear start.
    states: int | None = None
    # Whether it works on standardised signals behind a delay line, or on the record as it is.
    black_box = True
    # Whether the model may be the mean of several fits.
    averages = False
    # Whether process models compete with its candidates, and whether they are all that it holds.
    holds_process = is_process_model = False

    @property
    def forms(self) -> Forms:
        """Of the process models that take the first look at the record."""
        return Forms(curved=True)

    @property
    def is_sized(self) -> bool:
        """Whether the user has chosen the network's size, which leaves little to search."""
        return False

    @property
    def holds_linear(self) -> bool:
        """Whether the linear model is one of the family, and so the answer if no network beats it."""
        return False

    def __post_init__(self) -> None:
        count(1 if self.states is None else self.states, "states", most=MOST_STATES)

    @abstractmethod
    def candidates(self, start: LinearStart) -> list[Candidate]: ...

    def growths(self) -> list[Growth]:
        """The ways in which the search may enlarge its best model."""
        return []

    def ports(self, record: Record) -> Diagram:
        """A diagram with the model's channels, by which records are matched."""
        outputs = record.outputs or len(record.y)
        inputs = record.inputs or len(record.u)
        return Diagram(
            "model", lambda x, u, p: (x, np.zeros(len(record.y))), inputs=inputs, outputs=outputs
        )

    def delays(self, inputs: int) -> Indices | None:
        """The delays, if the structure leaves no choice."""
        return None

    def timing(self, delays: Indices, given: bool) -> Timing:
        """How its models come to have these delays, which the user has `given` or a search found."""
        return Timing(delays, lags_of(delays))

    def estimates(self, trial: Trial) -> tuple[dict[str, tuple[float, float]], list[str]]:
        """The value and standard error of each physical parameter, and any reasons to doubt them."""
        return {}, []


def silent_net(inputs: int, outputs: int, hidden: Hidden, random: np.random.Generator) -> Diagram:
    """A network whose output starts at zero, with units that bend across standardised inputs."""
    net = MLP(inputs, outputs, hidden, output_gain=0, seed=random)
    first = net.weights["W1"]
    return net.with_weights({"W1": BEND * first, "b1": random.uniform(-BEND, BEND, len(first))})

"""What the networks share."""

from typing import Any

import numpy as np

from nncontrol.blocks.mlp import MLP
from nncontrol.diagrams.connections import series
from nncontrol.diagrams.diagram import Diagram


class Network(Diagram):
    """A wired diagram that `identify` trains on standardised signals."""

    def __init__(self, name: str, wired: Diagram) -> None:
        vars(self).update(vars(wired), name=name, inputs=(), outputs=(), black_box=True)


def read_out(
    units: Diagram, outputs: int | None, random: np.random.Generator, **options: Any
) -> Diagram:
    """The units followed by a linear layer or, without a number of outputs, by nothing."""
    if outputs is None:
        return units
    return series(units, MLP(units.noutputs, outputs, [], seed=random, name="readout", **options))

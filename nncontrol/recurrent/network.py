"""What the networks share."""

from typing import Any

import numpy as np

from nncontrol.blocks.mlp import MLP
from nncontrol.diagrams.connections import series
from nncontrol.diagrams.diagram import Diagram
from nncontrol.diagrams.parameters import Weights
from nncontrol.records.channels import Channels


class Network(Diagram):
    """A wired diagram that `identify` trains on standardised signals."""

    def __init__(self, name: str, wired: Diagram) -> None:
        vars(self).update(vars(wired), name=name, inputs=(), outputs=(), black_box=True)


def output_layer(
    units: Channels, outputs: Channels, random: np.random.Generator, **options: Any
) -> MLP:
    """A last layer, whose inputs are the network's own units and so already of unit size."""
    layer = MLP(units, outputs, [], seed=random, name="readout", **options)
    matrix, bias = layer.weights.parameters.values()
    port = matrix.port and matrix.port._replace(inputs=0)
    return layer.replace(weights=Weights.of({"W1": matrix.replace(port=port), "b1": bias}))


def read_out(
    units: Diagram, outputs: int | None, random: np.random.Generator, **options: Any
) -> Diagram:
    """The units followed by a linear layer or, without a number of outputs, by nothing."""
    if outputs is None:
        return units
    return series(units, output_layer(units.noutputs, outputs, random, **options))

"""Time-lagged feedforward networks."""

from collections.abc import Sequence

import numpy as np

from nncontrol.arrays import generator
from nncontrol.blocks.delays import TapLine
from nncontrol.blocks.initial_weights import Seed
from nncontrol.blocks.memories import Memory
from nncontrol.diagrams.connections import series
from nncontrol.diagrams.diagram import Diagram
from nncontrol.recurrent.layer import Layer
from nncontrol.recurrent.network import Network, read_out


class TLFN(Network):
    """A feedforward network on the taps of memories. It is stable whenever they are.

    Args:
        memory: The kind on each input, such as `nc.Gamma(4)` or `nc.TapLine(5)`.
        hidden_memory: The kind on each hidden unit, which makes it a distributed TLFN. Without
            one it is focused, and static backpropagation is exact for its weights.
    """

    def __init__(
        self,
        inputs: int,
        outputs: int,
        memory: Memory | TapLine,
        hidden: int | Sequence[int] = 10,
        *,
        hidden_memory: Memory | TapLine | None = None,
        output_activation: str = "linear",
        seed: Seed = 0,
    ) -> None:
        kinds = Memory | TapLine
        if not (isinstance(memory, kinds) and isinstance(hidden_memory, kinds | None)):
            raise TypeError("a memory is one such as nc.Gamma(4), nc.Laguerre(4) or nc.TapLine(5)")
        random = generator(seed)
        blocks: list[Diagram] = [memory.for_width(inputs).named("memory")]
        for units in np.atleast_1d(hidden):
            width = blocks[-1].noutputs
            blocks.append(Layer(width, units, seed=random, outside=width * (len(blocks) == 1)))
            if hidden_memory is not None:
                blocks.append(
                    hidden_memory.for_width(units).with_initial_state(0).named("hidden_memory")
                )
        wired = read_out(series(*blocks), outputs, random, output_activation=output_activation)
        super().__init__("TLFN", wired)

"""Jordan's and Elman's networks: one hidden layer, and context units that remember."""

from nncontrol.arrays import count, generator
from nncontrol.blocks.delays import Delay
from nncontrol.blocks.initial_weights import Seed
from nncontrol.blocks.memories import Context
from nncontrol.diagrams.connections import connect
from nncontrol.records.channels import bus
from nncontrol.recurrent.layer import Layer
from nncontrol.recurrent.network import Network, output_layer


class Elman(Network):
    """h = tanh(slope (A u + B c + b)) and y = V h + d, with c(k) = (1 - mu) c(k-1) + mu h(k-1).

    Args:
        mu: Where each context unit's rate starts. At 1 the context is the last hidden layer.
        train_mu: Whether those rates learn.
    """

    remembered = "h"

    def __init__(
        self,
        inputs: int,
        outputs: int,
        hidden: int = 10,
        *,
        mu: float = 1.0,
        train_mu: bool = True,
        slope: float = 1.0,
        seed: Seed = 0,
    ) -> None:
        for size, what in ((inputs, "inputs"), (outputs, "outputs"), (hidden, "hidden")):
            count(size, what, 0)
        random, width = generator(seed), {"h": hidden, "y": outputs}[self.remembered]
        layer = Layer(
            inputs + width, hidden, slope, random, inputs + width * (self.remembered == "y")
        )
        blocks = [
            layer.named(inputs={"u": inputs, "c": width}, outputs="h"),
            output_layer({"h": hidden}, {"y": outputs}, random),
            Delay(1, width).named(inputs=self.remembered, outputs="last"),
            Context(mu, width, trainable=train_mu).named(inputs="last", outputs="c"),
        ]
        wired = connect(blocks, inputs=bus("u", inputs), outputs="y")
        # Hidden units start from zero in any units, but outputs from their mean.
        start = wired.with_initial_state(0) if self.remembered == "h" else wired
        super().__init__(type(self).__name__, start)


class Jordan(Elman):
    """As `Elman`, but the context remembers the outputs, so it holds only what they show."""

    remembered = "y"

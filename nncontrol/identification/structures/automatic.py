"""The default: a mixture of structures."""

from dataclasses import dataclass

import numpy as np

from nncontrol.identification.linear import LinearStart
from nncontrol.identification.structures.narx import NARX
from nncontrol.identification.structures.state_space import around, orders_near, widened
from nncontrol.identification.structures.structure import Candidate, ModelStructure
from nncontrol.identification.trial import Trial


@dataclass(frozen=True)
class Automatic(ModelStructure):
    """As many of these as the budget allows, likeliest first."""

    holds_linear = True

    def candidates(self, start: LinearStart) -> list[Candidate]:
        orders, outputs = orders_near(start, None), start.best.diagram.noutputs
        width, narrow = 6 + 2 * outputs, 3 + outputs
        general = {"state_net": width, "readout_net": narrow}
        if start.shooting.integrating and outputs == 1 and start.best.diagram.ninputs:
            # A network that sees the sum could learn the record's path by heart.
            sizes = [
                (2, 3, 0.03),
                (2, width, 0.03),
                (3, width, 0.03),
                (2, 3, 1),
                (3, 3, 1),
                (2, 3, 0.001),
            ]
            return [
                around(start, n, {"state_net": h}, decay, integrator=True) for n, h, decay in sizes
            ]
        regression = NARX(max(2, -(-orders[-1] // outputs)), None, 2 * width).candidates(start)[:1]
        return [
            *(around(start, n, general) for n in orders),
            around(start, start.order, {"input_net": narrow, "output_net": narrow}),
            *(around(start, n, {"state_net": width}, 0.03) for n in orders),
            *(around(start, n, {"state_net": 2 + outputs}) for n in orders[:2]),
            around(
                start,
                orders[-1],
                {"input_net": narrow, "state_net": width, "output_net": narrow},
                0.1,
            ),
            around(start, orders[0], {"input_net": narrow + 2}, 0.03),
            around(start, start.order, {"output_net": narrow + 2}, 0.03),
            *(regression if start.shooting.span is None else []),
        ]

    def larger(self, trial: Trial, random: np.random.Generator) -> Trial | None:
        return widened(trial, random) if "pace" in trial.diagram.weights else None

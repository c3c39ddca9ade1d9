"""The default: a mixture of structures."""

from dataclasses import dataclass

from nncontrol.identification.linear import LinearStart
from nncontrol.identification.structures.around import around, orders_near
from nncontrol.identification.structures.growth import deepened, widened
from nncontrol.identification.structures.integrating import (
    with_integrators,
)
from nncontrol.identification.structures.narx import NARX
from nncontrol.identification.structures.structure import (
    WEAK,
    Candidate,
    Growth,
    ModelStructure,
)

# The first fit of a larger NARX model would take all the budget by itself.
MOST_REGRESSORS = 16


@dataclass(frozen=True)
class Automatic(ModelStructure):
    """As many of these as the budget allows, likeliest first."""

    holds_linear = holds_process = averages = True

    def candidates(self, start: LinearStart) -> list[Candidate]:
        orders, outputs = orders_near(start, None), start.best.diagram.noutputs
        # A handful of units draws a curve or a surface, and growth adds more where they pay.
        width, narrow = 6 + 2 * outputs, 3 + outputs
        general = {"state_net": width, "readout_net": narrow}
        lags = max(2, -(-orders[-1] // outputs))
        is_small = lags * (outputs + start.best.diagram.ninputs) <= MOST_REGRESSORS
        regression = NARX(lags, None, 2 * width).candidates(start)[:1] if is_small else []
        others = [
            *(around(start, n, general) for n in orders),
            around(start, start.order, {"input_net": narrow, "output_net": narrow}),
            *(around(start, n, {"state_net": width}, WEAK) for n in orders),
            *(around(start, n, {"state_net": width}, WEAK, affine=True) for n in orders[-2:]),
            *(around(start, n, {"state_net": 2 + outputs}) for n in orders[:2]),
            around(
                start,
                orders[-1],
                {"input_net": narrow, "state_net": width, "output_net": narrow},
                3 * WEAK,
            ),
            around(start, orders[0], {"input_net": narrow + 2}, WEAK),
            around(start, start.order, {"output_net": narrow + 2}, WEAK),
            *(regression if start.criterion.span is None else []),
        ]
        return with_integrators(others, start)

    def growths(self) -> list[Growth]:
        return [widened, deepened]

"""Real-time recurrent learning (Williams and Zipser)."""

from dataclasses import dataclass
from itertools import accumulate, pairwise

import numpy as np

from nncontrol.diagrams.structure import Step, Structure
from nncontrol.engines.forward import ForwardEngine, Recursion
from nncontrol.graph.dual import jacobians
from nncontrol.graph.symbols import concatenate, symbol, zeros


@dataclass(frozen=True)
class RTRL(ForwardEngine):
    """Carries S = dx/dw forward: dy/dw = C S + D, and S(k+1) = A S + B.

    Exact, online, and its memory does not grow with the record. A sample costs states^2 x weights,
    so prefer BPTT for a gradient alone, and `DynamicBackprop` when delay lines are long.
    """

    def recursion(self, structure: Structure, step: Step) -> Recursion:
        n, sizes = step.x.size, [w.size for w in step.trained]
        a, *b = jacobians(step.following, [step.x, *step.trained])
        c, *d = jacobians(step.y, [step.x, *step.trained])
        # The last n columns follow the initial state.
        s = symbol(n, sum(sizes) + n)
        following = a @ s + concatenate([*b, zeros(n, n)], axis=1)
        through_state = c @ s
        blocks = [through_state[:, i:j] for i, j in pairwise(accumulate([*sizes, n], initial=0))]
        outputs = [block + direct for block, direct in zip(blocks, [*d, 0], strict=True)]
        return Recursion([s], [np.eye(n, sum(sizes) + n, sum(sizes))], [following], outputs)

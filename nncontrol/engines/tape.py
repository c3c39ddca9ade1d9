"""A forward loop that records a run, and the dual loop that plays it backward."""

from typing import NamedTuple

import numpy as np

from nncontrol.backends.native.loop import Group, Loop, compiled
from nncontrol.diagrams.structure import Structure
from nncontrol.engines.losses import Loss
from nncontrol.graph.dual import dual
from nncontrol.graph.operations import OPERATIONS
from nncontrol.graph.symbols import Symbol, downstream, ordered, substitute, symbol


class TapeLoops(NamedTuple):
    """The two loops, and how many numbers the tape holds for each sample."""

    forward: Loop
    backward: Loop
    width: int


@compiled
def tape_loops(structure: Structure, loss: Loss, windowed: bool) -> TapeLoops:
    """lambda(k) = C' e(k) + A' lambda(k+1), and the gradient sums D' e(k) + B' lambda(k+1).

    A windowed dual injects the errors of only its first `fresh` steps, and `seed` at the first.
    """
    step = structure.step()
    target, emphasis, seed = (symbol(step.y.size) for _ in range(3))
    costate, fresh = symbol(step.x.size), symbol()
    error = loss.slope(step.y, target, emphasis)
    injected = np.where(fresh > 0, error, 0) + seed if windowed else error
    adjoints = dual([step.following, step.y], [costate, injected], [step.x, *step.trained])

    forward_work = downstream([step.x, step.u, target], ordered([step.following, error]))
    worth_keeping = {error, *filter(_is_costly, forward_work)}
    kept = [x for x in ordered(adjoints, stop=worth_keeping) if x in worth_keeping]
    replayed = {x: symbol(*x.shape) for x in kept}
    earlier, *by_weights = substitute(adjoints, replayed)

    fixed: dict[str, Group] = {"weights": step.stored, "emphasis": emphasis}
    forward = Loop(
        fixed=fixed,
        read={"u": step.u, "target": target},
        carried={"x": (step.x, step.following)},
        written={"tape": kept, "y": [step.y] * windowed},
        summed={"loss": loss.total(step.y, target, emphasis)},
    )
    window = {"fresh": (fresh, fresh - 1), "seed": (seed, 0 * seed)} if windowed else {}
    backward = Loop(
        fixed=fixed,
        read={"tape": list(replayed.values())},
        carried={"costate": (costate, earlier), **window},
        summed={"by_weights": by_weights},
        backward=True,
    )
    return TapeLoops(forward, backward, sum(x.size for x in kept))


def _is_costly(x: Symbol) -> bool:
    """Whether reading it from the tape beats computing it again."""
    return x.op in ("input", "matmul", "divide") or (
        x.op in OPERATIONS and OPERATIONS[x.op].in_libm
    )

"""Learning at every sample: the engine's recursion and the optimizer's update as one compiled loop."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from nncontrol.arrays import Array
from nncontrol.backends.native.loop import Loop, compiled
from nncontrol.diagrams.structure import Structure
from nncontrol.engines.engine import Keyed
from nncontrol.engines.forward import ForwardEngine
from nncontrol.graph.graph import Graph
from nncontrol.graph.symbols import concatenate, lift, substitute, symbol
from nncontrol.training.coordinates import Coordinates
from nncontrol.training.objective import Objective

# With more to remember, an update takes so long that calling it from Python costs nothing extra.
LARGEST_MEMORY = 100_000

Learn = Callable[[Sequence[Any], Any, Any, Any, Any], list[Any]]
"""`learn(memory, y, rows, target, cue)` gives the next memory, whose first member is the point.

`rows` are dy/dpoint, and `cue` is whatever the optimizer has planned for this sample.
"""


def can_compile(objective: Objective, memory: Sequence[Array]) -> bool:
    is_recursion = isinstance(objective.problem.engine, ForwardEngine)
    return is_recursion and sum(part.size for part in memory) <= LARGEST_MEMORY


def compiled_pass(
    objective: Objective, learn: Learn, memory: list[Array], cues: Array
) -> list[Array]:
    """The memory after `learn` has seen each sample of each record, with its row of `cues`."""
    diagram, batch, states, engine, *_ = objective.problem
    assert isinstance(engine, ForwardEngine)
    remembered, m = [symbol(*part.shape) for part in memory], diagram.noutputs
    signals = symbol(m), symbol(m, len(memory[0])), symbol(m), symbol(cues.shape[1])
    learnt = [lift(part) for part in learn(remembered, *signals)]
    loop, fresh = _loop(
        engine.keyed(),
        diagram.structure,
        Graph.of([*remembered, *signals], learnt),
        tuple(objective.coordinates.bias),
    )
    given = {
        "frozen": diagram.weights.stored,
        "coordinates": objective.coordinates[:-1],
        "sensitivities": fresh,
    }
    flat = np.concatenate([part.ravel() for part in memory])
    for span, x0 in zip(batch.spans, states, strict=True):
        flat = loop(span, u=batch.u, target=batch.y, cue=cues, x=x0, memory=flat, **given)[
            "memory"
        ][0]
    parts = np.split(flat, np.cumsum([part.size for part in memory])[:-1])
    return [new.reshape(old.shape) for new, old in zip(parts, memory, strict=True)]


@compiled
def _loop(
    engine: Keyed[ForwardEngine], structure: Structure, learn: Graph, bias: tuple[int, ...]
) -> tuple[Loop, Array]:
    step = structure.step()
    recursion = engine.value.recursion(structure, step)
    *memory, _, _, target, cue = learn.symbols()
    point = memory[0]
    scale, origin, centre = (symbol(point.size) for _ in range(3))
    coordinates = Coordinates(scale, origin, centre, np.array(bias))
    rows = coordinates.by_point(structure.in_parameter_order(recursion.outputs)[:, : point.size])
    learnt = learn(*memory, step.y, rows, target, cue)

    # The trained weights are no longer fixed: the point gives all but their frozen elements.
    stored = concatenate(w.ravel() for w in step.trained)
    places = point.size + np.arange(stored.size)
    places[structure.picks] = np.arange(point.size)
    values, ends = (
        concatenate([coordinates.values(point), stored]),
        np.cumsum([w.size for w in step.trained]),
    )
    weights = zip(step.trained, np.split(places, ends[:-1]), strict=True)
    following, *rest = substitute(
        [step.following, *learnt, *recursion.following],
        {w: values[own.reshape(w.shape)] for w, own in weights},
    )
    loop = Loop(
        fixed={"frozen": step.stored, "coordinates": [scale, origin, centre]},
        read={"u": step.u, "target": target, "cue": cue},
        carried={
            "x": (step.x, following),
            "memory": (memory, rest[: len(memory)]),
            "sensitivities": (recursion.memory, rest[len(memory) :]),
        },
    )
    return loop, recursion.flat_initial

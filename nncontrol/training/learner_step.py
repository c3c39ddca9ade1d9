"""A learner's step as one graph: the diagram, its sensitivities and the optimizer's update."""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from nncontrol.arrays import Array, Indices
from nncontrol.diagrams.parameters import is_stored_transposed
from nncontrol.diagrams.structure import Structure
from nncontrol.diagrams.weight_inputs import spliced
from nncontrol.diagrams.wiring import bundle
from nncontrol.engines.engine import Keyed
from nncontrol.engines.forward import Recursion
from nncontrol.graph.graph import Graph
from nncontrol.graph.pieces import computed_alone
from nncontrol.graph.symbols import Symbol, concatenate, ordered, substitute, symbol
from nncontrol.training.coordinates import Coordinates


class LearnerStep(NamedTuple):
    """Its state is the diagram's, then the sensitivities, and then the optimizer's memory.

    Attributes:
        sensitivities: Their first values.
        order: For each of those last states, its position in the memory laid end to end.
    """

    graph: Graph
    sensitivities: Array
    order: Indices


def with_outputs(whole: Structure, outputs: Sequence[int]) -> Structure:
    wires = tuple(whole.wiring.outputs[i] for i in outputs)
    return Structure(replace(whole.wiring, outputs=wires), whole.masks)


@lru_cache(maxsize=32)
def learner_step(
    engine: Keyed[Any],
    whole: Structure,
    learnt: tuple[int, ...],
    update: Graph,
    coordinates: Keyed[Coordinates],
    update_first: bool,
    correct_state: bool,
) -> LearnerStep:
    """`update` takes the further inputs, y, dy/dpoint and the memory, whose first part is the point.
    It gives the error and the next memory.

    Coordinates that have a `bias` and no numbers get those from three last weights, in `order`.
    """
    structure = with_outputs(whole, learnt)
    step = structure.step()
    watched = concatenate([step.y, step.x]) if correct_state else step.y
    recursion = _by_weights_alone(engine.value.recursion(structure, step._replace(y=watched)))
    given, _, _, *memory = update.symbols()
    places = _places(whole.masks)
    order = np.concatenate([place.ravel() for place in places])
    kept, values = spliced(whole.masks, free := symbol(len(order)))

    frame = coordinates.value
    if frame.scale is None:
        kept += (numbers := [symbol(len(order)) for _ in range(3)])
        frame = Coordinates._make([*(x[np.argsort(order)] for x in numbers), frame.bias])

    # What has a number for each weight is computed array by array, so none is joined or transposed.
    per_weight = [part.shape == free.shape for part in memory]

    def by_array(x: Symbol, whole: set[Symbol]) -> Symbol:
        return concatenate(computed_alone(x, place, whole).ravel() for place in places)

    def weights_of(point: Symbol) -> Symbol:
        return by_array(frame.values(point), set())[np.argsort(order)]

    def at(weights: Symbol, results: list[Symbol]) -> list[Symbol]:
        forms = zip(step.stored, step.weights, substitute(values, {free: weights}), strict=True)
        return substitute(results, {w: new if w is used else new.T for w, used, new in forms})

    remembered = [
        x[np.argsort(order)] if cut else x for x, cut in zip(memory, per_weight, strict=True)
    ]
    weights = weights_of(remembered[0])
    y, rows = at(weights, [step.y, structure.in_parameter_order(recursion.outputs)])
    error, *updated = update(given, y, frame.by_point(rows[: y.size]), *remembered)
    needed = set(ordered(x for x, cut in zip(updated, per_weight, strict=True) if not cut))
    updated = [
        by_array(x, needed) if cut else x for x, cut in zip(updated, per_weight, strict=True)
    ]

    acting = weights_of(updated[0][np.argsort(order)]) if update_first else weights
    state = step.x + rows[y.size :] @ (acting - weights) if correct_state else step.x
    # The state is made from the weights' symbols too, so it goes in after them.
    stepped = whole.graph(later := symbol(step.x.size), step.u, *step.weights)
    following, others, *sensitivities = substitute(
        at(acting, [*stepped, *recursion.following]), {later: state}
    )
    own = {output: row for row, output in enumerate(learnt)}
    outputs = bundle([(y, own[i]) if i in own else (others, i) for i in range(others.size)])

    states = [step.x, *recursion.memory, *memory]
    x, u = symbol(sum(part.size for part in states)), symbol(step.u.size + given.size)
    results = [
        concatenate(part.ravel() for part in (following, *sensitivities, *updated)),
        concatenate([outputs, error, weights]),
    ]
    results = substitute(results, _cut(x, states) | _cut(u, [step.u, given]))
    starts = np.cumsum([0, *(part.size for part in memory)])
    orders = (
        order if cut else np.arange(x.size) for x, cut in zip(memory, per_weight, strict=True)
    )
    return LearnerStep(
        Graph.of([x, u, *kept], results),
        recursion.flat_initial,
        np.concatenate(list(map(np.add, starts, orders))),
    )


def _places(masks: Sequence[np.ndarray]) -> list[Indices]:
    """For each trained array, the positions of its numbers among the parameters, as it is stored."""
    places, used = [], 0
    for mask in filter(np.any, masks):
        place = used + np.cumsum(mask).reshape(mask.shape) - 1
        if is_stored_transposed(mask.shape):
            place, mask = place.T, mask.T
        places.append(place if mask.all() else place[mask])
        used += int(mask.sum())
    return places


def _by_weights_alone(recursion: Recursion) -> Recursion:
    """Without what only dy/dx(0) needs, since a learner cannot change its past."""
    *outputs, by_state = recursion.outputs
    needed, reached = [], set(ordered(outputs))
    while new := [i for i, x in enumerate(recursion.memory) if x in reached and i not in needed]:
        needed += new
        reached.update(ordered(recursion.following[i] for i in new))
    kept: list[Any] = [[part[i] for i in sorted(needed)] for part in recursion[:3]]
    memory, initial, following = kept
    return Recursion(memory, initial, following, [*outputs, by_state[:, :0]])


def _cut(whole: Symbol, parts: list[Symbol]) -> dict[Symbol, Symbol]:
    ends = np.cumsum([0, *(part.size for part in parts)])
    return {x: whole[a:b].reshape(x.shape) for x, a, b in zip(parts, ends, ends[1:], strict=False)}

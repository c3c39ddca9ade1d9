"""What a linear model of a diagram describes: the slopes of its values, at fixed weights."""

from dataclasses import replace
from typing import Any

import numpy as np

from nncontrol.arrays import Array
from nncontrol.blocks.equations import parameters_of, run_inside
from nncontrol.diagrams.diagram import Diagram
from nncontrol.diagrams.parameters import constant
from nncontrol.diagrams.simulation import free_run
from nncontrol.diagrams.structure import Structure
from nncontrol.diagrams.weight_inputs import weights_as_input
from nncontrol.diagrams.wiring import Part
from nncontrol.graph.graph import Graph
from nncontrol.graph.symbols import Symbol, concatenate, ordered, substitute

# A signal rests if it changes by less than this share of its size, and a run gets so long to.
RESTING, SETTLING_SAMPLES = 1e-6, 4000


def learning_states(diagram: Diagram) -> np.ndarray:
    """Which states hold a learner's weights, sensitivities or optimizer."""
    found = np.zeros(diagram.nstates, bool)
    for part, states in zip(diagram.outline()[1], diagram.wiring.states, strict=True):
        if part.learns and part.inner:
            # A learner's state starts with that of its diagram.
            found[states] = True
            found[states][: part.inner.nstates] = learning_states(part.inner)
    return found


def without_learning(diagram: Diagram) -> Diagram:
    """Each learner runs its diagram at the weights in its state, and leaves those as they are."""

    def frozen(part: Part) -> Part:
        if not (part.learns and part.inner):
            return part
        inner = weights_as_input(without_learning(part.inner))
        x, u, *kept = arguments = part.graph.symbols()
        n, shown = inner.nstates, part.graph(*arguments)[1]
        given = concatenate([u[: part.inner.ninputs], shown[-len(part.inner.weights.free) :]])
        following, y = inner.structure.graph(x[:n], given, *kept)
        results = [concatenate([following, x[n:]]), concatenate([y, shown[y.size :]])]
        return part._replace(graph=Graph.of(arguments, results))

    wiring = replace(diagram.wiring, parts=tuple(map(frozen, diagram.outline()[1])))
    return diagram.replace(structure=Structure(wiring, diagram.weights.masks))


def holding(diagram: Diagram, state: Array, held: np.ndarray) -> Diagram:
    """The diagram without the `held` states, which stay as they are in `state`.

    It has the derivatives of its own values: surrogates and stop-gradients only steer training.
    """
    moving = np.flatnonzero(~held)
    order = np.argsort(np.append(moving, np.flatnonzero(held)))

    def step(x: Any, u: Any, p: Any) -> Any:
        following, y = run_inside(diagram, "own.", p, concatenate([x, p.held])[order], u)
        return _without_surrogates([following[moving], y])

    parameters = parameters_of(diagram.frozen(), "own.") | {"held": constant(state[held])}
    sizes: dict[str, Any] = {"inputs": diagram.ninputs, "states": len(moving), "dt": diagram.dt}
    return Diagram(diagram.name, step, parameters=parameters, x0=state[moving], **sizes)


def settled(diagram: Diagram, u: Array) -> Array | None:
    """The state after a run at a constant input, if its outputs rest throughout the second half.

    This finds the operating point of a diagram with counters and switches, as a controller has,
    whose state as a whole never rests.
    """
    if diagram.is_continuous:
        return None
    run = free_run(diagram, np.tile(u, (SETTLING_SAMPLES, 1)), diagram.x0)
    late = run.y[SETTLING_SAMPLES // 2 :]
    rests = np.isfinite(late).all() and np.allclose(late, late[-1], RESTING, RESTING)
    return run.final[0] if rests else None


def _without_surrogates(results: list[Symbol]) -> list[Symbol]:
    while found := {x: x.operands[0] for x in ordered(results) if x.op == "surrogate"}:
        results = substitute(results, found)
    return results

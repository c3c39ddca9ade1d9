"""Whether a diagram is linear, and its matrices if it is."""

import numpy as np

from nncontrol.arrays import Array
from nncontrol.diagrams.diagram import Diagram
from nncontrol.graph.evaluation import evaluate

# A diagram is linear if it is so at random points of these sizes, which reach past any limit in it.
SIZES = (1e-6, 1e-3, 1.0, 1e3, 1e9)


def step_matrix(diagram: Diagram) -> Array | None:
    """M of (next state, outputs) = M (state, inputs, 1), if there is one."""
    n, size, weights = diagram.nstates, diagram.nstates + diagram.ninputs, diagram.weights.values()

    def step(point: Array) -> Array:
        return np.concatenate(evaluate(diagram.structure.graph, [point[:n], point[n:], *weights]))

    def agrees(found: Array, terms: Array) -> bool:
        return bool((abs(found - terms.sum(axis=1)) <= 1e-9 * abs(terms).sum(axis=1)).all())

    random = np.random.default_rng(0)
    with np.errstate(all="ignore"):
        offset, first = step(np.zeros(size)), random.normal(size=size)
        # This settles it for most networks, before the work that grows with the square of the size.
        if not agrees(step(2 * first), np.column_stack([2 * step(first), -offset])):
            return None
        matrix = np.column_stack([*(step(unit) - offset for unit in np.eye(size)), offset])
        points = [sign * s * random.normal(size=size) for s in SIZES for sign in (1, -1)]
        fits = all(agrees(step(point), matrix * np.append(point, 1)) for point in points)
    return matrix if fits else None

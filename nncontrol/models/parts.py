"""Filters the independent parts of a diagram one by one, since the work is cubic in their states."""

from __future__ import annotations

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from nncontrol.arrays import Array, Indices
from nncontrol.blocks.equations import parameters_of
from nncontrol.diagrams.diagram import Diagram
from nncontrol.diagrams.estimation import StatePrior, kalman_filter
from nncontrol.diagrams.simulation import Trajectory
from nncontrol.engines.engine import Keyed
from nncontrol.graph.dependence import dependence

# With fewer states, compiling the parts takes longer than filtering the whole.
WORTH_SPLITTING = 24


class _Part(NamedTuple):
    diagram: Diagram
    states: Indices
    outputs: Indices


def filtered_in_parts(
    diagram: Diagram, u: Array, y: Array, x0: Array | None, predicting: bool
) -> tuple[Trajectory, Array]:
    """As `kalman_filter`. A process model has a part for each output."""
    prior, n = diagram.prior, diagram.nstates
    is_large = n >= WORTH_SPLITTING and prior and not prior.for_prediction
    if not (prior and is_large and len(parts := _parts(_key(diagram))) > 1):
        return kalman_filter(diagram, u, y, x0, predicting)
    predicted, variance, x = np.empty(y.shape), np.empty(y.shape), np.zeros((len(y) + 1, n))
    for part, states, outputs in parts:
        block = np.ix_(states, states)
        own = StatePrior(
            prior.starts[:, states],
            prior.covariance[block],
            prior.drift[block],
            prior.noise[outputs],
        )
        guess = None if x0 is None else x0[states]
        run, variance[:, outputs] = kalman_filter(
            part.replace(weights=diagram.weights, prior=own), u, y[:, outputs], guess
        )
        predicted[:, outputs], x[:, states] = run.y, np.vstack([run.x, run.final])
    return Trajectory(predicted, x[:-1], x[-1:]), variance


def _key(diagram: Diagram) -> Keyed[Diagram]:
    frozen = np.delete(diagram.weights.stored, diagram.weights.free)
    return Keyed((diagram.structure, (frozen == 0).tobytes()), diagram)


@lru_cache(maxsize=16)
def _parts(keyed: Keyed[Diagram]) -> list[_Part]:
    """A frozen weight's zeros close paths."""
    from scipy.sparse.csgraph import connected_components

    diagram, n = keyed.value, keyed.value.nstates
    step = diagram.structure.step(diagram.weights.values())
    links = np.vstack([dependence(step.following, step.x), dependence(step.y, step.x)])
    labels = connected_components(np.pad(links, [(0, 0), (0, diagram.noutputs)]), directed=False)[1]
    groups = (
        (np.flatnonzero(labels[:n] == x), np.flatnonzero(labels[n:] == x))
        for x in np.unique(labels[n:])
    )
    return [_Part(_restricted(diagram, *group), *group) for group in groups]


def _restricted(diagram: Diagram, states: Indices, outputs: Indices) -> Diagram:
    places = np.full(diagram.nstates, len(states))
    places[states] = np.arange(len(states))

    def step(x: Any, u: Any, p: Any) -> tuple[Any, Any]:
        following, y = diagram.step(np.append(x, 0)[places], u, p)
        return following[states], y[outputs]

    parameters = parameters_of(diagram, "")
    return Diagram("part", step, inputs=diagram.ninputs, states=len(states), parameters=parameters)

"""Weights as signals: a diagram that reads its trainable numbers from an input."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from nncontrol.diagrams.diagram import Diagram
from nncontrol.diagrams.parameters import Weight, Weights
from nncontrol.diagrams.systems import Block, as_diagram
from nncontrol.graph.symbols import Symbol, concatenate, substitute, symbol
from nncontrol.records.channels import bus


def spliced(masks: Sequence[np.ndarray], trained: Symbol) -> tuple[list[Symbol], list[Symbol]]:
    """New symbols for the weights that have a frozen element, and every weight, with its trainable
    elements taken from `trained`, which is in the order of `diagram.parameters`."""
    kept, values, used = [], [], 0
    for mask in masks:
        own, count = symbol(*mask.shape), int(mask.sum())
        places = count + own.positions
        places = np.where(mask, np.cumsum(mask).reshape(mask.shape) - 1, places)
        values.append(concatenate([trained[used : used + count], own.ravel()])[places])
        kept += [own] * _is_kept(mask)
        used += count
    return kept, values


def untrained(weights: Weights) -> Weights:
    """The weights that `spliced` keeps, frozen."""
    kept = (entry for entry in weights.entries() if _is_kept(entry.parameter.trainable))
    return Weights(Weight(name, p.frozen_at(value), value) for name, p, value in kept)


def _is_kept(mask: np.ndarray) -> bool:
    return not (mask.any() and mask.all())


def weights_as_input(diagram: Block, port: str = "weights") -> Diagram:
    """The same diagram with a last input port that gives its `parameters` at each sample.

    Wire a `Learner`'s weights to it, and it is a copy of a network that is still learning.
    Gradients pass through it to its other inputs.
    """
    inner = as_diagram(diagram)
    if not len(inner.weights.free):
        raise ValueError(f"{inner.name!r} has no trainable parameters to take from an input")
    kept = untrained(inner.weights)

    def step(x: Any, u: Any, p: Any) -> Any:
        own, values = spliced(inner.structure.masks, u[inner.ninputs :])
        results = inner.structure.graph(x, u[: inner.ninputs], *values)
        return substitute(results, {w: p[name] for w, name in zip(own, kept, strict=True)})

    made = Diagram(
        inner.name,
        step,
        inputs=(*inner.input_labels, *bus(port, len(inner.weights.free))),
        outputs=inner.outputs or None,
        states=inner.nstates,
        parameters=kept.parameters,
        dt=inner.dt,
        x0=inner.x0,
    )
    return made.replace(inner=inner)

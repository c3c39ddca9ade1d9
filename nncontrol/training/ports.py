"""The layers at which a diagram's networks meet its other signals, and a probe that runs with
test signals added there."""

from __future__ import annotations

from collections import Counter
from typing import NamedTuple

import numpy as np

from nncontrol.arrays import Array
from nncontrol.diagrams.batch import Batch
from nncontrol.diagrams.diagram import Diagram
from nncontrol.diagrams.parameters import Port, Weights
from nncontrol.diagrams.structure import Structure
from nncontrol.diagrams.wiring import Wiring
from nncontrol.graph.dependence import dependence
from nncontrol.graph.dual import dual
from nncontrol.graph.graph import Graph
from nncontrol.graph.symbols import Symbol, concatenate, ordered, substitute, symbol


class PortLayer(NamedTuple):
    """A trainable layer z = W v + b that has a `Port`.

    Attributes:
        matrix: The name of W.
        bias: The name of b, if it is there and trainable.
        drawn: Whether its whole network is still as it was drawn at random.
    """

    matrix: str
    bias: str | None
    port: Port
    units: int
    drawn: bool


def port_layers(weights: Weights) -> list[PortLayer]:
    present = {name: p.at(value) for name, p, value in weights.entries() if p.decay or p.port}
    changed = {_block(name) for name, p in present.items() if not p.drawn}
    layers = []
    for name, parameter in present.items():
        if (port := parameter.port) and parameter.trainable.any():
            units, bias = len(parameter.value), f"{_block(name)}{port.bias}"
            own = weights.parameters.get(bias) if port.bias else None
            learns = own is not None and own.value.shape == (units,) and own.trainable.all()
            drawn = _block(name) not in changed
            layers.append(PortLayer(name, bias if learns else None, port, units, drawn))
    return layers


def written_out(weights: Weights) -> list[str]:
    """The trainable arrays that belong to no built-in network."""
    built_in = {_block(name) for name, p in weights.parameters.items() if p.port}
    arrays = (name for name, p in weights.parameters.items() if p.trainable.sum() > 1)
    return [name for name in arrays if _block(name) not in built_in]


def _block(name: str) -> str:
    """The prefix that a weight shares with the others of its block."""
    return "".join(name.rpartition(".")[:2])


class _Opened(NamedTuple):
    """One step on symbols, in which each layer's W v has two inputs added to it.

    The k-th time that the step uses a layer, it gets `added` + `test` / k. So a test signal does not
    cancel in a difference such as f(a) - f(b), as a constant does.

    `read` holds each layer's v, a row for each time that the step uses the layer.
    """

    inputs: list[Symbol]
    added: list[Symbol]
    test: list[Symbol]
    following: Symbol
    y: Symbol
    read: list[Symbol]

    @classmethod
    def of(cls, diagram: Diagram, layers: list[PortLayer]) -> _Opened:
        inputs, names = diagram.structure.graph.symbols(), list(diagram.weights)
        results = diagram.structure.graph(*inputs)
        matrices = [inputs[2 + names.index(layer.matrix)] for layer in layers]
        uses = [(x, i) for x in ordered(results) for i, w in enumerate(matrices) if _applies(x, w)]
        for index, matrix in enumerate(matrices):
            rows = [x.operands[0][0] for x, i in uses if i == index]
            results.append(concatenate([np.empty((0, matrix.shape[1])), *rows]))
        added, test = ([symbol(layer.units) for layer in layers] for _ in range(2))
        remaining = Counter(index for _, index in uses)
        # From the last, since a change rebuilds all that follows it.
        for product, index in reversed(uses):
            extra = added[index] + test[index] / remaining[index]
            results = substitute(results, {product: product + extra})
            remaining[index] -= 1
        return cls(inputs, added, test, results[0], results[1], results[2:])


def _applies(x: Symbol, matrix: Symbol) -> bool:
    """Whether this is the product `matrix @ v`."""
    return x.op == "matmul" and x.operands[1] is matrix.T[None]


def offset_biases(diagram: Diagram, layers: list[PortLayer]) -> dict[str, str]:
    """For each matrix, the bias that can cancel a constant in its product, if there is one.

    That is its own, or else that of a layer whose result joins the same sum, as in a'Y + g(U).
    """
    found = {layer.matrix: layer.bias for layer in layers if layer.bias}
    if 0 < len(found) < len(layers):
        step = _Opened.of(diagram, layers)
        results = [step.following, step.y]
        adjoints = dual(results, [symbol(x.size) for x in results], step.added)
        # Equal expressions are one symbol.
        biases = {a: layer.bias for a, layer in zip(adjoints, layers, strict=True) if layer.bias}
        lent = {x.matrix: biases[a] for a, x in zip(adjoints, layers, strict=True) if a in biases}
        return lent | found
    return found


def probe_of(diagram: Diagram, layers: list[PortLayer]) -> tuple[Diagram, list[tuple[int, ...]]]:
    """The diagram with more inputs and outputs, and the shapes of what each layer reads.

    The inputs are constants, and then test signals, for the units that give a network's output.
    The outputs are what the layers read.
    """
    step = _Opened.of(diagram, layers)
    x, u, *weights = step.inputs
    sizes = [u.size, *[layer.units * layer.port.output for layer in layers] * 2]
    wide = symbol(sum(sizes))
    parts = np.split(wide, np.cumsum(sizes)[:-1])
    given = {
        old: new if new.size == old.size else 0 * old
        for old, new in zip([u, *step.added, *step.test], parts, strict=True)
    }
    read = [v[:, : layer.port.inputs] for v, layer in zip(step.read, layers, strict=True)]
    shown = concatenate([step.y, *(v.ravel() for v in read)])
    graph = Graph.of([x, wide, *weights], substitute([step.following, shown], given))  # type: ignore[arg-type]
    structure = Structure(Wiring.of_block("probe", graph), diagram.weights.masks)
    probe = diagram.replace(structure=structure, ninputs=wide.size, noutputs=shown.size)
    return probe, [v.shape for v in read]


def seen_only_through(diagram: Diagram, layers: list[PortLayer]) -> np.ndarray:
    """Which states reach the outputs through these layers alone."""
    x, u, *weights = diagram.structure.graph.symbols()
    closed = {layer.matrix for layer in layers}
    named = zip(diagram.weights, weights, strict=True)
    following, y = diagram.structure.graph(x, u, *(0 * w if n in closed else w for n, w in named))
    transition, visible = dependence(following, x), dependence(y, x).any(axis=0)
    while ((wider := visible | visible @ transition) != visible).any():
        visible = wider
    return np.asarray(~visible)


def excerpt(batch: Batch, samples: int) -> Batch:
    """At most about this many samples: the beginnings of records from all over the batch."""
    every = max(1, min(batch.samples // samples, len(batch.spans)))
    starts, stops = batch.spans[::every].T
    lengths = np.minimum(stops - starts, samples)
    rows: Array = np.concatenate(
        [np.arange(a, a + n) for a, n in zip(starts, lengths, strict=True)]
    )
    ends = np.cumsum(lengths)
    return Batch(batch.u[rows], batch.y[rows], np.column_stack([ends - lengths, ends]), batch.dt)

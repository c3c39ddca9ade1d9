"""Changes a diagram's coordinates to those of standardised signals, once these are measured."""

from dataclasses import replace

import numpy as np

from nncontrol.arrays import Array
from nncontrol.diagrams.batch import Batch
from nncontrol.diagrams.diagram import Diagram
from nncontrol.diagrams.parameters import Weight, Weights
from nncontrol.diagrams.structure import Structure
from nncontrol.graph.graph import Graph
from nncontrol.training.moments import Moments
from nncontrol.training.ports import PortLayer


def with_rescaled_layers(
    diagram: Diagram,
    layers: list[PortLayer],
    biases: dict[str, str],
    inputs: list[Moments],
    outputs: list[tuple[Array, Array]],
) -> Diagram:
    """Each layer's coordinates become those of z = mean + size (W (v - centre) / spread + b).

    Args:
        biases: For each matrix, the bias that can cancel a constant in its product.
        inputs: The centre and spread of each layer's v.
        outputs: The mean and size of each layer's z, which count where that is a network's output.
    """
    entries = {entry.name: entry for entry in diagram.weights.entries()}
    drawn = {layer.bias for layer in layers if layer.drawn}
    shifts = []
    for layer, read, given in zip(layers, inputs, outputs, strict=True):
        bias = biases.get(layer.matrix)
        mean, size = given if layer.port.output else (np.zeros(layer.units), np.ones(layer.units))
        centre, spread = read.mean, read.spread
        if bias is None or (layer.drawn and bias not in drawn):
            centre, spread = (
                0 * centre,
                np.where(read.varies, np.hypot(centre, spread), spread),
            )
        inner = (0, entries[layer.matrix].value.shape[1] - len(centre))
        centre, spread = np.pad(centre, inner), np.pad(spread, inner, constant_values=1)
        matrix = _rescaled(entries[layer.matrix], size[:, None] / spread, centre, layer.drawn)
        entries[layer.matrix] = matrix
        if layer.bias and layer.drawn:
            entries[layer.bias] = _rescaled(entries[layer.bias], size, mean, True)
            shifts.append((layer.bias, mean))
        elif layer.bias:
            mean = layer.port.output * (entries[layer.bias].value + matrix.value @ centre)
            entries[layer.bias] = _rescaled(entries[layer.bias], size, mean, False)
        if bias and layer.drawn:
            shifts.append((bias, -matrix.value @ centre))
    for name, shift in shifts:
        entries[name] = entries[name]._replace(value=entries[name].value + shift)
    return diagram.replace(weights=Weights(entries.values()))


def _rescaled(weight: Weight, factor: Array, centre: Array, with_value: bool) -> Weight:
    name, parameter, value = weight
    changed = parameter.replace(scale=parameter.scale * factor, centre=centre, drawn=False)
    return Weight(name, changed, value * factor if with_value else value)


def with_centred_memories(diagram: Diagram, batch: Batch) -> Diagram:
    """Each trainable memory of the record's signals becomes mean + memory(signal - mean).

    Its gain at rest may depend on mu, and every step in mu would then move its taps by a share of
    the mean.
    """
    wiring, masks = diagram.wiring, diagram.weights.masks
    wires = [*wiring.outputs, *range(wiring.ninputs)]
    means = dict(zip(wires, Moments.of(np.hstack([batch.y, batch.u])).mean, strict=True))
    parts = list(wiring.parts)
    for index, (part, states) in enumerate(zip(wiring.parts, wiring.states, strict=True)):
        is_memory = states.stop > states.start and diagram.memories[states].all()
        if is_memory and any(masks[i].any() for i in part.weights) and {*part.sources} <= {*wires}:
            mean = np.array([means[wire] for wire in part.sources])
            x, u, *weights = inputs = part.graph.symbols()
            following, taps = part.graph(x, u - mean, *weights)
            results = [following, taps + np.resize(mean, taps.size)]
            parts[index] = part._replace(graph=Graph.of(inputs, results))
    return diagram.replace(structure=Structure(replace(wiring, parts=tuple(parts)), masks))

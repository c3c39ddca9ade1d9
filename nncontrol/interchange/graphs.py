"""Graphs and wirings as plain data, and back with every size and index checked."""

import math
from typing import Any

from nncontrol.diagrams.wiring import Part, Wiring
from nncontrol.graph.graph import MOST_NODES, Graph
from nncontrol.graph.operations import OPERATIONS
from nncontrol.graph.symbols import LARGEST_ARRAY, Shape, Symbol, rebuild, symbol
from nncontrol.interchange.fields import Data, as_shape, indices, require, shaped

_ARITY = {op: entry.arity for op, entry in OPERATIONS.items()}
_ARITY |= {"constant": 0, "take": 1, "matmul": 2}


def encode_graph(graph: Graph) -> Data:
    return {"nodes": graph.nodes, "outputs": graph.outputs}


def encode_wiring(wiring: Wiring) -> Data:
    parts = [part._asdict() | {"graph": encode_graph(part.graph)} for part in wiring.parts]
    return {"ninputs": wiring.ninputs, "parts": parts, "outputs": wiring.outputs}


def decode_graph(data: Data) -> Graph:
    nodes = data["nodes"]
    total = sum(math.prod(as_shape(node[2])) for node in nodes)
    require(len(nodes) <= MOST_NODES and total <= 4 * LARGEST_ARRAY, "a graph is too large")
    values: list[Symbol] = []
    for op, places, sizes, detail in nodes:
        operands = [values[i] for i in indices(places, len(values))]
        values.append(_node(op, operands, as_shape(sizes), detail))
    inputs = [x for x, node in zip(values, nodes, strict=True) if node[0] == "input"]
    return Graph.of(inputs, [values[i] for i in indices(data["outputs"], len(values))])


def _node(op: str, operands: list[Symbol], shape: Shape, detail: Any) -> Symbol:
    """Built anew from its primitive, which checks the operands as it does when tracing."""
    if op == "input":
        return symbol(*shape)
    if op == "concatenate":
        require(sum(x.size for x in operands) == math.prod(shape), "a shape does not fit")
    elif len(operands) != _ARITY.get(op):
        raise ValueError(f"the operation {op!r} is unknown or has the wrong operands")
    elif op == "take":
        places = shaped(detail, *shape)
        require(((places >= 0) & (places < operands[0].size)).all(), "an index is out of range")
    elif op in OPERATIONS:
        require(all(x.shape == shape for x in operands), "a shape does not fit")
    node = rebuild(op, operands, detail)
    require(node.shape == shape, "a shape does not fit")
    return node


def decode_wiring(data: Data, weight_shapes: list[Shape]) -> Wiring:
    graphs = [decode_graph(part["graph"]) for part in data["parts"]]
    for graph in graphs:
        (state, u, *_), (following, y) = graph.input_shapes, graph.output_shapes
        is_step = state == following and len(state) == len(u) == len(y) == 1
        require(is_step, "a block is not a step")
    (ninputs,) = as_shape([data["ninputs"]])
    wires = ninputs + sum(graph.output_shapes[1][0] for graph in graphs)
    parts = []
    for part, graph in zip(data["parts"], graphs, strict=True):
        weights = indices(part["weights"], len(weight_shapes))
        parts.append(Part(str(part["name"]), graph, weights, indices(part["sources"], wires)))
    wiring = Wiring(ninputs, tuple(parts), indices(data["outputs"], wires))
    used = wiring.graph.input_shapes[2:]
    require(used == weight_shapes[: len(used)], "the weights do not fit the blocks")
    return wiring

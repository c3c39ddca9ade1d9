"""Graphs and wirings as plain data, and back with every size and index checked."""

import math
from collections.abc import Callable
from typing import Any

from nncontrol.diagrams.diagram import Diagram
from nncontrol.diagrams.levels import OUTSIDE, End, Level, Member
from nncontrol.diagrams.wiring import Part, Wiring
from nncontrol.graph.graph import MOST_NODES, Graph
from nncontrol.graph.operations import OPERATIONS
from nncontrol.graph.symbols import LARGEST_ARRAY, Shape, Symbol, rebuild, symbol
from nncontrol.interchange.fields import Data, as_shape, indices, require, shaped
from nncontrol.records.channels import Names

_ARITY = {op: entry.arity for op, entry in OPERATIONS.items()}
_ARITY |= {"constant": 0, "take": 1, "matmul": 2}


def encode_graph(graph: Graph) -> Data:
    return {"nodes": graph.nodes, "outputs": graph.outputs}


def encode_wiring(wiring: Wiring, encode_inner: Callable[[Diagram], Data]) -> Data:
    parts = [
        part._asdict()
        | {"graph": encode_graph(part.graph), "inner": part.inner and encode_inner(part.inner)}
        for part in wiring.parts
    ]
    level = wiring.level and _encode_level(wiring.level)
    return {"ninputs": wiring.ninputs, "parts": parts, "outputs": wiring.outputs, "level": level}


def _encode_level(level: Level) -> Data:
    members = [m._asdict() | {"level": m.level and _encode_level(m.level)} for m in level.members]
    return level._asdict() | {"members": members}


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


def decode_wiring(
    data: Data, weight_shapes: list[Shape], decode_inner: Callable[[Data], Diagram]
) -> Wiring:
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
        sources, (width,) = indices(part["sources"], wires), graph.output_shapes[1]
        names = _names(part["inputs"], len(sources)), _names(part["outputs"], width)
        facts = decode_inner(part["inner"]) if part["inner"] else None, bool(part["learns"])
        parts.append(Part(str(part["name"]), graph, weights, sources, *names, *facts))
    wiring = Wiring(ninputs, tuple(parts), indices(data["outputs"], wires))
    if data["level"]:
        level = _level(data["level"])
        widths = [len(member.signals) for member in level.flat().members]
        require(widths == list(map(len, wiring.wires)), "the subsystems do not fit the blocks")
        flat, wiring = wiring, Wiring.of_level(level, parts)
        require(flat.links == wiring.links, "the subsystems do not fit the wires")
    used = wiring.graph.input_shapes[2:]
    require(used == weight_shapes[: len(used)], "the weights do not fit the blocks")
    return wiring


def _level(data: Data) -> Level:
    (ninputs,) = as_shape([data["ninputs"]])
    widths = {OUTSIDE: ninputs} | dict(enumerate(len(m["signals"]) for m in data["members"]))

    def ends(stored: Any) -> tuple[End, ...]:
        return tuple((int(i), indices([at], widths.get(i, 0))[0]) for i, at in stored)

    members = []
    for member in data["members"]:
        level = _level(member["level"]) if member["level"] else None
        sources, signals = ends(member["sources"]), tuple(map(str, member["signals"]))
        fits = not level or (level.ninputs, len(level.results)) == (len(sources), len(signals))
        require(fits, "a subsystem does not fit its ports")
        empty = decode_empty_ports(member["empty_ports"])
        members.append(Member(str(member["name"]), sources, signals, level, empty))
    require(members, "a subsystem is empty")
    results = ends(data["results"])
    names = _names(data["inputs"], ninputs), _names(data["outputs"], len(results))
    return Level(ninputs, tuple(members), results, *names)


def _names(stored: Any, size: int) -> Names:
    require(len(stored) in (0, size), "the names do not fit the channels")
    return tuple(map(str, stored))


def decode_empty_ports(stored: Any) -> tuple[Names, Names]:
    inputs, outputs = stored
    return tuple(map(str, inputs)), tuple(map(str, outputs))

"""Diagrams, models and controllers as plain JSON data, and back with every size checked."""

import base64
import math
from typing import Any

import numpy as np

from nncontrol.arrays import count, positive, vector
from nncontrol.associative.hopfield import Hopfield
from nncontrol.controllers.controller import Controller
from nncontrol.controllers.designs.predictive import Planning, PredictiveController
from nncontrol.controllers.reference import Reference
from nncontrol.controllers.shell import Layout
from nncontrol.controllers.task import Task
from nncontrol.diagrams.diagram import Diagram
from nncontrol.diagrams.estimation import StatePrior
from nncontrol.diagrams.parameters import Parameter, Weight, Weights
from nncontrol.diagrams.structure import Structure
from nncontrol.diagrams.wiring import Part, Wiring
from nncontrol.graph.graph import MOST_NODES, Graph
from nncontrol.graph.operations import OPERATIONS
from nncontrol.graph.symbols import LARGEST_ARRAY, Symbol, rebuild, symbol
from nncontrol.identification.model import Experience, Model
from nncontrol.identification.scaling import Scaling

Data = dict[str, Any]
_ARITY = {"constant": 0, "take": 1, "matmul": 2} | {
    op: entry.arity for op, entry in OPERATIONS.items()
}


def array_to_json(value: Any) -> Data:
    array = np.asarray(value)
    kind = "<f8" if array.dtype.kind == "f" else "<i8"
    return {
        "array": kind,
        "shape": array.shape,
        "bytes": base64.b64encode(array.astype(kind).tobytes()).decode(),
    }


def array_from_json(data: Data) -> Any:
    if "array" not in data:
        return data
    _require(data["array"] in ("<f8", "<i8"), "an array has an unknown type")
    return (
        np.frombuffer(base64.b64decode(data["bytes"], validate=True), data["array"])
        .reshape(_shape(data["shape"]))
        .copy()
    )


def encode(thing: Diagram | Controller) -> Data:
    if isinstance(thing, Controller):
        task, plan = thing.task, getattr(thing, "planning", None)
        return {
            "kind": "controller",
            "diagram": encode(thing.diagram),
            "model": encode(task.model),
            "layout": thing.layout.shapes,
            "reference": task.reference._asdict(),
            "planning": plan
            and vars(plan) | {"start": _graph_data(plan.start), "step": _graph_data(plan.step)},
            **{
                name: getattr(task, name)
                for name in ("limits", "rates", "manipulated", "adapt", "seed")
            },
            **{name: getattr(thing, name) for name in ("adapts", "notes", "state", "outputs")},
        }
    if isinstance(thing, Hopfield):
        patterns = thing.code.patterns(thing.stored) if len(thing.stored) else None
        return {
            "kind": "hopfield",
            **thing.weights,
            "patterns": patterns,
            "x0": thing.x0,
            "name": thing.name,
        }
    data = {
        "kind": "diagram",
        "wiring": _wiring_data(thing.wiring),
        "continuous_form": thing.continuous_form and _wiring_data(thing.continuous_form.wiring),
        "weights": [
            vars(parameter) | {"name": name, "value": value}
            for name, parameter, value in thing.weights.entries()
        ],
        "prior": thing.prior and thing.prior._asdict(),
        **{
            name: getattr(thing, name)
            for name in ("name", "dt", "x0", "free_states", "inputs", "outputs", "black_box")
        },
    }
    if isinstance(thing, Model):
        data |= {
            "kind": "model",
            "members": [encode(member) for member in thing.members],
            "scalings": [scaling._asdict() for scaling in thing.scalings],
            "delays": thing.delays,
            "experience": thing.experience._asdict(),
            "baseline": thing.baseline and encode(thing.baseline),
        }
    return data


def decode(data: Data) -> Any:
    kinds = {"diagram": _diagram, "model": _model, "controller": _controller, "hopfield": _hopfield}
    return kinds[data["kind"]](data)


def _hopfield(data: Data) -> Hopfield:
    net = Hopfield(data["W"], data["b"], data["patterns"])
    return net.with_initial_state(data["x0"]).named(str(data["name"]))


def _graph_data(graph: Graph) -> Data:
    return {"nodes": graph.nodes, "outputs": graph.outputs}


def _wiring_data(wiring: Wiring) -> Data:
    parts = [part._asdict() | {"graph": _graph_data(part.graph)} for part in wiring.parts]
    return {"ninputs": wiring.ninputs, "parts": parts, "outputs": wiring.outputs}


def _require(holds: Any, otherwise: str) -> None:
    if not holds:
        raise ValueError(otherwise)


def _shape(sizes: Any) -> tuple[int, ...]:
    shape = tuple(count(size, "a size", 0) for size in sizes)
    _require(
        len(shape) <= 6 and math.prod(max(size, 1) for size in shape) <= LARGEST_ARRAY,
        "an array is too large",
    )
    return shape


def _indices(values: Any, limit: int) -> tuple[int, ...]:
    _require(all(count(i, "an index", 0) < limit for i in values), "an index is out of range")
    return tuple(map(int, values))


def _shaped(value: Any, *shape: int) -> Any:
    _require(isinstance(value, np.ndarray) and value.shape == shape, "an array has the wrong shape")
    return value


def _graph(data: Data) -> Graph:
    """Built anew from its primitives, which check their operands as they do when tracing."""
    nodes = data["nodes"]
    total = sum(math.prod(_shape(node[2])) for node in nodes)
    _require(len(nodes) <= MOST_NODES and total <= 4 * LARGEST_ARRAY, "a graph is too large")
    values: list[Symbol] = []
    for op, places, sizes, detail in nodes:
        operands, shape = [values[i] for i in _indices(places, len(values))], _shape(sizes)
        if op == "input":
            values.append(symbol(*shape))
            continue
        if op == "concatenate":
            _require(sum(x.size for x in operands) == math.prod(shape), "a shape does not fit")
        else:
            _require(
                len(operands) == _ARITY.get(op),
                f"the operation {op!r} is unknown or has the wrong operands",
            )
        if op == "take":
            _require(
                ((_shaped(detail, *shape) >= 0) & (detail < operands[0].size)).all(),
                "an index is out of range",
            )
        _require(
            op not in OPERATIONS or all(x.shape == shape for x in operands), "a shape does not fit"
        )
        values.append(rebuild(op, operands, detail))
        _require(values[-1].shape == shape, "a shape does not fit")
    inputs = [x for x, node in zip(values, nodes, strict=True) if node[0] == "input"]
    return Graph.of(inputs, [values[i] for i in _indices(data["outputs"], len(values))])


def _wiring(data: Data, shapes: list[tuple[int, ...]]) -> Wiring:
    graphs = [_graph(part["graph"]) for part in data["parts"]]
    for graph in graphs:
        (state, u, *_), (following, y) = graph.input_shapes, graph.output_shapes
        _require(
            state == following and len(state) == len(u) == len(y) == 1, "a block is not a step"
        )
    (ninputs,) = _shape([data["ninputs"]])
    wires = ninputs + sum(graph.output_shapes[1][0] for graph in graphs)
    parts = tuple(
        Part(
            str(part["name"]),
            graph,
            _indices(part["weights"], len(shapes)),
            _indices(part["sources"], wires),
        )
        for part, graph in zip(data["parts"], graphs, strict=True)
    )
    wiring = Wiring(ninputs, parts, _indices(data["outputs"], wires))
    used = wiring.graph.input_shapes[2:]
    _require(used == shapes[: len(used)], "the weights do not fit the blocks")
    return wiring


def _diagram(data: Data) -> Diagram:
    entries = []
    for w in data["weights"]:
        start = np.clip(w["value"], w["lower"], w["upper"])
        parameter = Parameter(
            start, w["lower"], w["upper"], trainable=w["trainable"], scale=w["scale"]
        )
        entries.append(Weight(str(w["name"]), parameter, _shaped(w["value"], *start.shape)))
    weights, shapes = Weights(entries), [entry.value.shape for entry in entries]
    wiring = _wiring(data["wiring"], shapes)
    _require(
        len(wiring.graph.input_shapes) - 2 == len(weights) == len(entries),
        "the weights do not fit the blocks",
    )
    names = data["inputs"] or None, data["outputs"] or None
    made = Diagram.from_wiring(
        str(data["name"]), wiring, weights, data["dt"], data["x0"], *names, data["free_states"]
    )
    made.black_box, n, m = bool(data["black_box"]), made.nstates, made.noutputs
    if data["continuous_form"]:
        form = _wiring(data["continuous_form"], shapes)
        made.continuous_form = Structure(form, weights.masks[: len(form.graph.input_shapes) - 2])
    if prior := data["prior"]:
        other = prior["for_prediction"]
        made.prior = StatePrior(
            _shaped(prior["starts"], max(len(prior["starts"]), 1), n),
            _shaped(prior["covariance"], n, n),
            _shaped(prior["drift"], n, n),
            _shaped(prior["noise"], m),
            other and (_shaped(other[0], n, n), _shaped(other[1], m)),
        )
    return made


def _model(data: Data) -> Model:
    whole, known = _diagram(data), data["experience"]
    nu, m, members = whole.ninputs, whole.noutputs, [_diagram(member) for member in data["members"]]
    inward, outward = (
        Scaling(_shaped(s["centre"], n), _shaped(s["spread"], n))
        for s, n in zip(data["scalings"], (nu, m), strict=True)
    )
    delays = np.array(_indices(_shaped(data["delays"], nu), whole.nstates + 2), np.int64)
    experience = Experience(
        _shaped(known["inputs"], 2, nu),
        _shaped(known["outputs"], 2, m),
        _shaped(known["error_sizes"], 101, m),
        _shaped(known["noise"], m),
        known["span"] and count(known["span"], "span"),
    )
    baseline = data["baseline"] and _model(data["baseline"])
    model = Model(
        members,
        (inward, outward),
        delays,
        positive(whole.dt, "dt"),
        (whole.inputs, whole.outputs),
        experience,
        baseline,
    )
    _require(
        model.nstates == whole.nstates and list(model.weights) == list(whole.weights),
        "the members do not fit",
    )
    return model.replace(**vars(whole))


def _controller(data: Data) -> Controller:
    diagram, model, stored = _diagram(data["diagram"]), _model(data["model"]), data["reference"]
    manipulated = np.array(_indices(data["manipulated"], model.ninputs), np.int64)
    nu, m, n = len(manipulated), model.noutputs, len(stored["A"])
    reference = Reference(
        _shaped(stored["A"], n, n),
        _shaped(stored["C"], m, n),
        _shaped(stored["rest"], n, m),
        _shaped(stored["gain"], m, m),
    )
    limits, rates = (
        (_shaped(data[key][0], nu), _shaped(data[key][1], nu)) for key in ("limits", "rates")
    )
    task = Task(
        model,
        reference,
        limits,
        rates,
        manipulated,
        bool(data["adapt"]),
        count(data["seed"], "seed", 0),
    )
    layout = Layout({name: _shape(shape) for name, shape in data["layout"].items()})
    sizes = sum(map(math.prod, layout.shapes.values())), 2 * m + model.ninputs
    fits = sizes == (diagram.nstates, diagram.ninputs) and diagram.noutputs > nu + m
    _require(
        fits and {"learning", "start", "start_given"} <= set(layout.shapes),
        "the controller's parts do not fit",
    )
    state, outputs = (
        _shaped(data["state"], diagram.nstates),
        vector(data["outputs"], diagram.noutputs, "outputs"),
    )
    plan, kind = data["planning"], PredictiveController if data["planning"] else Controller
    if plan:
        graphs = _graph(plan["start"]), _graph(plan["step"])
        (horizon,) = _indices([count(plan["horizon"], "horizon")], 10_000)
        plan = Planning(
            *graphs,
            horizon,
            _shaped(plan["output_limits"], 2, m),
            count(plan["most_iterations"], "iterations"),
        )
    controller = kind(diagram, layout, task, bool(data["adapts"]), list(map(str, data["notes"])))
    controller.state[:], controller.outputs[:] = state, outputs
    if isinstance(controller, PredictiveController):
        controller.planning = plan
    return controller

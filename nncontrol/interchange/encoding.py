"""Diagrams, models and controllers as plain JSON data, and back with every size checked."""

import math
from typing import Any

import numpy as np

from nncontrol.arrays import count, positive, vector
from nncontrol.associative.hopfield import Hopfield
from nncontrol.controllers.controller import Controller
from nncontrol.controllers.designs.predictive import Planning, PredictiveController
from nncontrol.controllers.reference import Reference
from nncontrol.controllers.specification import Specification, Unmodelled
from nncontrol.controllers.task import ControlProblem
from nncontrol.diagrams.diagram import Clock, Diagram
from nncontrol.diagrams.estimation import StatePrior
from nncontrol.diagrams.layout import Layout
from nncontrol.diagrams.parameters import Parameter, Port, Weight, Weights
from nncontrol.diagrams.structure import Structure
from nncontrol.interchange.block_classes import encode_class, with_class
from nncontrol.interchange.fields import Data, as_shape, attributes, indices, require, shaped
from nncontrol.interchange.graphs import (
    decode_empty_ports,
    decode_graph,
    decode_wiring,
    encode_graph,
    encode_wiring,
)
from nncontrol.models.arma import HIGHEST_ORDER, LARGEST_RATIO
from nncontrol.models.core import Core
from nncontrol.models.dead_time import Taps
from nncontrol.models.disturbance import Disturbance
from nncontrol.models.domain import EXCERPT_LENGTH, Domain
from nncontrol.models.model import Model, Verdict
from nncontrol.models.scaling import Scaling
from nncontrol.records.excitation import MOST_SAMPLES
from nncontrol.simulation.regulator import PlantPorts


def encode(thing: Diagram | Controller) -> Data:
    if isinstance(thing, Controller):
        return _encode_controller(thing)
    if isinstance(thing, Hopfield):
        return _encode_hopfield(thing)
    return _encode_model(thing) if isinstance(thing, Model) else _encode_diagram(thing)


def decode(data: Data) -> Any:
    kinds = {"diagram": _diagram, "model": _model, "controller": _controller, "hopfield": _hopfield}
    return kinds[data["kind"]](data)


def _encode_diagram(diagram: Diagram) -> Data:
    form = diagram.continuous_form
    return {
        "kind": "diagram",
        "block": encode_class(diagram),
        "wiring": encode_wiring(diagram.wiring, _encode_diagram),
        "continuous_form": form and encode_wiring(form.wiring, _encode_diagram),
        "inner": diagram.inner and _encode_diagram(diagram.inner),
        **attributes(diagram, "learns", "empty_ports"),
        "weights": [
            vars(parameter.at(value)) | {"name": name, "value": value}
            for name, parameter, value in diagram.weights.entries()
        ],
        **attributes(diagram, "clocks", "memories", "output_spreads"),
        "prior": diagram.prior and diagram.prior._asdict(),
        **attributes(diagram, "name", "dt", "x0", "free_states", "inputs", "outputs", "black_box"),
    }


def _diagram(data: Data) -> Diagram:
    entries = [_weight(entry) for entry in data["weights"]]
    weights, shapes = Weights(entries), [entry.value.shape for entry in entries]
    wiring = decode_wiring(data["wiring"], shapes, _diagram)
    used = len(wiring.graph.input_shapes) - 2
    require(used == len(weights) == len(entries), "the weights do not fit the blocks")
    names = data["inputs"] or None, data["outputs"] or None
    made = Diagram.from_wiring(
        str(data["name"]), wiring, weights, data["dt"], data["x0"], *names, data["free_states"]
    )
    made.black_box, made.learns = bool(data["black_box"]), bool(data["learns"])
    made.inner = _diagram(data["inner"]) if data["inner"] else None
    made.empty_ports = decode_empty_ports(data["empty_ports"])
    made.memories = vector(data["memories"], made.nstates, "memories") != 0
    if (spreads := data["output_spreads"]) is not None:
        made.output_spreads = np.array(
            [positive(x, "a spread") for x in shaped(spreads, made.noutputs)]
        )
    for state, period in data.get("clocks", ()):
        made.clocks += (Clock(*indices([state], made.nstates), *indices([period], len(weights))),)
    if data["continuous_form"]:
        form = decode_wiring(data["continuous_form"], shapes, _diagram)
        made.continuous_form = Structure(form, weights.masks[: len(form.graph.input_shapes) - 2])
    if data["prior"]:
        made.prior = _prior(data["prior"], made.nstates, made.noutputs)
    return with_class(made, data["block"]) if data.get("block") else made


def _weight(data: Data) -> Weight:
    bounds = data["lower"], data["upper"]
    start = np.clip(data["value"], *bounds)
    names = "trainable", "scale", "prior", "decay", "drawn", "centre"
    options = {name: data[name] for name in names}
    if port := data["port"]:
        options["port"] = Port(port[0] and str(port[0]), count(port[1], "inputs", 0), bool(port[2]))
    parameter = Parameter(start, *bounds, **options)
    return Weight(str(data["name"]), parameter, shaped(data["value"], *start.shape))


def _prior(data: Data, n: int, m: int) -> StatePrior:
    other = data["for_prediction"]
    return StatePrior(
        shaped(data["starts"], max(len(data["starts"]), 1), n),
        shaped(data["covariance"], n, n),
        shaped(data["drift"], n, n),
        shaped(data["noise"], m),
        other and (shaped(other[0], n, n), shaped(other[1], m)),
    )


def _encode_hopfield(net: Hopfield) -> Data:
    patterns = net.code.patterns(net.stored) if len(net.stored) else None
    return {"kind": "hopfield", "patterns": patterns, "x0": net.x0, "name": net.name, **net.weights}


def _hopfield(data: Data) -> Hopfield:
    net = Hopfield(data["W"], data["b"], data["patterns"])
    return net.with_initial_state(data["x0"]).named(str(data["name"]))


def _encode_model(model: Model) -> Data:
    return _encode_diagram(model) | {
        "kind": "model",
        "members": [encode(member) for member in model.members],
        "scalings": [scaling._asdict() for scaling in model.scalings],
        "domain": model.domain._asdict(),
        "alternatives": [
            {"diagram": encode(core.diagram), **attributes(core, "taps", "deviations")}
            for core in model.alternatives
        ],
        "baseline": model.baseline and encode(model.baseline),
        **attributes(
            model,
            "delays",
            "taps",
            "disturbance",
            "standardised",
            "settling",
            "criterion",
            "verdict",
        ),
    }


def _model(data: Data) -> Model:
    whole, members = _diagram(data), [_diagram(member) for member in data["members"]]
    nu, m = whole.ninputs, whole.noutputs
    inward, outward = (
        Scaling(shaped(s["centre"], n), shaped(s["spread"], n))
        for s, n in zip(data["scalings"], (nu, m), strict=True)
    )
    model = Model(
        members,
        (inward, outward),
        np.array(indices(shaped(data["delays"], nu), whole.nstates + 2), np.int64),
        positive(whole.dt, "dt"),
        (whole.inputs, whole.outputs),
        _domain(data["domain"], nu, m),
        taps=_taps(data["taps"], members[0], nu, whole.nstates + 1),
        disturbance=data["disturbance"] and _disturbance(data["disturbance"], m),
    )
    fits = model.nstates == whole.nstates and set(model.weights) == set(whole.weights)
    require(fits, "the members do not fit")
    verdict = data["verdict"]
    return model.replace(
        **vars(whole),
        alternatives=tuple(_alternative(core, nu, m) for core in data["alternatives"]),
        baseline=data["baseline"] and _model(data["baseline"]),
        standardised=bool(data["standardised"]),
        settling=count(data["settling"], "settling", 0, MOST_SAMPLES),
        criterion=str(data["criterion"]),
        verdict=verdict and Verdict(bool(verdict[0]), tuple(map(str, verdict[1]))),
    )


def _domain(data: Data, nu: int, m: int) -> Domain:
    excerpts, lengths = data["excerpts"], ("span", "drift_span", "samples")
    span, drift_span, samples = (data[x] and count(data[x], x, most=MOST_SAMPLES) for x in lengths)
    return Domain(
        shaped(data["inputs"], 2, nu),
        shaped(data["outputs"], 2, m),
        shaped(data["error_sizes"], 101, m),
        shaped(data["noise"], m),
        span,
        drift_span,
        samples,
        None if excerpts is None else shaped(excerpts, len(excerpts), EXCERPT_LENGTH, nu + m),
    )


def _taps(data: Any, reader: Diagram, inputs: int, longest: int) -> Taps:
    fields = zip(data, (inputs, longest), strict=True)
    return Taps(
        *(np.array(indices(shaped(x, reader.ninputs), most), np.int64) for x, most in fields)
    )


def _disturbance(data: Any, m: int) -> Disturbance:
    ratios = tuple(shaped(x, 2, min(x.shape[-1], HIGHEST_ORDER)) for x in data[0])
    is_stable = all((np.abs(x) <= 1.001 * LARGEST_RATIO).all() for x in ratios)
    require(len(ratios) == m and is_stable, "the disturbance model does not fit")
    return Disturbance(ratios, shaped(data[1], m))


def _alternative(data: Data, nu: int, m: int) -> Core:
    diagram, rows = _diagram(data["diagram"]), data["deviations"]
    require(diagram.noutputs == m, "an alternative model does not fit")
    taps = _taps(data["taps"], diagram, nu, MOST_SAMPLES)
    return Core(diagram, taps, shaped(rows, len(rows), len(diagram.parameters)))


def _encode_controller(controller: Controller) -> Data:
    task, plan = controller.specification, getattr(controller, "planning", None)
    if plan:
        plan = vars(plan) | {"start": encode_graph(plan.start), "step": encode_graph(plan.step)}
    if isinstance(task, ControlProblem):
        plant = {"model": encode(task.model), **attributes(task, "recorded", "seed")}
    else:
        plant = {"model": None, **attributes(task, "plant", "sensor_rate", "timeout")}
    return {
        "kind": "controller",
        "diagram": encode(controller.diagram),
        **plant,
        "layout": controller.layout.shapes,
        "reference": task.reference._asdict(),
        "planning": plan,
        **attributes(task, "limits", "rates", "manipulated", "adapt", "sensor_range", "safe_input"),
        **attributes(controller, "adapts", "notes", "safeguards", "state", "outputs"),
    }


def _controller(data: Data) -> Controller:
    diagram, task = _diagram(data["diagram"]), _specification(data)
    nu, m = task.moves, task.outputs
    layout = Layout({name: as_shape(shape) for name, shape in data["layout"].items()})
    fits = (
        diagram.nstates == sum(map(math.prod, layout.shapes.values()))
        and diagram.ninputs == 2 * m + len(task.ports.inputs)
        and diagram.noutputs > nu + m
        and {"learning", "start", "start_given"} <= set(layout.shapes)
    )
    require(fits, "the controller's parts do not fit")
    kind = PredictiveController if data["planning"] else Controller
    controller = kind(diagram, layout, task, bool(data["adapts"]), list(map(str, data["notes"])))
    controller.safeguards = list(map(str, data["safeguards"]))
    controller.state[:] = shaped(data["state"], diagram.nstates)
    controller.outputs[:] = vector(data["outputs"], diagram.noutputs, "outputs")
    if isinstance(controller, PredictiveController):
        controller.planning = _planning(data["planning"], m)
    return controller


def _specification(data: Data) -> Specification:
    model = _model(data["model"]) if data["model"] else None
    ports = PlantPorts(model.input_labels, model.output_labels, model.dt) if model else _plant(data)
    manipulated = np.array(indices(data["manipulated"], len(ports.inputs)), np.int64)
    nu, m, stored = len(manipulated), len(ports.outputs), data["reference"]
    n = len(stored["A"])
    reference = Reference(
        shaped(stored["A"], n, n),
        shaped(stored["C"], m, n),
        shaped(stored["rest"], n, m),
        shaped(stored["gain"], m, m),
    )
    limits, rates, scale = (
        (shaped(data[key][0], size), shaped(data[key][1], size))
        for key, size in (("limits", nu), ("rates", nu), ("sensor_range", m))
    )
    shared = reference, limits, rates, manipulated, scale, shaped(data["safe_input"], nu)
    adapt = bool(data["adapt"])
    if model:
        return ControlProblem(
            *shared, adapt, model, bool(data["recorded"]), count(data["seed"], "seed", 0)
        )
    told = shaped(data["sensor_rate"], m), count(data["timeout"], "timeout")
    return Unmodelled(*shared, adapt, ports, *told)


def _plant(data: Data) -> PlantPorts:
    inputs, outputs, dt = data["plant"]
    period = None if dt is None else positive(dt, "dt")
    return PlantPorts(tuple(map(str, inputs)), tuple(map(str, outputs)), period)


def _planning(data: Data, m: int) -> Planning:
    (horizon,) = indices([count(data["horizon"], "horizon")], 10_000)
    return Planning(
        decode_graph(data["start"]),
        decode_graph(data["step"]),
        horizon,
        shaped(data["output_limits"], 2, m),
        count(data["most_iterations"], "iterations"),
    )

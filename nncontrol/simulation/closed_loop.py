"""Running a controller against a plant."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from nncontrol.arrays import Array, Indices, check_kind, finite, vector
from nncontrol.diagrams.diagram import Diagram
from nncontrol.diagrams.sampling import refined
from nncontrol.diagrams.simulation import DivergenceError, check_bounded, free_run
from nncontrol.diagrams.systems import as_diagram
from nncontrol.records.channels import Names, check_periods
from nncontrol.records.record import signals
from nncontrol.simulation.compiled_loop import Setting, Trace, run_compiled
from nncontrol.simulation.purity import agrees_with_plain_calls, traced_copy
from nncontrol.simulation.regulator import Regulator, check_controller
from nncontrol.simulation.scenario import Scenario, check_scenario, rows_of
from nncontrol.simulation.stepped_loop import DiagramRig, SystemRig, is_rig, run_stepped

if TYPE_CHECKING:
    from nncontrol.simulation.loop_response import LoopResponse

# A run has diverged when its output is this many times as large as anything that went into it.
RUNAWAY = 1e6
CHECKED_STEPS = 300


def closed_loop(
    plant: Any,
    controller: Regulator,
    reference: ArrayLike,
    *,
    x0: ArrayLike | None = None,
    scenario: Scenario | None = None,
    seed: int = 0,
) -> LoopResponse:
    """Run a copy of the controller against a plant, and return a `control.TimeResponseData`.

    At each sample y is measured, with the last input still held, and then the new one is applied.
    The loop is compiled unless the plant has randomness or memory of its own, or cannot be traced.
    A run that diverges raises `DivergenceError`, whose `run` holds what came before.

    Args:
        plant: A diagram, a model, a python-control system, or an object with `measure()` and
            `apply(u)`.
        reference: The set points, of shape (outputs, samples).
        x0: The plant's initial state.
        scenario: Noise, loads, faults and changes of the plant.
        seed: Fixes the noise.
    """
    from nncontrol.simulation.loop_response import LoopResponse

    check_controller(controller)
    check_scenario(scenario := Scenario() if scenario is None else scenario)
    plant = as_plant(plant)
    dt, m = _period(plant, controller), len(controller.ports.outputs)
    r = _set_points(finite(reference, "reference"), m)
    time, moves = dt * np.arange(len(r)), len(controller.manipulated)
    setting = Setting(
        r,
        *scenario.drawn(time, moves, m, len(controller.measured), seed),
        scenario.dead_time,
        np.concatenate([controller.manipulated, controller.measured]),
        {},
        np.nan_to_num(controller.outputs[:moves]),
        dt,
    )
    with np.errstate(all="ignore"):
        trace = _run(plant, controller, setting, scenario, x0, time)
    size = max(np.abs(np.nan_to_num(trace.y[0])).max(), np.abs(r).max(), 1)
    try:
        check_bounded(
            "the closed loop", np.nan_to_num(trace.y) if is_rig(plant) else trace.y, RUNAWAY * size
        )
    except DivergenceError as error:
        kept = Trace(*(rows[: max(error.sample, 1)] for rows in trace))
        error.run = LoopResponse(controller, setting.r[: len(kept.y)], kept, dt)
        raise
    return LoopResponse(controller, setting.r, trace, dt)


def as_plant(plant: Any) -> Any:
    """A diagram, or else a rig or an `nlsys` as it is, since its functions may have to be called."""
    import control

    if is_rig(plant):
        check_kind(plant, object, "the plant", "an object with measure() and apply(u)")
        return plant
    is_nlsys = isinstance(plant, control.NonlinearIOSystem) and not isinstance(plant, control.LTI)
    return plant if is_nlsys else as_diagram(plant)


def _period(plant: Any, controller: Regulator) -> float:
    """The controller's sample time or, if it has none, the plant's."""
    if controller.ports.dt or is_rig(plant):
        return float(controller.ports.dt or 1)
    if plant.is_continuous if isinstance(plant, Diagram) else not plant.dt and plant.nstates != 0:
        raise ValueError(
            f"the plant {plant.name!r} is continuous, and the controller has no sample time; "
            "give dt= to nc.as_controller"
        )
    return float(plant.dt or 1)


def _set_points(reference: Array, outputs: int) -> Array:
    """A row for each sample. One channel serves every output."""
    if outputs > 1 and reference.shape == (outputs,):
        raise ValueError(
            f"the reference needs the shape ({outputs}, samples); to hold these set points, give "
            f"np.outer({reference.tolist()}, np.ones(samples))"
        )
    r = signals(reference, "reference", outputs if reference.shape[:1] == (outputs,) else None)[0]
    if r.shape[1] not in (1, outputs):
        raise ValueError(
            f"the reference has {r.shape[1]} channels but the controller {outputs} outputs"
        )
    return np.ascontiguousarray(np.broadcast_to(r, (len(r), outputs)))


def _run(
    plant: Any,
    controller: Regulator,
    setting: Setting,
    scenario: Scenario,
    x0: ArrayLike | None,
    time: Array,
) -> Trace:
    if is_rig(plant):
        if x0 is not None or scenario.parameters:
            raise ValueError(
                "x0 and scenario.parameters need a diagram or a system; set them on the object"
            )
        return run_stepped(plant, controller.copy(), setting)
    if isinstance(plant, Diagram):
        return _run_diagram(plant, controller, setting, scenario, x0, time)
    return _run_system(plant, controller, setting, scenario, x0, time)


def _run_system(
    plant: Any,
    controller: Regulator,
    setting: Setting,
    scenario: Scenario,
    x0: ArrayLike | None,
    time: Array,
) -> Trace:
    """An `nlsys`: compiled if that gives what its own functions give, and otherwise by calling them."""
    import control

    ours, dt = controller.ports, setting.dt
    # python-control lets a system leave its sizes unsaid, or take its states from x0.
    inputs = len(ours.inputs) if plant.ninputs is None else plant.ninputs
    _check_fit(plant.name, plant.dt, inputs, plant.noutputs or len(ours.outputs), controller)
    if plant.nstates is None and x0 is None:
        raise ValueError(
            f"say how many states {plant.name!r} has, in control.nlsys(...), or give x0"
        )
    states = finite(x0, "x0").size if plant.nstates is None and x0 is not None else plant.nstates
    start = vector(0 if x0 is None else x0, states, "x0")
    _check_varied(scenario, plant.params)
    if (
        not isinstance(plant, control.InterconnectedSystem)
        and None not in (plant.ninputs, plant.nstates)
        and (traced := traced_copy(plant))
        and set(scenario.parameters) <= set(traced[0].weights)
    ):
        diagram, twin = traced[0].clocked(dt), traced[1]
        trace = _run_diagram(diagram, controller, setting, scenario, start, time)
        if agrees_with_plain_calls(diagram, twin, trace, dt):
            return trace._replace(x=trace.x[:, :states])
    varied = {
        name: rows_of(signal, time, np.size(plant.params[name]), name)
        for name, signal in scenario.parameters.items()
    }
    rig = SystemRig(plant, dt, start, _first_input(setting), varied)
    return run_stepped(rig, controller.copy(), setting)


def _check_varied(scenario: Scenario, parameters: Mapping[str, Any]) -> None:
    if unknown := set(scenario.parameters) - set(parameters):
        raise ValueError(f"the plant has no parameter {sorted(unknown)}; it has {list(parameters)}")


def _run_diagram(
    plant: Diagram,
    controller: Regulator,
    setting: Setting,
    scenario: Scenario,
    x0: ArrayLike | None,
    time: Array,
) -> Trace:
    ours, dt = controller.ports, setting.dt
    _check_fit(plant.name, plant.dt, plant.ninputs, plant.noutputs, controller)
    _check_varied(scenario, plant.weights)
    if set(plant.outputs) == set(ours.outputs) and plant.outputs != ours.outputs:
        raise ValueError(f"the plant's outputs are {plant.outputs}; order them as {ours.outputs}")
    plant, start = plant.clocked(dt), plant.state_from(x0)
    varied = {
        k: rows_of(signal, time, plant.weights[k].size, k)
        for k, signal in scenario.parameters.items()
    }
    setting = setting._replace(varied=varied, places=_places(controller, plant.inputs))

    def run(discrete: Diagram) -> Trace:
        if controller.is_compiled:
            return run_compiled(discrete, start, controller.diagram, controller.state, setting)[0]
        return run_stepped(
            DiagramRig(discrete, start, _first_input(setting), varied), controller.copy(), setting
        )

    if not plant.is_continuous:
        return run(plant)
    substeps = 2
    while True:
        trace = run(plant.discretize(dt, substeps))
        if (needed := _substeps_along(plant, trace, varied, dt)) <= substeps:
            return trace
        substeps = needed


def _substeps_along(plant: Diagram, trace: Trace, varied: dict[str, Array], dt: float) -> int:
    """How finely the steps of this run need to be integrated, as it starts and as it ends."""
    sane = np.flatnonzero(
        np.logical_and.accumulate((np.abs(np.hstack([trace.x, trace.v])) < 1e12).all(axis=1))
    )
    rows = sane[:: max(1, len(sane) // CHECKED_STEPS)] if len(sane) == len(trace.x) else sane[:3]
    if not len(rows):
        return 1
    spans = rows[:, None] + [0, 1]
    ends = (
        [plant.with_weights({k: values[end] for k, values in varied.items()}) for end in (0, -1)]
        if varied
        else [plant]
    )

    def after_one_step(substeps: int) -> Array:
        runs = (
            free_run(end.discretize(dt, substeps), trace.v, trace.x[rows], spans) for end in ends
        )
        return np.vstack([run.final for run in runs])

    return refined(after_one_step, plant.name, dt)


def _places(controller: Regulator, theirs: Names) -> Indices:
    """Where the manipulated inputs, and then the measured ones, are among the plant's: by name if
    it has the names of all the manipulated ones. Any others then keep their order."""
    places = np.concatenate([controller.manipulated, controller.measured])
    ours = [controller.ports.inputs[i] for i in places]
    if not set(ours[: len(controller.manipulated)]) <= set(theirs) or len(set(ours)) < len(ours):
        return places
    others = (i for i, name in enumerate(theirs) if name not in ours)
    return np.array([theirs.index(name) if name in theirs else next(others) for name in ours])


def _first_input(setting: Setting) -> Array:
    return np.concatenate([setting.held, setting.upsets.measured[0]])[np.argsort(setting.places)]


def _check_fit(name: str, dt: Any, inputs: int, outputs: int, controller: Regulator) -> None:
    ours = controller.ports
    check_periods(None if dt is True else dt, ours.dt, ("the plant", "the controller"))
    if (inputs, outputs) != (len(ours.inputs), len(ours.outputs)):
        raise ValueError(
            f"the plant {name!r} has {inputs} inputs and {outputs} outputs, but the controller "
            f"was designed for {len(ours.inputs)} and {len(ours.outputs)}"
        )

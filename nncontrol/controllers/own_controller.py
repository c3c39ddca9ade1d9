"""From any diagram to a controller."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from nncontrol.arrays import Array, check_kind, count, limit_pair, numbers, positive
from nncontrol.controllers import policy_ports
from nncontrol.controllers.controller import Controller
from nncontrol.controllers.design import Limits, _task, chosen_inputs, rate_pair, safe_values
from nncontrol.controllers.policy import Policy
from nncontrol.controllers.reference import Reference
from nncontrol.controllers.review import model_free_safeguards, safeguards
from nncontrol.controllers.specification import (
    SHORTEST_WAIT,
    Specification,
    Unmodelled,
    scaling_of_range,
)
from nncontrol.controllers.supervisor import Supervisor
from nncontrol.diagrams.diagram import Diagram
from nncontrol.diagrams.linearity import step_matrix
from nncontrol.diagrams.systems import Block, as_diagram
from nncontrol.records.channels import bus, check_periods, port_of
from nncontrol.simulation.regulator import PlantPorts
from nncontrol.training.indirect import under_supervision
from nncontrol.training.threads import single_threaded_algebra

# A plant that is sampled fast enough to be controlled moves by less than this share of its
# sensor's range in one sample.
FASTEST = 0.5


def as_controller(
    diagram: Block,
    limits: Limits | None = None,
    *,
    model: Block | None = None,
    reference_model: Any = None,
    dt: float | None = None,
    rate_limits: Limits | ArrayLike | None = None,
    manipulated: Sequence[str | int] | None = None,
    sensor_range: Limits | None = None,
    safe_input: ArrayLike | None = None,
    sensor_rate: ArrayLike | None = None,
    timeout: int | None = None,
    at_rest: Callable[[Any, Any], Any] | None = None,
    anti_windup: bool = True,
    adapt: bool = True,
) -> Controller:
    """Your own diagram or python-control system, with limits and checks on its readings.

    It works in your units. Its input ports are any of r, y, e (r - y), ym (the reference model's
    output), applied (the last input that the plant had), measured, seen and adapting. Inputs
    without names are e, or r and y. Its port u, or else all its outputs, drive the plant. Print the
    result to see how it is wired and guarded. The arguments not listed are those of
    `design_controller`.

    Args:
        model: The plant's. It allows all the checks on readings, `margins` and `plot`, and the
            diagram may use the names of its signals.
        reference_model: Gives ym, against which runs are scored. By default it is that of an
            `indirect_controller`, if linear, and otherwise ym is r.
        dt: The sample time, if nothing else has one. A continuous diagram is sampled at it.
        sensor_rate: Without a model, the furthest that each output can move in one sample. By
            default, half of its `sensor_range`.
        timeout: Without a model, the samples for which a sensor may be silent before it is dead.
            By default the reference model's settling time, and at least 10.
        at_rest: `at_rest(rest, p)` gives the diagram's state at the operating point `rest.u`,
            `rest.y` and `rest.measured`, as for a `ControlLaw`. A linear diagram needs none.
        anti_windup: Whether the integrators of a linear diagram that does not read applied are
            made to track it.
    """
    policy = under_supervision(as_diagram(diagram))
    plant = None if model is None else as_diagram(model)
    if at_rest is not None:
        check_kind(at_rest, Callable, "at_rest", "a function of (rest, p)")
    period = _period(dt, policy, plant, reference_model)
    if period and policy.is_continuous:
        policy = policy.discretize(period)
    policy = policy.clocked(period)
    if reference_model is None:
        reference_model = _own_reference(policy, period)
    task: Specification
    with single_threaded_algebra():
        if plant is None:
            driving = policy_ports.commands(policy, None)
            ports, moved = _plant_ports(policy, driving, manipulated, period)
            m, bounds = len(ports.outputs), _limits(limits, len(driving))
            scale = limit_pair(
                (-np.inf, np.inf) if sensor_range is None else sensor_range, m, "sensor_range"
            )
            reference = Reference.of(reference_model, m, period or 1)
            reference = reference.for_scaled(scaling_of_range(*scale).spread)
            wait = max(reference.settling(), SHORTEST_WAIT) if timeout is None else timeout
            task = Unmodelled(
                *(reference, bounds, rate_pair(rate_limits, len(moved)), moved, scale),
                safe_values(safe_input, *bounds),
                bool(adapt),
                ports,
                _sensor_rate(sensor_rate, *scale),
                count(wait, "timeout"),
            )
            guards = model_free_safeguards(task)
        else:
            if sensor_rate is not None or timeout is not None:
                raise ValueError("sensor_rate and timeout follow from the model; leave them out")
            options = rate_limits, manipulated, sensor_range, safe_input, adapt, period
            task = _task(plant, reference_model, limits, 0, *options)
            driving = policy_ports.commands(policy, task.input_names(task.manipulated))
            guards = safeguards(task)
        wrapped = Policy(policy, task, driving, at_rest, anti_windup)
        controller = Supervisor(task, wrapped.law()).controller(policy.name)
    wiring, controller.notes = wrapped.described()
    controller.safeguards = wiring + guards
    return controller


def _period(dt: Any, policy: Diagram, plant: Diagram | None, reference_model: Any) -> float | None:
    """The one sample time that all agree on, or None if the plant of each run is to give it."""
    wanted = getattr(reference_model, "dt", None)
    periods = {
        "dt=": None if dt is None else positive(dt, "dt"),
        repr(policy.name): policy.dt,
        "the model": plant and plant.dt,
        "the reference model": None if wanted is True else wanted,
    }
    stated = [(name, float(period)) for name, period in periods.items() if period]
    for name, period in stated[1:]:
        check_periods(stated[0][1], period, (stated[0][0], name))
    if stated:
        return stated[0][1]
    lacking = {
        f"{policy.name!r} is continuous": policy.is_continuous,
        f"{policy.name!r} reads the time": bool(policy.clocks),
        "the model is continuous": plant is not None and plant.is_continuous,
        "the reference model is continuous": wanted == 0,
    }
    for cause in filter(lacking.get, lacking):
        raise ValueError(f"{cause}; give the controller's sample time as dt=")
    return None


def _own_reference(policy: Diagram, dt: float | None) -> Any:
    """An indirect scheme's reference model as a python-control system, if runs can be scored by it."""
    import control

    block = policy.blocks.get("reference model") if "seen" in policy.input_ports else None
    if block is None or block.clocks or (matrix := step_matrix(block)) is None:
        return None
    n = block.nstates
    (A, B), (C, D) = (np.hsplit(rows, [n]) for rows in np.vsplit(matrix[:, :-1], [n]))
    system = control.ss(A, B, C, D, dt or True)
    if not matrix[:, -1].any():
        with suppress(ValueError):
            Reference.of(system, block.noutputs, dt or 1)
            return system
    return None


def _plant_ports(
    policy: Diagram, driving: list[int], manipulated: Any, dt: float | None
) -> tuple[PlantPorts, Any]:
    """The plant that the diagram's own ports imply, and where its manipulated inputs are."""
    names = [policy.output_labels[i] for i in driving]
    # y is what any block's output is called when nobody has named it.
    moved = bus("u", len(names)) if port_of(names[0]) == "y" else tuple(names)
    inputs = (*moved, *bus("measured", policy_ports.width(policy, ["measured"])))
    places = chosen_inputs(inputs, range(len(moved)) if manipulated is None else manipulated)
    if len(places) != len(moved):
        raise ValueError(
            f"manipulated is {manipulated!r}, but {policy.name!r} drives {len(moved)} inputs; "
            "without a model, give their positions among the plant's inputs"
        )
    order = np.argsort(np.append(places, np.setdiff1d(range(len(inputs)), places)))
    outputs = policy_ports.sensors(policy, len(moved))
    return PlantPorts(tuple(inputs[i] for i in order), outputs, dt), places


def _limits(limits: Limits | None, moves: int) -> tuple[Array, Array]:
    if limits is None:
        raise ValueError("give limits=(lowest, highest), with -np.inf or np.inf for no limit")
    return limit_pair(limits, moves, "limits")


def _sensor_rate(given: ArrayLike | None, low: Array, high: Array) -> Array:
    rate = FASTEST * (high - low) if given is None else numbers(given, "sensor_rate")
    if rate.size not in (1, len(low)) or not (rate > 0).all():
        raise ValueError(f"sensor_rate must be 1 or {len(low)} positive numbers, not {given!r}")
    return rate.ravel() * np.ones(len(low))

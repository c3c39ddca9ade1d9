"""From a model to a controller."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from nncontrol.arrays import Array, Indices, check_kind, check_size, count, limit_pair, numbers
from nncontrol.controllers.controller import Controller
from nncontrol.controllers.designs.adaptive import Adaptive
from nncontrol.controllers.designs.design import Design
from nncontrol.controllers.designs.neural_indirect import training_problem
from nncontrol.controllers.known_model import with_ranges
from nncontrol.controllers.pair_delays import with_one_dead_time_per_input
from nncontrol.controllers.reference import Reference
from nncontrol.controllers.review import check_model, obstacles, safeguards
from nncontrol.controllers.task import ControlProblem
from nncontrol.diagrams.diagram import Diagram
from nncontrol.diagrams.systems import Block, as_diagram
from nncontrol.models.model import Model
from nncontrol.records.channels import Names
from nncontrol.records.record import Record
from nncontrol.training.threads import single_threaded_algebra

MOST_CHANNELS, MOST_STATES, LONGEST_DELAY = 64, 200, 1_000
Limits = tuple[ArrayLike, ArrayLike]


def design_controller(
    model: Block,
    reference_model: Any,
    limits: Limits | None = None,
    *,
    rate_limits: Limits | ArrayLike | None = None,
    manipulated: Sequence[str | int] | None = None,
    sensor_range: Limits | None = None,
    safe_input: ArrayLike | None = None,
    adapt: bool = True,
    design: Design | None = None,
    seed: int = 0,
) -> Controller:
    """A controller under which the plant follows the reference model, or comes as close as it can.

    Print the result to read what stands in the way.

    Args:
        model: From `identify`, or the plant's own equations as a diagram or python-control system.
        reference_model: A stable python-control system from set point to output. A continuous one
            is sampled, and a SISO one applies to each output.
        limits: The lowest and highest input. By default, those of the record.
        rate_limits: The (down, up) limits on the input's change in one sample, or one size for both.
        manipulated: The inputs that it moves, by name or position. The rest are measured disturbances.
        sensor_range: The lowest and highest reading of each output's sensor. A reading outside it
            is left out. By default there is none, and any finite reading can be believed.
        safe_input: The input before the first reading, and while a loop's sensor is dead: one
            number, or one for each manipulated input. By default, and where it is NaN, a loop with
            a dead sensor keeps the input that last held its set point.
        adapt: Whether it goes on learning online.
        design: `Adaptive()`, the default, `Predictive()`, `PID()`, `InternalModel()`, `NarmaL2()`,
            `NeuralIndirect()`, or a `Design` of your own.
        seed: Fixes the runs on which it is tuned.
    """
    check_kind(design or Adaptive(), Design, "design", "one such as nc.PID() or nc.Predictive()")
    if reference_model is None:
        raise TypeError("reference_model must be a control.tf or control.ss, not None")
    with single_threaded_algebra():
        options = rate_limits, manipulated, sensor_range, safe_input, adapt
        task = _task(model, reference_model, limits, seed, *options)
        controller = (design or Adaptive()).build(task)
        controller.safeguards = safeguards(task)
        controller.notes += obstacles(controller)
    return controller


def controller_problem(
    model: Block,
    reference_model: Any,
    limits: Limits | None = None,
    *,
    hidden: int = 10,
    seed: int = 0,
) -> tuple[Diagram, Record]:
    """An untrained neural controller in a loop with the model, and the record that it should follow.

    Pass both to `compare` or `train` to see what each gradient method makes of it.
    """
    return training_problem(_task(model, reference_model, limits, seed), hidden)


def _task(
    model: Block,
    reference_model: Any,
    limits: Limits | None,
    seed: int,
    rate_limits: Any = None,
    manipulated: Sequence[str | int] | None = None,
    sensor_range: Limits | None = None,
    safe_input: ArrayLike | None = None,
    adapt: bool = True,
    dt: float | None = None,
) -> ControlProblem:
    plant = as_diagram(model)
    if isinstance(plant, Model) and not plant.taps.are_inputs(plant.ninputs):
        plant = with_one_dead_time_per_input(plant)
    moved = chosen_inputs(plant.input_labels, manipulated)
    _check_size(plant)
    if isinstance(plant, Model) and limits is None:
        limits = plant.domain.inputs[0, moved], plant.domain.inputs[1, moved]
    if not isinstance(plant, Model) and (limits is None or len(moved) < plant.ninputs):
        raise ValueError(
            "a plant given by its equations needs limits, and all its inputs manipulated"
        )
    bounds = limit_pair(limits, len(moved), "limits")
    dt = plant.dt or dt or getattr(reference_model, "dt", 0) or (0 if plant.is_continuous else 1)
    if not dt:
        raise ValueError(
            "the plant and the reference model are both continuous; sample one of them"
        )
    reference = Reference.of(reference_model, plant.noutputs, float(dt))
    if isinstance(plant, Model) and plant.standardised:
        scaled = plant
    else:
        scaled = with_ranges(plant, float(dt), *bounds, reference.settling())
    scale = (-np.inf, np.inf) if sensor_range is None else sensor_range
    reference = reference.for_scaled(scaled.scalings[1].spread)
    task = ControlProblem(
        reference,
        bounds,
        rate_pair(rate_limits, len(moved)),
        moved,
        limit_pair(scale, plant.noutputs, "sensor_range"),
        safe_values(safe_input, *bounds),
        bool(adapt),
        scaled,
        isinstance(plant, Model),
        count(seed, "seed", 0),
    )
    check_model(task)
    return task


def _check_size(plant: Diagram) -> None:
    """A step of the controller costs the cube of the states, and is unrolled over the dead time."""
    check_size(plant.ninputs + plant.noutputs, "channels", MOST_CHANNELS, "control it in parts")
    core = plant.members[0] if isinstance(plant, Model) else plant
    check_size(core.nstates, "states", MOST_STATES, "identify a smaller model of it")
    if isinstance(plant, Model):
        check_size(int(plant.delays.max()), "samples of delay", LONGEST_DELAY, "sample more slowly")


def chosen_inputs(inputs: Names, chosen: Sequence[str | int] | None) -> Indices:
    names = list(inputs)
    if chosen is None:
        chosen = range(len(names))
    wanted: Sequence[Any] = [chosen] if isinstance(chosen, str | int) else chosen
    found = [names.index(x) if x in names else x for x in wanted]
    if not found or len(set(found)) < len(found) or not set(found) <= set(range(len(names))):
        raise ValueError(
            f"manipulated is {chosen!r}; choose one or more of the model's inputs, {names}"
        )
    return np.array(found, np.int64)


def safe_values(given: ArrayLike | None, low: Array, high: Array) -> Array:
    safe = numbers(np.nan if given is None else given, "safe_input")
    if safe.ndim and safe.size != len(low):
        raise ValueError(f"safe_input must be one number or {len(low)}, not {given!r}")
    safe = np.array(np.broadcast_to(safe.ravel(), len(low)))
    if ((safe < low) | (safe > high) | np.isinf(safe)).any():
        raise ValueError(
            f"safe_input {given!r} is outside the limits, {low.tolist()} to {high.tolist()}; "
            "give limits= that include it"
        )
    return safe


def rate_pair(rates: Any, moves: int) -> tuple[Array, Array]:
    if rates is None:
        rates = np.inf
    is_pair = isinstance(rates, tuple) or (
        np.ndim(rates) and len(rates) == 2 and np.max(rates[0]) < 0
    )
    if not is_pair and (numbers(rates, "rate_limits") <= 0).any():
        raise ValueError(f"rate_limits must be a positive size, or (down, up), not {rates!r}")
    down, up = limit_pair(rates if is_pair else (np.negative(rates), rates), moves, "rate_limits")
    if (down >= 0).any() or (up <= 0).any():
        raise ValueError(
            f"rate_limits must be (down, up), with down negative and up positive, not {rates!r}"
        )
    return down, up

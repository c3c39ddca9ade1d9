"""What is checked of a model before a design, and what is said of the result."""

import numpy as np

from nncontrol.controllers.controller import Controller
from nncontrol.controllers.dynamics import step_response
from nncontrol.controllers.specification import Unmodelled
from nncontrol.controllers.task import ControlProblem
from nncontrol.controllers.tuning import rehearse
from nncontrol.controllers.wild_samples import LARGEST
from nncontrol.diagrams.simulation import DivergenceError
from nncontrol.simulation.status import Status

# A tracking error, over the spread of the set points, that a constant input would beat.
WORSE_THAN_NOTHING = 2.5


def check_model(task: ControlProblem) -> None:
    """Refuse a task that no controller could carry out."""
    model, (low, high) = task.model, task.limits
    logged = model.domain.inputs[:, task.manipulated]
    for index, a, b, least, most in zip(task.manipulated, low, high, *logged, strict=True):
        name = model.input_labels[index]
        if most - least <= 1e-12 * abs(most):
            raise ValueError(f"{name} never moved in the record; leave it out of manipulated=")
        if a >= most or b <= least:
            raise ValueError(
                f"the limits of {name}, [{a:g}, {b:g}], lie outside the [{least:g}, {most:g}] of "
                "the record; give them in the record's units, or log that range"
            )
    levels = model.scalings[1].outward(np.array([point.y for point in task.points]))
    for name, rests, a, b in zip(model.output_labels, levels.T, *task.sensor_range, strict=True):
        if not a < np.median(rests) < b:
            raise ValueError(
                f"{name} rests near {np.median(rests):.3g}, outside its sensor_range, [{a:g}, {b:g}]; "
                "give that in the record's units"
            )
    reach = np.abs(step_response(task.slopes)[1]).max(axis=(0, 1, 3))
    for name, effect in zip(model.output_labels, reach, strict=True):
        if not effect > 1e-3:
            raise ValueError(
                f"in the model, no manipulated input affects {name}; log a richer record"
            )


def safeguards(task: ControlProblem) -> list[str]:
    """What the controller does without a reading, in words."""
    model, lines = task.model, []
    for output, name in enumerate(model.output_labels):
        low, high = (end[output] for end in task.sensor_range)
        believed = f"from {low:g} to {high:g}" if np.isfinite([low, high]).any() else "at any value"
        lines.append(
            f"Sensor {name}: believed {believed}, and dead after {task.patience[output]:.0f} "
            "samples without an answer"
        )
        for move in np.flatnonzero(task.loops == output):
            safe, first = task.safe_input[move], task.first_input[move]
            start = "the model's steady input" if np.isnan(first) else f"{first:g}"
            what = _fallback(safe, start)
            lines.append(f"  Without it, {model.input_labels[task.manipulated[move]]} is at {what}")
    return lines


def model_free_safeguards(task: Unmodelled) -> list[str]:
    lines = []
    sensors = task.ports.outputs, *task.sensor_range, task.sensor_rate, task.scalings[1].spread
    for name, low, high, rate, spread in zip(*sensors, strict=True):
        ends = np.clip([low, high], -LARGEST * spread, LARGEST * spread)
        checks = [f"believed from {ends[0]:g} to {ends[1]:g}"]
        checks += [f"doubted after a jump of {rate:g}"] * bool(rate < np.inf)
        checks += ["doubted if its noise stops"] * bool(high - low < np.inf)
        lines.append(f"Sensor {name}: {', '.join(checks)}, and dead after {task.timeout} samples")
    moved = task.input_names(task.manipulated), task.safe_input, task.first_input
    for name, safe, first in zip(*moved, strict=True):
        lines.append(f"  With any sensor dead, {name} is at {_fallback(safe, f'{first:g}')}")
    unchecked = "a sensor that is stuck without noise, or at the end of its scale"
    if not np.isfinite(task.sensor_range).all():
        unchecked = "a stuck sensor" + " or a wild sample" * bool(np.isinf(task.sensor_rate).any())
        return [*lines, f"With neither a model nor a sensor_range, it cannot notice {unchecked}"]
    return [*lines, f"Without a model, it cannot notice {unchecked}"]


def _fallback(safe: float, start: str) -> str:
    if np.isnan(safe):
        return f"its last healthy value, and {start} before the first reading (no safe_input)"
    return f"its safe_input, {safe:g}, as it is before the first reading"


def obstacles(controller: Controller) -> list[str]:
    """What keeps the loop from following its reference model, in words."""
    task, notes = controller.task, []
    model, spread = task.model, task.model.scalings[1].spread
    if model.verdict is not None and not model.verdict:
        notes.append(f"the model is not fit for control: {model.verdict.doubts[0]}")
    if not np.allclose(gain := task.reference.gain, np.eye(task.outputs), atol=0.01):
        shown = np.array2string(gain.squeeze(), precision=3).replace("\n", "")
        notes.append(
            f"the reference model's gain is {shown}, so outputs settle off their set points"
        )
    if task.dead_time:
        notes.append(f"the dead time of {task.dead_time + 1} samples delays every response")
    if (zero := task.worst_zero).real > 1.02:
        notes.append(f"a zero at {zero.real:.3g} gives an inverse response, which cannot be undone")
    if task.is_unstable:
        notes.append("the plant is unstable: it is lost if the limits are too tight to catch it")
    if task.moves < task.outputs:
        notes.append("there are fewer inputs than outputs, so set points are met in least squares")
    wider = (
        np.abs(task.scaling(task.manipulated).inward(np.array(task.limits)) - task.usable_range)
        > 1e-6
    )
    if wider.any():
        notes.append("the limits reach well beyond the record, where the model is only a guess")
    try:
        run = rehearse(controller)
        miss = float((run.tracking_error / np.maximum(run.target.std(axis=1), 0.3 * spread)).max())
    except DivergenceError:
        miss = np.inf
    if not miss < WORSE_THAN_NOTHING:
        raise ValueError(
            f"{controller.diagram.name} control cannot hold the model within these limits; "
            "widen them, slow the reference model, or choose another design"
        )
    if (saturated := np.mean(run.status & Status.SATURATED > 0)) > 0.02:
        notes.append(f"the limits hold the input back {saturated:.0%} of the time on large steps")
    if miss > 0.1:
        notes.append(
            f"on large steps it misses the reference model by {miss:.0%}; try a slower one"
        )
    return notes

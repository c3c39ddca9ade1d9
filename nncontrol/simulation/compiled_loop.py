"""A plant and a controller as one compiled loop."""

from typing import NamedTuple

import numpy as np

from nncontrol.arrays import Array, Indices
from nncontrol.backends.native.loop import Loop, compiled
from nncontrol.diagrams.diagram import Diagram
from nncontrol.diagrams.structure import Structure
from nncontrol.graph.symbols import concatenate, symbol
from nncontrol.simulation.scenario import Hardware, Upsets


class Setting(NamedTuple):
    """Everything about a run but the plant and the controller.

    Attributes:
        places: Where the manipulated inputs, and then the measured ones, are among the plant's.
        varied: Rows of values for some of the plant's parameters.
        held: The input that the plant has had before the run.
    """

    r: Array
    hardware: Hardware
    upsets: Upsets
    dead_time: int
    places: Indices
    varied: dict[str, Array]
    held: Array
    dt: float = 1.0


class Trace(NamedTuple):
    """Rows of the plant's output, state and input, and of the controller's outputs."""

    y: Array
    x: Array
    v: Array
    shown: Array


@compiled
def _loop(
    plant: Structure,
    controller: Structure,
    moves: int,
    dead_time: int,
    places: tuple[int, ...],
    varied: tuple[int, ...],
) -> Loop:
    process, law = plant.step(), controller.step()
    m, order = process.y.size, np.argsort(places)
    r, applied, line = symbol(m), symbol(moves), symbol(dead_time * moves)
    hardware = Hardware(symbol(moves), symbol(moves), symbol(m))
    now = Upsets(symbol(m), symbol(m), symbol(moves), symbol(moves), symbol(len(places) - moves))
    changing = {index: symbol(*process.weights[index].shape) for index in varied}
    weights = [changing.get(index, w) for index, w in enumerate(process.weights)]

    # y(k) is measured while u(k-1) is still held.
    held = symbol(moves)
    y = (
        plant.graph(process.x, concatenate([held, now.measured])[order], *weights)[1]
        + now.output_load
    )
    readings = concatenate([r, hardware.sense(y, now), applied, now.measured])
    memory, shown = controller.graph(law.x, readings, *law.weights)
    next_applied, drive, next_line = hardware.actuate(shown[:moves], line, now)
    v = concatenate([drive, now.measured])[order]
    return Loop(
        fixed={"plant": process.stored, "controller": law.stored, "hardware": hardware},
        read={"r": r, **now._asdict(), "varied": list(changing.values())},
        carried={
            "state": (process.x, plant.graph(process.x, v, *weights)[0]),
            "memory": (law.x, memory),
            "applied": (applied, next_applied),
            "held": (held, drive),
            "line": (line, next_line),
        },
        written={"y": y, "x": process.x, "v": v, "shown": shown},
    )


def run_compiled(
    plant: Diagram, x0: Array, controller: Diagram, memory: Array, setting: Setting
) -> tuple[Trace, Array]:
    """The run of a discrete plant, and the controller's last state."""
    names, samples = list(plant.weights), len(setting.r)
    varied = tuple(names.index(name) for name in setting.varied)
    key = len(setting.held), setting.dead_time, tuple(setting.places.tolist()), varied
    run = _loop(plant.structure, controller.structure, *key)(
        [0, samples],
        plant=plant.weights.stored,
        controller=controller.weights.stored,
        hardware=np.concatenate(setting.hardware),
        r=setting.r,
        **setting.upsets._asdict(),
        varied=np.hstack([np.empty((samples, 0)), *setting.varied.values()]),
        state=x0,
        memory=memory,
        applied=np.nan,
        held=setting.held,
        line=np.tile(setting.held, setting.dead_time),
    )
    return Trace(run["y"], run["x"], run["v"], run["shown"]), run["memory"][0]

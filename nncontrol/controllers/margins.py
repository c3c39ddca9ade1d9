"""How far the closed loop is from instability, across the working range."""

from typing import Any

import numpy as np

from nncontrol.arrays import Array, check_kind
from nncontrol.controllers.controller import Controller
from nncontrol.controllers.tuning import Stand, hold_time, usual_measured
from nncontrol.simulation.closed_loop import closed_loop
from nncontrol.simulation.scenario import Scenario

POINTS, PULSE = 5, 1e-5
# The answer to a pulse sums to one. It is followed until its later half holds less than this, or
# for about this many samples, and padded with zeros to this many times its length.
TAIL, LONGEST, PADDING = 1e-3, 100_000, 16


def margins(controller: Controller) -> Any:
    """A DataFrame of gain and phase margins on the model, at rest points across the range.

    Each input's loop is broken in turn, with the others closed and adaptation paused. The loop's
    frequency response comes from the closed loop's answer to a tiny pulse, so any design will do.
    The gain margin is the factor, up or down, that is nearest to one. The modulus margin is the
    least distance from -1, and 0.5 is comfortable.
    """
    import pandas as pd

    check_kind(
        controller,
        Controller,
        "the argument of margins",
        "from nc.design_controller or nc.as_controller",
    )
    task, paused, rows = controller.task, controller.copy(), []
    model, stand = task.model, Stand(task, range(len(task.model.members)))
    ranked = np.argsort([point.y[0] for point in task.points])
    paused.reset()
    paused.adapting = False
    for index in dict.fromkeys(ranked[np.linspace(0, len(ranked) - 1, POINTS).astype(int)]):
        level = model.scalings[1].outward(task.points[index].y)
        for channel, place in enumerate(task.manipulated):
            answer = _pulse_response(paused, stand, index, channel)
            # The answer is T = L / (1 + L). Integral action makes L infinite at zero frequency.
            closed = np.fft.rfft(answer, PADDING * len(answer))[1:]
            rows.append(
                dict(zip(model.output_labels, level, strict=True))
                | {"input": model.input_labels[place]}
                | loop_margins(closed / (1 - closed))
            )
    return pd.DataFrame(rows)


def _pulse_response(controller: Controller, stand: Stand, index: int, channel: int) -> Array:
    """How one input answers a unit pulse of load on itself, at a rest point, until it is still."""
    task = controller.task
    level = task.model.scalings[1].outward(task.points[index].y)
    size = PULSE * task.scaling(task.manipulated).spread[channel]
    samples = 5 * hold_time(task) + 200
    while True:
        r = np.outer(np.linalg.solve(task.reference.gain, level), np.ones(2 * samples))
        pulse = np.zeros((task.moves, 2 * samples))
        pulse[channel, samples] = size
        scenarios = (Scenario(load=load, measured=usual_measured(task)) for load in (pulse, 0.0))
        with_pulse, without = (
            closed_loop(stand.diagram, controller, r, x0=stand.at_rest(index), scenario=s).u
            for s in scenarios
        )
        answer = (without - with_pulse)[channel, samples:] / size
        longest = LONGEST if controller.is_compiled else 0
        if abs(answer[samples // 2 :]).sum() < TAIL or samples > longest:
            return answer
        samples *= 4


def loop_margins(loop: np.ndarray) -> dict[str, float]:
    """Of L at evenly spaced frequencies, up to and including the Nyquist frequency."""
    # There L is real, and the curve crosses the axis to go on as its own mirror image.
    gains = -1 / (real := np.append(_crossings(loop, loop.imag), loop[-1]).real)[real < 0]
    phases = np.degrees(np.angle(-_crossings(loop, abs(loop) - 1)))
    return {
        "gain margin": min(gains, key=lambda gain: abs(np.log(gain)), default=np.inf),
        "phase margin": min(phases, key=abs, default=np.inf),
        "modulus margin": np.abs(1 + loop).min(),
    }


def _crossings(loop: np.ndarray, distance: Array) -> np.ndarray:
    """L where `distance` changes sign, by linear interpolation."""
    k = np.flatnonzero((distance[:-1] < 0) != (distance[1:] < 0))
    return loop[k] + (loop[k + 1] - loop[k]) * distance[k] / (distance[k] - distance[k + 1])

"""How far the closed loop is from instability, across the working range."""

from typing import Any

import numpy as np

from nncontrol.controllers.controller import Controller
from nncontrol.controllers.tuning import Stand, hold_time, usual_measured
from nncontrol.simulation.closed_loop import closed_loop
from nncontrol.simulation.scenario import Scenario

POINTS, PULSE = 5, 1e-5


def margins(controller: Controller) -> Any:
    """A DataFrame of gain and phase margins on the model, at rest points across the range.

    Each input's loop is broken in turn, with the others closed and adaptation paused. The loop's
    frequency response comes from the closed loop's answer to a tiny pulse, so any design will do.
    The gain margin is the factor, up or down, that is nearest to one. The modulus margin is the
    least distance from -1, and 0.5 is comfortable.
    """
    import control
    import pandas as pd

    task, paused, rows = controller.task, controller.copy(), []
    model, stand = task.model, Stand(task, range(len(task.model.members)))
    settling = 5 * hold_time(task) + 200
    ranked = np.argsort([point.y[0] for point in task.points])
    paused.reset()
    paused.adapting = False
    for index in dict.fromkeys(ranked[np.linspace(0, len(ranked) - 1, POINTS).astype(int)]):
        level = model.scalings[1].outward(task.points[index].y)
        r = np.outer(np.linalg.solve(task.reference.gain, level), np.ones(2 * settling))
        for channel, place in enumerate(task.manipulated):
            pulse = np.zeros((task.moves, 2 * settling))
            pulse[channel, settling] = size = PULSE * model.scalings[0].spread[place]
            scenarios = (
                Scenario(load=load, measured=usual_measured(task)) for load in (pulse, 0.0)
            )
            with_pulse, without = (
                closed_loop(stand.diagram, paused, r, x0=stand.at_rest(index), scenario=s).u
                for s in scenarios
            )
            answer = np.fft.rfft((without - with_pulse)[channel, settling:] / size, 4 * settling)[
                1:-1
            ]
            loop, frequencies = (
                answer / (1 - answer),
                2 * np.pi * np.fft.rfftfreq(4 * settling, model.dt or 1)[1:-1],
            )
            gain, phase = control.stability_margins(control.frd(loop, frequencies, smooth=True))[:2]
            found = {
                "gain margin": gain,
                "phase margin": phase,
                "modulus margin": np.abs(1 + loop).min(),
            }
            rows.append(
                dict(zip(model.output_labels, level, strict=True))
                | {"input": model.input_labels[place]}
                | found
            )
    return pd.DataFrame(rows)

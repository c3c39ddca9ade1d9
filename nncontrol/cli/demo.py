"""The whole job on a simulated plant: excite, identify, design, and control it while it changes."""

from typing import Any

import numpy as np

import nncontrol as nc
import plants
from nncontrol import display

HOLD, STEPS = 30, 20


def run_demo() -> tuple[str, dict[str, list[float]], Any]:
    """An account of the run, the RMS tracking errors before and after the change, and a figure."""
    plant = plants.second_order()
    record, test = (plant.experiment(samples, noise=0.005, seed=samples) for samples in (2000, 500))
    model = nc.identify(record, nc.NeuralStateSpace(states=2, hidden=12), delay=1, effort=0.5).model
    controller = nc.design_controller(model, plant.reference_model, plant.limits)

    reference = np.repeat(np.resize([0, 1.5, -0.5, 2, 0.7], STEPS), HOLD)
    change = nc.Scenario(noise=0.005, parameters={"gain": nc.Jump(1, 0.6)})
    runs = {
        "with adaptation": nc.closed_loop(plant.diagram, controller, reference, scenario=change)
    }
    controller.adapting = False
    runs["without adaptation"] = nc.closed_loop(
        plant.diagram, controller, reference, scenario=change
    )

    errors = {
        name: np.sqrt(np.mean((run.y - run.target).reshape(2, -1) ** 2, axis=1)).tolist()
        for name, run in runs.items()
    }
    lines = [
        "Plant: y(k+1) = y(k) y(k-1) (y(k) + 2.5) / (1 + y(k)^2 + y(k-1)^2) + u(k)",
        f"{model}\n  free-run fit on a fresh record: {nc.validate(model, test).fit[0]:.1f}%",
        repr(controller),
        "Midway the actuator loses 40% of its gain. RMS tracking error:",
        display.table(
            [["", "before", "after"], *([name, *pair] for name, pair in errors.items())], "  "
        ),
    ]
    return "\n".join(lines), errors, _draw(runs)


def _draw(runs: dict[str, Any]) -> Any:
    figure, (output, error, gain) = display.figure(3, height_ratios=[2, 1.3, 1])
    adaptive = runs["with adaptation"]
    output.plot(
        adaptive.time, adaptive.target[0], "k--", linewidth=1, label="reference model", zorder=3
    )
    for (name, run), colour in zip(reversed(runs.items()), ("C1", "C0"), strict=True):
        output.plot(run.time, run.outputs[0], colour, label=name)
        error.plot(run.time, (run.outputs - run.target)[0], colour, linewidth=1)
    gain.plot(
        adaptive.time,
        np.where(adaptive.time < HOLD * STEPS / 2, 1, 0.6),
        "k--",
        linewidth=1,
        label="true",
    )
    gain.plot(adaptive.time, adaptive.adaptation["gain"], label="learnt")
    for axes, label in ((output, "output"), (error, "tracking error"), (gain, "actuator gain")):
        axes.axvline(HOLD * STEPS / 2, color="0.5", linewidth=0.8)
        axes.set_ylabel(label)
    display.legend(output)
    display.legend(gain)
    gain.set_xlabel("sample")
    return figure

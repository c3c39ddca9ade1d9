"""A closed-loop run as python-control's `TimeResponseData`. Importing this imports python-control."""

from itertools import pairwise
from typing import Any

import control
import numpy as np

from nncontrol import display
from nncontrol.arrays import Array
from nncontrol.diagrams.response import time_response_fields
from nncontrol.records.channels import ports
from nncontrol.simulation.compiled_loop import Trace
from nncontrol.simulation.regulator import Regulator
from nncontrol.simulation.status import Status

SETTLED = 0.05
SHOWN_FLAGS = Status.SATURATED, Status.OUTSIDE_DATA, Status.BAD_MEASUREMENT, Status.FALLEN_BACK


class LoopResponse(control.TimeResponseData):
    """`outputs` is the plant's true y and `inputs` the controller's u, both (channels, samples).

    Attributes:
        reference: The set points.
        target: The reference model's output.
        status: The controller's status at each sample, as integers.
        adaptation: What the controller has learnt, by name: (samples,), or for a vector
            (channels, samples).
    """

    def __init__(self, controller: Regulator, r: Array, trace: Trace, dt: float) -> None:
        (inputs, outputs, _), moves = controller.ports, len(controller.manipulated)
        u, status, target, learnt = np.split(
            trace.shown, np.cumsum([moves, 1, len(outputs)]), axis=1
        )
        self.reference, self.target, self.status = r.T, target.T, status[:, 0].astype(int)
        names = controller.diagram.outputs[moves + 1 + len(outputs) :]
        self.adaptation = {
            port: learnt.T[at[0] if len(at) == 1 else at] for port, at in ports(names).items()
        }
        inputs = tuple(inputs[i] for i in controller.manipulated)
        super().__init__(
            **time_response_fields("closed loop", dt, u, trace.y, trace.x, inputs, outputs)
        )

    @property
    def tracking_error(self) -> Array:
        """The RMS distance of each output from the reference model's."""
        return np.sqrt(np.nanmean((self.y - self.target) ** 2, axis=1))

    @property
    def effort(self) -> Array:
        """Each input's mean movement per sample."""
        return np.abs(np.diff(self.u, axis=1)).sum(axis=1) / max(len(self.t) - 1, 1)

    @property
    def overshoot(self) -> Array:
        """Each output's worst overshoot, in percent of its step. NaN without steps."""
        return self._worst(lambda error: 100 * max(np.nanmax(error), 0))

    @property
    def settling_time(self) -> Array:
        """Each output's longest time to stay within 5% of its step. Infinite if it never does."""

        def settling(error: Array) -> float:
            last = np.flatnonzero(np.append(True, np.abs(error) > SETTLED))[-1]
            return np.inf if last == len(error) else self.t[last]

        return self._worst(settling)

    def _worst(self, measure: Any) -> Array:
        """The largest measure of (y - final target) / step over the sizeable steps that are held."""
        worst = []
        for r, y, target in zip(self.reference, self.y, self.target, strict=True):
            edges = [0, *(np.flatnonzero(np.diff(r)) + 1), len(r)]
            before = np.append(y[0], target)
            held = [(a, b, target[b - 1] - before[a]) for a, b in pairwise(edges) if b - a >= 5]
            smallest = 0.2 * max(np.ptp(target), 1e-9 * np.abs(target).max())
            steps = [
                measure((y[a:b] - target[b - 1]) / size)
                for a, b, size in held
                if abs(size) > smallest
            ]
            worst.append(max(steps, default=np.nan))
        return np.array(worst)

    def __repr__(self) -> str:
        outputs = zip(
            self.output_labels, self.tracking_error, self.overshoot, self.settling_time, strict=True
        )
        inputs = zip(
            self.input_labels, self.effort, self.u.min(axis=1), self.u.max(axis=1), strict=True
        )
        rows = [
            ["output", "RMS tracking error", "overshoot, %", "settling time"],
            *outputs,
            ["input", "mean move", "lowest", "highest"],
            *inputs,
        ]
        return f"Closed loop over {len(self.t):,} samples\n{display.table(rows, '  ')}"

    def plot(self, *args: Any, **options: Any) -> Any:
        """Draw outputs, inputs and adaptation. Any argument asks for python-control's plot."""
        if args or options:
            return super().plot(*args, **options)
        figure, axes = display.figure(self.noutputs + 1 + bool(self.adaptation))
        for row, name in enumerate(self.output_labels):
            axes[row].step(
                self.t, self.reference[row], ":", where="post", color="0.6", label="set point"
            )
            axes[row].plot(self.t, self.target[row], "k--", linewidth=1, label="reference model")
            axes[row].plot(self.t, self.y[row], label="plant")
            axes[row].set_ylabel(name)
        display.legend(axes[0])
        self._plot_inputs(axes[self.noutputs])
        for colour, (name, values) in enumerate(self.adaptation.items()):
            axes[-1].plot(self.t, values.T, color=f"C{colour}")[0].set_label(name)
        if self.adaptation:
            axes[-1].set_ylabel("adaptation")
            display.legend(axes[-1])
        axes[-1].set_xlabel("time")
        return figure

    def _plot_inputs(self, axes: Any) -> None:
        for name, u in zip(self.input_labels, self.u, strict=True):
            axes.step(self.t, u, where="post", linewidth=1, label=name)
        axes.set_ylabel("input")
        for row, flag in enumerate(SHOWN_FLAGS):
            if (raised := self.status & flag > 0).any():
                style = {"color": f"C{6 + row}", "label": str(flag), "linewidth": 0, "step": "post"}
                band = 0.03 * row, 0.03 * (row + 1)
                axes.fill_between(
                    self.t, *band, raised, transform=axes.get_xaxis_transform(), **style
                )
        display.legend(axes)

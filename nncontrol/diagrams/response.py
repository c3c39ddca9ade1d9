"""A run as python-control's `TimeResponseData`. Importing this module imports python-control."""

from functools import cached_property
from typing import Any

import control
import numpy as np

from nncontrol import display
from nncontrol.arrays import Array
from nncontrol.diagrams.batch import Batch
from nncontrol.diagrams.diagram import Diagram
from nncontrol.diagrams.learning_history import LearningRun
from nncontrol.records.channels import Names, labels
from nncontrol.records.record import Record


def time_response_fields(
    name: str, dt: float, u: Array, y: Array, x: Array, inputs: Names, outputs: Names
) -> dict[str, Any]:
    """The arguments of `TimeResponseData` for rows of samples. Signals stay 2-D."""
    return {
        "time": dt * np.arange(len(y), dtype=float),
        "outputs": y.T,
        "states": x.T,
        "inputs": u.T if inputs else None,
        "input_labels": list(inputs) or None,
        "issiso": len(inputs) <= len(outputs) == 1,
        "output_labels": list(outputs),
        "state_labels": _state_labels(x.shape[1]) or None,
        "sysname": name,
        "squeeze": False,
    }


def _state_labels(states: int) -> list[str]:
    return [f"x[{i}]" for i in range(states)]


class Response(control.TimeResponseData):
    """A diagram's run on a record. `outputs`, `inputs` and `states` are (channels, samples)."""

    def __init__(self, diagram: Diagram, record: Record, u: Array, y: Array, x: Array, warmup: int):
        self._diagram, self._record, self.warmup = diagram, record, warmup
        inputs = labels(diagram.inputs or record.inputs, diagram.ninputs, "u")
        borrowed = record.outputs if len(record.outputs) == diagram.noutputs else ()
        outputs = labels(diagram.outputs or borrowed, diagram.noutputs, "y")
        super().__init__(**time_response_fields(diagram.name, record.dt, u, y, x, inputs, outputs))

    @property
    def learning(self) -> LearningRun:
        """Each learner's `errors`, `weights` and last `model`, by name. It has a `plot()`."""
        raise AttributeError(
            f"this run of {self.sysname!r} records no learning; that takes a diagram that holds a "
            "Learner, and simulate(record) without a warm-up"
        )

    def _measured(self) -> Array | None:
        try:
            return Batch.of(self._diagram, self._record).y.T
        except ValueError:
            return None

    def __repr__(self) -> str:
        head = f"Run of {self.sysname} over {len(self.t):,} samples"
        measured = self._measured()
        if measured is None or np.isnan(measured[:, self.warmup :]).all(axis=1).any():
            return head
        errors = np.sqrt(np.nanmean((self.y - measured)[:, self.warmup :] ** 2, axis=1))
        scores = (
            f"{name} {error:.4g}" for name, error in zip(self.output_labels, errors, strict=True)
        )
        return f"{head}; RMS error: {', '.join(scores)}"

    def plot(self, *args: Any, **options: Any) -> Any:
        """Draw the outputs over the measured ones. Any argument asks for python-control's plot."""
        if args or options:
            return super().plot(*args, **options)
        figure, axes = display.figure(self.noutputs + bool(self.ninputs))
        measured = self._measured()
        for row, name in enumerate(self.output_labels):
            if measured is not None:
                display.measurements(
                    axes[row], self.t, measured[row], color="0.65", label="measured"
                )
            axes[row].plot(self.t, self.y[row], linewidth=1, label="model")
            if self.warmup:
                axes[row].axvspan(0, self.t[self.warmup - 1], color="0.92", label="warm-up")
            axes[row].set_ylabel(name)
        display.legend(axes[0])
        if self.ninputs:
            axes[-1].step(self.t, self.u.T, where="post", linewidth=1)
            axes[-1].set_ylabel(", ".join(self.input_labels))
        axes[-1].set_xlabel("time")
        return figure


class LearningResponse(Response):
    """The run of a diagram that holds learners. Its many states are written when first read."""

    def __init__(self, diagram: Diagram, record: Record, run: LearningRun) -> None:
        super().__init__(diagram, record, run.u, run.y, run.y[:, :0], 0)
        del self.x, self.state_labels
        self._run, self.nstates = run, diagram.nstates

    @property
    def learning(self) -> LearningRun:
        return self._run

    @cached_property
    def x(self) -> Array:
        return self._run.states()

    @cached_property
    def state_labels(self) -> list[str]:
        return _state_labels(self.nstates)

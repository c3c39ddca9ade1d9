"""What `identify` returns."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from nncontrol import display
from nncontrol.diagrams.diagram import Diagram
from nncontrol.models.model import Model, Verdict
from nncontrol.records.record import Record


class Attempt(NamedTuple):
    """One candidate.

    Attributes:
        error: The RMS error of its criterion over the outputs' spread, held out for a network.
        bic: For each measurement, and NaN for a network that did not win among its kind.
    """

    label: str
    parameters: int
    error: float
    chosen: bool
    bic: float = np.nan


@dataclass(frozen=True, repr=False)
class Identification:
    """The model, and an account of how it was chosen.

    Attributes:
        model: Ready to simulate, validate and control, in the record's units.
        diagram: The most typical member by itself, in the record's units and without the dead time. It is
            continuous if its structure was.
        tried: Every candidate, best first.
        estimates: For a process model or a grey box, each parameter's value and standard error.
        notes: Whatever else the search noticed.
        feedback: The inputs that were under feedback.
        drifting: The outputs on which a disturbance drifts.
    """

    model: Model
    diagram: Diagram
    tried: list[Attempt]
    estimates: dict[str, tuple[float, float]]
    notes: list[str]
    feedback: list[str]
    drifting: list[str]
    seconds: float
    record: Record

    @property
    def delay(self) -> list[int]:
        """For each input, the samples from a change to its first effect. 0 is a direct effect."""
        return self.model.delays.tolist()

    @property
    def verdict(self) -> Verdict:
        """True if the model is fit for control. Print it for the reasons."""
        assert self.model.verdict is not None
        return self.model.verdict

    def __repr__(self) -> str:
        rows: list[Any] = [
            ["", "tried", "parameters", f"{self.model.criterion} error / spread", "BIC"]
        ]
        rows += [
            ["*" * a.chosen, a.label, a.parameters, a.error, "" if np.isnan(a.bic) else a.bic]
            for a in self.tried
        ]
        lines = [
            str(self.verdict),
            f"{self.model}, found in {self.seconds:.3g} s",
            display.table(rows, "  "),
        ]
        if self.estimates:
            values = ([name, *pair] for name, pair in self.estimates.items())
            lines.append(display.table([["parameter", "value", "standard error"], *values], "  "))
        return "\n".join([*lines, *(f"  Note: {note}" for note in self.notes)])

    def plot(self) -> Any:
        """Draw the model's run on the first training record, and return the figure."""
        if horizon := self.model.domain.horizon:
            return self.model.predict(self.record, min(horizon, len(self.record))).plot()
        return self.model.simulate(self.record, warmup=min(50, len(self.record) // 5)).plot()

"""What `identify` returns."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from nncontrol import display
from nncontrol.diagrams.diagram import Diagram
from nncontrol.identification.model import Model
from nncontrol.records.record import Record


class Attempt(NamedTuple):
    """One candidate. `error` is its cross-validated RMS error over the outputs' spread."""

    label: str
    parameters: int
    error: float
    chosen: bool


@dataclass(frozen=True, repr=False)
class Identification:
    """The model, and an account of how it was chosen.

    Attributes:
        model: Ready to simulate, validate and control, in the record's units.
        diagram: The most typical member by itself, in the record's units and without the dead time. It is
            continuous if its structure was.
        tried: Every candidate, best first.
        estimates: For a grey box, each physical parameter's value and standard error.
        notes: Whatever else the search noticed.
    """

    model: Model
    diagram: Diagram
    tried: list[Attempt]
    estimates: dict[str, tuple[float, float]]
    notes: list[str]
    seconds: float
    record: Record

    @property
    def delay(self) -> list[int]:
        """For each input, the samples from a change to its first effect. 0 is a direct effect."""
        return self.model.delays.tolist()

    def __repr__(self) -> str:
        rows: list[Any] = [["", "tried", "parameters", "held-out error / spread"]]
        rows += [["*" * a.chosen, a.label, a.parameters, a.error] for a in self.tried]
        lines = [f"{self.model}, found in {self.seconds:.3g} s", display.table(rows, "  ")]
        if self.estimates:
            values = ([name, *pair] for name, pair in self.estimates.items())
            lines.append(display.table([["parameter", "value", "standard error"], *values], "  "))
        return "\n".join([*lines, *(f"  Note: {note}" for note in self.notes)])

    def plot(self) -> Any:
        """Draw the model's run on the first training record, and return the figure."""
        if horizon := self.model.experience.horizon:
            return self.model.predict(self.record, min(horizon, len(self.record))).plot()
        return self.model.simulate(self.record, warmup=min(50, len(self.record) // 5)).plot()

"""What `identify` returns."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from nncontrol import display, pages
from nncontrol.diagrams.diagram import Diagram
from nncontrol.models.model import Model, Verdict
from nncontrol.models.overview import opening, step_plot, summary_table
from nncontrol.records.record import Record

# More candidates would bury the verdict of a printed result.
PRINTED_CANDIDATES = 3


class Attempt(NamedTuple):
    """One candidate.

    Attributes:
        error: Its RMS error over the outputs' spread. That is a process model's free-run error, and
            for any other the error that its fit minimised, held out where networks competed.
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

    def findings(self) -> list[pages.Piece]:
        """The parameters and the notes, for text or a page."""
        rows = [[name, *display.with_error(*pair)] for name, pair in self.estimates.items()]
        table = [pages.Table([["parameter", "value", "standard error"], *rows])] if rows else []
        return [*table, *(f"  Note: {note}" for note in self.notes)]

    def search(self, most: int | None = None) -> list[pages.Piece]:
        """For text or a page: the first `most` candidates, and the finalists, which have a BIC."""
        head = f"Found in {self.seconds:.1f} s, by the {self.model.criterion} error"
        rows: list[Any] = [["", "tried", "parameters", "error / spread", "BIC"]]
        finalists = (x for x in self.tried[most or len(self.tried) :] if not np.isnan(x.bic))
        for label, parameters, error, chosen, bic in [*self.tried[:most], *finalists]:
            figures = f"{error:.3g}", "" if np.isnan(bic) else f"{bic:.3f}"
            rows.append(["*" * chosen, label, parameters, *figures])
        if more := len(self.tried) + 1 - len(rows):
            rows.append(["", f"and {more} more, in .tried", "", "", ""])
        key = (
            "  A process model's error is its free run's. Any other's is the one that its fit "
            "minimised, held out where networks competed."
        )
        return [head, pages.Table(rows), key]

    def __repr__(self) -> str:
        if len(self.tried) > 1:
            search = self.search(PRINTED_CANDIDATES)
        else:
            search = [f"{self.search()[0]}: {self.tried[0].label}"]
        return pages.as_text([*opening(self.model), *self.findings(), *search])

    def _repr_html_(self) -> str:
        model = self.model
        return pages.as_html(
            [*opening(model), *summary_table(model), *self.findings(), *step_plot(model)]
        )

    def plot(self) -> Any:
        """Draw the model's run on the first training record, and return the figure."""
        if horizon := self.model.domain.horizon:
            return self.model.predict(self.record, min(horizon, len(self.record))).plot()
        return self.model.simulate(self.record, warmup=min(50, len(self.record) // 5)).plot()

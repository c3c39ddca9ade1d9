"""The process model as a structure."""

from dataclasses import dataclass

from nncontrol.arrays import count
from nncontrol.identification.linear import LinearStart
from nncontrol.identification.process.forms import Forms
from nncontrol.identification.process.pairs import MOST_LAGS
from nncontrol.identification.structures.structure import Candidate, ModelStructure


@dataclass(frozen=True)
class ProcessModel(ModelStructure):
    """From each input to each output, with a dead time that need not be whole samples:

        gain (1 + zero s) e^(-dead_time s) / ((1 + lag1 s) (1 + lag2 s) (1 + lag3 s))

    The result's `estimates` holds these with their standard errors, in the record's units. What is
    None is chosen by BIC.

    Args:
        lags: How many, from 0 (with an integrator) to 3.
        integrator: Whether there is a further factor 1 / s.
        zero: Whether there is one. It is negative for an inverse response.
        underdamped: Whether two of the lags are 1 + 2 damping lag1 s + (lag1 s)^2.

    Given `lags`, there is no integrator, zero or resonance unless it is asked for.
    """

    lags: int | None = None
    integrator: bool | None = None
    zero: bool | None = None
    underdamped: bool | None = None
    is_process_model = True

    def __post_init__(self) -> None:
        if self.lags is not None:
            count(self.lags, "lags", 0, MOST_LAGS)
        for name in ("integrator", "zero", "underdamped"):
            if getattr(self, name) not in (None, True, False):
                raise TypeError(f"{name} must be True, False or None, not {getattr(self, name)!r}")
        if not self.forms.starts([1.0]):
            raise ValueError(
                f"{self} has too few lags: it needs one unless it integrates, one for a zero, and two "
                "to be underdamped"
            )

    @property
    def forms(self) -> Forms:
        extras = self.integrator, self.zero, self.underdamped
        if self.lags is None:
            return Forms(None, *extras)
        integrator, zero, underdamped = map(bool, extras)
        return Forms(self.lags, integrator, zero, underdamped, may_omit=False)

    def candidates(self, start: LinearStart) -> list[Candidate]:
        return []

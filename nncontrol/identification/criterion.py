"""Which error is minimised, and on which rows."""

from typing import NamedTuple

from nncontrol.arrays import Indices
from nncontrol.diagrams.batch import Batch
from nncontrol.identification.data import cut, from_rest, shifted

CRITERIA = ("prediction", "simulation")


class Criterion(NamedTuple):
    """How the fits of one search are made.

    Attributes:
        predicts: Whether it is the prediction error, or else the free run's.
        feedback: Whether the inputs react to the outputs.
        rest: If the records start at rest, the samples that the plant takes to settle.
        span: An integrator's free run is fitted by multiple shooting, in spans of this length.
    """

    predicts: bool = False
    feedback: bool = False
    rest: int = 0
    span: int | None = None

    def whole(self, batch: Batch, lags: Indices) -> Batch:
        """The rows without spans, for the last stage of a fit."""
        return self._replace(span=None).rows(batch, lags)

    def rows(self, batch: Batch, lags: Indices, skip: int | None = None) -> Batch:
        """With delayed inputs. Fits that `skip` the same samples are scored on the same ones."""
        if self.rest:
            return from_rest(batch, lags, self.rest)
        whole = shifted(batch, lags, skip)
        return cut(whole, self.span) if self.span else whole

"""Training in engineering units as if on standardised signals.

Each network is standardised once, from the signals at its ports. That changes the coordinates of
its weights and none of its equations, so the model works in the user's units throughout.
"""

from __future__ import annotations

import warnings
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from nncontrol.arrays import Array, vector
from nncontrol.diagrams.batch import Batch
from nncontrol.diagrams.diagram import Diagram
from nncontrol.diagrams.simulation import free_run
from nncontrol.engines.losses import LOSSES, CrossEntropy, Loss
from nncontrol.engines.traced_losses import differentiable
from nncontrol.training.calibration import calibrated
from nncontrol.training.fit import Fit
from nncontrol.training.moments import Moments
from nncontrol.training.monitor import COMPLETE, INTERRUPTED
from nncontrol.training.ports import port_layers, written_out
from nncontrol.training.problem import Problem

# Networks are drawn, and rates chosen, for spreads of about 1. These count as that.
FAINTEST, LARGEST = 1 / 3, 4.0
# A training has stalled if its second half took less than this share off the loss, and it has
# learnt nothing if it ends within this share of the loss of the outputs' means.
NO_GAIN = 0.05
# Fewer iterations than this are too few to tell.
FEWEST_ITERATIONS = 10


def is_unit_size(rows: Array, centred: bool) -> bool:
    """Whether all columns have spreads of about 1 and, if `centred`, means within a spread of zero.

    Pulses from 0 to 1 are of unit size, however rare.
    """
    mean, spread, varies = Moments.of(rows)
    is_binary = ((rows == 0) | (rows == 1) | np.isnan(rows)).all(axis=0)
    fits = (spread < LARGEST) & (~varies | is_binary | (spread > FAINTEST))
    return bool((fits & (abs(mean) <= spread) if centred else fits).all())


def standardised(diagram: Diagram, batch: Batch, loss: str | Loss) -> Diagram:
    """The diagram with its networks standardised and its `output_spreads` set, unless they are."""
    if diagram.output_spreads is not None:
        return diagram
    parameters, outputs = diagram.weights.parameters, Moments.of(batch.y)
    layers = [x for x in port_layers(diagram.weights) if parameters[x.matrix].centre is None]
    spreads = np.ones(diagram.noutputs)
    # The loss depends on the outputs' spreads alone, and networks on every signal's mean too.
    judged = [batch.y, batch.u] if layers else [batch.y]
    if all(is_unit_size(rows, centred=bool(layers)) for rows in judged):
        return diagram.replace(output_spreads=spreads)
    if loss != "cross_entropy" and not isinstance(loss, CrossEntropy):
        # A constant target, such as that of a penalty, is measured like the first that varies.
        spreads = np.where(outputs.varies, outputs.spread, outputs.spread[outputs.varies.argmax()])
    fitted = calibrated(diagram, batch, layers, spreads) if layers else diagram
    return fitted.replace(output_spreads=spreads)


def warn_if_no_better_than_mean(fit: Fit, batch: Batch) -> None:
    """A network that is written out keeps its weights, so engineering units may saturate it."""
    names, outputs = written_out(fit.model.weights), Moments.of(batch.y)
    is_cut_short = fit.status in (COMPLETE, INTERRUPTED) and fit.iterations < FEWEST_ITERATIONS
    if is_cut_short or not (names and outputs.varies.all()):
        return
    of_mean = 0.5 * np.nansum((batch.y - outputs.mean) ** 2, axis=0) @ fit.output_weights
    if fit.loss > (1 - NO_GAIN) * max(of_mean, fit.losses[fit.iterations // 2]):
        warnings.warn(
            f"{fit.model.name!r} fits the record no better than its mean does. If {names} are a "
            "network's weights, they do not suit signals of this size; put an nc.MLP among the "
            "parameters instead, which train rescales",
            stacklevel=3,
        )


class Criterion(NamedTuple):
    """A loss as optimizers see it. The user sees it times `unit`, with the weights times `unit`."""

    loss: str | Loss
    weights: Array
    unit: float

    @classmethod
    def of(
        cls, spreads: Array | None, batch: Batch, loss: str | Loss, weights: ArrayLike | None
    ) -> Criterion:
        """Each output's loss is relative to that of errors of one spread, unless `weights` say otherwise."""
        outputs = batch.y.shape[1]
        given = vector(1 if weights is None else weights, outputs, "output_weights")
        # Bad weights are refused later, and the message has to show them as they were given.
        if spreads is None or (spreads == 1).all() or (given < 0).any():
            return cls(loss, given, 1.0)
        units = spreads**2
        if loss == "huber":
            loss = _InSpreads(LOSSES["huber"], spreads)
        elif loss != "squared":
            units = _units(differentiable(loss, outputs), Moments.of(batch.y).mean, spreads)
        if weights is None:
            return cls(loss, 1 / units, float(units[0]))
        unit = float(abs(given) @ units / max(np.count_nonzero(given), 1)) or 1.0
        return cls(loss, given / unit, unit)


@dataclass(frozen=True)
class _InSpreads(Loss):
    """A loss whose threshold is a number of spreads."""

    inner: Loss
    spreads: Array

    def value(self, y: Any, target: Any) -> Any:
        return self.spreads**2 * self.inner.value(y / self.spreads, target / self.spreads)


def _units(loss: Loss, means: Array, spreads: Array) -> Array:
    """The loss of an error of one spread each way. For the squared error it is the variance."""
    y = means + spreads * np.array([[1], [-1], [0]])
    with np.errstate(all="ignore"):
        units = [1, 1, -2] @ loss.total(y, np.tile(means, (3, 1)), np.ones(len(means)))
    return np.where(np.isfinite(units) & (units > 0), units, 1)


def state_scales(problem: Problem, spreads: Array | None) -> Array | float:
    """The size of a large change of each state. In engineering units, its spread along the run."""
    if spreads is None or (spreads == 1).all():
        return 1.0
    diagram, batch, states, *_ = problem
    return Moments.of(free_run(diagram, batch.u, states, batch.spans, True).x).spread

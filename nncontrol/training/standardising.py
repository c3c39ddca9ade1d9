"""Training in engineering units as if on standardised signals.

Each network is standardised once, from the signals at its ports. That changes the coordinates of
its weights and none of its equations, so the model works in the user's units throughout.
"""

from __future__ import annotations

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
from nncontrol.training.calibration import Moments, calibrated
from nncontrol.training.ports import port_layers
from nncontrol.training.problem import Problem

# Networks are drawn, and rates chosen, for spreads of about 1. These count as that.
FAINTEST, LARGEST = 0.1, 4.0


def is_unit_size(signals: Moments, centred: bool) -> bool:
    """Whether all their spreads are about 1 and, if `centred`, their means within a spread of zero."""
    mean, spread, varies = signals
    fits = (spread < LARGEST) & (~varies | (spread > FAINTEST))
    return bool((fits & (abs(mean) <= spread) if centred else fits).all())


def standardised(diagram: Diagram, batch: Batch, loss: str | Loss) -> Diagram:
    """The diagram with its networks standardised and its `output_spreads` set, unless they are."""
    if diagram.output_spreads is not None:
        return diagram
    parameters, outputs = diagram.weights.parameters, Moments.of(batch.y)
    layers = [x for x in port_layers(diagram.weights) if parameters[x.matrix].centre is None]
    spreads = np.ones(diagram.noutputs)
    # The loss depends on the outputs' spreads alone, and networks on every signal's mean too.
    judged = [outputs, Moments.of(batch.u)] if layers else [outputs]
    if all(is_unit_size(signals, centred=bool(layers)) for signals in judged):
        return diagram.replace(output_spreads=spreads)
    if loss != "cross_entropy" and not isinstance(loss, CrossEntropy):
        # A constant target, such as that of a penalty, is measured like the first that varies.
        spreads = np.where(outputs.varies, outputs.spread, outputs.spread[outputs.varies.argmax()])
    fitted = calibrated(diagram, batch, layers, spreads) if layers else diagram
    return fitted.replace(output_spreads=spreads)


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
        if spreads is None or (spreads == 1).all():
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

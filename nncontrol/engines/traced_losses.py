"""A user's loss as a graph, whose dual gives its derivatives."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from nncontrol.backends.native.loop import Loop, compiled
from nncontrol.diagrams.user_functions import traced_call
from nncontrol.engines.losses import LOSSES, Loss, mean_errors
from nncontrol.graph.dual import dual
from nncontrol.graph.graph import Graph
from nncontrol.graph.symbols import Symbol, TraceError, concatenate, lift, symbol


def differentiable(loss: str | Loss, outputs: int) -> Loss:
    """The loss with its own slope, as a key under which only equal losses share compiled code."""
    found = LOSSES.get(loss) if isinstance(loss, str) else loss
    if not isinstance(found, Loss):
        raise ValueError(
            f"there is no loss {loss!r}; choose from {list(LOSSES)}, or give an instance of a "
            "subclass of nc.Loss"
        )
    if type(found) is Loss:
        return LOSSES["squared"]
    return found if type(found) in _READY else TracedLoss(_graph_of(found, outputs))


@dataclass(frozen=True)
class TracedLoss(Loss):
    """`graph` takes y, the target, the weights and the usual errors, and gives the weighted loss L,
    its slope L', and the curvature that second-order optimizers use:

        max(L'', |L'| / max(|e|, usual error))

    The second term is the weight of iteratively reweighted least squares, which serves where L''
    is zero or negative. The usual error keeps it finite at a kink.
    """

    graph: Graph

    def total(self, y: Any, target: Any, weights: Any) -> Any:
        return self._evaluate(y, target, weights, 0 * weights)[0]

    def slope(self, y: Any, target: Any, weights: Any) -> Any:
        return self._evaluate(y, target, weights, 0 * weights)[1]

    def linearised(self, y: Any, target: Any, weights: Any, usual: Any = None) -> tuple[Any, Any]:
        usual = mean_errors(y, target) if usual is None else usual
        _, slope, curvature = self._evaluate(y, target, weights, usual)
        return slope / np.where(curvature > 0, curvature, 1), curvature

    def _evaluate(self, y: Any, target: Any, weights: Any, usual: Any) -> list[Any]:
        """On rows of numbers, or on symbols for one sample of one record or of several abreast."""
        (outputs,) = self.graph.input_shapes[0]
        if isinstance(y, Symbol):
            lanes = (lift(x).reshape(-1, outputs) for x in (y, target, weights, usual))
            results = [self.graph(*lane) for lane in zip(*lanes, strict=True)]
            return [concatenate(parts) for parts in zip(*results, strict=True)]
        run = _loop(self.graph)([0, len(y)], y=y, target=target, weights=weights, usual=usual)
        return np.split(run["results"], 3, axis=1)


_READY = (*map(type, LOSSES.values()), TracedLoss)


def _graph_of(loss: Loss, outputs: int) -> Graph:
    y, target, weights, usual = inputs = [symbol(outputs) for _ in range(4)]
    seen, name = target == target, type(loss).__name__
    # Any number may stand in for a missing target, but a NaN would reach the slopes.
    known = np.where(seen, target, 1)
    try:
        value = traced_call(loss.value, y, known)
    except (TypeError, ValueError, IndexError, AttributeError) as error:
        raise TraceError(f"the value of the loss {name} cannot be compiled: {error}") from error
    if value.shape != y.shape:
        raise ValueError(
            f"the value of the loss {name} has shape {value.shape}, not {y.shape}; return the loss "
            "on each output, without a sum or a mean"
        )
    total: Any = np.where(seen, weights * value, 0)
    (slope,) = dual([total], [np.ones(outputs)], [y])
    (second,) = dual([slope], [np.ones(outputs)], [y])
    error_size = np.maximum(abs(y - known), usual)
    reweighted = abs(slope) / np.where(error_size > 0, error_size, 1)
    return Graph.of(inputs, [total, slope, lift(np.where(second > reweighted, second, reweighted))])


@compiled
def _loop(graph: Graph) -> Loop:
    y, target, weights, usual = inputs = graph.symbols()
    return Loop(
        fixed={"weights": weights, "usual": usual},
        read={"y": y, "target": target},
        written={"results": graph(*inputs)},
    )

"""Operating points: the state and input at which a diagram rests at a wanted output."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from nncontrol.analysis.local import local
from nncontrol.arrays import Array
from nncontrol.diagrams.diagram import Diagram

# Resting matters this much more than reaching the output, and the input's guess this much less.
PRIORITY = 1e3


class OperatingPoint(NamedTuple):
    """`drift` is how far it is from rest: the largest change of a state in one step or unit of time."""

    x: Array
    u: Array
    y: Array
    drift: float


def trim(
    diagram: Diagram,
    y: Array,
    x: Array,
    u: Array,
    lower: ArrayLike,
    upper: ArrayLike,
    priority: float = PRIORITY,
) -> OperatingPoint:
    """The rest point nearest to `y`, searching from `x` and `u` with the input within bounds.

    An output that is NaN is left free, and an input whose bounds are equal is held. Resting counts
    `priority` times as much as reaching the output.
    """
    from scipy.optimize import least_squares

    n, wanted = diagram.nstates, np.isfinite(y)
    low, high = (np.broadcast_to(np.asarray(bound, float), u.shape) for bound in (lower, upper))
    u, free = np.clip(u, low, high), low < high
    held, moving = np.eye(n) * (not diagram.is_continuous), ~diagram.is_clock

    def unpacked(point: Array) -> tuple[Array, Array]:
        inputs = u.copy()
        inputs[free] = point[n:]
        return point[:n], inputs

    def residuals(point: Array) -> Array:
        state, inputs = unpacked(point)
        at = local(diagram, state[None], inputs[None])
        misses = [
            priority * (at.following[0] - held @ state)[moving],
            (at.y[0] - y)[wanted],
            (inputs - u)[free] / PRIORITY,
        ]
        return np.nan_to_num(np.concatenate(misses), nan=1e30).clip(-1e30, 1e30)

    def slopes(point: Array) -> Array:
        state, inputs = unpacked(point)
        _, _, a, b, c, d = (rows[0] for rows in local(diagram, state[None], inputs[None]))
        rest, output = np.hstack([a - held, b[:, free]]), np.hstack([c, d[:, free]])
        nearness = np.eye(len(point))[n:] / PRIORITY
        return np.nan_to_num(np.vstack([priority * rest[moving], output[wanted], nearness]))

    bounds = np.append(np.full(n, -np.inf), low[free]), np.append(np.full(n, np.inf), high[free])
    point = np.append(x, u[free])
    if len(point):
        point = least_squares(
            residuals, point, slopes, bounds, x_scale="jac", max_nfev=60, ftol=1e-12
        ).x
    state, inputs = unpacked(point)
    at = local(diagram, state[None], inputs[None])
    drift = np.abs(at.following[0] - held @ state)[moving].max(initial=0)
    return OperatingPoint(state, inputs, at.y[0], float(drift))

"""The state of a discrete diagram from its measured outputs, by extended Kalman filtering."""

from typing import Any, NamedTuple

import numpy as np

from nncontrol.arrays import Array, check_size
from nncontrol.backends.native.loop import Loop, compiled
from nncontrol.diagrams.diagram import Diagram
from nncontrol.diagrams.simulation import Trajectory, free_run
from nncontrol.diagrams.structure import Structure
from nncontrol.graph.dual import linearised
from nncontrol.graph.symbols import concatenate, ordered, symbol
from nncontrol.kalman import kalman_update

# The start of a warm-up is filtered this often, each time from the last pass's smoothed start.
PASSES = 4
SMOOTHED_SAMPLES = 200
TOLERATED = 10
MOST_STATES = 1_000


class StatePrior(NamedTuple):
    """What is known before any measurement.

    Attributes:
        starts: Rows of likely states, the likeliest first.
        covariance: How far the state may be from the nearest of them.
        drift: The covariance of what disturbs the state in one step.
        noise: The variance of each measured output.
        for_prediction: The drift and noise that predict best a few steps ahead, if they differ
            from those that best start a long run.
    """

    starts: Array
    covariance: Array
    drift: Array
    noise: Array
    for_prediction: tuple[Array, Array] | None = None


@compiled
def _filter(structure: Structure, smoothing: bool) -> Loop:
    """With `smoothing`, the estimate also holds the initial state, which the dynamics leave alone."""
    step = structure.step()
    n, m = step.x.size, step.y.size
    size = 2 * n if smoothing else n
    estimate, covariance, drift = symbol(size), symbol(size, size), symbol(n, n)
    measured, noise = symbol(m), symbol(m)

    typical = symbol(n)

    def output(x: Any) -> Any:
        return structure.graph(x, step.u, *step.weights)[1]

    y, slopes = linearised(output, estimate[:n])
    if any(x.op == "select" for x in ordered([step.y])):
        # An output at the end of its scale has no slope, and would leave the filter blind.
        flat = np.all(slopes == 0, axis=1) & (y != measured)
        slopes = np.where(flat[:, None], linearised(output, typical)[1], slopes)
    seen = np.isfinite(measured)
    error = np.where(seen, y - measured, 0)
    sensitivity = seen[:, None] * slopes
    change, corrected, spread = kalman_update(
        covariance, _padded(sensitivity, 0, size - n), noise, error
    )
    updated = estimate + change
    following, transition = linearised(
        lambda x: structure.graph(x, step.u, *step.weights)[0], updated[:n]
    )
    for _ in range(2):
        corrected = concatenate([transition @ corrected[:n], corrected[n:]]).T
    variance = np.diag(spread)
    # What the innovation's variance would be is known where nothing is measured, too.
    foreseen = np.sum(slopes @ covariance[:n, :n] * slopes, axis=1) + noise
    return Loop(
        fixed={"weights": step.stored, "drift": drift, "noise": noise, "typical": typical},
        read={"u": step.u, "measured": measured},
        carried={
            "estimate": (estimate, concatenate([following, updated[n:]])),
            "covariance": (covariance, corrected + _padded(drift, size - n, size - n)),
        },
        written={"y": y, "x": estimate[:n], "variance": foreseen},
        summed={"misfit": np.sum(error * error / variance), "vagueness": np.sum(np.log(variance))},
    )


def _padded(matrix: Any, rows: int, columns: int) -> Any:
    wide = concatenate([matrix, np.zeros((len(matrix), columns))], axis=1)
    return concatenate([wide, np.zeros((rows, wide.shape[1]))])


def filtered(
    diagram: Diagram, u: Array, y: Array, x0: Array | None = None, predicting: bool = False
) -> Trajectory:
    """Each sample's state and output as predicted from the measurements before it."""
    return kalman_filter(diagram, u, y, x0, predicting)[0]


def kalman_filter(
    diagram: Diagram, u: Array, y: Array, x0: Array | None = None, predicting: bool = False
) -> tuple[Trajectory, Array]:
    """The same, and the variance of each output's prediction error."""
    n = diagram.nstates
    if n == 0:
        noise = diagram.prior.noise if diagram.prior else np.nan
        return free_run(diagram, u, diagram.x0), np.full(y.shape, noise)
    check_size(n, "states to be estimated", MOST_STATES, "give x0= and no warm-up")
    prior = diagram.prior or _vague_prior(diagram, u, y)
    if predicting and prior.for_prediction:
        prior = StatePrior(prior.starts, prior.covariance, *prior.for_prediction)
    given = {"weights": diagram.weights.stored, "u": u, "measured": y, "noise": prior.noise}
    given["typical"] = prior.starts[0]
    starts = prior.starts if x0 is None else x0[None]
    # Each pass may move the start a share of the way, so that all together respect the prior.
    likeliest, doubt = starts[0], prior.covariance / PASSES
    head, smoother = [0, min(len(u), SMOOTHED_SAMPLES)], _filter(diagram.structure, True)
    for turn in range(PASSES - 1):
        run = smoother(
            [head] * len(starts),
            True,
            estimate=np.tile(starts, 2),
            covariance=np.tile(doubt, (2, 2)).ravel(),
            drift=prior.drift,
            **given,
        )
        away = (starts - likeliest).T
        unlikely = np.sum(away * np.linalg.solve(prior.covariance, away), axis=0)
        surprise = np.nan_to_num((run["misfit"] + run["vagueness"])[:, 0] + unlikely, nan=np.inf)
        ranked = [i for i in np.argsort(surprise)[:2] if np.isfinite(run["estimate"][i]).all()]
        starts = run["estimate"][ranked, n:] if ranked else starts
        # Errors far beyond what the prior expects would be explained by an absurd state.
        excess = (
            run["misfit"][ranked[0], 0] / (TOLERATED * head[1] * diagram.noutputs) if ranked else 0
        )
        if turn and 1 < excess < np.inf:
            share = min(excess * np.mean(prior.noise / _sizes(np.nan_to_num(y)) ** 2), 0.1)
            prior = prior._replace(drift=prior.drift + share * prior.covariance)
    start = {"estimate": starts[0], "covariance": doubt.ravel(), "drift": prior.drift}
    run = _filter(diagram.structure, False)([0, len(u)], **start, **given)
    return Trajectory(run["y"], run["x"], run["estimate"]), run["variance"]


def _vague_prior(diagram: Diagram, u: Array, y: Array) -> StatePrior:
    """For a diagram of which nothing is known but the sizes that its signals take on this record."""
    with np.errstate(all="ignore"):
        run = free_run(diagram, u[:SMOOTHED_SAMPLES], diagram.x0, with_states=True)
    outputs = _sizes(np.nan_to_num(y))
    # A run from the wrong state may stay far smaller than the measured one.
    states = _sizes(run.x) * max(1.0, (outputs / _sizes(run.y)).min())
    spread = np.diag(np.square(states))
    return StatePrior(diagram.x0[None], spread, 1e-12 * spread, np.square(0.01 * outputs))


def _sizes(rows: Array) -> Array:
    sizes = np.abs(rows).max(axis=0)
    usable = (sizes > 0) & (sizes < 1e12)
    return np.where(usable, sizes, sizes[usable].max() if usable.any() else 1.0)

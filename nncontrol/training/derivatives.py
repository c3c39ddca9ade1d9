"""Gradients and Jacobians of a diagram on records."""

import numpy as np
from numpy.typing import ArrayLike

from nncontrol.arrays import Array
from nncontrol.diagrams.simulation import DIVERGED, DivergenceError
from nncontrol.diagrams.systems import Block
from nncontrol.engines.bptt import BPTT
from nncontrol.engines.engine import Engine
from nncontrol.engines.losses import Loss
from nncontrol.engines.rtrl import RTRL
from nncontrol.records.record import Records
from nncontrol.training.problem import Problem

_BPTT, _RTRL = BPTT(), RTRL()


def gradient(
    diagram: Block,
    record: Records,
    engine: Engine = _BPTT,
    *,
    loss: str | Loss = "squared",
    output_weights: ArrayLike = 1.0,
) -> tuple[float, Array]:
    """The loss J = sum(e^2) / 2 of a free run, and its gradient by `diagram.parameters`.

    Every record starts from the diagram's initial state, and missing outputs are skipped. For the
    gradient by that state too, pass `diagram.with_initial_state(x0, trainable=True)`.

    Args:
        record: One record or a list.
        engine: The gradient method.
        loss: "squared", "huber", "cross_entropy", or a loss such as `nc.Huber(0.1)`.
        output_weights: The weight of each output's loss.
    """
    problem = Problem.of(diagram, record, engine, loss, output_weights)
    value, by_weights, by_states = problem.gradient()
    slopes = np.concatenate([by_weights, by_states.sum(axis=0)[problem.diagram.free_states]])
    if not (value < DIVERGED**2 and np.isfinite(slopes).all()):
        _explain(problem)
    return float(value), slopes


def jacobian(diagram: Block, record: Records, engine: Engine = _RTRL) -> Array:
    """d output / d `diagram.parameters` along a free run, of shape (outputs, samples, parameters).

    The samples of several records follow one another.
    """
    problem = Problem.of(diagram, record, engine)
    weights, free = problem.diagram.weights, problem.diagram.free_states
    parts = [sweep.jacobian(weights.stored, sweep.remaining) for sweep in problem.sweeps()]
    y, rows = parts[0] if len(parts) == 1 else map(np.concatenate, zip(*parts, strict=True))
    # A sensitivity that has overflowed stays so, and shows in the last sample.
    if not (np.abs(y).max() < DIVERGED and np.isfinite(rows[problem.batch.spans[:, 1] - 1]).all()):
        _explain(problem)
    wanted = np.append(np.ones(len(weights.free), bool), free)
    return (rows[..., wanted] if free.any() else rows[..., : len(weights.free)]).swapaxes(0, 1)


def _explain(problem: Problem) -> None:
    problem.check_bounded()
    raise DivergenceError(
        f"the run of {problem.diagram.name!r} is finite but its derivatives are not: it is chaotic, "
        "or an equation has no slope there; use shorter records or TruncatedBPTT"
    )

"""From continuous to discrete time, for the whole coupled diagram at once."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np

from nncontrol.arrays import Array
from nncontrol.diagrams.batch import Batch
from nncontrol.diagrams.diagram import Diagram
from nncontrol.diagrams.parameters import Weight, Weights, constant
from nncontrol.diagrams.simulation import free_run
from nncontrol.diagrams.structure import Structure
from nncontrol.diagrams.wiring import Wiring
from nncontrol.graph.dual import jacobians
from nncontrol.graph.graph import Graph
from nncontrol.graph.operations import OPERATIONS
from nncontrol.graph.symbols import downstream, lift, ordered, symbol, zeros

SUBSTEPS = (1, 2, 4, 8, 16, 32, 64)
# Errors relative to each output's range: the one aimed at, and the worst let through.
AIM, WORST = 1e-6, 1e-2


def runge_kutta(rate: Callable[[Any], Any], x: Any, step: Any) -> Any:
    """One step of the classical fourth-order method."""
    k1 = rate(x)
    k2 = rate(x + step / 2 * k1)
    k3 = rate(x + step / 2 * k2)
    k4 = rate(x + step * k3)
    return x + step / 6 * (k1 + 2 * (k2 + k3) + k4)


METHODS: dict[str, Callable[..., Any]] = {
    "rk4": runge_kutta,
    "euler": lambda rate, x, step: x + step * rate(x),
}


def zero_order_hold(matrix: Array, dt: float) -> tuple[Array, Array]:
    """F and G of x(k+1) = F x + G g, for dx/dt = matrix x + g with g held over a sample."""
    from scipy.linalg import expm

    n = len(matrix)
    held = expm(dt * np.block([[matrix, np.eye(n)], [np.zeros((n, 2 * n))]]))
    return held[:n, :n], held[:n, n:]


def discretize(diagram: Diagram, dt: float, substeps: int, method: str = "rk4") -> Diagram:
    if method not in METHODS:
        raise ValueError(f"there is no method {method!r}; choose from {list(METHODS)}")
    if not diagram.is_continuous:
        raise ValueError(f"{diagram.name!r} is not continuous (its dt is {diagram.dt})")
    if method == "rk4" and (matrix := _fixed_state_matrix(diagram)) is not None:
        transition, forcing = zero_order_hold(matrix, dt)
        wiring = _exact(diagram.structure)
        added = {"transition": transition, "forcing": forcing}
    else:
        wiring, added = (
            _integrated(diagram.structure, substeps, method, tuple(diagram.is_clock)),
            {"substep": np.array(dt / substeps)},
        )
    entries = [Weight(f"sampling.{key}", constant(value), value) for key, value in added.items()]
    weights = Weights([*diagram.weights.entries(), *entries])
    structure = Structure(wiring, weights.masks)
    return diagram.replace(
        structure=structure, weights=weights, dt=dt, continuous_form=diagram.structure
    )


def before_sampling(diagram: Diagram) -> Diagram:
    """The continuous diagram that this one came from, with its present parameters, or itself."""
    if (form := diagram.continuous_form) is None:
        return diagram
    weights = Weights(diagram.weights.entries()[: len(form.masks)])
    return diagram.replace(
        structure=Structure(form.wiring, weights.masks),
        weights=weights,
        dt=0.0,
        continuous_form=None,
    )


def _fixed_state_matrix(diagram: Diagram) -> Array | None:
    """A, if the state equation is dx/dt = A x + g(u) and nothing in A is trained."""
    if (graph := _state_matrix(diagram.structure)) is None:
        return None
    return graph(*diagram.weights.values())[0].data


@lru_cache(maxsize=128)
def _state_matrix(structure: Structure) -> Graph | None:
    x, u, *weights = structure.graph.symbols()
    rate, _ = structure.graph(x, u, *weights)
    (matrix,) = jacobians(rate, [x])
    moving = [x, u, *(weights[index] for index in structure.trained)]
    # A sign or a step has no slope, and is still not linear.
    steps = {op for op, operation in OPERATIONS.items() if operation.jumps}
    if any(node.op in steps for node in downstream([x], ordered([rate]))):
        return None
    return None if matrix in downstream(moving, ordered([matrix])) else Graph.of(weights, [matrix])


@lru_cache(maxsize=128)
def _exact(structure: Structure) -> Wiring:
    x, u, *weights = structure.graph.symbols()
    transition, forcing = symbol(x.size, x.size), symbol(x.size, x.size)
    following = transition @ x + forcing @ structure.graph(zeros(x.size), u, *weights)[0]
    _, y = structure.graph(x, u, *weights)
    return Wiring.of_block(
        "sampled", Graph.of([x, u, *weights, transition, forcing], [following, y])
    )


@lru_cache(maxsize=128)
def _integrated(
    structure: Structure, substeps: int, method: str, is_clock: tuple[bool, ...]
) -> Wiring:
    x, u, *weights = structure.graph.symbols()
    step, following = symbol(), x
    for _ in range(substeps):
        following = METHODS[method](lambda at: structure.graph(at, u, *weights)[0], following, step)
    if any(is_clock):
        # Sample k is at exactly k dt, or else `t >= 1` could come true a sample late.
        dt = step * substeps
        following = lift(np.where(is_clock, dt * np.floor(following / dt + 0.5), following))
    _, y = structure.graph(x, u, *weights)
    return Wiring.of_block("sampled", Graph.of([x, u, *weights, step], [following, y]))


def refined(run: Callable[[int], Array], name: str, dt: float) -> int:
    """The fewest RK4 substeps at which twice as many no longer change the rows that `run` gives."""
    coarse, error = run(SUBSTEPS[0]), np.inf
    for substeps in SUBSTEPS[:-1]:
        fine = run(2 * substeps)
        with np.errstate(all="ignore"):
            errors = np.abs(fine - coarse) / (
                np.ptp(fine, axis=0) + 1e-9 * np.abs(fine).max() + 1e-300
            )
        previous, error = error, errors.max()
        if error < AIM:
            return substeps
        # RK4's error falls sixteenfold with each halving, except across a kink in the equations.
        if error < 15 * AIM or (previous / 6 < error < WORST / 10):
            return 2 * substeps
        # Chaos parts any two runs in the end, so only their first stretch can tell.
        if (
            substeps > 1
            and np.median(errors) > WORST
            and errors[: len(errors) // 50 + 20].max() < 15 * AIM
        ):
            return 2 * substeps
        coarse = fine
    if error > WORST and np.isfinite(fine).all():
        raise ValueError(
            f"{name!r} is too stiff or too abrupt to integrate over samples of {dt:g}; "
            "shorten dt, or choose the steps yourself with .discretize(dt, substeps)"
        )
    return SUBSTEPS[-1]


def sampled_for(diagram: Diagram, batch: Batch, x0: Array | None = None) -> Diagram:
    """The diagram in discrete time, integrated as finely as these records need."""
    if not diagram.is_continuous:
        return diagram.clocked(batch.dt)
    start = diagram.x0 if x0 is None else x0

    def run(substeps: int) -> Array:
        return free_run(discretize(diagram, batch.dt, substeps), batch.u, start, batch.spans).y

    exact = _state_matrix(diagram.structure) is not None
    return discretize(diagram, batch.dt, 1 if exact else refined(run, diagram.name, batch.dt))

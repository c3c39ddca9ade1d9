"""Lyapunov exponents: how fast nearby runs part."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from nncontrol import display
from nncontrol.analysis.long_run import check_steps, stepped
from nncontrol.arrays import Array, check_size, count, positive
from nncontrol.arrays import number as number_from
from nncontrol.backends.native.loop import Loop, compiled
from nncontrol.diagrams.simulation import DivergenceError
from nncontrol.diagrams.structure import Structure
from nncontrol.diagrams.systems import Block
from nncontrol.graph.dual import pushed_forward
from nncontrol.graph.stacking import stacked
from nncontrol.graph.symbols import elementwise, lift, symbol

REPORTS = 100
MOST_EXPONENTS = 128


class Lyapunov(NamedTuple):
    """Per unit of time, largest first. `history` has the estimates so far at each `time`."""

    exponents: Array
    time: Array
    history: Array

    def __repr__(self) -> str:
        return "Lyapunov exponents: " + ", ".join(f"{x:.4g}" for x in self.exponents)

    def plot(self) -> Any:
        """Draw how the estimates converge, and return the figure."""
        figure, (axes,) = display.figure(height=3)
        axes.plot(self.time, self.history)
        axes.set(xlabel="time", ylabel="Lyapunov exponents")
        return figure


@compiled
def _loop(structure: Structure, number: int) -> Loop:
    step = structure.step()
    tangent, basis = symbol(step.x.size), symbol(number, step.x.size)
    rows, growth = list[Any](), list[Any]()
    remaining = stacked([pushed_forward(step.following, step.x, tangent)], {tangent: basis})[0]
    for _ in range(number):
        row, remaining = remaining[0], remaining[1:]
        growth.append(np.sqrt(row @ row) + 1e-300)
        rows.append(row / growth[-1])
        remaining = remaining - (remaining @ rows[-1])[:, None] * rows[-1]
    return Loop(
        fixed={"weights": step.stored, "u": step.u},
        carried={"x": (step.x, step.following), "basis": (basis, lift(rows))},
        summed={"growth": elementwise("log", growth)},
    )


def lyapunov(
    block: Block,
    duration: float,
    *,
    discard: float | None = None,
    number: int | None = None,
    u: ArrayLike = 0.0,
    x0: ArrayLike | None = None,
    dt: float | None = None,
) -> Lyapunov:
    """The mean growth rates of tangent vectors that are kept orthonormal along one run.

    Args:
        duration: The time to average over.
        discard: The time to run before that. By default a third as long.
        number: How many of the largest to find. By default all, up to 10.
        dt: The step for a continuous diagram.
    """
    diagram, held, step = stepped(block, u, dt)
    n, span = diagram.nstates, positive(duration, "duration")
    discard = span / 3 if discard is None else number_from(discard, "discard", 0)
    check_steps((span + discard) / step)
    settling, steps = max(1, round(discard / step)), max(1, round(span / step / REPORTS))
    number = min(n - len(diagram.clocks), count(10 if number is None else number, "number"))
    check_size(number, "exponents", MOST_EXPONENTS, "ask for the largest few with number=")
    basis = np.linalg.qr(np.random.default_rng(0).normal(size=(n, number)))[0].T
    start = diagram.state_from(x0)
    loop, growth = _loop(diagram.structure, number), []
    run = loop([0, settling], weights=diagram.weights.stored, u=held, x=start, basis=basis.ravel())
    for _ in range(REPORTS):
        run = loop([0, steps], **run)
        growth.append(run["growth"][0])
    if not np.isfinite(np.append(growth, run["x"])).all():
        raise DivergenceError(f"the run of {diagram.name!r} diverged; check x0, or shorten dt")
    time = step * steps * np.arange(1, REPORTS + 1)
    history = np.cumsum(growth, axis=0) / time[:, None]
    return Lyapunov(np.sort(history[-1])[::-1], time, history)

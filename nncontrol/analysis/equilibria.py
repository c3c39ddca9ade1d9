"""Where a diagram can rest under a constant input, and whether it stays there."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from nncontrol import display
from nncontrol.analysis.local import local
from nncontrol.arrays import Array, check_size, count, finite, generator, limit_pair, vector
from nncontrol.diagrams.systems import Block, as_diagram

NEWTON_STEPS = 60
MOST_SLOPES = 30_000_000


class Equilibria(NamedTuple):
    """Rows of states and outputs, and the eigenvalues of the linearisation at each."""

    x: Array
    y: Array
    eigenvalues: np.ndarray
    continuous: bool

    @property
    def stable(self) -> Any:
        growth = self.eigenvalues.real if self.continuous else abs(self.eigenvalues) - 1
        return (growth < 0).all(axis=1)

    def __repr__(self) -> str:
        kinds = np.where(self.stable, "stable", "unstable")
        rows = ([kind, *x[:8].round(9)] for kind, x in zip(kinds, self.x, strict=True))
        return f"Equilibria found: {len(self.x)}\n{display.table(rows, '  ')}"

    def plot(self) -> Any:
        """Draw each one's eigenvalues against the edge of stability, and return the figure."""
        figure, (axes,) = display.figure(height=4)
        edge = np.exp(1j * np.linspace(0, 2 * np.pi, 200))
        edge = 1.1j * edge.imag * abs(self.eigenvalues).max(initial=1) if self.continuous else edge
        axes.plot(edge.real, edge.imag, "0.6")
        for index, (values, stable) in enumerate(zip(self.eigenvalues, self.stable, strict=True)):
            axes.plot(values.real, values.imag, "o" if stable else "x", label=str(index))
        axes.set(xlabel="real part", ylabel="imaginary part", aspect="equal", adjustable="datalim")
        display.legend(axes)
        return figure


def equilibria(
    block: Block, u: ArrayLike = 0.0, *, box: Any = (-2, 2), starts: int = 300, seed: int = 0
) -> Equilibria:
    """Newton's method from random states in `box`, which is (lowest, highest). It may miss some."""
    diagram = as_diagram(block)
    n = count(diagram.nstates, "the number of states")
    low, high = finite(limit_pair(box, n, "box"), "box")
    slopes = count(starts, "starts") * n * n
    check_size(slopes, "slopes (starts times states squared)", MOST_SLOPES, "use fewer starts")
    x = generator(seed).uniform(low, high, (starts, n))
    x[0] = diagram.x0
    held = np.tile(vector(u, diagram.ninputs, "u"), (starts, 1))
    kept = np.eye(n) * (not diagram.is_continuous)
    with np.errstate(all="ignore"):
        for _ in range(NEWTON_STEPS):
            at = local(diagram, x, held)
            miss = at.following - x @ kept
            inverse = np.linalg.pinv(np.nan_to_num(at.A - kept, posinf=0, neginf=0))
            step = (inverse @ miss[..., None])[..., 0]
            x = x - step / np.maximum(1, 4 * (abs(step) / (high - low)).max(axis=1, keepdims=True))
            if not (abs(step) > 1e-13 * (high - low)).any():
                break
        resting = (abs(miss) <= 1e-9 * (1 + abs(at.A) @ (high - low))).all(axis=1)
    found = np.flatnonzero(resting)[distinct(x[resting], 1e-5 * (high - low))[0]]
    found = found[np.argsort(x[found, 0])]
    return Equilibria(x[found], at.y[found], np.linalg.eigvals(at.A[found]), diagram.is_continuous)


def distinct(rows: Array, tolerance: ArrayLike) -> tuple[list[int], np.ndarray]:
    """The first row of each group of near ones, and each row's group."""
    from scipy.spatial import KDTree

    scaled = rows / tolerance
    tree, firsts, groups = KDTree(scaled), list[int](), np.full(len(rows), -1)
    for index in range(len(rows)):
        if groups[index] < 0:
            near = np.array(tree.query_ball_point(scaled[index], 1, p=np.inf))
            groups[near[groups[near] < 0]] = len(firsts)
            firsts.append(index)
    return firsts, groups

"""python-control systems as fixed blocks."""

import re
from typing import Any

import numpy as np

from nncontrol.arrays import Array, finite
from nncontrol.diagrams.diagram import Diagram
from nncontrol.diagrams.parameters import constant
from nncontrol.graph.symbols import downstream, lift, ordered, symbol
from nncontrol.records.channels import Names

Block = Any
"""A diagram, a python-control system, or a number or matrix as a gain."""
Matrices = tuple[Array, Array, Array, Array]


def as_diagram(block: Block) -> Diagram:
    if isinstance(block, Diagram):
        return block
    if isinstance(block, int | float | np.number | np.ndarray):
        gain = np.atleast_2d(finite(block, "a gain"))
        rows, columns = gain.shape
        return linear("gain", (np.zeros((0, 0)), np.zeros((0, columns)), np.zeros((rows, 0)), gain))
    for part in ("model", "diagram"):
        if isinstance(getattr(block, part, None), Diagram):
            raise TypeError(f"this is a whole {type(block).__name__}; pass its .{part}")
    import control

    if not isinstance(block, control.NonlinearIOSystem | control.TransferFunction):
        raise TypeError(
            f"{block!r} is not a block; give a diagram, a python-control system or a gain, and "
            "wrap a function in nc.Static, nc.Discrete or nc.Continuous"
        )
    options: dict[str, Any] = {
        "dt": block.dt,
        "inputs": _chosen(block.input_labels, "u") or block.ninputs,
        "outputs": _chosen(block.output_labels, "y") or None,
    }
    is_linear = isinstance(block, control.LTI)
    automatic = block.name.startswith("sys[") or block.name in ("s", "z")
    name = block.name.split("$")[0] if not automatic else "linear" if is_linear else "nonlinear"
    if is_linear:
        return linear(name, state_space(block), **options)
    return _nonlinear(name, block, options)


def _chosen(labels: list[str], default: str) -> Names:
    """python-control's own labels, u[0] and y[0], are not names that a user chose."""
    return () if all(re.fullmatch(default + r"\[\d+\]", x) for x in labels) else tuple(labels)


def state_space(system: Any) -> Matrices:
    """A, B, C and D. A transfer matrix is realised entry by entry, which needs no Slycot."""
    import control
    from scipy.linalg import block_diag

    if isinstance(system, control.StateSpace):
        return system.A, system.B, system.C, system.D
    rows, columns = np.eye(system.noutputs), np.eye(system.ninputs)
    places = list(np.ndindex(system.noutputs, system.ninputs))
    entries = [control.ss(system[place]) for place in places]
    a, b, c, d = (block_diag(*(getattr(entry, name) for entry in entries)) for name in "ABCD")
    gather, spread = rows[:, [i for i, _ in places]], columns[[j for _, j in places]]
    return a, b @ spread, gather @ c, gather @ d @ spread


def linear(name: str, matrices: Matrices, **options: Any) -> Diagram:
    """A fixed linear block. Only the entries of D that are not zero feed through."""
    direct = matrices[3] != 0

    def step(x: Any, u: Any, p: Any) -> tuple[Any, Any]:
        rows = (p.D[i, used] @ u[used] for i, used in enumerate(direct))
        through = p.D @ u if direct.all() else lift(list(rows))
        return p.A @ x + p.B @ u, p.C @ x + through

    parameters = dict(zip("ABCD", map(constant, matrices), strict=True))
    options = {"inputs": direct.shape[1]} | options
    return Diagram(name, step, states=len(matrices[0]), parameters=parameters, **options)


def _nonlinear(name: str, system: Any, options: dict[str, Any]) -> Diagram:
    """An `nlsys`. Its numeric `params` become frozen parameters, and time a state if it is used."""
    order = system.nstates or 0
    if system.ninputs is None or (system.updfcn is not None and system.nstates is None):
        raise ValueError(f"say how many inputs and states {name!r} has, in control.nlsys(...)")
    numeric = {k: constant(v) for k, v in system.params.items() if isinstance(v, float)}

    def equations(t: Any, x: Any, u: Any, p: Any) -> tuple[Any, Any]:
        given = system.params | dict(p)
        following = system.updfcn(t, x, u, given) if order else x
        return following, system.outfcn(t, x, u, given) if system.outfcn else x

    def timeless(x: Any, u: Any, p: Any) -> tuple[Any, Any]:
        clock = symbol()
        following, y = map(lift, equations(clock, x, u, p))
        if len(downstream([clock], ordered([following, y]))) > 1:
            raise _UsesTime
        return following, y

    def timed(x: Any, u: Any, p: Any) -> tuple[Any, Any]:
        # A discrete clock counts samples, so that t = k dt gathers no rounding error.
        t = x[-1] * float(system.dt or 1)
        following, y = equations(t, x[:-1], u, p)
        return np.append(lift(following), x[-1] + 1 if system.dt else 1), y

    # python-control takes dt=None as continuous time for a nonlinear system.
    options |= {"dt": 0 if system.dt is None and order else system.dt, "parameters": numeric}
    try:
        return Diagram(name, timeless, states=order, **options)
    except _UsesTime:
        return Diagram(name, timed, states=order + 1, **options)


class _UsesTime(Exception):
    pass

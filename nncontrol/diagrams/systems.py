"""python-control systems as fixed blocks."""

import re
from contextlib import suppress
from os import PathLike
from typing import Any

import numpy as np

from nncontrol.arrays import Array, described, finite
from nncontrol.diagrams.diagram import Clock, Diagram
from nncontrol.diagrams.parameters import Parameter, constant, unused_prefix
from nncontrol.diagrams.user_functions import traced_call
from nncontrol.graph.symbols import TraceError, downstream, elementwise, lift, ordered, symbol
from nncontrol.records.channels import Names

Block = Any
"""A diagram, a python-control system, or a number or matrix as a gain."""
Matrices = tuple[Array, Array, Array, Array]


def as_diagram(block: Block) -> Diagram:
    if isinstance(block, Diagram):
        return block
    if isinstance(block, int | float | np.number | np.ndarray):
        gain = np.atleast_2d(finite(block, "a gain"))
        if gain.ndim > 2:
            raise ValueError(f"a gain is a number or a matrix, not an array of shape {gain.shape}")
        rows, columns = gain.shape
        return linear("gain", (np.zeros((0, 0)), np.zeros((0, columns)), np.zeros((rows, 0)), gain))
    for part in ("model", "diagram"):
        if isinstance(getattr(block, part, None), Diagram):
            raise TypeError(f"this is a whole {type(block).__name__}; pass its .{part}")
    import control

    if not isinstance(block, control.NonlinearIOSystem | control.TransferFunction):
        cure = (
            "open a file with nc.load"
            if isinstance(block, str | PathLike)
            else "wrap a function in nc.Static, nc.Discrete or nc.Continuous"
        )
        raise TypeError(
            f"{described(block)} is not a block; give a diagram, a python-control system or a "
            f"gain, and {cure}"
        )
    options: dict[str, Any] = {
        "dt": block.dt,
        "inputs": _chosen(block.input_labels, "u") or block.ninputs,
        "outputs": _chosen(block.output_labels, "y") or None,
    }
    is_linear = isinstance(block, control.LTI)
    automatic = "sys[" in block.name or block.name in ("s", "z")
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
    entries = [_canonical(system.num[i][j], system.den[i][j]) for i, j in places]
    a, b, c, d = (block_diag(*matrices) for matrices in zip(*entries, strict=True))
    gather, spread = rows[:, [i for i, _ in places]], columns[[j for _, j in places]]
    return a, b @ spread, gather @ c, gather @ d @ spread


def _canonical(numerator: Array, denominator: Array) -> Matrices:
    """The controllable canonical form. python-control's own conversion depends on its settings."""
    n = len(denominator) - 1
    if len(numerator) > n + 1:
        raise ValueError(
            "the transfer function has more zeros than poles, so it would need the future of its "
            "input; add a pole, as a filter on a derivative does"
        )
    a = finite(denominator, "a transfer function") / denominator[0]
    b = (
        np.pad(finite(numerator, "a transfer function"), (n + 1 - len(numerator), 0))
        / denominator[0]
    )
    transition = np.eye(n, k=-1)
    transition[:1] = -a[1:]
    return transition, np.eye(n, 1), (b - b[0] * a)[None, 1:], b[None, :1]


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
    """An `nlsys`. The finite floats among its `params` become frozen parameters, which can change
    without compiling anything, unless its functions need them as plain numbers (for `if` or `math`)."""
    if hasattr(system, "syslist"):
        raise TraceError(
            "python-control's interconnections of nonlinear systems cannot be compiled; join the "
            "same systems with nc.series, nc.feedback or nc.connect"
        )
    if system.ninputs is None or (system.updfcn is not None and system.nstates is None):
        raise ValueError(f"say how many inputs and states {name!r} has, in control.nlsys(...)")
    floats = {
        key: constant(value)
        for key, value in system.params.items()
        if isinstance(key, str) and isinstance(value, float) and np.isfinite(value)
    }
    if floats:
        with suppress(TraceError):
            return _traced(name, system, floats, options)
    return _traced(name, system, {}, options)


def _traced(
    name: str, system: Any, parameters: dict[str, Parameter], options: dict[str, Any]
) -> Diagram:
    """Time becomes one more state, the last, if the functions read it."""
    order, period = system.nstates or 0, unused_prefix("sample time", parameters)

    def equations(t: Any, x: Any, u: Any, p: Any) -> tuple[Any, Any]:
        given = system.params | {key: p[key] for key in parameters}
        following = traced_call(system.updfcn, t, x, u, given) if order else x
        return following, traced_call(system.outfcn, t, x, u, given) if system.outfcn else x

    def timeless(x: Any, u: Any, p: Any) -> tuple[Any, Any]:
        clock = symbol()
        following, y = map(lift, equations(clock, x, u, p))
        if len(downstream([clock], ordered([following, y]))) > 1:
            raise _UsesTime
        return following, y

    def timed(x: Any, u: Any, p: Any) -> tuple[Any, Any]:
        # The time is known. With no slope in it, no estimator and no optimizer can move it.
        clock, is_discrete = elementwise("surrogate", x[-1], 0), p[period] > 0
        # A discrete clock counts samples, so that t = k dt gathers no rounding error.
        following, y = equations(clock * np.where(is_discrete, p[period], 1), x[:-1], u, p)
        return np.append(lift(following), is_discrete * clock + 1), y

    # python-control takes dt=None as continuous time for a nonlinear system that has states.
    dt = 0 if system.dt is None and order else system.dt
    try:
        return Diagram(name, timeless, states=order, parameters=parameters, **options | {"dt": dt})
    except _UsesTime:
        # A function without states suits any timebase, so it takes its partner's.
        options = options | {"dt": dt if order or dt else None}
    with_period = parameters | {period: constant(1 if options["dt"] is None else float(dt))}
    diagram = Diagram(name, timed, states=order + 1, parameters=with_period, **options)
    return diagram.replace(clocks=(Clock(order, len(parameters)),))


class _UsesTime(Exception):
    pass

"""Models and controllers for python-control and CasADi."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from nncontrol.analysis.local import local
from nncontrol.analysis.trim import trim
from nncontrol.arrays import Array, vector
from nncontrol.backends.casadi import casadi_function
from nncontrol.controllers.controller import Controller
from nncontrol.diagrams.diagram import Diagram
from nncontrol.diagrams.simulation import free_run
from nncontrol.diagrams.systems import Block, as_diagram
from nncontrol.graph.graph import Graph
from nncontrol.graph.symbols import symbol
from nncontrol.identification.model import Model
from nncontrol.records.channels import Names


def _labels(names: Names) -> list[str]:
    """python-control keeps the dot for itself."""
    return [name.replace(".", "_") for name in names]


def _timebase(diagram: Diagram) -> float | bool | None:
    return True if diagram.dt is None and diagram.nstates else diagram.dt


def to_control(thing: Block | Controller, name: str | None = None) -> Any:
    """A `control.nlsys`, ready for `interconnect`.

    A diagram keeps its own state, so start it from `diagram.x0`. A controller's state is counted
    from its present one, so it starts from zero. Its inputs are the set points (each output's name
    with "_ref"), the outputs, and any measured disturbances.
    """
    import control

    if isinstance(thing, Controller):
        diagram, origin = thing.diagram, thing.state.copy()
        inputs, outputs = _controller_labels(thing)
        # The applied inputs follow the set points and outputs, and are left unknown.
        unknown = [2 * thing.model.noutputs] * len(outputs)
    else:
        diagram = as_diagram(thing)
        inputs, outputs = diagram.input_labels, diagram.output_labels
        origin, unknown = np.zeros(diagram.nstates), []

    unset = diagram.is_clock & (not diagram.dt)

    def step(t: float, x: Array, u: Array) -> Any:
        # Without a sample time to count in, a clock is set to python-control's.
        state = np.where(unset, t, origin + x)
        return free_run(diagram, np.insert(np.asarray(u, float), unknown, np.nan)[None], state)

    return control.nlsys(
        (lambda t, x, u, params: step(t, x, u).final[0] - origin) if diagram.nstates else None,
        lambda t, x, u, params: step(t, x, u).y[0, : len(outputs)],
        inputs=_labels(inputs),
        outputs=_labels(outputs),
        states=diagram.nstates or None,
        dt=_timebase(diagram),
        name=name,
    )


def _controller_labels(controller: Controller) -> tuple[Names, Names]:
    if not controller.is_compiled:
        raise ValueError("predictive control calls a solver, so it is no nlsys; use nc.closed_loop")
    sensed, names = controller.model.output_labels, np.array(controller.model.input_labels)
    set_points = [y.replace("[", "_ref[") if "[" in y else f"{y}_ref" for y in sensed]
    inputs = (*set_points, *sensed, *names[controller.measured])
    return inputs, tuple(names[controller.manipulated])


def linearize(
    model: Block,
    *,
    u: ArrayLike | None = None,
    y: ArrayLike | None = None,
    x: ArrayLike | None = None,
) -> Any:
    """A `control.StateSpace` in deviations from an operating point.

    Give the input `u` or the output `y` at which it rests, or the state `x` and the input `u`.
    Equations that read the time are taken at t = 0.
    """
    import control

    diagram = as_diagram(model)
    if (u is None) == (y is None) or (x is not None and u is None):
        raise ValueError("give the operating point as u=, as y=, or as x= with u=")
    if x is not None and u is not None:
        state, held = diagram.state_from(x, "x"), vector(u, diagram.ninputs, "u")
    else:
        state, held = _rest(diagram, u, y)
    a, b, c, d = (rows[0] for rows in local(diagram, state[None], held[None])[2:])
    own = ~diagram.is_clock
    matrices = a[own][:, own], b[own], c[:, own], d
    names = {"inputs": _labels(diagram.input_labels), "outputs": _labels(diagram.output_labels)}
    return control.ss(*matrices, _timebase(diagram), remove_useless_states=False, **names)


def _rest(diagram: Diagram, u: ArrayLike | None, y: ArrayLike | None) -> tuple[Array, Array]:
    wanted = np.full(diagram.noutputs, np.nan) if y is None else vector(y, diagram.noutputs, "y")
    held, start = vector(0 if u is None else u, diagram.ninputs, "u"), diagram.x0
    if isinstance(diagram, Model):
        held = diagram.experience.inputs.mean(axis=0) if u is None else held
        start = diagram.filtered(np.tile(held, (200, 1)), np.tile(wanted, (200, 1))).final[0]
    lower, upper = (-np.inf, np.inf) if u is None else (held, held)
    point = trim(diagram, wanted, start, held, lower, upper)
    rests = point.drift < 1e-6 * (1 + np.abs(point.x).max(initial=0))
    misses = np.nansum(abs(point.y - wanted)) > 1e-3 * np.nansum(abs(wanted)) + 1e-4
    if misses or not rests:
        raise ValueError(
            f"{diagram.name!r} has no rest point there (the nearest has y = {point.y}); give x= and u="
        )
    return point.x, point.u


def to_casadi(model: Block) -> Any:
    """A CasADi `Function` from (x, u) to the next state (or its rate) and y, for `Opti` or do-mpc."""
    import casadi

    diagram = as_diagram(model)
    x, u = symbol(diagram.nstates), symbol(diagram.ninputs)
    function = casadi_function(Graph.of([x, u], diagram.step(x, u)))
    arguments = function.sx_in()
    results = ["rate" if diagram.is_continuous else "next", "y"]
    return casadi.Function("model", arguments, function.call(arguments), ["x", "u"], results)

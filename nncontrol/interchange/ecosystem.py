"""Models and controllers for python-control and CasADi."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from nncontrol.analysis.local import local
from nncontrol.analysis.small_signal import (
    RESTING,
    holding,
    learning_states,
    settled,
    without_learning,
)
from nncontrol.analysis.trim import trim
from nncontrol.arrays import Array, numbers, vector
from nncontrol.backends.casadi import casadi_function
from nncontrol.controllers.controller import Controller
from nncontrol.controllers.policy_ports import set_point_name
from nncontrol.diagrams.diagram import Diagram
from nncontrol.diagrams.probes import opening
from nncontrol.diagrams.simulation import free_run
from nncontrol.diagrams.systems import Block, as_diagram
from nncontrol.graph.graph import Graph
from nncontrol.graph.symbols import symbol
from nncontrol.models.model import Model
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
        unknown = [2 * len(thing.ports.outputs)] * len(outputs)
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
    sensed, names = controller.ports.outputs, np.array(controller.ports.inputs)
    inputs = (*map(set_point_name, sensed), *sensed, *names[controller.measured])
    return inputs, tuple(names[controller.manipulated])


def linearize(
    model: Block,
    *,
    u: ArrayLike | None = None,
    y: ArrayLike | None = None,
    x: ArrayLike | None = None,
    opened_at: str | None = None,
    adapting: bool = False,
) -> Any:
    """A `control.StateSpace` in deviations from an operating point.

    Give the input `u` or the output `y` at which it rests, or the state `x` and the input `u`.
    Equations that read the time are taken at t = 0. Surrogates and stop-gradients have no effect.

    Args:
        opened_at: A signal, named as for `Diagram.opened`. The result is then the loop transfer
            function L there, at the closed loop's operating point, such that 1 + L = 0 at its poles.
        adapting: Whether the weights and memories of learners are among the states. Otherwise they
            are held at their present values.
    """
    import control

    diagram = as_diagram(model) if adapting else without_learning(as_diagram(model))
    if (u is None) == (y is None) or (x is not None and u is None):
        raise ValueError("give the operating point as u=, as y=, or as x= with u=")
    if adapting and x is None:
        raise ValueError(
            "a learner has no rest point of its own; give x= and u= with adapting=True"
        )
    if x is not None and u is not None:
        state, given = diagram.state_from(x, "x"), _inputs(u, diagram.ninputs)
    else:
        state, given = _rest(diagram, u, y)
    inputs, outputs, sign = list(range(diagram.ninputs)), list(range(diagram.noutputs)), 1
    if opened_at is not None:
        closed, diagram, sign = diagram.probed(opened_at), diagram.opened(opened_at), -1
        outputs = list(map(diagram.outputs.index, opening(closed, opened_at)[0]))
        inputs = list(range(closed.ninputs, diagram.ninputs))
        given = np.append(given, closed.step(state, given)[1][outputs])
    held = diagram.is_clock | (learning_states(diagram) & (not adapting))
    if isinstance(diagram, Model):
        held |= diagram.is_disturbance
    at = local(holding(diagram, state, held), state[None, ~held], given[None])
    a, b, c, d = (rows[0] for rows in at[2:])
    matrices = a, b[:, inputs], sign * c[outputs], sign * d[outputs][:, inputs]
    if not all(np.isfinite(matrix).all() for matrix in matrices):
        raise ValueError(f"{diagram.name!r} has no finite slopes there; choose another point")
    names = {
        "inputs": _labels(tuple(diagram.input_labels[i] for i in inputs)),
        "outputs": _labels(tuple(diagram.output_labels[i] for i in outputs)),
    }
    return control.ss(*matrices, _timebase(diagram), remove_useless_states=False, **names)


def _inputs(u: ArrayLike, size: int) -> Array:
    """NaN stays: to a learner it means no target, and to a controller no reading."""
    given = numbers(u, "u")
    return np.where(
        np.isnan(given).ravel(), np.nan, vector(np.where(np.isnan(given), 0, given), size, "u")
    )


def _rest(diagram: Diagram, u: ArrayLike | None, y: ArrayLike | None) -> tuple[Array, Array]:
    wanted = np.full(diagram.noutputs, np.nan) if y is None else vector(y, diagram.noutputs, "y")
    held, state = _inputs(0 if u is None else u, diagram.ninputs), diagram.x0.copy()
    if isinstance(diagram, Model):
        held = diagram.domain.inputs.mean(axis=0) if u is None else held
        state = diagram.filtered(np.tile(held, (200, 1)), np.tile(wanted, (200, 1))).final[0]
        state[diagram.is_disturbance] = 0
    fixed = diagram.is_clock | learning_states(diagram)
    if isinstance(diagram, Model):
        fixed |= diagram.is_disturbance
    moving, nearest = holding(diagram, state, fixed), ""
    if not np.isnan(held).any():
        lower, upper = (-np.inf, np.inf) if u is None else (held, held)
        # Putting rest first from afar makes a narrow, curved valley, in which the search crawls.
        point = trim(moving, wanted, moving.x0, held, lower, upper, priority=1)
        point = trim(moving, wanted, point.x, point.u, lower, upper)
        rests = point.drift < RESTING * (1 + np.abs(point.x).max(initial=0))
        misses = np.nansum(abs(point.y - wanted)) > 1e-3 * np.nansum(abs(wanted)) + 1e-4
        if rests and not misses:
            state[~fixed] = point.x
            return state, point.u
        nearest = f" (the nearest has y = {point.y})"
    if u is None or (final := settled(moving, held)) is None:
        raise ValueError(f"{diagram.name!r} has no rest point there{nearest}; give x= and u=")
    state[~fixed] = final
    return state, held


def to_casadi(model: Block) -> Any:
    """A CasADi `Function` from (x, u) to the next state (or its rate) and y, for `Opti` or do-mpc."""
    import casadi

    diagram = as_diagram(model)
    x, u = symbol(diagram.nstates), symbol(diagram.ninputs)
    function = casadi_function(Graph.of([x, u], diagram.step(x, u)))
    arguments = function.sx_in()
    results = ["rate" if diagram.is_continuous else "next", "y"]
    return casadi.Function("model", arguments, function.call(arguments), ["x", "u"], results)

"""The diagram behind linear, neural and block-oriented state-space models."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from nncontrol.arrays import Array
from nncontrol.blocks.equations import Discrete
from nncontrol.diagrams.diagram import Diagram
from nncontrol.diagrams.parameters import Parameter, constant
from nncontrol.identification.subspace import Matrices

# Above this order A is trained through output injection, A0 + K C0. That reaches the same
# models, with a number of parameters that grows with the order and not with its square.
LARGEST_FULL_ORDER = 6


def state_space(
    start: Matrices,
    direct: bool,
    nets: Mapping[str, Diagram] = {},
    pace: Array | float = 1.0,
    dt: float | None = None,
    reach: float = 10.0,
    integrator: bool = False,
) -> Diagram:
    """A linear system with networks around it, each of which may be absent:

        v = u + input_net(u)
        x(k+1) = A x + B v + a + pace * state_net(x, u)
        z = C x + D v + c
        y = z + output_net(z) + readout_net(x, u)

    The state net may leave u out. D, and the u of the readout, are there only if `direct`.
    `pace` is the usual size of each state's change. With a `dt` of 0 the second equation gives dx/dt.

    A is the start's A0 plus a trained change. With networks, that change sees the state only up
    to `reach`, so all but A0 x is bounded and a stable start cannot be trained into divergence.
    With `integrator`, the last state only sums: no state's change depends on it.
    """
    (order, inputs), outputs = start.B.shape, len(start.C)
    sensed = np.eye(order) if integrator or order <= max(LARGEST_FULL_ORDER, outputs) else start.C
    felt = order - integrator
    if integrator:
        start = start._replace(A=np.column_stack([start.A[:, :felt], np.eye(order)[-1]]))
    step_size = np.broadcast_to(pace, order)

    def drive(u: Any, p: Any) -> Any:
        return u + p.input_net(u) if "input_net" in nets else u

    def update(x: Any, u: Any, p: Any) -> Any:
        trusted = np.clip(x, -p.reach, p.reach) if nets else x
        injected = p.K @ (p.sensed @ trusted if sensed is start.C else trusted)
        following = p.A0 @ x + injected + p.B @ drive(u, p) + p.a
        if "state_net" not in nets:
            return following
        return following + p.pace * p.state_net(x[:felt], u[: nets["state_net"].ninputs - felt])

    def output(x: Any, u: Any, p: Any) -> Any:
        y = p.C @ x + p.c + (p.D @ drive(u, p) if direct else 0)
        if "output_net" in nets:
            y = y + p.output_net(y)
        return y + p.readout_net(x, u[: inputs * direct]) if "readout_net" in nets else y

    parameters = {
        "A0": constant(start.A),
        "sensed": constant(sensed),
        "reach": constant(reach),
        "pace": constant(step_size),
        "K": Parameter(
            np.zeros(sensed.T.shape),
            trainable=np.arange(len(sensed)) < felt,
            scale=step_size[:, None],
        ),
        "B": Parameter(start.B, scale=step_size[:, None]),
        "a": Parameter(start.a, scale=step_size),
        "C": Parameter(start.C, scale=1),
        "D": Parameter(start.D * direct, trainable=direct, scale=1),
        "c": Parameter(start.c, scale=1),
    }
    return Discrete(
        update, output, states=order, inputs=inputs, parameters=parameters | dict(nets), dt=dt
    )


def linear_part(diagram: Diagram) -> Matrices:
    w = diagram.weights
    return Matrices(w["A0"] + w["K"] @ w["sensed"], w["B"], w["C"], w["D"], w["a"], w["c"])


def has_direct_term(diagram: Diagram) -> bool:
    return bool(diagram.weights.parameters["D"].trainable.any())


def has_integrator(diagram: Diagram) -> bool:
    """Of a black box. In a user's equations these names could mean anything."""
    parameters = diagram.weights.parameters
    return {"A0", "K", "pace"} <= set(parameters) and not parameters["K"].trainable.all()

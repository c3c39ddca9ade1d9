"""The innovations form, in which a plant that does not forget its errors can be predicted:

x(k+1) = f(x, u) + K (y - h(x, u))
"""

from typing import Any

import numpy as np

from nncontrol.analysis.local import local
from nncontrol.arrays import Array
from nncontrol.blocks.equations import parameters_of
from nncontrol.diagrams.diagram import Diagram
from nncontrol.diagrams.parameters import Parameter, unused_prefix

# The ratios of a load's variance to the sensor's for which Kalman gains are tried.
LOAD_VARIANCES = np.logspace(-4, 8, 7)


def observer(diagram: Diagram, gain: Array) -> Diagram:
    """Its inputs are u and then y, and its last weight is K."""
    name = unused_prefix("observer_gain", diagram.weights)

    def step(x: Any, both: Any, p: Any) -> tuple[Any, Any]:
        u, measured = np.split(both, [diagram.ninputs])
        following, y = diagram.step(x, u, p)
        return following + p[name] @ np.where(measured == measured, measured - y, 0), y

    return Diagram(
        "observer",
        step,
        inputs=diagram.ninputs + diagram.noutputs,
        states=diagram.nstates,
        parameters=parameters_of(diagram, "") | {name: Parameter(gain)},
    )


def kalman_gains(diagram: Diagram, x: Array, u: Array) -> list[Array]:
    """Stationary gains of the linearisation there, for loads at the input of several sizes."""
    from scipy.linalg import solve_discrete_are

    if not diagram.nstates:
        return []
    _, _, A, B, C, _ = (rows[0] for rows in local(diagram, x[None], u[None]))
    # A little noise on every state makes sure that the gain is stabilising.
    driven = B @ B.T + 1e-6 * (np.square(B).sum() or 1) * np.eye(len(A))
    sensor, gains = np.eye(len(C)), []
    for variance in LOAD_VARIANCES:
        try:
            P = solve_discrete_are(A.T, C.T, variance * driven, sensor)
            gains.append(np.linalg.solve(C @ P @ C.T + sensor, C @ P @ A.T).T)
        except (np.linalg.LinAlgError, ValueError):
            continue
    return gains

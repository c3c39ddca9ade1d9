"""The integrators of a linear controller, for its anti-windup and its bumpless start.

With x(k+1) = A x + B v and u = C x + D v, the columns of V span the modes at z = 1, and P projects
on them. Near z = 1 the controller is Ki / (z - 1) + Kp, with

    Ki = C P B,    Kp = D + C (I - A + P)^-1 (I - P) B.

Adding V pinv(C V) d to the state adds d to u for good, and stirs no other mode.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from nncontrol.arrays import Array
from nncontrol.diagrams.diagram import Diagram
from nncontrol.diagrams.linearity import step_matrix

# A pole this near to 1 is an integrator: rounding moves a pole among slow ones about that far.
AT_ONE = 1e-7


class Integrators(NamedTuple):
    """Each matrix takes (v, 1), so that a constant term counts as one more input.

    Attributes:
        settled: The state in which all other modes rest.
        proportional: Kp, which gives the u of that state.
        integral: Ki.
        shift: V pinv(C V).
    """

    settled: Array
    proportional: Array
    integral: Array
    shift: Array

    @classmethod
    def of(cls, diagram: Diagram, commands: Sequence[int]) -> Integrators | None:
        """None unless the diagram is linear, with no integrators in series."""
        n = diagram.nstates
        if not n or diagram.clocks or (matrix := step_matrix(diagram)) is None:
            return None
        (A, B), (C, D) = (np.hsplit(rows, [n]) for rows in (matrix[:n], matrix[n:][list(commands)]))
        others = n - np.sum(abs(np.linalg.eigvals(A) - 1) < AT_ONE)
        left, sizes, right = np.linalg.svd(np.eye(n) - A)
        if (sizes[others:] > AT_ONE).any():
            return None
        V, W = right[others:].T, left[:, others:]
        P = V @ np.linalg.pinv(W.T @ V) @ W.T
        settled = np.linalg.pinv(np.eye(n) - A + P) @ (B - P @ B)
        return cls(settled, D + C @ settled, C @ P @ B, V @ np.linalg.pinv(C @ V, AT_ONE))

    def at_rest(self, v: Any, u: Any) -> Any:
        """The state that gives u under constant inputs v, as far as the integrators can."""
        v = np.append(v, 1)
        return self.settled @ v + self.shift @ (u - self.proportional @ v)

    def tracking(self, feedback: Sequence[int]) -> Array:
        """L of back-calculation, x += L (applied - u), with the integral time as the tracking time.

        That time is Kp / Ki on the inputs that are `feedback`, and at least one sample.
        """
        Ki, Kp = (np.abs(K[:, feedback]).sum(axis=1) for K in (self.integral, self.proportional))
        return self.shift * np.divide(Ki, Kp, out=np.ones(len(Ki)), where=Kp > Ki)

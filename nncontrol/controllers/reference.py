"""The reference model: how the outputs should answer the set points."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from nncontrol.arrays import Array, check_size
from nncontrol.diagrams.systems import state_space
from nncontrol.records.channels import check_periods

SLOWEST = 100_000


class Reference(NamedTuple):
    """A stable discrete system, with a state that is zero whenever it has settled.

    The state is the model's own, less the one that the present set point leads to. So
    ym = gain r + C d, and a change of r moves d by -rest @ change.
    """

    A: Array
    C: Array
    rest: Array
    gain: Array

    @classmethod
    def of(cls, system: Any, outputs: int, dt: float) -> Reference:
        """Without a system, the outputs should be the set points themselves."""
        import control

        if system is None:
            return cls(
                np.zeros((0, 0)), np.zeros((outputs, 0)), np.zeros((0, outputs)), np.eye(outputs)
            )
        if not isinstance(system, control.StateSpace | control.TransferFunction):
            raise TypeError(f"reference_model must be a control.tf or control.ss, not {system!r}")
        check_periods(
            None if system.dt is True else system.dt, dt, ("the reference model", "the model")
        )
        matrices = state_space(system)
        if system.isctime(strict=True):
            matrices = state_space(control.ss(*matrices, 0, remove_useless_states=False).sample(dt))
        copies = np.eye(outputs if system.issiso() else 1)
        A, B, C, D = (np.kron(copies, matrix) for matrix in matrices)
        if D.shape != (outputs, outputs):
            raise ValueError(
                f"the reference model is {D.shape}; give a SISO one or {outputs} x {outputs}"
            )
        if (radius := np.abs(np.linalg.eigvals(A)).max(initial=0)) >= 1:
            hint = f", or give it dt={dt:g} if it was meant in z" * system.isctime(strict=True)
            raise ValueError(
                f"the reference model has a pole of size {radius:.3g} in z; make it stable{hint}"
            )
        cure = "make the reference model faster, or sample more slowly"
        check_size(1 / (1 - radius), "samples in a time constant", SLOWEST, cure)
        rest = np.linalg.solve(np.eye(len(A)) - A, B)
        if np.linalg.cond(gain := C @ rest + D) > 1e9:
            raise ValueError("the reference model has no steady-state gain; give it a gain of 1")
        return cls(A, C, rest, gain)

    def for_scaled(self, spread: Array) -> Reference:
        """The same, between settled and present outputs in units of `spread`, with a gain of 1."""
        rest = self.rest @ np.linalg.inv(self.gain) * spread
        size = np.abs(rest).max(initial=1e-300)
        return Reference(self.A, size * self.C / spread[:, None], rest / size, self.gain)

    def settling(self) -> int:
        """About how many samples it takes to settle."""
        left, power = self.rest, 0
        while np.abs(self.C @ left).max() > 0.02 or power < len(self.A):
            left, power = self.A @ left, power + 1
        return power

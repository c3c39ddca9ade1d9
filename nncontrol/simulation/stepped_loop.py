"""The loop in Python, for plants and controllers that cannot be compiled."""

from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike

from nncontrol.arrays import Array, numbers
from nncontrol.diagrams.diagram import Diagram
from nncontrol.diagrams.simulation import DIVERGED, free_run
from nncontrol.simulation.compiled_loop import Setting, Trace
from nncontrol.simulation.regulator import Regulator
from nncontrol.simulation.scenario import Upsets


class Rig(Protocol):
    def measure(self) -> ArrayLike: ...

    def apply(self, u: Array) -> None: ...


def is_rig(plant: Any) -> bool:
    return hasattr(plant, "measure") and hasattr(plant, "apply")


class DiagramRig:
    """A discrete diagram, one sample at a time."""

    def __init__(self, diagram: Diagram, x0: Array, held: Array, varied: dict[str, Array]) -> None:
        self.diagram, self.x, self.held, self.varied, self.sample = diagram, x0, held, varied, 0

    def measure(self) -> Array:
        if self.varied:
            self.diagram = self.diagram.with_weights(
                {k: rows[self.sample] for k, rows in self.varied.items()}
            )
        return free_run(self.diagram, self.held[None], self.x).y[0]

    def apply(self, u: Array) -> None:
        self.x = free_run(self.diagram, u[None], self.x).final[0]
        self.held, self.sample = u, self.sample + 1


class SystemRig:
    """A python-control `nlsys`, whose functions are called as a hand-written loop would call them."""

    def __init__(
        self, system: Any, dt: float, x0: Array, held: Array, varied: dict[str, Array]
    ) -> None:
        self.system, self.dt, self.varied = system, dt, varied
        self.x, self.held, self.sample = x0, held, 0

    def _parameters(self) -> dict[str, Any]:
        return {
            name: rows[self.sample].reshape(np.shape(self.system.params[name]))[()]
            for name, rows in self.varied.items()
        }

    def measure(self) -> Array:
        return self.system.output(self.sample * self.dt, self.x, self.held, self._parameters())

    def apply(self, u: Array) -> None:
        from scipy.integrate import solve_ivp

        now, extra = self.sample * self.dt, (u, self._parameters())
        if self.system.dt or not len(self.x):
            self.x = np.ravel(self.system.dynamics(now, self.x, *extra))
        else:
            span = now, now + self.dt
            solution = solve_ivp(
                self.system.dynamics, span, self.x, args=extra, rtol=1e-7, atol=1e-10
            )
            self.x = solution.y[:, -1] if solution.success else np.full(len(self.x), np.nan)
        self.held, self.sample = u, self.sample + 1


def run_stepped(rig: Rig, controller: Regulator, setting: Setting) -> Trace:
    """The run, up to and including the first sample at which the plant has blown up."""
    line, order = np.tile(setting.held, setting.dead_time), np.argsort(setting.places)
    simulated, applied, rows = rig if isinstance(rig, DiagramRig | SystemRig) else None, None, []
    for r, *signals in zip(setting.r, *setting.upsets, strict=True):
        now, y = Upsets(*signals), numbers(rig.measure(), "the plant's output").ravel()
        if y.size != len(r):
            raise ValueError(f"the plant has {y.size} outputs but the controller {len(r)}")
        y += now.output_load
        u = controller.step(
            r, setting.hardware.sense(y, now), applied, now.measured if now.measured.size else None
        )
        applied, drive, line = setting.hardware.actuate(u, line, now)
        v = np.concatenate([drive, now.measured])[order]
        rows.append((y, simulated.x if simulated else np.empty(0), v, controller.outputs.copy()))
        # From a rig, NaN is only a lost sample.
        if (np.abs(y) > DIVERGED).any() or (simulated and np.isnan(y).any()):
            break
        rig.apply(v.copy())
    return Trace(*map(np.array, zip(*rows, strict=True)))

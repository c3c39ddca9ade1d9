"""What comes with every benchmark plant."""

from dataclasses import dataclass
from typing import Any

import numpy as np

import nncontrol as nc
from nncontrol.arrays import generator


@dataclass(frozen=True)
class Plant:
    """A plant's equations, and how it is customarily run.

    Attributes:
        diagram: The equations, starting at rest, with the physical constants as parameters.
        dt: The sample time.
        limits: The actuator's range.
        hold: The shortest and longest time that an experiment holds an input, in samples.
        set_points: The working range of the output.
        poles: Those of a reasonable reference model.
        excitation: The range of an experiment's input, if the whole of the limits would take the
            plant away from where it works.
    """

    diagram: nc.Diagram
    source: str
    units: str
    dt: float
    limits: tuple[float, float]
    hold: tuple[int, int]
    set_points: tuple[float, float] = (-1, 1)
    poles: tuple[float, ...] = (0.6,)
    excitation: tuple[float, float] | None = None

    @property
    def reference_model(self) -> Any:
        """A python-control system with these poles, unit gain and a delay of one sample."""
        import control

        denominator = np.poly(self.poles)
        return control.tf([denominator.sum(), *[0] * (len(self.poles) - 1)], denominator, self.dt)

    def experiment(self, samples: int = 4000, noise: float = 0.0, seed: int = 0) -> nc.Record:
        """The response to random steps. `noise` is relative to its spread."""
        random = generator(seed)
        seeds = random.integers(1 << 30, size=self.diagram.ninputs)
        span = self.excitation or self.limits
        u = np.array([nc.random_steps(samples, span, hold=self.hold, seed=s) for s in seeds])
        y = self.diagram.simulate(nc.Record(u, dt=self.dt)).outputs
        y = y + noise * y.std(axis=1, keepdims=True) * random.normal(size=y.shape)
        names = self.diagram.inputs or None, self.diagram.outputs or None
        return nc.Record(u, y, self.dt, inputs=names[0], outputs=names[1])

"""Why a network may not learn: units that are pegged, and gradients that fade."""

from typing import Any, NamedTuple

import numpy as np

from nncontrol import display
from nncontrol.analysis.local import local
from nncontrol.arrays import Array, count
from nncontrol.backends.native.loop import Loop, compiled
from nncontrol.diagrams.batch import Batch
from nncontrol.diagrams.diagram import Diagram
from nncontrol.diagrams.prediction import check_one
from nncontrol.diagrams.sampling import sampled_for
from nncontrol.diagrams.simulation import check_bounded, free_run
from nncontrol.diagrams.structure import Structure
from nncontrol.diagrams.systems import Block, as_diagram
from nncontrol.graph.symbols import ordered
from nncontrol.records.record import Record

PEGGED, ORIGINS = 0.95, 50


class UnitSaturation(NamedTuple):
    """For each tanh or logistic unit, the share of the samples at which it is pegged."""

    units: Array

    @property
    def overall(self) -> float:
        return float(self.units.mean())

    def __repr__(self) -> str:
        return f"Saturated {self.overall:.0%} of the time, the worst unit {self.units.max():.0%}"

    def plot(self) -> Any:
        """Draw a bar for each unit, and return the figure."""
        figure, (axes,) = display.figure(height=3)
        axes.bar(range(len(self.units)), self.units)
        axes.set(xlabel="unit", ylabel="share of samples saturated", ylim=(0, 1))
        return figure


class GradientDecay(NamedTuple):
    """The RMS size of d y(k) / d x(k - lag), for lags from 0."""

    sizes: Array

    @property
    def reach(self) -> int:
        """The lags after which it stays below 1% of its largest: a depth for `TruncatedBPTT`."""
        return int(np.flatnonzero(self.sizes >= 0.01 * self.sizes.max())[-1]) + 1

    def __repr__(self) -> str:
        if self.reach == len(self.sizes):
            return f"The gradient has not faded to 1% within {self.reach} samples"
        return f"The gradient fades to 1% in {self.reach} samples"

    def plot(self) -> Any:
        """Draw the size against the lag, and return the figure."""
        figure, (axes,) = display.figure(height=3)
        axes.semilogy(np.where(self.sizes > 0, self.sizes, np.nan))
        axes.set(xlabel="lag, samples", ylabel="size of the gradient")
        return figure


def _run(diagram: Diagram, record: Record) -> tuple[Diagram, Array, Array]:
    check_one(record)
    batch = Batch.of(diagram, record, needs_outputs=False)
    discrete = sampled_for(diagram, batch)
    run = free_run(discrete, batch.u, diagram.x0, with_states=True)
    check_bounded(diagram.name, run.y)
    return discrete, run.x, batch.u


@compiled
def _pegged(structure: Structure) -> Loop:
    step = structure.step()
    units = [abs(x) > PEGGED for x in ordered([step.y, step.following]) if x.op == "tanh"]
    return Loop(
        fixed={"weights": step.stored}, read={"x": step.x, "u": step.u}, summed={"pegged": units}
    )


def unit_saturation(diagram: Block, record: Record) -> UnitSaturation:
    """How often each unit is beyond 95% of its range, in a free run on the record."""
    diagram = as_diagram(diagram)
    _, x, u = _run(diagram, record)
    run = _pegged(diagram.structure)([0, len(u)], weights=diagram.weights.stored, x=x, u=u)
    counts = run["pegged"][0]
    if not counts.size:
        raise ValueError(f"{diagram.name!r} has no tanh or logistic units to saturate")
    return UnitSaturation(counts / len(u))


def gradient_decay(diagram: Block, record: Record, lags: int = 100) -> GradientDecay:
    """How strongly the output depends on the state some samples earlier, along a free run."""
    discrete, x, u = _run(as_diagram(diagram), record)
    lags = min(count(lags, "lags"), len(u))
    ends = np.unique(np.linspace(lags - 1, len(u) - 1, ORIGINS).astype(int))
    rows, sizes = local(discrete, x[ends], u[ends]).C, []
    for lag in range(lags):
        rows = rows @ local(discrete, x[ends - lag], u[ends - lag]).A if lag else rows
        sizes.append(np.sqrt(np.sum(rows**2) / len(ends)))
    return GradientDecay(np.array(sizes))

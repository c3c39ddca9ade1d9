"""The continuous adjoint (Pearlmutter)."""

from dataclasses import dataclass
from typing import Any

from nncontrol.arrays import Array, count
from nncontrol.backends.native.loop import Loop, compiled
from nncontrol.diagrams.batch import Batch
from nncontrol.diagrams.diagram import Diagram
from nncontrol.diagrams.sampling import before_sampling, runge_kutta
from nncontrol.diagrams.simulation import free_run
from nncontrol.diagrams.structure import Structure
from nncontrol.engines.engine import Engine, Gradient, Sweep
from nncontrol.engines.losses import Cost, Loss
from nncontrol.graph.dual import dual
from nncontrol.graph.symbols import substitute, symbol


@dataclass(frozen=True)
class ContinuousAdjoint(Engine):
    """Integrates dz/dt = -A' z backward, with a jump of C' e at each sample. The gradient is the
    integral of B' z.

    It differentiates the equations and then discretises, where BPTT does the reverse, so the two
    differ by the error of RK4 with `substeps` steps a sample. The states are stored, because
    integrating them backward is unstable. It is for continuous diagrams, and gives no Jacobians.
    """

    substeps: int = 4
    exact = suits_jacobians = False

    def prepared(self, diagram: Diagram, batch: Batch) -> Diagram:
        if not (continuous := before_sampling(diagram)).is_continuous:
            raise ValueError(
                f"the continuous adjoint needs a continuous diagram; use BPTT on {diagram.name!r}"
            )
        return continuous.discretize(batch.dt, 2 * count(self.substeps, "substeps"))

    def gradient(self, diagram: Diagram, batch: Batch, states: Array, cost: Cost) -> Gradient:
        continuous, first = before_sampling(diagram), batch.spans[0, 0]
        run = _loop(continuous.structure, cost.loss, self.substeps)(
            batch.spans - first,
            weights=continuous.weights.stored,
            emphasis=cost.weights,
            h=batch.dt / self.substeps,
            x=free_run(diagram, batch.u, states, batch.spans, with_states=True).x,
            u=batch.u[first:],
            target=batch.y[first:],
            z=0,
        )
        return Gradient(
            run["loss"].sum(), run["by_weights"][0, continuous.structure.picks], run["z"]
        )

    def stored(self, diagram: Diagram, samples: int, cost: Cost) -> float:
        return samples * diagram.nstates

    def sweep(self, diagram: Diagram, u: Array, target: Array, x0: Array, cost: Cost) -> Sweep:
        raise ValueError(
            "the continuous adjoint gives whole gradients only; use LBFGS, or Adam in batch"
        )


@compiled
def _loop(structure: Structure, loss: Loss, substeps: int) -> Loop:
    step, h = structure.step(), symbol()
    z_end, target, emphasis = symbol(step.x.size), symbol(step.y.size), symbol(step.y.size)
    slopes = dual([step.following], [z_end], [step.x, *step.trained])
    path = [step.x]
    for _ in range(2 * substeps):
        path.append(
            runge_kutta(lambda x: structure.graph(x, step.u, *step.weights)[0], path[-1], h / 2)
        )

    # RK4 backward, where each step meets the state at its end, its middle and its start.
    total: list[Any] = [z_end, *[0] * len(step.trained)]
    for end in range(2 * substeps, 0, -2):
        z, rate = total[0], 0 * z_end
        for back, lead, share in (
            (0, 0, 1 / 6),
            (1, 1 / 2, 1 / 3),
            (1, 1 / 2, 1 / 3),
            (2, 1, 1 / 6),
        ):
            rates = substitute(slopes, {step.x: path[end - back], z_end: z + lead * h * rate})
            total, rate = (
                [so_far + share * h * now for so_far, now in zip(total, rates, strict=True)],
                rates[0],
            )
    jumps = dual([step.y], [loss.slope(step.y, target, emphasis)], [step.x, *step.trained])
    earlier, *by_weights = (so_far + jump for so_far, jump in zip(total, jumps, strict=True))
    return Loop(
        fixed={"weights": step.stored, "emphasis": emphasis, "h": h},
        read={"x": step.x, "u": step.u, "target": target},
        carried={"z": (z_end, earlier)},
        summed={"loss": loss.total(step.y, target, emphasis), "by_weights": by_weights},
        backward=True,
    )

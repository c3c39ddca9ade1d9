"""Difference equations: NARX, and Narendra and Parthasarathy's models I to IV."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from nncontrol.arrays import count, generator
from nncontrol.blocks.delays import TapLine
from nncontrol.blocks.mlp import MLP, Seed
from nncontrol.diagrams.connections import Sum, connect
from nncontrol.diagrams.diagram import Diagram
from nncontrol.diagrams.forcing import forcing_inputs, teacher_forced
from nncontrol.identification.linear import LinearStart
from nncontrol.identification.structures.structure import (
    USUAL,
    WEAK,
    Candidate,
    Hidden,
    ModelStructure,
)
from nncontrol.identification.trial import ITERATIONS_PER_STAGE, Trial
from nncontrol.records.channels import bus

MOST_LAGS = 500


@dataclass(frozen=True)
class NARX(ModelStructure):
    """y(k) from Y = y(k-1), ..., y(k-output_lags) and U = u(k-1), ..., u(k-input_lags).

    `model` says which part is a network, in Narendra and Parthasarathy's numbering:

        1: a'Y + g(U)      2: f(Y) + b'U      3: f(Y) + g(U)      4: f(Y, U)

    `identify` trains it series-parallel, on measured outputs, and then in parallel, on its own.
    """

    output_lags: int | None = None
    input_lags: int | None = None
    hidden: Hidden = 10
    model: int = 4

    def __post_init__(self) -> None:
        if self.model not in (1, 2, 3, 4):
            raise ValueError(f"model must be 1, 2, 3 or 4, not {self.model!r}")
        for name in ("output_lags", "input_lags"):
            if (lags := getattr(self, name)) is not None:
                count(lags, name, most=MOST_LAGS)

    def build(
        self, inputs: int = 1, outputs: int = 1, *, seed: Seed = 0, first: int = 1
    ) -> Diagram:
        """The untrained diagram, whose input taps begin at u(k - first).

        `simulate` runs it in parallel and `nc.series_parallel` on measured outputs. Likewise
        `nc.train` trains it in parallel, or series-parallel with `teacher_forcing=1`.
        """
        ny, nu = count(self.output_lags, "output_lags"), count(self.input_lags, "input_lags")
        widths, random = {"Y": ny * outputs, "U": nu * inputs}, generator(seed)
        blocks: list[Diagram] = [
            TapLine(ny, outputs, first=1, name="output_taps").named(inputs="y", outputs="Y")
        ]
        if inputs:
            blocks.append(
                TapLine(nu, inputs, first=first, name="input_taps").named(inputs="u", outputs="U")
            )
        if self.model == 4 or not inputs:
            blocks.append(MLP(widths, {"y": outputs}, self.hidden, seed=random, name="f_net"))
        else:
            for taps, term, is_linear in (("Y", "f", self.model == 1), ("U", "g", self.model == 2)):
                hidden, name = ([], "linear") if is_linear else (self.hidden, f"{term}_net")
                sizes = {taps: widths[taps]}, {term: outputs}
                net = MLP(
                    *sizes, hidden, bias=not is_linear, output_gain=0.5, seed=random, name=name
                )
                blocks.append(net.replace(weights=net.weights.with_decay(0)) if is_linear else net)
            blocks.append(Sum(["f", "g"], "y", outputs))
        wired = connect(blocks, inputs=bus("u", inputs), outputs="y", name="narx")
        return wired.replace(inputs=(), outputs=())

    def candidates(self, start: LinearStart) -> list[Candidate]:
        lags = -(-start.order // start.best.diagram.noutputs)
        sized = dict.fromkeys(
            replace(
                self,
                output_lags=self.output_lags or n,
                input_lags=self.input_lags or n + start.direct,
            )
            for n in (lags, lags + 1, lags + 2)
        )
        return [
            Candidate(
                f"model {s.model}, lags {s.output_lags} and {s.input_lags}, decay x{decay:g}",
                partial(s._draw, start, decay),
            )
            for decay in (WEAK, USUAL)
            for s in sized
        ]

    def _draw(self, start: LinearStart, decay: float, random: np.random.Generator) -> Trial:
        batch, linear = start.best.batch, start.best.diagram
        diagram = self.build(
            linear.ninputs, linear.noutputs, seed=random, first=int(not start.direct)
        )
        states = np.zeros((len(batch.spans), diagram.nstates))
        forced = batch._replace(u=forcing_inputs(batch.u, batch.y, 1))
        fit = Trial(teacher_forced(diagram), states, forced, decay=decay).improved(
            2 * ITERATIONS_PER_STAGE
        )
        diagram = diagram.with_parameters(fit.diagram.parameters)
        return start.judged(Trial(diagram, fit.states, batch, decay=decay))

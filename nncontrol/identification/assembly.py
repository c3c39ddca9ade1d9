"""Turns finished trials into a model in the user's units."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from nncontrol.arrays import Array
from nncontrol.blocks.equations import Static
from nncontrol.diagrams.connections import series
from nncontrol.diagrams.diagram import Diagram
from nncontrol.diagrams.sampling import before_sampling
from nncontrol.diagrams.simulation import free_run
from nncontrol.identification.data import Timing, held_out_length
from nncontrol.identification.linear import LinearStart
from nncontrol.identification.model import Experience, Model
from nncontrol.identification.scaling import Scaling, is_constant
from nncontrol.identification.screening import Prepared
from nncontrol.identification.state_space import has_integrator
from nncontrol.identification.trial import Trial
from nncontrol.identification.uncertainty import white_noise


@dataclass(frozen=True)
class Assembler:
    data: Prepared
    start: LinearStart
    timing: Timing
    black_box: bool = True

    def unscaled(self) -> Assembler:
        """For diagrams that work on the record as it is."""
        same = Scaling.none(self.data.ports.ninputs), Scaling.none(self.data.ports.noutputs)
        return replace(self, data=self.data._replace(scalings=same), black_box=False)

    def model(self, trials: Sequence[Trial], errors: Array, baseline: Model | None = None) -> Model:
        """`errors` are held-out errors, relative to the outputs' spread."""
        members = [t.diagram.with_initial_state(t.states[0]) for t in trials]
        spread, shooting = np.nanstd(self.data.raw.y, axis=0), self.start.shooting
        sizes = np.column_stack(
            [
                np.percentile(np.abs(e[np.isfinite(e)]) if np.isfinite(e).any() else 1, range(101))
                for e in errors.T
            ]
        )
        # Without spans, the errors are those across the held-out gaps.
        integrates = self.black_box and has_integrator(members[0])
        drift_span = held_out_length(self.data.raw) if integrates else None
        experience = Experience(
            np.array([self.data.raw.u.min(axis=0), self.data.raw.u.max(axis=0)]),
            np.array([np.nanmin(self.data.raw.y, axis=0), np.nanmax(self.data.raw.y, axis=0)]),
            spread * sizes,
            spread * white_noise(trials[0].errors),
            shooting.span if shooting.unstable else None,
            shooting.span if shooting.integrating else drift_span,
        )
        inputs, outputs = self.data.scalings
        if self.black_box:
            # Nothing is known of an input that never moved, so it is scaled away.
            inputs = inputs._replace(
                spread=np.where(is_constant(self.data.raw.u), 1e300, inputs.spread)
            )
        names = self.data.ports.inputs, self.data.ports.outputs
        held = _holding_input(members[0], trials[0].batch.u)
        return Model(
            members,
            (inputs, outputs),
            self.timing.delays,
            self.data.raw.dt,
            names,
            experience,
            baseline,
            held,
            standardised=self.black_box,
            lags=self.timing.lags,
        )

    def in_record_units(self, member: Diagram) -> Diagram:
        core = before_sampling(member).named("core")
        if not self.black_box:
            return core.named(member.name)
        scale = Static(self.data.scalings[0].inward, core.ninputs, name="scale")
        unscale = Static(self.data.scalings[1].outward, core.noutputs, name="unscale")
        names: dict[str, Any] = {
            "inputs": self.data.ports.inputs or None,
            "outputs": self.data.ports.outputs or None,
        }
        prior = member.prior and member.prior._replace(
            noise=member.prior.noise * self.data.scalings[1].spread ** 2, for_prediction=None
        )
        return series(scale, core, unscale).named("model", **names).replace(prior=prior)


def _holding_input(member: Diagram, u: Array) -> Array:
    """The logged input under which the initial state moves least. It fills the delay line."""
    tried = u[:: max(1, len(u) // 500)]
    moves = (
        free_run(member, tried, member.x0, np.arange(len(tried))[:, None] + [0, 1]).final
        - member.x0
    )
    return tried[np.argmin(np.nan_to_num(np.abs(moves).sum(axis=1), nan=np.inf))]

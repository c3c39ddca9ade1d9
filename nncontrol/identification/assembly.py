"""Turns finished fits into a model in the user's units."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from nncontrol.analysis.local import local
from nncontrol.arrays import Array, Indices
from nncontrol.blocks.equations import Static
from nncontrol.diagrams.connections import series
from nncontrol.diagrams.diagram import Diagram
from nncontrol.diagrams.sampling import before_sampling
from nncontrol.diagrams.simulation import free_run
from nncontrol.identification.criterion import CRITERIA, Criterion
from nncontrol.identification.data import FOLDS, held_out_length, longest
from nncontrol.identification.linear import GROWTH
from nncontrol.identification.prediction_error import Given, with_disturbance
from nncontrol.identification.process.fit import ProcessFit
from nncontrol.identification.residuals import white_noise
from nncontrol.identification.screening import Prepared
from nncontrol.identification.state_prior import prior_of
from nncontrol.identification.state_space import has_integrator
from nncontrol.identification.trial import Trial
from nncontrol.models.core import Core
from nncontrol.models.dead_time import Taps
from nncontrol.models.disturbance import Disturbance
from nncontrol.models.domain import Domain, excerpts_of
from nncontrol.models.ensemble import trimmed_mean
from nncontrol.models.model import Model
from nncontrol.models.scaling import Scaling, is_constant

# A covariance of more parameters is kept along this many random directions, which give a band's
# width to within 12%.
MOST_DIRECTIONS = 32
# In time constants, after which a millionth of a transient is left. It is no more than this many
# times the record's length.
SETTLING, MOST_RECORDS = 14, 7
# The shortest span of an unstable plant, which leaves it predictions of a few samples.
SHORTEST_SPAN = 12


@dataclass(frozen=True)
class Assembler:
    data: Prepared
    standardised: bool = True

    def unscaled(self) -> Assembler:
        """For diagrams that work on the record as it is."""
        same = Scaling.none(self.data.ports.ninputs), Scaling.none(self.data.ports.noutputs)
        return Assembler(self.data._replace(scalings=same), False)

    def of_process(self, fit: ProcessFit) -> Model:
        rounded, batch = fit.rounded, fit.batch
        alternatives = fit.alternatives()
        (diagram, taps, *_), errors = rounded.core(), rounded.errors
        late = np.vstack([taps.read(u) for u, _ in batch.records()])
        run = free_run(diagram, late, diagram.x0, batch.spans, True)
        disturbance = fit.disturbance
        member = diagram.replace(prior=prior_of(run.x, run.y, disturbance.sizes**2))
        model = self._model([member], taps, rounded.delays, errors, disturbance, fit.first_inputs)
        return self._described(model, alternatives, CRITERIA[not fit.predicts])

    def of_trials(
        self,
        trials: Sequence[Trial],
        taps: Taps,
        delays: Indices,
        criterion: Criterion,
        held_out: Array | None = None,
        rivals: Sequence[Core] = (),
    ) -> Model:
        """`held_out` are free-run errors that no fit has seen, relative to the outputs' spread."""
        first = trials[0]
        members = [t.diagram.with_initial_state(t.states_along()[criterion.rest]) for t in trials]
        span = self._unstable_span(first)
        runs = [
            t.y if span else free_run(t.diagram, t.batch.u, t.states, t.batch.spans).y
            for t in trials
        ]
        errors = np.nan_to_num(trimmed_mean(runs), nan=np.inf) - first.batch.y
        disturbance = None
        if first.predictor and not first.observes:
            disturbance = first.posterior.estimate.disturbance
            members = [
                x.replace(prior=x.prior and x.prior._replace(for_prediction=None)) for x in members
            ]
        elif not (span or criterion.span):
            # An integrator's own state takes up drift, and a second one would extrapolate its noise.
            disturbance = _disturbance_of(errors, first.batch.spans)
        integrates = self.standardised and has_integrator(members[0])
        # Without spans, the errors are those across the held-out gaps.
        drift_span = criterion.span or (held_out_length(self.data.raw) if integrates else None)
        held = np.zeros(len(delays))
        held[taps.sources] = _holding_input(members[0], first.batch.u)
        sized = errors if held_out is None else held_out * first.spread
        model = self._model(members, taps, delays, sized, disturbance, held)
        noise = white_noise(errors) * self.data.scalings[1].spread
        domain = model.domain._replace(span=span, drift_span=drift_span, noise=noise)
        # In an ensemble the spread stands for the errors of form, which leaves those of the noise.
        typical = first.predicting(first.estimate.ratios) if len(trials) > FOLDS else first
        alternative = Core(members[0], taps, typical.deviations())
        return self._described(
            model.replace(domain=domain), [alternative, *rivals], CRITERIA[not first.predictor]
        )

    def _unstable_span(self, trial: Trial) -> int | None:
        """The samples in which an error grows e^3 times, if it does so within half the record."""
        if not trial.observes:
            return None
        rows = np.linspace(0, len(trial.batch.u) - 1, 9).astype(int)
        slopes = local(trial.diagram, trial.states_along()[rows], trial.batch.u[rows]).A
        growth = np.log(max(np.median(np.abs(np.linalg.eigvals(slopes)).max(axis=1)), 1))
        return (
            max(int(3 / growth), SHORTEST_SPAN) if growth * longest(trial.batch) > GROWTH else None
        )

    def _model(
        self,
        members: Sequence[Diagram],
        taps: Taps,
        delays: Indices,
        errors: Array,
        disturbance: Disturbance | None,
        held: Array,
    ) -> Model:
        """`errors` are in the members' units."""
        raw, (inputs, outputs) = self.data.raw, self.data.scalings
        known = (np.abs(e[np.isfinite(e)]) for e in errors.T)
        sizes = np.column_stack([np.percentile(e if len(e) else 1, range(101)) for e in known])
        domain = Domain(
            np.array([raw.u.min(axis=0), raw.u.max(axis=0)]),
            np.array([np.nanmin(raw.y, axis=0), np.nanmax(raw.y, axis=0)]),
            outputs.spread * sizes,
            outputs.spread * white_noise(errors),
            span=None,
            samples=longest(raw),
            excerpts=excerpts_of(raw.u, raw.y),
        )
        if self.standardised:
            # Nothing is known of an input that never moved, so it is scaled away.
            inputs = inputs._replace(spread=np.where(is_constant(raw.u), 1e300, inputs.spread))
        names = self.data.ports.inputs, self.data.ports.outputs
        options: dict[str, Any] = {"taps": taps, "disturbance": disturbance, "held_input": held}
        return Model(members, (inputs, outputs), delays, raw.dt, names, domain, **options)

    def _described(self, model: Model, alternatives: Sequence[Core], criterion: str) -> Model:
        raw, settling = self.data.raw, 0
        if not model.domain.span:
            usual = model.taps.read(model.scalings[0].inward(raw.u.mean(axis=0, keepdims=True)))
            settling = _settling_of(model.members[0], usual, longest(raw))
        return model.replace(
            alternatives=tuple(map(_compressed, alternatives)),
            criterion=criterion,
            settling=settling,
            standardised=self.standardised,
        )

    def in_record_units(self, model: Model) -> Diagram:
        """The most typical member, without the dead time that all of an input's paths share."""
        member, taps = model.members[0], model.taps
        core = before_sampling(member).named("core")
        if not self.standardised:
            return core.named(member.name)
        blocks = [Static(self.data.scalings[0].inward, model.ninputs, name="scale"), core]
        blocks.append(Static(self.data.scalings[1].outward, core.noutputs, name="unscale"))
        names: dict[str, Any] = {"inputs": model.inputs or None, "outputs": model.outputs or None}
        if not taps.are_inputs(model.ninputs):
            own = taps._replace(lags=taps.lags - (model.delays - 1)[taps.sources])
            blocks.insert(1, own.block(np.zeros(model.ninputs)))
            return series(*blocks).named("model", **names)
        prior = member.prior and member.prior._replace(
            noise=member.prior.noise * self.data.scalings[1].spread ** 2, for_prediction=None
        )
        return series(*blocks).named("model", **names).replace(prior=prior)


def _settling_of(diagram: Diagram, u: Array, samples: int) -> int:
    """From the slowest pole that is no integrator."""
    x = diagram.prior.starts[:1] if diagram.prior else diagram.x0[None]
    radii = np.abs(np.linalg.eigvals(np.nan_to_num(local(diagram, x, u).A[0])))
    slowest = radii[radii < 1 - 1e-9].max(initial=0.5)
    return int(min(SETTLING / (1 - slowest) + diagram.nstates, MOST_RECORDS * samples))


def _disturbance_of(errors: Array, spans: Indices) -> Disturbance:
    return with_disturbance(Given(errors.clip(-1e30, 1e30), spans)).disturbance


def _compressed(core: Core) -> Core:
    if core.deviations is None or len(core.deviations) <= MOST_DIRECTIONS:
        return core
    signs = np.random.default_rng(0).choice([-1, 1], (MOST_DIRECTIONS, len(core.deviations)))
    return core._replace(deviations=signs @ core.deviations / np.sqrt(MOST_DIRECTIONS))


def _holding_input(member: Diagram, u: Array) -> Array:
    """The logged input under which the initial state moves least. It fills the delay line."""
    tried = u[:: max(1, len(u) // 500)]
    moves = (
        free_run(member, tried, member.x0, np.arange(len(tried))[:, None] + [0, 1]).final
        - member.x0
    )
    return tried[np.argmin(np.nan_to_num(np.abs(moves).sum(axis=1), nan=np.inf))]

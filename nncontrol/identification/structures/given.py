"""The user's own diagram as a structure: a grey box, or a network that is already built."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from nncontrol.arrays import Indices
from nncontrol.blocks.equations import parameters_of, run_inside
from nncontrol.diagrams.diagram import Diagram
from nncontrol.diagrams.parameters import unused_prefix
from nncontrol.diagrams.sampling import before_sampling, sampled_for
from nncontrol.diagrams.simulation import check_bounded, free_run
from nncontrol.graph.dependence import dependence
from nncontrol.identification.data import Timing, cut
from nncontrol.identification.linear import LinearStart
from nncontrol.identification.structures.automatic import Automatic
from nncontrol.identification.structures.structure import (
    USUAL,
    WEAK,
    Candidate,
    Hidden,
    ModelStructure,
    silent_net,
)
from nncontrol.identification.trial import ITERATIONS_PER_STAGE, Trial
from nncontrol.models.scaling import Scaling
from nncontrol.records.record import Record

# The starts of a grey box: the user's values, and others a factor of about e^0.5 from them.
RESTARTS = 6
# Its first fit is by multiple shooting, in this many spans of at least this many samples.
SPANS, SHORTEST_SPAN = 12, 100
# Standard errors take a prior this many times a parameter's size, so that they are the record's alone.
VAGUE = 1e4


@dataclass(frozen=True)
class GreyBox(ModelStructure):
    """The user's equations, in the record's units, with a network for what they leave out.

    The physical parameters are fitted first, from several starts within their bounds. The network
    is added to the state equation, and kept if it lowers the held-out error.

    Args:
        diagram: Any diagram, usually `nc.Continuous` or `nc.Discrete` with `Parameter`s.
        hidden: The widths of the network's hidden layers, or None for no network.
    """

    diagram: Diagram
    hidden: Hidden | None = 4
    black_box = False

    def __post_init__(self) -> None:
        if not isinstance(self.diagram, Diagram) or not len(self.diagram.parameters):
            raise TypeError(
                "a grey box needs a diagram with trainable parameters; see nc.Continuous"
            )
        if self.diagram.clocks:
            raise ValueError(
                "identify cuts records into stretches, so the equations must not read t; make "
                "the time an input, or fit them with nc.train"
            )

    def ports(self, record: Record) -> Diagram:
        own = self.diagram
        borrowed = (own.ninputs, own.noutputs) == (len(record.u), len(record.y))
        return (
            own.named(
                inputs=own.inputs or record.inputs or None,
                outputs=own.outputs or record.outputs or None,
            )
            if borrowed
            else own
        )

    def timing(self, delays: Indices, given: bool) -> Timing:
        """A delay line makes up whatever a given delay exceeds the diagram's own by."""
        own = _own_delays(self.diagram)
        # A delay of 1 stands for any sampled plant without dead time.
        least = np.minimum(own, 1)
        if not given:
            return Timing(least, 0 * own)
        if ((delays < own) & (delays != least)).any():
            raise ValueError(
                f"delay is {delays.tolist()}, but the inputs of {self.diagram.name!r} take "
                f"{own.tolist()} samples to reach its output; give at least that, or change the diagram"
            )
        return Timing(delays, np.maximum(delays - own, 0))

    def candidates(self, start: LinearStart) -> list[Candidate]:
        batch, random = start.best.batch, np.random.default_rng(0)
        given = sampled_for(self.diagram.with_initial_state(self.diagram.x0), batch)
        starts = [given, *(_perturbed(given, random) for _ in range(RESTARTS - 1))]
        physical = min((_first_fit(diagram, start) for diagram in starts), key=lambda t: t.error)
        check_bounded(given.name, physical.y)
        # The fitted parameters may need finer steps than the first guess did.
        diagram = sampled_for(before_sampling(physical.diagram), batch, physical.states)
        physical = replace(physical, diagram=diagram, settled=False)
        candidates = [Candidate("the equations alone", lambda random: physical)]
        if self.hidden is not None and diagram.nstates:
            label = f"the equations and a net {np.ravel(self.hidden).tolist()}, decay x"
            candidates += [
                Candidate(f"{label}{s:.2g}", partial(_corrected, physical, self.hidden, s))
                for s in (USUAL, 1 / WEAK)
            ]
        return candidates

    def estimates(self, trial: Trial) -> tuple[dict[str, tuple[float, float]], list[str]]:
        weights, estimates, doubts = trial.diagram.weights, {}, []
        columns = (
            trial.diagram.parameters,
            np.linalg.norm(trial.deviations(VAGUE), axis=0),
            weights.decay,
            weights.scale,
            weights.lower,
            weights.upper,
        )
        for name, value, error, decay, scale, *bounds in zip(
            weights.labels(), *columns, strict=False
        ):
            if decay:
                continue
            estimates[name] = float(value), float(error)
            if value in bounds:
                doubts.append(
                    f"{name} ended on its bound, {value:g}; widen that, or mend the equations"
                )
            elif error > max(abs(value), scale):
                doubts.append(f"the record does not fix {name}; others may stand in for it")
        if self.hidden is not None and not self.diagram.nstates:
            doubts.append(
                "no network was tried, since the equations have no state for it to act on"
            )
        if len(weights.free) > len(self.diagram.weights.free):
            doubts.append("the network shares the work, so for physical values use hidden=None")
        return estimates, doubts


@dataclass(frozen=True)
class GivenNetwork(ModelStructure):
    """A ready-made black box, such as a recurrent net, trained on standardised signals."""

    diagram: Diagram
    ports, timing = GreyBox.ports, GreyBox.timing

    def delays(self, inputs: int) -> Indices:
        return np.zeros(inputs, np.int64)

    def candidates(self, start: LinearStart) -> list[Candidate]:
        batch = start.best.batch
        # The search's weight decay covers all of it, memories and time constants too.
        given = self.diagram.replace(
            weights=self.diagram.weights.with_decay(1), continuous_form=None
        )
        net = sampled_for(given.with_initial_state(given.x0), batch)
        trial = start.judged(Trial(net, np.tile(net.x0, (len(batch.spans), 1)), batch))

        def draw(decay: float, random: np.random.Generator) -> Trial:
            return replace(trial, decay=decay)

        label = f"{self.diagram.name}, decay x"
        return [Candidate(f"{label}{s:g}", partial(draw, s)) for s in (USUAL, WEAK, WEAK**2)]


def as_structure(structure: Any) -> ModelStructure:
    if structure is None:
        return Automatic()
    if isinstance(structure, Diagram):
        return GivenNetwork(structure) if structure.black_box else GreyBox(structure, None)
    if not isinstance(structure, ModelStructure):
        raise TypeError(
            f"structure must be a diagram or one such as nc.NeuralStateSpace(), not {structure!r}"
        )
    return structure


def _own_delays(diagram: Diagram) -> Indices:
    """The samples that each input takes to reach an output, or 1 if it never does."""
    x, u, *_, following, y = diagram.structure.step(diagram.weights.values())
    delays = np.where(dependence(y, u).any(axis=0), 0, -1)
    # Within one sample, a continuous input passes through any number of states.
    if not diagram.is_continuous:
        transition, driven = dependence(following, x), dependence(following, u)
        visible = dependence(y, x).any(axis=0)
        for samples in range(1, diagram.nstates + 1):
            if (delays >= 0).all():
                break
            delays[(delays < 0) & (visible @ driven)] = samples
            visible = visible @ transition
    return np.where(delays < 0, 1, delays)


def _perturbed(diagram: Diagram, random: np.random.Generator) -> Diagram:
    values = diagram.parameters * np.exp(0.5 * random.normal(size=len(diagram.parameters)))
    return diagram.with_parameters(np.clip(values, diagram.weights.lower, diagram.weights.upper))


def _first_fit(diagram: Diagram, start: LinearStart) -> Trial:
    """Multiple shooting: short spans, whose errors stay tame, and then whole records."""
    batch = start.best.batch
    with np.errstate(all="ignore"):
        x = np.vstack([diagram.filtered(u, y).x for u, y in batch.records()])
        x = np.where(np.isfinite(x), x, free_run(diagram, batch.u, diagram.x0, batch.spans, True).x)
    short = cut(batch, max(SHORTEST_SPAN, batch.samples // SPANS))
    trial = Trial(diagram, np.nan_to_num(x[short.spans[:, 0]]), short).improved(
        ITERATIONS_PER_STAGE
    )
    trial = trial.on(batch, trial.states_along()[batch.spans[:, 0]])
    if not start.criterion.predicts:
        return trial.improved(2 * ITERATIONS_PER_STAGE)
    return (
        start.judged(trial)
        .improved(ITERATIONS_PER_STAGE)
        .predicting()
        .improved(ITERATIONS_PER_STAGE)
    )


def _corrected(trial: Trial, hidden: Hidden, decay: float, random: np.random.Generator) -> Trial:
    own, x, batch = before_sampling(trial.diagram), trial.states_along(), trial.batch
    scaling = Scaling.of(np.hstack([x, batch.u]))
    pace = np.diff(x, axis=0).std(axis=0) / (batch.dt if own.is_continuous else 1)
    net = silent_net(own.nstates + own.ninputs, own.nstates, hidden, random)
    prefix = unused_prefix("correction_net.", own.weights)

    def step(x: Any, u: Any, p: Any) -> tuple[Any, Any]:
        following, y = own.step(x, u, p)
        _, correction = run_inside(net, prefix, p, net.x0, scaling.inward(np.append(x, u)))
        return following + pace * correction, y

    parameters = parameters_of(own, "") | parameters_of(net, prefix)
    diagram = Diagram(
        own.name, step, inputs=own.ninputs, states=own.nstates, parameters=parameters, dt=own.dt
    )
    return replace(trial, diagram=sampled_for(diagram, batch, trial.states), decay=decay)

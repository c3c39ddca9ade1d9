"""An identified model: its dynamics, its disturbances, and how far each can be trusted."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from nncontrol import display, pages
from nncontrol.arrays import Array, Indices
from nncontrol.diagrams.connections import wire
from nncontrol.diagrams.diagram import Diagram
from nncontrol.diagrams.parameters import Weights, constant
from nncontrol.diagrams.simulation import Trajectory
from nncontrol.models.core import Core, mean_and_deviation
from nncontrol.models.dead_time import Taps, lags_of
from nncontrol.models.disturbance import Disturbance
from nncontrol.models.domain import Domain
from nncontrol.models.ensemble import trimmed_mean
from nncontrol.models.estimator import Estimator, unshared
from nncontrol.models.scaling import Scaling
from nncontrol.records.channels import Names

if TYPE_CHECKING:
    from nncontrol.models.frequency_response import FrequencyResponse
    from nncontrol.models.static_curve import StaticCurve
    from nncontrol.models.step_response import StepResponse


class Verdict(NamedTuple):
    """Whether a model is fit for control, and in `doubts` what its record leaves undetermined,
    each with the experiment that would settle it."""

    fit: bool
    doubts: tuple[str, ...] = ()

    def __bool__(self) -> bool:
        return self.fit

    def __str__(self) -> str:
        head = "Fit for control" if self.fit else "Not fit for control"
        link = ", but " if self.fit else ": "
        return head + (link + ". Also, ".join(self.doubts) if self.doubts else "") + "."


class Model(Diagram):
    """y = dynamics(u, late by the dead time) + disturbance, in the user's units.

    The dynamics are one fit, or the trimmed mean of several `members`.

    Attributes:
        delays: For each input, the samples from a change to its first effect on an output.
        taps: The part of those that delay lines hold. The members take the rest, by default one.
        domain: What the training records covered.
        disturbance: The model of noise and drift, which a warm-up estimates with the state.
        alternatives: Fits that the records allow, each with the covariance of its parameters.
        settling: The samples in which it comes to rest, or 0 if that is not known.
        criterion: The error that the fit minimised, "prediction" or "simulation".
        verdict: Whether it is fit for control.
        baseline: The best linear model of the same records, if this is not it.
        standardised: Whether the members work on standardised signals. A grey box does not: it
            works in the record's units.
    """

    dt: float
    alternatives: tuple[Core, ...] = ()
    settling = 0
    criterion = "simulation"
    verdict: Verdict | None = None
    baseline: Model | None = None
    standardised = True

    def __init__(
        self,
        members: Sequence[Diagram],
        scalings: tuple[Scaling, Scaling],
        delays: Indices,
        dt: float,
        names: tuple[Names, Names],
        domain: Domain,
        *,
        taps: Taps | None = None,
        disturbance: Disturbance | None = None,
        held_input: Array | float = 0.0,
    ) -> None:
        self._members, self.scalings, self.delays = tuple(members), scalings, delays
        self.domain, self.disturbance = domain, disturbance
        self.taps = taps or Taps.of(lags_of(delays))
        wired = self._wired(held_input * np.ones(len(delays)))
        self._assemble(
            "model", wired.wiring, wired.weights, dt, wired.x0, names[0] or None, names[1] or None
        )

    def _wired(self, held: Array) -> Diagram:
        """scale -> dead time -> members -> mean -> disturbance -> unscale."""
        inputs, outputs, count = len(held), self._members[0].noutputs, len(self._members)

        def mean(x: Any, u: Any, p: Any) -> tuple[Any, Any]:
            return x, trimmed_mean(list(u.reshape(count, outputs)))

        scale, unscale = map(_scaling_block, ("input", "output"), self.scalings)
        is_direct = not self.taps.lags.any() and self.taps.are_inputs(inputs)
        stages: list[list[Diagram | None]] = [
            [scale],
            [None if is_direct else self.taps.block(held)],
            [_as_member(member, index, count) for index, member in enumerate(self._members)],
            [Diagram("mean", mean, inputs=count * outputs) if count > 1 else None],
            [self.disturbance and self.disturbance.block()],
            [unscale],
        ]
        blocks, sources, read = list[Diagram](), list[range](), range(inputs)
        for stage in filter(None, (list(filter(None, stage)) for stage in stages)):
            blocks += stage
            sources += [read] * len(stage)
            read = range(read.stop, read.stop + sum(block.noutputs for block in stage))
        wired = wire("model", blocks, sources, inputs, read)
        names = [*scale.weights]
        names += [prefix + name for prefix, member in self._prefixed() for name in member.weights]
        names += [name for block in blocks[-2:] for name in block.weights if block.name in _ADDED]
        entries = zip(wired.weights.entries(), names, strict=True)
        return wired.replace(weights=Weights(w._replace(name=name) for w, name in entries))

    def _prefixed(self) -> list[tuple[str, Diagram]]:
        """A lone member's weights keep their names, unless the model has a use for one of them."""
        alone = len(self._members) == 1 and _OWN_NAMES.isdisjoint(self._members[0].weights)
        return [("" if alone else f"member{i}.", member) for i, member in enumerate(self._members)]

    @property
    def members(self) -> list[Diagram]:
        """The fitted diagrams, the most typical first. They take the taps of the scaled inputs."""
        return [
            member.with_weights({name: self.weights[prefix + name] for name in member.weights})
            for prefix, member in self._prefixed()
        ]

    @property
    def cores(self) -> list[Core]:
        return [Core(member, self.taps) for member in self.members]

    @property
    def lags(self) -> Indices:
        return self.taps.lags

    @property
    def estimator(self) -> Estimator:
        return Estimator(self.disturbance, self.settling)

    @cached_property
    def is_disturbance(self) -> np.ndarray:
        """For each state, whether it is the disturbance model's."""
        own = self.lags.sum() + sum(member.nstates for member in self._members)
        return np.arange(self.nstates) >= own

    def with_deviation(self, quantity: Callable[[Core], Array]) -> tuple[Array, Array]:
        """A quantity of the dynamics, and its standard deviation."""
        with np.errstate(all="ignore"):
            return mean_and_deviation(quantity, self.cores, self.alternatives)

    def split_state(self, x: Array) -> list[Array]:
        """The delay lines' state, each member's, and the disturbance's."""
        return np.split(x, np.cumsum([self.lags.sum(), *(m.nstates for m in self._members)]))

    def filtered(
        self, u: Array, y: Array, x0: Array | None = None, predicting: bool = False
    ) -> Trajectory:
        """Each member estimates its own state. The delay lines' is known from the inputs."""
        u, y = self.scalings[0].inward(u), self.scalings[1].inward(y)
        guesses: list[Array | None] = [None] * len(self._members)
        if x0 is not None:
            _, *own, shared = self.split_state(x0)
            guesses = [np.append(x, shared) for x in own]
        runs = [
            self.estimator.run(core, u, y, guess, predicting)[0]
            for core, guess in zip(self.cores, guesses, strict=True)
        ]
        states = [
            np.hsplit(np.vstack([run.x, run.final]), [member.nstates])
            for run, member in zip(runs, self._members, strict=True)
        ]
        own, disturbances = zip(*states, strict=True)
        x = np.hstack([self.taps.lines(u), *own, trimmed_mean(disturbances)])
        predicted = self.scalings[1].outward(trimmed_mean([run.y for run in runs]))
        return Trajectory(predicted, x[:-1], x[-1:])

    def step_response(
        self,
        u: ArrayLike | None = None,
        *,
        size: ArrayLike | None = None,
        samples: int | None = None,
        level: float = 0.95,
    ) -> StepResponse:
        """The response to a step of each input, per unit of it, with a band at `level`.

        Args:
            u: The inputs at the operating point. By default the middle of the record's range. A
                nonlinear model gets three, across the inputs that keep it within the record.
            size: Of each input's step. By default it is so small that the response is linear.
            samples: Its length. By default, until it settles.
        """
        from nncontrol.models.step_response import step_response

        return step_response(self, u, size, samples, level)

    def frequency_response(
        self,
        frequencies: ArrayLike | None = None,
        u: ArrayLike | None = None,
        *,
        level: float = 0.95,
    ) -> FrequencyResponse:
        """At frequencies in cycles per unit of time. The other arguments are as for `step_response`."""
        from nncontrol.models.frequency_response import frequency_response

        return frequency_response(self, frequencies, u, level)

    def static_curve(self, *, level: float = 0.95) -> StaticCurve:
        """Where the outputs come to rest, as each input goes across the record's range."""
        from nncontrol.models.static_curve import static_curve

        return static_curve(self, level)

    def summary(self, *, level: float = 0.95) -> Any:
        """A `pandas.DataFrame` of each pair's gain, time constant and dead time, with their bands."""
        from nncontrol.models.summary import summary

        return summary(self, level)

    def _repr_html_(self) -> str:
        from nncontrol.models.overview import opening, step_plot, summary_table

        return pages.as_html([*opening(self), *summary_table(self), *step_plot(self)])

    def __repr__(self) -> str:
        orders = " or ".join(map(str, sorted({member.nstates for member in self._members})))
        averaged = f", the mean of {len(self._members)} fits" * (len(self._members) > 1)
        return (
            f"Model: {', '.join(self.input_labels) or 'no input'} -> {', '.join(self.output_labels)} "
            f"(dt {self.dt:g}, order {orders}, delay {', '.join(map(str, self.delays)) or 'none'}, "
            f"{display.plural(len(self.parameters), 'parameter')}{averaged})"
        )


_ADDED = "disturbance", "unscale"
_OWN_NAMES = {f"{side}_{field}" for side in ("input", "output") for field in Scaling._fields}
_OWN_NAMES |= {"disturbance_transition", "disturbance_output"}


def _as_member(member: Diagram, index: int, count: int) -> Diagram:
    name = f"member{index}" if count > 1 else "dynamics"
    return unshared(member).with_initial_state(member.x0).named(name).replace(dt=None)


def _scaling_block(side: str, scaling: Scaling) -> Diagram:
    names = [f"{side}_{field}" for field in Scaling._fields]

    def step(x: Any, u: Any, p: Any) -> tuple[Any, Any]:
        own = Scaling(*(p[name] for name in names))
        return x, own.inward(u) if side == "input" else own.outward(u)

    parameters = dict(zip(names, map(constant, scaling), strict=True))
    name = "scale" if side == "input" else "unscale"
    return Diagram(name, step, inputs=len(scaling.centre), parameters=parameters)

"""An identified model: fitted diagrams behind the user's units, with what is known of their errors."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from nncontrol import display
from nncontrol.arrays import Array, Indices
from nncontrol.blocks.equations import parameters_of, run_inside
from nncontrol.diagrams.diagram import Diagram
from nncontrol.diagrams.parameters import constant
from nncontrol.diagrams.simulation import Trajectory, free_run
from nncontrol.identification.data import delayed, lags_of
from nncontrol.identification.scaling import Scaling
from nncontrol.records.channels import Names

# The fewest samples from which a state is estimated.
SHORTEST_WARMUP = 10
MOST_COUNTED = 10
_SCALINGS = ("input_centre", "input_spread", "output_centre", "output_spread")


class Experience(NamedTuple):
    """What the training records covered, and how large the errors were on held-out parts of them.

    Attributes:
        inputs: The lowest and the highest value of each input, as two rows.
        outputs: The same for the outputs.
        error_sizes: Row i holds the size that i percent of each output's errors stayed within.
        noise: The standard deviation of each output's white noise.
        span: For an unstable plant, the longest free run that means anything.
        drift_span: For an integrating plant, the length of run for which `error_sizes` hold.
    """

    inputs: Array
    outputs: Array
    error_sizes: Array
    noise: Array
    span: int | None
    drift_span: int | None = None

    @property
    def horizon(self) -> int | None:
        """For an unstable plant, how far ahead it is predicted. An error grows e^3 times over
        `span`, so it about doubles over this."""
        return max(1, self.span // 4) if self.span else None


class Model(Diagram):
    """A diagram that scales and delays its inputs, runs its members, and averages their outputs.

    Attributes:
        delays: For each input, the samples from a change to its first effect on the output.
        lags: How many of those the delay line holds. The members take the rest, by default one.
        experience: What the training records covered.
        baseline: The best linear model of the same records, if this is not it.
        standardised: Whether the members work on standardised signals. A grey box does not: it
            works in the record's units.
    """

    def __init__(
        self,
        members: Sequence[Diagram],
        scalings: tuple[Scaling, Scaling],
        delays: Indices,
        dt: float,
        names: tuple[Names, Names],
        experience: Experience,
        baseline: Model | None = None,
        held_input: Array | float = 0.0,
        *,
        standardised: bool = True,
        lags: Indices | None = None,
    ) -> None:
        self._members, self.scalings, self.delays = tuple(members), scalings, delays
        self.experience, self.baseline, self.standardised = experience, baseline, standardised
        self.lags = lags = lags_of(delays) if lags is None else lags

        def step(x: Any, u: Any, p: Any) -> tuple[Any, Any]:
            line, *states = self._parts(x)
            line, late = delay_line(line, Scaling(p.input_centre, p.input_spread).inward(u), lags)
            steps = [
                run_inside(m, prefix, p, own, late)
                for (prefix, m), own in zip(self._prefixed(), states, strict=True)
            ]
            following, outputs = zip(*steps, strict=True)
            y = Scaling(p.output_centre, p.output_spread).outward(consensus(outputs))
            return np.concatenate([line, *following]), y

        parameters = dict(zip(_SCALINGS, map(constant, [*scalings[0], *scalings[1]]), strict=True))
        for prefix, member in self._prefixed():
            parameters |= parameters_of(member, prefix)
        x0 = np.concatenate(
            [np.repeat(held_input * np.ones(len(lags)), lags), *(m.x0 for m in members)]
        )
        channels: dict[str, Any] = {"inputs": names[0] or len(lags), "outputs": names[1] or None}
        super().__init__(
            "model", step, states=len(x0), parameters=parameters, dt=dt, x0=x0, **channels
        )

    def _prefixed(self) -> list[tuple[str, Diagram]]:
        """A lone member's weights keep their names, unless the model has a use for one of them."""
        alone = len(self._members) == 1 and set(_SCALINGS).isdisjoint(self._members[0].weights)
        return [("" if alone else f"member{i}.", member) for i, member in enumerate(self._members)]

    def _parts(self, x: Any) -> list[Any]:
        """A state's delay line, and then each member's own state."""
        sizes = [self.lags.sum(), *(member.nstates for member in self._members)]
        return np.split(x, np.cumsum(sizes)[:-1])

    def disagreement(self, u: Array, x0: Array, start: int) -> Array:
        """The spread of the members that count, along free runs from `x0` at the row `start`."""
        late = delayed(self.scalings[0].inward(u), self.lags)[start:]
        states = zip(self.members, self._parts(x0)[1:], strict=True)
        outputs = np.sort([free_run(member, late, x).y for member, x in states], axis=0)
        counted = outputs[(trimmed := _trimmed(len(outputs))) : len(outputs) - trimmed]
        return counted.std(axis=0) * self.scalings[1].spread

    @property
    def members(self) -> list[Diagram]:
        """The fitted diagrams, the most typical first. They take scaled, delayed inputs."""
        return [
            member.with_weights({name: self.weights[prefix + name] for name in member.weights})
            for prefix, member in self._prefixed()
        ]

    def filtered(
        self, u: Array, y: Array, x0: Array | None = None, predicting: bool = False
    ) -> Trajectory:
        """Each member estimates its own state. The delay line's is known from the inputs."""
        lags = self.lags
        u, y = self.scalings[0].inward(u), self.scalings[1].inward(y)
        late = delayed(u, lags)
        # Outputs that follow from inputs before the record would mislead, if there are others.
        skip = int(np.clip(len(u) - SHORTEST_WARMUP, 0, lags.max(initial=0)))
        guesses = [None] * len(self._members) if x0 is None else self._parts(x0)[1:]
        runs = []
        for member, guess in zip(self.members, guesses, strict=True):
            run = member.filtered(late[skip:], y[skip:], guess, predicting)
            if skip:
                head = member.filtered(late[:skip], y[:skip], guess, predicting)
                run = Trajectory(np.vstack([head.y, run.y]), np.vstack([head.x, run.x]), run.final)
            runs.append(run)
        ages = np.concatenate([np.empty(0, int), *(np.arange(1, lag + 1) for lag in lags)])
        rows = np.maximum(np.arange(len(u) + 1)[:, None] - ages, 0)
        line = u[rows, np.repeat(np.arange(len(lags)), lags)]
        return Trajectory(
            self.scalings[1].outward(consensus([run.y for run in runs])),
            np.hstack([line[:-1], *(run.x for run in runs)]),
            np.hstack([line[-1:], *(run.final for run in runs)]),
        )

    def __repr__(self) -> str:
        orders = " or ".join(map(str, sorted({member.nstates for member in self._members})))
        averaged = f", the mean of {len(self._members)} fits" * (len(self._members) > 1)
        return (
            f"Model: {', '.join(self.input_labels) or 'no input'} -> {', '.join(self.output_labels)} "
            f"(dt {self.dt:g}, order {orders}, delay {', '.join(map(str, self.delays)) or 'none'}, "
            f"{display.plural(len(self.parameters), 'parameter')}{averaged})"
        )


def _trimmed(members: int) -> int:
    """How many to leave out at each extreme."""
    return 0 if members < 4 else max(1, (members - MOST_COUNTED + 1) // 2)


def consensus(outputs: Sequence[Any]) -> Any:
    """The mean of those in the middle, so that no few members can run away with it."""
    inner = list(outputs)
    for _ in range(_trimmed(len(outputs))):
        low, high = np.minimum(*inner[:2]), np.maximum(*inner[:2])
        rest, inner = inner[2:], []
        for y in rest:
            inner.append(np.clip(y, low, high))
            low, high = np.minimum(low, y), np.maximum(high, y)
    return sum(inner) / len(inner)


def delay_line(line: Any, u: Any, lags: Indices) -> tuple[Any, Any]:
    """Push each input into its own stretch of the line. Returns the new line and the late inputs."""
    stretches = np.split(line, np.cumsum(lags))[:-1]
    taps = [np.concatenate([u[i : i + 1], stretch]) for i, stretch in enumerate(stretches)]
    kept, late = [line[:0], *(tap[:-1] for tap in taps)], [u[:0], *(tap[-1:] for tap in taps)]
    return np.concatenate(kept), np.concatenate(late)

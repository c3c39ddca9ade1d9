"""One output as a sum of process models, with its derivatives from the engines."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from nncontrol.arrays import Array, Indices
from nncontrol.diagrams.batch import Batch
from nncontrol.diagrams.diagram import Diagram
from nncontrol.diagrams.simulation import free_run
from nncontrol.engines.losses import Cost, Loss
from nncontrol.engines.rtrl import RTRL
from nncontrol.identification.prediction_error import Regression
from nncontrol.identification.process.pairs import (
    DAMPINGS,
    MOST_LAGS,
    SHORTEST_LAG,
    Pair,
    curve_terms,
)

STATES = MOST_LAGS + 1
# Of the difference quotients of the sampled matrices, relative to a parameter's size.
STEP = 1e-6
# In lengths of the record. A longer lag cannot be told from an integrator.
LONGEST_LAG = 10
# A resonance has to fit this often into the record, or it could trace any slow error.
PERIODS = 2
# A trend is charged this many parameters more, since a random walk often looks like one.
TREND = 2
# The samples for which an input has to be constant to count as steady.
STEADY = 3


def linear_step(x: Any, u: Any, p: Any) -> tuple[Any, Any]:
    """[x(k+1), y(k)] = system @ [x(k), u(k)]."""
    both = p.system @ np.concatenate([x, u])
    return both[: len(x)], both[len(x) :]


@cache
def _block() -> Diagram:
    """Every pair is padded to this size, so that all share one piece of machine code."""
    system = np.zeros((STATES + 1, STATES + 1))
    return Diagram("pair", linear_step, inputs=1, states=STATES, parameters={"system": system})


def _padded(systems: Array) -> Array:
    places = np.append(np.arange(systems.shape[1] - 1), STATES)
    wide = np.zeros((len(systems), STATES + 1, STATES + 1))
    wide[:, places[:, None], places] = systems
    return wide.reshape(len(systems), -1)


@dataclass(frozen=True)
class ProcessRegression(Regression):
    """y = offset + the pairs' responses, and for an integrating output + slope k.

    Attributes:
        batch: All the inputs and the one output, standardised.
        states: For each span, each pair's input before the record and the initial state of its lags,
            and then any integrator's. All are departures from rest under its first input. None
            if the record starts at rest.
        dead_times: The least and the most for each input, as two rows.
        before: The inputs under which it was at rest, if not its first.
        trend: Whether a disturbance drifts at a steady `slope`, which is then no part of the plant.
        held: The pairs whose shape is not fitted, by position.
    """

    batch: Batch
    dead_times: Array
    pairs: tuple[Pair, ...] = ()
    offset: float = 0.0
    slope: float = 0.0
    states: Array | None = None
    before: Array | None = None
    trend: bool = False
    held: frozenset[int] = frozenset()
    # The latest response of each pair, since most fits move the shapes of few.
    _responses: dict[tuple[int, int], tuple[Any, Array]] = field(
        default_factory=dict, compare=False
    )

    @property
    def spans(self) -> Indices:  # type: ignore[override]
        return self.batch.spans

    @property
    def integrates(self) -> bool:
        return any(pair.integrator for pair in self.pairs)

    @cached_property
    def has_slope(self) -> bool:
        """Only a record that starts at rest under a steady input shows where the balance is."""
        if self.trend or self.states is not None:
            return self.trend or self.integrates
        first = self.batch.u[:STEADY, [pair.input for pair in self.pairs if pair.integrator]]
        return self.before is None and bool(np.ptp(first, axis=0).any())

    @property
    def state_count(self) -> int:
        return sum(pair.order + 1 for pair in self.pairs) + self.integrates

    def without_trend(self) -> ProcessRegression:
        """An integrator keeps it, as its imbalance."""
        return self if self.integrates else replace(self, trend=False, slope=0.0)

    def with_pairs(self, pairs: Sequence[Pair], at_rest: bool | None = None) -> ProcessRegression:
        """Separate records of an integrating plant each need a level of their own."""
        changed = replace(self, pairs=tuple(pairs), states=None, held=frozenset(), _responses={})
        at_rest = self.states is None if at_rest is None else at_rest
        if at_rest and not (changed.integrates and len(self.spans) > 1):
            return changed
        states = np.zeros((len(self.spans), changed.state_count))
        if self.states is not None:
            for pair, place in zip(pairs, changed.state_places, strict=True):
                for old, before in zip(self.pairs, self.state_places, strict=True):
                    if (old.input, old.order) == (pair.input, pair.order):
                        states[:, place] = self.states[:, before]
            if self.integrates and changed.integrates:
                states[:, -1] = self.states[:, -1]
        return replace(changed, states=states, before=None)

    @cached_property
    def state_places(self) -> list[slice]:
        return _places([pair.order + 1 for pair in self.pairs])

    @cached_property
    def places(self) -> list[slice]:
        return _places([len(pair.values) for pair in self.pairs])

    @cached_property
    def shared(self) -> int:  # type: ignore[override]
        return sum(len(pair.values) for pair in self.pairs) + 1 + self.has_slope

    @property
    def counted(self) -> float:  # type: ignore[override]
        """What is rare is charged as one parameter more, as a prior would: a zero, a resonance, an
        integrator, and a lag that outlasts the record. So a plant that may come to rest does, and
        drift is not taken for a slow tail. An integrator's level does what the offset does, and
        without dead time the input before the record does what the state does."""
        rare = (
            (p.zero is not None)
            + (p.damping is not None)
            + p.integrator
            + (max((0, *p.lags)) > self.longest)
            for p in self.pairs
        )
        idle = self.integrates + len(self.spans) * sum(pair.dead_time < 1 for pair in self.pairs)
        # Among many dead times one fits by chance, so their prior falls as 1 / (dead time + lag).
        searched = sum(np.log1p(pair.dead_time / pair.response_time) for pair in self.pairs)
        searched *= 2 / np.log(len(self.batch.y))
        return (
            len(self.start)
            + sum(rare)
            + TREND * self.trend
            + searched
            - idle * (self.states is not None)
        )

    @cached_property
    def values(self) -> Array:
        level = [self.offset, self.slope][: 1 + self.has_slope]
        states = np.empty(0) if self.states is None else self.states.ravel()
        return np.concatenate([*(pair.values for pair in self.pairs), level, states])

    @cached_property
    def scale(self) -> Array:
        """A large change of each value."""
        scale, rate = np.ones(len(self.values)), 1 / self.longest
        for pair, place in zip(self.pairs, self.places, strict=True):
            time = pair.response_time
            sizes = replace(
                pair,
                gain=max(abs(pair.gain), rate if pair.integrator else 1),
                dead_time=time,
                lags=tuple(max(lag, 1) for lag in pair.lags),
                damping=pair.damping,
                zero=None if pair.zero is None else time,
                curve=(1.0,) * len(pair.curve),
            )
            scale[place] = sizes.values
        scale[self.shared - 1] = rate if self.has_slope else 1
        # Powers of two scale without rounding, which keeps a whole dead time whole.
        return 2 ** np.round(np.log2(scale))

    @cached_property
    def longest(self) -> int:
        return int(np.diff(self.spans).max())

    def _bound(self, side: int) -> Array:
        unbounded, lag = (-np.inf, np.inf)[side], (SHORTEST_LAG, LONGEST_LAG * self.longest)[side]
        bound = np.full(len(self.values), unbounded)
        for index, (pair, place) in enumerate(zip(self.pairs, self.places, strict=True)):
            shape = bound[place][1 : 1 + len(pair.shape)]
            shape[0], shape[1 : 1 + len(pair.lags)] = self.dead_times[side, pair.input], lag
            if pair.damping is not None:
                shape[1 + len(pair.lags)] = DAMPINGS[side]
                shape[1] = min(lag, self.longest / (2 * np.pi * PERIODS))
            if index in self.held:
                shape[:] = pair.shape
        return bound

    @cached_property
    def bounds(self) -> tuple[Array, Array]:
        return self._bound(0), self._bound(1)

    @property
    def lower(self) -> Array:  # type: ignore[override]
        return self.bounds[0] / self.scale

    @property
    def upper(self) -> Array:  # type: ignore[override]
        return self.bounds[1] / self.scale

    @cached_property
    def start(self) -> Array:  # type: ignore[override]
        return np.clip(self.values / self.scale, self.lower, self.upper)

    def at(self, point: Array) -> ProcessRegression:
        values = point * self.scale
        pairs = (p.with_values(values[i]) for p, i in zip(self.pairs, self.places, strict=True))
        offset, *slope = values[self.shared - 1 - self.has_slope : self.shared]
        states = None if self.states is None else values[self.shared :].reshape(self.states.shape)
        return replace(self, pairs=tuple(pairs), offset=offset, slope=sum(slope), states=states)

    def errors(self, point: Array) -> Array:
        y = self.at(point).outputs()
        return np.where(np.isfinite(y), y, np.inf) - self.batch.y

    def outputs(self) -> Array:
        return np.concatenate([*map(self.run, range(len(self.spans)))])[:, None]

    def run(self, span: int) -> Array:
        samples = np.ptp(self.spans[span])
        y = np.full(samples, self.offset)
        for index, pair in enumerate(self.pairs):
            y = y + pair.gain * self._response(index, span)
        if self.states is not None and self.integrates:
            y = y + self.states[span, -1]
        return y + self.slope * np.arange(samples) if self.has_slope else y

    def drives(self, pair: Pair, span: int) -> Array:
        """The input and then each term of its curve, late by the whole samples of dead time. The
        first column is from before the record."""
        u = self.batch.record(span)[0][:, pair.input]
        first = u[0] if self.before is None else self.before[pair.input]
        late = np.append(np.full(int(pair.dead_time) + 1, first), u)[: len(u) + 1]
        if not pair.curve:
            return late[None]
        whole = self.batch.u[:, pair.input]
        return np.array([late, *curve_terms(late, whole.min(), whole.max(), len(pair.curve))])

    def initial(self, index: int, span: int) -> Array:
        x0, pair = np.zeros(STATES), self.pairs[index]
        if self.states is not None:
            x0[: 1 + pair.order] = self.states[span, self.state_places[index]]
        return x0

    def _absolute(self, pair: Pair, departure: Array, first: Any) -> Array:
        """A response from rest, put back on its operating point and through any integrator."""
        if not pair.integrator:
            return departure + first
        changes = departure + first * self.has_slope
        return np.cumsum(changes, axis=0) - changes

    def _simulated(self, pair: Pair, drive: Array, x0: Array) -> Array:
        run = free_run(_sampled(pair), _departure(pair, drive, x0), x0)
        return self._absolute(pair, run.y[:, 0], drive[0])

    def _response(self, index: int, span: int) -> Array:
        """At unit gain."""
        pair, x0 = self.pairs[index], self.initial(index, span)
        key = pair.values[1:].tobytes(), x0.tobytes()
        place = index, span
        if (latest := self._responses.get(place)) is None or latest[0] != key:
            drive = [1, *pair.curve] @ self.drives(pair, span)
            latest = self._responses[place] = key, self._simulated(pair, drive, x0)
        return latest[1]

    def jacobians(self, point: Array, span: int) -> Iterator[Array]:
        here, samples = self.at(point), np.ptp(self.spans[span])
        states = 0 if self.states is None else self.state_count
        columns = np.zeros((self.shared + states, samples))
        for index, (pair, place) in enumerate(zip(here.pairs, self.places, strict=True)):
            own, curved = columns[place], 1 + len(pair.shape)
            own[0] = here._response(index, span)
            is_shaped = index not in self.held
            drives = here.drives(pair, span) if is_shaped or pair.curve else np.empty((1, 0))
            if is_shaped:
                steps = STEP * self.scale[place][1:curved]
                own[1:curved] = (
                    pair.gain * here._slopes(index, span, [1, *pair.curve] @ drives, steps).T
                )
            if states:
                columns[self.shared :][self.state_places[index]] = pair.gain * here._transients(
                    index, span
                )
            for row, drive in enumerate(drives[1:], curved):
                own[row] = pair.gain * here._simulated(pair, drive, np.zeros(STATES))
        columns[self.shared - 1 - self.has_slope] = 1
        if self.has_slope:
            columns[self.shared - 1] = np.arange(samples)
        if states and self.integrates:
            columns[-1] = 1
        columns[: self.shared] *= self.scale[: self.shared, None]
        yield columns.T[:, None]

    def _transients(self, index: int, span: int) -> Array:
        """A pair's response to each element of its initial state alone."""
        pair, samples = self.pairs[index], np.ptp(self.spans[span])
        key, place = (pair.shape.tobytes(), samples), (index, -1)
        if (latest := self._responses.get(place)) is None or latest[0] != key:
            starts, spans = (
                np.eye(pair.order + 1, STATES),
                samples * (np.arange(pair.order + 1)[:, None] + [0, 1]),
            )
            u = np.vstack([_departure(pair, np.zeros(samples + 1), x0) for x0 in starts])
            y = free_run(_sampled(pair), u, starts, spans).y.reshape(len(starts), -1)
            latest = self._responses[place] = key, self._absolute(pair, y.T, 0).T
        return latest[1]

    def _slopes(self, index: int, span: int, drive: Array, steps: Array) -> Array:
        """Of a response at unit gain, by the pair's shape."""
        pair, x0 = self.pairs[index], self.initial(index, span)
        u = _departure(pair, drive, x0)
        shapes = pair.shape + np.vstack([0 * steps, np.diag(steps)])
        systems = _padded(pair.sampled(shapes, int(pair.dead_time)))
        block = _block().with_parameters(systems[0])
        sweep = RTRL().sweep(block, u, u, x0, Cost(Loss(), np.ones(1)))
        chain = np.pad((systems[1:] - systems[0]).T / steps, [(0, STATES), (0, 0)])
        return self._absolute(
            pair, sweep.jacobian(block.weights.stored, len(u))[1][:, 0] @ chain, 0
        )


def _sampled(pair: Pair) -> Diagram:
    return _block().with_parameters(_padded(pair.sampled(pair.shape[None], int(pair.dead_time)))[0])


def _departure(pair: Pair, drive: Array, x0: Array) -> Array:
    """From the input at rest, as a column. Until the dead time is over, it is the first state."""
    departure = drive[1:] - drive[0]
    departure[: int(pair.dead_time)] = x0[0]
    return departure[:, None]


def _places(sizes: list[int]) -> list[slice]:
    return [slice(*pair) for pair in pairwise(accumulate(sizes, initial=0))]

"""A control problem, in the units in which designs work: every signal has a spread of about one."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from nncontrol.analysis.local import Local, local
from nncontrol.analysis.trim import OperatingPoint, trim
from nncontrol.arrays import Array, Indices
from nncontrol.controllers.dynamics import Dynamics, pairing
from nncontrol.controllers.specification import SHORTEST_WAIT, Specification
from nncontrol.diagrams.diagram import Diagram
from nncontrol.models.model import Model
from nncontrol.models.scaling import Scaling
from nncontrol.simulation.regulator import PlantPorts

POINTS = 16
# Costs are discounted, which keeps P finite when an output cannot be reached. They fade over this
# many samples or, if that is longer, this many response times of the plant or the reference model.
SHORTEST_HORIZON, RESPONSES_AHEAD = 500, 3
# A quarter of normal errors lie within this many standard deviations.
QUARTILE = 0.319


@dataclass(frozen=True)
class ControlProblem(Specification):
    """What a `Design` is given. In its scaled units every signal has a spread of about one.

    Attributes:
        model: The plant's, in the user's units. Its ranges are those of a record if it is
            `recorded`, and otherwise only its scales.
        limits: Of the inputs that are `manipulated`, in the user's units, as `rates` are.
        scalings: Of all the inputs, and of the outputs. Each has `inward` and `outward`.
        core: The model in scaled units, without its dead time.
        points: Operating points across the range, each with its scaled `x`, `u` and `y`.
        dead_time: The samples of delay that `core` leaves out.
    """

    model: Model
    recorded: bool
    seed: int = 0

    @cached_property
    def core(self) -> Diagram:
        """The model's most typical member. It takes scaled, delayed inputs."""
        return self.model.members[0].frozen()

    @cached_property
    def ports(self) -> PlantPorts:
        return PlantPorts(self.model.input_labels, self.model.output_labels, self.model.dt)

    @property
    def scalings(self) -> tuple[Scaling, Scaling]:
        return self.model.scalings

    @property
    def order(self) -> int:
        return self.core.nstates

    def start(self, u: Array | None, y: Array | None) -> tuple[Array, Array]:
        nowhere = np.full(self.outputs, np.nan)
        point = self.rest_point(nowhere, u) if y is None else self.rest_point(y)
        balance = point.u[self.manipulated]
        held = balance if u is None else u
        return np.concatenate([point.x, balance, held, point.y if y is None else y]), held

    def linearised(self) -> list[Any]:
        """At each of `points`, a `control.StateSpace` from the scaled manipulated inputs to the
        scaled outputs, without the `dead_time`."""
        import control

        options = {"dt": self.model.dt, "remove_useless_states": False}
        return [control.ss(*matrices, **options) for matrices in zip(*self.slopes[2:], strict=True)]

    @cached_property
    def settling(self) -> int:
        return self.reference.settling()

    @property
    def lags(self) -> Indices:
        return self.model.lags

    @property
    def dead_time(self) -> int:
        """The lag that all the manipulated inputs share."""
        return int(self.lags[self.manipulated].min())

    def transient_ahead(self, transient: Any) -> Any:
        """The reference model's state when the present input first shows in the output."""
        return np.linalg.matrix_power(self.reference.A, self.dead_time + 1) @ transient

    def merged(self, moved: Any, measured: Any) -> Any:
        """All the model's inputs, in its order."""
        return np.concatenate([moved, measured])[
            np.argsort(np.append(self.manipulated, self.measured))
        ]

    @cached_property
    def output_range(self) -> Array:
        return self.model.scalings[1].inward(self.model.domain.outputs)

    @cached_property
    def input_range(self) -> Array:
        """Of all inputs, in the training data."""
        return self.model.scalings[0].inward(self.model.domain.inputs)

    @cached_property
    def usable_range(self) -> Array:
        """Of the manipulated inputs: the limits, but not far beyond the data."""
        low, high = self.input_range[:, self.manipulated]
        limits = self.scaling(self.manipulated).inward(np.array(self.limits))
        return np.clip([1.25 * low - 0.25 * high, 1.25 * high - 0.25 * low], *limits)

    def is_at_limit(self, u: Any) -> Any:
        """For scaled manipulated inputs. The margin is for the rounding of the scaling."""
        low, high = self.scaling(self.manipulated).inward(np.array(self.limits))
        return (u <= low + 1e-4) | (u >= high - 1e-4)

    @property
    def noise(self) -> Array:
        """Bursts of model error pass for noise, which cannot be more than the quiet errors allow."""
        experience = self.model.domain
        most = experience.error_sizes[25] / QUARTILE if self.recorded else np.inf
        return np.maximum(np.minimum(experience.noise, most) / self.model.scalings[1].spread, 1e-3)

    def rest_point(self, y: Array, u: Array | None = None, margin: float = 0.0) -> OperatingPoint:
        """Where the core rests nearest to `y`, with the measured inputs at their usual values.

        The manipulated ones keep `margin` of their range from its ends or, given `u`, are that.
        """
        assert self.core.prior is not None
        usual, starts = self.input_range.mean(axis=0)[self.measured], self.core.prior.starts
        low, high = (
            self.usable_range + margin * np.ptp(self.usable_range, axis=0) * [[1], [-1]]
            if u is None
            else (u, u)
        )
        low, high = self.merged(low, usual), self.merged(high, usual)
        middle = (low + high) / 2
        near = np.argsort(
            np.nansum(
                (local(self.core, starts, np.tile(middle, (len(starts), 1))).y - y) ** 2, axis=1
            )
        )
        # The search cannot leave an input at which the gain is zero, as in a dead zone.
        guesses = [(start, middle) for start in starts[near[:3]]]
        guesses += [(starts[near[0]], end) for end in (high, low)] * (u is None)
        found = []
        for start, guess in guesses:
            found.append(point := trim(self.core, y, start, guess, low, high))
            if point.drift < 1e-6 and np.nansum(abs(point.y - y)) < 1e-2:
                break
        return min(found, key=lambda point: 100 * point.drift + np.nansum(abs(point.y - y)))

    def _readable_range(self) -> Array:
        """The outputs' range, moved and narrowed as little as takes it within the sensors'."""
        scale = self.model.scalings[1].inward(np.array(self.sensor_range))
        width = np.minimum(np.ptp(self.output_range, axis=0), np.ptp(scale, axis=0))
        low = np.clip(self.output_range[0], scale[0], scale[1] - width)
        return np.array([low, low + width])

    @cached_property
    def points(self) -> list[OperatingPoint]:
        """Rest points across the range of the data that the actuator can hold with some to spare."""
        random, (low, high) = np.random.default_rng(self.seed), self._readable_range()
        shares = np.column_stack([random.permutation(np.linspace(0.1, 0.9, POINTS)) for _ in low])
        found = [self.rest_point(low + share * (high - low), margin=0.12) for share in shares]
        return sorted(found, key=lambda point: point.drift)[
            : max(4, sum(p.drift < 1e-4 for p in found))
        ]

    @cached_property
    def _linearised(self) -> Local:
        return local(
            self.core, np.array([p.x for p in self.points]), np.array([p.u for p in self.points])
        )

    @cached_property
    def slopes(self) -> Local:
        """The core's linearisation at each of `points`, with B and D for the manipulated inputs."""
        at = self._linearised
        return at._replace(B=at.B[..., self.manipulated], D=at.D[..., self.manipulated])

    @cached_property
    def dynamics(self) -> Dynamics:
        room = self.merged(np.ptp(self.usable_range, axis=0), np.zeros(len(self.measured)))
        return Dynamics.of(self._linearised, room, np.ptp(self.output_range, axis=0))

    @property
    def discount(self) -> float:
        slowest = max(self.settling, self.dynamics.samples.max())
        return 1 - 1 / max(SHORTEST_HORIZON, RESPONSES_AHEAD * slowest)

    @property
    def patience(self) -> Array:
        """For how many samples each output's sensor may be silent: about its response time."""
        return np.maximum(self.dynamics.samples, SHORTEST_WAIT) + self.lags.max()

    @cached_property
    def loops(self) -> Indices:
        """For each manipulated input, the output whose sensor it depends on."""
        return pairing(self.dynamics.gain[:, self.manipulated])

    @cached_property
    def first_input(self) -> Array:
        """Before any reading: off, or as near to it as the limits allow. NaN for an input such as
        a coolant valve, whose output runs to its highest when it is off."""
        on = 1.0 * (self.limits[0] >= 0) - (self.limits[1] <= 0)
        cools = on * self.dynamics.gain[self.loops, self.manipulated] < 0
        return np.where(cools, np.nan, np.clip(0, *self.limits))

    def step_response(self, samples: int) -> Array:
        """(points, samples, outputs, moves), from one sample after the dead time."""
        _, _, A, B, C, D = self.slopes
        x, rows = B, []
        for _ in range(samples):
            rows.append(C @ x + D)
            x = np.clip(A @ x + B, -1e30, 1e30)
        return np.stack(rows, axis=1)

    @property
    def poles(self) -> np.ndarray:
        return np.linalg.eigvals(self.slopes.A)

    @property
    def is_unstable(self) -> bool:
        return bool(np.median(np.abs(self.poles).max(axis=1, initial=0)) > 1.005)

    @cached_property
    def zeros(self) -> list[np.ndarray]:
        """The finite transmission zeros at each point, for a plant that is square."""
        from scipy.linalg import eigvals

        if self.moves != self.outputs:
            return []
        n, found = self.core.nstates, []
        for A, B, C, D in zip(*self.slopes[2:], strict=True):
            # The loop sees y(k+1) = C x(k+1) + D u(k).
            pencil = np.block([[A, B], [C @ A, C @ B + D]]), np.diag(np.arange(n + self.moves) < n)
            values = eigvals(*pencil)
            poles = np.linalg.eigvals(A)
            found.append(
                np.array(
                    [z for z in values if abs(z) < 1e6 and np.abs(poles - z).min(initial=1) > 1e-3]
                )
            )
        return found

    @property
    def worst_zero(self) -> complex:
        """The largest zero, at the median point."""
        largest = sorted((max(zeros, key=abs, default=0) for zeros in self.zeros), key=abs)
        return complex(largest[len(largest) // 2]) if largest else 0

"""The one kind of object in this package: x(k+1), y(k) = step(x(k), u(k), parameters)."""

from __future__ import annotations

import copy
import dataclasses
from collections.abc import Mapping
from itertools import groupby
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from nncontrol import display
from nncontrol.arrays import Array, check_kind, count, finite, locked, positive, vector
from nncontrol.diagrams.levels import OUTSIDE, Level
from nncontrol.diagrams.parameters import Parameter, Weight, Weights
from nncontrol.diagrams.structure import Structure
from nncontrol.diagrams.tracing import StepFunction, trace
from nncontrol.diagrams.wiring import Part, Wiring
from nncontrol.graph.signals import replay
from nncontrol.records.channels import (
    Channels,
    Names,
    bus,
    labels,
    named,
    port_of,
    ports,
    with_ports_renamed,
)
from nncontrol.records.record import Record

if TYPE_CHECKING:
    from nncontrol.diagrams.estimation import StatePrior
    from nncontrol.diagrams.response import Response
    from nncontrol.diagrams.simulation import Trajectory


class Clock(NamedTuple):
    """A state that keeps the time for equations that read it.

    Attributes:
        state: Its position. It counts samples, or in continuous time is the time itself.
        period: The position of the frozen parameter that holds the sample time, or 0 if continuous.
    """

    state: int
    period: int


class Diagram:
    """A block, or blocks wired together. It never changes: its methods return new diagrams.

    Args:
        name: What messages and drawings call it.
        step: `step(x, u, p)` returns the next state (its rate of change if `dt` is 0) and the
            output, using NumPy calls. `p` holds the parameters by name.
        inputs: Their number, or their names.
        outputs: Their names, if they have any.
        states: Their number.
        parameters: Numbers, arrays or `Parameter`s, by name.
        dt: The sample time, 0 for continuous time, or None to take the partner's.
        x0: The initial state.
    """

    prior: StatePrior | None = None
    # The structure that this one is the sampled form of.
    continuous_form: Structure | None = None
    # Whether its weights suit standardised signals, and mean nothing in the user's units.
    black_box = False
    # The size in which training measures each output's error, once it has been trained.
    output_spreads: Array | None = None
    # The input ports and the output ports of width 0, which have no channel to bear their names.
    empty_ports: tuple[Names, Names] = ((), ())
    # Whether each input port takes a whole signal. Channels listed by name may pick from one.
    whole_ports = False
    # For a block that is one graph made from another diagram: that diagram, for drawings.
    inner: Diagram | None = None
    # Whether it adapts `inner` as it runs. Its last ports are then <name>_error and <name>_weights.
    learns = False

    def __init__(
        self,
        name: str,
        step: StepFunction,
        *,
        inputs: Channels,
        outputs: Channels | None = None,
        states: int = 0,
        parameters: Mapping[str, Parameter | ArrayLike] = {},
        dt: float | None = None,
        x0: ArrayLike = 0.0,
    ) -> None:
        weights = Weights.of(parameters)
        ninputs = named(inputs, "inputs")[0]
        graph = trace(name, step, count(states, "states", 0), ninputs, x0, weights)
        self._assemble(name, Wiring.of_block(name, graph), weights, dt, x0, inputs, outputs)

    def _assemble(
        self,
        name: str,
        wiring: Wiring,
        weights: Weights,
        dt: float | None,
        x0: ArrayLike,
        inputs: Channels | None = None,
        outputs: Channels | None = None,
        free_states: ArrayLike = False,
    ) -> None:
        self.name, self.weights = name, weights
        self.structure = Structure(wiring, weights.masks)
        self.dt = None if dt is None or dt is True else 0.0 if dt == 0 else positive(dt, "dt")
        self.nstates = wiring.states[-1].stop
        self.ninputs, self.inputs = named(inputs, f"inputs of {name!r}", wiring.ninputs)
        self.noutputs, self.outputs = named(outputs, f"outputs of {name!r}", len(wiring.outputs))
        self.x0: Array = locked(vector(x0, self.nstates, "x0"))
        self.free_states = locked(vector(free_states, self.nstates, "trainable") != 0)
        self.clocks: tuple[Clock, ...] = ()
        # The states of tap lines and memories that nobody has given a start.
        self.memories = np.zeros(self.nstates, bool)

    @staticmethod
    def from_wiring(*args: Any, **options: Any) -> Diagram:
        """A diagram from parts that are already graphs."""
        diagram = object.__new__(Diagram)
        diagram._assemble(*args, **options)
        return diagram

    def replace(self, **changes: Any) -> Self:
        changed = copy.copy(self)
        vars(changed).update(changes)
        return changed

    @property
    def wiring(self) -> Wiring:
        return self.structure.wiring

    @property
    def is_continuous(self) -> bool:
        return self.dt == 0 and self.nstates > 0

    @property
    def is_clock(self) -> np.ndarray:
        """For each state, whether it only keeps the time."""
        return np.isin(np.arange(self.nstates), [clock.state for clock in self.clocks])

    def state_from(self, x0: ArrayLike | None, what: str = "x0") -> Array:
        """A whole state from a caller's, which may leave out the clocks. None gives its own `x0`."""
        if x0 is None:
            return self.x0
        if (given := finite(x0, what)).ndim and given.size == self.nstates:
            return given.ravel()
        state = self.x0.copy()
        state[~self.is_clock] = vector(given, self.nstates - len(self.clocks), what)
        return state

    def clocked(self, dt: float | None) -> Self:
        """The same diagram, with clocks that keep this sample time if it has none of its own."""
        if self.dt is not None or dt is None or not self.clocks:
            return self
        names = list(self.weights)
        return self.with_weights({names[clock.period]: dt for clock in self.clocks})

    @property
    def input_labels(self) -> Names:
        return labels(self.inputs, self.ninputs, "u")

    @property
    def output_labels(self) -> Names:
        return labels(self.outputs, self.noutputs, "y")

    @property
    def input_ports(self) -> dict[str, list[int]]:
        """The positions of each port's channels: y[0] and y[1] make the port y."""
        return ports(self.input_labels) | {name: [] for name in self.empty_ports[0]}

    @property
    def output_ports(self) -> dict[str, list[int]]:
        return ports(self.output_labels) | {name: [] for name in self.empty_ports[1]}

    @property
    def parameters(self) -> Array:
        """The trainable numbers, block by block, and then any trainable initial states."""
        return np.concatenate([self.weights.stored[self.weights.free], self.x0[self.free_states]])

    @property
    def parameter_names(self) -> list[str]:
        return self.weights.labels() + [f"x0[{i}]" for i in np.flatnonzero(self.free_states)]

    def with_parameters(self, theta: ArrayLike) -> Self:
        """The same diagram with new values of `parameters`. Nothing is compiled."""
        split = len(self.weights.free)
        values = vector(theta, split + int(self.free_states.sum()), "theta")
        x0 = self.x0.copy()
        x0[self.free_states] = values[split:]
        return self.replace(weights=self.weights.with_free(values[:split]), x0=locked(x0))

    def with_weights(self, values: Mapping[str, ArrayLike]) -> Self:
        """The same diagram with new values of some named parameters, frozen or not."""
        return self.replace(weights=self.weights.with_named(values))

    def with_initial_state(self, x0: ArrayLike, trainable: ArrayLike = False) -> Self:
        """The same diagram, starting from `x0`. Trainable states join `parameters`."""
        free = vector(trainable, self.nstates, "trainable") != 0
        start, unset = locked(self.state_from(x0)), np.zeros_like(self.memories)
        return self.replace(x0=start, free_states=locked(free), memories=unset)

    def frozen(self, *names: str) -> Self:
        """The same diagram with the named parameters or blocks, or all, left out of training.

        Gradients still pass through what is frozen.
        """
        owners = {key: {key, *key.split(".")} for key in self.weights}
        if unknown := set(names).difference(*owners.values()):
            raise ValueError(f"nothing is named {sorted(unknown)}; there are {list(self.weights)}")
        weights = Weights(
            Weight(key, p.frozen_at(value), value)
            if not names or owners[key] & set(names)
            else Weight(key, p, value)
            for key, p, value in self.weights.entries()
        )
        free = self.free_states & bool(names)
        return self.replace(
            weights=weights, structure=Structure(self.wiring, weights.masks), free_states=free
        )

    def named(
        self,
        name: str | None = None,
        *,
        inputs: Channels | None = None,
        outputs: Channels | None = None,
    ) -> Self:
        """The same diagram, sharing its weights, under another name or with named signals."""
        return self.replace(
            name=name or self.name,
            inputs=named(inputs, "inputs", self.ninputs)[1] or self.inputs,
            outputs=named(outputs, "outputs", self.noutputs)[1] or self.outputs,
            whole_ports=self.whole_ports and (inputs is None or isinstance(inputs, str | Mapping)),
        )

    def renamed(self, /, **names: str) -> Self:
        """The same diagram with whole ports renamed, in and out: `renamed(y="measured")`."""
        known = list(self.input_ports | self.output_ports)
        if unknown := [name for name in names if name not in known]:
            raise ValueError(f"{self.name!r} has no port {unknown[0]!r}; its ports are {known}")
        for name in names.values():
            check_kind(name, str, "a port's new name", "a string")

        def side(given: Names, shown: Names) -> Names:
            return with_ports_renamed(shown, names) if names.keys() & ports(shown) else given

        return self.replace(
            inputs=side(self.inputs, self.input_labels),
            outputs=side(self.outputs, self.output_labels),
            empty_ports=tuple(with_ports_renamed(empty, names) for empty in self.empty_ports),
        )

    @property
    def blocks(self) -> dict[str, Diagram]:
        """The blocks and subsystems of its top level by name, with their present parameters."""
        from nncontrol.diagrams.subsystems import members

        return members(self)

    def outline(self) -> tuple[Level, tuple[Part, ...]]:
        """Its top level and all its parts, with the names that its ports have at present."""
        wiring = self.wiring
        names: dict[str, Any] = {"inputs": self.inputs, "outputs": self.outputs}
        if wiring.is_block:
            part = wiring.parts[0]._replace(inner=self.inner, learns=self.learns, **names)
            wiring = dataclasses.replace(wiring, parts=(part,))
        return (wiring.level or wiring.flat_level())._replace(**names), wiring.parts

    def probed(self, *signals: str) -> Diagram:
        """The same diagram with these signals as further outputs, under the same names.

        A signal is named as a wire ("e", "y[1]"), as a block's port ("plant.u"), as all the outputs
        of a block ("net"), or by a path into a subsystem ("controller.filter.y").
        """
        from nncontrol.diagrams.probes import probed

        return probed(self, signals)

    def opened(self, signal: str) -> Diagram:
        """The loop broken at a signal, which is named as for `probed`.

        The signal "u" becomes an output, and the blocks at its level read a new input "u_in" in its
        place. At a block's input port, as in "plant.u", that block alone does.
        """
        from nncontrol.diagrams.probes import opened

        return opened(self, signal)

    def step(self, x: Any, u: Any, p: Mapping[str, Any] | None = None) -> list[Any]:
        """The next state and the output, for use inside another block's equations.

        `p` gives each of `weights` by name, and may hold signals. Without it they are constants.
        """
        values = self.weights if p is None else p
        return replay(self.structure.graph, x, u, *(values[name] for name in self.weights))

    def __call__(self, u: ArrayLike) -> Array:
        """The outputs for inputs of shape (inputs, samples), or (samples,) if there is one."""
        from nncontrol.diagrams.simulation import free_run

        values = finite(u, "u")
        one_sample = values.ndim == 0 or (values.ndim == 1 and self.ninputs > 1)
        columns = values.reshape(-1, 1) if one_sample else np.atleast_2d(values)
        if columns.ndim > 2 or len(columns) != self.ninputs or self.is_continuous:
            raise ValueError(
                f"{self.name!r} takes {self.ninputs} inputs in discrete time, not an array of "
                f"shape {values.shape}; see also simulate(record)"
            )
        y = free_run(self, columns.T, self.x0).y.T
        return y[:, 0] if one_sample else y[0] if values.ndim == len(y) == 1 else y

    def simulate(self, record: Record, warmup: int = 0, x0: ArrayLike | None = None) -> Response:
        """Run freely on the record's inputs, and return a `control.TimeResponseData`.

        Args:
            warmup: The number of samples whose measured outputs are used to estimate the state.
                No later output is read.
            x0: The initial state, or the first guess of it in a warm-up.
        """
        from nncontrol.diagrams.prediction import simulate

        return simulate(self, record, warmup, x0)

    def predict(self, record: Record, steps: int = 1) -> Response:
        """Predict each output from the inputs and the outputs measured `steps` samples before it."""
        from nncontrol.diagrams.prediction import predict

        return predict(self, record, steps)

    def estimate_state(self, record: Record, x0: ArrayLike | None = None) -> Array:
        """The state just after the record's last sample, estimated from its inputs and outputs."""
        from nncontrol.diagrams.prediction import estimate_state

        return estimate_state(self, record, x0)

    def filtered(
        self, u: Array, y: Array, x0: Array | None = None, predicting: bool = False
    ) -> Trajectory:
        """The state estimator behind `simulate` and `predict`, on rows of samples."""
        from nncontrol.diagrams.estimation import filtered

        return filtered(self, u, y, x0, predicting)

    def discretize(self, dt: float, substeps: int = 4, method: str = "rk4") -> Diagram:
        """The whole diagram sampled every `dt`, with its input held in between.

        Fixed linear dynamics are sampled exactly, and others by `substeps` steps of RK4. With
        `method="euler"`, all take Euler steps.
        """
        from nncontrol.diagrams.sampling import discretize

        return discretize(self, positive(dt, "dt"), count(substeps, "substeps", most=1000), method)

    def plot(self, dual: bool = False, depth: int = 1) -> Any:
        """Draw the blocks and their wires, or the dual that BPTT runs, and return the figure.

        Args:
            depth: How many levels are shown. Subsystems below those are boxes with a double edge.
        """
        from nncontrol.diagrams.drawing.painting import draw

        return draw(self, dual, count(depth, "depth"))

    def __repr__(self) -> str:
        timing = "continuous" if self.is_continuous else f"dt {self.dt:g}" if self.dt else ""
        sizes = [
            display.plural(self.nstates, "state"),
            display.plural(len(self.parameters), "parameter"),
        ]
        ends = f"{_brief(self.input_labels)} -> {_brief(self.output_labels)}"
        head = f"{self.name}: {ends} ({', '.join(filter(None, [*sizes, timing]))})"
        if self.wiring.is_block:
            rows: list[list[Any]] = [
                [key, float(value) if np.ndim(value) == 0 else " x ".join(map(str, value.shape))]
                for key, parameter, value in self.weights.entries()
                if parameter.trainable.any()
            ]
            return "\n".join(filter(None, [head, display.table(rows, "  ")]))
        level, blocks = self.outline()[0], self.blocks.values()
        names = {
            (index, channel): name
            for index, member in enumerate(level.members)
            for channel, name in enumerate(bus(member.name, len(member.signals)))
        }
        names |= {(OUTSIDE, i): name for i, name in enumerate(self.input_labels)} | level.names()
        rows = [["block", "reads", "gives", "states", "parameters", ""]]
        for index, (member, block) in enumerate(zip(level.members, blocks, strict=True)):
            reads = _brief(tuple(names[end] for end in member.sources))
            gives = _brief(tuple(names[index, channel] for channel in range(block.noutputs)))
            kind = "subsystem" if member.level else "learns" if block.learns else ""
            rows.append([member.name, reads, gives, block.nstates, len(block.parameters), kind])
        shown = tuple(names[end] for end in level.results)
        last = f"\n  output: {_brief(shown)}" if shown != self.outputs else ""
        return f"{head}\n{display.table(rows, '  ')}{last}"


def _brief(names: Names) -> str:
    """The channels, with y[0] to y[5] as y[0:6]."""
    pieces: list[str] = []
    for port, run in groupby(names, port_of):
        own = tuple(run)
        pieces += [f"{port}[0:{len(own)}]"] if len(own) > 2 and own == bus(port, len(own)) else own
    return ", ".join(pieces if len(pieces) < 8 else (*pieces[:4], "...", pieces[-1])) or "nothing"

"""What each learner in a diagram did during a run."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from nncontrol import display
from nncontrol.arrays import Array
from nncontrol.backends.native.loop import Loop, compiled
from nncontrol.diagrams.diagram import Diagram
from nncontrol.diagrams.simulation import DIVERGED
from nncontrol.diagrams.structure import Structure
from nncontrol.diagrams.wiring import Part

# A plot takes the RMS error over this many windows, and the weights at about one point a pixel.
WINDOWS, POINTS = 200, 1000


class _Learner(NamedTuple):
    """A part that learns, and the places of its errors and its weights among its outputs."""

    part: int
    errors: range
    weights: range

    @classmethod
    def of(cls, index: int, part: Part) -> _Learner:
        assert part.inner
        (outputs,) = part.graph.output_shapes[1]
        first = outputs - len(part.inner.weights.free)
        return cls(index, range(part.inner.noutputs, first), range(first, outputs))


@compiled
def _recorder(structure: Structure, learners: tuple[_Learner, ...]) -> Loop:
    step, wiring = structure.step(), structure.wiring
    arguments, _ = wiring.evaluate(step.x, step.u, step.weights)
    written, optional = {"y": step.y}, {"x": step.x}
    for part, errors, weights in learners:
        _, y = wiring.parts[part].graph(*arguments[part])
        written[f"errors{part}"], optional[f"weights{part}"] = y[[*errors]], y[[*weights]]
    return Loop(
        fixed={"weights": step.stored},
        read={"u": step.u},
        carried={"final": (step.x, step.following)},
        written=written,
        optional=optional,
        in_pieces=True,
        unroll=True,
    )


class _Replay:
    """A run that can be repeated exactly. Results go by each learner's place among the parts."""

    def __init__(self, diagram: Diagram, u: Array, x0: Array) -> None:
        self.diagram, self.u, self.x0, self.parts = diagram, u, x0, diagram.outline()[1]
        self.learners = tuple(_Learner.of(i, x) for i, x in enumerate(self.parts) if x.learns)
        self.first = self.run(u, x0)

    def run(self, u: Array, x0: Array, *optional: str) -> dict[str, Array]:
        loop, stored = _recorder(self.diagram.structure, self.learners), self.diagram.weights.stored
        return loop([0, len(u)], weights=stored, u=u, final=x0, **dict.fromkeys(optional, True))

    @cached_property
    def weights(self) -> dict[int, Array]:
        names = {part: f"weights{part}" for part, _, _ in self.learners}
        run = self.run(self.u, self.x0, *names.values())
        return {part: run[name].T for part, name in names.items()}

    def last_model(self, part: int) -> Diagram:
        inner, name = self.parts[part].inner, f"weights{part}"
        assert inner
        return inner.with_parameters(self.run(self.u[-1:], self.first["final"], name)[name][0])


class LearningRun(Mapping[str, "History"]):
    """The `History` of each learner, by its name or, within a subsystem, by its path.

    Weights and states would take most of a run's time and memory. So they are written only when
    they are first read, by a repeat of the run that is exact to the last bit.
    """

    def __init__(self, diagram: Diagram, u: Array, x0: Array, dt: float) -> None:
        self._replay = replay = _Replay(diagram, u, x0)
        self.u, self.y, self.dt, self._histories = u, replay.first["y"], dt, {}
        for part, _, _ in replay.learners:
            name = diagram.name if diagram.learns else replay.parts[part].name
            self._histories[name] = History(replay, part, name, dt)

    def states(self) -> Array:
        return self._replay.run(self.u, self._replay.x0, "x")["x"].T

    def divergence(self) -> tuple[int, str] | None:
        """The first sample at which a learner's error has blown up, and that learner's name."""
        found, final = [], self._replay.first["final"][0]
        for name, history in self.items():
            if not (within := abs(history.errors) < DIVERGED).all():
                found.append((int(np.argmin(within.all(axis=0))), name))
            elif not np.isfinite(final[self._replay.diagram.wiring.states[history.part]]).all():
                found.append((len(self.u), name))
        return min(found, default=None)

    def __getitem__(self, name: str) -> History:
        if name not in self._histories:
            raise KeyError(f"there is no learner {name!r}; there are {list(self)}")
        return self._histories[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._histories)

    def __len__(self) -> int:
        return len(self._histories)

    def __repr__(self) -> str:
        tenth = -(-len(self.u) // 10)
        rows = [["learner", "RMS error in the first tenth", "in the last tenth"]]
        for name, history in self.items():
            ends = history.errors[:, :tenth], history.errors[:, -tenth:]
            rows.append([name, *(", ".join(f"{x:.3g}" for x in _rms(end)) for end in ends)])
        return display.table(rows)

    def plot(self) -> Any:
        """Draw each learner's running RMS error above its weights, and return the figure."""
        return _figure(self, self.dt)


class History:
    """One learner's part in a run.

    Attributes:
        errors: Each output that learns less its target, as (outputs, samples).
    """

    def __init__(self, replay: _Replay, part: int, name: str, dt: float) -> None:
        self._replay, self.part, self.name, self.dt = replay, part, name, dt
        self.errors = replay.first[f"errors{part}"].T

    @property
    def weights(self) -> Array:
        """w(k), as (parameters, samples), in the order of `model.parameter_names`."""
        return self._replay.weights[self.part]

    @cached_property
    def model(self) -> Diagram:
        """The learner's diagram, with the weights that it has after the last sample."""
        return self._replay.last_model(self.part)

    def plot(self) -> Any:
        """Draw the running RMS of the errors above the weights, and return the figure."""
        return _figure({self.name: self}, self.dt)


def _rms(errors: Array) -> Array:
    return np.sqrt(np.mean(errors**2, axis=-1))


def _figure(histories: Mapping[str, History], dt: float) -> Any:
    figure, axes = display.figure(2, len(histories), sharex=True)
    for history, (above, below) in zip(histories.values(), axes.reshape(2, -1).T, strict=True):
        samples = history.errors.shape[1]
        window = -(-samples // WINDOWS)
        starts = np.arange(0, samples, window)
        rms = np.array([_rms(history.errors[:, k : k + window]) for k in starts])
        for index, errors in enumerate(rms.T):
            above.plot(dt * starts, errors, linewidth=1, label=f"errors[{index}]")
        if rms.any():
            above.set_yscale("log", nonpositive="mask")
        if rms.shape[1] > 1:
            above.legend(frameon=False)
        above.set_title(history.name, parse_math=False)
        above.set_ylabel("RMS error")
        shown = np.arange(0, samples, -(-samples // POINTS))
        below.plot(dt * shown, history.weights[:, shown].T, linewidth=0.6)
        below.set(xlabel="time", ylabel="weights")
    return figure

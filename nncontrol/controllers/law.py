"""What a design hands to the supervisor: a control law, in scaled units.

    law = ControlLaw(diagram, at_rest)          # or Law.block(), for one written as equations
    controller = Supervisor(task, law).controller("its name")      # as Design.build does

The diagram's input ports are any of the fields of `Now`. Its output port `command` is the plant's
input, before the limits. An output port `fallen_back` sets that flag of the status, and any other
is shown in `run.adaptation`. A law adapts if it reads `learning`.

The law's weights keep their names in `controller.diagram`. They are frozen there, unless a `Learner`
holds them.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from nncontrol.blocks.equations import Equations
from nncontrol.controllers.specification import Specification
from nncontrol.controllers.task import ControlProblem
from nncontrol.diagrams.diagram import Diagram
from nncontrol.diagrams.layout import Layout
from nncontrol.diagrams.tracing import Values
from nncontrol.diagrams.user_functions import traced_results
from nncontrol.graph.symbols import concatenate, lift, symbol

Memory = dict[str, Any]


class Rest(NamedTuple):
    """An operating point to start from: the plant is at `y` under `u` and `measured`, and the
    model rests in the state `x` under the manipulated input `balance`. `u` is a guess unless it is
    `known`."""

    x: Any
    balance: Any
    u: Any
    y: Any
    measured: Any
    known: Any = 1

    @staticmethod
    def layout(task: Specification) -> Layout:
        sizes = task.order, task.moves, task.moves, task.outputs, len(task.measured), ()
        return Layout.of(dict(zip(Rest._fields, sizes, strict=True)), "an operating point")


class Now(NamedTuple):
    """The signals of one sample, all finite.

    Attributes:
        goal: Where the reference model is heading.
        transient: Its state, which is zero once it is there.
        target: Its present output.
        y: The measurement or, where that is not `seen`, the last good one.
        u: The input that was applied at the last sample.
        slip: By how much that differed from the one commanded.
        measured: The measured disturbances, and `last_measured` those of the last sample.
        lowest: The lowest input that the limits allow now.
        highest: The highest.
        stirred: Whether the set point has changed of late, so that there is something to learn.
        learning: Whether adaptation is switched on and the measurements are good.
    """

    goal: Any
    transient: Any
    target: Any
    y: Any
    seen: Any
    u: Any
    slip: Any
    measured: Any
    last_measured: Any
    lowest: Any
    highest: Any
    stirred: Any
    learning: Any

    @staticmethod
    def layout(task: Specification) -> Layout:
        shapes: dict[str, Any] = dict.fromkeys(("goal", "target", "y", "seen"), task.outputs)
        shapes |= dict.fromkeys(("u", "slip", "lowest", "highest"), task.moves)
        shapes |= dict.fromkeys(("measured", "last_measured"), len(task.measured))
        shapes |= {"transient": len(task.reference.A), "stirred": (), "learning": ()}
        return Layout.of(shapes, "the signals")


class ControlLaw(NamedTuple):
    """What a `Design` makes: a diagram in scaled units, and how it starts without a bump.

    Attributes:
        diagram: From any of the ports goal, target, y, u and others to the port command.
        at_rest: `at_rest(rest, p)` gives the diagram's state at an operating point, in NumPy calls.
            `rest` has `u`, `y`, `measured` and the model's state `x`, and `p` the weights by name.
            The result is the whole state, or a dictionary with that of some blocks (of an
            `Equations`: some named states). Whatever it leaves out starts from `x0`. It is used
            at the start, after a sensor has failed, and if the state has blown up.
        tuned: Bounds (lowest, highest) by name, for positive scalar weights that `Design.build` is to
            tune on perturbed copies of the model.
    """

    diagram: Diagram
    at_rest: Callable[[Any, Any], Any] | None = None
    tuned: Mapping[str, tuple[float, float]] = {}

    @property
    def adapts(self) -> bool:
        return "learning" in self.diagram.input_ports

    def state_at(self, rest: Mapping[str, Any], p: Any) -> Any:
        if self.at_rest is None:
            return self.diagram.x0
        arguments = Values(rest), p
        return traced_results(self.at_rest, arguments, lambda given: [self._whole(given)])[0]

    def _whole(self, given: Any) -> Any:
        diagram, wiring = self.diagram, self.diagram.wiring
        places = {part.name: at for part, at in zip(wiring.parts, wiring.states, strict=True)}
        if isinstance(diagram, Equations):
            places = diagram.layout.places
        if not isinstance(given, Mapping):
            places, given = {diagram.name: slice(0, diagram.nstates)}, {diagram.name: given}
        if unknown := [name for name in given if name not in places]:
            raise ValueError(f"at_rest names {unknown}, but the law's states are in {list(places)}")
        parts = {name: lift(given.get(name, diagram.x0[at])).ravel() for name, at in places.items()}
        for name, at in places.items():
            if (size := parts[name].size) != at.stop - at.start:
                raise ValueError(
                    f"at_rest gives {size} states for {name!r}, which has {at.stop - at.start}"
                )
        return concatenate([np.zeros(0), *parts.values()])


class Decision(NamedTuple):
    """The input, the law's next memory, and whether it has fallen back on its design."""

    u: Any
    memory: Memory
    fallen_back: Any = 0
    shown: dict[str, Any] = {}  # noqa: RUF012


class Law(ABC):
    """A law as one block. Its methods are written in NumPy calls, and compiled. `p` holds its
    parameters by name, and the memory's "measured" is `now.last_measured`."""

    # Whether it has weights that change online.
    adapts = False

    def __init__(self, task: ControlProblem) -> None:
        self.task = task
        self.parameters: dict[str, ArrayLike] = {}

    @abstractmethod
    def at_rest(self, rest: Rest, p: Any) -> Memory:
        """The memory with which it would hold this operating point."""

    @abstractmethod
    def decide(self, memory: Memory, now: Now, p: Any) -> Decision: ...

    def block(self) -> ControlLaw:
        signals, point = Now.layout(self.task).shapes, Rest.layout(self.task)
        p = Values({name: symbol(*np.shape(value)) for name, value in self.parameters.items()})
        memory = self.at_rest(Rest(**point.unpack(symbol(point.size))), p)

        def step(x: Any, u: Any, p: Any) -> tuple[Memory, Memory]:
            now = Now(**{"learning": 0} | u)
            made = self.decide(x | {"measured": now.last_measured}, now, p)
            outputs = {"command": made.u, "fallen_back": made.fallen_back}
            return x | made.memory, outputs | made.shown

        diagram = Equations(
            "law",
            step,
            inputs={name: s for name, s in signals.items() if self.adapts or name != "learning"},
            states={name: lift(value).shape for name, value in memory.items()},
            parameters=self.parameters,
        )
        return ControlLaw(diagram, self.at_rest)

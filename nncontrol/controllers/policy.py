"""A user's own diagram, in the user's units, as a law for the supervisor."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from nncontrol.blocks.equations import Equations
from nncontrol.controllers.integrators import Integrators
from nncontrol.controllers.law import ControlLaw, Memory, Now
from nncontrol.controllers.policy_ports import sources
from nncontrol.controllers.specification import Specification
from nncontrol.diagrams.diagram import Diagram
from nncontrol.graph.symbols import lift
from nncontrol.training.indirect import is_unsupervised


class Policy:
    """While no sensor gives a reading, the plant's input is held, and so is the diagram's state
    unless it reads `seen`."""

    def __init__(
        self,
        diagram: Diagram,
        task: Specification,
        driving: Sequence[int],
        at_rest: Callable[[Any, Any], Any] | None,
        anti_windup: bool,
    ) -> None:
        self.diagram, self.task, self.commands = diagram.frozen(), task, list(driving)
        self.own_start = at_rest
        self.moved, self.disturbed = map(task.scaling, (task.manipulated, task.measured))
        measured = task.input_names(task.measured)
        self.sources = sources(diagram, task.ports.outputs, task.moves, measured)
        self.reads = list(dict.fromkeys(signal for signal, _ in self.sources))
        self._check_feedback()
        self._check_learners()
        self.integrators = Integrators.of(diagram, driving)
        self.tracking = np.zeros((diagram.nstates, task.moves))
        if self.integrators and anti_windup and "applied" not in self.reads:
            feedback = [i for i, (signal, _) in enumerate(self.sources) if signal in ("y", "e")]
            self.tracking = self.integrators.tracking(feedback)

    def _check_feedback(self) -> None:
        if not {"y", "e"} & set(self.reads):
            raise ValueError(
                f"{self.diagram.name!r} reads neither y nor e, so no measurement would reach it; "
                "give the controller alone, such as nc.indirect_controller's and not a whole loop, "
                "with an input port y or e"
            )

    def _check_learners(self) -> None:
        """Each must pause when it is told to, and a scheme must know what the plant was given."""
        wiring = self.diagram.wiring
        gated = {wire for wire, (signal, _) in enumerate(self.sources) if signal == "adapting"}
        for part in self.diagram.outline()[1]:
            if part.learns and part.inner and is_unsupervised(part.inner):
                raise ValueError(
                    f"{part.name!r} would not learn of rate limits or missing readings; give a "
                    "scheme that is nested, changed or loaded nc.indirect_controller(..., "
                    "supervised=True), and keep its ports applied, seen and adapting"
                )
        for _, wires in wiring.schedule:
            gated |= {wire for wire in wires if gated & set(wiring.needs(wire))}
        for part in self.diagram.outline()[1]:
            # A learner's rate is its last input.
            if part.learns and not gated & set(part.sources[-1:]):
                raise ValueError(
                    f"{part.name!r} would learn from bad readings too, and could not be paused; "
                    "give each Learner rate='adapting', and the diagram that input"
                )

    def law(self) -> ControlLaw:
        diagram, shapes = self.diagram, Now.layout(self.task).shapes
        ports = ["goal", "target", "y", "seen", "u", "measured"]
        ports += ["learning"] * ("adapting" in self.reads)
        block = Equations(
            diagram.name,
            self._step,
            inputs={port: shapes[port] for port in ports},
            states={"state": diagram.nstates, "wanted": self.task.moves},
            parameters=diagram.weights.parameters,
        )
        shown = [name for i, name in enumerate(diagram.output_labels) if i not in self.commands]
        labels = [*block.outputs[: self.task.moves], *shown]
        return ControlLaw(block.named(outputs=labels).replace(inner=diagram), self._at_rest)

    def _step(self, x: Any, now: Any, p: Any) -> tuple[Memory, Memory]:
        applied, running = self.moved.outward(now.u), np.any(now.seen)
        state = x.state + self.tracking @ (applied - x.wanted)
        inputs = self._inputs(now.goal, now.target, now, now.get("learning", 0))
        following, outputs = self.diagram.step(state, inputs, p)
        wanted = np.where(running, outputs[self.commands], applied)
        shown = np.setdiff1d(np.arange(outputs.size), self.commands)
        if "seen" not in self.reads:
            following = np.where(running, following, state)
        following = {"state": following, "wanted": wanted}
        return following, {"command": self.moved.inward(wanted), "shown": outputs[shown]}

    def _inputs(self, goal: Any, target: Any, now: Any, adapting: Any) -> Any:
        sensed = self.task.scalings[1]
        r, y = np.linalg.inv(self.task.reference.gain) @ sensed.outward(goal), sensed.outward(now.y)
        signals = {"r": r, "y": y, "e": r - y, "ym": sensed.outward(target), "adapting": [adapting]}
        signals["seen"] = now.get("seen", np.ones(self.task.outputs))
        signals["applied"] = self.moved.outward(now.u)
        signals["measured"] = self.disturbed.outward(now.measured)
        return lift([signals[signal][channel] for signal, channel in self.sources])

    def _at_rest(self, rest: Any, p: Any) -> Memory:
        u, state = self.moved.outward(rest.u), self.diagram.x0
        if self.own_start:
            y, measured = (
                self.task.scalings[1].outward(rest.y),
                self.disturbed.outward(rest.measured),
            )
            point = {"u": u, "y": y, "measured": measured}
            state = ControlLaw(self.diagram, self.own_start).state_at(point, p)
        elif self.integrators:
            resting = self.integrators.at_rest(self._inputs(rest.y, rest.y, rest, 0), u)
            state = np.where(rest.known, resting, state)
        return {"state": state, "wanted": u}

    def described(self) -> tuple[list[str], list[str]]:
        """How it is wired and guarded, and what it lacks, in words."""
        shown = ("e = r - y" if signal == "e" else signal for signal in self.reads)
        lines, notes = [f"Reads {', '.join(shown) or 'nothing'}"], []
        is_stable = self.integrators and not self.integrators.shift.any()
        if self.tracking.any():
            lines.append("Anti-windup: its integrators track the applied input")
        elif not self.diagram.is_clock.all() and "applied" not in self.reads and not is_stable:
            notes.append("it does not read applied, so any integrator in it can wind up")
        return lines, notes

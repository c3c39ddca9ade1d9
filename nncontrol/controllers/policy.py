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


class Policy:
    """While no sensor gives a reading, its state and the plant's input are held."""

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
        self.integrators = Integrators.of(diagram, driving)
        self.tracking = np.zeros((diagram.nstates, task.moves))
        if self.integrators and anti_windup and "applied" not in self.reads:
            feedback = [i for i, (signal, _) in enumerate(self.sources) if signal in ("y", "e")]
            self.tracking = self.integrators.tracking(feedback)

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
        following = {"state": np.where(running, following, state), "wanted": wanted}
        return following, {"command": self.moved.inward(wanted), "shown": outputs[shown]}

    def _inputs(self, goal: Any, target: Any, now: Any, adapting: Any) -> Any:
        sensed = self.task.scalings[1]
        r, y = np.linalg.inv(self.task.reference.gain) @ sensed.outward(goal), sensed.outward(now.y)
        signals = {"r": r, "y": y, "e": r - y, "ym": sensed.outward(target), "adapting": [adapting]}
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
        learns = any(part.learns for part in self.diagram.outline()[1])
        is_stable = self.integrators and not self.integrators.shift.any()
        if self.tracking.any():
            lines.append("Anti-windup: its integrators track the applied input")
        elif not self.diagram.is_clock.all() and "applied" not in self.reads and not is_stable:
            notes.append("it does not read applied, so any integrator in it can wind up")
        if learns and "adapting" not in self.reads:
            notes.append(
                "it learns from bad readings too, and cannot be paused; "
                "give each Learner rate='adapting'"
            )
        return lines, notes

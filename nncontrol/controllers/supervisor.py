"""What every controller has around its law, wired into one diagram.

    r -> reference model -> law -> limiter -> u
    y -> reading checks  ->     -> status

Its inputs are r, y, applied and measured. Its outputs are u, the status, the reference model's
output, and what the law shows of its adaptation.
"""

from typing import Any

import numpy as np

from nncontrol.blocks.equations import Equations
from nncontrol.controllers.controller import Controller
from nncontrol.controllers.law import ControlLaw, Memory, Now, Rest
from nncontrol.controllers.model_free_checks import ModelFreeChecks
from nncontrol.controllers.reading_checks import ReadingChecks
from nncontrol.controllers.specification import Specification, Unmodelled
from nncontrol.controllers.task import ControlProblem
from nncontrol.controllers.wild_samples import LARGEST
from nncontrol.diagrams.connections import connect
from nncontrol.diagrams.diagram import Diagram
from nncontrol.diagrams.layout import Layout
from nncontrol.diagrams.parameters import Weights
from nncontrol.records.channels import bus, check_periods, named, port_of
from nncontrol.simulation.status import Status

# In scaled units: the size of a state that has failed.
BLOWN_UP = 1e15
# The wires of those signals of `Now` whose names the controller's own ports have.
WIRES = {"target": "ym", "y": "reading", "u": "last_u", "measured": "disturbance"}


class Supervisor:
    """The wires, beside the signals of `Now`. Those marked * are in the user's units.

    starting, first_y: There has been no reading before, and the output to start from.
    restart, operating_point: The law's past is void, and the `Rest` to go on from.
    r_valid, complete: The set points are believed, and so is everything else.
    commanded*, held*: The last input as it was given, and as the plant had it.
    ramped: That input is known, so the rate limits apply.
    is_imposed, imposed*: A loop lacks its sensor, and the input that it gets.
    """

    def __init__(self, task: Specification, law: ControlLaw) -> None:
        self.task, self.law = task, law
        self.moved, self.sensed = task.scaling(task.manipulated), task.scalings[1]
        self.shapes = _shapes(task)
        _check_ports(law.diagram, task)
        self.blocks = [
            self._reference_model(),
            self._reading_checks(),
            self._law(),
            self._limiter(),
            self._status(),
        ]
        shapes = {name: s for block in self.blocks for name, s in block.layout.shapes.items()}
        # The law's states go by their own names, where the other blocks leave those free.
        own = {name: name.removeprefix("law.") for name in shapes}
        self.layout = Layout({k if own[k] in shapes else own[k]: s for k, s in shapes.items()})

    def controller(self, name: str) -> Controller:
        return Controller(self.diagram(name), self.layout, self.task, self.law.adapts, [])

    def diagram(self, name: str) -> Diagram:
        task, law = self.task, self.law.diagram
        inputs = Layout.of(self._ports("r y applied measured"), "inputs").sizes
        outputs = ["u", "status", "target", "adaptation"]
        made = connect(self.blocks, inputs=inputs, outputs=outputs, name=name)
        # The law's weights come last, and a tuner knows them by the law's own names.
        names = list(made.weights)
        names[len(names) - len(law.weights) :] = law.weights
        entries = zip(made.weights.entries(), names, strict=True)
        weights = Weights(entry._replace(name=key) for entry, key in entries)
        shown = [law.outputs[i] for i in _shown(law)]
        labels = [*bus("u", task.moves), "status", *bus("target", task.outputs), *shown]
        return made.replace(weights=weights, dt=task.ports.dt).named(outputs=labels)

    def _ports(self, names: str) -> dict[str, Any]:
        return {name: self.shapes[name] for name in names.split()}

    def _reference_model(self) -> Equations:
        """It goes on with the last valid set points."""
        reference, sensed = self.task.reference, self.sensed

        def step(x: Any, u: Any, p: Any) -> tuple[Memory, Memory]:
            first = np.linalg.inv(reference.gain) @ sensed.outward(u.first_y)
            r = np.where(abs(sensed.inward(u.r)) < LARGEST, u.r, np.where(u.starting, first, x.r))
            goal = sensed.inward(reference.gain @ r)
            change = goal - np.where(u.starting, u.first_y, x.goal)
            transient = reference.A @ np.where(u.starting, 0, x.transient) - reference.rest @ change
            own, ym = {"goal": goal, "transient": transient}, goal + reference.C @ transient
            outputs = {"ym": ym, "target": sensed.outward(ym), "r_valid": np.all(r == u.r)}
            return own | {"r": r}, own | outputs

        inputs, states = self._ports("r starting first_y"), self._ports("r goal transient")
        return Equations("reference model", step, inputs=inputs, states=states)

    def _reading_checks(self) -> Equations:
        task, learning = self.task, self.task.adapt and self.law.adapts
        inputs = self._ports("y applied measured goal ym r_valid commanded")
        if isinstance(task, Unmodelled):
            return ModelFreeChecks(task).block(inputs, learning)
        assert isinstance(task, ControlProblem)
        return ReadingChecks(task).block(inputs | self._ports("lowest"), learning)

    def _law(self) -> Equations:
        """The law with its restart. While it is not sound, the input is held."""
        task, law = self.task, self.law.diagram.clocked(self.task.ports.dt).frozen()
        parts = law.layout.shapes if isinstance(law, Equations) else {"state": (law.nstates,)}
        inner = Layout({f"law.{name}": shape for name, shape in parts.items()})
        signals, ports = Now.layout(task), law.output_ports
        read = {name: WIRES.get(name, name) for name in law.input_ports}
        offered = named({name: signals.sizes[name] for name in read}, "the signals")[1]

        def step(x: Any, u: Any, p: Any) -> tuple[Memory, Memory]:
            fresh = self.law.state_at(Rest.layout(task).unpack(u.operating_point), p)
            kept, given = x.started & ~u.restart, [u[wire].ravel() for wire in read.values()]
            state = {k: np.where(kept, x[k], value) for k, value in inner.unpack(fresh).items()}
            inputs = np.concatenate([[], *given])[[offered.index(name) for name in law.inputs]]
            following, y = law.step(inner.pack(state), inputs, p)
            following, command = inner.unpack(following), y[ports["command"]]
            sound = sum(np.sum(abs(part)) for part in (command, *following.values())) < BLOWN_UP
            return following | {"started": sound}, {
                "command": np.where(sound, command, u.last_u),
                "fallen_back": ~sound | np.sum(abs(y[ports.get("fallen_back", [])])),
                "adaptation": y[_shown(law)],
            }

        block = Equations(
            "law",
            step,
            inputs=self._ports(" ".join([*read.values(), "last_u restart operating_point"])),
            states={"started": ()} | inner.shapes,
            parameters=law.weights.parameters,
        )
        return block.replace(inner=law.inner if law.wiring.is_block and not law.learns else law)

    def _limiter(self) -> Equations:
        task, moved = self.task, self.moved

        def step(x: Any, u: Any, p: Any) -> tuple[Memory, Memory]:
            rates = (np.where(u.ramped, rate, rate * np.inf) for rate in task.rates)
            lowest, highest = (np.clip(u.held + rate, *task.limits) for rate in rates)
            imposed = np.clip(u.imposed, lowest, highest)
            floor, ceiling = (np.where(u.is_imposed, imposed, end) for end in (lowest, highest))
            # The slack keeps the rounding of the scaling from hiding that a limit is reached.
            wanted, slack = moved.outward(u.command), 1e-9 * moved.spread
            wanted = np.where(wanted > ceiling - slack, ceiling, wanted)
            command = np.where(wanted < floor + slack, floor, wanted)
            return {"command": command}, {
                "u": command,
                "commanded": x.command,
                "lowest": moved.inward(floor),
                "highest": moved.inward(ceiling),
                "saturated": np.any((command == lowest) | (command == highest)),
            }

        inputs = self._ports("command held ramped imposed is_imposed")
        return Equations("limiter", step, inputs=inputs, states=self._ports("command"))

    def _status(self) -> Equations:
        recorded = (
            self.task if isinstance(self.task, ControlProblem) and self.task.recorded else None
        )

        def step(x: Any, u: Any, p: Any) -> tuple[Memory, Memory]:
            flags = {
                Status.ADAPTING: u.learning,
                Status.PAUSED: (1 - u.learning) * self.law.adapts,
                Status.SATURATED: u.saturated,
                Status.OUTSIDE_DATA: _is_outside(recorded, u) if recorded else 0,
                Status.BAD_MEASUREMENT: ~u.complete,
                Status.FALLEN_BACK: np.any(u.is_imposed) | u.fallen_back,
            }
            return {}, {"status": sum(int(flag) * value for flag, value in flags.items())}

        ports = "learning saturated complete is_imposed fallen_back"
        inputs = self._ports(ports + " reading goal u disturbance" * bool(recorded))
        return Equations("status", step, inputs=inputs)


def _is_outside(task: ControlProblem, given: Any) -> Any:
    inputs = task.merged(task.scaling(task.manipulated).inward(given.u), given.disturbance)
    signals = np.concatenate([given.reading, given.goal, inputs])
    span = np.hstack([task.output_range, task.output_range, task.input_range])
    return np.any(abs(signals - span.mean(axis=0)) > 0.55 * np.ptp(span, axis=0) + 1e-9)


def _shapes(task: Specification) -> dict[str, Any]:
    """Of all the wires."""
    of_law = Now.layout(task).shapes
    shapes: dict[str, Any] = of_law | {wire: of_law[name] for name, wire in WIRES.items()}
    inputs = "applied", "command", "commanded", "held", "ramped", "imposed", "is_imposed"
    flags = "starting", "restart", "r_valid", "complete", "saturated", "fallen_back"
    shapes |= dict.fromkeys(inputs, task.moves) | dict.fromkeys(flags, ())
    shapes |= dict.fromkeys(("r", "first_y"), task.outputs)
    return shapes | {"operating_point": Rest.layout(task).size}


def _shown(law: Diagram) -> list[int]:
    return [i for i, x in enumerate(law.outputs) if port_of(x) not in ("command", "fallen_back")]


def _check_ports(law: Diagram, task: Specification) -> None:
    if law.is_continuous:
        raise ValueError(f"the law {law.name!r} is continuous; give its .discretize(dt)")
    check_periods(law.dt, task.ports.dt, (f"the law {law.name!r}", "the model"))
    sizes = Now.layout(task).sizes
    if len(law.inputs) < law.ninputs or not set(law.input_ports) <= set(sizes):
        found = list(law.input_ports) if law.inputs else "inputs without names"
        raise ValueError(f"the law {law.name!r} has {found}, but it can read only {list(sizes)}")
    for port, places in law.input_ports.items():
        if not {law.inputs[i] for i in places} <= set(bus(port, sizes[port])):
            raise ValueError(
                f"the law {law.name!r} reads {[law.inputs[i] for i in places]}, but that signal's "
                f"channels are {list(bus(port, sizes[port]))}"
            )
    if len(law.output_ports.get("command", [])) != task.moves:
        raise ValueError(
            f"the law {law.name!r} needs an output port 'command' of width {task.moves}, "
            f"but its outputs are {list(law.output_labels)}"
        )

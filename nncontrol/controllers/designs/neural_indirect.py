"""The textbook indirect scheme: a network that is trained through the identifier."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from nncontrol.arrays import Array, count
from nncontrol.blocks.delays import shift
from nncontrol.blocks.equations import parameters_of, run_inside
from nncontrol.blocks.mlp import MLP
from nncontrol.blocks.surrogate import surrogate
from nncontrol.controllers.controller import Controller
from nncontrol.controllers.designs.design import Design
from nncontrol.controllers.identifier import TUNING, Identifier
from nncontrol.controllers.law import Decision, Law, Memory, Now, Rest
from nncontrol.controllers.shell import Shell
from nncontrol.controllers.task import Task
from nncontrol.controllers.tuning import hold_time
from nncontrol.diagrams.diagram import Diagram
from nncontrol.diagrams.parameters import Parameter
from nncontrol.engines.bptt import BPTT
from nncontrol.engines.engine import Engine
from nncontrol.engines.rtrl import RTRL
from nncontrol.graph.symbols import concatenate, substitute
from nncontrol.identification.model import delay_line
from nncontrol.records.record import Record
from nncontrol.training.learning import Evidence, Space
from nncontrol.training.optimizers.descent import Descent, GradientDescent
from nncontrol.training.optimizers.extended_kalman import ExtendedKalman
from nncontrol.training.train import train

STEPS = 24
LOAD, MOVE_COST = 0.15, 0.1
# How far the adapted weights may go from the design's, and the errors too small to learn from.
FARTHEST, DEAD_ZONE = 1.0, 3.0


@dataclass(frozen=True)
class NeuralIndirect(Design):
    """A network sets the input's change from the set point and the latest outputs and inputs.

    It is trained through the frozen model, and then online: values come from the plant and
    derivatives from the identifier, which adapts too. It is here for studies of gradient methods,
    and the default design controls better.

    Args:
        engine: The online gradient method. BPTT cannot run online; RTRL gives its numbers.
        optimizer: The online update: `GradientDescent`, `Adam` or `ExtendedKalman`.
        hidden: The network's width.
    """

    engine: Engine = RTRL()  # noqa: RUF009
    optimizer: Descent | ExtendedKalman = GradientDescent(0.002)  # noqa: RUF009
    hidden: int = 10

    def build(self, task: Task) -> Controller:
        if isinstance(self.engine, BPTT) or not hasattr(self.engine, "recursion"):
            raise ValueError(
                f"{self.engine} cannot run online; use RTRL, DynamicBackprop or TruncatedBPTT"
            )
        if not isinstance(self.optimizer, Descent | ExtendedKalman):
            raise ValueError("online training needs GradientDescent, Adam or ExtendedKalman")
        if (reach := self.engine.reach()) is not None and reach <= task.dead_time:
            raise ValueError(
                f"{self.engine} gives the controller no gradient, since its input takes "
                f"{task.dead_time + 1} samples to act; use a depth of at least {task.dead_time + 2}"
            )
        loop, record = training_problem(task, self.hidden)
        # Short runs first: an untrained controller may not hold an unstable plant for long.
        linear = loop.frozen("net")
        fitted = partial(train, weight_decay=1e-2, standardise=False, progress=False)
        for samples in (len(record) // STEPS // 2, len(record) // 6, len(record)):
            fit = fitted(linear, record[:samples], iterations=30)
            linear = min(
                linear, fit.model, key=lambda one: np.nansum((one(record.u) - record.y) ** 2)
            )
        loop = fitted(loop.with_weights(linear.weights), record, iterations=100).model
        shell = Shell(_NeuralLaw(task, self, loop))
        return Controller(shell.diagram("neural indirect"), shell.layout, task, True, [])


class _Network:
    """The controller: its taps are its state."""

    def __init__(self, task: Task, hidden: int) -> None:
        self.task, depth = task, max(2, -(-task.core.nstates // task.outputs))
        self.ends = np.cumsum([(depth - 1) * task.outputs, (depth + task.dead_time) * task.moves])
        inputs = int(self.ends[-1]) + 3 * task.outputs
        width = count(hidden, "hidden", most=200)
        self.net = MLP(inputs, task.moves, width, output_gain=0.01, seed=task.seed)
        # It starts as a gentle integral controller: one that saturates at once has no gradient.
        samples = 10 if task.model.experience.span else hold_time(task)
        linear = np.zeros((task.moves, inputs))
        linear[:, : task.outputs] = (
            np.linalg.pinv(np.median(task.step_response(samples)[:, -1], axis=0), 1e-3) / samples
        )
        self.parameters = parameters_of(self.net, "net.") | {"linear": Parameter(linear, scale=1)}

    def at_rest(self, y: Any, u: Any) -> Any:
        return np.concatenate(
            [np.tile(y, self.ends[0] // len(y)), np.tile(u, np.diff(self.ends)[0] // len(u))]
        )

    def step(self, taps: Any, goal: Any, target: Any, y: Any, p: Any) -> tuple[Any, Any]:
        """The next taps, and the input before any limit."""
        outputs, inputs = np.split(taps, self.ends[:1])
        last = inputs[: self.task.moves]
        features = np.concatenate([goal, target, y, outputs, inputs])
        # Less what it would say had all come to rest, so that it rests only without an error.
        rested = np.concatenate([y, y, y, self.at_rest(y, last)])
        now, at_rest = (
            run_inside(self.net, "net.", p, [], v)[1] + p["linear"] @ v for v in (features, rested)
        )
        return shift(outputs, y)[0], last + now - at_rest


def _loop(task: Task, network: _Network, online: bool) -> Diagram:
    """The network around the model. Offline its inputs are (goal, target, load), and it gives y and
    the input's change. Online the plant's y and last input, and the identifier's state, replace
    the values that the model would have."""
    m, nu, n = task.outputs, task.moves, task.core.nstates
    ends = np.cumsum([n, network.ends[-1], task.lags.sum()])
    usual = task.input_range.mean(axis=0)[task.measured]

    def step(state: Any, signals: Any, p: Any) -> tuple[Any, Any]:
        x, taps, line, late = np.split(state, ends)
        goal, target, load, measured_y, applied, estimate, low, high = np.split(
            signals, np.cumsum([m, m, nu, m, nu, n, nu])
        )
        past_outputs, inputs = np.split(taps, network.ends[:1])
        if online:
            x, inputs = (
                surrogate(estimate, x),
                np.concatenate([surrogate(applied, inputs[:nu]), inputs[nu:]]),
            )
        y = run_inside(task.core, "model.", p, x, late)[1]
        y = surrogate(measured_y, y) if online else y
        outputs, wanted = network.step(np.concatenate([past_outputs, inputs]), goal, target, y, p)
        u = np.clip(wanted, *((low, high) if online else task.usable_range))
        line, late = delay_line(line, task.merged(u + load, usual), task.lags)
        x = run_inside(task.core, "model.", p, x, late)[0]
        return np.concatenate([x, outputs, shift(inputs, u)[0], line, late]), np.concatenate(
            [y, u if online else MOVE_COST * (wanted - inputs[:nu])]
        )

    point = task.points[0]
    x0 = np.concatenate(
        [
            point.x,
            network.at_rest(point.y, point.u[task.manipulated]),
            np.repeat(point.u, task.lags),
            point.u,
        ]
    )
    parameters = network.parameters | parameters_of(task.core, "model.")
    inputs = 3 * m + 4 * nu + n if online else 2 * m + nu
    return Diagram(
        "controller and model", step, inputs=inputs, states=len(x0), parameters=parameters, x0=x0
    )


def training_problem(task: Task, hidden: int = 10) -> tuple[Diagram, Record]:
    """A neural controller around the frozen model, and a record on which training makes it track."""
    random, hold, reference = np.random.default_rng(task.seed), hold_time(task), task.reference
    levels = np.array([task.points[i].y for i in random.integers(len(task.points), size=STEPS)])
    goals, transient, targets = np.repeat(levels, hold, axis=0), np.zeros(len(reference.A)), []
    for goal, change in zip(goals, np.diff(goals, axis=0, prepend=[task.points[0].y]), strict=True):
        transient = reference.A @ transient - reference.rest @ change
        targets.append(goal + reference.C @ transient)
    loads = np.roll(
        np.repeat(LOAD * random.normal(size=(STEPS, task.moves)), hold, axis=0), hold // 2, axis=0
    )
    wanted = np.hstack([targets, np.zeros_like(loads)])
    return _loop(task, _Network(task, hidden), False), Record(
        np.hstack([goals, targets, loads]).T, wanted.T
    )


class _NeuralLaw(Law):
    adapts = True

    def __init__(self, task: Task, design: NeuralIndirect, trained: Diagram) -> None:
        super().__init__(task)
        self.design, self.identifier, self.network = (
            design,
            Identifier(task),
            _Network(task, design.hidden),
        )
        self.loop = _loop(task, self.network, True).with_parameters(trained.parameters)
        self.parameters = self.identifier.parameters | TUNING | {"designed": self.loop.parameters}
        theta = self.loop.parameters
        self.space = Space(
            theta, theta - FARTHEST, theta + FARTHEST, 0 * theta, 1, self.loop.weights
        )
        self.step = self.loop.structure.step()
        engine: Any = design.engine
        self.recursion = engine.recursion(self.loop.structure, self.step)

    def _optimizer_memory(self) -> list[Array]:
        return self.design.optimizer.initial(self.space)

    def at_rest(self, rest: Rest, p: Any) -> Memory:
        task, inputs = self.task, self.task.merged(rest.u, rest.measured)
        loop = np.concatenate(
            [
                rest.x,
                self.network.at_rest(rest.y, rest.u),
                np.repeat(inputs, task.lags),
                inputs,
            ]
        )
        return (
            self.identifier.at_rest(rest, p)
            | {"loop": loop, "weights": p.designed}
            | {f"sensitivity{i}": np.zeros(s.shape) for i, s in enumerate(self.recursion.memory)}
            | {f"optimizer{i}": value for i, value in enumerate(self._optimizer_memory())}
        )

    def decide(self, memory: Memory, now: Now, p: Any) -> Decision:
        task, step, recursion, optimizer = (
            self.task,
            self.step,
            self.recursion,
            self.design.optimizer,
        )
        belief, remembered, fallen_back = self.identifier.update(memory, now, p)
        weights, theta = self.loop.weights, memory["weights"]
        places = np.arange(weights.stored.size) + len(weights.free)
        places[weights.free] = np.arange(len(weights.free))
        stored = np.split(
            concatenate([theta, weights.stored])[places], np.cumsum([w.size for w in step.stored])
        )
        signals = [
            now.goal,
            now.target,
            belief.load,
            now.y,
            now.u,
            belief.x,
            now.lowest,
            now.highest,
        ]
        given = {step.x: memory["loop"], step.u: concatenate(signals)}
        given |= {w: value.reshape(w.shape) for w, value in zip(step.stored, stored, strict=False)}
        given |= {s: memory[f"sensitivity{i}"] for i, s in enumerate(recursion.memory)}
        rows = self.loop.structure.in_parameter_order(recursion.outputs)[
            : task.outputs, : len(theta)
        ]
        following, outputs, rows, *sensitivities = substitute(
            [step.following, step.y, rows, *recursion.following], given
        )

        error = now.y - now.target
        learning = now.learning * np.any(abs(error) > DEAD_ZONE * task.noise)
        old = [memory[f"optimizer{i}"] for i in range(len(self._optimizer_memory()))]
        # Normalised, since a slow plant's sensitivities are large enough to make any rate too high.
        slopes = error @ rows / (1 + np.sum(rows * rows))
        change, new = optimizer.update(old, Evidence(theta, slopes, rows, error, 0), self.space)
        adapted = np.clip(theta + learning * change, p.designed - FARTHEST, p.designed + FARTHEST)
        remembered |= {"loop": following, "weights": np.where(fallen_back, p.designed, adapted)}
        remembered |= {
            f"sensitivity{i}": np.clip(s, -1e3, 1e3) for i, s in enumerate(sensitivities)
        }
        remembered |= {
            f"optimizer{i}": np.where(learning, *pair)
            for i, pair in enumerate(zip(new, old, strict=True))
        }
        shown = self.identifier.shown(belief) | {
            "weight change": np.sqrt(np.sum((theta - p.designed) ** 2))
        }
        return Decision(outputs[task.outputs :], remembered, fallen_back, shown)

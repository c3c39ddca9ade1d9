"""Narendra's indirect scheme: an identifier and a controller, both networks, both learning online."""

from dataclasses import dataclass, replace
from types import SimpleNamespace
from typing import Any

import numpy as np

from nncontrol.arrays import check_kind, count, positive
from nncontrol.blocks.equations import Equations
from nncontrol.controllers.controller import Controller
from nncontrol.controllers.designs.adaptive import Adaptive, Ahead
from nncontrol.controllers.designs.design import Design
from nncontrol.controllers.designs.neural_identifier import NeuralIdentifier
from nncontrol.controllers.designs.neural_policy import Policy
from nncontrol.controllers.designs.neural_training import as_record, runs, trained
from nncontrol.controllers.identifier import TUNING
from nncontrol.controllers.law import ControlLaw, Memory, Now, Rest
from nncontrol.controllers.supervisor import Supervisor
from nncontrol.controllers.task import ControlProblem
from nncontrol.controllers.tuning import Rehearsals
from nncontrol.diagrams.connections import connect
from nncontrol.diagrams.diagram import Diagram
from nncontrol.diagrams.parameters import constant
from nncontrol.diagrams.weight_inputs import weights_as_input
from nncontrol.engines.engine import Engine
from nncontrol.engines.rtrl import RTRL
from nncontrol.models.dead_time import delay_line
from nncontrol.records.record import Record
from nncontrol.training.learner import Learner
from nncontrol.training.learning import Rule
from nncontrol.training.optimizers.extended_kalman import ExtendedKalman

# A network is trained for each of these shares of the default design's penalty on moves.
PENALTIES = 1, 0.3
# An input this share of its range from its running mean is doing more than answering noise.
EXCITING = 0.05
# The penalty of `training_problem`, and the factor on it that makes its first gains sluggish.
STUDY_PENALTY, SLUGGISH = 0.01, 100


@dataclass(frozen=True)
class NeuralIndirect(Design):
    """A network sets the gains of a feedback from the identifier's state, and both learn online.

    The controller starts from the Riccati gains of the model, and is trained on many short runs of
    it. Online it descends the same loss, with values from the plant and derivatives from the
    identifier. The equations are in `neural_policy` and `neural_identifier`.

    Args:
        engine: The controller's online gradient method. BPTT cannot run online; RTRL gives its numbers.
        optimizer: Its online update. The weights are whitened, and the errors scaled so that a
            set-point step has a loss of about 1, so the same settings suit any plant.
        hidden: The width of its network.
        bound: The share by which its learning may raise the loss on the model, at most.
    """

    engine: Engine = RTRL()  # noqa: RUF009
    optimizer: Rule = ExtendedKalman(0.01, drift=1e-6)  # noqa: RUF009
    hidden: int = 8
    bound: float = 0.1

    def __post_init__(self) -> None:
        check_kind(self.engine, Engine, "engine", "one such as nc.RTRL()")
        check_kind(self.optimizer, Rule, "optimizer", "one such as nc.ExtendedKalman(0.01)")

    def build(self, task: ControlProblem) -> Controller:
        if self.engine.reach() == 0:
            raise ValueError(
                f"{self.engine} gives the controller no gradient through the plant's dynamics; "
                "use RTRL, DynamicBackprop or a TruncatedBPTT of depth 2 or more"
            )
        policy = Policy(task, count(self.hidden, "hidden", most=200))
        tuned = Adaptive().build(replace(task, adapt=False)).diagram.weights
        identifier = NeuralIdentifier(task, {name: tuned[name] for name in TUNING})
        rows, rehearsals, made = runs(policy), Rehearsals(task), []
        for penalty in tuned["move_penalty"] * np.array(PENALTIES):
            gains = policy.riccati_gains(penalty)
            net, weight = trained(policy, gains, penalty, rows)
            controller = Learner(
                policy.loop(net, gains, penalty, online=True),
                self.engine,
                self.optimizer,
                target={"miss": None, "move": None},
                rate="rate",
                within=np.sqrt(positive(self.bound, "bound")),
                name="controller",
            )
            law = _law(identifier, controller, policy, weight)
            made.append(Supervisor(task, law).controller("neural indirect"))
        return min(made, key=lambda one: rehearsals.cost(one.diagram))


def _law(
    identifier: NeuralIdentifier, controller: Diagram, policy: Policy, weight: float
) -> ControlLaw:
    task, estimator, nu = policy.task, identifier.estimator, policy.task.moves
    channels, waiting = task.model.ninputs, int(task.lags.sum())
    shapes: dict[str, Any] = Now.layout(task).shapes | dict.fromkeys(("slope", "v", "last_v"), nu)
    shapes |= {"late": channels, "line": waiting, "estimate": int(estimator.ends[-1])}

    def delay(x: Any, u: Any, p: Any) -> tuple[Memory, Memory]:
        line, late = delay_line(x.line, task.merged(u.u, u.last_measured), task.lags)
        return {"line": line}, {"line": line, "late": late}

    def dead_zone(x: Any, u: Any, p: Any) -> tuple[Memory, Memory]:
        """Weights that learn from noise, or without excitation, only drift. So they learn for one
        settling time after the innovations show more than noise while the loop is excited."""
        alarm = estimator.alarm(identifier.carried.unpack(u.carried)["surprise"])
        swing = u.u - x.mean
        excited = (u.stirred > 0) | np.any(
            abs(swing) > EXCITING * np.ptp(task.usable_range, axis=0)
        )
        left = np.where((alarm > 0) & excited, task.settling, np.maximum(x.left - 1, 0))
        following = {"left": left, "mean": x.mean + swing / max(task.settling, 1)}
        return following, {"rate": u.learning * (left > 0)}

    def predictor(x: Any, u: Any, p: Any) -> tuple[Memory, Memory]:
        """Through the dead time, with the inputs on their way as the model will feel them."""
        b, owners = estimator.belief(u.estimate, 0), np.repeat(np.arange(channels), task.lags)
        felt = u.late + task.merged(b.load, 0 * u.measured)
        slopes = task.merged(u.slope, 1 + 0 * u.measured)
        line = felt[owners] + slopes[owners] * (u.line - u.late[owners])
        v = felt[task.manipulated] + u.slope * (u.u - u.late[task.manipulated])
        held: Any = SimpleNamespace(u=v, measured=u.measured)
        ahead = Ahead(estimator, b._replace(load=0), line, held, p)
        return {}, {
            "state": np.concatenate([ahead.state, v]),
            "last_v": v,
            "bias": b.bias,
            "disturbance": ahead.measured,
            "ahead": task.transient_ahead(u.transient),
            "floor": v + u.slope * (u.lowest - u.u),
            "ceiling": v + u.slope * (u.highest - u.u),
            "weight": p.weight,
        }

    def inverse(x: Any, u: Any, p: Any) -> tuple[Memory, Memory]:
        moved = np.sqrt(np.sum(u.controller_weights**2))
        command = u.u + (u.v - u.last_v) / u.slope
        return {}, {"command": command, "gain": u.slope, "weight change": moved}

    def block(name: str, step: Any, reads: str, **options: Any) -> Diagram:
        return Equations(name, step, inputs={x: shapes[x] for x in reads.split()}, **options)

    shapes["carried"] = identifier.carried.size
    shapes["controller_weights"] = len(controller.output_ports["controller_weights"])
    blocks = [
        block("dead time", delay, "u last_measured", states={"line": waiting}),
        block(
            "dead zone", dead_zone, "u stirred learning carried", states={"left": (), "mean": nu}
        ),
        identifier.learner,
        identifier.memory,
        weights_as_input(identifier.network, "identifier_weights")
        .renamed(at="u")
        .named("actuator"),
        block(
            "predictor",
            predictor,
            "estimate late line slope u measured transient lowest highest",
            parameters=policy.model | {"weight": constant(weight)},
        ),
        controller.renamed(estimate="state"),
        block("inverse", inverse, "u v last_v slope controller_weights"),
    ]
    unread = {"target", "slip"}
    inputs = {name: size for name, size in Now.layout(task).sizes.items() if name not in unread}
    diagram = connect(
        blocks, inputs=inputs, outputs=["command", "gain", "weight change"], name="law"
    )

    def at_rest(rest: Rest, p: Any) -> Memory:
        line = np.repeat(task.merged(rest.u, rest.measured), task.lags)
        return identifier.at_rest(rest) | {"dead time": line, "dead zone": np.append(0, rest.u)}

    return ControlLaw(diagram, at_rest)


def training_problem(task: ControlProblem, hidden: int = 10) -> tuple[Diagram, Record]:
    """A sluggish neural controller round the frozen model, and the runs on which it should learn."""
    policy = Policy(task, count(hidden, "hidden", most=200))
    loop = policy.loop(
        policy.net, policy.riccati_gains(SLUGGISH * STUDY_PENALTY), STUDY_PENALTY, False
    )
    # Its signals are scaled already.
    return loop.replace(output_spreads=np.ones(loop.noutputs)), as_record(loop, runs(policy))

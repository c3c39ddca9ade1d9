"""Trains the neural controller offline, and finds how far it may then go online."""

from typing import Any, NamedTuple

import numpy as np

from nncontrol.arrays import Array
from nncontrol.blocks.equations import Equations, parameters_of, run_inside
from nncontrol.controllers.designs.neural_policy import Policy
from nncontrol.controllers.law import Memory
from nncontrol.controllers.tuning import hold_time
from nncontrol.diagrams.diagram import Diagram
from nncontrol.diagrams.parameters import Parameter, constant
from nncontrol.records.record import Record
from nncontrol.training.derivatives import jacobian
from nncontrol.training.train import train

# The runs share this many samples, unless that would leave too few to cover the range.
SAMPLES, FEWEST_RUNS = 4000, 32
# A run lasts this many settling or response times.
RUN_LENGTH = 1.5
# A third of the steps are this much smaller. Each meets a load of about this share of the range.
SMALL_STEP, LOAD = 0.2, 0.03
# Weight decay, as a share of the loss.
DECAY = 1e-3
ROUNDS, ITERATIONS = 3, 12
# The directions in which the output layer learns online.
DIRECTIONS = 8


class Trained(NamedTuple):
    """The network, whose `shift` is what learns online, and the weight of the errors there.

    A shift of norm s adds s^2 of itself to the loss on the training runs, to second order.
    """

    net: Diagram
    weight: float


def runs(policy: Policy) -> Array:
    """Rows of the offline loop's inputs, of shape (runs, samples, inputs): each run starts at rest,
    and answers a load and a step toward another rest point."""
    task, reference = policy.task, policy.task.reference
    random, room = np.random.default_rng(task.seed), np.ptp(task.usable_range, axis=0)
    length = round(min(RUN_LENGTH * max(task.settling, *task.patience), hold_time(task)))
    rows = np.zeros((max(SAMPLES // length, FEWEST_RUNS), length, policy.signals.size + 1))
    at = policy.signals.places
    rows[:, 0, -1], rows[..., at["weight"]], rows[..., at["disturbance"]] = 1, 1, policy.usual
    rows[..., at["floor"]], rows[..., at["ceiling"]] = task.usable_range
    for run in rows:
        first, second = random.permutation(len(policy.states))[:2]
        share = random.uniform(0, 1.1) * random.choice([1, 1, SMALL_STEP])
        change = share * (policy.outputs[second] - policy.outputs[first])
        load = LOAD * room * random.normal(size=task.moves)
        run[:, at["goal"]] = policy.outputs[first] + change
        run[0, at["estimate"]] = policy.states[first] + np.append(np.zeros(policy.order), load)
        transient = -reference.rest @ change
        for row in run:
            row[at["ahead"]] = transient = reference.A @ transient
    return rows


def as_record(loop: Diagram, rows: Array) -> Record:
    u = rows.reshape(-1, loop.ninputs).T
    return Record(u, np.zeros((loop.noutputs, u.shape[1])))


def trained(policy: Policy, gains: Array, penalty: float, rows: Array) -> Trained:
    """Each round weights a run by the inverse of its loss plus the median one, so that a step that
    the limits make impossible does not drown the rest."""
    loop, rows = policy.loop(policy.net, gains, penalty, online=False), rows.copy()
    weights = rows[..., policy.signals.places["weight"]]
    for _ in range(ROUNDS):
        weights[:] = 1
        losses = np.sum(loop(as_record(loop, rows).u) ** 2, axis=0).reshape(len(rows), -1).sum(1)
        weights[:] = (losses + np.median(losses))[:, None, None] ** -0.5
        record, decay = as_record(loop, rows), DECAY * len(rows) / 2
        options: dict[str, Any] = {"standardise": False, "progress": False}
        loop = train(loop, record, iterations=ITERATIONS, weight_decay=decay, **options).model

    layer = loop.frozen("net.W1", "net.b1")
    slopes = jacobian(layer, record).reshape(-1, len(layer.parameters))
    curvatures, directions = np.linalg.eigh(slopes.T @ slopes + decay * np.eye(slopes.shape[1]))
    whitened = directions * np.sqrt(np.sum(loop(record.u) ** 2) / curvatures)
    return Trained(
        _shifting(loop.blocks["net"], whitened[:, -DIRECTIONS:]), float(np.median(weights))
    )


def _shifting(net: Diagram, directions: Array) -> Diagram:
    """The frozen network, whose output layer moves along these columns."""
    net, split = net.frozen(), net.weights["W2"].size

    def step(x: Any, u: Any, p: Any) -> tuple[Memory, Memory]:
        change = p.directions @ p.shift
        moved = {"W2": p.W2 + change[:split].reshape(p.W2.shape), "b2": p.b2 + change[split:]}
        return {}, {"gains": run_inside(net, "", p | moved, [], u.point)[1]}

    shift = Parameter(np.zeros(directions.shape[1]), scale=1)
    parameters = parameters_of(net, "") | {"directions": constant(directions), "shift": shift}
    return Equations("net", step, inputs={"point": net.ninputs}, parameters=parameters)

"""A block whose state is the weights of a diagram, and which learns them as it runs."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import ArrayLike

from nncontrol.arrays import Indices, check_kind, positive, vector
from nncontrol.diagrams.diagram import Diagram
from nncontrol.diagrams.parameters import Weight, Weights, constant, unused_prefix
from nncontrol.diagrams.systems import Block, as_diagram
from nncontrol.diagrams.weight_inputs import untrained
from nncontrol.diagrams.wiring import Wiring
from nncontrol.engines.engine import Engine, Keyed
from nncontrol.engines.forward import keyed
from nncontrol.engines.losses import Cost, Loss
from nncontrol.engines.rtrl import RTRL
from nncontrol.engines.traced_losses import differentiable
from nncontrol.graph.graph import Graph
from nncontrol.graph.symbols import lift, symbol
from nncontrol.records.channels import bus
from nncontrol.training.coordinates import Coordinates
from nncontrol.training.learner_step import learner_step, with_outputs
from nncontrol.training.learning import Learning, Rule, Space
from nncontrol.training.priors import Prior


class Learner(Diagram):
    """Runs a diagram, and after each sample moves its weights w toward a target d:

        y(k) = diagram(u(k); w(k)),    e(k) = y(k) - d(k),    w(k+1) = w(k) + step(e(k), dy(k)/dw)

    The engine gives dy/dw and the optimizer the step. The inputs are the diagram's, then the
    target and any `rate`. The outputs are the diagram's, then `<name>_error` and `<name>_weights`.

    Args:
        engine: `RTRL`, `DynamicBackprop`, `StaticBackprop`, or `TruncatedBPTT` at a stride of 1.
        optimizer: `GradientDescent`, `Adam`, `ExtendedKalman` or another `OnlineOptimizer`. A
            schedule is not used, since a run has no end; give `rate` for one.
        target: The name of the signal that the outputs should follow. A dictionary names one for
            each output port that learns, or None for zero, as for a penalty. Where a target is
            NaN, that output teaches nothing.
        rate: The name of an input that multiplies each step, if there is to be one. At 0 the
            sample is passed over.
        within: The furthest that the weights may go from their start, as the norm of their
            changes in their scales. Each `Parameter`'s own bounds hold too.
        loss: As for `train`.
        output_weights: The weight of the loss on each output that learns.
        update_first: Whether the outputs that do not learn, and the next state, use w(k+1). A
            controller then acts at once on the error that it has just measured.
        correct_state: Whether the diagram's state also moves by dx/dw times each step, to where
            the new weights would have led. With the Kalman optimizer this is the two-stage Kalman
            filter, and it lets weights learn faster than the diagram settles. It needs `RTRL`, and
            includes `update_first`.
    """

    learns = True

    def __init__(
        self,
        diagram: Block,
        engine: Engine,
        optimizer: Rule,
        *,
        target: str | Mapping[str, str | None] = "target",
        rate: str | None = None,
        within: float | None = None,
        loss: str | Loss = "squared",
        output_weights: ArrayLike = 1.0,
        update_first: bool = False,
        correct_state: bool = False,
        name: str = "learner",
    ) -> None:
        inner = as_diagram(diagram)
        _check(inner, engine, optimizer)
        if correct_state and not isinstance(engine, RTRL):
            raise ValueError(f"correct_state needs dx/dw, which {engine} does not keep; use RTRL")
        learnt, targets = _targets(inner, target)
        _check_reach(
            inner, engine, [i for i, x in zip(learnt, targets, strict=True) if x] or learnt
        )
        emphasis = vector(output_weights, len(learnt), "output_weights")
        coordinates, weights = Coordinates.of(inner), inner.weights
        start = coordinates.point(inner.parameters)
        bounds = weights.lower / coordinates.scale, weights.upper / coordinates.scale
        learning = Learning(
            optimizer,
            Space(start, *bounds, 0 * start, 1, weights, Prior.of(weights, coordinates).or_none()),
            Cost(differentiable(loss, len(learnt)), emphasis),
            np.inf if within is None else positive(within, "within"),
        )
        wired = [x for x in (*targets, rate) if x]
        signals = [*targets, rate, None]
        self._build(
            name, inner, engine, learning, coordinates, learnt, signals, update_first, correct_state
        )
        self.inputs = (*inner.input_labels, *wired)

    def _build(
        self,
        name: str,
        inner: Diagram,
        engine: Engine,
        learning: Learning,
        coordinates: Coordinates,
        learnt: Sequence[int],
        signals: Sequence[str | None],
        update_first: bool = False,
        correct_state: bool = False,
        any_units: bool = False,
    ) -> Indices:
        """`signals` are the targets, the rate and the end of a record. Each is an input or None.

        With `any_units`, the coordinates' numbers are frozen weights and the loss's weights are last
        inputs, so that signals of other sizes need no new machine code. Returns the step's `order`.
        """
        memory, m = learning.initial(), len(learnt)
        given = symbol(sum(map(bool, signals)) + m * any_units)
        if any_units:
            learning = learning._replace(cost=Cost._make([learning.cost.loss, given[-m:]]))
        inputs, defaults = iter(given), [*[0] * m, 1, 0]
        values = lift([next(inputs) if x else y for x, y in zip(signals, defaults, strict=True)])
        remembered = [symbol(*part.shape) for part in memory]
        y, rows, target = symbol(m), symbol(m, len(memory[0])), values[:m]
        following = learning.step(remembered, y, rows, target, *values[m:])
        error = np.where(target == target, y - target, 0)
        update = Graph.of([given, y, rows, *remembered], [lift(x) for x in (error, *following)])
        frame = Coordinates(None, None, None, coordinates.bias) if any_units else coordinates
        key = tuple(None if field is None else field.tobytes() for field in frame)
        graph, sensitivities, order = learner_step(
            keyed(engine),
            inner.structure,
            (*learnt,),
            update,
            Keyed(key, frame),
            update_first or correct_state,
            correct_state,
        )

        flat = np.concatenate([part.ravel() for part in memory])
        x0 = np.concatenate([inner.x0, sensitivities, flat[order]])
        entries, prefix = untrained(inner.weights).entries(), unused_prefix("units", inner.weights)
        for field in ("scale", "origin", "centre") * any_units:
            numbers = getattr(coordinates, field)[order[: len(memory[0])]]
            entries.append(Weight(f"{prefix}.{field}", constant(numbers), numbers))
        self._assemble(name, Wiring.of_block(name, graph), Weights(entries), inner.dt, x0)
        own = (*bus(f"{name}_error", m), *bus(f"{name}_weights", len(memory[0])))
        self.inner, self.outputs = inner, (*inner.output_labels, *own)
        names, kept = list(inner.weights), list(self.weights)
        self.clocks = tuple(c._replace(period=kept.index(names[c.period])) for c in inner.clocks)
        return order


def learner_of(
    inner: Diagram, engine: Engine, learning: Learning, coordinates: Coordinates
) -> tuple[Diagram, Indices]:
    """For `train`. Its last inputs are the targets, the rate, 1 at a record's end, and the loss's
    weights. With it comes the position in the memory of each of its last states.
    """
    made, m = object.__new__(Learner), inner.noutputs
    given = inner, engine, learning, coordinates, range(m), ["given"] * (m + 2)
    return made, made._build("learner", *given, any_units=True)


def _check(diagram: Diagram, engine: Engine, optimizer: Rule) -> None:
    check_kind(engine, Engine, "engine", "one such as nc.RTRL()")
    check_kind(optimizer, Rule, "optimizer", "GradientDescent, Adam, ExtendedKalman or the like")
    if not hasattr(engine, "recursion"):
        raise ValueError(f"{engine} cannot run online; use RTRL, DynamicBackprop or TruncatedBPTT")
    if diagram.is_continuous:
        raise ValueError(f"{diagram.name!r} is continuous; give the learner its .discretize(dt)")
    if diagram.free_states.any():
        raise ValueError("a learner cannot train an initial state, which is past; use nc.train")
    if not len(diagram.parameters):
        raise ValueError(
            f"{diagram.name!r} has no trainable parameters; add a network or a Parameter"
        )


def _check_reach(diagram: Diagram, engine: Engine, outputs: Sequence[int]) -> None:
    starved = engine.starved(diagram.replace(structure=with_outputs(diagram.structure, outputs)))
    if len(starved) == len(diagram.structure.trained):
        raise ValueError(
            f"{engine} gives {diagram.name!r} no gradient, since its weights act through more "
            "delays than that follows; use DynamicBackprop, RTRL or a deeper TruncatedBPTT"
        )


def _targets(
    diagram: Diagram, target: str | Mapping[str, str | None]
) -> tuple[list[int], list[str | None]]:
    """The outputs that learn, and the name of each one's target."""
    check_kind(target, str | Mapping, "target", "a signal's name, or a dictionary of them")
    if isinstance(target, str):
        return list(range(diagram.noutputs)), list(bus(target, diagram.noutputs))
    ports = diagram.output_ports
    if not target or not set(target) <= set(ports):
        raise ValueError(f"target names {list(target)}, but the output ports are {list(ports)}")
    names: list[str | None] = []
    for port, signal in target.items():
        names += bus(signal, len(ports[port])) if signal else [None] * len(ports[port])
    return [index for port in target for index in ports[port]], names

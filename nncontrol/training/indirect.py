"""Indirect adaptive control (Narendra and Parthasarathy), wired from two learners."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from nncontrol.arrays import Array, check_kind, limit_pair, vector
from nncontrol.blocks.delays import Delay, TapLine
from nncontrol.blocks.static import Saturation
from nncontrol.blocks.surrogate import StraightThrough
from nncontrol.diagrams.connections import Sum, connect, series
from nncontrol.diagrams.diagram import Diagram
from nncontrol.diagrams.linearity import step_matrix
from nncontrol.diagrams.systems import Block, as_diagram
from nncontrol.diagrams.weight_inputs import weights_as_input
from nncontrol.diagrams.wiring import feedthrough
from nncontrol.engines.dynamic import DynamicBackprop
from nncontrol.engines.engine import Engine
from nncontrol.records.channels import bus
from nncontrol.training.learner import Learner
from nncontrol.training.learning import Rule
from nncontrol.training.supervised import gap_filler, told_late

LAW_PORTS = ("r", "ym", "y", "u")
DYNAMIC = DynamicBackprop()


class Recipe(NamedTuple):
    """A scheme as it was made, and the call that makes it again with other options."""

    made: Diagram
    build: Callable[..., Diagram]


def indirect_controller(
    law: Block,
    model: Block,
    reference_model: Block,
    optimizer: Rule,
    *,
    engine: Engine = DYNAMIC,
    identifier_optimizer: Rule | None = None,
    identifier_engine: Engine = DYNAMIC,
    limits: tuple[ArrayLike, ArrayLike] | None = None,
    input_weight: ArrayLike = 0.0,
    move_weight: ArrayLike = 0.0,
    excess_weight: ArrayLike = 1.0,
    rate: str | None = None,
    supervised: bool = False,
) -> Diagram:
    """A diagram from r and y to u, in which a controller and an identifier learn at every sample:

        ym = reference_model(r),    u = limit(law(r, y; c)),    prediction = model(u, y; w)

    The identifier moves w against prediction - y, and the controller moves c against y - ym. The
    plant's derivatives, which that needs, are the model's at the measured signals.

    Args:
        law: The controller's network, with any tap lines. Its input ports are among `r`, `ym`, `y`
            and `u`, the applied input, which it must delay.
        model: From u to y, with at least one sample of delay, as from `nc.NARX(...).build()`. Where
            it feeds its output back, it gets the measured one. If it is frozen, there is no identifier.
        reference_model: From r to ym, with at least the plant's delay.
        optimizer: The controller's, as for `Learner`.
        engine: The controller's. By default `DynamicBackprop`.
        identifier_optimizer: By default the same as the controller's.
        identifier_engine: By default `DynamicBackprop`.
        limits: The lowest and the highest input.
        input_weight: Adds this times u^2 / 2 to the controller's loss, (y - ym)^2 / 2.
        move_weight: Likewise for u(k) - u(k-1).
        excess_weight: Likewise for what the law asks beyond the limits, which keeps its weights
            from winding up.
        rate: The name of a further input that multiplies both learners' steps.
        supervised: Adds the inputs `applied`, `seen` and `adapting` (or `rate`) of `as_controller`.
            The networks then get the input that the plant had, and the model's prediction in place
            of a missing reading. `as_controller` sets this itself for a scheme that is as it was made.
    """
    build = partial(indirect_controller, **locals())
    if not isinstance(model, Diagram) and hasattr(model, "build"):
        raise TypeError(
            f"the model is a {type(model).__name__} that is not built; give its .build()"
        )
    law, model, reference = map(as_diagram, (law, model, reference_model))
    _check(law, model, reference)
    m, nu = model.noutputs, model.ninputs
    series_parallel = model.named("model", inputs="u", outputs="y").opened("y")
    predictor = series_parallel.renamed(y="prediction", y_in="y")
    law = law.named("law", outputs="u" if limits is None else "command")
    observer, reading = predictor, "filled" if supervised else "y"
    if supervised:
        observer, rate = told_late(_reading(predictor, reading)), rate or "adapting"
    copy, identifiers = predictor, []
    if len(model.parameters):
        rule = identifier_optimizer or optimizer
        identifiers = [
            Learner(observer, identifier_engine, rule, target=reading, rate=rate, name="identifier")
        ]
        copy = weights_as_input(predictor, "identifier_weights")

    # Within the controller, y has the plant's values and the model's derivatives.
    blocks = [
        law,
        copy,
        _straight_through("measured", "prediction", "y", m),
    ]
    tracked, weights = "y", {"input": input_weight, "move": move_weight}
    if limits is not None:
        # A limit has no slope, so a law beyond it would never learn. The error therefore passes
        # through a second copy of the model, which has the command's derivatives. The loop keeps the
        # true ones: without the limit it may be unstable, and its sensitivities with it.
        tracked, weights["excess"] = "tracked", excess_weight
        blocks += [
            Saturation(*limit_pair(limits, nu, "limits")).named(inputs="command", outputs="u"),
            _straight_through("u", "command", "unlimited", nu),
            copy.renamed(u="unlimited", prediction="second"),
            _straight_through("measured", "second", tracked, m),
        ]
    penalties = {key: w for key, given in weights.items() if (w := _weight(given, nu, key)).any()}
    blocks += [_penalty(key, nu) for key in penalties]
    inputs = [port for port in ("r", "ym") if port in law.input_ports]
    if supervised:
        # Hedging. The law learns in the loop as it would have run had the plant got its inputs, so
        # it is not blamed for a rate limit or a held input. A second law, of the same weights, acts.
        acting = told_late(_reading(law, reading)).named("acting law", outputs="acting")
        blocks += [Sum(["prediction", "residual"], "measured", m), acting]
        inputs += ["residual", *(x for x in (reading, "applied") if x in acting.input_ports)]
    else:
        inputs += ["measured"]
    inputs += ["identifier_weights"] * len(identifiers)
    given = "acting" if supervised else "u"
    controller = Learner(
        connect(blocks, inputs=inputs, outputs=[given, tracked, *penalties], name="controller"),
        engine,
        optimizer,
        target={tracked: "ym"} | dict.fromkeys(penalties),
        output_weights=np.concatenate([np.ones(m), *penalties.values()]),
        rate=rate,
        update_first=True,
        name="controller",
    ).renamed(**{tracked: "output"})
    if supervised:
        blocks = [controller, *(identifiers or [observer]), gap_filler(m)]
        bounds = limit_pair((-np.inf, np.inf) if limits is None else limits, nu, "limits")
        blocks += [Saturation(*bounds).named(inputs="acting", outputs="u")]
        inputs = ["r", "y", "applied", "seen"]
    else:
        blocks, inputs = [controller.renamed(measured="y"), *identifiers], ["r", "y"]
    made = connect(
        [reference.named("reference model", inputs="r", outputs="ym"), *blocks],
        inputs=[*inputs, *filter(None, [rate])],
        outputs="u",
        name="indirect controller",
    )
    return made if supervised else made.replace(recipe=Recipe(made, build))


def under_supervision(diagram: Diagram) -> Diagram:
    """An `indirect_controller` in its supervised form, and any other diagram as it is."""
    recipe: Recipe | None = getattr(diagram, "recipe", None)
    if (
        recipe
        and diagram.wiring is recipe.made.wiring
        and np.array_equal(diagram.x0, recipe.made.x0)
        and np.array_equal(diagram.weights.stored, recipe.made.weights.stored)
    ):
        # Its ports may have been given the plant's names.
        ports, inputs = recipe.made.input_ports, diagram.inputs
        made, shared = recipe.build(supervised=True), len(ports["r"]) + len(ports["y"])
        names = *inputs[:shared], *made.inputs[shared:-1], *(inputs[shared:] or ["adapting"])
        return made.named(diagram.name, inputs=names, outputs=diagram.outputs)
    return diagram


def is_unsupervised(learner: Diagram) -> bool:
    """Whether this is the inside of a scheme's controller that takes its own u to be applied."""
    return "measured" in learner.input_ports and {"law", "model"} <= set(learner.blocks)


def indirect_loop(plant: Block, controller: Diagram) -> Diagram:
    """A discrete plant under an `indirect_controller`: a diagram from r to y, ym and u.

    Any inputs that the plant has after u, such as loads, become the loop's last inputs.
    """
    plant = as_diagram(plant)
    check_kind(controller, Diagram, "controller", "the result of nc.indirect_controller")
    if "reference model" not in controller.blocks:
        raise ValueError(f"{controller.name!r} has no reference model; use nc.indirect_controller")
    if "applied" in controller.input_ports:
        raise ValueError(
            "a supervised scheme is for nc.as_controller and nc.closed_loop; for this loop, leave "
            "out supervised="
        )
    m, nu = len(controller.input_ports["y"]), controller.noutputs
    if plant.noutputs != m or plant.ninputs < nu:
        raise ValueError(
            f"{plant.name!r} has {plant.ninputs} inputs and {plant.noutputs} outputs, but the "
            f"controller's model has {nu} and {m}"
        )
    loads = plant.inputs[nu:] or bus("load", plant.ninputs - nu)
    plant = plant.frozen().named("plant", inputs=[*bus("u", nu), *loads], outputs="y")
    # Without a name of its own, the controller's blocks stand beside the plant.
    blocks = [controller.probed("ym").named("diagram"), plant]
    inputs = [port for port in controller.input_ports if port != "y"]
    return connect(blocks, inputs=[*inputs, *loads], outputs=["y", "ym", "u"], name="indirect loop")


def _reading(block: Diagram, port: str) -> Diagram:
    return block.renamed(y=port) if "y" in block.input_ports else block


def _straight_through(value: str, model: str, output: str, width: int) -> Diagram:
    return StraightThrough(width).named(inputs={value: width, model: width}, outputs=output)


def _weight(given: ArrayLike, width: int, penalty: str) -> Array:
    if ((weight := vector(given, width, f"{penalty}_weight")) < 0).any():
        raise ValueError(f"{penalty}_weight must not be negative, but is {given!r}")
    return weight


def _penalty(name: str, width: int) -> Diagram:
    """Like the error, a penalty arrives a sample after the input that causes it."""
    difference, late = Sum("+-", width=width), Delay(1, width)
    block, reads = {
        "input": (late, ["u"]),
        "move": (series(TapLine(2, width, first=1), difference), ["u"]),
        "excess": (series(difference, late), ["command", "u"]),
    }[name]
    return block.named(f"{name} penalty", inputs=dict.fromkeys(reads, width), outputs=name)


def _check(law: Diagram, model: Diagram, reference: Diagram) -> None:
    if not law.inputs or not set(law.input_ports) <= set(LAW_PORTS):
        raise ValueError(
            f"the law's input ports must be among {list(LAW_PORTS)}, not {list(law.inputs)}; "
            "name them with .named(inputs=)"
        )
    if (law.noutputs, reference.noutputs) != (model.ninputs, model.noutputs):
        raise ValueError(
            f"the model has {model.ninputs} inputs and {model.noutputs} outputs, but the law gives "
            f"{law.noutputs} inputs and the reference model {reference.noutputs} outputs"
        )
    n = reference.nstates
    if n and not (reference.is_continuous or reference.clocks):
        matrix = step_matrix(reference)
        if matrix is not None and (size := abs(np.linalg.eigvals(matrix[:n, :n])).max()) >= 1:
            raise ValueError(
                f"the reference model has a pole of size {size:.3g} in z, so ym would never "
                "settle; put its poles inside the unit circle"
            )
    if feedthrough(model.structure.graph).any():
        raise ValueError(
            f"{model.name!r} passes u(k) on to y(k), which is measured before u(k) is computed; "
            "give it at least one sample of delay"
        )

"""The indirect scheme's blocks for a plant that may not get the input that the law gives."""

from typing import Any

import numpy as np

from nncontrol.blocks.equations import parameters_of, run_inside
from nncontrol.diagrams.diagram import Diagram
from nncontrol.graph.symbols import lift


def told_late(block: Diagram) -> Diagram:
    """A block that delays u, as one that reads u(k-1) as `applied`. It takes its step a sample late:

    x(k) = f(x(k-1), u(k-1), v(k-1)),    y(k) = g(x(k), v(k)),    with v its other inputs
    """
    if "u" not in block.input_ports:
        return block
    n, delayed = block.nstates, block.input_ports["u"]

    def step(x: Any, u: Any, p: Any) -> tuple[Any, Any]:
        before, started, last = x[:n], x[n], x[n + 1 :]
        then = lift([(u if i in delayed else last)[i] for i in range(block.ninputs)])
        state = np.where(started, run_inside(block, "", p, before, then)[0], before)
        return np.concatenate([state, [1], u]), run_inside(block, "", p, state, u)[1]

    return Diagram(
        block.name,
        step,
        inputs=block.renamed(u="applied").inputs,
        outputs=block.outputs,
        states=n + 1 + block.ninputs,
        parameters=parameters_of(block, ""),
        dt=block.dt,
        x0=np.append(block.x0, np.zeros(1 + block.ninputs)),
    ).replace(weights=block.weights)


def gap_filler(width: int) -> Diagram:
    """`filled` is y where that is `seen`, and elsewhere the `prediction`. The `residual` is
    what that differs from the prediction by."""

    def step(x: Any, u: Any, p: Any) -> tuple[Any, Any]:
        seen, y, prediction = np.split(u, 3)
        filled = np.where(seen, y, prediction)
        return x, np.concatenate([filled, filled - prediction])

    inputs = dict.fromkeys(("seen", "y", "prediction"), width)
    outputs = dict.fromkeys(("filled", "residual"), width)
    return Diagram("gap filler", step, inputs=inputs, outputs=outputs)

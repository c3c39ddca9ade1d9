"""Diagrams of the kinds that papers show."""

import control as ct
import numpy as np
from oracles import KNOWN

import nncontrol as nc


def box(name, inputs, outputs, learns=False):
    """A strictly proper block with these ports, each a name or a name and a width."""
    inputs, outputs = (
        {x[0]: x[1] for x in (p if isinstance(p, tuple) else (p, 1) for p in side)}
        for side in (inputs, outputs)
    )

    def step(x, u, p):
        return {"x": sum(map(np.sum, dict.values(u)))}, {
            y: x.x * np.ones(n) for y, n in outputs.items()
        }

    return nc.Equations(name, step, inputs=inputs, states={"x": ()}).replace(learns=learns)


def indirect():
    blocks = [
        box("reference model", ["r"], ["ym"]),
        box("controller", ["r", "y", "ec"], ["u"], learns=True),
        box("plant", ["u"], ["y"]),
        box("identifier", ["u", "y", "ei"], ["yhat"], learns=True),
        nc.Sum(["y", "-ym"], "ec"),
        nc.Sum(["yhat", "-y"], "ei"),
    ]
    return nc.connect(blocks, inputs="r", outputs="y", name="indirect adaptive control")


def with_weights_as_a_signal():
    blocks = [
        box("reference model", ["r"], ["ym"]),
        box("controller", ["r", "y", "ym", ("weights", 61)], ["u"], learns=True),
        box("plant", ["u"], ["y"]),
        box("identifier", ["u", "y"], ["yhat", ("weights", 61)], learns=True),
    ]
    return nc.connect(blocks, inputs="r", outputs=["y", "ym", "yhat"], name="adaptive loop")


def controller():
    r, y, u, x, seen = ("r", 2), ("y", 2), ("u", 2), ("state", 6), ("checked", 2)
    blocks = [
        box("reference", [r], [("target", 2)]),
        box("checks", [y, ("predicted", 2)], [seen, "valid"]),
        box("estimator", [seen, "valid", u, "d"], [x, ("predicted", 2), ("innovation", 2)]),
        box("learner", [x, ("innovation", 2), "valid"], [("gains", 12)], learns=True),
        box("law", [("target", 2), x, ("gains", 12), "d"], [("wanted", 2)]),
        box("limiter", [("wanted", 2), "valid"], [u, "status"]),
    ]
    return nc.connect(blocks, inputs=["r", "y", "d"], outputs=["u", "status"], name="controller")


def closed_loop():
    blocks = [controller(), box("plant", [("u", 2), "d"], [("y", 2)])]
    return nc.connect(blocks, inputs=["r", "d"], outputs="y", name="closed loop")


def cascade():
    inner = nc.feedback(nc.series(nc.MLP(1, 1, name="speed"), ct.tf(KNOWN, name="motor")))
    sensor = nc.series(nc.Delay(), nc.Saturation()).named("sensor")
    return nc.feedback(
        nc.series(nc.Gain(2), inner.named("drive"), ct.tf(KNOWN, name="load")), sensor
    )


def feedforward():
    blocks = [
        nc.Sum(["r", "-y"], "e"),
        box("PID", ["e"], ["correction"]),
        box("feedforward", ["r"], ["nominal"]),
        nc.Sum(["correction", "nominal"], "u"),
        box("plant", ["u", "d"], ["y"]),
    ]
    return nc.connect(blocks, inputs=["r", "d"], outputs="y")


def learning():
    taps = nc.TapLine(2, 2, first=1).named("taps", inputs=["u", "y"], outputs="past")
    model = nc.connect(
        [taps, nc.MLP({"past": 4}, "yhat", name="net")], inputs=["u", "y"], outputs="yhat"
    )
    identifier = nc.Learner(model, nc.RTRL(), nc.Adam(), target="y", name="identifier")
    return nc.connect([box("plant", ["u"], ["y"]), identifier], inputs="u", outputs=["y", "yhat"])


def picking():
    blocks = [
        box("plant", ["u"], [("x", 3)]),
        nc.MLP(2, 1, name="net").named(inputs=["r", "x[0]"], outputs="u"),
    ]
    return nc.connect(blocks, inputs="r", outputs=["x[1]", "u", "r"])


DIAGRAMS = {
    "configuration1": lambda: nc.configuration1(nc.MLP(1, 1), KNOWN),
    "configuration2": lambda: nc.configuration2(nc.MLP(1, 1), KNOWN, nc.MLP(1, 1, seed=1)),
    "configuration3": lambda: nc.configuration3(nc.MLP(1, 1), KNOWN),
    "configuration4": lambda: nc.configuration4(nc.MLP(1, 1), KNOWN, nc.MLP(1, 1, seed=1)),
    "parallel": lambda: nc.parallel(nc.MLP(2, 2), 2.0, nc.Delay(1, 2)),
    "elman": lambda: nc.Elman(2, 1, 5),
    **{
        f.__name__: f
        for f in (
            indirect,
            with_weights_as_a_signal,
            controller,
            closed_loop,
            cascade,
            feedforward,
            learning,
            picking,
        )
    },
}

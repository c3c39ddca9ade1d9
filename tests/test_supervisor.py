"""A controller is wired from blocks, around a law that is any diagram."""

import control as ct
import numpy as np
import pytest

import nncontrol as nc
from nncontrol.controllers.design import _task
from nncontrol.controllers.law import ControlLaw
from nncontrol.controllers.supervisor import Supervisor

PLANT, WANTED = ct.tf(0.2, [1, -0.8], 1), ct.tf(0.3, [1, -0.7], 1)


def supervised(diagram, at_rest=None):
    task = _task(PLANT, WANTED, (-4, 4), 0)
    return Supervisor(task, ControlLaw(diagram, at_rest)).controller("own")


def integral(state="sum"):
    def step(x, u, p):
        command = x[state] + p.gain * (u.target - u.y)
        return {state: command}, {"command": command}

    ports = {"target": 1, "y": 1}
    return nc.Equations("I", step, inputs=ports, states={state: 1}, parameters={"gain": 0.2})


def learning_law():
    line = nc.Static(
        lambda u, p: p.w @ np.append(u, 1), ["u"], outputs="guess", parameters={"w": [0.0, 0.0]}
    )
    learner = nc.Learner(line, nc.RTRL(), nc.GradientDescent(0.05), target="y", rate="learning")
    inputs, outputs = ["target", "y", "u", "learning"], ["command", "learner_weights"]
    return nc.connect([integral(), learner], inputs=inputs, outputs=outputs, name="wired")


@pytest.mark.parametrize("state", ["sum", "command", "started"])
def test_a_law_starts_from_the_state_that_it_gives_for_the_operating_point(state):
    controller = supervised(integral(state), lambda rest, p: {state: rest.u})
    controller.reset(u=1.5, y=1.5)
    assert controller.step(1.5, 1.5) == pytest.approx(1.5)
    assert controller.layout.size == len(controller.state)
    cold = supervised(integral(state))
    cold.reset(u=1.5, y=1.5)
    assert cold.step(1.5, 1.5) != pytest.approx(1.5, abs=0.5)


def test_a_wired_law_stays_visible_and_its_learner_alone_adapts():
    controller = supervised(learning_law(), lambda rest, p: {"I": rest.u})
    blocks = controller.diagram.blocks
    assert list(blocks) == ["reference model", "reading checks", "law", "limiter", "status"]
    assert list(blocks["law"].inner.blocks) == ["I", "learner"]
    assert not len(controller.diagram.parameters) and controller.diagram.weights["I.gain"] == 0.2
    run = nc.closed_loop(PLANT, controller, np.repeat([1, -1], 100))
    assert run.y[0, -1] == pytest.approx(-1, abs=1e-3)
    assert run.adaptation["learner_weights"].shape == (2, 200)
    assert np.ptp(run.adaptation["learner_weights"][0]) > 0.1
    controller.adapting = False
    run = nc.closed_loop(PLANT, controller, np.repeat([1, -1], 100))
    assert not run.adaptation["learner_weights"].any()


@pytest.mark.parametrize(
    ("law", "at_rest", "message"),
    [
        (integral().renamed(y="level"), None, "'level'.*can read only"),
        (integral().renamed(command="v"), None, "output port 'command' of width 1"),
        (integral().named(inputs=["target", "y[1]"]), None, r"reads \['y\[1\]'\]"),
        (integral(), lambda rest, p: {"total": rest.u}, r"names \['total'\].*\['sum'\]"),
        (integral(), lambda rest, p: [0, 0], "gives 2 states for 'I', which has 1"),
    ],
)
def test_a_law_that_does_not_fit_is_refused(law, at_rest, message):
    with pytest.raises((TypeError, ValueError), match=message):
        supervised(law, at_rest)

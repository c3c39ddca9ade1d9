"""A controller is wired from blocks, around a law that is any diagram."""

import control as ct
import numpy as np
import pytest

import nncontrol as nc

PLANT, WANTED = ct.tf(0.2, [1, -0.8], 1), ct.tf(0.3, [1, -0.7], 1)


class Given(nc.Design):
    def __init__(self, given):
        self.given = given

    def law(self, problem):
        self.problem = problem
        return self.given


def supervised(*law):
    return nc.design_controller(PLANT, WANTED, (-4, 4), design=Given(nc.ControlLaw(*law)))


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


def test_a_design_sees_the_scaled_model_and_has_its_weights_tuned():
    slow = integral().with_weights({"gain": 0.05})
    design = Given(nc.ControlLaw(slow, tuned={"gain": (0.01, 1)}))
    made = nc.design_controller(PLANT, WANTED, (-4, 4), design=design)
    assert repr(made).startswith("Controller (Given)")
    r = np.repeat([1, -1], 100)
    tuned, untuned = (nc.closed_loop(PLANT, c, r).tracking_error for c in (made, supervised(slow)))
    assert tuned < 0.8 * untuned
    inward, outward = design.problem.scalings
    for system in design.problem.linearised():
        assert system.poles() == pytest.approx([0.8])
        assert system.dcgain() * outward.spread / inward.spread == pytest.approx(1)


@pytest.mark.parametrize(
    ("design", "message"),
    [
        (nc.Design(), "has no law"),
        (Given(integral()), "ControlLaw"),
        (Given(nc.ControlLaw(integral(), tuned={"k": (1, 2)})), r"weights are \['gain'\]"),
        (Given(nc.ControlLaw(integral(), tuned={"gain": (0, 2)})), "positive bounds"),
    ],
)
def test_a_design_that_is_incomplete_is_refused(design, message):
    with pytest.raises((TypeError, ValueError), match=message):
        nc.design_controller(PLANT, WANTED, (-4, 4), design=design)

"""Linear models of wired, nested and learning diagrams, against python-control."""

import control as ct
import numpy as np
import pytest
from experiments import TARGET, plant

import nncontrol as nc
from nncontrol.diagrams.simulation import free_run

Z = np.exp(1j * np.array([0.05, 0.7, 2.5]))
LAG = ct.tf(0.5, [1, -0.8], 1)


@pytest.mark.parametrize("dt", [0, 0.1])
def test_a_nested_vector_loop_is_opened_at_its_closed_loops_rest_point(dt):
    random = np.random.default_rng(0)
    B, C = np.eye(2) + 0.2 * random.normal(size=(2, 2, 2))
    process = ct.ss(np.diag([-1, -2]), B, C, 0)
    process = process.sample(dt) if dt else process
    integral = ct.ss(np.eye(2) * bool(dt), np.eye(2) * (dt or 1), 0.3 * np.eye(2), np.eye(2), dt)
    law = nc.series(nc.Sum("+-", width=2), integral)
    actuator = nc.Static(np.tanh, 2)
    blocks = [
        law.named("law", inputs={"r": 2, "y": 2}, outputs="u"),
        nc.series(actuator, process).named("plant", inputs="u", outputs="y"),
    ]
    loop, r = nc.connect(blocks, inputs="r", outputs="y"), np.array([0.4, -0.2])
    slopes = np.diag(1 - np.linalg.solve(process.dcgain(), r) ** 2)
    at = Z if dt else np.log(Z)
    found = nc.linearize(loop, u=r, opened_at="u")
    assert (found.input_labels, found.output_labels) == (["u_in[0]", "u_in[1]"], ["u[0]", "u[1]"])
    np.testing.assert_allclose(found(at), (integral * process * slopes)(at), rtol=1e-4)
    closed = ct.feedback(process * slopes * integral, np.eye(2))
    np.testing.assert_allclose(nc.linearize(loop, y=r)(at), closed(at), rtol=1e-3)


def test_surrogates_and_stop_gradients_leave_the_true_slopes():
    chain = nc.series(nc.Surrogate(nc.Gain(2), nc.Gain(3)), nc.StopGradient(), LAG)
    np.testing.assert_allclose(nc.linearize(chain, u=1)(Z), (2 * LAG)(Z))


def learning_loop(**options):
    law = nc.series(nc.Gain(0.4, trainable=True), LAG).named(inputs="e", outputs="y")
    learner = nc.Learner(law, nc.RTRL(), nc.GradientDescent(0.05), target="r", **options)
    return nc.connect([nc.Sum(["r", "-y"], "e"), learner], inputs="r", outputs="y")


def test_a_learner_is_held_at_its_present_weights():
    loop = learning_loop()
    np.testing.assert_allclose(nc.linearize(loop, u=1)(Z), ct.feedback(0.4 * LAG)(Z))
    state = loop.x0
    for _ in range(30):
        state = loop.step(state, [1.0])[0]
    gain = loop.probed("learner.weights").step(state, [1.0])[1][-1]
    assert gain > 0.42
    np.testing.assert_allclose(nc.linearize(loop, x=state, u=1, opened_at="e")(Z), (gain * LAG)(Z))
    adapting, nudges = nc.linearize(loop, x=state, u=1, adapting=True), 1e-6 * np.eye(len(state))
    changes = [loop.step(state + d, [1.0])[0] - loop.step(state - d, [1.0])[0] for d in nudges]
    np.testing.assert_allclose(adapting.A, np.transpose(changes) / 2e-6, atol=1e-7)
    with pytest.raises(ValueError, match="give x= and u= with adapting"):
        nc.linearize(loop, u=1, adapting=True)


def test_a_loop_with_a_designed_controller_predicts_its_own_small_step():
    controller = nc.design_controller(plant(), TARGET, design=nc.PID(), limits=(-2, 2)).diagram
    process = plant().named("plant", inputs="u", outputs="y")
    loop = nc.connect([controller, process], inputs=["r", "applied"], outputs="y")
    linear = nc.linearize(loop, u=[0.3, np.nan])[0, 0]
    r = np.repeat([0.3, 0.3001], [300, 40])
    y = free_run(loop, np.column_stack([r, r * np.nan]), loop.x0).y[300:, 0]
    expected = ct.forced_response(linear, U=np.ones(40)).outputs
    np.testing.assert_allclose((y - 0.3) / 1e-4, expected, atol=1e-3)

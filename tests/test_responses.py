"""A model's responses against python-control, and how often their bands hold the plant's."""

from functools import cache

import control as ct
import matplotlib.pyplot as plt
import numpy as np
import pytest
from experiments import model as network
from experiments import record
from field_plants import coloured, response, step_test

import nncontrol as nc

PLANT = {"gain": -2, "lags": [30, 8], "dead_time": 6}


@cache
def found(seed, drift=0.0):
    test = step_test(seed, 0.3, 300, **PLANT)
    return nc.identify(
        nc.Record(
            test.u, test.y + coloured(np.random.default_rng(-seed % 99), 300, 0.995, drift), 0.5
        )
    ).model


def test_responses_are_those_of_the_models_own_linearisation():
    model = found(0, 0.05)
    system, step = nc.linearize(model, u=50), model.step_response()
    np.testing.assert_allclose(
        step.outputs[0, 0], ct.step_response(system, step.time).outputs, atol=1e-6
    )
    bode = model.frequency_response([0.001, 0.01, 0.3])
    np.testing.assert_allclose(
        bode.response[0, 0], system(np.exp(1j * np.pi * bode.frequencies)), rtol=1e-6
    )
    assert bode.phases[0, 0, 0, -1] < -500


@pytest.mark.parametrize("drift", [0, 0.05])
def test_bands_hold_the_plant_about_as_often_as_they_say(drift):
    inside = []
    for seed in range(10):
        step, bode = (
            found(seed, drift).step_response(samples=150),
            found(seed, drift).frequency_response(),
        )
        truth = response(np.ones(150), **PLANT)
        exact = (ct.tf(-2, [240, 38, 1]).sample(1) * ct.tf(1, [1] + [0] * 6, 1))(
            np.exp(1j * np.pi * bode.frequencies)
        )
        fresh = step_test(50 + seed, 0.3, 300, size=-12, **PLANT)
        outside = coloured(np.random.default_rng(70 + seed), 300, 0.995, drift)
        inside.append(
            [
                np.mean((abs(step.outputs - truth) <= step.half_width)[..., 7:]),
                np.mean((abs(bode.response - exact) <= bode.radius)[..., :200]),
                nc.validate(
                    found(seed, drift), nc.Record(fresh.u, fresh.y + outside, 0.5)
                ).coverage[0],
            ]
        )
        assert step.half_width.max() < 0.15 * 2
    assert (np.mean(inside, axis=0) > 0.88).all()


def test_a_networks_responses_go_across_its_range():
    step, curve = network().step_response(), network().static_curve()
    slopes = 2 / np.cosh(step.points[:, 0]) ** 2
    np.testing.assert_allclose(step.across[:, 0, 0, -1], slopes, rtol=0.05)
    np.testing.assert_allclose(curve.outputs[0, 0], 2 * np.tanh(curve.inputs[0]), atol=0.02)
    assert np.mean(abs(curve.outputs - 2 * np.tanh(curve.inputs)) <= curve.half_width) > 0.7
    large = network().step_response(0, size=1.5, samples=60)
    assert large.outputs[0, 0, -1] == pytest.approx(2 * np.tanh(1.5) / 1.5, rel=0.01)


def test_a_warm_up_estimates_the_disturbance_and_a_flat_start_is_at_rest():
    test = step_test(3, 0.3, 300, **PLANT)
    raised = nc.Record(test.u, test.y + 1, 0.5)
    runs = np.array([found(seed, 0.05).simulate(raised, warmup=25).y for seed in range(5)])
    assert np.mean((runs - test.y)[..., 25:60]) == pytest.approx(1, abs=0.4)


def test_the_model_is_wired_from_blocks():
    assert list(found(0, 0.05).blocks) == [
        "scale",
        "dead time",
        "dynamics",
        "disturbance",
        "unscale",
    ]
    member = nc.identify(record(400), nc.Hammerstein(1, 3), delay=1, effort=0.1).model.members[0]
    assert list(member.blocks) == ["input_net", "dynamics"]
    plt.close(found(0, 0.05).plot(depth=2))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda model: model.step_response(level=95), "between 0 and 1"),
        (lambda model: model.step_response([1, 2]), "u"),
        (lambda model: model.step_response(size=0), "not be zero"),
        (lambda model: model.frequency_response([2]), "at most 1/"),
    ],
)
def test_mistakes_are_named(call, message):
    with pytest.raises(ValueError, match=message):
        call(found(0))

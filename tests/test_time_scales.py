"""Known equations get a controller whatever their speed, their range and their flat spots."""

import control as ct
import numpy as np
import pytest

import nncontrol as nc
import plants
from nncontrol import Status

s = ct.tf("s")


def test_a_servo_follows_a_ramp_far_beyond_any_range():
    servo = (100 / (s**2 + 0.5 * s)).sample(0.001)
    made = nc.design_controller(servo, 1 / (s / 30 + 1) ** 2, (-2, 2))
    ramp = np.minimum(np.arange(17_000) / 100, 150)
    run = nc.closed_loop(servo, made, ramp, scenario=nc.Scenario(quantisation=1e-4))
    assert not (run.status & (Status.BAD_MEASUREMENT | Status.OUTSIDE_DATA)).any()
    assert abs(run.outputs - run.target)[0, 1000:].max() < 0.1
    assert run.outputs[0, -1] == pytest.approx(150, abs=1e-3)


def test_an_integrating_plant_starts_anywhere_without_a_bump():
    tank = nc.Discrete(lambda x, u: x + 0.01 * u, states=1, dt=1)
    made = nc.design_controller(tank, 1 / (15 * s + 1) ** 2, (-50, 50))
    run = nc.closed_loop(tank, made, np.repeat([9000, 9010], 200), x0=9000)
    assert run.tracking_error < 0.1


@pytest.mark.parametrize(
    ("plant", "dt", "lag", "limits", "set_point", "samples"),
    [
        (1 / (5000 * s + 1), 1, 1000, (0, 100), 50, 15_000),
        (1 / s**2, 0.01, 1, (-1, 1), 10, 6_000),
        (1 / ((20_000 * s + 1) * (500 * s + 1)), 1, 500, (0, 100), 50, 40_000),
    ],
    ids=["slow", "double integrator", "slower"],
)
def test_it_reaches_its_set_point(plant, dt, lag, limits, set_point, samples):
    made = nc.design_controller(plant.sample(dt), 1 / (lag * s + 1) ** 2, limits)
    scenario = nc.Scenario(noise=1e-4 * set_point)
    run = nc.closed_loop(plant, made, np.full(samples, set_point), scenario=scenario)
    assert run.outputs[0, -1000:] == pytest.approx(set_point, rel=0.005)


def dead_zone(width):
    return nc.Discrete(lambda x, u: 0.9 * x + 0.1 * (u - np.clip(u, -width, width)), states=1, dt=1)


@pytest.mark.parametrize(
    ("plant", "limits", "levels"),
    [
        (plants.narendra(11).diagram, (-2, 2), [0, 2, -1, 0.3]),
        (dead_zone(0.6), (-1, 1), [0, 0.02, 0.3, -0.2]),
        (dead_zone(70), (0, 100), [0, 1.5, 24, 0, 6]),
    ],
    ids=["cube", "in the middle", "at the start"],
)
def test_a_gain_of_zero_in_mid_range(plant, limits, levels):
    made = nc.design_controller(plant, ct.tf(0.1, [1, -0.9], 1), limits)
    run = nc.closed_loop(plant, made, np.repeat(levels, 150))
    assert run.outputs[0, 149::150] == pytest.approx(levels, abs=0.005)
    assert not (run.status & Status.BAD_MEASUREMENT).any()


def test_a_plant_that_no_input_affects_is_still_refused():
    with pytest.raises(ValueError, match="no manipulated input affects"):
        nc.design_controller(dead_zone(2), ct.tf(0.1, [1, -0.9], 1), (-1, 1))

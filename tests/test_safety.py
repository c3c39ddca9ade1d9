"""What a controller does when its sensor fails or its plant is not the model."""

from functools import cache

import control as ct
import numpy as np
import pytest
from experiments import TARGET, controller, model, plant

import nncontrol as nc
from nncontrol import Status

DESIGNS = pytest.mark.parametrize(
    "design", [nc.Adaptive(), nc.PID()], ids=lambda x: type(x).__name__
)
# From 20 degrees at no power to 80 at full power, where 50% holds the set point of 50.
OVEN = nc.Discrete(lambda x, u: x + 0.02 * (20 + 0.6 * u - x), states=1, x0=20, dt=1)


@cache
def oven_controller(design):
    return nc.design_controller(OVEN, ct.tf(0.05, [1, -0.95], 1), (0, 100), design=design)


def heated(design, fault, resolution=0.0, load=0.0):
    """Rows of the temperature, the power and the status. `fault(k, readings)` gives reading k."""
    made, y, readings, rows = oven_controller(design).copy(), 20.0, [], []
    for k, noise in enumerate(0.02 * np.random.default_rng(0).normal(size=800)):
        readings.append(resolution * round(y / resolution) if resolution else y + noise)
        u = made.step(50, fault(k, readings)).item()
        rows.append((y, u, made.status))
        y += 0.02 * (20 + 0.6 * (u + load) - y)
    return np.array(rows).T


@DESIGNS
@pytest.mark.parametrize("resolution", [0, 0.25])
@pytest.mark.parametrize(
    "fault",
    [
        lambda k, y: y[0],
        lambda k, y: y[min(k, 8)],
        lambda k, y: y[k] if k < 8 else np.nan,
        lambda k, y: y[k] if k < 8 else 0,
        lambda k, y: y[k] if k < 300 else 0,
        lambda k, y: y[k] if k < 300 else -127,
    ],
    ids=[
        "stuck at once",
        "stuck while heating",
        "lost while heating",
        "zero early",
        "zero",
        "error code",
    ],
)
def test_a_dead_sensor_does_not_leave_the_heater_at_full_power(design, fault, resolution):
    y, u, status = heated(design, fault, resolution)
    assert (status[-400:].astype(int) & Status.BAD_MEASUREMENT).all()
    assert u[-400:].max() < 80
    assert np.median(u[-400:]) == pytest.approx(50, abs=10)
    assert y.max() < 75


@DESIGNS
@pytest.mark.parametrize("resolution", [0, 0.25, 2])
def test_a_healthy_sensor_is_never_doubted(design, resolution):
    y, _, status = heated(design, lambda k, y: y[k], resolution)
    assert not (status.astype(int) & (Status.BAD_MEASUREMENT | Status.FALLEN_BACK)).any()
    assert y[-100:].mean() == pytest.approx(50, abs=0.1 + resolution / 2)


@pytest.mark.parametrize(
    ("bad", "code", "hottest"),
    [
        (range(1), -127, 51),
        (range(300, 302), -127, 51),
        (range(300, 500), np.nan, 51),
        # One push at full power for a time constant: 80 - 30 / e = 69.
        (range(300, 500), -127, 71),
    ],
    ids=["first sample", "spike", "lost", "error code"],
)
def test_the_loop_closes_again_as_soon_as_the_sensor_works(bad, code, hottest):
    y, _, status = heated(nc.Adaptive(), lambda k, y: code if k in bad else y[k])
    assert not (status[bad.stop + 2 :].astype(int) & Status.BAD_MEASUREMENT).any()
    assert y.max() < hottest
    assert y[-1] == pytest.approx(50, abs=0.1)


def test_a_sensor_lost_while_heating_leaves_the_model_to_steer():
    y, _, _ = heated(nc.Adaptive(), lambda k, y: y[k] if k < 8 else np.nan)
    assert y[-1] == pytest.approx(50, abs=3)


@DESIGNS
def test_a_drive_that_is_off_is_no_dead_sensor_if_the_controller_is_told(design):
    slide = nc.Discrete(lambda x, u: x + 0.1 * u, states=1, dt=1)
    made, y, u = nc.design_controller(slide, ct.tf(0.1, [1, -0.9], 1), (-1, 1), design=design), 0, 0
    for k in range(1000):
        u = made.step(2, 0.25 * round(4 * y), applied=u).item() * (k > 200)
        assert Status.BAD_MEASUREMENT not in made.status
        y += 0.1 * u
    assert y == pytest.approx(2, abs=0.25)


@DESIGNS
@pytest.mark.parametrize(
    "upset",
    [{"output_load": nc.Jump(0, 28)}, {"load": nc.Jump(0, -40)}, {"gain": nc.Jump(1, 0.4)}],
    ids=lambda upset: next(iter(upset)),
)
def test_a_large_upset_is_no_fault_of_a_coarse_sensor(design, upset):
    scenario = nc.Scenario(quantisation=0.25, **upset)
    run = nc.closed_loop(OVEN, oven_controller(design), np.full(2000, 50), scenario=scenario)
    assert not (run.status[1100:] & (Status.BAD_MEASUREMENT | Status.FALLEN_BACK)).any()
    assert run.outputs[0, -1] == pytest.approx(44 if "gain" in upset else 50, abs=0.3)


def test_a_noisy_sensor_at_the_end_of_its_scale_is_pulled_back():
    made, y, noise = oven_controller(nc.Adaptive()).copy(), 20.0, np.random.default_rng(0)
    for k in range(1500):
        u = made.step(50, max(y + 0.02 * noise.normal(), 25)).item()
        y += 0.02 * (20 + 0.6 * (u - (150 if 200 < k < 300 else 45)) - y)
    assert y == pytest.approx(50, abs=0.2)


def test_a_sensor_far_noisier_than_the_design_expects():
    scenario = nc.Scenario(noise=1, load=nc.Jump(0, -10))
    run = nc.closed_loop(OVEN, oven_controller(nc.Adaptive()), np.full(2000, 50), scenario=scenario)
    assert np.sqrt(np.mean((run.outputs[0, -500:] - 50) ** 2)) < 0.3
    assert run.inputs[0, -500:].std() < 5


def test_an_outage_keeps_the_compensation_of_a_load():
    y, _, _ = heated(nc.Adaptive(), lambda k, y: y[k] if k < 400 else np.nan, load=-40)
    assert abs(y[400:] - 50).max() < 1


def test_an_on_off_actuator_is_not_taken_for_hunting():
    made, y, applied, levels = oven_controller(nc.Adaptive()).copy(), 20.0, 0, []
    for _ in range(2000):
        applied = 100 * round(made.step(50, y, applied).item() / 100)
        levels.append(y := y + 0.02 * (20 + 0.6 * applied - y))
    assert Status.FALLEN_BACK not in made.status
    assert np.ptp(levels[-500:]) < 1.1 * np.ptp(levels[300:600])


@DESIGNS
def test_there_is_no_power_before_the_first_reading(design):
    made = oven_controller(design).copy()
    assert [made.step(50, np.nan).item() for _ in range(3)] == [0, 0, 0]
    assert made.step(50, np.nan, applied=30) == 30


def test_a_set_point_beyond_the_record_is_flagged_at_once():
    made = controller()
    made.step(0, 0)
    assert Status.OUTSIDE_DATA not in made.status
    made.step(45, 0)
    assert Status.OUTSIDE_DATA in made.status


def test_it_comes_back_from_beyond_the_sensors_scale():
    tank = nc.Discrete(
        lambda x, u: 0.9 * x + 0.1 * u, lambda x, u: np.minimum(x, 7), states=1, dt=1
    )
    made = nc.design_controller(tank, ct.tf(0.2, [1, -0.8], 1), (0, 10))
    run = nc.closed_loop(tank, made, np.full(100, 3), x0=9)
    assert run.outputs[0, -1] == pytest.approx(3, abs=0.01)
    run = nc.closed_loop(tank, made, np.repeat([5, 7.5, 3], 100))
    assert run.outputs[0, -1] == pytest.approx(3, abs=0.01)


@pytest.mark.parametrize("wrong", [{"dead_time": 1}, {"dead_time": 2}, {"gain": 6}], ids=str)
def test_a_loop_that_hunts_is_calmed(wrong):
    scenario = nc.Scenario(noise=0.01, **wrong)
    run = nc.closed_loop(plant(), controller(), np.repeat([0, 0.5, -0.3], 400), scenario=scenario)
    assert np.ptp(run.inputs[0, -100:]) < 0.2
    assert run.outputs[0, -100:].mean() == pytest.approx(-0.3, abs=0.01)


def test_a_periodic_load_is_not_taken_for_hunting():
    scenario = nc.Scenario(noise=0.01, load=lambda t: 0.3 * np.sin(np.pi * t))
    run = nc.closed_loop(plant(), controller(), np.zeros(1000), scenario=scenario)
    assert run.outputs[0, -200:].std() < 1.2 * run.outputs[0, 20:60].std()


def test_limits_that_can_be_read_two_ways_are_refused():
    system = ct.ss(0.8 * np.eye(2), 0.2 * np.eye(2), np.eye(2), 0, TARGET.dt)
    with pytest.raises(ValueError, match=r"two ways.*\[0\.0, 60\.0\], \[20\.0, 100\.0\]"):
        nc.design_controller(system, TARGET, [(0, 20), (60, 100)])
    with pytest.raises(ValueError, match="all the lower limits first"):
        nc.design_controller(system, TARGET, [(0, 100), (0, 80)])


def test_a_reference_model_without_unit_gain_is_pointed_out():
    assert "gain is 2" in repr(nc.design_controller(model(), 2 * TARGET))
    assert "gain is" not in repr(controller())

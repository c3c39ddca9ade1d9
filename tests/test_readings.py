"""Healthy sensors are believed, dead ones are not, and one loop's fault is that loop's alone."""

from functools import cache

import control as ct
import numpy as np
import pytest
from firmware import controller_step, passes_self_test
from hypothesis import given
from hypothesis import strategies as st

import nncontrol as nc
from nncontrol import Status

s = ct.tf("s")
TARGET = 1 / (15 * s + 1) ** 2
LAG = -np.eye(2) / 20, np.array([[1, 0.4], [0.3, 1]]) / 20
PLANTS = {
    "tank": (0.01 / s, (-50, 50)),
    "heater": (1 / ((60 * s + 1) * (8 * s + 1)), (0, 100)),
    "cooler": (-1 / (30 * s + 1), (0, 100)),
    "apart": (ct.ss(LAG[0], -LAG[0], np.eye(2), 0), (0, 100)),
    "coupled": (ct.ss(*LAG, np.eye(2), 0), (0, 100)),
    "crossed": (ct.ss(LAG[0], LAG[1][:, ::-1], np.eye(2), 0), (0, 100)),
}
DESIGNS = pytest.mark.parametrize("design", [nc.Adaptive(), nc.PID()], ids=["adaptive", "PID"])
SEEDS = range(3)


@cache
def sampled(name):
    return ct.ss(PLANTS[name][0]).sample(1)


@cache
def designed(name, design=None, **options):
    return nc.design_controller(sampled(name), TARGET, PLANTS[name][1], design=design, **options)


def pi(gain, integral_time, limits):
    """The oracle: a plain PI, whose integral stops at the limits."""
    integral = 0.0

    def step(r, y):
        nonlocal integral
        wanted = gain * (r - y) + integral
        integral += gain * (r - y) / integral_time * (wanted == (u := np.clip(wanted, *limits)))
        return u

    return step


def loop(name, step, r, samples, load=lambda k: 0, sense=lambda k, y: y, noise=0.1, seed=0):
    """The true outputs and the inputs, with a row for each sample."""
    plant, rows = sampled(name), []
    x = np.zeros(plant.nstates)
    for k, error in enumerate(np.random.default_rng(seed).normal(size=(samples, plant.noutputs))):
        y = plant.C @ x
        rows.append((y, u := step(r(k) if callable(r) else r, sense(k, y + noise * error))))
        x = plant.A @ x + plant.B @ (u + load(k))
    return np.array(rows).swapaxes(0, 1).squeeze()


def frozen_at(sample, resolution=0):
    kept = {}

    def sense(k, y):
        y = resolution * np.round(y / resolution) if resolution else y
        return y if k < sample else kept.setdefault("y", y)

    return sense


@DESIGNS
@pytest.mark.parametrize("options", [{}, {"sensor_range": (-5, 105)}], ids=["no range", "range"])
@pytest.mark.parametrize(
    ("name", "rival", "usual", "surge", "length"),
    [
        ("tank", (10, 100), 20, 80, 200),
        ("tank", (10, 100), 20, 80, 700),
        ("heater", (5, 60), 0, 110, 400),
    ],
)
def test_a_sensor_at_the_top_of_its_scale_still_says_which_way_to_push(
    design, options, name, rival, usual, surge, length
):
    def run(step, seed):
        load = lambda k: surge if 400 <= k < 400 + length else usual  # noqa: E731
        return loop(name, step, 50, 2400, load, lambda k, y: np.minimum(y, 100), seed=seed)[0]

    for seed in SEEDS[: 1 if options else None]:
        y = run(designed(name, design, **options).copy().step, seed)
        assert 100 < y.max() < run(pi(*rival, PLANTS[name][1]), seed).max() + 1
        assert y[-1] == pytest.approx(50, abs=0.5)


@DESIGNS
@pytest.mark.parametrize(
    ("leak", "drop"), [(200, 0), (0, 30)], ids=["far below and slowly", "at once"]
)
def test_an_output_that_really_falls_to_zero_is_restored(design, leak, drop):
    y, _ = loop(
        "heater",
        designed("heater", design).copy().step,
        12,
        1500,
        lambda k: -(k >= 400) * (40 + leak * (k < 500)),
        lambda k, y: np.maximum(y - drop * (k >= 400), 0),
    )
    assert (y - drop)[400:].min() < 0
    assert y[-1] - drop == pytest.approx(12, abs=0.5)


@DESIGNS
def test_a_tank_comes_back_from_a_set_point_beyond_the_scale(design):
    r = lambda k: 130 if 300 <= k < 900 else 50  # noqa: E731
    load = lambda k: 20 + 10 * (k > 600)  # noqa: E731
    y, _ = loop(
        "tank", designed("tank", design).copy().step, r, 2000, load, lambda k, y: np.minimum(y, 100)
    )
    assert y[-1] == pytest.approx(50, abs=0.5)


@DESIGNS
@pytest.mark.parametrize(
    ("name", "second"),
    [
        ("apart", lambda y: min(y, 100)),
        *((name, lambda y: np.nan) for name in ("apart", "coupled", "crossed")),
        *((name, lambda y: 0) for name in ("apart", "coupled")),
    ],
)
def test_a_fault_leaves_the_other_loop_running(design, name, second):
    """The first loop has to answer a load and a new set point while the second is in trouble."""
    over_range = second(150) == 100
    y, _ = loop(
        name,
        designed(name, design).copy().step,
        lambda k: [40 + 10 * (k > 1300), 50],
        2800,
        lambda k: np.array([8 * (k > 900), 120 * (over_range and 400 < k < 2400)]),
        lambda k, y: [y[0], second(y[1]) if 400 < k < 2400 else y[1]],
    )
    assert abs(y[300 if name == "apart" else 700 : 900, 0] - 40).max() < 0.5
    assert abs(y[1100:1300, 0] - 40).max() < 0.5
    assert abs(y[1600:2400, 0] - 50).max() < 0.5
    assert y[-1] == pytest.approx([50, 50], abs=0.5)


def test_a_loop_starts_although_another_has_had_no_reading():
    made = designed("apart", safe_input=(np.nan, 7)).copy()
    y, u = loop("apart", made.step, [40, 50], 300, sense=lambda k, y: [y[0], np.nan])
    assert y[-1, 0] == pytest.approx(40, abs=0.5)
    assert (u[:, 1] == 7).all()


@DESIGNS
@pytest.mark.parametrize("fault", ["lost", "zero", "out of range", "frozen", "frozen and coarse"])
@pytest.mark.parametrize("safe", [None, 100])
def test_a_coolant_valve_with_a_dead_sensor(design, fault, safe):
    """The output rests at -30 with the valve at 45, where the model would have it at 30."""
    made = designed("cooler", design, safe_input=safe, sensor_range=(-200, 20))
    for seed in SEEDS:
        code = {"lost": np.nan, "zero": 0, "out of range": 850}.get(fault)
        frozen = frozen_at(500, 0.5 * ("coarse" in fault))
        sense = frozen if code is None else lambda k, y, code=code: y if k < 500 else [code]
        r = lambda k: -30 if k < 520 else -85 if k < 900 else -70  # noqa: E731
        _, u = loop("cooler", made.copy().step, r, 1200, lambda k: -15, sense, seed=seed)
        assert np.ptp(u[700:]) == 0
        assert u[-1] == pytest.approx(safe or 45, abs=2)


@DESIGNS
@pytest.mark.parametrize("resolution", [0, 0.25])
def test_a_sensor_that_freezes_near_the_set_point_does_not_wind_the_heater_up(design, resolution):
    for seed in SEEDS:
        made = designed("heater", design).copy()
        y, _ = loop("heater", made.step, 80.1, 8000, sense=frozen_at(600, resolution), seed=seed)
        assert Status.BAD_MEASUREMENT in made.status
        assert y[-1] == pytest.approx(80, abs=2)
        assert y.max() < (100 if resolution else 82)


def test_before_the_first_reading():
    def first(name, **options):
        return designed(name, **options).copy().step(-30 if name == "cooler" else 50, np.nan).item()

    assert first("heater") == 0
    assert first("cooler") == pytest.approx(30, abs=0.5)
    assert first("cooler", safe_input=100, sensor_range=(-200, 20)) == 100


def test_the_way_to_the_safe_input_keeps_the_rate_limit():
    made = designed("heater", safe_input=10, rate_limits=2).copy()
    lost = lambda k, y: y * (np.nan if k < 5 or 400 < k < 600 else 1)  # noqa: E731
    y, u = loop("heater", made.step, 50, 1200, sense=lost)
    assert (u[0], u[590]) == (10, 10)
    assert abs(np.diff(u)).max() <= 2 + 1e-9
    assert y[-1] == pytest.approx(50, abs=0.5)


def test_the_design_and_its_c_say_what_a_dead_sensor_does(tmp_path):
    made = designed("cooler", safe_input=100, sensor_range=(-200, 20))
    export = nc.export_c(made, tmp_path)
    nc.save(made, tmp_path / "saved")
    for text in (repr(made), export.files[0].read_text(), repr(nc.load(tmp_path / "saved"))):
        assert "from -200 to 20" in text
        assert "safe_input, 100" in text
    assert "last healthy" in repr(designed("heater"))
    assert passes_self_test(export)
    step = controller_step(tmp_path)
    assert [step(-30, y)[0] for y in [-30] + [21] * 50][-1] == 100


def test_a_wild_sample_is_doubted_until_two_more_agree():
    made = designed("heater").copy()
    made.reset(u=50, y=50)
    seen = []
    for y in (50, 900, 50, -127, 850, 3000, 50, 1000, 1000.1, 1000.2):
        u = made.step(50, y).item()
        seen.append(Status.BAD_MEASUREMENT not in made.status)
        assert y == 1000.2 or u == pytest.approx(50, abs=1e-3)
    assert seen == [True, False, True, False, False, False, True, False, False, True]
    assert made.step(50, 1000.3) == 0


@DESIGNS
def test_a_lab_value_slower_than_the_plant_is_waited_for(design):
    lab = lambda k, y: y if k % 100 == 0 else y * np.nan  # noqa: E731
    made = designed("heater", design, safe_input=7).copy()
    _, u = loop("heater", made.step, 50, 2000, sense=lab)
    assert u[99] == 7
    assert 7 not in u[101:]


@given(
    st.sampled_from(["heater", "cooler", "tank"]),
    st.sampled_from([0, 0.1, 0.5, 1]),
    st.sampled_from([0, 0.02, 0.1, 0.5]),
    st.integers(0, 1000),
)
def test_no_healthy_sensor_is_taken_for_dead(name, resolution, noise, seed):
    random = np.random.default_rng(seed)
    r = np.repeat(random.uniform(20, 80, 4), 500) * (-1 if name == "cooler" else 1)
    loads = np.repeat(random.uniform(-15, 15, 5), 400)
    scenario = nc.Scenario(noise=noise, quantisation=resolution, load=loads)
    run = nc.closed_loop(sampled(name), designed(name), r, scenario=scenario, seed=seed)
    assert not (run.status & Status.BAD_MEASUREMENT).any()


def test_what_step_is_given_for_several_outputs():
    made, whole = designed("apart").copy(), designed("apart").copy()
    for each in (made, whole):
        each.step([30, 50], [30, 50])
    np.testing.assert_array_equal(made.step([31, np.nan], [30, 50]), whole.step([31, 50], [30, 50]))
    assert Status.BAD_MEASUREMENT in made.status
    for wrong in ({"r": [0.1]}, {"y": 0}, {"applied": [1]}):
        with pytest.raises(ValueError, match="takes 2 numbers"):
            made.step(**{"r": [0, 0], "y": [0, 0]} | wrong)


@pytest.mark.parametrize("name", ["limits", "rate_limits", "safe_input", "adapt", "state"])
def test_a_setting_that_would_do_nothing_is_refused(name):
    with pytest.raises(AttributeError, match="design_controller"):
        setattr(designed("heater").copy(), name, (0, 60))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"safe_input": 120}, "outside the limits"),
        ({"safe_input": (1, 2)}, "one number or 1"),
        ({"sensor_range": (100, 0)}, "lower below upper"),
        ({"sensor_range": (273, 373)}, "record's units"),
    ],
)
def test_safeguards_that_cannot_work_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        designed("heater", **options)


@DESIGNS
@pytest.mark.parametrize("resolution", [0, 0.1])
@pytest.mark.parametrize(
    "r",
    [lambda k: 20 + k / 40, lambda k: 40 + 25 * (k > 520) + 0.01 * (k % 2)],
    ids=["ramp", "jitter"],
)
def test_a_moving_set_point_does_not_hide_a_frozen_sensor(design, resolution, r):
    made = designed("heater", design, safe_input=10, rate_limits=2).copy()
    y, u = loop("heater", made.step, r, 2500, sense=frozen_at(500, resolution), noise=0)
    assert (u[1200:] == 10).all()
    assert y.max() < 90


@DESIGNS
@pytest.mark.parametrize(
    ("readings", "last"),
    [([84, 93, 100], 0), ([30, 12, 5, 2, 1, 0], 75)],
    ids=["over the top in three steps", "a broken wire behind a filter"],
)
def test_how_it_got_there_tells_a_bound_from_a_failure(design, readings, last):
    def sense(k, y):
        return y if k < 500 else [readings[min(k - 500, len(readings) - 1)]]

    _, u = loop("heater", designed("heater", design).copy().step, 75, 1200, sense=sense)
    assert u[-300:] == pytest.approx(last, abs=2)


def test_a_set_point_next_to_the_stated_end_of_the_scale():
    made = designed("heater", sensor_range=(-5, 80)).copy()
    load, sense = lambda k: 110 * (k > 500), lambda k, y: np.minimum(y + 3 * (k > 500), 80)
    assert loop("heater", made.step, 78, 1200, load, sense)[1][-500:].max() == 0


@DESIGNS
def test_a_cold_start_with_the_contactor_open(design):
    made = designed("heater", design, safe_input=10, rate_limits=2).copy()
    for _ in range(300):
        made.step(50, 20, applied=0)
    assert Status.BAD_MEASUREMENT not in made.status
    made = designed("heater", design).copy()
    assert [made.step(50, np.nan, applied).item() for applied in (40, None)] == [40, 40]

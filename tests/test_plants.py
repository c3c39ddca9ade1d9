import numpy as np
import pytest
from oracles import sine

import nncontrol as nc
import plants

SLOW, MEDIUM, FAST = (sine(period, 101) for period in (250, 25, 10))


@pytest.mark.parametrize(
    ("plant", "u", "expected"),
    [
        (plants.narendra("1a"), SLOW, (2.37648787, 4.38353361)),
        (plants.narendra("1b"), SLOW, (-0.19893989, 4.08851704)),
        (plants.narendra(2), MEDIUM, (3.76270935, -0.08055652)),
        (plants.narendra(3), MEDIUM + FAST, (0.32591988, -0.87387446)),
        (plants.narendra(4), SLOW, (0.21262602, 0.41814187)),
        (plants.narendra(6), MEDIUM, (0.42772820, -1.30484183)),
        (plants.narendra_li(), MEDIUM + FAST, (1.42109852, -1.53598569)),
    ],
)
def test_known_responses(plant, u, expected):
    np.testing.assert_allclose(plant.diagram(u)[[10, 100]], expected, atol=1e-8)


@pytest.mark.parametrize(
    ("example", "expected"),
    [(7, [-2.49443423]), (8, [-0.67921775]), (10, [-1.12646078, 0.47600212]), (11, [-2.76823289])],
)
def test_reference_models(example, expected):
    model, r = plants.narendra_reference(example, 101)
    np.testing.assert_allclose(model(r)[:, 100], expected, atol=1e-8)


def test_the_coupled_plant_and_the_feedback_system():
    u = [MEDIUM, np.cos(2 * np.pi * np.arange(101) / 25)]
    np.testing.assert_allclose(
        plants.narendra(5).diagram(u)[:, 100], [-0.52372992, 0.49967594], atol=1e-8
    )
    expected = [0, 0.2003192790, 0.2103140187, 0.2420643272, 0.2498713122]
    np.testing.assert_allclose(
        plants.feedback_system().diagram(2 * sine(50, 5)), expected, atol=1e-9
    )


@pytest.mark.parametrize(("example", "largest"), [(8, 2.23), (9, 1232)])
def test_cancelling_a_zero_outside_the_circle_makes_the_input_grow(example, largest):
    y, u = [0, 0, 0], [0]
    for r in MEDIUM[:100]:
        a, b, c = y[:-4:-1]
        y.append(0.32 * a + 0.64 * b - 0.5 * c + r)
        u.append(y[-1] - 5 * a * b / (1 + a * a + b * b + c * c) - (0.8, 1.1)[example - 8] * u[-1])
    np.testing.assert_allclose(
        plants.narendra(example).diagram([*u[1:], 0])[:40], y[2:42], atol=1e-6
    )
    assert np.abs(u).max() == pytest.approx(largest, rel=0.01)


@pytest.mark.parametrize(
    ("plant", "u", "level"),
    [
        (plants.levitation(), 1, 0.51020408),
        (plants.reactor(), 1, 21.47638329),
        (plants.robot_arm(), 5, np.pi / 6),
        (plants.spring(), 2, 1),
        (plants.tanks(), 3, 5.76),
    ],
)
def test_equilibria(plant, u, level):
    assert plant.diagram.simulate(nc.Record(np.full(3000, u), dt=plant.dt)).y[
        0, -1
    ] == pytest.approx(level)


def test_each_heater_warms_its_own_sensor_most():
    record = plants.two_heaters().experiment(50)
    y = (
        plants.two_heaters()
        .diagram.simulate(record.with_signals(0 * record.u + [[50], [0]], record.y))
        .y
    )
    assert y[0, -1] > y[1, -1] > 23

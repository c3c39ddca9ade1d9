"""The neural design: what its online learning gains, and what it cannot lose."""

from functools import cache

import control as ct
import numpy as np
import pytest
from experiments import DT, TARGET, logged, model, plant, quick, steps

import nncontrol as nc

LEVELS = np.tile(np.repeat([0, 0.7, -0.7, 0.3, -0.6, 0.7, 0, -0.7], 40), 2)
SPRING = ct.tf([0.06, 0.05], [1, -1.7, 0.81], DT)
PLANTS = {"lag": plant(), "spring": SPRING}


@cache
def designed(name, **options):
    found = model() if name == "lag" else quick(logged(SPRING, steps()), nc.LinearStateSpace(2))
    target = TARGET if name == "lag" else TARGET**2
    return nc.design_controller(found, target, (-2, 2), design=nc.NeuralIndirect(**options))


def learning_over_frozen(name, scenario, **options):
    made, errors = designed(name, **options).copy(), []
    for made.adapting in (True, False):
        runs = [
            nc.closed_loop(PLANTS[name], made, LEVELS, scenario=scenario, seed=k) for k in range(3)
        ]
        errors.append([run.tracking_error for run in runs])
    return np.divide(*errors)


@pytest.mark.parametrize("name", PLANTS)
@pytest.mark.parametrize("gain", [0.6, 1.6])
def test_learning_pays_when_the_plant_changes(name, gain):
    assert (learning_over_frozen(name, nc.Scenario(0.005, gain=nc.Jump(1, gain, 0.2))) < 0.8).all()


@pytest.mark.parametrize("name", PLANTS)
def test_learning_costs_little_when_it_does_not(name):
    assert (learning_over_frozen(name, nc.Scenario(0.01)) < 1.1).all()


def test_both_networks_learn_unless_paused():
    made, worn = designed("lag").copy(), nc.Scenario(0.005, gain=nc.Jump(1, 0.6, 0.2))
    learnt = nc.closed_loop(plant(), made, LEVELS, scenario=worn).adaptation
    assert learnt["gain"][-200:].mean() == pytest.approx(0.6, abs=0.1)
    assert learnt["weight change"][-1] > 1e-3
    made.adapting = False
    paused = nc.closed_loop(plant(), made, LEVELS, scenario=worn).adaptation
    assert (paused["gain"] == 1).all()
    assert not paused["weight change"].any()


def test_the_bound_holds_a_reckless_optimizer():
    made = designed("lag", optimizer=nc.GradientDescent(1e4), bound=0.04)
    wild, calm = (
        nc.closed_loop(plant(), one, LEVELS, scenario=nc.Scenario(0.02, gain=0.8))
        for one in (made, designed("lag"))
    )
    assert wild.adaptation["weight change"].max() == pytest.approx(0.2)
    assert wild.tracking_error < 1.2 * calm.tracking_error


@pytest.mark.parametrize("seed", range(3))
def test_a_long_rest_spoils_nothing(seed):
    r = np.concatenate([np.full(50_000, 0.3), LEVELS[:320]])
    made, scenario, errors = designed("lag").copy(), nc.Scenario(0.02, load=nc.Drift(0, 0.2)), []
    for made.adapting in (True, False):
        run = nc.closed_loop(plant(), made, r, scenario=scenario, seed=seed)
        errors.append((run.y - run.target)[0, -320:].std())
    assert errors[0] < 1.3 * errors[1]


def test_an_unstable_plant_with_rate_limits():
    unstable = nc.Discrete(lambda x, u: 1.05 * x + 0.2 * u, states=1, dt=DT)
    options = {"rate_limits": 0.5, "design": nc.NeuralIndirect()}
    made = nc.design_controller(unstable, TARGET, (-2, 2), **options)
    run = nc.closed_loop(unstable, made, LEVELS, scenario=nc.Scenario(0.005, 0.1, gain=0.8))
    assert abs(np.diff(run.u)).max() <= 0.5 + 1e-12
    assert abs(run.y[0] - LEVELS)[39::40].max() < 0.03


def test_two_loops_with_dead_times_and_a_measured_disturbance():
    def step(x, u):
        a, b, first, second, third = x
        return [
            0.8 * a + 0.2 * second + 0.05 * third + 0.1 * u[2],
            0.9 * b + 0.1 * third,
            u[0],
            first,
            u[1],
        ]

    coupled = nc.Discrete(step, lambda x, u: x[:2], states=5, inputs=["p", "q", "d"], dt=DT)
    u = np.array([steps(seed=k) for k in range(3)]).reshape(3, -1)
    found = quick(logged(coupled, u, inputs=["p", "q", "d"]), nc.LinearStateSpace(2), delay=None)
    made = nc.design_controller(
        found, TARGET**2, (-3, 3), manipulated=["p", "q"], design=nc.NeuralIndirect()
    )
    r = np.repeat([[0, 0.7, -0.5, 0.3], [0, -0.3, 0.4, 0.4]], 80, axis=1)
    run = nc.closed_loop(coupled, made, r, scenario=nc.Scenario(0.005, measured=nc.Jump(0, 1, 0.6)))
    assert abs(run.y - r)[:, 79::80].max() < 0.03
    assert abs(run.y - r)[0, 190:235].max() < 0.3


@pytest.mark.parametrize("seed", range(2))
def test_a_gain_beyond_the_margin_is_learnt_without_a_change_of_set_point(seed):
    spring = designed("spring").model
    options = {"rate_limits": 0.5, "design": nc.NeuralIndirect(), "seed": seed}
    made = nc.design_controller(spring, TARGET**2, (-2, 2), **options)
    errors, scenario = [], nc.Scenario(0.01, gain=nc.Jump(1, 3, 0.2))
    for made.adapting in (True, False):
        run = nc.closed_loop(SPRING, made, np.full(1000, 0.3), scenario=scenario, seed=seed)
        errors.append(abs(run.y[0, -300:] - 0.3).max())
    assert errors[0] < 0.05 < errors[1]


@pytest.mark.parametrize("arguments", [(nc.RTRL,), (nc.Adam(),), (nc.RTRL(), nc.LBFGS())])
def test_the_wrong_kind_of_argument_is_named(arguments):
    with pytest.raises(TypeError, match="one such as"):
        nc.NeuralIndirect(*arguments)

import math

import control as ct
import joblib
import numpy as np
import pytest
from experiments import DT, controller, plant
from scipy.integrate import solve_ivp

import nncontrol as nc

R = np.repeat([0, 1, -0.5], 30)


def by_hand(advance, output=lambda x, u: x):
    made, x, u, rows = controller(), 0.0, 0.0, []
    for k, r in enumerate(R):
        y = output(x, u)
        u = made.step(r, y).item()
        rows.append((y, u))
        x = advance(k, x, u)
    return np.array(rows).T


def assert_same(run, expected, tolerance=1e-9):
    np.testing.assert_allclose([run.outputs[0], run.inputs[0]], expected, atol=tolerance)


def nlsys(update, **options):
    return ct.nlsys(update, **{"states": 1, "inputs": 1, "outputs": 1, "dt": DT} | options)


@pytest.mark.parametrize(
    "system",
    [
        plant(),
        nlsys(lambda t, x, u, p: p["a"] * x + 0.4 * np.tanh(u), params={"a": 0.8}),
        nlsys(lambda t, x, u, p: 0.8 * x + 0.4 * math.tanh(u[0])),
    ],
    ids=["diagram", "traced", "untraceable"],
)
def test_a_run_is_a_hand_written_loop_and_leaves_the_controller_alone(system):
    made = controller()
    for _ in range(2):
        assert_same(
            nc.closed_loop(system, made, R), by_hand(lambda k, x, u: 0.8 * x + 0.4 * np.tanh(u))
        )


def test_feedthrough_is_measured_with_the_last_input_held():
    run = nc.closed_loop(ct.ss(0.8, 0.3, 1, 0.5, DT), controller(), R)
    assert_same(run, by_hand(lambda k, x, u: 0.8 * x + 0.3 * u, lambda x, u: x + 0.5 * u))


@pytest.mark.parametrize("tanh", [np.tanh, lambda u: math.tanh(u[0])])
def test_a_continuous_plant(tanh):
    def rate(t, x, u, p=None):
        return -2 * x - x**3 + 4 * tanh(u)

    expected = by_hand(
        lambda k, x, u: solve_ivp(
            rate, (0, DT), [x], args=(np.array([u]),), rtol=1e-11, atol=1e-12
        ).y[0, -1]
    )
    assert_same(nc.closed_loop(nlsys(rate, dt=0), controller(), R), expected, 1e-4)


def test_randomness_and_hidden_state_are_never_frozen():
    def noisy():
        random = np.random.default_rng(1)
        return lambda t, x, u, p: 0.8 * x + 0.3 * u + 0.01 * random.normal()

    def wearing():
        calls = []
        return lambda t, x, u, p: calls.append(0) or 0.8 * x + (0.3 if len(calls) < 50 else 0.2) * u

    def with_global_generator():
        np.random.seed(0)
        return lambda t, x, u, p: 0.8 * x + 0.3 * u + 0.05 * (np.random.random() < 0.1)

    for make in (noisy, wearing, with_global_generator):
        update = make()
        expected = by_hand(lambda k, x, u, update=update: update(0, x, u, {}))
        assert_same(nc.closed_loop(nlsys(make()), controller(), R), expected)


class Rig:
    def __init__(self):
        self.y = 0.0

    def measure(self):
        return self.y

    def apply(self, u):
        self.y = 0.8 * self.y + 0.4 * math.tanh(u[0])


def test_a_scenario_does_the_same_compiled_and_in_python():
    scenario = nc.Scenario(0.01, nc.Jump(0, 0.2), 0.1, nc.Drift(1, 0.8), 1, (-0.5, 0.4), 0.02, 0.1)
    compiled, stepped = (
        nc.closed_loop(p, controller(), R, scenario=scenario, seed=3) for p in (plant(), Rig())
    )
    assert_same(compiled, [stepped.outputs[0], stepped.inputs[0]])
    assert 0.03 < np.mean(compiled.status & nc.Status.BAD_MEASUREMENT > 0) < 0.2
    applied = np.append(0, compiled.inputs[0, :-1].clip(-0.5, 0.4))
    expected = plant()(np.linspace(1, 0.8, 90) * applied + 0.2 * (np.arange(90) >= 45)) + 0.1
    np.testing.assert_allclose(compiled.outputs[0], expected, atol=1e-12)


def test_parameters_can_change():
    run = nc.closed_loop(
        plant(), controller(), R, scenario=nc.Scenario(parameters={"gain": nc.Jump(0.4, 0.3)})
    )
    assert_same(run, by_hand(lambda k, x, u: 0.8 * x + (0.4 if k < 45 else 0.3) * np.tanh(u)))


def test_divergence_carries_the_run_so_far():
    with pytest.raises(nc.DivergenceError, match="at sample") as caught:
        nc.closed_loop(ct.ss(2, 0.01, 1, 0, DT), controller(), R, x0=1)
    assert 10 < caught.value.sample == caught.value.run.outputs.shape[1] < 30


def test_the_figures_of_a_run():
    run = nc.closed_loop(plant(), controller(), R)
    run.y[:] = R - (R - np.append(np.zeros(30), R[:-30])) * (-0.5) ** (np.arange(90) % 30)
    assert run.overshoot == pytest.approx(50, abs=0.01)
    assert run.settling_time == pytest.approx(5 * DT)
    assert "RMS tracking error" in repr(run)
    assert len(run.plot().axes) == 3


def run_study():
    plants = {"nominal": plant(), "object": Rig(), "runaway": ct.ss(3, 1, 1, 0, DT)}
    scenarios = [nc.Scenario(noise=0.01), lambda random: nc.Scenario(gain=random.uniform(0.7, 1.3))]
    return nc.study(plants, {"default": controller()}, R, scenarios=scenarios, seeds=2)


def test_a_failed_run_is_a_row_of_the_study():
    study = run_study()
    assert study.summary()["failures"].tolist() == [0, 0, 0, 0, 2, 2]
    assert "diverged" in study.runs.failure.iloc[-1]
    np.testing.assert_allclose(study.runs.tracking_error[:4], study.runs.tracking_error[4:8])
    assert study.runs.tracking_error[:4].nunique() == 4
    assert "(2 failed)" in study.plot().axes[0].get_yticklabels()[-1].get_text()


def test_a_study_gives_the_same_on_a_dask_cluster():
    distributed = pytest.importorskip("distributed")
    options = {
        "n_workers": 1,
        "threads_per_worker": 2,
        "host": "127.0.0.1",
        "dashboard_address": None,
    }
    with (
        distributed.LocalCluster(**options) as cluster,
        distributed.Client(cluster),
        joblib.parallel_config("dask"),
    ):
        there = run_study().runs
    with joblib.parallel_config("sequential"):
        assert there.equals(run_study().runs)

import subprocess
import sys
import tracemalloc
from pathlib import Path

import control as ct
import numpy as np
import pytest
from experiments import DT, fit, logged, model, plant, quick, record, steps
from hypothesis import given
from hypothesis import strategies as st

import nncontrol as nc
from nncontrol.diagrams.batch import Batch
from nncontrol.diagrams.estimation import StatePrior
from nncontrol.identification.rest import resting
from nncontrol.identification.structures.growth import deepened, widened
from nncontrol.identification.trial import Trial
from nncontrol.models.ensemble import trimmed_mean

TEST = record(seed=1)


def test_the_default_finds_the_nonlinearity_and_says_what_it_tried():
    result = nc.identify(record(), effort=0.3)
    assert fit(result.model, TEST) > 97
    assert 75 < fit(result.model.baseline, TEST) < 87
    assert result.delay == [1]
    assert ", linear" in repr(result)
    assert result.tried[0].error < 0.02
    assert result.plot().axes[0].lines


def test_a_linear_plant_gets_a_linear_model_even_where_one_step_fits_mislead():
    lag = ct.tf(0.02, [1, -0.98], DT)
    found = nc.identify(logged(lag, steps(3000), noise=0.05), effort=0.3).model
    assert found.baseline is None
    test = logged(lag, steps(3000, seed=1), noise=0.05, seed=1)
    clean = logged(lag, test.u, noise=0).y
    assert np.std((found.simulate(test, 50).y - clean)[:, 50:]) < 0.05 * clean.std()
    text = repr(nc.validate(found, test))
    assert (
        text.index("free-run") < text.index("one-step") < text.rindex("repeating the last sample")
    )


@pytest.mark.parametrize(
    "structure",
    [
        nc.NeuralStateSpace(1, [5], continuous=True),
        nc.NeuralStateSpace(2, [4, 3]),
        nc.Hammerstein(),
        nc.NARX(1, 1, 5, model=1),
        nc.NARX(1, 1, 5, model=3),
        nc.NARX(hidden=5),
    ],
    ids=str,
)
def test_structures_that_hold_the_plant(structure):
    result = nc.identify(record(), structure, delay=1, effort=0.2)
    assert fit(result.model, TEST) > 97
    assert fit(result.diagram, TEST) > 97
    assert result.diagram.is_continuous == getattr(structure, "continuous", False)


@pytest.mark.parametrize(
    ("structure", "blocks"),
    [
        (nc.LinearStateSpace(2), [ct.tf([1, 0.5], [1, -1.2, 0.5], DT)]),
        (nc.Wiener(1), [ct.tf(0.4, [1, -0.8], DT), nc.Static(np.tanh)]),
        (
            nc.NARX(1, 1, 5, model=2),
            [nc.Discrete(lambda x, u: 1.2 * np.sin(x) + 0.3 * u, states=1)],
        ),
        (
            nc.WienerHammerstein(3),
            [ct.tf(0.5, [1, -1.2, 0.6], DT), nc.Static(np.tanh), ct.tf([0.4, 0], [1, -0.7], DT)],
        ),
    ],
)
def test_other_structures_on_their_own_plants(structure, blocks):
    train, test = (
        logged(nc.series(*blocks), steps(seed=seed), noise=0.005, seed=seed) for seed in (0, 1)
    )
    assert fit(quick(train, structure, effort=0.5), test) > 96


def test_another_engine_and_optimizer():
    assert fit(quick(record(), engine=nc.BPTT(), optimizer=nc.LBFGS()), TEST) > 95


def tank(outflow=0.5, leak=0.0):
    def rate(x, u, p):
        return p.pump * (u + 3) - p.outflow * np.sqrt(x) - leak * np.sin(x)

    parameters = {
        "pump": nc.Parameter(outflow / 2 + 0.15, 0.01, 5),
        "outflow": nc.Parameter(outflow, 0.01, 5),
    }
    return nc.Continuous(rate, states=1, parameters=parameters, x0=2)


def test_a_grey_box_recovers_its_parameters_with_honest_standard_errors():
    scores = []
    for seed in range(6):
        result = nc.identify(
            logged(tank(0.9), steps(400, seed), 0.05, seed), tank(0.5), effort=0.05
        )
        value, error = result.estimates["outflow"]
        scores.append((value - 0.9) / error)
    assert error < 0.02
    assert 0.3 < np.sqrt(np.mean(np.square(scores))) < 2.5
    assert result.model.weights["outflow"] == value


def test_a_grey_box_network_learns_what_the_equations_leave_out():
    train, test = (logged(tank(0.9, leak=0.4), steps(1500, seed), 0.005, seed) for seed in (0, 1))
    alone, helped = (
        nc.identify(train, nc.GreyBox(tank(), hidden), effort=0.2).model for hidden in (None, 4)
    )
    assert 100 - fit(helped, test) < 0.5 * (100 - fit(alone, test))


def test_gaps_and_outliers_are_left_out():
    clean = record()
    y = clean.y.copy()
    y[0, 300:320] = y[0, 700] = np.nan
    y[0, [100, 450, 451]] += [30, -8, 1e4]
    result = nc.identify(nc.Record(clean.u, y, DT), nc.NeuralStateSpace(1, 5), effort=0.2)
    assert fit(result.model, TEST) > 97
    assert "3 outlying" in result.notes[0]
    assert (
        nc.validate(result.model, nc.Record(clean.u, np.where(y == clean.y, y, np.nan), DT)).fit
        > 97
    )


def test_separate_experiments_stay_separate():
    runs = [record(60 + 10 * i, seed=i, x0=1.8 * (-1) ** i) for i in range(10)]
    found = quick(runs)
    assert fit(found, TEST) > 97
    assert (nc.validate(found, runs).rmse_by_record < 0.02).sum() == 10
    with pytest.raises(ValueError, match=r"sample time 0\.1 but a later one has 0\.2"):
        nc.identify([runs[0], nc.Record(runs[1].u, runs[1].y, 0.2)])


def test_constant_channels():
    def with_idle(one):
        return nc.Record([one.u[0], np.full(1000, 3.7)], one.y, DT, inputs=["valve", "idle"])

    with pytest.warns(UserWarning, match="idle is constant"):
        assert fit(quick(with_idle(record())), with_idle(TEST)) > 97
    for u, y in ((np.full(1000, 3.7), TEST.y), (TEST.u, np.full(1000, 3.7))):
        with pytest.raises(ValueError, match="is constant"):
            nc.identify(nc.Record(u, y))


def test_poor_excitation_is_named():
    with pytest.warns(UserWarning, match="not rich enough"):
        assert np.isfinite(
            quick(logged(plant(), np.sin(np.arange(1000) * np.pi / 20))).parameters
        ).all()
    with pytest.warns(UserWarning, match="a and b are dependent"):
        assert np.isfinite(
            quick(nc.Record([TEST.u[0], 2 * TEST.u[0]], TEST.y, inputs=["a", "b"])).parameters
        ).all()


def test_several_channels_match_by_name_and_no_output_dominates():
    def update(x, u):
        return 0.8 * x + 0.1 * x[::-1] + 0.4 * np.tanh(np.array([u[0] + 0.5 * u[2], u[1]]))

    coupled = nc.Discrete(update, lambda x, u: x * [1, 1e4], states=2, inputs=3)
    train, test = (
        logged(coupled, [steps(seed=3 * s + i) for i in range(3)], inputs=["a", "b", "c"])
        for s in (0, 1)
    )
    found = quick(train, nc.NeuralStateSpace(2, 8), effort=0.3)
    assert (fit(found, test) > 90).tolist() == [True, True]
    swapped = nc.Record(test.u[::-1], test.y, DT, inputs=["c", "B", "a"])
    np.testing.assert_array_equal(found.simulate(swapped).y, found.simulate(test).y)
    with pytest.raises(ValueError, match="without 'c'"):
        found.simulate(nc.Record(test.u, None, DT, inputs=["a", "b", "d"]))


def test_extrapolation_and_divergence_are_flagged():
    report = nc.validate(model(), logged(plant(), 10 * steps(5000)))
    assert np.isfinite(report.simulated).all()
    assert "extrapolation: u is outside" in repr(report)
    assert not nc.validate(model(), TEST).warnings
    report = nc.validate(ct.tf(1, [1, -1.5], DT), TEST, warmup=0)
    assert report.rmse == np.inf
    assert report.diverged_at < 10
    assert "diverged" in repr(report)
    assert "free-run RMS" not in repr(report)
    assert len(report.plot().axes) == 4


def test_the_state_comes_from_the_warm_up_and_from_nothing_later():
    test = logged(plant(), np.append(-np.ones(30), steps(70)), x0=1.8)
    run = model().simulate(test, warmup=10)
    assert abs(run.outputs - test.y)[:, 10:].max() < 0.05
    for later in (0, np.nan):
        blind = nc.Record(test.u, np.where(np.arange(100) < 10, test.y, later), DT)
        np.testing.assert_array_equal(model().simulate(blind, warmup=10).outputs, run.outputs)
    assert abs(model().simulate(test, warmup=1).outputs - test.y)[:, 1:].max() < 0.2
    with pytest.raises(ValueError, match="warmup is 101"):
        model().simulate(test, warmup=101)


def test_a_step_shows_one_sample_later():
    stepped, flat = (
        model().simulate(nc.Record(h * (np.arange(100) >= 50), dt=0.3 / 3)) for h in (1, 0)
    )
    assert np.flatnonzero(stepped.outputs - flat.outputs)[0] == 51
    np.testing.assert_allclose(stepped.time, DT * np.arange(100))
    with pytest.raises(ValueError, match=r"0\.1 but the record has 0\.05"):
        model().simulate(nc.Record(np.ones(9), dt=0.05))


@pytest.mark.parametrize(("offset", "scale"), [(2e5, 3e3), (0, 1e-6)])
def test_units_do_not_matter(offset, scale):
    def mapped(one):
        return nc.Record(50 + 20 * one.u, offset + scale * one.y, DT)

    found, upper = quick(mapped(record())), logged(plant(), steps(seed=2, limits=(0, 2)))
    for test in (TEST, upper):
        assert fit(found, mapped(test)) == pytest.approx(fit(model(), test), abs=1)


def test_dead_time_is_found_or_obeyed():
    train, test = (
        logged(nc.series(nc.Delay(11), plant()), steps(seed=seed), seed=seed) for seed in (0, 1)
    )
    result = nc.identify(train, effort=0.2)
    assert result.delay == [12]
    assert fit(result.model, test, warmup=25) > 97
    assert fit(result.model, test[100:], warmup=10) > 90
    assert quick(train, delay=10).delays == [10]


def test_a_direct_effect_is_found():
    system = nc.parallel(plant(), 0.3)
    result = nc.identify(logged(system, steps()), nc.NeuralStateSpace(1, 5), effort=0.2)
    assert result.delay == [0]
    assert fit(result.model, logged(system, steps(seed=1))) > 97


def test_an_unstable_plant_logged_in_closed_loop():
    r, noise = steps(), 0.01 * np.random.default_rng(0).normal(size=1000)
    x, u, y = 0, [], []
    for k in range(1000):
        y.append(x + noise[k])
        u.append(3 * (r[k] - y[-1]))
        x = 1.05 * x + 0.1 * u[-1]
    found = nc.identify(closed := nc.Record(u, y, DT), effort=0.2).model
    pushed = [found.simulate(nc.Record(h * (np.arange(30) == 0), dt=DT)).y[0] for h in (0.01, 0)]
    response = np.subtract(*pushed)
    assert response[15] / response[14] == pytest.approx(1.05, abs=0.02)
    report = nc.validate(found, closed)
    assert "free run is meaningless" in repr(report)
    assert report.step_errors[-1] < 0.1


def test_an_integrating_plant():
    motor = nc.Discrete(
        lambda x, u: [x[0] + 0.05 * x[1], 0.9 * x[1] + 0.1 * np.tanh(u[0])],
        lambda x, u: x[0],
        states=2,
    )
    train, test = (logged(motor, steps(2000, seed), 0.002, seed) for seed in (0, 1))
    assert fit(nc.identify(train, effort=0.3).model, test, 50) > 90


def test_a_time_series():
    y = np.sin(0.3 * np.arange(400)) * 0.995 ** np.arange(400)
    found = nc.identify(nc.Record(None, y[:300]), effort=0.1).model
    assert fit(found, nc.Record(None, y[300:])) > 95


def test_the_same_seed_gives_the_same_weights_in_another_process():
    state = np.random.get_state()[1].copy()
    here = quick(record()).parameters
    assert (np.random.get_state()[1] == state).all()
    script = "import experiments as e, sys; sys.stdout.buffer.write(e.model().parameters.tobytes())"
    there = subprocess.run(
        [sys.executable, "-c", script], cwd=Path(__file__).parent, capture_output=True, check=True
    )
    assert there.stdout == here.tobytes()
    assert min(fit(quick(record(), seed=seed), TEST) for seed in range(1, 5)) > 95


def test_memory_grows_no_faster_than_the_record():
    peaks = []
    for samples in (100_000, 200_000):
        long = record(samples)
        tracemalloc.start()
        quick(long, effort=0.005).simulate(long, 50)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < min(2 * peaks[0], 2e8)


def test_bands_and_residual_tests_tell_good_models_from_bad():
    test = record(5000, seed=3)
    good, bad = nc.validate(model(), test), nc.validate(model().baseline, test)
    assert good.coverage == pytest.approx(0.95, abs=0.03)
    assert bad.coverage == pytest.approx(0.95, abs=0.04)
    assert good.baseline_rmse == bad.rmse
    assert nc.validate(plant(), test).residuals.white
    assert not bad.residuals.white


def test_a_network_too_large_for_its_record_does_no_harm():
    system = ct.tf([0.2, 0.1], [1, -1.2, 0.5], DT)
    train, test = logged(system, steps(200), noise=0.2), logged(system, steps(seed=1), noise=0)
    assert fit(quick(train, nc.NeuralStateSpace(3, 12)), test) > 90


def test_the_filter_finds_a_state_that_it_had_put_beyond_the_sensors_scale():
    tank = nc.Discrete(lambda x, u: 0.99 * x + u, lambda x, u: np.minimum(x, 10), states=1, x0=5)
    u = np.repeat([1.0, 0.0], [10, 60])
    test = nc.Record(u, tank(np.where(u > 0, 0.6, -0.1)))
    prior = StatePrior(np.array([[5.0]]), np.eye(1), np.eye(1), np.array([1e-4]))
    assert abs(tank.replace(prior=prior).predict(test).y - test.y)[0, 25:].max() < 0.15


def test_a_slide_with_dry_friction_is_found_and_holds_for_larger_forces():
    def slide(x, u):
        return [x[0] + 0.01 * x[1], x[1] + 0.02 * (u[0] - x[1] - 0.3 * np.tanh(30 * x[1]))]

    system = nc.Discrete(slide, lambda x, u: x[0], states=2)
    train, test = (
        logged(system, nc.random_steps(3000, (-size, size), hold=(30, 150), seed=seed), 1e-5)
        for seed, size in ((1, 1), (2, 1.3))
    )
    result = nc.identify(train, nc.NeuralStateSpace(2, 4), delay=1, effort=0.3)
    assert fit(result.model, test) > 90
    report = nc.validate(result.model, test)
    assert report.half_width[-1] > 5 * report.half_width[100]


def test_a_state_is_added_without_changing_the_function():
    member = quick(record(), nc.NeuralStateSpace(1, 3)).members[0]
    batch = Batch.of(member, record(100))
    trial = Trial(member, member.x0[None], batch)
    for growth, states in ((deepened, 2), (widened, 1)):
        larger = growth(trial, np.random.default_rng(0))
        assert larger.diagram.nstates == states
        assert len(larger.diagram.parameters) > len(member.parameters)
        np.testing.assert_allclose(larger.y, trial.y, atol=1e-12)


def test_doubtful_physical_parameters_are_pointed_out():
    guesses = {"pole": nc.Parameter(0.5, 0, 0.7), "gain": 0.5, "twin": 0.5}
    equations = nc.Discrete(
        lambda x, u, p: p.pole * x + p.gain * p.twin * np.tanh(u), states=1, parameters=guesses
    )
    notes = nc.identify(record(300), nc.GreyBox(equations, None), delay=1, effort=0.1).notes
    assert [note.split(";")[0] for note in notes] == [
        "pole ended on its bound, 0.7",
        "the record does not fix gain",
        "the record does not fix twin",
    ]


@given(st.integers(1, 20), st.integers(0, 99))
def test_the_trimmed_mean_is_the_mean_of_the_middle_ten_at_most(members, seed):
    outputs = np.random.default_rng(seed).standard_cauchy((members, 3))
    middle = np.sort(outputs, axis=0)
    while len(middle) > 10 or len(middle) == members > 3:
        middle = middle[1:-1]
    np.testing.assert_allclose(trimmed_mean(list(outputs)), middle.mean(axis=0))


def test_a_fit_that_does_not_rest_where_the_plant_does_is_dropped():
    u = np.repeat([0.0, 1, -1, 0.5], 60)
    batch = Batch.of(plant(), logged(plant(), u, noise=0.001))

    def fit_with(growth):
        """A hidden oscillation, too small to show in the record."""

        def update(x, u):
            spin = growth * np.array([x[2], -x[1]]) / np.sqrt(1 + x[1:] @ x[1:])
            return [0.8 * x[0] + 0.4 * np.tanh(u[0]), *spin]

        diagram = nc.Discrete(update, lambda x, u: x[0] + x[1], states=3)
        return Trial(diagram, np.array([[0, 1e-9, 0]]), batch)

    calm, swinging = fit_with(0.9), fit_with(1.06)
    assert swinging.error < 0.002
    assert [trial is calm for trial in resting([swinging, calm], 60)] == [True]
    assert not resting([swinging], 60)

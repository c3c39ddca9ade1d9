"""The scores of `compare_loops` are those of the loops, run one by one."""

import control as ct
import numpy as np
import pytest

import nncontrol as nc

LAG = ct.tf(0.3, [1, -0.7], 1)
PLANT = nc.configuration1(nc.Static(lambda u: 0.5 * u), LAG)
R = nc.random_steps(400, hold=(10, 30), seed=0)
ENGINES = [nc.RTRL(), nc.TruncatedBPTT(2, 1)]


def controller(engine, optimizer, seed):
    law = nc.MLP({"r": 1}, 1, 3, output_gain=0.1, seed=seed)
    return nc.indirect_controller(law, LAG, LAG, optimizer, engine=engine)


def whole(*method):
    return nc.indirect_loop(PLANT, controller(*method))


def scores(y, ym, u):
    errors = np.ravel(y - ym)
    return [np.linalg.norm(x) / len(x) ** 0.5 for x in (errors, errors[320:])] + [
        abs(np.diff(u)).mean()
    ]


@pytest.mark.parametrize(("build", "plant"), [(controller, PLANT), (whole, None)])
def test_each_run_is_scored_on_the_plant_and_divergence_is_kept(build, plant):
    optimizers = {"calm": nc.GradientDescent(0.2), "wild": nc.GradientDescent(1e3)}
    result = nc.compare_loops(build, R, ENGINES, optimizers, plant=plant, seeds=2)
    runs = result.runs.set_index(["engine", "optimizer", "seed"])
    for engine in ENGINES:
        for seed in range(2):
            y, ym, u = whole(engine, optimizers["calm"], seed)(R)
            found = runs.loc[(str(engine), "calm", seed), list(result.scores)]
            np.testing.assert_allclose(found.astype(float), scores(y, ym, u))
            running = np.sqrt(((y - ym) ** 2).reshape(40, 10).mean(axis=1))
            curve = result.curves["running error"][f"{engine}, calm", seed]
            np.testing.assert_allclose(curve, running)
    assert result.table["diverged"].tolist() == [0, 2, 0, 2]
    assert result.table.loc["RTRL, wild", "final error"] == np.inf
    assert "inf [inf, inf]" in repr(result)
    assert result.plot().axes[0].get_xlabel() == "tracking error (x: diverged)"


def test_a_controller_meets_the_noise_of_its_seed():
    designed = nc.design_controller(LAG, ct.tf(0.2, [1, -0.8], 1), limits=(-9, 9))
    noisy = nc.Scenario(noise=0.05)
    options = {"plant": PLANT, "scenario": noisy, "seeds": 2}
    result = nc.compare_loops(lambda *_: designed, R, ENGINES[:1], nc.Adam(), **options)
    for seed, found in enumerate(result.runs[list(result.scores)].to_numpy()):
        run = nc.closed_loop(PLANT, designed, R, scenario=noisy, seed=seed)
        np.testing.assert_allclose(found, scores(run.y, run.target, run.u))
    with pytest.raises(ValueError, match="give the plant="):
        nc.compare_loops(lambda *_: designed, R, ENGINES, nc.Adam())


@pytest.mark.parametrize(
    ("build", "options", "message"),
    [
        (controller, {}, "for a controller, give the plant="),
        (whole, {"scenario": nc.Scenario()}, "a scenario needs a Controller"),
        (lambda *_: None, {}, "what build returns must be"),
        (None, {}, "build must be a function"),
    ],
)
def test_mistakes(build, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        nc.compare_loops(build, R, ENGINES[:1], nc.Adam(), seeds=1, **options)


def test_a_finished_controller_is_no_builder():
    made = controller(nc.RTRL(), nc.Adam(), 0)
    with pytest.raises(TypeError, match=r"finished controller.*function of \(engine"):
        nc.compare_loops(made, R, ENGINES, nc.Adam(), plant=PLANT)

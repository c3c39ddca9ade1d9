"""A newcomer's mistake gets a message that names its cause, and never a wrong answer."""

import os
import stat
from types import SimpleNamespace

import control as ct
import numpy as np
import pytest
from experiments import DT, TARGET, controller, model, plant, record

import nncontrol as nc
import plants

R, BITS = np.ones(20), [[1, -1, 1, -1], [1, 1, -1, -1]]


class Rig:
    def measure(self):
        return 0.0

    def apply(self, u):
        pass


def loop(**options):
    return nc.closed_loop(
        **{"plant": plant(), "controller": controller(), "reference": R} | options
    )


def study(**options):
    return nc.study(**{"plants": plant(), "controllers": controller(), "reference": R} | options)


@pytest.mark.parametrize("seed", [-1, 0.5, "a"])
@pytest.mark.parametrize(
    "call",
    [
        lambda seed: loop(seed=seed),
        lambda seed: study(seeds=[seed]),
        lambda seed: nc.identify(record(), seed=seed),
        lambda seed: nc.design_controller(model(), TARGET, seed=seed),
        lambda seed: nc.equilibria(plant(), seed=seed),
        lambda seed: nc.random_steps(10, seed=seed),
        lambda seed: nc.MLP(1, 1, seed=seed),
        lambda seed: nc.LSTM(1, 1, seed=seed),
        lambda seed: nc.store(BITS, seed=seed),
        lambda seed: nc.store(BITS).recall(BITS[0], seed=seed),
        lambda seed: plants.tanks().experiment(10, seed=seed),
    ],
)
def test_a_seed_is_a_whole_number_from_zero(call, seed):
    with pytest.raises((TypeError, ValueError), match="seed must be"):
        call(seed)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: loop(scenario={"noise": 0.1}), r"nc.Scenario\(noise=0.1\), not \{'noise'"),
        (lambda: loop(scenario={}), "nc.Scenario"),
        (lambda: loop(scenario=nc.Scenario), "the class Scenario itself"),
        (lambda: loop(scenario=nc.Scenario(load=nc.Jump)), "the class Jump itself"),
        (lambda: loop(plant=Rig), "the class Rig itself"),
        (lambda: loop(plant=controller(), controller=plant()), "second argument must be a contr"),
        (lambda: nc.Jump(0, 1, at=100), "a share of the run"),
        (lambda: nc.Drift(0, 1, at=np.nan), "a share of the run"),
        (lambda: nc.Scenario(parameters=["gain"]), "a dictionary"),
        (lambda: study(scenarios={"noise": 0.1}), "nc.Scenario"),
        (lambda: study(scenarios=nc.Jump(0, 1)), "nc.Scenario"),
        (lambda: study(controllers=[]), "controllers is empty"),
        (lambda: study(seeds=[]), "number of seeds"),
        (lambda: study(plants=SimpleNamespace(model=model())), "pass its .model"),
        (lambda: nc.validate("model.nnc", record()), "nc.load"),
        (lambda: nc.validate(record(), model()), "type Record is not a block"),
        (lambda: nc.validate(model(), record(), level=95), "between 0 and 1"),
        (lambda: nc.series(nc.MLP, plant()), "the class MLP itself"),
        (lambda: nc.connect(plant(), inputs="u", outputs="y"), "a list of blocks"),
        (lambda: nc.design_controller(model(), (-2, 2), TARGET), "limits must be"),
        (lambda: nc.design_controller(model(), TARGET, (0, None)), "np.inf"),
        (lambda: nc.gradient_decay(record(), plant()), "not a block"),
        (lambda: nc.unit_saturation(plant(), [record(), record()]), "one Record"),
        (lambda: nc.series_parallel(SimpleNamespace(model=model()), record()), "pass its .model"),
        (lambda: nc.basins(plant(), [[0]], 1, tolerance=-1), "tolerance must be"),
        (lambda: nc.lyapunov(plant(), 10, discard=-1), "discard must be"),
        (lambda: nc.lyapunov(plant(), 10, dt=2 * DT), "sample time"),
        (lambda: nc.equilibria(plant(), box=(0, np.inf)), "box holds NaN or infinity"),
        (
            lambda: loop(scenario=nc.Scenario(load=lambda t: 1 if t > 1 else 0)),
            "array of all times",
        ),
        (lambda: nc.capacity(10, [2], flipped=10), "flipped must be one finite number from 0 to 1"),
        (lambda: nc.LBFGS(memory=0), "memory must be"),
        (lambda: nc.LevenbergMarquardt(damping=-1), "damping must be"),
        (lambda: nc.Adam(betas=0.9), "betas must be two numbers"),
        (lambda: nc.Adam(betas=(0.9, 1)), "below 1"),
        (lambda: nc.GradientDescent(momentum=2), "momentum must be one number"),
        (lambda: nc.GradientDescent(momentum=np.nan), "momentum must be one number"),
        (lambda: nc.compare(nc.MLP(1, 1), record(), nc.BPTT()), r"a list such as \[nc.BPTT"),
        (lambda: nc.compare(nc.MLP(1, 1), record(), []), "engines is empty"),
        (lambda: nc.compare(nc.MLP(1, 1), record(), [None]), "each engine must be"),
        (lambda: nc.train(nc.MLP(1, 1), record(), callback=True), "callback must be a function"),
        (lambda: nc.MLP(1, 1, masks=[1]), "masks must be a dictionary"),
        (lambda: nc.MLP(1, 1, output_gain="a"), "output_gain must be"),
        (
            lambda: nc.train(nc.MLP(1, 1), record(), weight_decay={"W1": np.nan}),
            "weight_decay must",
        ),
        (
            lambda: nc.train(nc.NARX(1, 1, 2).build(), record(), teacher_forcing="a"),
            "teacher_forcing must",
        ),
        (lambda: nc.train(nc.MLP(1, 1), nc.Record(R, 50 * R.cumsum()), output_weights=-2), r"\[-2"),
        (lambda: nc.read("log.csv", 1.5, 2, dt=1), "a column must be a name"),
        (lambda: nc.read("log.csv", 1, 2, time=["t"]), "a column must be a name"),
        (lambda: nc.Sum(2), "terms must be"),
        (lambda: nc.prbs(10, 5), r"limits must be \(lowest, highest\)"),
        (lambda: nc.chirp(10, band=0.1), r"band must be \(lowest, highest\)"),
        (lambda: nc.GRU(["u"], 1), "inputs must be a whole number"),
        (lambda: nc.Elman(1, 1, [5]), "hidden must be a whole number"),
        (lambda: nc.Static(np.tanh, parameters=[1.0]), "a dictionary"),
        (lambda: plant().with_weights([0.4, 0]), "a dictionary"),
    ],
)
def test_the_message_names_the_cause(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()


def test_what_is_a_block_elsewhere_is_one_everywhere():
    lag = ct.ss(0.5, 1, 1, 0, DT)
    np.testing.assert_allclose(nc.gradient_decay(lag, record(), 3).sizes, [1, 0.5, 0.25])
    np.testing.assert_allclose(nc.Surrogate(lag, lag)([1, 0, 0]), [0, 1, 0.5])
    assert len(study(seeds=np.int64(2)).runs) == 2


posix_only = pytest.mark.skipif(os.name != "posix", reason="needs POSIX permissions")


@posix_only
@pytest.mark.parametrize("mode", [0o600, 0o664, 0o755])
def test_saving_over_a_file_keeps_its_mode_and_its_links(mode, tmp_path):
    (path := tmp_path / "model.nnc").touch()
    path.chmod(mode)
    (link := tmp_path / "latest.nnc").symlink_to(path)
    nc.save(nc.Gain(3), link)
    assert stat.S_IMODE(path.stat().st_mode) == mode
    assert nc.load(path)(1) == 3


def test_a_path_that_cannot_be_written_is_left_alone(tmp_path):
    (path := tmp_path / "model.nnc").write_text("kept")
    path.chmod(0o400)
    with pytest.raises(PermissionError, match="is read-only"):
        nc.save(plant(), path)
    with pytest.raises(IsADirectoryError, match="is a folder"):
        nc.save(plant(), tmp_path)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["kept"]


@posix_only
def test_a_pipe_is_written_to_and_not_replaced(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    with open(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        nc.save(nc.Gain(3), pipe)
        assert reader.read().startswith(b"nncontrol")
    assert pipe.is_fifo()

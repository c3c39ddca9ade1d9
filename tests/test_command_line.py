import io
import json
from pathlib import Path

import numpy as np
import pytest
from experiments import DT, model, record
from firmware import controller_step, steer

import nncontrol as nc
from nncontrol.cli.main import main


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def log(name, seed):
    one = record(seed=seed)
    rows = (
        f"{t:.1f};{u:.4f};{y:.4f};".replace(".", ",")
        for t, u, y in zip(one.time, *one.u, *one.y, strict=True)
    )
    Path(name).write_text(
        "\r\n".join(["Prüfstand;;", "", "Zeit;PUMP;<b>level</b> (m)", *rows]), "cp1252"
    )


def test_from_a_messy_file_to_c_that_controls_a_wearing_plant(capsys):
    def run(command, code=0):
        assert main([*command.split(), "--json"]) == code
        return json.loads(capsys.readouterr().out)

    log("rig.csv", 0)
    log("fresh.csv", 1)
    identify = "identify rig.csv --inputs pump --outputs <b>level</b> --time zeit --effort 0.2"
    figures = run(identify)
    assert figures["delay"] == [1]
    assert figures["verdict"]["fit"] is True
    assert figures["verdict"]["text"].startswith("Fit for control")
    assert "--force" in run(identify, 2)["error"]
    assert run("validate model.nnc fresh.csv")["fit"][0] > 97
    assert not run("validate model.nnc fresh.csv --min-fit 99.9 --force", 1)["passed"]
    run("design model.nnc --settling-time 1.2 --limits -2 2")
    assert run("export controller.nnc")["state_bytes"] > 0
    y, u, _, r = steer(controller_step(Path("firmware").resolve())).T
    assert abs(y - r).reshape(20, 50)[:, 30:].max() < 0.03
    assert np.abs(u).max() <= 2
    for page in Path().glob("*.html"):
        assert "data:image/png" in page.read_text("utf-8")
        assert "<b>" not in page.read_text("utf-8")


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("identify nowhere.csv --inputs a --outputs b --dt 1", "nowhere.csv"),
        ("identify rig.csv --inputs pump --outputs 2", "as --time"),
        ("identify rig.csv --inputs pomp --outputs 2 --time zeit", "PUMP"),
        ("identify rig.csv --inputs 1 --outputs 1 --dt 1", "in both --inputs and --outputs"),
        ("identify rig.csv --inputs 1 --outputs 2 --dt 1 --seed -1", "seed must be"),
        ("identify rig.csv --inputs 1 --outputs 2 --dt 1 --effort -1e-1", "effort must be"),
        ("identify rig.csv --inputs 1 --outputs 2 --dt 1 -o .", "is a folder"),
        ("design m.nnc --settling-time -.5E1", "--settling-time must be"),
        ("export m.nnc -o rig.csv", "takes a folder"),
        ("demo -o picture", "end it with .png"),
        ("demo -o nowhere/picture.png", "there is no folder"),
        ("export rig.csv", "not a file from nc.save"),
    ],
)
def test_a_mistake_gets_one_line(command, message, capsys):
    log("rig.csv", 0)
    nc.save(model(), "m.nnc")
    assert main(command.split()) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line


def test_negative_numbers_in_any_notation():
    nc.save(model(), "model.nnc")
    command = (
        "design model.nnc --settling-time 1 --limits -1e1 1e1 --rate-limit -5E-1 1 --manipulated 0"
    )
    assert main(command.split()) == 0
    task = nc.load("controller.nnc").task
    assert np.ravel([task.limits, task.rates]).tolist() == [-10, 10, -0.5, 1]


@pytest.mark.parametrize("encoding", ["cp1252", "ascii"])
def test_a_name_that_the_terminal_cannot_show(encoding, monkeypatch):
    monkeypatch.setattr(
        "sys.stdout", io.TextIOWrapper(shown := io.BytesIO(), encoding, write_through=True)
    )
    nc.save(model().named(inputs="Δp", outputs="ω"), "model.nnc")
    np.savez("log.npz", Δp=record().u[0], ω=record().y[0])
    assert main(["validate", "model.nnc", "log.npz"]) == 0
    assert rb"\u03c9" in shown.getvalue()
    assert "ω" in Path("validation.html").read_text("utf-8")


def test_a_continuous_model_takes_the_records_sample_time(capsys):
    nc.save(nc.Continuous(lambda x, u: u - x, states=1, inputs="u", outputs="y"), "model.nnc")
    time = DT * np.arange(50)
    np.savez("log.npz", u=np.ones(50), y=1 - np.exp(-time), t=time)
    assert main(["validate", "model.nnc", "log.npz"]) == 2
    assert "--time" in capsys.readouterr().err
    assert main(["validate", "model.nnc", "log.npz", "--time", "t", "--min-fit", "99.9"]) == 0


@pytest.mark.parametrize("unit", ["ms", "1e-3"])
def test_the_unit_of_the_times(unit, capsys):
    nc.save(nc.Continuous(lambda x, u: u - x, states=1, inputs="u", outputs="y"), "model.nnc")
    ticks = 100 * np.arange(50)
    np.savez("log.npz", u=np.ones(50), y=1 - np.exp(-1e-3 * ticks), ticks=ticks)
    command = ["validate", "model.nnc", "log.npz", "--time", "ticks", "--min-fit", "99.9"]
    assert main(command) == 2
    assert "--time-unit" in capsys.readouterr().err
    assert main([*command, "--time-unit", unit]) == 0


def test_a_reading_outside_the_sensors_range_leads_to_the_safe_input():
    nc.save(model(), "model.nnc")
    design = "design model.nnc --settling-time 1.2 --limits -2 2"
    assert main(f"{design} --sensor-range -5 5 --safe-input -1.5".split()) == 0
    controller = nc.load("controller.nnc")
    assert [controller.step(0.0, 0.0) for _ in range(20)][-1] != -1.5
    assert [controller.step(0.0, -7.0 - 0.01 * k) for k in range(200)][-1] == -1.5

import json
from pathlib import Path

import numpy as np
import pytest
from experiments import record
from firmware import controller_step, steer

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
    assert run(identify)["delay"] == [1]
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
        ("export rig.csv", "not a file from nc.save"),
    ],
)
def test_a_mistake_gets_one_line(command, message, capsys):
    log("rig.csv", 0)
    assert main(command.split()) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line

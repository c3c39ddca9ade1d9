"""Each example runs as it is, and reaches the figures that it is there to show."""

import runpy
from pathlib import Path

import pytest

from nncontrol.cli.main import main

pytestmark = pytest.mark.filterwarnings("ignore:FigureCanvasAgg is non-interactive")


def run(name):
    (path,) = (Path(__file__).parents[1] / "examples").glob(f"{name}*.py")
    return runpy.run_path(str(path), run_name="__main__")


def test_network_in_a_loop():
    found = run("ex11_10")
    assert found["rms"] < 1e-4
    assert found["miss"] < 1e-3


def test_controller_through_an_identifier():
    found = run("ex11_11")
    scores = found["scores"]
    assert found["one_step"] < 0.03
    assert scores["y", "plant"][0] < 0.002
    assert scores["y", "identifier"][0] < 0.03
    assert (
        max(scores["y", "plant"][1], scores["y", "identifier"][1]) < 0.1 < scores["r1", "plant"][1]
    )


def test_four_configurations():
    assert max(run("four_configurations")["errors"]) < 0.01


def test_narendra_identification():
    limits = {"1a": 0.052, "1b": 0.0012, "2": 0.032, "3": 0.0014, "4": 0.07, "6": 0.0004}
    errors = run("narendra_identification")["errors"]
    assert {name: error for name, error in errors.items() if error > limits[name]} == {}


def test_tanks(data, monkeypatch):
    monkeypatch.setattr("sys.argv", ["tanks", str(data / "cascaded_tanks" / "dataBenchmark.csv")])
    found = run("tanks_from_csv")
    assert found["report"].rmse < 0.55
    assert found["offsets"].max() < 0.05


def test_the_demo(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert main(["demo"]) == 0
    rows = [line.split() for line in capsys.readouterr().out.splitlines() if "adaptation " in line]
    assert float(rows[0][-1]) < 0.7 * float(rows[1][-1])
    assert (tmp_path / "nncontrol_demo.png").stat().st_size > 10_000

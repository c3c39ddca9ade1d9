"""Each example runs as it is, and reaches the figures that it is there to show."""

import re
import runpy
from pathlib import Path

import numpy as np
import pytest

from nncontrol import TruncatedBPTT
from nncontrol.cli.main import main

ROOT = Path(__file__).parents[1]
pytestmark = pytest.mark.filterwarnings("ignore:FigureCanvasAgg is non-interactive")


@pytest.fixture(autouse=True)
def as_a_script(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "examples")
    monkeypatch.setattr("sys.argv", ["example"])


def run(name):
    (path,) = (ROOT / "examples").glob(f"{name}*.py")
    return runpy.run_path(str(path), run_name="__main__")


def test_the_gallery_has_every_example_and_small_figures():
    page = (ROOT / "docs" / "gallery.md").read_text("utf-8")
    scripts = {path.stem for path in (ROOT / "examples").glob("*.py")} - {"sequence_tasks"}
    assert set(re.findall(r"^python examples/(\w+)\.py", page, re.MULTILINE)) == scripts
    images = list((ROOT / "docs" / "images" / "gallery").glob("*.png"))
    assert set(re.findall(r"\(images/gallery/(.+)\)", page)) == {path.name for path in images}
    assert max(path.stat().st_size for path in images) < 40_000


def test_network_in_a_loop():
    found = run("ex11_10")
    assert found["rms"] < 1e-4
    assert found["miss"] < 1e-3


def test_controller_through_an_identifier():
    found = run("ex11_11_controller")
    scores = found["scores"]
    assert found["one_step"] < 0.03
    assert scores["y", "plant"][0] < 0.002
    assert scores["y", "identifier"][0] < 0.03
    assert (
        max(scores["y", "plant"][1], scores["y", "identifier"][1]) < 0.1 < scores["r1", "plant"][1]
    )


def test_the_same_online():
    one_step, full, reversed_half_way = run("ex11_11_online")["errors"].values()
    assert max(*one_step, *full) < 0.08
    assert max(reversed_half_way) < 0.01


def test_narendra_control(monkeypatch):
    monkeypatch.setattr("sys.argv", ["example", "2"])
    found = run("narendra_control")
    for errors, inputs in found["scores"].values():
        assert max(errors) < 3
        assert max(inputs) < 3.5
    # The one-step rule inverts the plant of example 9, and only the penalty keeps its input bounded.
    options = {"engine": TruncatedBPTT(2, 1)}
    penalised, free = (found["adapt"](9, 0, move_weight=w, **options) for w in (0.1, 0))
    assert abs(penalised.y[2]).max() < 3.5 < 10 < abs(free.y[2]).max()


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


def test_jordan_and_elman():
    (jordan,), (elman,) = (run(name)["rows"] for name in ("ex11_01", "ex11_02"))
    assert max(jordan[0], elman[0]) < 0.026
    assert min(jordan[1], elman[1]) > 10
    assert jordan[2] < 0.65 < 0.9 < elman[2]


def test_adapting_mu():
    ((mse, spread),) = run("ex11_03")["rows"]
    assert mse < 0.018
    assert spread > 0.1


def test_slope():
    gentle, steep = run("ex11_04")["medians"].values()
    assert gentle[0] < 0.7 < 0.9 < steep[0]
    assert gentle[1] < 0.018 < 0.023 < steep[1]


def test_bus_driver():
    fails = [min(counts) > 0 for counts in run("ex11_05")["errors"].values()]
    assert fails == [True] * 2 + [False] * 5


def test_mse_against_mu():
    ((mu, share, excess),) = run("ex11_06")["rows"]
    assert 0.1 <= mu <= 0.35
    assert share < 0.1
    assert excess < 1.25


def test_frequency_doubling():
    for solved, mu, near, far in run("ex11_07")["rows"].values():
        assert solved > 0.6
        assert mu < 0.95
        assert near < 0.15 < 1 < far


def test_xor():
    ((mse, last_step),) = run("ex11_08")["rows"]
    assert mse < 1e-3
    assert last_step < 1e-6


def test_figure_eight():
    successes = run("ex11_09")["successes"]
    assert successes["fading teacher"] > successes["no teacher"]


def test_latching():
    fixed, learnt, long = run("time_constants_latching")["maps"].values()
    assert min(fixed[0, 1], learnt[0, 1], learnt[2, 1], long[2, 3]) > 0.6 > fixed[2, 1]


def test_stability():
    found = run("time_constants_stability")
    expected = [[611, 273, 844], [581, 258, 889], [679, 271, 778]]
    np.testing.assert_allclose(list(found["sizes"].values()), expected, atol=3)
    exponents = [result.exponents for result in found["exponents"].values()]
    np.testing.assert_allclose(exponents, [[-0.5, -0.5], [0, -0.264]], atol=0.01)
    np.testing.assert_allclose(
        np.sort(found["rests"].y[found["rests"].stable, 0]), [-1, 1], atol=0.1
    )


def test_mackey_glass():
    fixed, learnt, best = run("time_constants_mackey_glass")["results"].values()
    assert best[0] < 0.005 < learnt[0] < fixed[0] < 0.05
    assert learnt[1] < 0.064


def test_cube():
    found = run("ex11_12")
    np.testing.assert_array_equal(
        found["ends"], np.outer(np.sign(found["corners"] @ [1, -1, 1]), [1, -1, 1])
    )
    np.testing.assert_allclose(np.sort(found["energies"]), [-1.5] * 2 + [-1 / 6] * 6)
    assert abs(found["graded"].x[:, -1]).max() < 1e-6


def test_pattern_completion():
    found = run("ex11_13")
    three, outer, storkey, projection, trained = found["restored"].values()
    assert outer < 0.2 < 0.7 < storkey < 0.86 < 0.97 < min(projection, trained) <= 1
    assert three >= 0.99
    assert found["completed"].nearest.tolist() == [0, 1, 2]
    assert set(found["completed"].kind) == {"stored"}


def test_heteroassociation():
    found = run("ex11_14")
    np.testing.assert_array_equal(found["answers"], found["PRICES"])
    assert found["asymmetry"] > 0.9


def test_converter_and_cut():
    found = run("ex11_15")
    top, low, graded, four, steep, gentle, restarted = found["codes"].values()
    assert (top, graded, low) == ([0, 1, 2, 3], [0, 1, 2, 3], [0, 1, 1, 3])
    assert four == [0, 1, 2, 4, 4, 8, 8, 8, 8, 9, 10, 12, 12, 13, 14, 15]
    assert gentle == restarted == list(range(16))
    assert {a: code for a, code in enumerate(steep) if code != a} == {4: 3, 11: 12}
    assert found["cut"] == 12


def test_clustering_in_a_box():
    assert run("ex11_16")["counts"] == [(400, 400), (400, 344)]


def test_kii_step_response():
    found = run("ex11_17")
    measured = found["full"][0], found["frequency"], found["partial"][0], found["partial"][13]
    np.testing.assert_allclose(measured, [1.331, 56.6, 0.407, 0.607], rtol=0.02)
    assert found["left"] < 1e-4


def test_kiii_pulse_response():
    found = run("ex11_18")
    low, high = sorted(found["exponents"])
    assert 20 < low <= high < min(32, 1.15 * low)
    assert found["ratio"] > 1.2
    unlearnt, stored = found["completed"].values()
    assert unlearnt < 2 < 4 < stored
    assert found["unevenness"] < 0.01


def test_kii_tuning():
    assert run("kii_tuning")["frequencies"] == pytest.approx([61.35, 50], abs=0.1)

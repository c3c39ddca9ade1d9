"""Results as text, in a notebook and in the command line's reports."""

import re
from functools import cache
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pytest
from experiments import lagged
from hypothesis import given
from hypothesis import strategies as st
from test_validation import in_closed_loop

import nncontrol as nc
from nncontrol import display, pages
from nncontrol.cli.main import main
from nncontrol.cli.report import identification_page

NAME = "<i>$\\x$ & _"


def noisy(y):
    return y + 0.02 * np.random.default_rng(0).normal(size=np.shape(y))


@cache
def step_test(lag=20.0):
    u = 5.0 * (np.arange(300) >= 30)
    record = nc.Record(u, noisy(lagged(u, lag, 6, -2.8)), inputs=NAME, outputs="level")
    return nc.identify(record, effort=0.1)


def headings(page):
    return re.findall("<h2>(.*?)</h2>", page)


def page_of(result):
    return identification_page("", result, nc.validate(result.model, result.record)).decode()


@pytest.fixture
def undrawn(monkeypatch):
    """Figures are built, but not painted."""
    monkeypatch.setattr("matplotlib.figure.Figure.savefig", lambda *_, **__: None)


def test_the_report_opens_with_the_verdict(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    record = step_test().record
    np.savez("log.npz", u=record.u[0], y=record.y[0])
    command = ["identify", "log.npz", "--inputs", f"{NAME}=u", "--outputs", "y", "--dt", "1"]
    assert main([*command, "--effort", "0.1"]) == 0
    assert capsys.readouterr().out.startswith("Fit for control")
    page = Path("model_report.html").read_text("utf-8")
    assert page.index("Fit for control") < page.index("<h2>")
    assert headings(page) == [
        *("Summary", "Step response", "Frequency response", "Static curve"),
        *("The record", "The search", "On the training data"),
    ]
    assert page.count("<img") == 5
    assert "<i>" not in page
    gain, width = re.search(r">(-[\d.]+) ± ([\d.]+)<", page).groups()
    assert float(gain) == pytest.approx(-2.8, abs=0.02)
    assert 0 < float(width) < 0.02


def test_the_report_leaves_out_what_does_not_apply(undrawn, monkeypatch):
    series = nc.Record(None, noisy(np.sin(0.3 * np.arange(200))))
    page = page_of(nc.identify(series, nc.LinearStateSpace(2), effort=0.1))
    assert not {"Step response", "Frequency response", "Static curve"} & set(headings(page))
    assert "Not fit for control" in page
    page = page_of(nc.identify(in_closed_loop(0), nc.LinearStateSpace(1), effort=0.1))
    assert "Static curve" not in page
    assert "time constant" not in page
    assert "Feedback pulls" in page
    monkeypatch.setattr(pages, "MOST_PAIRS", 0)
    page = page_of(step_test())
    assert (page.count("<img"), page.count("not drawn")) == (2, 3)
    assert "time constant" in page


def test_sixteen_pairs_are_drawn_and_no_more():
    assert isinstance(pages.plot_of_pairs("abcd", "efgh", plt.figure, "Steps"), pages.Plot)
    assert "18 pairs" in pages.plot_of_pairs("abc", "defghi", plt.figure, "Steps")


def test_a_notebook_gets_one_picture_and_no_open_figure(undrawn):
    result, mine = step_test(), plt.figure()
    model, record = result.model, result.record
    responses = model.step_response(), model.frequency_response(), model.static_curve()
    for shown in (result, model, *responses, record.frequency_response()):
        html = shown._repr_html_()
        assert html.count("<img") == 1
        assert "&lt;i&gt;$\\x$ &amp; _" in html
        assert "<i>" not in html
    html = nc.validate(model, record)._repr_html_()
    assert html.index("Warning") < html.index("<table") < html.index("<img")
    assert plt.get_fignums() == [mine.number]


def test_a_printed_result_puts_its_findings_before_a_few_candidates():
    result = step_test()
    lines = repr(result).splitlines()
    assert lines[0] == str(result.verdict)
    assert len(lines) < 10
    assert re.search(r"gain +-2\.\d{3,5} +0\.\d+\n", repr(result))
    tried = [*[result.tried[0]._replace(bic=np.nan)] * 29, result.tried[0]._replace(label="rival")]
    many = vars(result) | {"tried": tried, "notes": ["a remark"]}
    text = repr(type(result)(**many))
    assert text.index("gain") < text.index("a remark") < text.index("rival") < text.index("26 more")


@pytest.mark.parametrize(
    ("value", "error", "shown"),
    [
        (-2.79996, 0.0123, ("-2.800", "0.012")),
        (12345.6, 234.0, ("12350", "230")),
        (-2e-8, 0.11, ("0.00", "0.11")),
        (1.23456789, 1e-12, ("1.23457", "1e-12")),
        (1.23456e-9, 2.1e-11, ("1.235e-09", "2.1e-11")),
        (3.14159, np.inf, ("3.142", "inf")),
    ],
)
def test_a_value_has_the_digits_that_its_error_allows(value, error, shown):
    assert display.with_error(value, error) == shown


@given(st.floats(-1e15, 1e15), st.floats(1e-15, 1e15))
def test_rounding_is_small_beside_the_error(value, error):
    shown, width = map(float, display.with_error(value, error))
    assert abs(shown - value) <= max(0.06 * error, 1e-5 * abs(value))
    assert width == pytest.approx(error, rel=0.06, abs=0)


def test_a_response_of_few_samples_is_drawn_as_samples():
    for lag, style in ((1.0, "steps-post"), (20.0, "default")):
        axes = step_test(lag).model.step_response().plot().axes[0]
        assert axes.lines[-1].get_drawstyle() == style


def test_a_pair_that_is_the_same_everywhere_is_drawn_once():
    step = step_test().model.step_response()
    both = np.concatenate([step.across * [[[[1]]], [[[0.5]]], [[[2]]]], step.across[[0] * 3]], 1)
    changed = {"across": both, "half_widths": 0 * both, "points": np.array([[2.0], [1], [3]])}
    figure = type(step)(**vars(step) | changed | {"output_labels": ("bent", "straight")}).plot()
    assert [len(axes.get_legend_handles_labels()[0]) for axes in figure.axes] == [3, 1]


def test_a_records_phase_is_drawn_on_the_models_turn():
    result = step_test()
    response, measured = result.model.frequency_response(), result.record.frequency_response()
    frequencies, phases = response.plot(measured).axes[1].collections[-1].get_offsets()[:5].T
    z = np.exp(2j * np.pi * frequencies)
    true = -180 - 360 * 6 * frequencies - np.angle(1 - np.exp(-1 / 20) / z, deg=True)
    assert np.abs(phases - true).max() < 15
    with pytest.raises(ValueError, match="give the record the same"):
        response.plot(nc.Record(result.record.u, result.record.y).frequency_response())

"""Nothing is lost or invented in silence: cut-off lines, footers, and text in place of numbers."""

import warnings

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import nncontrol as nc

pytestmark = pytest.mark.filterwarnings("error")
K = np.arange(40)
U, Y = 1.0 + K // 10, np.round(25.137 + np.sin(K - 39), 3)
FRAME = pd.DataFrame({"t": K, "u": U, "y": Y})
TEXT = FRAME.to_csv(index=False, lineterminator="\n")
CLOCKS = [{"time": "t"}, {"dt": 1}]


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("omissions") / "log.csv"

    def read(text, **options):
        path.write_text(text, "utf-8")
        return nc.read(path, **{"inputs": "u", "outputs": "y"} | (options or {"dt": 1}))

    return read


def assert_holds(record, samples=40):
    np.testing.assert_array_equal([record.u[0], record.y[0]], [U[:samples], Y[:samples]])


@pytest.mark.parametrize("form", ["%.4f", "%.6e"])
@pytest.mark.parametrize(
    "style", [{}, {"sep": ";", "decimal": ","}, {"sep": " "}, {"quoting": 1}, {"sep": "\t"}]
)
def test_a_line_cut_anywhere_is_left_out(read, form, style):
    text = FRAME.to_csv(index=False, float_format=form, lineterminator="\n", **style).rstrip()
    assert_holds(read(text))
    for end in range(text.rindex("\n") + 2, len(text)):
        with pytest.warns(UserWarning, match="last line .* is cut off"):
            assert_holds(read(text[:end], time="t"), 39)


@pytest.mark.parametrize("rest", ["2", "25", "25.", "", "2\0\0\0\0"])
def test_a_cut_among_numbers_of_varying_length(read, rest):
    with pytest.warns(UserWarning, match="cut off"):
        assert_holds(read(TEXT.removesuffix("25.137\n") + rest), 39)


@pytest.mark.parametrize(
    ("cells", "cut"),
    [(["512", "509", "515"], "51"), (["ON", "OFF", "ON"], "OF"), (["23.1", "24.15", "25"], "2")],
)
def test_a_cut_in_a_short_file(read, cells, cut):
    with pytest.warns(UserWarning, match="cut off"):
        assert len(read("u,y\n" + "".join(f"1,{x}\n" for x in cells) + f"1,{cut}")) == 3


def test_a_whole_last_line_without_its_line_end_is_kept(read):
    kept = 0
    for seed in range(100):
        rng = np.random.default_rng(seed)
        y = np.round(
            rng.choice([0, 10, 100]) + rng.normal(size=rng.integers(3, 60)).cumsum(), seed % 4
        )
        text = "u,y\n" + "\n".join(f"1,{x:g}" if seed % 3 else f"1,{x}" for x in y)
        with warnings.catch_warnings(action="ignore"):
            kept += len(read(text)) == len(y)
    assert kept == 100
    assert len(read(TEXT.removesuffix("5.137\n") + "\n")) == 40
    assert len(read(TEXT.removesuffix("5.137\n"), inputs="u", outputs=None, dt=1)) == 40


@pytest.mark.parametrize("clock", CLOCKS)
@pytest.mark.parametrize(
    "footer",
    [
        "Average,2,25\n",
        "Average,2,25",
        "\nStatistics,,\nMin,1,24\nMax,4,26\nStd. dev.,1,0.7\n",
        ",100,1005\n",
        "Keskiarvo,2,25\n",
        "(40 rows affected)\n",
        "40 rows\n",
        "End of log, written by Logger 3, version 2, on Monday\n",
        "Exported,2026-03-01 12:00\n",
        "2026-03-01 12:00:00,stopped\n",
    ],
)
def test_a_footer_is_left_out(read, footer, clock):
    with pytest.warns(UserWarning, match="left out"):
        assert_holds(read(TEXT + footer, **clock))


@pytest.mark.parametrize(
    "footer",
    ["\nAverages\n19.5,2,25\n", "\n780,100,1005\n", "Events\nat,code,value\n3,1,2\n9,1,2\n"],
)
def test_numbers_under_a_break_that_do_not_continue_the_clock_are_a_footer(read, footer):
    with pytest.warns(UserWarning, match="left out"):
        assert_holds(read(TEXT + footer))
    assert_holds(read(TEXT.replace("\n38,", "\n\n38,")))


@pytest.mark.parametrize("rest", ["", "AUTO", "MAX"])
def test_an_unread_column_that_changes_makes_no_footer(read, rest):
    assert_holds(read(FRAME.assign(t=[0, 1] * 18 + [rest] * 4).to_csv(index=False)))


def test_an_empty_row_that_may_be_a_measurement_is_mentioned(read):
    with pytest.warns(UserWarning, match="row 4 is empty"):
        read("y\n1\n2\n\n4\n5\n", inputs=None, dt=1)


def test_full_width_digits_are_digits(read):
    assert_holds(read(TEXT.replace("25.137", "\uff12\uff15\uff0e137")))


def test_footers_and_messages_in_other_places(read, tmp_path):
    lines, summed = TEXT.splitlines(True), pd.concat([FRAME, FRAME.mean().to_frame("mean").T])
    for middle in ("Subtotal,20,500\n", "WiFi reconnected\n"):
        with pytest.warns(UserWarning, match="row 21 .* left out"):
            assert_holds(read("".join([*lines[:20], middle, *lines[20:]])))
    summed.to_excel(tmp_path / "a.xlsx")
    summed.to_csv(tmp_path / "a.csv")
    FRAME[["y", "u"]].to_csv(tmp_path / "b.csv", index=False)
    with (tmp_path / "b.csv").open("a") as file:
        file.write("Total,100\n")
    for source in (*tmp_path.iterdir(), summed):
        with pytest.warns(UserWarning, match="left out"):
            assert_holds(nc.read(source, "u", "y", dt=1))


def test_a_first_line_that_is_cut_off_does_not_shift_the_columns(read):
    with pytest.warns(UserWarning, match="row 1 .* not a whole sample"):
        assert_holds(read("7,25.1\n" + TEXT.partition("\n")[2], inputs=1, outputs=2, dt=1))


@settings(max_examples=100)
@given(
    bad=st.dictionaries(
        st.sampled_from([0, 1, 17, 38, 39]),
        st.sampled_from(["Bad", "#N/A", "I/O Timeout", "#DIV/0!", "Comm Fail", "OFF", "-1.#IND"]),
        min_size=1,
    ),
    columns=st.sampled_from(["tuy", "yu", "uy", "y"]),
    style=st.sampled_from([{}, {"sep": ";", "decimal": ","}]),
)
def test_text_among_outputs_is_missing_and_counted(read, bad, columns, style):
    cells = [bad.get(k, str(Y[k]).replace(".", style.get("decimal", "."))) for k in K]
    text = FRAME.assign(y=cells)[list(columns)].to_csv(index=False, **style)
    with pytest.warns(UserWarning, match=f"y has text in place of {len(bad)} of its 40 values"):
        record = read(text, inputs="u" if "u" in columns else None, dt=1)
    np.testing.assert_array_equal(record.y[0], np.where(np.isin(K, list(bad)), np.nan, Y))


@pytest.mark.parametrize("words", [("OFF", "ON"), ("FALSE", "TRUE"), ("Falsch", "Wahr"), (0, "on")])
def test_two_states_are_one_and_zero(read, words, tmp_path):
    frame = FRAME.assign(u=[words[k // 5 % 2] for k in K])
    frame.to_excel(tmp_path / "a.xlsx", index=False)
    for record in (
        read(frame.to_csv(index=False), time="t"),
        read(frame[["u", "y"]].to_csv(index=False, header=False), inputs=0, outputs=1, dt=1),
        nc.read(frame, "u", "y", dt=1),
        nc.read(tmp_path / "a.xlsx", "u", "y", dt=1),
    ):
        np.testing.assert_array_equal([record.u[0], record.y[0]], [K // 5 % 2, Y])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"y": "Good"}, "y holds only text, such as 'Good'"),
        ({"y": "OPEN"}, "y holds only text, such as 'OPEN'"),
        ({"y": ""}, "y holds nothing"),
        ({"u": ["Bad", *U[1:]]}, "u is 'Bad' in row 2, not a number"),
        ({"u": [*U[:9], "OFF", *U[10:]]}, "u is 'OFF' in row 11, not a number"),
        ({"y": ["950 mV"] * 20 + ["1.2 V"] * 20}, "'1.2 V' in row 22.*one unit"),
        ({"y": [*Y[:9], "1.2.3", *Y[10:]]}, "'1.2.3' in row 11, not a number"),
    ],
)
def test_text_that_cannot_be_a_gap_is_refused(read, change, message):
    with pytest.raises(ValueError, match=message):
        read(FRAME.assign(**change).to_csv(index=False))

"""The sample time comes out in seconds, however the file writes its times."""

from datetime import datetime, timedelta

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from openpyxl import Workbook
from scipy.io import savemat

import nncontrol as nc

pytestmark = pytest.mark.filterwarnings("error")
K = np.arange(40)
Y = 20 + K / 8


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("times") / "log.csv"

    def read(stamps, name="time", units=None, above="", **options):
        rows = [f"{stamp};1;{y}\n" for stamp, y in zip(stamps, Y, strict=False)]
        head = f"{above}{name};u;y\n" + (f"{units};V;K\n" if units else "")
        path.write_text(head + "".join(rows), "utf-8")
        record = nc.read(path, "u", "y", **{"time": name} | options)
        if not options.get("resample"):
            np.testing.assert_array_equal(record.y[0], Y[: len(rows)])
        return record

    return read


def written(form, step=2, start=datetime(2026, 3, 1, 23, 59, 10)):
    return [(start + timedelta(seconds=step * int(k))).strftime(form) for k in K]


UNITS = {"ms": 1e-3, "msec": 1e-3, "µs": 1e-6, "us": 1e-6, "ns": 1e-9, "s": 1, "sec": 1}
UNITS |= {"min": 60, "minutes": 60, "h": 3600, "Hours": 3600, "Std": 3600, "days": 86_400}
STYLES = ["Time ({})", "Time[{}]", "time_{}", "t/{}", "Time in {}", "Time, {}", "Time <{}>"]


@settings(max_examples=120)
@given(
    unit=st.sampled_from(list(UNITS)),
    style=st.sampled_from([*STYLES, "row", "[row]", "preamble"]),
    step=st.sampled_from([100, 0.5, 3]),
    by_position=st.booleans(),
)
def test_a_stated_unit_is_obeyed(read, unit, style, step, by_position):
    header = {
        "row": {"units": unit},
        "[row]": {"units": f"[{unit}]"},
        "preamble": {"above": f"Time unit: {unit}\n"},
    }.get(style, {"name": style.format(unit)})
    record = read(step * K, **header, **({"time": 0} if by_position else {}))
    assert record.dt == pytest.approx(step * UNITS[unit], rel=1e-12)


@pytest.mark.parametrize(
    ("name", "dt"),
    [
        *[(x, 0.1) for x in ("millis", "millis()", "timeMs", "TIME_MS", "ms_since_start")],
        *[(x, 0.1) for x in ("Time of day (ms)", "Time 2 (ms)", "t1_ms", "Time (ms since 1970)")],
        *[(x, 100) for x in ("Sample time", "second of day", "Time (rel)", "h_time", "items")],
        ("ElapsedMinutes", 6000),
    ],
)
def test_names_that_do_and_do_not_state_a_unit(read, name, dt):
    assert read(100 * K, name).dt == dt


@pytest.mark.parametrize("name", ["Time (ms)", "time_ms", "Time/ms", "time in ms", "TIME {ms}"])
def test_a_name_is_found_without_its_unit(read, name):
    assert read(100 * K, name, time="time").dt == 0.1


@pytest.mark.parametrize(
    ("stamps", "dt"),
    [
        *[(1_772_409_550 * 10**n + K * 10 ** (n - 1), 0.1) for n in (3, 6, 9)],
        (1_772_409_550 * 10**9 + K * 1000, 1e-6),
        (1_772_409_550 + 100 * K, 100),
        *[([f"{46082.9 + k * dt / 86_400:.8f}" for k in K], dt) for dt in (1, 2, 60, 900, 3600)],
        (740_042.5 + K / 8640, 10),
        # Seconds since midnight have the size of a spreadsheet's days.
        *[(46_082 + dt * K, dt) for dt in (0.001, 0.1, 0.25, 1, 7)],
        ([f"{k / 60:.6f}" for k in K], 0.016667),
        (K / 120, 1 / 120),
        (written("%Y%m%d%H%M%S"), 2),
        (written("%Y%m%dT%H%M%S"), 2),
        *[(written(f"%Y-%m-%d %H:%M:%S {zone}"), 2) for zone in ("UTC", "CEST", "+01:00", "GMT+1")],
        (written("%m/%d/%Y %I:%M:%S %p"), 2),
        (written("%m/%d/%y %I:%M %p", 1800), 1800),
        (written("%I:%M:%S %p"), 2),
        (written("%I:%M %p", 60), 60),
        (written("%H:%M:%S UTC"), 2),
        *[(written(f"{day} %H:%M:%S"), 2) for day in ("%d-%b-%y", "%b %d, %Y", "%A, %d %B %Y")],
        *[(written(f"{day} %H:%M:%S"), 2) for day in ("%d/%m/%y", "%y-%m-%d", "%Y/%m/%d", "%b %d")],
        (written("%a %b %d %H:%M:%S CET %Y"), 2),
        (written("%d.%m.%Y %H:%M:%S,%f", 0.25), 0.25),
        (written("%H:%M:%S:%f", 0.25), 0.25),
        ([x.removesuffix(" 00:00:00") for x in written("%d.%m.%Y %H:%M:%S")], 2),
        (written("DT#%Y-%m-%d-%H:%M:%S"), 2),
        (written("%d %b %Y", 86_400), 86_400),
        (written("%d.%m.%Y", 86_400), 86_400),
        ([f"{k}:00:00" for k in K], 3600),
        ([pd.Timedelta(hours=int(k)) for k in K], 3600),
        ([timedelta(hours=int(k)) for k in K], 3600),
        ([f"{k // 24}.{k % 24:02}:00:00".removeprefix("0.") for k in K], 3600),
        ([f"T#{k // 10}s{k % 10}00ms" for k in K], 0.1),
        ([f"{k / 2} s".replace(".", ",") for k in K], 0.5),
        ([f"PT{k}S" for k in K], 1),
        # A fraction, or the place where it starts again, tells mm:ss from hh:mm.
        ([x[:-5] for x in written("%M:%S.%f", 0.5, datetime(2026, 1, 1, 0, 59, 50))], 0.5),
        (written("%M:%S"), 2),
        (written("%H:%M", 60), 60),
        ([x.removeprefix("00:") for x in written("%H:%M:%S", 120, datetime(2026, 1, 1))], 120),
    ],
    ids=lambda x: str(x[-1]) if np.ndim(x) else "",
)
def test_stamps(read, stamps, dt):
    assert read(stamps).dt == pytest.approx(dt, rel=1e-4 if dt == 0.016667 else 1e-12)


@pytest.mark.parametrize("form", ["%d.%m.%Y %H:%M:%S %Z", "%Y-%m-%d %H:%M:%S%z", "%c %Z"])
@pytest.mark.parametrize("zone", ["Europe/Berlin", "America/New_York", "Europe/London"])
def test_a_zone_carries_the_stamps_across_summer_time(read, form, zone):
    for start in ("2026-03-01", "2026-10-10"):
        assert read(pd.date_range(start, periods=40, freq="20h", tz=zone).strftime(form)).dt == 72e3


MINUTES_OR_HOURS = [f"00:{k:02}" for k in K]


@pytest.mark.parametrize(
    ("stamps", "header", "message", "unit", "dt"),
    [
        (MINUTES_OR_HOURS, {}, "hours:minutes or minutes:seconds", "min", 1),
        (MINUTES_OR_HOURS, {}, "hours:minutes or minutes:seconds", "h", 60),
        (K, {"units": "Sequence"}, "'Sequence'", 5e-5, 5e-5),
        (K, {"name": "Sample #"}, "'Sample #'", 0.3, 0.3),
        (5 * K, {"name": "Time (ticks)"}, "'ticks'", 0.002, 0.01),
        (K, {"name": "Time (10 ms)"}, "'10 ms'", 0.01, 0.01),
        (K, {"name": "Time (x1000)"}, "'x1000'", "ms", 0.001),
        (K, {"name": "time_100ms"}, "'time_100ms'", 0.1, 0.1),
        (K, {"name": "Time (m)"}, "'m'", "min", 60),
        (K, {"name": "Time (s)", "units": "ms"}, "'s and ms'", "ms", 0.001),
        (46_082 + K * 7 / 86_400, {}, "seconds, or days", "d", 7),
        (K / 86_400, {}, "seconds, or days", "d", 1),
        (0.5 + K / 86_400, {}, "seconds, or days", "d", 1),
        (639 * 10**15 + K * 10**7, {}, "neither seconds nor a Unix time", 1e-7, 1),
    ],
)
def test_what_is_in_doubt_is_asked_and_the_answer_obeyed(read, stamps, header, message, unit, dt):
    with pytest.raises(ValueError, match=f"{message}.*time_unit=.*dt="):
        read(stamps, **header)
    assert read(stamps, **header, time_unit=unit).dt == pytest.approx(dt)
    assert read(stamps, **header, dt=dt).dt == pytest.approx(dt)


def test_a_header_or_a_date_tells_hours_from_minutes(read):
    assert read(MINUTES_OR_HOURS, "Time (mm:ss)").dt == 1
    assert read(MINUTES_OR_HOURS, units="hh:mm").dt == 60
    assert read([f"00:{k:02}:00" for k in K], "Time (mm:ss:cc)").dt == 1
    frame = pd.DataFrame({"Date": "2026-03-01", "Time": MINUTES_OR_HOURS, "y": Y})
    assert nc.read(frame, outputs="y", time="Time").dt == 60


def test_dt_beside_a_column_is_in_seconds(read):
    assert read(100 * K, "t (ms)", dt=0.1).dt == 0.1
    assert read(100 * K, dt=0.1).dt == 0.1
    assert read(100 * K, "t (ms)", dt=100, time=None).dt == 100
    for name, dt in [("t (ms)", 100), ("t (s)", 0.1), ("t", 3)]:
        with pytest.raises(ValueError, match=f" s but dt= has {dt}"):
            read(100 * K, name, dt=dt)
    record = read(100 * K, "t (ms)", dt=0.05, resample=True)
    np.testing.assert_allclose(record.y[0], 20 + np.arange(79) / 16)


def test_uneven_dates_across_midnight_are_not_a_month_apart(read):
    for form in ("%d/%m/%Y %H:%M:%S", "%m/%d/%Y %H:%M:%S"):
        stamps = written(form)
        assert len(read(stamps[:5] + stamps[8:], resample=True)) == 40


@pytest.mark.parametrize(
    ("stamps", "message"),
    [
        (written("%Y-%m-%d %H:%M:%S")[::-1], "oldest first"),
        (written("%d. Mrz %Y %H:%M:%S"), "'01. Mrz 2026 23:59:10' in row 2, not a date"),
        (
            pd.date_range("2026-03-29", periods=40, freq="10min", tz="CET").tz_localize(None),
            "hole at row 14.*summer time",
        ),
    ],
)
def test_bad_stamps_are_named(read, stamps, message):
    with pytest.raises(ValueError, match=message):
        read(stamps)


def test_units_in_frames_workbooks_and_arrays(tmp_path):
    frame = pd.DataFrame({"t_ms": 100 * K, "y": Y})
    frame.to_excel(tmp_path / "a.xlsx", index=False)
    np.savez(tmp_path / "a.npz", **frame)
    np.savez(tmp_path / "b.npz", t=K / 600, y=Y, time_unit="min")
    savemat(tmp_path / "a.mat", {"t_ms": (100 * K).astype(np.uint16), "y": Y})
    savemat(tmp_path / "b.mat", {"t": 100 * K, "y": Y, "t_unit": "ms"})
    stamps = pd.date_range("2026-03-29 01:59:59", periods=40, freq="100ms", tz="CET")
    for source in (
        *tmp_path.iterdir(),
        frame,
        frame.set_index("t_ms"),
        frame.set_axis(pd.MultiIndex.from_tuples([("t", "ms"), ("y", "K")]), axis=1),
        *(
            pd.DataFrame({"t": t, "y": Y})
            for t in (stamps, stamps - stamps[0], stamps.tz_convert(None).time)
        ),
    ):
        assert nc.read(source, outputs="y", time="t").dt == 0.1
    assert nc.read(pd.DataFrame({"y": Y}, stamps), outputs="y", time="index").dt == 0.1


@pytest.mark.parametrize("form", ["h:mm:ss", "[h]:mm:ss", "mm:ss"])
def test_a_workbooks_times_pass_24_hours(tmp_path, form):
    book = Workbook()
    book.active.append(["t", "y"])
    for k in K:
        book.active.append([k / 24, Y[k]])
        book.active.cell(k + 2, 1).number_format = form
    book.save(tmp_path / "a.xlsx")
    assert nc.read(tmp_path / "a.xlsx", outputs="y", time="t").dt == 3600


@pytest.mark.parametrize(("name", "dt"), [("timems", 1e-3), ("tmin", 60), ("times", 1), ("td", 1)])
def test_a_unit_that_is_run_together_with_the_name(read, name, dt):
    assert read(K, name).dt == pytest.approx(dt)


@pytest.mark.parametrize("row", ["Start;;", "start;0;25.0", "Ready;1;", "min;0;0"])
def test_a_word_before_the_first_time_is_no_unit(row, tmp_path):
    (path := tmp_path / "log.csv").write_text(f"t;u;y\n{row}\n2;0;1\n4;1;2\n6;0;3\n")
    with pytest.warns(UserWarning, match="row 2 .* left out"):
        record = nc.read(path, "u", "y", time="t")
    assert (record.dt, record.y.tolist()) == (2, [[1, 2, 3]])


@pytest.mark.parametrize(
    ("row", "dt"),
    [
        ("min;;", 120),
        ("ms;1;1", 2e-3),
        ("int64;float;float", 2),
        ("ticks;;", None),
        ("[jf];;", None),
    ],
)
def test_a_sparse_row_of_units_or_a_row_of_types(row, dt, tmp_path):
    (path := tmp_path / "log.csv").write_text(f"t;u;y\n{row}\n2;0;1\n4;1;2\n6;0;3\n")
    if dt is None:
        with pytest.raises(ValueError, match="give time_unit="):
            nc.read(path, "u", "y", time="t")
    else:
        assert nc.read(path, "u", "y", time="t").dt == pytest.approx(dt)


def test_positions_may_be_numpys_integers(read):
    assert read(2 * K, time=np.int64(0)).dt == 2

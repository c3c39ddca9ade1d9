import tracemalloc
from datetime import datetime, timedelta

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.io import savemat

import nncontrol as nc

TIME, HEATER = 2.0 * np.arange(40), np.repeat([63.7, 27, 4.1, 1250.5], 10)
TEMP = np.round(20 + np.sin(TIME), 3)
FRAME = pd.DataFrame({"time": TIME, "heater": HEATER, "temp": TEMP})
START = datetime(2026, 3, 1, 23, 59, 10)


def read(source, **options):
    return nc.read(source, inputs=["heater"], outputs=["temp"], **{"time": "time"} | options)


def assert_clean(record):
    assert record.dt == 2
    np.testing.assert_array_equal([record.u[0], record.y[0]], [HEATER, TEMP])


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("reading") / "log"


@settings(max_examples=200)
@given(
    marks=st.sampled_from(
        [(",", "."), (", ", "."), (";", ","), (";", "."), ("\t", ","), ("   ", "."), ("|", ".")]
    ),
    stamps=st.sampled_from(
        [None, "%H:%M:%S", "%d.%m.%Y %H:%M:%S", "%m/%d/%Y %H:%M:%S", "%Y-%m-%dT%H:%M:%SZ"]
    ),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    ending=st.sampled_from(["\n", "\r\n", "\r", "\n\n"]),
    case=st.sampled_from([str.lower, str.upper, lambda name: f'"{name.title()}"']),
    extras=st.sets(st.sampled_from(["title", "units", "trailing"])),
)
def test_any_mixture_of_habits(path, marks, stamps, encoding, ending, case, extras):
    separator, decimal = marks
    rows = [["Prüfstand 3 (°C)"], ["Interval", "2"], []] * ("title" in extras)
    rows += [list(map(case, FRAME))] + [["s", "%", "degC"]] * ("units" in extras)
    for row in FRAME.to_numpy():
        cells = [str(x).replace(".", decimal) for x in row]
        stamp = (START + timedelta(seconds=row[0])).strftime(stamps) if stamps else cells[0]
        rows.append([stamp, *cells[1:], *[""] * ("trailing" in extras)])
    path.write_bytes(ending.join(map(separator.join, rows)).encode(encoding))
    assert_clean(read(path))


def test_workbooks_arrays_and_frames(tmp_path):
    dated = FRAME.assign(time=pd.Timestamp(START) + pd.to_timedelta(TIME, "s"))
    with pd.ExcelWriter(tmp_path / "a.xlsx") as book:
        pd.DataFrame({"notes": ["none"]}).to_excel(book, sheet_name="about")
        dated.to_excel(book, startrow=2, startcol=1, index=False)
    arrays = {name: column.to_numpy() for name, column in FRAME.items()}
    savemat(tmp_path / "a.mat", arrays | {"gain": 3})
    np.savez(tmp_path / "a.npz", **arrays)
    for source in (*tmp_path.iterdir(), FRAME, dated.set_index("time")):
        assert_clean(read(source))
    np.save(tmp_path / "b.npy", FRAME.to_numpy())
    np.savetxt(tmp_path / "b.txt", FRAME.to_numpy())
    for name in ("b.npy", "b.txt"):
        assert_clean(nc.read(tmp_path / name, [1], {"temp": 2}, time=0))


@pytest.mark.parametrize("offset", [0, 1.7e9])
def test_rounded_and_jittered_stamps(offset, path):
    for jitter in (0, 0.002):
        times = offset + 0.1 * np.arange(40) + jitter * np.sin(np.arange(40))
        FRAME.assign(time=times).to_csv(path, index=False, float_format="%.3f")
        assert read(path).dt == 0.1


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda rows: rows[:10] + rows[15:], "has a hole at row 11"),
        (lambda rows: rows[:10] + rows[9:], "repeats in row 11"),
        (lambda rows: [*rows[:10], "1,2,3", *rows[10:]], "goes backward in row 11"),
        (lambda rows: [*rows[:10], "18,,3", *rows[11:]], "heater is missing in row 11"),
        (lambda rows: [*rows[:10], "18,oops,2", *rows[11:]], "'oops' in row 11"),
        (
            lambda rows: [rows[0], *(row.replace(".", ",") for row in rows[1:])],
            "more fields than the header",
        ),
        (lambda rows: ["time,heatr,temp", *rows[1:]], r"no column 'heater'.*'heatr'"),
        (lambda rows: ["time;heater;temp", "0;1,234;5", "2;1,250;6"], "may or may not be decimal"),
        (lambda rows: ["time;heater;temp;x", "0;1.234;5;0,5", "2;1.250;6;1"], "may or may not be"),
        (lambda rows: [rows[0], "01/01/2026,1,2", "02/01/2026,1,2"], "day or the month first"),
        (
            lambda rows: [*rows[:10], "", "# note", "18,2\0005,3", *rows[11:]],
            "heater .* in row 13, not a number",
        ),
        (lambda rows: [*rows[:10], '18,"2,3', *rows[11:]], "stray quote"),
        (lambda rows: rows[1:], "no header"),
        (lambda rows: [], "no row of numbers"),
    ],
)
def test_what_is_wrong_is_named_with_its_row(change, message, path):
    path.write_text("\n".join(change(FRAME.to_csv(index=False).splitlines())))
    with pytest.raises(ValueError, match=message):
        read(path)


@pytest.mark.filterwarnings("ignore:a has text in place", "ignore:row 5 is empty")
@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a;b\n0,5;1\n1.234;2\n", [0.5, 1234]),
        ("a;b\n0,5;1\n1.234,5;2\n", [0.5, 1234.5]),
        ("a;b\n" + "1.234;1\n" * 700 + "0,5;2\n", [1234] * 700 + [0.5]),
        ("a;b\n1,234;0,5\n1,250;2\n", [1.234, 1.25]),
        ("a;b\n1.25;0,5\n1.250;2\n", [1.25, 1.25]),
        ('a,b\n"0,5",1\n"1,25",2\n', [0.5, 1.25]),
        ('a,b\n0.5,1\n"1,250",2\n', [0.5, 1250]),
        ("a,b\n1,1\nnan,nan\nn/a ,\n,\n2,2,,,,,,\n", [1, np.nan, np.nan, 2]),
        ("a ;b\n1 ;1\n# a; note; of; many; fields\n\t\na ;b\n2\n", [1, 2]),
        ('a,"b\n(V)"\n1,1\n2,"two\nlines"\n3,3', [1, 2, 3]),
        ("# a b\n  1\t 1 \n   \n  2  2\n", [1, 2]),
    ],
    ids=lambda x: repr(x)[:30],
)
def test_cells_that_a_plain_parser_would_misread(text, expected, path):
    path.write_text(text)
    np.testing.assert_array_equal(nc.read(path, outputs="a", dt=1).y[0], expected)


def test_a_long_file_takes_little_more_memory_than_in_pandas(path):
    times = np.arange(100_000)
    pd.DataFrame({"time": times, "heater": times % 7 / 3, "temp": times / 7}).to_csv(
        path, index=False
    )
    peaks = []
    for reader in (read, read, pd.read_csv):
        tracemalloc.start()
        assert len(reader(path)) == len(times)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 3 * (peaks[2] + path.stat().st_size)


def test_resampling_leaves_a_hole_missing():
    record = read(FRAME.drop(range(12, 17)), resample=True)
    np.testing.assert_array_equal(record.u[0], HEATER)
    np.testing.assert_array_equal(record.y[0], np.where((TIME >= 24) & (TIME < 34), np.nan, TEMP))


@pytest.mark.filterwarnings("ignore::UserWarning")
@settings(max_examples=300)
@given(
    st.binary(max_size=6),
    st.integers(0, 200),
    st.sampled_from([b"", b"", b"PK\x03\x04", b"MATLAB", b"\x93NUMPY"]),
)
def test_a_corrupted_file_is_read_or_refused_cleanly(path, junk, place, magic):
    data = FRAME.to_csv(index=False).encode()
    path.write_bytes(magic + data[:place] + junk + data[place:])
    try:
        assert len(read(path)) in (39, 40)
    except ValueError as error:
        assert type(error) is ValueError


def test_the_sample_exports_and_the_public_records(data):
    exports = [read(path) for path in (data.parent / "exports").glob("*.[ct][sx][vt]")]
    assert {(r.dt, r.u.tobytes(), r.y.tobytes()) for r in exports} == {
        (2, exports[0].u.tobytes(), exports[0].y.tobytes())
    }
    for name, u, y, time, samples in [
        ("cascaded_tanks/dataBenchmark.mat", "uEst", "yEst", None, 1024),
        ("silverbox/SNLS80mV.csv", "V1", "V2", None, 131_072),
        ("silverbox/SNLS80mV.mat", "V1", "V2", None, 131_072),
        ("wiener_hammerstein/WienerHammerBenchmark.csv", "uBenchMark", "yBenchMark", None, 188_000),
        ("emps/DATA_EMPS_PULSES.mat", "vir", "qm", "t", 24_841),
        ("daisy_hair_dryer/dryer.dat", 0, 1, None, 1000),
        ("daisy_cd_player_arm/CD_player_arm.dat", [0, 1], [2, 3], None, 2048),
        ("daisy_steam_generator/steamgen.dat", [1, 2, 3, 4], [5, 6, 7, 8], 0, 9600),
        ("gas_furnace/gas-furnace.csv", 0, 1, None, 296),
        ("tclab_mimo_a/data.txt", ["heater 1", "heater 2"], [3, 4], "time", 201),
    ]:
        record = nc.read(data / name, u, y, time=time, dt=1 if time is None else None)
        assert len(record) == samples
        assert np.isfinite(record.y).all()

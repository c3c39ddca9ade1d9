"""MAT and NumPy files, with structs, cells and objects in them."""

import struct

import numpy as np
import pytest
import scipy.sparse
from scipy.io import savemat

import nncontrol as nc

pytestmark = pytest.mark.filterwarnings("error")
T = 0.5 * np.arange(30)
U, Y = np.sign(np.sin(T + 1)), np.cos(T)
PLAIN = {"t": T, "u": U, "y": Y}


def structs(*rows):
    return np.array([tuple(row.values()) for row in rows], [(name, object) for name in rows[0]])


def cell(*items):
    array = np.empty(len(items), object)
    for place, item in enumerate(items):
        array[place] = item
    return array


RUN = {
    "X": {"Data": 1000 * T, "Unit": "ms"},
    "Y": structs({"Name": "pump", "Data": U}, {"Name": "level", "Data": Y}),
}
SCOPE = {
    "time": T,
    "signals": structs(
        *({"values": x, "dimensions": 1, "label": name} for name, x in [("pump", U), ("level", Y)])
    ),
}
MUXED = {"time": T, "signals": {"values": np.c_[U, Y], "dimensions": 2, "label": ""}}


@pytest.mark.parametrize(
    ("variables", "names"),
    [
        ({"run": RUN}, ("run.Y(1).Data", "run.Y(2).Data", "run.X.Data")),
        ({"run": RUN}, ("run.Y[0].Data", "run.Y[1].Data", "run.X.Data")),
        ({"run": RUN}, ("pump", "level", "run.X.Data")),
        ({"out": SCOPE}, ("pump", "out.signals(2).values", "out.time")),
        ({"out": MUXED}, ("out.signals.values[0]", "out.signals.values[1]", "out.time")),
        ({"c": cell(T, "note", {"u": U}, Y)}, ("c(3).u", "c{4}", "c{1}")),
        (
            {"log": structs(*({"t": t, "u": u, "y": y} for t, u, y in zip(T, U, Y, strict=True)))},
            ("log.u", "log.y", "log.t"),
        ),
        (
            PLAIN
            | {
                "notes": cell("rig", 3, np.eye(2), cell(), {"a": 1}),
                "e": [],
                "s": scipy.sparse.eye(3),
            },
            "uyt",
        ),
        (PLAIN | {"notes": cell("a", 1, U, "b").reshape(2, 2), "cube": np.ones((2, 2, 2))}, "uyt"),
        (PLAIN | {"t": cell(*(f"12:00:{t:04.1f}" for t in T))}, "uyt"),
    ],
)
def test_every_signal_has_a_name(tmp_path, variables, names):
    savemat(tmp_path / "a.mat", variables)
    record = nc.read(tmp_path / "a.mat", names[0], names[1], time=names[2])
    np.testing.assert_array_equal([record.time, record.u[0], record.y[0]], [T, U, Y])


def test_version_4(tmp_path):
    savemat(tmp_path / "a.mat", PLAIN, format="4")
    record = nc.read(tmp_path / "a.mat", "u", "y", time="t")
    np.testing.assert_array_equal([record.time, record.u[0], record.y[0]], [T, U, Y])


def opaque(name):
    """A variable of class 17, as MATLAB saves a timeseries: its data are elsewhere in the file."""

    def element(kind, data):
        return struct.pack("<II", kind, len(data)) + data + bytes(-len(data) % 8)

    def matrix(kind, *parts):
        return element(14, element(6, struct.pack("<II", kind, 0)) + b"".join(parts))

    handle = matrix(13, element(5, struct.pack("<ii", 2, 1)), element(1, b""), element(6, bytes(8)))
    return matrix(17, *(element(1, text) for text in (name, b"MCOS", b"timeseries")), handle)


@pytest.mark.parametrize("names", [("ts", None), (0, 1), ("ts.Data", "ts.Time")])
def test_an_object_is_refused_with_the_way_to_save_plain_arrays(tmp_path, names):
    savemat(tmp_path / "a.mat", {})
    with (tmp_path / "a.mat").open("ab") as file:
        file.write(opaque(b"ts"))
    with pytest.raises(ValueError, match=r"MATLAB object.*save plain arrays"):
        nc.read(tmp_path / "a.mat", *names, dt=1)


def test_an_object_beside_the_signals_is_passed_over(tmp_path):
    savemat(tmp_path / "a.mat", PLAIN)
    with (tmp_path / "a.mat").open("ab") as file:
        file.write(opaque(b"ts") + opaque(b"other"))
    np.testing.assert_array_equal(nc.read(tmp_path / "a.mat", "u", "y", time="t").y[0], Y)


def test_what_holds_no_signals_is_named(tmp_path):
    savemat(tmp_path / "a.mat", {"gain": 3})
    np.save(tmp_path / "a.npy", np.ones((3, 3, 3)))
    (tmp_path / "b.mat").write_text("# Created by Octave 9\n# name: u\n# type: matrix\n1\n2\n3\n")
    for name, message in [("a.mat", "no vector"), ("a.npy", "slice it"), ("b.mat", "'-v7'")]:
        with pytest.raises(ValueError, match=message):
            nc.read(tmp_path / name, outputs=0, dt=1)

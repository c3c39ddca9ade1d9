import json
import subprocess
import sys
import zlib
from pathlib import Path

import numpy as np
import pytest
from experiments import TARGET, controller, model, plant, record
from hypothesis import given, settings
from hypothesis import strategies as st
from random_diagrams import random_case

import nncontrol as nc
from nncontrol.interchange import files

SAVED = Path(__file__).parent / "saved"


def again(thing, folder):
    nc.save(thing, folder / "thing.nnc")
    return nc.load(folder / "thing.nnc")


def content(path):
    return json.loads(zlib.decompress(path.read_bytes().split(b"\n", 1)[1]))


def write(path, tree, version):
    body = files.packed(json.dumps(tree).encode()).split(b" ", 2)[2]
    path.write_bytes(b"nncontrol %d " % version + body)


@pytest.mark.parametrize("seed", range(3))
def test_a_diagram_comes_back_whole(seed, tmp_path):
    diagram, data = random_case(seed, widest=8)
    loaded = again(diagram, tmp_path)
    assert repr(loaded) == repr(diagram)
    np.testing.assert_array_equal(nc.gradient(loaded, data)[1], nc.gradient(diagram, data)[1])


BITS = np.isin(range(8), [0, 2, 5]).reshape(1, 2, 4)
BLOCKS = [
    (nc.TapLine(3, 2, first=1), lambda line: line.for_width(1)(np.arange(5))),
    (nc.Delay(4), lambda delay: delay.depth),
    (nc.Context(0.2, 2), lambda memory: memory.depth),
    (nc.Gamma(3, 0.3).with_parameters([0.2]), lambda memory: memory.resolution),
    (nc.Laguerre(3, trainable=False), lambda memory: repr(nc.TLFN(2, 1, memory))),
    (nc.GammaII(2, 0.3, 0.4, 2), lambda memory: [memory.depth, memory.pole]),
    (nc.TimeConstantNet(1, 1, 2, time_constants=[1, 3]), lambda net: net.time_constants),
    (nc.Hopfield(1 - np.eye(2), 0.5), lambda net: net.recall([1, -1]).energies),
    (nc.ContinuousHopfield(np.eye(2), gain=3), lambda net: net.energy([0.1, 0.2])),
    (nc.BrainStateInABox(np.eye(2)), lambda box: box.settle([0.1, -0.2])[0]),
    (nc.K0(form="filter"), lambda node: node.stirred().x0),
    (nc.KI(-0.4, form="continuous"), lambda pair: pair.matrix()),
    (nc.KII().with_weights({"excitation": 6}), lambda pair: pair.matrix()),
    (nc.KIINetwork(8, 3 * BITS, high=2), lambda net: net.recall(3 * BITS[0], 0.01)),
    (nc.KIII(8, BITS, dt=5e-4), lambda net: net.amplitudes(BITS[0])),
    *((kind(1, 1, 2), repr) for kind in (nc.Elman, nc.Jordan, nc.FullyRecurrent, nc.GRU, nc.LSTM)),
    *((kind(lambda x, u: u - x, states=1), repr) for kind in (nc.Discrete, nc.Continuous)),
    *((block, repr) for block in (nc.Static(np.sin), nc.MLP(1, 1), nc.Gain(2), nc.Saturation())),
    *((block, repr) for block in (nc.Sum(), nc.TLFN(1, 1, nc.Gamma(2)), nc.Additive(np.eye(2)))),
    (nc.Surrogate(nc.Gain(2), nc.Gain(3)), repr),
    *((block, repr) for block in (nc.StopGradient(), nc.StraightThrough())),
    (nc.Learner(nc.MLP(1, 1), nc.RTRL(), nc.Adam()), lambda learner: learner.inner.parameters),
    (nc.Equations("e", lambda x, u, p: (x, x), states={"P": (2, 2)}), lambda e: repr(e.layout)),
]


@pytest.mark.parametrize(("block", "use"), BLOCKS, ids=[type(x).__name__ for x, _ in BLOCKS])
def test_a_block_comes_back_with_its_class_and_methods(block, use, tmp_path):
    loaded = again(again(block, tmp_path), tmp_path)
    assert type(loaded) is type(block)
    assert set(vars(loaded)) >= set(vars(block))
    np.testing.assert_array_equal(loaded.weights.decay, block.weights.decay)
    np.testing.assert_array_equal(use(loaded), use(block))


def test_every_public_block_is_among_those():
    classes = [x for x in vars(nc).values() if isinstance(x, type) and issubclass(x, nc.Diagram)]
    assert set(classes) - {type(block) for block, _ in BLOCKS} == {nc.Diagram, nc.Model}


def test_a_users_subclass_comes_back_as_its_equations(tmp_path):
    class Gamma(nc.Gamma):
        def stages(self, x, u, p):
            return x + p.mu * u, x

    loaded = again(Gamma(1), tmp_path)
    assert type(loaded) is nc.Diagram
    assert loaded([1, 1, 1]).tolist() == [0, 0.5, 1]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"class": "os.system"}, "there is no block 'os.system'"),
        ({"class": "Gamma"}, "lacks its parameters"),
        ({"form": "euler"}, "no K set"),
        ({"connections": {"high": [1]}}, "wrong shape"),
        ({"step_size": 0}, "positive"),
        ({"shape": [3]}, "patterns do not fit"),
    ],
)
def test_a_class_that_does_not_fit_is_refused(change, message, tmp_path):
    nc.save(nc.KIINetwork(2), path := tmp_path / "net.nnc")
    tree = content(path)
    tree["block"] |= change
    path.write_bytes(files.packed(json.dumps(tree).encode()))
    with pytest.raises(ValueError, match=f"damaged.*{message}"):
        nc.load(path)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"results": [[0, 0]]}, "do not fit the wires"),
        ({"results": [[2, 0]]}, "out of range"),
        ({"results": [[1, 0], [1, 0]]}, "does not fit its ports"),
        ({"outputs": ["a", "b"]}, "names do not fit"),
    ],
)
def test_a_subsystem_that_does_not_fit_is_refused(change, message, tmp_path):
    inner = nc.series(nc.Gain(2), nc.Delay()).named("inner")
    nc.save(nc.feedback(inner), path := tmp_path / "loop.nnc")
    tree = content(path)
    tree["wiring"]["level"]["members"][0]["level"] |= change
    path.write_bytes(files.packed(json.dumps(tree).encode()))
    with pytest.raises(ValueError, match=f"damaged.*{message}"):
        nc.load(path)


def test_a_model_comes_back_in_another_process(tmp_path):
    assert repr(nc.validate(again(model(), tmp_path), record())) == repr(
        nc.validate(model(), record())
    )
    script = "import nncontrol as nc; print(nc.load('thing.nnc')([1, 2, 0]).tolist())"
    there = subprocess.run(
        [sys.executable, "-c", script], cwd=tmp_path, capture_output=True, check=True
    )
    assert json.loads(there.stdout) == model()([1, 2, 0]).tolist()


@pytest.mark.parametrize("design", [None, nc.Predictive(5)])
def test_a_running_controller_resumes_exactly(design, tmp_path):
    made = nc.design_controller(model(), TARGET, design=design)
    readings = np.random.default_rng(0).normal(size=(40, 2)) * 0.2
    for r, y in readings[:20]:
        made.step(r, y)
    loaded = again(made, tmp_path)
    for _ in range(2):
        np.testing.assert_array_equal(
            *([c.step(r, y) for r, y in readings[20:]] for c in (made, loaded))
        )
        for each in (made, loaded):
            each.reset(y=0.3)


def test_files_of_format_version_1_keep_opening():
    expected, data = json.loads((SAVED / "version1.json").read_text()), record(30)
    for kind in ("diagram", "model"):
        run = nc.load(SAVED / f"version1_{kind}.nnc").simulate(data)
        np.testing.assert_allclose(run.y[0], expected[kind], atol=1e-9)
    for kind in ("controller", "predictive"):
        run = nc.closed_loop(plant(), nc.load(SAVED / f"version1_{kind}.nnc"), np.ones(30))
        np.testing.assert_allclose(run.u[0], expected[kind], atol=1e-4)
    assert nc.load(SAVED / "version1_hopfield.nnc").recall(
        [[1, np.nan], [0, 1]]
    ).state.tolist() == [[1, 0], [0, 1]]
    assert nc.validate(nc.load(SAVED / "version1_model.nnc"), record()).fit > 97


def test_files_of_format_version_2_keep_opening():
    data = record(30)
    for kind, expected in json.loads((SAVED / "version2.json").read_text()).items():
        old = nc.load(SAVED / f"version2_{kind}.nnc")
        if isinstance(old, nc.Controller):
            found = nc.closed_loop(plant(0.3), old, np.repeat([0, 1, -0.5], 10)).u
        else:
            found = old([*data.u, *data.y]) if kind == "learner" else old.simulate(data).y
        np.testing.assert_allclose(found[0], expected, atol=1e-6, err_msg=kind)


def test_files_of_format_version_3_keep_opening():
    for kind, expected in json.loads((SAVED / "version3.json").read_text()).items():
        old, one = nc.load(SAVED / f"version3_{kind}.nnc"), record(30)
        data = nc.Record(
            np.tile(one.u, (old.ninputs, 1)), np.tile(one.y, (old.noutputs, 1)), one.dt
        )
        np.testing.assert_allclose(old.simulate(data, 12).y[0], expected["run"], atol=1e-6)
        band = old.step_response(0, samples=12).half_width[0, 0]
        np.testing.assert_allclose(band, expected["band"], atol=1e-5)
        assert str(old.verdict) == expected["verdict"]


def test_a_model_of_an_earlier_version_has_responses_and_no_verdict():
    old = nc.load(SAVED / "version1_model.nnc")
    assert old.verdict is None
    assert old.step_response(0).outputs[0, 0, -1] == pytest.approx(2, rel=0.1)
    assert nc.validate(old, record(seed=1)).coverage == pytest.approx(0.95, abs=0.04)


def test_version_1_is_told_which_weights_are_a_networks():
    weights = nc.load(SAVED / "version1_physical.nnc").weights
    assert [name for name, p in weights.parameters.items() if not p.decay] == [
        "equations.magnet",
        "equations.W",
        "equations.b",
        "equations.b1",
        "context.mu",
    ]


def test_version_1_is_told_which_models_are_standardised(tmp_path):
    for name, standardised in (("model", True), ("unit_spread", True), ("grey_box", False)):
        old = nc.load(SAVED / f"version1_{name}.nnc")
        assert old.standardised is again(old, tmp_path).standardised is standardised
        assert old.baseline is None or old.baseline.standardised
    assert nc.load(SAVED / "version1_controller.nnc").task.model.standardised


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda data: data[:-5], "truncated or altered"),
        (lambda data: data[:200] + bytes([data[200] ^ 1]) + data[201:], "truncated or altered"),
        (lambda data: data.replace(b"nncontrol 1", b"nncontrol 4"), "upgrade nncontrol"),
        (lambda data: b"", "not a file from nc.save"),
        (lambda data: files.packed(b" " * 200_000), "unpacks to more than"),
        (lambda data: files.packed(b"[" * 90_000), "damaged"),
    ],
)
def test_a_spoilt_file_is_refused(spoil, message, tmp_path, monkeypatch):
    monkeypatch.setattr(files, "LARGEST_CONTENT", 100_000)
    (tmp_path / "bad").write_bytes(spoil((SAVED / "version1_diagram.nnc").read_bytes()))
    with pytest.raises(ValueError, match=message):
        nc.load(tmp_path / "bad")


@settings(max_examples=300)
@given(
    st.sampled_from([1, files.VERSION]),
    st.randoms(use_true_random=False),
    st.sampled_from([-1, 0, 1, 3, 10**9, 10**30, 0.5, None, "take", [], [2, 2], {}]),
)
def test_any_change_behind_a_good_checksum_is_refused_or_runs(
    tmp_path_factory, version, random, junk
):
    path, old = tmp_path_factory.getbasetemp() / "fuzzed.nnc", SAVED / "version1_diagram.nnc"
    nc.save(nc.load(old), path)
    node = tree = content(old if version == 1 else path)
    while True:
        key = random.choice(list(node) if isinstance(node, dict) else range(len(node)))
        if not (isinstance(node[key], dict | list) and node[key] and random.random() < 0.93):
            break
        node = node[key]
    node[key] = junk
    write(path, tree, version)
    try:
        loaded = nc.load(path)
        assert loaded(np.ones((loaded.ninputs, 4))).shape == (loaded.noutputs, 4)
    except ValueError as error:
        assert "damaged" in str(error) or "discrete time" in str(error)


def test_a_full_disk_leaves_the_old_file(tmp_path, monkeypatch):
    nc.save(plant(), tmp_path / "kept.nnc")

    def fail(descriptor):
        raise OSError("No space left on device")

    monkeypatch.setattr("os.fsync", fail)
    with pytest.raises(OSError, match="No space"):
        nc.save(controller(), tmp_path / "kept.nnc")
    assert [path.name for path in tmp_path.iterdir()] == ["kept.nnc"]
    assert nc.load(tmp_path / "kept.nnc").weights["gain"] == 0.4

"""Subsystems, probes and opened loops."""

import pickle

import control as ct
import numpy as np
import pytest
from oracles import KNOWN, numerical_gradient, relative

import nncontrol as nc

U = np.random.default_rng(0).normal(size=40)
PLANT, SENSOR = ct.tf(0.5, [1, -0.8], 1), ct.tf([0.6, 0], [1, -0.4], 1)
LEAD = ct.tf([0.9, -0.5], [1, -0.2], 1)


def block(system, name, inputs, outputs):
    return nc.as_diagram(system).named(name, inputs=inputs, outputs=outputs)


def nested(net, name="controller"):
    shaping = nc.series(net.named("net"), nc.as_diagram(LEAD).named("lead"))
    parts = [nc.Sum(["r", "-m"], "e"), block(shaping, "shaping", "e", "u")]
    controller = nc.connect(parts, inputs=["r", "m"], outputs="u", name=name)
    rest = [block(PLANT, "plant", "u", "y"), block(SENSOR, "sensor", "y", "measured")]
    members = [controller.renamed(m="measured"), *rest]
    return nc.connect(members, inputs="r", outputs="y", name="loop")


def saved(diagram, folder):
    nc.save(diagram, folder / "saved.nnc")
    return nc.load(folder / "saved.nnc")


def test_a_named_diagram_stays_a_subsystem_and_computes_what_the_flat_one_does():
    net = nc.MLP(1, 1, [3])
    loop, flat = nested(net), nc.feedback(nc.series(net, LEAD, PLANT), SENSOR)
    assert list(loop.blocks) == ["controller", "plant", "sensor"]
    assert list(nested(net, "diagram").blocks) == ["sum", "shaping", "plant", "sensor"]
    assert list(flat.blocks) == ["mlp", "linear", "linear_2", "linear_3", "sum"]
    assert "controller  r, measured  u         1       10          subsystem" in repr(loop)
    np.testing.assert_allclose(loop(U), flat(U), atol=1e-14)
    record = nc.Record(U, np.sin(U))
    gradient = nc.gradient(loop, record, engine=nc.DynamicBackprop())[1]
    assert relative(gradient, numerical_gradient(flat, record)) < 1e-7


@pytest.mark.parametrize("how", ["frozen", "with_weights", "train", "forced", "saved", "pickled"])
def test_subsystems_keep_their_ports_and_present_weights(how, tmp_path):
    loop, record = nested(nc.MLP(1, 1, [3])), nc.Record(U, np.sin(U))
    changed = {
        "frozen": lambda: loop.frozen("shaping"),
        "with_weights": lambda: loop.with_weights({"controller.shaping.net.b1": 0.3}),
        "train": lambda: nc.train(loop, record, iterations=2).model,
        "forced": lambda: nc.train(loop, record, iterations=2, teacher_forcing=1.0).model,
        "saved": lambda: saved(loop, tmp_path),
        "pickled": lambda: pickle.loads(pickle.dumps(loop)),
    }[how]()
    controller = changed.blocks["controller"]
    assert (controller.inputs, controller.outputs) == (("r", "measured"), ("u",))
    assert len(controller.parameters) == 10 * (how != "frozen")
    net = controller.blocks["shaping"].blocks["net"]
    np.testing.assert_array_equal(net.weights["b1"], changed.weights["controller.shaping.net.b1"])
    expected = ct.forced_response(LEAD, U=net(2 * U)).outputs
    np.testing.assert_allclose(controller([U, -U])[0], expected, atol=1e-13)
    rewired = nc.connect(changed.blocks.values(), inputs="r", outputs="y")
    assert list(rewired.weights) == list(loop.weights)
    np.testing.assert_array_equal(rewired(U), changed(U))


def test_a_weight_shared_across_levels_has_its_own_name_in_each():
    net = nc.MLP(1, 1, [2], name="net")
    both = nc.series(nc.series(net, nc.Delay()).named("front"), net.named("back"))
    assert list(both.weights) == [f"front.net.{name}" for name in net.weights]
    assert list(both.blocks["back"].weights) == list(net.weights)
    assert list(nc.series(nc.configuration3(net, KNOWN), 2.0).blocks)[:2] == ["net", "known"]


class Averaging(nc.Equations):
    learns = True

    def __init__(self):
        def step(x, u, p):
            error = u.y - x.w
            return {"w": x.w + 0.1 * error}, {"mean_error": error, "mean_weights": x.w}

        super().__init__("mean", step, inputs={"y": 1, "d": 0}, states={"w": 1})
        self.inner = nc.series(nc.Delay(), nc.Gain(2))


def test_a_learner_is_still_one_after_wiring_and_saving(tmp_path):
    watch = nc.connect([Averaging()], inputs="y", outputs="mean_weights", name="watch")
    both = nc.connect([block(PLANT, "plant", "u", "y"), watch], inputs="u", outputs="y")
    for diagram in both, saved(both, tmp_path):
        assert [part.name for part in diagram.wiring.parts if part.learns] == ["watch.mean"]
        for learner in diagram.blocks["watch"].blocks["mean"], saved(Averaging(), tmp_path):
            assert learner.learns
            assert list(learner.inner.blocks) == ["delay", "gain"]
            assert learner.input_ports == {"y": [0], "d": []}
        y, error = diagram.probed("watch.mean.error")(U)
        expected = ct.forced_response(ct.tf([1, -1], [1, -0.9], 1), U=y).outputs
        np.testing.assert_allclose(error, expected, atol=1e-13)


def test_probes_read_any_signal_by_any_of_its_names(tmp_path):
    sensitivity = ct.feedback(1, 0.7 * LEAD * PLANT * SENSOR)
    expected = {
        "r": ct.tf(1, 1, 1),
        "controller.e": sensitivity,
        "controller.shaping.net": 0.7 * sensitivity,
        "controller.shaping.lead.u": 0.7 * sensitivity,
        "plant.u": 0.7 * LEAD * sensitivity,
        "u": 0.7 * LEAD * sensitivity,
        "measured": 1 - sensitivity,
    }
    probed = saved(nested(nc.Gain(0.7)).probed(*expected), tmp_path).probed("y", "u")
    assert probed.outputs == ("y", *expected)
    for found, system in zip(probed(U)[1:], expected.values(), strict=True):
        np.testing.assert_allclose(found, ct.forced_response(system, U=U).outputs, atol=1e-10)


@pytest.mark.parametrize("signal", ["u", "y", "sensor.y", "controller.e", "controller.shaping.net"])
def test_a_single_loop_has_one_transfer_function_wherever_it_is_opened(signal):
    opened, name = nested(nc.Gain(0.7)).opened(signal), signal.replace(".", "_")
    found = nc.linearize(opened, x=0, u=0)[name, f"{name}_in"]
    z = np.exp(1j * np.array([0.1, 1, 2]))
    np.testing.assert_allclose(found(z), (-0.7 * LEAD * PLANT * SENSOR)(z))


def passing():
    return nc.connect([nc.Sum(["a"], "b")], inputs="a", outputs="a", name="wire").named(outputs="c")


def reading(width):
    return nc.Equations("reader", lambda x, u, p: ({}, {"z": u.v.sum()}), inputs={"v": width})


def three():
    return nc.Gain(np.ones((3, 1))).named("source", inputs="u", outputs="v")


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (
            lambda: nc.connect(
                [nested(nc.Gain(1)).blocks["controller"], block(2.0, "plant", "u", "measured")],
                inputs="r",
                outputs="u",
            ),
            "controller.sum.e -> controller.shaping.net\n.*\n.* -> plant.measured",
        ),
        (
            lambda: nc.connect([three(), reading(2)], inputs="u", outputs="z"),
            "port 'v' of 'reader' has width 2, but that signal, from 'source', has width 3",
        ),
        (lambda: nc.connect([three(), reading(4)], inputs="u", outputs="z"), "width 4.*width 3"),
        (lambda: nc.connect([three()] * 2, inputs="u", outputs="v"), "'source' and 'source'"),
        (lambda: nc.connect([passing().renamed(a="c")], inputs=0, outputs="c"), "to itself"),
        (lambda: nested(nc.Gain(1)).probed("e"), "no signal 'e'.*'measured'.*'controller'"),
        (lambda: nested(nc.Gain(1)).opened("r"), "'r' is an input"),
        (lambda: nested(nc.Gain(1)).opened("u").opened("u"), "already has an input 'u_in'"),
    ],
)
def test_mistakes_name_blocks_and_ports(build, message):
    with pytest.raises(ValueError, match=message):
        build()

"""Drawings are read back from their geometry alone, as a person reads them."""

from itertools import combinations, pairwise

import control as ct
import numpy as np
import pytest
from drawn_diagrams import DIAGRAMS, box
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib.patches import Polygon

import nncontrol as nc
from nncontrol.diagrams.drawing.arrangement import arranged
from nncontrol.diagrams.drawing.picture import Box, Diagonal, Label, Stroke
from nncontrol.diagrams.drawing.scene import scene_of


def marks(diagram, depth=1):
    drawn = arranged(scene_of(diagram, depth, False), lambda text, role: 0.45 * len(text)).marks
    return [[m for m in drawn if isinstance(m, kind)] for kind in (Box, Stroke, Label, Diagonal)]


def overlap(a, b):
    """Along each axis, of the rectangles that two sets of points span. A gap is negative."""
    return (np.minimum(a.max(0), b.max(0)) - np.maximum(a.min(0), b.min(0))).round(6)


def links_drawn(boxes, strokes):
    """How many wires run from which block to which. "" is the outside."""

    def at(point):
        solid = (b for b in boxes if not b.node.inside)
        return next((b.node.name for b in solid if (overlap(b.points, point[None]) >= 0).all()), "")

    def source(stroke):
        earlier = [s for s in strokes if np.allclose(s.points[-1], stroke.points[0])]
        return at(stroke.points[0]) or (source(earlier[0]) if earlier else "")

    last = (s for s in strokes if s.ends[1] not in ("branch", "frame"))
    return {(source(stroke), at(stroke.points[-1])) for stroke in last}


def links_wired(wiring):
    names = {w: wiring.parts[i].name.split(".")[-1] for w, (i, _) in wiring.drivers.items()}
    readers = [(p.name.split(".")[-1], p.sources) for p in wiring.parts] + [("", wiring.outputs)]
    return {(names.get(wire, ""), reader) for reader, wires in readers for wire in wires}


def check_drawing(diagram, depth=1):
    boxes, strokes, labels, arrows = marks(diagram, depth)
    assert links_drawn(boxes, strokes) == links_wired(diagram.wiring)
    solid = [b for b in boxes if not b.node.inside]
    segments = [np.array(pair) for stroke in strokes for pair in pairwise(stroke.points)]
    walls = [b.points for b in solid if b.node.kind != "sum"] + [x.points for x in labels]
    for segment in segments:
        assert np.isclose(*segment).sum() == 1
        low, high = segment.min(0) + 1e-6, segment.max(0) - 1e-6
        assert not any(((high > w.min(0)) & (low < w.max(0))).all() for w in walls)
    for a, b in combinations(segments, 2):
        assert not (overlap(a, b).min() == 0 and overlap(a, b).max() > 0), "wires share a track"
    for a, b in [*combinations(solid, 2), *combinations(labels, 2)]:
        assert overlap(a.points, b.points).min() <= 0
    assert len(arrows) == sum(part.learns for part in diagram.wiring.parts)
    return {b.node.name: b.points.mean(axis=0) for b in boxes}


@pytest.mark.parametrize("name", ["configuration4", "parallel", "elman", "feedforward", "picking"])
def test_the_wires_drawn_are_those_wired_and_nothing_overlaps(name):
    check_drawing(DIAGRAMS[name]())


def test_wires_run_on_into_a_subsystem():
    places = check_drawing(DIAGRAMS["closed_loop"](), depth=2)
    assert {"controller", "estimator", "plant"} <= set(places)


@pytest.mark.parametrize("name", ["indirect", "with_weights_as_a_signal"])
def test_indirect_control_is_laid_out_as_in_the_textbook(name):
    at = check_drawing(DIAGRAMS[name]())
    assert at["reference model"][1] > at["controller"][1] == at["plant"][1] > at["identifier"][1]
    assert at["controller"][0] < at["plant"][0]


@settings(max_examples=6, deadline=None, derandomize=True)
@given(st.lists(st.sets(st.sampled_from("rabcde"), max_size=4), min_size=5, max_size=5))
def test_any_wiring_is_drawn_as_it_is(reads):
    widths = {"r": 1, "a": 1, "b": 3, "c": 1, "d": 12, "e": 1}
    blocks = [
        box(f"block {y}", [(x, widths[x]) for x in sorted(read)], [(y, widths[y])], y == "b")
        for y, read in zip("abcde", reads, strict=True)
    ]
    check_drawing(nc.connect(blocks, inputs="r", outputs=["a", "d"]))


def test_the_many_signals_between_two_blocks_share_a_wire():
    blocks = [box("source", ["u"], "abcdef"), box("reader", "abcde", ["y"])]
    shown = texts(nc.connect(blocks, inputs="u", outputs=["y", "f"]).plot())
    assert shown == {"diagram", "source", "reader", "u", "y", "f", "a, b, ...", "5"}


def texts(figure):
    return {text.get_text() for text in figure.axes[0].texts}


def test_each_level_shows_its_own_blocks_signals_and_widths():
    loop = DIAGRAMS["learning"]()
    top, below = {"plant", "identifier", "u", "y", "yhat"}, {"taps", "net", "past", "4"}
    assert texts(loop.plot()) == {"diagram", *top}
    assert texts(loop.plot(depth=2)) == {"diagram", *top, *below}
    assert texts(loop.blocks["identifier"].plot()) == top - {"plant"} | below
    sampled = nc.feedback(ct.tf(1, [1, 0], name="tank"), 2).discretize(0.1)
    assert {"tank", "gain", "\N{MINUS SIGN}"} <= texts(sampled.plot())
    assert "$x_{" in texts(nc.MLP(1, 1).named(inputs="$x_{").plot())


def test_the_dual_reverses_the_arrows_and_transposes_the_blocks():
    chain = DIAGRAMS["configuration2"]()
    for dual, way in (False, 1), (True, -1):
        heads = [p.get_xy() for p in chain.plot(dual).axes[0].patches if isinstance(p, Polygon)]
        assert [np.sign(tip[0] - barb[0]) for tip, barb, *_ in heads] == [way] * 4
    assert {"net*", "known*", "output_net*", "dJ/du", "dJ/dy"} <= texts(chain.plot(dual=True))

"""What a drawing shows of one level: its blocks, and a net for each port's signal."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from nncontrol.arrays import check_size
from nncontrol.diagrams.connections import Sum
from nncontrol.diagrams.diagram import Diagram
from nncontrol.diagrams.levels import OUTSIDE, End
from nncontrol.diagrams.sampling import before_sampling
from nncontrol.records.channels import Names, port_of, ports

# A page holds no more, and the time to route grows with the square of their number.
MOST_BLOCKS = 100
# A summing point has four sides, and one is its output.
MOST_TERMS = 3
# So many ports of a block get a wire each, and a wire that several share bears so many names.
MOST_APART, MOST_NAMES = 4, 3


class Node(NamedTuple):
    """A block.

    Attributes:
        kind: "sum", "block", or "subsystem" if there is a level below it.
        inside: That level, if it is to be drawn too.
        through: Whether the nets run on into it. If not, it is drawn with terminals of its own.
    """

    name: str
    kind: str
    trainable: bool
    learns: bool
    inside: Scene | None = None
    through: bool = False


class Reader(NamedTuple):
    """An input of a node, or with the node `OUTSIDE`, an output of the level.

    Attributes:
        channels: Its positions among those inputs or outputs.
        label: A term's sign, an output's name, or the channels that it picks from the signal.
    """

    node: int
    channels: tuple[int, ...]
    label: str


class Net(NamedTuple):
    """One port's wire, with all its branches. `channels` are its positions at the source."""

    source: int
    channels: tuple[int, ...]
    name: str
    readers: list[Reader]


class Scene(NamedTuple):
    nodes: list[Node]
    nets: list[Net]


def scene_of(diagram: Diagram, depth: int, dual: bool, learning: bool = False) -> Scene:
    """`learning` says that a learner adapts whatever is trainable in the diagram."""
    diagram, learning = _below(diagram, learning)
    level, blocks = diagram.outline()[0], list(diagram.blocks.values())
    check_size(len(blocks), "blocks at one level", MOST_BLOCKS, "group them into named diagrams")
    prefix = "dJ/d" * dual
    names = {(OUTSIDE, i): name for i, name in enumerate(diagram.input_labels)} | level.names()
    widths = {OUTSIDE: level.ninputs} | {i: block.noutputs for i, block in enumerate(blocks)}
    nets, net_of = list[Net](), dict[End, Net]()
    for source, width in widths.items():
        own = tuple(names.get((source, channel), "") for channel in range(width))
        for channels in ports(own).values():
            name = _label([own[i] for i in channels], prefix, len(channels) > 1)
            nets.append(Net(source, tuple(channels), name, []))
            net_of |= {(source, channel): nets[-1] for channel in channels}

    def read(ends: Sequence[End], places: Sequence[int]) -> Iterator[tuple[Net, tuple[int, ...]]]:
        for net in {id(net_of[ends[i]]): net_of[ends[i]] for i in places}.values():
            yield net, tuple(i for i in places if net_of[ends[i]] is net)

    nodes = []
    for index, (member, block) in enumerate(zip(level.members, blocks, strict=True)):
        ends, signs = member.sources, _signs(block)
        terms = np.arange(len(ends)).reshape(len(signs) or 1, -1).tolist()
        if signs and all(len({id(net_of[ends[i]]) for i in term}) == 1 for term in terms):
            for term, sign in zip(terms, signs, strict=True):
                shown = "" if dual and sign == "+" else sign
                net_of[ends[term[0]]].readers.append(Reader(index, tuple(term), shown))
            nodes.append(Node(member.name, "sum", False, False))
            continue
        for net, places in read(ends, range(len(ends))):
            picks = len({ends[i] for i in places}) < len(net.channels)
            label = _label([names.get(ends[i], "") for i in places], prefix) if picks else ""
            net.readers.append(Reader(index, places, label))
        nodes.append(_node(block, depth, dual, learning))
    outputs = diagram.output_labels
    for channels in ports(outputs).values():
        for net, places in read(level.results, channels):
            whole = len(places) == len(channels) > 1
            label = _label([outputs[i] for i in places], prefix, whole)
            net.readers.append(Reader(OUTSIDE, places, label))
    nets = [net for net in nets if net.readers]
    for index, block in enumerate(blocks):
        # A learner's first ports are those of its diagram.
        wired = block.inner if block.learns and block.inner else block
        if nodes[index].inside and not wired.wiring.is_block:
            nodes[index] = _joined(nodes[index], index, nets, wired)
    return Scene(nodes, _bundled(nets, nodes))


def _bundled(nets: list[Net], nodes: list[Node]) -> list[Net]:
    """The signals of a block with many ports share a wire wherever they go to the same blocks."""
    plain = {i for i, node in enumerate(nodes) if node.kind != "sum" and not node.inside}
    counts = Counter(net.source for net in nets)
    buses: dict[object, list[Net]] = {}
    for place, net in enumerate(nets):
        ends = net.source, *(reader.node for reader in net.readers)
        whole = not any(reader.label for reader in net.readers)
        joins = counts[net.source] > MOST_APART and whole and plain.issuperset(ends)
        buses.setdefault(ends if joins else place, []).append(net)

    def joined(bus: list[Net]) -> Net:
        names = [net.name for net in bus]
        name = ", ".join(names if len(names) <= MOST_NAMES else [*names[: MOST_NAMES - 1], "..."])
        return bus[0]._replace(name=name, channels=tuple(i for net in bus for i in net.channels))

    return [joined(bus) for bus in buses.values()]


def _below(diagram: Diagram, learning: bool) -> tuple[Diagram, bool]:
    """The wired diagram that a block was made from, or else the innermost block."""
    while diagram.wiring.is_block:
        if diagram.inner:
            diagram, learning = diagram.inner, learning or diagram.learns
        elif diagram.continuous_form:
            diagram = before_sampling(diagram)
        else:
            break
    return diagram, learning


def _node(block: Diagram, depth: int, dual: bool, learning: bool) -> Node:
    trainable, opens = len(block.parameters) > 0, not _below(block, False)[0].wiring.is_block
    learning &= trainable
    inside = scene_of(block, depth - 1, dual, learning) if opens and depth > 1 else None
    learns = learning or _holds_learner(block)
    kind = "subsystem" if opens else "block"
    return Node(block.name + "*" * dual, kind, trainable or learns, learns and not inside, inside)


def _holds_learner(diagram: Diagram) -> bool:
    parts = diagram.outline()[1]
    return any(part.learns or (part.inner and _holds_learner(part.inner)) for part in parts)


def _joined(node: Node, index: int, nets: list[Net], wired: Diagram) -> Node:
    """With the nets running on into it, if each meets one wire there, and no output left dangling."""
    assert node.inside
    # A signal that is also a learner's target is drawn once, as the input that it is inside.
    given = {
        (place, i): own
        for place, net in enumerate(nets)
        for i, reader in enumerate(net.readers)
        if reader.node == index and (own := tuple(x for x in reader.channels if x < wired.ninputs))
    }
    leaving = {n.channels for n in nets if n.source == index and n.channels[0] < wired.noutputs}
    used = [
        net._replace(readers=[r for r in net.readers if r.node != OUTSIDE or r.channels in leaving])
        for net in node.inside.nets
    ]
    used = [net for net in used if net.readers]
    taken = {net.channels for net in used if net.source == OUTSIDE}
    shown = {r.channels for net in used for r in net.readers if r.node == OUTSIDE}
    if set(given.values()) != taken or leaving != shown:
        return node
    for (place, i), own in given.items():
        nets[place].readers[i] = nets[place].readers[i]._replace(channels=own)
    return node._replace(inside=Scene(node.inside.nodes, used), through=True)


def _label(channels: Sequence[str], prefix: str, whole: bool = False) -> str:
    if not channels[0]:
        return ""
    listed: Names = (port_of(channels[0]),) if whole else tuple(channels)
    return prefix + (", ".join(listed) if len(listed) < 3 else f"{listed[0]} ... {listed[-1]}")


def _signs(block: Diagram) -> list[str]:
    """Those of its terms if it is a sum that fits a summing point, whatever its name."""
    width = block.noutputs
    terms, rest = divmod(block.ninputs, width) if width else (0, 0)
    if (
        rest
        or not 1 < terms <= MOST_TERMS
        or block.nstates
        or block.weights
        or not block.wiring.is_block
    ):
        return []
    with np.errstate(all="ignore"):
        gains = [block.step([], np.repeat(row, width))[1][0] for row in np.eye(terms)]
    signs = "".join("+" if gain > 0 else "-" for gain in gains)
    is_sum = Sum(signs, width=width).structure == block.structure
    return list(signs.replace("-", "\N{MINUS SIGN}")) if is_sum else []

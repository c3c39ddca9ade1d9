"""A picture of a diagram, or of its dual."""

from typing import Any

from nncontrol import display
from nncontrol.diagrams.diagram import Diagram

INPUT, OUTPUT = -1, -2
PITCH, ROW = 2.0, 1.0
Link = tuple[int, int]


def draw(diagram: Diagram, dual: bool) -> Any:
    """The forward path runs left to right. Blocks that only feed back sit below it.

    In the dual every arrow is reversed and every block transposed, and sums and branch points
    change places.
    """
    wiring, blocks = diagram.wiring, list(diagram.blocks.values())
    readers = [*enumerate(part.sources for part in wiring.parts), (OUTPUT, wiring.outputs)]
    links = list(
        dict.fromkeys(
            (wiring.drivers[wire][0] if wire in wiring.drivers else INPUT, reader)
            for reader, sources in readers
            for wire in sources
        )
    )
    places, backward = _layout(links, len(blocks))
    columns, rows = (max(abs(place[axis]) for place in places.values()) for axis in (0, 1))
    figure, (axes,) = display.figure(figsize=(0.75 * columns + 1.5, 0.75 * rows + 1.3))
    axes.set(xlim=(-0.8, columns + 0.8), ylim=(-rows - 0.9, 0.7), aspect="equal")
    axes.axis("off")

    ends = {INPUT: diagram.input_labels, OUTPUT: diagram.output_labels}
    shapes = {}
    for node, place in places.items():
        if node in ends:
            text = ("dJ/d" * dual + name for name in ends[node][:3])
            label, style = "\n".join(text), {"boxstyle": "square", "fc": "none", "ec": "none"}
        else:
            label, style = _appearance(blocks[node], dual)
        shapes[node] = axes.text(
            *place, label, ha="center", va="center", bbox=style, parse_math=False, zorder=3
        )
    for source, reader in links:
        level = places[source][1] == places[reader][1]
        skips = level and (
            abs(places[reader][0] - places[source][0]) > 1.1 * PITCH
            or places[reader][0] < places[source][0]
        )
        tail, head = (reader, source) if dual else (source, reader)
        leaves_sideways = (tail in backward) or (
            head not in backward and places[tail][1] < places[head][1]
        )
        turns = places[source][0] != places[reader][0] and not level
        angles = "angle,angleA=0,angleB=90" if leaves_sideways else "angle,angleA=90,angleB=0"
        arrow = {
            "arrowstyle": "-|>",
            "color": "C3" if dual else "0.2",
            "connectionstyle": angles if turns else f"arc3,rad={0.3 * skips}",
            "patchA": shapes[tail].get_bbox_patch(),
            "patchB": shapes[head].get_bbox_patch(),
        }
        axes.annotate("", places[head], places[tail], arrowprops=arrow, zorder=4)
    axes.set_title(("dual of " if dual else "") + diagram.name, parse_math=False)
    return figure


def _appearance(block: Diagram, dual: bool) -> tuple[str, dict[str, str]]:
    if block.name.split("_")[0] == "sum" and not block.weights:
        signs = block(
            [
                [float(i == j * block.noutputs) for j in range(block.ninputs // block.noutputs)]
                for i in range(block.ninputs)
            ]
        )[0]
        label = (
            "•"
            if dual
            else "+"
            if (signs > 0).all()
            else "".join("+" if s > 0 else "\N{MINUS SIGN}" for s in signs)
        )
        return label, {"boxstyle": "circle", "fc": "white"}
    colour = "#cfe3f5" if len(block.parameters) else "0.93"
    return block.name + "*" * dual, {"boxstyle": "round,pad=0.6", "fc": colour}


def _layout(links: list[Link], parts: int) -> tuple[dict[int, tuple[float, float]], set[int]]:
    """Where each node goes, and which of them only feed back."""
    children = {node: [b for a, b in links if a == node] for node in (INPUT, *range(parts), OUTPUT)}
    finished: list[int] = []
    seen: set[int] = set()
    for root in children:
        stack = [(root, False)]
        while stack:
            node, done = stack.pop()
            if done:
                finished.append(node)
            elif node not in seen:
                seen.add(node)
                stack += [(node, True), *((child, False) for child in children[node])]
    order = finished[::-1]
    onward = {
        node: [child for child in children[node] if order.index(child) > index]
        for index, node in enumerate(order)
    }
    column = dict.fromkeys(order, 0.0)
    for node in order:
        for child in onward[node]:
            column[child] = max(column[child], column[node] + 1)
    leads_out = {OUTPUT}
    for node in finished:
        if leads_out.intersection(onward[node]):
            leads_out.add(node)
    backward = set(order) - leads_out - {INPUT}
    for node in [node for node in finished if node in backward]:
        targets = [column[child] for child in children[node]] or [0]
        column[node] = min(targets) + (1 if set(children[node]) & backward else 0.5)
    places: dict[int, tuple[float, float]] = {}
    for node in sorted(order, key=lambda node: node in backward):
        x, y = PITCH * column[node], -ROW * (node in backward)
        while any(abs(x - a) < PITCH and y == b for a, b in places.values()):
            y -= ROW
        places[node] = x, y
    return places, backward

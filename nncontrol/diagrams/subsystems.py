"""The members of a diagram, each taken out as a diagram of its own."""

from typing import Any

from nncontrol.diagrams.diagram import Clock, Diagram
from nncontrol.diagrams.levels import Member
from nncontrol.diagrams.parameters import Weights
from nncontrol.diagrams.wiring import Part, Wiring


def own_names(diagram: Diagram) -> list[str]:
    """Each weight's name within its block, without the path to that block."""
    parts, names = diagram.wiring.parts, list(diagram.weights)
    # A block that was never wired has no prefix, and a dot is then part of a name.
    if diagram.wiring.is_block and not all(x.startswith(f"{parts[0].name}.") for x in names):
        return names
    owners = diagram.wiring.owners
    return [name.removeprefix(f"{owners[index]}.") for index, name in enumerate(names)]


def members(diagram: Diagram) -> dict[str, Diagram]:
    level, parts = diagram.outline()
    entries, names, states = diagram.weights.entries(), own_names(diagram), diagram.wiring.states
    found = {}
    for member, span in zip(level.members, level.spans, strict=True):
        used = list(dict.fromkeys(index for part in parts[span] for index in part.weights))
        places = {index: place for place, index in enumerate(used)}
        own = [p._replace(weights=tuple(places[i] for i in p.weights)) for p in parts[span]]
        wiring, ports, facts = _wiring(member, own)
        paths = {i: f"{name}." for i, name in wiring.owners.items() if member.level}
        weights = Weights(
            entries[index]._replace(name=paths.get(place, "") + names[index])
            for index, place in places.items()
        )
        held = range(states[span.start].start, states[span.stop - 1].stop)
        clocks = tuple(
            Clock(state - held.start, places[period])
            for state, period in diagram.clocks
            if state in held
        )
        dt, x0 = diagram.dt if held else None, diagram.x0[held.start : held.stop]
        found[member.name] = Diagram.from_wiring(
            member.name, wiring, weights, dt, x0, *ports
        ).replace(
            clocks=clocks,
            memories=diagram.memories[held.start : held.stop],
            empty_ports=member.empty_ports,
            **facts,
        )
    return found


def _wiring(member: Member, parts: list[Part]) -> tuple[Wiring, list[Any], dict[str, Any]]:
    """A member's own wiring, the names of its inputs and outputs, and what else is known of it."""
    if level := member.level:
        return Wiring.of_level(level, parts), [level.inputs or None, level.outputs or None], {}
    (part,) = parts
    wiring = Wiring.of_block(member.name, part.graph, part.weights)
    facts = {"inner": part.inner, "learns": part.learns}
    return wiring, [part.inputs or None, part.outputs or None], facts

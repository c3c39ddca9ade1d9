"""Finding a signal by its name, at any depth, to read it or to break the loop there."""

from collections.abc import Sequence
from typing import NamedTuple

from nncontrol.arrays import check_kind
from nncontrol.diagrams.diagram import Diagram
from nncontrol.diagrams.levels import OUTSIDE, End, Level
from nncontrol.diagrams.wiring import Part, Wiring
from nncontrol.records.channels import Names, bus, labels, port_of, ports, with_ports_renamed


class Place(NamedTuple):
    """Where a signal is.

    Attributes:
        path: The subsystem, at each level on the way down, that holds it.
        ends: Its wires at the last of those levels.
        reader: If it was named by a block's input port, that block and the port's channels.
    """

    path: tuple[int, ...]
    ends: tuple[End, ...]
    reader: tuple[int, list[int]] | None = None


def probed(diagram: Diagram, signals: Sequence[str]) -> Diagram:
    level, parts = diagram.outline()
    for signal, place in [(signal, _place(diagram, signal)) for signal in signals]:
        level = _shown(level, place.path, place.ends, _channels(signal, place))
    return _rewired(diagram, level, parts)


def opened(diagram: Diagram, signal: str) -> Diagram:
    (level, parts), place = diagram.outline(), _place(diagram, signal)
    if not place.path and not place.reader and all(end[0] == OUTSIDE for end in place.ends):
        raise ValueError(f"{signal!r} is an input of {diagram.name!r}, so no loop runs through it")
    outputs, inputs = opening(diagram, signal)
    if taken := set(inputs) & set(diagram.input_labels):
        raise ValueError(f"{diagram.name!r} already has an input {min(taken)!r}; rename that first")
    level = _cut(_shown(level, place.path, place.ends, outputs), place, inputs)
    return _rewired(diagram, level, parts)


def opening(diagram: Diagram, signal: str) -> tuple[Names, Names]:
    """The outputs and the inputs that `opened` has at the two sides of the break."""
    outputs = _channels(signal, _place(diagram, signal))
    return outputs, with_ports_renamed(outputs, {port_of(signal): f"{port_of(signal)}_in"})


def _channels(signal: str, place: Place) -> Names:
    return bus(signal, len(place.ends))


def _shown(level: Level, path: tuple[int, ...], ends: tuple[End, ...], names: Names) -> Level:
    """The level with these wires among its outputs, and among those of the subsystems between."""
    if path:
        member = level.members[path[0]]
        assert member.level
        own = tuple(name.removeprefix(f"{member.name}.") for name in names)
        inside = _shown(member.level, path[1:], ends, own)
        ends = tuple((path[0], channel) for channel in map(inside.outputs.index, own))
        signals = member.signals + ("",) * (len(inside.results) - len(member.signals))
        level = level.with_member(path[0], member._replace(level=inside, signals=signals))
    known = labels(level.outputs, len(level.results), "y")
    shown = list(zip(known, level.results, strict=True))
    for name, end in zip(names, ends, strict=True):
        if (name, end) not in shown:
            if name in known:
                raise ValueError(f"another output is called {name!r}; rename it first")
            shown.append((name, end))
    return level._replace(outputs=tuple(x for x, _ in shown), results=tuple(x for _, x in shown))


def _cut(level: Level, place: Place, names: Names) -> Level:
    """The level with new inputs, which the signal's readers read in its place."""
    new = [(OUTSIDE, level.ninputs + i) for i in range(len(names))]
    if place.path:
        member = level.members[place.path[0]]
        assert member.level
        own = tuple(name.removeprefix(f"{member.name}.") for name in names)
        inside = _cut(member.level, place._replace(path=place.path[1:]), own)
        changed = member._replace(level=inside, sources=(*member.sources, *new))
        level = level.with_member(place.path[0], changed)
    elif place.reader:
        index, channels = place.reader
        member, given = level.members[index], dict(zip(channels, new, strict=True))
        sources = tuple(given.get(i, end) for i, end in enumerate(member.sources))
        level = level.with_member(index, member._replace(sources=sources))
    else:
        swap = dict(zip(place.ends, new, strict=True))
        members = (
            m._replace(sources=tuple(swap.get(x, x) for x in m.sources)) for m in level.members
        )
        level = level._replace(members=tuple(members))
    inputs = labels(level.inputs, level.ninputs, "u") + names
    return level._replace(ninputs=len(inputs), inputs=inputs)


def _rewired(diagram: Diagram, level: Level, parts: Sequence[Part]) -> Diagram:
    """The same blocks, states and weights, with other wires."""
    names = level.inputs or None, level.outputs or None
    wiring, free = Wiring.of_level(level, parts), diagram.free_states
    made = Diagram.from_wiring(
        diagram.name, wiring, diagram.weights, diagram.dt, diagram.x0, *names, free
    )
    return made.replace(
        clocks=diagram.clocks, memories=diagram.memories, empty_ports=diagram.empty_ports
    )


def _place(diagram: Diagram, signal: str) -> Place:
    check_kind(signal, str, "a signal", "its name")
    level, parts = diagram.outline()
    if place := _find(level, parts, signal):
        return place
    if diagram.continuous_form or diagram.inner:
        cure = "it is one block" + ", so name the signal before sampling" * (not diagram.inner)
    else:
        blocks = [member.name for member in level.members]
        signals = list(ports(tuple(level.names().values())))
        cure = f"its signals are {signals}, and 'block.port' names a port of one of {blocks}"
    raise ValueError(f"{diagram.name!r} has no signal {signal!r}; {cure}")


def _find(level: Level, parts: Sequence[Part], name: str) -> Place | None:
    """The diagram's ports go first, then its wires, its members, and the ports without names."""
    inputs = [(OUTSIDE, channel) for channel in range(level.ninputs)]
    for names, ends in (level.outputs, level.results), (level.inputs, inputs):
        if channels := _matching(names, name):
            return Place((), tuple(ends[i] for i in channels))
    wires = level.names()
    if found := [end for end, wire in wires.items() if name in (wire, port_of(wire))]:
        if len({wires[end] for end in found}) < len(found):
            drivers = [level.members[index].name for index, _ in found]
            raise ValueError(f"{name!r} comes from each of {drivers}; name one, as in 'block.port'")
        return Place((), tuple(sorted(found, key=lambda end: (len(wires[end]), wires[end]))))
    for index, span in enumerate(level.spans):
        if place := _find_at_member(level, index, parts[span], name):
            return place
    for given, ends, default in (level.outputs, level.results, "y"), (level.inputs, inputs, "u"):
        if channels := _matching(labels(given, len(ends), default), name):
            return Place((), tuple(ends[i] for i in channels))
    return None


def _find_at_member(level: Level, index: int, parts: Sequence[Part], name: str) -> Place | None:
    member = level.members[index]
    if name == member.name:
        return Place((), tuple((index, channel) for channel in range(len(member.signals))))
    if not name.startswith(f"{member.name}."):
        return None
    port, own = name.removeprefix(f"{member.name}."), member.level or parts[0]
    outputs = labels(own.outputs, len(member.signals), "y")
    channels = _matching(outputs, port)
    if not (channels or member.level) and parts[0].learns:
        # A learner's last ports are <name>_error and <name>_weights, whatever it is called here.
        last = [x for x in list(ports(outputs))[-2:] if x.endswith(f"_{port}")]
        channels = _matching(outputs, last[0]) if last else []
    if channels:
        return Place((), tuple((index, channel) for channel in channels))
    if channels := _matching(labels(own.inputs, len(member.sources), "u"), port):
        return Place((), tuple(member.sources[i] for i in channels), (index, channels))
    if member.level and (place := _find(member.level, parts, port)):
        return place._replace(path=(index, *place.path))
    return None


def _matching(names: Names, wanted: str) -> list[int]:
    """The channels of the port, or the one channel, of this name."""
    return [i for i, name in enumerate(names) if wanted in (name, port_of(name))]

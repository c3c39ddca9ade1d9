"""Which signal each port of a user's controller stands for: by its name, or by its position."""

import re
from collections.abc import Sequence

from nncontrol.diagrams.diagram import Diagram
from nncontrol.records.channels import Names, bus, port_of, ports

Source = tuple[str, int]
"""A signal, and one of its channels."""
OF_OUTPUTS = ("r", "y", "e", "ym")
MEANINGS = (
    "r (set point), y (measurement), e (r - y), ym (reference model), applied (last input), "
    "measured (disturbances), seen (y is fresh) and adapting"
)


def set_point_name(output: str) -> str:
    return output.replace("[", "_ref[") if "[" in output else f"{output}_ref"


def commands(policy: Diagram, manipulated: Names | None) -> list[int]:
    """The outputs that go to the plant: those with its inputs' names, the port u, or else all."""
    given, wanted = policy.outputs, manipulated or ()
    if wanted and set(wanted) <= set(given):
        return [given.index(name) for name in wanted]
    if "u" in ports(given):
        found = sorted(ports(given)["u"], key=lambda i: _channel(given[i]))
    elif shared := set(wanted) & set(given):
        raise ValueError(
            f"{policy.name!r} gives {sorted(shared)} but not {sorted(set(wanted) - shared)}; "
            f"name its outputs {list(wanted)}, or choose among those with manipulated="
        )
    else:
        learners = [part for part in policy.outline()[1] if part.learns]
        shown = {port for part in learners for port in list(ports(part.outputs))[-2:]}
        found = [i for i, name in enumerate(policy.output_labels) if port_of(name) not in shown]
    if not found or (wanted and len(found) != len(wanted)):
        width = f"the {len(wanted)} manipulated inputs {list(wanted)}" if wanted else "the plant"
        raise ValueError(
            f"{policy.name!r} has {len(found)} outputs for {width}; name those that drive the "
            "plant u, with .named(outputs=), and any others are only shown"
        )
    return found


def sensors(policy: Diagram, moves: int) -> Names:
    """The plant's outputs, as far as the controller's inputs tell."""
    marked = [x for x in policy.inputs if port_of(x).endswith("_ref")]
    if marked:
        return tuple(dict.fromkeys(re.sub(r"_ref(?=\[|$)", "", name) for name in marked))
    return bus("y", width(policy, OF_OUTPUTS) or moves)


def width(policy: Diagram, signals: Sequence[str]) -> int:
    return max((_channel(x) + 1 for x in policy.inputs if port_of(x) in signals), default=0)


def sources(policy: Diagram, outputs: Names, moves: int, measured: Names) -> list[Source]:
    """What each of the controller's inputs reads."""
    widths = dict.fromkeys(OF_OUTPUTS, len(outputs))
    widths |= {"applied": moves, "measured": len(measured), "adapting": 1, "seen": len(outputs)}
    if not policy.inputs:
        return _by_position(policy, widths)
    meanings: dict[str, set[Source]] = {}
    named = [(signal, bus(signal, size)) for signal, size in widths.items()]
    named += [(signal, (f"{signal}[0]",)) for signal, size in widths.items() if size]
    named += [("y", outputs), ("r", tuple(map(set_point_name, outputs))), ("measured", measured)]
    for signal, names in named:
        for channel, name in enumerate(names):
            meanings.setdefault(name, set()).add((signal, channel))
    for name in policy.inputs:
        reads, port = f"{policy.name!r} reads {name!r}", port_of(name)
        if len(meanings.get(name, ())) > 1:
            raise ValueError(f"{reads}, which is also a signal of the plant; rename the plant's")
        if name not in meanings and port in widths:
            channels = list(bus(port, widths[port])) or "no channels, as all inputs are manipulated"
            raise ValueError(f"{reads}, but {port} has {channels}; name the channels that it needs")
        if name not in meanings:
            own = [x for x in meanings if port_of(x) not in (*widths, "y_ref")]
            raise ValueError(
                f"{reads}, but a controller is given {MEANINGS}{f', or {own}' * bool(own)}; "
                f"rename the port, as in .renamed({port}='{'applied' if port == 'u' else 'y'}')"
            )
    return [min(meanings[name]) for name in policy.inputs]


def _by_position(policy: Diagram, widths: dict[str, int]) -> list[Source]:
    for signals in (["e"], ["r", "y"], ["r", "y", "measured"]):
        found = [(signal, channel) for signal in signals for channel in range(widths[signal])]
        if len(found) == policy.ninputs:
            return found
    m = widths["y"]
    raise ValueError(
        f"{policy.name!r} has {policy.ninputs} inputs without names, which are neither the error "
        f"({m}) nor r and y ({2 * m}); name them with .named(inputs=), from {MEANINGS}"
    )


def _channel(name: str) -> int:
    return int(name[len(port_of(name)) + 1 : -1] or 0)

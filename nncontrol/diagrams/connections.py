"""Wiring blocks into a diagram: in series, in parallel, in a loop, or by signal name."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from nncontrol.arrays import check_kind, check_size, count
from nncontrol.diagrams.diagram import Clock, Diagram
from nncontrol.diagrams.levels import OUTSIDE, Level, Member
from nncontrol.diagrams.parameters import Weight, Weights
from nncontrol.diagrams.subsystems import own_names
from nncontrol.diagrams.systems import Block, as_diagram
from nncontrol.diagrams.wiring import Part, Wiring
from nncontrol.records.channels import Channels, Names, check_periods, named, port_of, ports

MOST_BLOCKS, WIDEST_SUM = 2_000, 100_000
# A wired diagram that still has one of these names is no subsystem: its blocks join the others.
ANONYMOUS = {"series", "parallel", "feedback", "diagram", *(f"configuration {i}" for i in "1234")}


class Sum(Diagram):
    """Adds signals of equal width: `Sum("+-")`, or by name, `Sum(["r", "-y"], "e")`."""

    def __init__(
        self, terms: str | Sequence[str] = "++", output: str | None = None, width: int = 1
    ):
        check_kind(terms, Iterable, "terms", "signs such as '+-', or a list of names")
        count(width, "width", most=WIDEST_SUM)
        signs = [-1 if term.startswith("-") else 1 for term in terms]
        names = [term.lstrip("+-") for term in terms]
        if not signs or (isinstance(terms, str) and any(names)):
            raise ValueError(f"a sum takes signs such as '+-' or a list of names, not {terms!r}")

        def step(x: Any, u: Any, p: Any) -> tuple[Any, Any]:
            total: Any = 0
            for sign, term in zip(signs, u.reshape(len(signs), width), strict=True):
                total = total + term if sign > 0 else total - term
            return x, total

        inputs = [x for name in names for x in named(name, "terms", width)[1]]
        super().__init__("sum", step, inputs=inputs if all(names) else len(inputs), outputs=output)


def series(first: Block, *others: Block) -> Diagram:
    """Each block feeds the next."""
    blocks = [as_diagram(first)]
    for block in others:
        blocks.append(_fitted(block, blocks[-1].noutputs))
        _check_sizes(blocks[-2], blocks[-1])
    links = _ports(blocks[0].ninputs, blocks)
    return wire(
        "series", blocks, links[:-1], len(links[0]), links[-1], blocks[0].inputs, blocks[-1].outputs
    )


def parallel(first: Block, *others: Block) -> Diagram:
    """All blocks get the same input, and their outputs are added."""
    lead = as_diagram(first)
    blocks = [lead, *(_fitted(block, lead.ninputs) for block in others)]
    for block in blocks:
        if (block.ninputs, block.noutputs) != (lead.ninputs, lead.noutputs):
            raise ValueError(
                f"blocks in parallel need equal sizes, but {lead.name!r} has {lead.ninputs} inputs "
                f"and {lead.noutputs} outputs, and {block.name!r} {block.ninputs} and {block.noutputs}"
            )
    blocks.append(Sum("+" * len(blocks), width=lead.noutputs))
    u, *terms, y = _ports(lead.ninputs, blocks)
    sources = [*[u] * len(terms), [index for term in terms for index in term]]
    return wire("parallel", blocks, sources, len(u), y, lead.inputs, lead.outputs)


def feedback(forward: Block, backward: Block = 1, sign: int = -1) -> Diagram:
    """y = forward(u + sign * backward(y)). As in python-control, the default sign is negative."""
    if sign not in (1, -1):
        raise ValueError(f"sign must be +1 or -1, not {sign!r}")
    ahead = as_diagram(forward)
    back = _fitted(backward, ahead.noutputs)
    _check_sizes(ahead, back)
    _check_sizes(back, ahead)
    blocks = [ahead, back, Sum("++" if sign > 0 else "+-", width=ahead.ninputs)]
    u, y, returned, v = _ports(ahead.ninputs, blocks)
    return wire("feedback", blocks, [v, y, [*u, *returned]], len(u), y, (), ahead.outputs)


def connect(
    blocks: Iterable[Block],
    *,
    inputs: Channels,
    outputs: str | Sequence[str],
    name: str = "diagram",
) -> Diagram:
    """Join each block's inputs to the outputs, or the diagram's inputs, of the same name.

    Name a block's signals with `block.named(inputs=, outputs=)`. In `inputs` and `outputs`, "v"
    also stands for v[0], v[1], and so on. A wired diagram among the blocks stays a subsystem if it
    has been given a name.
    """
    check_kind(blocks, Iterable, "blocks", "a list of blocks")
    members = [_with_signal_names(block) for block in blocks]
    read = list(dict.fromkeys(signal for block in members for signal in block.inputs))
    empty = {port for block in members for side in block.empty_ports for port in side}
    taken, given = named(inputs, "inputs")[1], named(outputs, "outputs")[1]
    if isinstance(inputs, Mapping):
        empty |= {port for port, width in inputs.items() if not width}
        taken += tuple(port for port, width in inputs.items() if not width)
    external = _expanded(taken, read, empty)
    drivers: dict[str, str] = {}
    givers = [("inputs=", external), *((repr(block.name), block.outputs) for block in members)]
    for giver, signals in givers:
        for signal in signals:
            if signal in drivers:
                raise ValueError(
                    f"the signal {signal!r} has two sources, {drivers[signal]} and {giver}; "
                    "rename one, or join them with nc.Sum"
                )
            drivers[signal] = giver
    wires, known = {signal: i for i, signal in enumerate(drivers)}, ports(tuple(drivers))

    def find(signals: Names, reader: str, whole: bool = False) -> list[int]:
        for port, channels in ports(signals).items():
            needed, found = {signals[i] for i in channels}, known.get(port, [])
            fits = needed <= wires.keys() and not (whole and len(needed) < len(found))
            if found and not fits and len(needed) != len(found):
                raise ValueError(
                    f"the port {port!r} of {reader} has width {len(needed)}, but that signal, from "
                    f"{list(drivers.values())[found[0]]}, has width {len(found)}"
                )
        if missing := [signal for signal in signals if signal not in wires]:
            raise ValueError(f"{reader} needs {missing}, but the signals are {list(known)}")
        return [wires[signal] for signal in signals]

    shown = _expanded(given, list(wires), empty)
    sources = [find(block.inputs, repr(block.name), block.whole_ports) for block in members]
    made = wire(name, members, sources, len(external), find(shown, "outputs="), external, shown)
    sides = (taken, ports(external)), (given, ports(shown))
    absent = (tuple(x for x in asked if x in empty and x not in found) for asked, found in sides)
    return made.replace(empty_ports=tuple(absent))


def _with_signal_names(block: Block) -> Diagram:
    diagram = as_diagram(block)
    if hasattr(block, "input_index"):
        return diagram.named(inputs=block.input_labels, outputs=block.output_labels)
    if len(diagram.inputs) < diagram.ninputs or len(diagram.outputs) < diagram.noutputs:
        raise ValueError(f"name the signals of {diagram.name!r} with .named(inputs=, outputs=)")
    return diagram


def _expanded(names: Names, known: Sequence[str], empty: set[str]) -> Names:
    def members(name: str) -> list[str]:
        found = sorted((x for x in known if port_of(x) == name), key=lambda x: (len(x), x))
        return [name] if name in known or not (found or name in empty) else found

    return tuple(member for name in names for member in members(name))


def _fitted(block: Block, width: int) -> Diagram:
    """A number is a gain on every channel."""
    return as_diagram(block * np.eye(width) if isinstance(block, int | float) else block)


def _check_sizes(source: Diagram, target: Diagram) -> None:
    if source.noutputs != target.ninputs:
        raise ValueError(
            f"{source.name!r} has {source.noutputs} outputs but {target.name!r}, which it feeds, "
            f"has {target.ninputs} inputs; make the sizes equal"
        )


def _ports(ninputs: int, blocks: Sequence[Diagram]) -> list[range]:
    """The diagram's input wires, then each block's output wires."""
    ends = accumulate([ninputs, *(block.noutputs for block in blocks)], initial=0)
    return [range(*pair) for pair in pairwise(ends)]


def wire(
    name: str,
    blocks: Sequence[Diagram],
    sources: Sequence[Sequence[int]],
    ninputs: int,
    outputs: Sequence[int],
    input_names: Names = (),
    output_names: Names = (),
) -> Diagram:
    """Wires are numbered: the inputs first, then each block's outputs."""
    check_size(sum(len(b.wiring.parts) for b in blocks), "blocks", MOST_BLOCKS, "use wider ones")
    dt = _common_period(blocks)
    blocks = [block.clocked(dt) for block in blocks]
    ends = [(OUTSIDE, channel) for channel in range(ninputs)]
    ends += [(b, channel) for b, block in enumerate(blocks) for channel in range(block.noutputs)]
    members, parts, own = list[Member](), list[Part](), list[Weight]()
    shared: dict[tuple[int, bytes], int] = {}
    clocks, first_state = list[Clock](), 0
    for block, read in zip(blocks, sources, strict=True):
        (level, inside), alone = block.outline(), block.wiring.is_block
        signals, reads = block.outputs or ("",) * block.noutputs, tuple(ends[i] for i in read)
        members.append(
            Member(block.name, reads, signals, None if alone else level, block.empty_ports)
        )
        places = []
        names = block.weights if alone else own_names(block)
        for entry, short in zip(block.weights.entries(), names, strict=True):
            places.append(shared.setdefault(_identity(entry), len(shared)))
            if len(own) < len(shared):
                own.append(entry._replace(name=short))
        parts += [p._replace(weights=tuple(places[i] for i in p.weights)) for p in inside]
        clocks += [Clock(first_state + state, places[period]) for state, period in block.clocks]
        first_state += block.nstates
    level = Level(
        ninputs, tuple(members), tuple(ends[i] for i in outputs), input_names, output_names
    )
    level = level.spliced(lambda member: member.name in ANONYMOUS).with_distinct_names()
    wiring = Wiring.of_level(level, parts)
    paths = wiring.owners
    weights = Weights(w._replace(name=f"{paths[i]}.{w.name}") for i, w in enumerate(own))
    if len(weights) < len(own):
        raise ValueError(f"two weights in {name!r} have one name; leave dots out of blocks' names")
    return Diagram.from_wiring(
        name,
        wiring,
        weights,
        dt,
        np.concatenate([block.x0 for block in blocks]),
        input_names or None,
        output_names or None,
        np.concatenate([block.free_states for block in blocks]),
    ).replace(clocks=tuple(clocks), memories=np.concatenate([block.memories for block in blocks]))


def _identity(entry: Weight) -> tuple[int, bytes]:
    return id(entry.parameter), entry.value.tobytes()


def _common_period(blocks: Sequence[Diagram]) -> float | None:
    continuous = [block for block in blocks if block.is_continuous]
    discrete = [
        block
        for block in blocks
        if block.dt or (block.dt is None and block.nstates > len(block.clocks))
    ]
    if continuous and discrete:
        raise ValueError(
            f"{continuous[0].name!r} is continuous (dt 0) but {discrete[0].name!r} is discrete "
            f"(dt {discrete[0].dt or 'unset'}); sample the continuous one with .discretize(dt) or .sample(dt)"
        )
    timed = [block for block in blocks if block.dt]
    for block in timed[1:]:
        check_periods(timed[0].dt, block.dt, (repr(timed[0].name), repr(block.name)))
    return 0.0 if continuous else timed[0].dt if timed else None

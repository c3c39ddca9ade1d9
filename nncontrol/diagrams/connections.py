"""Wiring blocks into a diagram: in series, in parallel, in a loop, or by signal name."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from nncontrol.arrays import check_kind, check_size, count
from nncontrol.diagrams.diagram import Clock, Diagram
from nncontrol.diagrams.parameters import Weight, Weights
from nncontrol.diagrams.systems import Block, as_diagram
from nncontrol.diagrams.wiring import Part, Wiring
from nncontrol.records.channels import Channels, Names, check_periods, named, port_of, ports

MOST_BLOCKS, WIDEST_SUM = 2_000, 100_000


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
    also stands for v[0], v[1], and so on.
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
    wires: dict[str, int] = {}
    for signal in [*external, *(signal for block in members for signal in block.outputs)]:
        if signal in wires:
            raise ValueError(f"the signal {signal!r} has two sources; join them with nc.Sum")
        wires[signal] = len(wires)

    def find(signals: Names, reader: str) -> list[int]:
        if missing := [signal for signal in signals if signal not in wires]:
            raise ValueError(f"{reader} needs {missing}, but the signals are {list(wires)}")
        return [wires[signal] for signal in signals]

    shown = _expanded(given, list(wires), empty)
    sources = [find(block.inputs, repr(block.name)) for block in members]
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
    """One flat diagram. Wires are numbered: the inputs first, then each block's outputs."""
    check_size(sum(len(b.wiring.parts) for b in blocks), "blocks", MOST_BLOCKS, "use wider ones")
    dt = _common_period(blocks)
    blocks = [block.clocked(dt) for block in blocks]
    owners = [(b, port) for b, block in enumerate(blocks) for port in range(block.noutputs)]
    starts = list(accumulate((len(block.wiring.drivers) for block in blocks), initial=ninputs))

    def outer(index: int) -> int:
        if index < ninputs:
            return index
        b, port = owners[index - ninputs]
        return inner(b, blocks[b].wiring.outputs[port])

    def inner(b: int, index: int) -> int:
        own = blocks[b].ninputs
        return outer(sources[b][index]) if index < own else starts[b] + index - own

    parts: dict[str, Part] = {}
    shared: dict[tuple[int, bytes], tuple[int, Weight]] = {}
    clocks, first_state = list[Clock](), 0
    for b, block in enumerate(blocks):
        entries, alone = block.weights.entries(), len(block.wiring.parts) == 1
        for part in block.wiring.parts:
            label = _unused(block.name if alone else part.name, parts)
            used = []
            for entry in (entries[index] for index in part.weights):
                short = entry.name if alone else entry.name.split(".", 1)[-1]
                renamed = entry._replace(name=f"{label}.{short}")
                used.append(shared.setdefault(_identity(entry), (len(shared), renamed))[0])
            parts[label] = Part(
                label, part.graph, tuple(used), tuple(inner(b, i) for i in part.sources)
            )
        for state, period in block.clocks:
            clocks.append(Clock(first_state + state, shared[_identity(entries[period])][0]))
        first_state += block.nstates
    return Diagram.from_wiring(
        name,
        Wiring(ninputs, tuple(parts.values()), tuple(map(outer, outputs))),
        Weights(entry for _, entry in shared.values()),
        dt,
        np.concatenate([block.x0 for block in blocks]),
        input_names or None,
        output_names or None,
        np.concatenate([block.free_states for block in blocks]),
    ).replace(clocks=tuple(clocks), memories=np.concatenate([block.memories for block in blocks]))


def _identity(entry: Weight) -> tuple[int, bytes]:
    return id(entry.parameter), entry.value.tobytes()


def _unused(name: str, taken: dict[str, Part]) -> str:
    candidates = (name if i == 1 else f"{name}_{i}" for i in range(1, len(taken) + 2))
    return next(candidate for candidate in candidates if candidate not in taken)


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

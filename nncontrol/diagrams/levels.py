"""A diagram as people see it: members and their signals, where a member may be a subsystem."""

from __future__ import annotations

from collections.abc import Callable, Container, Iterator
from itertools import accumulate, count
from typing import NamedTuple

from nncontrol.records.channels import Names

End = tuple[int, int]
"""Where a wire starts: a member and one of its outputs, or `OUTSIDE` and one of the inputs."""
OUTSIDE = -1


class Member(NamedTuple):
    """A block or, if it has a `level`, a subsystem.

    Attributes:
        sources: What each of its inputs reads.
        signals: The name of the wire at each of its outputs, or "".
        empty_ports: Its input ports and output ports of width 0.
    """

    name: str
    sources: tuple[End, ...]
    signals: Names
    level: Level | None = None
    empty_ports: tuple[Names, Names] = ((), ())

    @property
    def nparts(self) -> int:
        """How many blocks it holds, at any depth."""
        return sum(member.nparts for member in self.level.members) if self.level else 1


class Level(NamedTuple):
    """One level of a diagram. Its blocks, depth first, are the parts of the flat wiring.

    Attributes:
        results: What each output shows.
        inputs: The names of the channels, or () if they have none. Likewise `outputs`.
    """

    ninputs: int
    members: tuple[Member, ...]
    results: tuple[End, ...]
    inputs: Names = ()
    outputs: Names = ()

    @property
    def spans(self) -> list[slice]:
        """Each member's share of the parts."""
        ends = list(accumulate((member.nparts for member in self.members), initial=0))
        return list(map(slice, ends, ends[1:]))

    def names(self) -> dict[End, str]:
        """The name of each wire that has one, or else that of the output which shows it."""
        own = {
            (index, channel): name
            for index, member in enumerate(self.members)
            for channel, name in enumerate(member.signals)
            if name
        }
        return self._shown() | own | {(OUTSIDE, i): name for i, name in enumerate(self.inputs)}

    def _shown(self) -> dict[End, str]:
        return dict(reversed(list(zip(self.results, self.outputs, strict=False))))

    def with_member(self, index: int, member: Member) -> Level:
        return self._replace(members=(*self.members[:index], member, *self.members[index + 1 :]))

    def flat(self) -> Level:
        """The same without subsystems. Each block is named by its path, as in `outer.inner`."""
        level = self
        while any(member.level for member in level.members):
            level = level.spliced(lambda member: True, prefixed=True)
        return level

    def spliced(self, chosen: Callable[[Member], bool], prefixed: bool = False) -> Level:
        """The same with the members of the chosen subsystems in their place."""
        inside = {i: m.level for i, m in enumerate(self.members) if m.level and chosen(m)}
        sizes = (len(inside[i].members) if i in inside else 1 for i in range(len(self.members)))
        firsts = list(accumulate(sizes, initial=0))

        def moved(end: End) -> End:
            passed = set()
            # A subsystem's output may be one of its own inputs.
            while end[0] in inside and (result := inside[end[0]].results[end[1]])[0] == OUTSIDE:
                if end in passed:
                    name = self.members[end[0]].name
                    raise ValueError(f"{name!r} passes a signal on to itself, and nothing makes it")
                passed.add(end)
                end = self.members[end[0]].sources[result[1]]
            index, channel = end
            if index in inside:
                return from_inside(index, inside[index].results[channel])
            return end if index == OUTSIDE else (firsts[index], channel)

        def from_inside(index: int, end: End) -> End:
            if end[0] == OUTSIDE:
                return moved(self.members[index].sources[end[1]])
            return firsts[index] + end[0], end[1]

        def members() -> Iterator[Member]:
            for index, member in enumerate(self.members):
                if index not in inside:
                    yield member._replace(sources=tuple(map(moved, member.sources)))
                    continue
                names = inside[index].names() | inside[index]._shown()
                for place, own in enumerate(inside[index].members):
                    yield own._replace(
                        name=f"{member.name}." * prefixed + own.name,
                        sources=tuple(from_inside(index, end) for end in own.sources),
                        signals=tuple(names.get((place, i), "") for i in range(len(own.signals))),
                    )

        return self._replace(members=tuple(members()), results=tuple(map(moved, self.results)))

    def with_distinct_names(self) -> Level:
        """Later members of one name become `name_2`, `name_3`, and so on."""
        members: dict[str, Member] = {}
        for member in self.members:
            name = _unused(member.name, members)
            members[name] = member._replace(name=name)
        return self._replace(members=tuple(members.values()))


def _unused(name: str, taken: Container[str]) -> str:
    candidates = (name if i == 1 else f"{name}_{i}" for i in count(1))
    return next(candidate for candidate in candidates if candidate not in taken)

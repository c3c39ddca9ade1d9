"""Channel names and sample times, and how two sets of them are matched."""

import math
import re
from collections.abc import Mapping, Sequence

Names = tuple[str, ...]
Channels = int | str | Sequence[str] | Mapping[str, int]
# By this share two sample times may differ, as two loggers' clocks do.
PERIOD_TOLERANCE = 2e-3


def named(channels: Channels | None, what: str, size: int | None = None) -> tuple[int, Names]:
    """A count and names, from a count, names, or the widths of named groups.

    One name for `size` channels becomes name[0], name[1], and so on. Unnamed channels give ().
    """
    if channels is None:
        return size or 0, ()
    if isinstance(channels, str):
        channels = {channels: 1 if size is None else size}
    if isinstance(channels, Mapping):
        channels = [name for group, width in channels.items() for name in bus(group, width)]
    names: Names = ()
    if hasattr(channels, "__index__") and not hasattr(channels, "__len__"):
        found = int(channels)
    elif hasattr(channels, "__iter__") and all(isinstance(x, str) for x in channels):
        names = tuple(map(str, channels))
        found = len(names)
    else:
        raise TypeError(f"{what} must be a count or a list of names, not {channels!r}")
    if found < 0 or size not in (None, found):
        raise ValueError(f"{what} gives {found} channels but there are {size}")
    return found, names


def bus(name: str, width: int) -> Names:
    return (name,) if width == 1 else tuple(f"{name}[{i}]" for i in range(width))


def port_of(channel: str) -> str:
    """The port that a channel belongs to: y for y[1]."""
    return re.sub(r"\[\d+\]$", "", channel)


def ports(names: Names) -> dict[str, list[int]]:
    """The positions of each port's channels."""
    found: dict[str, list[int]] = {}
    for position, name in enumerate(names):
        found.setdefault(port_of(name), []).append(position)
    return found


def with_ports_renamed(names: Names, new: Mapping[str, str]) -> Names:
    return tuple(new.get(port := port_of(name), port) + name[len(port) :] for name in names)


def labels(names: Names, size: int, default: str) -> Names:
    return names or bus(default, size)


def match(wanted: Names, size: int, offered: Names, available: int, kind: str) -> list[int]:
    """Where each wanted channel is among the record's: by name, or by position without names."""
    if not (wanted and offered):
        if size != available:
            raise ValueError(f"the record has {available} {kind} but the diagram has {size}")
        return list(range(size))
    folded = [name.casefold() for name in offered]
    for name in wanted:
        if name not in offered and folded.count(name.casefold()) != 1:
            raise ValueError(
                f"the record's {kind} are {list(offered)}, without {name!r}; "
                f"rename them, as in read(..., {kind}={{{name!r}: {offered[0]!r}}})"
            )
    return [offered.index(x) if x in offered else folded.index(x.casefold()) for x in wanted]


def check_periods(first: float | None, second: float | None, names: tuple[str, str]) -> None:
    """Refuse two sample times that differ by more than a logger's clock may. None and 0 fit any."""
    if first and second and not math.isclose(first, second, rel_tol=PERIOD_TOLERANCE):
        raise ValueError(
            f"{names[0]} has sample time {first:g} but {names[1]} has {second:g}; "
            "give both the same dt, resampling if need be"
        )

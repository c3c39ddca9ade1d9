"""The forms that a pair may take, and the steps from one to the next.

The numbers here only place starts, so none is critical: they keep lags apart, where equal ones would
have equal derivatives, and keep the response much as it was.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from nncontrol.identification.process.pairs import MOST_LAGS, Pair

# A quartic follows an equal-percentage or a saturating valve to within a percent or two.
MOST_CURVE_TERMS = 3


@dataclass(frozen=True)
class Forms:
    """Whatever is None is searched for. Only a search of everything may leave a pair out."""

    lags: int | None = None
    integrator: bool | None = None
    zero: bool | None = None
    underdamped: bool | None = None
    curved: bool = False
    may_omit: bool = True

    def allows(self, pair: Pair) -> bool:
        facts = (
            (self.lags, pair.order),
            (self.integrator, pair.integrator),
            (self.zero, pair.zero is not None),
            (self.underdamped, pair.damping is not None),
        )
        is_proper = pair.order >= max(not pair.integrator, pair.zero is not None)
        return is_proper and pair.order <= MOST_LAGS and all(x in (None, y) for x, y in facts)

    def plainest(self) -> Forms:
        """Two lags and nothing else, as far as that is open."""
        extras = map(bool, (self.integrator, self.zero, self.underdamped))
        return Forms(2 if self.lags is None else self.lags, *extras)

    def starts(self, times: list[float]) -> list[Pair]:
        """At each of these times, the simplest forms that are allowed."""
        found = []
        for time in times:
            shapes: list[tuple[tuple[float, ...], float | None]] = [
                ((time,), None),
                ((0.6 * time, 0.4 * time), None),
                ((time / 2,), 0.4),
                ((), None),
                ((0.5 * time, 0.3 * time, 0.2 * time), None),
                ((time / 2, time / 4), 0.4),
            ]
            # For a lag and for an integrator, and for an inverse response.
            for zero, integrator, count in (
                (None, False, 3),
                (None, True, 1),
                (-0.4 * time, False, 1),
            ):
                own = 0.0 if self.zero and zero is None else zero
                forms = (
                    Pair(0, 1.0, 0.0, *shape, own, integrator) for shape in shapes[bool(zero) :]
                )
                found += [form for form in forms if self.allows(form)][:count]
        return list(dict.fromkeys(found))

    def neighbours(self, pair: Pair, levels: int) -> list[Pair]:
        """`levels` is the number of values that its input takes, which bounds its curve."""
        found = [*_with_more_lags(pair), *_with_fewer_lags(pair), *_other_poles(pair)]
        found += _other_zeros(pair)
        if self.curved and (curved := _with_more_curve(pair, levels)) != pair:
            found.append(curved)
        if pair.curve:
            found.append(replace(pair, curve=pair.curve[:-1]))
        return [x for x in found if self.allows(x)]


def larger(pair: Pair, levels: int) -> Pair:
    """With one more lag or else a zero, and one more term of its curve if there is room."""
    pair = _with_more_curve(pair, levels)
    return (
        next(_with_more_lags(pair))
        if pair.order < MOST_LAGS
        else replace(pair, zero=pair.zero or 0.0)
    )


def _with_more_curve(pair: Pair, levels: int) -> Pair:
    return replace(pair, curve=(*pair.curve, 0.0)[: np.clip(levels - 2, 0, MOST_CURVE_TERMS)])


def _with_more_lags(pair: Pair) -> Iterator[Pair]:
    """A short lag out of the dead time, and a slow tail that a zero all but cancels."""
    shortest = min(pair.lags, default=pair.dead_time)
    short = max(min(pair.dead_time, shortest) / 2, shortest / 10, 0.5)
    yield replace(pair, lags=(*pair.lags, short), dead_time=max(pair.dead_time - short, 0))
    if pair.zero is None and pair.lags:
        slow = 3 * pair.response_time
        yield replace(pair, lags=(*pair.lags, slow), zero=0.95 * slow)


def _with_fewer_lags(pair: Pair) -> Iterator[Pair]:
    kept = int(pair.damping is not None)
    if real := sorted(pair.lags[kept:]):
        lags = (*pair.lags[:kept], *real[1:])
        yield replace(pair, lags=lags, dead_time=pair.dead_time + real[0])
        if pair.zero is not None:
            yield replace(pair, lags=(*pair.lags[:kept], *real[:-1]), zero=None)


def _other_poles(pair: Pair) -> Iterator[Pair]:
    """Two lags for a resonance or the reverse, and the slowest lag for an integrator or the reverse."""
    lags = sorted(pair.lags, reverse=True)
    if pair.damping is not None:
        time = pair.damping * pair.lags[0]
        yield replace(pair, lags=(1.3 * time, 0.7 * time, *pair.lags[1:]), damping=None)
        return
    if len(lags) > 1:
        time = np.sqrt(lags[0] * lags[1])
        yield replace(pair, lags=(time, *lags[2:]), damping=(lags[0] + lags[1]) / (2 * time))
    elif lags:
        time = 0.7 * lags[0]
        yield replace(pair, lags=(time,), damping=0.7, dead_time=max(pair.dead_time - time / 2, 0))
    if pair.integrator:
        slow = 10 * (pair.response_time + pair.dead_time)
        yield replace(pair, gain=pair.gain * slow, lags=(slow, *lags), integrator=False)
    else:
        yield replace(pair, gain=pair.gain / lags[0], lags=tuple(lags[1:]), integrator=True)


def _other_zeros(pair: Pair) -> Iterator[Pair]:
    """An inverse response looks like dead time at first, by Pade's approximation."""
    if pair.zero is not None:
        yield replace(pair, zero=None, dead_time=max(pair.dead_time - pair.zero, 0))
        return
    yield replace(pair, zero=0.0)
    part = min(pair.dead_time, pair.response_time) / 2
    if part > 1:
        yield replace(
            pair, zero=-part, lags=(*pair.lags, part), dead_time=pair.dead_time - 2 * part
        )

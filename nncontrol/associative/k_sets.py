"""Freeman's hierarchy. Every default gain is this project's own, and none is a published set.

All take `form` and `dt`, as `KSet` describes.
"""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from nncontrol.arrays import Array, check_size, count, finite
from nncontrol.associative.k_nodes import RATES, KSet, Links
from nncontrol.associative.patterns import Code
from nncontrol.records.record import Record

MOST_CHANNELS = 100
# Each dispersive delay's two time constants, in seconds.
DELAYS = ((0.020, 0.011), (0.026, 0.015), (0.025, 0.012), (0.039, 0.024))


class K0(KSet):
    """One node: a b / ((s + a) (s + b))."""

    def __init__(self, **options: Any) -> None:
        super().__init__("K0", Links(1), np.eye(1), [0], **options)


class KI(KSet):
    """Two nodes that excite each other or, with a negative weight, inhibit. Rest is stable below 1."""

    def __init__(self, weight: float = 0.5, **options: Any) -> None:
        links = Links(2)
        links.add("weight", abs(weight), [0, 1], [1, 0], np.sign(weight) or 1)
        super().__init__("KI", links, np.eye(2), [0, 1], **options)


class KII(KSet):
    """The reduced set: an excitatory and an inhibitory node. It oscillates, near 63 Hz, once the
    loop's gain passes 5.578, as an input makes it do."""

    def __init__(self, inhibition: float = 1.0, excitation: float = 5.0, **options: Any) -> None:
        links = Links(2)
        links.inhibit("inhibition", inhibition, 0, 1)
        links.add("excitation", excitation, 1, 0)
        super().__init__("KII", links, np.eye(2, 1), [0, 1], **options)


def _checked(channels: int) -> int:
    check_size(count(channels, "channels"), "channels", MOST_CHANNELS, "use smaller patterns")
    return channels


def _channels(links: Links, prefix: str, nodes: Array, gains: tuple[float, ...]) -> None:
    """Full KII sets on the rows E1, E2, I1 and I2 of `nodes`."""
    (e1, e2, i1, i2), (ee, ei, ie, ii) = nodes, gains
    links.add(prefix + "ee", ee, np.r_[e1, e2], np.r_[e2, e1])
    links.inhibit(prefix + "ei", ei, np.r_[e1, e1, e2], np.r_[i1, i2, i1])
    links.add(prefix + "ie", ie, np.r_[i1, i1, i2], np.r_[e1, e2, e1])
    links.inhibit(prefix + "ii", ii, np.r_[i1, i2], np.r_[i2, i1])


class Bulb(KSet):
    """Channels coupled through E1 and I1, whose outputs are the E1 nodes."""

    def couple(
        self, links: Links, nodes: Array, patterns: ArrayLike | None, high: float, low: float
    ) -> Array:
        """The Hebbian rule: channels that are on together in any pattern couple by `high`."""
        n = nodes.shape[1]
        self.code, rows = Code.of_any(patterns, Code((n,), 0, 1))
        if rows.shape[1] != n:
            raise ValueError(f"the patterns have {rows.shape[1]} bits for {n} channels")
        others, together = (1 - np.eye(n)) / max(n - 1, 1), (rows.T > 0) @ (rows > 0)
        links.add("high", high, nodes[0], nodes[0], others * together)
        links.add("low", low, nodes[0], nodes[0], others * ~together)
        links.add("lateral_inhibition", 0.2, nodes[2], nodes[2], -others)
        return others

    def response(self, cue: ArrayLike, before: float, duration: float, height: float) -> Array:
        """The outputs while the cue's channels get this input, after a time without any."""
        rows, single = self.code.rows(finite(cue, "the cue"))
        if not single:
            raise ValueError("give one cue at a time")
        waiting, steps = round(before / self.step_size), round(duration / self.step_size)
        u = height * np.outer(rows[0] > 0, np.arange(waiting + steps) >= waiting)
        return self.simulate(Record(u, dt=self.step_size, inputs=len(u))).y[:, -steps:]


class KIINetwork(Bulb):
    """Full KII sets as a memory: a cue sets its whole pattern's channels oscillating.

    Args:
        patterns: Stored by the Hebbian rule. The gains suit sparse ones: about five of twenty on.
    """

    def __init__(
        self,
        channels: int = 20,
        patterns: ArrayLike | None = None,
        *,
        high: float = 6.0,
        low: float = 0.1,
        **options: Any,
    ) -> None:
        links = Links(4 * _checked(channels))
        nodes = np.arange(links.nodes).reshape(4, -1)
        _channels(links, "", nodes, (0.5, 1.3, 1.6, 1.1))
        self.couple(links, nodes, patterns, high, low)
        super().__init__("KII network", links, np.eye(4 * channels, channels), nodes[0], **options)
        if self.growth_at_rest >= 0:
            raise ValueError(
                f"with these patterns the network oscillates without a cue; lower high from {high:g}"
            )

    @property
    def growth_at_rest(self) -> float:
        """The largest real part of a pole, per second. Each mode w of W has (s + a)(s + b) = a b w."""
        (a, b), modes = RATES, np.linalg.eigvals(self.matrix()).astype(complex)
        return float((np.sqrt((a - b) ** 2 + 4 * a * b * modes).real.max() - a - b) / 2)

    def amplitudes(self, cue: ArrayLike) -> Array:
        """Each channel's standard deviation over the second half of a cue of 400 ms, from rest."""
        _, second_half = np.array_split(self.response(cue, 0, 0.4, 1), 2, axis=1)
        return second_half.std(axis=1).reshape(self.code.shape)

    def recall(self, cue: ArrayLike, threshold: float = 0.2) -> Array:
        return np.where(self.amplitudes(cue) > threshold, self.code.on, self.code.off)


class KIII(Bulb):
    """Receptors, a bulb, two cortical channels, a deep node and four delays. With eight channels
    and the default gains it is chaotic at rest, which small changes of the gains can end.

    Args:
        patterns: Stored in the bulb by the Hebbian rule. The gains suit three channels of eight.
        high: The coupling of channels that share a pattern.
        low: That of the others: by default 0.2 with patterns, and 1.4 without.
    """

    def __init__(
        self,
        channels: int = 8,
        patterns: ArrayLike | None = None,
        *,
        high: float = 6.0,
        low: float | None = None,
        **options: Any,
    ) -> None:
        n = _checked(channels)
        low = (1.4 if patterns is None else 0.2) if low is None else low
        links = Links(5 * n + 13)
        bulb, receptors = np.arange(4 * n).reshape(4, n), 4 * n + np.arange(n)
        nucleus, cortex, (deep,), delays = np.split(5 * n + np.arange(13), [4, 8, 9])
        _channels(links, "bulb_", bulb, (0.5, 1.4, 1.9, 1.2))
        _channels(links, "nucleus_", nucleus, (1.4, 1.6, 0.9, 1.5))
        _channels(links, "cortex_", cortex, (0.8, 1.9, 1.9, 1.4))
        others = self.couple(links, bulb, patterns, high, low)
        links.add("among_receptors", 0.9, receptors, receptors, others)
        links.add("receptors_to_bulb", 0.7, bulb[0], receptors)
        links.add("bulb_to_nucleus", 4.7, nucleus[0], bulb[0], 1 / n)
        links.add("bulb_to_cortex", 2.9, cortex[0], bulb[0], 1 / n)
        links.inhibit("cortex_to_deep", 1.9, deep, cortex[2])
        links.add("deep_to_cortex", 0.5, cortex[2], deep)
        links.add("into_delays", 1, delays, [nucleus[0], nucleus[0], cortex[0], deep])
        feedback = [(3.1, bulb[2]), (0.8, receptors), (1.2, nucleus[2]), (2.3, bulb[2])]
        for i, (gain, targets) in enumerate(feedback):
            links.add(f"delay{i + 1}", gain, targets, delays[i])
        fed = np.eye(links.nodes, n) + np.eye(links.nodes, n, -4 * n)
        rates = dict(zip(delays, 1 / np.array(DELAYS), strict=True))
        super().__init__("KIII", links, fed, bulb[0], rates, **options)
        # The origin is an unstable equilibrium, which a run from exactly there would never leave.
        self.x0 = self.stirred().x0

    def amplitudes(self, cue: ArrayLike, height: float = 2.3) -> Array:
        """Each channel's standard deviation from 30 to 90 Hz, over a cue of one second."""
        y = self.response(cue, 2, 1.05, height)[:, -round(1 / self.step_size) :]
        frequencies = np.fft.rfftfreq(y.shape[1], self.step_size)
        band = np.fft.irfft(np.fft.rfft(y) * ((frequencies >= 30) & (frequencies <= 90)))
        return band.std(axis=1).reshape(self.code.shape)

"""The arithmetic and the argument checks behind the methods that prepare a `Record`."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from nncontrol.arrays import Array, Indices, described, number
from nncontrol.records.angles import MARGIN, wraps
from nncontrol.records.channels import Names
from nncontrol.records.jumps import Readings
from nncontrol.records.stretches import stretches

# A time within this share of a sample is that sample's, so that 0.3 is sample 3 at dt = 0.1.
TIME_TOLERANCE = 1e-6
# A polynomial of higher degree follows the plant's response, and not just its drift.
HIGHEST_DEGREE = 10


def positions(channels: str | Sequence[str], names: Names) -> list[int]:
    """Where the named channels are among all the `names`."""
    wanted = list(channels) if isinstance(channels, list | tuple) else [channels]
    for name in wanted:
        if name not in names:
            raise ValueError(f"the record has no channel {name!r}; choose from {list(names)}")
    return [position for position, name in enumerate(names) if name in wanted]


def detrended(signal: Array, degree: int) -> Array:
    """The signal less its least-squares polynomial in time."""
    seen = np.flatnonzero(np.isfinite(signal))
    if not len(seen):
        return signal
    # Without its offset a constant comes out as exactly zero.
    centred = signal - signal[seen[0]]
    basis = np.polynomial.legendre.legvander(np.linspace(-1, 1, len(signal)), degree)
    return centred - basis @ np.linalg.lstsq(basis[seen], centred[seen])[0]


def samples_between(start: float | None, stop: float | None, dt: float, samples: int) -> slice:
    """The samples with start <= time < stop."""
    low = 0 if start is None else number(start, "start")
    high = samples * dt if stop is None else number(stop, "stop")
    first, last = np.clip(np.ceil(np.array([low, high]) / dt - TIME_TOLERANCE), 0, samples)
    if first >= last:
        raise ValueError(
            f"no sample lies from {low:g} to before {high:g}; the record's time runs from 0 to "
            f"{(samples - 1) * dt:g} in steps of {dt:g}"
        )
    return slice(int(first), int(last))


def selected(mask: ArrayLike, samples: int, shortest: int) -> Indices:
    """The stretches of at least `shortest` samples in which a caller's mask is true."""
    flags = np.asarray(mask)
    if flags.dtype != bool:
        raise TypeError(
            f"mask must hold True or False for each sample, as record.u[0] > 0 does, not "
            f"{flags.dtype if flags.ndim else described(mask)}"
        )
    if flags.shape not in ((samples,), (1, samples)):
        raise ValueError(
            f"mask has shape {flags.shape}; give one flag for each of {samples} samples"
        )
    found = stretches(flags.ravel())
    found = found[found[:, 1] - found[:, 0] >= shortest]
    if not len(found):
        where = f"for {shortest} samples running" if flags.any() else "at any sample"
        raise ValueError(f"mask is not true {where}, so nothing would be left")
    return found


def angle_channels(u: Array, y: Array, period: float) -> list[int]:
    """Among inputs and then outputs: the inputs that wrap, and the outputs within one period."""
    inputs = [wraps(Readings(signal).values, period) for signal in u]
    spans = np.fmax.reduce(y, axis=1) - np.fmin.reduce(y, axis=1)
    found = np.flatnonzero([*inputs, *(spans <= (1 + 2 * MARGIN) * period)]).tolist()
    if not found:
        raise ValueError(
            f"no channel looks like an angle modulo {period:g}; give the period in the angle's "
            "own unit, or name the angle with channels="
        )
    return found

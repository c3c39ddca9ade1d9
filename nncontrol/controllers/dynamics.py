"""How soon and how strongly each output answers the inputs, and which input belongs to which."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from nncontrol.analysis.local import Local
from nncontrol.arrays import Array, Indices

# The step response is followed to a million samples, with this many in each doubling of time.
DOUBLINGS, PER_DOUBLING = 17, 8
# An output that would travel this many times its span before it settled counts as integrating.
INTEGRATING = 3.0


class Dynamics(NamedTuple):
    """Read off the step response, at the median operating point.

    Attributes:
        samples: Each output's response time, without the dead time: until a step across the
            inputs' range has taken it 63% of the way, or across its own span if that is sooner.
        gain: The step response at that time, of shape (outputs, inputs).
        speed: The furthest that such a step has moved it in one sample by then.
        integrating: Whether it does not settle, as with an integrator or an unstable pole.
    """

    samples: Array
    gain: Array
    speed: Array
    integrating: np.ndarray

    @classmethod
    def of(cls, slopes: Local, room: Array, span: Array) -> Dynamics:
        """`room` is each input's range, and zero for one that is only measured."""
        times, responses = step_response(slopes)
        # The median of the sizes, since gains of both signs would cancel.
        sizes, outputs = np.median(np.abs(responses), axis=0), np.arange(len(span))
        reach = sizes @ room
        furthest = reach.max(axis=0)
        due = (reach >= np.minimum((1 - np.exp(-1)) * furthest, span)).argmax(axis=0)
        rates = np.abs(np.diff(reach, axis=0, prepend=0)) / np.diff(times, prepend=0)[:, None]
        gain = np.copysign(sizes, np.median(responses, axis=0))[due, outputs]
        speed = np.maximum.accumulate(rates)[due, outputs]
        return cls(times[due], gain, speed, furthest > INTEGRATING * span)


def step_response(slopes: Local) -> tuple[Array, Array]:
    """Ever sparser times, and the response then, of shape (points, times, outputs, inputs)."""
    A, B, C, D = slopes[2:]
    x, stride, times, rows = B, 1, [1.0], [C @ B + D]
    for doubling in range(DOUBLINGS):
        for _ in range(PER_DOUBLING * (1 if doubling else 2)):
            # The bound keeps an unstable plant's products finite.
            x = np.clip(A @ x + B, -1e30, 1e30)
            times.append(times[-1] + stride)
            rows.append(C @ x + D)
        A, B, stride = np.clip(A @ A, -1e30, 1e30), np.clip(A @ B + B, -1e30, 1e30), 2 * stride
    return np.array(times), np.stack(rows, axis=1)


def pairing(gain: Array) -> Indices:
    """For each input, the output of its loop, by Bristol's relative gain array G * pinv(G)'."""
    from scipy.optimize import linear_sum_assignment

    relative = gain * np.linalg.pinv(gain).T
    loops = relative.argmax(axis=0)
    outputs, inputs = linear_sum_assignment(np.abs(relative - 1))
    loops[inputs] = outputs
    return loops

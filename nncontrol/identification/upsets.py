"""What spoils a test of a few steps: a load that jumps, noise on the input, and a sensor
at the end of its scale."""

from itertools import product

import numpy as np

from nncontrol.arrays import Array
from nncontrol.diagrams.batch import Batch
from nncontrol.records.channels import Names

# A jump is this many times the changes around it, which noise does not reach, and what it moves
# stays moved: the samples on each side of it are this many.
JUMP, SIDE = 6, 8
# A load's jump is less than this share of the output's range, and comes when the inputs have had
# at least the second share of their effect. Otherwise it may be the response itself.
LARGEST_JUMP, UNDER_WAY = 0.5, 0.2
# With more steps a disturbance model can tell the jumps from the response, and with more jumps it must.
MOST_STEPS, MOST_JUMPS = 12, 3
# White noise has less correlation than this from one sample to the next, and a real move has more.
WHITE = 0.3
# A noisy sensor does not repeat its extreme reading this often by chance.
CLIPPED = 15


def without_load_jumps(batch: Batch, outputs: Names) -> tuple[Batch, list[str]]:
    """The batch with those taken out, and notes that say so."""
    y, notes = batch.y.copy(), []
    for (start, stop), (column, name) in product(batch.spans, enumerate(outputs)):
        for row, size in _load_jumps(batch.u[start:stop], batch.y[start:stop, column]):
            y[start + row : stop, column] -= size
            notes.append(
                f"{name} jumped by {size:.3g} at t = {row * batch.dt:.8g}, which was taken for a load"
            )
    return batch._replace(y=y), notes


def _load_jumps(u: Array, y: Array) -> list[tuple[int, float]]:
    """The row and the size of each lasting jump of one output, at which no input has just moved.

    A Gaussian disturbance model would sooner put a smooth response down to drift than leave a
    jump unexplained, and would take the jump for the response.
    """
    rows, found = np.flatnonzero(y == y), []
    values, changes = y[rows], np.diff(y[rows])
    moves = np.flatnonzero((np.abs(np.diff(u, axis=0)) > UNDER_WAY * np.ptp(u, axis=0)).any(axis=1))
    for at in np.argsort(-np.abs(changes))[:MOST_JUMPS] if 0 < len(moves) <= MOST_STEPS else ():
        # Across a gap, any response looks like a jump.
        if not SIDE <= at < len(changes) - SIDE or rows[at + 1] - rows[at] > np.median(
            np.diff(rows)
        ):
            continue
        around = np.delete(changes[at - SIDE : at + SIDE + 1], SIDE)
        size, earlier = changes[at] - np.median(around), moves[moves <= rows[at]]
        usual = np.maximum(np.abs(around - np.median(around)).max() / 2, np.median(np.abs(changes)))
        # One step of a quantised signal is the smallest change that it has.
        is_jump = abs(size) > JUMP * usual and abs(size) > 2 * np.abs(changes[changes != 0]).min()
        if is_jump and len(earlier) and abs(size) < LARGEST_JUMP * np.ptp(values):
            since = values[rows.searchsorted(earlier[-1]) : at + 1]
            found += [(int(rows[at + 1]), float(size))] * bool(
                np.ptp(since) > UNDER_WAY * np.ptp(values)
            )
    return found


def without_input_noise(batch: Batch, inputs: Names) -> tuple[Batch, list[str]]:
    """With each input that is a few steps under white noise replaced by the steps, and notes.

    The plant did not get that noise, and a fit would have to explain why it did not answer.
    """
    u, names = batch.u.copy(), {}
    for (start, stop), (column, name) in product(batch.spans, enumerate(inputs)):
        signal = u[start:stop, column]
        moves = np.flatnonzero(np.abs(np.diff(signal)) > UNDER_WAY * np.ptp(signal)) + 1
        if 0 < len(moves) <= MOST_STEPS:
            steps = np.concatenate([np.full(len(x), x.mean()) for x in np.split(signal, moves)])
            noise = signal - steps
            if np.median(np.abs(np.diff(signal))) and noise[1:] @ noise[:-1] < WHITE * (
                noise @ noise
            ):
                signal[:], names[name] = steps, True
    return batch._replace(u=u), [
        f"{x} was taken to be steps, with noise on its measurement" for x in names
    ]


def is_clipped(y: Array) -> bool:
    """Whether one output sticks at one end of its range, though it is noisy at the other."""
    values = y[y == y]
    repeats, share = (
        np.append(np.diff(values) == 0, False),
        (values - values.min()) / np.ptp(values),
    )
    return any(
        np.sum(repeats & (end == 1)) > CLIPPED and repeats[end < UNDER_WAY].mean() < UNDER_WAY
        for end in (share, 1 - share)
    )

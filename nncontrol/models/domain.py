"""What the training records covered, and how large the errors were on them."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from nncontrol.arrays import Array

# A record that holds one of this many stretches of the training data, of this many samples, is
# not fresh. They are too long to recur by chance, and close enough to show a modest overlap.
EXCERPTS, EXCERPT_LENGTH = 16, 8
# How far beyond the training range, as a share of it, still counts as inside.
SLACK = 0.05


class Domain(NamedTuple):
    """All is in the record's units.

    Attributes:
        inputs: The lowest and the highest value of each input, as two rows.
        outputs: The same for the outputs.
        error_sizes: Row i holds the size that i percent of each output's errors stayed within.
        noise: The standard deviation of each output's white noise.
        span: For an unstable plant, the samples in which an error grows e^3 times.
        drift_span: For an integrating plant, the length of run for which `error_sizes` hold.
        samples: The length of the longest record, if there was one.
        excerpts: Short stretches of the inputs and outputs, by which the records are recognised.
    """

    inputs: Array
    outputs: Array
    error_sizes: Array
    noise: Array
    span: int | None
    drift_span: int | None = None
    samples: int | None = None
    excerpts: Array | None = None

    @property
    def horizon(self) -> int | None:
        """For an unstable plant, how far ahead it is predicted: an error about doubles over this."""
        return max(1, self.span // 4) if self.span else None

    def outside(self, u: Array, y: Array) -> np.ndarray:
        """For rows of inputs and outputs, which of them are beyond the records."""
        low, high = np.hstack([self.inputs, self.outputs])
        signals, slack = np.hstack([u, y]), SLACK * (high - low) + 1e-9 * abs(high)
        return (signals < low - slack) | (signals > high + slack)

    def has_seen(self, u: Array, y: Array) -> bool:
        """Whether these rows overlap the training records."""
        rows = np.nan_to_num(np.hstack([u, y]))
        for excerpt in () if self.excerpts is None else self.excerpts:
            starts = np.arange(max(len(rows) - len(excerpt) + 1, 0))
            for offset, row in enumerate(excerpt):
                starts = starts[(rows[starts + offset] == row).all(axis=1)]
            if len(starts):
                return True
        return False


def excerpts_of(u: Array, y: Array) -> Array:
    """From each part of the rows, the stretch in which the outputs change most often."""
    rows, found = np.nan_to_num(np.hstack([u, y])), []
    for part in np.array_split(rows, max(1, min(EXCERPTS, len(rows) // (2 * EXCERPT_LENGTH)))):
        changes = (np.diff(part[:, u.shape[1] :], axis=0) != 0).any(axis=1)
        counts = np.convolve(changes, np.ones(EXCERPT_LENGTH - 1), "valid")
        # A signal that rests, as a quantised one does, may do the same in any record.
        if counts.max() > 1:
            found.append(part[(start := counts.argmax()) : start + EXCERPT_LENGTH])
    return np.reshape(found, (len(found), EXCERPT_LENGTH, rows.shape[1]))

"""The layout of a Bode plot, for measured responses and for models alike."""

from typing import Any

import numpy as np

from nncontrol import display
from nncontrol.records.channels import Names


def bode_axes(inputs: Names, outputs: Names, coherence: bool = False) -> tuple[Any, Any]:
    """A figure, and its empty axes indexed by [output, input, kind].

    The kinds are the gain on a log scale, the phase in degrees and, if asked for, the coherence.
    All share a log axis of frequency, in cycles per unit of time.
    """
    from matplotlib.ticker import MaxNLocator

    kinds = ["gain", "phase (degrees)", "coherence"][: 2 + coherence]
    figure, flat = display.figure(len(outputs) * len(kinds), len(inputs), 1.8, sharex=True)
    axes = flat.reshape(len(outputs), len(kinds), len(inputs)).transpose(0, 2, 1)
    for row, column in np.ndindex(axes.shape[:2]):
        gain, phase, *others = axes[row, column]
        gain.set(xscale="log", yscale="log")
        gain.set_title(f"{inputs[column]} to {outputs[row]}", fontsize="medium", parse_math=False)
        phase.yaxis.set_major_locator(MaxNLocator(5, steps=[1, 1.8, 3, 4.5, 9, 10]))
        for each in others:
            each.set_ylim(0, 1.05)
    for row in axes[:, 0]:
        for each, kind in zip(row, kinds, strict=True):
            each.set_ylabel(kind)
    for each in axes[-1, :, -1]:
        each.set_xlabel("frequency (cycles per unit of time)")
    return figure, axes

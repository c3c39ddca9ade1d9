"""What the plots of a model's pairs of channels have in common."""

from typing import Any

import numpy as np

from nncontrol.arrays import Array
from nncontrol.models.operating_points import point_labels

# Curves within this share of each other would be drawn on top of each other.
ALIKE = 0.01
# A line through no more samples than this would show a shape that the model does not have.
FEW_SAMPLES = 40


def band_label(what: str, level: float, widths: Array) -> str:
    return what + f", with its {level:.0%} band" * bool(np.isfinite(widths).any())


def curves_of(response: Any, values: Array, size: Any, widths: Array) -> list[tuple[int, str, str]]:
    """The operating points at which to draw one pair, each with its colour and label.

    `values` has a row for each point. If they differ by little beside `size`, one stands for all.
    """
    if len(values) == 1:
        return [(0, "C0", band_label("model", response.level, widths))]
    if (np.abs(values - values[0]) <= ALIKE * size).all():
        return [(0, "0.25", band_label("at every operating point", response.level, widths))]
    labels = point_labels(response.points, response.input_labels, response.level)
    return [(point, f"C{point}", labels[point]) for point in np.argsort(response.points[:, 0])]

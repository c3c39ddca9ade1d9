"""Steep units get pegged at their limits, behind an output that stays bounded and looks plausible."""

import numpy as np
from sequence_tasks import EXACT, SEEDS, draw, on_levels

import nncontrol as nc
import plants

medians, panels = {}, []
for slope in (0.8, 20):
    runs = [on_levels(nc.Elman(1, 1, slope=slope, seed=seed), EXACT, seed) for seed in SEEDS]
    pegged = [nc.unit_saturation(model, plants.levels(seed=100)).overall for model, *_ in runs]
    medians[slope] = np.median(pegged), np.median([mse for _, mse, _ in runs])
    print("slope {}: {:.0%} of activations saturated, MSE {:.4f}".format(slope, *medians[slope]))
    panels.append((f"slope {slope}", runs[0][0], plants.levels))
draw(*panels)

"""Narendra and Parthasarathy's plants: trained series-parallel, and tested in a free run."""

import matplotlib.pyplot as plt
import numpy as np

import nncontrol as nc
import plants

k = np.arange(800)
slow, medium, fast = (np.sin(2 * np.pi * k / period) for period in (250, 25, 10))
CASES = {
    "1a": (nc.NARX(2, 1, 20, model=1), slow),
    "1b": (nc.NARX(2, 1, 20, model=1), slow),
    "2": (nc.NARX(2, 1, 20, model=2), medium),
    "3": (nc.NARX(1, 1, 20, model=3), medium + fast),
    "4": (nc.NARX(3, 2, 20, model=4), np.where(k > 500, 0.8 * slow + 0.2 * medium, slow)),
    "6": (nc.NARX(1, 1, 20, model=1), medium),
}

figure, axes = plt.subplots(3, 2, figsize=(10, 6.2), layout="constrained")
errors = {}
for axis, (example, (structure, u)) in zip(axes.flat, CASES.items(), strict=True):
    plant = plants.narendra(example)
    record, truth = plant.experiment(2000), plant.diagram(u)
    fits = (nc.train(structure.build(seed=seed), record, teacher_forcing=1) for seed in range(3))
    runs = [fit.model(u) for fit in fits]
    errors[example] = np.median([np.sqrt(np.mean((run - truth) ** 2)) for run in runs])
    print(f"example {example}, model {structure.model}: median free-run RMS {errors[example]:.1e}")
    shown = slice(800 if example in ("1a", "1b", "4") else 100)
    axis.plot(truth[shown], "0.7", linewidth=4, label="plant")
    axis.plot(runs[0][shown], linewidth=1, label="model")
    axis.set_title(f"example {example}")
figure.supxlabel("sample", fontsize="medium")
figure.legend(handles=axis.lines, loc="outside upper right", ncols=2, frameon=False)
plt.show()

"""Brain-state-in-a-box drives every start to a corner. Coupling bends the basins."""

import matplotlib.pyplot as plt
import numpy as np

import nncontrol as nc

starts = np.stack(np.meshgrid(*[np.linspace(-0.95, 0.95, 20)] * 2), axis=-1).reshape(-1, 2)
_, axes = plt.subplots(1, 2, figsize=(8.5, 4.2), layout="constrained")
counts = []
for axis, coupling in zip(axes, (0, 0.2), strict=True):
    box = nc.BrainStateInABox([[1, coupling], [coupling, 1]], rate=0.5)
    ends, at_corner = box.settle(starts)
    counts.append((at_corner.sum(), (ends == np.sign(starts)).all(axis=1).sum()))
    print("coupling {}: {} of 400 reach a corner, {} the nearest".format(coupling, *counts[-1]))
    nc.basins(box, starts, 100).plot(axis)
    axis.set_title(f"coupling {coupling}")
plt.show()

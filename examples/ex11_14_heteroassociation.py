"""A recurrent net learns a table of prices by fixed-point learning. Its weights end up asymmetric."""

import matplotlib.pyplot as plt
import numpy as np

import nncontrol as nc

PRICES = np.array([3, 5, 6, 9, 10, 12, 13, 15])
zones, bits = np.arange(8)[:, None] >> np.arange(3) & 1, PRICES[:, None] >> np.arange(4) & 1

memory = nc.associate(zones, bits)
answers, w = memory.recall(zones) @ 2 ** np.arange(4), memory.network.weights["W"]
asymmetry = np.linalg.norm(w - w.T) / np.linalg.norm(w)
print(f"prices {PRICES}\nanswers {answers.astype(int)}\n|W - W'| / |W| = {asymmetry:.2f}")

_, (left, right) = plt.subplots(1, 2, figsize=(9, 3.6), layout="constrained")
run = memory.network(np.outer(2 * zones[3] - 1, np.ones(40)))
left.plot(run.T, label=[f"bit {i}" for i in range(4)])
left.set(title="zone 3 relaxes to its price, 9", xlabel="step", ylabel="output")
left.legend()
image = right.imshow(w, cmap="RdBu_r", vmin=-abs(w).max(), vmax=abs(w).max())
right.set(title="the weights are not symmetric", xlabel="from unit", ylabel="to unit")
plt.colorbar(image)
plt.show()

"""A static map can live in an attractor: two recurrent units learn XOR by fixed-point learning."""

import matplotlib.pyplot as plt
import numpy as np
from sequence_tasks import SEEDS

import nncontrol as nc

patterns = nc.Record([[-1, -1, 1, 1], [-1, 1, -1, 1]], [-0.8, 0.8, 0.8, -0.8])
rows = []
for seed in SEEDS:
    net = nc.series(nc.FullyRecurrent(2, None, 2, ordered=True, seed=seed), nc.Gain([[0, 1]]))
    model = nc.train(net, patterns, nc.FixedPoint(1e-9), nc.Adam(0.02), iterations=1500).model
    runs = np.array([model(np.outer(u, np.ones(100)))[0] for u in patterns.u.T])
    rows.append((np.mean((runs[:, -1] - patterns.y) ** 2), abs(runs[:, -1] - runs[:, -2]).max()))
    print("MSE {:.1e}, last step of the relaxation {:.1e}".format(*rows[-1]))

_, axes = plt.subplots(figsize=(7, 3.8), layout="constrained")
axes.plot(runs[:, :11].T, ".-", label=[f"input ({a:+g}, {b:+g})" for a, b in patterns.u.T])
axes.set(xlabel="step of the relaxation", ylabel="output")
axes.legend()
plt.show()

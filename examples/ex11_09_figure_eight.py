"""Fading the teacher out turns a one-step predictor into an oscillator. Without one it fails."""

import matplotlib.pyplot as plt
import numpy as np
from scipy.spatial.distance import cdist
from sequence_tasks import SEEDS

import nncontrol as nc


def curve(k):
    return 0.8 * np.sin(np.outer([2, 4], np.pi * k / 32))


SCHEDULES = {
    "fading teacher": lambda done: max(0, 1 - done / 0.7),
    "no teacher": 0,
    "teacher throughout": 1,
}
record, dense = nc.Record(None, curve(np.arange(2, 98))), curve(np.linspace(0, 32, 1000))
_, axes = plt.subplots(1, 3, figsize=(10, 3.5), sharex=True, sharey=True, layout="constrained")
successes, runs, adam = dict.fromkeys(SCHEDULES, 0), max(2, len(SEEDS)), nc.Adam(0.01, clip=1)
for axis, (name, share) in zip(axes, SCHEDULES.items(), strict=True):
    for seed in range(runs):
        net = nc.NARX(2, 1, 16).build(0, 2, seed=seed).with_initial_state(curve(np.array([1, 0])).T)
        model = nc.train(net, record, optimizer=adam, iterations=5000, teacher_forcing=share).model
        y = model.simulate(nc.Record(None, np.zeros((2, 640)))).y[:, -160:]
        distances, crossings = cdist(y.T, dense.T), (np.diff(np.sign(y)) != 0).sum(axis=1)
        stays_on = np.sqrt(np.mean(distances.min(axis=1) ** 2)) < 0.05
        covers = distances.min(axis=0).max() < 0.25
        keeps_time = (abs(crossings - [10, 20]) <= 1).all()
        successes[name] += int(stays_on and covers and keeps_time)
        axis.plot(*y, ".-", linewidth=0.6, markersize=3)
    axis.plot(*dense, "0.8", linewidth=5, zorder=0)
    axis.set(title=name, xlabel="y[0]")
    print(f"{name}: {successes[name]} of {runs} runs keep to the figure")
axes[0].set_ylabel("y[1]")
plt.show()

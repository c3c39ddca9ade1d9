"""A memory and two tanh units double a sine's frequency, but only near the trained one.

Any two taps span every phase of one sine, so the task does not fix mu.
"""

import matplotlib.pyplot as plt
import numpy as np
from sequence_tasks import SEEDS

import nncontrol as nc

k = np.arange(240)


def task(period):
    phase = 2 * np.pi * k / period
    return nc.Record(np.sin(phase), np.where(k < 160, np.nan, np.sin(2 * phase)))


def error(model, period):
    return 2 * np.nanmean((model(task(period).u) - task(period).y) ** 2)


periods, rows = np.arange(20, 61, 2), {}
seeds, adam = range(max(10, len(SEEDS))), nc.Adam(0.02)
_, axes = plt.subplots(figsize=(7, 3.8), layout="constrained")
for taps, style in ((5, "o-"), (3, "x--")):
    nets = [nc.TLFN(1, 1, nc.Gamma(taps - 1, mu=1), 2, seed=seed) for seed in seeds]
    models = [nc.train(net, task(40), optimizer=adam, iterations=3000).model for net in nets]
    solved = sum(error(model, 40) < 0.005 for model in models)
    mu = np.median([model.weights["memory.mu"] for model in models])
    curve = {period: np.median([error(model, period) for model in models]) for period in periods}
    rows[taps] = solved / len(models), mu, max(curve[36], curve[44]), curve[20]
    print(f"{taps} taps: {solved} of {len(models)} solve it, median mu {mu:.2f}")
    print(
        f"  MSE / variance at periods 36, 44 and 20: {curve[36]:.3f}, {curve[44]:.3f}, {curve[20]:.2f}"
    )
    axes.semilogy(periods, list(curve.values()), style, label=f"{taps} taps")
axes.set(xlabel="period of the input (trained at 40)", ylabel="MSE / variance")
axes.legend()
plt.show()

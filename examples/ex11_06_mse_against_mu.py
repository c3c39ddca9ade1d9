"""A gamma filter's error has its minimum at an interior mu, and the gradient finds it."""

import control as ct
import matplotlib.pyplot as plt
import numpy as np
from sequence_tasks import SEEDS

import nncontrol as nc

plant = nc.series(ct.tf([0.02, 0.02], [1, -1.6, 0.64], 1), nc.Static(lambda v: np.tanh(2 * v)))
grid, rows = np.linspace(0.02, 1, 99), []
for seed in SEEDS:
    u, noise = np.random.default_rng(seed).normal(size=(2, 2000))
    d = plant(u) + 0.01 * noise
    squares = np.array([np.linalg.lstsq(nc.Gamma(4, mu)(u).T, d)[1][0] for mu in grid])
    curve = squares / len(d) / d.var()
    start = nc.series(nc.Gamma(4, mu=1), nc.MLP(5, 1, [], bias=False, output_gain=0))
    model = nc.train(start, nc.Record(u, d), optimizer=nc.Adam(0.05), iterations=1000).model
    mu, mse = model.weights["gamma.mu"][0], np.mean((model(u) - d) ** 2) / d.var()
    rows.append((grid[curve.argmin()], curve.min() / curve[-1], mse / curve.min()))
    print(
        f"grid: {curve.min():.3f} at mu {rows[-1][0]:.2f}, {curve[-1]:.2f} at 1; "
        f"trained: {mse:.3f} at {mu:.2f}"
    )

_, axes = plt.subplots(figsize=(7, 3.8), layout="constrained")
axes.semilogy(grid, curve, label="least squares")
axes.plot(mu, mse, "o", label="trained from mu = 1")
axes.set(xlabel="mu", ylabel="MSE / variance")
axes.legend()
plt.show()

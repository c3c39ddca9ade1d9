"""Predicting Mackey-Glass six steps ahead with 20 units: learnt time constants beat T = 1.

S compares spectra up to 0.05 cycles a sample. It ignores shifts in time, so even repeating the
input scores well on it: read it only beside the NRMSE.
"""

import matplotlib.pyplot as plt
import numpy as np
from scipy.signal import welch
from sequence_tasks import SEEDS

import nncontrol as nc
import plants

x = (plants.mackey_glass(3160) - 0.93) / 0.45
# The state shows u(k) one sample later, so the target there is u(k + 6).
u, target = x[:3149], x[5:3154]
record = nc.Record(u, np.where(np.arange(3149) <= 100, np.nan, target))[:1101]


def scored(adaptive, optimizer, iterations, seed):
    net = nc.TimeConstantNet(1, 1, 20, adaptive=adaptive, seed=seed).discretize(1, 1, "euler")
    y = nc.train(net, record, None, optimizer, iterations=iterations).model(u)
    ours, theirs = (welch(signal[1101:], nperseg=256)[1][1:13] for signal in (y, target))
    nrmse = np.sqrt(np.mean((y - target)[1101:] ** 2)) / target[1101:].std()
    return nrmse, np.sqrt(np.mean((ours / theirs - 1) ** 2)), y


adam, results = nc.Adam(0.02, clip=1), {}
figure, axes = plt.subplots(figsize=(9, 3.6), layout="constrained")
for name, arguments in {
    "Adam, T fixed at 1": (False, adam, 2000),
    "Adam, T learnt": (True, adam, 2000),
    "Levenberg-Marquardt, T learnt": (True, nc.LevenbergMarquardt(), 150),
}.items():
    errors, spectra, runs = zip(*(scored(*arguments, seed) for seed in SEEDS), strict=True)
    results[name] = np.median(errors), np.median(spectra)
    print("{}: NRMSE {:.4f}, S {:.4f}".format(name, *results[name]))
    axes.plot(0.45 * (runs[0] - target)[1101:1400], linewidth=1, label=name)
axes.set(xlabel="test sample", ylabel="prediction error")
figure.legend(loc="outside upper right", ncols=3, frameon=False)
plt.show()

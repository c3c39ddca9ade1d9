"""KIII is chaotic at rest, and answers a stimulus with a spatial pattern of amplitudes.

Its resting amplitude is not small. Hebbian storage completes a partial cue, within a narrow range of gains.
"""

from itertools import combinations

import matplotlib.pyplot as plt
import numpy as np
from scipy.signal import welch

import nncontrol as nc

net, driven = nc.KIII(), np.isin(range(8), [0, 2, 5])
exponents = [
    nc.lyapunov(nc.KIII(dt=dt), 20, discard=2, number=1).exponents[0] for dt in (5e-4, 2.5e-4)
]
print(
    "largest Lyapunov exponent, per second: {:.1f} at 0.5 ms, {:.1f} at 0.25 ms".format(*exponents)
)

t = net.dt * np.arange(17_600)
pulse = 2.3 * np.sin(np.pi / 2 * np.interp(t, [2, 2.05, 3.05, 3.1], [0, 1, 1, 0])) ** 2
run = net.simulate(nc.Record(np.outer(driven, pulse), dt=net.dt))
amplitudes, after = net.amplitudes(driven), run.y[:, t > 3.4].std(axis=1)
ratio = amplitudes[driven].mean() / amplitudes[~driven].mean()
unevenness = np.ptp(after) / after.mean()
print(
    f"driven / undriven from 30 to 90 Hz: {ratio:.2f}; afterwards the channels differ by {unevenness:.1%}"
)

stored, completed = np.array([driven, np.isin(range(8), [1, 3, 6])]), {}
for name, model in (("without learning", net), ("with two patterns stored", nc.KIII(8, stored))):
    hits = []
    for pattern in stored:
        for cued in combinations(np.flatnonzero(pattern), 2):
            cue = np.isin(range(8), cued)
            answer = model.stirred(len(hits)).amplitudes(cue)
            hits.append(answer[pattern & ~cue].item() > 1.02 * answer[~pattern].max())
    completed[name] = sum(hits)
    print(f"{name}: the missing channel stands out for {sum(hits)} of {len(hits)} partial cues")

_, axes = plt.subplots(2, 2, figsize=(10, 5.4), layout="constrained")
axes[0, 0].plot(t[7000:14000], run.y[:2, 7000:14000].T, linewidth=0.6, label=["driven", "undriven"])
axes[0, 0].set(xlabel="time, s", ylabel="E1")
axes[0, 0].legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2, frameon=False)
axes[0, 1].plot(run.x[0, 2000:8000], run.x[16, 2000:8000], linewidth=0.4)
axes[0, 1].set(xlabel="E1, at rest", ylabel="I1")
axes[1, 0].semilogy(*(x[:75] for x in welch(run.y[0, :8000], 4000, nperseg=2000)))
axes[1, 0].set(xlabel="Hz", ylabel="power at rest")
axes[1, 1].bar(range(8), amplitudes, color=np.where(driven, "C0", "C1"))
axes[1, 1].set(xlabel="channel", ylabel="amplitude, 30 to 90 Hz")
plt.show()

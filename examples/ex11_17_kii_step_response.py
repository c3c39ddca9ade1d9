"""A KII network oscillates while it is cued, completes a partial cue, and falls silent after."""

import matplotlib.pyplot as plt
import numpy as np

import nncontrol as nc

CHANNELS_ON = ([0, 4, 8, 13, 17], [2, 3, 7, 11, 18], [1, 6, 12, 15, 19])
patterns = np.array([np.isin(range(20), on) for on in CHANNELS_ON])
net = nc.KIINetwork(20, patterns)
run = net.simulate(nc.Record(np.outer(patterns[0], np.arange(5600) < 1600), dt=net.dt))
full, partial = net.amplitudes(patterns[0]), net.amplitudes(np.isin(range(20), [0, 4, 8]))
frequency = np.argmax(abs(np.fft.rfft(run.y[0, 800:1600] - run.y[0, 800:1600].mean(), 40_000))) / 10
left = abs(run.x[:80, -1]).max()
print(f"active {full[0]:.3f} at {frequency} Hz, inactive at most {full[~patterns[0]].max():.3f}")
print(f"a second after the input, {left:.0e} is left")
print(
    f"from 3 of 5 channels: cued {partial[0]:.3f}, missing {partial[13]:.3f}, "
    f"others {partial[~patterns[0]].max():.3f}"
)

_, axes = plt.subplots(1, 3, figsize=(10.5, 3.3), layout="constrained")
axes[0].plot(run.t[:2600], run.y[:2, :2600].T, linewidth=0.8, label=["active", "inactive"])
axes[0].set(xlabel="time, s", ylabel="E1")
axes[1].plot(run.x[0, :1600], run.x[40, :1600], linewidth=0.6)
axes[1].set(xlabel="E1", ylabel="I1")
axes[2].bar(np.arange(20) - 0.2, full, 0.4, label="full cue")
axes[2].bar(np.arange(20) + 0.2, partial, 0.4, label="cue of 0, 4 and 8")
axes[2].set(xlabel="channel", ylabel="amplitude", xticks=range(0, 20, 2))
for axis in (axes[0], axes[2]):
    axis.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2, frameon=False)
plt.show()

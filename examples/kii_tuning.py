"""A K set's gains train like any other parameters: here, until it rings at a wanted frequency."""

import matplotlib.pyplot as plt
import numpy as np

import nncontrol as nc

WANTED = 50
start = nc.KII().with_initial_state([0.01, 0, 0, 0], trainable=True)
t = start.dt * np.arange(160)
# The nodes' two rates tie how fast it fades to its frequency.
tone = 0.01 * np.cos(2 * np.pi * WANTED * t) * np.exp((np.hypot(2 * np.pi * WANTED, 250) - 470) * t)
record = nc.Record(0 * t, [np.where(t > 0.005, tone, np.nan), np.nan * t], start.dt)
tuned = nc.train(start.frozen("inhibition").with_initial_state(start.x0, True), record).model

_, axes = plt.subplots(figsize=(7, 3.8), layout="constrained")
frequencies = []
for name, model in (("before", start), ("after", tuned)):
    poles = np.log(nc.linearize(model, x=0, u=0).poles().astype(complex)) / model.dt
    frequencies.append(abs(poles[poles.real.argmax()].imag) / (2 * np.pi))
    print(
        f"{name}: excitation {model.weights['excitation']:.3f}, rings at {frequencies[-1]:.2f} Hz"
    )
    axes.plot(1e3 * t, model(0 * t)[0], label=name)
axes.plot(1e3 * t, tone, "k:", label=f"{WANTED} Hz")
axes.set(xlabel="time, ms", ylabel="excitatory node", ylim=(-0.012, 0.012))
axes.legend(ncols=3, loc="lower right")
plt.show()

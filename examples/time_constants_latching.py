"""One unit has to hold a bit through noise. A learnt time constant averages the noise away.

The gradient finds a long time constant only if some of the signal survives the sequence at the
start, so on long sequences it has to start long.
"""

import matplotlib.pyplot as plt
import numpy as np
from sequence_tasks import SEEDS

import nncontrol as nc

LENGTHS, NOISES, RUNS = (10, 20, 40, 60), (0.2, 0.4, 0.6, 0.8), max(3, len(SEEDS))
KINDS = {"T fixed at 1": (1, False), "T learnt from 1": (1, True), "T learnt from 20": (20, True)}


def sequences(number, length, noise, random):
    """End to end. The inputs: the class's step while it writes, the noise after, and a reset."""
    label, u = np.arange(number) % 2, np.zeros((3, number, length))
    u[0, :, :3] = 1 + np.arange(3) + 3 * label[:, None]
    u[1, :, 3:], u[2, :, 0] = noise * random.normal(size=(number, length - 3)), 1
    y = np.where(np.arange(length) == length - 1, 1.6 * label[:, None] - 0.8, np.nan)
    return nc.Record(u.reshape(3, -1), y.ravel())


def euler_step(x, u, p):
    x = x * (1 - u[2])
    drive = u[1] + p.written @ (u[0] == np.arange(1, 7))
    return x + (np.tanh(p.w * x) + drive - x) * np.exp(-p.log_T)


def latches(length, noise, start, adaptive, seed):
    random = np.random.default_rng(seed)
    parameters = {
        "w": nc.Parameter(random.uniform(1.5, 2.5), scale=1),
        "written": nc.Parameter(random.uniform(-0.1, 0.1, 6), scale=1),
        "log_T": nc.Parameter(np.log(start), lower=0, trainable=adaptive, scale=1),
    }
    unit = nc.Discrete(euler_step, euler_step, states=1, inputs=3, parameters=parameters)
    window = 32 * length
    optimizer = nc.Adam(0.05, clip=0.5 / length, window=window)
    record, test = (sequences(number, length, noise, random) for number in (300 * 32, 1000))
    model = nc.train(unit, record, nc.TruncatedBPTT(window, window), optimizer, iterations=1).model
    return np.sum(model(test.u) * test.y > 0) >= 950


figure, axes = plt.subplots(1, 3, figsize=(9.5, 3.2), sharey=True, layout="constrained")
maps = {}
for axis, (name, kind) in zip(axes, KINDS.items(), strict=True):
    cells = [
        [[latches(n, noise, *kind, seed) for seed in range(RUNS)] for n in LENGTHS]
        for noise in NOISES
    ]
    maps[name] = np.mean(cells, axis=2)
    print(
        f"{name}: share of successes, by noise {NOISES} (rows) and length {LENGTHS}\n{maps[name].round(2)}"
    )
    image = axis.imshow(maps[name], vmin=0, vmax=1, origin="lower", cmap="Blues")
    axis.set(title=name, xlabel="length", xticks=range(4), xticklabels=LENGTHS)
axes[0].set(ylabel="noise", yticks=range(4), yticklabels=NOISES)
figure.colorbar(image, ax=axes, label="share of runs that latch")
plt.show()

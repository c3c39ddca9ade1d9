"""A neural controller learns through a frozen identifier, and output feedback makes it robust."""

import matplotlib.pyplot as plt
import numpy as np

import nncontrol as nc

# The plant as a map from (y(k), y(k-1), u(k)) to y(k+1).
plant = nc.Static(lambda v: v[0] * v[1] * (v[0] + 2.5) / (1 + v[0] ** 2 + v[1] ** 2) + v[2], 3)


def loop(step, controller, reads):
    """`step` under the controller, with an offset added to its input. The output is y(k+1)."""
    blocks = [
        controller.named("controller", inputs=reads, outputs="command"),
        nc.Sum(["command", "offset"], "u"),
        step.named("plant", inputs=["y", "y1", "u"], outputs="next"),
        nc.TapLine(2, first=1).named(inputs="next", outputs=["y", "y1"]),
        nc.TapLine(2, first=1).named(inputs="r", outputs=["r1", "r2"]),
    ]
    return nc.connect(blocks, inputs=["r", "offset"], outputs="next")


u = np.random.default_rng(0).uniform(-2, 2, 3000)
y = np.append([0, 0], loop(plant, nc.Gain(1), ["r"])([u, 0 * u]))
patterns = nc.Record([y[1:-1], y[:-2], u], y[2:])
identifier = nc.train(nc.MLP(3, 1, [20]), patterns[:2000], iterations=100).model
one_step = np.sqrt(np.mean((identifier(patterns.u) - patterns.y)[:, 2000:] ** 2))
print(f"identifier: held-out one-step RMS {one_step:.4f}")

r = np.sin(2 * np.pi * np.arange(500) / 25)
task = nc.Record([r, 0 * r], r)[:100]
figure, axes = plt.subplots(2, sharex=True, figsize=(9, 5), layout="constrained")
steps = {"plant": nc.Surrogate(plant, identifier), "identifier": identifier.frozen()}
scores = {}
print("controller reads  forward pass  nominal  offset 0.05")
for reads in (["r", "y", "y1"], ["r", "r1", "r2"]):
    for forward, step in steps.items():
        untrained = loop(step, nc.MLP(3, 1, [10], output_gain=0.1), reads)
        controller = nc.train(untrained, task, iterations=100).model.blocks["controller"]
        runs = [loop(plant, controller, reads)([r, offset + 0 * r])[0] for offset in (0, 0.05)]
        nominal, upset = (np.sqrt(np.mean((run - r)[100:] ** 2)) for run in runs)
        scores[reads[1], forward] = nominal, upset
        print(f"{', '.join(reads):18}{forward:14}{nominal:<9.4f}{upset:.4f}")
        if forward == "plant":
            for axis, run in zip(axes, runs, strict=True):
                axis.plot(run[:150], label="with feedback" if "y" in reads else "feedforward only")

for axis, title in zip(axes, ("nominal", "with 0.05 added to the input"), strict=True):
    axis.plot(r[:150], "k--", linewidth=1, label="reference")
    axis.set(title=title, ylabel="y")
figure.legend(handles=axes[1].lines, loc="outside upper right", ncols=3, frameon=False)
axes[1].set_xlabel("sample")
plt.show()

"""In each of Narendra's four configurations, training recovers the hidden nonlinearities.

With two networks the data fix each only up to a scale and a shift that the other undoes. So the
first is aligned with the truth before the two are drawn.
"""

import control as ct
import matplotlib.pyplot as plt
import numpy as np

import nncontrol as nc

known = ct.tf([0.2, 0.05], [1, -0.7, 0.2], 1)
actuator = nc.Static(lambda u: np.tanh(2 * u) + 0.2 * u**2)
sensor = nc.Static(lambda v: v / np.sqrt(1 + v**2) + 0.2 * np.sin(2 * v))
u = nc.random_steps(1500, (-1.5, 1.5), hold=(1, 8))

_, axes = plt.subplots(2, 3, figsize=(10, 5.6), layout="constrained")
panels, errors = iter(axes.flat), []


def compare(title, x, truth, learnt):
    axis = next(panels)
    axis.plot(x, truth, "0.7", linewidth=5, label="truth")
    axis.plot(x, learnt, label="learnt")
    axis.set(title=title, xlabel="input", ylabel="output")
    errors.append(abs(learnt - truth).max())
    print(f"{title}: largest error {errors[-1]:.1e}")


for number in (1, 2, 3, 4):
    wire, two = getattr(nc, f"configuration{number}"), number % 2 == 0
    first = sensor if number == 3 else actuator
    plant = wire(first, known, *[sensor] * two)
    record = nc.Record(u, plant(u))
    # A network that starts with the wrong sign cannot always turn round, so try several.
    starts = ([nc.MLP(1, 1, [10], seed=seed + i) for i in (0, 1)] for seed in range(0, 16, 2))
    fits = (nc.train(wire(a, known, *[b] * two), record, iterations=30) for a, b in starts)
    best = min(fits, key=lambda fit: fit.loss).model
    model = nc.train(best, record, iterations=300, fit_initial_states=True).model

    v = np.linspace(-1.5, 1.5, 100)
    learnt = model.blocks["net"](v)
    scale, shift = np.polyfit(first(v), learnt, 1) if two else (1, 0)
    compare(f"configuration {number}: net", v, first(v), (learnt - shift) / scale)
    if two:
        # In configuration 2 the shift passes through the known filter first.
        z = np.linspace(-0.35, 0.7, 100) if number == 2 else np.linspace(-1, 1.7, 100)
        offset = shift * known.dcgain() if number == 2 else shift
        learnt = model.blocks["output_net"](scale * z + offset)
        compare(f"configuration {number}: output_net", z, sensor(z), learnt)
axes[0, 0].legend()
plt.show()

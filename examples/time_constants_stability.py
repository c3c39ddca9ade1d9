"""Time constants cannot move an equilibrium, but their ratios move basins and change stability."""

import matplotlib.pyplot as plt
import numpy as np

import nncontrol as nc


def network(weights, bias, time_constants):
    net = nc.TimeConstantNet(0, None, len(weights), time_constants=time_constants)
    return net.with_weights({"W": weights, "b": bias})


_, axes = plt.subplots(1, 4, figsize=(11.5, 3.1), layout="constrained")
line = np.linspace(-1.5, 1.5, 12)
cube = np.stack(np.meshgrid(line, line, line), axis=-1).reshape(-1, 3)
plane = np.stack(np.meshgrid(*[np.linspace(-1.5, 1.5, 35)] * 2, 0), axis=-1).reshape(-1, 3)
sizes = {}
for axis, constants in zip(axes, [(1, 1, 1), (0.25, 1, 1), (1, 0.25, 1)], strict=False):
    net = network([[2, 0.5, 0], [0.5, 2, 0.3], [0, 0.3, 0.5]], [0.2, -0.1, 0], constants)
    sizes[constants] = nc.basins(net, cube, 60, dt=0.025).sizes
    print(f"T = {constants}: basins of {sizes[constants]} starts")
    nc.basins(net, plane, 60, dt=0.025).plot(axis)
    axis.set_title(f"T = {constants}")
print(nc.equilibria(net))

exponents = {}
for constants in ((1, 1), (1, 3)):
    net = network([[2, -2], [2, -1]], 0, constants)
    exponents[constants] = nc.lyapunov(net, 300, x0=[0.1, 0], dt=0.01)
    print(f"T = {constants}: {exponents[constants]}")

# A net trained to hold the sign of the last pulse turns out to have an attractor for each sign.
u = np.random.default_rng(0).choice([-1, 0, 1], 1500, p=[0.02, 0.96, 0.02])
u[0] = 1
held = u[np.maximum.accumulate(np.where(u != 0, np.arange(1500), 0))]
just_pulsed = np.convolve(abs(u), [1, 1])[:-1] > 0
record = nc.Record(np.repeat(3 * u, 2), np.repeat(np.where(just_pulsed, np.nan, held), 2), dt=0.5)
nets = (nc.TimeConstantNet(1, 1, 2, time_constants=2, shortest=0.5, seed=seed) for seed in range(4))
trained = min((nc.train(net, record) for net in nets), key=lambda fit: fit.loss).model
rests = nc.equilibria(trained, box=(-3, 3))
print(f"trained flip-flop, T = {trained.time_constants.round(2)}\n{rests}")
nc.basins(trained, 2 * plane[:, :2], 3000, dt=0.25).plot(axes[3])
axes[3].set_title("a trained flip-flop")
plt.show()

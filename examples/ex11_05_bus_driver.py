"""A bell up to 10 samples before a stop must be remembered. Depth can come from mu or from taps."""

import matplotlib.pyplot as plt
from sequence_tasks import SEEDS

import nncontrol as nc
import plants

TOO_SHALLOW = [(10, 1, 1), (5, 1, 6)]
DEEP_ENOUGH = [(11, 1, 1), (10, 0.5, 1), (6, 0.5, 1), (5, 1, 7), (2, 1, 10)]

errors, runs = {}, {}
for taps, mu, hidden_taps in TOO_SHALLOW + DEEP_ENOUGH:
    memory, on_units = nc.Gamma(taps - 1, mu, trainable=False), nc.TapLine(hidden_taps)
    counts = []
    for seed in SEEDS:
        net = nc.TLFN(
            2, 1, memory, 4, hidden_memory=on_units, output_activation="logistic", seed=seed
        )
        record, adam = plants.bus_route(seed), nc.Adam(0.05)
        fit = nc.train(net, record, optimizer=adam, iterations=2000, loss="cross_entropy")
        route = plants.bus_route(seed + 100)
        runs[taps, mu] = fit.model(route.u)[0]
        counts.append(int(((runs[taps, mu] > 0.5) != route.y[0]).sum()))
    errors[taps, mu, hidden_taps] = counts
    print(f"{taps} input taps at mu {mu}, {hidden_taps} hidden taps: errors {counts}")

figure, axes = plt.subplots(2, sharex=True, figsize=(9, 4), layout="constrained")
for axis, mu in zip(axes, (1, 0.5), strict=True):
    axis.plot(route.y[0].nonzero()[0], [1] * 10, "ko", fillstyle="none", label="stop asked for")
    axis.plot(runs[10, mu], label="network")
    axis.set(title=f"10 taps, mu = {mu}", ylabel="halt")
axis.set_xlabel("sample")
figure.legend(handles=axis.lines, loc="outside upper right", ncols=2, frameon=False)
plt.show()

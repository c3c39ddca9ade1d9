"""A network inside a known feedback loop recovers the hidden nonlinearity from u and y alone."""

import matplotlib.pyplot as plt
import numpy as np

import nncontrol as nc
import plants

u = 2 * np.sin(np.pi * np.arange(200) / 25)
record = nc.Record(u, plants.feedback_system().diagram(u))
v = np.linspace(-1.6, 1.6, 200)
truth = v / (1 + 4 * v**2)

models = []
for seed in range(5):
    loop = nc.configuration3(nc.MLP(1, 1, hidden=[10], seed=seed), plants.known_filter())
    models.append(nc.train(loop, record, engine=nc.DynamicBackprop()).model)

rms = np.median([np.sqrt(np.mean((model(u) - record.y) ** 2)) for model in models])
miss = np.median([abs(model.blocks["net"](v) - truth).max() for model in models])
print(f"median of five starts: RMS error {rms:.1e}, largest error in g {miss:.1e}")

_, (left, right) = plt.subplots(1, 2, figsize=(9, 3.5), layout="constrained")
left.plot(record.y[0], "0.7", linewidth=4, label="plant")
left.plot(models[0](u), label="model")
left.set(xlabel="sample", ylabel="y", ylim=(-0.28, 0.36))
left.legend(ncols=2, loc="upper right")
right.plot(v, truth, "0.7", linewidth=4, label="true g")
right.plot(v, models[0].blocks["net"](v), label="network")
right.set(xlabel="v", ylabel="g(v)")
right.legend()
plt.show()

"""Relaxation minimises a quadratic cost, but only locally: an A/D converter, and a maximum cut."""

import matplotlib.pyplot as plt
import numpy as np

import nncontrol as nc


def convert(level, places, gain=None):
    """The code that bits of these values settle on, from all zeros, in units of +1 and -1."""
    w = np.diag(places**2) - np.outer(places, places)
    weights, bias = w / 4, (places * level - places**2 / 2) / 2 + w.sum(axis=1) / 4
    if gain is None:
        return int((nc.Hopfield(weights, bias).recall(-np.ones(len(places))).state > 0) @ places)
    net = nc.ContinuousHopfield(2 * weights, 2 * bias, gain=gain).discretize(0.001, 1, "euler")
    return int((net.simulate(nc.Record(None, np.zeros(20_000), 0.001)).y[:, -1] > 0) @ places)


two, four = np.array([2, 1]), np.array([8, 4, 2, 1])
codes = {
    "2 bits, top first": [convert(a, two) for a in range(4)],
    "2 bits, low first": [convert(a, two[::-1]) for a in range(4)],
    "2 bits, graded": [convert(a, two, 50) for a in range(4)],
    "4 bits, top first": [convert(a, four) for a in range(16)],
    "4 bits, gain 50": [convert(a, four, 50) for a in range(16)],
    "4 bits, gain 2": [convert(a, four, 2) for a in range(16)],
    "4 bits, restarts": [
        int(nc.minimize_quadratic(np.outer(four, four), -a * four, values=(0, 1)).x @ four)
        for a in range(16)
    ],
}
for name, found in codes.items():
    print(f"{name:19}{found}")

ring, star = (np.roll(np.eye(5), step, axis=0) for step in (1, 2))
petersen = np.block([[ring + ring.T, np.eye(5)], [np.eye(5), star + star.T]])
best = nc.minimize_quadratic(petersen)
cut = (15 - best.cost) / 2
print(f"the Petersen graph: a cut of {cut:g} edges")

_, (left, right) = plt.subplots(1, 2, figsize=(9, 4), layout="constrained")
for name, marker in (("4 bits, top first", "s"), ("4 bits, gain 2", ".")):
    left.plot(codes[name], marker, label=name)
left.set(
    title="sign units get trapped, and gentle ones do not", xlabel="analogue value", ylabel="code"
)
left.legend()
places = np.outer([2, 1], 1j * np.exp(2j * np.pi * np.arange(5) / 5)).ravel()
for edge in np.argwhere(np.triu(petersen)):
    colour = "k" if best.x[edge].prod() < 0 else "0.8"
    right.plot(places[edge].real, places[edge].imag, colour, zorder=0)
right.scatter(places.real, places.imag, c=np.where(best.x > 0, "C0", "C1"), s=150)
right.set(title="cut edges in black", aspect="equal", xticks=[], yticks=[])
plt.show()

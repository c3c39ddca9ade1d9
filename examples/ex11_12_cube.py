"""Three units that store one pattern: every corner of the cube leads to it or to its reverse."""

from itertools import combinations, product

import matplotlib.pyplot as plt
import numpy as np

import nncontrol as nc

net = nc.store([1, -1, 1], "outer_product", keep_diagonal=True)
corners = np.array(list(product([-1, 1], repeat=3)))
ends, energies = net.recall(corners, synchronous=True).state, net.energy(corners)
for corner, end, energy in zip(corners, ends, energies, strict=True):
    print(f"{corner}, energy {energy:.3f} -> {end}")

# On the plane y1 - y2 + y3 = 0 every field is zero, and graded units decay to the origin.
continuous = nc.ContinuousHopfield(net.weights["W"])
graded = continuous.simulate(nc.Record(None, np.zeros(201), 0.1), x0=[0.5, 0.5, 0])
print(f"from that plane, graded units end {abs(graded.states[:, -1]).max():.0e} from the origin")

axes = plt.figure(figsize=(5, 4.4), layout="constrained").add_subplot(projection="3d")
for a, b in combinations(corners, 2):
    if (a != b).sum() == 1:
        axes.plot(*np.transpose([a, b]), "0.8")
axes.quiver(*corners.T, *(0.7 * (ends - corners)).T, arrow_length_ratio=0.15, color="k")
colours, sizes = np.where(ends[:, 0] > 0, "C0", "C1"), 20 - 100 * energies
axes.scatter(*corners.T, c=colours, s=sizes, depthshade=False)
for corner in corners:
    label = "".join(np.where(corner > 0, "+", "\N{MINUS SIGN}"))
    axes.text(*corner * [1, 1, 1.25], label, ha="center", va="center", zorder=10)
axes.set(zlim=(-1.1, 1.1), title="each corner flows to the large one of its colour")
axes.set_axis_off()
axes.view_init(18, -28)
plt.show()

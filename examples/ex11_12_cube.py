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
graded = nc.ContinuousHopfield(net.weights["W"]).simulate(
    nc.Record(None, np.zeros(201), 0.1), x0=[0.5, 0.5, 0]
)
print(f"from that plane, graded units end {abs(graded.states[:, -1]).max():.0e} from the origin")

axes = plt.figure().add_subplot(projection="3d")
for a, b in combinations(corners, 2):
    if (a != b).sum() == 1:
        axes.plot(*np.transpose([a, b]), "0.8")
axes.quiver(*corners.T, *(0.7 * (ends - corners)).T, arrow_length_ratio=0.15, color="k")
axes.scatter(
    *corners.T, c=np.where(ends[:, 0] > 0, "C0", "C1"), s=-100 * energies + 20, depthshade=False
)
axes.set(xticks=[-1, 1], yticks=[-1, 1], zticks=[-1, 1])
axes.view_init(18, -28)
plt.show()

"""The gradient methods side by side, for an Elman net on the measured cascaded tanks record.

python examples/engines_on_the_tanks.py dataBenchmark.csv
"""

import sys

import matplotlib.pyplot as plt

import nncontrol as nc

if len(sys.argv) != 2:
    sys.exit(__doc__)
raw = nc.read(sys.argv[1], inputs=["uEst"], outputs=["yEst"], dt=4.0)
record = nc.Record(*((x - x.mean()) / x.std() for x in (raw.u, raw.y)))
comparison = nc.compare(nc.Elman(1, 1, hidden=6, mu=0.3), record, iterations=500)
print(comparison)
comparison.plot()
plt.show()

"""The main job on measured data: the cascaded tanks benchmark, from its CSV file to a controller.

    python examples/tanks_from_csv.py dataBenchmark.csv

The record is by Schoukens, Mattsson, Wigren and Noel (doi:10.4121/12960104).
"""

import sys

import control as ct
import matplotlib.pyplot as plt
import numpy as np

import nncontrol as nc

if len(sys.argv) != 2:
    sys.exit(__doc__)
record = nc.read(sys.argv[1], inputs={"pump": "uEst"}, outputs={"level": "yEst"}, dt=4.0)
test = nc.read(sys.argv[1], inputs={"pump": "uVal"}, outputs={"level": "yVal"}, dt=4.0)

result = nc.identify(record)
report = nc.validate(result.model, test)
print(result, report, sep="\n\n")

target = ct.tf(0.05, [1, -0.95], record.dt)
controller = nc.design_controller(result.model, reference_model=target, limits=(0, 10))
levels = np.array([5, 4, 6, 7, 4])
run = nc.closed_loop(result.model, controller, np.repeat(levels, 250))
offsets = abs(run.outputs[0, 249::250] - levels)
print(f"\n{controller}\n\n{run}\nlargest final offset: {offsets.max():.1e} V")

report.plot()
run.plot()
plt.show()

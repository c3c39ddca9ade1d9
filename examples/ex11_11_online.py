"""Controller and identifier both learn at every sample, and recover when the actuator is reversed."""

import sys

import matplotlib.pyplot as plt
import numpy as np

import nncontrol as nc
import plants

true = plants.second_order().diagram
plant = nc.series(nc.Static(lambda v: v[0] * v[1], ["u", "sign"]), true)
k = np.arange(20_000)
r = np.sin(2 * np.pi * k / 25)
ONE_STEP, KALMAN = nc.TruncatedBPTT(2, 1), nc.ExtendedKalman(covariance=0.1, drift=1e-4)
CASES = {
    "gradient descent, one-step rule": (nc.GradientDescent(0.01), ONE_STEP, 1 + 0 * k),
    "gradient descent, full sensitivities": (nc.GradientDescent(0.01), nc.RTRL(), 1 + 0 * k),
    "Kalman, reversed half way": (KALMAN, ONE_STEP, np.where(k < 10_000, 1, -1)),
}

errors = {case: [] for case in CASES}
for seed in range(int(sys.argv[1]) if sys.argv[1:] else 3):
    u = np.random.default_rng(seed).uniform(-2, 2, 1000)
    model = nc.NARX(2, 1, 20).build(seed=seed)
    model = nc.train(model, nc.Record(u, true(u)), teacher_forcing=1, iterations=30).model
    net = nc.MLP({"r": 1, "Y": 2}, "v", 10, output_gain=0.1, seed=seed)
    taps = nc.TapLine(2).named(inputs="y", outputs="Y")
    law = nc.connect([taps, net], inputs=["r", "y"], outputs="v")
    for case, (optimizer, engine, sign) in CASES.items():
        controller = nc.indirect_controller(law, model, nc.Delay(), optimizer, engine=engine)
        run = nc.indirect_loop(plant, controller).simulate(nc.Record([r, sign]))
        errors[case].append(np.sqrt(np.mean(run.learning["controller"].errors[:, -500:] ** 2)))

for case, last in errors.items():
    print(f"{case}: last RMS error {np.median(last):.4f} (worst {max(last):.4f})")
run.learning.plot()
plt.show()

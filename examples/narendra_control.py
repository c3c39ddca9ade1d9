"""Narendra and Parthasarathy's control examples 7 to 11. Both networks learn at every sample."""

import sys

import matplotlib.pyplot as plt
import numpy as np

import nncontrol as nc
import plants

# The past outputs and the past inputs in each plant's equation.
LAGS = {7: (2, 1), 8: (3, 2), 9: (3, 2), 10: (1, 1), 11: (1, 1)}
SAMPLES, SCORED = 20_000, 500
KALMAN = nc.ExtendedKalman(covariance=0.1, drift=1e-4)


def adapt(example, seed, samples=SAMPLES, **options):
    """A run that starts from a pretrained identifier and an untrained controller."""
    plant, (ny, nu) = plants.narendra(example), LAGS[example]
    m = plant.diagram.noutputs
    u = np.random.default_rng(seed).uniform(*plant.limits, (m, 1000))
    model = nc.NARX(ny, nu, 20).build(m, m, seed=seed)
    model = nc.train(model, nc.Record(u, plant.diagram(u)), teacher_forcing=1, iterations=30).model

    net = nc.MLP({"r": m, "Y": ny * m, "U": nu - 1}, {"v": m}, 20, output_gain=0.1, seed=seed)
    blocks, inputs = [nc.TapLine(ny, m).named(inputs="y", outputs="Y"), net], ["r", "y"]
    if nu > 1:
        blocks, inputs = [*blocks, nc.Delay().named(inputs="u", outputs="U")], [*inputs, "u"]
    law = nc.connect(blocks, inputs=inputs, outputs="v")

    # Example 9 has a zero at -1.1, so a law that inverts it gives an input that alternates and grows.
    options.setdefault("move_weight", 0.1 if example == 9 else 0)
    reference_model, r = plants.narendra_reference(example, samples)
    controller = nc.indirect_controller(law, model, reference_model, KALMAN, **options)
    return nc.indirect_loop(plant.diagram, controller).simulate(nc.Record(r))


def score(run):
    """The last RMS error in percent of the reference model's RMS, and the largest input of all."""
    y, ym, u = np.split(run.y, 3)
    return 100 * np.linalg.norm((y - ym)[:, -SCORED:]) / np.linalg.norm(ym[:, -SCORED:]), abs(
        u
    ).max()


if __name__ == "__main__":
    seeds = range(int(sys.argv[1]) if sys.argv[1:] else 3)
    figure, axes = plt.subplots(5, 3, figsize=(9, 7), sharex="col", layout="constrained")
    scores = {}
    for example, (early, late, inputs) in zip(LAGS, axes, strict=True):
        runs = [adapt(example, seed) for seed in seeds]
        errors, sizes = scores[example] = np.array([score(run) for run in runs]).T
        print(
            f"example {example}: median error {np.median(errors):.2f}%, largest |u| {max(sizes):.2f}"
        )
        (y, ym, u), k = np.split(runs[0].y, 3), runs[0].t
        for axis, shown in (early, slice(100)), (late, slice(-50, None)):
            axis.plot(k[shown], ym[:, shown].T, "0.7", linewidth=4, label="reference model")
            axis.plot(k[shown], y[:, shown].T, "C0", linewidth=1, label="plant")
        inputs.step(k[-50:], u[:, -50:].T, "C1", where="post", linewidth=1)
        early.set_ylabel(f"example {example}")
    for axis, title in zip(
        axes[0], ("y at the start", "y at the end", "u at the end"), strict=True
    ):
        axis.set_title(title)
    figure.supxlabel("sample", fontsize="medium")
    figure.legend(handles=late.lines, loc="outside upper right", ncols=2, frameon=False)
    plt.show()

"""The protocol of examples 11.1 to 11.4, and the number of seeds, which is a script's argument."""

import sys

import matplotlib.pyplot as plt
import numpy as np

import nncontrol as nc
import plants

SEEDS = range(int(sys.argv[1]) if len(sys.argv) > 1 else 1)
EXACT, STATIC = nc.TruncatedBPTT(15, 15), nc.StaticBackprop()


def trained(net, record, engine, rate):
    """20,000 updates on consecutive windows of 15 samples, of which the best pass is kept."""
    adam, best_pass = nc.Adam(rate, window=15), {"validation": record, "patience": 100}
    return nc.train(net, record, engine, adam, iterations=100, **best_pass).model


def on_levels(net, engine, seed):
    """The trained net, its test MSE, and the MSE where the level changes over that elsewhere."""
    model = trained(net, plants.levels(seed=seed), engine, 0.01)
    test = plants.levels(seed=seed + 100)
    squares, changes = (model(test.u) - test.y) ** 2 / 25, test.u != test.y
    return model, squares.mean(), squares[changes].mean() / squares[~changes].mean()


def on_sines(net, engine, seed):
    """The trained net, and how often its sign is right from 10 samples after each switch."""
    model = trained(net, plants.two_sines(seed=seed), engine, 0.003)
    test = plants.two_sines(seed=seed + 100)
    settled = np.convolve(np.diff(test.y[0], prepend=0) != 0, np.ones(10))[: len(test)] == 0
    return model, np.mean((model(test.u) * test.y)[0, settled] > 0)


def on_both_tasks(kind):
    """Static training with mu fixed at 0.5. Prints, draws, and returns each seed's three figures."""
    rows = []
    for seed in SEEDS:
        net = kind(1, 1, mu=0.5, train_mu=False, seed=seed)
        predictor, mse, ratio = on_levels(net, STATIC, seed)
        classifier, accuracy = on_sines(net, STATIC, seed)
        rows.append((mse, ratio, accuracy))
        print(
            f"levels: MSE {mse:.4f}, {ratio:.0f} times larger at changes; sines: {accuracy:.0%} right"
        )
    draw(("levels", predictor, plants.levels), ("two sines", classifier, plants.two_sines))
    return rows


def draw(*panels):
    """Each panel is a title, a model and a task."""
    size = (9, 0.6 + 2.2 * len(panels))
    figure, axes = plt.subplots(len(panels), squeeze=False, figsize=size, layout="constrained")
    for axis, (title, model, task) in zip(axes.flat, panels, strict=True):
        test = task(250, seed=100)
        axis.plot(test.y[0], "0.7", linewidth=3, label="target")
        axis.plot(model(test.u[0]), label="network")
        axis.set_title(title)
    axis.set_xlabel("sample")
    figure.legend(handles=axis.lines, loc="outside upper right", ncols=2, frameon=False)
    plt.show()

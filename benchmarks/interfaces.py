"""Every call that users make, on a small and a large job, beside a peer or a plain baseline.

    python benchmarks/interfaces.py [small] [large]

Small is one input and one output over 700 samples, and large is two by two over 20,000. No
default was tuned on either plant. Calls that take seconds are timed once, with their compilation,
and the others at their best. `identification.py --peer` and `loops.py` have the remaining peers.
"""

import io
import pickle
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import control as ct
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import timing

import nncontrol as nc

JOBS = {"small": (1, 700), "large": (2, 20_000)}


def valves(channels: int) -> ct.NonlinearIOSystem:
    """Sticky valves into lags that leak into their neighbours."""

    def update(t, x, u, params):
        flow, level = x[:channels], x[channels:]
        leak = 0.04 * (np.roll(level, 1) - level) - 0.03 * level**3
        return np.concatenate([0.6 * flow + 0.4 * np.tanh(u), 0.9 * level + 0.2 * flow + leak])

    sizes = {"states": 2 * channels, "inputs": channels, "outputs": channels}
    return ct.nlsys(update, lambda t, x, u, params: x[channels:], dt=1, **sizes)


def experiment(plant: ct.NonlinearIOSystem, samples: int, seed: int = 0) -> nc.Record:
    channels = range(plant.ninputs)
    u = [nc.random_steps(samples, (-1.5, 1.5), hold=(3, 40), seed=[seed, i]) for i in channels]
    y = nc.as_diagram(plant)(np.array(u))
    y += 0.02 * np.random.default_rng(seed).normal(size=y.shape)
    return nc.Record(u, y, inputs=[f"u{i}" for i in channels], outputs=[f"y{i}" for i in channels])


def show(call: str, seconds: float, baseline: str = "", theirs: float | None = None) -> None:
    beside = "" if theirs is None else f"{1e3 * theirs:11.4g} ms {theirs / seconds:9.3g}x  "
    print(f"{call:28}{1e3 * seconds:11.4g} ms {beside}{baseline}", flush=True)


def beside(call: str, ours, baseline: str, theirs) -> None:
    our_time, their_time = timing.fastest([ours, theirs])
    show(call, our_time, baseline, their_time)


def shell(*words: object, folder: Path | None = None):
    return partial(subprocess.run, [*map(str, words)], cwd=folder, check=True, capture_output=True)


def python(*words: object, folder: Path | None = None):
    return shell(sys.executable, *words, folder=folder)


def command(*words: object, folder: Path | None = None):
    return python("-c", "from nncontrol.cli.main import main; exit(main())", *words, folder=folder)


def drawn(make):
    def draw():
        (figure := make()).savefig(io.BytesIO(), format="png")
        plt.close(figure)

    return draw


def bare_plot(rows: np.ndarray):
    figure, axes = plt.subplots(len(rows), squeeze=False, figsize=(8.5, 0.8 + 2.2 * len(rows)))
    for axis, row in zip(axes.flat, rows, strict=True):
        axis.plot(row, linewidth=1)
    return figure


def starting_up() -> None:
    importing = python("-c", "import control")
    beside("import", python("-c", "import nncontrol"), "import control", importing)
    beside("nncontrol --help", command("--help"), "import numpy", python("-c", "import numpy"))
    ours = "import nncontrol as nc; nc.gradient(nc.Elman(1, 1, 8), nc.Record([1, 2], [2, 3]))"
    theirs = (
        "import jax; step = lambda w, x, _: (jax.numpy.tanh(w @ x),) * 2; w = jax.numpy.eye(8); "
        "loss = lambda w: jax.lax.scan(lambda *a: step(w, *a), w[0], length=2)[1].sum(); "
        "jax.jit(jax.grad(loss))(w)"
    )
    beside("import and first gradient", python("-c", ours), "JAX", python("-c", theirs))


def modelling(plant, record: nc.Record, folder: Path) -> nc.Model:
    log = folder / "log.csv"
    columns = dict(zip(record.inputs + record.outputs, [*record.u, *record.y], strict=True))
    pd.DataFrame({"t": record.time} | columns).to_csv(log, index=False, float_format="%.6g")
    read = partial(nc.read, log, list(record.inputs), list(record.outputs), time="t")
    beside("read", read, "pandas.read_csv", partial(pd.read_csv, log))

    result, test = nc.identify(record), experiment(plant, len(record), seed=1)
    model = result.model
    show("identify", result.seconds, f"(test error {nc.validate(model, test).rmse.mean():.4f})")
    true_run = partial(ct.input_output_response, plant, test.time, test.u)
    beside("simulate", partial(model.simulate, test, 50), "python-control, the plant", true_run)
    beside("validate", partial(nc.validate, model, test), "the same", true_run)
    return model


def training(record: nc.Record) -> None:
    net = nc.Elman(len(record.u), len(record.y), 6)
    sweep, head = partial(nc.jacobian, net, record), record[:2000]
    for name, optimizer in (("Kalman", nc.ExtendedKalman()), ("Adam", nc.Adam(window=1))):
        one_pass = partial(nc.train, net, record, optimizer=optimizer, iterations=1)
        beside(f"train, a pass of {name}", one_pass, "our Jacobian of the record", sweep)
    show("compare", timing.once(partial(nc.compare, net, head)))


def controlling(plant, model: nc.Model, samples: int):
    channels, made = plant.ninputs, []
    target = ct.tf(0.15, [1, -0.85], 1)
    show("design_controller", timing.once(lambda: made.append(nc.design_controller(model, target))))
    (controller,), r = made, np.tile(nc.random_steps(samples, hold=60), (channels, 1)) / 2
    eye, point = np.eye(channels), r[:, 0].copy()
    loop = ct.feedback(plant * ct.ss(eye, eye, 0.05 * eye, 0.5 * eye, 1), eye)
    with_pi = partial(ct.input_output_response, loop, np.arange(samples), r)

    def numpy_pi():
        return np.clip(0.5 * (point - point) + 0.05 * point, -1, 1)

    beside("step", partial(controller.copy().step, point, point), "a PI in NumPy", numpy_pi)
    one_run = partial(nc.closed_loop, plant, controller, r)
    beside("closed_loop", one_run, "python-control, a PI", with_pi)
    many = partial(nc.study, plant, controller, r, scenarios=nc.Scenario(noise=0.02), seeds=50)
    show("study of 50", timing.fastest([many])[0], "50 of the same", 50 * timing.once(with_pi))
    return controller, one_run()


def deploying(controller: nc.Controller, folder: Path) -> None:
    path, pickled = folder / "controller.nnc", pickle.dumps(controller)
    beside("save", partial(nc.save, controller, path), "pickle", partial(pickle.dumps, controller))
    beside("load", partial(nc.load, path), "pickle", partial(pickle.loads, pickled))
    compiling = shell("cc", "-O1", "-c", "controller.c", folder=folder)
    beside("export_c", partial(nc.export_c, controller, folder), "cc -O1 on it", compiling)


def plotting(model: nc.Model, record: nc.Record, run) -> None:
    bare = drawn(partial(bare_plot, np.vstack([record.y, record.u])))
    shown = {"record": record, "validation": nc.validate(model, record), "closed loop": run}
    for name, thing in shown.items():
        beside(f"plot, {name}", drawn(thing.plot), "the record's bare lines", bare)


def from_the_shell(record: nc.Record, folder: Path) -> None:
    channels = "--inputs", *record.inputs, "--outputs", *record.outputs
    for words in (
        ("identify", "log.csv", "--time", "t", "--effort", "0.1", *channels),
        ("validate", "model.nnc", "log.csv", "--time", "t"),
        ("design", "model.nnc", "--settling-time", "25"),
        ("export", "controller.nnc"),
    ):
        show(f"nncontrol {words[0]}", timing.once(command(*words, "--force", folder=folder)))


def main() -> None:
    plt.switch_backend("Agg")
    print(f"{'call':28}{'ours':>14}{'baseline':>15}{'faster':>11}")
    starting_up()
    for job in sys.argv[1:] or JOBS:
        print(f"\n{job}")
        plant = valves(JOBS[job][0])
        record = experiment(plant, JOBS[job][1])
        with tempfile.TemporaryDirectory() as name:
            model = modelling(plant, record, folder := Path(name))
            training(record)
            controller, run = controlling(plant, model, len(record))
            deploying(controller, folder)
            plotting(model, record, run)
            from_the_shell(record, folder)


if __name__ == "__main__":
    main()

"""Time and peak memory at a usual size and at ten times that, each in a process of its own.

    python benchmarks/growth.py [case ...]

Times are of the processor, over all cores, and include compilation.
The memory is the whole process's, of which imports take about 200 MB.
"""

import gc
import resource
import subprocess
import sys
from functools import partial
from time import process_time

import control as ct
import numpy as np
from interfaces import experiment, valves

import nncontrol as nc

TARGET = ct.tf(0.15, [1, -0.85], 1)


def noise(samples: int, channels: int = 1) -> nc.Record:
    return nc.Record(*np.random.default_rng(0).normal(size=(2, channels, samples)))


def chain(states: int) -> nc.Diagram:
    """Heat along a rod."""

    def update(x, u, p):
        return x + p.rate * (np.append(np.tanh(u), x[:-1]) - x)

    return nc.Discrete(update, lambda x, u: x.mean(), states=states, parameters={"rate": 0.6})


def identified(record: nc.Record):
    return lambda: nc.validate(nc.identify(record).model, record)


def built_and_dropped(diagrams: int):
    def run():
        for index in range(diagrams):
            # Each has another constant in its equation, and so its own machine code.
            nc.Discrete(lambda x, u, k=index: np.tanh(x + u) / (k + 1), states=1)([1.0, 2.0])
        gc.collect()

    return run


def blocks(count: int):
    parts = [nc.Context(0.5) if i % 2 else nc.MLP(1, 1, [2], seed=i) for i in range(count)]
    return lambda: nc.gradient(nc.series(*parts), noise(1000))


def delayed(samples: int):
    model = nc.identify(experiment(valves(1), 3000), nc.NeuralStateSpace(2, 4), delay=samples).model
    return partial(nc.design_controller, model, TARGET)


def looped(samples: int):
    controller = nc.design_controller(valves(1), TARGET, (-1.5, 1.5))
    return partial(nc.closed_loop, valves(1), controller, nc.random_steps(samples, hold=60))


CASES = {
    "identify and validate: samples": (50_000, lambda n: identified(experiment(valves(1), n))),
    "identify and validate: inputs and outputs": (
        1,
        lambda n: identified(experiment(valves(n), 3000)),
    ),
    "gradient: samples": (10**6, lambda n: partial(nc.gradient, nc.Elman(1, 1, 8), noise(n))),
    "gradient: channels": (10, lambda n: partial(nc.gradient, nc.Elman(n, n, 8), noise(10**5, n))),
    "gradient: states": (100, lambda n: partial(nc.gradient, chain(n), noise(10**5))),
    "gradient: hidden units": (
        1000,
        lambda n: partial(nc.gradient, nc.MLP(10, 10, [n]), noise(10**4, 10)),
    ),
    "gradient: blocks": (100, blocks),
    "simulate after a warm-up: states": (20, lambda n: partial(chain(n).simulate, noise(5000), 50)),
    "design_controller: inputs and outputs": (
        1,
        lambda n: partial(nc.design_controller, valves(n), TARGET, (-1.5, 1.5)),
    ),
    "design_controller: states": (
        4,
        lambda n: partial(nc.design_controller, chain(n), TARGET, (-1.5, 1.5)),
    ),
    "design_controller: dead time": (10, delayed),
    "closed_loop: samples": (10**5, looped),
    "built and dropped: diagrams": (1000, built_and_dropped),
}


def main() -> None:
    if sys.argv[1:2] == ["--one"]:
        job, began = CASES[sys.argv[2]][1](int(sys.argv[3])), process_time()
        job()
        seconds = process_time() - began
        print(
            f"{seconds:8.3g} s {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3:6.0f} MB"
        )
        return
    for name, (usual, _) in CASES.items():
        if any(word in name for word in sys.argv[1:] or [""]):
            for size in (usual, 10 * usual):
                words = [sys.executable, __file__, "--one", name, str(size)]
                done = subprocess.run(words, capture_output=True, text=True)
                outcome = done.stdout.rstrip() or done.stderr.strip().rpartition("\n")[2]
                print(f"{name:44}{size:>11,} {outcome}", flush=True)


if __name__ == "__main__":
    main()

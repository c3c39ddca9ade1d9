"""For each gradient engine, a problem on which it is the one to choose.

    python benchmarks/engines.py [case ...] [--figures folder]

The seconds are those of the CPU, on one core.
"""

import timing

timing.use_one_core()

import argparse
from pathlib import Path

import control as ct
import numpy as np

import nncontrol as nc

SEEDS = 5


def measured(plant, samples, seed, noise=0.02, hold=(1, 8)):
    u = nc.random_steps(samples, (-1.5, 1.5), hold=hold, seed=seed)
    return nc.Record(u, plant(u) + noise * np.random.default_rng(seed).normal(size=samples))


def resonance(pole):
    """A saturating actuator in front of an oscillation that fades by `pole` each sample."""
    poles = [1, -2 * pole * np.cos(0.3), pole**2]
    return nc.configuration1(nc.Static(np.tanh), ct.tf(sum(poles), poles, 1))


def bptt():
    """A recurrent net with many states, in batch."""
    plant = resonance(0.9)
    engines = [nc.BPTT(), nc.RTRL(), nc.TruncatedBPTT(20), nc.TruncatedBPTT(2, 1)]
    return nc.compare(
        lambda seed: nc.Elman(1, 1, 12, seed=seed),
        measured(plant, 500, 0),
        engines,
        validation=measured(plant, 500, 1),
        seeds=SEEDS,
    )


def rtrl():
    """A small recurrent net in batch, by an optimizer of Jacobians and one of gradients."""
    plant = resonance(0.9)
    return nc.compare(
        lambda seed: nc.Elman(1, 1, 4, seed=seed),
        measured(plant, 1000, 0),
        [nc.BPTT(), nc.RTRL(), nc.DynamicBackprop()],
        [nc.LevenbergMarquardt(), nc.LBFGS()],
        validation=measured(plant, 1000, 1),
        iterations=50,
        seeds=SEEDS,
    )


def wide():
    """Three networks that meet at wide wires, in a loop with one state, online."""
    known = ct.tf(0.4, [1, -0.5], 1)
    plant = nc.configuration3(nc.Static(np.tanh), known)

    def loop(seed):
        sizes = enumerate([(1, 12), (12, 12), (12, 1)])
        nets = [nc.MLP(*size, 4, seed=3 * seed + i).named(f"net{i}") for i, size in sizes]
        return nc.configuration3(nc.series(*nets), known)

    return nc.compare(
        loop,
        measured(plant, 2000, 0),
        [nc.RTRL(), nc.DynamicBackprop()],
        nc.ExtendedKalman(0.1, decoupled=True),
        validation=measured(plant, 1000, 1),
        online=True,
        seeds=SEEDS,
    )


def dynamic():
    """A network in front of a known lag with 40 samples of dead time."""
    known = nc.series(nc.Delay(40), ct.tf(0.2, [1, -0.8], 1))
    plant = nc.configuration1(nc.Static(np.tanh), known)
    return nc.compare(
        lambda seed: nc.configuration1(nc.MLP(1, 1, 8, seed=seed), known),
        measured(plant, 3000, 0),
        [nc.RTRL(), nc.DynamicBackprop(), nc.TruncatedBPTT(20), nc.StaticBackprop()],
        nc.LevenbergMarquardt(),
        validation=measured(plant, 1000, 1),
        iterations=30,
        seeds=SEEDS,
    )


def truncated():
    """A recurrent net with many states, online."""
    plant = resonance(0.8)
    return nc.compare(
        lambda seed: nc.Elman(1, 1, 40, seed=seed),
        measured(plant, 3000, 0),
        [nc.BPTT(), nc.RTRL(), nc.TruncatedBPTT(20, 10), nc.StaticBackprop()],
        nc.Adam(0.005, "constant", window=10),
        validation=measured(plant, 1000, 1),
        online=True,
        seeds=SEEDS,
    )


def static():
    """A NARX model of a record with little noise, with and without teacher forcing."""
    plant = resonance(0.9)
    return nc.compare(
        lambda seed: nc.NARX(6, 6, 8).build(seed=seed),
        measured(plant, 1000, 0, noise=0.001),
        [nc.RTRL(), nc.StaticBackprop()],
        nc.LevenbergMarquardt(),
        validation=measured(plant, 1000, 1, noise=0.001),
        teacher_forcing=[0, 1],
        iterations=100,
        seeds=SEEDS,
    )


def adjoint():
    """A continuous plant whose rate holds a network."""
    plant = nc.Continuous(lambda x, u, p: np.tanh(u) - 0.3 * x, states=1).discretize(1)

    def model(seed):
        parameters = {"net": nc.MLP(2, 1, 16, output_gain=0.1, seed=seed)}
        return nc.Continuous(lambda x, u, p: p.net(x, u) - x, states=1, parameters=parameters)

    return nc.compare(
        model,
        measured(plant, 1000, 0),
        [nc.BPTT(), nc.ContinuousAdjoint()],
        validation=measured(plant, 1000, 1),
        iterations=100,
        seeds=SEEDS,
    )


def loop():
    """Indirect adaptive control of a lag with three samples of dead time, by the controller's engine."""
    lag = nc.series(nc.Delay(3), ct.tf(0.3, [1, -0.7], 1))
    plant = nc.configuration1(nc.Static(lambda u: 2 * np.tanh(u / 2)), lag)

    def controller(engine, optimizer, seed):
        law = nc.MLP({"r": 1, "y": 1}, 1, 6, output_gain=0.1, seed=seed)
        return nc.indirect_controller(law, lag, lag, optimizer, engine=engine)

    engines = [nc.RTRL(), nc.DynamicBackprop(), nc.TruncatedBPTT(16, 1), nc.TruncatedBPTT(5, 1)]
    optimizers = [nc.GradientDescent(0.02), nc.ExtendedKalman(0.02)]
    r = nc.random_steps(4000, (-1.5, 1.5), hold=(10, 30), seed=0)
    return nc.compare_loops(controller, r, engines, optimizers, plant=plant, seeds=SEEDS)


def fixed_point():
    """The error at rest of a recurrent net: the patterns themselves, or each held for 100 samples."""
    u, held = np.linspace(-1.5, 1.5, 40), 100
    last = np.arange(len(u) * held) % held == held - 1
    long = nc.Record(u.repeat(held), np.where(last, np.sin(2 * u).repeat(held), np.nan))
    return [
        nc.compare(
            lambda seed: nc.Elman(1, 1, 8, seed=seed),
            record,
            [engine],
            nc.LBFGS(),
            validation=record,
            seeds=SEEDS,
        )
        for engine, record in ((nc.FixedPoint(), nc.Record(u, np.sin(2 * u))), (nc.BPTT(), long))
    ]


CASES = {
    x.__name__: x
    for x in (bptt, rtrl, wide, dynamic, truncated, static, adjoint, loop, fixed_point)
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", help=f"any of {', '.join(CASES)}; by default all")
    parser.add_argument("--figures", type=Path, help="a folder to save each case's figure in")
    arguments = parser.parse_args()
    for name in arguments.cases or CASES:
        results = found if isinstance(found := CASES[name](), list) else [found]
        print(f"{name}: {CASES[name].__doc__}", *results, "", sep="\n", flush=True)
        if arguments.figures:
            results[0].plot().savefig(arguments.figures / f"{name}.png")


if __name__ == "__main__":
    main()

"""Indirect adaptive control with both networks learning at every sample: accuracy, and speed.

    python benchmarks/online.py [accuracy] [speed]

Speed is that of `loop.simulate` beside the same scheme in a jitted JAX scan: float64, one core. JAX
gets the best of three unroll factors, two ways to write its products, and derivatives by hand or by
autodiff. Its arrays are on the device beforehand.
"""

import timing

timing.use_one_core()

import sys
from functools import partial
from pathlib import Path

import numpy as np

import nncontrol as nc
import plants
from nncontrol.display import table

sys.path.insert(0, str(Path(__file__).parents[1] / "examples"))
from narendra_control import SAMPLES, SCORED, adapt, score

SEEDS, ONE_STEP = range(10), nc.TruncatedBPTT(2, 1)
EXAMPLES = {
    "7": (7, {}),
    "8": (8, {}),
    "10": (10, {}),
    "11": (11, {}),
    "9, move penalty": (9, {}),
    "9, no penalty": (9, {"move_weight": 0}),
    "9, one-step rule, move penalty": (9, {"engine": ONE_STEP}),
    "9, one-step rule, no penalty": (9, {"engine": ONE_STEP, "move_weight": 0}),
}
# The hidden units of the controller and of the identifier, and whether the optimizer is Kalman's.
SIZES = [(10, 20, False), (20, 20, False), (64, 64, False), (10, 20, True)]
# Learning can amplify rounding errors, so only the first samples have to agree.
COMPARED = 500
RATE, COVARIANCE, DRIFT = 0.003, 0.1, 1e-4


def scored(example: int, seed: int, options: dict) -> tuple[float, float]:
    try:
        return score(adapt(example, seed, **options))
    except nc.DivergenceError:
        return np.inf, np.inf


def accuracy() -> None:
    rows = [["example", "median", "worst", "diverged", "largest |u|"]]
    for name, (example, options) in EXAMPLES.items():
        errors, inputs = np.array([scored(example, seed, options) for seed in SEEDS]).T
        rows.append([name, np.median(errors), max(errors), sum(errors > 100), max(inputs)])
    print(
        f"RMS error in the last {SCORED} of {SAMPLES:,} samples, in percent of the reference "
        f"model's RMS, over {len(SEEDS)} seeds.\nA run that ends above 100% has diverged.\n{table(rows)}"
    )


def times(for_law: int, for_model: int, kalman: bool, with_weights: bool) -> tuple[float, float]:
    """Our time for a sample, and that of JAX's best form."""
    import jax
    import jax_indirect as peer

    plant = plants.second_order().diagram
    u = np.random.default_rng(0).uniform(-2, 2, 1000)
    model = nc.NARX(2, 1, for_model).build()
    model = nc.train(model, nc.Record(u, plant(u)), teacher_forcing=1, iterations=30).model
    net = nc.MLP({"r": 1, "Y": 2}, "v", for_law, output_gain=0.1)
    taps = nc.TapLine(2).named(inputs="y", outputs="Y")
    law = nc.connect([taps, net], inputs=["r", "y"], outputs="v")
    optimizer = nc.ExtendedKalman(COVARIANCE, drift=DRIFT) if kalman else nc.GradientDescent(RATE)
    loop = nc.indirect_loop(plant, nc.indirect_controller(law, model, nc.Delay(), optimizer))
    record = nc.Record(np.sin(2 * np.pi * np.arange(SAMPLES) / 25))

    def ours() -> list[np.ndarray]:
        run = loop.simulate(record)
        errors = [history.errors[0] for history in run.learning.values()]
        weights = [history.weights for history in run.learning.values() if with_weights]
        return [run.y[0], run.y[2], *errors, *weights]

    rule = peer.kalman(COVARIANCE, DRIFT) if kalman else peer.descent(RATE)
    given = peer.flat(net), peer.flat(model), jax.numpy.array(record.u[0])
    jitted = [jax.jit(partial(peer.run, rule, with_weights, *form)) for form in peer.FORMS]
    theirs = [lambda f=f: jax.block_until_ready(f(*given)) for f in jitted]
    expected = np.transpose(ours()[:4])[:COMPARED]
    for call in theirs:
        np.testing.assert_allclose(call()[0][:COMPARED], expected, atol=1e-9)
    our_time, *their_times = timing.fastest([ours, *theirs])
    return our_time / SAMPLES, min(their_times) / SAMPLES


def speed() -> None:
    rows = [["hidden units", "optimizer", "signals and errors", "and every sample's weights"]]
    for for_law, for_model, kalman in SIZES:
        found = [times(for_law, for_model, kalman, wanted) for wanted in (False, True)]
        cells = (f"{peer / our:.1f}x ({1e9 * our:.0f} ns)" for our, peer in found)
        rows.append([f"{for_law}, {for_model}", "Kalman" if kalman else "descent", *cells])
    print("How many times faster than JAX, and our time for a sample\n" + table(rows))


if __name__ == "__main__":
    for part in sys.argv[1:] or ["accuracy", "speed"]:
        {"accuracy": accuracy, "speed": speed}[part]()

"""Random diagrams against CasADi. The tests take a few, and a long run takes any range of seeds:

python tests/random_diagrams.py 0 100000
"""

import sys

import control as ct
import numpy as np
from oracles import EXACT_ENGINES, casadi_run, relative

import nncontrol as nc

# Compiling takes most of the time, so a long run has one large diagram among this many small ones.
LARGE_EVERY = 200


def random_block(random, inputs, outputs, widest):
    seed = int(random.integers(1 << 30))
    kind = random.integers(5)
    if kind < 2:
        hidden = random.integers(1, widest, random.integers(3)).tolist()
        activation = random.choice(["tanh", "logistic", "relu"])
        mask = random.random(([*hidden, outputs][0], inputs)) < (1 if kind else 0.7)
        return nc.MLP(inputs, outputs, hidden, activation=activation, masks={"W1": mask}, seed=seed)
    if kind == 2:
        n = random.integers(1, min(widest, 10))
        a, b, c, d = (
            random.uniform(-1, 1, shape) / shape[1]
            for shape in [(n, n), (n, inputs), (outputs, n), (outputs, inputs)]
        )
        return ct.ss(a, b, c, d * (random.random(d.shape) < 0.5), 1)
    if kind == 3:
        taps = random.integers(1, min(widest, 8))
        return nc.series(nc.TapLine(taps, inputs), nc.MLP(taps * inputs, outputs, [], seed=seed))
    n = int(random.integers(1, widest))
    picks = random.integers(n, size=outputs)
    return nc.Discrete(
        lambda x, u, p: p.leak * np.sin(np.roll(x, 1)) + np.where(x > 0.1, 0.3, 0.6) * (p.B @ u),
        lambda x, u, p: (
            x[picks] / (1 + np.exp(-x.mean())) + np.clip(x[picks[::-1]] ** 3, -0.2, 0.1)
        ),
        states=n,
        inputs=inputs,
        parameters={"leak": 0.5, "B": random.uniform(-1, 1, (n, inputs))},
    )


def random_case(seed, widest=40, samples=9, large=True):
    """Blocks of odd sizes, each reading any signals, with delays on the links that run backward."""
    random = np.random.default_rng(seed)
    most_wires, most_blocks = (5, 3) if large else (2, 1)
    widths = random.integers(most_wires, size=2 + random.integers(most_blocks)) + 1
    signals = [[f"s{i}_{j}" for j in range(width)] for i, width in enumerate(widths)]
    blocks = []
    for i in range(1, len(widths)):
        late = [f"late_{name}" for name in signals[i]]
        blocks.append(nc.Delay(1, widths[i]).named(inputs=signals[i], outputs=late))
        offered = [
            ("late_" if j >= i else "") + x for j, group in enumerate(signals) for x in group
        ]
        reads = random.choice(offered, 1 + random.integers(most_wires)).tolist()
        block = nc.as_diagram(random_block(random, len(reads), int(widths[i]), widest))
        blocks.append(block.named(inputs=reads, outputs=signals[i]))
    outputs = signals[-1]
    if large or not any(len(block.parameters) for block in blocks):
        shared = nc.MLP(1, 1, [3] * large, seed=seed)
        blocks.append(shared.named(inputs=signals[-1][0], outputs="first"))
        blocks.append(shared.named(inputs=signals[1][0], outputs="second"))
        outputs = [*outputs, "first", "second"]
    diagram = nc.connect(blocks, inputs=signals[0], outputs=outputs)
    diagram = diagram.with_initial_state(random.uniform(-0.5, 0.5, diagram.nstates))
    y = random.normal(size=(diagram.noutputs, samples))
    y[random.random(y.shape) < 0.1] = np.nan
    return diagram, nc.Record(random.normal(size=(widths[0], samples)), y)


def check_against_casadi(seed, large=True):
    """A large diagram meets the simulator and every exact engine, and a small one each engine in turn."""
    widest, samples = (40, 9 + seed % 3 * 30) if large else (4, 5)
    diagram, record = random_case(seed, widest, samples, large)
    y, loss, slopes = casadi_run(diagram, record)
    if large:
        assert relative(diagram.simulate(record).y, y) < 1e-12
    for engine in EXACT_ENGINES if large else [EXACT_ENGINES[seed % len(EXACT_ENGINES)]]:
        value, found = nc.gradient(diagram, record, engine)
        assert relative(value, loss) < 1e-12, engine
        assert relative(found, slopes) < 1e-12, engine


if __name__ == "__main__":
    seeds, failures = range(*map(int, sys.argv[1:])), 0
    for done, seed in enumerate(seeds, 1):
        try:
            check_against_casadi(seed, seed % LARGE_EVERY == 0)
        except Exception as error:
            failures += 1
            print(f"seed {seed}: {error!r}")
        if done % 1000 == 0 or done == len(seeds):
            print(f"{done:,} diagrams, {failures} failures", flush=True)
    sys.exit(bool(failures))

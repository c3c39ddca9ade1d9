"""Independent answers to test against, and random diagrams to ask about."""

import casadi
import control as ct
import numpy as np

import nncontrol as nc
from nncontrol.backends.casadi import casadi_function

EXACT_ENGINES = [nc.BPTT(), nc.RTRL(), nc.DynamicBackprop()]
KNOWN = ct.tf([-1.12, 0.33], [1, -0.8, 0.15], 1)


def relative(a, b):
    return np.linalg.norm(np.subtract(a, b)) / max(np.linalg.norm(b), 1e-300)


def sine(period, samples):
    return np.sin(2 * np.pi * np.arange(samples) / period)


def central_differences(function, point, step=1e-6):
    steps = step * np.eye(len(point))
    return np.array([(function(point + h) - function(point - h)) / (2 * step) for h in steps])


def numerical_gradient(diagram, record):
    def loss(theta):
        return 0.5 * np.nansum((diagram.with_parameters(theta).simulate(record).y - record.y) ** 2)

    return central_differences(loss, diagram.parameters)


def casadi_run(diagram, record):
    """Outputs, loss and gradient, evaluated and differentiated by CasADi."""
    step = casadi_function(diagram.structure.graph)
    theta = casadi.MX.sym("theta", len(diagram.parameters))
    weights, used = [], 0
    for _, parameter, value in diagram.weights.entries():
        free = np.flatnonzero(parameter.trainable).tolist()
        weights.append(casadi.MX(casadi.DM(value.reshape(-1, 1))))
        if free:
            weights[-1][free] = theta[used : used + len(free)]
        used += len(free)
    x, outputs = casadi.DM(diagram.x0), []
    for u in record.u.T:
        x, y = step(x, u, *weights)
        outputs.append(y)
    y = casadi.horzcat(*outputs)
    loss = casadi.sumsqr((y - np.nan_to_num(record.y)) * (1.0 * np.isfinite(record.y))) / 2
    run = casadi.Function("run", [theta], [y, loss, casadi.gradient(loss, theta)])
    y, loss, slopes = run(diagram.parameters)
    return y.full(), float(loss), slopes.full().ravel()


def random_block(random, inputs, outputs, widest):
    seed = int(random.integers(1 << 30))
    kind = random.integers(5)
    if kind < 2:
        hidden = random.integers(1, widest, random.integers(3)).tolist()
        activation = random.choice(["tanh", "logistic", "relu"])
        mask = random.random(([*hidden, outputs][0], inputs)) < (1 if kind else 0.7)
        return nc.MLP(inputs, outputs, hidden, activation=activation, masks={"W1": mask}, seed=seed)
    if kind == 2:
        n = random.integers(1, 10)
        a, b, c, d = (
            random.uniform(-1, 1, shape) / shape[1]
            for shape in [(n, n), (n, inputs), (outputs, n), (outputs, inputs)]
        )
        return ct.ss(a, b, c, d * (random.random(d.shape) < 0.5), 1)
    if kind == 3:
        taps = random.integers(1, 8)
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


def random_case(seed, widest=40, samples=9):
    """Blocks of odd sizes, each reading any signals, with delays on the links that run backward."""
    random = np.random.default_rng(seed)
    widths = random.integers(1, 6, random.integers(2, 5)).tolist()
    signals = [[f"s{i}_{j}" for j in range(width)] for i, width in enumerate(widths)]
    blocks = []
    for i in range(1, len(widths)):
        late = [f"late_{name}" for name in signals[i]]
        blocks.append(nc.Delay(1, widths[i]).named(inputs=signals[i], outputs=late))
        offered = [
            ("late_" if j >= i else "") + x for j, group in enumerate(signals) for x in group
        ]
        reads = random.choice(offered, random.integers(1, 6)).tolist()
        block = nc.as_diagram(random_block(random, len(reads), widths[i], widest))
        blocks.append(block.named(inputs=reads, outputs=signals[i]))
    shared = nc.MLP(1, 1, [3], seed=seed)
    blocks.append(shared.named(inputs=signals[-1][0], outputs="first"))
    blocks.append(shared.named(inputs=signals[1][0], outputs="second"))
    diagram = nc.connect(blocks, inputs=signals[0], outputs=[*signals[-1], "first", "second"])
    diagram = diagram.with_initial_state(random.uniform(-0.5, 0.5, diagram.nstates))
    y = random.normal(size=(diagram.noutputs, samples))
    y[random.random(y.shape) < 0.1] = np.nan
    return diagram, nc.Record(random.normal(size=(widths[0], samples)), y)


def check_against_casadi(seed):
    diagram, record = random_case(seed)
    y, loss, slopes = casadi_run(diagram, record)
    assert relative(diagram.simulate(record).y, y) < 1e-12
    for engine in EXACT_ENGINES:
        value, found = nc.gradient(diagram, record, engine)
        assert relative(value, loss) < 1e-12, engine
        assert relative(found, slopes) < 1e-12, engine

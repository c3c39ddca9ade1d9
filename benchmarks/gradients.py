"""Our gradients, Jacobians and simulations beside JAX, PyTorch and CasADi: float64, one core.

    python benchmarks/gradients.py [states,hidden ...]

The model is x+ = A x + B u + MLP(x, u), y = C x. JAX gets the best of several unroll factors and
of two ways to write its products, and its arrays are on the device beforehand.
"""

import timing

timing.use_one_core()

import itertools
import sys
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np

import nncontrol as nc
from nncontrol.backends.casadi import casadi_function
from nncontrol.display import table

SIZES = [(2, 8), (3, 11), (4, 16), (5, 37), (8, 64), (12, 130)]
SAMPLES, RECORDS, SHORT = 5000, 64, 80
PRODUCTS = [jnp.matmul, lambda matrix, vector: (matrix * vector).sum(1)]
FORMS = list(itertools.product(PRODUCTS, [1, 2, 8]))


def our_model(states: int, hidden: int) -> nc.Diagram:
    random = np.random.default_rng(0)
    return nc.Discrete(
        lambda x, u, p: p.A @ x + p.B @ u + p.net(x, u),
        lambda x, u, p: p.C @ x,
        states=states,
        parameters={
            "A": 0.5 * np.eye(states),
            "B": random.normal(size=(states, 1)),
            "C": random.normal(size=(1, states)),
            "net": nc.MLP(states + 1, states, [hidden], output_gain=0.3),
        },
    )


def jax_run(times, unroll, p, u):
    def step(x, now):
        hidden = jnp.tanh(times(p["net.W1"], jnp.concatenate([x, now])) + p["net.b1"])
        linear = times(p["A"], x) + times(p["B"], now)
        return linear + times(p["net.W2"], hidden) + p["net.b2"], times(p["C"], x)

    return jax.lax.scan(step, jnp.zeros(len(p["A"])), u, unroll=unroll)[1]


def jax_loss(times, unroll, p, u, y):
    return 0.5 * jnp.sum((jax_run(times, unroll, p, u) - y) ** 2)


def jax_batch_loss(times, unroll, p, u, y):
    return jax.vmap(partial(jax_loss, times, unroll, p))(u, y).sum()


def jax_rtrl(times, unroll, p, u):
    """RTRL by hand, with the columns in our order: A, B, C, W1, b1, W2, b2."""
    n = len(p["A"])
    eye = jnp.eye(n)

    def outer(left, right):
        return (left[:, :, None] * right).reshape(len(left), -1)

    def product(left, right):
        return left @ right if times is jnp.matmul else (left[:, :, None] * right).sum(1)

    def step(carry, now):
        x, s = carry
        z = jnp.concatenate([x, now])
        hidden = jnp.tanh(times(p["net.W1"], z) + p["net.b1"])
        inner = p["net.W2"] * (1 - hidden**2)
        direct = [
            outer(eye, x),
            outer(eye, now),
            0 * eye,
            outer(inner, z),
            inner,
            outer(eye, hidden),
            eye,
        ]
        rows = product(p["C"], s).at[0, n * n + n : n * n + 2 * n].add(x)
        s = product(p["A"] + product(inner, p["net.W1"][:, :n]), s) + jnp.hstack(direct)
        linear = times(p["A"], x) + times(p["B"], now)
        return (linear + times(p["net.W2"], hidden) + p["net.b2"], s), rows

    start = jnp.zeros(n), jnp.zeros((n, sum(w.size for w in p.values())))
    return jax.lax.scan(step, start, u, unroll=unroll)[1]


def against_jax(ours, theirs, *arguments, transform=lambda f: f) -> tuple[float, float]:
    """Our time and that of JAX's best form."""
    jitted = [jax.jit(transform(partial(theirs, *form))) for form in FORMS]
    calls = [lambda f=f: jax.block_until_ready(f(*arguments)) for f in jitted]
    our_time, *their_times = timing.fastest([ours, *calls])
    return our_time, min(their_times)


def torch_gradient(model: nc.Diagram, record: nc.Record):
    import torch

    torch.set_num_threads(1)
    p = {name: torch.tensor(value, requires_grad=True) for name, value in model.weights.items()}
    u, y = torch.tensor(record.u.T), torch.tensor(record.y.T)

    def call():
        x, states = torch.zeros(model.nstates, dtype=torch.float64), []
        driven, biased = u @ p["B"].T + p["net.b2"], u @ p["net.W1"][:, -1:].T + p["net.b1"]
        recurrent = p["net.W1"][:, :-1]
        for drive, bias in zip(driven, biased, strict=True):
            states.append(x)
            hidden = torch.tanh(torch.addmv(bias, recurrent, x))
            x = torch.addmv(torch.addmv(drive, p["A"], x), p["net.W2"], hidden)
        (0.5 * ((torch.stack(states) @ p["C"].T - y) ** 2).sum()).backward()

    return call


def casadi_gradient(model: nc.Diagram, record: nc.Record):
    import casadi

    step = casadi_function(model.structure.graph)
    weights = [casadi.MX.sym("w", value.size) for value in model.weights.values()]
    _, y = step.mapaccum(len(record))(model.x0, record.u, *weights)
    loss = casadi.sumsqr(y - record.y) / 2
    run = casadi.Function("run", weights, [loss, casadi.gradient(loss, casadi.vertcat(*weights))])
    return partial(run, *(value.ravel() for value in model.weights.values()))


def measure(states: int, hidden: int) -> dict[str, tuple[float, float]]:
    random = np.random.default_rng(1)
    record = nc.Record(*random.normal(size=(2, SAMPLES)))
    short = [nc.Record(*random.normal(size=(2, SHORT))) for _ in range(RECORDS)]
    u, y = jnp.array(record.u.T), jnp.array(record.y.T)
    us, ys = (jnp.array([getattr(r, side).T for r in short]) for side in "uy")

    first = timing.once(lambda: nc.gradient(our_model(states, hidden), record))
    model = our_model(states, hidden)
    p = {name: jnp.array(value) for name, value in model.weights.items()}
    fresh = [jax.jit(jax.value_and_grad(partial(jax_loss, times, 1))) for times in PRODUCTS]
    their_first = min(timing.once(lambda f=f: jax.block_until_ready(f(p, u, y))) for f in fresh)

    slopes = fresh[0](p, u, y)[1]
    flat = np.concatenate([slopes[name].ravel() for name in model.weights])
    np.testing.assert_allclose(nc.gradient(model, record)[1], flat, rtol=1e-7, atol=1e-8)
    rows = jax_rtrl(jnp.matmul, 1, p, u[:50])[:, 0]
    np.testing.assert_allclose(nc.jacobian(model, record[:50])[0], rows, atol=1e-10)

    gradient, grad = partial(nc.gradient, model), jax.value_and_grad
    head = record[:1000]
    ours, torch_time, casadi_time = timing.fastest(
        [partial(gradient, head), torch_gradient(model, head), casadi_gradient(model, head)]
    )
    return {
        "gradient": against_jax(partial(gradient, record), jax_loss, p, u, y, transform=grad),
        "Jacobian": against_jax(partial(nc.jacobian, model, record), jax_rtrl, p, u),
        "64 records": against_jax(
            partial(gradient, short), jax_batch_loss, p, us, ys, transform=grad
        ),
        "simulation": against_jax(partial(model.simulate, record), jax_run, p, u),
        "first gradient": (first, their_first),
        "gradient, PyTorch": (ours, torch_time),
        "gradient, CasADi": (ours, casadi_time),
    }


def main() -> None:
    sizes = [tuple(map(int, size.split(","))) for size in sys.argv[1:]] or SIZES
    # Both sides start up before anything is timed.
    nc.gradient(nc.MLP(1, 1), nc.Record([0, 1], [0, 1]))
    jax.jit(jax.grad(lambda x: jax.lax.scan(lambda c, _: (jnp.tanh(c), c), x, length=3)[0]))(1.0)
    results = [measure(*size) for size in sizes]
    rows = [["states, hidden", *(f"{n}, {h}" for n, h in sizes)]]
    for task in results[0]:
        times = (result[task] for result in results)
        rows.append([task, *(f"{peer / our:.1f}x ({1e3 * our:.3g} ms)" for our, peer in times)])
    print("How many times faster than the peer (JAX unless named), and our time\n" + table(rows))


if __name__ == "__main__":
    main()

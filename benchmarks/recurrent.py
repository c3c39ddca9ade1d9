"""Gradients of recurrent nets on one long sequence, beside jitted JAX and PyTorch's fused layers."""

import timing

timing.use_one_core()

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import torch
from gradients import FORMS

import nncontrol as nc
from nncontrol.display import table

SAMPLES = 5000


def elman(times, p, carry, u):
    last, context = carry
    context = context + p["context.mu"] * (last - context)
    hidden = jnp.tanh(times(p["hidden.W"], jnp.concatenate([u, context])) + p["hidden.b"])
    return (hidden, context), hidden


def gamma(times, p, stages, u):
    taps = jnp.concatenate([u, stages])
    return stages + p["memory.mu"] * (taps[:-1] - stages), taps


def gru(times, p, x, u):
    fed = jnp.split(times(p["cell.A"], u) + p["cell.b"], 3)
    recalled = jnp.split(times(p["cell.W"], x) + p["cell.c"], 3)
    new = jnp.tanh(fed[2] + jax.nn.sigmoid(fed[0] + recalled[0]) * recalled[2])
    return (new + jax.nn.sigmoid(fed[1] + recalled[1]) * (x - new),) * 2


def jax_loss(step, start, times, unroll, p, u, y):
    """Only the recursion is in the scan. The layers after it take all samples at once."""
    features = jax.lax.scan(partial(step, times, p), start, u, unroll=unroll)[1]
    if step is gamma:
        features = jnp.tanh(features @ p["hidden.W"].T + p["hidden.b"])
    return 0.5 * jnp.sum((features @ p["readout.W1"].T + p["readout.b1"] - y) ** 2)


def torch_gradient(kind, units, record):
    layer, readout = kind(1, units).double(), torch.nn.Linear(units, 1).double()
    u, y = torch.tensor(record.u.T), torch.tensor(record.y.T)
    return lambda: (0.5 * ((readout(layer(u)[0]) - y) ** 2).sum()).backward()


def ratio(name: str, units: int) -> str:
    record, zeros = nc.Record(*np.random.default_rng(0).normal(size=(2, SAMPLES))), jnp.zeros(units)
    net, step, start, fused = {
        "Elman": (nc.Elman(1, 1, units), elman, (zeros, zeros), [torch.nn.RNN]),
        "gamma": (nc.TLFN(1, 1, nc.Gamma(4), units), gamma, jnp.zeros(4), []),
        "GRU": (nc.GRU(1, 1, units), gru, zeros, [torch.nn.GRU]),
    }[name]
    arguments = (
        {key: jnp.array(w) for key, w in net.weights.items()},
        jnp.array(record.u.T),
        jnp.array(record.y.T),
    )
    jitted = [jax.jit(jax.value_and_grad(partial(jax_loss, step, start, *form))) for form in FORMS]
    np.testing.assert_allclose(jitted[0](*arguments)[0], nc.gradient(net, record)[0])
    peers = [lambda f=f: jax.block_until_ready(f(*arguments)) for f in jitted]
    peers += [torch_gradient(kind, units, record) for kind in fused]
    ours, *theirs = timing.fastest([partial(nc.gradient, net, record), *peers])
    return f"{min(theirs) / ours:.1f}x ({1e3 * ours:.2f} ms)"


if __name__ == "__main__":
    torch.set_num_threads(1)
    rows = [
        [name, *(ratio(name, units) for units in (8, 32))] for name in ("Elman", "gamma", "GRU")
    ]
    print(
        "How many times faster than the better peer, and our time\n"
        + table([["units", 8, 32], *rows])
    )

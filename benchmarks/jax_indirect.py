"""The indirect scheme on the plant of example 11.11, written by hand as one JAX scan.

Each network has three inputs and one hidden layer, and is a flat vector: W1', b1, W2, b2.
"""

import itertools

import jax
import jax.numpy as jnp

PRODUCTS = [jnp.matmul, lambda matrix, vector: (matrix * vector).sum(-1)]


def flat(net):
    first, *others = net.weights.values()
    return jnp.concatenate([first.T.ravel(), *(w.ravel() for w in others)])


def _layers(w):
    rows = w[:-1].reshape(5, -1)
    return rows[:3], rows[3], rows[4], w[-1]


def by_hand(times, w, v):
    """A network's output, and its derivatives by the weights and by the inputs."""
    w1, b1, w2, b2 = _layers(w)
    hidden = jnp.tanh(times(w1.T, v) + b1)
    delta = w2 * (1 - hidden**2)
    by_weights = jnp.concatenate([(v[:, None] * delta).ravel(), delta, hidden, jnp.ones(1)])
    return times(w2, hidden) + b2, by_weights, times(w1, delta)


def by_autodiff(times, w, v):
    def output(w, v):
        w1, b1, w2, b2 = _layers(w)
        return times(w2, jnp.tanh(times(w1.T, v) + b1)) + b2

    y, slopes = jax.value_and_grad(output, (0, 1))(w, v)
    return y, *slopes


FORMS = list(itertools.product([by_hand, by_autodiff], PRODUCTS, [1, 2, 8]))


def descent(rate):
    """An optimizer is its first memory, and its update of the weights and that memory."""
    return lambda w: (), lambda times, w, memory, row, error: (w - rate * error * row, ())


def kalman(covariance, drift):
    def update(times, w, p, row, error):
        spread = times(p, row)
        variance = 1 + times(spread, row)
        # As a product of two equal factors, the change keeps p symmetric.
        root = spread * jax.lax.rsqrt(variance)
        return w - error / variance * spread, p - root[:, None] * root + drift * jnp.eye(len(w))

    return lambda w: covariance * jnp.eye(len(w)), update


def run(optimizer, with_weights, network, times, unroll, c, w, r):
    """y, u and the two errors at each sample, and the last weights or those of every sample."""
    start, update = optimizer

    def step(carry, r):
        c, w, of_c, of_w, y, y1, ym, prediction, row, sy, sy1 = carry
        errors = y - ym, prediction - y
        history = (c, w) if with_weights else ()
        w, of_w = update(times, w, of_w, row, errors[1])
        c, of_c = update(times, c, of_c, sy, errors[0])
        u, su, by_v = network(times, c, jnp.stack([r, y, y1]))
        su = su + by_v[1] * sy + by_v[2] * sy1
        prediction, row, by_v = network(times, w, jnp.stack([y, y1, u]))
        following = y * y1 * (y + 2.5) / (1 + y**2 + y1**2) + u
        sy, sy1 = by_v[0] * sy + by_v[1] * sy1 + by_v[2] * su, sy
        carry = c, w, of_c, of_w, following, y, r, prediction, row, sy, sy1
        return carry, (jnp.stack([y, u, *errors]), history)

    zero = jnp.zeros(())
    first = c, w, start(c), start(w), zero, zero, zero, *network(times, w, jnp.zeros(3))[:2]
    last, (signals, history) = jax.lax.scan(step, (*first, 0 * c, 0 * c), r, unroll=unroll)
    return signals, history or last[:2]

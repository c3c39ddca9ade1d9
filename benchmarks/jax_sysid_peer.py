"""Fits one record with jax-sysid, in that package's own environment. `identification.py` calls it.

A linear model, and then that model plus one tanh layer: 1,000 Adam steps and up to 2,000 of
L-BFGS-B. For Silverbox, no Adam and almost no ridge. Prints the seconds and the test run as JSON.
"""

import json
import sys
from time import perf_counter

import jax
import jax.numpy as jnp
import numpy as np
from jax_sysid.models import LinearModel, Model

jax.config.update("jax_enable_x64", True)
data = np.load(sys.argv[1])
states, hidden, warmup, is_silverbox = map(int, sys.argv[2:])
(u_mean, u_std), (y_mean, y_std) = ((data[side].mean(0), data[side].std(0)) for side in "uy")
u, test_u = ((data[key] - u_mean) / u_std for key in ("u", "test_u"))
y, test_y = ((data[key] - y_mean) / y_std for key in ("y", "test_y"))
ridge, adam = (1e-10, 0) if is_silverbox else (1e-4, 1000)


def fit(model):
    model.loss(rho_x0=ridge, rho_th=ridge)
    model.optimization(adam_epochs=adam, lbfgs_epochs=2000, iprint=-1)
    model.fit(y, u)


@jax.jit
def update(x, u, params):
    a, b, _, _, w1, b1, w2, b2 = params
    return a @ x + b @ u + w2 @ jnp.tanh(w1 @ jnp.hstack([x, u]) + b1) + b2


@jax.jit
def output(x, u, params):
    return params[2] @ x + params[3] @ u


began, random = perf_counter(), np.random.default_rng(0)
fit(linear := LinearModel(states, y.shape[1], u.shape[1], feedthrough=True))
layer = [
    0.3 * random.normal(size=(hidden, states + u.shape[1])),
    np.zeros(hidden),
    0.01 * random.normal(size=(states, hidden)),
    np.zeros(states),
]
model = Model(states, y.shape[1], u.shape[1], state_fcn=update, output_fcn=output)
model.init(params=[*linear.ssdata(), *layer])
fit(model)
seconds = perf_counter() - began
run, _ = model.predict(model.learn_x0(test_u[:warmup], test_y[:warmup], verbosity=False), test_u)
print("\n" + json.dumps([seconds, (np.array(run) * y_std + y_mean).tolist()]))

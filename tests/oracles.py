"""Independent answers to test against."""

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

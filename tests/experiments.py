"""The small plant that most tests of identification and control share."""

from functools import cache

import control as ct
import numpy as np
from scipy.signal import lfilter

import nncontrol as nc

DT = 0.1
TARGET = ct.tf(0.3, [1, -0.7], DT)
SMALL = nc.NeuralStateSpace(states=1, hidden=5)


def plant(gain=0.4, load=0.0):
    return nc.Discrete(
        lambda x, u, p: 0.8 * x + p.gain * np.tanh(u + p.load),
        states=1,
        parameters={"gain": gain, "load": load},
        dt=DT,
    )


def steps(samples=1000, seed=0, limits=(-2, 2)):
    return nc.random_steps(samples, limits, hold=5, seed=seed)


def logged(system, u, noise=0.01, seed=0, x0=None, **names):
    y = nc.as_diagram(system).simulate(nc.Record(u, dt=DT), x0=x0).outputs
    return nc.Record(u, y + noise * np.random.default_rng(seed).normal(size=y.shape), DT, **names)


def record(samples=1000, seed=0, **options):
    return logged(plant(), steps(samples, seed), seed=seed, **options)


def lagged(u, lag=10.0, delay=1, gain=1.0):
    """A first-order lag from rest, with its time constant and delay in samples."""
    pole = np.exp(-1 / lag)
    return gain * lfilter([0] * delay + [1 - pole], [1, -pole], u)


def quick(records, structure=SMALL, **options):
    return nc.identify(records, structure, **{"delay": 1, "effort": 0.2} | options).model


@cache
def model():
    return quick(record())


@cache
def _controller(limits):
    return nc.design_controller(model(), TARGET, limits)


def controller(limits=(-2, 2)):
    return _controller(limits).copy()


def fit(found, test, warmup=20):
    errors = (found.simulate(test, warmup).outputs - test.y)[:, warmup:]
    return 100 * (1 - np.sqrt((errors**2).mean(axis=1)) / test.y[:, warmup:].std(axis=1))

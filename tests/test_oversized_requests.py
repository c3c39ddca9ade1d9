"""An oversized request is refused before it takes any memory, and a large one works."""

import tracemalloc

import control as ct
import numpy as np
import pytest
from experiments import controller

import nncontrol as nc
import plants

BOX = nc.BrainStateInABox(np.eye(2))
NAMES = {"nc": nc, "np": np, "ct": ct, "plants": plants, "BOX": BOX, "controller": controller}
NAMES["noise"] = lambda samples: nc.Record(*np.random.default_rng(0).normal(size=(2, samples)))
TOO_LARGE = {
    "nc.MLP(1000, 1, [10**6])": "weights",
    "nc.MLP(1, 1, [3000] * 100)": "weights",
    "nc.MLP(1, 1, [1] * 10**4)": "hidden layers",
    "nc.Elman(1, 1, 10**9)": "weights",
    "nc.FullyRecurrent(1, 1, 10**5)": "weights",
    "nc.FullyRecurrent(1, 1, 1000, ordered=True)": "ordered units",
    "nc.LSTM(1, 1, 10**6)": "weights",
    "nc.TimeConstantNet(1, 1, 10**9)": "weights",
    "nc.TLFN(1, 1, nc.Gamma(2), 10**9)": "weights",
    "nc.jacobian(nc.MLP(1, 1, [300, 300]), noise(10**5))": "numbers in one result",
    "nc.gradient(nc.Elman(1, 1, 250), noise(9), nc.RTRL())": "numbers at every step",
    "nc.train(nc.MLP(1, 1, [99, 99]), noise(9), None, nc.ExtendedKalman())": "covariances",
    "nc.Delay(3000).simulate(noise(100), 50)": "states to be estimated",
    "nc.series(*[nc.Gain(1)] * 5000)": "blocks",
    "nc.design_controller(nc.Delay(600), ct.tf(1, [1, 0], 1), (0, 1))": "states",
    "nc.design_controller(nc.Delay(1, 60), ct.tf(1, [1, 0], 1), (0, 1))": "channels",
    "nc.design_controller(nc.Delay(1), ct.tf(1, [1e9, 1]), (0, 1))": "samples in a time constant",
    "nc.study(1, controller(), [0], seeds=10**10)": "runs",
    "nc.Delay(10**9)": "states",
    "nc.TapLine(10**7)": "states",
    "nc.TapLine(1, 10**9)": "states",
    "nc.Context(width=10**9)": "states",
    "nc.Laguerre(10**6)": "stages",
    "nc.Discrete(lambda x, u: x, states=10**9)": "states",
    "nc.store(np.ones((2, 100_000)))": "units",
    "nc.store(np.ones(2000), 'trained')": "trained units",
    "nc.Hopfield(np.broadcast_to(0.0, (10**5, 10**5)))": "units",
    "nc.capacity(10**9, [10])": "units",
    "nc.capacity(100, [10**9])": "bits in all patterns",
    "nc.minimize_quadratic(np.eye(2), restarts=10**10)": "bits in all starts",
    "nc.associate([1, -1], [1, -1], hidden=10**6)": "weights",
    "nc.KIINetwork(10**5)": "channels",
    "nc.KIII(10**5)": "channels",
    "nc.random_steps(10**11)": "samples",
    "nc.prbs(10**11)": "samples",
    "nc.chirp(10**11, band=(0, 0.1))": "samples",
    "nc.multisine(10**11, band=(0, 0.1))": "samples",
    "nc.filtered_noise(10**11, band=(0, 0.1))": "samples",
    "plants.tanks().experiment(10**11)": "samples",
    "plants.levels(10**11)": "samples",
    "plants.two_sines(10**11)": "samples",
    "plants.mackey_glass(10**9)": "samples",
    "nc.basins(BOX, np.broadcast_to(0.0, (10**9, 2)), 10)": "starts",
    "nc.basins(BOX, np.zeros((10**4, 2)), 1e9)": "steps",
    "BOX.settle([0, 1], 10**12)": "steps",
    "nc.lyapunov(BOX, 1e15)": "steps",
    "nc.lyapunov(nc.Delay(1000), 10, number=1000)": "exponents",
    "nc.equilibria(BOX, starts=10**10)": "slopes",
}


@pytest.mark.parametrize(("request_", "what"), TOO_LARGE.items(), ids=list(TOO_LARGE))
def test_an_oversized_request_names_the_limit_and_a_cure(request_, what):
    tracemalloc.start()
    try:
        with pytest.raises(ValueError, match=rf"[\d,]+ {what}.*, and the limit is [\d,]+; \w+"):
            eval(request_, NAMES)
        assert tracemalloc.get_traced_memory()[1] < 100e6
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    "request_",
    [
        "nc.NeuralStateSpace(5000)",
        "nc.NARX(10**4)",
        "nc.Sum(width=10**9)",
        "nc.Scenario(dead_time=10**9)",
        "nc.compare(nc.MLP(1, 1), noise(9), seeds=10**9)",
        "nc.Continuous(lambda x, u: u, states=1).discretize(1, 10**8)",
    ],
)
def test_an_oversized_count_names_its_limit(request_):
    with pytest.raises(ValueError, match=r"is [\d,]+, and the limit is [\d,]+; ask for fewer"):
        eval(request_, NAMES)


def test_large_requests_work():
    assert nc.MLP(1, 1, [1000, 1000]).parameters.size > 10**6
    assert nc.MLP(2000, 1, [500])(np.zeros(2000)).shape == (1,)
    assert nc.Delay(100_000)(np.ones(3)).tolist() == [0, 0, 0]
    assert np.ptp(nc.prbs(10, hold=10**11)) == 0
    grid = np.stack(np.meshgrid(*[np.linspace(-1, 1, 300)] * 2), axis=-1).reshape(-1, 2)
    assert nc.basins(BOX, grid, 1000).sizes == [150**2] * 4
    stays = nc.Discrete(lambda x, u: x, states=2)
    assert len(nc.basins(stays, 10 * grid[:30_000], 10).attractors) == 30_000

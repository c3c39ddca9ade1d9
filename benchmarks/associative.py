"""Asynchronous recall beside a NumPy loop, and a KIII run beside SciPy's solve_ivp, on one core."""

import timing

timing.use_one_core()

import numpy as np
from scipy.integrate import solve_ivp

import nncontrol as nc
from nncontrol.associative.k_nodes import RATES, pulse_density
from nncontrol.associative.k_sets import DELAYS


def numpy_recall(w: np.ndarray, cues: np.ndarray) -> np.ndarray:
    """Each unit is updated in all cues at once, and cues that have settled drop out."""
    y, ties, active = cues.T.copy(), 1e-9 * abs(w).sum(axis=1), np.arange(len(cues))
    while len(active):
        part = np.ascontiguousarray(y[:, active])
        for i, row in enumerate(w):
            part[i, part[i] * (row @ part) < -ties[i]] *= -1
        changed, y[:, active] = (part != y[:, active]).any(axis=0), part
        active = active[changed]
    return y.T


def recall() -> None:
    random = np.random.default_rng(0)
    patterns = random.choice([-1.0, 1.0], (100, 1000))
    cues = np.tile(patterns, (10, 1)) * np.where(random.random((1000, 1000)) < 0.1, -1, 1)
    w = (net := nc.store(patterns, "outer_product")).weights["W"]
    np.testing.assert_array_equal(net.recall(cues).state, numpy_recall(w, cues))
    ours, theirs = timing.fastest([lambda: net.recall(cues), lambda: numpy_recall(w, cues)])
    print(
        f"recall of 1,000 cues on 1,000 units: {1e3 * ours:.0f} ms, "
        f"NumPy {1e3 * theirs:.0f} ms: {theirs / ours:.1f}x"
    )


def kiii() -> None:
    """SciPy gets its fastest method and loosest tolerance that is as accurate as we are at 100 ms."""
    w, record = (net := nc.KIII()).matrix(), nc.Record(np.zeros((8, 4001)), dt=net.dt)
    a, b = np.vstack([np.tile(RATES, (49, 1)), 1 / np.array(DELAYS)]).T
    stiffness, damping = a * b, a + b

    def rate(t: float, state: np.ndarray) -> np.ndarray:
        x, speed = state[:53], state[53:]
        drive = w @ np.concatenate([pulse_density(x[:49]), x[49:]])
        return np.concatenate([speed, stiffness * (drive - x) - damping * speed])

    def solved(duration: float, method: str, tolerance: float) -> np.ndarray:
        absolute = tolerance * np.repeat([1, 400], 53)
        return solve_ivp(rate, (0, duration), net.x0, method, rtol=tolerance, atol=absolute).y[
            :53, -1
        ]

    exact = solved(0.1, "DOP853", 1e-12)
    error = abs(net.simulate(record).x[:53, 400] - exact).max()
    peers = []
    for method in ("RK45", "DOP853", "LSODA"):
        enough = next(
            x
            for x in np.geomspace(1e-3, 1e-10, 15)
            if abs(solved(0.1, method, x) - exact).max() <= error
        )
        peers.append(lambda method=method, enough=enough: solved(1, method, enough))
    ours, *theirs = timing.fastest([lambda: net.simulate(record), *peers])
    print(
        f"a second of KIII, to {error:.0e}: {1e3 * ours:.1f} ms, "
        f"solve_ivp {1e3 * min(theirs):.0f} ms: {min(theirs) / ours:.1f}x"
    )


if __name__ == "__main__":
    recall()
    kiii()

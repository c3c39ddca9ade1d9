"""The plain `identify` call on a closed-loop log, beside Box-Jenkins that is told the true orders.

    python benchmarks/box_jenkins.py [--seeds 10]

The plant is (z + 0.5)/(z^2 - 1.5 z + 0.7) under u = r - 0.15 y, where r is 1 or -1 at random. White
noise of unit size reaches the output through (z + 0.5)/(z - 0.95). The peer is pysib.
"""

import argparse
from time import perf_counter

import numpy as np
import pysib
from scipy.signal import lfilter

import nncontrol as nc
from nncontrol.display import table

B, F, GAIN, SAMPLES = np.array([0, 1, 0.5]), np.array([1, -1.5, 0.7]), 0.15, 2000
IMPULSE = np.eye(1, 60)[0]


def logged(seed: int) -> nc.Record:
    random = np.random.default_rng(seed)
    r, v = (
        random.choice([-1.0, 1], SAMPLES),
        lfilter([1, 0.5], [1, -0.95], random.normal(size=SAMPLES)),
    )
    y = lfilter(B, F + GAIN * B, r) + lfilter(F, F + GAIN * B, v)
    return nc.Record(r - GAIN * y, y)


def ours(record: nc.Record) -> np.ndarray:
    step = nc.identify(record, progress=False).model.step_response(samples=len(IMPULSE))
    return np.diff(step.outputs[0, 0], prepend=0)


def peer(record: nc.Record) -> np.ndarray:
    _, found = pysib.bj(record.u[0].copy(), record.y[0].copy(), 2, 1, 1, 2, 1)
    return lfilter(found["B"], found["F"], IMPULSE)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=10)
    records, truth = list(map(logged, range(parser.parse_args().seeds))), lfilter(B, F, IMPULSE)
    rows = [["", "error of the impulse response, median", "worst", "seconds"]]
    for name, method in (("identify", ours), ("Box-Jenkins", peer)):
        began = perf_counter()
        errors = [np.linalg.norm(method(x) - truth) / np.linalg.norm(truth) for x in records]
        rows.append(
            [
                name,
                f"{np.median(errors):.1%}",
                f"{max(errors):.1%}",
                (perf_counter() - began) / len(records),
            ]
        )
    print(table(rows))


if __name__ == "__main__":
    main()

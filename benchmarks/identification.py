"""Free-run test errors and times of the plain `identify` call.

    python benchmarks/identification.py DATA_FOLDER [--seeds 3] [--peer PYTHON] [record ...]
    python benchmarks/identification.py simulated

DATA_FOLDER holds the public records, laid out as `records.py` reads them. PYTHON is an
interpreter that has jax-sysid, which is then timed beside ours at a given model size.
"""

import argparse
import json
import subprocess
import tempfile
from pathlib import Path
from time import perf_counter

import numpy as np
import records
import simulated

import nncontrol as nc
from nncontrol.display import table


def tank_equations() -> nc.Diagram:
    """Two tanks that overflow at 10 V, the upper one partly into the lower."""

    def rate(x, u, p):
        upper, lower = np.sqrt(np.clip(x, 1e-3, 10))
        spilt = np.maximum(x - 10, 0) / 4
        inflow = p.inflow * upper + p.spill * spilt[0]
        return [
            p.pump * (u[0] - p.threshold) - p.upper * upper - spilt[0],
            inflow - p.lower * lower - spilt[1],
        ]

    parameters = {
        name: nc.Parameter(0.05, 1e-3, 1) for name in ("pump", "upper", "inflow", "lower")
    }
    parameters |= {"spill": nc.Parameter(0.5, 0, 3), "threshold": 0.0, "offset": 0.0}
    return nc.Continuous(
        rate, lambda x, u, p: np.minimum(x[1] + p.offset, 10), states=2, parameters=parameters, x0=5
    )


def measured(case: records.Case, structure: object, seed: int) -> list[float]:
    """The time, the band's coverage, the linear model's first error, and the model's errors."""
    result = nc.identify(case.train, structure, seed=seed)
    model, linear = result.model, result.model.baseline or result.model
    coverage = nc.validate(model, case.tests[0], warmup=case.warmup).coverage.mean()
    errors = (case.errors(lambda r, warmup, m=m: m.simulate(r, warmup).y) for m in (linear, model))
    return [result.seconds, coverage, next(errors)[0], *next(errors)]


def against_peer(name: str, case: records.Case, python: str) -> list[object]:
    states, hidden = (2, 12) if name == "silverbox" else (max(4, 2 * len(case.train.y)), 8)
    test = case.tests[0][0]
    with tempfile.TemporaryDirectory() as folder:
        np.savez(
            path := Path(folder) / "case.npz",
            u=case.train.u.T,
            y=case.train.y.T,
            test_u=test.u.T,
            test_y=test.y.T,
        )
        arguments = [
            Path(__file__).with_name("jax_sysid_peer.py"),
            path,
            states,
            hidden,
            case.warmup,
            int(name == "silverbox"),
        ]
        output = subprocess.run(
            [python, *map(str, arguments)], capture_output=True, text=True, check=True
        )
    seconds, y = json.loads(output.stdout.splitlines()[-1])
    first = case._replace(tests=[[test]])
    began = perf_counter()
    ours = nc.identify(case.train, nc.NeuralStateSpace(states, hidden), effort=0.1).model
    own_seconds = perf_counter() - began
    errors = (
        first.errors(run)[0]
        for run in (lambda r, w: ours.simulate(r, w).y, lambda r, w: np.array(y).T)
    )
    return [name, *errors, own_seconds, seconds, f"{seconds / own_seconds:.1f}x"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("names", nargs="*")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--peer")
    options = parser.parse_intermixed_args()
    if options.data.name == "simulated":
        cases = {name: make() for name, make in simulated.CASES.items()}
    else:
        cases = {name: records.CASES[name](options.data) for name in options.names or records.CASES}
    if options.peer:
        head = ["record", "our error", "jax-sysid's", "our seconds", "jax-sysid's", "faster"]
        print(
            table([head, *(against_peer(name, case, options.peer) for name, case in cases.items())])
        )
        return
    runs = [(name, case, None) for name, case in cases.items()]
    if "tanks" in cases:
        runs.append(("tanks, grey box", cases["tanks"], nc.GreyBox(tank_equations())))
    print(f"{'record':26}{'error':26}{'linear':10}{'in 95% band':14}seconds")
    for name, case, structure in runs:
        results = [measured(case, structure, seed) for seed in range(options.seeds)]
        seconds, coverage, linear, *errors = np.median(results, axis=0)
        shown = " / ".join(f"{error:.3g}" for error in errors)
        print(f"{name:26}{shown:26}{linear:<10.3g}{coverage:<14.0%}{seconds:.0f}", flush=True)


if __name__ == "__main__":
    main()

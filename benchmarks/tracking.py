"""The default and the neural design beside a PID and an MPC that are both given unfair knowledge.

    python benchmarks/tracking.py [plant ...]

Each plant is identified from 4,000 open-loop samples with 1% noise. The run has set-point steps
over the working range and the same noise; midway the actuator loses a quarter of its gain and a
load appears. The PID's gains are optimised on that very run. The MPC has the true nominal
equations, an extended Kalman filter with an input disturbance, and the best of nine settings of
its move penalty and filter on that run, where 1% less error is worth 5% more movement.
"""

import sys
from dataclasses import replace

import control as ct
import numpy as np
from ideal_mpc import IdealMPC
from joblib import Memory
from scipy.optimize import differential_evolution

import nncontrol as nc
import plants
from nncontrol.display import table

NOISE = 0.01
MOVEMENT_PER_ERROR = 5
PLANTS = {
    **{f"narendra{n}": lambda n=n: plants.narendra(n) for n in range(7, 12)},
    **{
        name: getattr(plants, name)
        for name in ("levitation", "reactor", "robot_arm", "spring", "tanks", "two_heaters")
    },
}
remembered = Memory("build/benchmarks", verbose=0).cache


@remembered
def identified(name: str) -> nc.Model:
    return nc.identify(PLANTS[name]().experiment(4000, NOISE)).model


def trial(plant: plants.Plant) -> tuple[np.ndarray, nc.Scenario]:
    hold = int(max(30, 8 / (1 - max(plant.poles))))
    shares = np.array(
        [
            [0.5, 0.9, 0.3, 0.7, 0.1, 0.6, 0.2, 0.8, 0.4, 1, 0.3],
            [0.5, 0.7, 0.5, 0.4, 0.2, 0.6, 0.4, 0.9, 0.6, 0.7, 0.4],
        ]
    )
    levels = np.interp(shares[: plant.diagram.noutputs], [0, 1], plant.set_points)
    noise = NOISE * plant.experiment().y.std(axis=1)
    return np.repeat(levels, hold, axis=1), nc.Scenario(
        noise, nc.Jump(0, 0.05 * np.ptp(plant.limits)), gain=nc.Jump(1, 0.75)
    )


def scores(plant: plants.Plant, y: np.ndarray, u: np.ndarray) -> tuple[float, float]:
    """The RMS distance from the reference model and the mean move, after the first set point."""
    r, _ = trial(plant)
    target = np.array(
        [row[0] + ct.forced_response(plant.reference_model, U=row - row[0]).y[0] for row in r]
    )
    start = r.shape[1] // 11
    return float(np.sqrt(np.mean((y - target)[:, start:] ** 2))), float(
        abs(np.diff(u[:, start:])).mean()
    )


def scored(plant: plants.Plant, controller: nc.Controller) -> tuple[float, float]:
    r, scenario = trial(plant)
    try:
        run = nc.closed_loop(plant.diagram, controller, r, scenario=scenario)
    except nc.DivergenceError:
        return np.inf, np.inf
    return scores(plant, run.y, run.u)


@remembered
def best_pid(name: str) -> tuple[float, float]:
    plant = PLANTS[name]()
    # Built without the design's review, which refuses a PID that cannot hold the plant.
    task = nc.design_controller(identified(name), plant.reference_model, plant.limits).task
    pid = nc.PID().build(task)
    ranges = {
        "loop_gain": (-2.5, 3),
        "integral": (-3, 1),
        "derivative": (-2, 2),
        "smoothing": (-1.5, 0),
        "anticipation": (-3, 0),
    }

    def outcome(logs: np.ndarray) -> tuple[float, float]:
        pid.diagram = pid.diagram.with_weights(dict(zip(ranges, 10**logs, strict=True)))
        return scored(plant, pid)

    tuned = np.clip(
        np.log10([pid.diagram.weights[key] for key in ranges]),
        *(np.transpose(list(ranges.values())) + np.array([[1e-6], [-1e-6]])),
    )
    best = differential_evolution(
        lambda x: min(outcome(x)[0], 1e9),
        list(ranges.values()),
        x0=tuned,
        maxiter=15,
        popsize=8,
        seed=0,
        polish=False,
    )
    return outcome(best.x)


@remembered
def best_mpc(name: str) -> tuple[float, float]:
    plant = PLANTS[name]()
    mpc = IdealMPC(plant, *trial(plant))
    outcomes = [
        scores(plant, *mpc.run(penalty, drift))
        for penalty in (0.03, 0.3, 3)
        for drift in (0.01, 0.3, 10)
    ]
    return min(
        outcomes,
        key=lambda pair: np.nan_to_num(pair[0] * pair[1] ** (1 / MOVEMENT_PER_ERROR), nan=np.inf),
    )


def random_scenario(plant: plants.Plant, random: np.random.Generator) -> nc.Scenario:
    weights = plant.diagram.weights
    parameters = {name: value * random.uniform(0.7, 1.3) for name, value in weights.items()}
    load = nc.Jump(0, 0.05 * np.ptp(plant.limits) * random.uniform(-1, 1), random.random())
    return replace(
        trial(plant)[1], load=load, gain=1, dropped=0.05 * random.random(), parameters=parameters
    )


def failures(plant: plants.Plant, controller: nc.Controller, runs: int) -> int:
    """Runs that diverge, leave the limits, or end up far outside the working range."""
    failed, (low, high) = 0, plant.set_points
    for seed in range(runs):
        scenario = random_scenario(plant, np.random.default_rng(seed))
        try:
            run = nc.closed_loop(
                plant.diagram, controller, trial(plant)[0], scenario=scenario, seed=seed
            )
            within = plant.limits[0] <= run.u.min() and run.u.max() <= plant.limits[1]
            failed += not (
                within and abs(run.y[:, -20:] - (low + high) / 2).max() < 3 * (high - low)
            )
        except nc.DivergenceError:
            failed += 1
    return failed


def measure(design: nc.Design, names: list[str]) -> None:
    rows, ratios = [], []
    for name in names:
        plant = PLANTS[name]()
        controller = nc.design_controller(
            identified(name), plant.reference_model, plant.limits, design=design
        )
        error, movement = scored(plant, controller)
        failed = failures(plant, controller, -(-1000 // len(PLANTS)))
        controller.adapting = False
        mpc = best_mpc(name)
        ratios.append(
            [
                error / mpc[0],
                movement / mpc[1],
                error / best_pid(name)[0],
                error / scored(plant, controller)[0],
            ]
        )
        rows.append([name, error, *(f"{x:.2f}" for x in ratios[-1]), failed])
        print(*rows[-1], file=sys.stderr)
    means = [f"{x:.2f}" for x in np.exp(np.log(ratios).mean(axis=0))]
    head = [
        type(design).__name__,
        "RMS error",
        "/ MPC",
        "movement / MPC",
        "/ PID",
        "/ frozen",
        "failed random runs",
    ]
    print(table([head, *rows, ["geometric mean", "", *means, sum(row[-1] for row in rows)]]))


if __name__ == "__main__":
    for design in (nc.Adaptive(), nc.NeuralIndirect()):
        measure(design, sys.argv[1:] or list(PLANTS))

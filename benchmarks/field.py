"""How often the plain `identify` call is right on field records, and whether it says so when not.

    python benchmarks/field.py [--first 2000] [--records 160] [--jobs 2] [--each]

A step test is right if the gain is within 10%: for a curved plant the mean slope across the
record, and for an integrator the final slope. A log of a loop is right if the controller designed
on the model does at least as well on the plant as the PI that ran during the log. A result is
flagged if its verdict holds any doubt.
"""

import argparse
import warnings
from typing import NamedTuple

import control as ct
import numpy as np
from field_records import KINDS, Field, field
from joblib import Parallel, delayed

import nncontrol as nc
from nncontrol.display import table

GAIN_TOLERANCE = 0.1


class Outcome(NamedTuple):
    kind: str
    error: float
    right: bool
    flagged: bool
    fit: bool
    feedback_found: bool
    step_coverage: float
    run_coverage: float
    seconds: float


def gain_error(case: Field, model: nc.Model) -> float:
    plant, u = case.plant, case.record.u[0]
    hold = int(plant.dead_time + (5 if plant.integrates else 12) * plant.lag)
    runs = [
        model.simulate(nc.Record(np.repeat([u[0], x], [1, hold]), dt=model.dt)).y[0]
        for x in (u.min(), u.max())
    ]
    ends = plant.curve(np.array([u.min(), u.max()]) - case.level)
    truth = np.ptp(ends) * plant.linear_response(np.ones(hold))
    found = runs[1] - runs[0]
    if plant.integrates:
        found, truth = np.diff(found), np.diff(truth)
    return abs(found[-1] / truth[-1] - 1)


def loop_ratio(case: Field, model: nc.Model) -> float:
    """The RMS error of our controller over the PI's, under the log's disturbances and new set points."""
    plant, record = case.plant, case.record
    samples, (gain, integral_time) = int(60 * plant.response_time) + 300, case.pi
    edges = np.linspace(0, samples, 6).astype(int)
    setpoint = np.repeat([0, 0.5, -0.3, 0.2, 0], np.diff(edges)) * np.ptp(case.setpoint)
    load, noise, span = case.disturbance(samples), case.noise(samples), 5 * np.ptp(record.u[0])
    speed = max(plant.dead_time / 2, plant.lag / 4, 2) * record.dt
    limits, usual = (case.level - span, case.level + span), list(record.u[1:, 0])
    try:
        controller = nc.design_controller(model, ct.tf(1, [speed, 1]), limits, manipulated=[0])
    except ValueError:
        return np.inf
    controller.reset(u=case.level, y=case.output_level)
    integral = 0.0

    def ours(r: float, y: float) -> float:
        return (
            controller.step(r + case.output_level, y + case.output_level, measured=usual or None)[0]
            - case.level
        )

    def pi(r: float, y: float) -> float:
        nonlocal integral
        integral += (r - y) / integral_time
        return gain * (r - y + integral)

    errors = []
    for law in (ours, pi):
        step, y, squares = plant.stepper(), 0.0, 0.0
        for r, w, v in zip(setpoint, load, noise, strict=True):
            squares += (r - y) ** 2
            y = step(plant.curve(law(r, y + v)) + w)
        errors.append(squares)
    return float(np.sqrt(errors[0] / errors[1]))


def step_coverage(case: Field, model: nc.Model) -> float:
    """From the end of the dead time, in the middle of the range."""
    step, plant = model.step_response(), case.plant
    slope = np.exp(plant.bend * (step.points[0, 0] - case.level))
    truth = slope * plant.linear_response(np.ones(len(step.time)))
    inside = np.abs(step.outputs[0, 0] - truth) <= step.half_width[0, 0]
    return float(inside[min(int(plant.dead_time) + 1, len(inside) - 1) :].mean())


def outcome(seed: int, each: bool = False, loops: bool = True) -> Outcome:
    case = field(seed)
    with warnings.catch_warnings(action="ignore"):
        result = nc.identify(case.record, progress=False)
        model, verdict = result.model, result.verdict
        error = (loop_ratio(case, model) if loops else 0) if case.pi else gain_error(case, model)
        coverage = nc.validate(model, case.fresh).coverage
    found = Outcome(
        case.kind,
        error,
        error <= (1 if case.pi else GAIN_TOLERANCE),
        bool(verdict.doubts),
        verdict.fit,
        (model.input_labels[0] in result.feedback) == bool(case.pi),
        step_coverage(case, model),
        0.0 if coverage is None else float(coverage[0]),
        result.seconds,
    )
    if each:
        chosen = next(attempt.label for attempt in result.tried if attempt.chosen)
        print(
            seed,
            *(f"{x:.2f}" if isinstance(x, float) else x for x in found),
            f"[{case.description}]",
            chosen,
            "|",
            str(verdict).split(";")[0],
            flush=True,
        )
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--first", type=int, default=2000, help="seeds below 2000 are for development"
    )
    parser.add_argument("--records", type=int, default=160)
    parser.add_argument("--jobs", type=int, default=2)
    parser.add_argument("--each", action="store_true", help="print each record's outcome")
    parser.add_argument(
        "--no-loops", action="store_true", help="count every log of a loop as right"
    )
    options = parser.parse_args()
    seeds = range(options.first, options.first + options.records)
    jobs = (delayed(outcome)(seed, options.each, not options.no_loops) for seed in seeds)
    outcomes = Parallel(options.jobs)(jobs)
    rows = [["", "records", "right", "wrong, flagged", "wrong in silence", "any doubt", "not fit"]]
    rows[0] += [
        "loop told apart",
        "step band",
        "run band",
        "median error",
        "seconds, median / most",
    ]
    for kind in (*KINDS, "all"):
        o = Outcome(
            *map(np.array, zip(*(x for x in outcomes if kind in (x.kind, "all")), strict=True))
        )
        shares = o.right, ~o.right & o.flagged, ~o.right & ~o.flagged, o.flagged, ~o.fit
        shares += o.feedback_found, o.step_coverage, o.run_coverage
        times = f"{np.median(o.seconds):.1f} / {o.seconds.max():.1f}"
        error = "" if kind == "all" else f"{np.median(o.error):.3f}"
        rows.append([kind, len(o.right), *(f"{x.mean():.1%}" for x in shares), error, times])
    print(table(rows))


if __name__ == "__main__":
    main()

"""What each command does with its arguments."""

from argparse import Namespace
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import nncontrol as nc
from nncontrol import pages
from nncontrol.arrays import positive
from nncontrol.cli.report import identification_page
from nncontrol.controllers.tuning import rehearse
from nncontrol.identification.validation.report import Validation
from nncontrol.interchange.writing import check_writable, write_atomically

# The 5% settling times of 1/(s + 1) and of 1/(s + 1)^2.
SETTLING = {1: 3.0, 2: 4.74}


class Outcome(NamedTuple):
    text: str
    figures: dict[str, Any]
    passed: bool = True


def demo(options: Namespace) -> Outcome:
    from matplotlib.backend_bases import FigureCanvasBase

    from nncontrol.cli.demo import run_demo

    first: Path = options.output
    if (kind := first.suffix[1:].lower()) not in FigureCanvasBase.get_supported_filetypes():
        raise ValueError(f"{first} is not a picture's name; end it with .png, .svg or .pdf")
    numbered = (first.with_stem(f"{first.stem}_{i}") if i > 1 else first for i in count(1))
    path = next(path for path in numbered if options.force or not path.exists())
    check_writable(path)
    text, errors, figure = run_demo()
    write_atomically(path, pages.rendered(figure, kind, 120))
    return Outcome(f"{text}\nSaved {path}", {"errors": errors, "figure": str(path)})


def identify(options: Namespace) -> Outcome:
    saved, page = _claimed_with_report(options)
    records = _records(options)
    result = nc.identify(records, effort=options.effort, seed=options.seed)
    nc.save(result.model, saved)
    check = nc.validate(result.model, records)
    write_atomically(page, identification_page(f"Model of {options.files[0].name}", result, check))
    verdict = result.verdict
    figures = {
        "model": str(saved),
        "report": str(page),
        "delay": result.delay,
        "notes": result.notes,
        "verdict": {"fit": verdict.fit, "doubts": verdict.doubts, "text": str(verdict)},
        "feedback": result.feedback,
        "drifting": result.drifting,
    }
    held_out = next(attempt.error for attempt in result.tried if attempt.chosen)
    return Outcome(
        f"{result}\nSaved {saved} and {page}",
        figures | {"held_out_error": held_out, "training": _scores(check)},
    )


def validate(options: Namespace) -> Outcome:
    (page,), model = _claimed(options, options.output), _loaded(options.model)
    check = nc.validate(model, _records(options, model), warmup=options.warmup)
    failure = _failure(check, options.min_fit)
    opening = [pages.Notice(failure, pages.BAD)] if failure else []
    title = f"{options.model.name} on {options.files[0].name}"
    write_atomically(page, pages.page(title, [*opening, *check.pieces()], {}))
    return Outcome(
        pages.as_text([repr(check), f"Saved {page}", *opening]),
        _scores(check) | {"report": str(page), "passed": not failure},
        not failure,
    )


def _failure(check: Validation, least_fit: float) -> str | None:
    if not np.isfinite(check.fit).all():
        return "An output has no fit"
    if (check.fit < least_fit).any():
        return f"The fit is below {least_fit:g}%"
    return "The record contradicts a gain of the model" if check.wrong_gains else None


def design(options: Namespace) -> Outcome:
    import control

    saved, page = _claimed_with_report(options)
    model, order = _loaded(options.model), options.order
    dt = model.dt or 1
    denominator = np.poly(
        [np.exp(-SETTLING[order] * dt / positive(options.settling_time, "--settling-time"))] * order
    )
    target = control.tf([denominator.sum(), *[0] * (order - 1)], denominator, dt)
    rates = options.rate_limit and np.array(options.rate_limit)
    controller = nc.design_controller(
        model,
        target,
        _pairs(options.limits, "--limits"),
        rate_limits=rates,
        sensor_range=_pairs(options.sensor_range, "--sensor-range"),
        safe_input=options.safe_input and np.squeeze(options.safe_input),
        manipulated=options.manipulated,
        adapt=not options.no_adapt,
        seed=options.seed,
    )
    nc.save(controller, saved)
    run, margins = rehearse(controller), nc.margins(controller)
    table = margins.to_string(index=False, float_format="{:.3g}".format)
    sections: dict[str, list[pages.Piece]] = {
        "The design": [pages.Printed(repr(controller))],
        "Set-point steps on the model": [pages.Printed(repr(run)), pages.Plot(run.plot, "Steps")],
        "Margins across the range": [pages.Printed(table)],
    }
    write_atomically(page, pages.page(f"Controller for {options.model.name}", [], sections))
    figures = {"controller": str(saved), "report": str(page), "notes": controller.notes}
    return Outcome(
        f"{controller}\n{run}\nSaved {saved} and {page}",
        figures | {"tracking_error": _plain(run.tracking_error)},
    )


def export(options: Namespace) -> Outcome:
    thing = nc.load(options.file)
    name = options.name or ("controller" if isinstance(thing, nc.Controller) else "model")
    if options.output.is_file():
        raise NotADirectoryError(
            f"{options.output} is a file; --output takes a folder for the C files"
        )
    if options.output.is_dir():
        _claimed(options, *(options.output / (name + ending) for ending in (".h", ".c", "_test.c")))
    written = nc.export_c(
        thing, options.output, name, precision="single" if options.single else "double"
    )
    return Outcome(repr(written), written._asdict() | {"files": list(map(str, written.files))})


def _claimed(options: Namespace, *paths: Path) -> tuple[Path, ...]:
    """The paths, checked before any long work begins."""
    for path in paths:
        check_writable(path)
        if path.exists() and not options.force:
            raise FileExistsError(
                f"{path} exists; choose another name with --output, or pass --force"
            )
    return paths


def _claimed_with_report(options: Namespace) -> tuple[Path, ...]:
    output: Path = options.output
    return _claimed(options, output, output.parent / f"{output.stem}_report.html")


def _pairs(ends: list[float] | None, option: str) -> tuple[list[float], list[float]] | None:
    if ends and len(ends) % 2:
        raise ValueError(f"{option} takes pairs of numbers: LOW HIGH")
    return (ends[::2], ends[1::2]) if ends else None


def _loaded(path: Path) -> nc.Diagram:
    if not isinstance(model := nc.load(path), nc.Diagram):
        raise ValueError(f"{path} holds a controller; give the model that identify saved")
    return model


def _records(options: Namespace, model: nc.Diagram | None = None) -> list[nc.Record]:
    sides: list[Any] = []
    for side in ("inputs", "outputs"):
        if (given := getattr(options, side)) is None and not (
            given := [(x, x) for x in getattr(model, side)]
        ):
            raise ValueError(f"the model's {side} have no names; give their columns with --{side}")
        sides.append(
            dict(given) if all(name for name, _ in given) else [column for _, column in given]
        )
    read = [set(side.values() if isinstance(side, dict) else side) for side in sides]
    if both := read[0] & read[1]:
        raise ValueError(f"the column {both.pop()!r} is in both --inputs and --outputs; keep one")
    passed_on = "time", "time_unit", "dt", "resample", "decimal", "sheet"
    settings = {name: getattr(options, name) for name in passed_on}
    if model is not None and options.dt is None and (options.time is None or options.resample):
        settings["dt"] = model.dt or None
    return [nc.read(path, *sides, **settings) for path in options.files]


def _plain(values: Any) -> Any:
    """As JSON allows: null for what is not finite."""
    return None if values is None else [float(x) if np.isfinite(x) else None for x in values]


def _scores(check: Validation) -> dict[str, Any]:
    scores = {
        name: _plain(getattr(check, name)) for name in ("rmse", "fit", "baseline_rmse", "coverage")
    }
    remarks = {"warnings": check.warnings, "notes": check.notes}
    return {"outputs": check.names, **scores, "horizon": check.horizon, **remarks}

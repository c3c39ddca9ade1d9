"""The `nncontrol` command: its arguments and its exit codes. The work is imported only to be done."""

import argparse
import io
import json
import re
import sys
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

EPILOG = """the whole job:
  nncontrol identify rig.csv --inputs pump --outputs level --time t
  nncontrol validate model.nnc fresh.csv --time t
  nncontrol design model.nnc --settling-time 60 --limits 0 10
  nncontrol export controller.nnc

exit codes: 0 done, 1 a check failed, 2 bad input or usage, 130 interrupted"""

# argparse takes -1e3 and -inf for options, but not once they have a space in front.
NEGATIVE = re.compile(r"-(\.?\d|inf)", re.IGNORECASE)


def _column(text: str) -> tuple[str, str | int]:
    """pump, pump=uVal, 2, or pump=2."""
    name, _, column = text.lstrip().rpartition("=")
    return name or ("" if column.isdigit() else column), int(column) if column.isdigit() else column


def _add_record(parser: argparse.ArgumentParser, required: bool) -> None:
    parser.add_argument(
        "files",
        nargs="+",
        type=Path,
        help="text, Excel, MAT or NumPy files, one for each experiment",
    )
    for side in ("inputs", "outputs"):
        text = (
            "columns by name, by position from 0, or as NAME=COLUMN"
            + " (default: the model's)" * (not required)
        )
        parser.add_argument(
            f"--{side}", nargs="+", type=_column, required=required, metavar="COLUMN", help=text
        )
    parser.add_argument(
        "--time",
        type=lambda text: _column(text)[1],
        metavar="COLUMN",
        help="the column of times, clock times or dates",
    )
    parser.add_argument(
        "--time-unit",
        type=_name_or_number,
        metavar="UNIT",
        help="of that column, such as ms or a number of seconds, if the file does not say",
    )
    parser.add_argument("--dt", type=float, help="the sample time, if there is no such column")
    parser.add_argument(
        "--resample", action="store_true", help="put uneven samples on an even grid"
    )
    parser.add_argument(
        "--decimal",
        choices=[".", ","],
        metavar="MARK",
        help="'.' or ',', if the numbers leave it in doubt",
    )
    parser.add_argument("--sheet", help="the workbook's sheet, if several have the columns")


def _parser() -> argparse.ArgumentParser:
    raw = argparse.RawDescriptionHelpFormatter
    parser = argparse.ArgumentParser(
        "nncontrol",
        description="From a logged experiment to an adaptive controller in C.",
        epilog=EPILOG,
        formatter_class=raw,
    )
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, purpose: str, output: str, what: str) -> argparse.ArgumentParser:
        added = commands.add_parser(name, help=purpose, description=purpose.capitalize() + ".")
        added.add_argument(
            "-o", "--output", type=Path, default=Path(output), help=f"{what} (default: {output})"
        )
        added.add_argument("--force", action="store_true", help="overwrite files that exist")
        added.add_argument("--json", action="store_true", help="print the result as JSON")
        return added

    command(
        "demo",
        "identify and control a simulated plant",
        "nncontrol_demo.png",
        "the figure, numbered if it exists",
    )
    identify = command(
        "identify",
        "fit a model to logged records",
        "model.nnc",
        "the model; its report goes beside it",
    )
    _add_record(identify, True)
    identify.add_argument("--effort", type=float, default=1.0, help="scales the work (default: 1)")
    validate = command(
        "validate", "score a model on fresh records", "validation.html", "the report"
    )
    validate.add_argument("model", type=Path, help="a file from identify")
    _add_record(validate, False)
    validate.add_argument(
        "--warmup", type=int, help="samples that set the state and are not scored"
    )
    validate.add_argument(
        "--min-fit",
        type=float,
        default=0,
        metavar="PERCENT",
        help="exit with 1 below this fit (default: 0)",
    )
    design = command(
        "design",
        "design an adaptive controller for a model",
        "controller.nnc",
        "the controller; its report goes beside it",
    )
    design.add_argument("model", type=Path, help="a file from identify")
    design.add_argument(
        "--settling-time",
        type=float,
        required=True,
        help="of the reference model, to within 5%%: in seconds, or in the unit of --dt",
    )
    design.add_argument(
        "--order", type=int, choices=[1, 2], default=2, help="of the reference model (default: 2)"
    )
    design.add_argument(
        "--limits",
        nargs="+",
        type=float,
        metavar="LOW HIGH",
        help="one pair, or a pair for each input (default: the record's range)",
    )
    design.add_argument(
        "--sensor-range",
        nargs="+",
        type=float,
        metavar="LOW HIGH",
        help="one pair, or a pair for each output; readings outside it are left out",
    )
    design.add_argument(
        "--safe-input",
        nargs="+",
        type=float,
        metavar="VALUE",
        help="the input while a sensor is dead: one value, or one for each input",
    )
    design.add_argument(
        "--rate-limit",
        nargs="+",
        type=float,
        metavar="STEP",
        help="the largest change of each input in one sample",
    )
    design.add_argument(
        "--manipulated",
        nargs="+",
        type=lambda text: _column(text)[1],
        metavar="INPUT",
        help="the inputs to move, by name or position; the others are measured disturbances",
    )
    design.add_argument("--no-adapt", action="store_true", help="switch online learning off")
    for seeded in (identify, design):
        seeded.add_argument("--seed", type=int, default=0, help="fixes the result (default: 0)")
    export = command("export", "write a model or a controller as C", "firmware", "the folder")
    export.add_argument("file", type=Path, help="a file from identify or design")
    export.add_argument("--name", help="the prefix of the C files and functions")
    export.add_argument("--single", action="store_true", help="use float, not double")
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A channel's name may hold letters that the terminal's encoding lacks.
        sys.stdout.reconfigure(errors="backslashreplace")
    words = sys.argv[1:] if arguments is None else arguments
    options = _parser().parse_args([f" {x}" if NEGATIVE.match(x) else x for x in words])
    try:
        import matplotlib

        from nncontrol.cli import commands

        matplotlib.use("Agg")
        with warnings.catch_warnings():
            warnings.showwarning = _show_warning
            outcome = getattr(commands, options.command)(options)
    except (ValueError, TypeError, OSError) as error:
        print(json.dumps({"error": str(error)}) if options.json else "", end="")
        print(f"nncontrol {options.command}: {_in_shell_terms(str(error))}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130
    print(json.dumps(outcome.figures) if options.json else outcome.text)
    return 0 if outcome.passed else 1


def _show_warning(message: Any, *_: Any, **__: Any) -> None:
    print(f"Warning: {message}", file=sys.stderr)


def _name_or_number(text: str) -> str | float:
    try:
        return float(text)
    except ValueError:
        return text


def _in_shell_terms(message: str) -> str:
    for name in (
        "time",
        "time_unit",
        "dt",
        "sheet",
        "decimal",
        "manipulated",
        "limits",
        "sensor_range",
        "safe_input",
    ):
        message = message.replace(f" {name}=", f" --{name.replace('_', '-')} ")
    return (
        message.replace("resample=True", "--resample").replace(" ,", ",").replace("  ", " ").strip()
    )

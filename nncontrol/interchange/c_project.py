"""A model or a controller as a header, a source file and a self-test."""

import re
import textwrap
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from nncontrol.arrays import Array
from nncontrol.backends.c import CBody
from nncontrol.controllers.controller import Controller
from nncontrol.controllers.specification import Specification
from nncontrol.controllers.tuning import stage
from nncontrol.diagrams.diagram import Diagram
from nncontrol.diagrams.simulation import free_run
from nncontrol.graph.symbols import symbol
from nncontrol.interchange.files import PathLike
from nncontrol.interchange.writing import write_atomically
from nncontrol.models.model import Model
from nncontrol.records.excitation import random_steps
from nncontrol.simulation.compiled_loop import run_compiled
from nncontrol.simulation.scenario import Scenario
from nncontrol.simulation.status import Status

REPLAYED_STEPS, RAMP = 200, 5


class Export(NamedTuple):
    """The files written, and what one step needs."""

    files: list[Path]
    state_bytes: int
    stack_bytes: int
    operations: int
    libm_calls: int

    def __repr__(self) -> str:
        return f"Wrote {', '.join(map(str, self.files))}\n{self.needs}"

    @property
    def needs(self) -> str:
        return (
            f"RAM: {self.state_bytes:,} bytes of state and about {self.stack_bytes:,} of stack. "
            f"A step: {self.operations:,} operations and {self.libm_calls:,} calls of libm."
        )


class _Interface(NamedTuple):
    """What differs between a controller and a model. Signals map each argument to its channels."""

    diagram: Diagram
    state: Array
    signals: dict[str, tuple[str, ...]]
    result: tuple[str, tuple[str, ...]]
    replayed: Array
    is_controller: bool
    safeguards: Sequence[str] = ()
    # The place in the state of the switch for adaptation.
    switch: int = 0


def export_c(
    thing: Diagram | Controller,
    folder: PathLike,
    name: str | None = None,
    *,
    precision: str = "double",
) -> Export:
    """Write name.h, name.c and name_test.c: C99 without heap or globals, using libm alone.

    A controller keeps its adaptation and its guard, and starts from its present state.

    Args:
        name: The prefix of the files and of everything in them. By default "controller" or "model".
        precision: "double", or "single" for processors whose floating point is 32 bits wide.
    """
    if precision not in ("double", "single"):
        raise ValueError(f"precision must be 'double' or 'single', not {precision!r}")
    face = _interface(thing)
    name = name or ("controller" if face.is_controller else "model")
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]{0,47}", name):
        raise ValueError(
            f"the name {name!r} is no C identifier; use letters, digits and underscores"
        )
    x, signals = symbol(face.diagram.nstates), symbol(face.diagram.ninputs)
    following, results = face.diagram.step(x, signals)
    single = precision == "single"
    body = CBody({"x": x, "in": signals}, {"next": following, "out": results}, single)
    size = 4 if body.single else 8
    files = [Path(folder) / (name + ending) for ending in (".h", ".c", "_test.c")]
    stack = body.work + x.size + signals.size + results.size
    export = Export(files, size * x.size, size * stack, body.operations, body.calls)
    texts = (
        _header(name, face, body, export),
        _source(name, face, body),
        _self_test(name, face, body),
    )
    Path(folder).mkdir(parents=True, exist_ok=True)
    for path, text in zip(files, texts, strict=True):
        write_atomically(path, text.encode("ascii"))
    return export


def _interface(thing: Diagram | Controller) -> _Interface:
    if isinstance(thing, Controller):
        return _controller_interface(thing)
    if not isinstance(thing, Diagram):
        raise TypeError(
            f"export_c takes a diagram, a model or a controller, not {type(thing).__name__}"
        )
    if thing.is_continuous:
        raise ValueError(f"{thing.name!r} is continuous; export its .discretize(dt)")
    shares = [random_steps(REPLAYED_STEPS, (0, 1), seed=i) for i in range(thing.ninputs)]
    low, high = thing.domain.inputs if isinstance(thing, Model) else (0, 1)
    replayed = low + (high - low) * np.reshape(shares, (-1, REPLAYED_STEPS)).T
    signals, result = {"u": thing.input_labels}, ("y", thing.output_labels)
    return _Interface(thing, thing.x0, signals, result, replayed, is_controller=False)


def _controller_interface(controller: Controller) -> _Interface:
    if not controller.is_compiled:
        raise ValueError(
            "predictive control calls a solver at every step, so it cannot be exported; "
            "use the default design"
        )
    task, sensed = controller.specification, controller.ports.outputs
    moved, measured = map(task.input_names, (task.manipulated, task.measured))
    signals = {"r": sensed, "y": sensed, "applied": moved, "measured": measured}
    replayed = _made_up(task) if controller.model is None else _steered(controller)
    return _Interface(
        controller.diagram,
        controller.state,
        signals,
        ("u", moved),
        replayed,
        True,
        controller.safeguards,
        controller.layout.places["learning"].start,
    )


def _made_up(task: Specification) -> Array:
    """Rows of the arguments of `step` for a controller without a model: outputs that follow steps
    of their set points along ramps, within the sensors' ranges."""
    steps = [
        random_steps(REPLAYED_STEPS, (0.3, 0.7), seed=i)
        for i in range(len(task.ports.inputs) + task.outputs)
    ]
    low, high = task.sensor_range
    width = np.where(np.isfinite(high - low), high - low, 1)
    low = np.where(np.isfinite(low), low, np.minimum(high - 1, 0))
    r = low + width * np.transpose(steps[: task.outputs])
    ramp = np.maximum(np.arange(REPLAYED_STEPS)[:, None] - np.arange(1, RAMP + 1), 0)
    applied = np.full((REPLAYED_STEPS, task.moves), np.nan)
    return np.column_stack([r, r[ramp].mean(axis=1), applied, *steps[task.outputs + task.moves :]])


def _steered(controller: Controller) -> Array:
    """Rows of the arguments of `step`, while it takes its model through some set points."""
    task, diagram, model = controller.task, controller.diagram, controller.task.model
    low, high = model.domain.outputs
    levels = low + np.outer([0.5, 0.7, 0.35, 0.6, 0.4], high - low)
    r = np.repeat(levels @ np.linalg.inv(task.reference.gain).T, REPLAYED_STEPS // 2, axis=0)
    setting = stage(task, r, Scenario(), model.domain.inputs.mean(axis=0)[task.manipulated])
    run, _ = run_compiled(model, model.x0, diagram, diagram.x0, setting)
    applied = np.vstack([np.full(task.moves, np.nan), run.shown[:-1, : task.moves]])
    return np.hstack([r, run.y, applied, setting.upsets.measured])


def _step_signature(name: str, face: _Interface, real: str) -> str:
    arguments = [
        f"{name}_state *state",
        *(f"const {real} *{x}" for x in face.signals),
        f"{real} *{face.result[0]}",
    ]
    return f"{'int' if face.is_controller else 'void'} {name}_step({', '.join(arguments)})"


def _as_comment(text: str) -> str:
    """Only characters that can neither end a comment, nor continue a line, nor form a trigraph."""
    return re.sub(r"[^A-Za-z0-9 _.,:;'()\[\]%+-]", "_", text)


def _header(name: str, face: _Interface, body: CBody, export: Export) -> str:
    channels = [*face.signals.items(), face.result]
    listing = "".join(
        f"\n *   {x}[{len(names)}]: {', '.join(_as_comment(n)[:60] for n in names) or 'none'}"
        for x, names in channels
    )
    listing += "\n *" * face.is_controller + "".join(
        f"\n * {line}"
        for text in face.safeguards
        for line in textwrap.wrap(_as_comment(text), 96, subsequent_indent="    ")
    )
    period = f" Call step every {face.diagram.dt:g} units of time." if face.diagram.dt else ""
    flags = ",\n".join(f"    {name.upper()}_{flag.name} = {flag.value}" for flag in Status)
    extras = f"""
/* step returns a sum of these. applied, the input that really reached the plant at the last
 * sample, and measured may be NULL. u is always finite and within the limits. */
enum {{
{flags}
}};

void {name}_set_adapting({name}_state *state, int adapting);
"""
    return f"""/* Generated by nncontrol.{period}
 * {export.needs}
 * Do not compile with -ffast-math, which removes the checks for NaN.
 *{listing}
 */
#ifndef {name}_H_INCLUDED
#define {name}_H_INCLUDED

#ifdef __cplusplus
extern "C" {{
#endif

typedef struct {{
    {body.real} x[{max(len(face.state), 1)}];
}} {name}_state;

void {name}_init({name}_state *state);
{_step_signature(name, face, body.real)};
{extras * face.is_controller}
#ifdef __cplusplus
}}
#endif

#endif
"""


def _rows(values: Array, body: CBody) -> str:
    items = [body.number(value) for value in values.ravel()] or ["0"]
    return ",\n    ".join(", ".join(items[i : i + 6]) for i in range(0, len(items), 6))


def _source(name: str, face: _Interface, body: CBody) -> str:
    real, n, (result, outputs) = body.real, len(face.state), face.result
    sizes = {"in": face.diagram.ninputs, "out": face.diagram.noutputs, "next": n, "work": body.work}
    lines = [
        f"{real} {', '.join(f'{x}[{max(size, 1)}]' for x, size in sizes.items())};",
        f"const {real} *x = state->x;",
    ]
    start = 0
    for argument, names in face.signals.items():
        optional = argument in ("applied", "measured")
        value = f"{argument} ? {argument}[i] : NAN" if optional else f"{argument}[i]"
        copy = f"for (int i = 0; i < {len(names)}; i++) in[{start} + i] = {value};"
        lines.append(copy if names else f"(void){argument};")
        start += len(names)
    lines += ["(void)x, (void)in, (void)next, (void)work;", "", *body.statements, ""]
    lines += [f"for (int i = 0; i < {n}; i++) state->x[i] = next[i];"] * (n > 0)
    lines.append(f"for (int i = 0; i < {len(outputs)}; i++) {result}[i] = out[i];")
    lines += [f"return (int)out[{len(outputs)}];"] * face.is_controller
    statements = "\n".join(f"    {line}".rstrip() for line in lines)
    switch = f"""
void {name}_set_adapting({name}_state *state, int adapting)
{{
    state->x[{face.switch}] = adapting ? 1 : 0;
}}
"""
    tables = "\n".join(body.tables)
    return f"""/* Generated by nncontrol. See {name}.h. */
#include <math.h>

#include "{name}.h"

static const {name}_state initial = {{{{
    {_rows(face.state, body)}
}}}};
{tables}

void {name}_init({name}_state *state)
{{
    *state = initial;
}}
{switch * face.is_controller}
{_step_signature(name, face, real)}
{{
{statements}
}}
"""


def _self_test(name: str, face: _Interface, body: CBody) -> str:
    real, outputs = body.real, len(face.result[1])
    with np.errstate(all="ignore"):
        expected = free_run(face.diagram, face.replayed, face.state).y[:, :outputs]
    steps = max(1, int(np.logical_and.accumulate((np.abs(expected) < 1e30).all(axis=1)).sum()))
    rows = np.hstack([face.replayed, expected])[:steps]
    sizes = np.ptp(expected[:steps], axis=0) + 1e-3 * np.abs(expected[:steps]).max(axis=0)
    tolerance = (0.02 if body.single else 1e-6) * sizes + 1e-30
    starts = np.cumsum([0, *map(len, face.signals.values())])
    return f"""/* Replays steps recorded in Python, and exits with 0 if {name}.c gives the same.
 *   cc -std=c99 {name}.c {name}_test.c -lm && ./a.out */
#include <math.h>
#include <stdio.h>

#include "{name}.h"

static const {real} tolerance[{outputs}] = {{{_rows(tolerance, body)}}};
static const {real} recorded[{rows.size}] = {{
    {_rows(rows, body)}
}};

int main(void)
{{
    {name}_state state;
    {real} result[{outputs}];
    {name}_init(&state);
    for (int k = 0; k < {steps}; k++) {{
        const {real} *row = recorded + {rows.shape[1]} * k;
        {name}_step(&state, {", ".join(f"row + {start}" for start in starts[:-1])}, result);
        for (int i = 0; i < {outputs}; i++) {{
            {real} error = result[i] - row[{starts[-1]} + i];
            if (!(-tolerance[i] <= error && error <= tolerance[i])) {{
                printf("step %d differs from Python's\\n", k);
                return 1;
            }}
        }}
    }}
    puts("{steps} steps match Python's");
    return 0;
}}
"""

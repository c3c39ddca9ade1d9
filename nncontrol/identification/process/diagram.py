"""Fitted process models as one wired diagram: for each pair a curve and then linear dynamics, as in
configuration 1, and for each output a sum with any integrator."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from nncontrol.arrays import Array
from nncontrol.diagrams.connections import wire
from nncontrol.diagrams.diagram import Diagram
from nncontrol.diagrams.parameters import Parameter, constant
from nncontrol.identification.process.pairs import Pair, curve_terms
from nncontrol.identification.process.regression import ProcessRegression, linear_step
from nncontrol.models.core import Core
from nncontrol.models.dead_time import Taps

# Of the difference quotients of the weights, in standard deviations of the parameters.
STEP = 1e-4


def process_core(
    outputs: Sequence[ProcessRegression], deviations: Sequence[Array] | None = None
) -> Core:
    """`deviations` has rows for each output, in its regression's coordinates."""
    pairs = [pair for fit in outputs for pair in fit.pairs]
    keys, inputs = (
        [(pair.input, int(pair.dead_time)) for pair in pairs],
        outputs[0].batch.u.shape[1],
    )
    taps = sorted({*keys, *((i, 0) for i in range(inputs) if i not in dict(keys))})
    blocks, sources, results, slopes = list[Diagram](), list[list[int]](), [], []

    def add(block: Diagram, read: list[int]) -> int:
        blocks.append(block)
        sources.append(read)
        return len(taps) + len(blocks) - 1

    rows = max(map(len, deviations)) if deviations else 0
    for output, fit in enumerate(outputs):
        weights, ends = _weights(fit, fit), []
        # No output's parameters touch another output, so all of them share the rows.
        moves = np.zeros((rows, len(fit.start)))
        if deviations:
            moves[: len(deviations[output]), : fit.shared] = deviations[output]
        moved = [_weights(fit.at(fit.start + STEP * move), fit) for move in moves]
        changes = [
            np.reshape([(x[i] - w) / STEP for x in moved], (rows, *w.shape))
            for i, w in enumerate(weights)
        ]
        for index, pair in enumerate(fit.pairs):
            name, wire_in = (
                f"u{pair.input} to y{output}",
                taps.index((pair.input, int(pair.dead_time))),
            )
            if pair.curve:
                wire_in = add(_curve(f"curve of {name}", fit, pair), [wire_in])
                slopes.append(changes[2 * index])
            block, own = _lags(name, fit, index, weights[2 * index + 1], changes[2 * index + 1])
            ends.append(add(block, [wire_in]))
            slopes.append(own)
        results.append(add(_sum(f"y{output}", fit, weights[-1]), ends))
        slopes.append(changes[-1])
    diagram = wire("process", blocks, sources, len(taps), results)
    sides = np.array(taps, np.int64).reshape(-1, 2).T
    return Core(diagram, Taps(*sides), np.hstack(slopes) if deviations else None)


def _first_drive(fit: ProcessRegression, pair: Pair) -> float:
    return float([1, *pair.curve] @ fit.drives(pair, 0)[:, 0])


def _weights(fit: ProcessRegression, nominal: ProcessRegression) -> list[Array]:
    """Each pair's curve and matrices behind the `nominal` delay line, and then the sum's weights."""
    found = []
    for pair, own in zip(fit.pairs, nominal.pairs, strict=True):
        system = pair.sampled(pair.shape[None], int(own.dead_time))[0]
        system[-1] *= pair.gain
        found += [np.array(pair.curve), system]
    # At rest, the first inputs are those at which an integrator is in balance.
    inflow = sum(pair.gain * _first_drive(fit, pair) for pair in fit.pairs if pair.integrator)
    return [
        *found,
        np.array([fit.offset, fit.slope if fit.has_slope else -inflow][: 1 + fit.integrates]),
    ]


def _curve(name: str, fit: ProcessRegression, pair: Pair) -> Diagram:
    def step(x: Any, u: Any, p: Any) -> tuple[Any, Any]:
        return x, u + p.weights @ np.array(
            curve_terms(u[0], p.range[0], p.range[1], len(pair.curve))
        )

    u = fit.batch.u[:, pair.input]
    parameters = {"weights": Parameter(pair.curve), "range": constant([u.min(), u.max()])}
    return Diagram(name, step, inputs=1, parameters=parameters)


def _lags(
    name: str, fit: ProcessRegression, index: int, system: Array, changes: Array
) -> tuple[Diagram, Array]:
    """The block, and the changes of its parameters. A whole dead time needs no previous input."""
    pair, used = fit.pairs[index], (system != 0) | (changes != 0).any(axis=0)
    rest = np.linalg.solve(np.eye(len(system) - 1) - system[:-1, :-1], system[:-1, -1])
    x0 = rest * _first_drive(fit, pair) + fit.initial(index, 0)[: len(rest)]
    first, used[0] = int(not used[:, 0].any()), False
    kept = np.s_[..., first:, first:]
    parameters = {"system": Parameter(system[kept], trainable=used[kept])}
    block = Diagram(
        name, linear_step, inputs=1, states=len(x0) - first, parameters=parameters, x0=x0[first:]
    )
    return block, changes[kept][:, used[kept]]


def _sum(name: str, fit: ProcessRegression, weights: Array) -> Diagram:
    step = partial(_summed, np.array([pair.integrator for pair in fit.pairs], bool))
    x0 = fit.states[0, -1] if fit.states is not None and fit.integrates else 0.0
    options: dict[str, Any] = {"states": int(fit.integrates), "x0": x0}
    return Diagram(name, step, inputs=len(fit.pairs), parameters={"offsets": weights}, **options)


def _summed(integrated: np.ndarray, x: Any, u: Any, p: Any) -> tuple[Any, Any]:
    y = p.offsets[:1] + u @ ~integrated
    return (x + p.offsets[1] + u @ integrated, y + x) if integrated.any() else (x, y)

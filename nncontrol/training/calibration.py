"""Measures the signals at each network's ports, from which its weights get their coordinates.

A network's inputs can be read off a run. Its outputs are not in the record, so a test signal takes
their place, with the mean that fits the record best and the size that moves an output by its spread.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from nncontrol.arrays import Array, locked
from nncontrol.diagrams.batch import Batch
from nncontrol.diagrams.diagram import Diagram
from nncontrol.diagrams.sampling import sampled_for
from nncontrol.diagrams.simulation import DIVERGED, Trajectory, free_run
from nncontrol.training.moments import Moments
from nncontrol.training.ports import (
    PortLayer,
    excerpt,
    offset_biases,
    probe_of,
    seen_only_through,
)
from nncontrol.training.rescaling import with_centred_memories, with_rescaled_layers

# Signals are measured on at most this many numbers, or else on the fewest samples.
MOST_NUMBERS, FEWEST_SAMPLES = 2_000_000, 2_000
# Sizes need not be exact. They are found to this share, within this many decades of 1.
PRECISION, DECADES = 0.01, 18
# For the memories to settle, and for the fit of the means. Either usually takes a few.
MOST_ITERATIONS = 50


def calibrated(diagram: Diagram, batch: Batch, layers: list[PortLayer], spreads: Array) -> Diagram:
    """The diagram with these layers standardised, for outputs of these spreads.

    A network that is still as it was drawn becomes the same function of the standardised signals,
    and the memories in front of it start at rest. Any other keeps its weights.
    """
    memories = diagram.memories & seen_only_through(diagram, [x for x in layers if x.drawn])
    centred = with_centred_memories(diagram.replace(memories=memories), batch)
    with np.errstate(all="ignore"):
        return _Calibration(centred, batch, layers, spreads).run()


class _Calibration:
    """What has been measured so far.

    Attributes:
        inputs: The moments of what each layer reads.
        mean: Of each output of each network.
        size: Of the same, or 0 if that is not known yet.
        playing: The size of the test signal that stands in for it.
    """

    def __init__(self, diagram: Diagram, batch: Batch, layers: list[PortLayer], spreads: Array):
        self.diagram, self.layers, self.spreads = diagram, layers, spreads
        self.biases = offset_biases(diagram, layers)
        self.probe, self.shapes = probe_of(diagram, layers)
        width = self.probe.ninputs + self.probe.noutputs + diagram.nstates
        self.batch = excerpt(batch, max(FEWEST_SAMPLES, MOST_NUMBERS // width))
        self.owners = np.repeat(range(len(layers)), [x.units * x.port.output for x in layers])
        self.drawn = np.array([x.drawn for x in layers])[self.owners]
        self.has_mean = self.drawn & np.array([bool(x.bias) for x in layers])[self.owners]
        self.mean, self.size, self.playing = np.zeros((3, len(self.owners)))
        self.inputs = [Moments.of(np.zeros((1, x.port.inputs))) for x in layers]
        self.signals = _test_signals(self.batch, len(self.owners))
        self.x0, self.memories = diagram.x0, diagram.memories
        idle = self.batch._replace(u=self._probe_inputs(0, 0))
        self.probe = sampled_for(self.probe.with_weights(self._probing_weights()), idle)

    def run(self) -> Diagram:
        # Each round settles at least one more layer of a chain.
        for _ in range(2 * len(self.layers) + 1):
            before = self.inputs
            self._measure_inputs()
            if not self.size.all():
                self._measure_outputs()
            elif all(map(_are_alike, before, self.inputs)):
                break
        diagram = self._standardised()
        return diagram.replace(x0=locked(self._start()), memories=np.zeros_like(self.memories))

    def _start(self) -> Array:
        """The memories at rest for the records' mean inputs and first outputs.

        One that this puts within a spread of zero stays at zero, which is exact after a cold start.
        """
        if not self.memories.any():
            return self.x0
        firsts = [
            y[np.isfinite(y).argmax(axis=0), range(y.shape[1])] for _, y in self.batch.records()
        ]
        self._fit_means(self.size, Moments.of(np.array(firsts)).mean + 0 * self.batch.y)
        spreads = self._settle_memories()
        return np.where(self.memories & (abs(self.x0) < spreads), 0, self.x0)

    def _probe_inputs(self, means: Array | float, sizes: Array | float) -> Array:
        return np.hstack(
            [self.batch.u, np.broadcast_to(means, self.signals.shape), sizes * self.signals]
        )

    def _simulate(
        self, shift: Array | float = 0.0, louder: Array | float = 0.0, with_states: bool = False
    ) -> Trajectory:
        """A run with test signals for the drawn networks' outputs, with their means and sizes raised."""
        u = self._probe_inputs(self.mean + shift, self.playing + louder)
        return free_run(self.probe, u, self.x0, self.batch.spans, with_states)

    def _settle_memories(self) -> Array:
        """Start them from their means along the run. Returns the spread of every state."""
        for _ in range(MOST_ITERATIONS):
            states, last = Moments.of(self._simulate(with_states=True).x), self.x0
            self.x0 = np.where(self.memories, states.mean, last)
            if (abs(self.x0 - last) <= PRECISION * states.spread).all():
                break
        return states.spread

    def _measure_inputs(self) -> None:
        self.probe = self.probe.with_weights(self._probing_weights())
        if self.memories.any():
            self._settle_memories()
        ends = np.cumsum([len(self.spreads), *(uses * width for uses, width in self.shapes)])
        _, *read, _ = np.split(self._simulate().y, ends, axis=1)
        self.inputs = [
            Moments.of(rows.reshape(len(rows) * uses, width))
            for rows, (uses, width) in zip(read, self.shapes, strict=True)
        ]

    def _measure_outputs(self) -> None:
        """Size those that reach the record's outputs, or else another network's varying input."""
        base, waiting, m = self._simulate().y, self.size == 0, len(self.spreads)
        read, units = Moments.of(base[:, m:]), np.eye(len(self.size))
        for limits in (np.inf, np.where(read.varies, read.spread, np.inf)):
            yardsticks = np.append(self.spreads, np.broadcast_to(limits, read.spread.shape))
            sizes = np.zeros(len(units))
            sizes[waiting] = [self._factor(unit, base, yardsticks) for unit in units[waiting]]
            if sizes.any():
                # Outputs that are added up share the spread between them.
                share = self._factor(self.drawn * sizes, base, yardsticks)
                self._fit_means(sizes, self.batch.y)
                break
        else:
            # Between two networks, any size serves.
            sizes, share = self.owners == self.owners[waiting.argmax()], 1
        self.size = np.where(waiting, sizes, self.size)
        self.playing = self.playing + waiting * self.drawn * share * sizes

    def _factor(self, sizes: Array, base: Array, yardsticks: Array) -> float:
        """On test signals of these sizes, that moves some signal by its yardstick. 0 if none does."""

        def effect(factor: float) -> float:
            change = (self._simulate(louder=factor * sizes).y - base) / yardsticks
            return float(np.sqrt(np.mean(change[:, np.isfinite(yardsticks)] ** 2, axis=0)).max())

        return _where_one(effect)

    def _fit_means(self, sizes: Array, target: Array) -> None:
        """Of the outputs that have a size here, by Gauss-Newton with differences of that size."""
        from scipy.linalg import pinv

        steps, measured = np.diag(sizes)[self.has_mean & (sizes > 0)], np.isfinite(target)

        def errors(change: Array) -> Array:
            y = self._simulate(change).y[:, : len(self.spreads)]
            return ((y - target) / self.spreads)[measured] / np.sqrt(measured.sum())

        now = errors(0 * self.mean)
        for _ in range(MOST_ITERATIONS if len(steps) else 0):
            slopes = np.column_stack([errors(step) - now for step in steps])
            # A mean that the outputs hardly show, as behind a washout, is left alone.
            change = -pinv(np.nan_to_num(slopes, posinf=0, neginf=0), atol=PRECISION) @ now @ steps
            if not (after := errors(change)) @ after < now @ now - PRECISION**2:
                break
            self.mean, now = self.mean + change, after

    def _probing_weights(self) -> dict[str, Array]:
        """Drawn networks read standardised inputs, and leave their outputs to the test signals."""
        values = dict(self._standardised().weights)
        for layer in self.layers:
            for name in filter(None, (layer.matrix, layer.bias)):
                values[name] = values[name] * (not (layer.drawn and layer.port.output))
        return values

    def _standardised(self) -> Diagram:
        size = np.where(self.size, self.size, 1)
        outputs = [
            (self.mean[self.owners == i], size[self.owners == i]) for i in range(len(self.layers))
        ]
        return with_rescaled_layers(self.diagram, self.layers, self.biases, self.inputs, outputs)


def _are_alike(one: Moments, other: Moments) -> bool:
    apart = abs(one.mean - other.mean) + abs(one.spread - other.spread)
    return bool((apart <= PRECISION * other.spread).all())


def _test_signals(batch: Batch, number: int) -> Array:
    """Standardised columns that move as the record's inputs do, each shifted in time by its own share."""
    noise = np.random.default_rng(0).normal(size=(batch.samples, 1))
    for rows in (batch.u, batch.y, noise):
        if (moments := Moments.of(rows)).varies.any():
            break
    moving = np.nan_to_num((rows - moments.mean) / moments.spread)[
        :, moments.varies | (rows is noise)
    ]
    columns = np.arange(number)
    shifts = (columns + 1) * batch.samples // (number + 1)
    return moving[np.arange(batch.samples)[:, None] - shifts, columns % moving.shape[1]]


def _where_one(effect: Callable[[float], float]) -> float:
    """The size at which a growing effect is 1, or 0 if it never is. NaN counts as large."""
    from scipy.optimize import brentq

    def excess(decades: float) -> float:
        found = np.nan_to_num(effect(10.0**decades), nan=DIVERGED)
        return float(np.log10(np.clip(found, 1 / DIVERGED, DIVERGED)))

    # Most effects are in proportion to their cause.
    if abs(guess := -excess(0)) < DECADES and abs(excess(guess)) < PRECISION:
        return 10.0**guess
    if not excess(-DECADES) < 0 < excess(DECADES):
        return 0.0
    return 10.0 ** brentq(excess, -DECADES, DECADES, xtol=PRECISION)

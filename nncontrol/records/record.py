"""One experiment: evenly sampled inputs and outputs."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from nncontrol import display
from nncontrol.arrays import Array, count, locked, numbers, positive
from nncontrol.records import preparing
from nncontrol.records.angles import unwrapped
from nncontrol.records.channels import Channels, Names, labels, named
from nncontrol.records.decimation import decimated_input, decimated_output
from nncontrol.records.measured_response import MeasuredResponse
from nncontrol.records.shutdowns import running
from nncontrol.records.stretches import stretches


class Record:
    """Inputs `u` and outputs `y`, each of shape (channels, samples), taken every `dt`.

    A 1-D array is one channel. NaN in `y` is a missing measurement. `y=None` is a planned input
    and `u=None` a time series; the absent side has no channels. `record[a:b]` is a stretch of it.

    Args:
        inputs: Names of the input channels.
        outputs: Names of the output channels.
    """

    def __init__(
        self,
        u: ArrayLike | None,
        y: ArrayLike | None = None,
        dt: float = 1.0,
        *,
        inputs: Channels | None = None,
        outputs: Channels | None = None,
    ) -> None:
        if u is None and y is None:
            raise ValueError("a record needs u, y or both")
        self.dt = positive(dt, "dt")
        u_rows, self.inputs = signals(u, "u", inputs)
        y_rows, self.outputs = signals(y, "y", outputs)
        samples = len(y_rows if u is None else u_rows)
        if u is not None and y is not None and len(y_rows) != samples:
            raise ValueError(f"u has {samples} samples but y has {len(y_rows)}; trim the longer")
        _refuse(~np.isfinite(u_rows), u_rows, self.inputs, "u", "fill it in or split the record")
        _refuse(np.isinf(y_rows), y_rows, self.outputs, "y", "mark a missing measurement with NaN")
        # Stored sample by sample, the order in which compiled loops read them.
        self.u: Array = locked(u_rows.reshape(samples, u_rows.shape[1])).T
        self.y: Array = locked(y_rows.reshape(samples, y_rows.shape[1])).T
        self.layout = (self.inputs, self.outputs, len(self.u), len(self.y), self.dt)

    def __len__(self) -> int:
        return self.u.shape[1]

    def __getitem__(self, span: slice) -> Record:
        if not isinstance(span, slice) or span.step not in (None, 1):
            raise TypeError(f"take a stretch of a record as record[start:stop], not [{span!r}]")
        return self.with_signals(self.u[:, span], self.y[:, span])

    def with_signals(self, u: Array, y: Array) -> Record:
        """A record of the same channels and sample time."""
        return Record(u, y, self.dt, inputs=self.inputs or len(u), outputs=self.outputs or len(y))

    def between(self, start: float | None = None, stop: float | None = None) -> Record:
        """The samples with `start <= time < stop`. The new record's time runs from 0."""
        return self[preparing.samples_between(start, stop, self.dt, len(self))]

    def select(self, mask: ArrayLike, shortest: int = 1) -> list[Record]:
        """Each stretch of at least `shortest` samples in which `mask` is true.

        `identify` takes the list as separate experiments.
        """
        found = preparing.selected(mask, len(self), count(shortest, "shortest"))
        return [self[start:stop] for start, stop in found]

    def split_at_shutdowns(self) -> list[Record]:
        """The stretches in which the plant was running.

        In a shutdown the inputs and outputs fall to zero or freeze together, or an input falls
        to zero far below its working range and an output leaves its own.
        """
        return [self[start:stop] for start, stop in stretches(running(self.u.T, self.y.T))]

    def decimate(self, factor: int) -> Record:
        """Every `factor`-th sample, behind one anti-aliasing filter for all channels.

        The plant's gain and dead time stay as they were. Gaps stay gaps, and a lab value moves
        to the nearest new sample.
        """
        if count(factor, "factor") == 1:
            return self[:]
        if factor >= len(self):
            raise ValueError(f"factor is {factor} but there are {len(self)} samples; choose less")
        u = [decimated_input(signal, factor) for signal in self.u]
        y = [decimated_output(signal, factor) for signal in self.y]
        inputs, outputs = self.inputs or len(u), self.outputs or len(y)
        return Record(u or None, y or None, self.dt * factor, inputs=inputs, outputs=outputs)

    def detrend(self, degree: int = 1, channels: str | Sequence[str] | None = None) -> Record:
        """Take a least-squares polynomial in time off all channels, or off the named ones.

        Degree 0 removes the mean, and 1 a straight line.
        """
        degree = count(degree, "degree", 0, preparing.HIGHEST_DEGREE)
        everything = range(len(self.u) + len(self.y))
        return self._changed(lambda x: preparing.detrended(x, degree), channels, lambda: everything)

    def unwrap(self, period: float = 360, channels: str | Sequence[str] | None = None) -> Record:
        """Make angles that were logged modulo `period` continuous, from their first values.

        Without `channels`, those are the outputs that stay within one period, and the inputs
        that evidently wrap.
        """
        period = positive(period, "period")
        return self._changed(
            lambda x: unwrapped(x, period),
            channels,
            lambda: preparing.angle_channels(self.u, self.y, period),
        )

    def _changed(
        self,
        change: Callable[[Array], Array],
        channels: str | Sequence[str] | None,
        default: Callable[[], Sequence[int]],
    ) -> Record:
        rows, names = np.vstack([self.u, self.y]), self.input_labels + self.output_labels
        for row in default() if channels is None else preparing.positions(channels, names):
            rows[row] = change(rows[row])
        return self.with_signals(rows[: len(self.u)], rows[len(self.u) :])

    @property
    def time(self) -> Array:
        return self.dt * np.arange(len(self), dtype=float)

    @property
    def input_labels(self) -> Names:
        return labels(self.inputs, len(self.u), "u")

    @property
    def output_labels(self) -> Names:
        return labels(self.outputs, len(self.y), "y")

    def __repr__(self) -> str:
        gaps = int(np.isnan(self.y).sum())
        return (
            f"Record of {len(self):,} samples, dt {self.dt:g}: "
            f"{', '.join(self.input_labels) or 'no input'} -> "
            f"{', '.join(self.output_labels) or 'no output'}" + f" ({gaps} missing)" * (gaps > 0)
        )

    def frequency_response(self) -> MeasuredResponse:
        """Gain, phase and coherence from the data alone. The result has a `plot()`.

        It is biased under feedback: where the disturbances outweigh the set point's moves, it
        tends to minus the inverse of the controller, and the coherence does not show that.
        """
        return MeasuredResponse.of(self.u, self.y, self.dt, self.input_labels, self.output_labels)

    def plot(self) -> Any:
        """Draw each channel against time, and return the figure."""
        names = self.output_labels + self.input_labels
        figure, axes = display.figure(len(names))
        for row, (axis, values) in enumerate(zip(axes, [*self.y, *self.u], strict=True)):
            style = {} if row < len(self.y) else {"color": "C1", "drawstyle": "steps-post"}
            display.measurements(axis, self.time, values, linewidth=1, **style)
            axis.set_ylabel(names[row])
        axes[-1].set_xlabel("time")
        return figure


Records = Record | Sequence[Record]


def listed(records: Records) -> list[Record]:
    """One record or several, as a list."""
    found: list[Any] = list(records) if isinstance(records, list | tuple) else [records]
    if not found or not all(issubclass(kind, Record) for kind in set(map(type, found))):
        raise TypeError("expected a Record or a list of them; make one with nc.Record(u, y, dt)")
    return found


def signals(values: Any, what: str, channels: Channels | None = None) -> tuple[Array, Names]:
    """Signals as a new array of (samples, channels), and their names."""
    if values is None:
        return np.empty((0, 0)), ()
    if hasattr(values, "columns"):
        titled = all(isinstance(column, str) for column in values.columns)
        channels = channels or (list(values.columns) if titled else len(values.columns))
        values = values.T
    array = numbers(
        np.ma.filled(values.astype(float), np.nan) if np.ma.isMA(values) else values, what
    )
    if array.ndim not in (1, 2) or array.shape[-1] == 0:
        raise ValueError(f"{what} has shape {array.shape}; give (channels, samples) or (samples,)")
    array = np.atleast_2d(array)
    stated = None if channels is None or isinstance(channels, str) else named(channels, what)[0]
    if len(array) > array.shape[1] and stated != len(array):
        if array.shape[1] > 1:
            raise ValueError(
                f"{what} has shape {array.shape}, which is {len(array)} channels; signals are "
                f"(channels, samples), so transpose it ({what}.T), or name that many channels"
            )
        array = array.T
    names = named(channels, f"the list of names for {what}", len(array))[1]
    if len(set(names)) < len(names):
        raise ValueError(f"the names of {what} repeat: {list(names)}; give each its own")
    return np.ascontiguousarray(array.T), names


def _refuse(bad: np.ndarray, rows: Array, names: Names, what: str, cure: str) -> None:
    if bad.any():
        row, channel = np.argwhere(bad)[0]
        label = labels(names, rows.shape[1], what)[channel]
        raise ValueError(f"{label} is {rows[row, channel]} at sample {row} (from 0); {cure}")

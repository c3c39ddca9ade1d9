"""Each pair's gain, time constant and dead time, read off its step response."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from nncontrol.arrays import Array
from nncontrol.models.core import Core
from nncontrol.models.operating_points import in_user_units, normal_quantile, operating_points
from nncontrol.models.step_response import is_ramp, steps, whole_response

if TYPE_CHECKING:
    from nncontrol.models.model import Model

# A lag T behind a dead time L reaches these shares at L + T/3 and at L + T (Smith, 1972).
EARLY, LATE = 1 - np.exp(-1 / 3), 1 - np.exp(-1)


def summary(model: Model, level: float) -> Any:
    import pandas as pd

    if model.domain.span:
        raise ValueError("an unstable plant has no gain or time constant; see frequency_response()")
    u, samples = model.scalings[0].inward(operating_points(model, None)[0]), whole_response(model)
    ramps = is_ramp(steps(model, model.cores[0], u, samples))

    def read_off(core: Core) -> Array:
        responses = steps(model, core, u, samples + 1)
        # An integrator's slope goes as a lag's output does, half a sample early.
        settling = np.where(ramps[..., None], np.diff(responses), responses[..., :-1])
        figures = np.apply_along_axis(_two_points, -1, settling)
        figures[..., 2] = np.maximum(figures[..., 2] + ramps / 2, 0)
        return figures

    mean, deviation = model.with_deviation(read_off)
    columns: dict[str, Any] = {}
    for values, suffix in ((mean, ""), (normal_quantile(level) * deviation, " ±")):
        gain = in_user_units(model, values[..., :1])[..., 0] / np.where(ramps, model.dt, 1)
        times = np.where(mean[..., :1] == 0, np.nan, model.dt * values[..., 1:])
        for name, figure in zip(_NAMES, (gain, times[..., 0], times[..., 1]), strict=True):
            columns[name + suffix] = figure.ravel()
    index = pd.MultiIndex.from_product(
        [model.output_labels, model.input_labels], names=["output", "input"]
    )
    table = pd.DataFrame(
        {name + x: columns[name + x] for name in _NAMES for x in ("", " ±")}, index
    )
    return table.assign(integrates=ramps.ravel())


_NAMES = "gain", "time constant", "dead time"


def _two_points(response: Array) -> Array:
    """The gain, time constant and dead time of the lag that passes through the same two points."""
    if not (gain := response[-1]):
        return np.zeros(3)
    # What is left of the way falls in a straight line on a logarithmic scale.
    left = np.log(np.maximum(1 - np.append(0, response / gain), 1e-3))
    levels = np.log(1 - np.array([EARLY, LATE]))
    after = np.array([np.argmax(left <= level) for level in levels])
    early, late = after - 1 - (left[after] - levels) / (left[after] - left[after - 1])
    return np.array([gain, 1.5 * (late - early), late - 1.5 * (late - early)])

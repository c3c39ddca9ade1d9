"""The unit of times whose header states none: seconds, unless the numbers themselves are dates."""

import re

import numpy as np

from nncontrol.arrays import Array
from nncontrol.records.clock import usual_step
from nncontrol.records.time_units import DAY, HOUR, MINUTE

# The years 2000 to 2100, in seconds since 1970.
UNIX_TIMES = (0.946e9, 4.103e9)
# The years 1990 to 2050, in the days of a spreadsheet and of MATLAB's datenum.
SERIAL_DAYS = ((32_874, 54_789), (726_834, 748_749))
# Above this, about 3,000 years, a number is not seconds.
MOST_SECONDS = 1e11
# What loggers are set to, in seconds, and the steps in seconds that they write as fractions.
_CLOCK_STEPS = np.outer([1, MINUTE], [1, 2, 3, 4, 5, 6, 10, 12, 15, 20, 30]).ravel()
_LOGGING_INTERVALS = np.r_[0.01, 0.02, 0.05, 0.1, 0.2, 0.25, 0.5, _CLOCK_STEPS, HOUR, 2 * HOUR]
_ROUND_STEPS = np.outer(10.0 ** np.arange(-6, 0), [1, 1.25, 2, 2.5, 3, 4, 5, 6, 8]).ravel()
# How nearly a step has to be one of those, given that serial days are rounded.
TOLERANCE = 0.003
_DATE = re.compile(r"(?<![a-z])(date|datum|fecha)", re.I)


def epoch_unit(first: float) -> float | None:
    """Of a Unix time, which its size gives away."""
    low, high = UNIX_TIMES
    return next((unit for unit in (1.0, 1e-3, 1e-6, 1e-9) if low < first * unit < high), None)


def implied_unit(values: Array, name: str) -> tuple[float | None, str]:
    """The unit in seconds, or else what is in doubt.

    46082.5 is a day in 2026, and also a time of day in seconds. The step tells them apart: 0.1 is
    a round number of seconds, and 0.000694 is a minute in days.
    """
    first, step = values[0], usual_step(values)
    if abs(first) > MOST_SECONDS:
        return None, f"starts at {first:g}, which is neither seconds nor a Unix time"
    is_serial = any(low < first < high for low, high in SERIAL_DAYS)
    suits_days = np.isclose(step * DAY, _LOGGING_INTERVALS, TOLERANCE, 0).any()
    if is_serial and (suits_days or _DATE.search(name)):
        return DAY, ""
    suits_seconds = not 0 < step < 0.1 or np.isclose(step, _ROUND_STEPS, TOLERANCE, 0).any()
    # A spreadsheet's time of day is a fraction of a day. But 120 Hz from zero is not 12 minutes.
    is_fraction = (
        suits_days and 0 <= first < 1 and (first > 2 * step or round(step * DAY) <= MINUTE)
    )
    if not suits_seconds and (is_serial or is_fraction):
        return (
            None,
            f"may be seconds, or days as a spreadsheet counts them ({step * DAY:.4g} s apart)",
        )
    return 1.0, ""

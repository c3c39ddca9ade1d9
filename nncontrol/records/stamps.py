"""Time stamps written as text: dates, times of day and durations.

Some can be read in more than one way. Each function gives every reading, in seconds, with NaN for
a stamp that does not fit it.
"""

import re
import warnings
from collections.abc import Sequence
from datetime import datetime

import numpy as np

from nncontrol.arrays import Array
from nncontrol.records.time_units import DAY, HOUR, MINUTE

# A spreadsheet's day 0. Its times of day turn into dates in January 1900 after 24 hours.
_DAY_ZERO = datetime(1899, 12, 31)
_SECOND = np.timedelta64(1, "s")
_TWO_FIELDS = re.compile(r"[-+]?\d+:\d\d?(\.\d+)?")
_DATED = re.compile(
    r"\d[-/.]\s?\d+[-/.]\s?\d|\d{8}[ T_-]\d|\d\s?[AP]\.?M\b|\dZ$|:\d\d[.\d]* ?[-+]\d|:\d.*[A-Z]{3}\b|"
    r"(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)"
)
_TIME_OF_DAY = re.compile(r"(?<!\d)(\d\d?:\d\d)(:\d\d?(?:\.\d+)?)?\s*(?:([AP])\.?\s?M\b\.?)?", re.I)
# pandas would take 100 for nanoseconds, and 100m, which may be milli, for minutes.
_VAGUE = re.compile(r"^[-+]?0*\.?0*[1-9][\d.]* ?m?$")
_SUMMER_ZONE = re.compile(r"[A-Z]{1,2}DT|[CEWM]EST|BST|MESZ")
_REWRITINGS = [
    (re.compile(r"^[A-Z_]+#", re.M), ""),  # The T#, TOD# and DT# of IEC 61131-3.
    (re.compile(r"(?<=\d )(\d\d?)\.(\d\d)\.(?=\d\d\b)"), r"\1:\2:"),  # Points for colons.
    (re.compile(r"(?<=\d),(?=\d+(?:$|[^\d:]))", re.M), "."),  # A decimal comma.
    (re.compile(r"(:\d\d:\d\d):(?=\d)"), r"\1."),  # Milliseconds after a colon.
    (re.compile(r"^(\d+)\.(?=\d\d:\d\d:)", re.M), r"\1 days "),  # .NET's days.
    (re.compile(r"(?:GMT|UTC)(?=[-+]\d)"), ""),  # dateutil would turn this offset round.
]


def normalised(texts: list[str]) -> list[str]:
    """In the forms that pandas and dateutil know."""
    joined = "\n".join(text.replace("\n", " ") for text in texts)
    for pattern, replacement in _REWRITINGS:
        # Whole seconds and the first day leave parts out, so look at more than the first stamp.
        if any(map(pattern.search, texts[:2] + texts[-2:])):
            joined = pattern.sub(replacement, joined)
    return joined.split("\n")


def is_dated(texts: Sequence[str]) -> bool:
    return bool(_DATED.search(texts[0]) or _DATED.search(texts[-1]))


def durations(texts: Sequence[str], first_field: float | None) -> list[Array]:
    """Such as 25:00:01, "0 days 00:00:01" and 100ms. Times of day roll over at midnight.

    12:30 may be hours and minutes or minutes and seconds, unless `first_field` gives its unit.
    """
    short = [_TWO_FIELDS.fullmatch(text) for text in texts]
    if first_field == MINUTE and not any(short):
        # Minutes, seconds and hundredths.
        texts = [".".join(text.rsplit(":", 1)) for text in texts]
        short = [_TWO_FIELDS.fullmatch(text) for text in texts]
    if not any(short):
        return [_rolled_over(_timedeltas(texts), DAY)]
    if any(fields and fields[1] for fields in short):
        first_field = MINUTE
    readings = []
    pairs = list(zip(texts, short, strict=True))
    if first_field != MINUTE:
        readings.append(_rolled_over(_timedeltas([f"{x}:00" if s else x for x, s in pairs]), DAY))
    if first_field != HOUR:
        padded = [re.sub(r"^[-+]?", r"\g<0>0:", x) if s else x for x, s in pairs]
        readings.append(_rolled_over(_timedeltas(padded), HOUR))
    return readings


def dates(texts: Sequence[str]) -> list[Array]:
    """With the month, the day or the year first. A zone's name counts for its summer time."""
    import pandas as pd

    if re.match(r"\d{4}-\d\d-", texts[0]) and not re.search("[A-Za-z]{2}", texts[0]):
        stamps = pd.to_datetime(texts, format="ISO8601", utc=True, errors="coerce")
        if not stamps.hasnans:
            return [elapsed(stamps.tz_convert(None).to_numpy())]
    # dateutil reads any date, but slowly. So it gets each day once, and pandas the times of day.
    days, clocks, halves = zip(*map(_day_and_time, texts), strict=True)
    seconds, half = _timedeltas(clocks), np.array(halves)
    seconds = np.where(half == "", seconds, seconds % (DAY / 2) + (half == "P") * DAY / 2)
    places, different = pd.factorize(np.array(days, object))
    orders = [(False, False), (True, False), (False, True)]
    readings = []
    for day_first, year_first in orders[:1] if re.match(r"\d{4}", texts[0]) else orders:
        midnights = np.array([_midnight(day, day_first, year_first) for day in different])
        times = (midnights - midnights[0])[places] + seconds
        readings.append(times if re.search(r"\d.*00:00", days[-1]) else _rolled_over(times, DAY))
    return readings


def elapsed(stamps: Array) -> Array:
    """From NumPy's own dates or durations."""
    return (stamps - stamps[0]) / _SECOND


def _day_and_time(text: str) -> tuple[str, str, str]:
    """The stamp at midnight, its time of day, and the A or P of a 12-hour clock."""
    if len(parts := _TIME_OF_DAY.split(text, 1)) == 1:
        return text, "00:00:00", ""
    before, minutes, seconds, half, after = parts
    day = before.rstrip("-T_:, ") + " 00:00 " + after
    return day, minutes + (seconds or ":00"), (half or "").upper()


def _midnight(day: str, day_first: bool, year_first: bool) -> float:
    from dateutil import parser

    def offset(zone: str | None, stated: int | None) -> int:
        # Only differences matter, so a zone's standard time may as well be UTC.
        return stated or int(HOUR) * bool(_SUMMER_ZONE.fullmatch(zone or ""))

    try:
        return parser.parse(
            day, default=_DAY_ZERO, dayfirst=day_first, yearfirst=year_first, tzinfos=offset
        ).timestamp()
    except (ValueError, OverflowError):
        return np.nan


def _timedeltas(texts: Sequence[str]) -> Array:
    import pandas as pd

    if re.fullmatch(r"\d\d:\d\d:[\d.]+", texts[-1]):
        # pandas reads ISO dates several times as fast as durations.
        dated = [f"1970-01-01T{text}" for text in texts]
        stamps = pd.to_datetime(dated, format="ISO8601", utc=True, errors="coerce")
        if not stamps.hasnans:
            return (stamps.tz_convert(None).to_numpy() - np.datetime64(0, "s")) / _SECOND
    # pandas warns of spellings that it means to drop.
    with warnings.catch_warnings(action="ignore"):
        known = [x if ":" in x else _VAGUE.sub("", x) for x in texts]
        spans = pd.to_timedelta(known, errors="coerce")
    return spans.to_numpy() / _SECOND


def _rolled_over(times: Array, period: float) -> Array:
    """A clock that shows less than `period` starts again from zero."""
    if not (times < period).all():
        return times
    return times + period * np.cumsum(np.diff(times, prepend=times[0]) < -period / 2)

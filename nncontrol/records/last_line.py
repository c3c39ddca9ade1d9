"""Whether a file ends in the middle of a line, as when a logger loses power or is still writing.

A missing line end proves nothing, since many programs write none. The rows before have to show it.
"""

import re
from collections.abc import Sequence
from itertools import pairwise
from statistics import median

from nncontrol.records.layout import Row

# A number counts as cut off if a whole one would be as short less often than this.
CHANCE = 0.005
_PARTS = re.compile(r"([-+]?\d*)(?:[.,](\d*))?(?:[eE]([-+]?\d*))?")


def is_cut_off(last: Row, before: Sequence[Row], read: Sequence[int], ended: bool) -> bool:
    """`read` are the wanted columns, and `ended` says that a line end or a quote closes it."""
    if not before or not any(last):
        return False
    if len(last) < min(map(len, before)):
        return not ended or len(last) <= max(read, default=0)
    place = len(last) - 1
    earlier = [row[place] for row in before if place < len(row) and row[place]]
    if ended or place not in read or not earlier or last[place] in earlier:
        return False
    if not last[place]:
        return len(earlier) == len(before)
    numbers = [parts for parts in map(_PARTS.fullmatch, earlier) if parts]
    if (number := _PARTS.fullmatch(last[place])) and 2 * len(numbers) > len(earlier):
        signs = (_ends_in_a_mark, _lacks_exponent, _lacks_decimals, _lacks_whole_digits)
        return any(shows(number, numbers) for shows in signs)
    # The start of a word, or of a stamp.
    lengths = set(map(len, earlier))
    return any(cell.startswith(last[place]) for cell in earlier) or (
        len(lengths) == 1 and last[place][0].isdigit() and len(last[place]) < min(lengths)
    )


def _ends_in_a_mark(number: re.Match[str], earlier: list[re.Match[str]]) -> bool:
    return not number[0][-1].isdigit() and all(x[0][-1].isdigit() for x in earlier)


def _lacks_exponent(number: re.Match[str], earlier: list[re.Match[str]]) -> bool:
    """Whether it lacks all or part of the exponent that every number before it has."""
    is_zero = not number[0].strip("0")
    return len(number[3] or "") < min(len(x[3] or "") for x in earlier) and not is_zero


def _lacks_decimals(number: re.Match[str], earlier: list[re.Match[str]]) -> bool:
    """Whether it has fewer decimals than any before it, and dropped zeros do not explain that.

    Where trailing zeros are dropped, a number is k decimals short with the chance 10^-k, and n
    different numbers all have their full length with the chance 0.9^n.
    """
    decimals = [x[2] or "" for x in earlier]
    own, lengths = len(number[2] or ""), list(map(len, decimals))
    if own >= min(lengths):
        return False
    chance = 10.0 ** (own - median(lengths))
    if min(lengths) == max(lengths):
        keeps_zeros = any(digits.endswith("0") for digits in decimals)
        chance *= 0 if keeps_zeros else 0.9 ** len({x[0] for x in earlier})
    return chance < CHANCE


def _lacks_whole_digits(number: re.Match[str], earlier: list[re.Match[str]]) -> bool:
    """Whether it is nearer to a tenth of the last value than to that, by a step never seen before."""
    try:
        *values, own = (float(x[0].replace(",", ".")) for x in (*earlier, number))
    except ValueError:
        return False
    steps = [abs(b - a) for a, b in pairwise(values)]
    is_short = number[2] is None and abs(10 * own - values[-1]) < abs(own - values[-1])
    return is_short and bool(steps) and abs(own - values[-1]) > max(steps)

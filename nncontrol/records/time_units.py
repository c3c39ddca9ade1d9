"""Units of time, as headers write them."""

import re
from unicodedata import normalize

MINUTE, HOUR, DAY = 60.0, 3600.0, 86_400.0
_SPELLINGS = {
    1e-12: r"ps|pico(sec(ond)?)?s?",
    1e-9: r"ns|nsecs?|nano(sec(ond)?)?s?|nanosekunden",
    1e-6: r"[uμ]s|[uμ]secs?|micro(sec(ond)?)?s?|mikrosekunden",
    1e-3: r"ms|mse[ck]s?|milli(sec(onde?)?)?s?|millisek(unden)?|milisegundos|мс|毫秒",
    1.0: r"s|se[ckg]|secs|second[ei]?s?|sekunden?|segundos|сек|秒",
    MINUTE: r"mins?|mn|minut(es?|en|os|i)|мин|分钟?",
    HOUR: r"h|hrs?|hours?|std|stunden?|heures?|horas?|ore|ч|小时",
    DAY: r"d|days?|tage?|jours?|d[ií]as?",
    7 * DAY: r"weeks?",
}
UNITS = tuple(_SPELLINGS)
_UNIT = "|".join(_SPELLINGS.values())
_BRACKETS = re.compile(r"[(\[{<]([^()\[\]{}<>]*)[)\]}>]")
# The "day" of "time of day" and the "US" of a time zone are no units, nor is 1970 a multiplier.
_ORIGIN = re.compile(r"\bof (the )?(day|week)\b|\bus/\w+|\b(since|from) [\d\-/.: ]+")
_MULTIPLE = re.compile(rf"(?<![^\W\dx])\d ?({_UNIT})\b|\b({_UNIT}) ?[x*/] ?\d")
_FACTOR = re.compile(r"[x*] ?\d|10\^|0\.\d")
_COUNTS = re.compile(
    r"(sequence|seq|samples?|scans?|index|idx|counts?|counter|ticks?|cycles?|frames?|points?|rn)"
    r"( (no|nr|number|index|count))?"
)
# Lengths that vary, and the m that may be minutes, months or milliseconds.
_VAGUE = re.compile(r"m|months?|years?")
# Words that stand where a unit would, and leave it open.
_NO_UNIT = re.compile(
    r"utc|gmt|local|rel|relative|abs|absolute|elapsed|unix|epoch|posix|time|timestamp|units?|"
    r"u?int|long|float|double|real|number|numeric|excel|serial|date|datetime|clock|zeit|temps|x|t"
)
_TIME = r"(?:t|time|timestamp|elapsed(?:[ _]time)?|zeit|temps|tiempo|tempo|время)"
# As in timems and tmin. One letter is too little to go by.
_RUN_TOGETHER = re.compile(rf"\b({_TIME})(?=\w\w)(?=(?:{_UNIT})\b)")
_STATEMENTS = (
    re.compile(r"\b(?:time|t|horizontal|x)[ _]?units?\b[^\w\n]+(\w[^\n,;]*)", re.I),
    # With a number after it, or a word before it, this is a setting such as a rise time.
    re.compile(
        rf"^\W*(?:(?:all|columns?|fields|format)\b)?[\W\d]*{_TIME}s?(?: is| are)?(?: in)?"
        rf"[ _/(\[]+({_UNIT})\b(?![^\w\n]*\d)",
        re.I | re.M,
    ),
)


def seconds_in(word: str) -> float | None:
    """The length of the unit that this word names, if it names one."""
    word = word.casefold()
    return next((unit for unit, form in _SPELLINGS.items() if re.fullmatch(form, word)), None)


def without_unit(title: str) -> str:
    """time_ms, time/ms and "time in ms" as time. The title is in lower case."""
    return re.sub(rf"^({_TIME})(?:[ _]in)?[ _/,-]+(?:{_UNIT})$", r"\1", title)


def units_in_preamble(preamble: str) -> tuple[str, ...]:
    """From lines such as "Time unit: ms" and "# time in minutes"."""
    return tuple(found[1] for form in _STATEMENTS for found in form.finditer(preamble))


def stated_unit(name: str, units: tuple[str, ...]) -> tuple[float | None, str]:
    """The unit that a column's name or its row of units states, or else a label that is in doubt.

    With neither, the header says nothing about the unit.
    """
    name, *cells = (normalize("NFKC", text) for text in (name, *units))
    labels = [part for text in (name, *cells) for part in _BRACKETS.findall(text)]
    title, *cells = (_BRACKETS.sub(" ", text).strip() for text in (name, *cells))
    labels += cells
    # In a name, one letter is a unit only at the end: t_h, but not h_time.
    in_title = [word for word in _words(title)[:-1] if len(word) > 1] + _words(title)[-1:]
    found: dict[float, str] = {}
    for label, words in [*((label, _words(label)) for label in labels), (title, in_title)]:
        lengths = list(filter(None, map(seconds_in, words)))
        if lengths and (_MULTIPLE.search(_plain(label)) or clock_unit((label,))):
            return None, label
        found |= dict.fromkeys(lengths, label)
    if len(found) == 1:
        return next(iter(found)), ""
    if found:
        return None, " and ".join(dict.fromkeys(found.values()))
    if re.search(rf"\b({_COUNTS.pattern}|{_VAGUE.pattern})\W*$", _plain(title)):
        labels.append(title)
    return None, next(filter(_may_be_unit, labels), "")


def _may_be_unit(label: str) -> bool:
    """A factor or one unknown word is taken for a unit, and several for a description."""
    if _FACTOR.match(label):
        return True
    words = [word for word in _words(label) if not _NO_UNIT.fullmatch(word)]
    return len(words) == 1 or any(_COUNTS.fullmatch(x) or _VAGUE.fullmatch(x) for x in words)


def mentions_unit(label: str) -> bool:
    """Whether it has brackets, a factor, or a word for a length of time or for a count."""
    forms = (_UNIT, _COUNTS, _VAGUE)
    has_word = any(re.fullmatch(form, word) for word in _words(label) for form in forms)
    return has_word or bool(_BRACKETS.search(label) or _FACTOR.match(label))


def is_count(label: str) -> bool:
    """Whether the label is that of a sample counter, such as "Sequence"."""
    return bool(_COUNTS.fullmatch(_plain(label).strip(" .#")))


def clock_unit(labels: tuple[str, ...]) -> float | None:
    """The unit of a stamp's first field, if a label spells out its form, such as mm:ss."""
    text = " ".join(labels).casefold()
    if re.search(r"(?<![^\W_])(hh?|hrs?|hours?|std):m", text):
        return HOUR
    return MINUTE if re.search(r"(?<![^\W_])(mm?|min|minutes?):s", text) else None


def _words(label: str) -> list[str]:
    return re.findall(r"[^\W\d]+", _plain(label))


def _plain(label: str) -> str:
    """In lower case, with the words of snake_case and camelCase set apart."""
    spaced = re.sub(r"(?<=[a-z]{2})(?=[A-Z])|(?<=\bt)(?=[A-Z])|_", " ", label)
    return _ORIGIN.sub(" ", _RUN_TOGETHER.sub(r"\1 ", spaced.casefold()))

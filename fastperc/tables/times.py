"""Dates, times and time stamps as people write them. Each becomes seconds since 1970, in UTC if it has a zone."""

import functools
import re
from contextlib import suppress
from datetime import UTC, datetime
from typing import NamedTuple

import numpy as np

from fastperc.base.arrays import Array
from fastperc.base.threads import parallel_map
from fastperc.tables.shapes import Group, Parsed, shape_of, whole_number
from fastperc.tables.table import TIME, Format

MONTHS = ["January", "February", "March", "April", "May", "June", "July", "August", "September", "October"]
MONTHS += ["November", "December"]
_LAST_SHORT_YEAR = 34  # 34 is 2034, and 35 is 1935
_ZONES = {
    "z": 0,
    "utc": 0,
    "gmt": 0,
    "cet": 1,
    "cest": 2,
    "est": -5,
    "edt": -4,
    "mst": -7,
    "mdt": -6,
    "pst": -8,
    "pdt": -7,
}
_NAME = rf"(?P<name>{'|'.join(f'{month[:3]}(?:{month[3:]})?' for month in MONTHS)}|Sept)\.?"
_DAY = r"(?P<d>00?)(?:st|nd|rd|th)?"
_DATES = [
    r"(?P<y>0000)[-/.\u5e74](?P<m>00?)[-/.\u6708](?P<d>00?)\u65e5?",
    r"(?P<first>00?)(?P<gap>[-/.])(?P<second>00?)(?P=gap)(?P<third>0000|00)",
    rf"{_DAY}[-/. ]*{_NAME}[-/, ]*(?P<y>0000|00)",
    rf"{_NAME}[-/ ]{_DAY}[-/, ]+(?P<y>0000|00)",
    rf"(?P<y>0000)[-/ ]{_NAME}[-/ ](?P<d>00?)",
    rf"{_NAME}[-/, ]+(?P<y>0000)",
    r"(?P<y>0000)-(?P<m>00)",
    r"(?P<y>0000)(?P<m>00)(?P<d>00)",
    "",
]
_CLOCK = (
    r"(?P<H>00?):(?P<M>00)(?::(?P<S>00)(?:[.,](?P<f>0{1,9}))?)? ?(?:(?P<half>[ap])\.?m\.?)? ?"
    rf"(?P<zone>{'|'.join(_ZONES)})? ?(?:(?P<side>[-+])(?P<zH>00)(?::?(?P<zM>00))?)?(?:\[[\w/+-]+\])?"
)
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]{0,6}\.?,? )?"
_FIELDS = ("y", "m", "d", "first", "second", "third", "H", "M", "S", "f", "zH", "zM")
_ORDERS = ("dmy", "mdy", "ymd")


@functools.cache
def _patterns() -> list[re.Pattern[str]]:
    return [re.compile(rf"\s*{_WEEKDAY}{date}(?:(?:^|T|,? +(?:at )?){_CLOCK})?\s*", re.IGNORECASE) for date in _DATES]


@functools.cache
def _first_days() -> Array:
    """Of each month from the year 0 on, in days since 1970."""
    return np.arange("0000-01", "10000-02", dtype="datetime64[M]").astype("datetime64[D]").astype(np.int32)


class Spelling(NamedTuple):
    """What one shape says of its times."""

    fields: dict[str, range]  # which of the digits spell each
    words: dict[str, str]  # the month's name, AM or PM, and the zone


@functools.lru_cache(4096)
def spelling_of(shape: str) -> Spelling | None:
    if shape.count("0") < 3:
        return None
    shape = " ".join(shape.split())
    match = next(filter(None, (pattern.fullmatch(shape) for pattern in _patterns())), None)
    if match is None:
        return None
    found = {name: text for name, text in match.groupdict().items() if text}
    starts = {name: shape.count("0", 0, match.start(name)) for name in found if name in _FIELDS}
    fields = {name: range(start, start + len(found[name])) for name, start in starts.items()}
    return Spelling(fields, {name: text.lower() for name, text in found.items() if name not in fields})


def is_time_like(text: str) -> bool:
    return len(text) < 100 and spelling_of(shape_of(text)) is not None


def _seconds(group: Group, order: str) -> Array:
    """NaN where the digits make no time."""
    spelling = spelling_of(group.shape)
    assert spelling is not None
    fields, words = dict(spelling.fields), spelling.words
    if "first" in fields:
        fields |= zip(order, (fields.pop(place) for place in ("first", "second", "third")), strict=True)
    digits = group.digits()
    number = {name: whole_number(digits, ordinals) for name, ordinals in fields.items()}
    seconds = np.zeros(len(digits))
    valid = np.ones(len(digits), bool)
    if "y" in number:
        year = number["y"]
        if len(fields["y"]) < 4:
            year = year + np.where(year <= _LAST_SHORT_YEAR, 2000, 1900)
        month = number["m"] if "m" in number else [name[:3].lower() for name in MONTHS].index(words["name"][:3]) + 1
        months = year * 12 + month - 1
        days = _first_days().take(months, mode="clip") + number.get("d", 1) - 1
        valid &= (len(fields["y"]) > 1) & (month >= 1) & (month <= 12) & (number.get("d", 1) >= 1)
        valid &= days < _first_days().take(months + 1, mode="clip")
        seconds += days * 86400.0
    if "H" in number:
        hour, minute, second = number["H"], number["M"], number.get("S", 0)
        valid &= (hour <= (12 if "half" in words else 24)) & (minute < 60) & (second <= 60)
        if "half" in words:
            hour = hour % 12 + (12 if words["half"] == "p" else 0)
        offset = number.get("zH", 0) * 60 + number.get("zM", 0)
        offset = (-offset if words.get("side") == "-" else offset) + 60 * _ZONES.get(words.get("zone", ""), 0)
        seconds += (hour * 60 + minute - offset) * 60 + second
        if "f" in number:
            seconds += number["f"] / 10 ** len(fields["f"])
    seconds[~valid] = np.nan
    return seconds


def _by_pattern(text: str, pattern: str) -> float:
    with suppress(ValueError, re.error):
        time = datetime.strptime(text.strip(), pattern)
        if "%y" in pattern and time.year > 2000 + _LAST_SHORT_YEAR:
            time = time.replace(year=time.year - 100)
        return time.replace(tzinfo=time.tzinfo or UTC).timestamp()
    return np.nan


def _from_bare_number(group: Group) -> Array:
    """A year, or seconds or milliseconds since 1970."""
    length = group.shape.count("0")
    number = whole_number(group.digits(), range(length))
    if length == 4:
        return _first_days()[number * 12] * 86400.0
    return number / (1000 if length > 11 else 1)


def order_of(pattern: str | None) -> str | None:
    """The order of day, month and year in a pattern such as `%d/%m/%Y`."""
    order = "".join(re.findall("%-?([dmy])", (pattern or "").replace("%Y", "%y").replace("%M", "")))
    return order if order in _ORDERS else None


def parse_times(groups: list[Group], strays: Array, wanted: Format | None, pattern: str | None, threads: int) -> Parsed:
    """`wanted` is the format that the model or the user has for the column, if either says that it holds times."""
    values = np.full(len(strays), np.nan)
    strays = strays.copy()
    known: list[Group] = []
    doubtful: list[Group] = []
    for group in groups:
        spelling, shape = spelling_of(group.shape), group.shape.strip()
        if pattern and (spelling is None or shape.isdigit()):
            values[group.members] = [_by_pattern(text, pattern) for text in group.texts()]
        elif spelling is not None:
            (doubtful if "first" in spelling.fields else known).append(group)
        elif wanted and re.fullmatch("0000|0{9,13}", shape):
            values[group.members] = _from_bare_number(group)
    for group, seconds in zip(known, parallel_map(lambda one: _seconds(one, ""), known, threads), strict=True):
        values[group.members] = seconds
    order, conflict = None, None
    if doubtful:
        members = np.concatenate([group.members for group in doubtful])
        given = order_of(pattern) or (wanted.order if wanted else None)
        order, values[members], conflict = _settle_order(doubtful, members, given, threads)
    for group in groups:
        strays[group.members] = np.isnan(values[group.members])
    return Parsed(values, strays, Format(TIME, order=order, pattern=pattern), conflict)


def _settle_order(
    groups: list[Group], members: Array, given: str | None, threads: int
) -> tuple[str | None, Array, tuple[int, str] | None]:
    """For dates such as 1/2/13: the order that fits, their seconds, and a complaint if two orders fit."""
    readings = {
        order: np.concatenate(parallel_map(functools.partial(_seconds, order=order), groups, threads))
        for order in ([given] if given else _ORDERS)
    }
    misfits = {order: int(np.isnan(seconds).sum()) for order, seconds in readings.items()}
    fitting = [order for order in readings if misfits[order] == min(misfits.values())]
    if "dmy" in fitting and "mdy" in fitting and all(re.match(r"\D*00?\.", group.shape) for group in groups):
        fitting.remove("mdy")  # nobody writes the month first with points
    best = readings[fitting[0]]
    if np.isnan(best).all():
        return None, best, None
    if "ymd" in fitting[1:] and not 2 * _span(readings["ymd"]) < _span(best):
        fitting.remove("ymd")  # the year rarely comes first, unless that makes far more sense of the dates
    for order in fitting[1:]:
        if (differing := np.abs(readings[order] - best) > 0).any():
            patterns = " or ".join(f"--time-format %{'/%'.join(one)}" for one in fitting)
            return (
                None,
                best,
                (int(members[differing.argmax()]), f"fits more than one order of a date. Give {patterns}"),
            )
    return fitting[0] if len(fitting) == 1 else None, best, None


def _span(seconds: Array) -> float:
    return float(np.nanmax(seconds) - np.nanmin(seconds))

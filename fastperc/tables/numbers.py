"""Numbers as people write them: with money signs, percentages, units and thousands separators."""

import functools
import re
import unicodedata
from typing import NamedTuple

import numpy as np

from fastperc.base import limits
from fastperc.base.arrays import Array
from fastperc.base.threads import parallel_map
from fastperc.errors import listed, quoted
from fastperc.tables.cells import BOOLEANS
from fastperc.tables.shapes import Group, Parsed, shape_of, whole_number
from fastperc.tables.table import NUMBER, Format

_MONEY = "$\u00a2-\u00a5\u058f\u060b\u09f3\u0e3f\u17db\u20a0-\u20c1"
_CODES = "USD|EUR|GBP|JPY|CNY|RMB|INR|CHF|CAD|AUD|NZD|SEK|NOK|DKK|PLN|CZK|HUF|BRL|MXN|ZAR|RUB|KRW|SGD|HKD|AED|TRY|IDR"
_NUMBER = re.compile(
    rf"(?P<open>\()? ?(?P<sign>[-+]?) ?(?P<before>[A-Z]{{0,3}}[{_MONEY}]|{_CODES}|Rs\.?|Rp|kr\.?|%)? ?"
    r"(?P<inner>[-+(]?)(?P<body>[.,]0+|0(?:[0.,' ]*0)?[.,]?)(?P<exponent>[eE][-+]?0+)? ?"
    rf"(?P<after>(?:[^\W\d_]|[{_MONEY}%\u2030\u00b0])(?:[^\W\d_]|[{_MONEY}/.]| (?=\w)){{0,11}})?(?P<close>\)|-)?"
)
_WHOLE_PART = re.compile(r"0*|0{1,3}(?P<gap>[.,' ])000(?:(?P=gap)000)*|00?(?:,00)+,000")
_NOT_FINITE = re.compile(r"[-+]?inf(?:inity)?|#[A-Z/0]+[!?]", re.IGNORECASE)
_EXACT_DIGITS = 15  # up to here, one division by a power of ten rounds correctly


class Spelling(NamedTuple):
    """What one shape says of its numbers."""

    decimals: dict[str, int]  # for each decimal mark that fits: the digits after it
    separator: str  # the mark, if there is one, that would separate thousands were it not the decimal mark
    digits: int  # before any exponent
    exponent: int  # its sign, or 0 if there is none
    negative: bool
    unit: str


@functools.lru_cache(4096)
def spelling_of(shape: str) -> Spelling | None:
    cleaned = unicodedata.normalize("NFKC", shape.replace("\u00b2", "").replace("\u00b3", ""))
    cleaned = " ".join(cleaned.replace("\u2212", "-").replace("\u2019", "'").split())
    match = _NUMBER.fullmatch(cleaned)
    if match is None or (match["close"] == ")") != bool(match["open"] or match["inner"] == "("):
        return None
    body, decimals = match["body"], {}
    for mark in ".,":
        whole, _, fraction = body.partition(mark)
        if _WHOLE_PART.fullmatch(whole) and not fraction.strip("0"):
            decimals[mark] = len(fraction)
    if not decimals:
        return None
    unit = (match["before"] or "") + (match["after"] or "").lower()
    return Spelling(
        decimals,
        separator=next((mark for mark in ".," if mark in body and len(decimals) == 2), ""),
        digits=body.count("0"),
        exponent=0 if not match["exponent"] else -1 if "-" in match["exponent"] else 1,
        negative="-" in (match["sign"], match["inner"]) or bool(match["close"]),
        unit=unit.removesuffix("s") if len(unit) > 2 else unit,  # "1 year" goes with "2 years"
    )


def is_number_like(text: str) -> bool:
    """Whether a cell is meant as a number, be it a usable one or not."""
    return len(text) < 500 and bool(spelling_of(shape_of(text)) or _NOT_FINITE.fullmatch(text))


def marks_of(text: str) -> set[str]:
    """The decimal marks under which this cell is a number."""
    spelling = spelling_of(shape_of(text))
    if spelling is None:
        return set()
    if spelling.separator and re.match(r"\D*0", text):  # thousands do not start with 0
        return {spelling.separator}
    return set(spelling.decimals)


class _Read(NamedTuple):
    group: Group
    spelling: Spelling
    mantissas: Array | None  # all digits as one whole number, if that is exact
    padded: Array  # flags the cells that start with 0


def _read(group: Group) -> _Read:
    spelling = spelling_of(group.shape)
    assert spelling is not None
    digits = group.digits()
    exact = spelling.digits <= _EXACT_DIGITS and not spelling.exponent
    return _Read(group, spelling, whole_number(digits, range(spelling.digits)) if exact else None, digits[:, 0] == 0)


def _values(read: _Read, mark: str) -> Array:
    spelling = read.spelling
    if read.mantissas is not None:
        values = read.mantissas / 10.0 ** spelling.decimals[mark]
    else:
        digits = read.group.digits() + np.uint8(ord("0"))
        point = spelling.digits - spelling.decimals[mark]
        marks = [(point, ".")]
        if spelling.exponent:
            marks += [(spelling.digits, "e"), (spelling.digits, "-" if spelling.exponent < 0 else "+")]
        plain = np.insert(digits, [place for place, _ in marks], [ord(mark) for _, mark in marks], axis=1)
        with np.errstate(over="ignore"):
            values = np.ascontiguousarray(plain).view(f"S{plain.shape[1]}")[:, 0].astype(np.float64)
    return -values if spelling.negative else values


def _fits(read: _Read, mark: str) -> bool:
    separates_thousands = read.spelling.separator not in ("", mark)
    return mark in read.spelling.decimals and not (separates_thousands and read.padded.any())


def parse_numbers(
    groups: list[Group], strays: Array, given: str | None, hints: list[str | None], threads: int
) -> Parsed:
    """`given` is the user's decimal mark. `hints` are the model's, the file's, and the usual one in such a file."""
    values = np.full(len(strays), np.nan)
    strays = strays.copy()
    for group in groups:
        if (flag := BOOLEANS.get(group.shape.strip().lower())) is not None:
            values[group.members] = flag
        elif spelling_of(group.shape) is None:
            strays[group.members] = True
    reads = parallel_map(_read, [group for group in groups if spelling_of(group.shape)], threads)
    mark, conflict = _decimal_mark(reads, given, hints)
    for read in reads:
        values[read.group.members] = _values(
            read, mark if mark in read.spelling.decimals else min(read.spelling.decimals)
        )
    # A bare 0 goes with any unit.
    units = {read.spelling.unit: read for read in reads if read.spelling.unit or values[read.group.members].any()}
    if len(units) > 1:
        odd = min(units, key=lambda unit: sum(len(r.group.members) for r in reads if r.spelling.unit == unit))
        names = listed([unit or "none" for unit in sorted(units)])
        conflict = int(units[odd].group.members[0]), f"is in one of several units ({names}). Convert them to one"
    if (huge := np.abs(values) > limits.MAGNITUDE).any():
        conflict = int(huge.argmax()), f"could overflow: the limit is {limits.MAGNITUDE:g}. Repair or empty the cell"
        values[huge] = np.nan
    is_padded = any(re.fullmatch("00+", read.group.shape.strip()) and read.padded.any() for read in reads)
    has_marks = any("." in read.group.shape or "," in read.group.shape for read in reads)
    found = Format(NUMBER, mark if has_marks and not conflict else None, max(units, default="") or None)
    return Parsed(values, strays, found, conflict, is_padded or len(units) > 3)


def _decimal_mark(reads: list[_Read], given: str | None, hints: list[str | None]) -> tuple[str, tuple[int, str] | None]:
    misfits = {mark: [read for read in reads if not _fits(read, mark)] for mark in given or ".,"}
    fitting = [mark for mark in misfits if not misfits[mark]]
    if not fitting:
        mark = min(misfits, key=lambda mark: sum(len(read.group.members) for read in misfits[mark]))
        odd = misfits[mark][0]
        cell = int(odd.group.members[odd.padded.argmax() if mark in odd.spelling.decimals else 0])
        return mark, (cell, f"is not a number with {quoted(mark)} as its decimal mark (see --decimal). Repair the cell")
    doubtful = [read for read in reads if read.spelling.separator]
    *evidence, usual = hints
    if len(fitting) == 1 or not doubtful or any(evidence):
        return next(mark for mark in (*evidence, *fitting) if mark in fitting), None
    # If all cells but zeros have the mark, the two readings differ only in scale.
    if all(read.spelling.separator or (read.mantissas is not None and not read.mantissas.any()) for read in reads):
        return "." if doubtful[0].spelling.separator == "." else usual or ".", None
    separator = doubtful[0].spelling.separator
    other = "." if separator == "," else ","
    if re.search(f"[{_MONEY}]|{_CODES}", doubtful[0].spelling.unit.upper()):  # sums of money have no three decimals
        return other, None
    complaint = (
        f"may have a decimal mark or a thousands separator. Give --decimal {separator} for the first, "
        f"or --decimal {other} for the second"
    )
    return separator, (int(doubtful[0].group.members[0]), complaint)

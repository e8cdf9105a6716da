"""The kind of a column whose cells came as text, judged on all of them: number, time, category or text."""

import re
from array import array
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fastperc.base import limits
from fastperc.base.arrays import Array, narrowed
from fastperc.base.strings import Strings, packed
from fastperc.errors import quoted
from fastperc.tables.cells import BOOLEANS, is_nearly_unique, is_spoiled, markers
from fastperc.tables.numbers import is_number_like, parse_numbers
from fastperc.tables.shapes import LONGEST, Parsed, grouped, shape_of
from fastperc.tables.table import CATEGORY, NUMBER, TEXT, TIME, UNIQUE, Column, Format, Spelled, spelled_numbers
from fastperc.tables.times import is_time_like, parse_times

_PROBED = 200  # cells, evenly spread over the pool
_FEW = 10  # distinct values that may be grades, such as 0, 1, 2 and 3+
_MOST_GRADES = 30  # where some are bounds, such as "< 1 year" and "10+ years"
_FEWEST_SENTENCES = 100  # distinct ones; fewer are categories, unless they are nearly unique
_UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff"  # scripts without spaces between words
_WORD = re.compile(rf"[{_UNSPACED}]{{1,2}}|[^\s{_UNSPACED}]*[^\W\d_][^\s{_UNSPACED}]*")
_COMPACT_DATE = re.compile(r"(?:19|20)\d\d(?:0[1-9]|1[0-2])(?:0[1-9]|[12]\d|3[01])")
_EMPTY_DATE = "0000-00-00", "0000-00-00 00:00:00"


class Context(NamedTuple):
    """What the user and the file say about all columns."""

    missing: list[str] | None
    decimal: str | None  # the user's
    evident_decimal: str | None  # what other cells of the file show
    usual_decimal: str  # in such a file
    time_format: str | None
    typed: bool  # whether the source has types, and so chose to hold these cells as text
    threads: int
    where: Callable[[int], str]  # the line of a row


def typed_column(name: str, cells: Spelled, wanted: Format | None, may_be_label: bool, context: Context) -> Column:
    """The cells as their own kind, or as the `wanted` one."""
    probe = [] if wanted else _probe(cells.pool)
    parsed = _parsed(cells, probe, wanted, context) if wanted is None or wanted.kind in (NUMBER, TIME) else None
    if parsed is None:
        column = _words(name, cells, probe, wanted, context)
        if wanted or column.cells is None or column.cells.pool.size == cells.pool.size:
            return column
        # One word may have crowded the numbers out of the probe. Now each text stands just once.
        cells = column.cells
        parsed = _parsed(cells, _probe(cells.pool), None, context)
        if parsed is None:
            return column
    values = parsed.values if parsed.format.kind == TIME else narrowed(parsed.values, missing=True)
    spellings = _distinct(cells, limits.CLASSES + 1, context) if may_be_label else None
    if spellings and parsed.format.decimal == ",":
        spellings = spellings._replace(pool=packed([text.replace(",", ".") for text in spellings.pool.tolist()]))
    return Column(parsed.format, values[cells.codes], spellings, _problem(name, cells, parsed, wanted, context))


def _probe(pool: Strings) -> list[str]:
    """The starts of some cells."""
    picks = np.linspace(0, pool.size - 1, min(pool.size, _PROBED)).astype(np.intp)
    bounds = zip(pool.starts[picks].tolist(), pool.starts[picks + 1].tolist(), strict=True)
    return [
        pool.data[start : min(stop, start + 400)].tobytes().decode(errors="ignore").strip() for start, stop in bounds
    ]


def _parsed(cells: Spelled, probe: list[str], wanted: Format | None, context: Context) -> Parsed | None:
    gaps = markers(context.missing, among_numbers=True)
    present = [cell for cell in probe if cell not in gaps]
    kinds = [wanted.kind] if wanted else _likely_kinds(present, context)
    if not kinds:
        return None
    groups, too_long = grouped(cells.pool, gaps.union(_EMPTY_DATE), context.threads)
    for kind in kinds:
        if kind == TIME:
            pattern = context.time_format or (wanted.pattern if wanted else None)
            parsed = parse_times(groups, too_long, wanted, pattern, context.threads)
        else:
            hints = [context.evident_decimal, wanted.decimal if wanted else None, context.usual_decimal]
            parsed = parse_numbers(groups, too_long, context.decimal, hints, context.threads)
        if wanted:
            return parsed
        if kind == TIME and NUMBER in kinds and parsed.strays.any():
            continue
        shapes = {group.shape.strip() for group in groups}
        are_typed_codes = context.typed and kind == NUMBER and len(shapes) == 1 and re.fullmatch("000+", min(shapes))
        if not (parsed.are_codes or are_typed_codes) and _is_meant(cells, parsed):
            return parsed
    return None


def is_compact_date(cell: str) -> bool:
    return bool(_COMPACT_DATE.fullmatch(cell))


def _likely_kinds(present: list[str], context: Context) -> list[str]:
    """Which readings are worth trying on the whole column, by some of its cells."""
    if present and all(map(is_compact_date, present)):
        return [TIME, NUMBER]
    numbers = sum(is_number_like(cell) or cell.lower() in BOOLEANS for cell in present)
    if 4 * numbers >= len(present):
        return [NUMBER]
    if context.time_format:
        times = sum(len(cell) <= LONGEST and "00" in shape_of(cell) for cell in present)
    else:
        times = sum(map(is_time_like, present))
    return [TIME] if 4 * times >= len(present) else []


def _is_meant(cells: Spelled, parsed: Parsed) -> bool:
    """Whether the column is meant to be of the parsed kind. A stray word in it is an error, and no category."""
    if not parsed.strays.any() and not parsed.conflict:
        return True
    counts = np.bincount(cells.codes, minlength=cells.pool.size)
    words: dict[str, int] = {}
    for n in np.flatnonzero(parsed.strays)[:1000].tolist():
        word = cells.pool.at(n).strip()
        words[word] = words.get(word, 0) + int(counts[n])
    valid = ~np.isnan(parsed.values)
    distinct = len(np.unique(parsed.values[valid]))
    strays = int(counts[parsed.strays].sum())
    present = strays + int(counts[valid].sum())
    if parsed.conflict and not words:  # a few values that recur in several units, such as 1st and 2nd, are grades
        odd = cells.pool.at(parsed.conflict[0])
        alike = np.flatnonzero(parsed.values == parsed.values[parsed.conflict[0]])[:_PROBED].tolist()
        is_rare = sum(int(counts[n]) for n in alike if cells.pool.at(n) == odd) < min(5, present / 10)
        return parsed.format.kind == TIME or distinct > _FEW or parsed.format.unit is None or is_rare
    meant = is_spoiled(distinct, len(words)) or strays <= present / (10 if len(words) > _FEW else 2)
    regular = [word for word, count in words.items() if count >= max(5, present / 20) and not is_number_like(word)]
    most_grades = _MOST_GRADES if any(map(str.isdigit, "".join(regular))) else _FEW
    return meant and not (regular and distinct + len(words) <= most_grades)


def _problem(name: str, cells: Spelled, parsed: Parsed, wanted: Format | None, context: Context) -> str | None:
    if parsed.strays.any():
        row = int(parsed.strays[cells.codes].argmax())
        if parsed.format.kind == TIME:
            order = f" in the order {parsed.format.order}" if parsed.format.order else ""
            complaint = f"is not a date or time{order}. Repair or empty the cell, or give --time-format"
        else:
            complaint = "is not a number. Repair or empty the cell"
            complaint += "" if row else ", or delete the row if it holds units"
        complaint += "; if it stands for a gap, give it to --missing"
        complaint += "" if wanted else "; if the column holds categories, give it to --categorical"
    elif parsed.conflict:
        row = int((cells.codes == parsed.conflict[0]).argmax())
        complaint = parsed.conflict[1]
    else:
        return None
    return (
        f"{context.where(row)}, column {quoted(name)}: {quoted(cells.pool.at(cells.codes[row]).strip())} {complaint}."
    )


def _words(name: str, cells: Spelled, probe: list[str], wanted: Format | None, context: Context) -> Column:
    if wanted and wanted.kind == TEXT:
        return Column(Format(TEXT), cells=cells)
    if wanted is None and _are_sentences(probe):
        few = _distinct(cells, _FEWEST_SENTENCES, context)
        if few is None or is_nearly_unique(few.pool.size, len(cells.codes)):
            return Column(Format(TEXT), cells=cells)
    categories = _distinct(cells, limits.CATEGORIES, context)
    if categories is not None:
        return Column(Format(CATEGORY), cells=categories)
    hashes = np.concatenate([np.fromiter(map(hash, texts), np.int64) for texts in _stripped(cells.pool)])
    if wanted is None and is_nearly_unique(len(np.unique(hashes)), len(cells.codes)):
        return Column(Format(UNIQUE))
    too_many = (
        f"column {quoted(name)} has over {limits.CATEGORIES:,} categories, the limit. Leave it out with --ignore."
    )
    return Column(Format(CATEGORY), problem=too_many)


def _are_sentences(probe: list[str]) -> bool:
    """Several words to a cell, and not just names, whose words all start with a capital."""
    cells = [_WORD.findall(cell) for cell in probe if cell]
    words = [word.lstrip("\"'([") for cell in cells for word in cell]
    if not cells or len(words) < 2.5 * len(cells):
        return False
    return len(words) >= 7 * len(cells) or sum(not word[:1].isupper() for word in words) >= 0.3 * len(words)


def _stripped(pool: Strings) -> Iterator[list[str]]:
    for start in range(0, pool.size, 4096):
        yield [text.strip() for text in pool.take(slice(start, start + 4096)).tolist()]


def _distinct(cells: Spelled, most: int, context: Context) -> Spelled | None:
    """The cells with each text once in the pool, and "" for a gap; or `None` if there are more texts than this."""
    gaps = markers(context.missing, among_numbers=False)
    numbers: dict[str, int] = {}
    renumbered = array("i")
    for texts in _stripped(cells.pool):
        renumbered.extend([numbers.setdefault("" if text in gaps else text, len(numbers)) for text in texts])
        if len(numbers) > most:
            return None
    dtype = np.uint8 if len(numbers) <= 256 else np.int32
    return Spelled(packed(list(numbers)), np.array(renumbered, dtype)[cells.codes])


def number_column(name: str, values: Array, declared: Format, context: Context) -> Column:
    """A column that came as numbers. Whole ones that are too long for a float stay as they are, to serve as labels."""
    if values.dtype.kind in "iu" and len(values) and max(int(values.max()), -int(values.min())) > 2**53:
        return replace(number_column(name, values.astype(np.float64), declared, context), cells=spelled_numbers(values))
    huge = np.abs(values) > np.float64(limits.MAGNITUDE) if values.dtype.kind == "f" else np.zeros(0, bool)
    if not huge.any():
        return Column(declared, values if declared.kind == TIME else narrowed(values, missing=True))
    row = int(huge.argmax())
    complaint = f"{values[row]:g} is no usable number: the limit is {limits.MAGNITUDE:g}. Repair or empty the cell."
    return Column(
        declared, np.where(huge, np.nan, values), problem=f"{context.where(row)}, column {quoted(name)}: {complaint}"
    )

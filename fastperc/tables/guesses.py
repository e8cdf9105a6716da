"""One rule for each guess about a column's role: whether it is an ID, and whether it could be the classes."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from enum import IntEnum
from itertools import islice, pairwise
from typing import NamedTuple

import numpy as np

from fastperc.base import limits
from fastperc.base.arrays import Array
from fastperc.errors import DataError, listed, quoted
from fastperc.tables.cells import MISSING_AMONG_NUMBERS, is_nearly_unique, value_of
from fastperc.tables.levels import merge_spellings
from fastperc.tables.table import CATEGORY, NUMBER, Column, spelled_numbers

_INDEX_NAME = re.compile(r"(?i:id|index|unnamed: \d+|__index_level_\d+__|row.?(?:id|num|number|names?|#))")
_ID_NAME = re.compile(
    r"(?i:(?:.*[ _.-])?(?:id|no|nr|num|number|key|ref)\.?|id[ _.-].*|.*#)|.*[a-z](?:I[Dd]|No|Nr|Number)"
)
_FEWEST_RISING = 8  # rows; fewer may rise by chance
_MOST_COMPARED = 100_000  # values of what may be an ID
_MOST_FRACTIONS = 20  # distinct ones among classes

Counts = Mapping[str, int]


def is_index_name(name: str) -> bool:
    return bool(_INDEX_NAME.fullmatch(name))


def is_id_name(name: str) -> bool:
    return bool(_ID_NAME.fullmatch(name))


def _whole_numbers(column: Column) -> bool:
    values = column.values
    return column.format.kind == NUMBER and values is not None and bool((values == np.trunc(values)).all())


class Rise(NamedTuple):
    """Distinct whole numbers in rising order."""

    rows: int
    first: float = 0
    last: float = 0


def rise_of(column: Column) -> Rise | None:
    values = column.values
    if values is not None and not len(values):
        return Rise(0)
    if values is None or not (values[1:] > values[:-1]).all() or not _whole_numbers(column):
        return None
    return Rise(len(values), float(values[0]), float(values[-1]))


def all_rise(parts: Sequence[Rise | None]) -> bool:
    """Whether a column rises in every part, for too long to do so by chance. It may start again in each."""
    if None in parts:
        return False
    rises = [rise for rise in parts if rise and rise.rows]
    is_one_run = all(earlier.last < later.first for earlier, later in pairwise(rises))
    rows = [rise.rows for rise in rises]
    return (sum(rows) if is_one_run else max(rows)) >= _FEWEST_RISING


def lowest_whole_numbers(column: Column) -> Array | None:
    """In rising order, if the column holds whole numbers. The lowest of each part show how the parts overlap."""
    if column.values is not None and not len(column.values):
        return column.values
    return np.sort(np.asarray(column.values))[:_MOST_COMPARED] if _whole_numbers(column) else None


def are_distinct(parts: Sequence[Array | None]) -> bool:
    """Whether hardly any of the numbers repeats."""
    lowest = [part for part in parts if part is not None]
    if len(lowest) < len(parts):
        return False
    values = np.sort(np.concatenate(lowest))[:_MOST_COMPARED]
    return len(np.unique(values)) > 0.9 * len(values)


def looks_like_id(column: Column) -> bool:
    return column.format.kind != NUMBER or are_distinct([lowest_whole_numbers(column)])


def label_counts(column: Column) -> Counts | None:
    """How often each label text occurs, or `None` if there are far too many for classes."""
    if column.cells is not None:
        if column.cells.pool.size > limits.CLASSES + 1:
            return None
        return column.counts() if column.format.kind != "text" else None
    if column.values is None or column.format.kind != NUMBER:
        return None
    if column.values.dtype.kind == "f" and len(np.unique(column.values)) > limits.CLASSES + 1:
        return None
    return Column(column.format, cells=spelled_numbers(column.values)).counts()


def merged(counts: Iterable[Counts | None]) -> Counts | None:
    total: Counter[str] = Counter()
    for some in counts:
        if some is None:
            return None
        total.update(some)
    return total


class Likeness(IntEnum):
    """How much a column looks like classes."""

    TOO_MANY = 0
    CONTINUOUS = 1
    DISTINCT = 2
    CONSTANT = 3
    POSSIBLE = 4
    LIKELY = 5


def is_continuous(texts: Iterable[str]) -> bool:
    fractions = (value for value in map(value_of, texts) if isinstance(value, float))
    return len(set(islice(fractions, 2 * _MOST_FRACTIONS))) > _MOST_FRACTIONS


def likeness(counts: Counts | None) -> Likeness:
    if counts is None:
        return Likeness.TOO_MANY
    if is_continuous(counts):
        return Likeness.CONTINUOUS
    counts = merge_spellings({text: count for text, count in counts.items() if text})
    values, rows = [value_of(text) for text in counts], sum(counts.values())
    has_fractions = any(isinstance(value, float) for value in values)
    if len(values) < 2:
        return Likeness.CONSTANT
    if len(values) > limits.CLASSES:
        return Likeness.TOO_MANY
    if has_fractions and len(values) > min(_MOST_FRACTIONS, rows / 2):
        return Likeness.CONTINUOUS
    if is_nearly_unique(len(values), rows):
        return Likeness.DISTINCT
    if any(isinstance(value, str) and value not in MISSING_AMONG_NUMBERS for value in values):
        return Likeness.LIKELY if len(values) <= 100 else Likeness.POSSIBLE  # hundreds are more often surnames
    # Many whole numbers are more often an age or a count, unless they are numbered from the start.
    numbered = set(values) <= set(range(len(values) + 1))
    return Likeness.LIKELY if not has_fractions and (len(values) <= 32 or numbered) else Likeness.POSSIBLE


def objection(counts: Counts | None) -> str:
    """Why a column with these counts cannot be the classes."""
    found, texts = likeness(counts), [text for text in counts or () if text]
    return {
        Likeness.TOO_MANY: f"is continuous, is free text, or has over {limits.CLASSES:,} values, the limit on classes",
        Likeness.CONTINUOUS: f"is continuous ({listed(texts, 3)})",
        Likeness.DISTINCT: f"is nearly all distinct ({len(texts):,} values in {sum((counts or {}).values()):,} rows)",
        Likeness.CONSTANT: f"is constant ({listed(texts) or 'empty'})",
    }[found]


def choose_label(ends: Mapping[int, Counts | None], names: Sequence[str]) -> int:
    """Which end of a table is the label."""
    (worse, _), (better, label) = sorted((likeness(counts), j) for j, counts in ends.items())
    both = " and ".join(f"column {quoted(names[j])}" for j in sorted(ends))
    if better < Likeness.POSSIBLE:
        raise DataError(
            f"no label found: {both} are each constant, continuous or nearly all distinct. "
            "Name the label with --label; --threshold makes two classes of a number."
        )
    if worse == better:
        raise DataError(f"{both}, the first and the last, both look like classes. Name the label with --label.")
    return label


def could_be_a_feature(counts: Counts | None) -> bool:
    """Whether the end that looks most like classes might as well be a count, or a name."""
    many_numbers = (
        counts is not None and len(counts) > 10 and not any(isinstance(value_of(t), str) for t in counts if t)
    )
    return many_numbers or likeness(counts) < Likeness.LIKELY


def is_flag(column: Column) -> bool:
    """Whether it holds yes or no, in any spelling."""
    if column.format.kind == CATEGORY and column.cells is not None:
        return column.cells.pool.size <= 3 and len(set(column.levels[0]) - {""}) == 2
    values = column.values
    return (
        values is not None
        and bool(((values == 0) | (values == 1)).all())
        and values.min(initial=1) < values.max(initial=0)
    )

"""What crosses are made of, none of which depends on the labels: standardised values, levels and bins.

A *quantity* is a number or a time. A *factor* is a category column or a calendar field. The *inputs* that cuts
refer to are the quantities that have bins, and then the factors.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from fastperc.base import limits
from fastperc.base.arrays import Array, Picks, count_of, frozen
from fastperc.base.parts import Parts
from fastperc.base.stored import need, need_array
from fastperc.errors import quoted
from fastperc.features.categories import Categories, category_counts
from fastperc.features.times import FIELDS, calendar_field, seconds_of
from fastperc.features.transform import Hot
from fastperc.kernels.bins import BINS, MISSING, NO_EDGE, describe, read_numbers
from fastperc.tables.examples import Examples
from fastperc.tables.levels import merge_spellings
from fastperc.tables.schema import Schema
from fastperc.tables.table import CATEGORY, TIME, Table

SLOT_LEVELS = 65_535  # a factor with more takes several slots. Code 0 stands for none of a slot's levels
_CALENDAR = ("hour", "weekday", "month")
_ROWS_PER_BIN = 16
_FEWEST_BINS = 16


class Readings(NamedTuple):
    """The inputs of some rows."""

    values: Array  # float32 [row, quantity]
    levels: Array  # uint16 [slot, row]
    bins: Array  # uint8 [input, row]


@dataclass(frozen=True)
class CalendarField:
    column: int
    field: str

    @property
    def levels(self) -> list[str]:
        return FIELDS[self.field]

    def codes(self, table: Table, picks: Picks) -> Array:
        return calendar_field(seconds_of(table, picks, self.column)[:, 0], self.field)


def ranked_categories(examples: Parts[Examples], schema: Schema) -> list[Categories]:
    """With the commonest levels first, as only the first have bins of their own."""
    columns = schema.having(CATEGORY)
    found = []
    for j, counts in zip(columns, category_counts(examples, columns) if columns else [], strict=True):
        limits.check(len(counts), limits.CATEGORIES, "categories", f"column {quoted(schema.title(j))}")
        merged = merge_spellings(counts)
        found.append(Categories.of(j, sorted(merged, key=merged.__getitem__, reverse=True), counts))
    return found


def quantity_columns(schema: Schema) -> list[int]:
    numbers = range(schema.numeric) if schema.number_columns is None else schema.number_columns.tolist()
    return [*numbers, *schema.having(TIME)]


def quantities_of(schema: Schema, table: Table, picks: Picks) -> Array:
    """`[row, quantity]`, always as float64, so that one compiled kernel serves all tables."""
    parts = [np.asarray(table.numbers(schema.number_columns, picks))] if schema.numeric else []
    parts += [seconds_of(table, picks, j) for j in schema.having(TIME)]
    if len(parts) == 1:
        return frozen(parts[0].astype(np.float64, copy=False))
    return frozen(np.hstack([np.empty((count_of(picks), 0)), *parts]))


@dataclass(frozen=True)
class Inputs:
    means: Array  # by quantity
    scales: Array  # what standardises it; 0 if it never varied
    patchy: Array  # flags those that had many gaps in training
    binned: Array  # the quantities that have bins
    edges: Array  # for each of those, the least value of every bin but the first, padded with `NO_EDGE`
    categories: list[Categories]
    calendar: list[CalendarField]

    @classmethod
    def fit(cls, sample: Examples, categories: list[Categories]) -> "Inputs":
        """With bins for every quantity."""
        schema = sample.schema
        count = schema.numeric + len(schema.having(TIME))
        ordered = np.empty((count, sample.count))
        start = 0
        for table, picks in sample.pieces(16 * count):  # small pieces are transposed within the CPU's cache
            ordered[:, start : start + count_of(picks)] = quantities_of(schema, table, picks).T
            start += count_of(picks)
        ordered.sort()
        edges, means, scales = np.full((count, BINS), NO_EDGE), np.zeros(count), np.zeros(count)
        describe(ordered, int(np.clip(sample.count // _ROWS_PER_BIN, _FEWEST_BINS, MISSING)), edges, means, scales)
        fields = [CalendarField(j, field) for j in schema.having(TIME) for field in _CALENDAR]
        calendar = [field for field in fields if _varies(field, sample)]
        patchy = np.isnan(ordered[:, 3 * sample.count // 4])
        return cls(means, scales, patchy, np.arange(count), edges, categories, calendar)

    def with_bins_for(self, kept: Array) -> "Inputs":
        return replace(self, binned=self.binned[kept], edges=self.edges[kept])

    @cached_property
    def factors(self) -> list[Categories | CalendarField]:
        return [*self.categories, *self.calendar]

    @property
    def count(self) -> int:
        return len(self.binned) + len(self.factors)

    @cached_property
    def unordered(self) -> Array:
        """Flags the inputs that are categories."""
        return np.repeat([False, True, False], [len(self.binned), len(self.categories), len(self.calendar)])

    @cached_property
    def level_slots(self) -> list[tuple[int, range]]:
        """The factor of each slot of levels, and the levels that it has."""
        return [
            (n, range(first, min(first + SLOT_LEVELS, len(factor.levels))))
            for n, factor in enumerate(self.factors)
            for first in range(0, len(factor.levels), SLOT_LEVELS)
        ]

    @cached_property
    def last_bins(self) -> Array:
        """The code of a missing value in each slot of bins. It follows those of the values."""
        return np.minimum((self.edges < NO_EDGE).sum(axis=1) + 1, MISSING).astype(np.uint8)

    def reader(self, examples: Examples) -> Callable[[Table, Picks], Readings]:
        encoders = [category.encoder(examples) for category in self.categories]
        means, scales, binned, edges = map(frozen, (self.means, self.scales, self.binned, self.edges))

        def read(table: Table, picks: Picks) -> Readings:
            count = count_of(picks)
            values = np.empty((count, len(self.means)), np.float32)
            bins = np.empty((self.count, count), np.uint8)
            read_numbers(quantities_of(examples.schema, table, picks), means, scales, binned, edges, values, bins)
            hot = [segment for encoder in encoders for segment in encoder.apply(table, picks)]
            codes = [segment.codes + 1 for segment in hot if isinstance(segment, Hot)]
            codes += [field.codes(table, picks) + 1 for field in self.calendar]
            for n, own in enumerate(codes, len(self.binned)):
                bins[n] = own if len(self.factors[n - len(self.binned)].levels) < BINS else np.minimum(own, BINS - 1)
            levels = np.empty((len(self.level_slots), count), np.uint16)
            for slot, (n, held) in enumerate(self.level_slots):
                own = codes[n]
                is_whole = len(held) == len(self.factors[n].levels)
                levels[slot] = (
                    own if is_whole else np.where((own > held.start) & (own <= held.stop), own - held.start, 0)
                )
            return Readings(values, levels, bins)

        return read

    def read_all(self, sample: Examples) -> Readings:
        read = self.reader(sample)
        parts = [read(table, picks) for table, picks in sample.pieces(len(self.means))]
        if len(parts) == 1:
            return parts[0]
        values, levels, bins = zip(*parts, strict=True)
        return Readings(np.vstack(values), np.hstack(levels), np.hstack(bins))

    def check(self, schema: Schema) -> None:
        count = schema.numeric + len(schema.having(TIME))
        need_array(self.means, "the means", count)
        need_array(self.scales, "the scales", count)
        need_array(self.patchy, "the columns with gaps", count, dtypes=[bool])
        need_array(self.binned, "the binned columns", None, dtypes=[np.int64], below=count)
        need_array(self.edges, "the bin edges", len(self.binned), BINS)
        need((self.edges[:, 1:] >= self.edges[:, :-1]).all(), "the bin edges")
        for category in self.categories:
            category.check(schema)
        for field in self.calendar:
            need(field.column in schema.having(TIME) and field.field in _CALENDAR, "a calendar field")


def _varies(field: CalendarField, sample: Examples) -> bool:
    codes = np.concatenate([field.codes(table, picks) for table, picks in sample.by_table()])
    return len(np.unique(codes[codes >= 0])) > 1

"""A category column as features: one for each category that the training rows have."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial

import numpy as np

from fastperc.base import limits
from fastperc.base.arrays import Array, Picks
from fastperc.base.graph import Choices, Graph, Tensor
from fastperc.base.parts import Parts
from fastperc.base.stored import need
from fastperc.errors import abridged, listed, quoted
from fastperc.features.transform import Encoder, Hot, Plain, Segment, is_large_share
from fastperc.settings import Settings
from fastperc.tables.cells import markers, value_of
from fastperc.tables.examples import Examples
from fastperc.tables.levels import UNSEEN, Levels, merge_spellings
from fastperc.tables.schema import Schema
from fastperc.tables.table import CATEGORY, Table


def _part_counts(examples: Examples, columns: Sequence[int]) -> list[Counter[str]]:
    found: list[Counter[str]] = [Counter() for _ in columns]
    for table, picks in examples.by_table():
        for counts, j in zip(found, columns, strict=True):
            counts.update(table.column(j).counts(picks))
    return found


def category_counts(examples: Parts[Examples], columns: Sequence[int]) -> list[Counter[str]]:
    """How often each text occurs in each of these columns."""
    first, *others = examples.each(partial(_part_counts, columns=columns))
    for part in others:
        for counts, more in zip(first, part, strict=True):
            counts.update(more)
    return first


@dataclass(frozen=True)
class Categories(Plain):
    column: int
    levels: list[str]  # "" stands for missing
    verbatim: bool = False  # whether it learned to tell `Oslo` from `OSLO`
    aliases: list[str] = field(default_factory=list)  # the other spellings that training had

    @classmethod
    def fit(cls, examples: Parts[Examples], schema: Schema, settings: Settings) -> list["Categories"]:
        columns = schema.having(CATEGORY)
        found = category_counts(examples, columns) if columns else []
        for name, counts in zip(schema.names(CATEGORY), found, strict=True):
            limits.check(len(counts), limits.CATEGORIES, "categories", f"column {quoted(name)}")
        return [cls.of(j, list(merge_spellings(counts)), counts) for j, counts in zip(columns, found, strict=True)]

    @classmethod
    def of(cls, column: int, levels: list[str], spellings: Iterable[str]) -> "Categories":
        return cls(column, levels, aliases=sorted(set(spellings).difference(levels)))

    @property
    def width(self) -> int:
        return len(self.levels)

    @cached_property
    def _levels(self) -> Levels:
        return Levels(self.levels, self.verbatim)

    def encoder(self, examples: Examples) -> Encoder:
        lookups = {id(table): self._levels.find(table.column(self.column).levels[0]) for table in examples.tables}

        def apply(table: Table, picks: Picks) -> list[Segment]:
            return [Hot(lookups[id(table)][table.column(self.column).levels[1][picks]], self.width)]

        return Encoder(apply, 1, np.dtype(np.uint8))

    def _unseen(self, counts: Mapping[str, int]) -> dict[str, int]:
        return {
            text: counts[text] for text, n in zip(counts, self._levels.find(list(counts)), strict=True) if n == UNSEEN
        }

    def extended(self, examples: Parts[Examples]) -> tuple["Categories", Array | None]:
        (counts,) = category_counts(examples, [self.column])
        new = list(merge_spellings(self._unseen(counts)))[: limits.CATEGORIES - self.width]
        levels = self.levels + new
        aliases = sorted({*self.aliases, *counts}.difference(levels))
        return replace(self, levels=levels, aliases=aliases), np.arange(self.width) if new else None

    def names(self, schema: Schema, features: Sequence[int]) -> list[str]:
        return [f"{schema.title(self.column)}={self.levels[n] or '(missing)'}" for n in features]

    def describe(self, schema: Schema) -> Mapping[int, str]:
        return {self.column: abridged([level or "(missing)" for level in self.levels[:7]], 6)}

    def report(self, examples: Examples, training: bool) -> list[tuple[str, bool]]:
        if training or all(self._levels.has_all(table.column(self.column).levels[0]) for table in examples.tables):
            return []
        unseen = self._unseen(*_part_counts(examples, [self.column]))
        is_serious = is_large_share(sum(unseen.values()), examples.count)
        if not (set(unseen) - {""} or is_serious):
            return []
        assert examples.schema.columns is not None
        where = f"{examples.tables[0].origin.name}: in {quoted(examples.schema.columns.names[self.column])}"
        rows = f"{sum(unseen.values()):,} of {examples.count:,} rows"
        new = listed(sorted(text or "(missing)" for text in unseen))
        return [(f"{where}, {rows} have categories that training never saw, which add nothing: {new}.", is_serious)]

    def export(self, graph: Graph, inputs: Mapping[int, Tensor], schema: Schema) -> list[Choices]:
        """ONNX compares strings exactly, so each level is listed in the spellings that are likely to come."""
        spellings = {spell(level) for level in self.levels for spell in (str, str.lower, str.upper, str.title)}
        values = [value for value in map(value_of, self.levels) if not isinstance(value, str)]
        spellings |= {str(form(value)) for value in values for form in (type(value), float)}
        gaps = markers(schema.missing, among_numbers=False)
        texts = spellings | gaps | {"NA", *self.aliases}
        keys = sorted({form.format(text) for text in texts for form in ("{}", " {}", "{} ", " {} ")})
        found = self._levels.find(["" if key.strip() in gaps else key.strip() for key in keys]).tolist()
        codes = graph.add(
            "LabelEncoder", inputs[self.column], keys_strings=keys, values_int64s=found, default_int64=UNSEEN
        )
        return [Choices(codes, self.width)]

    def check(self, schema: Schema) -> None:
        need(self.column in schema.having(CATEGORY), "a column of categories")

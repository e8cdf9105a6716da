"""A text column as features: its words, word pairs and perhaps character grams, weighted by their rarity."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from fastperc.base import limits
from fastperc.base.arrays import Array, Csr, Picks, csr, indices_of, owners, values_of
from fastperc.base.parts import Parts, only
from fastperc.base.stored import need
from fastperc.errors import DataError, counted, listed
from fastperc.features.margins import proposed_margin
from fastperc.features.text.scans import count_terms, kept_scans, scans_of, text_size, whole_size
from fastperc.features.text.terms import merge_counts
from fastperc.features.text.vocabulary import MAX_FEATURES, Matched, Vocabulary
from fastperc.features.transform import Encoder, Plain, Segment
from fastperc.settings import Settings
from fastperc.tables.examples import Examples
from fastperc.tables.schema import Schema
from fastperc.tables.table import CATEGORY, NUMBER, TEXT, TIME, Table

_MOST_BYTES_FOR_GRAMS = 2_000_000  # of training text; beyond that they cost time and gain nothing
_MOST_WEIGHTS = limits.WEIGHTS // 8  # for one column, so that many classes make the vocabulary smaller


class _Schedule(NamedTuple):
    margin: float  # in steps
    epochs: int


# By whether there are grams, which is when there is little text. Much text is learned in fewer epochs.
_SCHEDULES = {True: _Schedule(4, 10), False: _Schedule(2, 3)}


@dataclass(frozen=True)
class Text(Plain):
    column: int
    vocabulary: Vocabulary
    grams: bool
    gain: float = 1.0  # over 1 beside other columns
    margin: float | None = None  # that it proposes
    sorts: bool = False  # whether a row's indices must rise, as they must if its features may be centred

    @classmethod
    def fit(cls, examples: Parts[Examples], schema: Schema, settings: Settings) -> list["Text"]:
        others = len(schema.having(NUMBER, CATEGORY, TIME))
        gain = _gain_beside(others) if settings.scale == "auto" else 1.0
        texts = []
        for column in schema.having(TEXT):
            grams = sum(examples.each(partial(text_size, column=column))) <= _MOST_BYTES_FOR_GRAMS
            margin = proposed_margin(gain * _SCHEDULES[grams].margin, settings)
            blank = cls(column, Vocabulary.empty(), grams, gain, margin, sorts=settings.scale == "standard")
            texts.append(blank._grown(examples, settings.threads))
        if texts and not others and not any(text.width for text in texts):
            raise DataError(f"The training rows have no words to learn from in {listed(schema.names(TEXT))}.")
        return texts

    def _grown(self, examples: Parts[Examples], threads: int | None) -> "Text":
        threads = threads if only(examples) else 1  # a cluster's workers have a core each
        parts = examples.each(partial(count_terms, column=self.column, grams=self.grams, threads=threads))
        outputs = examples.first(lambda part: part.schema.labels.outputs)
        most = min(MAX_FEATURES, _MOST_WEIGHTS // outputs)
        return replace(self, vocabulary=self.vocabulary.extended(merge_counts(parts), most))

    @property
    def width(self) -> int:
        return len(self.vocabulary)

    @property
    def gains(self) -> float:
        return self.gain

    @property
    def defaults(self) -> Mapping[str, object]:
        if self.margin is None or not self.width:
            return {}
        return {"margin": self.margin, "epochs": _SCHEDULES[self.grams].epochs}

    def encoder(self, examples: Examples) -> Encoder:
        kept = kept_scans(examples, self.column, self.grams).copy()

        @cache
        def matched(table_id: int, n: int) -> Matched:
            return self.vocabulary.match(kept[table_id][n].scan)

        def blocks(table: Table, picks: Picks) -> Iterator[Matched]:
            if id(table) not in kept or not isinstance(picks, slice):
                yield from map(self.vocabulary.match, scans_of(table, self.column, picks, self.grams))
                return
            for n, (rows, _) in enumerate(kept[id(table)]):
                start = max(picks.start, rows.start)
                stop = min(picks.stop, rows.stop)
                if start < stop:
                    yield matched(id(table), n).within(slice(start - rows.start, stop - rows.start))

        def apply(table: Table, picks: Picks) -> list[Segment]:
            rows = self.vocabulary.weighed(list(blocks(table, picks)))
            return [_sorted(rows) if self.sorts else rows]

        terms_per_byte = 1.0 if self.grams else 0.4
        filled = terms_per_byte * whole_size(examples, self.column) / max(1, examples.total)
        return Encoder(apply, 1 + int(filled), np.dtype(np.float32), sparse=True)

    def extended(self, examples: Parts[Examples]) -> tuple["Text", Array | None]:
        grown = self._grown(examples, None)
        return (grown, np.arange(self.width)) if grown.width > self.width else (self, None)

    def names(self, schema: Schema, features: Sequence[int]) -> list[str]:
        return [f"{schema.title(self.column)}: {self.vocabulary.name(feature)}" for feature in features]

    def describe(self, schema: Schema) -> Mapping[int, str]:
        kinds = "words, word pairs and character grams" if self.grams else "words and word pairs"
        return {self.column: f"{counted(self.width, 'term')}: {kinds}"}

    def check(self, schema: Schema) -> None:
        need(self.column in schema.having(TEXT), "a column of text")
        need(self.gain > 0, "the gain of a text")
        self.vocabulary.check()


def _gain_beside(columns: int) -> float:
    """A text has length 1, and so has each other column once it is scaled. Many of those would drown it."""
    return 1.0 + 4 * columns


def _sorted(rows: Csr) -> Csr:
    order = np.lexsort((indices_of(rows), owners(rows)))
    return csr(values_of(rows)[order], indices_of(rows)[order], rows.starts, rows.shape[1])

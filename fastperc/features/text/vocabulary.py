"""The terms that are features, and their weights."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from fastperc.base.arrays import Array, Csr, csr, starts_of
from fastperc.base.stored import need, need_array
from fastperc.features.text.terms import Scan, TermCounts, add_terms, commonest, find_terms, new_table, terms_of
from fastperc.kernels import text as kernels
from fastperc.kernels.text import LONGEST_TERM, PADDING, Terms, TermTable

MAX_FEATURES = 1 << 20
FEW_TERMS = 1 << 17  # among so few, even those of a single row raise the accuracy
IDF_POWER = 1.5
PART_WEIGHT = 0.7  # of pairs and grams, beside 1 for words


class Matched(NamedTuple):
    """A scan whose terms have been looked up in a vocabulary."""

    terms: Array  # these two as in the scan
    starts: Array
    features: Array  # uint32; of each term
    weights: Array  # float32; 0 for a term that is no feature

    def within(self, rows: slice) -> "Matched":
        """Some of its rows."""
        return self._replace(starts=self.starts[rows.start : rows.stop + 1])


@dataclass(frozen=True, eq=False)
class Vocabulary:
    """The terms are in the order of their features, and spelled as `kernels/text.py` describes."""

    spellings: Array  # uint8; end to end
    lengths: Array  # uint8
    weights: Array  # float32
    rows: int  # that it was fitted on

    @classmethod
    def empty(cls) -> "Vocabulary":
        return cls(np.zeros(0, np.uint8), np.zeros(0, np.uint8), np.zeros(0, np.float32), 0)

    def __len__(self) -> int:
        return len(self.weights)

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        return Vocabulary, (self.spellings, self.lengths, self.weights, self.rows)  # without the far larger table

    @cached_property
    def _table(self) -> TermTable:
        terms = Terms(np.empty(len(self), np.uint64), starts_of(self.lengths), np.pad(self.spellings, (0, PADDING)))
        kernels.hash_terms(terms.spellings, terms.starts, terms.keys)
        table = new_table(len(self))
        add_terms(table, terms, np.arange(len(self)))
        return table

    def extended(self, counted: TermCounts, most: int = MAX_FEATURES) -> "Vocabulary":
        """With the new terms of more rows at the end, commonest first. Earlier features keep place and weight.

        Rows that it has been fitted on add nothing, so that resuming on them equals one longer run.
        """
        takes_rare = np.count_nonzero(counted.counts) <= FEW_TERMS and len(self) <= most // 2
        is_new = counted.counts >= (1 if takes_rare else 2)
        if len(self):
            is_new &= find_terms(self._table, counted.terms) < 0
        picks = commonest(counted.counts, np.flatnonzero(is_new))[: max(0, most - len(self))]
        if not len(picks):
            return self
        table = new_table(len(self) + len(picks))
        add_terms(table, terms_of(self._table), np.arange(len(self)))
        add_terms(table, counted.terms, picks)
        spellings = table.spellings[: table.starts[-1]]

        rows = self.rows + counted.rows  # a new term was in next to none of the earlier rows
        idf = 1 + np.log((rows + 1) / (counted.counts[picks] + 1.0))
        is_word = np.add.reduceat(spellings == ord(" "), table.starts[len(self) : -1], dtype=np.uint8) == 2
        new_weights = idf**IDF_POWER * np.where(is_word, 1, PART_WEIGHT)
        weights = np.concatenate([self.weights, new_weights], dtype=np.float32)
        grown = Vocabulary(spellings, np.diff(table.starts).astype(np.uint8), weights, rows)
        vars(grown)["_table"] = table  # which saves building it again
        return grown

    def match(self, scan: Scan) -> Matched:
        features = find_terms(self._table, scan.counts.terms)
        weights = self._weights_and_zero[features]
        return Matched(scan.terms, scan.starts, features.astype(np.uint32), weights)

    def weighed(self, blocks: Sequence[Matched]) -> Csr:
        """Rows of length 1, or empty if they have no known term. A row's indices are distinct, but not sorted."""
        most = sum(block.starts[-1] - block.starts[0] for block in blocks)
        values = np.empty(most, np.float32)
        indices = np.empty(most, np.uint32)
        starts = np.zeros(1 + sum(len(block.starts) - 1 for block in blocks), np.int64)
        row = 0
        for block in blocks:
            kernels.weigh(block.terms, block.starts, block.features, block.weights, values, indices, starts[row:])
            row += len(block.starts) - 1
        return csr(values[: starts[-1]], indices[: starts[-1]], starts, len(self))

    @cached_property
    def _weights_and_zero(self) -> Array:
        return np.pad(self.weights, (0, 1))  # the last is for feature -1

    def name(self, feature: int) -> str:
        """Such as `good`, `not good`, `<start> what`, `? <end>`, or the grams `unh*`, `*appi*` and `*ily`."""
        table = self._table
        spelling = table.spellings[table.starts[feature] : table.starts[feature + 1]].tobytes().decode()
        if spelling.startswith("  "):
            return f"<start> {spelling.strip()}"
        if spelling.endswith("  "):
            return f"{spelling.strip()} <end>"
        return f"*{spelling}*".removeprefix("* ").removesuffix(" *")

    def check(self) -> None:
        need_array(self.lengths, "the vocabulary", None, dtypes=[np.uint8], below=LONGEST_TERM + 1)
        need(self.lengths.all(), "the vocabulary")
        starts = starts_of(self.lengths)
        need_array(self.spellings, "the vocabulary", starts[-1], dtypes=[np.uint8])
        need_array(self.weights, "the weights of the terms", len(self.lengths), dtypes=[np.float32])
        need((self.weights > 0).all(), "the weights of the terms")
        self.spellings.tobytes().decode()
        need((self.spellings[starts[:-1]] & 0xC0 != 0x80).all(), "the vocabulary")  # none begins within a character
        need(self._table.size[0] == len(self), "the vocabulary")  # none is there twice

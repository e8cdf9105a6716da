"""Gathering a reader's batches into one table."""

from collections.abc import Callable, Iterable
from functools import partial

import numpy as np

from fastperc import limits
from fastperc.arrays import Array, Csr
from fastperc.data.cells import tidied
from fastperc.data.labels import is_continuous
from fastperc.data.store import Store
from fastperc.data.table import Coded, Facts, Opened, Table
from fastperc.errors import DataError, quoted


class _Vocabulary:
    """Numbers the texts of one column across batches, and counts them."""

    def __init__(self, counts: dict[str, int], check: Callable[[int], None]) -> None:
        self.counts, self.check = counts, check
        self.codes: dict[str, int] = {}

    def add(self, coded: Coded) -> Array:
        codes = []
        for text, count in _counted(coded):
            self.counts[text] = self.counts.get(text, 0) + count
            codes.append(self.codes.setdefault(text, len(self.codes)))
        self.check(len(self.codes))
        return np.array(codes, np.uint8 if len(self.codes) <= 256 else np.int32)[coded.codes]


def _counted(column: Coded | Array) -> Iterable[tuple[str, int]]:
    if isinstance(column, Coded):
        texts, counts = column.texts, np.bincount(column.codes, minlength=len(column.texts))
    else:
        values, counts = np.unique(column, return_counts=True)
        most = limits.CLASSES + 1 if (values == np.rint(values)).all() else 1000  # enough to rule it out
        texts = [repr(value) for value in values[:most].tolist()]
    return zip(map(tidied, texts), counts.tolist(), strict=False)


def _tally(counts: dict[str, int], column: Coded | Array) -> None:
    """Count a column's values until it is plain that they are no classes."""
    if len(counts) <= limits.CLASSES and not is_continuous(counts):
        for text, count in _counted(column):
            counts[text] = counts.get(text, 0) + count


def _too_many_labels(count: int) -> None:
    if count > limits.CLASSES:
        raise DataError(
            f"the label has over {limits.CLASSES:,} values, the limit on classes. "
            "Name another column with --label, or make two classes of a number with --threshold."
        )


def _too_many_categories(column: str, count: int) -> None:
    if count > limits.CATEGORIES:
        raise DataError(
            f"column {quoted(column)} has over {limits.CATEGORIES:,} categories, the limit. Leave it out with --ignore."
        )


def collect(name: str, opened: Opened, store: Store) -> Table:
    """Gather the batches into a table, and its facts along the way."""
    facts = opened.facts
    labels = _Vocabulary(facts.labels, _too_many_labels)
    facts.texts = [{} for _ in facts.text_names]
    texts = [
        _Vocabulary(counts, partial(_too_many_categories, column))
        for counts, column in zip(facts.texts, facts.text_names, strict=True)
    ]
    sums = missing = np.zeros(1)
    stored = kept_bytes = last_line = 0
    try:
        for batch in opened.batches:
            if not len(batch.lines):
                continue
            numbers, first = batch.numbers, not facts.rows
            if isinstance(numbers, Csr):
                store.append("numbers", numbers.values)
                store.append("indices", numbers.indices)
                store.append("starts", numbers.starts[0 if first else 1 :] + stored)
                stored += len(numbers.values)
            else:
                store.append("numbers", numbers)
                batch_sums, batch_missing = _column_sums(numbers)
                sums, missing = sums + batch_sums, missing + batch_missing
            if batch.label is not None:
                _add_labels(batch.label, batch.lines, facts, labels, store)
            if texts:
                store.append("codes", np.column_stack([v.add(c) for v, c in zip(texts, batch.texts, strict=True)]))
            if batch.weights is not None:
                store.append("weights", batch.weights)
            if batch.rival is not None:
                _tally(facts.rival, batch.rival)
            if batch.kept is not None:
                cells = [cell.encode() for cell in batch.kept]
                ends = kept_bytes + np.cumsum([0, *map(len, cells)])
                store.append("kept", np.frombuffer(b"".join(cells), np.uint8))
                store.append("kept_ends", ends[0 if first else 1 :])
                kept_bytes = int(ends[-1])
            jumps = np.flatnonzero(np.diff(batch.lines, prepend=-1 if first else last_line) != 1)
            store.append("jumps", np.column_stack([facts.rows + jumps, batch.lines[jumps]]))
            facts.rows, last_line = facts.rows + len(batch.lines), int(batch.lines[-1])
            facts.width = max(facts.width, numbers.shape[1])
        if not facts.rows:
            raise DataError("it has no data rows.")
        if "starts" not in store.spools:
            facts.sums, facts.missing = sums.tolist(), missing.astype(int).tolist()
        return Table(name, facts, store.finish())
    finally:
        store.close()


def _add_labels(label: Coded | Array, lines: Array, facts: Facts, labels: _Vocabulary, store: Store) -> None:
    if isinstance(label, Coded):
        values = labels.add(label)
        absent = values == labels.codes.get("", -1)
    else:
        values, absent = label, np.isnan(label)
        _tally(facts.labels, label)
    store.append("labels", values)
    if facts.unlabelled is None and absent.any():
        facts.unlabelled = int(lines[absent.argmax()])


def _column_sums(numbers: Array) -> tuple[Array, Array]:
    """Each column's sum, and its count of missing values."""
    # A batch has under 2^24 rows, so bytes can be summed in the faster uint32.
    sums: Array = np.einsum("ij->j", numbers, dtype=np.uint32 if numbers.dtype == np.uint8 else np.float64)
    if not np.isnan(sums).any():
        return sums, np.zeros(len(sums))
    holes = np.isnan(numbers)
    return np.where(holes, 0, numbers).sum(axis=0, dtype=np.float64), holes.sum(axis=0)

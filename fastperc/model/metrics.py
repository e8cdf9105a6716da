"""How good a model is, class by class, and which rows it gets most wrong."""

from collections import Counter
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from fastperc.base.arrays import Array
from fastperc.base.parts import Parts
from fastperc.features.dataset import Dataset
from fastperc.learners.protocol import Scorer
from fastperc.model.scoring import accuracy, leads, scored_data, winners
from fastperc.tables.cells import Value
from fastperc.tables.levels import UNSEEN


@dataclass(frozen=True, repr=False)
class Report:
    """A model's answers on labelled rows. The arrays by class follow the order of `classes`."""

    classes: list[str]
    # The pairs of a true and a predicted class that occur, and how often. All pairs would be too many.
    true: Array
    predicted: Array
    counts: Array

    def _by_class(self, classes: Array, among: Array) -> Array:
        return np.bincount(classes[among], self.counts[among], len(self.classes)).astype(np.int64)

    @property
    def rows(self) -> int:
        return int(self.counts.sum())

    @property
    def errors(self) -> int:
        return self.rows - int(self._hits.sum())

    @property
    def accuracy(self) -> float:
        return accuracy(self.errors, self.rows)

    @property
    def baseline(self) -> float:
        """The accuracy of always answering with the class that is commonest in these rows."""
        return float(self.support.max() / self.rows)

    @property
    def support(self) -> Array:
        """The rows of each class."""
        return self._by_class(self.true, self.true != UNSEEN)

    @property
    def answers(self) -> Array:
        """How often each class is predicted."""
        return self._by_class(self.predicted, self.counts > 0)

    @property
    def unseen(self) -> Array:
        """The predictions for rows whose label training never saw."""
        return self._by_class(self.predicted, self.true == UNSEEN)

    @property
    def _hits(self) -> Array:
        return self._by_class(self.true, self.true == self.predicted)

    @property
    def precision(self) -> Array:
        return self._hits / np.maximum(self.answers, 1)

    @property
    def recall(self) -> Array:
        return self._hits / np.maximum(self.support, 1)

    @property
    def f1(self) -> Array:
        return 2 * self._hits / np.maximum(self.answers + self.support, 1)

    @property
    def confusion(self) -> Array:
        """The rows by true and by predicted class."""
        return np.array([self.confusion_row(k) for k in range(len(self.classes))])

    def confusion_row(self, true: int) -> Array:
        return self._by_class(self.predicted, self.true == true)

    def __repr__(self) -> str:
        return f"<Report: accuracy {self.accuracy:.2%} on {self.rows:,} rows, baseline {self.baseline:.2%}>"


def report(scorer: Scorer, data: Parts[Dataset], classes: list[str]) -> Report:
    counts = sum(data.each(partial(_count_pairs, scorer=scorer, classes=len(classes))), Counter())
    true, predicted = np.divmod(np.array(sorted(counts)), len(classes))
    return Report(classes, true, predicted, np.array([counts[pair] for pair in sorted(counts)]))


def _count_pairs(data: Dataset, scorer: Scorer, classes: int) -> Counter[int]:
    def pairs(scores: Array, labels: Array) -> dict[int, int]:
        found, counts = np.unique(labels.astype(np.int64) * classes + winners(scores), return_counts=True)
        return dict(zip(found.tolist(), counts.tolist(), strict=True))

    total: Counter[int] = Counter()
    for counts in scored_data(scorer, data, pairs):
        total.update(counts)
    return total


class HardRow(NamedTuple):
    row: int  # from 0
    file: str
    line: int
    label: Value
    predicted: Value
    margin: float  # its own score less the best other one


def hardest(scorer: Scorer, data: Dataset, count: int) -> list[HardRow]:
    """The rows with the least leads, least first."""

    def describe(scores: Array, labels: Array) -> Array:
        return np.column_stack([labels, winners(scores), leads(scores, labels)])

    worst = np.zeros((0, 4))
    start = 0
    for found in scored_data(scorer, data, describe):
        numbered = np.column_stack([start + np.arange(len(found)), found])[found[:, 0] >= 0]
        worst = np.vstack([worst, numbered])
        worst = worst[np.argsort(worst[:, 3], kind="stable")[:count]]
        start += len(found)
    classes = data.examples.schema.labels.classes.tolist()
    rows = []
    for row, label, predicted, lead in worst.tolist():
        table, line = data.examples.locate(int(row))
        rows.append(HardRow(int(row), table.origin.name, line, classes[int(label)], classes[int(predicted)], lead))
    return rows

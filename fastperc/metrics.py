"""How good a model is, class by class, and which rows it gets most wrong."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from fastperc.arrays import Array
from fastperc.data.dataset import Dataset
from fastperc.epochs import State
from fastperc.scoring import leads, scored_data, winners


@dataclass(frozen=True)
class Report:
    classes: list[str]
    confusion: Array  # `[true, predicted]`
    unseen: Array  # the predictions for rows whose label training never saw

    @property
    def rows(self) -> int:
        return int(self.confusion.sum() + self.unseen.sum())

    @property
    def accuracy(self) -> float:
        return float(np.trace(self.confusion) / self.rows)

    @property
    def baseline(self) -> float:
        """The accuracy of always answering with the class that is commonest in these rows."""
        return float(self.support.max() / self.rows)

    @property
    def support(self) -> Array:
        return self.confusion.sum(axis=1)

    @property
    def precision(self) -> Array:
        return np.diag(self.confusion) / np.maximum(self.confusion.sum(axis=0) + self.unseen, 1)

    @property
    def recall(self) -> Array:
        return np.diag(self.confusion) / np.maximum(self.support, 1)

    @property
    def f1(self) -> Array:
        return 2 * np.diag(self.confusion) / np.maximum(self.confusion.sum(axis=0) + self.unseen + self.support, 1)


def report(state: State, data: Any, threads: int | None) -> Report:
    counts = np.sum(data.each_part(_count_pairs, state, threads), axis=0)
    return Report(data.schema.labels.names, counts[:-1], counts[-1])


def _count_pairs(data: Dataset, state: State, threads: int | None) -> Array:
    classes = len(data.schema.labels.names)
    counts = np.zeros((classes + 1, classes), np.int64)  # an unseen label, -1, lands in the last row
    for pairs in scored_data(state, data, lambda scores, labels: (labels, winners(scores)), threads):
        np.add.at(counts, pairs, 1)
    return counts


class HardRow(NamedTuple):
    row: int  # from 0
    file: str
    line: int
    label: Any
    predicted: Any
    margin: float  # its own score less the best other one


def hardest(state: State, data: Dataset, count: int, threads: int | None) -> list[tuple[int, int, int, float]]:
    """The position, class, predicted class and lead of the rows with the least leads, least first."""
    worst, start = np.zeros((0, 4)), 0
    for found in scored_data(
        state, data, lambda s, labels: np.column_stack([labels, winners(s), leads(s, labels)]), threads
    ):
        numbered = np.column_stack([start + np.arange(len(found)), found])[found[:, 0] >= 0]
        worst, start = np.vstack([worst, numbered]), start + len(found)
        worst = worst[np.argsort(worst[:, 3], kind="stable")[:count]]
    return [(int(row), int(label), int(predicted), lead) for row, label, predicted, lead in worst.tolist()]

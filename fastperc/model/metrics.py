"""How good a model is, class by class, and which rows it gets most wrong."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from fastperc.base.arrays import Array
from fastperc.base.parts import Parts
from fastperc.errors import DataError
from fastperc.features.dataset import Dataset
from fastperc.learners.protocol import Scorer
from fastperc.model.calibration import Calibration
from fastperc.model.ranking import Curve
from fastperc.model.scoring import accuracy, leads, scored_data, winners
from fastperc.settings import METRICS
from fastperc.tables.cells import Value
from fastperc.tables.levels import UNSEEN

_MOST_RANKED = 1 << 22  # scores of more than two classes that are kept, for their AUC


@dataclass(frozen=True, repr=False)
class Report:
    """A model's answers on labelled rows. The arrays by class follow the order of `classes`."""

    classes: list[str]
    # The pairs of a true and a predicted class that occur, and how often. All pairs would be too many.
    true: Array
    predicted: Array
    counts: Array
    log_loss: float | None = None  # if the model has probabilities
    # Of the rows with known labels: those, and their probabilities or else leads. With two classes, the second's.
    ranked: tuple[Array, Array] | None = None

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
    def commonest(self) -> str:
        return self.classes[self.support.argmax()]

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
    def balanced_accuracy(self) -> float:
        """The mean recall of the classes that occur. Labels that training never saw count as one more."""
        present = self.support > 0
        return float(self.recall[present].sum() / (np.count_nonzero(present) + int(self.unseen.any())))

    @property
    def f1_score(self) -> float:
        """The second class's F1 or, with more classes, the mean over those that occur or are predicted."""
        return float(self.f1[1] if len(self.classes) == 2 else self.f1[self.support + self.answers > 0].mean())

    @cached_property
    def curves(self) -> list[Curve]:
        """For the second of two classes; or for each of more that occurs, against the rest."""
        if self.ranked is None:
            return []
        labels, values = self.ranked
        first = len(self.classes) - values.shape[1]
        found = (Curve.of(column, labels == k) for k, column in enumerate(values.T, first))
        return [curve for curve in found if curve is not None]

    @property
    def auc(self) -> float | None:
        """The area under the ROC curve; with more than two classes, its mean."""
        return float(np.mean([curve.auc for curve in self.curves])) if self.curves else None

    @property
    def average_precision(self) -> float | None:
        return float(np.mean([curve.average_precision for curve in self.curves])) if self.curves else None

    @property
    def confusion(self) -> Array:
        """The rows by true and by predicted class."""
        return np.array([self.confusion_row(k) for k in range(len(self.classes))])

    def confusion_row(self, true: int) -> Array:
        return self._by_class(self.predicted, self.true == true)

    def __repr__(self) -> str:
        auc = "" if self.auc is None else f", AUC {self.auc:.4f}"
        return f"<Report on {self.rows:,} rows: accuracy {self.accuracy:.2%}, baseline {self.baseline:.2%}{auc}>"


def defined_metric(found: Report, name: str) -> float:
    """One of the choices of `--metric`."""
    value: float | None = getattr(found, METRICS[name].attribute)
    if value is None:
        raise DataError(
            f"--metric {name} is not defined on these {found.rows:,} rows: they have a single class, or over "
            f"{_MOST_RANKED:,} scores. Choose another metric."
        )
    return value


class _Measured(NamedTuple):
    """Of some rows."""

    pairs: Counter[int]  # by true and predicted class, as one number
    loss: float
    ranked: list[tuple[Array, Array]]


def report(
    scorer: Scorer, data: Parts[Dataset], classes: list[str], calibration: Calibration | None = None, rank: bool = True
) -> Report:
    """`scorer` is shifted by the `calibration`, if there is one. Unless it is to `rank`, no score is kept."""
    rank = rank and (len(classes) == 2 or sum(data.each(lambda part: part.count)) * len(classes) <= _MOST_RANKED)
    pairs, loss, ranked = _joined(data.each(partial(_measure, scorer, len(classes), calibration, rank)))
    true, predicted = np.divmod(np.array(sorted(pairs)), len(classes))
    counts = np.array([pairs[pair] for pair in sorted(pairs)])
    log_loss = None if calibration is None else loss / max(1, int(counts[true != UNSEEN].sum()))
    if not rank:
        return Report(classes, true, predicted, counts, log_loss)
    labels, values = map(np.concatenate, zip(*ranked, strict=True))
    return Report(classes, true, predicted, counts, log_loss, (labels, values))


def _measure(scorer: Scorer, classes: int, calibration: Calibration | None, rank: bool, data: Dataset) -> _Measured:
    def measure(scores: Array, labels: Array) -> _Measured:
        found, counts = np.unique(labels.astype(np.int64) * classes + winners(scores), return_counts=True)
        known = labels != UNSEEN
        values, labels = scores[known], labels[known]
        loss = 0.0
        if calibration is not None:
            values = calibration.probabilities(values)
            tiny = np.finfo(np.float64).eps
            loss = -float(np.log(np.clip(values[np.arange(len(labels)), labels], tiny, 1 - tiny)).sum())
        elif rank and scorer.outputs > 1:
            values = _all_leads(values)
        ranked = [(labels, values[:, -scorer.outputs :])] if rank else []
        return _Measured(Counter(dict(zip(found.tolist(), counts.tolist(), strict=True))), loss, ranked)

    return _joined(scored_data(scorer, data, measure))


def _all_leads(scores: Array) -> Array:
    """Each score less the best other one in its row. Scores themselves compare only within a row."""
    second, best = np.partition(scores, -2, axis=1)[:, -2:].T
    return scores - np.where(scores == best[:, None], second[:, None], best[:, None])


def _joined(parts: Iterable[_Measured]) -> _Measured:
    pairs: Counter[int] = Counter()
    loss = 0.0
    ranked = []
    for part in parts:
        pairs.update(part.pairs)
        loss += part.loss
        ranked += part.ranked
    return _Measured(pairs, loss, ranked)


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

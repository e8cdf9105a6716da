"""How well scores rank the rows of one class above the rest, at every cut-off."""

from typing import NamedTuple

import numpy as np

from fastperc.base.arrays import Array


class Curve(NamedTuple):
    """For each distinct score, from the highest down: the rows that have at least that score."""

    cutoffs: Array
    hits: Array  # of the class
    false_alarms: Array  # of the others

    @classmethod
    def of(cls, scores: Array, is_positive: Array) -> "Curve | None":
        """`None` unless there are rows of both kinds."""
        if is_positive.all() or not is_positive.any():
            return None
        order = np.argsort(-scores)
        ordered = scores[order]
        ends = np.flatnonzero(np.append(ordered[1:] != ordered[:-1], True))
        hits = np.cumsum(is_positive[order])[ends]
        return cls(ordered[ends], hits, ends + 1 - hits)

    @property
    def recall(self) -> Array:
        return self.hits / self.hits[-1]

    @property
    def precision(self) -> Array:
        return self.hits / (self.hits + self.false_alarms)

    @property
    def false_alarm_rate(self) -> Array:
        return self.false_alarms / self.false_alarms[-1]

    @property
    def auc(self) -> float:
        return float(np.trapezoid(np.append(0, self.recall), np.append(0, self.false_alarm_rate)))

    @property
    def average_precision(self) -> float:
        return float(np.diff(self.recall, prepend=0) @ self.precision)

    def at(self, cutoff: float) -> tuple[int, float, float]:
        """The rows from this cut-off on, their precision and their recall."""
        n = int(np.count_nonzero(self.cutoffs >= cutoff)) - 1
        if n < 0:
            return 0, 0.0, 0.0
        return int(self.hits[n] + self.false_alarms[n]), float(self.precision[n]), float(self.recall[n])

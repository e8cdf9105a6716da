"""Scoring with weights."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fastperc.base.arrays import Array, Coded, FeatureRows, aligned_zeros, frozen, narrowed, row_size, values_of
from fastperc.kernels.scores import MANY_CLASSES, score
from fastperc.learners.epochs import require_finite


@dataclass(frozen=True)
class LinearScorer:
    """Scores are `unit * (weights @ x + intercept)`. Whole weights on whole rows thus give exact signs."""

    weights: Array
    intercept: Array
    unit: float = 1.0

    @property
    def outputs(self) -> int:
        return len(self.weights)

    def cost(self, rows: FeatureRows) -> int:
        return row_size(rows) * self.outputs

    @cached_property
    def _by_feature(self) -> Array:
        if self.weights.T.flags.c_contiguous:
            return frozen(self.weights.T)
        out = aligned_zeros(*self.weights.T.shape)
        out[:] = self.weights.T
        return frozen(out)

    @cached_property
    def _by_class(self) -> Array:
        return frozen(self.weights)

    def scores(self, rows: FeatureRows, picks: Array) -> Array:
        out = np.empty((len(picks), self.outputs))
        weights = self._by_class if isinstance(rows, np.ndarray) and self.outputs < MANY_CLASSES else self._by_feature
        if not score(rows, picks, weights, frozen(self.intercept), self.unit, out):
            narrowed(rows.values if isinstance(rows, Coded) else values_of(rows))  # raises if the rows are to blame
            require_finite(out)
        return out

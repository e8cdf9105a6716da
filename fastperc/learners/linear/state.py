"""A linear model: what training keeps, and the weights that follow from it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from fastperc.base.arrays import Array, FeatureRows, aligned_zeros
from fastperc.base.graph import Choices, Graph, Tensor, Values
from fastperc.base.parts import Parts, only
from fastperc.base.stored import need, need_array
from fastperc.errors import DataError
from fastperc.features.dataset import Dataset
from fastperc.features.scaling import Scaling
from fastperc.learners.linear.scorer import LinearScorer
from fastperc.learners.protocol import Learner
from fastperc.settings import RULES, Settings
from fastperc.tables.labels import output_count


class Initial(NamedTuple):
    """Weights to start from, for unscaled features, and perhaps the scaling to go on with."""

    coef: Array | None
    intercept: Array | None
    scaling: Scaling | None = None


@dataclass(frozen=True)
class LinearState:
    """Weights are `[class, feature]`, apply to raw features, and count in multiples of `unit`."""

    scaling: Scaling
    unit: float
    weights: Array
    bias: Array
    clock: int = 0
    sums: Array | None = None  # for averaging; see `kernels.state.Weights`
    bias_sums: Array | None = None
    paid: Array | None = None  # for L1; see `kernels.penalty.Penalty`

    @classmethod
    def blank(
        cls, data: Parts[Dataset], scaling: Scaling, settings: Settings, classes: int, width: int
    ) -> "LinearState":
        outputs = output_count(classes)
        rate = settings.lr if RULES[settings.rule].lr_is_step else 1.0
        return cls(scaling, rate / scaling.peak**2, np.broadcast_to(0.0, (outputs, width)), np.zeros(outputs))

    def learner(self, data: Parts[Dataset], settings: Settings, class_weights: Array) -> Learner:
        from fastperc.learners.linear.learner import LinearLearner
        from fastperc.learners.linear.mixing import MixingLearner

        local = only(data)
        if local is None:
            return MixingLearner(data, settings, self, class_weights)
        return LinearLearner(local, settings, self, class_weights)

    @property
    def outputs(self) -> int:
        return len(self.weights)

    @cached_property
    def scorer(self) -> LinearScorer:
        weights, bias = self.weights, self.bias
        out = empty_like(weights)
        if self.sums is not None and self.bias_sums is not None and self.clock:
            np.subtract(weights, np.divide(self.sums, self.clock, out=out), out=out)
            bias = bias - self.bias_sums / self.clock
        else:
            out[:] = weights
        return LinearScorer(out, bias - self._at_centre(out), self.unit)

    def _at_centre(self, weights: Array) -> Array | float:
        gains = self.scaling.gains
        if gains is None:
            return 0.0
        return np.ascontiguousarray(weights[:, gains.centred] * gains.centre[gains.centred]).sum(axis=1)

    def cost(self, rows: FeatureRows) -> int:
        return self.scorer.cost(rows)

    def scores(self, rows: FeatureRows, picks: Array) -> Array:
        return self.scorer.scores(rows, picks)

    def starting_from(self, initial: Initial) -> "LinearState":
        coef = np.atleast_2d(self.weights if initial.coef is None else initial.coef)
        intercept = np.atleast_1d(self.bias if initial.intercept is None else initial.intercept)
        if coef.shape != self.weights.shape or intercept.shape != self.bias.shape:
            raise DataError(f"The initial weights must have shape {self.weights.shape}, with an intercept per row.")
        weights = coef / self.unit
        return replace(self, weights=weights, bias=intercept / self.unit + self._at_centre(weights))

    def _mapped(self, matrix: Callable[[Array], Array], vector: Callable[[Array], Array]) -> "LinearState":
        """The state with each array by class and feature changed in one way, and each by class in another."""
        return replace(
            self,
            weights=matrix(self.weights),
            bias=vector(self.bias),
            sums=None if self.sums is None else matrix(self.sums),
            bias_sums=None if self.bias_sums is None else vector(self.bias_sums),
            paid=None if self.paid is None else matrix(self.paid),
        )

    def with_classes(self, places: Array, count: int) -> "LinearState":
        return self._mapped(lambda old: among(old, places, count), lambda old: among(old, places, count))

    def with_features(self, places: Array, scaling: Scaling, width: int) -> "LinearState":
        def spread(old: Array) -> Array:
            new = np.zeros((len(old), width))
            new[:, places] = old
            return new

        return replace(self._mapped(spread, np.copy), scaling=scaling)

    def with_scaling(self, scaling: Scaling, settings: Settings) -> "LinearState":
        width = self.weights.shape[1]
        ratio = (scaling.peak / self.scaling.peak) ** 2  # of the old unit to the new
        factors = ratio * (scaling.factors(width) / self.scaling.factors(width))
        rescaled = self._mapped(lambda old: old * factors, lambda old: old * ratio)
        return replace(rescaled, scaling=scaling, unit=self.unit / ratio)

    def describe(self, settings: Settings) -> str:
        parts = [f"averaged {RULES[settings.rule].title}" if settings.average else RULES[settings.rule].title]
        if settings.multiclass == "ovr" and self.outputs > 1:
            parts.append("one class against the rest")
        if settings.penalty:
            parts.append(f"{settings.penalty} penalty {settings.alpha:g}")
        if not settings.intercept:
            parts.append("no intercept")
        return ", ".join(parts)

    def summary(self) -> Mapping[str, Array]:
        return {}

    def export(self, graph: Graph, features: Sequence[Values | Choices]) -> Tensor:
        total = graph.tensor(self.scorer.intercept)
        start = 0
        for part in features:
            weights = self.scorer.weights[:, start : start + part.width].T
            if isinstance(part, Values):
                products = graph.add("MatMul", part.tensor, weights)
            else:  # -1 picks a last row of zeros
                products = graph.row_sums(graph.add("Gather", np.pad(weights, ((0, 1), (0, 0))), part.tensor))
            total = graph.add("Add", total, products)
            start += part.width
        return graph.add("Mul", total, self.unit)

    def check(self, settings: Settings, classes: int, width: int) -> None:
        outputs = output_count(classes)
        need(not settings.kernel and self.unit > 0, "the state")
        need_array(self.weights, "the weights", outputs, width)
        need_array(self.bias, "the bias", outputs)
        for array, is_wanted, shape in [
            (self.sums, settings.average, (outputs, width)),
            (self.bias_sums, settings.average, (outputs,)),
            (self.paid, settings.l1_l2[0], (outputs, width)),
        ]:
            if is_wanted or array is not None:
                need_array(array, "the state", *shape)


def empty_like(weights: Array) -> Array:
    """Weights that were learned from sparse rows keep their layout, as they will likely score such rows."""
    return aligned_zeros(*weights.shape) if weights.flags.c_contiguous else np.empty_like(weights)


def among(old: Array, places: Array, count: int) -> Array:
    """Rows by class, moved to `places` among `count` classes. The one row of two classes becomes two."""
    new = np.zeros((count, *old.shape[1:]))
    new[places] = old if len(old) > 1 else np.concatenate([-old, old])
    return new

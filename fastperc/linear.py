"""A linear model: what training keeps, and the scores that follow from it."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from fastperc.arrays import Array, Csr, Rows, aligned_zeros, frozen, narrowed, row_size, values_of
from fastperc.epochs import require_finite
from fastperc.errors import DataError
from fastperc.kernels.scores import MANY_CLASSES, score
from fastperc.scaling import Scaling


@dataclass(frozen=True)
class Plane:
    """Scores are `unit * (weights @ x + intercept)`. Whole weights on whole rows thus give exact signs."""

    weights: Array
    intercept: Array
    unit: float = 1.0

    @property
    def outputs(self) -> int:
        return len(self.weights)

    def cost(self, rows: Rows) -> int:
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

    def scores(self, rows: Rows, picks: Array) -> Array:
        out = np.empty((len(picks), self.outputs))
        weights = self._by_feature if isinstance(rows, Csr) or self.outputs >= MANY_CLASSES else self._by_class
        if not score(rows, picks, weights, frozen(self.intercept), self.unit, out):
            narrowed(values_of(rows))  # raises if the rows are to blame
            require_finite(out)
        return out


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
    clock: int = 0  # rows learned from
    sums: Array | None = None  # for averaging; see `kernels.loops.State`
    bias_sums: Array | None = None
    paid: Array | None = None  # for L1; see `kernels.penalty.Penalty`

    @property
    def outputs(self) -> int:
        return len(self.weights)

    @cached_property
    def plane(self) -> Plane:
        weights, bias = self.weights, self.bias
        out = empty_like(weights)
        if self.sums is not None and self.bias_sums is not None and self.clock:
            np.subtract(weights, np.divide(self.sums, self.clock, out=out), out=out)
            bias = bias - self.bias_sums / self.clock
        else:
            out[:] = weights
        return Plane(out, bias - self._at_centre(out), self.unit)

    def _at_centre(self, weights: Array) -> Array | float:
        gains = self.scaling.gains
        if gains is None:
            return 0.0
        return np.ascontiguousarray(weights[:, gains.centred] * gains.centre[gains.centred]).sum(axis=1)

    def cost(self, rows: Rows) -> int:
        return self.plane.cost(rows)

    def scores(self, rows: Rows, picks: Array) -> Array:
        return self.plane.scores(rows, picks)

    def starting_from(self, initial: Initial) -> "LinearState":
        coef = np.atleast_2d(self.weights if initial.coef is None else initial.coef)
        intercept = np.atleast_1d(self.bias if initial.intercept is None else initial.intercept)
        if coef.shape != self.weights.shape or intercept.shape != self.bias.shape:
            raise DataError(f"The initial weights must have shape {self.weights.shape}, with an intercept per row.")
        weights = coef / self.unit
        return replace(self, weights=weights, bias=intercept / self.unit + self._at_centre(weights))

    def with_classes(self, places: Array, count: int) -> "LinearState":
        held = {name: getattr(self, name) for name in ("weights", "bias", "sums", "bias_sums", "paid")}
        grown: dict[str, Any] = {name: among(old, places, count) for name, old in held.items() if old is not None}
        return replace(self, **grown)


def empty_like(weights: Array) -> Array:
    """Weights that were learned from sparse rows keep their layout, as they will likely score such rows."""
    return aligned_zeros(*weights.shape) if weights.flags.c_contiguous else np.empty_like(weights)


def among(old: Array, places: Array, count: int) -> Array:
    """Rows by class, moved to `places` among `count` classes. The one row of two classes becomes two."""
    new = np.zeros((count, *old.shape[1:]))
    new[places] = old if len(old) > 1 else np.concatenate([-old, old])
    return new

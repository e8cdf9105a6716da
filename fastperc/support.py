"""A kernel model: support rows, the corrections made with them, and the scores that follow."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from fastperc.arrays import Array, Csr, Rows, aligned_zeros, frozen, row_size
from fastperc.epochs import require_finite
from fastperc.kernels import gram
from fastperc.kernels.simd import has_byte_products
from fastperc.scaling import Scaling

_WIDEST_FULL_PANEL = 1 << 16


def panel_size(width: int) -> int:
    return gram.PANEL if width <= _WIDEST_FULL_PANEL else 8


def new_panel(rows: Rows, support: Rows, scaling: Scaling, classes: int) -> gram.Panel:
    width, size = rows.shape[1], panel_size(rows.shape[1])
    whole = all(not isinstance(some, Csr) and some.dtype == np.uint8 for some in (rows, support))
    # Up to this width, a sum of products of 255 and 128 fits int32.
    if whole and scaling.gains is None and width % 4 == 0 and size == gram.PANEL and has_byte_products():
        values = aligned_zeros(width // 4, size, np.int32)
    else:
        values = aligned_zeros(width, size)
    return gram.Panel(values, np.zeros(size), np.zeros(size), aligned_zeros(classes, size), aligned_zeros(5, size))


def measured(rows: Rows, scaling: Scaling) -> gram.Measured:
    out = gram.Measured(rows, np.empty(rows.shape[0]), np.empty(rows.shape[0]))
    gram.measure(out, scaling.gains)
    return out


@dataclass(frozen=True)
class KernelState:
    scaling: Scaling
    kernel: str
    gamma: float  # for the scaled features
    degree: int
    average: bool
    class_count: int
    support: Rows
    origins: Array  # the training row of each support row, by which resuming knows it again
    # One of each of these per correction, in the order in which they were made:
    rows: Array  # in `support`
    classes: Array  # the one that gains, and the one that loses
    steps: Array
    clocks: Array
    clock: int = 0  # rows learned from
    converged: bool = False

    @property
    def outputs(self) -> int:
        return self.class_count if self.class_count > 2 else 1

    @cached_property
    def shape(self) -> Any:
        """The kernel as a function of raw products. The linear one stays whole, and so exact, on whole rows."""
        square = self.scaling.peak**2
        if self.kernel == "linear":
            return gram.Poly(1.0, square, 1)
        return (
            gram.Rbf(self.gamma / square) if self.kernel == "rbf" else gram.Poly(self.gamma / square, 1.0, self.degree)
        )

    @property
    def unit(self) -> float:
        return self.scaling.peak**-2 if self.kernel == "linear" else 1.0

    @cached_property
    def measured(self) -> gram.Measured:
        return measured(self.support, self.scaling)

    @cached_property
    def merged(self) -> gram.Corrections:
        """Like corrections as one, each weighted by the share of training for which it stood."""
        steps = self.steps * (self.clock - self.clocks) / self.clock if self.average and self.clock else self.steps
        keys = (self.rows * self.class_count + self.classes[:, 0]) * self.class_count + self.classes[:, 1]
        _, first, group = np.unique(keys, return_index=True, return_inverse=True)
        return gram.Corrections(self.rows[first], self.classes[first], np.bincount(group, steps).astype(np.float64))

    @property
    def support_classes(self) -> Array:
        return self.classes[np.unique(self.rows, return_index=True)[1], 0]

    @property
    def support_counts(self) -> Array:
        return np.bincount(self.support_classes, minlength=self.class_count)

    def cost(self, rows: Rows) -> int:
        return (len(self.merged.rows) + 1) * (row_size(self.support) + 100) // 16

    def summed(self, made: gram.Corrections, rows: Rows, picks: Array) -> Array:
        """What these corrections, with the support rows, add up to for each picked row and class."""
        out, panel = (
            np.zeros((len(picks), self.class_count)),
            new_panel(rows, self.support, self.scaling, self.class_count),
        )
        seen, places = np.zeros(len(picks), np.int64), frozen(np.arange(len(picks)))
        gram.catch_up(
            rows, picks, self.scaling.gains, panel, self.shape, self.measured, made, seen, len(made.rows), out, places
        )
        return out

    def scores(self, rows: Rows, picks: Array) -> Array:
        scores = self.summed(self.merged, rows, picks)[:, -self.outputs :] * self.unit
        require_finite(scores)
        return scores

    def with_classes(self, places: Array, count: int) -> "KernelState":
        return replace(self, class_count=count, classes=places[self.classes].astype(np.int64), converged=False)

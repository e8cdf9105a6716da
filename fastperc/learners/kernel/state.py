"""A kernel model: support rows, the corrections made with them, and the scores that follow."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from fastperc.base.arrays import (
    STORAGE,
    Array,
    Csr,
    FeatureRows,
    Rows,
    aligned_zeros,
    check_csr,
    csr,
    frozen,
    indices_of,
    row_size,
    take,
    to_dense,
    uncoded,
    values_of,
)
from fastperc.base.graph import DOUBLE, Choices, Graph, Tensor, Values
from fastperc.base.parts import Parts, local_part
from fastperc.base.stored import need, need_array
from fastperc.features.dataset import Dataset
from fastperc.features.quanta import LEAST_QUANTUM, MOST_QUANTUM, as_counts, in_quanta
from fastperc.features.scaling import Scaling, all_extents, all_moments
from fastperc.features.statistics import Moments
from fastperc.kernels import gram
from fastperc.kernels.quanta import Quantum
from fastperc.kernels.simd import has_byte_products
from fastperc.learners.epochs import require_finite
from fastperc.learners.protocol import Learner
from fastperc.settings import Settings
from fastperc.tables.labels import output_count

_WIDEST_FULL_PANEL = 1 << 16


def panel_size(width: int) -> int:
    return gram.PANEL if width <= _WIDEST_FULL_PANEL else 8


def new_panel(rows: Rows, support: Rows, scaling: Scaling, classes: int) -> gram.Panel:
    width, size = rows.shape[1], panel_size(rows.shape[1])
    whole = all(not isinstance(some, Csr) and some.dtype == np.uint8 for some in (rows, support))
    # Up to this width, a sum of products of 255 and 128 fits int32.
    if whole and scaling.gains is None and width >= 4 and size == gram.PANEL and has_byte_products():
        values = aligned_zeros(-(-width // 4), size, np.int32)
    else:
        values = aligned_zeros(width, size)
    return gram.Panel(values, np.zeros(size), np.zeros(size), aligned_zeros(classes, size), aligned_zeros(5, size))


def measured(rows: Rows, scaling: Scaling) -> gram.Measured:
    out = gram.Measured(rows, np.empty(rows.shape[0]), np.empty(rows.shape[0]))
    gram.measure(out, scaling.gains)
    return out


def default_gamma(columns: Moments, scaling: Scaling, kernel: str) -> float:
    """From the spread of the scaled rows: about their mean for RBF, and about 0 for the polynomial."""
    squares = columns.overall_variance
    if kernel == "poly":
        squares = squares + (columns.share * columns.mean - scaling.centres(len(squares))) ** 2
    spread = float((squares * scaling.factors(len(squares)) ** 2).sum())
    return (1.0 if kernel == "poly" else 1.5) / spread if spread > 0 else 1.0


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
    quantum: Quantum | None = None  # the unit of the support rows, if the training rows were multiples of one

    @classmethod
    def blank(
        cls, data: Parts[Dataset], scaling: Scaling, settings: Settings, classes: int, width: int
    ) -> "KernelState":
        kernel = str(settings.kernel)
        none = np.zeros(0, np.int64)
        local = local_part(data)
        # Bytes are multiplied faster, but not with gains. The linear kernel keeps to the linear trainer's sums.
        as_bytes = as_counts(local) if scaling.gains is None and kernel != "linear" else None
        rows = next(local.blocks()).uncoded if as_bytes is None else as_bytes.counts
        gamma = settings.gamma or 1.0
        if settings.gamma is None and kernel != "linear":
            gamma = default_gamma(all_moments(data, all_extents(data)), scaling, kernel)
        return cls(
            scaling=scaling,
            kernel=kernel,
            gamma=gamma,
            degree=settings.degree,
            average=settings.average,
            class_count=classes,
            support=take(rows, none),
            origins=none,
            rows=none,
            classes=none.reshape(0, 2),
            steps=np.zeros(0),
            clocks=none,
            quantum=None if as_bytes is None else as_bytes.quantum,
        )

    def learner(self, data: Parts[Dataset], settings: Settings, class_weights: Array) -> Learner:
        from fastperc.learners.kernel.learner import KernelLearner

        return KernelLearner(local_part(data), settings, self, class_weights)

    @property
    def outputs(self) -> int:
        return output_count(self.class_count)

    def in_quanta(self, rows: Rows, threads: int | None = 1) -> Rows:
        """In the unit of the support rows, which is how the loops take them."""
        return rows if self.quantum is None else in_quanta(rows, self.quantum, threads)

    @cached_property
    def counted_scaling(self) -> Scaling:
        """The scaling of such rows."""
        if self.quantum is None:
            return self.scaling
        size, centre = self.quantum.size, self.scaling.centre
        return replace(self.scaling, peak=self.scaling.peak / size, centre=None if centre is None else centre / size)

    @cached_property
    def shape(self) -> gram.Rbf | gram.Poly:
        """The kernel as a function of raw products. The linear one stays whole, and so exact, on whole rows."""
        square = self.counted_scaling.peak**2
        if self.kernel == "linear":
            return gram.Poly(1.0, square, 1)
        return (
            gram.Rbf(self.gamma / square) if self.kernel == "rbf" else gram.Poly(self.gamma / square, 1.0, self.degree)
        )

    def similarity(self, products: Array, norms: Array, other_norms: Array) -> Array:
        """Of pairs of rows with these products and squared norms."""
        if isinstance(self.shape, gram.Rbf):
            return np.exp(-self.shape.gamma * np.maximum(norms + other_norms - 2 * products, 0))
        return (self.shape.gamma * products + self.shape.constant) ** self.shape.degree

    @property
    def unit(self) -> float:
        return self.scaling.peak**-2 if self.kernel == "linear" else 1.0

    @cached_property
    def measured(self) -> gram.Measured:
        return measured(self.support, self.counted_scaling)

    def like_corrections(self) -> tuple[Array, Array]:
        """The first of each group of corrections with the same row and classes, and each correction's group."""
        keys = (self.rows * self.class_count + self.classes[:, 0]) * self.class_count + self.classes[:, 1]
        _, first, group = np.unique(keys, return_index=True, return_inverse=True)
        return first, group

    @cached_property
    def merged(self) -> gram.Corrections:
        """Like corrections as one, each weighted by the share of training for which it stood."""
        steps = self.steps * (self.clock - self.clocks) / self.clock if self.average and self.clock else self.steps
        first, group = self.like_corrections()
        return gram.Corrections(self.rows[first], self.classes[first], np.bincount(group, steps).astype(np.float64))

    @property
    def support_classes(self) -> Array:
        """The class that each support row speaks for most."""
        by_weight = np.lexsort((-self.merged.steps, self.merged.rows))
        return self.merged.classes[by_weight[np.unique(self.merged.rows[by_weight], return_index=True)[1]], 0]

    def summary(self) -> Mapping[str, Array]:
        return {"support_rows": np.bincount(self.support_classes, minlength=self.class_count)}

    def cost(self, rows: FeatureRows) -> int:
        return (len(self.merged.rows) + 1) * (row_size(self.support) + 100) // 16

    def summed(self, made: gram.Corrections, rows: Rows, picks: Array) -> Array:
        """What these corrections, with the support rows, add up to for each picked row and class."""
        out = np.zeros((len(picks), self.class_count))
        panel = new_panel(rows, self.support, self.counted_scaling, self.class_count)
        seen = np.zeros(len(picks), np.int64)
        places = frozen(np.arange(len(picks)))
        gains = self.counted_scaling.gains
        gram.catch_up(rows, picks, gains, panel, self.shape, self.measured, made, seen, len(made.rows), out, places)
        return out

    def scores(self, rows: FeatureRows, picks: Array) -> Array:
        own = uncoded(rows)
        if self.quantum is not None:
            own, picks = self.in_quanta(take(own, picks)), frozen(np.arange(len(picks)))
        scores = self.summed(self.merged, own, picks)[:, -self.outputs :] * self.unit
        require_finite(scores)
        return scores

    def with_classes(self, places: Array, count: int) -> "KernelState":
        return replace(self, class_count=count, classes=places[self.classes].astype(np.int64), converged=False)

    def with_features(self, places: Array, scaling: Scaling, width: int) -> "KernelState":
        old = self.support
        if isinstance(old, Csr):
            support: Rows = csr(values_of(old), places[indices_of(old)], old.starts - old.starts[0], width)
        else:
            spread = np.zeros((len(old), width), old.dtype)
            spread[:, places] = old
            support = frozen(spread)
        return replace(self, support=support, scaling=scaling)

    def with_scaling(self, scaling: Scaling, settings: Settings) -> "KernelState":
        """Gamma is for the scaled rows, so it must move with them, or the kernel would widen under its support rows."""
        width, gamma = self.support.shape[1], self.gamma
        has_moved = not np.array_equal(scaling.factors(width), self.scaling.factors(width))
        if has_moved and self.kernel != "linear":
            if settings.gamma is None and scaling.moments is not None:
                gamma = default_gamma(scaling.moments, scaling, self.kernel)
            elif scaling.kind == self.scaling.kind:
                gamma *= (scaling.peak / self.scaling.peak) ** 2
        return replace(self, scaling=scaling, gamma=gamma)

    def with_corrections(self, rows: Array, classes: Array, steps: Array, clocks: Array) -> "KernelState":
        return replace(
            self,
            rows=np.concatenate([self.rows, rows]),
            classes=np.concatenate([self.classes, classes]),
            steps=np.concatenate([self.steps, steps]),
            clocks=np.concatenate([self.clocks, clocks]),
        )

    def describe(self, settings: Settings) -> str:
        parts = [f"{'averaged ' if self.average else ''}{self.kernel} kernel perceptron"]
        if self.kernel != "linear":
            parts.append(f"gamma {self.gamma:.4g}")
        if self.kernel == "poly":
            parts.append(f"degree {self.degree}")
        return ", ".join(parts)

    def export(self, graph: Graph, features: Sequence[Values | Choices]) -> Tensor:
        def dense(part: Values | Choices) -> Tensor:
            if isinstance(part, Values):
                return part.tensor
            is_on = graph.add("Equal", graph.add("Unsqueeze", part.tensor, [2]), np.arange(part.width))
            return graph.row_sums(graph.add("Cast", is_on, to=DOUBLE))

        width = self.support.shape[1]
        scaling = self.counted_scaling
        centre, factors = scaling.centres(width), scaling.factors(width) * scaling.peak

        def scaled(rows: Tensor) -> Tensor:
            return graph.add("Mul", graph.add("Sub", rows, centre), factors)

        rows = graph.beside([dense(part) for part in features])
        rows = scaled(rows if self.quantum is None else graph.add("Div", rows, self.quantum.size))
        support = scaled(graph.add("Cast", to_dense(self.support), to=DOUBLE))
        products = graph.add("MatMul", rows, graph.add("Transpose", support))
        if isinstance(self.shape, gram.Rbf):
            norms = graph.add("Add", graph.row_sums(graph.add("Mul", rows, rows), keep=True), self.measured.norms)
            distances = graph.add("Max", graph.add("Sub", norms, graph.add("Mul", products, 2.0)), 0.0)
            similarities = graph.add("Exp", graph.add("Mul", distances, -self.shape.gamma))
        else:
            base = graph.add("Add", graph.add("Mul", products, self.shape.gamma), self.shape.constant)
            similarities = graph.add("Pow", base, float(self.shape.degree))
        weights = np.zeros((self.support.shape[0], self.class_count))
        for side, sign in enumerate((1, -1)):
            np.add.at(weights, (self.merged.rows, self.merged.classes[:, side]), sign * self.merged.steps)
        return graph.add("MatMul", similarities, weights[:, -self.outputs :] * self.unit)

    def check(self, settings: Settings, classes: int, width: int) -> None:
        own = self.kernel, self.degree, self.average, self.class_count
        need(own == (settings.kernel, settings.degree, settings.average, classes), "the kernel")
        need_array(self.origins, "the support rows", None, dtypes=[np.int64], below=2**62)
        need_array(self.rows, "the corrections", None, dtypes=[np.int64], below=len(self.origins))
        need_array(self.classes, "the corrections", len(self.rows), 2, dtypes=[np.int64], below=classes)
        need_array(self.clocks, "the corrections", len(self.rows), dtypes=[np.int64], below=2**62)
        need_array(self.steps, "the corrections", len(self.rows))
        if self.quantum is not None:
            need(self.kernel != "linear" and LEAST_QUANTUM / 2 < self.quantum.size < 2 * MOST_QUANTUM, "the quantum")
        support = self.support
        if isinstance(support, Csr):
            need(support.shape == (len(self.origins), width), "the support rows")
            need(support.indices.dtype == np.uint32 and support.starts.dtype == np.int64, "the support rows")
            need_array(support.values, "the support rows", None, dtypes=STORAGE)
            check_csr(*support)
        else:
            need_array(support, "the support rows", len(self.origins), width, dtypes=STORAGE)
        arrays = [*(support[:3] if isinstance(support, Csr) else [support]), self.rows, self.classes, self.steps]
        need(all(array.flags.c_contiguous for array in arrays), "the layout")

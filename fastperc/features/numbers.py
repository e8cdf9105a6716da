"""Numbers as features: as they are, but with gaps filled and far-off values brought in."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np

from fastperc.base.arrays import (
    Array,
    Csr,
    Picks,
    Rows,
    count_of,
    frozen,
    indices_of,
    row_size,
    select_columns,
    stacked,
)
from fastperc.base.graph import Graph, Tensor, Values
from fastperc.base.parts import Parts
from fastperc.base.stored import need, need_array
from fastperc.errors import DataError
from fastperc.features import outliers
from fastperc.features.outliers import Bounds
from fastperc.features.statistics import Extents, Stretch, extents_of
from fastperc.features.transform import Encoder, Plain, Segment, gap_notes
from fastperc.settings import Settings
from fastperc.tables.cells import value_of
from fastperc.tables.examples import Examples
from fastperc.tables.schema import Schema
from fastperc.tables.table import NUMBER, Table

Read = Callable[[Table, Picks], Rows]
_WIDEST_KEPT_WHOLE = 1 << 21  # sparse features; past this, memory follows those that occur


def _stretches(examples: Examples, read: Read, size: int) -> Iterator[Stretch]:
    for table, picks in examples.pieces(size):
        yield read(table, picks), frozen(np.arange(count_of(picks)))


def _core(examples: Examples, read: Read, size: int) -> Bounds:
    positions = examples.spread_positions(outliers.sample_size(size))
    parts = [read(table, picks) for table, picks in examples.sample(positions)]
    return outliers.core_of(parts[0] if len(parts) == 1 else stacked(parts))


def fit_bounds(examples: Parts[Examples], read: Read, size: int, found: Extents) -> Bounds | None:
    """For the columns that `read` gives, which hold about `size` values a row and have these extents."""
    if found.rows < outliers.FEWEST_ROWS:
        return None

    def ranges_within(fences: Bounds) -> list[Array]:
        return examples.each(lambda part: outliers.ordinary_range(_stretches(part, read, size), fences))

    core = examples.first(lambda part: _core(part, read, size))
    bounds = outliers.fit_bounds(core, found, ranges_within)
    if bounds.hold(found):
        return bounds
    suspects = outliers.suspected_markers(bounds, core, found)

    def classes_marked(part: Examples) -> Array:
        classes = len(part.schema.labels.names)
        return outliers.marked_classes(_stretches(part, read, size), part.own(part.labels), classes, suspects)

    return replace(bounds, markers=outliers.true_markers(suspects, np.sum(examples.each(classes_marked), axis=0)))


def column_extents(examples: Examples, read: Read, size: int) -> Extents:
    return extents_of(_stretches(examples, read, size), 1)


def _sums(examples: Examples, read: Read, size: int) -> Array:
    """The sum of each column, and how many of its values are no gaps."""
    sums = gaps = np.zeros(1)
    for rows, _ in _stretches(examples, read, size):
        assert not isinstance(rows, Csr)
        # A piece has under 2^24 rows, so bytes can be summed in the faster uint32.
        own = np.einsum("ij->j", rows, dtype=np.uint32 if rows.dtype == np.uint8 else np.float64)
        if np.isnan(own).any():
            holes = np.isnan(rows)
            own = np.where(holes, 0, rows).sum(axis=0, dtype=np.float64)
            gaps = gaps + holes.sum(axis=0)
        sums = sums + own
    return np.array([sums, np.broadcast_to(examples.count - gaps, sums.shape)])


def fit_means(examples: Parts[Examples], read: Read, size: int) -> tuple[Array, Array]:
    """The mean of each column, and how many values it is of."""
    sums, present = np.sum(examples.each(lambda part: _sums(part, read, size)), axis=0)
    return sums / np.maximum(present, 1), present


def cleaned(rows: Rows, bounds: Bounds | None, means: Array | None) -> Rows:
    """`means` are given only where there may be gaps to fill."""
    rows = rows if bounds is None else bounds.clipped(rows)
    return rows if means is None or isinstance(rows, Csr) else frozen(np.where(np.isnan(rows), means, rows))


def exported_numbers(graph: Graph, inputs: Mapping[int, Tensor], schema: Schema) -> Tensor:
    """All number columns, with NaN for those values that the user declared to be gaps."""
    values = inputs[-1] if -1 in inputs else graph.beside([inputs[j] for j in schema.having(NUMBER)])
    for blank in map(value_of, schema.missing or ()):
        if not isinstance(blank, str):
            values = graph.add("Where", graph.add("Equal", values, float(blank)), np.nan, values)
    return values


@dataclass(frozen=True)
class Numbers(Plain):
    """All number columns, or all of a bare matrix."""

    width: int
    means: Array | None = None  # what fills a gap. A model of an array or of sparse rows has none
    bounds: Bounds | None = None
    used: Array | None = None  # of a vast sparse matrix: the columns that occur, which alone are features
    patchy: Array | None = None  # flags the columns that had many gaps in training too

    @classmethod
    def fit(cls, examples: Parts[Examples], schema: Schema, settings: Settings) -> list["Numbers"]:
        if not schema.numeric:
            return []
        is_sparse, has_means, size = zip(*examples.each(_storage), strict=True)
        numbers = cls(schema.numeric)
        if any(is_sparse) and schema.numeric > _WIDEST_KEPT_WHOLE and 4 * sum(examples.each(_stored)) < schema.numeric:
            used = _used(examples)
            numbers = cls(len(used), used=used)
        read = numbers._reader(schema)
        if settings.scale == "auto":
            numbers = replace(numbers, bounds=numbers._fit_bounds(examples, settings.threads))
        if all(has_means):
            bounds = numbers.bounds
            means, present = fit_means(
                examples, lambda table, picks: cleaned(read(table, picks), bounds, None), max(size)
            )
            numbers = replace(numbers, means=means, patchy=present < 0.75 * sum(examples.each(lambda part: part.count)))
        return [numbers]

    def _reader(self, schema: Schema) -> Read:
        columns, used = schema.number_columns, self.used
        if used is None:
            return lambda table, picks: table.numbers(columns, picks)
        return lambda table, picks: select_columns(table.numbers(columns, picks), used)

    def _are_matrices(self, examples: Examples) -> bool:
        columns = examples.schema.number_columns
        return self.used is None and all(table.is_matrix(columns) and not table.blanks for table in examples.tables)

    def _extents(self, examples: Examples, threads: int | None) -> Extents:
        def measure() -> Extents:
            if (
                self._are_matrices(examples)
                and sum(table.matrix.nbytes for table in examples.tables) <= examples.memory // 2
            ):
                whole = ((table.matrix, frozen(np.arange(table.rows)[picks])) for table, picks in examples.by_table())
                return extents_of(whole, threads)
            return column_extents(examples, self._reader(examples.schema), _storage(examples)[2])

        # If the features are these numbers as they stand, scaling finds the extents here too.
        return examples.memo.get("extents", measure) if examples.mask is None and self.used is None else measure()

    def _fit_bounds(self, examples: Parts[Examples], threads: int | None) -> Bounds | None:
        found = reduce(Extents.join, examples.each(lambda part: self._extents(part, threads)))
        schema, size = examples.first(lambda part: (part.schema, _storage(part)[2]))
        return fit_bounds(examples, self._reader(schema), size, found)

    def encoder(self, examples: Examples) -> Encoder:
        columns, read = examples.schema.number_columns, self._reader(examples.schema)
        dtype = np.result_type(*{table.dtype_of(columns) for table in examples.tables})
        gapped = [table for table in examples.tables if table.may_have_gaps(columns)]
        if gapped and self.means is None:
            raise DataError(
                "The rows have missing values, and a model trained on an array has no means to fill them with."
            )
        bounds, means = self.bounds, self.means if gapped else None
        if bounds and (
            bounds.cover(dtype) or not examples.total or bounds.hold(self._extents(replace(examples, mask=None), None))
        ):
            bounds = None
        is_changed = bool(gapped or bounds)

        def apply(table: Table, picks: Picks) -> list[Segment]:
            return [cleaned(read(table, picks), bounds, means)]

        is_sparse, _, size = _storage(examples)
        copies = is_changed or not self._are_matrices(examples)
        return Encoder(apply, size, np.dtype(np.float64) if is_changed else dtype, is_sparse, copies)

    def of_matrix(self, rows: Rows) -> Rows:
        """The features of a caller's matrix, which has no gaps."""
        return cleaned(rows if self.used is None else select_columns(rows, self.used), self.bounds, None)

    def extended(self, examples: Parts[Examples]) -> tuple["Numbers", Array | None]:
        numbers, places = self, None
        if self.used is not None and len(used := np.union1d(self.used, _used(examples))) > self.width:
            places = np.searchsorted(used, self.used)
            bounds = self.bounds and self.bounds.among(places)
            numbers = Numbers(len(used), None, bounds, used)
        if numbers.bounds is not None:  # later rows may have moved on, as time stamps do
            numbers = replace(numbers, bounds=numbers.bounds.widened(numbers._fit_bounds(examples, None)))
        return numbers, places

    def names(self, schema: Schema, features: Sequence[int]) -> list[str]:
        columns = schema.number_columns if self.used is None else self.used
        return [schema.title(j if columns is None else int(columns[j])) for j in features]

    def describe(self, schema: Schema) -> Mapping[int, str]:
        means = [] if self.means is None else self.means.tolist()
        return {j: f"mean {mean:.6g}" for j, mean in zip(schema.having(NUMBER), means, strict=False)}

    def report(self, examples: Examples, training: bool) -> list[tuple[str, bool]]:
        schema = examples.schema
        if self.means is None or not any(table.may_have_gaps(schema.number_columns) for table in examples.tables):
            return []
        gaps = examples.count - _sums(examples, self._reader(schema), self.width)[1].astype(int)
        names = np.array(schema.names(NUMBER) or [str(j) for j in range(self.width)])
        return gap_notes(examples, names, gaps, "filled with the training mean", self.patchy, training)

    def export(self, graph: Graph, inputs: Mapping[int, Tensor], schema: Schema) -> list[Values]:
        values = exported_numbers(graph, inputs, schema)
        if self.used is not None:
            values = graph.add("Gather", values, self.used, axis=1)
        if self.bounds is not None:
            values = self.bounds.export(graph, values, self.width)
        return [Values(values if self.means is None else graph.filled(values, self.means), self.width)]

    def check(self, schema: Schema) -> None:
        if self.used is None:
            need(self.width == schema.numeric, "the width")
        else:
            need_array(self.used, "the features in use", self.width, dtypes=[np.int64], below=schema.numeric)
            need(schema.columns is None and (np.diff(self.used) > 0).all(), "the features in use")
        if self.means is not None:
            need_array(self.means, "the means", self.width)
        if self.patchy is not None:
            need_array(self.patchy, "the columns with gaps", self.width, dtypes=[bool])
        if self.bounds is not None:
            self.bounds.check(self.width)


def _storage(examples: Examples) -> tuple[bool, bool, int]:
    """Whether the numbers are sparse, whether they came from a source that may have gaps, and their values a row."""
    sizes = [row_size(t.matrix) if isinstance(t.matrix, Csr) else examples.schema.numeric for t in examples.tables]
    is_sparse = any(isinstance(table.matrix, Csr) for table in examples.tables)
    return is_sparse, not is_sparse and examples.tables[0].layout.form != "array", max(sizes)


def _stored(examples: Examples) -> int:
    return examples.total * _storage(examples)[2]


def _used(examples: Parts[Examples]) -> Array:
    def own(part: Examples) -> Array:
        found = [np.zeros(1, np.int64)]
        for table, picks in part.pieces(_storage(part)[2]):
            rows = table.numbers(None, picks)
            found.append(np.unique(indices_of(rows)) if isinstance(rows, Csr) else np.flatnonzero(rows.any(axis=0)))
        return np.unique(np.concatenate(found))

    return np.unique(np.concatenate(examples.each(own)))

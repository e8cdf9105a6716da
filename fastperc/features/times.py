"""A time column as features: its trend, and its hour, weekday and month."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial, reduce

import numpy as np

from fastperc.base.arrays import Array, Picks, frozen
from fastperc.base.graph import INT64, Choices, Graph, Tensor, Values
from fastperc.base.parts import Parts
from fastperc.base.stored import need
from fastperc.errors import quoted
from fastperc.features.numbers import cleaned, column_extents, fit_bounds, fit_means
from fastperc.features.outliers import Bounds
from fastperc.features.statistics import Extents
from fastperc.features.transform import Encoder, Hot, Plain, Segment, is_large_share
from fastperc.settings import Settings
from fastperc.tables.examples import Examples
from fastperc.tables.schema import Schema
from fastperc.tables.table import TIME, Table

_DAY = 86400
_CYCLE_DAYS = 146_097
_YEAR = 365.25 * _DAY
FIELDS = {
    "hour": [str(hour) for hour in range(24)],
    "weekday": ["Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"],
    "month": ["Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec"],
    "missing": ["no", "yes"],
}


def calendar_field(seconds: Array, field: str) -> Array:
    """Each time's position among the field's values, or -1 for a gap."""
    gaps = np.isnan(seconds)
    if field == "missing":
        return gaps.astype(np.int32)
    whole = np.floor(np.clip(np.where(gaps, 0, seconds), -1e15, 1e15)).astype(np.int64)
    if field == "hour":
        codes = whole // 3600 % 24
    elif field == "weekday":
        codes = (whole // _DAY + 3) % 7  # 1970 began on a Thursday
    else:
        codes = (whole // _DAY).astype("datetime64[D]").astype("datetime64[M]").astype(np.int64) % 12
    return np.where(gaps, -1, codes).astype(np.int32)


def exported_field(graph: Graph, seconds: Tensor, field: str) -> Tensor:
    """As `calendar_field`."""
    gaps = graph.add("IsNaN", seconds)
    if field == "missing":
        return graph.add("Cast", gaps, to=INT64)
    whole = graph.add("Cast", graph.add("Floor", graph.filled(seconds, 0.0)), to=INT64)
    # The calendar repeats every 400 years. Within that span nothing is negative, so division rounds down.
    within = graph.add("Mod", whole, _CYCLE_DAYS * _DAY)
    days = graph.add("Div", within, _DAY)
    if field == "hour":
        codes = graph.add("Mod", graph.add("Div", within, 3600), 24)
    elif field == "weekday":
        codes = graph.add("Mod", graph.add("Add", days, 3), 7)
    else:
        months = calendar_field(np.arange(_CYCLE_DAYS) * float(_DAY), field).astype(np.uint8)
        codes = graph.add("Cast", graph.add("Gather", months, days), to=INT64)
    return graph.add("Where", gaps, -1, codes)


def seconds_of(table: Table, picks: Picks, column: int) -> Array:
    """As a matrix of one column."""
    return frozen(np.asarray(table.column(column).values)[picks].astype(np.float64, copy=False)[:, None])


def _part_seen(examples: Examples, column: int) -> dict[str, set[int]]:
    seen: dict[str, set[int]] = {field: set() for field in FIELDS}
    for table, picks in examples.pieces(8):
        for field, values in seen.items():
            if len(values) < 2:
                codes = calendar_field(seconds_of(table, picks, column)[:, 0], field)
                values.update(np.flatnonzero(np.bincount(codes[codes >= 0])).tolist())
    return seen


def _seen(examples: Parts[Examples], column: int, earlier: Mapping[str, list[int]]) -> dict[str, list[int]]:
    parts = examples.each(partial(_part_seen, column=column))
    return {field: sorted(set(earlier.get(field, ())).union(*(part[field] for part in parts)))[:2] for field in FIELDS}


def _bounds(examples: Parts[Examples], column: int) -> Bounds | None:
    read = partial(seconds_of, column=column)
    return fit_bounds(
        examples, read, 1, reduce(Extents.join, examples.each(partial(column_extents, read=read, size=1)))
    )


@dataclass(frozen=True)
class Times(Plain):
    """The trend counts years from the training mean. A field that never varied in training makes no features."""

    column: int
    mean: float
    bounds: Bounds | None
    seen: dict[str, list[int]]  # up to two values of each field

    @classmethod
    def fit(cls, examples: Parts[Examples], schema: Schema, settings: Settings) -> list["Times"]:
        return [cls._fit_one(examples, j) for j in schema.having(TIME)]

    @classmethod
    def _fit_one(cls, examples: Parts[Examples], column: int) -> "Times":
        bounds = _bounds(examples, column)
        means, _ = fit_means(examples, lambda table, picks: cleaned(seconds_of(table, picks, column), bounds, None), 1)
        return cls(column, float(np.rint(means[0])), bounds, _seen(examples, column, {}))

    @cached_property
    def fields(self) -> list[str]:
        return [field for field in FIELDS if len(self.seen[field]) > 1]

    @cached_property
    def _suffixes(self) -> list[str]:
        return ["trend", *(f"{field}={value}" for field in self.fields for value in FIELDS[field])]

    @property
    def width(self) -> int:
        return len(self._suffixes)

    def trend(self, seconds: Array) -> Array:
        """From a matrix of one column, in which NaN stays NaN."""
        return (np.asarray(cleaned(seconds, self.bounds, None)) - self.mean) / _YEAR

    def encoder(self, examples: Examples) -> Encoder:
        def apply(table: Table, picks: Picks) -> list[Segment]:
            seconds = seconds_of(table, picks, self.column)
            hot = [Hot(calendar_field(seconds[:, 0], field), len(FIELDS[field])) for field in self.fields]
            return [np.nan_to_num(self.trend(seconds)), *hot]

        return Encoder(apply, 1 + len(self.fields), np.dtype(np.float64))

    def extended(self, examples: Parts[Examples]) -> tuple["Times", Array | None]:
        bounds = self.bounds and self.bounds.widened(_bounds(examples, self.column))
        new = replace(self, bounds=bounds, seen=_seen(examples, self.column, self.seen))
        return new, None if new.width == self.width else np.array([new._suffixes.index(s) for s in self._suffixes])

    def names(self, schema: Schema, features: Sequence[int]) -> list[str]:
        return [f"{schema.title(self.column)} {self._suffixes[n]}" for n in features]

    def describe(self, schema: Schema) -> Mapping[int, str]:
        return {self.column: ", ".join(["trend", *self.fields])}

    def report(self, examples: Examples, training: bool) -> list[tuple[str, bool]]:
        if training or "missing" in self.fields or examples.schema.columns is None:
            return []
        gaps = sum(int(np.isnan(seconds_of(table, picks, self.column)).sum()) for table, picks in examples.pieces(1))
        where = f"{examples.tables[0].origin.name}: in {quoted(examples.schema.columns.names[self.column])}"
        message = f"{where}, {gaps:,} of {examples.count:,} times are missing, and add nothing."
        return [(message, is_large_share(gaps, examples.count))] if gaps else []

    def export_trend(self, graph: Graph, seconds: Tensor) -> Tensor:
        """As `trend`."""
        bounded = seconds if self.bounds is None else self.bounds.export(graph, seconds, 1)
        return graph.add("Div", graph.add("Sub", bounded, self.mean), _YEAR)

    def export(self, graph: Graph, inputs: Mapping[int, Tensor], schema: Schema) -> list[Values | Choices]:
        seconds = inputs[self.column]
        hot = [Choices(exported_field(graph, seconds, field), len(FIELDS[field])) for field in self.fields]
        return [Values(graph.filled(self.export_trend(graph, seconds), 0.0), 1), *hot]

    def check(self, schema: Schema) -> None:
        need(self.column in schema.having(TIME) and self.seen.keys() == FIELDS.keys(), "a column of times")
        if self.bounds is not None:
            self.bounds.check(1)

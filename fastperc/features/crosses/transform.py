"""Numbers, categories and times as bins and crosses. docs/tables.md describes them.

A row has the standardised value of each quantity, and then one feature in each slot: those of levels, bins, pairs,
coarse crosses and fine crosses, in this order. So the rows of a style that does without the last are a prefix.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from fastperc.base.arrays import NO_REST, Array, Coded, Csr, Picks, frozen, starts_of
from fastperc.base.graph import Choices, Graph, Tensor, Values
from fastperc.base.parts import Parts
from fastperc.base.stored import need, need_array
from fastperc.errors import SettingsError, counted
from fastperc.features.categories import Categories
from fastperc.features.crosses.export import exported_codes, exported_quantities, exported_values
from fastperc.features.crosses.growth import Grids, grown
from fastperc.features.crosses.inputs import Inputs, Readings, quantities_of, quantity_columns, ranked_categories
from fastperc.features.crosses.names import Namer, bin_set, cell_sets
from fastperc.features.sampling import on_sample, shuffled
from fastperc.features.transform import Encoder, Segment, gap_notes
from fastperc.kernels.bins import BAND, BINS, GROUPS, MISSING, fill_codes
from fastperc.settings import Settings
from fastperc.tables.examples import Examples
from fastperc.tables.schema import Schema
from fastperc.tables.table import CATEGORY, TIME, Table


class Shares(NamedTuple):
    """How far a step of 1 moves a row's own score, through each group of features."""

    values: float
    levels: float
    bins: float
    pairs: float
    coarse: float
    fine: float


STYLES = {
    "sharp": Shares(0.6, 0.2, 0.05, 0.05, 0.6, 2.3),
    "smooth": Shares(0.1, 0.05, 0.2, 0.08, 0.17, 0.0),
    "linear": Shares(0.5, 0.5, 0.0, 0.0, 0.0, 0.0),
}
_RARE_LEVELS_GAIN = 0.25  # each of very many levels is seldom on, so it must learn more from each row
_MOST_BIN_GAIN = 0.6
REST_GAIN = 3.0  # of the features beside crosses: text, whose rows have length 1
_EPOCHS = 4  # where no trial chooses them


def can_cross(schema: Schema) -> bool:
    return bool(schema.numeric or schema.having(CATEGORY, TIME))


def require_dense(examples: Parts[Examples]) -> None:
    if any(examples.each(lambda part: any(isinstance(table.matrix, Csr) for table in part.tables))):
        raise SettingsError("--features crosses needs a table or a dense matrix, and these rows are sparse. Drop it.")


@dataclass(frozen=True)
class Crosses:
    """All number, category and time columns, or all of a bare dense matrix."""

    inputs: Inputs
    emphasis: Array  # for each quantity that has bins: a factor on their gain
    groups: Array  # [input, bin]: its group, in a pair
    pairs: Array  # [pair, 2]: inputs
    coarse: Grids
    fine: Grids
    shares: Shares

    @classmethod
    def fit(cls, examples: Parts[Examples], schema: Schema, settings: Settings) -> list["Crosses"]:
        if not can_cross(schema):
            return []
        require_dense(examples)
        categories = ranked_categories(examples, schema)
        return [on_sample(examples, settings.seed, partial(cls._fit_sample, categories=categories, seed=settings.seed))]

    @classmethod
    def _fit_sample(cls, sample: Examples, categories: list[Categories], seed: int) -> "Crosses":
        inputs = Inputs.fit(sample, categories)
        return cls.grow(sample, inputs, inputs.read_all(sample), np.arange(sample.count), seed)[0]

    @classmethod
    def grow(
        cls, sample: Examples, inputs: Inputs, readings: Readings, learned: Array, seed: int
    ) -> tuple["Crosses", Readings]:
        """Sharp crosses that have seen the labels of the `learned` rows alone, and the sample as they read it."""
        classes = len(sample.schema.labels.names)
        found = grown(inputs, readings.bins, sample.labels, shuffled(learned, seed), classes, seed)
        crosses = cls(
            found.inputs, found.emphasis, found.groups, found.pairs, found.coarse, found.fine, STYLES["sharp"]
        )
        return crosses, readings._replace(bins=found.bins)

    def styled(self, style: str) -> "Crosses":
        """With that style's shares, and without the slots that have none."""
        shares = STYLES[style]
        if shares.coarse:
            return replace(self, shares=shares, fine=self.fine if shares.fine else Grids.none())
        inputs = self.inputs.with_bins_for(np.arange(0))
        groups = self.groups[len(self.inputs.binned) :]
        return Crosses(inputs, self.emphasis[:0], groups, self.pairs[:0], Grids.none(), Grids.none(), shares)

    @cached_property
    def _sizes(self) -> list[Array]:
        """The number of features in each slot, group by group."""
        return [
            np.array([1 + len(levels) for _, levels in self.inputs.level_slots], np.int64),
            self.inputs.last_bins.astype(np.int64) + 1,
            np.full(len(self.pairs), GROUPS**2),
            self.coarse.counts + 1,
            self.fine.counts + 1,
        ]

    @cached_property
    def _starts(self) -> Array:
        return len(self.inputs.means) + starts_of(np.concatenate(self._sizes))

    @cached_property
    def bases(self) -> Array:
        """The first feature of each slot, and then the number of features."""
        return frozen(self._starts.astype(np.uint32))

    @property
    def width(self) -> int:
        return int(self._starts[-1])

    @property
    def gains(self) -> Array:
        shares = zip(self.shares[1:], self._sizes, strict=True)
        by_slot = [np.full(len(sizes), share / max(1, len(sizes))) for share, sizes in shares]
        by_slot[1] = np.minimum(by_slot[1] * self.emphasis, _MOST_BIN_GAIN)
        many = self._sizes[0] > BINS
        if many.any():
            by_slot[0][many] = np.maximum(by_slot[0][many], _RARE_LEVELS_GAIN / np.sqrt(many.sum()))
        count = len(self.inputs.means)
        gains = np.concatenate([[self.shares.values / (count + 1)], *by_slot])
        return np.repeat(gains, np.diff(self._starts, prepend=0))

    @property
    def defaults(self) -> Mapping[str, object]:
        return {"rule": "logistic", "epochs": _EPOCHS}

    def coded(self, readings: Readings) -> Coded:
        count, slots = len(readings.values), len(self.bases) - 1
        codes = np.empty((count, slots), np.uint16)
        band = np.empty((slots, BAND + 32), np.uint16)  # padded, so that a column of it spreads over the cache's sets
        fill_codes(
            readings.levels, readings.bins, self.inputs.last_bins, frozen(self.pairs), frozen(self.groups),
            (self.coarse.lookup, self.fine.lookup), band, codes,
        )  # fmt: skip
        return Coded(frozen(readings.values), frozen(codes), self.bases, NO_REST, (count, self.width))

    def encoder(self, examples: Examples) -> Encoder:
        if any(isinstance(table.matrix, Csr) for table in examples.tables):
            raise SettingsError("A model with crosses takes a table or a dense matrix, and these rows are sparse.")
        read = self.inputs.reader(examples)

        def apply(table: Table, picks: Picks) -> list[Segment]:
            return [self.coded(read(table, picks))]

        filled = len(self.inputs.means) + len(self.bases) - 1
        return Encoder(apply, filled, np.dtype(np.float32), slots=len(self.bases) - 1)

    def extended(self, examples: Parts[Examples]) -> tuple["Crosses", Array | None]:
        """New categories get features. The bins and cuts stay."""
        categories = [category.extended(examples)[0] for category in self.inputs.categories]
        new = replace(self, inputs=replace(self.inputs, categories=categories))
        if new.width == self.width:
            return new, None
        slots = {(n, levels.start): slot for slot, (n, levels) in enumerate(new.inputs.level_slots)}
        kept = [slots[n, levels.start] for n, levels in self.inputs.level_slots]
        kept += range(len(slots), len(new.bases) - 1)
        moves = np.append(0, new._starts[kept] - self._starts[:-1])
        return new, np.arange(self.width) + np.repeat(moves, np.diff(self._starts, prepend=0))

    def names(self, schema: Schema, features: Sequence[int]) -> list[str]:
        namer = Namer(self.inputs, schema)
        slots = [(group, n) for group, sizes in enumerate(self._sizes) for n in range(len(sizes))]
        ways = [
            self._level_name,
            self._bin_name,
            self._pair_name,
            partial(_cell_name, self.coarse),
            partial(_cell_name, self.fine),
        ]
        starts = self._starts.tolist()
        names = []
        for feature, slot in zip(features, np.searchsorted(starts, features, side="right") - 1, strict=True):
            group, n = slots[slot]
            names.append(namer.quantity(feature) if slot < 0 else ways[group](namer, n, feature - starts[slot]))
        return names

    def _level_name(self, namer: Namer, slot: int, code: int) -> str:
        factor, levels = self.inputs.level_slots[slot]
        return namer.level(factor, levels[code - 1] if code else None)

    def _bin_name(self, namer: Namer, j: int, code: int) -> str:
        return namer.condition({j: 1 << (MISSING if code == self.inputs.last_bins[j] else code)})

    def _pair_name(self, namer: Namer, pair: int, code: int) -> str:
        sides = zip(self.pairs[pair].tolist(), divmod(code, GROUPS), strict=True)
        return namer.condition({j: bin_set(np.flatnonzero(self.groups[j] == group).tolist()) for j, group in sides})

    def describe(self, schema: Schema) -> Mapping[int, str]:
        inputs, columns = self.inputs, quantity_columns(schema)
        means = inputs.means[: schema.numeric].tolist()
        found = {j: f"mean {mean:.6g}" for j, mean in zip(columns, means, strict=False)}
        found |= dict.fromkeys(schema.having(TIME), "trend")
        for n, count in zip(inputs.binned.tolist(), inputs.last_bins.tolist(), strict=True):
            found[columns[n]] += f", {counted(count, 'bin')}"
        for field in inputs.calendar:
            found[field.column] += f", {field.field}"
        for category in inputs.categories:
            found |= category.describe(schema)
        return found

    def report(self, examples: Examples, training: bool) -> list[tuple[str, bool]]:
        notes = [one for category in self.inputs.categories for one in category.report(examples, training)]
        return self._gap_notes(examples, training) + notes

    def _gap_notes(self, examples: Examples, training: bool) -> list[tuple[str, bool]]:
        schema = examples.schema
        if not (schema.having(TIME) or any(table.may_have_gaps(schema.number_columns) for table in examples.tables)):
            return []
        gaps = np.zeros(len(self.inputs.means), np.int64)
        for table, picks in examples.pieces(len(gaps)):
            gaps += np.isnan(quantities_of(schema, table, picks)).sum(axis=0)
        names = np.array([schema.title(j) for j in quantity_columns(schema)])
        return gap_notes(examples, names, gaps, "kept apart from the known ones", self.inputs.patchy, training)

    def export(self, graph: Graph, inputs: Mapping[int, Tensor], schema: Schema) -> list[Values | Choices]:
        count = len(self.inputs.means)
        quantities = exported_quantities(graph, inputs, schema)
        codes = exported_codes(
            graph, inputs, schema, self.inputs, quantities, self.pairs, self.groups, [self.coarse, self.fine]
        )
        choices = Choices(graph.add("Add", codes, self._starts[:-1] - count), self.width - count)
        return (
            [choices]
            if quantities is None
            else [Values(exported_values(graph, self.inputs, quantities), count), choices]
        )

    def check(self, schema: Schema) -> None:
        self.inputs.check(schema)
        count = self.inputs.count
        need_array(self.emphasis, "the emphasis", len(self.inputs.binned))
        need_array(self.groups, "the groups", count, BINS, dtypes=[np.uint8], below=GROUPS)
        need_array(self.pairs, "the pairs", None, 2, dtypes=[np.int64], below=count)
        self.coarse.check(count)
        self.fine.check(count)
        need(min(self.shares) >= 0 and len(self.bases) > 1, "the crosses")


def _cell_name(grids: Grids, namer: Namer, cross: int, code: int) -> str:
    cuts = grids.cuts[cross].tolist()
    if code:
        return namer.condition(cell_sets(cuts, int(grids.cells_by_cross[cross][code - 1])))
    return "any other " + " & ".join(dict.fromkeys(namer.title(j) for j, _, _ in cuts))

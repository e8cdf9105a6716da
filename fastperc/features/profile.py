"""What the training columns look like, each by itself: enough to make up typical rows, and no real one."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fastperc.base.arrays import Array, Picks, frozen, to_dense
from fastperc.base.limits import NO_BUDGET
from fastperc.base.stored import need
from fastperc.base.strings import packed
from fastperc.tables.examples import Examples, Piece
from fastperc.tables.schema import Schema
from fastperc.tables.table import CATEGORY, FRAME, NUMBER, TEXT, TIME, Column, Format, Layout, Spelled, Table

MOST_COLUMNS = 500
_SAMPLED = 4096  # rows
_KEPT = 256  # quantiles of each column
Cells = dict[int, Array]  # by column: numbers or seconds as floats, and categories as objects. Text is left out


def _quantities_of(schema: Schema, table: Table, picks: Picks) -> Cells:
    cells: Cells = {}
    if schema.numeric:
        numbers = to_dense(table.numbers(schema.number_columns, picks)).astype(np.float64)
        cells = dict(zip(schema.having(NUMBER), numbers.T, strict=True))
    return cells | {j: np.asarray(table.column(j).values, np.float64)[picks] for j in schema.having(TIME)}


def _table_cells(schema: Schema, table: Table, picks: Picks) -> Cells:
    cells = _quantities_of(schema, table, picks)
    for j in schema.having(CATEGORY):
        texts, codes = table.column(j).levels
        cells[j] = np.array([texts[code] for code in codes[picks].tolist()], object)
    return cells


def cells_at(examples: Examples, positions: Array) -> Cells:
    """Of the rows at these positions, in whichever tables they lie."""
    pieces = [_table_cells(examples.schema, table, picks) for table, picks in examples.sample(positions)]
    return {j: np.concatenate([piece[j] for piece in pieces]) for j in pieces[0]}


def examples_of(schema: Schema, cells: Cells, count: int) -> Examples:
    """So many rows with these cells, and with no words in any text."""
    assert schema.columns is not None
    slots = np.full(len(schema.columns.names), -1)
    slots[schema.having(NUMBER)] = np.arange(schema.numeric)
    matrix = np.column_stack([np.empty((count, 0)), *(cells[j] for j in schema.having(NUMBER))])
    columns = {j: Column(Format(TIME), cells[j]) for j in schema.having(TIME)}
    for j in schema.having(CATEGORY):
        columns[j] = Column(Format(CATEGORY), cells=Spelled.of(cells[j].tolist()))
    columns |= {
        j: Column(Format(TEXT), cells=Spelled(packed([""]), np.zeros(count, np.int32))) for j in schema.having(TEXT)
    }
    table = Table(Layout(FRAME), frozen(matrix), slots, columns, has_gaps=bool(np.isnan(matrix).any()))
    return Examples(schema, [table], np.zeros(0, np.int16), NO_BUDGET)


def _quantiles(ordered: Array) -> Array:
    count = min(len(ordered), _KEPT)
    return ordered[(2 * np.arange(count) + 1) * len(ordered) // (2 * count)]


def _level_quantiles(sample: list[Piece], j: int) -> list[str]:
    counts: Counter[str] = Counter()
    for table, picks in sample:
        counts.update(table.column(j).counts(picks))
    texts = sorted(counts)
    ordered = np.repeat(np.arange(len(texts)), [counts[text] for text in texts])
    return np.array(texts, object)[_quantiles(ordered)].tolist()


@dataclass(frozen=True)
class Profile:
    """Quantiles of each column. Sorting has parted each cell from the rest of its row."""

    values: dict[int, Array]
    levels: dict[int, list[str]]

    @classmethod
    def of(cls, examples: Examples) -> "Profile | None":
        """`None` for a bare matrix, and for a very wide table."""
        schema = examples.schema
        if schema.columns is None or len(schema.columns.features) > MOST_COLUMNS:
            return None
        sample = examples.sample(examples.spread_positions(_SAMPLED))
        pieces = [_quantities_of(schema, table, picks) for table, picks in sample]
        cells = {j: np.concatenate([piece[j] for piece in pieces]) for j in pieces[0]}
        levels = {j: _level_quantiles(sample, j) for j in schema.having(CATEGORY)}
        return cls({j: _quantiles(np.sort(values)) for j, values in cells.items()}, levels)

    @cached_property
    def cells(self) -> Cells:
        return self.values | {j: np.array(levels, object) for j, levels in self.levels.items()}

    def typical(self) -> Cells:
        """One row: each column's median, or its commonest category."""
        row = {j: values[[np.count_nonzero(values == values) // 2]] for j, values in self.values.items()}
        for j in self.levels:
            levels, counts = np.unique(self.cells[j], return_counts=True)
            row[j] = levels[[counts.argmax()]]
        return row

    def check(self, schema: Schema) -> None:
        need(
            sorted(self.values) == schema.having(NUMBER, TIME) and sorted(self.levels) == schema.having(CATEGORY),
            "the profile",
        )
        need(all(values.dtype == np.float64 and values.ndim == 1 for values in self.values.values()), "the profile")
        need(
            len({len(cells) for cells in self.cells.values()}) <= 1 and all(map(len, self.cells.values())),
            "the profile",
        )

"""Applying a schema to a table."""

import numpy as np

from fastperc.arrays import Array, Csr, Rows, csr, frozen, starts_of, take, to_dense, with_width
from fastperc.data.cells import value_of
from fastperc.data.columns import CATEGORY
from fastperc.data.schema import Schema
from fastperc.data.table import Table
from fastperc.errors import DataError, listed


class Encoder:
    """Turns the rows of one table into the features and class numbers of a schema."""

    def __init__(self, schema: Schema, table: Table) -> None:
        self.schema, self.table, facts = schema, table, table.facts
        self.numbers = table.numbers
        if isinstance(self.numbers, Csr) and facts.unit == "line":
            pass  # a LIBSVM file has no width of its own
        elif facts.columns is None and schema.categories:
            raise DataError(f"the model reads the text columns {listed(schema.names(CATEGORY))}. Pass a table.")
        elif facts.width != schema.numeric:
            raise DataError(f"it has {facts.width:,} features, but the model has {schema.numeric:,}.")
        self.holes = any(facts.missing)
        if self.holes and not schema.means:
            raise DataError("it has missing values, and a model trained on an array has no means to fill them with.")
        # For each text column: where its codes stand in the table, and the feature of each code, or -1.
        self.lookups: list[tuple[int, Array]] = []
        start = schema.numeric
        places = facts.columns.having(CATEGORY) if facts.columns else []
        for j, categories in zip(
            schema.columns.having(CATEGORY) if schema.columns else [], schema.categories, strict=True
        ):
            feature = {value_of(category): start + n for n, category in enumerate(categories)}
            lookup = [feature.get(value_of(text), -1) for text in facts.texts[places.index(j)]]
            self.lookups.append((places.index(j), np.array(lookup)))
            start += len(categories)
        filled = schema.numeric + len(schema.categories)
        self.sparse = isinstance(self.numbers, Csr) or schema.width > max(64, 4 * filled)
        self.copies = self.holes or bool(self.lookups)
        self.dtype = np.dtype(np.float64) if self.holes else table.arrays["numbers"].dtype
        if isinstance(self.numbers, Csr):
            self.nbytes = self.numbers.nbytes
        else:
            self.nbytes = facts.rows * (
                filled * (self.dtype.itemsize + 4) if self.sparse else schema.width * self.dtype.itemsize
            )
        if "labels" in table.arrays and schema.labels.threshold is None:
            self.classes = schema.labels.numbers(list(facts.labels))

    def labels(self, part: slice) -> Array:
        stored, threshold = self.table.arrays["labels"][part], self.schema.labels.threshold
        return self.classes[stored] if threshold is None else (stored > np.float64(threshold)).astype(np.int32)

    def rows(self, part: slice) -> Rows:
        schema, numbers = self.schema, take(self.numbers, part)
        if isinstance(numbers, Csr):
            return with_width(numbers, schema.width)
        if self.holes:
            numbers = frozen(np.where(np.isnan(numbers), np.array(schema.means), numbers))
        if not self.lookups:
            return numbers
        codes = self.table.arrays["codes"][part]
        hot = np.column_stack([lookup[codes[:, n]] for n, lookup in self.lookups])
        values = np.hstack([numbers, (hot >= 0).astype(numbers.dtype)])
        places = np.hstack([np.broadcast_to(np.arange(schema.numeric), numbers.shape), hot], dtype=np.int32)
        held = values != 0
        rows = csr(values[held], places[held], starts_of(held.sum(axis=1)), schema.width)
        return rows if self.sparse else to_dense(rows)

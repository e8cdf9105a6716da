"""A model's features: its transforms side by side."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from fastperc.base import limits
from fastperc.base.arrays import Array, Picks, Rows, count_of, starts_of
from fastperc.base.notes import note, warn
from fastperc.base.parts import Parts
from fastperc.base.stored import need
from fastperc.features.assembly import as_dense, as_sparse
from fastperc.features.numbers import Numbers
from fastperc.features.registry import TRANSFORMS
from fastperc.features.transform import Transform
from fastperc.settings import Settings
from fastperc.tables.examples import Examples
from fastperc.tables.schema import Schema
from fastperc.tables.table import Table


class RowEncoder(NamedTuple):
    """All transforms, made ready for the tables of one data set."""

    rows: Callable[[Table, Picks], Rows]
    filled: int  # about how many values a row holds
    dtype: np.dtype[Any]
    sparse: bool
    copies: bool

    @property
    def row_bytes(self) -> int:
        return self.filled * (self.dtype.itemsize + 4) + 8 if self.sparse else self.filled * self.dtype.itemsize


@dataclass(frozen=True)
class Features:
    transforms: list[Transform]

    @classmethod
    def fit(cls, examples: Parts[Examples], schema: Schema, settings: Settings, choice: str = "plain") -> "Features":
        return cls([one for kind in TRANSFORMS[choice] for one in kind.fit(examples, schema, settings)])

    @cached_property
    def starts(self) -> list[int]:
        """The first feature of each transform, and then the number of features."""
        return starts_of(np.array([transform.width for transform in self.transforms], np.int64)).tolist()

    @property
    def width(self) -> int:
        return self.starts[-1]

    @property
    def numbers(self) -> Numbers | None:
        """The one transform, if the features are nothing but the numbers of a row."""
        first = self.transforms[0]
        return first if len(self.transforms) == 1 and isinstance(first, Numbers) else None

    def defaults(self) -> dict[str, object]:
        return {name: value for transform in self.transforms for name, value in transform.defaults.items()}

    def gains(self) -> Array | None:
        """Those that the transforms set, with NaN for the others; or `None` if they set none."""
        given = [transform.gains for transform in self.transforms]
        if all(gains is None for gains in given):
            return None
        widths = np.diff(self.starts)
        return np.concatenate([np.full(n, np.nan if g is None else g) for g, n in zip(given, widths, strict=True)])

    def encoder(self, examples: Examples) -> RowEncoder:
        encoders = [transform.encoder(examples) for transform in self.transforms]
        filled, width = sum(encoder.filled for encoder in encoders), self.width
        dtype = np.result_type(*{encoder.dtype for encoder in encoders})
        sparse = any(encoder.sparse for encoder in encoders) or width > max(64, 4 * filled)

        def rows(table: Table, picks: Picks) -> Rows:
            segments = [segment for encoder in encoders for segment in encoder.apply(table, picks)]
            return (as_sparse if sparse else as_dense)(segments, count_of(picks), width, dtype)

        return RowEncoder(rows, filled if sparse else width, dtype, sparse, len(encoders) > 1 or encoders[0].copies)

    def extended(self, examples: Parts[Examples]) -> tuple["Features", Array | None]:
        """The features with what more rows bring, and where the earlier ones now stand, if they are more."""
        found = [transform.extended(examples) for transform in self.transforms]
        new = Features([transform for transform, _ in found])
        if new.width == self.width:
            return new, None
        own = (np.arange(transform.width) if places is None else places for transform, places in found)
        return new, np.concatenate([start + places for start, places in zip(new.starts, own, strict=False)])

    def names(self, schema: Schema, features: Iterable[int]) -> list[str]:
        wanted = np.fromiter(features, np.int64)
        owners = np.searchsorted(self.starts, wanted, side="right") - 1
        names = np.empty(len(wanted), object)
        for n in np.unique(owners).tolist():
            names[owners == n] = self.transforms[n].names(schema, (wanted[owners == n] - self.starts[n]).tolist())
        return names.tolist()

    def describe(self, schema: Schema) -> dict[int, str]:
        return {j: text for transform in self.transforms for j, text in transform.describe(schema).items()}

    def report(self, examples: Examples, training: bool) -> list[tuple[str, bool]]:
        return [one for transform in self.transforms for one in transform.report(examples, training)]

    def check(self, schema: Schema) -> None:
        for transform in self.transforms:
            transform.check(schema)
        need(0 < self.width <= limits.FEATURES, "the number of features")


def announce(reports: Sequence[tuple[str, bool]]) -> None:
    for message, could_change_results in reports:
        (warn if could_change_results else note)(message)

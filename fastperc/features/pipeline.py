"""A model's features: its transforms side by side."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from fastperc.base import limits
from fastperc.base.arrays import Array, FeatureRows, Picks, count_of, starts_of
from fastperc.base.notes import note, warn
from fastperc.base.parts import Parts
from fastperc.base.stored import need
from fastperc.features.assembly import as_coded, as_dense, as_sparse
from fastperc.features.crosses.transform import REST_GAIN, Crosses
from fastperc.features.numbers import Numbers
from fastperc.features.registry import TRANSFORMS
from fastperc.features.text.transform import Text
from fastperc.features.transform import Transform
from fastperc.settings import Settings
from fastperc.tables.examples import Examples
from fastperc.tables.schema import Schema
from fastperc.tables.table import Table

_SMALL_ROW = 256  # values; pixels have more
_SMALL_VALUES = 1 << 22
_SPARE_BYTES = 512  # of the memory budget for each value, so that wider values never cost a table its place there


class RowEncoder(NamedTuple):
    """All transforms, made ready for the tables of one data set."""

    rows: Callable[[Table, Picks], FeatureRows]
    filled: int  # about how many values a row holds
    dtype: np.dtype[Any]
    sparse: bool  # coded rows are too
    copies: bool
    row_bytes: int
    coded: bool = False
    small: bool = False  # if so, its values are float64, whatever the table's types


@dataclass(frozen=True)
class Features:
    transforms: list[Transform]
    keeps_types: bool = False  # even of a small table. A kernel model stores rows, and looks for bytes in them

    @classmethod
    def fit(
        cls,
        examples: Parts[Examples],
        schema: Schema,
        settings: Settings,
        choice: str = "plain",
        fitted: Sequence[Transform] = (),
    ) -> "Features":
        """Kinds of which some are `fitted` already are not fitted again."""
        transforms: list[Transform] = []
        for kind in TRANSFORMS[choice]:
            transforms += [one for one in fitted if type(one) is kind] or kind.fit(examples, schema, settings)
        return cls(transforms, keeps_types=bool(settings.kernel))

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

    @property
    def coded(self) -> bool:
        return isinstance(self.transforms[0], Crosses)

    @property
    def first_word(self) -> int:
        """Where the features of text begin. They come last."""
        return self.starts[sum(not isinstance(transform, Text) for transform in self.transforms)]

    def defaults(self) -> dict[str, object]:
        return {name: value for transform in self.transforms for name, value in transform.defaults.items()}

    def gains(self) -> Array | None:
        """Those that the transforms set, with NaN for the others; or `None` if they set none."""
        given = [transform.gains for transform in self.transforms]
        if self.coded:  # the others' own gains suit the perceptron's rule, beside standardised columns
            given[1:] = [REST_GAIN] * (len(given) - 1)
        if all(gains is None for gains in given):
            return None
        widths = np.diff(self.starts)
        return np.concatenate([np.full(n, np.nan if g is None else g) for g, n in zip(given, widths, strict=True)])

    def encoder(self, examples: Examples) -> RowEncoder:
        encoders = [transform.encoder(examples) for transform in self.transforms]
        filled, width = sum(encoder.filled for encoder in encoders), self.width
        dtype = np.result_type(*{encoder.dtype for encoder in encoders})
        sparse = any(encoder.sparse for encoder in encoders) or width > max(64, 4 * filled)
        first = encoders[0]
        may_widen = not (self.keeps_types or any(encoder.slots or encoder.sparse for encoder in encoders))
        small = may_widen and _is_small(examples, filled)
        copies = len(encoders) > 1 or first.copies or (small and dtype != np.float64)
        dtype = np.dtype(np.float64) if small else dtype
        assemble = as_coded if first.slots else as_sparse if sparse else as_dense

        def rows(table: Table, picks: Picks) -> FeatureRows:
            segments = [segment for encoder in encoders for segment in encoder.apply(table, picks)]
            return assemble(segments, count_of(picks), width, dtype)

        if first.slots:
            row_bytes = 2 * first.slots + 4 * (first.filled - first.slots) + 8 * (filled - first.filled)
            return RowEncoder(rows, filled, dtype, True, True, row_bytes, coded=True)
        row_bytes = filled * (dtype.itemsize + 4) + 8 if sparse else width * dtype.itemsize
        return RowEncoder(rows, filled if sparse else width, dtype, sparse, copies, row_bytes, small=small)

    def extended(self, examples: Parts[Examples]) -> tuple["Features", Array | None]:
        """The features with what more rows bring, and where the earlier ones now stand, if they are more."""
        found = [transform.extended(examples) for transform in self.transforms]
        new = replace(self, transforms=[transform for transform, _ in found])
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
        need(not any(isinstance(transform, Crosses) for transform in self.transforms[1:]), "the order of the features")
        need(0 < self.width <= limits.FEATURES, "the number of features")


def _is_small(examples: Examples, filled: int) -> bool:
    """Whether this is a table so small that kernels for its own types would take longer to compile than they save."""
    is_table = examples.schema.columns is not None and filled < _SMALL_ROW
    return is_table and examples.total * filled <= min(_SMALL_VALUES, examples.memory // _SPARE_BYTES)


def announce(reports: Sequence[tuple[str, bool]]) -> None:
    for message, could_change_results in reports:
        (warn if could_change_results else note)(message)

"""What a transform is. It fits itself on some rows, applies itself to a block, and names and checks its features.

A transform is a frozen dataclass of plain fields and arrays, which is all that saving it takes.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, Protocol, TypeAlias

import numpy as np

from fastperc.base.arrays import Array, Coded, Csr, Picks
from fastperc.base.parts import Parts
from fastperc.errors import listed
from fastperc.settings import Settings
from fastperc.tables.examples import Examples
from fastperc.tables.schema import Schema
from fastperc.tables.table import Table


class Hot(NamedTuple):
    """Features of which at most one is 1 in each row, and all others 0."""

    codes: Array  # which, for each row; -1 for none
    width: int


Segment: TypeAlias = Array | Csr | Hot | Coded  # some adjacent features of some rows; coded ones come first


class Encoder(NamedTuple):
    """A transform, made ready for the tables of one data set."""

    apply: Callable[[Table, Picks], Sequence[Segment]]
    filled: int  # about how many values it gives a row
    dtype: np.dtype[Any]
    sparse: bool = False  # whether it gives CSR
    copies: bool = True  # if not, it gives the tables' matrices as they are
    slots: int = 0  # if it gives coded rows: how many of a row's values are codes


class Transform(Protocol):
    @classmethod
    def fit(cls, examples: Parts[Examples], schema: Schema, settings: Settings) -> Sequence["Transform"]:
        """The transforms of this kind that the columns call for, if any."""

    @property
    def width(self) -> int:
        """How many features it makes."""

    @property
    def gains(self) -> Array | float | None:
        """Each feature's share in a step, if that is part of the recipe. Otherwise scaling sets it, from the data."""

    @property
    def defaults(self) -> Mapping[str, object]:
        """The settings that suit its features, where the user gives none."""

    def encoder(self, examples: Examples) -> Encoder: ...

    def extended(self, examples: Parts[Examples]) -> tuple["Transform", Array | None]:
        """The transform with what more rows bring, and where its features now stand, if they are more."""

    def names(self, schema: Schema, features: Sequence[int]) -> list[str]: ...

    def describe(self, schema: Schema) -> Mapping[int, str]:
        """What it has learned of each of its columns, in a few words."""

    def report(self, examples: Examples, training: bool) -> list[tuple[str, bool]]:
        """What a user should hear about these rows, and for each whether it could change a result."""

    def check(self, schema: Schema) -> None:
        """Raise `ValueError` unless it is sound. It may have come from a damaged file."""


class Plain:
    """What most transforms do about the optional parts of `Transform`."""

    @property
    def gains(self) -> Array | float | None:
        return None

    @property
    def defaults(self) -> Mapping[str, object]:
        return {}

    def report(self, examples: Examples, training: bool) -> list[tuple[str, bool]]:
        return []


def is_large_share(count: int, rows: int) -> bool:
    """Whether so many odd cells in a later table suggest that its column is not what training had."""
    return count >= 5 and count > rows / 2


def gap_notes(
    examples: Examples, names: Array, gaps: Array, treatment: str, patchy: Array | None, training: bool
) -> list[tuple[str, bool]]:
    """What to say of so many gaps in each named column. `patchy` flags those that had many in training too."""
    if not (total := int(gaps.sum())):
        return []
    source = examples.tables[0].origin.name
    what = "1 missing value is" if total == 1 else f"{total:,} missing values are"
    notes = [(f"{source}: {what} {treatment}, in {listed(names[gaps > 0].tolist())}.", False)]
    lost = np.array([is_large_share(count, examples.count) for count in gaps.tolist()])
    if patchy is not None:
        lost &= ~patchy
    if lost.any() and not training:
        notes.append((f"{source}: most values are missing in {listed(names[lost].tolist())}.", True))
    return notes

"""What is known of the columns before any feature is fitted: their names, roles and formats, and the classes."""

import math
import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from fastperc.base import limits
from fastperc.base.arrays import Array, frozen
from fastperc.base.stored import need
from fastperc.errors import DataError, listed, quoted
from fastperc.tables.labels import Labels
from fastperc.tables.table import CATEGORY, KINDS, NUMBER, TEXT, TIME, Format

# A feature's role is its kind.
LABEL, WEIGHT, IGNORED = "label", "weight", "ignored"
UNDECIDED = "undecided"  # while the parts of a training set are still being read
LABEL_NAMES = ("label", "class", "target", "y")


@dataclass(frozen=True)
class Columns:
    names: list[str]
    roles: list[str]
    named: bool  # if not, the names are the positions
    formats: dict[int, Format] = field(default_factory=dict)  # where there is more to say than the kind

    @cached_property
    def _by_role(self) -> dict[str, list[int]]:
        found: dict[str, list[int]] = {}
        for j, role in enumerate(self.roles):
            found.setdefault(role, []).append(j)
        return found

    def having(self, *roles: str) -> list[int]:
        return sorted(j for role in roles for j in self._by_role.get(role, ()))

    @cached_property
    def features(self) -> list[int]:
        return self.having(*KINDS, UNDECIDED)

    @property
    def label(self) -> int | None:
        return next(iter(self.having(LABEL)), None)

    def format(self, j: int) -> Format:
        return self.formats.get(j) or Format(self.roles[j])


@dataclass(frozen=True)
class Schema:
    labels: Labels
    numeric: int  # how many columns hold numbers
    columns: Columns | None = None  # None for a bare matrix
    image: list[int] | None = None  # the shape of a row, if the source gave one
    indexed: bool = False  # whether a LIBSVM index is known to be the feature's own number
    missing: list[str] | None = None  # the markers of a gap, if the user gave them

    @cached_property
    def number_columns(self) -> Array | None:
        """`None` stands for all of a bare matrix."""
        return None if self.columns is None else frozen(np.array(self.columns.having(NUMBER), np.intp))

    @property
    def label_name(self) -> str | None:
        return next(iter(self.names(LABEL)), None)

    def having(self, *roles: str) -> list[int]:
        return self.columns.having(*roles) if self.columns else []

    def names(self, *roles: str) -> list[str]:
        return [self.columns.names[j] for j in self.columns.having(*roles)] if self.columns else []

    def title(self, j: int) -> str:
        """Column j, as it stands in the name of a feature."""
        if self.columns is None:
            return f"feature {j}"
        return self.columns.names[j] if self.columns.named else f"column {self.columns.names[j]}"

    @property
    def only_numbers(self) -> bool:
        return not self.having(CATEGORY, TIME, TEXT)

    def picture_shape(self) -> tuple[int, ...] | None:
        """As the source gave it, or a square where the columns are many and named like pixels, or not at all."""
        if self.image is not None:
            return tuple(self.image)
        side = math.isqrt(self.numeric)
        if side < 8 or side * side != self.numeric or not self.only_numbers or self.indexed:
            return None
        stems = {name.lower().rstrip("0123456789x_ ") for name in self.names(NUMBER)}
        return (side, side) if stems <= {"", "p", "pi", "pixel"} else None

    def check(self) -> None:
        self.labels.check()
        need(self.numeric <= limits.FEATURES, "the width")
        need(self.image is None or (len(self.image) > 1 and math.prod(self.image) == self.numeric), "the image shape")
        if (columns := self.columns) is not None:
            need(len(columns.names) == len(columns.roles), "the list of columns")
            need(set(columns.roles) <= {*KINDS, LABEL, WEIGHT, IGNORED}, "the list of roles")
            need(len(columns.having(NUMBER)) == self.numeric, "the width")
            need(max(len(columns.having(LABEL)), len(columns.having(WEIGHT))) <= 1, "the list of roles")
            for j, found in columns.formats.items():
                need(0 <= j < len(columns.roles) and found.kind == columns.roles[j], "the list of formats")
                need(found.order in (None, "dmy", "mdy", "ymd") and found.decimal in (None, ".", ","), "a format")


def column_names(header: Sequence[str] | None, width: int) -> list[str]:
    limits.check(width, limits.COLUMNS, "columns")
    return [name or str(j) for j, name in enumerate(header or [""] * width)]


def folded(name: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", name).split()).casefold()


def find(given: str | int, names: Sequence[str], option: str) -> int:
    """The position of a column given by its name or, failing that, its position."""
    if isinstance(given, str):
        found = [j for j, name in enumerate(names) if name == given]
        found = found or [j for j, name in enumerate(names) if folded(name) == folded(given)]
        if len(found) > 1:
            raise DataError(f"columns {found[0]} and {found[1]} are both {quoted(given)}. Give {option} a position.")
        if found:
            return found[0]
    if re.fullmatch(r"-?[0-9]{1,9}", str(given)) and -len(names) <= int(given) < len(names):
        return int(given) % len(names)
    raise DataError(f"{option} {quoted(given)} is none of the {len(names):,} columns: {listed(names, 20)}.")


def find_all(given: Sequence[str | int], names: Sequence[str], option: str) -> list[int]:
    parts = [[one] if isinstance(one, int) or one in names else one.split(",") for one in given]
    return [find(one, names, option) for some in parts for one in some]


def label_named(names: Sequence[str]) -> list[int]:
    """The columns whose names say that they are the label."""
    lower = [name.strip().lower() for name in names]
    found = [j for j, name in enumerate(lower) if name in LABEL_NAMES]
    if len(found) > 1 and "x" in lower:  # beside x, y is a coordinate
        return [j for j in found if lower[j] != "y"]
    return found


def given_label(names: Sequence[str], label: str | int | None, excluded: Sequence[int] = ()) -> int | None:
    """The label's position, if the user or its own name gives it."""
    if label is not None:
        return find(label, names, "--label")
    found = [j for j in label_named(names) if j not in excluded]
    if len(found) > 1:
        raise DataError(f"any of {listed([names[j] for j in found])} could be the label. Name it with --label.")
    return found[0] if found else None

"""All that is learned about the data, from the training rows alone."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from fastperc import limits
from fastperc.data.cells import by_value, mostly_distinct
from fastperc.data.columns import CATEGORY, IGNORED, LABEL, NUMBER, Columns, Request, is_spoiled, unique_text_note
from fastperc.data.labels import Labels, objection
from fastperc.data.table import Facts
from fastperc.errors import DataError, quoted
from fastperc.settings import Settings


@dataclass(frozen=True)
class Schema:
    """The features are the numeric columns in their order, then one per category."""

    labels: Labels
    numeric: int
    columns: Columns | None = None  # None for a bare matrix
    means: list[float] = field(default_factory=list)  # what fills a missing number, if it is known
    categories: list[list[str]] = field(default_factory=list)  # per text column; "" stands for missing
    image: list[int] | None = None

    @property
    def width(self) -> int:
        return self.numeric + sum(map(len, self.categories))

    @property
    def label_name(self) -> str | None:
        return next((self.columns.names[j] for j in self.columns.having(LABEL)), None) if self.columns else None

    def names(self, role: str) -> list[str]:
        return [self.columns.names[j] for j in self.columns.having(role)] if self.columns else []

    def feature_names(self, features: Iterable[int]) -> list[str]:
        if self.columns is None:
            return [f"feature {j}" for j in features]
        prefix = "" if self.columns.named else "column "
        names = self.names(NUMBER) + [
            f"{column}={category or '(missing)'}"
            for column, categories in zip(self.names(CATEGORY), self.categories, strict=True)
            for category in categories
        ]
        return [prefix + names[j] for j in features]

    def picture_shape(self) -> tuple[int, ...] | None:
        """As the file gave it, or a square where the features are many and named like pixels, or not at all."""
        side = math.isqrt(self.numeric)
        if self.image is not None:
            return tuple(self.image)
        alike = {name.lower().rstrip("0123456789x_ ") for name in self.names(NUMBER)} <= {"", "p", "pi", "pixel"}
        return (side, side) if side >= 8 and side * side == self.width and alike else None

    def request(self, labelled: bool, training: bool = False, keep: Sequence[str] = ()) -> Request:
        """What to ask of a later table."""
        label = label_form(self.labels.threshold) if labelled else None
        seen = [] if training else self.labels.seen
        return Request(self.columns, None if self.columns else self.numeric, label, training, list(keep), seen)


def label_form(threshold: float | None) -> str:
    return "text" if threshold is None else "number"


def merged(counts: Iterable[dict[str, int]]) -> Counter[str]:
    total: Counter[str] = Counter()
    for some in counts:
        total.update(some)
    return total


def fit_schema(parts: Sequence[Facts], settings: Settings, forced: Iterable[int], notes: list[str]) -> Schema:
    """One schema for the parts of a training set. Columns in `forced` stay categories however many they have."""
    first, rows = parts[0], sum(part.rows for part in parts)
    columns, categories = first.columns, []
    if columns is not None:
        roles = list(columns.roles)
        for n, j in enumerate(columns.having(CATEGORY)):
            counts = by_value(merged(part.texts[n] for part in parts))
            if j not in forced and len(counts) > 11 and is_spoiled(counts):  # its first rows held only the word
                raise DataError(
                    f"column {quoted(columns.names[j])} holds numbers, and also {quoted(list(counts)[-1])}. "
                    "Empty those cells, or give the column to --categorical or --ignore."
                )
            if j not in forced and mostly_distinct(len(counts) - ("" in counts), rows - counts.get("", 0)):
                roles[j] = IGNORED
                notes.append(unique_text_note(columns.names[j]))
            else:
                categories.append(list(counts))
        columns = replace(columns, roles=roles, rival=None)
    means = []
    if all(len(part.sums) == first.width for part in parts):
        present = rows - np.sum([part.missing for part in parts], axis=0)
        means = (np.sum([part.sums for part in parts], axis=0) / np.maximum(present, 1)).tolist()
    width = max(part.width for part in parts)
    schema = Schema(_fit_labels(parts, settings), width, columns, means, categories, first.image)
    if not schema.width:
        raise DataError("no column is left to learn from. --categorical keeps a text column.")
    limits.check(schema.width, limits.FEATURES, "features")
    return schema


def _fit_labels(parts: Sequence[Facts], settings: Settings) -> Labels:
    counts, first = merged(part.labels for part in parts), parts[0]
    if settings.threshold is not None or settings.positive is not None:
        return Labels.binary(list(counts), settings.threshold, settings.positive)
    reason = objection(counts) if first.label_kind in (None, "float") else None
    # One row for each class is a fair thing to pass from Python, and a call may name more classes than it holds.
    if reason and (first.label_kind is None or "continuous" in reason):
        names = [first.columns.names[j] for j in first.columns.having(LABEL)] if first.columns else []
        raise DataError(
            f"the label{''.join(f', column {quoted(name)},' for name in names)} {reason}. "
            "Name another column with --label, or make two classes of a number with --threshold."
        )
    return Labels.of(list(counts), first.label_kind)

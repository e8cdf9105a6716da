"""Classes: what looks like them, their order and spelling, and making a task binary."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import islice

import numpy as np

from fastperc import limits
from fastperc.arrays import Array
from fastperc.data.cells import Value, by_value, mostly_distinct, sort_key, value_of
from fastperc.errors import DataError, listed, quoted

UNSEEN = -1
CONSTANT, POSSIBLE, LIKELY = 1, 2, 3


def is_continuous(texts: Iterable[str]) -> bool:
    fractions = (value for value in map(value_of, texts) if isinstance(value, float))
    return len(set(islice(fractions, 40))) > 20


def objection(counts: Mapping[str, int]) -> str | None:
    """Why a column with these counts of values cannot be the classes, if it cannot."""
    if is_continuous(counts):
        return f"is continuous ({listed(list(counts), 3)})"
    counts = by_value({text: count for text, count in counts.items() if text})
    rows = sum(counts.values())
    if len(counts) < 2:
        return f"is constant ({listed(list(counts)) or 'empty'})"
    if any(isinstance(value_of(text), float) for text in counts) and len(counts) > min(20, rows / 2):
        return f"is continuous ({listed(list(counts), 3)})"
    if mostly_distinct(len(counts), rows):
        return f"is nearly all distinct ({len(counts):,} values in {rows:,} rows)"
    return None


def likeness(counts: Mapping[str, int]) -> int:
    """How much a column looks like classes, from 0 to `LIKELY`."""
    if reason := objection(counts):
        return CONSTANT if reason.startswith("is constant") and any(counts) else 0
    values = {value_of(text) for text in counts if text}
    if any(isinstance(value, float) for value in values):
        return POSSIBLE
    # Many whole numbers are more often an age or a count, unless they are numbered from the start.
    numbered = values <= set(range(len(values) + 1))
    return LIKELY if len(values) <= 32 or numbered or any(isinstance(v, str) for v in values) else POSSIBLE


@dataclass(frozen=True)
class Labels:
    names: list[str]  # the classes, in order, as the user spelled them
    kind: str  # the Python type of a prediction: "int", "float", "bool" or "str"
    threshold: float | None = None
    positive: list[str] | None = None
    negative: list[str] = field(default_factory=list)  # the other labels that training saw, beside `positive`

    @classmethod
    def of(cls, texts: Sequence[str], kind: str | None = None) -> "Labels":
        """The classes among the label texts. Unless `kind` says otherwise, numbers are read as numbers."""
        if kind is None:
            types = {type(value_of(text)).__name__ for text in texts}
            kind = "float" if types == {"int", "float"} else types.pop() if len(types) == 1 else "str"
        if kind == "str":
            names = sorted(set(texts), key=lambda text: (sort_key(text), text))
        else:
            names = list(by_value(dict.fromkeys(texts, 1)))
        limits.check(len(names), limits.CLASSES, "classes")
        return cls(names, kind)

    @classmethod
    def binary(cls, texts: Sequence[str], threshold: float | None, positive: Sequence[str] | None) -> "Labels":
        present = {value_of(text) for text in texts}
        for name in positive or ():
            if value_of(name) not in present:
                raise DataError(f"--positive names {quoted(name)}, but the labels are {listed(sorted(texts), 10)}.")
        labels = cls(["-1", "1"], "int", threshold, None if positive is None else list(positive))
        return labels if positive is None else labels.including(texts)

    @property
    def is_binarised(self) -> bool:
        return self.threshold is not None or self.positive is not None

    @property
    def seen(self) -> list[str]:
        """The labels of the training rows. With a threshold, any number is a label, and none is recorded."""
        if self.threshold is not None:
            return []
        return self.names if self.positive is None else self.positive + self.negative

    def _key(self, text: str) -> Value:
        return text if self.kind == "str" else value_of(text)

    @cached_property
    def classes(self) -> Array:
        values = [self._key(name) for name in self.names]
        huge = self.kind == "int" and any(isinstance(value, int) and abs(value) >= 2**63 for value in values)
        return np.array(values, object if huge else np.float64 if self.kind == "float" else None)

    def numbers(self, texts: Sequence[str]) -> Array:
        """The class number of each label text, or `UNSEEN`."""
        if self.positive is not None:
            side = {value_of(name): k for k, names in enumerate([self.negative, self.positive]) for name in names}
            return np.array([side.get(value_of(text), UNSEEN) for text in texts], np.int32)
        number = {self._key(name): k for k, name in enumerate(self.names)}
        return np.array([number.get(self._key(text), UNSEEN) for text in texts], np.int32)

    def including(self, texts: Sequence[str]) -> "Labels":
        """These classes, and any new ones among the texts."""
        new = [text for text, k in zip(texts, self.numbers(texts), strict=True) if k == UNSEEN]
        if not new:
            return self
        if self.positive is not None:
            return replace(self, negative=sorted({*self.negative, *new}))
        same_kind = self.kind == "str" or Labels.of(self.names + new).kind in (self.kind, "int")
        return Labels.of(self.names + new, self.kind if same_kind else None)

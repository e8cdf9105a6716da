"""Classes: their order and spelling, which labels are missing, and making a task binary."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from fastperc.base import limits
from fastperc.base.arrays import Array
from fastperc.base.stored import need
from fastperc.errors import DataError, abridged, counted, listed, quoted
from fastperc.tables.cells import MISSING_AMONG_NUMBERS, sort_key, value_of
from fastperc.tables.levels import UNSEEN, Levels, merge_spellings


def output_count(classes: int) -> int:
    """Scores per row: one for two classes, else one per class."""
    return classes if classes > 2 else 1


def gap_markers(texts: Collection[str]) -> set[str]:
    """Those of a file's label texts that stand for no label. NA is a class among codes such as EU and AS."""
    doubtful = MISSING_AMONG_NUMBERS.intersection(texts)
    others = [text for text in texts if text not in doubtful]
    if others and all(not isinstance(value_of(text), str) for text in others):
        return set(doubtful)
    are_codes = others and all(re.fullmatch("[A-Z]{2,5}", text) and text != "YES" for text in others)
    return {"", "\\N"} if are_codes else {"", "\\N", "NA"}


@dataclass(frozen=True)
class Labels:
    names: list[str]  # the classes, in order, as the user spelled them
    kind: str  # the Python type of a prediction: "int", "float", "bool" or "str"
    threshold: float | None = None
    positive: list[str] | None = None
    negative: list[str] = field(default_factory=list)  # the other labels that training saw, beside `positive`
    verbatim: bool = False  # whether labels that differ in any way are different classes

    @classmethod
    def of(cls, counts: Mapping[str, int], kind: str | None = None, verbatim: bool = False) -> "Labels":
        """The classes among the label texts. Unless `kind` says otherwise, numbers are read as numbers."""
        names = sorted(counts if verbatim and kind == "str" else merge_spellings(counts), key=sort_key)
        limits.check(len(names), limits.CLASSES, "classes")
        return cls(names, kind or _kind_of(names), verbatim=verbatim)

    @classmethod
    def binary(cls, texts: Sequence[str], threshold: float | None, positive: Sequence[str] | None) -> "Labels":
        if positive is None:
            return cls(["-1", "1"], "int", threshold)
        names = list(merge_spellings(dict.fromkeys(texts, 1)))
        places = Levels(names).find(positive).tolist()
        if UNSEEN in places:
            absent = positive[places.index(UNSEEN)]
            raise DataError(f"--positive names {quoted(absent)}, but the labels are {listed(sorted(texts), 10)}.")
        negative = sorted(name for place, name in enumerate(names) if place not in places)
        return cls(["-1", "1"], "int", None, list(positive), negative)

    @property
    def is_binarised(self) -> bool:
        return self.threshold is not None or self.positive is not None

    @property
    def outputs(self) -> int:
        return output_count(len(self.names))

    @property
    def seen(self) -> list[str]:
        """The labels of the training rows. With a threshold, any number is a label, and none is recorded."""
        if self.threshold is not None:
            return []
        return self.names if self.positive is None else self.positive + self.negative

    @cached_property
    def classes(self) -> Array:
        values = self.names if self.kind == "str" else [value_of(name) for name in self.names]
        huge = self.kind == "int" and any(isinstance(value, int) and abs(value) >= 2**63 for value in values)
        return np.array(values, object if huge else np.float64 if self.kind == "float" else None)

    def numbers(self, texts: Sequence[str]) -> Array:
        """The class number of each label text, or `UNSEEN`."""
        if self.verbatim and self.kind == "str":
            number = {name: k for k, name in enumerate(self.names)}
            return np.array([number.get(text, UNSEEN) for text in texts], np.int32)
        found = Levels(self.seen, self.verbatim).find(texts)
        return found if self.positive is None else np.where(found == UNSEEN, UNSEEN, found < len(self.positive))

    def including(self, texts: Sequence[str]) -> "Labels":
        """These classes, and any new ones among the texts."""
        new = dict.fromkeys((text for text, k in zip(texts, self.numbers(texts), strict=True) if k == UNSEEN), 1)
        if not new:
            return self
        if self.positive is not None:
            return replace(self, negative=sorted([*self.negative, *merge_spellings(new)]))
        added = Labels.of(new, self.kind, self.verbatim).names
        names = sorted(self.names + added, key=sort_key)
        limits.check(len(names), limits.CLASSES, "classes")
        same_kind = self.kind == "str" or _kind_of(names) in (self.kind, "int")
        return replace(self, names=names, kind=self.kind if same_kind else _kind_of(names))

    def describe(self) -> str:
        if self.threshold is not None:
            return f"2 classes, over {self.threshold:g} (1) against the rest (-1)"
        if self.positive is not None:
            return f"2 classes, {abridged(self.positive)} (1) against the rest (-1)"
        return f"{counted(len(self.names), 'class')} ({abridged(self.names)})"

    def check(self) -> None:
        need(2 <= len(set(self.names)) == len(self.names) <= limits.CLASSES, "the list of classes")
        need(self.kind in ("int", "float", "bool", "str") and len(self.classes), "the kind of label")
        need(not self.is_binarised or len(self.names) == 2, "the list of classes")


def _kind_of(names: Sequence[str]) -> str:
    values = [value_of(name) for name in names]
    types = {type(value).__name__ for value in values}
    if len(set(values)) < len(values):  # as 1.1 and 1.10
        return "str"
    if "str" in types or len(types) == 1:
        return "str" if "str" in types else types.pop()
    return "float" if "float" in types else "int"

"""Which spellings are one category or class: `Oslo` and `OSLO` are, while `a` and `A`, or `1.1` and `1.10`, are not."""

import unicodedata
from collections.abc import Mapping, Sequence
from functools import cached_property

import numpy as np

from fastperc.base.arrays import Array
from fastperc.tables.cells import Value, value_of

UNSEEN = -1


def _cleaned(text: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", text).split())


def _meaning(text: str) -> Value:
    value = value_of(_cleaned(text))
    return value.casefold() if isinstance(value, str) else value


def _identity(text: str) -> Value:
    """As `_meaning`, but short codes keep their letter case, and fractions their digits."""
    meaning = _meaning(text)
    is_short_code = isinstance(meaning, str) and len(meaning) <= 2 and meaning != "no"
    return _cleaned(text) if is_short_code or isinstance(meaning, float) else meaning


def _verbatim(text: str) -> Value:
    return value_of(unicodedata.normalize("NFC", text))


def merge_spellings(counts: Mapping[str, int]) -> dict[str, int]:
    """The counts by level, in the levels' order. A number goes by its shortest spelling, a word by its commonest."""
    groups: dict[Value, list[str]] = {}
    for text in counts:
        groups.setdefault(_identity(text), []).append(text)
    merged = {}
    for identity in sorted(groups, key=lambda identity: (isinstance(identity, str), identity)):
        texts = groups[identity]
        if len(texts) == 1:
            merged[texts[0]] = counts[texts[0]]
        elif isinstance(identity, str):
            merged[min(texts, key=lambda text: (-counts[text], text))] = sum(counts[text] for text in texts)
        else:
            merged[min(texts, key=lambda text: (len(text), text))] = sum(counts[text] for text in texts)
    return merged


class Levels:
    """Finds spellings among known levels. If they are `verbatim`, letter case and spacing count."""

    def __init__(self, names: Sequence[str], verbatim: bool = False) -> None:
        self.names = names
        self._exact = {name: n for n, name in enumerate(names)}
        self._keys = [_verbatim] if verbatim else [_identity, _meaning]

    @cached_property
    def _by_key(self) -> list[dict[Value, int]]:
        tables: list[dict[Value, int]] = [{} for _ in self._keys]
        for key, table in zip(self._keys, tables, strict=True):
            for n, name in enumerate(self.names):
                found = key(name)
                table[found] = UNSEEN if found in table else n  # a spelling that fits two levels is neither
        return tables

    def _closest(self, text: str) -> int:
        for key, table in zip(self._keys, self._by_key, strict=True):
            if (found := table.get(key(text))) is not None:
                return found
        return self._exact.get("", UNSEEN) if text == "NA" else UNSEEN

    def has_all(self, texts: Sequence[str]) -> bool:
        """Whether each text is a level, letter for letter."""
        return all(map(self._exact.__contains__, texts))

    def find(self, texts: Sequence[str]) -> Array:
        """The position of each text's level, or `UNSEEN`."""
        exact = self._exact
        return np.array([exact[text] if text in exact else self._closest(text) for text in texts], np.int32)

"""What the text in one cell means."""

import math
import re
import unicodedata
from collections.abc import Mapping
from decimal import Decimal

MISSING = frozenset(["", "?", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NAN", "null", "NULL", "<NA>"])
# A plain number, or one dressed as 1,234.5 or $12 or 5%: a column of either is meant to be numeric.
NUMBER_LIKE = re.compile(
    r"[-+\u2212(]?[$€£]? ?[-+]?(?:\d+(?:[,'\s.]\d{3})*(?:[.,]\d*)?|[.,]\d+)(?:[eE][-+]?\d+)? ?[%€)]?"
    r"|[-+]?inf(?:inity)?|#[A-Z/0]+[!?]",
    re.IGNORECASE,
)
_NUMBER = re.compile(r"[-+]?(?:[0-9]{1,400}(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][-+]?[0-9]{1,3})?")

Value = int | float | bool | str


def tidied(text: str) -> str:
    """One spelling for what looks the same: no space around it, accents composed, and "" for missing."""
    text = unicodedata.normalize("NFC", text.strip())
    return "" if text in MISSING else text


def value_of(text: str) -> Value:
    """The value that a spelling stands for, so that `5`, `5.0` and `+5` are one class."""
    if _NUMBER.fullmatch(text) and math.isfinite(number := float(text)):
        return int(Decimal(text)) if number.is_integer() else number  # Decimal keeps long codes apart
    return {"true": True, "false": False}.get(text.lower(), text)


def sort_key(text: str) -> tuple[bool, Value]:
    value = value_of(text)
    return isinstance(value, str), value


def by_value(counts: Mapping[str, int]) -> dict[str, int]:
    """The counts merged by value, in the values' order, each under its shortest spelling."""
    spelling: dict[Value, str] = {}
    merged: dict[str, int] = {}
    for text in sorted(counts, key=lambda text: (sort_key(text), len(text), text)):
        name = spelling.setdefault(value_of(text), text)
        merged[name] = merged.get(name, 0) + counts[text]
    return merged


def mostly_distinct(distinct: int, count: int) -> bool:
    return distinct > max(10, count / 2) or distinct == count >= 5

"""What the text in one cell means."""

import math
import re
from collections.abc import Sequence
from decimal import Decimal

# These stand for a gap in any column. The second set does so only among numbers and times: beside words, its
# members are words too, as NA is for Namibia.
MISSING = frozenset(["", "?", "N/A", "n/a", "#N/A", "NaN", "nan", "NAN", "null", "NULL", "<NA>"])
MISSING_AMONG_NUMBERS = MISSING | {"NA", "na", "None", "none", "NaT", "-", "--", "\u2013", "\u2014", ".", "\\N"}
_NUMBER = re.compile(r"[-+]?(?:[0-9]{1,400}(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][-+]?[0-9]{1,3})?")
BOOLEANS = {"true": True, "false": False}

Value = int | float | bool | str


def markers(declared: Sequence[str] | None, among_numbers: bool) -> frozenset[str]:
    """The cells that stand for a gap. Those that the user declares replace the usual ones."""
    if declared is not None:
        return frozenset(["", *declared])
    return MISSING_AMONG_NUMBERS if among_numbers else MISSING


def value_of(text: str) -> Value:
    """The value that a spelling stands for, so that `5`, `5.0` and `+5` are one class."""
    if _NUMBER.fullmatch(text) and math.isfinite(number := float(text)):
        return int(Decimal(text)) if number.is_integer() else number  # Decimal keeps long codes apart
    return BOOLEANS.get(text.lower(), text)


def sort_key(text: str) -> tuple[bool, Value, str]:
    value = value_of(text)
    return isinstance(value, str), value, text


def is_nearly_unique(distinct: int, count: int) -> bool:
    """Whether values repeat too seldom to be classes or categories."""
    return distinct > max(10, count / 2) or distinct == count >= 5


def is_spoiled(values: int, words: int) -> bool:
    """Whether a column of so many distinct numbers and words holds numbers, but for a word such as "unknown"."""
    return 0 < words <= 2 and values > words + 1

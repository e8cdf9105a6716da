"""The errors that fastperc raises on purpose. Each says what was found, where, and what to do."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib.util import find_spec

_UNPRINTABLE = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


class FastpercError(Exception):
    """The base of them all."""


class DataError(FastpercError, ValueError):
    """The rows or labels cannot be used as they are."""


class SettingsError(FastpercError, ValueError):
    """A setting is out of range, or does not go with another."""


class ModelError(FastpercError, ValueError):
    """A model file is damaged, foreign or too new, or the model cannot do what was asked."""


class MissingExtraError(FastpercError, ImportError):
    """A feature needs a library that is not installed."""


class FastpercWarning(UserWarning):
    """A guess or a gap in the data that could change a result."""


@contextmanager
def prefix_errors(name: str) -> Iterator[None]:
    """Put the name of the input in front of any complaint about it."""
    try:
        yield
    except DataError as error:
        raise DataError(f"{name}: {error}") from None


def require(module: str, extra: str, feature: str) -> None:
    if find_spec(module) is None:
        raise MissingExtraError(
            f"{feature} needs the '{extra}' extra. In fastperc's folder, run: pip install \".[{extra}]\""
        )


def plain(text: str) -> str:
    """The text with control codes, and marks that reorder a line, spelled out."""
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], text)


def quoted(text: object, most: int = 40) -> str:
    """A user's value as it should stand in a message: short, in quotes, control codes escaped."""
    text = str(text)
    return repr(text if len(text) <= most else text[:most] + "...")


def listed(values: Sequence[str], most: int = 5) -> str:
    more = f" and {len(values) - most:,} more" if len(values) > most else ""
    return ", ".join(map(quoted, values[:most])) + more


def counted(count: int, noun: str) -> str:
    if count == 1:
        return f"1 {noun}"
    return f"{count:,} {noun}{'es' if noun.endswith('s') else 's'}"


def abridged(names: Sequence[str], most: int = 12) -> str:
    return ", ".join([*names[:most], "..."] if len(names) > most else names)

"""Data in parts, which may be here or on other machines. Code that only asks each part questions serves both."""

from collections.abc import Callable, Sequence
from typing import Protocol, TypeVar

P = TypeVar("P", covariant=True)
T = TypeVar("T")


class Parts(Protocol[P]):
    def each(self, function: Callable[[P], T]) -> list[T]:
        """The function's result for each part, in order."""

    def first(self, function: Callable[[P], T]) -> T:
        """Its result for the first part alone."""

    def together(self, function: Callable[[Sequence[P]], T]) -> T:
        """Its result for all parts at once. On a cluster they go to one worker, so they should be small."""

    def map(self, function: Callable[[P], T]) -> "Parts[T]":
        """Like `each`, but the results stay where their parts are."""


class Local(Parts[P]):
    """Parts in this process."""

    def __init__(self, parts: Sequence[P]) -> None:
        self.parts = parts

    def each(self, function: Callable[[P], T]) -> list[T]:
        return [function(part) for part in self.parts]

    def first(self, function: Callable[[P], T]) -> T:
        return function(self.parts[0])

    def together(self, function: Callable[[Sequence[P]], T]) -> T:
        return function(self.parts)

    def map(self, function: Callable[[P], T]) -> Parts[T]:
        return Local(self.each(function))


def only(parts: Parts[T]) -> T | None:
    """The part, if there is just one and it is in this process."""
    return parts.parts[0] if isinstance(parts, Local) and len(parts.parts) == 1 else None


def local_part(parts: Parts[T]) -> T:
    """The one part, for work that a cluster refuses before it reads a row."""
    part = only(parts)
    assert part is not None
    return part

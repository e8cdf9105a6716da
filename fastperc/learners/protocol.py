"""What a family of models provides. A family is entered in `families.py`."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from threading import Event
from typing import NamedTuple, Protocol

from fastperc.base.arrays import Array, FeatureRows
from fastperc.base.graph import Choices, Graph, Tensor, Values
from fastperc.base.parts import Parts
from fastperc.features.dataset import Dataset
from fastperc.features.scaling import Scaling
from fastperc.settings import Settings


class Tally(NamedTuple):
    """What happened in one epoch."""

    rows: int
    mistakes: int
    updates: int
    loss: float  # summed over the rows
    seconds: float
    support: int | None = None
    ending: str | None = None  # why there is no point in another epoch


class Scorer(Protocol):
    @property
    def outputs(self) -> int:
        """Scores per row."""

    def cost(self, rows: FeatureRows) -> int:
        """Roughly how many multiplications it takes to score one of these rows."""

    def scores(self, rows: FeatureRows, picks: Array) -> Array: ...


class Learner(Protocol):
    def epochs(self, numbers: Iterable[int], stop: Event) -> Iterator[Tally]:
        """Learn, and pause after each epoch. Once `stop` is set, it may end at any point."""

    def snapshot(self, last: bool = False) -> "State":
        """What is learned so far. If it is the `last`, it need not be a copy."""


class State(Scorer, Protocol):
    """What has been learned after some epoch: a frozen dataclass of plain fields and arrays, so it can be saved."""

    @classmethod
    def blank(cls, data: Parts[Dataset], scaling: Scaling, settings: Settings, classes: int, width: int) -> "State": ...

    @property
    def scaling(self) -> Scaling: ...

    @property
    def clock(self) -> int:
        """How many rows it has learned from."""

    def learner(self, data: Parts[Dataset], settings: Settings, class_weights: Array) -> Learner:
        """One that goes on from here."""

    def with_classes(self, places: Array, count: int) -> "State":
        """The same state among `count` classes, of which its own stand at `places`."""

    def with_features(self, places: Array, scaling: Scaling, width: int) -> "State":
        """The same state among `width` features, of which its own stand at `places`."""

    def with_scaling(self, scaling: Scaling, settings: Settings) -> "State":
        """The state that does to the newly scaled rows what this one did to the rows as it scaled them."""

    def describe(self, settings: Settings) -> str:
        """The method, in a few words."""

    def summary(self) -> Mapping[str, Array]:
        """Figures by class that say what it has learned, beyond any weights."""

    def export(self, graph: Graph, features: Sequence[Values | Choices]) -> Tensor:
        """Add its scores of these features to an ONNX graph."""

    def check(self, settings: Settings, classes: int, width: int) -> None:
        """Raise `ValueError` unless all that a kernel relies on holds. It may have come from a damaged file."""

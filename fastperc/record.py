"""What a trained model consists of."""

from dataclasses import dataclass, field

from fastperc.calibration import Calibration
from fastperc.data.schema import Schema
from fastperc.epochs import State
from fastperc.settings import Settings


@dataclass
class Epoch:
    epoch: int  # from 1
    rows: int
    mistakes: int
    updates: int  # mistakes, and right answers within the margin
    loss: float  # the mean shortfall from the margin
    seconds: float
    samples_per_second: float
    support: int | None = None
    test_errors: int | None = None
    test_accuracy: float | None = None
    validation_accuracy: float | None = None
    train_accuracy: float | None = None


@dataclass(frozen=True, repr=False, eq=False)
class Record:
    schema: Schema
    settings: Settings
    state: State  # what predicts
    epoch: int  # after which it was taken
    history: list[Epoch] = field(default_factory=list)
    latest: State | None = None  # where training would go on from, if the best epoch was not the last
    calibration: Calibration | None = None

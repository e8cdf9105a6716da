"""What a trained model consists of."""

from dataclasses import dataclass, field

import numpy as np

from fastperc.base.arrays import Array
from fastperc.base.stored import need, need_array
from fastperc.features.pipeline import Features
from fastperc.features.profile import Profile
from fastperc.learners.protocol import State
from fastperc.model.calibration import Calibration
from fastperc.settings import Settings
from fastperc.tables.schema import Schema


@dataclass
class Epoch:
    """One epoch's statistics. An accuracy is `None` if it was not measured."""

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
    metric: float | None = None  # that of `--metric`, if it is not accuracy, on the rows that judge an epoch


@dataclass(frozen=True)
class Learned:
    """The rows that a model has learned from, so that a later holdout can leave them out."""

    keys: Array  # a hash of each, in rising order
    drawn: str  # a hash of those of the first run, in their order


@dataclass(frozen=True)
class Entrant:
    """A candidate of the trial, and its figures on the held-out rows after the epochs that suited it best."""

    name: str
    epochs: int
    accuracy: float
    log_loss: float
    metric: float | None = None  # that of `--metric`, if the trial went by it

    @property
    def title(self) -> str:
        titles = {"sharp": "sharp crosses", "smooth": "smooth crosses", "linear": "no crosses"}
        return titles.get(self.name, self.name)


@dataclass(frozen=True)
class Estimate:
    accuracy: float
    epoch: int  # it holds for the model after this one


@dataclass(frozen=True)
class Trial:
    """What the trial chose, and the figures that it chose by."""

    chosen: str  # an entrant's name
    epochs: int  # for the training rows, where the user gives none
    entrants: list[Entrant]
    held_out: int  # rows
    digest: str  # of the training labels; empty once the model has learned from other rows
    estimate: Estimate | None


@dataclass(frozen=True, repr=False, eq=False)
class Record:
    schema: Schema
    features: Features
    settings: Settings
    state: State  # what predicts
    epoch: int  # after which it was taken
    history: list[Epoch] = field(default_factory=list)
    latest: State | None = None  # where training would go on from, if the best epoch was not the last
    calibration: Calibration | None = None
    weight_unit: float = 1.0  # what row and class weights are divided by
    learned: Learned | None = None  # kept only under a holdout
    trial: Trial | None = None
    profile: Profile | None = None

    @property
    def estimated_accuracy(self) -> float | None:
        """What the trial expects on new rows, if it measured a model of these epochs and rows."""
        estimate = self.trial.estimate if self.trial and not self.settings.calibrate else None
        return estimate.accuracy if estimate and estimate.epoch == self.epoch else None

    def check(self) -> None:
        self.schema.check()
        self.features.check(self.schema)
        classes, width = len(self.schema.labels.names), self.features.width
        for state in filter(None, (self.state, self.latest)):
            state.scaling.check(width)
            state.check(self.settings, classes, width)
            if self.features.coded:  # their kernels are linear, and read a gain for each slot
                need(state.scaling.kind == "given" and not self.settings.kernel, "the state")
        if self.trial is not None:
            need(self.trial.epochs > 0 and self.trial.chosen in [one.name for one in self.trial.entrants], "the trial")
        if self.calibration is not None:
            self.calibration.check(classes)
        if self.profile is not None:
            self.profile.check(self.schema)
        if self.learned is not None:
            need_array(self.learned.keys, "the rows learned", None, dtypes=[np.uint32])
        need(self.history and 0 < self.epoch <= self.history[-1].epoch and self.weight_unit > 0, "the history")

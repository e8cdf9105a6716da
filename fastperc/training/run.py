"""One training run: epochs, their statistics, when to stop, and which epoch to keep. It prints nothing."""

import math
from collections.abc import Generator, Iterator, Sequence
from dataclasses import replace
from functools import partial
from threading import Event
from typing import NamedTuple

import numpy as np

from fastperc.base.arrays import Array
from fastperc.base.parts import Local, Parts
from fastperc.errors import ModelError
from fastperc.features.dataset import Dataset
from fastperc.learners.protocol import Scorer, State, Tally
from fastperc.model.calibration import Calibration, calibrated, fit_calibration
from fastperc.model.metrics import defined_metric, report
from fastperc.model.model import Model
from fastperc.model.record import Epoch
from fastperc.model.scoring import errors_and_accuracy, scored_data
from fastperc.settings import METRICS, Settings
from fastperc.tables.inputs import Summary
from fastperc.training.setup import Setup

_CALIBRATION_SCORES = 1 << 21  # far more than its few parameters need
_PATIENCE = 5  # when only `tol` is given


class Figures(NamedTuple):
    test_errors: int | None = None
    test_accuracy: float | None = None
    validation_accuracy: float | None = None
    train_accuracy: float | None = None
    metric: float | None = None


class _Kept(NamedTuple):
    state: State
    epoch: int
    merit: float  # by which it was chosen
    figures: Figures | None = None  # if this run has measured it


class Run:
    """Training, one epoch at a time. `Trainer.start` gives one.

    Iterating over it trains, and yields each epoch's statistics. `model()` is valid after any of them, and
    `finish()` trains to the end.

    Attributes:
        history: The statistics of the epochs so far, those of a resumed model included.
        ending: Why it stopped early, if it did.
    """

    def __init__(
        self,
        setup: Setup,
        test: Dataset | None = None,
        validation: Dataset | None = None,
        train_accuracy: bool = False,
        stop: Event | None = None,  # lets another thread abandon the run
        sources: Sequence[Summary] = (),
    ) -> None:
        start = setup.start
        self.setup, self.settings, self.sources = setup, start.settings, sources
        self.test = test
        self.validation = validation or setup.held_out
        self.history = list(start.history)
        self.ending: str | None = None
        self.state = start.latest or start.state
        self.learner = self.state.learner(setup.training, self.settings, setup.class_weights)
        self._stop = stop or Event()
        self._on_train = train_accuracy or (self.settings.keep_best and self.validation is None)
        self._patience = _Patience(self.settings)
        self._kept: _Kept | None = None
        self._epochs: Generator[Epoch] | None = None
        if self.history:
            self._resume()

    def _resume(self) -> None:
        start = self.setup.start
        merit = self._merit(self._figures(self._scorer(start.state))) if self.settings.keep_best else -math.inf
        self._kept = _Kept(start.state, start.epoch, merit)
        if self.validation is None or not self.setup.same_validation:
            return
        if self.history[-1].validation_accuracy == self._accuracy(self._scorer(self.state), Local([self.validation])):
            for epoch in self.history:  # these are the same rows, so the count of stale epochs carries on
                self._patience.verdict(epoch)

    def __iter__(self) -> Iterator[Epoch]:
        return self

    def __next__(self) -> Epoch:
        self._epochs = self._epochs or self._run(watched=True)
        return next(self._epochs)

    def finish(self) -> Model:
        """Train for the epochs that are left, and return the model."""
        watched = self.test or self.validation or self._on_train or self.settings.tol is not None
        self._epochs = self._epochs or self._run(bool(watched))
        for _ in self._epochs:
            pass
        return self.model()

    def _run(self, watched: bool) -> Generator[Epoch]:
        """Unless the epochs are `watched`, none but the last is copied out."""
        first = self.history[-1].epoch + 1 if self.history else 1
        numbers = range(first, first + self.settings.epochs)
        for number, tally in zip(numbers, self.learner.epochs(numbers, self._stop), strict=False):
            is_last = bool(tally.ending) or number == numbers[-1]
            state = self.learner.snapshot(is_last) if watched or is_last else None
            epoch = self._record(number, tally, state)
            self.ending = tally.ending or self._patience.verdict(epoch)
            yield epoch
            if self.ending:
                return

    def _scorer(self, state: State) -> Scorer:
        return calibrated(state, self._calibration(state))

    def _calibration(self, state: State) -> Calibration | None:
        if self.settings.calibrate and self.validation:
            return self._calibrate(state, Local([self.validation]))
        return self.setup.start.calibration

    def _accuracy(self, scorer: Scorer, data: Parts[Dataset]) -> float:
        return errors_and_accuracy(scorer, data, self.settings.classic)[1]

    def _figures(self, scorer: Scorer) -> Figures:
        figures = Figures()
        if self.test:
            figures = Figures(*errors_and_accuracy(scorer, Local([self.test]), self.settings.classic))
        if self.validation:
            figures = figures._replace(validation_accuracy=self._accuracy(scorer, Local([self.validation])))
        if self._on_train:
            figures = figures._replace(train_accuracy=self._accuracy(scorer, self.setup.training))
        if self.settings.metric != "accuracy" and (self.validation or self.settings.keep_best):
            figures = figures._replace(metric=self._metric(scorer))
        return figures

    def _metric(self, scorer: Scorer) -> float:
        """Log loss needs probabilities, so for it each epoch's scores are calibrated on the rows that judge them."""
        name, names = self.settings.metric, self.setup.start.schema.labels.names
        judged = Local([self.validation]) if self.validation else self.setup.training
        calibration = self._calibrate(scorer, judged) if name == "logloss" else None
        return defined_metric(report(calibrated(scorer, calibration), judged, names, calibration, name == "auc"), name)

    def _merit(self, figures: Figures) -> float:
        """More is better."""
        if figures.metric is not None:
            return METRICS[self.settings.metric].sign * figures.metric
        return (figures.validation_accuracy if self.validation else figures.train_accuracy) or 0.0

    def _record(self, number: int, tally: Tally, state: State | None) -> Epoch:
        figures = Figures() if state is None else self._figures(self._scorer(state))
        rows, seconds = tally.rows, tally.seconds
        loss, speed = tally.loss / max(rows, 1), rows / max(seconds, 1e-9)
        epoch = Epoch(number, rows, tally.mistakes, tally.updates, loss, seconds, speed, tally.support, *figures)
        kept = self._kept
        if state is not None:
            merit = self._merit(figures)
            if kept is None or not self.settings.keep_best or merit > kept.merit:
                kept = _Kept(state, number, merit, figures)
        # Ctrl-C is seen at calls, so with the only call last it cannot part a state from its history.
        self.state = state or self.state
        self._kept = kept
        self.history.append(epoch)
        return epoch

    def model(self) -> Model:
        """The model so far: that of the last epoch or, with `keep_best`, of the best."""
        if self._kept is None:
            raise ModelError("No epoch has finished yet.")
        state, number = self._kept[:2]
        record = replace(
            self.setup.start,
            state=state,
            epoch=number,
            history=list(self.history),
            latest=self.state if number != self.history[-1].epoch else None,
            calibration=self._calibration(state),
        )
        return Model(**vars(record))

    def final_figures(self, model: Model) -> Figures:
        """The accuracies of this run's model, on this run's rows."""
        assert self._kept is not None
        if self._kept.figures is None:
            return self._figures(model.scorer)
        return self._kept.figures

    def _calibrate(self, scorer: Scorer, data: Parts[Dataset]) -> Calibration:
        weights = self.setup.class_weights * self.setup.start.weight_unit
        return data.first(partial(_fit_calibration, scorer, weights))


def _fit_calibration(scorer: Scorer, class_weights: Array, data: Dataset) -> Calibration:
    stride = 1 + data.count * scorer.outputs // _CALIBRATION_SCORES
    rows = data.where(np.arange(data.count) % stride == 0)
    scores, labels = map(np.concatenate, zip(*scored_data(scorer, rows, lambda *pair: pair), strict=True))
    return fit_calibration(scores, labels, class_weights)


class _Patience:
    """Counts the epochs since the validation metric, or else the training loss, improved by more than `tol`."""

    def __init__(self, settings: Settings) -> None:
        self.limit = settings.patience or (None if settings.tol is None else _PATIENCE)
        self.tol = settings.tol or 0.0
        self.metric = METRICS[settings.metric]
        self.best = -math.inf
        self.count = 0

    def verdict(self, epoch: Epoch) -> str | None:
        if self.limit is None:
            return None
        if epoch.validation_accuracy is None:
            value, watched = -epoch.loss, "the training loss"
        else:
            value = epoch.validation_accuracy if epoch.metric is None else self.metric.sign * epoch.metric
            watched = f"validation {self.metric.title}"
        self.count = 0 if value > self.best + self.tol else self.count + 1
        self.best = max(self.best, value)
        return f"{watched} has not improved for {self.count} epochs" if self.count >= self.limit else None

"""One candidate of the trial: learning from the folds of the sample, and measuring on the rows held out of them."""

from collections.abc import Sequence
from dataclasses import replace
from threading import Event
from typing import NamedTuple

import numpy as np

from fastperc.base.arrays import Array, frozen
from fastperc.base.parts import Local
from fastperc.features.dataset import Dataset
from fastperc.features.scaling import fit_scaling
from fastperc.kernels.softmax import log_loss
from fastperc.learners.epochs import visits, weight_unit
from fastperc.learners.linear.learner import LinearLearner
from fastperc.learners.linear.state import LinearState
from fastperc.model.calibration import Calibration, log_weights_of
from fastperc.model.metrics import Report
from fastperc.settings import METRICS, Settings

_SLOPE_PRIOR = 3.0  # rows' worth of belief in the first guess, which keeps the slope finite on separable rows
_OFFSET_PRIOR = 20.0
_USUAL_LEAD = 3.0  # log odds: the first guess at what a typical row's scores span, unless they are log odds


class Outcome(NamedTuple):
    """How a candidate did after some epochs."""

    epochs: int
    loss: float  # the mean log loss at the best slope
    slope: float
    scores: Array  # [held-out row, class]
    metric: float | None  # that of `--metric`, if the trial goes by it

    @property
    def rank(self) -> tuple[float, float]:
        """Less is better."""
        return -(self.metric or 0.0), self.loss


class Judge:
    """The held-out rows of all folds, one fold after another."""

    def __init__(
        self, labels: Array, row_weights: Array | None, class_weights: Array, folds: Sequence[Array], metric: str
    ) -> None:
        """`folds` are masks of the rows that each holds out."""
        self.class_weights, self.folds, self.metric = class_weights, folds, metric
        self.picks = [frozen(np.flatnonzero(held)) for held in folds]
        rows = np.concatenate(self.picks)
        self.labels = labels[rows].astype(np.int32)
        weights = class_weights[self.labels] * (1.0 if row_weights is None else row_weights[rows])
        self.weights = weights / weights.mean() if weights.any() else np.ones(len(rows))

    def _loss(self, scores: Array, slope: float, offsets: Array) -> tuple[tuple[float, float, float], Array]:
        by_class = np.zeros((3, len(offsets)))
        return log_loss(scores, self.labels, self.weights, slope, offsets, by_class), by_class[:2]

    def outcome(self, epochs: int, scores: Array, are_log_odds: bool) -> Outcome:
        """By Newton's method on the slope."""
        if scores.shape[1] == 1:
            scores = np.hstack([np.zeros_like(scores), scores])
        guess = 1.0 if are_log_odds else _USUAL_LEAD / max(float(np.ptp(scores, axis=1).mean()), 1e-100)
        slope, prior = guess, _SLOPE_PRIOR / guess**2
        for _ in range(12):
            (loss, gradient, curvature), _ = self._loss(scores, slope, np.zeros(scores.shape[1]))
            wanted = slope - (gradient + prior * (slope - guess)) / (max(curvature, 0.0) + prior)
            if abs(wanted - slope) < 0.03 * slope:
                break
            slope = min(max(wanted, slope / 1.5), slope * 2)
        return Outcome(epochs, loss / len(scores), slope, scores, self._metric(slope * scores))

    def _metric(self, logits: Array) -> float | None:
        """`None` for accuracy too: on so few rows, the log loss tells better which model will have the most."""
        if self.metric in ("accuracy", "logloss"):
            return None
        logs = logits - np.logaddexp.reduce(logits, axis=1, keepdims=True)
        ranked = self.labels, logs[:, 1:] if logs.shape[1] == 2 else logs
        names = [str(k) for k in range(logs.shape[1])]
        report = Report(names, self.labels, logs.argmax(axis=1), np.ones(len(logs), np.int64), None, ranked)
        value: float | None = getattr(report, METRICS[self.metric].attribute)
        return value

    def hits(self, outcome: Outcome) -> Array:
        return outcome.scores.argmax(axis=1) == self.labels

    def accuracy(self, outcome: Outcome) -> float:
        """With the rows and classes weighted, as in the loss."""
        return float(np.average(self.hits(outcome), weights=self.weights))

    def calibration(self, outcome: Outcome) -> tuple[Calibration, float]:
        """With an offset for each class, drawn towards 0; and the plain accuracy of the labels that it gives."""
        offsets = np.zeros(outcome.scores.shape[1])
        for _ in range(3):
            _, (gradient, curvature) = self._loss(outcome.scores, outcome.slope, offsets)
            offsets -= (gradient + _OFFSET_PRIOR * offsets) / (curvature + _OFFSET_PRIOR) / 2  # all move at once
        # The scores were learned and judged under the class weights, which the probabilities must be rid of.
        log_weights = log_weights_of(self.class_weights)
        offsets -= np.where(self.class_weights > 0, log_weights, 0.0)
        labels = (outcome.slope * outcome.scores + offsets + log_weights).argmax(axis=1)
        return Calibration(outcome.slope, offsets.tolist(), log_weights), float(np.mean(labels == self.labels))


class Rehearsal:
    def __init__(self, name: str, settings: Settings, samples: Sequence[Dataset], judge: Judge) -> None:
        """`samples` has all rows of the sample, in the features of each fold."""
        self.name, self.settings, self.samples, self.judge = name, settings, samples, judge
        self.outcomes: list[Outcome] = []
        self._learners: list[LinearLearner] = []

    @property
    def best(self) -> Outcome:
        return min(self.outcomes, key=lambda outcome: outcome.rank)

    def _learner(self, sample: Dataset, held: Array) -> LinearLearner:
        settings, class_weights = replace(self.settings, threads=1), self.judge.class_weights
        whole = Local([sample])
        scaling = fit_scaling(whole, settings, sample.features.gains())
        if settings.counts_usual_steps(scaling.kind):
            class_weights = class_weights / weight_unit(Local([sample.examples]), class_weights)
        start = LinearState.blank(whole, scaling, settings, len(class_weights), sample.width)
        return LinearLearner(sample.where(~held), settings, start, frozen(class_weights))

    def after(self, epochs: int) -> Outcome:
        """Learn on, or anew if it has gone past so many epochs without a look."""
        if known := [outcome for outcome in self.outcomes if outcome.epochs == epochs]:
            return known[0]
        done = self.outcomes[-1].epochs if self.outcomes else 0
        if not 0 < done < epochs:
            self._learners = [self._learner(*fold) for fold in zip(self.samples, self.judge.folds, strict=True)]
            done = 0
        scores, never = [], Event()
        for learner, sample, held in zip(self._learners, self.samples, self.judge.picks, strict=True):
            for epoch in range(done + 1, epochs + 1):
                learner.learn(visits(learner.data, self.settings, epoch), never, 0.0)
            scores.append(learner.scores(next(sample.blocks()).rows, held))
        self.outcomes.append(self.judge.outcome(epochs, np.concatenate(scores), self.settings.rule == "logistic"))
        return self.outcomes[-1]

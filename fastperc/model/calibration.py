"""Probabilities from scores: a softmax with one fitted slope, and a fitted offset per class.

For two classes this is Platt scaling, with his smoothed targets, which keep the fit finite when the
held-out rows happen to be separable. The label is then the class whose probability times its class weight is
highest, and the scores are shifted to agree.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fastperc.base.arrays import Array, FeatureRows
from fastperc.base.stored import need
from fastperc.errors import abridged
from fastperc.learners.protocol import Scorer

_RIDGE = 1.0  # on the offsets: it fixes their free constant, and tames that of a class with few held-out rows
_LEAST_SLOPE = 1e-3  # per typical score, so that probabilities rise with scores even if those say nothing
_FURTHEST = 10  # typical scores; a row beyond that counts as if it were there


@dataclass(frozen=True)
class Calibration:
    slope: float
    offsets: list[float]
    log_weights: list[float]  # of the classes, in choosing the label

    @cached_property
    def shift(self) -> Array:
        """What to add to each score, so that the highest is the label's."""
        total = np.add(self.offsets, self.log_weights)
        total = total[1:] - total[0] if len(total) == 2 else total
        return total / (self.slope or 1.0)

    def probabilities(self, scores: Array) -> Array:
        """From shifted scores."""
        return np.exp(_log_softmax(self.slope * _per_class(scores) - np.array(self.log_weights)))

    def weighted_probabilities(self, scores: Array) -> Array:
        """As they would be if each class were as common as its weight makes it. The label is the likeliest."""
        return np.exp(_log_softmax(self.slope * _per_class(scores)))

    def describe(self, names: list[str]) -> str:
        """The rule by which the label follows from the probabilities."""
        weights = np.exp(np.subtract(self.log_weights, max(self.log_weights)))
        if (weights == 1).all():
            return "the likeliest class"
        if len(names) == 2:
            return f"{names[1]} if its probability is over {weights[0] / weights.sum():.3g}, and else {names[0]}"
        factors = abridged([f"{weight:.3g} for {name}" for name, weight in zip(names, weights, strict=True)])
        return f"the class whose probability is highest once multiplied by {factors}"

    def check(self, classes: int) -> None:
        need(len(self.offsets) == len(self.log_weights) == classes, "the calibration")


@dataclass(frozen=True)
class _Shifted:
    scorer: Scorer
    shift: Array

    @property
    def outputs(self) -> int:
        return self.scorer.outputs

    def cost(self, rows: FeatureRows) -> int:
        return self.scorer.cost(rows)

    def scores(self, rows: FeatureRows, picks: Array) -> Array:
        return self.scorer.scores(rows, picks) + self.shift


def calibrated(scorer: Scorer, calibration: Calibration | None) -> Scorer:
    return scorer if calibration is None or not calibration.shift.any() else _Shifted(scorer, calibration.shift)


def log_weights_of(class_weights: Array) -> list[float]:
    return np.log(np.maximum(class_weights, 1e-300)).tolist()


def _per_class(scores: Array) -> Array:
    return np.hstack([-scores, scores]) / 2 if scores.shape[1] == 1 else scores


def _log_softmax(logits: Array) -> Array:
    logits = logits - logits.max(axis=1, keepdims=True)
    return logits - np.log(np.exp(logits).sum(axis=1, keepdims=True))


def _tamed(scores: Array) -> tuple[Array, float]:
    """The scores about their mean, in units of a typical row's and with far-off rows brought in; and that unit."""
    scores = scores - scores.mean(axis=1, keepdims=True)
    sizes = np.sqrt((scores**2).mean(axis=1))
    typical = float(np.median(sizes)) or float(sizes.mean()) or 1.0
    return scores / np.maximum(typical, sizes / _FURTHEST)[:, None], typical


def fit_calibration(scores: Array, labels: Array, class_weights: Array) -> Calibration:
    """Minimise the log loss by Newton's method, with each offset's curvature taken on its own."""
    scores, typical = _tamed(_per_class(scores)[labels >= 0])
    labels = labels[labels >= 0]
    rows, classes = scores.shape
    doubt = 1 / (np.bincount(labels, minlength=classes)[labels] + 2) / (classes - 1)
    targets = np.repeat((doubt / (classes - 1))[:, None], classes, axis=1)
    targets[np.arange(rows), labels] = 1 - doubt

    def loss_at(slope: float, offsets: Array) -> tuple[float, Array]:
        logs = _log_softmax(slope * scores + offsets)
        return -(targets * logs).sum() + _RIDGE / 2 * (offsets**2).sum(), np.exp(logs)

    slope, offsets = _LEAST_SLOPE, np.zeros(classes)
    best, p = loss_at(slope, offsets)
    for _ in range(100):
        centred = scores - (p * scores).sum(axis=1, keepdims=True)
        by_slope = ((p - targets) * scores).sum()
        by_offset = (p - targets).sum(axis=0) + _RIDGE * offsets
        coupling = (p * centred).sum(axis=0)
        curvature = (p * (1 - p)).sum(axis=0) * classes / (classes - 1) + _RIDGE
        own = max((p * centred**2).sum() - (coupling**2 / curvature).sum(), 1e-9)
        slope_step = min((by_slope - (coupling * by_offset / curvature).sum()) / own, slope - _LEAST_SLOPE)
        offset_step = (by_offset - coupling * slope_step) / curvature
        for size in 0.5 ** np.arange(40):
            value, p = loss_at(slope - size * slope_step, offsets - size * offset_step)
            if value < best:
                break
        else:
            break
        slope -= size * slope_step
        offsets = offsets - size * offset_step
        if best - value <= 1e-10 * rows:
            break
        best = value
    return Calibration(float(slope) / typical, offsets.tolist(), log_weights_of(class_weights))

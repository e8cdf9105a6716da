"""Probabilities from scores: a softmax with one fitted slope, and a fitted offset per class.

For two classes this is Platt scaling, with his smoothed targets, which keep the fit finite when the
held-out rows happen to be separable.
"""

from dataclasses import dataclass

import numpy as np

from fastperc.arrays import Array

_RIDGE = 0.1  # on the offsets: it fixes their free constant, and tames that of a class with no held-out rows


@dataclass(frozen=True)
class Calibration:
    slope: float
    offsets: list[float]

    def probabilities(self, scores: Array) -> Array:
        return np.exp(_log_softmax(self.slope * _per_class(scores) + np.array(self.offsets)))


def _per_class(scores: Array) -> Array:
    return np.hstack([-scores, scores]) / 2 if scores.shape[1] == 1 else scores


def _log_softmax(logits: Array) -> Array:
    logits = logits - logits.max(axis=1, keepdims=True)
    return logits - np.log(np.exp(logits).sum(axis=1, keepdims=True))


def fit_calibration(scores: Array, labels: Array) -> Calibration:
    """Minimise the log loss by Newton's method, with each offset's curvature taken on its own."""
    scores, labels = _per_class(scores)[labels >= 0], labels[labels >= 0]
    scores = scores - scores.mean(axis=1, keepdims=True)
    spread = float(scores.std()) or 1.0
    scores, (rows, classes) = scores / spread, scores.shape
    doubt = 1 / (np.bincount(labels, minlength=classes)[labels] + 2) / (classes - 1)
    targets = np.repeat((doubt / (classes - 1))[:, None], classes, axis=1)
    targets[np.arange(rows), labels] = 1 - doubt

    def loss(theta: Array) -> tuple[float, Array]:
        logs = _log_softmax(theta[0] * scores + theta[1:])
        return -(targets * logs).sum() + _RIDGE / 2 * (theta[1:] ** 2).sum(), np.exp(logs)

    theta = np.zeros(classes + 1)
    best, p = loss(theta)
    for _ in range(100):
        centred = scores - (p * scores).sum(axis=1, keepdims=True)
        by_slope, by_offset = ((p - targets) * scores).sum(), (p - targets).sum(axis=0) + _RIDGE * theta[1:]
        coupling, curvature = ((p * centred).sum(axis=0), (p * (1 - p)).sum(axis=0) * classes / (classes - 1) + _RIDGE)
        own = max((p * centred**2).sum() - (coupling**2 / curvature).sum(), 1e-9)
        slope_step = (by_slope - (coupling * by_offset / curvature).sum()) / own
        step = np.append(slope_step, (by_offset - coupling * slope_step) / curvature)
        trials = ((size, *loss(theta - size * step)) for size in 0.5 ** np.arange(40))
        size, value, p = next((trial for trial in trials if trial[1] < best), (0.0, best, p))
        theta, gain, best = theta - size * step, best - value, value
        if gain <= 1e-10 * rows:
            break
    return Calibration(float(theta[0]) / spread, theta[1:].tolist())

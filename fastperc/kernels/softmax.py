"""The log loss of scores, with the derivatives that fit a slope and offsets to them."""

import math

from fastperc.base.arrays import Array
from fastperc.kernels.jit import kernel

_WORST_LOSS = 13.8  # of one row: odds of a million to one
_NEGLIGIBLE = -20.0  # log odds against the likeliest class


@kernel
def log_loss(
    scores: Array, labels: Array, weights: Array, slope: float, offsets: Array, by_class: Array
) -> tuple[float, float, float]:
    """The summed loss of `softmax(slope * scores + offsets)`, and its gradient and curvature in the slope.

    Those in the offsets are added to `by_class[0]` and `by_class[1]`, and `by_class[2]` is room to work in.
    """
    loss = gradient = curvature = 0.0
    for i in range(len(labels)):
        top = -math.inf
        for k in range(len(offsets)):
            top = max(top, slope * scores[i, k] + offsets[k])
        total = 0.0
        for k in range(len(offsets)):
            logit = slope * scores[i, k] + offsets[k] - top
            by_class[2, k] = 1.0 if logit == 0 else math.exp(logit) if logit > _NEGLIGIBLE else 0.0
            total += by_class[2, k]
        own, weight = labels[i], weights[i]
        mean = square = 0.0
        for k in range(len(offsets)):
            chance = by_class[2, k] / total
            gap = scores[i, k] - scores[i, own]
            mean += chance * gap
            square += chance * gap * gap
            by_class[0, k] += weight * chance
            by_class[1, k] += weight * chance * (1 - chance)
        by_class[0, own] -= weight
        loss += weight * min(math.log(total) + top - slope * scores[i, own] - offsets[own], _WORST_LOSS)
        gradient += weight * mean
        curvature += weight * (square - mean * mean)
    return loss, gradient, curvature

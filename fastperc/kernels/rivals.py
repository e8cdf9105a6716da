"""Finding the best of the wrong classes."""

import math

from fastperc.base.arrays import Array
from fastperc.kernels.jit import helper
from fastperc.kernels.simd import highest


@helper
def largest(values: Array) -> float:
    if len(values) >= 16:
        return highest(values)
    best = values[0]
    for k in range(1, len(values)):
        best = values[k] if values[k] > best else best
    return best


@helper
def rival_score(scores: Array, label: int) -> float:
    """The highest score of a class other than `label`."""
    own = scores[label]
    scores[label] = -math.inf
    best = largest(scores)
    scores[label] = own
    return best


@helper
def rival_with(scores: Array, label: int, score: float) -> int:
    """The first class other than `label` that has this score."""
    rival = len(scores) - 1
    for k in range(len(scores)):
        rival = min(rival, k if (scores[k] == score) & (k != label) else len(scores))
    return rival if rival != label else int(label == 0)  # the latter only after an overflow


@helper
def best_rival(scores: Array, label: int) -> int:
    return rival_with(scores, label, rival_score(scores, label))

"""A learning rule is a step size: how much of a row to add, given how far it fell short."""

import math
from typing import Any, NamedTuple

from fastperc.arrays import Array
from fastperc.kernels.jit import by_type, helper
from fastperc.kernels.rows import Gains, squared_norm
from fastperc.kernels.simd import highest, widest_vectors


class Perceptron(NamedTuple):
    margin: float


class PassiveAggressive(NamedTuple):
    """PA-I caps the step, and PA-II softens it."""

    margin: float
    cap: float
    softness: float


def _perceptron_step(rule: Perceptron, loss: float, moved: int, rows: Any, i: int, gains: Any) -> float:
    return 1.0


def _passive_aggressive_step(
    rule: PassiveAggressive, loss: float, moved: int, rows: Any, i: int, gains: Gains | None
) -> float:
    """The least step that reaches the margin, when it moves so many classes."""
    norm = moved * squared_norm(rows, i, gains) + rule.softness
    return min(rule.cap, loss / norm) if norm > 0 else 0.0


@by_type
def step_size(rule: Any, *args: Any) -> Any:
    return {Perceptron: _perceptron_step, PassiveAggressive: _passive_aggressive_step}[rule.instance_class]


@helper
def largest(values: Array) -> float:
    if len(values) >= 16:
        return highest(values)
    best = values[0]
    for k in range(1, len(values)):
        best = values[k] if values[k] > best else best
    return best


@helper
def best_rival(scores: Array, label: int) -> int:
    """The first of the highest-scoring classes other than `label`."""
    widest_vectors()
    own, scores[label] = scores[label], -math.inf
    best, rival = largest(scores), len(scores) - 1
    for k in range(len(scores)):
        rival = min(rival, k if scores[k] == best else len(scores))
    scores[label] = own
    return rival if rival != label else int(label == 0)  # the latter only after an overflow

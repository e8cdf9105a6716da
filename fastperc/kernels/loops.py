"""The epoch loop and the scoring loop, each written once over `rows.py`.

An argument that is `None` is compiled away, along with the code that would use it.
"""

from typing import Any, NamedTuple

import numpy as np

from fastperc.arrays import Array
from fastperc.kernels.jit import by_type, helper, kernel
from fastperc.kernels.penalty import Penalty, settle
from fastperc.kernels.rows import Gains, axpy, centre_dot, dots, fetch, is_full
from fastperc.kernels.rules import best_rival, step_size
from fastperc.kernels.screen import Screen, estimate, refresh, sharpen_all, sharpen_one
from fastperc.kernels.simd import prefetch


class Batch(NamedTuple):
    labels: Array  # class numbers, by row
    row_weights: Array  # by row, or empty
    class_weights: Array
    ahead: int  # how many rows ahead to prefetch


class State(NamedTuple):
    """The mean of the weights over the first T rows is `weights - sums / T`, so right rows cost nothing."""

    weights: Array
    sums: Array  # of each change times the clock at which it was made; empty without averaging
    bias: Array
    bias_sums: Array
    intercept: Array  # the bias, less the weights' product with the centre
    scores: Array  # scratch
    full: Array  # one flag: the weights must be widened before the next row
    bias_gain: float  # the square of the constant feature, in the weights' units
    boost: float  # L2 falls before a row's step but is charged after it; this makes up the difference


class Joint(NamedTuple):
    """One contest between all classes."""

    classes: int


class Separate(NamedTuple):
    """Each row of the weights tells one class from the rest. A binary task is one such row, for class 1."""

    first: int
    weigh_rest: bool  # whether the rest carry their class weights; in one-against-rest they do not


@kernel
def learn(
    rows: Any,
    order: Array,
    clock: int,
    batch: Batch,
    state: State,
    contest: Joint | Separate,
    rule: Any,
    gains: Gains | None,
    penalty: Penalty | None,
    screen: Screen | None,
) -> tuple[int, int, int, float]:
    """Learn from the rows in `order`, stopping short if int16 weights fill up.

    Returns the rows done, the mistakes, the updates and the sum of the losses.
    """
    mistakes, updates, losses = 0, 0, 0.0
    for k in range(len(state.scores)):
        _changed(rows, state, k, gains, screen)
    for n in range(len(order)):
        i, coming = order[n], order[min(n + batch.ahead, len(order) - 1)]
        if penalty is not None:
            settle(rows, i, gains, penalty, state.weights, state.sums, clock + n)
            for k in range(len(state.scores)):
                _changed(rows, state, k, gains, screen)
        prefetch(batch.labels, coming, 1)
        if screen is None:
            dots(rows, i, coming, state.weights, state.scores)
        else:
            estimate(screen, i, coming, state.scores)
        for k in range(len(state.scores)):
            state.scores[k] += state.intercept[k]
        wrong, moved, loss = _judge(contest, rows, i, clock + n, batch, state, rule, gains, screen)
        mistakes, updates, losses = mistakes + wrong, updates + moved, losses + loss
        if state.full[0]:
            return n + 1, mistakes, updates, losses
    return len(order), mistakes, updates, losses


def _judge_separate(
    contest: Separate,
    rows: Any,
    i: int,
    clock: int,
    batch: Batch,
    state: State,
    rule: Any,
    gains: Any,
    screen: Any,
) -> tuple[int, int, float]:
    """The binary perceptron: if `y * score <= margin`, add `y * x` to the weights."""
    mistakes, updates, losses, label = 0, 0, 0.0, batch.labels[i]
    for k in range(len(state.scores)):
        y = 1.0 if label == contest.first + k else -1.0
        if screen is not None:
            sharpen_one(screen, rows, i, state, k, y, rule.margin)
        lead = y * state.scores[k]
        if lead <= rule.margin:
            weight = row_weight(batch, i, y > 0 or contest.weigh_rest)
            step = weight * step_size(rule, rule.margin - lead, 1, rows, i, gains)
            _update(rows, i, clock, y * step, state, k, gains, screen)
            mistakes, updates, losses = mistakes + (lead <= 0), updates + 1, losses + rule.margin - lead
    return mistakes, updates, losses


def _judge_joint(
    contest: Joint,
    rows: Any,
    i: int,
    clock: int,
    batch: Batch,
    state: State,
    rule: Any,
    gains: Any,
    screen: Any,
) -> tuple[int, int, float]:
    """The multiclass perceptron: add the row to its class, and take it from the best wrong one."""
    label = np.intp(batch.labels[i])
    rival = best_rival(state.scores, label)
    if screen is not None:  # noqa: SIM102 - Numba prunes only a test that stands alone
        if sharpen_all(screen, rows, i, state, label, rival, rule.margin):
            rival = best_rival(state.scores, label)
    lead = state.scores[label] - state.scores[rival]
    if lead > rule.margin:
        return 0, 0, 0.0
    step = row_weight(batch, i, True) * step_size(rule, rule.margin - lead, 2, rows, i, gains)
    for k, y in ((label, 1.0), (rival, -1.0)):
        _update(rows, i, clock, y * step, state, k, gains, screen)
    return int(lead <= 0), 1, rule.margin - lead


@by_type
def _judge(contest: Any, *args: Any) -> Any:
    return {Joint: _judge_joint, Separate: _judge_separate}[contest.instance_class]


@helper
def row_weight(batch: Batch, i: int, by_class: bool) -> float:
    weight = batch.class_weights[batch.labels[i]] if by_class else 1.0
    return weight * batch.row_weights[i] if len(batch.row_weights) else weight


@helper
def _update(
    rows: Any, i: int, clock: int, step: float, state: State, k: int, gains: Any, screen: Any
) -> None:
    axpy(rows, i, gains, step * state.boost, state.weights, k)
    state.bias[k] += step * state.bias_gain
    if state.sums.size:
        axpy(rows, i, gains, step * state.boost * clock, state.sums, k)
        state.bias_sums[k] += step * state.bias_gain * clock
    _changed(rows, state, k, gains, screen)


@helper
def _changed(rows: Any, state: State, k: int, gains: Gains | None, screen: Screen | None) -> None:
    """Recompute what follows from the weights of class k."""
    state.intercept[k] = state.bias[k]
    if is_full(state.weights, k):
        state.full[0] = True
    if gains is not None:
        state.intercept[k] -= centre_dot(rows, gains, state.weights, k)
    if screen is not None:
        refresh(screen, state.weights, state.intercept[k], k)


@kernel
def score(rows: Any, picks: Array, weights: Array, intercept: Array, unit: float, out: Array) -> None:
    for n in range(len(picks)):
        dots(rows, picks[n], picks[min(n + 4, len(picks) - 1)], weights, out[n])
        for k in range(len(intercept)):
            out[n, k] = (out[n, k] + intercept[k]) * unit

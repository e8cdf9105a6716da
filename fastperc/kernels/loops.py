"""The epoch loop, written once over `rows.py`.

An argument that is `None` is compiled away, along with the code that would use it.
"""

from typing import Any, NamedTuple

from numba import intp

from fastperc.arrays import Array
from fastperc.kernels.jit import by_type, helper, kernel
from fastperc.kernels.penalty import Penalty, settle
from fastperc.kernels.rows import Gains, axpy, centre_dot, dots, is_full, look_ahead
from fastperc.kernels.rules import best_rival, step_size
from fastperc.kernels.screen import Screen, estimate, refresh, sharpen_all, sharpen_one
from fastperc.kernels.simd import assume, prefetch, widest_vectors

LEAST_SCALE = 1e-5  # below it, the factor of L2 is folded into the weights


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
    offset: Array  # the weights' product with the centre
    scores: Array  # scratch
    full: Array  # one flag: int16 weights must be widened before the next row
    # L2 shrinks all weights at once through a factor on them. This holds that factor, and the sum of
    # its values so far, which takes the clock's place in `sums`. Without L2 they are 1 and the clock.
    decay: Array
    keep: float  # what each row multiplies the factor by
    boost: float  # L2 falls before a row's step but is charged after it; this makes up the difference
    bias_gain: float  # the square of the constant feature, in the weights' units


class Visit(NamedTuple):
    """One row's turn."""

    i: int
    clock: int
    scale: float  # these two are `State.decay`
    scaled_clock: float


class Joint(NamedTuple):
    """One contest between all classes."""

    classes: int


class Separate(NamedTuple):
    """Each row of the weights tells one class from the rest, which carry no class weights."""

    first: int
    weigh_rest: bool = False


class Binary(NamedTuple):
    """One such row, for class 1. As a type of its own, it compiles to a loop that has no loops over classes."""

    first: int = 1
    weigh_rest: bool = True


@kernel
def learn(
    rows: Any,
    order: Array,
    clock: int,
    batch: Batch,
    state: State,
    contest: Joint | Separate | Binary,
    rule: Any,
    gains: Gains | None,
    penalty: Penalty | None,
    screen: Screen | None,
) -> tuple[int, int, int, float]:
    """Learn from the rows in `order`, stopping short if the weights must be widened or rescaled.

    Returns the rows done, the mistakes, the updates and the sum of the losses.
    """
    widest_vectors()
    if _is_binary(contest):
        assume(len(state.scores) == 1)
    done, mistakes, updates, losses, last = 0, 0, 0, 0.0, len(order) - 1
    scale, scaled_clock = state.decay[0], state.decay[1]
    for k in range(len(state.scores)):
        _changed(rows, state, k, gains, screen)
    while done <= last and scale >= LEAST_SCALE and not state.full[0]:
        i, coming = order[done], order[min(done + batch.ahead, last)]
        look_ahead(rows, order[min(done + 2 * batch.ahead, last)], order[min(done + 2, last)], state.weights)
        prefetch(batch.labels, coming, 1)
        if penalty is not None:
            settle(rows, i, gains, penalty, state.weights, state.sums, clock + done)
            for k in range(len(state.scores)):
                _changed(rows, state, k, gains, screen)
        if screen is None:
            dots(rows, i, coming, state.weights, state.scores)
        else:
            estimate(screen, i, coming, state.scores)
        for k in range(len(state.scores)):
            state.scores[k] = scale * (state.scores[k] - state.offset[k]) + state.bias[k]
        visit = Visit(i, clock + done, scale, scaled_clock)
        wrong, moved, loss = _judge(contest, rows, visit, batch, state, rule, gains, screen)
        done, mistakes, updates, losses = done + 1, mistakes + wrong, updates + moved, losses + loss
        scale *= state.keep
        scaled_clock += scale
    state.decay[0], state.decay[1] = scale, scaled_clock
    return done, mistakes, updates, losses


def _judge_separate(
    contest: Separate, rows: Any, visit: Visit, batch: Batch, state: State, rule: Any, gains: Any, screen: Any
) -> tuple[int, int, float]:
    """The binary perceptron: if `y * score <= margin`, add `y * x` to the weights."""
    mistakes, updates, losses, i = 0, 0, 0.0, visit.i
    for k in range(len(state.scores)):
        y = 1.0 if batch.labels[i] == contest.first + k else -1.0
        if screen is not None:
            sharpen_one(screen, rows, i, state, visit.scale, k, y, rule.margin)
        lead = y * state.scores[k]
        if lead <= rule.margin:
            weight = row_weight(batch, i, y > 0 or contest.weigh_rest)
            step = weight * step_size(rule, rule.margin - lead, 1, rows, i, gains)
            _update(rows, visit, y * step, state, k, gains, screen)
            mistakes, updates, losses = mistakes + (lead <= 0), updates + 1, losses + rule.margin - lead
    return mistakes, updates, losses


def _judge_joint(
    contest: Joint, rows: Any, visit: Visit, batch: Batch, state: State, rule: Any, gains: Any, screen: Any
) -> tuple[int, int, float]:
    """The multiclass perceptron: add the row to its class, and take it from the best wrong one."""
    i, label = visit.i, intp(batch.labels[visit.i])
    rival = best_rival(state.scores, label)
    if screen is not None:  # noqa: SIM102 - Numba prunes only a test that stands alone
        if sharpen_all(screen, rows, i, state, visit.scale, label, rival, rule.margin):
            rival = best_rival(state.scores, label)
    lead = state.scores[label] - state.scores[rival]
    if lead > rule.margin:
        return 0, 0, 0.0
    step = row_weight(batch, i, True) * step_size(rule, rule.margin - lead, 2, rows, i, gains)
    for k, y in ((label, 1.0), (rival, -1.0)):
        _update(rows, visit, y * step, state, k, gains, screen)
    return int(lead <= 0), 1, rule.margin - lead


@by_type
def _judge(contest: Any, *args: Any) -> Any:
    return _judge_joint if contest.instance_class is Joint else _judge_separate


@by_type
def _is_binary(contest: Any) -> Any:
    answer = contest.instance_class is Binary
    return lambda contest: answer


@helper
def row_weight(batch: Batch, i: int, by_class: bool) -> float:
    weight = batch.class_weights[batch.labels[i]] if by_class else 1.0
    return weight * batch.row_weights[i] if len(batch.row_weights) else weight


@helper
def _update(rows: Any, visit: Visit, step: float, state: State, k: int, gains: Any, screen: Any) -> None:
    scaled = step * state.boost / visit.scale
    axpy(rows, visit.i, gains, scaled, state.weights, k)
    state.bias[k] += step * state.bias_gain
    if state.sums.size:
        axpy(rows, visit.i, gains, scaled * visit.scaled_clock, state.sums, k)
        state.bias_sums[k] += step * state.bias_gain * visit.clock
    _changed(rows, state, k, gains, screen)


@helper
def _changed(rows: Any, state: State, k: int, gains: Gains | None, screen: Screen | None) -> None:
    """Recompute what follows from the weights of class k."""
    if is_full(state.weights, k):
        state.full[0] = True
    if gains is not None:
        state.offset[k] = centre_dot(rows, gains, state.weights, k)
    if screen is not None:
        refresh(screen, state.weights, abs(state.offset[k]) + abs(state.bias[k]) / LEAST_SCALE, k)

"""The epoch loop and the perceptron's update, written once over `rows.py` and `rules.py`.

An argument that is `None` is compiled away, along with the code that would use it.
"""

from typing import Any

from numba import intp

from fastperc.base.arrays import Array, FeatureRows
from fastperc.kernels.jit import by_type, class_of, helper, kernel
from fastperc.kernels.penalty import Penalty, settle
from fastperc.kernels.rivals import rival_score, rival_with
from fastperc.kernels.rows import axpy, centre_dot, dots, look_ahead, refine, refresh
from fastperc.kernels.rules import Rule, step_size
from fastperc.kernels.simd import assume, prefetch, widest_vectors
from fastperc.kernels.state import (
    LEAST_SCALE,
    Binary,
    BinaryOrJoint,
    Gains,
    Joint,
    OneVsRest,
    Strategy,
    Targets,
    Visit,
    Weights,
    row_weight,
    score_of,
)
from fastperc.kernels.storage.screened import Screened

Storage = FeatureRows | Screened
Outcome = tuple[int, int, float]  # mistakes, updates and loss


@helper
def update_binary(
    strategy: OneVsRest | BinaryOrJoint,
    rows: Storage,
    visit: Visit,
    targets: Targets,
    model: Weights,
    rule: Rule,
    gains: Gains | None,
) -> Outcome:
    """The binary perceptron, for each row of the weights: if `y * score <= margin`, add `y * x`."""
    mistakes, updates, loss = 0, 0, 0.0
    for k in range(len(model.scores)):
        y = 1.0 if visit.label == strategy.first + k else -1.0
        lead = y * model.scores[k]
        if lead <= rule.margin:
            weight = row_weight(targets, visit.i, y > 0 or strategy.weigh_rest)
            step = weight * step_size(rule, rule.margin - lead, 1, rows, visit.i, gains)
            _add_row(rows, visit, y * step, model, k, gains)
            mistakes += lead <= 0
            updates += 1
            loss += rule.margin - lead
    return mistakes, updates, loss


@helper
def update_joint(
    strategy: Strategy, rows: Storage, visit: Visit, targets: Targets, model: Weights, rule: Rule, gains: Gains | None
) -> Outcome:
    """The multiclass perceptron: add the row to its class, and take it from the best wrong one."""
    best_wrong = rival_score(model.scores, visit.label)
    lead = model.scores[visit.label] - best_wrong
    if lead > rule.margin:
        return 0, 0, 0.0
    rival = rival_with(model.scores, visit.label, best_wrong)
    step = row_weight(targets, visit.i, True) * step_size(rule, rule.margin - lead, 2, rows, visit.i, gains)
    for k, y in ((visit.label, 1.0), (rival, -1.0)):
        _add_row(rows, visit, y * step, model, k, gains)
    return int(lead <= 0), 1, rule.margin - lead


@kernel
def learn(
    rows: Storage,
    order: Array,
    ahead: int,
    clock: int,
    targets: Targets,
    model: Weights,
    strategy: Strategy,
    rule: Rule,
    gains: Gains | None,
    penalty: Penalty | None,
) -> tuple[int, int, int, float]:
    """Learn from the rows in `order`, prefetching so many `ahead`.

    It stops short if the weights must be widened or rescaled. Returns the rows done, and their outcome.
    """
    widest_vectors()
    if _is_binary(strategy):
        assume(len(model.scores) == 1)
    done, mistakes, updates, losses = 0, 0, 0, 0.0
    last = len(order) - 1
    scale, scaled_clock = model.decay[0], model.decay[1]
    for k in range(len(model.scores)):
        _weights_changed(rows, model, k, gains)
    while done <= last and scale >= LEAST_SCALE and model.room[0] > 0:
        i = order[done]
        coming = order[min(done + ahead, last)]
        look_ahead(rows, order[min(done + 2 * ahead, last)], order[min(done + 2, last)], model.weights)
        prefetch(targets.labels, coming, 1)
        visit = Visit(i, intp(targets.labels[i]), clock + done, scale, scaled_clock)
        if penalty is not None:
            settle(rows, i, gains, penalty, model.weights, model.sums, visit.clock)
            for k in range(len(model.scores)):
                _weights_changed(rows, model, k, gains)

        dots(rows, i, coming, model.weights, model.scores)
        for k in range(len(model.scores)):
            model.scores[k] = score_of(model, visit, k, model.scores[k])
        refine(rows, visit, model, strategy, rule.margin)
        wrong, moved, loss = _update(strategy, rows, visit, targets, model, rule, gains)

        done += 1
        mistakes += wrong
        updates += moved
        losses += loss
        scale *= model.keep
        scaled_clock += scale
    model.decay[0], model.decay[1] = scale, scaled_clock
    return done, mistakes, updates, losses


def _update_either(
    strategy: BinaryOrJoint,
    rows: Storage,
    visit: Visit,
    targets: Targets,
    model: Weights,
    rule: Rule,
    gains: Gains | None,
) -> Outcome:
    if len(model.scores) == 1:
        return update_binary(strategy, rows, visit, targets, model, rule, gains)
    return update_joint(strategy, rows, visit, targets, model, rule, gains)


@by_type
def _update(strategy: Any, *args: Any) -> Any:
    return {Joint: update_joint, BinaryOrJoint: _update_either}.get(class_of(strategy), update_binary)


@by_type
def _is_binary(strategy: Any) -> Any:
    answer = class_of(strategy) is Binary
    return lambda strategy: answer


@helper
def _add_row(rows: Storage, visit: Visit, step: float, model: Weights, k: int, gains: Gains | None) -> None:
    """Add `step` times the row to class k, and keep the sums for averaging."""
    scaled = step * model.boost / visit.scale
    axpy(rows, visit.i, gains, scaled, model.weights, k)
    model.bias[k] += step * model.bias_gain
    if model.sums.size:
        axpy(rows, visit.i, gains, scaled * visit.scaled_clock, model.sums, k)
        model.bias_sums[k] += step * model.bias_gain * visit.clock
    _weights_changed(rows, model, k, gains)


@helper
def _weights_changed(rows: Storage, model: Weights, k: int, gains: Gains | None) -> None:
    if gains is not None:
        model.offset[k] = centre_dot(rows, gains, model.weights, k)
    refresh(rows, model, k)

"""Scoring any number of rows, in bounded memory and on all threads."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import TypeVar

import numpy as np

from fastperc.base.arrays import STORAGE, Array, FeatureRows, Rows, as_rows, frozen, narrowed, take, values_of
from fastperc.base.parts import Parts
from fastperc.base.threads import lazy_map, parallel_map, spans, threads_for
from fastperc.errors import DataError
from fastperc.features.dataset import Dataset
from fastperc.learners.protocol import Scorer

T = TypeVar("T")
_STRIDE = 1 << 26  # multiplications per kernel call
_MOST_SCORES = 1 << 17  # per call, so that they are still in the CPU's cache when they are used
_CONVERTED_VALUES = 1 << 17  # likewise


def _stretches(count: int, cost: int, most: int, threads: int | None) -> tuple[list[slice], int]:
    """Even stretches of rows that each cost so much, and the threads that they repay."""
    threads = threads_for(count * cost // 4, threads)
    pieces = -(-count // max(1, min(_STRIDE // cost, most)))
    size = -(-count // max(1, pieces + -pieces % threads))
    return spans(count, size + -size % 64) or [slice(0, 0)], threads


def scored_matrix(
    scorer: Scorer,
    X: object,
    width: int,
    use: Callable[[Array], Array],
    threads: int | None,
    prepare: Callable[[Rows], Rows] | None = None,
    once: bool = True,
) -> Array:
    """`use(scores)` for a caller's array or sparse matrix, whose rows `prepare` turns into features.

    If the scorer reads each value just `once`, an array of another form is converted piecemeal.
    """
    raw = X if once and type(X) is np.ndarray and X.ndim == 2 and X.dtype.kind in "biuf" else None
    rows = as_rows(X, threads, once) if raw is None else raw
    if rows.shape[1] != width:
        raise DataError(f"X has {rows.shape[1]:,} features, but the model has {width:,}.")
    most = _MOST_SCORES // scorer.outputs
    if raw is not None and raw.dtype in STORAGE and raw.flags.c_contiguous:
        raw = None
    if raw is not None:
        most = min(most, _CONVERTED_VALUES // width)

    def one(part: slice) -> Array:
        if raw is None:
            some = take(rows, part)
        else:
            some = frozen(raw[part].astype(raw.dtype if raw.dtype in STORAGE else np.float64, order="C"))
        features = some if prepare is None else prepare(some)
        if features is not some:
            narrowed(values_of(some))  # refuses infinity, which clipping would hide
        return use(scorer.scores(features, frozen(np.arange(some.shape[0]))))

    found = parallel_map(one, *_stretches(rows.shape[0], scorer.cost(rows), most, threads))
    return found[0] if len(found) == 1 else np.concatenate(found)


def scored_data(scorer: Scorer, data: Dataset, use: Callable[[Array, Array], T]) -> Iterator[T]:
    """`use(scores, labels)` over a data set, in order. The labels are empty if it has none."""

    def one(rows: FeatureRows, labels: Array, picks: Array) -> T:
        return use(scorer.scores(rows, picks), labels[picks] if len(labels) else labels)

    for block in data.blocks():
        parts, threads = _stretches(
            len(block.picks), scorer.cost(block.rows), _MOST_SCORES // scorer.outputs, data.threads
        )
        yield from lazy_map(partial(one, block.rows, block.labels), [block.picks[part] for part in parts], threads)


def winners(scores: Array) -> Array:
    """The predicted class numbers. A tie goes to the first class."""
    return (scores[:, 0] > 0).astype(np.intp) if scores.shape[1] == 1 else scores.argmax(axis=1)


def squeezed(scores: Array) -> Array:
    """With two classes, the one score of each row."""
    return scores[:, 0] if scores.shape[1] == 1 else scores


def leads(scores: Array, labels: Array) -> Array:
    """By how much each row's own class beats the best other one. Under 0 is wrong."""
    if scores.shape[1] == 1:
        return np.where(labels == 1, scores[:, 0], -scores[:, 0])
    own = np.arange(len(labels)), labels
    others = scores.copy()
    others[own] = -np.inf
    return scores[own] - others.max(axis=1)


def _part_errors(data: Dataset, scorer: Scorer, ties_are_errors: bool) -> tuple[int, int]:
    def errors(scores: Array, labels: Array) -> int:
        wrong = winners(scores) != labels
        return int(np.count_nonzero(wrong | (leads(scores, labels) <= 0) if ties_are_errors else wrong))

    return sum(scored_data(scorer, data, errors)), data.count


def errors_and_accuracy(scorer: Scorer, data: Parts[Dataset], ties_are_errors: bool = False) -> tuple[int, float]:
    found = data.each(partial(_part_errors, scorer=scorer, ties_are_errors=ties_are_errors))
    errors, rows = map(sum, zip(*found, strict=True))
    return errors, accuracy(errors, rows)


def accuracy(errors: int, rows: int) -> float:
    return (rows - errors) / rows

"""Scoring any number of rows, in bounded memory and on all threads."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, TypeVar

import numpy as np

from fastperc.arrays import STORAGE, Array, Rows, as_rows, frozen, take, threads_for
from fastperc.data.dataset import Dataset
from fastperc.errors import DataError
from fastperc.threads import mapped, shared_out, spans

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


def scored(scorer: Any, rows: Rows, picks: Array, use: Callable[[Array, Array], T], threads: int | None) -> Iterator[T]:
    """`use(scores, picks)` for one stretch of the picked rows after another."""
    parts, threads = _stretches(len(picks), scorer.cost(rows), _MOST_SCORES // scorer.outputs, threads)
    return mapped(lambda part: use(scorer.scores(rows, picks[part]), picks[part]), parts, threads)


def scored_matrix(
    scorer: Any, X: Any, width: int, use: Callable[[Array], Array], threads: int | None, once: bool = True
) -> Array:
    """`use(scores)` for a caller's array or sparse matrix. An array of another form is converted piecemeal."""
    piecemeal = once and type(X) is np.ndarray and X.ndim == 2 and X.dtype.kind in "biuf"
    rows = X if piecemeal else as_rows(X, threads, once)
    if rows.shape[1] != width:
        raise DataError(f"X has {rows.shape[1]:,} features, but the model has {width:,}.")
    dtype = None
    most = _MOST_SCORES // scorer.outputs
    if piecemeal and not (X.dtype in STORAGE and X.flags.c_contiguous):
        dtype, most = X.dtype if X.dtype in STORAGE else np.float64, min(most, _CONVERTED_VALUES // width)

    def one(part: slice) -> Array:
        some = take(rows, part) if dtype is None else frozen(X[part].astype(dtype, order="C"))
        return use(scorer.scores(some, frozen(np.arange(some.shape[0]))))

    found = shared_out(one, *_stretches(rows.shape[0], scorer.cost(rows), most, threads))
    return found[0] if len(found) == 1 else np.concatenate(found)


def scored_data(scorer: Any, data: Dataset, use: Callable[[Array, Array], T], threads: int | None) -> Iterator[T]:
    """`use(scores, labels)` over a data set, in order. The labels are empty if it has none."""

    def with_labels(labels: Array, scores: Array, picks: Array) -> T:
        return use(scores, labels[picks] if len(labels) else labels)

    for block in data.blocks():
        yield from scored(scorer, block.rows, block.picks, partial(with_labels, block.labels), threads)


def winners(scores: Array) -> Array:
    """The predicted class numbers. A tie goes to the first class."""
    return (scores[:, 0] > 0).astype(np.intp) if scores.shape[1] == 1 else scores.argmax(axis=1)


def leads(scores: Array, labels: Array) -> Array:
    """By how much each row's own class beats the best other one. Under 0 is wrong."""
    if scores.shape[1] == 1:
        return np.where(labels == 1, scores[:, 0], -scores[:, 0])
    own, others = (np.arange(len(labels)), labels), scores.copy()
    others[own] = -np.inf
    return scores[own] - others.max(axis=1)


def count_errors(data: Dataset, scorer: Any, ties_are_errors: bool, threads: int | None) -> int:
    def errors(scores: Array, labels: Array) -> int:
        wrong = winners(scores) != labels
        return int(np.count_nonzero(wrong | (leads(scores, labels) <= 0) if ties_are_errors else wrong))

    return sum(scored_data(scorer, data, errors, threads))

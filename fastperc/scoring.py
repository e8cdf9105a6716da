"""Scoring any number of rows, in bounded memory and on all threads."""

from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import numpy as np

from fastperc.arrays import Array, Rows, as_rows, frozen, narrowed, threads_for, values_of
from fastperc.data.dataset import Dataset
from fastperc.epochs import require_finite
from fastperc.errors import DataError
from fastperc.threads import mapped, spans

T = TypeVar("T")
_STRIDE = 1 << 26  # multiplications per kernel call
_MOST_SCORES = 1 << 19  # per call


def scored(
    scorer: Any, rows: Rows, picks: Array, use: Callable[[Array, Array], T], threads: int | None
) -> Iterator[T]:
    """`use(scores, picks)` for one stretch of the picked rows after another."""

    def one(part: slice) -> T:
        scores = scorer.scores(rows, picks[part])
        if not np.isfinite(scores).all():
            narrowed(values_of(rows))  # raises if the rows are to blame
            require_finite(scores)
        return use(scores, picks[part])

    cost = scorer.cost(rows)
    threads = threads_for(len(picks) * cost // 4, threads)
    size = min(_STRIDE // cost, _MOST_SCORES // scorer.outputs, -(-len(picks) // threads))
    return mapped(one, spans(len(picks), size + -size % 64) or [slice(0)], threads)


def scored_matrix(
    scorer: Any, X: Any, width: int, use: Callable[[Array], Array], threads: int | None, once: bool = True
) -> Array:
    """`use(scores)` for a caller's array or sparse matrix."""
    rows = as_rows(X, threads, once)
    if rows.shape[1] != width:
        raise DataError(f"X has {rows.shape[1]:,} features, but the model has {width:,}.")
    parts = list(
        scored(scorer, rows, frozen(np.arange(rows.shape[0])), lambda scores, _: use(scores), threads)
    )
    return parts[0] if len(parts) == 1 else np.concatenate(parts)


def scored_data(
    scorer: Any, data: Dataset, use: Callable[[Array, Array], T], threads: int | None
) -> Iterator[T]:
    """`use(scores, labels)` over a data set, in order. The labels are empty if it has none."""
    for rows, labels, _, picks in data.blocks():
        yield from scored(
            scorer, rows, picks, lambda s, some, y=labels: use(s, y[some] if len(y) else y), threads
        )  # type: ignore[misc]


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

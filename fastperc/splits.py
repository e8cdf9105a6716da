"""Seeded, stratified splits of the rows."""

import numpy as np

from fastperc.arrays import Array, starts_of
from fastperc.errors import DataError
from fastperc.kernels.order import shuffle

_HOLDOUT, _FOLDS = -1, -2  # in place of an epoch's number, so that no split repeats an epoch's order


def _by_class(labels: Array, seed: int, purpose: int) -> Array:
    """The rows sorted by class, and at random within each."""
    order = np.arange(len(labels))
    shuffle(order, seed, purpose, 0)
    return order[np.argsort(labels[order].astype(np.int16), kind="stable")]


def held_out(labels: Array, fraction: float, seed: int) -> Array:
    """A mask of that share of each class. Every class keeps a row to train on."""
    order, counts = _by_class(labels, seed, _HOLDOUT), np.bincount(labels)
    starts, mask = starts_of(counts), np.zeros(len(labels), bool)
    shares = np.minimum(np.diff(np.floor(starts * fraction + 0.5)).astype(int), np.maximum(counts - 1, 0))
    for start, share in zip(starts, shares, strict=False):
        mask[order[start : start + share]] = True
    if not mask.any():
        raise DataError(f"Holding out {fraction:g} of {len(labels):,} rows leaves no validation row. Raise --holdout.")
    return mask


def folds(labels: Array, count: int, seed: int) -> Array:
    """Each row's fold."""
    if count > len(labels):
        raise DataError(f"{len(labels):,} rows cannot be split into {count:,} folds. Lower --folds.")
    fold = np.empty(len(labels), np.int32)
    fold[_by_class(labels, seed, _FOLDS)] = np.arange(len(labels)) % count
    return fold

"""Seeded, stratified splits of the rows."""

import numpy as np

from fastperc.base.arrays import Array, starts_of
from fastperc.kernels.order import shuffle

_HOLDOUT, _FOLDS = -1, -2  # in place of an epoch's number, so that no split repeats an epoch's order


def _by_class(labels: Array, seed: int, purpose: int) -> Array:
    """The rows sorted by class, and at random within each."""
    order = np.arange(len(labels))
    shuffle(order, seed, purpose, 0)
    return order[np.argsort(labels[order].astype(np.int16), kind="stable")]


def held_out(labels: Array, fraction: float, seed: int, eligible: Array | None = None) -> Array:
    """A mask of that share of each class, as far as `eligible` rows allow. Every class keeps a row to train on."""
    order = _by_class(labels, seed, _HOLDOUT)
    counts = np.bincount(labels)
    starts = starts_of(counts)
    shares = np.minimum(np.diff(np.floor(starts * fraction + 0.5)).astype(int), np.maximum(counts - 1, 0))
    mask = np.zeros(len(labels), bool)
    for start, count, share in zip(starts, counts, shares, strict=False):
        own = order[start : start + count]
        mask[(own if eligible is None else own[eligible[own]])[:share]] = True
    return mask


def folds(labels: Array, count: int, seed: int) -> Array:
    """Each row's fold. Folds differ by at most one row of each class."""
    fold = np.empty(len(labels), np.int32)
    fold[_by_class(labels, seed, _FOLDS)] = np.arange(len(labels)) % count
    return fold

"""Seeded synthetic data, with noisy linear classes."""

from typing import Any

import numpy as np
from scipy import sparse

from fastperc.base.arrays import Array


def _labels(X: Any, classes: int, rng: np.random.Generator) -> Array:
    scores = X @ rng.standard_normal((X.shape[1], classes), np.float32)
    return (scores + rng.standard_normal(scores.shape, np.float32) * scores.std() / 4).argmax(axis=1)


def dense(rows: int, width: int, classes: int = 2) -> tuple[Array, Array]:
    rng = np.random.default_rng(0)
    X = rng.standard_normal((rows, width))
    return X, _labels(X, classes, rng)


def scattered(rows: int, width: int, filled: int, classes: int = 2) -> tuple[Any, Array]:
    rng = np.random.default_rng(0)
    indices = np.sort(rng.integers(0, width - filled, (rows, filled), np.int32)) + np.arange(filled, dtype=np.int32)
    starts = np.arange(rows + 1, dtype=np.int32) * filled
    X = sparse.csr_matrix((rng.random(rows * filled).round(4) + 0.5, indices.ravel(), starts), (rows, width))
    X.data = X.data.round(4)
    return X, _labels(X, classes, rng)

"""Looking for cliffs: one thing about the rows is varied at a time, for each learner and transform."""

from collections.abc import Callable
from functools import partial

import numpy as np
from scipy import sparse

from fastperc import Model, Trainer
from fastperc.base.arrays import Array
from scripts.bench.harness import clock, heading, race, row
from scripts.bench.mnist import digits

Fit = Callable[[], Model]
_ROWS = 10_000


def _variations(trainer: Trainer, X: Array, y: Array) -> dict[str, Fit]:
    noise = np.random.default_rng(0).normal(0, 0.01, X.shape)
    order = np.argsort(y, kind="stable")
    forms = {
        "`X / 255`": X / 255,
        "float32": (X / 255).astype(np.float32),
        "Noisy float64": X / 255 + noise,
        "int16": X.astype(np.int16) * 3,
        "Fortran order": np.asfortranarray(X),
        "CSR": sparse.csr_array(X),
        "One column fewer": np.ascontiguousarray(X[:, 1:]),
    }
    fits: dict[str, Fit] = {name: partial(trainer.fit, rows, y) for name, rows in {"Bytes": X, **forms}.items()}
    fits["Row weights"] = partial(trainer.fit, X, y, sample_weight=1 + np.arange(len(y)) % 3 / 2)
    fits["Sorted by class"] = partial(trainer.fit, X[order], y[order])
    return fits


def cliffs() -> None:
    X, y = (array[:_ROWS] for array in digits()[:2])
    jobs = {
        "Textbook": _variations(Trainer(classic=True), X, y > 4),
        "Ten classes": _variations(Trainer(scale="common"), X, y),
        "`rbf`": _variations(Trainer(kernel="rbf", scale="common"), X, y),
        "`image`": _variations(Trainer(features="image"), X, y),
    }
    del jobs["`image`"]["One column fewer"], jobs["`image`"]["CSR"]
    for fits in jobs.values():
        for fit in fits.values():
            fit()  # compiles it
    found = [race(fits, turns=2) for fits in jobs.values()]
    heading(f"`fit` on {_ROWS:,} digits: how many times as long as on bytes", "Rows", *jobs)
    row("Bytes", *(clock(one["Bytes"].seconds) for one in found))
    for name in list(found[0])[1:]:
        row(name, *(f"{one[name].seconds / one['Bytes'].seconds:.1f}" if name in one else "" for one in found))

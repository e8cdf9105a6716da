"""Looking for cliffs: one thing about the rows is varied at a time, for each learner and transform."""

from collections.abc import Callable, Mapping
from functools import partial

import numpy as np
import pandas as pd
from scipy import sparse

from fastperc import Model, Trainer
from fastperc.base.arrays import Array
from scripts.bench.harness import clock, heading, race, row
from scripts.bench.mnist import digits
from scripts.bench.tables import made_up

Fits = dict[str, Callable[[], Model]]  # the first is the one that the others are compared with
_ROWS = 10_000


def _label_variations(fit: Callable[..., Model], X: Array | pd.DataFrame, y: Array) -> Fits:
    order = np.argsort(y, kind="stable")
    tenths = np.arange(len(y)) % 10
    return {
        "Row weights": partial(fit, X, y, sample_weight=1 + tenths % 3 / 2),
        "Sorted by class": partial(fit, X.take(order, axis=0), y[order]),
        "Random labels": partial(fit, X, np.random.default_rng(0).permutation(y)),
        "Ten times the classes": partial(fit, X, 10 * y + tenths),
    }


def _pixel_variations(X: Array, y: Array, **settings: object) -> Fits:
    forms = {
        "Bytes": X,
        "`X / 255`": X / 255,
        "The same, as float32": (X / 255).astype(np.float32),
        "Noisy float64": X / 255 + np.random.default_rng(0).normal(0, 0.01, X.shape),
        "int16": X.astype(np.int16) * 3,
        "Fortran order": np.asfortranarray(X),
    }
    if "features" not in settings:
        forms |= {"CSR": sparse.csr_array(X), "One column fewer": np.ascontiguousarray(X[:, 1:])}
    fit = Trainer(**settings).fit
    fits: Fits = {name: partial(fit, rows, y) for name, rows in forms.items()}
    fits['`scale="standard"`'] = partial(Trainer(**settings | {"scale": "standard"}).fit, X, y)
    return fits | _label_variations(fit, X, y)


def _table_variations(features: str) -> Fits:
    X, y = made_up(_ROWS, 20)[:2]
    rng = np.random.default_rng(0)
    forms = {
        "20 columns of floats": X,
        "float32": X.astype(np.float32),
        "Small whole numbers": (4 * X).round().astype(int),
        "Times 1e-30": X * 1e-30,
        "Long tails": np.sinh(4 * X),
        "A fifth missing": X.mask(rng.random(X.shape) < 0.2),
        "Categories": (2 * X).round().astype(str).astype("category"),
        "Strings": (2 * X).round().astype(str) + " grade",
        "Times": (X * 1e7 + 1.7e9).astype("datetime64[s]"),
        "Ten times the columns": pd.concat([X, pd.DataFrame(rng.normal(size=(_ROWS, 180))).add_prefix("more")], axis=1),
    }
    fit = Trainer(features=features, epochs=8).fit
    fits: Fits = {name: partial(fit, rows, y) for name, rows in forms.items()}
    return fits | _label_variations(fit, X, y)


def _text_variations() -> Fits:
    """Each has about the same number of words, drawn by Zipf's law. One of the commonest tells the class."""
    rng = np.random.default_rng(0)

    def texts(letters: str, length: int = 20) -> tuple[pd.DataFrame, Array]:
        words = np.array(["".join(rng.choice(list(letters), 5)) for _ in range(5000)])
        drawn = rng.zipf(1.2, (_ROWS * 20 // length, length)) % len(words)
        y = rng.integers(2, size=len(drawn))
        drawn[:, 0] = 4000 + y
        return pd.DataFrame({"text": [" ".join(line) for line in words[drawn]]}), y

    fit, latin = Trainer().fit, "abcdefghijklmnopqrstuvwxyz"
    forms = {
        "20 words a row": texts(latin),
        "Upper case": texts(latin.upper()),
        "Cyrillic": texts("".join(map(chr, range(0x430, 0x450)))),
        "Chinese": texts("".join(map(chr, range(0x4E00, 0x5600)))),
        "2,000 words a row": texts(latin, 2000),
    }
    fits: Fits = {name: partial(fit, *form) for name, form in forms.items()}
    return fits | _label_variations(fit, *forms["20 words a row"])


def _sweep(title: str, jobs: Mapping[str, Fits]) -> None:
    for fits in jobs.values():
        for fit in fits.values():
            fit()  # compiles it
    found = [race(fits, turns=2) for fits in jobs.values()]
    first, *others = found[0]
    heading(f"`fit` on {title}: how many times as long as the first row", "Rows", *jobs)
    row(first, *(clock(one[first].seconds) for one in found))
    for name in others:
        row(name, *(f"{one[name].seconds / one[first].seconds:.1f}" if name in one else "" for one in found))


def cliffs() -> None:
    X, y = (array[:_ROWS] for array in digits()[:2])
    pixels = {
        "Textbook": _pixel_variations(X, y > 4, classic=True),
        "Ten classes": _pixel_variations(X, y, scale="common"),
        "`rbf`": _pixel_variations(X, y, kernel="rbf", scale="common"),
        "`image`": _pixel_variations(X, y, features="image"),
    }
    _sweep(f"{_ROWS:,} digits", pixels)
    _sweep(f"a table of {_ROWS:,} rows", {f"`{name}`": _table_variations(name) for name in ("plain", "crosses")})
    _sweep(f"{20 * _ROWS:,} words", {"Text": _text_variations()})

"""Loading files, and sparse rows."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import polars as pl
from sklearn.datasets import load_svmlight_file

from fastperc import Source, Trainer
from fastperc.features.dataset import Dataset
from fastperc.features.pipeline import Features
from fastperc.settings import Settings
from fastperc.tables.inputs import Input
from fastperc.tables.loading import Loaded, load_training
from scripts.bench import peers, samples
from scripts.bench.harness import WORK, compare, heading, python, row
from scripts.bench.mnist import CSV
from scripts.mnist_to_csv import write_csv

_LOAD = """
import sys
import fastperc.tables.collect, fastperc.tables.readers.formats
from fastperc.settings import Settings
from fastperc.tables.inputs import Input
from fastperc.tables.loading import load_training
from fastperc.tables.source import Source
for path in sys.argv[1:]:
    loaded = load_training(Input(Source(path, cache=False)), Settings())
    print(loaded.examples.first(lambda examples: examples.tables[0].matrix.nbytes))
"""


def load(rows: Path | pd.DataFrame) -> Loaded:
    """As far as typed columns with their roles and classes."""
    return load_training(Input(Source(rows, cache=False)), Settings())


def load_features(frame: pd.DataFrame) -> None:
    schema, examples, _ = load(frame)
    features = Features.fit(examples, schema, Settings())
    examples.each(lambda part: next(Dataset(part, features).blocks()))


def orders(rows: int) -> pl.DataFrame:
    """Dates, money and categories, as a shop's export has them."""
    rng = np.random.default_rng(0)
    placed = pl.Series(np.datetime64("2020-01-01", "ms") + rng.integers(0, 4 * 365 * 86400, rows) * 1000)
    return pl.DataFrame(
        {
            "placed": placed.dt.strftime("%Y-%m-%d %H:%M:%S"),
            "due": placed.dt.offset_by("30d").dt.strftime("%d/%m/%Y"),
            "amount": [f"${amount:,.2f}" for amount in rng.lognormal(6, 1, rows)],
            "shop": "shop " + pl.Series(rng.integers(0, 500, rows)).cast(pl.String),
            "channel": rng.choice(["web", "phone", "store"], rows),
            "items": rng.integers(1, 9, rows),
            "label": rng.choice(["paid", "late"], rows),
        }
    )


def _mixed() -> None:
    import lightgbm

    path = WORK / "orders.csv"
    orders(1_600_000).write_csv(path)
    compare(
        "Dates, money and categories, 100 MB",
        partial(load, path),
        {
            "Polars, bare read": partial(pl.read_csv, path),
            "Polars, on to dates, numbers and categories": lambda: pl.read_csv(path).with_columns(
                pl.col("placed").str.to_datetime("%Y-%m-%d %H:%M:%S"),
                pl.col("due").str.to_date("%d/%m/%Y"),
                pl.col("amount").str.replace_many(["$", ","], ["", ""]).cast(pl.Float64),
                pl.col("shop", "channel", "label").cast(pl.Categorical),
            ),
        },
    )
    X, y = samples.dense(500_000, 12)
    frame = pd.DataFrame(X[:, 4:]).add_prefix("x")
    for j, size in enumerate([1, 2, 5, 20]):
        frame[f"kind{j}"] = pd.Categorical(np.char.add("k", (X[:, j] * size).astype(int).astype(str)))
    labelled = frame.assign(label=y)
    peer = {"LightGBM's `Dataset`": lambda: lightgbm.Dataset(frame, y, params={"verbose": -1}).construct()}
    compare("A mixed pandas frame, 500,000 by 12", partial(load, labelled), peer)
    compare("The same, on to plain features", partial(load_features, labelled), peer)


def reading() -> None:
    floats, tokens = WORK / "floats.csv", WORK / "rows.svm"
    write_csv(floats, *samples.dense(102_000, 50))
    peers.write_libsvm(tokens, *samples.scattered(100_000, 50_000, 75))
    heading("Loading, without the cache")
    compare(
        "CSV of floats, 100 MB",
        partial(load, floats),
        {
            "Polars, bare read": partial(pl.read_csv, floats, has_header=False),
            "Polars, on to a NumPy array": lambda: pl.read_csv(floats, has_header=False)[:, 1:].to_numpy(order="c"),
        },
    )
    compare(
        "MNIST's CSV, 110 MB",
        partial(load, CSV[0]),
        {"Polars, bare read": partial(pl.read_csv, CSV[0], has_header=False)},
    )
    compare(
        "LIBSVM, 95 MB",
        partial(load, tokens),
        {"`load_svmlight_file`": partial(load_svmlight_file, tokens)},
    )
    _mixed()
    heading("Memory while loading", "File", "Stored arrays", "Peak, beyond the imports", "Beyond the arrays")
    large, idle = WORK / "large.csv", python(_LOAD).peak
    large.write_bytes(floats.read_bytes() * 10)
    for name, path in {
        "CSV of floats, 100 MB": floats,
        "CSV of floats, 1 GB": large,
        "MNIST's CSV": CSV[0],
        "LIBSVM": tokens,
    }.items():
        run = python(_LOAD, path)
        stored, peak = int(run.out) / 1e6, run.peak - idle
        row(name, f"{stored:.0f} MB", f"{peak:.0f} MB", f"{peak - stored:.0f} MB")
    large.unlink()


def sparse() -> None:
    X, y = samples.scattered(440_000, 50_000, 75)
    test, X, y = (X[400_000:], y[400_000:]), X[:400_000], y[:400_000]
    heading("Sparse rows: 400,000 by 50,000, 75 non-zeros each, 30 epochs")
    jobs: list[tuple[str, dict[str, Any]]] = [
        ("Shuffled", {"average": False}),
        ("In file order", {"average": False, "shuffle": False}),
        ("Averaged, shuffled", {"average": True}),
        ("L2, shuffled", {"average": False, "penalty": "l2", "alpha": 1e-7}),
        ("L1, shuffled", {"average": False, "penalty": "l1", "alpha": 1e-7}),
    ]
    for name, options in jobs:
        peer = {"scikit-learn": partial(peers.sgd(**options).fit, X, y)}
        compare(name, partial(Trainer(**options).fit, X, y), peer, lambda model: model.score(*test))

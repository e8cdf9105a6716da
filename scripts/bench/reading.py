"""Loading files, and sparse rows."""

from functools import partial
from pathlib import Path
from typing import Any

import polars as pl
from sklearn.datasets import load_svmlight_file

from fastperc import Source, Trainer
from fastperc.data.loading import Given, load_training
from fastperc.settings import Settings
from scripts.bench import peers, samples
from scripts.bench.harness import WORK, compare, heading, python, row
from scripts.bench.mnist import CSV
from scripts.mnist_to_csv import write_csv

_LOAD = """
import sys
import fastperc.data.formats
from fastperc.data.loading import Given, load_training
from fastperc.tables.source import Source
from fastperc.settings import Settings
for path in sys.argv[1:]:
    print(load_training(Given(Source(path, cache=False)), Settings()).nbytes)
"""


def load(path: Path) -> Any:
    return next(load_training(Given(Source(path, cache=False)), Settings()).blocks())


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
        None,
        (1 / 1.5,),
    )
    compare(
        "MNIST's CSV, 110 MB",
        partial(load, CSV[0]),
        {"Polars, bare read": partial(pl.read_csv, CSV[0], has_header=False)},
        None,
        (1 / 1.5,),
    )
    compare(
        "LIBSVM, 95 MB",
        partial(load, tokens),
        {"`load_svmlight_file`": partial(load_svmlight_file, tokens)},
        None,
        (5,),
    )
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
    jobs: list[tuple[str, dict[str, Any], float]] = [
        ("Shuffled", {"average": False}, 4),
        ("In file order", {"average": False, "shuffle": False}, 1),
        ("Averaged, shuffled", {"average": True}, 2),
        ("L2, shuffled", {"average": False, "penalty": "l2", "alpha": 1e-7}, 2),
        ("L1, shuffled", {"average": False, "penalty": "l1", "alpha": 1e-7}, 2),
    ]
    for name, options, goal in jobs:
        peer = {"scikit-learn": partial(peers.sgd(**options).fit, X, y)}
        compare(name, partial(Trainer(**options).fit, X, y), peer, lambda model: model.score(*test), (goal,))

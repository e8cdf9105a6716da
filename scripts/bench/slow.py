"""The jobs of `make bench-full`: beyond memory, and on a cluster."""

import statistics
from typing import Any

import numpy as np

from fastperc import Model, Source, Trainer
from scripts.bench.harness import WORK, clock, fastperc, heading, race, row
from scripts.bench.mnist import CSV, digits, on_test

CACHE = ["--cache-dir", str(WORK / "cache")]


def _repeated(times: int) -> Any:
    path, text = WORK / f"mnist-{times}.csv", CSV[0].read_bytes()
    with path.open("wb") as file:
        file.writelines([text] * times)
    return path


def memory() -> None:
    heading(
        "MNIST repeated, 7.2 million visits, `--memory 500MB`",
        "Times",
        "Load, per row",
        "Train, per row",
        "Accuracy",
        "Peak beyond idle",
        "`predict`",
        "In order, equal to in memory",
    )
    tiny = WORK / "tiny.csv"
    tiny.write_bytes(b"".join(CSV[1].read_bytes().splitlines(True)[:100]))
    idle = [fastperc("train", tiny, *CACHE) for _ in range(2)][-1].peak
    for times in (1, 10, 40):
        path = _repeated(times)
        train = ["train", path, CSV[1], "--epochs", 120 // times, "--json", *CACHE]
        first, again = (fastperc(*train, "--memory", "500MB") for _ in range(2))
        for name, size in {"streamed": "500MB", "whole": "100GB"}.items():
            fastperc(*train, "--no-shuffle", "--memory", size, "-o", WORK / f"{name}.npz")
        same = np.array_equal(Model.load(WORK / "streamed.npz").coef, Model.load(WORK / "whole.npz").coef)
        predict = fastperc("predict", WORK / "whole.npz", path, "--memory", "500MB", "-o", WORK / "out.csv", *CACHE)
        rows = first.last["train_rows"]
        row(
            times,
            f"{first.last['load_seconds'] / rows * 1e6:.1f} µs",
            f"{1e9 / again.last['samples_per_second']:.0f} ns",
            f"{again.last['test_accuracy']:.2%}",
            f"{max(first.peak, again.peak) - idle:.0f} MB",
            f"{predict.peak - idle:.0f} MB",
            "yes" if same else "**no**",
        )
        fastperc("cache", "clear", path, *CACHE)
        path.unlink()


def cluster() -> None:
    import dask.array as da
    from dask_ml.wrappers import Incremental
    from sklearn.linear_model import Perceptron

    from fastperc.cluster.client import connected

    X, y, *_ = digits()
    source, rates = Source([_repeated(10)] * 2, cache_dir=WORK / "cache"), {}
    heading(
        "Two shards of 600,000 MNIST rows, ten classes",
        "Trainer",
        "Rows per second",
        "Accuracy",
        "Two workers are",
    )
    for workers in (1, 2):
        with connected(None, workers) as client:
            model = Trainer(epochs=12).fit(source, client=client)
        rates[f"{workers} worker{'s' * (workers > 1)}"] = (
            _steady(model),
            on_test(model),
        )
    model = Trainer(epochs=12).fit(source)
    rates["no cluster"] = _steady(model), on_test(model)
    with connected(None, 2):
        rows = da.concatenate([da.from_array(X).map_blocks(np.divide, 255, dtype=float)] * 4).persist()
        labels, peer = da.concatenate([da.from_array(y)] * 4).persist(), Incremental(Perceptron(n_jobs=2))
        seconds = race({"peer": lambda: peer.partial_fit(rows, labels, classes=np.arange(10))})["peer"].seconds
        rates["dask-ml `Incremental`"] = len(rows) / seconds, on_test(peer.estimator_)
    for name, (rate, accuracy) in rates.items():
        ratio = rates["2 workers"][0] / rate
        row(
            name,
            f"{rate:,.0f}",
            f"{accuracy:.2%}",
            f"{ratio:.2f}x",
        )
    heading("Eight shards of MNIST, two workers, 30 epochs", "Shards", "Accuracy", "Training time")
    with connected(None, 2) as client:
        for name, order in {"as they come": np.arange(len(y)), "sorted by class": np.argsort(y, kind="stable")}.items():
            model = Trainer().fit(da.from_array(X[order], (7500, -1)), da.from_array(y[order], 7500), client=client)
            row(name, f"{on_test(model):.2%}", clock(sum(epoch.seconds for epoch in model.history)))


def _steady(model: Model) -> float:
    return statistics.median(epoch.samples_per_second for epoch in model.history[2:])

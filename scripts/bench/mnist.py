"""The main job, and the rest of the family, on MNIST."""

import os
import sys
import tempfile
from collections.abc import Sequence
from functools import cache, partial
from operator import methodcaller
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.datasets import load_iris
from sklearn.model_selection import cross_val_score
from sklearn.svm import SVC

from fastperc import Perceptron, Trainer, cross_validate
from scripts.bench import peers
from scripts.bench.chart import Point, keep_points
from scripts.bench.harness import ROOT, WORK, clock, compare, fastperc, heading, process, python, race, row
from scripts.mnist_to_csv import mnist

CSV = [ROOT / "data" / f"mnist_{part}.csv" for part in ("train", "test")]
_BARE = "import numba\n@numba.njit(cache=True)\ndef f(x):\n    return x + 1\nf(1)\n"


@cache
def digits() -> tuple[Any, ...]:
    X, y = mnist("train")
    return X, y, X / 255, *mnist("test")


def on_test(model: Any, binary: bool = False) -> float:
    """fastperc is given the bytes, and the peers those divided by 255."""
    *_, X, y = digits()
    return model.score(X if type(model).__module__.startswith("fastperc") else X / 255, y > 4 if binary else y)


def main() -> None:
    X, y, floats, *_ = digits()
    high, binary, by_rows = y > 4, partial(on_test, binary=True), sparse.csr_matrix(floats)
    heading("Fitting MNIST, 30 epochs")
    compare(
        "Textbook, bytes",
        lambda: Trainer(classic=True).fit(X, high),
        {
            "scikit-learn, float64": lambda: peers.plain(shuffle=False, eta0=0.0001).fit(floats, high),
            "scikit-learn, CSR": lambda: peers.plain(shuffle=False, eta0=0.0001).fit(by_rows, high),
            "mlpack": lambda: peers.mlpack(floats, high),
            "Vowpal Wabbit, cached": peers.vowpal_wabbit(floats, high),
            "LIBLINEAR, an SVM": lambda: peers.liblinear().fit(by_rows, high),
            "one core just reading the bytes": lambda: [X.view(np.uint64).max() for _ in range(30)] and None,
        },
        binary,
    )
    compare(
        "Textbook, shuffled",
        lambda: Trainer(classic=True, shuffle=True).fit(X, high),
        {
            "scikit-learn, float64": lambda: peers.plain().fit(floats, high),
            "scikit-learn, CSR": lambda: peers.plain().fit(by_rows, high),
        },
        binary,
    )
    compare(
        "Two classes, averaged, shuffled",
        lambda: Trainer().fit(X, high),
        {
            "`SGDClassifier`, CSR": lambda: peers.sgd(average=True).fit(by_rows, high),
            "LIBLINEAR": lambda: peers.liblinear().fit(by_rows, high),
        },
        binary,
    )
    compare(
        "Ten classes, averaged, shuffled",
        lambda: Trainer().fit(X, y),
        {
            "`SGDClassifier`, float64": lambda: peers.sgd(average=True).fit(floats, y),
            "`SGDClassifier`, CSR": lambda: peers.sgd(average=True).fit(by_rows, y),
            "mlpack, unaveraged": lambda: peers.mlpack(floats, y),
            "LIBLINEAR": lambda: peers.liblinear().fit(by_rows, y),
        },
        on_test,
    )
    noisy = floats + np.random.default_rng(0).normal(0, 0.01, floats.shape)
    for shuffle in (False, True):
        compare(
            f"Textbook, noisy float64, {'shuffled' if shuffle else 'in order'}",
            partial(Trainer(classic=True, shuffle=shuffle, scale="none").fit, noisy, high),
            {"scikit-learn": partial(peers.plain(shuffle=shuffle).fit, noisy, high)},
            lambda model: model.score(digits()[3] / 255, digits()[4] > 4),
        )


def models() -> None:
    """Each kind of model on the ten digits, beside the heavy tools."""
    from lightgbm import LGBMClassifier

    X, y, floats, *_ = digits()
    ours = {
        "fastperc": Trainer(),
        "fastperc, image": Trainer(features="image"),
        "fastperc, rbf": Trainer(kernel="rbf"),
        "fastperc, image and rbf": Trainer(features="image", kernel="rbf"),
    }
    theirs = {"LightGBM": LGBMClassifier(verbose=-1, n_jobs=os.cpu_count()), "SVC": SVC(cache_size=4000)}
    for trainer in ours.values():
        trainer.fit(X, y)  # compiles it
    fits = {name: partial(trainer.fit, X, y) for name, trainer in ours.items()}
    found = race(fits | {name: partial(peer.fit, floats, y) for name, peer in theirs.items()})
    heading("Models of MNIST", "Model", "Test accuracy", "`fit`", "Scoring the test rows")
    points = {}
    for name, (seconds, model) in found.items():
        scoring, accuracy = race({name: partial(on_test, model)})[name]
        points[name] = Point(seconds, accuracy)
        row(name, f"{accuracy:.2%}", clock(seconds), clock(scoring))
    keep_points("models", "MNIST, ten digits", points)
    heading("The command with `--kernel rbf`", "Rows", "Time", "Peak memory")
    for name, option in {"Cached": f"--cache-dir={WORK / 'cache'}", "`--no-cache`": "--no-cache"}.items():
        run = [fastperc("train", *CSV, "--kernel", "rbf", option) for _ in range(2)][-1]
        row(name, clock(run.seconds), f"{run.peak:.0f} MB")


def command() -> None:
    ten_classes, cached_in = ["train", *CSV, "--json"], ["--cache-dir", WORK / "cache"]
    textbook = [*ten_classes, "--classic", "--threshold", 4]
    script = {"Polars + scikit-learn": lambda: python(peers.SCRIPT, *CSV, "textbook")}
    (WORK / "bare.py").write_text(_BARE)

    def accuracy(run: Any) -> float | None:
        return run.last["test_accuracy"] if run.out else None

    def fresh(job: Sequence[object], *caches: str) -> Any:
        with tempfile.TemporaryDirectory(dir=WORK) as folder:
            return fastperc(*job, env=os.environ | {"FASTPERC_CACHE_DIR": folder} | dict.fromkeys(caches, folder))

    heading("The command, as a whole process")
    bare = partial(process, sys.executable, WORK / "bare.py")
    bare()
    cached = compare(
        "Textbook, cached",
        lambda: fastperc(*textbook, *cached_in),
        script | {"one cached Numba call": bare},
        accuracy,
    )
    compare("Textbook, writing the cache", partial(fresh, textbook), script, accuracy)
    compare("Textbook, `--no-cache`", lambda: fastperc(*textbook, "--no-cache"), script, accuracy)
    compare("Textbook, the very first run", partial(fresh, textbook, "NUMBA_CACHE_DIR"), script, accuracy)
    default = {"Polars + scikit-learn": lambda: python(peers.SCRIPT, *CSV, "digits")}
    compare("Ten classes, cached", lambda: fastperc(*ten_classes, *cached_in), default, accuracy)
    compare("Ten classes, the very first run", partial(fresh, ten_classes, "NUMBA_CACHE_DIR"), default, accuracy)
    ours, theirs = (cached[name].result.peak for name in ("fastperc", *script))
    row("Peak memory, cached", f"{ours:.0f} MB", *script, f"{theirs:.0f} MB", f"{theirs / ours:.1f}x")


def family() -> None:
    X, y, floats, X_test, _ = digits()
    high, noisy = y > 4, floats + np.random.default_rng(0).normal(0, 0.01, floats.shape)
    forms = {"float64": floats, "CSR": sparse.csr_matrix(floats)}
    rules: dict[str, tuple[dict[str, Any], dict[str, Any]]] = {
        "Margin 1": ({"margin": 1}, {"loss": "hinge"}),
        "PA-I": ({"rule": "pa1"}, {"loss": "hinge", "learning_rate": "pa1"}),
        "PA-II": ({"rule": "pa2"}, {"loss": "hinge", "learning_rate": "pa2"}),
        "L2": ({"penalty": "l2"}, {"penalty": "l2"}),
        "L1": ({"penalty": "l1"}, {"penalty": "l1"}),
    }
    heading("Rules and penalties on MNIST: two classes, shuffled, last weights, 30 epochs")
    for name, (ours, theirs) in rules.items():
        fit, peer = Trainer(average=False, scale="common", **ours).fit, partial(peers.sgd, **theirs)
        compare(
            f"{name}, bytes",
            partial(fit, X, high),
            {f"`SGDClassifier`, {form}": partial(peer().fit, rows, high) for form, rows in forms.items()},
            partial(on_test, binary=True),
        )
        compare(
            f"{name}, noisy float64",
            partial(fit, noisy, high),
            {"`SGDClassifier`": partial(peer().fit, noisy, high)},
            lambda model: model.score(X_test / 255, digits()[4] > 4),
        )
    heading("Ten classes, prediction and small inputs")
    for name, ours, theirs in [("One against the rest", {"multiclass": "ovr"}, {}), ("PA-I", *rules["PA-I"])]:
        fit, peer = Trainer(epochs=10, average=False, **ours).fit, partial(peers.sgd, 10, **theirs)
        compare(
            f"{name}, bytes, 10 epochs",
            partial(fit, X, y),
            {f"`SGDClassifier`, {form}": partial(peer().fit, rows, y) for form, rows in forms.items()},
            on_test,
        )
    compare(
        "5-fold `cv`, bytes, 10 epochs",
        lambda: cross_validate(X, y, epochs=10).best.mean,
        {
            f"`cross_val_score(n_jobs=2)`, {form}": partial(
                cross_val_score, peers.sgd(10, average=True, n_jobs=1), rows, y, n_jobs=2
            )
            for form, rows in forms.items()
        },
        np.mean,
    )
    ours, theirs = Perceptron(max_iter=1).fit(X, y), peers.plain(1).fit(X, y)
    compare(
        "`predict`, 10,000 rows of bytes",
        lambda: ours.predict(X_test),
        {"scikit-learn": lambda: theirs.predict(X_test)},
    )
    compare(
        "`predict`, one row", lambda: ours.predict(floats[:1]), {"scikit-learn": lambda: theirs.predict(floats[:1])}
    )
    flowers, kinds = load_iris(return_X_y=True)
    for name, labels in [("three", kinds), ("two", kinds == 2)]:
        small = {"scikit-learn": partial(peers.plain().set_params(n_jobs=None).fit, flowers, labels)}
        compare(
            f"`fit`, iris, {name} classes",
            partial(Perceptron().fit, flowers, labels),
            small,
            methodcaller("score", flowers, labels),
        )

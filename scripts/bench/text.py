"""Text against fastText and `LinearSVC`, and images against their raw pixels and scikit-image's `hog`.

The environment variable TEXTS names a folder of NAME.train.csv.gz and NAME.test.csv.gz, with the columns label,text.
"""

import os
import statistics
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple, TypeVar

import numpy as np
import polars as pl
from sklearn.datasets import load_digits
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.model_selection import StratifiedKFold
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC

from fastperc import Trainer
from fastperc.base.arrays import Array
from fastperc.features.gradients import ImageShape, image_features
from scripts.bench.chart import Point, keep_points
from scripts.bench.harness import WORK, clock, compare, fastperc, heading, race, row
from scripts.bench.mnist import CSV, digits

T = TypeVar("T")
_TOKEN = r"[^\W\u4e00-\u9fff]+|\S"  # as fastText gets them: words, marks and single Chinese characters


class Outcome(NamedTuple):
    """Of one classifier on one set."""

    accuracy: float
    fit: float  # seconds, from raw text
    predict: float
    size: int  # of the model file


class Comparison(NamedTuple):
    ours: Outcome
    fasttext: Outcome
    svc: Point

    @property
    def best_peer(self) -> float:
        return max(self.fasttext.accuracy, self.svc.accuracy)


def _timed(run: Callable[[], T]) -> tuple[T, float]:
    began = time.perf_counter()
    result = run()
    return result, time.perf_counter() - began


def _ours(train: pl.DataFrame, test: pl.DataFrame, folder: Path) -> Outcome:
    texts = test.select("text")
    model = Trainer().fit(train, "label")
    model.predict(texts)  # so that all kernels are compiled
    model.save(folder / "model.npz")
    found = race({"fit": lambda: Trainer().fit(train, "label"), "predict": lambda: model.predict(texts)})
    accuracy = np.mean(found["predict"].result.astype(str) == test["label"].to_numpy())
    return Outcome(accuracy, found["fit"].seconds, found["predict"].seconds, (folder / "model.npz").stat().st_size)


def _fasttext(train: pl.DataFrame, test: pl.DataFrame, folder: Path) -> Outcome:
    """Tuned, as its defaults score far lower. It splits at spaces only, so Polars prepares its text."""
    import fasttext

    tokens = pl.col("text").str.to_lowercase().str.replace_all(r"([^\w\s]|\p{Han})", " $1 ").str.replace_all("\n", " ")
    classes = train["label"].unique().sort().to_list()
    names = {label: f"__label__{k}" for k, label in enumerate(classes)}
    schedule = {"epoch": 25, "lr": 1.0} if len(train) < 50_000 else {"epoch": 5, "lr": 0.25}
    dimensions = 10 if len(classes) <= 10 else 50
    lines = folder / "train.txt"

    def fit() -> fasttext.FastText._FastText:
        prepared = train.select(pl.col("label").replace(names) + " " + tokens)
        prepared.write_csv(lines, include_header=False, quote_style="never")
        return fasttext.train_supervised(
            str(lines), wordNgrams=2, dim=dimensions, thread=os.cpu_count(), verbose=0, **schedule
        )

    model, fit_seconds = _timed(fit)
    (predicted, _), predict_seconds = _timed(lambda: model.predict(test.select(tokens).to_series().to_list()))
    accuracy = statistics.fmean(top == names.get(label) for (top,), label in zip(predicted, test["label"], strict=True))
    model.save_model(str(folder / "model.bin"))
    return Outcome(accuracy, fit_seconds, predict_seconds, (folder / "model.bin").stat().st_size)


def _comparison(sets: Path, name: str) -> Comparison:
    train, test = (
        pl.read_csv(sets / f"{name}.{part}.csv.gz", infer_schema=False).fill_null("") for part in ("train", "test")
    )
    with tempfile.TemporaryDirectory(dir=WORK) as folder:
        ours = _ours(train, test, Path(folder))
        theirs = _fasttext(train, test, Path(folder))
    svc = make_pipeline(TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True, token_pattern=_TOKEN), LinearSVC())
    _, seconds = _timed(partial(svc.fit, train["text"], train["label"].to_numpy()))
    return Comparison(ours, theirs, Point(seconds, svc.score(test["text"], test["label"].to_numpy())))


def _mean_accuracy(what: str, comparisons: list[Comparison]) -> None:
    ours = statistics.fmean(one.ours.accuracy for one in comparisons)
    peers = statistics.fmean(one.best_peer for one in comparisons)
    row(f"Mean accuracy, {what}", f"{ours:.2%}, against the better peer's {peers:.2%}")


def _keep_points(comparisons: list[Comparison]) -> None:
    by_set = {
        "fastperc": [Point(one.ours.fit, one.ours.accuracy) for one in comparisons],
        "fastText": [Point(one.fasttext.fit, one.fasttext.accuracy) for one in comparisons],
        "LinearSVC": [one.svc for one in comparisons],
    }
    points = {
        name: Point(statistics.geometric_mean(p.seconds for p in own), statistics.fmean(p.accuracy for p in own))
        for name, own in by_set.items()
    }
    keep_points("text", f"{len(comparisons)} sets of texts, on average", points)


def text() -> None:
    if "TEXTS" not in os.environ:
        print("\nText is skipped. Set TEXTS to a folder of NAME.train.csv.gz and NAME.test.csv.gz.")
        return
    sets = Path(os.environ["TEXTS"])
    names = sorted(path.name.removesuffix(".train.csv.gz") for path in sets.glob("*.train.csv.gz"))
    if len(names) < 2:
        raise SystemExit(f"TEXTS: {sets} must hold two sets or more, as NAME.train.csv.gz and NAME.test.csv.gz.")
    heading(
        "Text: fastperc, and after the slash tuned fastText",
        *("Set", "Tuned on", "Accuracy", "`LinearSVC`", "Fit", "Predict", "Model file, MB"),
    )
    comparisons = []
    for n, name in enumerate(names):
        ours, theirs, svc = comparison = _comparison(sets, name)
        comparisons.append(comparison)
        row(
            name,
            "no" if n % 2 else "yes",
            f"{ours.accuracy:.1%} / {theirs.accuracy:.1%}",
            f"{svc.accuracy:.1%} in {clock(svc.seconds)}",
            f"{clock(ours.fit)} / {clock(theirs.fit)}",
            f"{clock(ours.predict)} / {clock(theirs.predict)}",
            f"{ours.size / 1e6:.1f} / {theirs.size / 1e6:.0f}",
        )

    _keep_points(comparisons)
    heading("Text, over all sets", "Measure", "Found")
    _mean_accuracy("all sets", comparisons)
    _mean_accuracy("the sets tuned on", comparisons[::2])
    _mean_accuracy("the others", comparisons[1::2])
    gap = 100 * min(one.ours.accuracy - one.best_peer for one in comparisons)
    row("Worst gap to the better peer, in points", f"{gap:+.1f}")
    for what, ratios in {
        "Fit": [one.fasttext.fit / one.ours.fit for one in comparisons],
        "Predict": [one.fasttext.predict / one.ours.predict for one in comparisons],
        "Fit, against `LinearSVC`": [one.svc.seconds / one.ours.fit for one in comparisons],
        "Smaller model file": [one.fasttext.size / one.ours.size for one in comparisons],
    }.items():
        row(f"{what}: geometric mean, worst set", f"{statistics.geometric_mean(ratios):.1f}x, {min(ratios):.1f}x")


def _colour_shapes(count: int, side: int = 32) -> tuple[Array, Array]:
    """Discs, squares, diamonds and crosses of any size and place, reddish or bluish, on noisy backgrounds."""
    rng = np.random.default_rng(0)
    y = rng.integers(0, 8, count)
    centres = rng.uniform(0.35 * side, 0.65 * side, (2, count, 1, 1))
    radii = rng.uniform(0.15 * side, 0.3 * side, (count, 1, 1))
    down, across = np.abs(np.indices((side, side))[:, None] - centres) / radii
    square = np.maximum(down, across) < 1
    outlines = [np.hypot(down, across) < 1, square, down + across < 1, square & (np.minimum(down, across) < 0.3)]
    inside = np.choose(y[:, None, None] % 4, outlines)
    colours = rng.uniform(60, 160, (count, 3))
    colours[np.arange(count), 2 * (y // 4)] += 95
    images = np.where(inside[..., None], colours[:, None, None], rng.uniform(0, 140, (count, 1, 1, 3)))
    images += rng.normal(0, 12, images.shape)
    return images.clip(0, 255).astype(np.uint8).reshape(count, -1), y


def _cross_validated(X: Array, y: Array, **settings: object) -> float:
    folds = StratifiedKFold(5, shuffle=True, random_state=0).split(X, y)
    return statistics.fmean(
        Trainer(**settings).fit(X[train], y[train]).score(X[test], y[test]) for train, test in folds
    )


def images() -> None:
    from skimage.feature import hog

    heading("Images")
    train = partial(fastperc, "train", *CSV, "--json", "--cache-dir", WORK / "cache")
    for options in (), ("--kernel", "rbf"):
        job = " ".join(["--features image", *options])
        compare(
            f"MNIST, `{job}`, cached",
            partial(train, *job.split()),
            {"The same on the pixels": partial(train, *options)},
            lambda run: run.last["test_accuracy"],
        )
    X = digits()[0][:5000]
    compare(
        "The features of 5,000 digits, on one core",
        lambda: image_features(X, ImageShape(28, 28)),
        {"scikit-image's `hog`": lambda: [hog(one, 9, (7, 7), (2, 2)) for one in X.reshape(-1, 28, 28)]},
    )

    heading("Accuracy on small images, over five folds", "Data", "`--features image`", "Pixels")
    for name, (X, y), shape in [
        ("scikit-learn's digits", load_digits(return_X_y=True), "8x8"),
        ("Generated colour shapes", _colour_shapes(4000), "32x32x3"),
    ]:
        ours = _cross_validated(X, y, features="image", shape=shape)
        pixels = _cross_validated(X, y)
        row(f"{name}, {shape}", f"{ours:.2%}", f"{pixels:.2%}")

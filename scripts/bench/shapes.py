"""Every door, on shapes unlike MNIST."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import polars as pl
from sklearn.compose import make_column_transformer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from fastperc import Perceptron, Trainer
from scripts.bench import peers, samples
from scripts.bench.harness import WORK, compare, fastperc, heading, python
from scripts.mnist_to_csv import write_csv

EPOCHS = 10


def _as(convert: Callable[[Any], Any]) -> tuple[Any, Any]:
    X, y = samples.dense(200_000, 100, 3)
    return convert(X), y


SHAPES: dict[str, Callable[[], tuple[Any, Any]]] = {
    "150 by 4": lambda: samples.dense(150, 4, 3),
    "2,000,000 by 10": lambda: samples.dense(2_000_000, 10),
    "2,000 by 50,000": lambda: samples.dense(2000, 50_000),
    "100 classes": lambda: samples.dense(50_000, 100, 100),
    "1,000 classes": lambda: samples.dense(20_000, 50, 1000),
    "float32": lambda: _as(lambda X: X.astype(np.float32)),
    "int16": lambda: _as(lambda X: (X * 1000).astype(np.int16)),
    "Fortran order": lambda: _as(np.asfortranarray),
    "Sparse, 10 million features": lambda: samples.scattered(500_000, 10_000_000, 20),
}

_SCRIPT = f"""
import json, sys
import polars as pl
from sklearn.linear_model import SGDClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
model = SGDClassifier(loss="perceptron", average=True, n_jobs=2, tol=None, max_iter={EPOCHS},
                      penalty=None, learning_rate="constant", eta0=1)
if sys.argv[1].endswith(".svm"):
    from sklearn.datasets import load_svmlight_file
    X, y = load_svmlight_file(sys.argv[1])
    X.indices, X.indptr = X.indices.astype("int32"), X.indptr.astype("int32")
else:
    frame = pl.read_csv(sys.argv[1], has_header=False)
    y, X = frame.to_series(0).to_numpy(), frame[:, 1:]
    X = StandardScaler(copy=False).fit_transform(X.to_dummies(pl.selectors.string()).to_numpy(order="c"))
print(json.dumps({{"train_accuracy": model.fit(X, y).score(X, y)}}))
"""


def _command(name: str, X: Any, y: Any) -> None:
    path = WORK / ("shape.svm" if hasattr(X, "indptr") else "shape.csv")
    (peers.write_libsvm if hasattr(X, "indptr") else write_csv)(path, X, y)
    options = [
        "--epochs",
        EPOCHS,
        "--json",
        "--no-cache",
        "--features",
        "plain",
        *([] if hasattr(X, "indptr") else ["--label", 0]),
    ]
    script = {"a script": partial(python, _SCRIPT, path)}
    compare(
        f"{name}: command", partial(fastperc, "train", path, *options), script, lambda run: run.last["train_accuracy"]
    )


def _one(name: str, X: Any, y: Any) -> None:
    jobs = None if len(y) < 1000 else 2
    sparse = hasattr(X, "indptr")

    def accuracy(model: Any) -> float:
        return model.score(X, y)

    others: dict[str, Any] = {
        "scikit-learn": partial(peers.plain(EPOCHS, shuffle=False).set_params(n_jobs=jobs).fit, X, y)
    }
    others |= {} if sparse else {"mlpack": lambda: peers.mlpack(np.ascontiguousarray(X, float), y, EPOCHS)}
    plain = Trainer(epochs=EPOCHS, shuffle=False, average=False, scale="none")
    compare(f"{name}: plain", partial(plain.fit, X, y), others, accuracy, fastest=True)
    ours, theirs = Perceptron(max_iter=EPOCHS), peers.sgd(EPOCHS, average=True, n_jobs=jobs)
    theirs = theirs if sparse else make_pipeline(StandardScaler(), theirs)
    compare(f"{name}: default", partial(ours.fit, X, y), {"scikit-learn": partial(theirs.fit, X, y)}, accuracy)
    bare = theirs if sparse else theirs[-1]
    compare(f"{name}: predict", partial(ours.predict, X), {"scikit-learn": partial(bare.predict, X)})
    if name not in ("float32", "Fortran order"):  # a text file has neither
        _command(name, X if sparse else X.round(3), y)


def shapes() -> None:
    heading(f"Other shapes, {EPOCHS} epochs, with accuracy on the training rows")
    for name, make in SHAPES.items():
        _one(name, *make())
    X, y = samples.dense(500_000, 12)
    words = {
        f"t{j}": pl.Series(X[:, j] * size).cast(pl.Int32).cast(pl.String) + "w" for j, size in enumerate([1, 2, 5, 20])
    }
    frame = pl.DataFrame(X[:, 4:].round(3)).with_columns(**words)
    encode = make_column_transformer((OneHotEncoder(), list(words)), remainder=StandardScaler())
    peer = {"scikit-learn": partial(make_pipeline(encode, peers.sgd(EPOCHS, average=True)).fit, frame, y)}
    compare(
        "Text and numbers: default",
        partial(Trainer(epochs=EPOCHS, features="plain").fit, frame, y),
        peer,
        lambda model: model.score(frame, y),
    )
    _command("Text and numbers", frame, y)

"""The other tools, each at its fastest settings for the job."""

import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from sklearn.linear_model import Perceptron, SGDClassifier
from sklearn.svm import LinearSVC

from fastperc.base.arrays import Array

# What a practised user would write in place of the command. Arguments: train, test, and the job.
SCRIPT = """
import json, sys
import numpy as np, polars as pl
from sklearn.linear_model import Perceptron, SGDClassifier
def read(path):
    with open(path) as file:
        width = file.readline().count(",") + 1
    cells = pl.read_csv(path, has_header=False, schema={str(j): pl.UInt8 for j in range(width)}).to_numpy(order="c")
    return cells[:, 1:] / 255, cells[:, 0] > 4 if sys.argv[3] == "textbook" else cells[:, 0]
if sys.argv[3] == "textbook":
    model = Perceptron(tol=None, max_iter=30, shuffle=False, eta0=0.0001)
else:
    model = SGDClassifier(loss="perceptron", average=True, n_jobs=2, tol=None, max_iter=30,
                          penalty=None, learning_rate="constant", eta0=1)
print(json.dumps({"test_accuracy": model.fit(*read(sys.argv[1])).score(*read(sys.argv[2]))}))
"""


def plain(epochs: int = 30, **options: Any) -> Any:
    return Perceptron(tol=None, max_iter=epochs, n_jobs=2, **options)


def sgd(epochs: int = 30, **options: Any) -> Any:
    base = {"loss": "perceptron", "learning_rate": "constant", "eta0": 1, "penalty": None, "n_jobs": 2}
    return SGDClassifier(tol=None, max_iter=epochs, random_state=0, **base | options)


def liblinear() -> Any:
    """A linear SVM: its fastest solver here, at LIBLINEAR's own default tolerance."""
    return LinearSVC(C=0.01, loss="hinge", dual=True, tol=0.1, random_state=0)


class Predictor:
    def __init__(self, predict: Callable[[Any], Array]) -> None:
        self.predict = predict

    def score(self, X: Any, y: Array) -> float:
        return float(np.mean(self.predict(X) == y))


def mlpack(X: Array, y: Array, epochs: int = 30) -> Predictor:
    """File order and last weights are all that it offers."""
    import mlpack

    model = mlpack.perceptron(training=X, labels=y.astype(np.intp), max_iterations=epochs)["output_model"]
    return Predictor(
        lambda rows: mlpack.perceptron(input_model=model, test=np.array(rows, float))["predictions"].ravel()
    )


def vowpal_wabbit(X: Array, y: Array, epochs: int = 30) -> Callable[[], Predictor]:
    """Binary, with the hinge loss, as it has no perceptron. Its own cache is written before the timing."""
    from vowpalwabbit import Workspace

    folder = tempfile.TemporaryDirectory()
    text = Path(folder.name, "rows.vw")
    text.write_text("".join(f"{1 if label else -1} | {_pairs(row)}\n" for label, row in zip(y, X, strict=True)))

    def fit(passes: int = epochs) -> Predictor:
        options = f"--cache_file {folder.name}/cache --passes {passes} --holdout_off --loss_function hinge --sgd -b 12"
        workspace = Workspace(f"-d {text} {options} --quiet")
        return Predictor(lambda rows: np.array([workspace.predict(f"| {_pairs(row)}") > 0 for row in rows]))

    fit(2)
    return fit


def _pairs(row: Array) -> str:
    return " ".join(f"{j}:{row[j]:.4g}" for j in np.flatnonzero(row))


def write_libsvm(path: Path, X: Any, y: Array) -> None:
    pairs = pl.DataFrame({"row": np.repeat(np.arange(X.shape[0]), np.diff(X.indptr)), "j": X.indices, "x": X.data})
    lines = pairs.group_by("row", maintain_order=True).agg(pl.format("{}:{}", "j", "x").str.join(" ").alias("pairs"))
    frame = pl.DataFrame({"y": y[lines["row"].to_numpy()], "pairs": lines["pairs"]})
    frame.write_csv(path, include_header=False, separator=" ", quote_style="never")

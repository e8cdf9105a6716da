"""Small data sets, and ways to write and compare them."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from scipy import sparse

ROOT = Path(__file__).resolve().parent.parent
FIXTURES = ROOT / "tests" / "fixtures"
FASTPERC = [sys.executable, "-m", "fastperc"]
posix = pytest.mark.skipif(sys.platform == "win32", reason="it needs fork, signals, modes or pseudo-terminals")
linux = pytest.mark.skipif(sys.platform != "linux", reason="it needs Linux's limits or cache folders")

# Each keeps small whole numbers exact, and lands in the storage that it names.
STORAGES = {
    "uint8": lambda X: X,
    "int16": lambda X: -X,
    "float32": lambda X: X / 2,
    "float64": lambda X: X * (1 + 2.0**-30),
    "sparse": sparse.csr_array,
}


def blobs(rows=120, width=7, classes=3, seed=0, density=0.6, high=9):
    """Small whole numbers, some of them 0, with noisy linear classes."""
    rng = np.random.default_rng(seed)
    X = rng.integers(1, high + 1, (rows, width)) * (rng.random((rows, width)) < density)
    scores = (X - X.mean(axis=0)) @ rng.normal(size=(width, classes))
    y = (scores + rng.normal(size=scores.shape) * scores.std() / 3).argmax(axis=1)
    y[:classes] = range(classes)
    return X.astype(float), y


def dense(X):
    return X.toarray() if sparse.issparse(X) else X


def text_of(rows, separator=",", end="\n"):
    return "".join(separator.join(f"{c:g}" if isinstance(c, float) else str(c) for c in row) + end for row in rows)


def write(name, content):
    path = Path(name)
    path.parent.mkdir(parents=True, exist_ok=True)
    content = content if isinstance(content, str | bytes) else text_of(content)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return name


def table(X, y, header=True):
    names = [["label", *(f"x{j}" for j in range(X.shape[1]))]] * header
    return names + [[label, *row] for label, row in zip(np.asarray(y).tolist(), X.tolist(), strict=True)]


def libsvm(X, y):
    return "".join(
        " ".join([str(label), *(f"{j}:{x!r}" for j, x in enumerate(row) if x)]) + "\n"
        for label, row in zip(y, X.tolist(), strict=True)
    )


def assert_same(a, b):
    np.testing.assert_array_equal(a.coef, b.coef)
    np.testing.assert_array_equal(a.intercept, b.intercept)


def process(args, **options):
    return subprocess.run([*FASTPERC, *args.split()], capture_output=True, text=True, timeout=300, **options)


def capped(limit, size):
    """A `preexec_fn` that sets this resource limit."""
    import resource

    return lambda: resource.setrlimit(getattr(resource, limit), (size, size))


def python(code, **options):
    return subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, timeout=300, **options)


def training_rows(run):
    return run.setup.training.first(lambda data: data)

"""The main job, at full size."""

import hashlib
from pathlib import Path

import numpy as np
import pytest
from helpers import FIXTURES, ROOT

from fastperc import Model, Trainer
from scripts.mnist_to_csv import write_csv

TRACE = np.loadtxt(FIXTURES / "classic-trace.csv", int, delimiter=",", skiprows=1).tolist()


def assert_textbook(model):
    assert [[epoch.epoch, epoch.mistakes, epoch.test_errors] for epoch in model.history] == TRACE
    assert model.intercept[0] == pytest.approx(-0.0034, abs=1e-12)
    assert model.scaled_coef.sum() == pytest.approx(0.280419215686, abs=1e-12)
    assert np.linalg.norm(model.scaled_coef) == pytest.approx(0.051037650547, abs=1e-12)


def test_the_textbook_command_cached_or_not(mnist, cli):
    write_csv(Path("train.csv"), *mnist[:2])
    write_csv(Path("test.csv"), *mnist[2:])
    assert hashlib.md5(Path("train.csv").read_bytes()).hexdigest() == "5b49cf1b57fb9d6102b559d59d99df7c"
    for option, cache in [("--no-cache", "off"), ("", "miss"), ("", "hit")]:
        *epochs, done = cli(f"train train.csv test.csv --classic --threshold 4 --json -o model.npz {option}").events
        assert [[epoch["epoch"], epoch["mistakes"], epoch["test_errors"]] for epoch in epochs] == TRACE
        assert (done["cache"], done["train_rows"], done["features"], done["test_accuracy"]) == (
            cache,
            60_000,
            784,
            0.8172,
        )
        assert_textbook(Model.load("model.npz"))
    result = cli("train train.csv test.csv")
    assert result.err.count("cache hit") == 2  # without --threshold, the entries serve as well
    assert "Test accuracy 92.91%" in result.out


@pytest.mark.parametrize("dtype", [np.uint8, np.float64])
def test_the_textbook_run_from_arrays(mnist, dtype):
    X, y, X_test, y_test = mnist
    assert_textbook(Trainer(classic=True, threshold=4).fit(X.astype(dtype), y, test=(X_test.astype(dtype), y_test)))


@pytest.mark.parametrize(
    ("options", "least"), [({}, 0.925), ({"threshold": 4}, 0.87), ({"kernel": "rbf"}, 0.981)], ids=str
)
def test_default_accuracy(mnist, options, least):
    assert Trainer(**options).fit(*mnist[:2]).score(*mnist[2:]) >= least


def test_the_idx_files_train_as_they_are(cli):
    files = [str(ROOT / f"data/mnist/{part}-images-idx3-ubyte.gz") for part in ("train", "t10k")]
    done = cli(["train", *files, "--classic", "--threshold=4", "--epochs=1", "--json", "--no-cache"]).events[-1]
    assert done["test_errors"] == TRACE[0][2]


def test_the_hardest_rows_are_the_flipped_ones(mnist):
    X, y, rng = mnist[0], mnist[1].copy(), np.random.default_rng(0)
    flipped = rng.choice(len(y), 1200, replace=False)
    y[flipped] = (y[flipped] + rng.integers(1, 10, 1200)) % 10
    hardest = Trainer().fit(X, y).hardest(X, y, 1000)
    assert np.isin([row.row for row in hardest], flipped).sum() >= 700

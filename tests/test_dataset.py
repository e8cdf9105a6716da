"""Several files as one data set, and rows that do not fit in memory."""

import numpy as np
import pytest
from helpers import assert_same, blobs, libsvm, table, text_of, training_rows, write

from fastperc import DataError, Source, Trainer, cross_validate
from fastperc.base import limits
from fastperc.tables.inputs import Input
from fastperc.tables.readers.plan import Request
from fastperc.tables.table import Table
from scripts.examples import animals

X, Y = blobs(4000, 12)


@pytest.fixture
def squeeze(monkeypatch):
    return lambda: monkeypatch.setattr(limits, "default_memory", lambda: 150_000)


def test_parts_share_one_schema():
    header, *rows = animals()
    rows.sort(key=lambda row: row[-1])
    for n in range(3):  # each has one class, and the last has its columns in another order
        write(f"parts/{n}.csv", [row[:: -1 if n == 2 else 1] for row in [header, *rows[30 * n : 30 * n + 30]]])
    whole, parts = (
        Trainer(features="plain").fit(rows) for rows in (write("whole.csv", [header, *rows]), "parts/*.csv")
    )
    assert parts.feature_names == whole.feature_names
    np.testing.assert_allclose(parts.decision_function("parts/*.csv"), whole.decision_function("whole.csv"))
    write("parts/3.csv", [header[1:-2] + header[-1:], [1, "fur", "cat"]])
    with pytest.raises(DataError, match=r"parts.3\.csv: it lacks the training column 'legs'"):
        Trainer().fit("parts/*.csv")


def test_sparse_parts_may_differ_in_width():
    write("1.svm", libsvm(X[:2000] * (np.arange(12) < 5), Y[:2000]))
    write("2.svm", libsvm(X[2000:], Y[2000:]))
    rows = np.vstack([X[:2000] * (np.arange(12) < 5), X[2000:]])
    assert_same(Trainer(scale="common").fit("?.svm"), Trainer(scale="common").fit(rows, Y))


@pytest.mark.parametrize("content", [table(X / 7, Y), libsvm(X, Y), animals(4000)], ids=["numbers", "sparse", "mixed"])
@pytest.mark.parametrize(
    "options", [{}, {"holdout": 0.2, "penalty": "l1", "class_weight": "balanced"}], ids=["plain", "options"]
)
@pytest.mark.parametrize("cache", [True, False])
def test_streaming_in_file_order_equals_memory(squeeze, content, options, cache):
    source, trainer = (
        Source(write("data", content), cache=cache),
        Trainer(shuffle=False, epochs=2, features="plain", **options),
    )
    expected = trainer.fit(source)
    scores, hardest = expected.decision_function(source), expected.hardest(source)
    squeeze()
    run = trainer.start(source)
    assert not training_rows(run).resident
    model = run.finish()
    assert_same(model, expected)
    np.testing.assert_array_equal(model.decision_function(source), scores)
    assert model.hardest(source) == hardest


def test_a_streamed_file_sorted_by_class_trains_well(squeeze):
    order = np.argsort(Y)
    path = write("sorted.csv", table(X[order], Y[order]))
    expected = Trainer(epochs=3, features="plain").fit(path).score(X, Y)
    squeeze()
    run = Trainer(epochs=3, features="plain").start(path)
    blocks = list(training_rows(run).blocks(np.random.default_rng(0).shuffle))
    assert len(blocks) > 10
    assert sorted(row.tobytes() for block in blocks for row in block.rows) == sorted(
        row.tobytes() for row in X.astype(np.uint8)
    )
    assert run.finish().score(X, Y) > expected - 0.01
    assert cross_validate(path, epochs=3, features="plain").best.mean > expected - 0.02
    with pytest.raises(DataError, match="--kernel needs all rows"):
        Trainer(kernel="rbf").fit(path)


def test_kept_columns_follow_their_rows_across_files_and_blocks(squeeze, cli):
    header, *rows = animals(4000)
    write("a.csv", [header, *rows[:1500]])
    write("b.csv", text_of([header, *rows[1500:]]))
    cli("train a.csv b.csv --no-test -o model.npz --epochs 1")
    squeeze()
    labels = cli("predict model.npz a.csv b.csv").out.split()
    assert cli("predict model.npz a.csv b.csv --keep id").out.split() == [
        f"{row[0]},{label}" for row, label in zip(rows, labels, strict=True)
    ]


def test_dense_and_sparse_parts_stream_together(squeeze):
    np.savez("1.npz", X=X[:3000], y=Y[:3000])
    write("2.svm", libsvm(X[3000:], Y[3000:]))
    squeeze()
    trainer = Trainer(shuffle=False, scale="common", epochs=2)
    assert_same(trainer.fit(["1.npz", "2.svm"]), trainer.fit(X, Y))


def test_a_table_beyond_the_budget_is_sampled_a_stretch_at_a_time(monkeypatch):
    path = write("data.csv", table(X, Y))
    (whole,), (large,) = (Input.of(path).read(Request(), memory, 1) for memory in (10**9, 32_000))
    releases = []
    monkeypatch.setattr(Table, "release", lambda table: releases.append(table))
    picks, last = np.random.default_rng(0).permutation(4000)[:50], 12
    for read in (
        lambda one: one.column(last).values,
        lambda one: one.numbers(None, picks),
        lambda one: one.take(picks).matrix,
    ):
        expected = read(whole)
        assert not releases
        np.testing.assert_array_equal(read(large), expected)
        assert len(releases) > 20
        releases.clear()

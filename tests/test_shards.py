"""Training on real clusters of separate processes, on loopback."""

import os
import socket
from pathlib import Path

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import psutil
import pytest
from helpers import assert_same, blobs, libsvm, process, table, write

from fastperc import DataError, FastpercError, Model, SettingsError, Source, Trainer
from fastperc.cluster import client as shards
from scripts.examples import animals
from scripts.mnist_to_csv import write_csv

X, Y = blobs(20_000, 10)


@pytest.fixture(scope="module")
def client():
    with shards.connected(None, 2) as client:
        yield client


def write_parts(count=4, X=X, y=Y):
    for n, rows in enumerate(np.array_split(np.arange(len(y)), count)):
        write_csv(Path(f"part{n}.csv"), X[rows], y[rows])
    return "part*.csv"


def fit(client, rows, *args, **settings):
    rows = Source(rows, label=0) if rows == "part*.csv" else rows
    return Trainer(**{"epochs": 4, "features": "plain"} | settings).fit(rows, *args, client=client)


def test_a_local_cluster_listens_on_loopback_only(client):
    family = [psutil.Process(), *psutil.Process().children(recursive=True)]
    addresses = {c.laddr.ip for one in family for c in one.net_connections() if c.status == psutil.CONN_LISTEN}
    assert addresses == {"127.0.0.1"}


@pytest.mark.parametrize("content", [table(X / 7, Y), libsvm(X, Y), animals()], ids=["numbers", "sparse", "mixed"])
@pytest.mark.parametrize(
    "options", [{}, {"rule": "pa1", "multiclass": "ovr", "class_weight": "balanced"}], ids=["plain", "options"]
)
def test_one_shard_equals_local_training(client, content, options):
    assert_same(fit(client, write("data", content), **options), fit(None, "data", **options))


def test_the_model_depends_on_neither_the_workers_nor_the_door(client):
    expected = fit(client, write_parts())
    result = process("train part*.csv --label 0 --epochs 4 --features plain --workers 1 -o model.npz")
    assert result.returncode == 0, result.stderr
    assert "Training accuracy" in result.stdout
    assert_same(Model.load("model.npz"), expected)
    frame = dd.from_pandas(pd.DataFrame(X).add_prefix("x").assign(label=Y), npartitions=4)
    for args in [
        (da.from_array(X, (5000, 3)), da.from_array(Y, 700)),
        (frame,),
        (frame.drop(columns="label"), frame.label),
    ]:
        assert_same(Trainer(epochs=4, features="plain").fit(*args, client=client), expected)
    assert_same(Trainer(epochs=2).fit("part*.csv", client=client, resume=fit(client, "part*.csv", epochs=2)), expected)


def test_the_schema_is_agreed_over_all_shards(client):
    header, *rows = animals()
    for name in ("cat", "hen", "ray"):
        write(f"{name}.csv", [header, *(row for row in rows if row[-1] == name)])
    model, local = fit(client, "???.csv"), fit(None, "???.csv")
    assert model.schema == local.schema
    np.testing.assert_allclose(model.state.scaling.gain, local.state.scaling.gain)
    assert model.score("???.csv") > 0.95
    assert fit(client, "???.csv", multiclass="ovr", rule="pa1").score("???.csv") > 0.95


@pytest.mark.parametrize("by_class", [False, True])
def test_eight_shards_of_mnist_come_within_half_a_point(client, mnist, by_class):
    X, y, *test = mnist
    order = np.argsort(y, kind="stable") if by_class else np.arange(len(y))
    model = fit(client, write_parts(8, X[order], y[order]), epochs=30)
    assert model.score(*test) > Trainer().fit(X, y).score(*test) - 0.005


@pytest.mark.parametrize("split", ["a small shard of positives", "sorted by a feature", "many tiny shards"])
def test_no_way_of_splitting_the_rows_costs_a_point(client, split):
    rng = np.random.default_rng(0)
    y = np.arange(50_000) >= 48_000
    X = rng.normal(size=(len(y), 5)) + 1.4 * y[:, None]
    order = np.argsort(X[:, 0]) if split == "sorted by a feature" else np.arange(len(y))
    rows = 1250 if split == "many tiny shards" else 12_000
    model = Trainer(epochs=10).fit(da.from_array(X[order], (rows, 5)), da.from_array(y[order], rows), client=client)
    ours, local = model.evaluate(X, y), Trainer(epochs=10).fit(X, y).evaluate(X, y)
    assert model.history[0].rows == len(y)
    assert ours.accuracy > local.accuracy - 0.002
    assert ours.recall[1] > local.recall[1] - 0.01


def test_dask_frames_from_parquet_with_an_empty_partition_train_test_and_predict(client):
    whole = (
        pd.DataFrame(X)
        .add_prefix("x")
        .assign(kind=np.array(["a", "b"])[Y % 2], label=Y, part=np.arange(len(Y)) // 2500)
    )
    dd.from_pandas(whole, npartitions=8).to_parquet("frame")
    frame = dd.read_parquet(os.path.abspath("frame"))
    frame = frame[frame.part != 0]
    features, local = frame.drop(columns=["label", "part"]), whole[whole.part != 0]
    model = Trainer(epochs=3).fit(features, frame.label, test=(features, frame.label), client=client)
    assert model.history[0].rows == len(local)
    np.testing.assert_array_equal(model.predict(features), model.predict(local))
    assert model.history[-1].test_accuracy == model.score(features, frame.label) == model.score(local) > 0.8


def test_errors_name_their_cause(client):
    write_parts()
    with open("part2.csv", "a") as file:
        file.write("1,oops" + ",1" * 9 + "\n")
    with pytest.raises(DataError, match=r"part2\.csv: line 5,001, column '1': 'oops'"):
        fit(client, "part*.csv")
    with pytest.raises(DataError, match=r"worker on .*elsewhere\.csv: no such file"):
        fit(client, ["part0.csv", "elsewhere.csv"])
    for name, value in {"kernel": "rbf", "penalty": "l2", "holdout": 0.1, "calibrate": True}.items():
        with pytest.raises(SettingsError, match=f"--{name} cannot be distributed"):
            fit(client, "part0.csv", **{name: value})


def test_an_unreachable_scheduler(monkeypatch):
    monkeypatch.setattr(shards, "_WAIT_SECONDS", 1)
    with socket.socket() as ours:  # bound but not listening, so nothing else can be there
        ours.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{ours.getsockname()[1]}"
        with (
            pytest.raises(FastpercError, match=f"No Dask scheduler answers at {address}"),
            shards.connected(address, None),
        ):
            pass


def test_a_worker_killed_in_mid_epoch_changes_nothing(client):
    expected, marker = fit(client, write_parts()), os.path.abspath("killed")

    def sabotage():
        from fastperc.learners.linear.learner import LinearLearner

        learn, calls = LinearLearner.learn, []

        def learn_then_die(*args):
            calls.append(learn(*args))
            if len(calls) == 2:
                Path(marker).touch()
                psutil.Process().kill()
            return calls[-1]

        LinearLearner.learn = learn_then_die

    client.run(sabotage, workers=sorted(client.nthreads())[:1])
    assert_same(fit(client, "part*.csv"), expected)
    assert os.path.exists(marker)

"""`Trainer`, `Run` and `Model` from Python, and the invariants that hold for every rule."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from helpers import STORAGES, assert_same, blobs, dense, write
from scipy import sparse
from sklearn import datasets
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import PredefinedSplit, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from fastperc import DataError, Model, ModelError, SettingsError, Source, Trainer, cross_validate
from fastperc.base.arrays import narrowed
from fastperc.learners.linear import workspace
from fastperc.training import splits
from scripts.examples import animals

VARIANTS = [
    {},
    {"rule": "pa2", "multiclass": "ovr", "scale": "standard"},
    {"penalty": "elasticnet", "alpha": 0.003, "scale": "standard"},
    {"holdout": 0.3, "keep_best": True, "calibrate": True},
]


@pytest.mark.parametrize("storage", ["uint8", "float64", "sparse"])
@pytest.mark.parametrize("options", VARIANTS, ids=str)
def test_invariants(monkeypatch, storage, options):
    X, y = blobs()
    X = STORAGES[storage](X)
    before = dense(X).copy(), y.copy()
    whole = Trainer(epochs=30, **options).fit(X, y)
    assert not np.array_equal(whole.coef, Trainer(seed=1, **options).fit(X, y).coef)

    Trainer(epochs=10, **options).fit(X, y).save("ten.npz")
    resumed = Trainer(epochs=20).fit(X, y, resume="ten.npz")
    assert_same(resumed, whole)
    assert (resumed.epoch, resumed.calibration, len(resumed.history)) == (whole.epoch, whole.calibration, 30)

    whole.save("whole.npz")
    loaded = Model.load("whole.npz")
    np.testing.assert_array_equal(loaded.decision_function(X), whole.decision_function(X))
    assert (loaded.settings, loaded.schema, loaded.history) == (whole.settings, whole.schema, whole.history)

    monkeypatch.setattr(workspace, "_STRIDE", 1000)
    assert_same(Trainer(**options).fit(X, y), whole)
    np.testing.assert_array_equal(dense(X), before[0])
    np.testing.assert_array_equal(y, before[1])


def read_only(X):
    X = X.copy()
    X.flags.writeable = False
    return X


def wide_indices(X):
    X = sparse.csr_array(X)
    X.indices, X.indptr = X.indices.astype(np.int64), X.indptr.astype(np.int64)
    return X


def unsorted_duplicates(X):
    rows, columns = np.nonzero(X[:, ::-1])
    columns, starts = X.shape[1] - 1 - columns, np.append(0, np.cumsum((X != 0).sum(axis=1) * 2))
    return sparse.csr_array((np.repeat(X[rows, columns] / 2, 2), np.repeat(columns, 2), starts), X.shape)


@pytest.mark.parametrize(
    "form",
    [
        *[lambda X, t=t: X.astype(t) for t in ("i1", "u2", "i4", "u8", "f2", "f4", ">f8", np.longdouble, object)],
        np.asfortranarray, read_only, np.ndarray.tolist, lambda X: np.repeat(X, 2, axis=1)[:, ::2],
        sparse.csc_matrix, sparse.coo_array, wide_indices, unsorted_duplicates, pd.DataFrame, pl.DataFrame,
    ],
)  # fmt: skip
def test_any_form_of_the_same_numbers_gives_the_same_model(form):
    X, y = blobs()
    expected, model = (Trainer(scale="common", features="plain").fit(rows, y) for rows in (X, form(X)))
    assert_same(model, expected)
    np.testing.assert_array_equal(model.predict(form(X)), expected.predict(X))


@pytest.mark.parametrize("late", [0.5, 300, -1, 0.1, 2**40 + 1])
def test_narrowing_is_exact_when_the_odd_value_comes_last(late):
    X = np.ones((900_000, 3))
    X[-1, -1] = late
    np.testing.assert_array_equal(narrowed(X), X)


@pytest.mark.parametrize("names", [["b", "a", "c"], [10, -5, 10**6], [2.0, 1.0, 3.0], ["10", "2", "02"], [True, False]])
def test_predictions_are_of_the_labels_own_type(names):
    y = np.array(names)[np.arange(60) % len(names)]
    X = np.eye(3)[np.arange(60) % len(names)]
    predicted = Trainer().fit(X, y).predict(X)
    np.testing.assert_array_equal(predicted, y)
    assert predicted.dtype.kind == y.dtype.kind


X, Y = blobs(20)


def spoiled(value):
    return np.where(np.arange(X.size).reshape(X.shape) == 33, value, X)


@pytest.mark.parametrize(
    ("X", "y", "cause"),
    [
        (spoiled(np.nan), Y, "NaN"),
        (spoiled(np.inf), Y, "infinity"),
        (sparse.csr_array(spoiled(np.nan)), Y, "NaN"),
        (spoiled(1e308), Y, r"1e\+308"),
        (X * 1e-200 * (np.arange(7) < 2), Y, "too small"),
        (X[0], Y, "two dimensions"),
        (X[:0], Y[:0], "no rows"),
        (X + 1j, Y, "real numbers"),
        (X, Y[1:], "each of the 20 rows"),
        (X, None, "missing"),
        (X, Y * 0, "one class"),
        (X, np.linspace(0, 1, 20), "continuous"),
        (X, np.where(Y, Y, np.nan), "NaN"),
        (X, [None, *Y[1:]], "missing labels"),
    ],
)
def test_bad_arrays_are_refused(X, y, cause):
    with pytest.raises(DataError, match=cause):
        Trainer().fit(X, y)


@pytest.mark.parametrize("index", [-1, 7, 2**31 - 1])
def test_a_damaged_sparse_matrix_never_reaches_a_kernel(index):
    bad = sparse.csr_array(X)
    bad.indices[5] = index
    for call in (lambda: Trainer().fit(bad, Y), lambda: Trainer().fit(X, Y).predict(bad)):
        with pytest.raises(DataError, match="damaged"):
            call()


@pytest.mark.parametrize(
    ("rows", "cause"), [(spoiled(np.nan), "NaN"), (X[:, 1:], "6 features"), (sparse.csr_array(X[:, 1:]), "6 features")]
)
def test_bad_rows_are_not_predicted(rows, cause):
    model = Trainer().fit(X, Y)
    for call in (model.predict, lambda rows: model.score(rows, Y)):
        with pytest.raises(DataError, match=cause):
            call(rows)


@pytest.mark.parametrize(
    "options",
    [{"epochs": 0}, {"epochs": 2.5}, {"lr": np.nan}, {"scale": "big"}, {"shuffle": "no"}, {"memory": "1kB"},
     {"alpha": 1}, {"class_weight": "7=2"}, {"class_weight": {0: -1}}, {"patience": 2},
     {"threshold": 1, "positive": "2"}, {"epoch": 3}],
    ids=str,
)  # fmt: skip
def test_bad_settings_are_refused_by_name(options):
    with pytest.raises(SettingsError, match=next(iter(options)).replace("_", "-")):
        Trainer(**options).fit(X, Y)


def test_single_settings_override_classic():
    model = Trainer(classic=True, average=True).fit(X, Y)
    assert (model.settings.average, model.settings.shuffle, model.settings.lr) == (True, False, 0.0001)


def test_classic_alone_counts_a_tie_as_an_error():
    rows, y, test = [[1, 0], [0, 1]], [0, 1], ([[1, 1]], [0])
    errors = [
        Trainer(classic=c, shuffle=False, average=False).fit(rows, y, test=test).history[-1].test_errors
        for c in (True, False)
    ]
    assert errors == [1, 0]


def test_stepping_shows_each_epochs_model():
    X, y = blobs(30_000, 50)
    run = Trainer(epochs=4, threads=2).start(X, y, test=(X[:999], y[:999]))
    with pytest.raises(ModelError, match="No epoch"):
        run.model()
    for epoch in run:
        assert_same(run.model(), Trainer(epochs=epoch.epoch).fit(X, y))
        assert epoch.test_accuracy == run.model().score(X[:999], y[:999])


def test_partial_fit_equals_fit_and_takes_new_classes():
    X, y = blobs(300)
    stepwise = Trainer()
    for _ in range(5):
        model = stepwise.partial_fit(X, y)
    assert_same(model, Trainer(epochs=5).fit(X, y))
    growing = Trainer()
    growing.partial_fit(X[y == 2], y[y == 2], classes=[1, 2])
    assert growing.partial_fit(X[y > 0], y[y > 0]).classes.tolist() == [1, 2]
    for _ in range(20):
        model = growing.partial_fit(X, y)
    assert model.classes.tolist() == [0, 1, 2]
    assert model.score(X, y) > 0.75
    with pytest.raises(SettingsError, match=r"--seed is 0 in the model"):
        Trainer(seed=1).fit(X, y, resume=model)


def test_the_holdout_is_stratified_and_unseen():
    X, y = blobs(400)
    held = splits.held_out(y, 0.25, 0)
    assert abs(np.bincount(y[held]) - np.bincount(y) / 4).max() < 1
    X[held.argmax(), 0] = 1e6  # it would change the scaling if it leaked
    model = Trainer(holdout=0.25).fit(X, y)
    assert_same(model, Trainer().fit(X[~held], y[~held]))
    assert model.history[-1].validation_accuracy == model.score(X[held], y[held])


def test_patience_keeps_the_best_validation_epoch_whatever_the_test_rows():
    X, y = blobs(600)
    trainer, own = Trainer(patience=3, average=False, epochs=200), (X[400:], y[400:])
    model = trainer.fit(X[:400], y[:400], validation=own, test=(X[:50], (y[:50] + 1) % 3))
    accuracies = [epoch.validation_accuracy for epoch in model.history]
    assert model.epoch == np.argmax(accuracies) + 1 == len(accuracies) - 3
    assert model.score(*own) == max(accuracies)
    assert_same(model, trainer.fit(X[:400], y[:400], validation=own))


def test_the_pocket_works_on_training_rows_and_tol_on_the_loss():
    X, y = blobs(300)
    model = Trainer(keep_best=True, average=False).fit(X, y)
    assert model.score(X, y) == max(epoch.train_accuracy for epoch in model.history)
    assert len(Trainer(tol=1e9).fit(X, y).history) == 6


@pytest.mark.parametrize("classes", [2, 5])
def test_probabilities_are_calibrated(classes):
    X, y = blobs(12_000, 10, classes)
    p = Trainer(calibrate=True, holdout=0.4).fit(X[:8000], y[:8000]).predict_proba(X[8000:])
    np.testing.assert_allclose(p.sum(axis=1), 1)
    right, sure = p.argmax(axis=1) == y[8000:], p.max(axis=1)
    for some in np.array_split(np.argsort(sure), 4):
        assert abs(right[some].mean() - sure[some].mean()) < 0.05
    with pytest.raises(ModelError, match="--calibrate"):
        Trainer().fit(X, y).predict_proba(X)


def test_files_and_frames_give_the_same_model():
    path = write("animals.csv", animals())
    expected, polars, pandas = Trainer().fit(path), pl.read_csv(path), pd.read_csv(path)
    mixed = pandas.astype({"coat": "category", "mass": "Float64"})
    for args in [
        (Source(path, label="class"),),
        (polars,),
        (pandas, "class"),
        (mixed.drop(columns="class"), mixed["class"]),
    ]:
        model = Trainer().fit(*args)
        assert_same(model, expected)
        for rows in (path, polars, pandas[["legs", "coat", "mass"]]):
            np.testing.assert_array_equal(model.predict(rows), expected.predict(path))
        assert model.score(path) == model.score(polars) == model.score(pandas, pandas["class"]) > 0.95
    with pytest.raises(DataError, match="no numbers"):
        expected.predict(np.zeros((1, 5)))


def test_scaling_is_chosen_from_the_values_not_their_storage(mnist):
    pixels, counts = mnist[0][:500], (blobs(500, density=1)[0] * [1, 2, 4, 8, 16, 20, 28]).astype(np.uint8)
    for X, kind in [(pixels, "common"), (counts, "standard")]:
        for rows in (X, X / 255, sparse.csr_array(X)):
            assert Trainer(epochs=1).fit(rows, mnist[1][:500]).state.scaling.kind == kind


@pytest.mark.parametrize("name", ["wine", "digits", "iris", "breast_cancer"])
def test_defaults_come_close_to_logistic_regression(name):
    X, y = getattr(datasets, f"load_{name}")(return_X_y=True)
    search = cross_validate(X, y)
    peer = make_pipeline(StandardScaler(), LogisticRegression(max_iter=1000))
    assert search.best.mean > cross_val_score(peer, X, y, cv=PredefinedSplit(splits.folds(y, 5, 0))).mean() - 0.02


def test_cross_validation_equals_fitting_each_fold_apart():
    X, y = blobs(3000, 70)
    X, fold = X * np.pi, splits.folds(y, 3, 0)
    assert max(np.ptp(np.bincount(fold[y == k])) for k in range(3)) <= 1
    search = cross_validate(X, y, folds=3, grid={"margin": [0, 50], "average": [True, False]}, threads=2)
    assert len(search.trials) == 4
    for trial in search.trials:
        fits = [Trainer(**trial.choice).fit(X[fold != k], y[fold != k]) for k in range(3)]
        assert trial.scores == [model.score(X[fold == k], y[fold == k]) for k, model in enumerate(fits)]
    assert_same(search.refit(), Trainer(**search.best.choice).fit(X, y))


@pytest.mark.parametrize("size", [1, 100])
def test_partial_fit_learns_from_columns_that_were_constant_at_first(size):
    X = np.random.default_rng(0).normal(size=(600, 3))
    X[:100, 0] = 0
    trainer, y = Trainer(), X[:, 0] > 0
    for start in range(0, 600, size):
        model = trainer.partial_fit(X[start : start + size], y[start : start + size], classes=[False, True])
    assert model.score(X[100:], y[100:]) > 0.9


def test_finishing_after_some_steps_equals_one_run():
    X, y = blobs(30_000, 50)
    run = Trainer(epochs=3, threads=2).start(X, y, test=(X[:99], y[:99]))
    next(run)
    assert_same(run.finish(), Trainer(epochs=3).fit(X, y))


def test_stale_epochs_carry_over_on_the_same_rows_only():
    X, y = blobs(600)
    options = {"holdout": 0.3, "patience": 8, "epochs": 200}
    whole = Trainer(**options).fit(X, y)
    part = Trainer(**options | {"epochs": len(whole.history) - 3}).fit(X, y)
    assert len(Trainer().fit(X, y, resume=part).history) == len(whole.history)
    X, y = blobs(600, seed=1)
    assert len(Trainer().fit(X, y, resume=whole).history) > len(whole.history) + 8


def test_odd_labels_come_back_equal():
    X, which = np.eye(2)[np.arange(40) % 2], np.arange(40) % 2
    for y in (np.array([0.1, 0.2], np.float32)[which], np.array([1, 2**63 + 1], np.uint64)[which]):
        assert Trainer().fit(X, y).predict(X).tolist() == y.tolist()
    frame = pl.DataFrame({"a": X[:, 0] + 0.5, "label": which.astype(str)})
    assert Trainer().fit(frame.lazy()).predict(frame).tolist() == frame["label"].to_list()
    with pytest.raises(DataError, match="missing labels"):
        Trainer().fit(X, [np.nan, *"ab" * 19, "a"])


def test_misshapen_arguments_are_refused():
    for call in [
        lambda: Trainer().fit(X, Y, initial=(np.ones((7, 3)), np.ones(3))),
        lambda: Trainer().fit(X, Y, initial=np.ones((3, 7))),
        lambda: Trainer().fit(X, Y, resume=3),
        lambda: cross_validate(X, Y, grid={"margin": 1}),
        lambda: cross_validate(X, Y, folds=2.5),
        lambda: Trainer().fit(X, Y).hardest(X, Y, -1),
    ]:
        with pytest.raises((DataError, SettingsError)):
            call()

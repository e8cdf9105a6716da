"""Inputs on which the default settings could give a wrong model without a word."""

import numpy as np
import pandas as pd
import pytest
from helpers import assert_same, blobs, table, training_rows, write
from scipy import sparse
from sklearn.datasets import load_iris
from sklearn.metrics import roc_auc_score

from fastperc import DataError, Model, Trainer, cross_validate
from fastperc.features.pipeline import Features
from fastperc.training import splits

PLAIN = {"features": "plain"}


def separable(rows=4000, seed=0):
    X = np.random.default_rng(seed).normal(size=(rows, 4))
    return X, X[:, 0] + X[:, 1] > 0


def test_one_refund_does_not_scale_the_categories_away():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({name: rng.choice(list("uvwxyz"), 2000) for name in "abc"}).assign(refund=0)
    frame.loc[7, "refund"] = 5000
    y = frame.a < "x"
    assert Trainer(**PLAIN).fit(frame, y).score(frame, y) == 1


@pytest.mark.parametrize("pixel", [0, 406], ids=["corner", "centre"])
def test_one_far_off_pixel_costs_nothing(mnist, pixel):
    X, y = mnist[0][:5000].astype(np.float32), mnist[1][:5000]
    clean = Trainer(epochs=10).fit(X, y).score(*mnist[2:])
    X[17, pixel] = 999_999
    model = Trainer(epochs=10).fit(X, y)
    assert model.state.scaling.kind == "common"
    assert model.score(*mnist[2:]) > clean - 0.005


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array, pd.DataFrame])
@pytest.mark.parametrize(("value", "rows"), [(99_999, 1), (-1e30, 3), (-999, 200)])
@pytest.mark.parametrize("kernel", [None, "rbf"])
def test_far_off_values_cost_the_other_rows_nothing(form, value, rows, kernel):
    (X, y), test = separable(), separable(seed=1)
    clean = Trainer(kernel=kernel, **PLAIN).fit(X, y).score(*test)
    X[:rows, 0] = value
    assert Trainer(kernel=kernel, **PLAIN).fit(form(X), y).score(form(test[0]), test[1]) > clean - 0.01


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array, pd.DataFrame])
def test_a_far_off_value_in_an_idle_column_does_not_decide_a_prediction(form):
    X, y = separable()
    model = Trainer(**PLAIN).fit(form(X), y)
    X[:, 3] = np.where(np.arange(len(X)) % 2, 99_999, -99_999)
    assert np.mean(model.predict(form(X)) == y) == model.score(form(X), y) > 0.9
    X[0, 3] = np.inf
    with pytest.raises(DataError, match="inf"):
        model.predict(form(X))


def test_far_off_values_keep_their_order_and_their_meaning():
    rng = np.random.default_rng(0)
    y = rng.integers(0, 3, 3000)
    X = np.column_stack([np.array([0, 1, 1000])[y], rng.normal(size=3000)])
    assert Trainer().fit(X, y).score(X, y) > 0.99
    rare = rng.random(20_000) < 0.002
    X = rng.normal(size=(20_000, 2)) + np.outer(rare, [500, 0])
    report = Trainer().fit(X, rare).evaluate(X, rare)
    assert min(report.recall[1], report.precision[1]) > 0.9


@pytest.mark.parametrize("scale", ["standard", "common"])
def test_a_scaling_that_is_asked_for_keeps_its_definition(scale):
    X, y = separable()
    X[0, 0] = 99_999
    factor = Trainer(scale=scale).fit(X, y).state.scaling.factors(4)[0]
    assert factor == pytest.approx(1 / (X[:, 0].std() if scale == "standard" else 99_999))


@pytest.mark.parametrize("scale", ["auto", "standard"])
def test_a_constant_column_with_gaps_gets_no_weight(scale):
    X, y = separable()
    frame = pd.DataFrame(X).add_prefix("x").assign(price=np.where(np.arange(len(X)) % 20, 19.99, np.nan))
    model = Trainer(scale=scale, **PLAIN).fit(frame, y)
    assert abs(model.coef[0, -1]) < 1e-6
    assert model.score(frame.assign(price=20.0), y) > 0.99


@pytest.mark.parametrize("size", [1, 100])
def test_scaling_follows_a_stream_and_its_history_is_bounded(size):
    X, y = separable(150 * size + 1000)
    X = np.column_stack([X * [1, 1000, 1, 1], 1.7e9 + 60 * np.arange(len(X))])
    trainer = Trainer()
    for start in range(0, len(X), size):
        model = trainer.partial_fit(X[start : start + size], y[start : start + size], classes=[False, True])
    assert model.score(X[-1000:], y[-1000:]) > (0.98 if size > 1 else 0.95)
    assert (len(model.history), model.epoch, model.state.clock) == (100, len(X) // size, len(X))
    model.save("model.npz")
    assert_same(Trainer().partial_fit(X, y, resume="model.npz"), trainer.partial_fit(X, y))


def test_a_stream_learns_categories_that_come_later():
    trainer = Trainer()
    for letters in ["ab"] * 3 + ["abcd"] * 5:
        frame = pd.DataFrame({"kind": list(letters * 50), "size": np.arange(50 * len(letters)) % 7 + 0.5})
        y = frame.kind.isin(["a", "c"])
        model = trainer.partial_fit(frame, y)
    assert model.score(frame, y) == 1


@pytest.mark.parametrize("options", [{}, {"kernel": "rbf"}, {"rule": "logistic"}], ids=str)
@pytest.mark.parametrize("factor", [1 / 150, 1e6])
def test_multiplying_all_weights_changes_no_prediction(options, factor):
    X, y = load_iris(return_X_y=True)
    weights = np.random.default_rng(0).uniform(0.5, 2, len(y))
    expected = Trainer(**options).fit(X, y, sample_weight=weights)
    scaled = Trainer(**options).fit(X, y, sample_weight=weights * factor)
    np.testing.assert_allclose(scaled.decision_function(X), expected.decision_function(X), atol=1e-6)
    by_class = Trainer(class_weight=dict.fromkeys(range(3), factor), **options).fit(X, y)
    np.testing.assert_array_equal(by_class.predict(X), Trainer(**options).fit(X, y).predict(X))


@pytest.mark.parametrize("change", ["appended", "prepended", "shuffled"])
@pytest.mark.parametrize("kernel", [None, "rbf"])
def test_rows_that_were_learned_never_validate(change, kernel):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(600, 800)).round(2), rng.integers(0, 2, 600)
    orders = {"appended": np.arange(600), "prepended": np.roll(np.arange(600), 100), "shuffled": rng.permutation(600)}
    Trainer(holdout=0.2, kernel=kernel).fit(X[:500], y[:500]).save("model.npz")
    learned = set(np.flatnonzero(~splits.held_out(y[:500], 0.2, 0)))
    model = Model.load("model.npz")
    for order in (orders[change], orders[change], np.arange(500)):
        run = Trainer(epochs=2).start(X[order], y[order], resume=model)
        assert learned.isdisjoint(order[run.validation.mask])
        learned.update(order[training_rows(run).mask])
        model = run.finish()
        assert model.history[-1].validation_accuracy < 0.65
    with pytest.raises(DataError, match="learned from all these rows"):
        Trainer().fit(X[sorted(learned)], y[sorted(learned)], resume=model)


def mixed(rows=600):
    rng = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "size": np.where(rng.random(rows) < 0.1, np.nan, rng.normal(size=rows)),
            "kind": rng.choice(["u", "v", "w"], rows),
            "day": pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(0, 20, rows), "D"),
            "label": rng.integers(0, 2, rows),
        }
    )


def spoiled(frame, rows):
    changed = frame.copy()
    changed.loc[rows, ["size", "kind", "day"]] = 7.5, "new", pd.Timestamp("2031-07-04 15:00")
    return changed


def test_validation_rows_shape_no_feature():
    frame = mixed()
    held = splits.held_out(frame.label.to_numpy(), 0.25, 0)
    model, other = (Trainer(holdout=0.25).fit(rows) for rows in (frame, spoiled(frame, held)))
    assert model.feature_names == other.feature_names
    np.testing.assert_array_equal(model.decision_function(frame), other.decision_function(frame))
    np.testing.assert_array_equal(model.decision_function(frame), Trainer().fit(frame[~held]).decision_function(frame))


def test_a_fold_shapes_no_feature_of_its_own_model(monkeypatch):
    frame, fitted, fit = mixed(), [], Features.fit
    monkeypatch.setattr(Features, "fit", lambda *args: fitted.append(fit(*args)) or fitted[-1])
    for rows in (frame, spoiled(frame, splits.folds(frame.label.to_numpy(), 3, 0) == 0)):
        cross_validate(rows, folds=3, threads=1, **PLAIN)
    assert repr(fitted[0]) == repr(fitted[3])
    assert repr(fitted[1]) != repr(fitted[4])


def rare_positives(rows, seed):
    rng = np.random.default_rng(seed)
    y = rng.random(rows) < 0.01
    return rng.normal(size=(rows, 3)) + y[:, None], y.astype(int)


@pytest.mark.parametrize("weights", ["", "--class-weight balanced"])
def test_the_label_follows_from_the_probabilities_by_the_printed_rule(cli, weights):
    X, y = rare_positives(20_000, 0)
    trained = cli(f"train {write('data.csv', table(X, y))} --calibrate --features plain -o model.npz {weights}")
    cutoff = float(trained.err.split("probability is over ")[1].split(",")[0]) if weights else 0.5
    assert ("the likeliest class" in trained.err) == (not weights)
    model = Model.load("model.npz")
    p, labels = model.predict_proba(X)[:, 1], model.predict(X)
    clear = abs(p / cutoff - 1) > 0.01  # the rule is printed to three digits
    np.testing.assert_array_equal(labels[clear], p[clear] > cutoff)
    assert p.mean() == pytest.approx(y.mean(), rel=0.3)
    np.testing.assert_allclose(model.decision_function(X), (X @ model.coef.T + model.intercept)[:, 0], atol=1e-9)


@pytest.mark.parametrize("spoil", ["a far-off row", "reversed labels"])
def test_probabilities_rise_with_scores(spoil):
    (X, y), (X_own, y_own) = separable(), separable(500, seed=1)
    if spoil == "a far-off row":
        X_own[0], y_own[0] = 1e7, False
    model = Trainer(calibrate=True, scale="standard").fit(
        X, y, validation=(X_own, ~y_own if "labels" in spoil else y_own)
    )
    p = model.predict_proba(X)[:, 1]
    assert roc_auc_score(y, p) > 0.999
    assert "labels" in spoil or np.mean(abs(p - y)) < 0.1


def test_vast_sparse_rows_give_the_model_of_their_used_columns():
    X, y = blobs(200, 12, density=0.3)
    columns = np.arange(12) * 400_000 + 5
    narrow = sparse.csr_array(X)
    wide = sparse.csr_array((narrow.data, columns[narrow.indices], narrow.indptr), (200, 5_000_000))
    model, expected = (Trainer(scale="common").fit(rows, y) for rows in (wide, narrow))
    assert model.features.width <= 13
    np.testing.assert_array_equal(model.coef[:, columns], expected.coef)
    np.testing.assert_array_equal(model.decision_function(wide), expected.decision_function(narrow))
    first = Trainer(scale="common").fit(wide[:3], y[:3])
    assert first.features.width < model.features.width
    assert Trainer().fit(wide, y, resume=first).score(wide, y) > expected.score(narrow, y) - 0.03

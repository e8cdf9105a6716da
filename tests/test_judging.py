"""Knowing whether a model is good: metrics, cut-offs, advice and reasons."""

import csv
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import blobs, table, write
from scipy import sparse
from sklearn import metrics
from sklearn.datasets import load_iris

from fastperc import DataError, FastpercWarning, Model, ModelError, SettingsError, Trainer, cross_validate
from scripts.examples import bookings, messages


@pytest.fixture
def frame():
    return pd.read_csv(write("bookings.csv", bookings()))


@pytest.mark.parametrize("classes", [2, 4])
def test_the_metrics_equal_scikit_learns(cli, classes):
    X, y = blobs(600, 3, classes, high=3)  # many rows tie
    model = Trainer(calibrate=True).fit(X, y)
    model.save("model.npz")
    (found,) = cli(f"eval model.npz {write('test.csv', table(X, y))} --json").events
    p = model.predict_proba(X)
    ranked = p[:, 1] if classes == 2 else p
    assert found["auc"] == pytest.approx(metrics.roc_auc_score(y, ranked, multi_class="ovr"))
    assert found["average_precision"] == pytest.approx(metrics.average_precision_score(y, ranked))
    assert found["log_loss"] == pytest.approx(metrics.log_loss(y, p))
    assert found["balanced_accuracy"] == pytest.approx(metrics.balanced_accuracy_score(y, model.predict(X)))
    f1 = metrics.f1_score(y, model.predict(X), average="binary" if classes == 2 else "macro")
    assert model.evaluate(X, y).f1_score == pytest.approx(f1)


def test_without_probabilities_scores_are_ranked_and_one_class_has_no_auc():
    X, y = blobs(300, classes=2)
    model = Trainer().fit(X, y)
    report = model.evaluate(X, y)
    assert (report.auc, report.log_loss) == (pytest.approx(metrics.roc_auc_score(y, model.decision_function(X))), None)
    assert model.evaluate(X[y == 1], y[y == 1]).auc is None
    with pytest.raises(ModelError, match="--calibrate"):
        model.predict(X, cutoff=0.3)


def test_each_listed_cutoff_gives_the_figures_beside_it(cli, frame):
    cli("train bookings.csv -o model.npz")
    model = Model.load("model.npz")
    p = model.predict_proba(frame)[:, 1]
    listed = cli("eval model.npz bookings.csv").out.split("recall\n")[-1].splitlines()
    assert len(listed) > 3
    for cutoff, count, *_, recall in map(str.split, listed):
        labels = np.array(cli(f"predict model.npz bookings.csv --cutoff {cutoff}").out.split())
        np.testing.assert_array_equal(labels == "yes", p >= float(cutoff))
        assert f"{np.count_nonzero(labels == 'yes'):,}" == count
        assert f"{cli(f'eval model.npz bookings.csv --cutoff {cutoff} --json').events[0]['recall'][1]:.2%}" == recall
    assert model.predict(frame, cutoff=float(p[0]))[0] == "yes"
    np.testing.assert_allclose(model.with_cutoff(0.2).predict_proba(frame)[:, 1], p)
    cli.refuses("predict model.npz bookings.csv --cutoff 30", "between 0 and 1")
    with pytest.raises(SettingsError, match="two classes"):
        Trainer(calibrate=True).fit(*blobs()).predict(blobs()[0], cutoff=0.3)


def test_a_model_that_never_predicts_a_class_says_so_and_the_advice_works(cli):
    rng = np.random.default_rng(0)
    y = rng.random(3000) < 0.05
    write("rare.csv", table((rng.normal(size=(3000, 3)) + 0.3 * y[:, None]).round(3), y.astype(int)))
    result = cli("train rare.csv --holdout 0.3")
    assert f"Baseline {1 - y.mean():.1%}"[:12] in result.out
    assert "AUC 0." in result.out
    assert "never predicts '1'. Try --class-weight balanced" in result.err
    assert "never predicts" not in cli("train rare.csv --holdout 0.3 --class-weight balanced").err
    assert "--metric auc" in cli("cv rare.csv --features plain").err
    grid = "--features plain --grid class_weight=none,balanced --json"
    assert cli(f"cv rare.csv {grid}").events[-1]["best"] == {"class_weight": None}
    assert cli(f"cv rare.csv {grid} --metric balanced").events[-1]["best"] == {"class_weight": "balanced"}


@pytest.mark.parametrize(("metric", "name"), [("auc", "auc"), ("balanced", "balanced_accuracy"), ("f1", "f1_score")])
def test_the_metric_steers_stopping(metric, name):
    X, y = blobs(900, classes=2)
    own = X[600:], y[600:]
    model = Trainer(metric=metric, patience=4, average=False, epochs=99).fit(X[:600], y[:600], validation=own)
    figures = [epoch.metric for epoch in model.history]
    assert model.epoch == np.argmax(figures) + 1 == len(figures) - 4
    assert getattr(model.evaluate(*own), name) == max(figures)


def test_log_loss_is_minimised():
    X, y = blobs(900)
    model = Trainer(metric="logloss", keep_best=True, calibrate=True, average=False).fit(X, y)
    assert model.epoch == np.argmin([epoch.metric for epoch in model.history]) + 1
    search = cross_validate(X, y, grid={"average": [False, True]}, metric="logloss", calibrate=True)
    assert search.best.mean == min(trial.mean for trial in search.trials)
    assert "log loss" in repr(search)
    with pytest.raises(DataError, match="not defined"):
        Trainer(metric="auc", patience=2).fit(X, y > 0, validation=(X[y > 0], y[y > 0] > 0))


def test_a_threshold_on_labels_of_0_and_1_is_taken_for_a_cutoff():
    with pytest.warns(FastpercWarning, match=r"--cutoff 0\.3"):
        Trainer(threshold=0.3).fit(*blobs(classes=2))


def test_a_column_that_gives_the_label_away_is_named(cli, frame):
    assert "alone tells" not in cli("train bookings.csv").err
    frame.insert(1, "refund", (frame.cancelled == "yes") * frame.index % 500)
    frame.to_csv("leaky.csv", index=False)
    assert "Column 'refund' alone tells the label" in cli("train leaky.csv").err


@pytest.mark.parametrize("options", [{}, {"features": "plain"}, {"features": "crosses"}, {"kernel": "rbf"}], ids=str)
def test_columns_are_ranked_by_their_effect_and_effects_add_up(frame, options):
    frame.insert(0, "rare", (frame.index == frame.cancelled.eq("yes")[::-1].idxmax()) * 1.0)
    model = Trainer(**options).fit(frame, "cancelled")
    ranking = list(model.importances())
    assert (ranking[0], ranking[-1]) == ("notice", "rare")
    assert ranking.index("channel") < ranking.index("zone")
    scores = model.decision_function(frame[:50])
    for count in (None, 2):
        found = model.explain(frame[:50], count)
        totals = [one.base + one.rest + sum(effect for _, effect in one.reasons) for one in found]
        np.testing.assert_allclose([totals, [one.score for one in found]], [scores, scores], atol=1e-9)
        assert [one.label for one in found] == model.predict(frame[:50]).tolist()
    assert max(abs(one.rest) for one in model.explain(frame[:50], None)) < 1e-9
    riskiest = max(found, key=lambda one: one.score)
    assert "kernel" in options or riskiest.reasons[0][0].startswith("notice=")


def test_in_a_linear_model_an_effect_is_a_weight_times_a_difference():
    X, y = blobs()
    frame = pd.DataFrame(X).add_prefix("x")
    model = Trainer(features="plain").fit(frame, y)
    (found,) = model.explain(frame[:1], None)
    expected = model.coef[found.label] * (X[0] - np.sort(X, axis=0)[len(X) // 2])
    assert dict(found.reasons) == pytest.approx({f"x{j}={X[0, j]:g}": expected[j] for j in np.flatnonzero(expected)})
    for rows in (X, sparse.csr_array(X)):
        model = Trainer(scale="common").fit(rows, y)
        (found,) = model.explain(rows[:1], None)
        assert dict(found.reasons) == pytest.approx(
            {f"feature {j}": model.coef[found.label, j] * X[0, j] for j in np.flatnonzero(X[0])}
        )


@pytest.mark.parametrize("features", ["plain", "crosses"])
def test_explain_names_words_and_its_columns_add_up(cli, features):
    write("data.csv", [[*row, n % 7 + 0.5 if n else "size"] for n, row in enumerate(messages(400))])
    cli(f"train data.csv -o model.npz --features {features}")
    cli("predict model.npz data.csv --explain 2 --keep * -o out.csv")
    rows = list(csv.DictReader(Path("out.csv").read_text().splitlines()))
    assert list(rows[0])[:6] == ["label", "text", "size", "prediction", "reason_1", "reason_2"]
    for row, score in zip(rows, Model.load("model.npz").decision_function("data.csv"), strict=True):
        parts = [float(row[name]) for name in ("effect_1", "effect_2", "effect_others", "base")]
        assert sum(parts) == pytest.approx(float(row["score"])) == score
    words = [row["reason_1"].removeprefix("text: ") for row in rows if row["reason_1"].startswith("text: ")]
    assert {"fine", "dull"} <= set(words)


def test_rows_may_be_dicts_or_a_series(frame):
    model = Trainer().fit(frame, "cancelled")
    expected, rows = model.decision_function(frame[:40]), frame[:40].to_dict("records")
    np.testing.assert_array_equal(model.decision_function(rows), expected)
    for n in range(40):
        np.testing.assert_array_equal(model.decision_function(rows[n]), expected[n : n + 1])
        np.testing.assert_array_equal(model.decision_function(frame.iloc[n]), expected[n : n + 1])
    with pytest.raises(DataError, match="lacks the training column 'notice'"):
        model.predict({name: cell for name, cell in rows[0].items() if name != "notice"})
    with pytest.raises(DataError, match="'oops' is not a number"):
        model.predict(rows[0] | {"notice": "oops"})


def test_plots_of_a_two_class_table(cli, frame):
    cli("train bookings.csv -o model.npz --plot train.png")
    cli("eval model.npz bookings.csv --plot eval.svg")
    cli("inspect model.npz --plot inspect.svg")
    assert all(title in Path("eval.svg").read_text() for title in ("ROC: AUC", "average precision", "Calibration"))
    assert "notice" in Path("inspect.svg").read_text()


def test_dicts_that_could_be_misread_are_refused(frame):
    X, y = blobs(width=2)
    model = Trainer().fit(write("bare.csv", table(X, y, header=False)), 0)
    with pytest.raises(DataError, match="had no names"):
        model.predict({"b": 1, "a": 2})
    assert model.decision_function({0: 1, 1: 2}).tolist() == model.decision_function([[1, 2]]).tolist()
    with pytest.raises(DataError, match="holds lists"):
        Trainer().fit(frame).predict(frame[:3].to_dict("list"))


@pytest.mark.parametrize("rows", [slice(0, 1500), slice(1500, None)], ids=["the same rows", "others"])
def test_resuming_keeps_a_cutoff_but_no_probabilities_that_have_become_wrong(frame, rows):
    model = Trainer().fit(frame[:1500])
    resumed = Trainer().fit(frame[rows], resume=model.with_cutoff(0.2))
    np.testing.assert_array_equal(resumed.predict(frame) == "yes", resumed.predict_proba(frame)[:, 1] >= 0.2)
    with pytest.warns(FastpercWarning, match="other class weights"):
        assert Trainer(class_weight={"yes": 10}).fit(frame[rows], resume=model).calibration is None


def test_with_calibration_an_epochs_accuracy_is_that_of_predict(frame):
    model = Trainer(calibrate=True, class_weight="balanced").fit(frame[:2000], test=frame[2000:])
    assert model.history[-1].test_accuracy == model.score(frame[2000:])


def test_without_probabilities_several_classes_are_ranked_by_their_leads():
    X, y = load_iris(return_X_y=True)
    model = Trainer().fit(X, y)
    scores = model.decision_function(X)
    leads = [scores[:, k] - np.delete(scores, k, axis=1).max(axis=1) for k in range(3)]
    expected = np.mean([metrics.roc_auc_score(y == k, lead) for k, lead in enumerate(leads)])
    assert model.evaluate(X, y).auc == pytest.approx(expected)
    assert expected > 0.99


def test_cross_validation_by_log_loss_calibrates_where_no_trial_does():
    X, y = load_iris(return_X_y=True)
    found, expected = (cross_validate(X, y, metric="logloss", calibrate=wish).best.scores for wish in (None, True))
    assert found == expected

import io
import itertools
import json
import pickle
import re
import zipfile
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

from fastperc import AutoPerceptron, Model, ModelError, SettingsError, Trainer, cross_validate
from fastperc.base.arrays import NO_REST, Coded, frozen, to_csr
from fastperc.features.crosses import inputs as crosses_inputs
from fastperc.features.crosses.growth import Grids
from fastperc.kernels.loops import learn
from fastperc.kernels.penalty import Penalty, settle_all
from fastperc.kernels.rules import PassiveAggressive, Perceptron
from fastperc.kernels.state import Binary, Gains, Joint, OneVsRest, Targets, Weights
from fastperc.learners.linear.scorer import LinearScorer
from fastperc.training import trial


def table(rows=2000, classes=2, seed=0):
    """The label is a checkerboard of two columns, shifted by a third, so no linear model can learn it."""
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "age": random.integers(18, 70, rows),
            "pay": random.normal(size=rows).round(2),
            "job": random.choice(["admin", "cook", "pilot"], rows),
            "noise": np.where(random.random(rows) < 0.1, np.nan, random.integers(0, 9, rows)),
        }
    )
    return frame, ((frame.age >= 40) * 1 + (frame.pay > 0) + (frame.job == "cook")).to_numpy() % classes


def same_model(one, other):
    return np.array_equal(one.coef, other.coef) and np.array_equal(one.intercept, other.intercept)


def written_out(rows):
    """Coded rows as a dense matrix."""
    out = np.zeros(rows.shape)
    out[:, : rows.values.shape[1]] = rows.values
    for i, slot in itertools.product(range(len(out)), range(len(rows.bases) - 1)):
        out[i, rows.bases[slot] + rows.codes[i, slot]] = 1
    for i in range(rows.rest.shape[0]):
        for p in range(rows.rest.starts[i], rows.rest.starts[i + 1]):
            out[i, rows.bases[-1] + rows.rest.indices[p]] = rows.rest.values[p]
    return out


def coded_rows(with_rest, count=60):
    """Of small integers, with gains that are powers of two, so that sums are exact in any order."""
    random = np.random.default_rng(1)
    sizes = [3, 5, 2, 7, 4, 1, 6]
    bases = 19 + np.cumsum([0, *sizes], dtype=np.uint32)
    codes = random.integers(0, [*sizes, 1000], (count, len(sizes) + 1)).astype(np.uint16)  # one slot goes unused
    rest = to_csr(random.integers(0, 2, (count, 6)).astype(np.float32) * 3) if with_rest else NO_REST
    values = random.integers(-3, 4, (count, 19)).astype(np.float32)
    rows = Coded(frozen(values), frozen(codes), frozen(bases), rest, (count, int(bases[-1]) + rest.shape[1]))
    spans = [1] * 19 + sizes + [1] * rest.shape[1]
    return rows, np.repeat(2.0 ** random.integers(-4, 0, len(spans)), spans)


def one_epoch(rows, gain, labels, strategy, outputs, rule, l1=None):
    width = rows.shape[1]
    weights, sums = np.zeros((width, outputs)), np.zeros((width, outputs))
    vectors = [np.zeros(outputs) for _ in range(4)]
    model = Weights(weights, sums, *vectors, np.ones(1, np.int64), np.array([1.0, 0.0]), 1.0, 1.0, 1.0)
    targets = Targets(frozen(labels.astype(np.int16)), frozen(np.zeros(0)), frozen(np.ones(max(2, outputs))))
    gains = Gains(frozen(gain), frozen(np.zeros(width)), frozen(np.zeros(0, np.int64)))
    penalty = l1 and Penalty(0.0, np.full(width, l1), weights.copy(), np.zeros(width, np.int64), np.zeros((2, 2)))
    learn(rows, frozen(np.arange(len(labels))), 2, 0, targets, model, strategy, rule, gains, penalty)
    if penalty:
        settle_all(rows, penalty, weights, sums, len(labels))
    return weights, sums, model.bias


@pytest.mark.parametrize(
    ("strategy", "outputs", "rule", "l1"),
    [
        (Binary(), 1, Perceptron(2.0), None),
        (Binary(), 1, PassiveAggressive(1.0, 1.0, 0.0), None),
        (Binary(), 1, Perceptron(2.0), 1 / 64),
        (Joint(3), 3, Perceptron(2.0), None),
        (Joint(37), 37, Perceptron(2.0), None),
        (OneVsRest(0), 4, Perceptron(2.0), None),
    ],
)
@pytest.mark.parametrize("with_rest", [False, True])
def test_coded_rows_learn_and_score_as_the_same_rows_in_csr(strategy, outputs, rule, l1, with_rest):
    rows, gain = coded_rows(with_rest)
    dense = written_out(rows)
    labels = np.random.default_rng(2).integers(0, max(2, outputs), len(dense))
    found = one_epoch(rows, gain, labels, strategy, outputs, rule, l1)
    expected = one_epoch(to_csr(dense), gain, labels, strategy, outputs, rule, l1)
    assert found[0].any()
    for ours, theirs in zip(found, expected, strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=0, atol=0 if isinstance(rule, Perceptron) else 1e-12)
    scores = LinearScorer(found[0].T, found[2]).scores(rows, frozen(np.arange(len(dense))))
    np.testing.assert_allclose(scores, dense @ found[0] + found[2], rtol=0, atol=1e-12)


@pytest.mark.parametrize("classes", [2, 5])
def test_the_logistic_rule_steps_by_the_chance_of_the_best_wrong_class(classes):
    rows, gain = coded_rows(True)
    dense = written_out(rows)
    labels = (dense[:, 0] > 0) * 1 if classes == 2 else dense[:, 0].astype(int) % classes
    outputs, margin = (1 if classes == 2 else classes), 1.5
    weights, bias, skipped = np.zeros((rows.shape[1], outputs)), np.zeros(outputs), 0
    for x, label in zip(dense, labels, strict=True):
        scores, signs = x @ weights + bias, np.zeros(outputs)
        if classes == 2:
            signs[0] = 2 * label - 1
        else:
            signs[label] = 1
            signs[np.where(np.arange(classes) == label, -np.inf, scores).argmax()] = -1
        lead = signs @ scores
        step = 1 / (1 + np.exp(lead)) if lead <= margin else 0.0
        skipped += step == 0
        weights += np.outer(gain * x, step * signs)
        bias += step * signs
    found = one_epoch(
        rows, gain, labels, Binary() if classes == 2 else Joint(classes), outputs, Perceptron(margin, 1.0)
    )
    assert skipped
    np.testing.assert_allclose(found[0], weights, atol=1e-12)
    np.testing.assert_allclose(found[2], bias, atol=1e-12)


@pytest.fixture(scope="module")
def sharp():
    frame, labels = table()
    return Trainer(features="crosses").fit(frame, labels)


def rows_of(model, frame):
    return next(model._labelled(frame, np.arange(len(frame)) % 2).blocks()).rows


def naive_cell(bins, cuts):
    return int("".join(str(int(low <= bins[j] <= high)) for j, low, high in cuts), 2)


def test_codes_equal_a_naive_reference(sharp):
    frame = table(530, seed=5)[0]  # more than one band
    crosses = sharp.features.transforms[0]
    inputs, rows = crosses.inputs, rows_of(sharp, frame)
    assert len(crosses.fine.cuts)
    numbers = frame[["age", "pay", "noise"]].to_numpy()
    standardised = np.nan_to_num(np.clip((numbers - inputs.means) * inputs.scales, -5, 5))
    np.testing.assert_array_equal(rows.values, standardised.astype(np.float32))
    for i in [*range(40), *range(500, 530)]:
        level = inputs.categories[0].levels.index(frame.job[i]) + 1
        values = numbers[i, inputs.binned]
        bins = [255 if np.isnan(x) else int((edges <= x).sum()) for x, edges in zip(values, inputs.edges, strict=True)]
        codes = [level, *np.minimum(bins, inputs.last_bins)]
        bins.append(level)
        codes += [16 * crosses.groups[a, bins[a]] + crosses.groups[b, bins[b]] for a, b in crosses.pairs]
        for grids in (crosses.coarse, crosses.fine):
            for cuts, cells in zip(grids.cuts.tolist(), grids.cells_by_cross, strict=True):
                cell, listed = naive_cell(bins, cuts), cells.tolist()
                codes.append(listed.index(cell) + 1 if cell in listed else 0)
        assert rows.codes[i].tolist() == codes


def test_a_cross_with_too_many_cells_keeps_the_fullest():
    bins = np.repeat([5, 0, 3, 1, 4, 2], [1, 2, 9, 1, 4, 2]).astype(np.uint8)[None]
    cuts = np.array([[[0, 0, high] for high in range(5)]])
    for most, kept in [(2, [3, 4]), (4, [3, 4, 0, 2]), (9, range(6))]:
        assert set(Grids.of(cuts, bins, most).cells.tolist()) == {naive_cell([one], cuts[0]) for one in kept}


def holds(condition, row):
    if found := re.fullmatch(r"job(=| not )(.*)", condition):
        return (row.job in found[2].split("/")) == (found[1] == "=")
    name, words = condition.split(" ", 1)
    if words in ("missing", "present"):
        return np.isnan(row[name]) == (words == "missing")
    low, high = words.replace("under", "-inf to").replace("from ", "").partition(" to ")[::2]
    return not high if np.isnan(row[name]) else float(low) <= row[name] < float(high or "inf")


def test_names_say_which_rows_have_a_feature(sharp):
    frame = table()[0][:25]
    names, dense = sharp.feature_names, written_out(rows_of(sharp, frame))
    assert names[:3] == ["age", "pay", "noise"]
    assert any(re.fullmatch(r"age \d+ to \d+ & job=admin", name) for name in names)
    np.testing.assert_allclose(dense @ sharp.coef[0] + sharp.intercept, sharp.decision_function(frame))
    complete = np.flatnonzero(frame.noise.notna())
    for feature in np.flatnonzero(dense.any(axis=0))[3::7]:
        for i in complete:
            assert all(holds(part, frame.iloc[i]) for part in names[feature].split(" & ")) == dense[i, feature]


@pytest.mark.parametrize(("rows", "classes"), [(600, 2), (2000, 3), (20_000, 2)])
def test_the_default_learns_what_plain_features_cannot(rows, classes):
    frame, labels = table(rows, classes)
    test = table(2000, classes, seed=1)
    model = Trainer().fit(frame, labels)
    assert model.settings.features == "crosses"
    assert model.score(*test) > 0.93 > 0.8 > Trainer(features="plain").fit(frame, labels).score(*test)
    assert model.estimated_accuracy == pytest.approx(model.score(*test), abs=0.04)
    assert -np.log(model.predict_proba(test[0])[np.arange(2000), test[1]]).mean() < 0.2


def linear_table(rows, seed):
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(random.normal(size=(rows, 30))).add_prefix("v")
    return frame, (frame.sum(axis=1) > 0).to_numpy()


def test_where_the_trial_picks_plain_features_they_are_the_real_ones():
    frame, labels = linear_table(1000, 0)
    model = Trainer().fit(frame, labels)
    chosen = {name: getattr(model.settings, name) for name in ("rule", "lr", "epochs")}
    assert model.settings.features == "plain"
    assert np.array_equal(model.coef, Trainer(features="plain", **chosen).fit(frame, labels).coef)
    assert model.predict_proba(frame).shape == (1000, 2)


def test_on_noise_the_estimate_and_the_probabilities_admit_it():
    frame = table(3000)[0]
    model = Trainer().fit(frame, np.random.default_rng(3).integers(0, 2, 3000))
    assert model.estimated_accuracy < 0.56
    assert np.abs(model.predict_proba(table(500, seed=1)[0]) - 0.5).mean() < 0.05


def test_what_is_no_table_gets_no_trial():
    frame, labels = table(300)
    numbers = frame[["age", "pay"]]
    pixels = pd.DataFrame(np.random.default_rng(0).integers(0, 256, (300, 64))).add_prefix("pixel")
    models = [
        Trainer().fit(numbers.to_numpy(), labels),
        Trainer().fit(sparse.csr_matrix(numbers), labels),
        Trainer().fit(pixels, labels),
        Trainer(classic=True).fit(numbers, labels),
        Trainer(scale="standard").fit(numbers, labels),
        Trainer().fit(numbers, labels, initial=(np.ones(2), None)),
        Trainer().partial_fit(numbers, labels),
    ]
    assert [(model.settings.features, model.trial) for model in models] == [("plain", None)] * len(models)


def test_a_dense_matrix_gets_crosses_on_request():
    frame, _ = table()
    matrix, labels = frame[["age", "pay"]].to_numpy(), (frame.age >= 40) ^ (frame.pay > 0)
    assert Trainer(features="crosses").fit(matrix, labels).score(matrix, labels) > 0.97
    with pytest.raises(SettingsError, match="sparse"):
        Trainer(features="crosses").fit(sparse.csr_matrix(matrix), labels)
    for setting in ({"kernel": "rbf"}, {"scale": "none"}, {"classic": True}):
        with pytest.raises(SettingsError, match=f"--{min(setting)} does not apply"):
            Trainer(features="crosses", **setting).fit(matrix, labels)


@pytest.mark.parametrize(
    "given",
    [
        {"epochs": 3},
        {"rule": "pa1"},
        {"rule": "perceptron"},
        {"margin": 3.0},
        {"average": False},
        {"shuffle": False},
        {"multiclass": "ovr"},
        {"penalty": "l2"},
        {"penalty": "elasticnet"},
        {"class_weight": "balanced"},
        {"holdout": 0.2, "patience": 2},
    ],
    ids=str,
)
def test_given_settings_win(given):
    model = Trainer(**given).fit(*table(classes=3))
    assert model.settings.features == "crosses"
    assert {name: getattr(model.settings, name) for name in given} == given
    assert model.score(*table(500, 3, seed=1)) > 0.93


def noisy_table(rows, seed):
    frame, labels = table(rows, seed=seed)
    return frame, (np.random.default_rng(seed + 99).random(rows) < np.where(labels, 0.35, 0.03)) * 1


def test_class_weights_move_the_labels_and_not_the_probabilities():
    training, (frame, labels) = noisy_table(6000, 0), noisy_table(3000, 1)
    even, weighted = Trainer().fit(*training), Trainer(class_weight="balanced").fit(*training)
    assert weighted.predict(frame).mean() > 0.35 > 0.1 > even.predict(frame).mean()
    assert weighted.predict_proba(frame)[:, 1].mean() == pytest.approx(labels.mean(), abs=0.04)


@pytest.mark.parametrize("metric", ["auc", "balanced", "f1"])
def test_the_trial_goes_by_the_metric(metric):
    found = Trainer(metric=metric).fit(*noisy_table(3000, 0)).trial
    entrants = {entrant.name: entrant.metric for entrant in found.entrants if entrant.name != "linear"}
    assert entrants[found.chosen] == max(entrants.values())
    assert metric != "auc" or 0.7 < entrants[found.chosen] < 0.85


def with_remarks(rows, seed):
    """Two remarks in three settle the label, and leave it to the other columns otherwise."""
    frame, labels = table(rows, seed=seed)
    random = np.random.default_rng(seed + 50)
    moods = random.choice(["splendid", "dreadful", "ordinary"], rows)
    words = random.integers(0, 300, (rows, 4))
    frame["remark"] = [
        f"it was {mood} for " + " ".join(f"w{n}" for n in row) for mood, row in zip(moods, words, strict=True)
    ]
    return frame, np.where(moods == "ordinary", labels, moods == "splendid")


def test_text_stands_beside_crosses():
    training, test = with_remarks(3000, 0), with_remarks(1000, 1)
    model = pickle.loads(pickle.dumps(Trainer().fit(*training)))
    assert model.settings.features == "crosses"
    assert "remark: splendid" in model.feature_names
    assert min(model.score(*test), model.estimated_accuracy) > 0.93


def test_text_alone_is_plain_and_has_probabilities():
    frame, labels = with_remarks(900, 0)
    model = Trainer().fit(frame[["remark"]], labels)
    assert np.array_equal(model.coef, Trainer(features="plain").fit(frame[["remark"]], labels).coef)
    assert model.estimated_accuracy == pytest.approx(5 / 6, abs=0.05)
    assert model.predict_proba(frame).shape == (900, 2)


def test_rows_of_weight_zero_teach_nothing():
    frame, labels = table(4000)
    kept = np.arange(4000) % 2
    model = Trainer().fit(frame, np.where(kept, labels, 1 - labels), sample_weight=1000.0 * kept)
    assert min(model.score(*table(500, seed=1)), model.estimated_accuracy) > 0.93


@pytest.mark.parametrize(("rows", "classes"), [(700, 2), (14_000, 4)])
def test_the_model_depends_on_the_seed_and_not_on_the_threads(rows, classes):
    frame, labels = table(rows, classes)
    before = frame.copy()
    one, three = (Trainer(threads=threads, multiclass="ovr").fit(frame, labels) for threads in (1, 3))
    assert same_model(one, three)
    assert one.trial == three.trial
    assert not same_model(one, Trainer(seed=1, multiclass="ovr").fit(frame, labels))
    assert frame.equals(before)


def test_the_trial_sees_no_test_or_validation_rows_and_no_epochs():
    frame, labels = table()
    alone, other = Trainer().fit(frame, labels), table(300, seed=7)
    assert same_model(alone, Trainer().fit(frame, labels, test=other, validation=other))
    assert Trainer(epochs=1).fit(frame, labels).trial.entrants == alone.trial.entrants
    assert Trainer(holdout=0.2).fit(frame, labels).trial.held_out == 400 < alone.trial.held_out


@pytest.mark.parametrize("data", [table(900), table(2500, 3), linear_table(600, 0)], ids=["small", "large", "plain"])
def test_ten_and_twenty_epochs_equal_thirty(data):
    Trainer(epochs=10).fit(*data).save("ten.npz")
    resumed, whole = Trainer(epochs=20).fit(*data, resume="ten.npz"), Trainer(epochs=30).fit(*data)
    assert same_model(resumed, whole)
    assert resumed.trial == whole.trial
    assert np.array_equal(resumed.predict_proba(data[0]), whole.predict_proba(data[0]))


def test_resuming_on_other_rows_adds_their_categories_and_drops_the_estimate(sharp):
    frame, labels = table(800, seed=2)
    frame["job"] = frame.job.replace("pilot", "diver")
    run = Trainer().start(frame, labels, resume=sharp)
    old = table(50, seed=3)[0]
    np.testing.assert_allclose(Model(**vars(run.setup.start)).decision_function(old), sharp.decision_function(old))
    model = run.finish()
    assert model.epoch == 2 * sharp.epoch
    assert model.estimated_accuracy is None
    assert model.coef[0, model.feature_names.index("job=diver")] != 0


def test_a_column_of_very_many_categories_takes_several_slots(monkeypatch):
    monkeypatch.setattr(crosses_inputs, "SLOT_LEVELS", 100)
    shops = np.random.default_rng(0).integers(0, 350, 7000)
    frame, labels = pd.DataFrame({"shop": pd.Categorical([f"shop {n}" for n in shops])}), shops % 2
    first = Trainer(features="crosses").fit(frame[shops < 150], labels[shops < 150])
    model = Trainer().fit(frame[shops >= 150], labels[shops >= 150], resume=first)
    assert len(model.features.transforms[0].inputs.level_slots) == 4
    assert model.score(frame, labels) > 0.99


def test_bins_learn_faster_where_single_values_matter():
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.integers(0, 200, (6000, 2)), columns=["size", "tariff"])
    odds = frame["size"] / 50 - 2 + random.choice([-2, 2], 200)[frame.tariff]
    crosses = Trainer(features="crosses").fit(frame, odds > random.logistic(size=6000)).features.transforms[0]
    size, tariff = crosses.emphasis[np.argsort(crosses.inputs.binned)]
    assert tariff > 5 * size


def test_times_give_a_trend_and_calendar_fields():
    seconds = np.random.default_rng(0).integers(0, 400 * 86400, 3000)
    times = pd.Series(pd.Timestamp("2020-01-01") + pd.to_timedelta(seconds, "s"))
    frame, labels = pd.DataFrame({"at": times}), (times.dt.day_of_week >= 5) ^ (times.dt.hour >= 12)
    frame.loc[:20, "at"] = pd.NaT
    model = Trainer().fit(frame[:2000], labels[:2000])
    assert model.score(frame[2000:], labels[2000:]) > 0.97
    assert {"at trend", "at weekday=Sat", "at hour=23", "at missing"} <= set(model.feature_names)
    assert any(re.match(r"at 2020-\d\d-\d\dT.* to 2020", name) for name in model.feature_names)


@pytest.mark.parametrize("features", ["auto", "crosses"])
@pytest.mark.parametrize("labels", ["ab", "abc", "aab", "aabb", "aaaaaaaaab", "aaaaabbbbbcde"])
def test_tiny_tables_and_rare_classes_get_a_model(labels, features):
    frame = pd.DataFrame({"x": ["abcde".index(label) - 1 + n / 200 for n, label in enumerate(labels)], "same": 1.0})
    model = pickle.loads(pickle.dumps(Trainer(features=features).fit(frame, list(labels))))
    assert model.predict(frame)[0] == "a"
    np.testing.assert_allclose(model.predict_proba(frame).sum(axis=1), 1)
    assert (model.trial is None) == (len(set(labels)) == len(labels))


def test_a_saved_model_is_the_same_and_one_row_scores_as_in_a_table(sharp):
    frame = table(200, seed=4)[0]
    sharp.save("model.npz")
    loaded = Model.load("model.npz")
    assert loaded.predict_proba(frame[:0]).shape == (0, 2)
    assert loaded.trial == sharp.trial
    assert np.array_equal(loaded.predict_proba(frame), sharp.predict_proba(frame))
    assert loaded.decision_function(frame[7:8]) == sharp.decision_function(frame)[7]


DAMAGE = {
    "binned": lambda array: array + 3,
    "edges": lambda array: array[:, :100],
    "means": lambda array: array[1:],
    "scales": lambda array: array[1:],
    "emphasis": lambda array: array[1:],
    "groups": lambda array: array + 16,
    "pairs": lambda array: array - 1,
    "coarse.cuts": lambda array: array + np.array([4, 0, 0]),
    "fine.cuts": lambda array: array[:, :3],
    "fine.cells": lambda array: array + 60_000,
    "coarse.counts": lambda array: array[::-1] - 1,
}


@pytest.mark.parametrize("name", DAMAGE)
def test_a_damaged_model_is_refused(sharp, name):
    sharp.save("model.npz")
    with np.load("model.npz") as stored:
        arrays = {key: DAMAGE[name](array) if key.endswith(f".{name}") else array for key, array in stored.items()}
    with zipfile.ZipFile("damaged.npz", "w") as archive:
        for key, array in arrays.items():
            np.save(content := io.BytesIO(), array)
            archive.writestr(f"{key}.npy", content.getvalue())
    with pytest.raises(ModelError, match="damaged"):
        Model.load("damaged.npz")


def test_crosses_without_their_gains_are_refused(sharp):
    scaling = replace(sharp.state.scaling, kind="none", gain=None, centre=None)
    replace(sharp, state=replace(sharp.state, scaling=scaling)).save("model.npz")
    with pytest.raises(ModelError, match="damaged"):
        Model.load("model.npz")


def test_streamed_rows_give_the_same_model():
    frame, labels = table(150_000)
    run = Trainer(shuffle=False, epochs=1, memory="100MB").start(frame, labels)
    assert not run.setup.training.first(lambda data: data.resident)
    streamed, whole = run.finish(), Trainer(shuffle=False, epochs=1).fit(frame, labels)
    assert same_model(streamed, whole)
    assert np.array_equal(streamed.decision_function(frame), whole.decision_function(frame))


def test_batches_of_a_stream_can_be_crossed():
    trainer = Trainer(features="crosses")
    for seed in range(4):
        model = trainer.partial_fit(*table(1000, seed=seed))
    assert (model.epoch, model.trial) == (4, None)
    assert model.score(*table(500, seed=9)) > 0.93


def test_cross_validation_holds_a_trial_in_each_fold():
    search = cross_validate(*table(1200), folds=3, grid={"features": ["plain", "auto"]})
    assert search.best.choice == {"features": "auto"}
    assert search.best.mean > 0.9


def test_on_a_cluster_the_trial_runs_on_a_worker(monkeypatch):
    import distributed

    frame, labels = table(8000)
    for n in range(4):
        frame.assign(label=labels)[n::4].to_csv(f"part{n}.csv", index=False)
    test = table(2000, seed=1)
    local = Trainer().fit(frame, labels).score(*test)
    places, stage = [], trial.Stage
    monkeypatch.setattr(trial, "Stage", lambda *args: places.append(distributed.get_worker()) or stage(*args))
    with distributed.Client(processes=False, n_workers=2, threads_per_worker=1, dashboard_address=None) as client:
        model = Trainer().fit("part*.csv", client=client)
    assert len(places) == 1
    assert model.score(*test) > local - 0.01


def test_the_commands_print_the_trial(cli):
    frame, labels = table()
    frame.assign(label=labels).to_csv("t.csv", index=False)
    result = cli("train t.csv -o m.npz --hardest 2")
    assert re.search(r"Trial +chose \w+ crosses, on 500 held-out", result.err)
    assert "Estimated accuracy on new rows 9" in result.out
    assert all(words in cli("inspect m.npz").out for words in ("Trial", "log loss", "Estimated accuracy"))
    done, inspected = cli("train t.csv --json").events[-1], json.loads(cli("inspect m.npz --json").out)
    assert done["estimated_accuracy"] == inspected["estimated_accuracy"] > 0.9
    assert done["trial"] == inspected["trial"]
    assert done["trial"]["chosen"] in [candidate["name"] for candidate in done["trial"]["candidates"]]


ORDER_MATTERS = {
    "check_sample_weight_equivalence_on_dense_data": "a weight is one large step, and repeated rows are several"
}


@parametrize_with_checks([AutoPerceptron()], expected_failed_checks=lambda _: ORDER_MATTERS)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def test_the_estimator_takes_frames_into_searches():
    frame, labels = table(900)
    labels = np.array(["no", "yes"])[labels]
    grid = {"autoperceptron__ignore": [["pay"], None]}
    search = GridSearchCV(make_pipeline(AutoPerceptron(categorical=["noise"])), grid, cv=2, scoring="roc_auc")
    fitted = search.fit(frame, labels).best_estimator_[0]
    assert fitted.ignore is None
    assert fitted.estimated_accuracy_ > 0.9
    assert "noise=3" in fitted.model_.feature_names
    with pytest.warns(UserWarning, match="feature names"):
        assert np.array_equal(fitted.predict(frame.to_numpy()), fitted.predict(frame))

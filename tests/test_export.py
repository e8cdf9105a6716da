"""Exported models, run in onnxruntime."""

import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest
from helpers import FIXTURES, blobs, write
from scipy import sparse

from fastperc import Model, ModelError, Source, Trainer
from scripts.examples import bookings, messages


def run(model, inputs, **options):
    model.export("model.onnx", **options)
    onnx.checker.check_model("model.onnx", full_check=True)
    session = onnxruntime.InferenceSession("model.onnx")
    if isinstance(inputs, pd.DataFrame):
        inputs = {one.name: as_input(inputs[one.name]) for one in session.get_inputs()}
    return dict(zip((one.name for one in session.get_outputs()), session.run(None, inputs), strict=True))


def as_input(column):
    if column.dtype.kind == "M":
        column = (column - pd.Timestamp(0)).dt.total_seconds()
    return (column.to_numpy(float) if column.dtype.kind in "if" else column.fillna("").to_numpy(object))[:, None]


def assert_agrees(found, model, rows):
    assert found["label"].tolist() == model.predict(rows).tolist()
    np.testing.assert_allclose(found["scores"].squeeze(), model.decision_function(rows), rtol=1e-9, atol=1e-9)
    assert ("probabilities" in found) == (model.calibration is not None)
    if model.calibration:
        np.testing.assert_allclose(found["probabilities"], model.predict_proba(rows), atol=1e-9)


def typed(rows, seed=0):
    frame = pd.read_csv(write("rows.csv", bookings(rows, seed)), parse_dates=["booked"])
    frame["fare"] = frame.fare.str.replace("[$,]", "", regex=True).astype(float)
    frame.loc[::20, "notice"] = -999
    return frame


OPTIONS = [
    {"features": "plain"},
    {"features": "plain", "calibrate": True, "class_weight": "balanced"},
    {"features": "crosses"},
    {"kernel": "rbf", "epochs": 2},
    {"kernel": "poly", "epochs": 2, "calibrate": True},
]


@pytest.mark.parametrize("options", OPTIONS, ids=str)
@pytest.mark.parametrize("label", ["cancelled", "channel"])
def test_a_table_agrees_on_gaps_unseen_categories_and_the_edges_of_bins(options, label):
    training = typed(2000).dropna(subset=label)
    model = Trainer(**options).fit(training, label)
    later = pd.concat([training, typed(300, seed=1)], ignore_index=True)  # each edge is a training value
    later.loc[:9, "zone"] = ["new", None, "NA", "?", "NORTH", "South", "north", "", "N/A", "x"]
    later.loc[10:15, "booked"] = pd.to_datetime(
        [None, "1931-02-28 23:59:59", "2000-02-29 00:00:00", "1969-12-31 23:00:00", "2100-03-01 01:00:00", None]
    )
    later.loc[20:24, "fare"] = [np.nan, 1e30, -1e30, 0, np.nextafter(training.fare.max(), 0)]
    assert_agrees(run(model, later), model, later)


def test_sharp_crosses_and_a_factor_of_several_slots(monkeypatch):
    monkeypatch.setattr("fastperc.features.crosses.inputs.SLOT_LEVELS", 100)
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(4000, 2))).add_prefix("x").assign(shop=rng.integers(0, 300, 4000))
    frame["shop"] = "s" + frame.shop.astype(str)
    model = Trainer().fit(frame, np.sin(3 * frame.x0) * frame.x1 > 0)
    assert model.trial.chosen == "sharp"
    assert_agrees(run(model, frame), model, frame)


@pytest.mark.parametrize("options", [{}, {"features": "crosses"}, {"kernel": "linear"}], ids=str)
def test_a_matrix_is_one_input(options):
    X, y = blobs(300)
    model = Trainer(**options).fit(X if options else sparse.csr_array(X), y * 10)
    assert_agrees(run(model, {"X": X}), model, X)


def test_declared_gaps_a_cutoff_and_a_model_of_format_1(cli):
    frame = typed(1000)
    model = Trainer().fit(Source(frame, label="cancelled", missing=[-999]))
    assert_agrees(run(model, frame), model, frame)
    assert run(model, frame, cutoff=0.1)["label"].tolist() == model.predict(frame, cutoff=0.1).tolist()
    old, rows = Model.load(FIXTURES / "format-1-linear.npz"), pd.read_csv(FIXTURES / "format-1.csv")
    assert_agrees(run(old, rows), old, rows)
    cli(["export", str(FIXTURES / "format-1-kernel.npz"), "-o", "old.onnx"])
    assert [one.name for one in onnx.load("old.onnx").graph.input] == ["mass", "coat", "legs"]


def test_what_onnx_cannot_express_is_refused_by_name(cli):
    cli(f"train {write('messages.csv', messages())} -o model.npz")
    write("model.onnx", "earlier")
    cli.refuses("export model.npz -o model.onnx", "the text in 'text'")
    X, y = blobs(50, 64)
    with pytest.raises(ModelError, match="--features image"):
        Trainer(features="image").fit(X.reshape(-1, 8, 8), y).export("model.onnx")
    with pytest.raises(ModelError, match="'scores' would stand twice"):
        Trainer().fit(pd.DataFrame({"scores": X[:, 0]}), y).export("model.onnx")


@pytest.mark.parametrize("features", ["plain", "crosses"])
def test_categories_are_known_as_the_training_rows_spelled_them(features):
    frame = pd.DataFrame({"q": [" iPhone", "IPhone ", "McX", " MCx", " ?"] * 50, "y": [*"aabbc"] * 50})
    model = Trainer(features=features).fit(frame)
    assert_agrees(run(model, frame), model, frame)
    later = pd.DataFrame({"q": ["iPHONE", "mCX", "?"] * 9, "y": [*"abc"] * 9})
    model = Trainer().fit(later, resume=model)
    assert_agrees(run(model, later), model, later)

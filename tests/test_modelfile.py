import json
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from helpers import FIXTURES, blobs, write
from scipy import sparse

from fastperc import DataError, Model, ModelError, Trainer
from scripts.examples import animals

FORMAT_1 = json.loads((FIXTURES / "format-1.json").read_text())


@pytest.mark.parametrize("name", FORMAT_1)
@pytest.mark.parametrize("saved_again", [False, True])
def test_a_model_of_format_1_predicts_resumes_and_is_inspected_as_it_was(name, saved_again, cli):
    path, expected = FIXTURES / f"format-1-{name}.npz", FORMAT_1[name]
    if saved_again:
        Model.load(path).save(path := "again.npz")
    model = Model.load(path)
    rows, later = (write(expected[key], (FIXTURES / expected[key]).read_text()) for key in ("rows", "later"))
    assert model.feature_names == expected["features"]
    assert model.predict(later).tolist() == expected["labels"]
    np.testing.assert_allclose(model.decision_function(later), expected["scores"], atol=1e-9)
    if "first_probability" in expected:
        np.testing.assert_allclose(model.predict_proba(later)[:, 0], expected["first_probability"], atol=1e-9)
    losses = [epoch.loss for epoch in Trainer(epochs=2).fit(rows, resume=model).history]
    np.testing.assert_allclose(losses, expected["resumed"], atol=1e-9)
    assert f"Features  {len(expected['features'])};" in cli(["inspect", str(path)]).out


def test_large_arrays_are_saved_without_their_zeros():
    X, y = blobs(200, 40_000, density=0.001)
    model = Trainer(epochs=2).fit(sparse.csr_array(X), y)
    model.save("model.npz")
    assert Path("model.npz").stat().st_size < model.coef.nbytes / 2
    np.testing.assert_array_equal(Model.load("model.npz").coef, model.coef)


def parts_of(model):
    model.save("model.npz")
    with np.load("model.npz", allow_pickle=False) as file:
        arrays = dict(file)
    return json.loads(arrays.pop("meta").tobytes()), arrays


def rewritten(meta, arrays, save=np.savez):
    save("model.npz", meta=np.frombuffer(json.dumps(meta).encode(), np.uint8), **arrays)
    return "model.npz"


def test_the_documented_formula_gives_the_scores():
    X, y = blobs()
    model = Trainer().fit(X, y)
    meta, arrays = parts_of(model)
    weights = arrays["state.weights"] - arrays["state.sums"] / meta["state"]["clock"]
    bias = arrays["state.bias"] - arrays["state.bias_sums"] / meta["state"]["clock"]
    scores = meta["state"]["unit"] * ((X - arrays["scaling.centre"]) @ weights.T + bias)
    np.testing.assert_allclose(scores, model.decision_function(X))


def test_foreign_newer_and_damaged_files():
    meta, arrays = parts_of(Trainer().fit(*blobs()))
    whole = Path("model.npz").read_bytes()
    np.savez("other.npz", weights=np.ones(3))
    for make, cause in [
        (lambda: "absent.npz", "No such file"),
        (lambda: "other.npz", "not a fastperc model"),
        (lambda: write("data.csv", "a,b\n"), "not a fastperc model"),
        (lambda: write("cut.npz", whole[:-99]), "damaged"),
        (lambda: rewritten(meta | {"version": 3}, arrays), "Upgrade fastperc"),
        (lambda: rewritten(meta, arrays | {"state.weights": arrays["state.weights"][:, 1:]}), "damaged"),
        (lambda: rewritten(meta, arrays | {"state.bias": arrays["state.bias"] * np.nan}), "damaged"),
        (lambda: rewritten(meta, arrays | {"state.bias": np.array([{}] * 3)}), "damaged"),
        (lambda: rewritten(meta, arrays, np.savez_compressed), "damaged"),
    ]:
        with pytest.raises(ModelError, match=cause):
            Model.load(make())


def test_a_changed_byte_is_refused_or_harmless(tries=300):
    X, y = blobs()
    model, rng = Trainer(epochs=1).fit(X, y), np.random.default_rng(0)
    model.save("model.npz")
    whole = Path("model.npz").read_bytes()
    for at in rng.integers(len(whole), size=tries):
        with suppress(ModelError):
            loaded = Model.load(write("changed.npz", whole[:at] + rng.bytes(1) + whole[at + 1 :]))
            np.testing.assert_array_equal(loaded.decision_function(X), model.decision_function(X))


def slots(value):
    for key in list(value) if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from slots(value[key])


@pytest.mark.parametrize("kernel", [None, "rbf"])
def test_no_edited_field_ends_in_a_traceback(kernel):
    rows = write("animals.csv", animals())
    meta, arrays = parts_of(Trainer(epochs=1, calibrate=True, kernel=kernel, features="plain").fit(rows))
    for holder, key in list(slots(meta)):
        original = holder[key]
        for holder[key] in (None, -1, 0, 10**30, 1.5, "x", [], {}):
            with suppress(ModelError, DataError):
                assert len(Model.load(rewritten(meta, arrays)).predict(rows)) == 90
        holder[key] = original


@pytest.mark.parametrize("name", ["rows", "classes", "support.indices", "support.starts"])
@pytest.mark.parametrize("value", [-1, 10**6])
def test_indices_are_checked_before_a_kernel_sees_them(name, value):
    X, y = blobs()
    meta, arrays = parts_of(Trainer(kernel="rbf").fit(sparse.csr_array(X), y))
    arrays[f"state.{name}"][1] = np.array(value).astype(arrays[f"state.{name}"].dtype)
    with pytest.raises(ModelError, match="damaged"):
        Model.load(rewritten(meta, arrays))


@pytest.mark.parametrize(
    "options", [{}, {"kernel": "rbf"}, {"kernel": "linear"}, {"features": "crosses"}, {"penalty": "l1"}], ids=str
)
@pytest.mark.parametrize("classes", [2, 3])
def test_every_array_may_be_packed(monkeypatch, options, classes):
    monkeypatch.setattr("fastperc.model.file._LEAST_PACKED", 1)
    X, y = blobs(classes=classes)
    X = X * np.pi * (np.arange(7) > 0)
    model = Trainer(epochs=2, **options).fit(X, y)
    assert parts_of(model)[0]["packed"]
    loaded = Model.load("model.npz")
    np.testing.assert_array_equal(loaded.decision_function(X), model.decision_function(X))
    resumed = [Trainer(epochs=1).fit(X, y, resume=one).decision_function(X) for one in (model, loaded)]
    np.testing.assert_array_equal(*resumed)

"""Floats that are bytes in disguise, such as pixels divided by 255."""

import numpy as np
import onnxruntime
import pandas as pd
import pytest
import reference
from helpers import assert_same, blobs
from scipy import sparse

from fastperc import Model, Trainer
from fastperc.learners.linear import fast_paths

DISGUISES = {
    "divided": lambda X: X / 255,
    "multiplied": lambda X: X * (1 / 255),
    "float32": lambda X: X.astype(np.float32) / 255,
    "float32, multiplied": lambda X: X.astype(np.float32) * np.float32(1 / 255),
    "a power of two": lambda X: X / 256,
    "an odd quantum": lambda X: X * np.e,
}
X, Y = blobs(400, 45, 3, high=255)


def screened_run(monkeypatch, rows, y, **options):
    monkeypatch.setattr(fast_paths, "worth_screening", lambda *_: True)
    monkeypatch.setattr(fast_paths, "WORTH_NARROWING", 0)
    run = Trainer(epochs=6, **options).start(rows, y)
    next(run)
    return run.learner.parts[0].rows.quantum, run.finish()


@pytest.mark.parametrize("disguise", DISGUISES)
@pytest.mark.parametrize(
    ("y", "options"),
    [(Y > 0, {"classic": True}), (Y, {"scale": "standard", "rule": "pa1"}), (Y, {"multiclass": "ovr"})],
    ids=["textbook", "joint", "ovr"],
)
def test_screening_as_bytes_changes_nothing(monkeypatch, disguise, y, options):
    rows = DISGUISES[disguise](X)
    plain = Trainer(epochs=6, **options).fit(rows, y)
    quantum, model = screened_run(monkeypatch, rows, y, **options)
    assert quantum is not None
    assert_same(plain, model)
    assert [epoch.loss for epoch in plain.history] == [epoch.loss for epoch in model.history]


@pytest.mark.parametrize("stray", [np.nextafter(3 / 255, 1), -1 / 255, 256 / 255])
def test_one_stray_value_outside_the_sample_is_noticed(monkeypatch, stray):
    rows = X / 255
    rows[1, 7] = stray
    plain = Trainer(epochs=6, classic=True).fit(rows, Y > 0)
    quantum, model = screened_run(monkeypatch, rows, Y > 0, classic=True)
    assert quantum is None
    assert_same(plain, model)
    assert Trainer(kernel="rbf", scale="common", epochs=1).fit(rows, Y).state.quantum is None


def test_the_common_scale_is_the_largest_value():
    rows = np.minimum(X, 201).astype(np.float32) / 255
    assert Trainer(scale="common", epochs=1).fit(rows, Y).state.scaling.peak == float(rows.max())


@pytest.mark.parametrize("disguise", DISGUISES)
@pytest.mark.parametrize("kernel", ["rbf", "poly"])
def test_a_kernel_learns_from_multiples_as_from_bytes(disguise, kernel):
    rows, trainer = DISGUISES[disguise](X), Trainer(kernel=kernel, scale="common", epochs=3)
    model = trainer.fit(rows, Y)
    assert model.state.support.dtype == np.uint8
    expected = trainer.fit(X, Y).decision_function(X)
    np.testing.assert_allclose(model.decision_function(rows), expected, atol=1e-5 * abs(expected).max())


def test_gamma_keeps_its_unit_and_any_later_row_is_scored():
    rows, y = X[:80] / 255, Y[:80]
    model = Trainer(kernel="rbf", gamma=0.3, scale="none", epochs=2, shuffle=False, margin=0).fit(rows, y)
    scores, _ = reference.kernel(rows, y, 2, lambda a, b: np.exp(-0.3 * np.sum(np.subtract(a, b) ** 2)))
    np.testing.assert_allclose(model.decision_function(rows), scores, atol=1e-9)

    later = np.vstack([rows[:5], rows[5:10] * -0.77, np.rint(rows[10:15])])
    unstepped = Trainer(kernel="rbf", gamma=0.3, scale="none", epochs=2, shuffle=False, margin=0)
    expected = unstepped.fit(sparse.csr_array(rows), y).decision_function(later)
    found = model.decision_function(later)
    np.testing.assert_allclose(found, expected, atol=1e-9)
    np.testing.assert_array_equal(found[:5], model.decision_function(later[:5]))
    np.testing.assert_allclose(found, model.decision_function(sparse.csr_array(later)), atol=1e-9)
    np.testing.assert_allclose(found[10:], model.decision_function(later[10:].astype(np.uint8)), atol=1e-9)


@pytest.mark.parametrize("budget", [10_000, 60])
def test_a_kernel_on_multiples_is_saved_resumed_and_exported(budget):
    rows, options = X / 255, {"kernel": "rbf", "scale": "common", "budget": budget}
    Trainer(epochs=2, **options).fit(rows, Y).save("model.npz")
    resumed, whole = Trainer(epochs=2).fit(rows, Y, resume="model.npz"), Trainer(epochs=4, **options).fit(rows, Y)
    np.testing.assert_array_equal(resumed.decision_function(rows), whole.decision_function(rows))

    model = Trainer(epochs=1).fit(rows * 0.9, Y, resume=Model.load("model.npz"))
    assert model.score(rows, Y) > 0.6
    model.export("model.onnx")
    (scores,) = onnxruntime.InferenceSession("model.onnx").run(["scores"], {"X": rows})
    np.testing.assert_allclose(scores, model.decision_function(rows), atol=1e-6)


def test_a_stream_of_multiples_may_come_to_be_standardised():
    def scores(convert):
        trainer = Trainer(kernel="rbf")
        first = trainer.partial_fit(convert(X[:40] / 255), Y[:40])
        last = trainer.partial_fit(convert(X[40:] / 255 + 1), Y[40:])
        assert (first.state.scaling.kind, last.state.scaling.kind) == ("common", "standard")
        return first.state.quantum, last.decision_function(X / 255 + 1)

    X, Y = blobs(400, 45, 3, density=0.5, high=255)
    (quantum, found), (no_quantum, expected) = scores(np.asarray), scores(sparse.csr_array)
    assert quantum is not None
    assert no_quantum is None
    np.testing.assert_allclose(found, expected, atol=1e-9)


def test_a_kernel_finds_the_bytes_in_a_small_table_of_float32_as_in_a_large_one():
    rows = X.astype(np.float32) / 255
    trainer = Trainer(kernel="rbf", scale="common", epochs=2)
    frame = pd.DataFrame(rows).add_prefix("pixel")
    model = trainer.fit(frame, Y)
    assert model.state.support.dtype == np.uint8
    np.testing.assert_array_equal(model.decision_function(frame), trainer.fit(rows, Y).decision_function(rows))
